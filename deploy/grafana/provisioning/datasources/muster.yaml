# Grafana fills in the variables from its own environment.
apiVersion: 1
datasources:
  - name: Muster
    uid: muster
    type: postgres
    url: $FLEET_SQL_HOST
    user: dashboard
    jsonData:
      database: $FLEET_SQL_DATABASE
      sslmode: $FLEET_SQL_SSLMODE
      postgresVersion: 1400
      # The login may hold 30 connections.
      maxOpenConns: 10
      maxIdleConns: 2
      maxIdleConnsAuto: false
    secureJsonData:
      password: $FLEET_SQL_PASSWORD
