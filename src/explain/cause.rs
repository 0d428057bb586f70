//! What `explain` answers. Its JSON form is a released interface.

use serde::{Serialize, Serializer};

use crate::{
    model::{Code, Finding, KubeContext, ObjectRef, SCHEMA_VERSION},
    rejection::Rejection,
};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    pub schema_version: u32,
    /// Likeliest first.
    pub causes: Vec<Cause>,
    /// What the cluster showed, or why it was not asked.
    pub notes: Vec<String>,
}

impl Explanation {
    pub fn new(causes: Vec<Cause>) -> Self {
        Self { schema_version: SCHEMA_VERSION, causes, notes: Vec::new() }
    }

    pub fn set_context(&mut self, context: &KubeContext) {
        self.causes.iter_mut().for_each(|cause| cause.finding.set_context(context));
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Cause {
    #[serde(flatten)]
    pub finding: Finding,
    pub webhook: Option<String>,
    #[serde(serialize_with = "namespace_and_name")]
    pub service: Option<ObjectRef>,
    pub basis: Basis,
    /// The group and kind whose conversion failed.
    #[serde(skip)]
    pub converts: Option<(String, String)>,
    /// The pasted error, if a webhook's patch could be behind it.
    #[serde(skip)]
    pub refusal: Option<Box<Rejection>>,
}

/// Ordered strongest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Basis {
    /// A check of the cluster has just shown it.
    Cluster,
    /// The text says so.
    Text,
    /// The text is ambiguous, and this is one of the things that it can mean.
    Possible,
}

impl Cause {
    pub fn from_text(finding: Finding) -> Self {
        Self {
            finding,
            webhook: None,
            service: None,
            basis: Basis::Text,
            converts: None,
            refusal: None,
        }
    }

    /// The documentation of a code, in the form of a cause.
    pub fn from_code(code: Code) -> Self {
        let severity = code.severity().as_str();
        let message = format!("{} In a report, its usual severity is {severity}.", code.meaning());
        Self::from_text(Finding::with_advice(code, message))
    }

    pub fn code(&self) -> Code {
        self.finding.code
    }

    /// Another thing that the same text can mean.
    pub fn or_possibly(&self, code: Code, message: &str) -> Self {
        Self {
            finding: Finding::with_advice(code, message),
            basis: Basis::Possible,
            ..self.clone()
        }
    }
}

fn namespace_and_name<S: Serializer>(
    service: &Option<ObjectRef>,
    to: S,
) -> Result<S::Ok, S::Error> {
    service.as_ref().map(ObjectRef::to_string).serialize(to)
}
