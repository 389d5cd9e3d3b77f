{{- $name := include "muster.name" . }}
{{- $isBundled := include "muster.isBundled" . }}
{{- $database := .Values.database }}
{{- if and $isBundled (gt (int .Values.aggregator.replicas) 1) }}
{{- fail "several aggregators need one Postgres between them; set database.url or database.urlSecret" }}
{{- end }}
{{- if and $database.url $database.urlSecret }}
{{- fail "set only one of database.url and database.urlSecret" }}
{{- end -}}
apiVersion: v1
kind: Service
metadata:
  {{- include "muster.metadata" (list . "aggregator") | nindent 2 }}
spec:
  type: {{ .Values.aggregator.serviceType }}
  selector:
    {{- include "muster.selector" (list . "aggregator") | nindent 4 }}
  ports:
    - {name: api, port: 7447, targetPort: api, appProtocol: tls}
    - {name: site, port: 7480, targetPort: site, appProtocol: https}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "muster.metadata" (list . "files") | nindent 2 }}
data:
  {{- include "muster.files" . | nindent 2 }}
{{- if $database.url }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "muster.metadata" (list . "database") | nindent 2 }}
data:
  {{ $database.urlKey }}: {{ b64enc $database.url }}
{{- end }}
---
apiVersion: apps/v1
# A StatefulSet never runs two pods on one volume. A Deployment leaves a dead Node sooner.
kind: {{ if $isBundled }}StatefulSet{{ else }}Deployment{{ end }}
metadata:
  {{- include "muster.metadata" (list . "aggregator") | nindent 2 }}
spec:
  replicas: {{ .Values.aggregator.replicas }}
  {{- if $isBundled }}
  serviceName: {{ $name }}
  # Otherwise a pod that cannot start would also hold up the upgrade that mends it.
  podManagementPolicy: Parallel
  {{- end }}
  selector:
    matchLabels:
      {{- include "muster.selector" (list . "aggregator") | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "muster.selector" (list . "aggregator") | nindent 8 }}
      annotations:
        kubectl.kubernetes.io/default-container: aggregator
        muster/read-at-start: {{ print (include "muster.files" .) $database.url | sha256sum }}
    spec:
      serviceAccountName: {{ $name }}
      {{- include "muster.pod" (list . .Values.aggregator) | nindent 6 }}
      securityContext:
        {{- include "muster.unprivilegedUser" . | nindent 8 }}
      {{- if $isBundled }}
      initContainers:
        # It starts before the aggregator, runs beside it and stops after it.
        - name: postgres
          restartPolicy: Always
          {{- include "muster.image" . | nindent 10 }}
          command: [sh, -c, {{ .Files.Get "files/postgres.sh" | quote }}]
          env:
            - {name: PGDATA, value: /var/lib/muster/postgres}
            - {name: PGHOST, value: /run/postgresql}
            - {name: PGUSER, value: muster}
            - {name: PGDATABASE, value: postgres}
          startupProbe:
            exec: {command: [pg_isready]}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 1800
          resources: {{ toJson .Values.postgres.resources }}
          securityContext:
            {{- include "muster.confined" . | nindent 12 }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/muster}
            - {name: socket, mountPath: /run/postgresql}
      {{- end }}
      containers:
        - name: aggregator
          {{- include "muster.image" . | nindent 10 }}
          command: [muster-aggregator]
          args:
            - --kubernetes={{ $name }}
            - --apply=/etc/muster/files
            - --listen={{ .Values.listenAddress }}:7447
            - --metrics={{ .Values.listenAddress }}:7448
            - --http={{ .Values.listenAddress }}:7480
            {{- range $setting, $value := .Values.settings }}
            - {{ printf "--%s=%s" $setting (include "muster.text" $value) | quote }}
            {{- end }}
          env:
            - name: MUSTER_DATABASE_URL
              {{- if $isBundled }}
              value: postgres:///postgres?host=/run/postgresql&user=muster
              {{- else }}
              valueFrom:
                secretKeyRef:
                  name: {{ $database.urlSecret | default (printf "%s-database" $name) }}
                  key: {{ $database.urlKey }}
              {{- end }}
            {{- if $database.caSecret }}
            - {name: PGSSLROOTCERT, value: /etc/muster/database/ca.crt}
            {{- end }}
            {{- $names := dict "MUSTER_TLS_NAMES" (printf "%s.%s.svc" $name .Release.Namespace) }}
            {{- include "muster.env" (merge (dict) .Values.aggregator.env $names) | trim | nindent 12 }}
          ports:
            - {name: api, containerPort: 7447}
            - {name: metrics, containerPort: 7448}
            - {name: site, containerPort: 7480}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 3
            timeoutSeconds: 10
          resources: {{ toJson .Values.aggregator.resources }}
          securityContext:
            {{- include "muster.confined" . | nindent 12 }}
          volumeMounts:
            - {name: files, mountPath: /etc/muster/files, readOnly: true}
            {{- if $isBundled }}
            - {name: socket, mountPath: /run/postgresql}
            {{- else }}
            - {name: socket, mountPath: /tmp}
            {{- end }}
            {{- if $database.caSecret }}
            - {name: database-ca, mountPath: /etc/muster/database, readOnly: true}
            {{- end }}
      volumes:
        - {name: files, configMap: {name: {{ $name }}-files}}
        - {name: socket, emptyDir: {}}
        {{- with $database.caSecret }}
        - {name: database-ca, secret: {secretName: {{ . }}, items: [{key: ca.crt, path: ca.crt}]}}
        {{- end }}
        {{- if and $isBundled (not .Values.postgres.persistent) }}
        - {name: data, emptyDir: {}}
        {{- end }}
  {{- if and $isBundled .Values.postgres.persistent }}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.postgres.storageClass }}
        storageClassName: {{ . }}
        {{- end }}
        resources:
          requests: {storage: {{ .Values.postgres.size }}}
  {{- end }}
