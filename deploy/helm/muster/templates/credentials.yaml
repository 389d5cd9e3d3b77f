{{- $name := include "muster.name" . -}}
# These three are empty, so that rendering the chart again changes nothing. The aggregator fills them in.
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "muster.metadata" (list . "ca") | nindent 2 }}
{{- range list "admin" "kube" }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "muster.metadata" (list $ .) | nindent 2 }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "muster.metadata" (list . "aggregator") | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [{{ $name }}-ca]
    verbs: [get, patch]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ $name }}-admin, {{ $name }}-kube]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "muster.clusterMetadata" (list . "aggregator") | nindent 2 }}
rules:
  # To learn which Node an agent's pod is on.
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
{{- range $role, $metadata := dict "Role" "muster.metadata" "ClusterRole" "muster.clusterMetadata" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $role }}Binding
metadata:
  {{- include $metadata (list $ "aggregator") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $role }}, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote $.Release.Namespace }}}
{{- end }}
{{- range list "aggregator" "kube" "agent" }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "muster.metadata" (list $ .) | nindent 2 }}
{{- end }}
