//! A made-up cluster whose webhooks are real servers on loopback, healthy and broken.
//!
//! `start` gives a `Snapshot` and the settings to probe it. The usual pipeline does the rest, so the
//! demo shows real findings and needs no cluster.

pub mod chain;
pub mod servers;

use std::{net::SocketAddr, sync::Arc, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::json;
use servers::{Behaviour, CertificateAuthority, Outage};

use crate::{
    check,
    model::{
        ApiResource, ContainerPort, Endpoint, EndpointSlice, KubeContext, ObjectRef, Pod, PortRef,
        Service, ServicePort, ServiceState, Snapshot, Via, Workload,
    },
    probe::ProbeSettings,
    source::reduce::{Object, ObjectKind, reduce},
    tls,
};

/// With a shorter timeout, the sidecar would not count a call that times out as a failure of the
/// webhook.
const TIMEOUT_SECONDS: u64 = 3;
/// More failed calls than the sidecar's circuit breaker needs to open.
const EARLIER_WRITES: usize = 8;
const WITH_SIDECAR: &str = "signing-with-sidecar";

pub struct Demo {
    pub snapshot: Snapshot,
    pub settings: ProbeSettings,
    /// Breaks the one webhook that is healthy at first.
    pub outage: Outage,
}

/// A made-up application with one custom resource, and one webhook that validates it.
struct Product {
    name: &'static str,
    kind: &'static str,
    service_port: u16,
    replicas: Vec<SocketAddr>,
}

pub async fn start() -> anyhow::Result<Demo> {
    let ca = CertificateAuthority::new("demo-ca", 100)?;
    // No kubeconfig has this context, so a command that is pasted from the demo reaches no cluster.
    let context = KubeContext { name: Some("admitwatch-demo".into()), ..KubeContext::default() };
    let mut snapshot = Snapshot { context, ..Snapshot::default() };
    let outage = Outage::default();
    for product in products(&ca, &outage)? {
        install(&mut snapshot, &product, &ca)?;
    }
    snapshot.webhooks.sort_by(|a, b| a.id.cmp(&b.id));
    let settings = probe_settings()?;
    // In a real outage the sidecar would have seen calls time out before, so some are made now.
    let mut with_sidecar = snapshot.clone();
    with_sidecar.webhooks.retain(|webhook| webhook.id.configuration == WITH_SIDECAR);
    futures::future::join_all(
        (0..EARLIER_WRITES).map(|_| check::without_api_server(&with_sidecar, settings.clone())),
    )
    .await;
    // The sidecar answers a moment before the timeout, and counts a call as hung only after it.
    tokio::time::sleep(Duration::from_millis(150)).await;
    Ok(Demo { snapshot, settings, outage })
}

/// The demo's servers are all on loopback.
pub fn probe_settings() -> anyhow::Result<ProbeSettings> {
    Ok(ProbeSettings {
        via: Via::Direct,
        connect_timeout: Duration::from_secs(TIMEOUT_SECONDS),
        tls: tls::probe_client_config(None)?,
        near_api_server: true,
        shares_loopback: true,
    })
}

fn products(ca: &CertificateAuthority, outage: &Outage) -> anyhow::Result<Vec<Product>> {
    let host = |name: &str| format!("webhook.{name}.svc");
    let valid_certificate = |name| ca.issue(&host(name), -1, 90);
    let healthy = |name| servers::webhook(&valid_certificate(name)?, Behaviour::Allows);
    let queues = || {
        let behaviour = Behaviour::AllowsExceptDuring(outage.clone());
        servers::webhook(&valid_certificate("queues")?, behaviour)
    };
    let expired = servers::webhook(&ca.issue(&host("backups"), -93, -3)?, Behaviour::Allows)?;
    let previous_ca = CertificateAuthority::new("previous-demo-ca", 400)?;
    let signed_by_previous_ca =
        servers::webhook(&previous_ca.issue(&host("policy"), -200, 165)?, Behaviour::Allows)?;
    let hung = |name| servers::webhook(&valid_certificate(name)?, Behaviour::Hangs);
    let with_sidecar = servers::sidecar(
        &valid_certificate(WITH_SIDECAR)?,
        hung(WITH_SIDECAR)?,
        ca,
        &host(WITH_SIDECAR),
    )?;
    let product = |name, kind, replicas| Product { name, kind, service_port: 443, replicas };
    Ok(vec![
        product("queues", "Queue", vec![queues()?, queues()?]),
        Product {
            service_port: 8443,
            ..product("alerting", "AlertRule", vec![healthy("alerting")?])
        },
        product(
            "gateway",
            "Route",
            vec![servers::webhook(&valid_certificate("gateway")?, Behaviour::WrongPath)?],
        ),
        product("backups", "Schedule", vec![expired]),
        product("signing", "Signature", vec![hung("signing")?]),
        product(WITH_SIDECAR, "Signature", vec![with_sidecar]),
        product(
            "policy",
            "Constraint",
            vec![healthy("policy")?, healthy("policy")?, signed_by_previous_ca],
        ),
    ])
}

fn install(
    snapshot: &mut Snapshot,
    product: &Product,
    ca: &CertificateAuthority,
) -> anyhow::Result<()> {
    let name = product.name;
    let (group, plural) =
        (format!("{name}.example.com"), format!("{}s", product.kind.to_lowercase()));
    let configuration = json!({
        "metadata": {"name": name, "annotations": {"meta.helm.sh/release-name": name}},
        "webhooks": [{
            "name": format!("validate.{group}"), "sideEffects": "None", "admissionReviewVersions": ["v1"],
            "timeoutSeconds": TIMEOUT_SECONDS,
            "rules": [{"operations": ["CREATE", "UPDATE"], "apiGroups": [group], "apiVersions": ["v1"], "resources": [plural]}],
            "clientConfig": {
                "service": {"namespace": name, "name": "webhook", "path": servers::PATH},
                "caBundle": BASE64_STANDARD.encode(ca.pem()),
            },
        }],
    });
    if let Object::Webhooks { webhooks, .. } =
        reduce(ObjectKind::Validating, &configuration.to_string(), None)?
    {
        snapshot.webhooks.extend(webhooks);
    }
    Arc::make_mut(&mut snapshot.resources).push(ApiResource::new(
        &group,
        "v1",
        &plural,
        product.kind,
        true,
    ));
    snapshot.services.insert(ObjectRef::new(name, "webhook"), service_state(product));
    Ok(())
}

fn service_state(product: &Product) -> ServiceState {
    let https = || "https".to_owned();
    let service = Service {
        id: ObjectRef::new(product.name, "webhook"),
        ports: vec![ServicePort {
            name: https(),
            port: product.service_port,
            target: PortRef::Name(https()),
            is_tcp: true,
        }],
        ..Service::default()
    };
    let replicas = product.replicas.iter().enumerate().map(|(number, address)| {
        let id = ObjectRef::new(product.name, format!("webhook-{number}"));
        let ports = vec![ContainerPort { name: https(), port: address.port() }];
        let endpoint = Endpoint {
            address: address.ip(),
            ready: true,
            serves_while_terminating: false,
            pod: Some(id.clone()),
            node: None,
        };
        let slice = EndpointSlice {
            last_written: None,
            service: "webhook".into(),
            ports: ports.clone(),
            endpoints: vec![endpoint],
        };
        let pod = Pod {
            id,
            ports,
            ready: true,
            workload: Some(Workload::new("apps/v1", "StatefulSet", "webhook")),
            ..Pod::default()
        };
        (Arc::new(slice), Arc::new(pod))
    });
    let (slices, pods) = replicas.unzip();
    ServiceState {
        service: Ok(Some(Arc::new(service))),
        slices: Ok(slices),
        pods: Ok(pods),
        ..ServiceState::default()
    }
}
