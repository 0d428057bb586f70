#!/bin/sh
# Makes a development CA, and serving certificates for admitwatch and for one webhook.
#
#   make.sh [WEBHOOK_HOST [FOLDER]]
set -eu

webhook_host=${1:-webhook.default.svc}
folder=${2:-$(dirname "$0")/out}

case $webhook_host in
  -* | *[!a-z0-9.-]*)
    echo "usage: make.sh [SERVICE.NAMESPACE.svc [FOLDER]]" >&2
    exit 2
    ;;
esac

umask 077
mkdir -p "$folder"
cd "$folder"

# certificate NAME DAYS [OPTION...]
certificate() {
  name=$1 days=$2
  shift 2
  openssl genpkey -quiet -algorithm EC -pkeyopt ec_paramgen_curve:P-256 -out "$name.key"
  openssl req -x509 -config /dev/null -key "$name.key" -out "$name.crt" -days "$days" \
    -subj "/CN=admitwatch development $name" -addext subjectKeyIdentifier=hash "$@"
}

# serving NAME HOST
serving() {
  certificate "$1" 90 -CA ca.crt -CAkey ca.key \
    -addext authorityKeyIdentifier=keyid \
    -addext basicConstraints=critical,CA:FALSE \
    -addext keyUsage=critical,digitalSignature \
    -addext extendedKeyUsage=serverAuth \
    -addext "subjectAltName=DNS:$2,DNS:localhost,IP:127.0.0.1,IP:::1"
}

# An existing CA is kept, so that a caBundle made from it stays right.
if [ ! -f ca.crt ]; then
  certificate ca 3650 -addext basicConstraints=critical,CA:TRUE -addext keyUsage=critical,keyCertSign
fi
serving serve admitwatch.admitwatch.svc
serving webhook "$webhook_host"
echo "ca.crt, serve.crt and webhook.crt (for $webhook_host) are in $folder, with their keys."
