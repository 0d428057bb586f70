//! Installs a whole webhook: namespaces, pods, Service and configuration.

use std::{net::SocketAddr, sync::Arc, thread, time::Duration};

use serde_json::{Value, json};

use super::{
    Answer, Call, Cert, Cluster, POD_PORT, Pod, Replica, Reply, Transport, Written, base64, merge,
    wait_until,
};

/// A builder for a webhook that is healthy by default. `Hook::new("x")` stands for:
///
/// - validating configuration `x`, with webhook `x.example.com`: fails closed, 10 s, path `/admit`;
/// - which matches CREATE of ConfigMaps in namespace `x` alone;
/// - Service `webhook` in namespace `x-system`, from port 443 to the pods' port named `https`;
/// - pod `webhook-0`, labelled `app=webhook`, which allows everything on port 8443.
pub struct Hook {
    pub name: String,
    pub ca: Cert,
    pods: Vec<Pod>,
    transport: Option<Transport>,
    answer: Answer,
    by_url: bool,
    service: Option<Value>,
    webhook: Value,
    webhook_count: usize,
    configuration: Value,
}

/// A webhook's `rules`, for every version of one resource.
pub fn rules(operation: &str, group: &str, resource: &str) -> Value {
    json!([{
        "operations": [operation], "apiGroups": [group], "apiVersions": ["*"], "resources": [resource],
    }])
}

impl Hook {
    pub fn new(name: &str) -> Self {
        let ca = Cert::ca(&format!("{name}-ca"));
        let namespace = format!("{name}-system");
        Self {
            name: name.into(),
            pods: vec![Pod::default()],
            transport: None,
            answer: Arc::new(Reply::allow),
            by_url: false,
            webhook_count: 1,
            service: Some(json!({
                "apiVersion": "v1", "kind": "Service",
                "metadata": {"name": "webhook", "namespace": namespace},
                "spec": {
                    "selector": {"app": "webhook"},
                    "ports": [{"name": "https", "port": 443, "targetPort": "https"}],
                },
            })),
            webhook: json!({
                "name": format!("{name}.example.com"),
                "admissionReviewVersions": ["v1"], "sideEffects": "None",
                "rules": rules("CREATE", "", "configmaps"),
                "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": name}},
                "clientConfig": {
                    "service": {"name": "webhook", "namespace": namespace, "path": "/admit"},
                    "caBundle": base64(&ca.pem),
                },
            }),
            configuration: json!({
                "apiVersion": "admissionregistration.k8s.io/v1",
                "kind": "ValidatingWebhookConfiguration", "metadata": {"name": name},
            }),
            ca,
        }
    }

    /// The name that its certificate must have.
    pub fn host(&self) -> String {
        if self.by_url {
            return self.pods[0].address.to_string();
        }
        format!("webhook.{}-system.svc", self.name)
    }

    pub fn replicas(self, count: usize) -> Self {
        self.pods((0..count).map(|_| Pod::default()))
    }

    pub fn pods(self, pods: impl IntoIterator<Item = Pod>) -> Self {
        Self { pods: pods.into_iter().collect(), ..self }
    }

    pub fn answer(self, answer: impl Fn(&Call) -> Reply + Send + Sync + 'static) -> Self {
        Self { answer: Arc::new(answer), ..self }
    }

    pub fn transport(self, transport: impl Into<Transport>) -> Self {
        Self { transport: Some(transport.into()), ..self }
    }

    /// Serves the certificate that `make` gives for the hook's CA and host.
    pub fn cert(self, make: impl FnOnce(&Cert, &str) -> Cert) -> Self {
        let cert = make(&self.ca, &self.host());
        self.transport(&cert)
    }

    pub fn ca_bundle(self, pem: impl AsRef<[u8]>) -> Self {
        self.webhook(json!({"clientConfig": {"caBundle": base64(pem)}}))
    }

    pub fn mutating(self) -> Self {
        self.configuration(json!({"kind": "MutatingWebhookConfiguration"}))
    }

    pub fn timeout(self, seconds: u32) -> Self {
        self.webhook(json!({"timeoutSeconds": seconds}))
    }

    pub fn fail_open(self) -> Self {
        self.webhook(json!({"failurePolicy": "Ignore"}))
    }

    /// Configures the webhook by its first pod's URL, with no Service. Set the pods first.
    pub fn by_url(self) -> Self {
        let url = format!("https://{}/admit", SocketAddr::new(self.pods[0].address, POD_PORT));
        Self { by_url: true, service: None, ..self }
            .webhook(json!({"clientConfig": {"service": null, "url": url}}))
    }

    pub fn without_service(self) -> Self {
        Self { service: None, ..self }
    }

    /// A merge patch for the Service's `spec`.
    pub fn service(mut self, changes: Value) -> Self {
        merge(&mut self.service.as_mut().unwrap()["spec"], changes);
        self
    }

    /// A merge patch for the webhook's entry in its configuration.
    pub fn webhook(mut self, changes: Value) -> Self {
        merge(&mut self.webhook, changes);
        self
    }

    /// A merge patch for the configuration, such as its labels.
    pub fn configuration(mut self, changes: Value) -> Self {
        merge(&mut self.configuration, changes);
        self
    }

    /// Gives the configuration this many webhooks on its one Service, as operators have. The further
    /// ones are named `x-1.example.com` and so on.
    pub fn webhooks(self, webhook_count: usize) -> Self {
        Self { webhook_count, ..self }
    }

    /// Returns once the endpoints exist. The servers stop when the result is dropped.
    #[must_use]
    pub fn install(self, cluster: &Cluster) -> Staged<'_> {
        let staged = self.install_backend(cluster);
        cluster.create(&staged.configuration);
        // There is no way to see when the API server's cache has the configuration, so we sleep.
        thread::sleep(Duration::from_millis(300));
        staged
    }

    /// Like `install`, but first stores these objects in the namespace that the webhook matches.
    #[must_use]
    pub fn install_after<'a>(self, cluster: &'a Cluster, stored: &[Value]) -> Staged<'a> {
        cluster.create_namespace(&self.name);
        for object in stored {
            let mut object = object.clone();
            merge(&mut object, json!({"metadata": {"namespace": self.name}}));
            cluster.create(&object);
        }
        self.install(cluster)
    }

    /// Installs everything but the configuration, which the test finds in `Staged::configuration`.
    #[must_use]
    pub fn install_backend(mut self, cluster: &Cluster) -> Staged<'_> {
        let host = self.host();
        let namespace = format!("{}-system", self.name);
        cluster.create_namespace(&self.name);
        cluster.create_namespace(&namespace);
        let mut webhooks = vec![self.webhook; self.webhook_count];
        for (number, webhook) in webhooks.iter_mut().enumerate().skip(1) {
            webhook["name"] = format!("{}-{number}.example.com", self.name).into();
        }
        self.configuration["webhooks"] = webhooks.into();
        let mut staged = Staged {
            transport: self.transport.unwrap_or_else(|| (&self.ca.issue(&[&host])).into()),
            answer: self.answer,
            cluster,
            name: self.name,
            namespace,
            host,
            ca: self.ca,
            replicas: Vec::new(),
            service: Value::Null,
            configuration: self.configuration,
        };
        self.pods.into_iter().for_each(|pod| staged.add_replica(pod));
        if let Some(service) = self.service {
            staged.service = cluster.create(&service);
            staged.wait_for_endpoints();
        }
        staged
    }
}

pub struct Staged<'a> {
    /// The name of the configuration, and of the namespace whose writes the webhook matches.
    pub name: String,
    /// Where its Service and pods are.
    pub namespace: String,
    pub host: String,
    pub ca: Cert,
    pub replicas: Vec<Replica>,
    /// Null if the webhook has no Service.
    pub service: Value,
    pub configuration: Value,
    cluster: &'a Cluster,
    transport: Transport,
    answer: Answer,
}

impl Staged<'_> {
    /// Creates a ConfigMap that the webhook matches.
    pub fn write(&self) -> Written {
        self.cluster.write_in(&self.name)
    }

    /// The reviews that the API server itself has sent.
    pub fn real_reviews(&self) -> Vec<Value> {
        self.calls().iter().filter(|call| call.is_real()).map(Call::request).collect()
    }

    pub fn set_answer(&self, answer: impl Fn(&Call) -> Reply + Clone + Send + Sync + 'static) {
        self.replicas.iter().for_each(|replica| replica.server.set_answer(answer.clone()));
    }

    /// The calls that all replicas have received, from the API server and from admitwatch.
    pub fn calls(&self) -> Vec<Call> {
        self.replicas.iter().flat_map(|replica| replica.server.calls()).collect()
    }

    /// Applies a merge patch to the webhook's entry in its configuration.
    pub fn patch_webhook(&self, changes: Value) {
        let mut webhook = self.cluster.get(&self.configuration)["webhooks"][0].take();
        merge(&mut webhook, changes);
        self.cluster.patch(&self.configuration, json!({"webhooks": [webhook]}));
    }

    pub fn add_replica(&mut self, pod: Pod) {
        let name = format!("webhook-{}", self.replicas.len());
        let id = (self.namespace.as_str(), name.as_str());
        self.replicas.push(pod.start(self.cluster, id, &self.transport, &self.answer));
    }

    /// The pods exist before the Service does, so the controllers' first results are complete.
    fn wait_for_endpoints(&self) {
        let spec = &self.service["spec"];
        if spec["selector"].is_null() || spec["type"] == "ExternalName" {
            return;
        }
        let (api, namespace) = (&self.cluster.api, &self.namespace);
        let slices = format!("/apis/discovery.k8s.io/v1/namespaces/{namespace}/endpointslices");
        wait_until("the Service has its endpoints", || {
            api.is_ok(&format!("/api/v1/namespaces/{namespace}/endpoints/webhook"))
                && api.get(&slices).json()["items"][0].is_object()
        });
    }
}
