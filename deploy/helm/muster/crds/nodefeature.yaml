# The NodeFeature kind, in which GPU Feature Discovery and other vendors' labellers publish.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodefeatures.nfd.k8s-sigs.io
spec:
  group: nfd.k8s-sigs.io
  scope: Namespaced
  names:
    kind: NodeFeature
    plural: nodefeatures
    singular: nodefeature
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          description: Labels and features for the Node that the label nfd.node.kubernetes.io/node-name names.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              properties:
                labels: &texts
                  type: object
                  additionalProperties: {type: string}
                features:
                  description: What rules can match, in three shapes and then by name.
                  type: object
                  properties:
                    flags:
                      type: object
                      additionalProperties:
                        type: object
                        properties:
                          elements:
                            type: object
                            additionalProperties: {type: object}
                    attributes:
                      type: object
                      additionalProperties:
                        type: object
                        properties:
                          elements: *texts
                    instances:
                      type: object
                      additionalProperties:
                        type: object
                        properties:
                          elements:
                            type: array
                            items:
                              type: object
                              properties:
                                attributes: *texts
