# Needs rbac.yaml, and the ConfigMap and Secret of docs/kubernetes.md. Set the image to where you
# pushed it.
---
# GKE admits a critical pod outside kube-system only under a quota for its class.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: muster-kube
  namespace: muster
spec:
  hard: {pods: 1M}
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [system-cluster-critical]}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: muster-kube
  namespace: muster
spec:
  # Nodes keep what they have while it is away, so one is enough.
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels:
      app.kubernetes.io/name: muster-kube
  template:
    metadata:
      labels:
        app.kubernetes.io/name: muster-kube
    spec:
      serviceAccountName: muster-kube
      enableServiceLinks: false
      priorityClassName: system-cluster-critical
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - key: node-role.kubernetes.io/control-plane
          effect: NoSchedule
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: muster-kube
          image: muster:0.2.0
          args: [sync]
          envFrom:
            - configMapRef:
                name: muster-kube
          env:
            - name: MUSTER_TOKEN_FILE
              value: /etc/muster/token
            - name: MUSTER_KUBE_METRICS
              value: 0.0.0.0:7449
          ports:
            - name: metrics
              containerPort: 7449
          livenessProbe:
            httpGet: {path: /livez, port: metrics}
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 10
          resources:
            requests: {cpu: 20m, memory: 64Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: token
              mountPath: /etc/muster
              readOnly: true
      volumes:
        - name: token
          secret:
            secretName: muster-kube
            defaultMode: 0440
