{{- $name := include "muster.name" . -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "muster.clusterMetadata" (list . "kube") | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch, patch]
  - apiGroups: [""]
    resources: [nodes/status]
    verbs: [patch]
  - apiGroups: [nfd.k8s-sigs.io]
    resources: [nodefeatures, nodefeaturerules, nodefeaturegroups]
    verbs: [get, list, watch]
  - apiGroups: [nfd.k8s-sigs.io]
    resources: [nodefeaturegroups/status]
    verbs: [patch]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [nodefeatures.nfd.k8s-sigs.io, nodefeaturerules.nfd.k8s-sigs.io, nodefeaturegroups.nfd.k8s-sigs.io]
    verbs: [get]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "muster.clusterMetadata" (list . "kube") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}-kube}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}-kube, namespace: {{ quote .Release.Namespace }}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "muster.metadata" (list . "kube") | nindent 2 }}
spec:
  # Nodes keep what they have while it is away, so one is enough.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels:
      {{- include "muster.selector" (list . "kube") | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "muster.selector" (list . "kube") | nindent 8 }}
    spec:
      serviceAccountName: {{ $name }}-kube
      {{- include "muster.pod" (list . .Values.bridge) | nindent 6 }}
      securityContext:
        {{- include "muster.unprivilegedUser" . | nindent 8 }}
      containers:
        - name: bridge
          {{- include "muster.image" . | nindent 10 }}
          command: [muster-kube, sync]
          # As variables, these hold for `kubectl exec` too.
          env:
            {{- $own := dict "MUSTER_SERVER" (include "muster.server" .) "MUSTER_TOKEN_FILE" "/etc/muster/secret/token" }}
            {{- $_ := set $own "MUSTER_KUBE_METRICS" (printf "%s:7449" .Values.listenAddress) }}
            {{- $_ := set $own "MUSTER_KUBE_IMPORT_RULES" true }}
            {{- $_ := set $own "MUSTER_KUBE_ADOPT_NFD" .Values.bridge.adoptNfd }}
            {{- $_ := set $own "MUSTER_KUBE_ENABLE_TAINTS" .Values.bridge.enableTaints }}
            {{- range $variable, $value := .Values.bridge.env }}{{ $_ := set $own $variable $value }}{{ end }}
            {{- include "muster.env" $own | trim | nindent 12 }}
          ports:
            - {name: metrics, containerPort: 7449}
          livenessProbe:
            httpGet: {path: /livez, port: metrics}
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 10
          resources: {{ toJson .Values.bridge.resources }}
          securityContext:
            {{- include "muster.confined" . | nindent 12 }}
          volumeMounts:
            - {name: token, mountPath: /etc/muster/secret, readOnly: true}
            - {name: files, mountPath: /etc/muster/files, readOnly: true}
      volumes:
        # Naming the key keeps the pod from starting until the aggregator has filled it in.
        - name: token
          secret: {secretName: {{ $name }}-kube, defaultMode: 0440, items: [{key: token, path: token}]}
        - {name: files, configMap: {name: {{ $name }}-files}}
