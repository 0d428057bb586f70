//! The test's network: two namespaces joined by one link, and no link out.
//!
//! The test, admitwatch and every pod share the node's namespace, where all pod addresses are
//! local. The API server has its own, so a firewall can tell its packets by their source.

use std::{
    fs,
    io::Write,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, TcpListener},
    sync::atomic::{AtomicU16, Ordering},
};

use super::{Process, Program, isolation::is_isolated, scratch, sh, wait_until};

pub const NODE_IP: &str = "10.0.0.1";
pub const API_SERVER_IP: &str = "10.0.0.2";
pub(super) const NODE_IPV6: &str = "fd00::1";
const API_SERVER_IPV6: &str = "fd00::2";
pub(super) const SERVICES: [&str; 2] = ["10.96.0.0/16", "fd00:96::/112"];
const PODS: [&str; 2] = ["10.244.0.0/16", "fd00:244::/64"];

/// An unused pod address. Listen on it with `Server::start((address, port), ..)`.
pub fn pod_address() -> IpAddr {
    static NEXT: AtomicU16 = AtomicU16::new(0);
    let count = NEXT.fetch_add(1, Ordering::Relaxed);
    Ipv4Addr::new(10, 244, 1 + (count / 250) as u8, 2 + (count % 250) as u8).into()
}

pub fn pod_address_v6() -> IpAddr {
    static NEXT: AtomicU16 = AtomicU16::new(2);
    Ipv6Addr::new(0xfd00, 0x244, 0, 0, 0, 0, 0, NEXT.fetch_add(1, Ordering::Relaxed)).into()
}

/// A free "127.0.0.1:PORT" for a program to listen on. Outside an isolated test, another process
/// could take the port first.
pub fn free_address() -> String {
    static NEXT: AtomicU16 = AtomicU16::new(20_000);
    if is_isolated() {
        return format!("127.0.0.1:{}", NEXT.fetch_add(1, Ordering::Relaxed));
    }
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string()
}

/// Makes `name` resolve, for the API server too. Go rereads the file only every five seconds.
pub fn add_host(name: &str, address: IpAddr) {
    let mut hosts = fs::File::options().append(true).open(scratch().join("hosts")).unwrap();
    hosts.write_all(format!("{address} {name}\n").as_bytes()).unwrap();
}

/// Whose packets a firewall drops. A port-forward starts inside the pod, and passes any firewall.
#[derive(Clone, Copy, Debug)]
pub enum Sender {
    Everybody,
    ApiServer,
    /// The test and admitwatch.
    Pods,
}

/// Silently drops packets to a pod's address.
pub fn drop_packets(from: Sender, to: IpAddr) {
    let family = if to.is_ipv4() { "ip" } else { "ip6" };
    let sender = match from {
        Sender::Everybody => "",
        Sender::ApiServer => "iifname node",
        Sender::Pods => "iifname lo",
    };
    sh(&format!("nft add rule inet firewall drops {sender} {family} daddr {to} counter drop"));
}

/// Refuses the API server's connections to a pod's address, as a closed port does.
pub fn refuse_api_server(to: IpAddr) {
    sh(&format!(
        "nft add rule inet firewall drops iifname node ip daddr {to} ip protocol tcp reject with tcp reset"
    ));
}

/// Loses full packets to a pod's address, as a path with too small an MTU does.
pub fn drop_large_packets(to: IpAddr) {
    sh(&format!("nft add rule inet firewall drops ip daddr {to} meta length gt 3000 counter drop"));
}

/// Blocks the test and admitwatch from reaching any pod, as if they ran outside the cluster.
pub fn become_laptop() {
    for (family, range) in ["ip", "ip6"].into_iter().zip(PODS) {
        // Replies to a port-forward go to loopback, so this matches only packets sent to a pod.
        sh(&format!(
            "nft add rule inet firewall drops iifname lo {family} daddr {range} counter drop"
        ));
    }
}

/// How many packets the firewall has dropped since the last `open_firewall`.
pub fn dropped_packets() -> u64 {
    let rules = sh("nft list chain inet firewall drops");
    let counts = rules.split("packets ").skip(1);
    counts.map(|rest| rest.split(' ').next().unwrap().parse::<u64>().unwrap()).sum()
}

pub fn open_firewall() {
    sh("nft flush chain inet firewall drops");
}

/// The API server's network namespace, which lives as long as the process that holds it.
pub(super) struct ControlPlaneNetwork(Process);

impl ControlPlaneNetwork {
    pub fn create() -> Self {
        let holder = Program::new("unshare", &["--net", "sleep", "infinity"]).spawn();
        let namespace_of = |process: &str| fs::read_link(format!("/proc/{process}/ns/net")).ok();
        let id = holder.id().to_string();
        wait_until("the namespace exists", || namespace_of(&id) != namespace_of("self"));
        let ([pods, pods_v6], [services, services_v6]) = (PODS, SERVICES);
        sh(&format!(
            "ip link add name node mtu 9000 type veth peer name control mtu 9000 netns {id}
             ip address add {NODE_IP}/24 dev node
             ip address add {NODE_IPV6}/64 dev node nodad
             ip link set node up
             ip route add local {pods} dev lo src {NODE_IP}
             ip route add local {pods_v6} dev lo
             ip route add {services} dev node
             ip route add {services_v6} dev node
             echo 1 > /proc/sys/net/ipv6/ip_nonlocal_bind
             nft 'add table inet firewall
                  add chain inet firewall drops
                  add chain inet firewall input {{ type filter hook input priority 0; }}
                  add rule inet firewall input ip saddr 127.0.0.1 accept
                  add rule inet firewall input ip6 saddr ::1 accept
                  add rule inet firewall input jump drops'"
        ));
        let network = Self(holder);
        let script = format!(
            "ip link set lo up
             ip address add {API_SERVER_IP}/24 dev control
             ip address add {API_SERVER_IPV6}/64 dev control nodad
             ip link set control up
             for range in {pods} {services}; do ip route add $range via {NODE_IP}; done
             for range in {pods_v6} {services_v6}; do ip route add $range via {NODE_IPV6}; done"
        );
        network.program("sh").args(["-ec", &script]).run().expect_status(0);
        network
    }

    pub fn program(&self, name: &str) -> Program {
        Program::new("nsenter", &[&format!("--net=/proc/{}/ns/net", self.0.id()), name])
    }
}
