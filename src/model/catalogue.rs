//! All finding codes, with their severity, texts and remedy.
//!
//! To add a code, add one entry here. `explain CODE` and docs/reference/findings.md show the entry's
//! texts, and the rest of the program reads its other fields.

use serde::{Serialize, Serializer};

/// Ordered worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
    Info,
}

impl Severity {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Error => "error",
            Self::Warning => "warning",
            Self::Info => "info",
        }
    }
}

/// One step of the API server's call to a webhook, from reading the configuration to getting the
/// answer. The steps are in the order of the call, and each works only if the earlier ones do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Link {
    Configuration,
    Service,
    Port,
    Endpoints,
    Network,
    Tls,
    Answer,
}

impl Link {
    pub const ALL: [Self; 7] = [
        Self::Configuration,
        Self::Service,
        Self::Port,
        Self::Endpoints,
        Self::Network,
        Self::Tls,
        Self::Answer,
    ];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Configuration => "configuration",
            Self::Service => "Service",
            Self::Port => "port",
            Self::Endpoints => "endpoints",
            Self::Network => "network",
            Self::Tls => "TLS",
            Self::Answer => "answer",
        }
    }
}

/// Which commands to suggest for a failed call. `check` fills them in with the replica that it
/// probed, and `explain` with the Service that the error names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Remedy {
    /// No command helps, or the code that finds the fault writes its own fix.
    AdviceOnly,
    /// Look for a Service of the same name in other namespaces.
    FindService,
    DescribeService,
    ListPods,
    /// Compare the Service's targetPort with the port on which the server listens.
    CheckTargetPort,
    /// Allow traffic to the pod's port in NetworkPolicies and firewalls.
    AllowTrafficToPod,
    /// Allow the control plane through the firewall to the pod's port.
    AllowControlPlaneInFirewall,
    /// Make the caBundle and the served certificate match again.
    FixCaBundleMismatch,
    /// Replace a certificate that has expired.
    RenewExpiredCertificate,
    /// Issue the certificate for the name that the API server expects.
    ReissueWithCorrectName,
    /// Check that the running image is the version that the configuration was written for.
    CheckImageVersion,
    ReadLogs,
}

macro_rules! catalogue {
    ($($variant:ident {
        name: $name:literal,
        severity: $severity:ident,
        link: $link:expr,
        can_hang: $can_hang:literal,
        remedy: $remedy:ident,
        title: $title:literal,
        meaning: $meaning:literal,
        advice: $advice:literal,
    })*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Code { $($variant),* }

        impl Code {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $name),* }
            }

            /// The usual severity. A finding may have another.
            pub fn severity(self) -> Severity {
                match self { $(Self::$variant => Severity::$severity),* }
            }

            /// The step of the call that fails with this code. `None` if the code is not about a
            /// failed call.
            pub fn link(self) -> Option<Link> {
                match self { $(Self::$variant => $link),* }
            }

            /// Whether this fault can keep a write waiting until the webhook's timeout.
            pub fn can_hang(self) -> bool {
                match self { $(Self::$variant => $can_hang),* }
            }

            pub fn remedy(self) -> Remedy {
                match self { $(Self::$variant => Remedy::$remedy),* }
            }

            pub fn title(self) -> &'static str {
                match self { $(Self::$variant => $title),* }
            }

            pub fn meaning(self) -> &'static str {
                match self { $(Self::$variant => $meaning),* }
            }

            /// General advice, which names no particular object.
            pub fn advice(self) -> &'static str {
                match self { $(Self::$variant => $advice),* }
            }
        }
    };
}

catalogue! {
    ServiceMissing {
        name: "service-missing",
        severity: Error,
        link: Some(Link::Service),
        can_hang: false,
        remedy: FindService,
        title: "The webhook's Service does not exist",
        meaning: "The configuration names a Service that is not there. Configurations are cluster-scoped, so they outlive an uninstall and a deleted namespace. A chart can also write the wrong namespace into one.",
        advice: "If the product was removed, delete its configuration. If it runs in another namespace, correct clientConfig.service. Otherwise install it again.",
    }

    ServicePortMissing {
        name: "service-port-missing",
        severity: Error,
        link: Some(Link::Port),
        can_hang: false,
        remedy: DescribeService,
        title: "The Service lacks the port that the webhook calls",
        meaning: "clientConfig.service.port, 443 when omitted, must equal a port in the Service's spec.ports. Neither targetPort nor the container's port counts.",
        advice: "Point clientConfig.service.port at a port that the Service has, or add the missing port to the Service.",
    }

    ServiceTypeUnsupported {
        name: "service-type-unsupported",
        severity: Error,
        link: Some(Link::Service),
        can_hang: false,
        remedy: DescribeService,
        title: "The API server cannot route to this type of Service",
        meaning: "An API server dials either a Service's cluster IP or, with --enable-aggregator-routing, its endpoints. A headless Service works only in the second mode and an ExternalName Service only in the first. In the first mode, a Service with internalTrafficPolicy: Local also drops the API server's packets. The mode cannot be read from the API, so the status is unknown until a call by the API server itself is seen to work or fail.",
        advice: "Use an ordinary ClusterIP Service, or clientConfig.url for a server outside the cluster.",
    }

    TargetPortUnresolved {
        name: "target-port-unresolved",
        severity: Error,
        link: Some(Link::Port),
        can_hang: false,
        remedy: AdviceOnly,
        title: "No container has the port that the Service names",
        meaning: "The Service's targetPort is a name, and none of the selected pods declares a container port of that name. The API server reports this as having no endpoints.",
        advice: "Set targetPort to the name or number of the port on which the server listens.",
    }

    NoEndpoints {
        name: "no-endpoints",
        severity: Error,
        link: Some(Link::Endpoints),
        can_hang: false,
        remedy: ListPods,
        title: "The Service has no pods",
        meaning: "The Service's selector matches no running pod: the workload is scaled to zero or gone, its pods cannot be created, or the labels differ.",
        advice: "Compare the Service's selector with the pods' labels, and read the events of the webhook's workload.",
    }

    EndpointsNotReady {
        name: "endpoints-not-ready",
        severity: Error,
        link: Some(Link::Endpoints),
        can_hang: false,
        remedy: AdviceOnly,
        title: "None of the webhook's pods is ready",
        meaning: "The Service selects pods, but the API server calls only ready ones.",
        advice: "Read the pods' events and logs for a crash, an OOM kill, a failing readiness probe or a lack of nodes.",
    }

    DnsFailed {
        name: "dns-failed",
        severity: Error,
        link: Some(Link::Network),
        can_hang: true,
        remedy: AdviceOnly,
        title: "The webhook's host name does not resolve",
        meaning: "A clientConfig.url or an ExternalName is looked up by the API server's own resolver, which usually knows nothing of cluster DNS.",
        advice: "Correct the name. For a server in the cluster, use clientConfig.service instead of a URL.",
    }

    ConnectionRefused {
        name: "connection-refused",
        severity: Error,
        link: Some(Link::Network),
        can_hang: false,
        remedy: CheckTargetPort,
        title: "Nothing listens on the target port",
        meaning: "The address answered that the port is closed. The Service's targetPort is not the port on which the server listens, the server listens on loopback only, or it is not up. With cluster-IP routing, a Service without ready endpoints refuses too.",
        advice: "Compare the Service's targetPort with the port on which the server listens, and read the pod's log.",
    }

    ConnectTimeout {
        name: "connect-timeout",
        severity: Error,
        link: Some(Link::Network),
        can_hang: true,
        remedy: AllowTrafficToPod,
        title: "The backend cannot be reached",
        meaning: "Packets to the backend get no answer or have no route: a firewall, a NetworkPolicy, a dead node or a broken pod network.",
        advice: "Open the pod's port, not the Service's, to the control plane in firewalls and NetworkPolicies, and check the pod's node.",
    }

    ControlPlaneUnreachable {
        name: "control-plane-unreachable",
        severity: Error,
        link: Some(Link::Network),
        can_hang: true,
        remedy: AllowControlPlaneInFirewall,
        title: "The backend works, but the API server cannot reach it",
        meaning: "The backend answers admitwatch, directly or through a port-forward, and does not answer the API server. In private clusters, the firewall often lets the control plane reach only ports 443 and 10250.",
        advice: "Allow the control plane to reach the pod's port on the nodes, move the server to port 10250, or run it with hostNetwork.",
    }

    TlsHandshakeFailed {
        name: "tls-handshake-failed",
        severity: Error,
        link: Some(Link::Tls),
        can_hang: true,
        remedy: CheckTargetPort,
        title: "The TLS handshake fails",
        meaning: "The port accepts connections but completes no handshake: it speaks plain HTTP, supports only TLS versions before 1.2, or is intercepted by a mesh sidecar. A wrong MTU can also make the handshake stall.",
        advice: "Check that the target port is the server's TLS port, and that no mesh intercepts it. If the handshake stalls, check the MTU of the pod network.",
    }

    CaBundleInvalid {
        name: "ca-bundle-invalid",
        severity: Error,
        link: Some(Link::Configuration),
        can_hang: false,
        remedy: AdviceOnly,
        title: "The caBundle holds no certificate",
        meaning: "clientConfig.caBundle is set but has no usable PEM certificate. Usually an apply has overwritten the injected CA with a chart's placeholder, such as Cg==.",
        advice: "Have the CA injected again, and remove the placeholder from the chart.",
    }

    CertUntrusted {
        name: "cert-untrusted",
        severity: Error,
        link: Some(Link::Tls),
        can_hang: false,
        remedy: FixCaBundleMismatch,
        title: "The certificate is not signed by the caBundle's CA",
        meaning: "The served certificate does not chain to the caBundle, or to the system's roots when that is empty. The CA was regenerated and a pod still serves the old certificate, the bundle was never injected, or an intermediate is missing.",
        advice: "If the caBundle is newer than the served certificate, restart the webhook's pods. Otherwise put the issuing CA into the caBundle.",
    }

    CertExpired {
        name: "cert-expired",
        severity: Error,
        link: Some(Link::Tls),
        can_hang: false,
        remedy: RenewExpiredCertificate,
        title: "A certificate has expired",
        meaning: "The serving certificate, an intermediate or the CA in the caBundle has expired. Connections that are already open keep working, so calls fail only once the API server opens a new one.",
        advice: "Renew the certificate, and restart the pods if they do not reload it.",
    }

    CertNotYetValid {
        name: "cert-not-yet-valid",
        severity: Error,
        link: Some(Link::Tls),
        can_hang: false,
        remedy: AdviceOnly,
        title: "A certificate is not valid yet",
        meaning: "A certificate's validity starts in the future, which points to a wrong clock on the machine that issued it or on the one that checks it.",
        advice: "Correct the clocks, then issue the certificate again.",
    }

    CertNameMismatch {
        name: "cert-name-mismatch",
        severity: Error,
        link: Some(Link::Tls),
        can_hang: false,
        remedy: ReissueWithCorrectName,
        title: "The certificate is for another name",
        meaning: "The API server wants exactly NAME.NAMESPACE.svc, or the URL's host, among the subject alternative names. It ignores the Common Name. A certificate for a node or a mesh identity means that another server has answered.",
        advice: "Issue the certificate for the name that the API server asks for, or make sure that the webhook itself answers on the port.",
    }

    ClientCertRequired {
        name: "client-cert-required",
        severity: Warning,
        link: Some(Link::Tls),
        can_hang: false,
        remedy: AdviceOnly,
        title: "The backend wants a client certificate",
        meaning: "The backend asks for a client certificate in the TLS handshake, and refuses a call without one. The API server has one only if its admission configuration supplies it, so the status is unknown until a call by the API server itself is seen to work or fail.",
        advice: "If the API server has a client certificate for this webhook, give admitwatch one with --client-cert and --client-key. If it has none, turn off client authentication in the webhook.",
    }

    PathNotFound {
        name: "path-not-found",
        severity: Error,
        link: Some(Link::Answer),
        can_hang: false,
        remedy: CheckImageVersion,
        title: "The server does not know the webhook's path",
        meaning: "The backend answers 404, which Kubernetes prints as \"the server could not find the requested resource\". Usually the image is older or newer than the configuration, or its webhooks are switched off.",
        advice: "Run the image that belongs to this configuration, or correct the path in clientConfig.",
    }

    HttpError {
        name: "http-error",
        severity: Error,
        link: Some(Link::Answer),
        can_hang: false,
        remedy: ReadLogs,
        title: "The backend answers with an HTTP error",
        meaning: "Only the statuses 200 to 206 count as an answer. Even a denial must come with one of them.",
        advice: "Read the backend's log for the failing request.",
    }

    ConnectionClosed {
        name: "connection-closed",
        severity: Error,
        link: Some(Link::Answer),
        can_hang: false,
        remedy: ReadLogs,
        title: "The backend hangs up without an answer",
        meaning: "The connection closes after the request was sent: the handler panics, the process is killed, or a proxy in between drops it.",
        advice: "Read the backend's log and restart count, and check for a mesh sidecar on the port.",
    }

    ResponseInvalid {
        name: "response-invalid",
        severity: Error,
        link: Some(Link::Answer),
        can_hang: false,
        remedy: ReadLogs,
        title: "The API server would reject the answer",
        meaning: "The reply is not a valid review: it does not parse, lacks the response, the request's uid, apiVersion or kind, or has a patch that is not allowed or cannot be read.",
        advice: "Check that the path belongs to the webhook's handler, and that the server speaks the first version in admissionReviewVersions.",
    }

    ResponseTimeout {
        name: "response-timeout",
        severity: Error,
        link: Some(Link::Answer),
        can_hang: true,
        remedy: ReadLogs,
        title: "The backend answers too late, or never",
        meaning: "The backend accepts the call and does not finish its answer within timeoutSeconds. It is overloaded, throttled or waiting for something else.",
        advice: "Read the backend's log and CPU use, and check what it depends on. You can raise timeoutSeconds, but only up to 30.",
    }

    HandlerError {
        name: "handler-error",
        severity: Error,
        link: Some(Link::Answer),
        can_hang: false,
        remedy: ReadLogs,
        title: "The webhook's handler crashes",
        meaning: "The call works, and the webhook reports its own failure as a denial: a panic, an exception or a missing RBAC permission. failurePolicy: Ignore does not apply to a denial. This is only a warning if the crash was seen only with the probe's made-up object.",
        advice: "Read the webhook's log for the stack trace. If it began with an upgrade, roll the webhook back.",
    }

    ConversionFailed {
        name: "conversion-failed",
        severity: Error,
        link: Some(Link::Answer),
        can_hang: false,
        remedy: ReadLogs,
        title: "The conversion webhook cannot convert stored objects",
        meaning: "The converter answers, and says that it failed. Those objects cannot be read or written at the other version, which also stalls controllers and the deletion of their namespace.",
        advice: "Read the converter's log. Usually its image is older or newer than the CRD, and does not know one of the versions.",
    }

    AdmittedUnchecked {
        name: "admitted-unchecked",
        severity: Error,
        link: Some(Link::Answer),
        can_hang: false,
        remedy: ReadLogs,
        title: "The sidecar admits writes that the webhook has not seen",
        meaning: "admitwatch proxy runs with --on-failure allow, and the webhook behind it gives no answer. Writes pass, and nothing checks or mutates them.",
        advice: "Read the log of the webhook's container; the proxy's warning names the cause.",
    }

    ProbeInconclusive {
        name: "probe-inconclusive",
        severity: Info,
        link: None,
        can_hang: false,
        remedy: AdviceOnly,
        title: "admitwatch could not tell",
        meaning: "A step could not be run, or its result proves nothing. For example, a permission is missing, the webhook rejects the probe's made-up object, or a dry run would not be safe. The status is unknown, and the finding says why.",
        advice: "Grant the permission that the finding names, or supply an object that the webhook accepts with --probe-object.",
    }

    HandshakeOnly {
        name: "handshake-only",
        severity: Info,
        link: None,
        can_hang: false,
        remedy: AdviceOnly,
        title: "Only the TLS handshake was tested",
        meaning: "No review was sent, because none is safe: the webhook has side effects, its rules cover only DELETE, CONNECT, subresources or kinds that the cluster does not serve, or it was limited to handshakes. Its path and handler are untested.",
        advice: "Nothing, if that is intended. --probe-object supplies an object for a full probe.",
    }

    RealCallsFailing {
        name: "real-calls-failing",
        severity: Error,
        link: Some(Link::Answer),
        can_hang: false,
        remedy: ReadLogs,
        title: "The API server's own calls are failing",
        meaning: "The API server's counters show calls to this webhook failing, or failing open, again and again. Real objects can fail even though the probe's object passes. A single failure is only a warning.",
        advice: "Read the backend's log, and search the API server's log for \"failed calling webhook\". If only large objects fail, check the MTU of the pod network.",
    }

    DeniesEverything {
        name: "denies-everything",
        severity: Warning,
        link: None,
        can_hang: false,
        remedy: ReadLogs,
        title: "The webhook denies every object with the same message",
        meaning: "A made-up object and objects that are already stored are all denied with the same message. That is what a webhook does when its policy or its data failed to load, and also what a strict new policy does.",
        advice: "If this is not intended, read the webhook's log, and check that its policies and its configuration are loaded.",
    }

    LatencyNearTimeout {
        name: "latency-near-timeout",
        severity: Warning,
        link: None,
        can_hang: false,
        remedy: AdviceOnly,
        title: "Answers come close to the timeout",
        meaning: "A probe, or a tenth of the real calls, takes 80% of timeoutSeconds or more. A little more load will make calls fail.",
        advice: "Find what the handler waits for, give it more CPU or replicas, or raise timeoutSeconds.",
    }

    CertExpiring {
        name: "cert-expiring",
        severity: Warning,
        link: None,
        can_hang: false,
        remedy: AdviceOnly,
        title: "A certificate expires soon",
        meaning: "The serving certificate or its CA has under a tenth of its lifetime left, and under 30 days. Automatic renewal should have happened by now.",
        advice: "Renew the certificate, and check that the pods reload it.",
    }

    SelfDeadlock {
        name: "self-deadlock",
        severity: Warning,
        link: None,
        can_hang: false,
        remedy: AdviceOnly,
        title: "The webhook must admit its own pods",
        meaning: "It fails closed and intercepts the creation of its own pods, or of a Secret or ConfigMap without which they cannot start. Once all its pods are gone, none can come back.",
        advice: "Exempt the webhook's own namespace with namespaceSelector, or its pods with objectSelector.",
    }

    DependencyCycle {
        name: "dependency-cycle",
        severity: Warning,
        link: None,
        can_hang: false,
        remedy: AdviceOnly,
        title: "Webhooks must admit each other's pods",
        meaning: "Fail-closed webhooks intercept the creation of each other's pods. Once all are down, none can start.",
        advice: "Exempt one webhook's namespace from the other with namespaceSelector.",
    }

    ControlPlaneIntercepted {
        name: "control-plane-intercepted",
        severity: Warning,
        link: None,
        can_hang: false,
        remedy: AdviceOnly,
        title: "An outage of this webhook would stop the control plane",
        meaning: "It intercepts leases, nodes, servicecidrs, ipaddresses, token or access reviews, or kube-system's pods, Secrets, ConfigMaps or RBAC, and fails closed. A webhook that fails open is reported too if its timeout is over 3 s for leases, or over 15 s for the other resources.",
        advice: "Narrow its rules, exempt kube-system and kube-node-lease with namespaceSelector, or fail open with a short timeout.",
    }

    TimeoutBudgetExceeded {
        name: "timeout-budget-exceeded",
        severity: Warning,
        link: None,
        can_hang: false,
        remedy: AdviceOnly,
        title: "The timeouts on one write add up to more than 34 s",
        meaning: "Mutating webhooks run one after another, then the validating ones together. The API server ends a write after 34 s, even if every webhook fails open.",
        advice: "Lower timeoutSeconds, or narrow the rules and selectors so that fewer webhooks match the same write.",
    }

    ConfigurationChurn {
        name: "configuration-churn",
        severity: Warning,
        link: None,
        can_hang: false,
        remedy: AdviceOnly,
        title: "The configuration keeps changing",
        meaning: "It was rewritten or recreated ten times in five minutes. Two managers undo each other's work, or one writes a list in a changing order.",
        advice: "Leave the field to one manager: remove it from the chart, or have the GitOps tool ignore it.",
    }

    BypassActive {
        name: "bypass-active",
        severity: Warning,
        link: None,
        can_hang: false,
        remedy: AdviceOnly,
        title: "A bypass was applied, and has not been undone",
        meaning: "The bypass that admitwatch prints makes a webhook fail open, or switches it off. Until it is undone, writes can pass without the webhook, even after the outage is over.",
        advice: "Once the webhook works again, paste the undo that admitwatch check prints.",
    }
    SinglePointOfFailure {
        name: "single-point-of-failure",
        severity: Info,
        link: None,
        can_hang: false,
        remedy: AdviceOnly,
        title: "A fail-closed webhook depends on a single pod or node",
        meaning: "The webhook fails closed on core resources and has one replica, or all its replicas on one node. A restart or a drain blocks those writes.",
        advice: "Run two replicas on different nodes, with a PodDisruptionBudget.",
    }

    DrainTakesDown {
        name: "drain-takes-down",
        severity: Error,
        link: None,
        can_hang: false,
        remedy: AdviceOnly,
        title: "A drain would leave no working replica",
        meaning: "Every replica that works runs on a node that --if-drained names. It is an error if the webhook fails closed, and otherwise a warning. The finding says whether admission would let new pods be created.",
        advice: "Start a replica on another node before the drain, and add a PodDisruptionBudget.",
    }

    TimeoutOutOfRange {
        name: "timeout-out-of-range",
        severity: Error,
        link: Some(Link::Configuration),
        can_hang: false,
        remedy: AdviceOnly,
        title: "timeoutSeconds is not between 1 and 30",
        meaning: "The API server refuses a configuration with such a timeout. No webhook can be given more than 30 s.",
        advice: "Set timeoutSeconds to a value from 1 to 30.",
    }

    NotCalled {
        name: "not-called",
        severity: Info,
        link: None,
        can_hang: false,
        remedy: AdviceOnly,
        title: "Manifests were read, and nothing was called",
        meaning: "With -f, admitwatch can only check that the configuration, the Service and the pods match, and look for risky settings. So a webhook whose manifests are correct has the status unknown.",
        advice: "Run admitwatch check against the cluster once it is installed.",
    }

    ImmutableField {
        name: "immutable-field",
        severity: Error,
        link: None,
        can_hang: false,
        remedy: AdviceOnly,
        title: "A field cannot be changed",
        meaning: "The update changes a field that is fixed at creation, such as a Deployment's selector, a Service's clusterIP, a claim's spec or a Job's template. No webhook is involved.",
        advice: "Keep the old value, or delete the object and create it again. Check first what else would be deleted with it.",
    }

    CrdMissing {
        name: "crd-missing",
        severity: Error,
        link: None,
        can_hang: false,
        remedy: AdviceOnly,
        title: "The cluster does not serve this kind",
        meaning: "The kind's CustomResourceDefinition is not installed, or this API version is not served. No webhook is involved.",
        advice: "Install the CRD first or switch off the objects that need it. For a removed API version, update apiVersion.",
    }

    NamespaceMissing {
        name: "namespace-missing",
        severity: Error,
        link: None,
        can_hang: false,
        remedy: AdviceOnly,
        title: "The namespace does not exist",
        meaning: "The object's namespace is not there, or is being deleted. No webhook is involved.",
        advice: "Create the namespace first, or pass --create-namespace to Helm.",
    }

    InvalidObject {
        name: "invalid-object",
        severity: Error,
        link: None,
        can_hang: false,
        remedy: AdviceOnly,
        title: "The API server finds the object invalid",
        meaning: "The object fails the API server's own validation or its CRD's schema. No webhook is involved.",
        advice: "Correct the field that the message names.",
    }

    Denied {
        name: "denied",
        severity: Error,
        link: None,
        can_hang: false,
        remedy: AdviceOnly,
        title: "A webhook or policy denied the request on purpose",
        meaning: "The call worked, and the answer was a denial. Nothing is broken.",
        advice: "Change the object as the message asks, or ask the policy's owner.",
    }

    MutationRefused {
        name: "mutation-refused",
        severity: Error,
        link: None,
        can_hang: false,
        remedy: AdviceOnly,
        title: "A webhook's patch gets the object refused",
        meaning: "A mutating webhook works, and changes the object into one that validation, Pod Security, a quota or another webhook refuses. The error names the object, though the cause is not in its manifest.",
        advice: "Change the settings of the mutating webhook, exempt the object from it, or allow what it adds.",
    }

    MutationOverwritten {
        name: "mutation-overwritten",
        severity: Warning,
        link: None,
        can_hang: false,
        remedy: AdviceOnly,
        title: "A webhook overwrites or drops a value",
        meaning: "A mutating webhook replaces or removes a value that the user or another webhook set. The write succeeds without a word, and the stored object differs from what was asked for.",
        advice: "If that is not meant, exempt the object from the webhook or change its settings. A webhook that drops fields which it does not know needs an upgrade.",
    }

    JobMayNotFinish {
        name: "job-may-not-finish",
        severity: Warning,
        link: None,
        can_hang: false,
        remedy: AdviceOnly,
        title: "An injected container may keep a Job from ending",
        meaning: "A mutating webhook adds a container to the pods of a Job. A Job ends only when all its containers do, and a sidecar usually runs for ever. Helm then waits for such a hook until its timeout.",
        advice: "Exempt the Job's pods from the injector, or have it inject a native sidecar: an init container with restartPolicy Always.",
    }

    MutationMissed {
        name: "mutation-missed",
        severity: Error,
        link: None,
        can_hang: false,
        remedy: AdviceOnly,
        title: "A stored object lacks what a webhook would add",
        meaning: "A mutating webhook would change this object, and the stored one lacks that change. It was probably created while the webhook failed open or was bypassed, or before the webhook had its present settings.",
        advice: "A pod has to be created again, so restart its workload if it has one. Give any other object the change by hand, or update it if the webhook also covers updates. Do not delete it for that, because its data may go with it.",
    }

    ValidationMissed {
        name: "validation-missed",
        severity: Error,
        link: None,
        can_hang: false,
        remedy: AdviceOnly,
        title: "A stored object would be denied by a webhook",
        meaning: "A webhook would deny this object. It was probably stored while the webhook failed open or was bypassed, or before the webhook had its present rules.",
        advice: "Change the object, or its workload, as the denial asks. Do not delete it first, because the webhook would refuse its replacement.",
    }

    PolicyBroken {
        name: "policy-broken",
        severity: Error,
        link: None,
        can_hang: false,
        remedy: AdviceOnly,
        title: "An admission policy cannot be evaluated",
        meaning: "A validating or mutating admission policy refuses the write because its parameters are gone or its expression ends in an error. This is a failure of the policy, and not a deliberate denial.",
        advice: "Create the parameters again, or guard the expression with has(). If the policy is a leftover, delete its binding.",
    }

    Forbidden {
        name: "forbidden",
        severity: Error,
        link: None,
        can_hang: false,
        remedy: AdviceOnly,
        title: "The account lacks a permission",
        meaning: "Authorization refuses a request, before any webhook is called. It may be one that Helm makes while it waits.",
        advice: "Grant the verb on the resource that the message names, or use an account that has it.",
    }

    FieldConflict {
        name: "field-conflict",
        severity: Warning,
        link: None,
        can_hang: false,
        remedy: AdviceOnly,
        title: "Another manager owns a field",
        meaning: "A server-side apply, as Helm 4 and Flux make, changes a field that another manager has set, and fails unless it is forced.",
        advice: "Remove the field from the manifest, or take it over with --force-conflicts.",
    }

    DryRunUnsupported {
        name: "dry-run-unsupported",
        severity: Warning,
        link: None,
        can_hang: false,
        remedy: AdviceOnly,
        title: "A webhook does not support dry runs",
        meaning: "Either its sideEffects is Some or Unknown, so that the API server refuses every dry run that it would intercept, or its handler denies dry runs. A real write may well succeed.",
        advice: "Try the write without a dry run on a test cluster. If the webhook has no side effects, declare sideEffects: None and let it admit dry runs.",
    }

    InstallOrder {
        name: "install-order",
        severity: Warning,
        link: None,
        can_hang: false,
        remedy: AdviceOnly,
        title: "The result depends on the order in which objects are installed",
        meaning: "The input holds a CRD together with its objects, or a webhook together with objects that it intercepts, which may be sent before its pods are ready. Or a Helm hook needs an object that Helm creates after it.",
        advice: "Put CRDs in the chart's crds/ folder, and install a webhook in a release before the objects that it intercepts.",
    }

    ReleasePending {
        name: "release-pending",
        severity: Error,
        link: None,
        can_hang: false,
        remedy: AdviceOnly,
        title: "Helm's last operation on the release has not ended",
        meaning: "The release's newest revision is pending, so Helm refuses another. Either Helm is still running, or it was killed or could not record the result, as happens behind a hanging webhook.",
        advice: "Make sure that no Helm command is running for it, and that the webhooks are healthy. Then helm rollback to the last deployed revision.",
    }

    HelmRefuses {
        name: "helm-refuses",
        severity: Error,
        link: None,
        can_hang: false,
        remedy: AdviceOnly,
        title: "The Helm command does not fit the release",
        meaning: "Helm refuses the command as it is: it installs a release that exists, upgrades one that does not, or has flags that do not go together.",
        advice: "Change the command. helm upgrade --install works whether or not the release exists.",
    }

    ReleaseTooLarge {
        name: "release-too-large",
        severity: Error,
        link: None,
        can_hang: false,
        remedy: AdviceOnly,
        title: "Helm cannot store the release",
        meaning: "Helm keeps each revision in a Secret, with all the chart's files, and a Secret may have 1 MiB. No webhook is involved.",
        advice: "List what the chart does not need in its .helmignore, such as docs, tests and images, or move large CRDs to a chart of their own.",
    }

    ReleaseUnreadable {
        name: "release-unreadable",
        severity: Error,
        link: None,
        can_hang: false,
        remedy: AdviceOnly,
        title: "The stored release holds a kind that is no longer served",
        meaning: "Helm reads the last revision before it upgrades. A removed API version or a deleted CRD in it blocks every upgrade, whatever the new chart has. No webhook is involved.",
        advice: "For a removed API version, rewrite the stored release with the Helm plugin mapkubeapis. For a deleted CRD, install that CRD again.",
    }

    MatchConditionFailed {
        name: "match-condition-failed",
        severity: Error,
        link: Some(Link::Configuration),
        can_hang: false,
        remedy: AdviceOnly,
        title: "A webhook's match condition cannot be evaluated",
        meaning: "A CEL expression in a fail-closed webhook's matchConditions ends in an error, often for a field that the object lacks. The webhook was not called, so this is not a deliberate denial.",
        advice: "Find the expression in the webhook configurations, and test first that the field exists, with has(), or that the map has the key, with the in operator.",
    }

    InternalError {
        name: "internal-error",
        severity: Error,
        link: None,
        can_hang: false,
        remedy: AdviceOnly,
        title: "The API server fails on the write",
        meaning: "The API server answers the same write with the same internal error each time, and names no webhook.",
        advice: "Look up the message in the API server's log.",
    }

    CallTimeout {
        name: "call-timeout",
        severity: Error,
        link: Some(Link::Answer),
        can_hang: true,
        remedy: AdviceOnly,
        title: "A call to the webhook timed out",
        meaning: "The API server gave up on the call. The text cannot say whether packets were dropped on the way or the handler was slow.",
        advice: "Run admitwatch check, which tests the network and the handler separately.",
    }

    RequestTimeout {
        name: "request-timeout",
        severity: Error,
        link: None,
        can_hang: false,
        remedy: AdviceOnly,
        title: "The whole request timed out",
        meaning: "The API server ended the request at its overall deadline, and names no webhook. The usual cause is a webhook with a long timeout that hangs, or several in series; a slow etcd is another.",
        advice: "Run admitwatch check to find the webhook that hangs.",
    }

    PodNetworkUnroutable {
        name: "pod-network-unroutable",
        severity: Error,
        link: Some(Link::Network),
        can_hang: false,
        remedy: AdviceOnly,
        title: "The control plane has no route to pod addresses",
        meaning: "A managed control plane cannot dial pods on an overlay network, as with Calico or Cilium on EKS. Every webhook on that network is affected.",
        advice: "Run the webhook with hostNetwork: true on a free port, if Pod Security allows it, or use the provider's own pod network.",
    }

    TunnelUnavailable {
        name: "tunnel-unavailable",
        severity: Error,
        link: Some(Link::Network),
        can_hang: false,
        remedy: AdviceOnly,
        title: "The API server's tunnel into the cluster is down",
        meaning: "The API server reaches pods through konnectivity or the tunnel of k3s or RKE2, and no agent is connected. The named webhook is not at fault; kubectl logs and exec fail too.",
        advice: "Check the konnectivity agents in kube-system, or the agent on each node, and their connection to the control plane.",
    }

    HttpProxyInPath {
        name: "http-proxy-in-path",
        severity: Error,
        link: Some(Link::Network),
        can_hang: false,
        remedy: AdviceOnly,
        title: "The API server sends webhook calls to an HTTP proxy",
        meaning: "HTTPS_PROXY is set for the API server, and NO_PROXY does not exempt the cluster's own names and addresses.",
        advice: "Add .svc and the Service and pod ranges to the API server's NO_PROXY, or remove its proxy variables.",
    }

    AggregatedApiUnavailable {
        name: "aggregated-api-unavailable",
        severity: Error,
        link: None,
        can_hang: false,
        remedy: AdviceOnly,
        title: "An aggregated API is down",
        meaning: "An APIService, such as metrics.k8s.io, does not answer, which breaks discovery. No webhook is involved.",
        advice: "Find it with kubectl get apiservices, then repair its backend or delete the leftover APIService.",
    }

    ApiServerUnreachable {
        name: "api-server-unreachable",
        severity: Error,
        link: None,
        can_hang: false,
        remedy: AdviceOnly,
        title: "The API server cannot be reached",
        meaning: "The client never got an answer from the API server. No webhook is involved.",
        advice: "Check the kubeconfig's context, the VPN and the control plane.",
    }
}

impl Code {
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|code| code.as_str() == name)
    }

    pub fn breaks(self, link: Link) -> bool {
        self.link() == Some(link)
    }

    /// Whether a call that fails with this code never had a connection to the backend.
    pub fn is_failure_to_connect(self) -> bool {
        matches!(self, Self::ConnectTimeout | Self::ConnectionRefused | Self::DnsFailed)
    }
}

impl Serialize for Code {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const INTRODUCTION: &str = "# Findings\n\n\
        Every code, with its usual severity. `admitwatch explain CODE` prints the same text.\n\n\
        <!-- Made from src/model/catalogue.rs: UPDATE_DOCS=1 cargo test --lib catalogue -->\n";

    #[test]
    fn the_docs_list_every_code_in_the_catalogues_words() {
        let sections = Code::ALL.iter().map(|code| {
            let (name, severity) = (code.as_str(), code.severity().as_str());
            format!(
                "\n## {name}\n\n**{}** ({severity}). {}\n\nFix: {}\n",
                code.title(),
                code.meaning(),
                code.advice()
            )
        });
        let page = INTRODUCTION.to_owned() + &sections.collect::<String>();
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/reference/findings.md");
        if std::env::var_os("UPDATE_DOCS").is_some() {
            std::fs::write(path, &page).unwrap();
        }
        assert!(
            std::fs::read_to_string(path).unwrap() == page,
            "docs/reference/findings.md is out of date"
        );
    }
}
