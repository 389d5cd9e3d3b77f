# Keeps new work off a machine that has a critical finding, until the part is well or replaced, or
# `muster accept` is run. Work that is there already stays. `muster get findings` says what is wrong.
apiVersion: nfd.k8s-sigs.io/v1alpha1
kind: NodeFeatureRule
metadata:
  name: health
spec:
  rules:
    - name: critical-finding
      taints:
        - {key: feature.node.kubernetes.io/hardware-fault, value: "true", effect: NoSchedule}
      matchFeatures:
        - feature: hardware.finding
          matchExpressions:
            severity: {op: In, value: [critical]}
