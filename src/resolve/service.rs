//! The first links behind a configuration: its Service, and the Service's port.

use serde_json::json;

use super::{Address, Backend, Walk, endpoints, unread};
use crate::model::{
    Backing, Code, Finding, Kind, ObjectRef, Origin, Service, ServiceType, Severity, Snapshot,
    Webhook, text,
};

/// The backends, and a caveat where their answering would not prove that calls work.
pub(super) fn walk(
    webhook: &Webhook,
    id: &ObjectRef,
    port: u16,
    snapshot: &Snapshot,
) -> Walk<(Vec<Backend>, Option<Finding>)> {
    if *id == ObjectRef::new("default", "kubernetes") && port == 443 {
        let message = "The API server calls this webhook on itself, with credentials of its own that a probe lacks.";
        let fix = "Check the aggregated API behind its path:\n  kubectl get apiservices";
        return Err(Box::new(Finding::new(Code::ProbeInconclusive, message, fix)));
    }
    let absent = Backing::default();
    let backing = snapshot.backings.get(id).unwrap_or(&absent);
    let service = match &backing.service {
        Err(reason) => return Err(unread(&format!("Service {id}"), reason)),
        Ok(None) => return Err(Box::new(missing(webhook, id, backing, snapshot))),
        Ok(Some(service)) => service,
    };
    if let ServiceType::ExternalName(host) = &service.kind {
        let address = Address { host: host.trim_end_matches('.').to_owned(), port };
        return Ok((vec![Backend { address, pod: None, node: None }], routing_caveat(service)));
    }
    let Some(service_port) = service.ports.iter().find(|candidate| candidate.port == port) else {
        return Err(Box::new(port_missing(webhook, service, port, snapshot.origin)));
    };
    let backends = match snapshot.origin {
        Origin::Cluster => endpoints::ready(service, service_port, backing)?,
        Origin::Files => {
            endpoints::check_templates(service, service_port, backing).map(|()| Vec::new())?
        }
    };
    Ok((backends, routing_caveat(service)))
}

fn routing_caveat(service: &Service) -> Option<Finding> {
    let (what, when, fix) = match &service.kind {
        ServiceType::ClusterIp => return None,
        ServiceType::Headless => {
            ("headless", "with", "Create the Service again without clusterIP: None.")
        }
        ServiceType::ExternalName(_) => {
            ("an ExternalName", "without", "Replace clientConfig.service with clientConfig.url.")
        }
    };
    let message = format!(
        "Service {} is {what}, which works only if the API server runs {when} --enable-aggregator-routing. \
         That cannot be read from the API.",
        service.id
    );
    Some(
        Finding::new(Code::ServiceTypeUnsupported, message, fix)
            .with_severity(Severity::Warning)
            .at(service.location.clone()),
    )
}

fn missing(webhook: &Webhook, id: &ObjectRef, backing: &Backing, snapshot: &Snapshot) -> Finding {
    let elsewhere = backing.namesakes.first().map(|_| text::list(&backing.namesakes, 5));
    if snapshot.origin == Origin::Files {
        let fix = "Make sure that something else installs it, or pass -n if it is here without a namespace.";
        return Finding::new(
            Code::ServiceMissing,
            format!("Service {id} is not in these files."),
            fix,
        )
        .with_severity(Severity::Info)
        .with_evidence(
            elsewhere.map(|names| format!("They have a Service of that name in: {names}.")),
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
    let mut fix = Vec::new();
    if let Some(other) = backing.namesakes.first() {
        let repoint = webhook.patch(json!({"clientConfig": {"service": {"namespace": other}}}));
        fix.push(format!("If the Service in namespace {other} is the one that was meant, point at it:\n  {repoint}"));
    }
    fix.push(match webhook.id.kind {
        // Deleting a CRD deletes every object of its kind.
        Kind::Conversion => "Install the CRD's controller again, which brings the Service back.".into(),
        _ => format!(
            "If the product should be running, install it again. If it was removed, this configuration is a leftover:\n  {}\n  kubectl delete {}",
            webhook.id.backup(),
            webhook.id.kubectl_object()
        ),
    });
    let created =
        webhook.configuration.created.map(|at| format!("The configuration dates from {at}."));
    let namesakes =
        elsewhere.map(|names| format!("A Service named {} exists in: {names}.", id.name));
    Finding::new(Code::ServiceMissing, message, fix.join("\n"))
        .with_evidence(namesakes.into_iter().chain(created))
}

fn port_missing(webhook: &Webhook, service: &Service, port: u16, origin: Origin) -> Finding {
    let ports = service.named_ports();
    let has = ports.described();
    let message = format!("The webhook calls port {port}, but Service {} has {has}.", service.id);
    let fix = match (ports.likeliest(), origin) {
        (None, _) => format!(
            "Add port {port} to the Service:\n  {} edit service {}",
            service.id.kubectl(),
            text::shell_word(&service.id.name)
        ),
        (Some(other), Origin::Files) => {
            format!("Set clientConfig.service.port to {other}, or add port {port} to the Service.")
        }
        (Some(other), Origin::Cluster) => format!(
            "Add port {port} to the Service or, if {other} leads to the webhook server, call that:\n  {}",
            webhook.patch(json!({"clientConfig": {"service": {"port": other}}}))
        ),
    };
    Finding::new(Code::ServicePortMissing, message, fix).at(service.location.clone())
}
