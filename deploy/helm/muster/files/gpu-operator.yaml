# What NVIDIA's GPU Operator and its validator wait for, such as pci-10de.present and pci-15b3.present.
# The operator's own NFD labels the PCI classes 02, 0300 and 0302 by vendor alone. These are the same
# labels, given beside the usual ones, so that none of those is lost.
apiVersion: nfd.k8s-sigs.io/v1alpha1
kind: NodeFeatureRule
metadata:
  name: gpu-operator
spec:
  rules:
    - name: present
      labelsTemplate: |
        {{ range .pci.device }}pci-{{ .vendor }}.present=true
        {{ end }}
      matchFeatures:
        - feature: pci.device
          matchExpressions:
            class: {op: InRegexp, value: ["^(02|0300|0302)"]}
    - name: sriov
      labelsTemplate: |
        {{ range .pci.device }}pci-{{ .vendor }}.sriov.capable=true
        {{ end }}
      matchFeatures:
        - feature: pci.device
          matchExpressions:
            class: {op: InRegexp, value: ["^(02|0300|0302)"]}
            sriov_totalvfs: {op: Exists}
