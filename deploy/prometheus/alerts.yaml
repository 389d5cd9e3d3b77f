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
        expr: max(muster_nodes{state="unreachable"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} nodes are unreachable. See muster get nodes."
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
