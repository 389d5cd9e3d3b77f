//! An unknown or bad variable names itself.

use crate::harness::{program, run};

#[test]
fn an_unknown_or_bad_variable_names_itself() {
    for (name, arguments, variable) in [
        ("muster-aggregator", "--database-url postgres://", "MUSTER_GRACE"),
        ("muster-agent", "run", "MUSTER_INTERVAL"),
        ("muster", "up", "MUSTER_LISTEN"),
    ] {
        let mut command = program(name, arguments);
        command.env(variable, "soon").env("MUSTER_HEARTBEET", "1s").env("MUSTER_TOKEN", "known");
        let stderr = run(&mut command, "").exits(2).stderr;
        assert!(stderr.contains(&format!("{variable} has that value")), "{stderr}");
        assert!(stderr.contains("did you mean MUSTER_HEARTBEAT?"), "{stderr}");
        assert!(!stderr.contains("MUSTER_TOKEN"), "{stderr}");
        assert_eq!(stderr.contains("IP:PORT"), variable == "MUSTER_LISTEN", "{stderr}");
    }
}
