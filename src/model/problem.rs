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
    /// A sentence that does not name the backend, so that replicas which fail alike share a finding.
    pub detail: String,
    /// The API server refuses the write even under `failurePolicy: Ignore`.
    pub blocks_despite_ignore: bool,
    /// Our own sidecar gave the HTTP error, and names this fault between it and its webhook.
    pub behind_sidecar: Option<Code>,
    pub clue: Option<Clue>,
}

/// What was seen beside a fault, and narrows down its cause.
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
    /// The handler reports its crash with a code below 500, as a deliberate denial has.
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
    /// The account may not list the Service or its EndpointSlices.
    WiringUnreadable,
    /// The API server was too busy to answer, or failed to. Asking again may work.
    ApiServerUnavailable,
    /// The account may not use `pods/proxy` or `pods/portforward` in this namespace.
    MissingRight {
        subresource: &'static str,
        namespace: String,
    },
    FirstProbePending,
    /// The server is up, and fails on the probe's made-up object.
    ObjectRejected {
        webhook: String,
    },
    /// The API server calls this webhook on itself, and passes the call on to an aggregated API.
    ServedByApiServer,
    /// From where admitwatch runs, there is no way to the backend that is like the API server's.
    NoRoute,
    /// The way through the API server failed before it reached the backend.
    RouteFailed,
    /// The backend answers on one route and not on another, and either could be the one that counts.
    RoutesDisagree,
    /// The API server's connection through `pods/proxy` is closed without an answer.
    ConnectionCut,
    /// The API server can handle what the backend did, and admitwatch cannot.
    Unsupported,
    /// admitwatch itself ran short of CPU or of open files.
    OutOfResources,

    /// The object needs another object of the same release, which does not exist yet.
    NeedsObjectOfRelease,
    /// The object's CRD comes with the same release, and is not installed yet.
    NeedsCrdOfRelease,
    /// The installed CRD refuses the object, and the release has a CRD with another schema.
    CrdChanges,
    /// The API server answered with an error that says nothing of the object.
    RequestFailed,
    /// The kind belongs to an aggregated API, which may ignore `dryRun` and store the object.
    AggregatedApi,
    /// The account may not read whether the kind belongs to a CRD or to an aggregated API.
    ApiOwnerUnreadable,
    /// A dry run would call a webhook that `--ignore` or `--handshake-only` names.
    WebhookExcluded,
    /// A server-side apply fails, and the account may not try what a client-side apply would do.
    ApplyMethodMatters,
    /// A controller will create the pod under its own account, and ours may not create pods.
    MayNotCreatePods,
    /// The pod was tried under the default ServiceAccount, and refused because of that account.
    DefaultAccountRefused,
}

impl UnknownReason {
    /// What the user can do to get an answer.
    pub fn fix(&self) -> Fix {
        let try_a_write = |lead: &str| {
            Fix::say(lead)
                .then_say("A dry run of an object that it intercepts shows whether calls work:")
                .then_run(Command::kubectl(&["apply", "--dry-run=server", "-f", "FILE"]))
        };
        match self {
            Self::WiringUnreadable => Fix::say(
                "Use an account that may list services, endpointslices and pods in the webhook's \
                 namespace.",
            ),
            Self::MissingRight { subresource, namespace } => Fix::say(format!(
                "Have get and create on {subresource} granted in namespace {namespace}, or run \
                 admitwatch in a pod with --via direct."
            )),
            Self::ApiServerUnavailable => Fix::say("Check again, or pass --wait 1m."),
            Self::FirstProbePending => Fix::say("Ask again in a moment."),
            Self::ObjectRejected { webhook } => Fix::say(format!(
                "Give the probe an object that the webhook accepts, with --probe-object \
                 {webhook}=FILE."
            )),
            Self::ServedByApiServer => Fix::say("Check the aggregated API behind its path:")
                .then_run(Command::kubectl(&["get", "apiservices"])),
            Self::NoRoute | Self::RouteFailed => {
                try_a_write("Check again, from a pod with --via direct if this was a laptop.")
            }
            Self::RoutesDisagree | Self::ConnectionCut | Self::Unsupported => {
                try_a_write("Only the API server's own call can tell.")
            }
            Self::OutOfResources => {
                Fix::say("Give admitwatch more CPU or open files, and check again.")
            }
            Self::NeedsObjectOfRelease => {
                Fix::say("Create that first, to have this object tried in full.")
            }
            Self::NeedsCrdOfRelease => Fix::say("Run preflight again once the CRD is installed."),
            Self::CrdChanges => Fix::say(
                "Apply the CRD first. Helm never upgrades the CRDs in a chart's crds/ folder.",
            ),
            Self::RequestFailed => Fix::say("Try again."),
            Self::AggregatedApi => {
                Fix::say("Try the object on a test cluster. No dry run of it is safe on this one.")
            }
            Self::ApiOwnerUnreadable => {
                Fix::say("Use an account that may list apiservices or customresourcedefinitions.")
            }
            Self::WebhookExcluded => {
                Fix::say("Leave that flag out, if the webhook may be sent a dry run.")
            }
            Self::ApplyMethodMatters => Fix::say(
                "A server-side apply refuses this, and a client-side one may not. Grant update on \
                 the object, so that preflight can tell.",
            ),
            Self::MayNotCreatePods => {
                Fix::say("Use an account that may create pods in this namespace.")
            }
            Self::DefaultAccountRefused => {
                Fix::say("Create the pods' ServiceAccount first, and run preflight again.")
            }
        }
    }
}
