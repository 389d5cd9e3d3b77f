apiVersion: v2
name: muster
description: Labels, taints and an inventory for every Node, in place of Node Feature Discovery
type: application
version: 0.2.0
appVersion: 0.2.0
# A pod's token names its Node from this release on.
kubeVersion: ">=1.30.0-0"
