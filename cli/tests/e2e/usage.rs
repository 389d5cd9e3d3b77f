//! What SQL says is there, is free and was used.

use muster_model::Quantity;

use crate::harness::{Fleet, Up};

#[test]
fn the_view_of_what_is_free_agrees_with_the_command() {
    let up = Up::demo("");
    up.muster("reserve node gpu01 nvidia.com/gpu=1 cpu=1500m memory=3Gi").ok();
    up.muster("cordon gpu02").ok();
    let answer = up.muster("get capacity --by simulated -o json").json();
    let gpus =
        up.sql("SELECT sum(free) FROM muster.node_resources WHERE resource LIKE '%/gpu'").ok();
    assert_eq!(gpus.trim(), answer["groups"][0]["freeGpus"].to_string());
    for resource in ["cpu", "memory"] {
        let sum =
            format!("SELECT sum(free) FROM muster.node_resources WHERE resource = '{resource}'");
        let free: Quantity =
            answer["groups"][0]["free"][resource].as_str().unwrap().parse().unwrap();
        assert_eq!(up.sql(&sum).ok().trim().parse(), Ok(free), "{resource}");
    }
}

#[test]
fn a_binding_has_a_period_for_each_of_its_sizes() {
    let fleet = Fleet::of(&["a"]);
    for cpu in [1, 2] {
        let pod = format!(
            "{{kind: Pod, metadata: {{name: web}}, spec: {{containers: [{{name: web, resources: {{requests: {{cpu: {cpu}}}}}}}]}}}}"
        );
        fleet.muster_with("bind -f -", &pod).ok();
    }
    let periods =
        "SELECT cpu_millis, valid_to IS NULL, valid_from = lag(valid_to) OVER (ORDER BY valid_from)
        FROM muster.binding_history ORDER BY valid_from";
    assert_eq!(fleet.sql(periods), "1000|f|\n2000|t|t");
    fleet.muster("delete pod web").ok();
    assert_eq!(fleet.sql(periods), "1000|f|\n2000|f|t");
}

#[test]
fn an_rdma_port_is_a_row() {
    let fleet = Fleet::start();
    let port = serde_json::json!({"device": "mlx5_0", "port": 1, "state": "ACTIVE", "rateMbps": 400_000, "firmware": "28.39"});
    fleet.register(["a"], &serde_json::json!({"network": {"infinibandPorts": [port]}}));
    assert_eq!(fleet.sql("TABLE muster.rdma_ports"), "a|mlx5_0|1|ACTIVE||400000||28.39");
}
