{{- if (.Values.dashboard).enabled }}
{{- $labels := mergeOverwrite (dict "grafana_dashboard" "1") (.Values.dashboard.labels | default dict) }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "admitwatch.metadata" (list . "-dashboard" $labels) | nindent 2 }}
data:
  admitwatch.json: |
    {{- include "admitwatch.monitoringFile" (list . "dashboard.json") | trim | nindent 4 }}
{{- end }}
