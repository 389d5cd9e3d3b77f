# Keeps new work off a machine that has lost hardware, until it is repaired or `muster accept` is
# run. Work that is there already stays. `muster get drift` says what is missing.
apiVersion: nfd.k8s-sigs.io/v1alpha1
kind: NodeFeatureRule
metadata:
  name: hardware-drift
spec:
  rules:
    - name: lost-hardware
      taints:
        - {key: feature.node.kubernetes.io/hardware-drift, value: "true", effect: NoSchedule}
      matchFeatures:
        - feature: hardware.drift
          matchName: {op: In, value: [cpu, memory, gpu, nic, disk]}
    # One switch can slow every link in a rack, and a slow machine is better than none.
    - name: slow-link
      taints:
        - {key: feature.node.kubernetes.io/hardware-drift, value: "true", effect: PreferNoSchedule}
      matchFeatures:
        - feature: hardware.drift
          matchName: {op: In, value: [link, pcie]}
