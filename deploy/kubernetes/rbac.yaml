# All that muster-kube may do. It can neither create nor delete a Node, and reads no Pod or Secret.
apiVersion: v1
kind: Namespace
metadata:
  name: muster
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: muster-kube
  namespace: muster
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster-kube
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch, patch]
  # For extended resources and conditions.
  - apiGroups: [""]
    resources: [nodes/status]
    verbs: [patch]
  # The rest is for importing features, rules and groups.
  - apiGroups: [nfd.k8s-sigs.io]
    resources: [nodefeatures, nodefeaturerules, nodefeaturegroups]
    verbs: [get, list, watch]
  - apiGroups: [nfd.k8s-sigs.io]
    resources: [nodefeaturegroups/status]
    verbs: [patch]
  # A definition's uid tells its deletion from its objects', and kube-system's marks a rule as this cluster's.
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
  name: muster-kube
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: muster-kube
subjects:
  - kind: ServiceAccount
    name: muster-kube
    namespace: muster
