//! A made-up cluster whose webhooks are real servers on loopback, sound and broken.

pub mod servers;

use std::{net::SocketAddr, sync::Arc, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::json;
use servers::{Authority, Behaviour};

use crate::{
    inspect,
    model::{
        ApiResource, Backing, ContainerPort, Endpoint, EndpointSlice, ObjectRef, Pod, PortRef,
        Service, ServicePort, Snapshot, Via,
    },
    probe::Settings,
    source::reduce::{Object, ObjectKind, reduce},
    tls,
};

/// The least with which the sidecar's breaker opens without a longer wait.
const TIMEOUT_SECONDS: u64 = 3;
/// More than the sidecar's breaker needs to open.
const EARLIER_WRITES: usize = 8;
const SHIELDED: &str = "signing-with-sidecar";

pub struct Demo {
    pub snapshot: Snapshot,
    pub settings: Settings,
}

/// A product with one webhook on one kind of its own.
struct Product {
    name: &'static str,
    kind: &'static str,
    service_port: u16,
    replicas: Vec<SocketAddr>,
}

pub async fn start() -> anyhow::Result<Demo> {
    let ca = Authority::new("demo-ca", 100)?;
    let mut snapshot = Snapshot::default();
    for product in products(&ca)? {
        install(&mut snapshot, &product, &ca)?;
    }
    snapshot.webhooks.sort_by(|a, b| a.id.cmp(&b.id));
    let connect_timeout = Duration::from_secs(TIMEOUT_SECONDS);
    let settings = Settings {
        via: Via::Direct,
        connect_timeout,
        tls: tls::probe_client_config(None)?,
        near_api_server: true,
        shares_loopback: true,
    };
    // The hang has been going on for a while, so the sidecar has seen calls go unanswered.
    let mut shielded = snapshot.clone();
    shielded.webhooks.retain(|webhook| webhook.id.configuration == SHIELDED);
    futures::future::join_all(
        (0..EARLIER_WRITES).map(|_| inspect::standalone(&shielded, settings.clone())),
    )
    .await;
    Ok(Demo { snapshot, settings })
}

fn products(ca: &Authority) -> anyhow::Result<Vec<Product>> {
    let host = |name: &str| format!("webhook.{name}.svc");
    let current = |name| ca.issue(&host(name), -1, 90);
    let sound = |name| servers::webhook(&current(name)?, Behaviour::Allows);
    let expired = servers::webhook(&ca.issue(&host("backups"), -93, -3)?, Behaviour::Allows)?;
    let previous_ca = Authority::new("previous-demo-ca", 400)?;
    let stale =
        servers::webhook(&previous_ca.issue(&host("policy"), -200, 165)?, Behaviour::Allows)?;
    let hung = |name| servers::webhook(&current(name)?, Behaviour::Hangs);
    let shielded = servers::sidecar(&current(SHIELDED)?, hung(SHIELDED)?, ca, &host(SHIELDED))?;
    let product = |name, kind, replicas| Product { name, kind, service_port: 443, replicas };
    Ok(vec![
        product("queues", "Queue", vec![sound("queues")?, sound("queues")?]),
        Product {
            service_port: 8443,
            ..product("alerting", "AlertRule", vec![sound("alerting")?])
        },
        product(
            "gateway",
            "Route",
            vec![servers::webhook(&current("gateway")?, Behaviour::OldImage)?],
        ),
        product("backups", "Schedule", vec![expired]),
        product("signing", "Signature", vec![hung("signing")?]),
        product(SHIELDED, "Signature", vec![shielded]),
        product("policy", "Constraint", vec![sound("policy")?, sound("policy")?, stale]),
    ])
}

fn install(snapshot: &mut Snapshot, product: &Product, ca: &Authority) -> anyhow::Result<()> {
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
    snapshot.backings.insert(ObjectRef::new(name, "webhook"), backing(product));
    Ok(())
}

fn backing(product: &Product) -> Backing {
    let https = || "https".to_owned();
    let service = Service {
        id: ObjectRef::new(product.name, "webhook"),
        ports: vec![ServicePort {
            name: https(),
            port: product.service_port,
            target: PortRef::Name(https()),
        }],
        ..Service::default()
    };
    let replicas = product.replicas.iter().enumerate().map(|(number, address)| {
        let id = ObjectRef::new(product.name, format!("webhook-{number}"));
        let ports = vec![ContainerPort { name: https(), port: address.port() }];
        let endpoint =
            Endpoint { address: address.ip(), ready: true, pod: Some(id.clone()), node: None };
        let slice = EndpointSlice {
            service: "webhook".into(),
            ports: ports.clone(),
            endpoints: vec![endpoint],
        };
        let pod = Pod {
            id,
            ports,
            ready: true,
            workload: Some("statefulset/webhook".into()),
            ..Pod::default()
        };
        (Arc::new(slice), Arc::new(pod))
    });
    let (slices, pods) = replicas.unzip();
    Backing {
        service: Ok(Some(Arc::new(service))),
        slices: Ok(slices),
        pods: Ok(pods),
        ..Backing::default()
    }
}
