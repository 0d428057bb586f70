# shellcheck shell=sh
# The first process of the emulated machine. machine.rs has the other end of each address.
export PATH=/usr/local/bin:/usr/sbin:/usr/bin
# Garbage collection is a large part of what Go's daemons cost under emulation.
export GOGC=300

for system in proc:/proc sysfs:/sys cgroup2:/sys/fs/cgroup tmpfs:/run devpts:/dev/pts; do
  mkdir -p "${system#*:}"
  mount -t "${system%:*}" none "${system#*:}"
done
mount --make-rshared /
modprobe -a overlay veth virtio_net
echo 127.0.0.1 localhost >/etc/hosts
: >/etc/resolv.conf

ip link set lo up
ip link set eth0 up
ip address add 10.0.1.2/24 dev eth0
ip route add default via 10.0.1.1

mkdir -p /etc/containerd /etc/cni/net.d
cat >/etc/containerd/config.toml <<'EOF'
version = 2

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "pause:1"

[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "/usr/lib/cni"

[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options.BinaryName = "crun"
EOF
cat >/etc/cni/net.d/pods.conflist <<'EOF'
{"cniVersion": "1.0.0", "name": "pods", "plugins": [
  {"type": "ptp", "ipam": {"type": "host-local", "subnet": "10.245.0.0/24", "routes": [{"dst": "0.0.0.0/0"}]}}
]}
EOF
cat >/etc/kubelet.yaml <<'EOF'
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
# Nothing outside the test's network namespace can reach this machine.
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
runtimeRequestTimeout: 5m
EOF

containerd --log-level=warn &
for image in /images/*.tar; do
  ctr --connect-timeout=2m --namespace=k8s.io images import "$image"
done
kubelet --config=/etc/kubelet.yaml --kubeconfig=/etc/kubeconfig --hostname-override=machine \
  --node-ip=10.0.1.2 --housekeeping-interval=5m &
wait
