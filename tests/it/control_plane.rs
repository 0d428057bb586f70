//! The harness itself: what the other tests take for granted about their cluster.

use std::net::TcpStream;

use crate::harness::*;

#[test]
fn the_api_server_calls_staged_webhooks_and_nothing_leaves_the_namespace() {
    let options = Options { cluster_ip_routing: true, dual_stack: true, ..Options::default() };
    with_cluster_of(options, |cluster| {
        assert_eq!(sh("ip -4 route show default; ip -6 route show default"), "");

        let working = Hook::new("working").install(cluster);
        wait_until("kube-proxy routes to it", || working.write().admitted());
        assert_eq!(working.calls()[0].server_name.as_deref(), Some("webhook.working-system.svc"));
        working.replicas[0].server.stop();
        assert!(working.write().call_failed());
        working.replicas[0].server.restart();
        working.set_answer(Reply::deny);
        assert!(working.write().message.contains("against policy"));

        let six = Hook::new("six").pods([Pod::default().ipv6()]);
        let six = six.service(json!({"ipFamilies": ["IPv6"]})).install(cluster);
        wait_until("kube-proxy routes IPv6", || six.write().admitted());

        let walled = Pod::default().drops_packets_of(Sender::ApiServer);
        let walled = Hook::new("walled").pods([walled]).by_url().timeout(1).install(cluster);
        assert!(walled.write().call_failed());
        assert!(dropped_packets() > 0);
        TcpStream::connect(walled.replicas[0].server.address).unwrap();
        open_firewall();
        wait_until("the firewall is open", || walled.write().admitted());

        let reader = cluster.account("reader", &[rights(&["list"], &["pods"])]);
        cluster.mount_token("default", &reader.token);
        cluster.kubectl(&["get", "pods", "-A"]).in_pod().run().expect_status(0);
        cluster.kubectl(&["get", "secrets"]).in_pod().run().expect_status(1);
    });
}
