# Alert rules for aggregators scraped under job="muster". Every aggregator reports the whole fleet,
# so fleet-wide alerts take the maximum.
groups:
  - name: muster
    rules:
      - alert: MusterAggregatorDown
        expr: up{job="muster"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer. See journalctl -u muster-aggregator."
      - alert: MusterBehindDatabase
        expr: muster_log_lag_seconds > 30
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} answers from memory and refuses writes. Check Postgres."
      - alert: MusterMassSilence
        expr: max(muster_mass_silence) == 1
        labels: {severity: critical}
        annotations:
          summary: Most of the fleet is silent, so nobody is being tainted. Check the network.
      - alert: MusterNodesUnreachable
        expr: max(muster_troubled_nodes{trouble="unreachable_without_hold"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} nodes are unreachable. See muster get nodes."
      - alert: MusterTaintsHeld
        expr: max(muster_troubled_nodes{trouble="held_taint"}) > 0
        labels: {severity: critical}
        annotations:
          summary: "The breaker holds the taints of {{ $value }} nodes. See muster get alarms."
      - alert: MusterCriticalFindings
        expr: max(muster_troubled_nodes{trouble="critical_finding"}) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} nodes have a critical finding. See muster get findings."
      - alert: MusterWarningFindings
        expr: max(muster_troubled_nodes{trouble="warning_finding"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} nodes have a warning. See muster get findings."
      - alert: MusterHardwareLost
        expr: max(muster_troubled_nodes{trouble="drift"}) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} nodes have lost hardware. See muster get drift."
      - alert: MusterGpusUnhealthy
        expr: max(muster_troubled_nodes{trouble="unhealthy_gpu"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} nodes have a GPU that cannot take work. See muster.gpus."
      - alert: MusterChecksUnknown
        expr: max(muster_troubled_nodes{trouble="unknown_check"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A check cannot run on {{ $value }} nodes. See muster get nodes."
      - alert: MusterViolations
        expr: max(muster_violations) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} replicas lack what they require. See muster get violations."
      - alert: MusterAlertsUndelivered
        expr: rate(muster_alertmanager_failures_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot tell an Alertmanager. See its log."
      - alert: MusterRuleErrors
        expr: max(muster_troubled_nodes{trouble="rule_error"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A rule fails on {{ $value }} nodes. See muster get rules."
      - alert: MusterNameConflict
        expr: max(muster_troubled_nodes{trouble="name_conflict"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Two machines claim one name. See muster.name_conflicts.
      - alert: MusterSlowCalls
        expr: >
          histogram_quantile(0.99, sum by (instance, method, le)
            (rate(muster_call_duration_seconds_bucket{method=~"ReportSections|Place|Bind"}[5m]))) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.method }} takes over a second on {{ $labels.instance }}."
      - alert: MusterWriteLockContended
        expr: rate(muster_write_lock_wait_seconds_sum[5m]) > 0.8
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} spends most of its time waiting to write."
      - alert: MusterCertificateExpiring
        expr: min by (certificate) (muster_certificate_expiry_timestamp_seconds) - time() < 7 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "A certificate ({{ $labels.certificate }}) expires within a week."
