# Hosts that can run virtual machines, and those that can also pass devices through to them.
apiVersion: nfd.k8s-sigs.io/v1alpha1
kind: NodeFeatureRule
metadata:
  name: virtualization
spec:
  rules:
    - name: kvm
      labels: {virtualization-ready: "true"}
      matchFeatures:
        - feature: kernel.kvm
          matchExpressions:
            enabled: {op: IsTrue}
    - name: passthrough
      labels: {virtualization-passthrough: "true"}
      matchFeatures:
        - feature: rule.matched
          matchExpressions:
            virtualization-ready: {op: IsTrue}
        - feature: pci.device
          matchExpressions:
            iommu_group/type: {op: Exists}
