apiVersion: 1
providers:
  - name: Muster
    folder: Muster
    type: file
    options:
      path: /var/lib/grafana/dashboards/muster
