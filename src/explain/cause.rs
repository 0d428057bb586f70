//! What `explain` answers. Its JSON form is a released interface.

use serde::{Serialize, Serializer};

use crate::{
    model::{Code, Finding, KubeContext, ObjectRef, PolicyName, SCHEMA_VERSION, WebhookReport},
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
    /// For a live object with no cause in admission: what is known of it instead.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub conclusion: Option<String>,
    /// Admission could not be ruled out for that object either.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub could_not_tell: bool,
}

impl Explanation {
    pub fn new(causes: Vec<Cause>) -> Self {
        Self {
            schema_version: SCHEMA_VERSION,
            causes,
            notes: Vec::new(),
            conclusion: None,
            could_not_tell: false,
        }
    }

    pub fn set_context(&mut self, context: &KubeContext) {
        self.causes.iter_mut().for_each(|cause| cause.finding.set_context(context));
    }
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Cause {
    #[serde(flatten)]
    pub finding: Finding,
    pub webhook: Option<String>,
    #[serde(serialize_with = "namespace_and_name")]
    pub service: Option<ObjectRef>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub api_service: Option<String>,
    #[serde(serialize_with = "name_of_policy", skip_serializing_if = "Option::is_none")]
    pub policy: Option<PolicyName>,
    pub basis: Basis,
    /// The group of the aggregated API, if the error names no version.
    #[serde(skip)]
    pub api_group: Option<String>,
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
            api_service: None,
            api_group: None,
            policy: None,
            basis: Basis::Text,
            converts: None,
            refusal: None,
        }
    }

    /// A finding of a webhook or an aggregated API that has just been checked.
    pub fn in_cluster(report: &WebhookReport, finding: Finding) -> Self {
        let (name, is_api) = (Some(report.id.name.clone()), report.webhook.aggregates().is_some());
        Self {
            webhook: name.clone().filter(|_| !is_api),
            api_service: name.filter(|_| is_api),
            service: report.webhook.service().cloned(),
            basis: Basis::Cluster,
            ..Self::from_text(finding)
        }
    }

    /// The documentation of a code, in the form of a cause.
    pub fn from_code(code: Code) -> Self {
        let severity = code.severity().as_str();
        let message = format!("{} In a report, its usual severity is {severity}.", code.meaning());
        Self::from_text(Finding::with_advice(code, message))
    }

    /// Whether both are about the same webhook, aggregated API or policy.
    pub fn has_subject_of(&self, other: &Self) -> bool {
        (&self.webhook, &self.api_service, &self.policy)
            == (&other.webhook, &other.api_service, &other.policy)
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

fn name_of_policy<S: Serializer>(name: &Option<PolicyName>, to: S) -> Result<S::Ok, S::Error> {
    name.as_ref().map(|name| &name.policy).serialize(to)
}
