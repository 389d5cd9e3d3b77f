use muster_hardware::{ClassFacts, class_of, compare, cpu_baseline, outliers};
use muster_proto::v1::{GetCpuBaselineResponse, Identity, Inventory};

use crate::server::*;

type Step = fn(&mut Server);

fn class(server: &Server) -> Option<String> {
    let sections = server.encoded().0;
    let decoded = sections.iter().map(|it| Inventory::from_section(&it.kind, &it.data).unwrap());
    let facts: Vec<_> = decoded.filter_map(|section| ClassFacts::new(&section)).collect();
    let class = class_of(facts.iter());
    assert_eq!(class, class_of(ClassFacts::new(&server.0).iter()), "whole or in sections");
    class.map(|class| class.to_string())
}

#[test]
fn the_name_of_a_class_is_the_same_in_every_release() {
    assert_eq!(class(&Server::default()).unwrap(), "amd-32c-2gpu-90a55c4936");
}

#[test]
fn a_class_changes_only_with_the_build() {
    let passing: &[Step] = &[
        |s| s.set_link(0, None),
        |s| s.set_bios("3"),
        |s| s.0.kernel = None,
        |s| s.cpu().microcode = "0x2".into(),
        |s| s.cpu().flags.clear(),
        |s| s.cpu().threads = Some(32),
        |s| s.memory().total_bytes = Some(240 * GIB),
        |s| s.memory().total_bytes = Some(256 * GIB),
        |s| s.memory().modules.clear(),
        |s| s.ports().clear(),
        |s| s.disks().clear(),
        |s| s.functions().reverse(),
        |s| s.functions()[0].device_name = "renamed in the database".into(),
        |s| s.gpus()[0].product = "as the driver says".into(),
        |s| *s.identity() = Identity::default(),
    ];
    let lasting: &[Step] = &[
        |s| s.cpu().model_name = "EPYC 2".into(),
        |s| s.memory().total_bytes = Some(188 * GIB),
        |s| s.gpus()[0].device_id = "2335".into(),
        |s| drop(s.functions().remove(0)),
        |s| drop(s.system().dmi.insert("product_name".into(), "R2".into())),
    ];
    let usual = class(&Server::default());
    for (steps, is_same) in [(passing, true), (lasting, false)] {
        for (index, step) in steps.iter().enumerate() {
            assert_eq!(class(&Server::with(step)) == usual, is_same, "step {index}");
        }
    }
}

#[test]
fn there_is_no_class_until_its_probes_have_answered() {
    assert_eq!(class(&Server::with(|s| s.0.memory = None)), None);
    let mut server = Server::default();
    server.0.probes.get_or_insert_default().failures.insert("gpu".into(), "hung".into());
    assert_eq!(class(&server), class(&Server::default()), "the last good section stands");
    server.0.gpu = None;
    assert_eq!(class(&server), None);
}

#[test]
fn a_comparison_shows_only_what_differs() {
    let other = Server::with(|s| {
        s.set_bios("2.19");
        s.cpu().flags = ["AVX", "AVX2", "AVX512F"].map(String::from).into();
        s.memory().total_bytes = Some(251 * GIB - 4096);
        s.memory().modules.clear();
        s.gpus().pop();
        s.ports()[0].name = "eno1".into();
        s.set_serial("sda", "other");
    });
    let answer = compare(&Server::default().encoded().machine(), &other.encoded().machine());
    let lines: Vec<_> = answer
        .differences
        .iter()
        .map(|d| format!("{} {:?} {:?}", d.property, d.first, d.second))
        .collect();
    assert_eq!(
        lines,
        [
            r#"BIOS ["2.14"] ["2.19"]"#,
            r#"CPU flags ["SSE4"] ["AVX512F"]"#,
            r#"GPUs ["2 x H100"] ["1 x H100"]"#
        ]
    );
    assert_eq!(answer.unknown_properties, ["memory modules"]);
}

/// `count` servers named `n00` and so on, each as `adjust` leaves it.
fn fleet(count: u64, adjust: impl Fn(u64, &mut Server)) -> Vec<(String, Encoded)> {
    (0..count).map(|n| (format!("n{n:02}"), Server::with(|s| adjust(n, s)).encoded())).collect()
}

fn odd_ones(fleet: &[(String, Encoded)]) -> (Vec<String>, usize) {
    let result = outliers(fleet.iter().map(|(name, server)| (name.as_str(), server.machine())));
    let lines = result.found.iter().map(|it| {
        format!(
            "{} {} {:?} {:?} {}/{}",
            it.node, it.property, it.value, it.usual, it.usual_count, it.peer_count
        )
    });
    (lines.collect(), result.uncompared)
}

#[test]
fn the_one_in_forty_is_found() {
    let pool = fleet(40, |n, s| {
        s.memory().total_bytes = Some(251 * GIB + n * 4096);
        match n {
            7 => s.set_bios("2.09"),
            21 => {
                s.memory().modules.pop();
                s.memory().total_bytes = Some(188 * GIB);
            }
            30 => s.cpu().model_name = "EPYC 2".into(),
            33 => s.memory().modules.clear(),
            _ => {}
        }
    });
    let expected = [
        r#"n07 BIOS ["2.09"] ["2.14"] 38/39"#,
        r#"n21 memory ["188 GiB"] ["251 GiB"] 38/39"#,
        r#"n21 memory modules [] ["B2 64 GiB DDR5"] 37/38"#,
        r#"n30 CPU ["EPYC 2"] ["EPYC 1"] 39/40"#,
    ];
    assert_eq!(odd_ones(&pool), (expected.map(String::from).into(), 0));
}

#[test]
fn other_builds_and_upgrades_under_way_are_not_outliers() {
    let mixed = fleet(21, |n, s| {
        s.cpu().model_name = format!("EPYC {}", n / 10);
        s.set_bios(if n < 4 || n == 15 { "old" } else { "new" });
    });
    assert_eq!(odd_ones(&mixed), (vec![r#"n15 BIOS ["old"] ["new"] 9/10"#.into()], 1));
    assert_eq!(odd_ones(&fleet(2, |n, s| s.set_bios(&n.to_string()))), (vec![], 2));
}

fn baseline(source: Option<usize>) -> Option<GetCpuBaselineResponse> {
    let pool = fleet(7, |n, s| match n {
        0 => (s.cpu().flags, s.cpu().x86_64_level) = (vec!["AVX".into(), "SSE4".into()], Some(2)),
        1 => s.cpu().flags.push("AVX512F".into()),
        2 => s.cpu().vendor = "Intel".into(),
        3 => s.0.cpu = None,
        _ => {}
    });
    let source = source.map(|index| pool[index].1.machine());
    cpu_baseline(
        pool.iter().map(|(name, server)| (name.as_str(), server.machine())),
        source.as_ref(),
    )
}

fn shortfalls(answer: &GetCpuBaselineResponse) -> Vec<String> {
    answer
        .shortfalls
        .iter()
        .map(|it| format!("{} {:?}", it.nodes.join(" "), it.missing_flags))
        .collect()
}

#[test]
fn a_pool_is_held_back_by_its_oldest_cpu_and_its_odd_vendor() {
    let answer = baseline(None).unwrap();
    assert_eq!((answer.flags.join(" "), answer.x86_64_level), ("AVX SSE4".into(), Some(2)));
    assert_eq!(shortfalls(&answer), [r#"n00 ["AVX2"]"#, "n02 []"]);
    assert_eq!((answer.vendors.len(), answer.node_count), (2, 6));
    assert_eq!(answer.unknown_nodes, ["n03"]);
}

#[test]
fn a_destination_has_the_vendor_and_every_flag() {
    let answer = baseline(Some(4)).unwrap();
    assert_eq!(answer.compatible_nodes, ["n01", "n04", "n05", "n06"]);
    assert_eq!(shortfalls(&answer), [r#"n00 ["AVX2"]"#, "n02 []"]);
    assert_eq!(baseline(Some(1)).unwrap().compatible_nodes, ["n01"]);
    assert_eq!(baseline(Some(3)), None);
}

#[test]
fn a_card_that_waits_for_a_guest_has_no_narrow_link() {
    let narrow = |driver: &str| {
        let other = Server::with(|s| {
            (s.functions()[4].link_width, s.functions()[4].driver) = (Some(1), driver.into());
        });
        compare(&Server::default().encoded().machine(), &other.encoded().machine()).differences
    };
    assert_eq!(narrow("mpt3sas")[0].second, ["1 x HBA x1"]);
    assert_eq!(narrow("vfio-pci"), []);
}

#[test]
fn a_guest_can_leave_a_host_for_one_that_lacks_only_its_weakness_or_its_threads() {
    let pool = fleet(3, |n, s| match n {
        0 => s.cpu().flags = ["AVX", "AVXSLOW", "HTT", "IBSFFV", "SSE4"].map(String::from).into(),
        1 => s.cpu().flags = vec!["SSE4".into()],
        _ => {}
    });
    let machines = pool.iter().map(|(name, server)| (name.as_str(), server.machine()));
    let answer = cpu_baseline(machines, Some(&pool[0].1.machine())).unwrap();
    assert_eq!(answer.compatible_nodes, ["n00", "n02"]);
    assert_eq!(shortfalls(&answer), [r#"n01 ["AVX"]"#]);
}
