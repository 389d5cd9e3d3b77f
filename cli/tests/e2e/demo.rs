//! `muster up --demo`.

use nix::sys::signal::Signal;

use crate::harness::{Background, Machine, Up, free_address, program};

#[test]
fn the_demo_has_a_past_and_something_for_each_command_to_find() {
    let up = Up::demo("");
    assert!(up.process.stdout().contains("Every machine is simulated"));
    assert_eq!(up.muster("get nodes -o name -l simulated!=true").ok(), "");
    for (command, phrases) in [
        (
            "history kube04 --since 12h",
            &["(9h ago)", "eno1 1000 -> 2500 Mb/s", "BIOS 2.14 -> 2.19", "replaced by"][..],
        ),
        ("get node kube04 --at 2d -o wide", &["2×NVIDIA L4", "1G"]),
        ("get drift", &["kube04", "hv21", "x4, down from x16", "1000 Mb/s, down from 10000"]),
        ("outliers -l pool=hypervisors", &["hv07", "2.09", "DIMM_B2 64 GiB DDR5", "39 of 40"]),
        ("outliers -l pool=training", &["gpu03", "narrow PCIe links", "HBM3 x4"]),
        ("cpu-baseline -l pool=hypervisors", &["hv41", "AVX512F"]),
        ("get pods", &["storefront-8", "pretrain-3", "warehouse"]),
        ("get violations", &["transcode"]),
        ("get rules", &["hardware-drift"]),
    ] {
        let output = up.muster(command).ok();
        assert!(phrases.iter().all(|phrase| output.contains(phrase)), "{command}:\n{output}");
    }
    assert!(!up.muster("history kube04 --since 12h").ok().contains("registered"));
}

#[test]
fn demo_and_real_data_never_meet() {
    let data = tempfile::tempdir().unwrap();
    let start = |flags: &str| Up::start(Up::command(data.path(), flags).env("MUSTER_NAME", "real"));
    start("").stop(Signal::SIGTERM).ok();

    let demo = start("--demo");
    let (machine, state) = (Machine::new(), tempfile::tempdir().unwrap());
    let mut agent =
        program("muster-agent", &format!("run --name real --aggregator {}", demo.server));
    agent.arg("--root").arg(machine.root()).arg("--state-dir").arg(state.path());
    Background::start(&mut agent).wait_for("takes no real machines");
    demo.muster("get node real").fails(1, &["not found"]);
    demo.muster("delete node kube04").ok();

    // Both at once, and both wanting the same port for their sites.
    let real = start(&format!("--no-agent --listen {}", free_address()));
    assert_eq!(real.muster("get nodes -o name").ok(), "real\n");
    demo.stop(Signal::SIGTERM).ok();
    let again = start(&format!("--demo --listen {}", free_address()));
    again.muster("get node kube04").ok();
    assert_ne!(again.site, real.site);
}
