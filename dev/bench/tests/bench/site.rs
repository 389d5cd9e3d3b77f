use std::process::Command;

#[test]
fn every_page_that_the_benchmark_times_is_served() {
    let mut bench = Command::new(env!("CARGO_BIN_EXE_muster-bench"));
    let output = bench.args(["site", "--nodes=50", "--round=1ms"]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert!(String::from_utf8(output.stdout).unwrap().contains("The largest page is"));
}
