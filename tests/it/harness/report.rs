//! Reading a report.

use serde_json::Value;

#[derive(Clone, Copy, Debug)]
pub enum Verdict {
    /// The webhook is healthy and has no warnings.
    Healthy,
    /// Holds the code of the first finding, which must be the only error.
    Failing(&'static str),
    Degraded(&'static str),
    Unknown(&'static str),
}

impl Verdict {
    #[track_caller]
    pub fn expect(self, report: &Value, configuration: &str) {
        let entry = webhook(report, configuration);
        assert!(self.describes(entry), "{configuration} is not {self:?}: {entry:#}");
    }

    pub fn describes(self, entry: &Value) -> bool {
        let (status, code) = match self {
            Self::Healthy => {
                return entry["status"] == "healthy"
                    && findings(entry).all(|finding| finding["severity"] == "info");
            }
            Self::Failing(code) => ("failing", code),
            Self::Degraded(code) => ("degraded", code),
            Self::Unknown(code) => ("unknown", code),
        };
        let errors = findings(entry).filter(|finding| finding["severity"] == "error").count();
        entry["status"] == status
            && codes(entry).first() == Some(&code)
            && errors == usize::from(status != "unknown")
            && entry["findings"][0]["fix"] != ""
    }
}

/// A report's entry for the first webhook of a configuration, or null.
pub fn webhook<'a>(report: &'a Value, configuration: &str) -> &'a Value {
    let mut webhooks = report["webhooks"].as_array().into_iter().flatten();
    webhooks.find(|webhook| webhook["configuration"] == configuration).unwrap_or(&Value::Null)
}

pub fn findings(entry: &Value) -> impl Iterator<Item = &Value> {
    entry["findings"].as_array().into_iter().flatten()
}

/// The codes of the errors and warnings.
pub fn problems(entry: &Value) -> Vec<&str> {
    let serious = findings(entry).filter(|finding| finding["severity"] != "info");
    serious.map(|finding| finding["code"].as_str().unwrap()).collect()
}

/// The codes of an entry's findings, worst first.
pub fn codes(entry: &Value) -> Vec<&str> {
    findings(entry).map(|finding| finding["code"].as_str().unwrap()).collect()
}

#[track_caller]
pub fn finding<'a>(entry: &'a Value, code: &str) -> &'a Value {
    match findings(entry).find(|finding| finding["code"] == code) {
        Some(finding) => finding,
        None => panic!("no {code} in {entry:#}"),
    }
}
