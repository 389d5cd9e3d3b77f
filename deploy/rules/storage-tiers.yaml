# One label for each kind of local disk. Later rules win, so storage-tier names the fastest kind.
apiVersion: nfd.k8s-sigs.io/v1alpha1
kind: NodeFeatureRule
metadata:
  name: storage-tiers
spec:
  rules:
    - name: hdd
      labels: {storage-hdd: "true", storage-tier: hdd}
      matchFeatures:
        - feature: storage.disk
          matchExpressions:
            role: {op: In, value: [own]}
            removable: {op: IsFalse}
            rotational: {op: IsTrue}
            transport: {op: In, value: [sata, sas, scsi]}
    - name: ssd
      labels: {storage-ssd: "true", storage-tier: ssd}
      matchFeatures:
        - feature: storage.disk
          matchExpressions:
            role: {op: In, value: [own]}
            removable: {op: IsFalse}
            rotational: {op: IsFalse}
            transport: {op: In, value: [sata, sas, scsi, nvme]}
    - name: nvme
      labels: {storage-nvme: "true", storage-tier: nvme}
      matchFeatures:
        - feature: storage.disk
          matchExpressions:
            role: {op: In, value: [own]}
            removable: {op: IsFalse}
            transport: {op: In, value: [nvme]}
    - name: nvme-over-1-tb
      labels: {storage-nvme-large: "true"}
      matchFeatures:
        - feature: storage.disk
          matchExpressions:
            role: {op: In, value: [own]}
            transport: {op: In, value: [nvme]}
            size_bytes: {op: Gt, value: [1T], type: quantity}
