//! The output of one command, as text and as JSON, for the snapshot tests.

use std::fmt;

use serde::Serialize;

use crate::model::Code;

pub struct Example {
    pub code: Code,
    about: String,
    pub text: String,
    pub json: String,
}

impl Example {
    /// Fails if the result does not have the code that it is meant to show.
    pub fn new(code: Code, about: &str, text: &str, result: &impl Serialize) -> Self {
        let json = serde_json::to_string_pretty(result).unwrap();
        let field = format!("\"code\": \"{}\"", code.as_str());
        assert!(json.contains(&field), "\"{about}\" has no {field}:\n{json}");
        let text = anstream::adapter::strip_str(text).to_string();
        Self { code, about: about.into(), text, json }
    }
}

impl fmt::Display for Example {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "######## {}\n\n{}\n{}\n\n", self.about, self.text, self.json)
    }
}
