//! Creates service accounts, and passes their tokens to programs by kubeconfig or as in a pod.

use std::{fs, path::Path};

use serde_json::{Value, json};

use super::{API_SERVER, API_SERVER_IP, Cluster, Program, base64, file, merge, sh, wait_until};

const RBAC: &str = "rbac.authorization.k8s.io";
const TOKEN_FOLDER: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

/// An RBAC rule for these resources in any API group.
pub fn rights(verbs: &[&str], resources: &[&str]) -> Value {
    json!({"apiGroups": ["*"], "verbs": verbs, "resources": resources})
}

/// The RBAC rules to read webhook configurations and their Services and pods, plus `more`.
pub fn reader(more: &[Value]) -> Vec<Value> {
    let wiring = [
        "mutatingwebhookconfigurations",
        "validatingwebhookconfigurations",
        "customresourcedefinitions",
        "namespaces",
        "services",
        "endpointslices",
        "pods",
    ];
    [&[rights(&["get", "list", "watch"], &wiring)], more].concat()
}

pub struct Account {
    pub token: String,
    /// The path of a kubeconfig with that token.
    pub kubeconfig: String,
    /// Its ClusterRole, for `Cluster::patch`.
    pub role: Value,
}

impl Cluster {
    /// A service account in `default`, with these cluster-wide RBAC rules.
    pub fn account(&self, name: &str, rules: &[Value]) -> Account {
        self.create(&json!({
            "apiVersion": "v1", "kind": "ServiceAccount",
            "metadata": {"name": name, "namespace": "default"},
        }));
        // This rule has no other use than to show when the authorizer has seen the role and
        // binding.
        let marker = json!({"nonResourceURLs": ["/bound"], "verbs": ["get"]});
        let rules = [rules, &[marker]].concat();
        let role = self.create(&json!({
            "apiVersion": format!("{RBAC}/v1"), "kind": "ClusterRole",
            "metadata": {"name": name}, "rules": rules,
        }));
        self.create(&json!({
            "apiVersion": format!("{RBAC}/v1"), "kind": "ClusterRoleBinding",
            "metadata": {"name": name},
            "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": name},
            "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": "default"}],
        }));
        let token = self.token("default", name);
        wait_until("the role is bound", || self.api.bearer(&token).get("/bound").status == 404);
        Account { kubeconfig: self.kubeconfig_for(name, &token), token, role }
    }

    /// A new token of an existing service account.
    pub fn token(&self, namespace: &str, account: &str) -> String {
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token");
        let issued = self.api.post(&path, &json!({"spec": {}})).expect_success().json();
        issued["status"]["token"].as_str().unwrap().to_owned()
    }

    /// Writes a kubeconfig, and gives its path.
    pub fn kubeconfig_for(&self, name: &str, token: &str) -> String {
        self.kubeconfig_with(name, json!({}), json!({"token": token}))
    }

    /// Like `kubeconfig_for`, with changes to the `cluster` entry and with any `user` entry.
    pub fn kubeconfig_with(&self, name: &str, cluster_changes: Value, user: Value) -> String {
        let mut cluster = json!({
            "server": format!("https://{API_SERVER}"),
            "certificate-authority-data": base64(&self.ca.pem),
        });
        merge(&mut cluster, cluster_changes);
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": name,
            "clusters": [{"name": name, "cluster": cluster}],
            "users": [{"name": name, "user": user}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        });
        file(&format!("{name}.kubeconfig"), config.to_string())
    }

    /// Puts a token where a pod finds its own, for `Program::in_pod`. Call it again to rotate.
    pub fn mount_token(&self, namespace: &str, token: &str) {
        let folder = Path::new(TOKEN_FOLDER);
        if !folder.join("mounted-by-test").exists() {
            sh(&format!("mount -t tmpfs none /var/run && mkdir -p {TOKEN_FOLDER}"));
        }
        let files = [("token", token), ("namespace", namespace), ("ca.crt", &self.ca.pem)];
        for (name, content) in files.into_iter().chain([("mounted-by-test", "")]) {
            fs::write(folder.join("next"), content).unwrap();
            fs::rename(folder.join("next"), folder.join(name)).unwrap();
        }
    }
}

impl Program {
    /// With a pod's environment and no kubeconfig. See `Cluster::mount_token`.
    pub fn in_pod(self) -> Self {
        self.env_remove("KUBECONFIG")
            .env("HOME", super::scratch())
            .env("KUBERNETES_SERVICE_HOST", API_SERVER_IP)
            .env("KUBERNETES_SERVICE_PORT", "6443")
    }
}
