{{- if (.Values.prometheusRule).enabled }}
{{- $alerts := include "admitwatch.monitoringFile" (list . "alerts.yaml") | fromYaml }}
{{- with $base := (.Values.prometheusRule).runbookBaseUrl }}
{{- range $alerts.groups }}
{{- range .rules }}
{{- with .annotations }}
{{- $_ := set . "runbook_url" (printf "%s/%s" (trimSuffix "/" $base) .runbook_url) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "admitwatch.metadata" (list . "" .Values.prometheusRule.labels) | nindent 2 }}
spec:
  {{- toYaml $alerts | nindent 2 }}
{{- end }}
