//! Follows a webhook's configuration to its Service, and to the Service's port.

use serde_json::json;

use super::{
    call::Address,
    endpoints, network_policy,
    wiring::{Backend, Followed, unreadable},
};
use crate::model::{
    Code, Command, Finding, Fix, Link, ObjectRef, Origin, Role, Service, ServiceState, ServiceType,
    Severity, Snapshot, UnknownReason, Webhook, WebhookField, text,
};

/// The backends, and a caveat if the API server's calls may fail even though they answer.
pub(super) fn follow(
    webhook: &Webhook,
    id: &ObjectRef,
    port: u16,
    snapshot: &Snapshot,
    passed: &mut Vec<Link>,
) -> Followed<(Vec<Backend>, Option<Finding>)> {
    if *id == ObjectRef::new("default", "kubernetes") && port == 443 {
        let message = "The API server calls this webhook on itself, with credentials of its own that a probe lacks.";
        return Err(Box::new(Finding::unknown(&UnknownReason::ServedByApiServer, message)));
    }
    let absent = ServiceState::default();
    let state = snapshot.services.get(id).unwrap_or(&absent);
    let service = match &state.service {
        Err(error) => return Err(unreadable(&format!("Service {id}"), error)),
        Ok(None) => return Err(Box::new(missing(webhook, id, state, snapshot))),
        Ok(Some(service)) => service,
    };
    passed.push(Link::Service);
    if let ServiceType::ExternalName(host) = &service.kind {
        let address = Address { host: host.trim_end_matches('.').to_owned(), port };
        return Ok((vec![Backend::external(address)], routing_caveat(service, port)));
    }
    let Some(service_port) = service.ports.iter().find(|candidate| candidate.port == port) else {
        return Err(Box::new(port_missing(webhook, service, port, snapshot.origin)));
    };
    passed.push(Link::Port);
    if snapshot.origin == Origin::Files {
        let shut = network_policy::in_manifests(state, service_port, snapshot);
        if let Err(finding) = endpoints::check_templates(service, service_port, state) {
            return Err(shut
                .filter(|shut| shut.severity < finding.severity)
                .map_or(finding, Box::new));
        }
        return Ok((Vec::new(), shut.or(routing_caveat(service, port))));
    }
    let (backends, terminating) = endpoints::ready(service, service_port, state)?;
    passed.extend(terminating.is_none().then_some(Link::Endpoints));
    Ok((backends, terminating.or(routing_caveat(service, port))))
}

/// Warns of a Service that works in only one of the API server's two routing modes: with or without
/// `--enable-aggregator-routing`.
fn routing_caveat(service: &Service, port: u16) -> Option<Finding> {
    let has_tcp_port = service.ports.iter().any(|own| own.port == port && own.is_tcp);
    let (mut code, mut when) = (Code::ServiceTypeUnsupported, "with");
    let (what, fix) = match &service.kind {
        ServiceType::Headless => {
            ("is headless".into(), Fix::say("Create the Service again without clusterIP: None."))
        }
        ServiceType::ExternalName(_) => {
            when = "without";
            let fix = Fix::say("Replace clientConfig.service with clientConfig.url.");
            ("is an ExternalName".into(), fix)
        }
        ServiceType::ClusterIp if !has_tcp_port => {
            code = Code::ServicePortMissing;
            let fix = Fix::say(format!("Give port {port} of the Service the protocol TCP:"))
                .then_run(Command::edit(&service.id.as_service()));
            (format!("has port {port} only for a protocol other than TCP"), fix)
        }
        ServiceType::ClusterIp if service.only_node_local => {
            let patch = json!({"spec": {"internalTrafficPolicy": "Cluster"}});
            let fix =
                Fix::say("Set internalTrafficPolicy to Cluster:").then_run(service.patch(patch));
            ("has internalTrafficPolicy: Local, which reaches only pods on the caller's own node".into(), fix)
        }
        ServiceType::ClusterIp => return None,
    };
    let message = format!(
        "Service {} {what}, so calls work only if the API server runs {when} --enable-aggregator-routing.",
        service.id
    );
    Some(
        Finding::new(code, message, fix)
            .with_severity(Severity::Warning)
            .at(service.location.clone()),
    )
}

fn missing(
    webhook: &Webhook,
    id: &ObjectRef,
    state: &ServiceState,
    snapshot: &Snapshot,
) -> Finding {
    let namespaces = state.namesakes.iter().map(|service| &service.id.namespace);
    let elsewhere = state.namesakes.first().map(|_| text::list(namespaces, 5));
    if snapshot.origin == Origin::Files {
        let fix = "Make sure that something else installs it, or pass -n if these files have it without a namespace.";
        return Finding::new(
            Code::ServiceMissing,
            format!("Service {id} is not in these files."),
            fix,
        )
        .with_severity(Severity::Info)
        .with_evidence(
            elsewhere.map(|names| format!("These files have a Service of that name in: {names}.")),
        )
        .at(webhook.configuration.location.clone());
    }
    let namespace = snapshot.namespaces.as_ref().map(|namespaces| namespaces.get(&id.namespace));
    let message = match namespace {
        Some(None) => {
            format!("Service {id} does not exist, and neither does namespace {}.", id.namespace)
        }
        Some(Some(namespace)) if namespace.terminating_since.is_some() => {
            format!("Service {id} does not exist, and namespace {} is being deleted.", id.namespace)
        }
        _ => format!("Service {id} does not exist."),
    };
    let fix = match (namesake_of_same_release(webhook, state), &webhook.role) {
        (Some(other), _) => Fix::say(format!(
            "Service {} was installed together with this configuration, so point at it:",
            other.id
        ))
        .then(webhook.set_field(WebhookField::ServiceNamespace, other.id.namespace.as_str())),
        // No delete is offered here, because deleting a CRD deletes every object of its kind.
        (None, Role::Conversion(_)) => {
            Fix::say("Install the CRD's controller again, which brings the Service back.")
        }
        (None, Role::Admission(_) | Role::AggregatedApi(_)) => remove_leftover(webhook, snapshot),
    };
    let created =
        webhook.configuration.created.map(|at| format!("The configuration dates from {at}."));
    let same_name = elsewhere.map(|names| {
        format!(
            "A Service named {} exists in: {names}. If the product runs there, {} is wrong.",
            id.name,
            WebhookField::ServiceNamespace.name(webhook.id.kind)
        )
    });
    Finding::new(Code::ServiceMissing, message, fix)
        .with_evidence(same_name.into_iter().chain(created))
}

/// Many products call their Service `webhook`, so the name alone says nothing. Pointing at another
/// product's Service would send it every object that the webhook intercepts.
fn namesake_of_same_release<'a>(webhook: &Webhook, state: &'a ServiceState) -> Option<&'a Service> {
    let release = webhook.configuration.managed_by.as_ref()?;
    let mut of_release = state.namesakes.iter().filter(|s| s.managed_by.as_ref() == Some(release));
    of_release.next().filter(|_| of_release.next().is_none()).map(|service| &**service)
}

fn remove_leftover(webhook: &Webhook, snapshot: &Snapshot) -> Fix {
    let configuration = webhook.id.declaring_object();
    let mut siblings = snapshot.webhooks.iter().filter(|other| {
        (other.id.kind, &other.id.configuration) == (webhook.id.kind, &webhook.id.configuration)
    });
    let lacks_service =
        |other: &Webhook| snapshot.service_of(other).is_some_and(|s| s.service == Ok(None));
    let (what, remove) = match siblings.all(|other| lacks_service(other)) {
        true if webhook.aggregates().is_some() => {
            ("APIService", Command::kubectl_on(&["delete"], &configuration))
        }
        true => ("configuration", Command::kubectl_on(&["delete"], &configuration)),
        false => ("webhook", webhook.patch(json!({"$patch": "delete"}))),
    };
    // The command checks the UID first. If the user runs it after reinstalling the product, it must not
    // delete the new configuration.
    let is_still_the_leftover = Command::require_uid(&configuration, &webhook.configuration.uid);
    Fix::say(format!(
        "If the product should be running, install it again. If it was removed, this {what} is a \
         leftover, so back it up and delete it:"
    ))
    .then_run(is_still_the_leftover.and_then(webhook.backup()).and_then(remove))
}

fn port_missing(webhook: &Webhook, service: &Service, port: u16, origin: Origin) -> Finding {
    let ports = service.named_ports();
    let has = ports.described();
    let (noun, field) = (webhook.id.kind.noun(), WebhookField::ServicePort.name(webhook.id.kind));
    let message = format!("The {noun} calls port {port}, but Service {} has {has}.", service.id);
    let fix = match (ports.likeliest(), origin) {
        (None, Origin::Files) => Fix::say(format!("Add port {port} to the Service.")),
        (None, Origin::Cluster) => Fix::say(format!("Add port {port} to the Service:"))
            .then_run(Command::edit(&service.id.as_service())),
        (Some(other), Origin::Files) => Fix::say(format!(
            "Set {field} to {other}, or add port {port} to the Service."
        )),
        (Some(other), Origin::Cluster) => Fix::say(format!(
            "Add port {port} to the Service or, if {other} leads to the server, point the {noun} at that port:"
        ))
        .then(webhook.set_field(WebhookField::ServicePort, other)),
    };
    Finding::new(Code::ServicePortMissing, message, fix).at(service.location.clone())
}
