//! Starts the control plane, and lets a test kill, freeze or restart the API server.

use std::sync::Mutex;

use serde_json::json;

use super::{
    API_SERVER_IP, Cert, NODE_IP, Process, Program, audit, file,
    http::Client,
    isolated, kubelet,
    network::{ControlPlaneNetwork, NODE_IPV6, SERVICES},
    require, scratch, wait_until,
};

/// HOST:PORT of the API server.
pub const API_SERVER: &str = "10.0.0.2:6443";
pub const ADMIN_TOKEN: &str = "admin-token";
/// The only Node, where every pod runs.
pub const NODE: &str = "node-1";
const PROGRAMS: [&str; 6] =
    ["nft", "nsenter", "etcd", "kube-apiserver", "kube-controller-manager", "kubectl"];

#[derive(Clone, Default)]
pub struct Options {
    /// The API server dials cluster IPs, through a real kube-proxy. Otherwise it dials endpoints.
    pub cluster_ip_routing: bool,
    /// Services may be IPv6 as well as IPv4.
    pub dual_stack: bool,
    pub api_server_flags: Vec<String>,
    pub api_server_environment: Vec<(&'static str, String)>,
    /// Records the requests of every `Cluster::account`, for `audited`.
    pub audit_log: bool,
    /// Controllers to run beside those for endpoints, such as "deployment" and "replicaset".
    pub controllers: Vec<&'static str>,
}

/// Runs the calling test, isolated, against a cluster of its own.
pub fn with_cluster(test: impl FnOnce(&Cluster)) {
    with_cluster_of(Options::default(), test);
}

pub fn with_cluster_of(options: Options, test: impl FnOnce(&Cluster)) {
    if can_start_cluster(&options) {
        isolated(|| test(&Cluster::start(options)));
    }
}

pub fn can_start_cluster(options: &Options) -> bool {
    PROGRAMS.into_iter().chain(options.cluster_ip_routing.then_some("kube-proxy")).all(require)
}

pub struct Cluster {
    /// The API server, as its administrator.
    pub api: Client,
    /// The path of the administrator's kubeconfig.
    pub kubeconfig: String,
    /// Signs the API server's certificate, and those of its clients.
    pub ca: Cert,
    options: Options,
    api_server: Mutex<Option<Process>>,
    daemons: Vec<Process>,
    network: ControlPlaneNetwork,
}

impl Cluster {
    /// Only for a process that is already isolated.
    pub fn start(options: Options) -> Self {
        let ca = Cert::ca("cluster");
        let serving = ca.issue(&[API_SERVER_IP, NODE_IP, "10.96.0.1", "127.0.0.1"]);
        serving.files("api-server");
        file("cluster-ca.crt", &ca.pem);
        file("tokens.csv", format!("{ADMIN_TOKEN},admin,admin,system:masters\n"));
        let signing_key = rcgen::KeyPair::generate().unwrap();
        file("accounts.key", signing_key.serialize_pem());
        file("accounts.pub", signing_key.public_key_pem());

        let network = ControlPlaneNetwork::create();
        let etcd = network.program("etcd").args(["--data-dir=etcd", "--unsafe-no-fsync"]);
        let mut cluster = Self {
            api: Client::tls(API_SERVER, API_SERVER_IP, &ca).bearer(ADMIN_TOKEN),
            kubeconfig: String::new(),
            ca,
            options,
            api_server: Mutex::new(None),
            daemons: vec![etcd.current_dir(scratch()).spawn()],
            network,
        };
        cluster.kubeconfig = cluster.kubeconfig_for("admin", ADMIN_TOKEN);
        cluster.start_api_server();
        cluster.register_node();
        kubelet::start(&serving, cluster.api.clone());
        cluster.daemons.push(cluster.controllers().spawn());
        if cluster.options.cluster_ip_routing {
            cluster.daemons.push(cluster.kube_proxy().spawn());
        }
        cluster
    }

    /// 34 for Kubernetes 1.34.
    pub fn minor_version(&self) -> u32 {
        let version = self.api.get("/version").json();
        version["minor"].as_str().unwrap().trim_end_matches('+').parse().unwrap()
    }

    /// Any program, with KUBECONFIG set to the administrator's and HOME to the test's folder.
    pub fn program(&self, name: &str, args: &[&str]) -> Program {
        Program::new(name, args).env("KUBECONFIG", &self.kubeconfig).env("HOME", scratch())
    }

    pub fn kubectl(&self, args: &[&str]) -> Program {
        self.program("kubectl", args)
    }

    pub fn kill_api_server(&self) {
        self.api_server.lock().unwrap().take();
    }

    /// Has the API server send its packets for this range of addresses to the test's namespace.
    pub fn route_through_the_test(&self, range: &str) {
        let route = ["route", "add", range, "via", NODE_IP];
        self.network.program("ip").args(route).run().expect_status(0);
    }

    pub fn api_server_process_id(&self) -> u32 {
        self.api_server.lock().unwrap().as_ref().unwrap().id()
    }

    /// "STOP" freezes the API server, and "CONT" resumes it.
    pub fn signal_api_server(&self, signal: &str) {
        self.api_server.lock().unwrap().as_ref().unwrap().signal(signal);
    }

    /// Starts the API server on the existing etcd data, and waits until it is ready.
    pub fn start_api_server(&self) {
        let families = if self.options.dual_stack { 2 } else { 1 };
        let fixed = [
            "--etcd-servers=http://127.0.0.1:2379",
            "--tls-cert-file=api-server.crt",
            "--tls-private-key-file=api-server.key",
            "--client-ca-file=cluster-ca.crt",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-account-key-file=accounts.pub",
            "--service-account-signing-key-file=accounts.key",
        ];
        // The ServiceAccount admission plugin needs each namespace's default account, which exists
        // only if the serviceaccount controller runs.
        let no_accounts = !self.options.controllers.contains(&"serviceaccount");
        let fixed = fixed
            .into_iter()
            .chain(no_accounts.then_some("--disable-admission-plugins=ServiceAccount"));
        let program = self.network.program("kube-apiserver").args(fixed).args([
            format!("--advertise-address={API_SERVER_IP}"),
            format!("--service-cluster-ip-range={}", SERVICES[..families].join(",")),
            format!("--enable-aggregator-routing={}", !self.options.cluster_ip_routing),
        ]);
        let environment = self.options.api_server_environment.iter();
        let program = environment.fold(program, |program, (name, value)| program.env(name, value));
        let program = program.args(self.options.audit_log.then(audit::flags).into_iter().flatten());
        let mut process =
            program.args(&self.options.api_server_flags).current_dir(scratch()).spawn();
        wait_until("the API server is ready", || {
            assert!(process.is_running(), "the API server stopped");
            self.api.is_ok("/readyz") && self.api.is_ok("/api/v1/namespaces/default")
        });
        *self.api_server.lock().unwrap() = Some(process);
    }

    fn register_node(&self) {
        let addresses = [NODE_IP, NODE_IPV6].map(|ip| json!({"type": "InternalIP", "address": ip}));
        self.create(&json!({
            "apiVersion": "v1", "kind": "Node", "metadata": {"name": NODE},
            "status": {"addresses": addresses},
        }));
    }

    fn controllers(&self) -> Program {
        let endpoints = ["endpoint", "endpointslice", "endpointslicemirroring"];
        let controllers = [&endpoints[..], &self.options.controllers].concat().join(",");
        let fixed = [
            "--leader-elect=false",
            "--secure-port=0",
            "--kube-api-qps=1000",
            "--kube-api-burst=1000",
        ];
        Program::new("kube-controller-manager", &fixed).args([
            format!("--kubeconfig={}", self.kubeconfig),
            format!("--controllers={controllers}"),
        ])
    }

    fn kube_proxy(&self) -> Program {
        // Zero tells kube-proxy not to set these kernel values, which a user namespace may not
        // change.
        let fixed = [
            "--oom-score-adj=0",
            "--conntrack-max-per-core=0",
            "--conntrack-tcp-timeout-established=0",
            "--conntrack-tcp-timeout-close-wait=0",
        ];
        // The nftables mode was an alpha before 1.31.
        let mode = if self.minor_version() < 31 { "iptables" } else { "nftables" };
        Program::new("kube-proxy", &fixed).args([
            format!("--proxy-mode={mode}"),
            format!("--kubeconfig={}", self.kubeconfig),
            format!("--hostname-override={NODE}"),
        ])
    }
}
