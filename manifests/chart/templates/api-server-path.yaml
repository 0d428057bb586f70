{{- if .Values.apiServerPath.enabled }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "admitwatch.clusterMetadata" (list . "-api-server-path") | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [pods/proxy], verbs: [get, create]}
  - {apiGroups: [""], resources: [pods/portforward], verbs: [get, create]}
---
{{ include "admitwatch.binding" (list . "-api-server-path" "") }}
{{- end }}
