//! Follows a Service's targetPort to its pods, and to the endpoints that the API server picks from.

use std::sync::Arc;

use super::{
    call::Address,
    wiring::{Backend, Followed, unreadable},
};
use crate::model::{
    Code, Command, Endpoint, EndpointSlice, Finding, Fix, Pod, PortRef, Selector, Service,
    ServicePort, ServiceState, Severity, text,
};

/// The backends, and a caveat if they are all terminating.
pub(super) fn ready(
    service: &Service,
    port: &ServicePort,
    state: &ServiceState,
) -> Followed<(Vec<Backend>, Option<Finding>)> {
    let slices = state.slices.as_ref();
    let slices = slices
        .map_err(|error| unreadable(&format!("the endpoints of Service {}", service.id), error))?;
    let backends_where =
        |wanted| slices.iter().flat_map(move |slice| backends_in(slice, port, wanted));
    let mut backends: Vec<_> = backends_where(|endpoint| endpoint.ready).collect();
    let caveat = backends.is_empty().then(|| only_terminating(service));
    if backends.is_empty() {
        backends.extend(backends_where(|endpoint| endpoint.serves_while_terminating));
    }
    let in_primary_family =
        |backend: &Backend| Some(backend.address.host.contains(':')) == service.ipv6_first;
    if backends.iter().any(in_primary_family) {
        backends.retain(in_primary_family);
    }
    backends.sort_by(|a, b| (&a.pod, &a.address).cmp(&(&b.pod, &b.address)));
    backends.dedup_by(|a, b| a.address == b.address);
    if backends.is_empty() {
        return Err(Box::new(why_no_backends(service, port, state, slices)));
    }
    Ok((backends, caveat))
}

fn only_terminating(service: &Service) -> Finding {
    let message = format!(
        "Service {} has only terminating pods. kube-proxy sends calls to them until they are gone, \
         but an API server with --enable-aggregator-routing does not.",
        service.id
    );
    let pods = Command::kubectl(&["get", "pods", "-o", "wide"]).in_namespace(&service.id.namespace);
    let fix = Fix::say("Make sure that a new pod becomes ready:").then_run(pods);
    Finding::new(Code::EndpointsNotReady, message, fix).with_severity(Severity::Warning)
}

fn backends_in<'a>(
    slice: &'a EndpointSlice,
    port: &ServicePort,
    wanted: fn(&Endpoint) -> bool,
) -> impl Iterator<Item = Backend> + use<'a> {
    let number =
        slice.ports.iter().find(|candidate| candidate.name == port.name).map(|found| found.port);
    slice.endpoints.iter().filter(move |endpoint| wanted(endpoint)).filter_map(move |endpoint| {
        let address = Address { host: endpoint.address.to_string(), port: number? };
        Some(Backend { address, pod: endpoint.pod.clone(), node: endpoint.node.clone() })
    })
}

/// Checks a Service against the pod templates in the manifests. The workload may be installed
/// separately, so a selector that matches no template is an error only if the manifests have other
/// workloads in that namespace.
pub(super) fn check_templates(
    service: &Service,
    port: &ServicePort,
    state: &ServiceState,
) -> Followed<()> {
    let pods = state.known_pods();
    let finding = if service.selector.is_empty() {
        return Ok(());
    } else if pods.is_empty() {
        let severity =
            if state.unselected_pods.is_empty() { Severity::Info } else { Severity::Error };
        let fix = "Make the Service's selector equal to labels of the webhook's pod template.";
        Finding { fix: fix.into(), ..selects_nothing(service, state) }.with_severity(severity)
    } else if let Some(finding) = unresolved_port_name(service, port, pods) {
        Finding { fix: Code::TargetPortUnresolved.advice().into(), ..finding }
    } else if pods.iter().all(|pod| pod.replicas == Some(0)) {
        let message = format!("The workload behind Service {} has 0 replicas.", service.id);
        Finding::new(Code::NoEndpoints, message, "Run at least one replica.")
            .with_severity(Severity::Warning)
    } else if let Some(finding) = undeclared_port_number(service, port, pods) {
        finding
    } else {
        return Ok(());
    };
    Err(Box::new(finding.at(service.location.clone())))
}

/// Reports a targetPort number that no container declares. Declaring ports is optional, so this is
/// only a hint.
fn undeclared_port_number(
    service: &Service,
    port: &ServicePort,
    pods: &[Arc<Pod>],
) -> Option<Finding> {
    let PortRef::Number(target) = port.target else { return None };
    let first = pods.first().filter(|pod| !pod.ports.is_empty())?;
    pods.iter().all(|pod| !pod.named_ports().has(target)).then(|| {
        let declared = first.named_ports().described();
        let message = format!(
            "Service {} targets port {target}, but {} declares {declared}.",
            service.id, first.id.name
        );
        Finding::new(
            Code::TargetPortUnresolved,
            message,
            format!("Make sure that the server listens on {target}."),
        )
        .with_severity(Severity::Info)
    })
}

fn why_no_backends(
    service: &Service,
    port: &ServicePort,
    state: &ServiceState,
    slices: &[Arc<EndpointSlice>],
) -> Finding {
    let id = &service.id;
    let pods = state.known_pods();
    let kubectl = |words: &[&str]| Command::kubectl(words).in_namespace(&id.namespace);
    let show_slices = |advice: &str| {
        let label = format!("{}={}", EndpointSlice::SERVICE_LABEL, id.name);
        Fix::say(advice).then_run(kubectl(&[
            "get",
            "endpointslices.discovery.k8s.io",
            "-l",
            &label,
            "-o",
            "yaml",
        ]))
    };
    let mut endpoints = slices.iter().flat_map(|slice| &slice.endpoints).peekable();
    if !service.selector.is_empty() && state.pods.as_ref().is_ok_and(Vec::is_empty) {
        selects_nothing(service, state)
    } else if let Some(finding) = unresolved_port_name(service, port, pods) {
        finding
    } else if let Some(first) =
        pods.iter().find(|pod| !pod.ready && pod.port(&port.target).is_some())
    {
        let message = format!(
            "Service {id} selects {}, and none is ready on its port.",
            text::count(pods.len(), "pod")
        );
        let before_restart: &[_] =
            if first.restarts > 0 { &["--previous", "--ignore-errors"] } else { &[] };
        let log = Command::kubectl_on(&["logs"], &first.id.as_pod())
            .args(&["--all-containers", "--tail=50"]);
        let fix = Fix::say("Read the pods' events and the last log:")
            .then_run(
                kubectl(&["describe", "pods", "-l"]).arg(Selector::of(service.selector.clone())),
            )
            .then_run(log.args(before_restart));
        Finding::new(Code::EndpointsNotReady, message, fix)
            .with_evidence(state.why_pods_are_not_ready())
    } else if endpoints.peek().is_none() {
        let (message, advice) = match service.selector.is_empty() {
            true => (
                format!("Service {id} has no selector and no endpoints."),
                "Give it a selector, or write its EndpointSlice.",
            ),
            false => (
                format!("Service {id} has no endpoints."),
                "If its pods are ready, check kube-controller-manager, which publishes them.",
            ),
        };
        let unseen =
            state.pods.as_ref().err().map(|reason| format!("Its pods could not be read: {reason}"));
        Finding::new(Code::NoEndpoints, message, show_slices(advice)).with_evidence(unseen)
    } else if endpoints.any(|endpoint| endpoint.ready) {
        let message = format!(
            "The ready endpoints of Service {id} have no port named \"{}\", which is the name of the Service's port {}.",
            port.name, port.port
        );
        let fix = show_slices("Make targetPort and the port names agree with the backends:");
        Finding::new(Code::TargetPortUnresolved, message, fix)
    } else {
        let fix = show_slices("Find out why they are marked as not ready:");
        Finding::new(Code::EndpointsNotReady, format!("No endpoint of Service {id} is ready."), fix)
    }
}

fn selects_nothing(service: &Service, state: &ServiceState) -> Finding {
    if let Some(finding) = workload_without_pods(service, state) {
        return finding;
    }
    let selector = Selector::of(service.selector.clone());
    let message = format!("The selector of Service {}, {selector}, matches no pod.", service.id);
    let closeness = |pod: &&Arc<Pod>| -> usize {
        let each = service
            .selector
            .iter()
            .filter_map(|(key, value)| Some(1 + usize::from(pod.labels.get(key)? == value)));
        each.sum()
    };
    let evidence = match state.unselected_pods.iter().rev().max_by_key(closeness) {
        None => format!("Namespace {} has no running pods.", service.id.namespace),
        Some(nearest) => format!(
            "The most similar labels are on {}: {}.",
            nearest.id.name,
            text::excerpt(&Selector::of(nearest.labels.clone()).to_string(), 400)
        ),
    };
    // No patch of the selector is offered. A pod with similar labels is often another part of the
    // same product, which would then get every object that the webhook intercepts.
    let workloads =
        Command::kubectl(&["get", "deployments.apps,statefulsets.apps,daemonsets.apps,events"]);
    let fix = Fix::say(
        "Find the Service's workload. If it is scaled to zero, scale it up. If its pods have other \
         labels, correct the Service's selector:",
    )
    .then_run(workloads.args(&["-o", "wide"]).in_namespace(&service.id.namespace));
    Finding::new(Code::NoEndpoints, message, fix).with_evidence([evidence])
}

/// The Service's selector is right, and the workload that it selects has no pods.
fn workload_without_pods(service: &Service, state: &ServiceState) -> Option<Finding> {
    let templates = &state.workloads_without_pods;
    // After a migration, an old workload may be left at zero beside the one that should run.
    let template = templates.iter().max_by_key(|template| template.replicas)?;
    let workload = template.workload.as_ref()?;
    let object = workload.object_name(&service.id.namespace);
    let (why, fix) = match (template.replicas, templates.len()) {
        (Some(0), 1) => (
            format!("{workload} is scaled to zero"),
            Fix::say("Unless it was stopped on purpose, scale it up:")
                .then_run(Command::scale(&object, 0, 1)),
        ),
        (Some(0), _) => {
            let names = templates.iter().filter_map(|template| template.workload.as_ref());
            (
                format!("{} are scaled to zero", text::list(names, 4)),
                Fix::say("Scale up the one that should be behind the Service."),
            )
        }
        _ => (
            format!("{workload} has created none"),
            Fix::say("Its conditions and events say why:")
                .then_run(Command::kubectl_on(&["describe"], &object)),
        ),
    };
    Some(Finding::new(
        Code::NoEndpoints,
        format!("Service {} has no pods, because {why}.", service.id),
        fix,
    ))
}

fn unresolved_port_name(
    service: &Service,
    port: &ServicePort,
    pods: &[Arc<Pod>],
) -> Option<Finding> {
    let PortRef::Name(name) = &port.target else { return None };
    let first = pods.first()?;
    if pods.iter().any(|pod| pod.port(&port.target).is_some()) {
        return None;
    }
    let message = format!(
        "Service {} sends port {} to targetPort \"{name}\", but {} declares {}.",
        service.id,
        port.port,
        first.id.name,
        first.named_ports().described()
    );
    let fix = match first.named_ports().likeliest() {
        Some(number) => service.target_port_fix(port.port, number),
        None => Code::TargetPortUnresolved.advice().into(),
    };
    Some(Finding::new(Code::TargetPortUnresolved, message, fix))
}
