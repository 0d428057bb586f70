# shellcheck shell=bash
# Sourced by scripts/test and .ci/run: installs real webhook servers, and the linters for their Python.

install_webhook_servers() {
  local prefix=${XDG_CACHE_HOME:-$HOME/.cache}/admitwatch/webhook-servers-1
  if [[ ! -x $prefix/bin/kopf ]]; then
    command -v micromamba >/dev/null || return 1
    echo "Installing Open Policy Agent from conda-forge and kopf from PyPI into $prefix" >&2
    micromamba create --yes --quiet --prefix "$prefix" --channel conda-forge \
      opa=1.17.0 python=3.12 pip >&2 || return 1
    "$prefix/bin/pip" install --quiet kopf==1.45.2 ruff==0.17.8 mypy==2.5.0 >&2 || return 1
  fi
  # At the end, so that the environment's own python, openssl and curl hide nobody else's.
  export PATH=$PATH:$prefix/bin
}

install_webhook_servers || echo "micromamba could not install Open Policy Agent and kopf." >&2
