//! From the configuration to the addresses that the API server dials.

use super::*;

fn ports(name: &str, ports: Value) -> Hook {
    Hook::new(name).service(json!({"ports": ports}))
}

fn calling(hook: Hook, reference: Value) -> Hook {
    hook.webhook(json!({"clientConfig": {"service": reference}}))
}

fn declaring(port: u16, name: &str) -> Pod {
    let ports = json!([{"name": name, "containerPort": port}]);
    let container = json!({"name": "webhook", "image": "webhook:1", "ports": ports});
    Pod::default().listening_on(port).with(json!({"spec": {"containers": [container]}}))
}

fn selectorless(name: &str) -> Hook {
    Hook::new(name).service(json!({"selector": null}))
}

fn endpoints_by_hand(port_name: &'static str) -> impl FnOnce(&Cluster, &Staged) {
    move |cluster, hook| {
        cluster.create(&json!({
            "apiVersion": "v1", "kind": "Endpoints",
            "metadata": {"name": "webhook", "namespace": hook.namespace},
            "subsets": [{
                "addresses": [{"ip": hook.replicas[0].server.address.ip()}],
                "ports": [{"name": port_name, "port": POD_PORT}],
            }],
        }));
    }
}

/// Its endpoint states no readiness, and only the first address counts.
fn slice_by_hand(cluster: &Cluster, hook: &Staged) {
    let labels = json!({"kubernetes.io/service-name": "webhook"});
    cluster.create(&json!({
        "apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice", "addressType": "IPv4",
        "metadata": {"name": "by-hand", "namespace": hook.namespace, "labels": labels},
        "ports": [{"name": "https", "port": POD_PORT}],
        "endpoints": [{
            "addresses": [hook.replicas[0].server.address.ip(), pod_address()],
            "targetRef": {"kind": "Pod", "name": "webhook-0", "namespace": hook.namespace},
        }],
    }));
}

fn external_name(name: &str) -> Hook {
    let (pod, host) = (Pod::default().listening_on(443), format!("{name}.test"));
    add_host(&host, pod.address);
    let spec = json!({"type": "ExternalName", "externalName": host, "selector": null});
    Hook::new(name).pods([pod]).service(spec)
}

fn headless(name: &str) -> Hook {
    Hook::new(name).service(json!({"clusterIP": "None"}))
}

pub fn cases(minor_version: u32) -> Vec<Case> {
    let mut cases = working();
    cases.extend(broken());
    // Older API servers read Endpoints objects, and know nothing of a slice made by hand.
    cases.extend((minor_version >= 34).then(|| works(selectorless("slice")).then(slice_by_hand)));
    cases
}

fn working() -> Vec<Case> {
    let dead_spare = Pod::default().not_ready().not_listening();
    let among_others = json!([
        {"name": "metrics", "port": 8080, "targetPort": 8080},
        {"name": "webhook", "port": 443, "targetPort": "https"},
        {"name": "decoy", "port": 8443, "targetPort": 9999},
    ]);
    let other_port = ports("other-port", json!([{"port": 9443, "targetPort": "https"}]));
    let implied_target = ports("implied-target", json!([{"port": 8443}]));
    let published = Hook::new("published").pods([Pod::default().not_ready()]);
    vec![
        works(Hook::new("plain")),
        works(Hook::new("mutating").mutating()),
        works(Hook::new("replicas").replicas(3)),
        works(Hook::new("dead-spare").pods([Pod::default(), dead_spare])),
        works(ports("by-number", json!([{"port": 443, "targetPort": 8443}]))),
        works(ports("among-others", among_others)),
        works(calling(other_port, json!({"port": 9443}))),
        works(calling(implied_target, json!({"port": 8443}))),
        works(Hook::new("port-per-pod").pods([declaring(8443, "https"), declaring(9443, "https")])),
        works(Hook::new("node-port").service(json!({"type": "NodePort"}))),
        works(Hook::new("load-balancer").service(json!({"type": "LoadBalancer"}))),
        works(published.service(json!({"publishNotReadyAddresses": true}))),
        works(selectorless("mirrored"))
            .then(endpoints_by_hand("https"))
            .but_on_laptop(Verdict::Unknown("probe-inconclusive")),
        undecidable("service-type-unsupported", Calls::Work, headless("headless")),
    ]
}

fn broken() -> Vec<Case> {
    let elsewhere = |name, namespace| calling(Hook::new(name), json!({"namespace": namespace}));
    let finished = Pod::default().not_ready().with(json!({"status": {"phase": "Succeeded"}}));
    let unscheduled = Pod::default().not_ready().with(json!({
        "spec": {"nodeName": null}, "status": {"phase": "Pending", "podIP": null, "podIPs": null},
    }));
    let killed = Pod::default().not_ready().with(json!({"status": {"containerStatuses": [{
        "name": "webhook", "image": "webhook:1", "imageID": "", "ready": false, "restartCount": 7,
        "state": {"waiting": {"reason": "CrashLoopBackOff"}},
        "lastState": {"terminated": {"reason": "OOMKilled", "exitCode": 137}},
    }]}}));
    let udp_first = json!([
        {"name": "quic", "port": 443, "protocol": "UDP", "targetPort": 9999},
        {"name": "https", "port": 443, "targetPort": "https"},
    ]);
    let other_labels = Hook::new("other-labels").service(json!({"selector": {"tier": "web"}}));
    let stranger = Hook::new("stranger").pods([Pod::default(), Pod::default().not_listening()]);
    vec![
        fails("service-missing", Hook::new("no-service").without_service()),
        fails("service-missing", elsewhere("no-namespace", "gone")).naming("namespace gone"),
        fails("service-missing", elsewhere("wrong-namespace", "default")),
        fails("service-port-missing", ports("no-443", json!([{"port": 8443}]))).naming("8443"),
        fails("service-port-missing", calling(Hook::new("calls-target"), json!({"port": 8443}))),
        fails("target-port-unresolved", Hook::new("renamed").pods([declaring(8443, "webhook")])),
        fails("no-endpoints", Hook::new("no-pods").replicas(0)),
        fails("no-endpoints", other_labels).naming("app=webhook"),
        fails("no-endpoints", Hook::new("finished").pods([finished])),
        fails("no-endpoints", selectorless("no-slices")),
        fails("target-port-unresolved", selectorless("misnamed")).then(endpoints_by_hand("web")),
        fails("endpoints-not-ready", Hook::new("not-ready").pods([killed])).naming("OOMKilled"),
        fails("endpoints-not-ready", Hook::new("unscheduled").pods([unscheduled])),
        fails("connection-refused", ports("wrong-target", json!([{"port": 443}]))),
        fails("connection-refused", ports("udp-first", udp_first)),
        partly_fails("connection-refused", stranger),
        undecidable("service-type-unsupported", Calls::Fail, external_name("external")),
    ]
}

/// For an API server that dials cluster IPs, in a dual-stack cluster.
pub fn cluster_ip_cases() -> Vec<Case> {
    let six = |name, pod: Pod| {
        Hook::new(name).pods([pod.ipv6()]).service(json!({"ipFamilies": ["IPv6"]}))
    };
    // Its server listens on IPv4 alone, and the API server dials the Service's first family.
    let dual = |name, families| {
        let pod = Pod::default();
        let status = json!({"podIPs": [{"ip": pod.address}, {"ip": pod_address_v6()}]});
        let spec = json!({"ipFamilyPolicy": "RequireDualStack", "ipFamilies": families});
        Hook::new(name).pods([pod.with(json!({"status": status}))]).service(spec)
    };
    let walled = || Pod::default().drops_packets_of(Sender::ApiServer);
    let stranger = Hook::new("stranger").pods([Pod::default(), Pod::default().not_listening()]);
    vec![
        works(Hook::new("plain").replicas(2)),
        works(six("six", Pod::default())),
        works(dual("four-first", ["IPv4", "IPv6"])),
        works(Hook::new("six-url").pods([Pod::default().ipv6()]).by_url())
            .but_on_laptop(Verdict::Unknown("probe-inconclusive")),
        fails("connection-refused", dual("six-first", ["IPv6", "IPv4"]))
            .but_on_laptop(Verdict::Unknown("probe-inconclusive")),
        fails("connection-refused", six("six-closed", Pod::default().not_listening())),
        fails("no-endpoints", Hook::new("no-pods").replicas(0)),
        fails("service-port-missing", ports("no-443", json!([{"port": 8443}]))),
        fails("control-plane-unreachable", six("six-walled", walled()).timeout(SHORT_TIMEOUT)),
        fails(
            "control-plane-unreachable",
            Hook::new("walled").pods([walled()]).timeout(SHORT_TIMEOUT),
        ),
        partly_fails("connection-refused", stranger),
        undecidable("service-type-unsupported", Calls::Fail, headless("headless")),
        undecidable("service-type-unsupported", Calls::Work, external_name("external")),
    ]
}
