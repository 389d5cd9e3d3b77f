# Build it from deploy/kubernetes/Containerfile, and push it where the cluster can pull it.
image:
  repository: muster
  # The default is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Adds the labels that NVIDIA's GPU Operator waits for. Install that with nfd.enabled=false.
gpuOperator: false

worker:
  # NFD's worker configuration: a map, as in NFD's chart, or the text of nfd-worker.conf.
  config:

# The fleet's settings, as `muster settings` names them, such as {extra-label-namespaces: example.com}.
settings: {}

# Your own Postgres, in place of the bundled one. Give the URL or a Secret.
database:
  url: ""
  # A Secret whose key urlKey holds the URL.
  urlSecret: ""
  urlKey: uri
  # A Secret whose key ca.crt holds the CA of the database's certificate.
  caSecret: ""

# The bundled Postgres runs in the aggregator's pod, and listens on no port.
postgres:
  # Without a volume, a new pod starts with an empty database, which fills again by itself. History and
  # what you have set with `muster` are then lost.
  persistent: true
  # The default is the cluster's.
  storageClass: ""
  size: 10Gi
  resources:
    requests: {cpu: 50m, memory: 256Mi}

# On a cluster without IPv4, make this "[::]".
listenAddress: 0.0.0.0

aggregator:
  # More than one needs your own Postgres.
  replicas: 1
  serviceType: ClusterIP
  priorityClassName: system-cluster-critical
  # More variables from docs/settings.md, such as {MUSTER_ALERTMANAGER: "http://alertmanager:9093"}.
  env: {}
  resources:
    requests: {cpu: 50m, memory: 128Mi}
  nodeSelector: {}
  affinity: {}
  tolerations: &beside-the-control-plane
    - {key: node-role.kubernetes.io/control-plane, effect: NoSchedule, operator: Exists}
    - {key: CriticalAddonsOnly, operator: Exists}

bridge:
  # Take over what NFD has written. Stop NFD's master first.
  adoptNfd: false
  # Write the taints of NodeFeatureRules, as NFD's enableTaints does.
  enableTaints: false
  # Remove all of Muster's labels and taints from the Nodes on `helm uninstall`.
  pruneOnUninstall: false
  priorityClassName: system-cluster-critical
  env: {}
  resources:
    requests: {cpu: 20m, memory: 64Mi}
    limits: {memory: 512Mi}
  nodeSelector: {}
  affinity: {}
  tolerations: *beside-the-control-plane

agent:
  # A container can open a GPU only if it is privileged. With this, the agent is so on the Nodes that
  # have an NVIDIA GPU, and on no others.
  nvml: true
  # Where the host has NVIDIA's driver, if that is neither under /usr nor in GPU Operator's place.
  # On GKE it is /home/kubernetes/bin/nvidia.
  nvidiaRoot: ""
  # The health checks that need a privileged container.
  checks: false
  # Listen for switches' LLDP frames, which needs NET_RAW.
  lldp: false
  # The one directory of the host that the agent writes. It holds its key and what it remembers.
  stateDir: /var/lib/muster-pod
  priorityClassName: system-node-critical
  env: {}
  resources:
    requests: {cpu: 5m, memory: 16Mi}
    limits: {memory: 256Mi}
  podSecurityContext: {}
  nodeSelector: {}
  # A tainted machine needs its agent most.
  tolerations:
    - operator: Exists
