//! Variables: each is documented, and an unknown or bad one names itself.

use crate::harness::{program, run};

#[test]
fn the_table_has_every_variable() {
    let table = include_str!("../../../docs/settings.md");
    let commands = [("muster-aggregator", ""), ("muster-agent", "run"), ("muster", "up")];
    for (name, subcommand) in commands {
        let help = run(&mut program(name, &format!("{subcommand} --help")), "").ok();
        let settings =
            help.split("[env: ").skip(1).filter_map(|rest| rest.split(['=', ']']).next());
        let settings: Vec<_> = settings.collect();
        assert!(settings.len() > 3, "{help}");
        for variable in settings {
            assert!(table.contains(&format!("`{variable}`")), "{variable} is not documented");
        }
    }
}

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
