# Alert rules for muster-kube, scraped under job="muster-kube".
groups:
  - name: muster-kube
    rules:
      - alert: MusterKubeDisconnected
        expr: up{job="muster-kube"} == 0 or muster_kube_connected == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Nodes keep their labels, but get no new ones. See the log of muster-kube.
      - alert: MusterKubeHolding
        expr: muster_kube_nodes{state="held"} > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "A guard holds changes to {{ $value }} Nodes. See muster-kube sync --dry-run."
      - alert: MusterKubeWritesFail
        expr: muster_kube_nodes{state="failing"} > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} Nodes cannot be written. See the log of muster-kube."
      - alert: MusterKubeRulesNotImported
        expr: muster_kube_import_problems > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A NodeFeatureRule is not imported. See the log of muster-kube.
      - alert: MusterKubeFeaturesNotImported
        expr: muster_kube_feature_problems > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A vendor's NodeFeature is not imported, so its labels may be missing. See the log of muster-kube.
