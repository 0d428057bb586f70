//! The two ways in which a step of a check does not succeed: something is broken, or we cannot tell.

use super::{catalogue::Code, command::Command, fix::Fix};

#[derive(Clone, Debug, PartialEq)]
pub enum Problem {
    Fault(Fault),
    Unknown(Unknown),
}

impl Problem {
    pub fn fault(code: Code, detail: impl Into<String>) -> Self {
        Self::Fault(Fault::new(code, detail))
    }

    pub fn unknown(reason: UnknownReason, detail: impl Into<String>) -> Self {
        Self::Unknown(Unknown::new(reason, detail))
    }

    pub fn as_fault(&self) -> Option<&Fault> {
        match self {
            Self::Fault(fault) => Some(fault),
            Self::Unknown(_) => None,
        }
    }

    /// Whether it is a fault with this code.
    pub fn is(&self, code: Code) -> bool {
        self.as_fault().is_some_and(|fault| fault.code == code)
    }

    pub fn detail(&self) -> &str {
        match self {
            Self::Fault(Fault { detail, .. }) | Self::Unknown(Unknown { detail, .. }) => detail,
        }
    }
}

impl From<Fault> for Problem {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

impl From<Unknown> for Problem {
    fn from(unknown: Unknown) -> Self {
        Self::Unknown(unknown)
    }
}

/// Something was seen to go wrong.
#[derive(Clone, Debug, PartialEq)]
pub struct Fault {
    pub code: Code,
    /// What went wrong. The sentence does not name the backend, so that replicas which fail in the
    /// same way share one finding.
    pub detail: String,
    /// The API server refuses the write even under `failurePolicy: Ignore`.
    pub blocks_despite_ignore: bool,
    /// Set if the HTTP error came from the `admitwatch proxy` sidecar. It is the code of the
    /// failure that the sidecar reports for its own call to the webhook.
    pub behind_sidecar: Option<Code>,
    pub clue: Option<Clue>,
}

/// An additional observation that narrows down the cause of a fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clue {
    /// The API server's packets get no reply at all, as from a firewall.
    PacketsDropped,
    /// A small request is answered, and a large one is not.
    LargePacketsLost,
    /// The server answers through a port-forward, and its pod's address refuses connections.
    AnswersOnLoopback,
    /// The API server reaches the pod by its address, and not through the Service.
    OnlyPodAddressWorks,
    /// The handler reports its crash with a status code below 500, so it looks like a deliberate
    /// denial.
    CrashHasClientErrorCode,
}

impl Fault {
    pub fn new(code: Code, detail: impl Into<String>) -> Self {
        let detail = detail.into();
        Self { code, detail, blocks_despite_ignore: false, behind_sidecar: None, clue: None }
    }

    pub fn with_clue(self, clue: impl Into<Option<Clue>>) -> Self {
        Self { clue: clue.into(), ..self }
    }
}

/// A step could not be run, or its result proves nothing. It never counts as passed.
#[derive(Clone, Debug, PartialEq)]
pub struct Unknown {
    pub reason: UnknownReason,
    pub detail: String,
}

impl Unknown {
    pub fn new(reason: UnknownReason, detail: impl Into<String>) -> Self {
        Self { reason, detail: detail.into() }
    }
}

/// Why admitwatch cannot tell. All of these are reported under the code `probe-inconclusive`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum UnknownReason {
    /// The account is not allowed to list the Service or its EndpointSlices.
    ServiceUnreadable,
    /// The API server was too busy to answer, or failed to. Asking again may work.
    ApiServerUnavailable,
    /// The account is not allowed to use `pods/proxy` or `pods/portforward` in this namespace.
    MissingPermission {
        subresource: &'static str,
        namespace: String,
    },
    FirstProbePending,
    /// The server is up, and fails on the probe's made-up object.
    ObjectRejected {
        webhook: String,
    },
    /// The webhook's Service is the API server itself, which passes the call on to an aggregated
    /// API.
    ServedByApiServer,
    /// From where it runs, admitwatch cannot reach the backend by a route that would show whether
    /// the API server can.
    NoRoute,
    /// The request through the API server failed before it reached the backend.
    RouteFailed,
    /// The backend answers on one route and not on another, and it is not known which result
    /// applies to the API server's own calls.
    RoutesDisagree,
    /// The API server's connection through `pods/proxy` is closed without an answer.
    ConnectionCut,
    /// The backend uses something that the API server supports and admitwatch does not, such as
    /// protobuf.
    Unsupported,
    /// admitwatch itself ran short of CPU or of open files.
    OutOfResources,

    /// The object needs another object of the same release, which does not exist yet.
    NeedsObjectOfRelease,
    /// The object's CRD comes with the same release, and is not installed yet.
    NeedsCrdOfRelease,
    /// The installed CRD refuses the object, and the release has a CRD with another schema.
    CrdChanges,
    /// A limit or a webhook refuses the object, but the release changes that limit or webhook before it
    /// applies the object.
    ObstacleChanges,
    /// The API server answered with an error that says nothing of the object.
    RequestFailed,
    /// The kind belongs to an aggregated API, which may ignore `dryRun` and store the object.
    AggregatedApi,
    /// The account is not allowed to read whether the kind belongs to a CRD or to an aggregated
    /// API.
    ApiOwnerUnreadable,
    /// A dry run would call a webhook that `--ignore` or `--handshake-only` names.
    WebhookExcluded,
    /// A server-side apply fails where a client-side apply might succeed, and the account lacks the
    /// `update` permission that is needed to find out.
    ClientSideApplyUntested,
    /// A controller will create the pod under its own account. Our account is not allowed to create
    /// pods, so we cannot try it.
    MayNotCreatePods,
    /// The pod was tried under the default ServiceAccount, and refused because of that account.
    DefaultAccountRefused,
    /// The parameters of an admission policy cannot be read.
    ParametersUnreadable,
    /// An expression of an admission policy looks wrong, and the API server was not seen to evaluate it
    /// for any write.
    PolicyUntested,
}

impl UnknownReason {
    /// What the user can do to get an answer.
    pub fn fix(&self) -> Fix {
        let try_a_write = |lead: &str| {
            Fix::say(lead)
                .then_say("To see whether it works, set FILE to the manifest of an object that it intercepts, and dry-run it:")
                .then_run(Command::kubectl(&["apply", "--dry-run=server"]).flag_from_variable("-f", "FILE"))
        };
        match self {
            Self::ServiceUnreadable => Fix::say(
                "Use an account that may list services, endpointslices and pods in the webhook's \
                 namespace.",
            ),
            Self::MissingPermission { subresource, namespace } => Fix::say(format!(
                "Ask for permission to get and create {subresource} in namespace {namespace}, or run \
                 admitwatch in a pod with --via direct."
            )),
            Self::ApiServerUnavailable => Fix::say("Check again, or pass --wait 1m."),
            Self::FirstProbePending => Fix::say("Ask again in a moment."),
            Self::ObjectRejected { webhook } => Fix::say(format!(
                "Give the probe an object that the webhook accepts, with --probe-object \
                 {webhook}=FILE."
            )),
            Self::ServedByApiServer => Fix::say("Check the aggregated API behind its path:")
                .then_run(Command::kubectl(&["get", "apiservices.apiregistration.k8s.io"])),
            Self::NoRoute | Self::RouteFailed => try_a_write(
                "Check again. If admitwatch ran outside the cluster, run it in a pod with --via direct.",
            ),
            Self::RoutesDisagree | Self::ConnectionCut | Self::Unsupported => try_a_write(
                "Only a call by the API server itself can show whether the webhook works.",
            ),
            Self::OutOfResources => {
                Fix::say("Give admitwatch more CPU or open files, and check again.")
            }
            Self::NeedsObjectOfRelease => Fix::say(
                "Create the missing object first, so that preflight can test this one fully.",
            ),
            Self::NeedsCrdOfRelease => Fix::say("Run preflight again once the CRD is installed."),
            Self::CrdChanges => Fix::say(
                "Apply the CRD first. Helm never upgrades the CRDs in a chart's crds/ folder.",
            ),
            Self::ObstacleChanges => {
                Fix::say("To be sure, apply that change first, and run preflight again.")
            }
            Self::RequestFailed => Fix::say("Try again."),
            Self::AggregatedApi => {
                Fix::say("Try the object on a test cluster. No dry run of it is safe on this one.")
            }
            Self::ApiOwnerUnreadable => {
                Fix::say("Use an account that may list apiservices or customresourcedefinitions.")
            }
            Self::WebhookExcluded => {
                Fix::say("If it is safe to send the webhook a dry run, leave that flag out.")
            }
            Self::ClientSideApplyUntested => Fix::say(
                "A server-side apply refuses this, but a client-side apply might accept it. Remove \
                 a field that was set by hand, or grant update on the object so that preflight can tell.",
            ),
            Self::MayNotCreatePods => {
                Fix::say("Use an account that may create those in this namespace.")
            }
            Self::ParametersUnreadable => try_a_write(
                "Use an account that may list the parameters, or create what the policy applies to.",
            ),
            Self::PolicyUntested => try_a_write("Only a write shows whether its expressions work."),
            Self::DefaultAccountRefused => {
                Fix::say("Create the pods' ServiceAccount first, and run preflight again.")
            }
        }
    }
}
