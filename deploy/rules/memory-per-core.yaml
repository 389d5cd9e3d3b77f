# GiB of memory for each physical core, rounded down. Work that needs much memory can then select
# on it, as in `-l 'feature.node.kubernetes.io/gib-per-core>7'`.
apiVersion: nfd.k8s-sigs.io/v1alpha1
kind: NodeFeatureRule
metadata:
  name: memory-per-core
spec:
  rules:
    - name: gib-per-core
      labelsTemplate: |
        gib-per-core={{ div (index .memory.info 0).Value (index .cpu.info 0).Value }}
      matchFeatures:
        - feature: memory.info
          matchExpressions:
            total_gib: {op: Exists}
        - feature: cpu.info
          matchExpressions:
            cores: {op: Gt, value: ["0"]}
