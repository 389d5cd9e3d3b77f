//! Claims on a cluster's own slices.

use muster_placement::manifest::{self, Object, read_cluster};
use muster_placement::{Answer, Bound, Index, Workload};
use serde_json::{Value, json};

use crate::{CONTEXT, place, racks, times, workload};

fn object(kind: &str, name: &str, spec: Value) -> String {
    format!(
        "---\n{}\n",
        json!({"apiVersion": "resource.k8s.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec})
    )
}

/// One node with the cards `d0` to `d3`, of 10 to 40 GiB. Odd ones share a root, and so do even ones.
fn fleet(claim_kind: &str, devices: Value) -> Index {
    let card = |n: u32| json!({"name": format!("d{n}"), "attributes": {"root": {"int": n % 2}}, "capacity": {"memory": {"value": format!("{}Gi", 10 * n + 10)}}});
    let slice = json!({"driver": "x.io", "nodeName": "a1", "pool": {"name": "p", "generation": 1, "resourceSliceCount": 1}, "devices": Vec::from_iter((0..4).map(card))});
    let spec = if claim_kind == "ResourceClaim" {
        json!({"devices": devices})
    } else {
        json!({"spec": {"devices": devices}})
    };
    let objects = [
        racks("a1:0 b1:0"),
        object("DeviceClass", "card", json!({})),
        object("ResourceSlice", "s", slice),
        object(claim_kind, "c", spec),
    ];
    read_cluster(&objects.concat()).unwrap()
}

fn pods(count: u32, claim_kind: &str) -> Workload {
    let field = claim_kind.replacen('R', "r", 1);
    times(
        count,
        workload(&format!(
            "spec: {{containers: [{{name: c}}], resourceClaims: [{{name: a, {field}Name: c}}]}}"
        )),
    )
}

fn cards(count: u32, selector: &str) -> Value {
    json!({"deviceClassName": "card", "count": count, "selectors": [{"cel": {"expression": selector}}]})
}

fn given(answer: &Answer) -> String {
    let seats = answer.seats.iter().map(|it| {
        Vec::from_iter(it.grants[0].devices.iter().map(|it| it.device.as_str())).join("+")
    });
    answer.message.clone().unwrap_or(Vec::from_iter(seats).join(" "))
}

const TEMPLATE: &str = "ResourceClaimTemplate";
const LARGE: &str = "device.capacity['x.io'].memory.compareTo(quantity('25Gi')) > 0";

#[test]
fn each_replica_gets_its_own_devices_by_selectors_and_constraints() {
    let ask = |count, devices| given(&place(&fleet(TEMPLATE, devices), &pods(count, TEMPLATE)));
    assert_eq!(ask(2, json!({"requests": [{"name": "r", "exactly": cards(1, LARGE)}]})), "d2 d3");
    let pair = json!({"requests": [{"name": "r", "exactly": cards(2, "true")}], "constraints": [{"matchAttribute": "x.io/root"}]});
    assert_eq!(ask(2, pair.clone()), "d0+d2 d1+d3");
    assert_eq!(ask(3, pair), "0/2 nodes are available: 2 cannot allocate all claims.");

    let [mut first, mut second] = [cards(2, LARGE), cards(1, "true")];
    (first["name"], second["name"]) = ("large".into(), "any".into());
    assert_eq!(
        ask(3, json!({"requests": [{"name": "r", "firstAvailable": [first, second]}]})),
        "d2+d3 d0 d1"
    );
    let error = ask(
        1,
        json!({"requests": [{"name": "r", "exactly": cards(1, "device.attributes['x.io'].colour == 'red'")}]}),
    );
    assert!(error.contains("no such key: colour"), "{error}");
}

#[test]
fn a_shared_claim_is_allocated_once_and_freed_with_its_last_pod() {
    let mut index =
        fleet("ResourceClaim", json!({"requests": [{"name": "r", "exactly": cards(3, "true")}]}));
    let both = index.resolve(&pods(2, "ResourceClaim")).unwrap().into_owned();
    let answer = place(&index, &both);
    assert_eq!(given(&answer), "d0+d1+d2 d0+d1+d2");
    let (bound, held) = (Bound::new(&both, &answer.seats), |index: &Index| {
        index.devices_of("a1").iter().filter(|it| it.is_held).count()
    });
    index.add_replicas(&bound, 0..2);
    index.remove_replicas(&bound, 0..1);
    assert_eq!((held(&index), given(&place(&index, &both))), (3, given(&answer)));
    index.remove_replicas(&bound, 1..2);
    assert_eq!(held(&index), 0);
}

#[test]
fn a_missing_claim_fits_nowhere_and_a_bad_selector_is_refused_with_its_place() {
    let answer = place(&read_cluster(&racks("a1:0")).unwrap(), &pods(1, TEMPLATE));
    assert_eq!(given(&answer), "could not find ResourceClaimTemplate \"default/c\"");
    let claim = object(
        "ResourceClaim",
        "c",
        json!({"devices": {"requests": [{"name": "r", "exactly": cards(1, "device.driver + 1")}]}}),
    );
    let Object::Refused { error, .. } = manifest::read(&claim, CONTEXT).unwrap().remove(0) else {
        panic!()
    };
    assert_eq!(error.field, "spec.devices.requests[0].exactly.selectors[0].cel.expression");
}
