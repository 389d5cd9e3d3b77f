# The NodeFeatureRule kind, for `muster-kube sync --import-rules` on a cluster without NFD. Applied
# over NFD's definition, it keeps the objects. Muster checks the rules, so this schema lets Muster's
# additions through.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodefeaturerules.nfd.k8s-sigs.io
spec:
  group: nfd.k8s-sigs.io
  scope: Cluster
  names:
    kind: NodeFeatureRule
    plural: nodefeaturerules
    singular: nodefeaturerule
    shortNames: [nfr]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          description: Rules that give nodes labels, annotations, taints and resources.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [rules]
              properties:
                rules:
                  description: Run in order. Muster's docs/rules.md describes them.
                  type: array
                  items:
                    type: object
                    required: [name]
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      name:
                        type: string
