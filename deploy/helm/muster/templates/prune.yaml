{{- define "muster.afterUninstall" -}}
annotations:
  helm.sh/hook: post-delete
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}
{{- if .Values.bridge.pruneOnUninstall }}
{{- $name := printf "%s-prune" (include "muster.name" .) -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "muster.metadata" (list . "prune") | nindent 2 }}
  {{- include "muster.afterUninstall" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "muster.clusterMetadata" (list . "prune") | nindent 2 }}
  {{- include "muster.afterUninstall" . | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [nodes, nodes/status]
    verbs: [get, list, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "muster.clusterMetadata" (list . "prune") | nindent 2 }}
  {{- include "muster.afterUninstall" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote .Release.Namespace }}}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "muster.metadata" (list . "prune") | nindent 2 }}
  {{- include "muster.afterUninstall" . | nindent 2 }}
    helm.sh/hook-weight: "1"
spec:
  template:
    spec:
      serviceAccountName: {{ $name }}
      restartPolicy: OnFailure
      {{- /* The quota for critical pods has gone by now. */}}
      {{- include "muster.pod" (list . (set (deepCopy .Values.bridge) "priorityClassName" "")) | nindent 6 }}
      securityContext:
        {{- include "muster.unprivilegedUser" . | nindent 8 }}
      containers:
        - name: prune
          {{- include "muster.image" . | nindent 10 }}
          command: [muster-kube, prune]
          {{- with .Values.bridge.env }}
          env:
            {{- include "muster.env" . | trim | nindent 12 }}
          {{- end }}
          securityContext:
            {{- include "muster.confined" . | nindent 12 }}
{{- end }}
