{{- if (.Values.serviceMonitor).enabled }}
{{- $name := include "admitwatch.name" . }}
# The scrape has an account of its own, so that Prometheus's powerful token is not sent to admitwatch.
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "admitwatch.metadata" (list . "-scraper") | nindent 2 }}
automountServiceAccountToken: false
---
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  {{- include "admitwatch.metadata" (list . "-scraper") | nindent 2 }}
  annotations:
    kubernetes.io/service-account.name: {{ $name }}-scraper
---
{{ include "admitwatch.binding" (list . "-scraper" "-scraper") }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "admitwatch.metadata" (list . "" .Values.serviceMonitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "admitwatch.selector" . | nindent 6 }}
  endpoints:
    - port: https
      scheme: https
      interval: 30s
      authorization:
        credentials: {name: {{ $name }}-scraper, key: token}
      tlsConfig:
        {{- if (.Values.certManager).enabled }}
        serverName: {{ include "admitwatch.host" . }}
        ca:
          secret: {name: {{ $name }}-tls, key: ca.crt}
        {{- else }}
        # Without cert-manager the certificate is self-signed.
        insecureSkipVerify: true
        {{- end }}
{{- end }}
