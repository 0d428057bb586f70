//! The kinds of server that the API server calls.

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    // The report sorts webhooks by this order, which is alphabetical.
    ApiService,
    Conversion,
    Mutating,
    Validating,
}

impl Kind {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::ApiService => "apiservice",
            Self::Conversion => "conversion",
            Self::Mutating => "mutating",
            Self::Validating => "validating",
        }
    }

    /// What a sentence calls it.
    pub fn noun(self) -> &'static str {
        if self == Self::ApiService { "APIService" } else { "webhook" }
    }

    /// The API group and the kind of the object that declares such a webhook.
    pub fn declared_by(self) -> (&'static str, &'static str) {
        match self {
            Self::ApiService => ("apiregistration.k8s.io", "APIService"),
            Self::Conversion => ("apiextensions.k8s.io", "CustomResourceDefinition"),
            Self::Mutating => ("admissionregistration.k8s.io", "MutatingWebhookConfiguration"),
            Self::Validating => ("admissionregistration.k8s.io", "ValidatingWebhookConfiguration"),
        }
    }
}
