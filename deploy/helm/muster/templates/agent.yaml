{{- $name := include "muster.name" . }}
{{- $agent := .Values.agent }}
{{- /* Muster labels a Node that has an NVIDIA GPU, and the second DaemonSet then takes it over. */}}
{{- range $part := ternary (list "agent" "agent-nvidia") (list "agent") $agent.nvml }}
{{- $opensGpus := eq $part "agent-nvidia" }}
{{- $hasDriver := and $opensGpus $agent.nvidiaRoot }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "muster.metadata" (list $ $part) | nindent 2 }}
spec:
  updateStrategy:
    rollingUpdate: {maxUnavailable: 10%}
  selector:
    matchLabels:
      {{- include "muster.selector" (list $ $part) | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "muster.selector" (list $ $part) | nindent 8 }}
      annotations:
        kubectl.kubernetes.io/default-container: agent
    spec:
      serviceAccountName: {{ $name }}-agent
      automountServiceAccountToken: false
      # The host's links, and the kernel's events, are in its network namespace. The agent listens on no port.
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- include "muster.pod" (list $ $agent) | nindent 6 }}
      {{- if $agent.nvml }}
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - {key: nvidia.com/gpu.present, operator: {{ ternary "In" "NotIn" $opensGpus }}, values: ["true"]}
      {{- end }}
      # Only root may read serials and memory modules.
      {{- $root := dict "runAsUser" 0 "runAsGroup" 0 "seccompProfile" (dict "type" "RuntimeDefault") }}
      securityContext: {{ merge (dict) $agent.podSecurityContext $root | toJson }}
      containers:
        - name: agent
          {{- include "muster.image" $ | nindent 10 }}
          command: [muster-agent, run]
          env:
            - name: MUSTER_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            {{- $own := dict "MUSTER_AGGREGATOR" (include "muster.server" $) "MUSTER_HOST_ROOT" "/host" }}
            {{- $_ := set $own "MUSTER_POD_CREDENTIALS" "/etc/muster/credentials" }}
            {{- $_ := set $own "MUSTER_STATE_DIR" "/var/lib/muster-agent" }}
            {{- if $hasDriver }}{{ $_ := set $own "MUSTER_NVIDIA_ROOT" "/driver" }}{{ end }}
            {{- include "muster.env" (merge (dict) $agent.env $own) | trim | nindent 12 }}
          resources: {{ toJson $agent.resources }}
          securityContext:
            {{- if $opensGpus }}
            privileged: true
            readOnlyRootFilesystem: true
            {{- else }}
            {{- include "muster.confined" $ | nindent 12 }}
            {{- end }}
          volumeMounts:
            - {name: credentials, mountPath: /etc/muster/credentials, readOnly: true}
            - {name: state, mountPath: /var/lib/muster-agent}
            - {name: sys, mountPath: /host/sys, readOnly: true}
            - {name: boot, mountPath: /host/boot, readOnly: true}
            - {name: lib, mountPath: /host/lib, readOnly: true}
            - {name: usr, mountPath: /host/usr, readOnly: true}
            - {name: os-release, mountPath: /host/etc/os-release, readOnly: true}
            - {name: features, mountPath: /host/etc/kubernetes/node-feature-discovery/features.d, readOnly: true}
            - {name: scratch, mountPath: /host/var/lib/kubelet, readOnly: true}
            - {name: handed-in, mountPath: /host/run, readOnly: true}
            {{- if $opensGpus }}
            - {name: nvidia, mountPath: /run/nvidia, readOnly: true, mountPropagation: HostToContainer}
            {{- end }}
            {{- if $hasDriver }}
            - {name: driver, mountPath: /driver, readOnly: true, mountPropagation: HostToContainer}
            {{- end }}
        {{- if $agent.checks }}
        - name: checks
          {{- include "muster.image" $ | nindent 10 }}
          command: [muster-agent, checks]
          env:
            {{- $own := dict "MUSTER_NVIDIA_ROOT" "/host,/driver" }}
            {{- include "muster.env" (merge (dict) $agent.env $own) | trim | nindent 12 }}
          resources: {{ toJson $agent.resources }}
          securityContext: {privileged: true, readOnlyRootFilesystem: true}
          volumeMounts:
            - {name: handed-in, mountPath: /run/muster-checks, subPath: muster-checks}
            {{- if $opensGpus }}
            - {name: usr, mountPath: /host/usr, readOnly: true}
            - {name: nvidia, mountPath: /run/nvidia, readOnly: true, mountPropagation: HostToContainer}
            {{- end }}
            {{- if $hasDriver }}
            - {name: driver, mountPath: /driver, readOnly: true, mountPropagation: HostToContainer}
            {{- end }}
        {{- end }}
        {{- if $agent.lldp }}
        - name: lldp
          {{- include "muster.image" $ | nindent 10 }}
          command: [muster-agent, lldp]
          resources: {{ toJson $agent.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL], add: [NET_RAW]}
          volumeMounts:
            - {name: handed-in, mountPath: /run/muster-lldp, subPath: muster-lldp}
        {{- end }}
      volumes:
        - name: credentials
          projected:
            sources:
              - serviceAccountToken: {path: token, audience: aggregator.muster.internal, expirationSeconds: 3600}
              - configMap: {name: {{ $name }}-ca, optional: true}
        # Each directory is one that every host has, or that even a read-only one lets be made.
        - {name: state, hostPath: {path: {{ quote $agent.stateDir }}, type: DirectoryOrCreate}}
        - {name: sys, hostPath: {path: /sys}}
        - {name: boot, hostPath: {path: /boot}}
        - {name: lib, hostPath: {path: /lib}}
        - {name: usr, hostPath: {path: /usr}}
        - {name: os-release, hostPath: {path: /etc/os-release}}
        - {name: features, hostPath: {path: /etc/kubernetes/node-feature-discovery/features.d, type: DirectoryOrCreate}}
        # It lies on the kubelet's file system, so it tells that one's size and shows no other pod's files.
        - {name: scratch, emptyDir: {}}
        # A reboot empties it, which ends the findings from the kernel's log.
        - {name: handed-in, emptyDir: {medium: Memory}}
        {{- if $opensGpus }}
        - {name: nvidia, hostPath: {path: /run/nvidia, type: DirectoryOrCreate}}
        {{- end }}
        {{- if $hasDriver }}
        - {name: driver, hostPath: {path: {{ quote $agent.nvidiaRoot }}, type: DirectoryOrCreate}}
        {{- end }}
{{- end }}
