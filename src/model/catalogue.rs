//! Every code with its severity and explanation. `explain CODE` and docs/findings.md show these texts.

use serde::{Serialize, Serializer};

use super::{Link, Severity};

macro_rules! catalogue {
    ($($variant:ident $name:literal $severity:ident $title:literal $meaning:literal $advice:literal;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Code { $($variant),* }

        impl Code {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $name),* }
            }

            /// The usual severity; a finding may lower it.
            pub fn severity(self) -> Severity {
                match self { $(Self::$variant => Severity::$severity),* }
            }

            pub fn title(self) -> &'static str {
                match self { $(Self::$variant => $title),* }
            }

            pub fn meaning(self) -> &'static str {
                match self { $(Self::$variant => $meaning),* }
            }

            /// What to do, where no names are known.
            pub fn advice(self) -> &'static str {
                match self { $(Self::$variant => $advice),* }
            }
        }
    };
}

catalogue! {
    ServiceMissing "service-missing" Error "The webhook's Service does not exist"
    "The configuration names a Service that is not there. Configurations are cluster-scoped, so they outlive an uninstall and a deleted namespace. A chart can also write the wrong namespace into one."
    "If the product was removed, delete its configuration. If it runs in another namespace, correct clientConfig.service. Otherwise install it again.";

    ServicePortMissing "service-port-missing" Error "The Service lacks the port that the webhook calls"
    "clientConfig.service.port, 443 when omitted, must equal a port in the Service's spec.ports. Neither targetPort nor the container's port counts."
    "Point clientConfig.service.port at a port that the Service has, or add the missing port to the Service.";

    ServiceTypeUnsupported "service-type-unsupported" Error "The API server cannot route to this type of Service"
    "An API server dials either a Service's cluster IP or, with --enable-aggregator-routing, its endpoints. A headless Service works only in the second mode and an ExternalName Service only in the first. The mode cannot be read from the API, so check gives a warning and the status unknown."
    "Use an ordinary ClusterIP Service, or clientConfig.url for a server outside the cluster.";

    TargetPortUnresolved "target-port-unresolved" Error "No container has the port that the Service names"
    "The Service's targetPort is a name, and none of the selected pods declares a container port of that name. The API server reports this as having no endpoints."
    "Set targetPort to the name or number of the port on which the webhook listens.";

    NoEndpoints "no-endpoints" Error "No pod stands behind the Service"
    "The Service's selector matches no running pod: the workload is scaled to zero or gone, its pods cannot be created, or the labels differ."
    "Compare the Service's selector with the pods' labels, and read the events of the webhook's workload.";

    EndpointsNotReady "endpoints-not-ready" Error "None of the webhook's pods is ready"
    "The Service selects pods, but the API server calls only ready ones."
    "Read the pods' events and logs for a crash, an OOM kill, a failing readiness probe or a lack of nodes.";

    DnsFailed "dns-failed" Error "The webhook's host name does not resolve"
    "A clientConfig.url or an ExternalName is looked up by the API server's own resolver, which usually knows nothing of cluster DNS."
    "Correct the name. For a server in the cluster, use clientConfig.service instead of a URL.";

    ConnectionRefused "connection-refused" Error "Nothing listens on the target port"
    "The address answered that the port is closed. The Service's targetPort is not the port on which the server listens, the server listens on loopback only, or it is not up. With cluster-IP routing, a Service without ready endpoints refuses too."
    "Compare the Service's targetPort with the port on which the server listens, and read the pod's log.";

    ConnectTimeout "connect-timeout" Error "The backend cannot be reached"
    "Packets to the backend get no answer or have no route: a firewall, a NetworkPolicy, a dead node or a broken pod network."
    "Open the pod's port, not the Service's, to the control plane in firewalls and NetworkPolicies, and check the pod's node.";

    ControlPlaneUnreachable "control-plane-unreachable" Error "The backend works, but the API server cannot reach it"
    "The backend answers admitwatch, directly or through a port-forward, and does not answer the API server. Private clusters often admit their control plane to ports 443 and 10250 only."
    "Allow the control plane to reach the pod's port on the nodes, move the webhook to port 10250, or run it with hostNetwork.";

    TlsHandshakeFailed "tls-handshake-failed" Error "The TLS handshake fails"
    "The port accepts connections but completes no handshake: it speaks plain HTTP, offers nothing from TLS 1.2 on, is cut by a mesh sidecar, or stalls, as it does with a wrong MTU."
    "Check that the target port is the server's TLS port, and that no sidecar intercepts it.";

    CaBundleInvalid "ca-bundle-invalid" Error "The caBundle holds no certificate"
    "clientConfig.caBundle is set but has no usable PEM certificate. Usually an apply has overwritten the injected CA with a chart's placeholder, such as Cg==."
    "Have the CA injected again, and remove the placeholder from the chart.";

    CertUntrusted "cert-untrusted" Error "The caBundle does not vouch for the certificate"
    "The served certificate does not chain to the caBundle, or to the system's roots when that is empty. The CA was regenerated and a pod still serves the old certificate, the bundle was never injected, or an intermediate is missing."
    "If the caBundle is the newer, restart the webhook's pods. Otherwise put the issuing CA into the caBundle.";

    CertExpired "cert-expired" Error "A certificate has expired"
    "The serving certificate, an intermediate or the CA in the caBundle is past its end. Kept connections go on working, so calls fail only once the API server dials again."
    "Renew the certificate, and restart the pods if they do not reload it.";

    CertNotYetValid "cert-not-yet-valid" Error "A certificate is not valid yet"
    "A certificate starts in the future, which points to a wrong clock on the machine that issued it or on the one that checks it."
    "Correct the clocks, then issue the certificate again.";

    CertNameMismatch "cert-name-mismatch" Error "The certificate is for another name"
    "The API server wants exactly NAME.NAMESPACE.svc, or the URL's host, among the subject alternative names. It ignores the Common Name. A certificate for a node or a mesh identity means that another server has answered."
    "Issue the certificate for the name that the API server asks for, or make sure that the webhook itself answers on the port.";

    ClientCertRequired "client-cert-required" Warning "The backend wants credentials"
    "The backend demands a client certificate, or answers 401 or 403. The API server has credentials only if its admission configuration supplies them, which cannot be read from the API, so the status is unknown."
    "If the API server has a client certificate for this webhook, give admitwatch one with --client-cert and --client-key. If it has none, turn off client authentication in the webhook.";

    PathNotFound "path-not-found" Error "The server does not know the webhook's path"
    "The backend answers 404, which Kubernetes prints as \"the server could not find the requested resource\". Usually the image is older or newer than the configuration, or its webhooks are switched off."
    "Run the image that belongs to this configuration, or correct the path in clientConfig.";

    HttpError "http-error" Error "The backend answers with an HTTP error"
    "Only the statuses 200 to 206 count as an answer. Even a denial must come with one of them."
    "Read the backend's log for the failing request.";

    ConnectionClosed "connection-closed" Error "The backend hangs up without an answer"
    "The connection closes after the request was sent: the handler panics, the process is killed, or a proxy in between drops it."
    "Read the backend's log and restart count, and check for a mesh sidecar on the port.";

    ResponseInvalid "response-invalid" Error "The API server would reject the answer"
    "The reply is not a valid review: it does not parse, lacks the response, the request's uid, apiVersion or kind, or has a patch that is not allowed or cannot be read."
    "Check that the path belongs to the webhook's handler, and that the server speaks the first version in admissionReviewVersions.";

    ResponseTimeout "response-timeout" Error "The backend answers too late, or never"
    "The backend accepts the call and does not finish its answer within timeoutSeconds. It is overloaded, throttled or waiting for something else."
    "Read the backend's log and CPU use, and check what it depends on. timeoutSeconds can rise to 30 at most.";

    AdmittedUnchecked "admitted-unchecked" Error "The sidecar admits in the webhook's place"
    "admitwatch proxy runs with --on-failure allow, and the webhook behind it gives no answer. Writes pass, and nothing checks or mutates them."
    "Read the log of the webhook's container; the proxy's warning names the cause.";

    ProbeInconclusive "probe-inconclusive" Info "The probe could not tell"
    "A step could not be run or its result proves nothing: a right is missing, the server rejects the synthetic object, or admitwatch cannot speak the server's TLS. The status is unknown."
    "Grant the right that the finding names, or supply an object that the webhook accepts with --probe-object.";

    HandshakeOnly "handshake-only" Info "Only the TLS handshake was tested"
    "No review was sent, because none is safe: the webhook has side effects, only DELETE, CONNECT or subresource rules, or no served kind, or it was limited to handshakes. Its path and handler are untested."
    "Nothing, if that is intended. --probe-object supplies an object for a full probe.";

    RealCallsFailing "real-calls-failing" Error "The API server's own calls are failing"
    "The API server's counters show calls to this webhook failing, or failing open, again and again. Real objects can fail where a probe's does not. A lone failure is a warning."
    "Read the backend's log, and search the API server's for \"failed calling webhook\".";

    LatencyNearTimeout "latency-near-timeout" Warning "Answers come close to the timeout"
    "A probe, or a good share of real calls, takes 80% of timeoutSeconds or more. A little more load will make calls fail."
    "Find what the handler waits for, give it more CPU or replicas, or raise timeoutSeconds.";

    CertExpiring "cert-expiring" Warning "A certificate expires soon"
    "The serving certificate or its CA has under a tenth of its lifetime left, and under 30 days. Automatic renewal should have happened by now."
    "Renew the certificate, and check that the pods reload it.";

    SelfDeadlock "self-deadlock" Warning "The webhook must admit its own pods"
    "It fails closed and intercepts the creation of its own pods. Once all of them are gone, none can be created."
    "Exempt the webhook's own namespace with namespaceSelector, or its pods with objectSelector.";

    DependencyCycle "dependency-cycle" Warning "Webhooks must admit each other's pods"
    "Fail-closed webhooks intercept the creation of each other's pods. Once all are down, none can start."
    "Exempt one webhook's namespace from the other with namespaceSelector.";

    ControlPlaneIntercepted "control-plane-intercepted" Warning "An outage of this webhook would stop the control plane"
    "It intercepts leases, nodes, token or access reviews, or kube-system's pods, Secrets, ConfigMaps or RBAC, and fails closed. Or it fails open only after more than 3 s on leases, or 15 s on the rest."
    "Narrow its rules, exempt kube-system and kube-node-lease with namespaceSelector, or fail open with a short timeout.";

    TimeoutBudgetExceeded "timeout-budget-exceeded" Warning "The timeouts on one write add up to more than 34 s"
    "Mutating webhooks run one after another, then the validating ones together. The API server ends a write after 34 s, even if every webhook fails open."
    "Lower timeoutSeconds, or narrow the rules and selectors so that fewer webhooks meet the same write.";

    ConfigurationChurn "configuration-churn" Warning "The configuration keeps changing"
    "It was rewritten or recreated ten times in five minutes. Two managers undo each other's work, or one writes a list in a changing order."
    "Leave the field to one manager: remove it from the chart, or have the GitOps tool ignore it.";

    SinglePointOfFailure "single-point-of-failure" Info "One pod or node carries a fail-closed webhook"
    "The webhook fails closed on core resources and has one replica, or all its replicas on one node. A restart or a drain blocks those writes."
    "Run two replicas on different nodes, with a PodDisruptionBudget.";

    TimeoutOutOfRange "timeout-out-of-range" Error "timeoutSeconds is not between 1 and 30"
    "The API server refuses a configuration with such a timeout. No webhook can be given more than 30 s."
    "Set timeoutSeconds to a value from 1 to 30.";

    NotCalled "not-called" Info "Manifests were read, and nothing was called"
    "With -f only the wiring and the risks can be checked, so a sound webhook has the status unknown."
    "Run admitwatch check against the cluster once it is installed.";

    ImmutableField "immutable-field" Error "A field cannot be changed"
    "The update changes a field that is fixed at creation, such as a Deployment's selector, a Service's clusterIP, a claim's spec or a Job's template. No webhook is involved."
    "Keep the old value, or delete the object and create it again, minding what goes with it.";

    CrdMissing "crd-missing" Error "The cluster does not serve this kind"
    "The kind's CustomResourceDefinition is not installed, or this API version is not served. No webhook is involved."
    "Install the CRD first or switch off the objects that need it. For a removed API version, update apiVersion.";

    NamespaceMissing "namespace-missing" Error "The namespace does not exist"
    "The object's namespace is not there, or is being deleted. No webhook is involved."
    "Create the namespace first, or pass --create-namespace to Helm.";

    InvalidObject "invalid-object" Error "The API server finds the object invalid"
    "The object fails the API server's own validation or its CRD's schema. No webhook is involved."
    "Correct the field that the message names.";

    Denied "denied" Error "A webhook or policy said no, on purpose"
    "The call worked, and the answer was a denial. Nothing is broken."
    "Change the object as the message asks, or ask the policy's owner.";

    Forbidden "forbidden" Error "The account lacks a right"
    "Authorization refused the request before any webhook was called."
    "Grant the verb on the resource that the message names, or use an account that has it.";

    FieldConflict "field-conflict" Warning "Another manager owns a field"
    "A server-side apply, as Helm 4 and Flux make, changes a field that another manager has set, and fails unless it is forced."
    "Remove the field from the manifest, or take it over with --force-conflicts.";

    DryRunUnsupported "dry-run-unsupported" Warning "A webhook does not support dry runs"
    "Its sideEffects is Some or Unknown, so the API server refuses every dry run that it would intercept. A real write may well succeed."
    "Declare sideEffects: None or NoneOnDryRun in the webhook's configuration, if that is true of it.";

    InstallOrder "install-order" Warning "The result depends on the order of the release"
    "The input holds a CRD together with its objects, or a webhook together with objects that it intercepts, which may be sent before its pods are ready. Or a Helm hook needs an object that Helm creates after it."
    "Put CRDs in the chart's crds/ folder, and install a webhook in a release before the objects that it intercepts.";

    ReleasePending "release-pending" Error "Helm's last operation on the release has not ended"
    "The release's newest revision is pending, so Helm refuses another. Either Helm is still at work, or it was killed or could not record the result, as happens behind a hanging webhook."
    "Make sure that no Helm is at work on it, and that the webhooks are sound. Then helm rollback to the last deployed revision.";

    MatchConditionFailed "match-condition-failed" Error "A webhook's match condition cannot be evaluated"
    "A CEL expression in a fail-closed webhook's matchConditions ends in an error, often for a field that the object lacks. The webhook was not called, and nobody meant to refuse the object."
    "Find the expression in the webhook configurations, and guard the field with has() or the key with in.";

    InternalError "internal-error" Error "The API server fails on the write"
    "The API server answers the same write with the same internal error each time, and names no webhook."
    "Look up the message in the API server's log.";

    CallTimeout "call-timeout" Error "A call to the webhook timed out"
    "The API server gave up on the call. The text cannot say whether packets were dropped on the way or the handler was slow."
    "Run admitwatch check, which tests the network and the handler apart.";

    RequestTimeout "request-timeout" Error "The whole request timed out"
    "The API server ended the request at its overall deadline, and names no webhook. The usual cause is a webhook with a long timeout that hangs, or several in series; a slow etcd is another."
    "Run admitwatch check to find the webhook that hangs.";

    PodNetworkUnroutable "pod-network-unroutable" Error "The control plane has no route to pod addresses"
    "A managed control plane cannot dial pods on an overlay network, as with Calico or Cilium on EKS. Every webhook on that network is affected."
    "Run the webhook with hostNetwork: true on a free port, if Pod Security allows it, or use the provider's own pod network.";

    TunnelUnavailable "tunnel-unavailable" Error "The API server's tunnel into the cluster is down"
    "The API server reaches pods through konnectivity or the tunnel of k3s or RKE2, and no agent is connected. The named webhook is not at fault; kubectl logs and exec fail too."
    "Check the konnectivity agents in kube-system, or the agent on each node, and their way to the control plane.";

    HttpProxyInPath "http-proxy-in-path" Error "The API server sends webhook calls to an HTTP proxy"
    "HTTPS_PROXY is set for the API server, and NO_PROXY does not exempt the cluster's own names and addresses."
    "Add .svc and the Service and pod ranges to the API server's NO_PROXY, or remove its proxy variables.";

    AggregatedApiUnavailable "aggregated-api-unavailable" Error "An aggregated API is down"
    "An APIService, such as metrics.k8s.io, does not answer, which breaks discovery. No webhook is involved."
    "Find it with kubectl get apiservices, then repair its backend or delete the leftover APIService.";

    ApiServerUnreachable "api-server-unreachable" Error "The API server cannot be reached"
    "The client never got an answer from the API server. No webhook is involved."
    "Check the kubeconfig's context, the VPN and the control plane.";
}

impl Code {
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|code| code.as_str() == name)
    }

    /// Whether a fault with this code can keep a caller waiting until its deadline.
    pub fn can_hang(self) -> bool {
        use Code::*;
        matches!(
            self,
            DnsFailed
                | ConnectTimeout
                | ControlPlaneUnreachable
                | TlsHandshakeFailed
                | ResponseTimeout
                | CallTimeout
        )
    }

    /// The link of the chain that an error with this code breaks.
    pub fn link(self) -> Link {
        use Code::*;
        match self {
            CaBundleInvalid | TimeoutOutOfRange => Link::Configuration,
            ServiceMissing | ServiceTypeUnsupported => Link::Service,
            ServicePortMissing | TargetPortUnresolved => Link::Port,
            NoEndpoints | EndpointsNotReady => Link::Endpoints,
            DnsFailed
            | ConnectionRefused
            | ConnectTimeout
            | ControlPlaneUnreachable
            | PodNetworkUnroutable
            | TunnelUnavailable
            | HttpProxyInPath => Link::Network,
            TlsHandshakeFailed | CertUntrusted | CertExpired | CertNotYetValid
            | CertNameMismatch | ClientCertRequired => Link::Tls,
            _ => Link::Answer,
        }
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
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/findings.md");
        if std::env::var_os("UPDATE_DOCS").is_some() {
            std::fs::write(path, &page).unwrap();
        }
        assert!(std::fs::read_to_string(path).unwrap() == page, "docs/findings.md is out of date");
    }
}
