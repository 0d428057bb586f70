#!/bin/sh
# A pipeline step that fails unless the webhooks on a namespace's writes work.
#
#   pipeline-step.sh NAMESPACE [SECONDS_TO_WAIT]
#
# ADMITWATCH_URL    where admitwatch is; by default its Service, for a runner in the cluster
# ADMITWATCH_CA     the CA file of its certificate; without one the certificate is not verified
# ADMITWATCH_TOKEN  a token of an admitwatch-reader, to print the reason; sent only with a CA file
set -eu

namespace=${1:?usage: pipeline-step.sh NAMESPACE [SECONDS_TO_WAIT]}
seconds=${2:-60}
url=${ADMITWATCH_URL:-https://admitwatch.admitwatch.svc}

ask() {
  curl --silent --show-error --fail-with-body --max-time "$((seconds + 15))" --get \
    --data-urlencode "namespace=$namespace" --data "wait=${seconds}s" "$@" "$url/gate"
}

if [ -n "${ADMITWATCH_CA:-}" ]; then
  # The token is passed on standard input, so that it does not show in the process list.
  echo "${ADMITWATCH_TOKEN:+Authorization: Bearer $ADMITWATCH_TOKEN}" |
    ask --cacert "$ADMITWATCH_CA" --header @-
else
  ask --insecure
fi
