//! Each list's CSV is what the command under it prints.

use crate::harness::{Up, eventually, peer, run};

#[test]
fn every_list_downloads_what_its_command_prints() {
    let Some(_) = peer("curl") else { return };
    let up = Up::demo("");
    up.muster_with("apply -f -", "kind: Node\napiVersion: v1\nmetadata: {name: due}").ok();
    let fetch = |path: &str| {
        let url = format!("{}{}", up.site, path.trim_start_matches('/'));
        run(peer("curl").unwrap().args(["-fsS", "--noproxy", "*", &url]), "").ok()
    };
    for path in [
        "problems",
        "problems?kind=HardwareDrift&severity=critical&selector=rack=r1",
        "findings",
        "drift",
        "lemons",
        "nodes",
        "nodes?selector=muster/gpu-count%3E0&status=Drift&name=kube",
        "nodes?link=2.5+Gb/s&at=10d",
        "nodes?rule=rule/gpu-dedicated",
        "nodes?disk=Flash+7450",
        "classes",
        "outliers?selector=pool=hypervisors",
        "compare?first=hv07&second=hv21",
        "awaited",
        "gpus",
        "disks?name=kube04&at=2d",
        "nics?selector=rack=r5",
        "dimms?name=hv21",
        "capacity",
        "capacity?by=pool,rack",
        "bindings?name=pretrain",
        "changes",
        "changes?about=hardware&text=bios&since=7d&until=2h",
        "changes?node=hv21&by=demo",
        "rules",
        "search?q=GPU-5d1c7e02",
    ] {
        let page = fetch(path);
        let (before, after) = page.split_once("\">Download CSV</a> <code>muster ").expect(path);
        let link = before.rsplit('"').next().unwrap().replace("&amp;", "&");
        let command = after.split('<').next().unwrap().replace("&gt;", ">");
        // An age may tick between the two.
        let mut tries = 0;
        eventually(path, || {
            let (download, printed) = (fetch(&link), up.muster(&command).ok());
            tries += 1;
            assert!(download.lines().count() > 1, "{path} is empty");
            assert!(download == printed || tries < 10, "{command}:\n{printed}\n{download}");
            download == printed
        });
    }
}

#[test]
fn the_command_refuses_the_future_too_and_names_what_it_found_none_of() {
    let fleet = crate::harness::Fleet::of(&["a"]);
    for what in ["nodes", "node a", "disks"] {
        fleet.muster(&format!("get {what} --at 2999-01-01")).fails(2, &["yet to come"]);
    }
    for kind in ["specs", "rules", "problems"] {
        let none = fleet.muster(&format!("get {kind}")).exits(0).stderr;
        assert_eq!(none, format!("No {kind} found.\n"));
    }
    fleet.muster("get nodes --having colour=red").fails(1, &["FIELD=VALUE"]);
    fleet.muster("get rules --having name=a").fails(2, &["--having narrows"]);
}
