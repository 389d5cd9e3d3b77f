# Keeps new work off a machine that falls short of a HardwareSpec, until it is mended or the spec is
# changed. Work that is there already stays. `muster spec report` shows wanted against found.
apiVersion: nfd.k8s-sigs.io/v1alpha1
kind: NodeFeatureRule
metadata:
  name: spec-mismatch
spec:
  rules:
    - name: falls-short
      taints:
        - {key: feature.node.kubernetes.io/spec-mismatch, value: "true", effect: NoSchedule}
      matchFeatures:
        - feature: hardware.mismatch
          matchExpressions:
            spec: {op: Exists}
