{{- $critical := list }}
{{- range list .Values.agent .Values.aggregator .Values.bridge }}
{{- if hasPrefix "system-" .priorityClassName }}{{ $critical = append $critical .priorityClassName }}{{ end }}
{{- end }}
{{- if and $critical (ne .Release.Namespace "kube-system") }}
# GKE admits a critical pod outside kube-system only under a quota for its class.
apiVersion: v1
kind: ResourceQuota
metadata:
  {{- include "muster.metadata" (list . "critical") | nindent 2 }}
spec:
  hard: {pods: 1M}
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: {{ uniq $critical | toJson }}}
{{- end }}
