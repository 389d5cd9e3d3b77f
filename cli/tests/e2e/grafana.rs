//! The dashboards in `deploy/grafana`.

use muster_bench::grafana::queries;

use crate::harness::Up;

const DATASOURCE: &str =
    include_str!("../../../deploy/grafana/provisioning/datasources/muster.yaml");

#[test]
fn every_panel_and_variable_has_rows_on_the_demo_for_the_read_only_login() {
    let (up, queries) = (Up::demo(""), queries("kube04").unwrap());
    for query in &queries {
        assert!(DATASOURCE.contains(&format!("uid: {}\n", query.datasource)), "{}", query.title);
        let columns =
            if query.is_time_series { "time::timestamptz, metric, value + 0" } else { "*" };
        let rows = up.sql(&format!("SELECT {columns} FROM ({}) AS panel", query.sql)).ok();
        assert_ne!(rows.trim(), "", "{}", query.title);
    }

    let speeds =
        queries.iter().find(|it| it.title == "History: Nodes by the value of $label").unwrap();
    let counts =
        up.sql(&format!("SELECT value FROM ({}) AS panel WHERE metric = '2500'", speeds.sql));
    let mut counts: Vec<_> = counts.ok().lines().map(String::from).collect();
    counts.dedup();
    assert_eq!(counts, ["0", "2", "3", "5", "7", "8"]);
}
