apiVersion: apps/v1
kind: Deployment
metadata: {name: storefront}
spec:
  replicas: 9
  selector: {matchLabels: {app: storefront}}
  template:
    metadata: {labels: {app: storefront}}
    spec:
      nodeSelector: {pool: kube}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: DoNotSchedule
          labelSelector: {matchLabels: {app: storefront}}
      tolerations:
        - {key: feature.node.kubernetes.io/gpu, operator: Exists}
      containers:
        - {name: server, image: storefront, resources: {requests: {cpu: 4, memory: 8Gi}}}
---
apiVersion: v1
kind: Pod
metadata: {name: transcode}
spec:
  nodeSelector: {kubernetes.io/hostname: kube04}
  tolerations:
    - {key: feature.node.kubernetes.io/gpu, operator: Exists}
  containers:
    - {name: encoder, image: encoder, resources: {limits: {cpu: 8, nvidia.com/gpu: 2}}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: pretrain, namespace: ml}
spec:
  parallelism: 4
  template:
    spec:
      restartPolicy: Never
      nodeSelector: {nvidia.com/gpu.family: hopper}
      tolerations:
        - {key: feature.node.kubernetes.io/gpu, operator: Exists}
      containers:
        - {name: trainer, image: trainer, resources: {limits: {cpu: 256, memory: 1Ti, nvidia.com/gpu: 8}}}
---
apiVersion: v1
kind: Pod
metadata: {name: warehouse}
spec:
  nodeSelector: {kubernetes.io/hostname: epyc}
  containers:
    - {name: database, image: postgres, resources: {requests: {cpu: 48, memory: 192Gi}}}
