//! An emulated machine that joins the test's cluster as a node, with a kubelet and containerd.
//!
//! ```text
//! API server ── the test, kube-proxy (10.0.1.1) ── tap ── machine (10.0.1.2), pods on 10.245.0.0/24
//! ```
//!
//! The test's namespace routes between the two, so its kube-proxy serves both, and need not be emulated.

use std::{env, time::Duration};

use crate::harness::*;

const PODS: &str = "10.245.0.0/24";
/// Under emulation a pod can take a minute to start.
pub const PATIENCE: Duration = Duration::from_secs(420);

pub fn with_machine(test: impl FnOnce(&Cluster)) {
    let options = Options {
        cluster_ip_routing: true,
        api_server_flags: vec!["--kubelet-preferred-address-types=InternalIP".into()],
        controllers: vec![
            "deployment",
            "replicaset",
            "garbagecollector",
            "serviceaccount",
            "root-ca-cert-publisher",
        ],
        ..Options::default()
    };
    isolated_for(Duration::from_secs(2400), || {
        let cluster = Cluster::start(options);
        let scheduler = ["--leader-elect=false", "--secure-port=0", "--kubeconfig"];
        let _scheduler =
            Program::new("kube-scheduler", &scheduler).args([&cluster.kubeconfig]).spawn();
        connect(&cluster);
        let mut machine = boot(&cluster);
        wait_within(PATIENCE, "the node is ready", || {
            assert!(machine.is_running(), "the machine stopped: {}", machine.stdout());
            let node = cluster.api.get("/api/v1/nodes/machine").json();
            let mut conditions = node["status"]["conditions"].as_array()?.iter();
            conditions.any(|it| it["type"] == "Ready" && it["status"] == "True").then_some(())
        });
        // The node controller would do this, but it would also evict the pods of so slow a node.
        let untaint = ["taint", "node", "machine", "node.kubernetes.io/not-ready-"];
        cluster.kubectl(&untaint).run().expect_status(0);
        test(&cluster);
    });
}

fn connect(cluster: &Cluster) {
    sh(&format!(
        "ip tuntap add name machine mode tap
         ip address add 10.0.1.1/24 dev machine
         ip link set machine up
         ip route add {PODS} via 10.0.1.2
         echo 1 > /proc/sys/net/ipv4/ip_forward"
    ));
    ["10.0.1.0/24", PODS].into_iter().for_each(|range| cluster.route_through_the_test(range));
}

fn boot(cluster: &Cluster) -> Process {
    let built = env::var("ADMITWATCH_TEST_NODE").expect("scripts/test-node runs this test");
    let (kubelet, kubeconfig) = (path_of("kubelet").unwrap(), &cluster.kubeconfig);
    file("files/start.sh", include_str!("start.sh"));
    sh(&format!(
        "cd {} && mkdir -p files/etc files/usr/local/bin
         ln -s {} files/usr/local/bin/kubelet
         ln -s {kubeconfig} files/etc/kubeconfig
         ln -s {built}/images files/images
         tar --dereference -cf files.tar -C files .",
        scratch().display(),
        kubelet.display(),
    ));
    // NVMe is the disk driver that Debian's cloud kernel has built in, so it needs no initramfs.
    let hardware = format!(
        "-nodefaults -nographic -serial stdio -no-reboot -accel tcg -cpu Nehalem -m 4G
         -drive id=root,if=none,format=raw,snapshot=on,file={built}/disk -device nvme,drive=root,serial=root
         -drive if=virtio,format=raw,file=files.tar
         -netdev tap,id=tap,ifname=machine,script=no,downscript=no -device virtio-net-pci,netdev=tap,romfile=
         -kernel {built}/kernel"
    );
    let kernel_flags =
        "root=/dev/nvme0n1 rootwait rw init=/unpack console=ttyS0 quiet panic=-1 mitigations=off";
    Program::new("qemu-system-x86_64", &["-append", kernel_flags])
        .args(hardware.split_whitespace())
        .current_dir(scratch())
        .spawn()
}
