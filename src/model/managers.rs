//! The tools that write an object, and the fields that each of them owns.

use jiff::Timestamp;

use super::kind::Kind;

/// The tool that owns an object, by its labels, annotations and owner references.
#[derive(Clone, Debug, PartialEq)]
pub enum ManagedBy {
    Helm { release: String, namespace: Option<String> },
    ArgoCd { application: Option<String> },
    Flux { name: String },
    Owner { kind: String, name: String },
    Manager(String),
}

impl ManagedBy {
    /// Whether two objects with this same value were installed together.
    pub fn names_one_release(&self) -> bool {
        match self {
            Self::Helm { namespace, .. } => namespace.is_some(),
            Self::ArgoCd { application } => application.is_some(),
            Self::Flux { .. } | Self::Owner { .. } | Self::Manager(_) => false,
        }
    }
}

/// One entry of an object's managedFields.
#[derive(Clone, Debug, PartialEq)]
pub struct LastWrite {
    pub manager: String,
    /// When it last changed any of the fields that it owns.
    pub at: Option<Timestamp>,
}

impl LastWrite {
    /// What the API server calls a client that gives no name.
    pub const UNNAMED_MANAGER: &str = "unknown";

    /// Whether it was written by a tool that deploys manifests.
    pub fn is_by_deployment_tool(&self) -> bool {
        let tools = ["helm", "argocd", "kustomize", "terraform", "pulumi", "before-first-apply"];
        tools.iter().any(|tool| self.manager.to_lowercase().contains(tool))
    }

    /// Whether someone pasted a command, perhaps one of ours.
    pub fn is_by_hand(&self) -> bool {
        self.manager.starts_with("kubectl") || self.manager.starts_with("admitwatch-")
    }
}

/// A field manager of a configuration, and what it owns of one webhook.
#[derive(Clone, Debug, PartialEq)]
pub struct FieldManager {
    pub last_write: LastWrite,
    /// After a server-side apply, a manager owns just the fields that its manifest sets. After any
    /// other write it also owns the defaults, so its fields do not tell what its manifest sets.
    pub applies_server_side: bool,
    pub fields: Vec<WebhookField>,
}

/// The fields of a webhook that a printed patch changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WebhookField {
    /// Whoever owns the name has added the webhook to the configuration.
    Name,
    FailurePolicy,
    TimeoutSeconds,
    CaBundle,
    ServicePort,
    ServiceNamespace,
}

impl WebhookField {
    pub const ALL: [Self; 6] = [
        Self::Name,
        Self::FailurePolicy,
        Self::TimeoutSeconds,
        Self::CaBundle,
        Self::ServicePort,
        Self::ServiceNamespace,
    ];

    /// The keys that lead to it from the webhook's entry, or from an APIService's `spec`.
    pub fn path(self, kind: Kind) -> &'static [&'static str] {
        match (kind, self.path_in_webhook()) {
            (Kind::ApiService, ["clientConfig", rest @ ..]) => rest,
            (_, path) => path,
        }
    }

    /// As it is written in a sentence.
    pub fn name(self, kind: Kind) -> String {
        let prefix = if kind == Kind::ApiService { "spec." } else { "" };
        format!("{prefix}{}", self.path(kind).join("."))
    }

    fn path_in_webhook(self) -> &'static [&'static str] {
        match self {
            Self::Name => &["name"],
            Self::FailurePolicy => &["failurePolicy"],
            Self::TimeoutSeconds => &["timeoutSeconds"],
            Self::CaBundle => &["clientConfig", "caBundle"],
            Self::ServicePort => &["clientConfig", "service", "port"],
            Self::ServiceNamespace => &["clientConfig", "service", "namespace"],
        }
    }
}
