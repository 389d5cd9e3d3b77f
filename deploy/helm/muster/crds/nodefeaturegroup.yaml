# The NodeFeatureGroup kind, whose status `muster-kube sync --import-rules` fills in.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodefeaturegroups.nfd.k8s-sigs.io
spec:
  group: nfd.k8s-sigs.io
  scope: Namespaced
  names:
    kind: NodeFeatureGroup
    plural: nodefeaturegroups
    singular: nodefeaturegroup
    shortNames: [nfg]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      schema:
        openAPIV3Schema:
          description: The Nodes that match any of some rules.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [featureGroupRules]
              properties:
                featureGroupRules:
                  type: array
                  items: &named
                    type: object
                    required: [name]
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      name:
                        type: string
            status:
              type: object
              properties:
                nodes:
                  type: array
                  items: *named
