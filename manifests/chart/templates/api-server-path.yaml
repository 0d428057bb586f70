{{- if (.Values.apiServerPath).enabled }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "admitwatch.clusterMetadata" (list . "-api-server-path") | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [pods/proxy], verbs: [get, create]}
  - {apiGroups: [""], resources: [pods/portforward], verbs: [get, create]}
{{- $binding := include "admitwatch.binding" (list . "-api-server-path" "") }}
{{- range .Values.apiServerPath.namespaces }}
---
{{ mergeOverwrite (fromYaml $binding) (dict "kind" "RoleBinding" "metadata" (dict "namespace" .)) | toYaml }}
{{- else }}
---
{{ $binding }}
{{- end }}
{{- end }}
