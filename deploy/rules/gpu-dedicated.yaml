# Keeps other work off GPU servers. A workload that belongs there tolerates the taint:
#   tolerations: [{key: feature.node.kubernetes.io/gpu, operator: Exists}]
apiVersion: nfd.k8s-sigs.io/v1alpha1
kind: NodeFeatureRule
metadata:
  name: gpu-dedicated
spec:
  rules:
    - name: dedicated
      labels: {gpu: "true"}
      taints:
        - {key: feature.node.kubernetes.io/gpu, value: "true", effect: NoSchedule}
      matchAny:
        # Any NVIDIA card, even while it has no driver.
        - matchFeatures:
            - feature: gpu.device
              matchExpressions:
                vendor: {op: In, value: ["10de"]}
        # Accelerators with no display, and cards with ample memory: not graphics built into a CPU.
        - matchFeatures:
            - feature: gpu.device
              matchExpressions:
                vendor: {op: In, value: ["1002"]}
                class: {op: In, value: ["1200"]}
        - matchFeatures:
            - feature: gpu.device
              matchExpressions:
                memory_gib: {op: Ge, value: ["8"]}
    - name: two-or-more-of-40-gib
      labels: {gpu-large: "true"}
      matchFeatures:
        - feature: gpu.device
          matchExpressions:
            usable: {op: IsTrue}
            memory_gib: {op: Ge, value: ["40"]}
          matchCount: {op: Ge, value: ["2"]}
