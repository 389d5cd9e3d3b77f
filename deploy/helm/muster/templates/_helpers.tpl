{{/* Begins the name of each object. A StatefulSet's name has room for 52 characters. */}}
{{- define "muster.name" -}}
{{- ternary .Release.Name (printf "%s-muster" .Release.Name) (contains "muster" .Release.Name) | trunc 50 | trimSuffix "-" -}}
{{- end }}

{{- define "muster.server" -}}
https://{{ include "muster.name" . }}.{{ .Release.Namespace }}.svc:7447
{{- end }}

{{- define "muster.isBundled" -}}
{{- if not (or .Values.database.url .Values.database.urlSecret) }}true{{ end -}}
{{- end }}

{{/* The rest take a list: the chart's context, then a part's name. */}}
{{- define "muster.selector" -}}
app.kubernetes.io/name: muster
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "muster.clusterMetadata" -}}
name: {{ include "muster.name" (first .) }}{{ if ne (last .) "aggregator" }}-{{ last . }}{{ end }}
labels:
  {{- include "muster.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end }}

{{- define "muster.metadata" -}}
namespace: {{ (first .).Release.Namespace | quote }}
{{ include "muster.clusterMetadata" . }}
{{- end }}

{{/* What every pod has. This takes the context, then a part's values. */}}
{{- define "muster.pod" -}}
{{- $part := last . -}}
# They would be taken for settings.
enableServiceLinks: false
priorityClassName: {{ $part.priorityClassName | quote }}
imagePullSecrets: {{ toJson (first .).Values.imagePullSecrets }}
nodeSelector: {{ merge (dict "kubernetes.io/os" "linux") $part.nodeSelector | toJson }}
tolerations: {{ toJson $part.tolerations }}
{{- with $part.affinity }}
affinity: {{ toJson . }}
{{- end }}
{{- end }}

{{- define "muster.image" -}}
image: {{ printf "%s:%s" .Values.image.repository (toString (.Values.image.tag | default .Chart.AppVersion)) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}

{{- define "muster.env" -}}
{{- range $name, $value := . }}
- {name: {{ quote $name }}, value: {{ include "muster.text" $value | quote }}}
{{- end }}
{{- end }}

{{/* A value as a flag takes it. Helm would print a large number with an exponent. */}}
{{- define "muster.text" -}}
{{- if kindIs "slice" . }}{{ join "," . }}{{ else if kindIs "float64" . }}{{ toJson . }}{{ else }}{{ . }}{{ end -}}
{{- end }}

{{- define "muster.unprivilegedUser" -}}
runAsNonRoot: true
runAsUser: 65532
runAsGroup: 65532
fsGroup: 65532
fsGroupChangePolicy: OnRootMismatch
seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "muster.confined" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities: {drop: [ALL]}
{{- end }}

{{/* What the aggregator applies at its start. */}}
{{- define "muster.files" -}}
{{- $config := .Values.worker.config | default "" -}}
nfd-worker.conf: {{ ternary $config (toYaml $config) (kindIs "string" $config) | quote }}
{{- if .Values.gpuOperator }}
gpu-operator.yaml: {{ .Files.Get "files/gpu-operator.yaml" | quote }}
{{- end }}
{{- end }}
