{{/* The name of the objects. A Service's name has no dot, and starts with a letter. */}}
{{- define "admitwatch.name" -}}
{{- $name := .Release.Name | replace "." "-" -}}
{{- if not (regexMatch "^[a-z]" $name) -}}
{{- $name = print "admitwatch-" $name -}}
{{- else if not (contains "admitwatch" $name) -}}
{{- $name = print $name "-admitwatch" -}}
{{- end -}}
{{- $name | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{- define "admitwatch.host" -}}
{{ include "admitwatch.name" . }}.{{ .Release.Namespace }}.svc
{{- end -}}

{{- define "admitwatch.selector" -}}
app.kubernetes.io/name: admitwatch
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{/* Helm reads the numbers of a values file as floats, and would print a large one as 2.026e+07. */}}
{{- define "admitwatch.text" -}}
{{ if kindIs "float64" . }}{{ int64 . }}{{ else }}{{ . }}{{ end }}
{{- end -}}

{{/* A map whose values must be strings, although --set makes numbers and booleans of some. */}}
{{- define "admitwatch.strings" -}}
{{- $strings := dict -}}
{{- range $key, $value := . -}}
{{- $_ := set $strings $key (include "admitwatch.text" $value) -}}
{{- end -}}
{{- toYaml $strings -}}
{{- end -}}

{{/* Takes (list $ MORE_LABELS). */}}
{{- define "admitwatch.labels" -}}
{{- $root := first . -}}
{{- $defaults := dict "app.kubernetes.io/version" $root.Chart.AppVersion "app.kubernetes.io/managed-by" $root.Release.Service -}}
{{- $selector := include "admitwatch.selector" $root | fromYaml -}}
{{- include "admitwatch.strings" (mergeOverwrite $defaults $selector (last . | default dict)) -}}
{{- end -}}

{{/* Takes (list $ SUFFIX_OF_THE_NAME), and gives the metadata of a cluster-scoped object. */}}
{{- define "admitwatch.clusterMetadata" -}}
name: {{ include "admitwatch.name" (first .) }}{{ index . 1 }}
labels:
  {{- include "admitwatch.labels" (list (first .) (slice . 2 | first)) | nindent 2 }}
{{- end -}}

{{/* Takes (list $ SUFFIX_OF_THE_NAME), and more labels as an optional third item. */}}
{{- define "admitwatch.metadata" -}}
namespace: {{ (first .).Release.Namespace | quote }}
{{ include "admitwatch.clusterMetadata" . }}
{{- end -}}

{{/* Takes (list $ SUFFIX_OF_THE_ROLE SUFFIX_OF_THE_ACCOUNT). */}}
{{- define "admitwatch.binding" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "admitwatch.clusterMetadata" (slice . 0 2) | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ include "admitwatch.name" (first .) }}{{ index . 1 }}
subjects:
  - kind: ServiceAccount
    name: {{ include "admitwatch.name" (first .) }}{{ last . }}
    namespace: {{ (first .).Release.Namespace | quote }}
{{- end -}}

{{/* Takes (list $ NAME). The folder is a symbolic link, so that kustomize's users get the same files. */}}
{{- define "admitwatch.monitoringFile" -}}
{{- $missing := printf "The chart's monitoring/%s is missing. It is a link to manifests/monitoring, so use the packaged chart, or a checkout with symbolic links." (last .) -}}
{{- (first .).Files.Get (print "monitoring/" (last .)) | required $missing -}}
{{- end -}}
