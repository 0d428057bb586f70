# shellcheck shell=bash
# Sourced by scripts/test and scripts/bench: finds or installs the programs of a control plane.

has_control_plane() {
  local program
  for program in etcd kube-apiserver kube-controller-manager kube-proxy kubectl helm; do
    PATH=$1 command -v "$program" >/dev/null || return 1
  done
}

install_control_plane() {
  local version=$1
  local prefix=${XDG_CACHE_HOME:-$HOME/.cache}/admitwatch/kubernetes-$version
  if ! has_control_plane "$prefix/bin"; then
    command -v micromamba >/dev/null || return 1
    echo "Installing Kubernetes $version, etcd and Helm from conda-forge into $prefix" >&2
    micromamba create --yes --quiet --prefix "$prefix" --channel conda-forge \
      "kubernetes-server=$version" "kubernetes-client=$version" etcd kubernetes-helm >&2 || return 1
  fi
  export KUBEBUILDER_ASSETS=$prefix/bin
}

if [[ -n ${KUBERNETES_VERSION:-} ]]; then
  # Fail here, because results from another version would be mistaken for results from this one.
  install_control_plane "$KUBERNETES_VERSION" || {
    echo "Cannot install Kubernetes $KUBERNETES_VERSION: that takes micromamba, and a version that conda-forge has." >&2
    exit 2
  }
elif ! has_control_plane "${KUBEBUILDER_ASSETS:+$KUBEBUILDER_ASSETS:}$PATH"; then
  install_control_plane 1.34.3 ||
    echo "Some programs of the control plane are missing, and micromamba could not install them." >&2
fi

# Helm 3 behaves differently from Helm 4, so the tests use both. They know it as helm3.
install_helm_3() {
  local prefix=${XDG_CACHE_HOME:-$HOME/.cache}/admitwatch/helm-3.19.0
  if [[ ! -x $prefix/links/helm3 ]]; then
    command -v micromamba >/dev/null || return 1
    echo "Installing Helm 3 from conda-forge into $prefix" >&2
    micromamba create --yes --quiet --prefix "$prefix" --channel conda-forge kubernetes-helm=3.19.0 >&2 || return 1
    mkdir -p "$prefix/links" && ln -sf ../bin/helm "$prefix/links/helm3" || return 1
  fi
  export PATH=$PATH:$prefix/links
}

command -v helm3 >/dev/null || install_helm_3 || echo "micromamba could not install Helm 3." >&2
