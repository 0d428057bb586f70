apiVersion: v2
name: admitwatch
description: Checks every admission webhook, and serves the result as metrics, a gate for pipelines and a page
type: application
version: 0.2.0
appVersion: 0.2.0
# The suffix lets versions such as 1.34.1-eks-1234 pass.
kubeVersion: ">=1.29.0-0"
keywords: [admission, webhook, monitoring]
