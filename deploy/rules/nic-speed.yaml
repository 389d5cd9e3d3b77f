# One label for each speed at which some port is up, such as network-2.5G. For "at least", select
# on the built-in muster/nic-speed-mbps instead.
apiVersion: nfd.k8s-sigs.io/v1alpha1
kind: NodeFeatureRule
metadata:
  name: nic-speed
spec:
  rules:
    - name: network-10M
      labels: {network-10M: "true"}
      matchFeatures:
        - feature: network.interface
          matchExpressions:
            physical: {op: IsTrue}
            operstate: {op: In, value: [up]}
            speed_mbps: {op: In, value: ["10"]}
    - name: network-100M
      labels: {network-100M: "true"}
      matchFeatures:
        - feature: network.interface
          matchExpressions:
            physical: {op: IsTrue}
            operstate: {op: In, value: [up]}
            speed_mbps: {op: In, value: ["100"]}
    - name: network-1G
      labels: {network-1G: "true"}
      matchFeatures:
        - feature: network.interface
          matchExpressions:
            physical: {op: IsTrue}
            operstate: {op: In, value: [up]}
            speed_mbps: {op: In, value: ["1000"]}
    - name: network-2.5G
      labels: {network-2.5G: "true"}
      matchFeatures:
        - feature: network.interface
          matchExpressions:
            physical: {op: IsTrue}
            operstate: {op: In, value: [up]}
            speed_mbps: {op: In, value: ["2500"]}
    - name: network-5G
      labels: {network-5G: "true"}
      matchFeatures:
        - feature: network.interface
          matchExpressions:
            physical: {op: IsTrue}
            operstate: {op: In, value: [up]}
            speed_mbps: {op: In, value: ["5000"]}
    - name: network-10G
      labels: {network-10G: "true"}
      matchFeatures:
        - feature: network.interface
          matchExpressions:
            physical: {op: IsTrue}
            operstate: {op: In, value: [up]}
            speed_mbps: {op: In, value: ["10000"]}
    - name: network-25G
      labels: {network-25G: "true"}
      matchFeatures:
        - feature: network.interface
          matchExpressions:
            physical: {op: IsTrue}
            operstate: {op: In, value: [up]}
            speed_mbps: {op: In, value: ["25000"]}
    - name: network-40G
      labels: {network-40G: "true"}
      matchFeatures:
        - feature: network.interface
          matchExpressions:
            physical: {op: IsTrue}
            operstate: {op: In, value: [up]}
            speed_mbps: {op: In, value: ["40000"]}
    - name: network-50G
      labels: {network-50G: "true"}
      matchFeatures:
        - feature: network.interface
          matchExpressions:
            physical: {op: IsTrue}
            operstate: {op: In, value: [up]}
            speed_mbps: {op: In, value: ["50000"]}
    - name: network-100G
      labels: {network-100G: "true"}
      matchFeatures:
        - feature: network.interface
          matchExpressions:
            physical: {op: IsTrue}
            operstate: {op: In, value: [up]}
            speed_mbps: {op: In, value: ["100000"]}
    - name: network-200G
      labels: {network-200G: "true"}
      matchFeatures:
        - feature: network.interface
          matchExpressions:
            physical: {op: IsTrue}
            operstate: {op: In, value: [up]}
            speed_mbps: {op: In, value: ["200000"]}
    - name: network-400G
      labels: {network-400G: "true"}
      matchFeatures:
        - feature: network.interface
          matchExpressions:
            physical: {op: IsTrue}
            operstate: {op: In, value: [up]}
            speed_mbps: {op: In, value: ["400000"]}
