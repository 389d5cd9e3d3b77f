//! Holds the search to one that tries every order of every device.

use fastrand::Rng;

use crate::*;

const SELECTORS: [&str; 5] = [
    "true",
    "device.attributes['d'].kind == 0",
    "device.attributes['d'].kind != 1",
    "device.attributes['d'].root == 1",
    "device.attributes['d'].rare > 0",
];

fn random_shelf(random: &mut Rng) -> Shelf {
    let device = |number: usize| {
        let mut traits = Traits::of_driver("d".into());
        traits.set("kind", Attribute::Int(random.i64(0..3)));
        traits.set("root", Attribute::Int(random.i64(0..2)));
        if random.u8(..8) > 0 {
            traits.set("rare", Attribute::Int(random.i64(0..2)));
        }
        Device { name: number.to_string().into(), traits, ..Device::default() }
    };
    let layout = Layout { devices: (0..7).map(device).collect(), ..Layout::default() }.shared();
    Shelf { layout, marks: Vec::new(), pools: vec!["p".into()] }
}

fn random_claim(random: &mut Rng) -> ClaimSpec {
    let mut spec = ClaimSpec::default();
    for request in 0..random.usize(1..3) {
        let alternatives = (0..random.usize(1..3)).map(|number| Alternative {
            name: format!("r{request}/{number}").into(),
            class: "any".into(),
            selectors: vec![Expression::compile(random.choice(SELECTORS).unwrap()).unwrap()],
            count: Some(random.u32(1..3)),
            is_admin: random.u8(..10) == 0,
        });
        let alternatives = alternatives.collect();
        spec.requests.push(Request { name: format!("r{request}").into(), alternatives });
    }
    for _ in 0..random.usize(..3) {
        let attribute = random.choice(["d/root", "d/kind", "d/rare"]).unwrap().into();
        let requests = ["r0", "r1", "r0/1"].into_iter().filter(|_| random.bool()).map(Into::into);
        spec.constraints.push(MatchAttribute { attribute, requests: requests.collect() });
    }
    spec
}

/// `Err` if a selector fails on a device that is tried.
fn try_all(
    (wish, devices, held): (&Wish, &[Device], &DeviceSet),
    (request, current): (usize, Option<(usize, u32)>),
    picks: &mut Picks,
) -> Result<bool, ()> {
    let all = (wish, devices, held);
    let Some(step) = wish.requests.get(request) else { return Ok(true) };
    let Some((choice, left)) = current else {
        for choice in step.choices.clone() {
            let count = wish.choices[choice].alternative.count.unwrap();
            if try_all(all, (request, Some((choice, count))), picks)? {
                return Ok(true);
            }
        }
        return Ok(false);
    };
    if left == 0 {
        return try_all(all, (request + 1, None), picks);
    }
    let wanted = &wish.choices[choice];
    for (place, device) in devices.iter().enumerate() {
        let mut same = picks.iter().filter(|pick| usize::from(pick.device) == place);
        let is_taken = match wanted.alternative.is_admin {
            true => same.any(|pick| wish.choices[usize::from(pick.choice)].claim == wanted.claim),
            false => same.next().is_some() || held.contains(place),
        };
        let selector = &wanted.alternative.selectors[0];
        if is_taken || !selector.test(&device.traits, &mut 1000).map_err(drop)? {
            continue;
        }
        let agrees = |constraint: &usize| {
            let value =
                |place: usize| devices[place].traits.attribute(wish.constraints[*constraint].0);
            let bears =
                |it: &&Pick| wish.choices[usize::from(it.choice)].constraints.contains(constraint);
            let mut others = picks.iter().filter(bears);
            value(place).is_some() && others.all(|pick| value(pick.device.into()) == value(place))
        };
        if wanted.constraints.iter().all(agrees) {
            picks.push(Pick { choice: choice as u16, device: place as u16 });
            if try_all(all, (request, Some((choice, left - 1))), picks)? {
                return Ok(true);
            }
            picks.pop();
        }
    }
    Ok(false)
}

#[test]
fn it_finds_the_first_allocation_or_error_that_trying_everything_does() {
    let (mut random, mut outcomes) = (Rng::with_seed(3), [0; 3]);
    for case in 0..1500 {
        let (shelf, mut held) = (random_shelf(&mut random), DeviceSet::default());
        (0..random.usize(..3)).for_each(|_| held.insert(random.usize(..7)));
        let claims: Vec<_> = (0..random.usize(1..3)).map(|_| random_claim(&mut random)).collect();
        let mut wish = Wish::default();
        claims.iter().for_each(|spec| wish.add("c".into(), spec, |_| Some(&[])).unwrap());

        let (mut picks, work) = (Picks::new(), &mut usize::MAX.clone());
        let expected = try_all((&wish, &shelf.layout.devices, &held), (0, None), &mut picks);
        match (expected, Matches::new(&wish, &[&shelf], work).search(&wish, &held, work)) {
            (Ok(true), Ok(found)) if found == picks => outcomes[0] += 1,
            (Ok(false), Err(Stop::NoFit)) => outcomes[1] += 1,
            (Err(()), Err(Stop::Fault(_))) => outcomes[2] += 1,
            (expected, found) => panic!("case {case}: {found:?}, not {expected:?} {picks:?}"),
        }
    }
    assert!(outcomes.iter().all(|count| *count > 100), "{outcomes:?}");
}

#[test]
fn a_refusal_among_many_like_devices_takes_few_steps() {
    let device = |number: i64| {
        let mut traits = Traits::of_driver("d".into());
        traits.set("root", Attribute::Int(number / 25));
        Device { traits, ..Device::default() }
    };
    let layout = Layout { devices: (0..100).map(device).collect(), ..Layout::default() }.shared();
    let shelf = Shelf { layout, marks: Vec::new(), pools: Vec::new() };
    let (name, class) = ("r".into(), "any".into());
    let six = Alternative { name, class, selectors: Vec::new(), count: Some(6), is_admin: false };
    let spec = ClaimSpec {
        requests: vec![Request { name: "r".into(), alternatives: vec![six] }],
        constraints: vec![MatchAttribute { attribute: "d/root".into(), requests: Vec::new() }],
    };
    for (claims, expected) in [(16, Ok(96)), (17, Err(Stop::NoFit))] {
        let (mut wish, work) = (Wish::default(), &mut 1_000_000);
        (0..claims).for_each(|_| wish.add("c".into(), &spec, |_| Some(&[])).unwrap());
        let found = Matches::new(&wish, &[&shelf], work).search(&wish, &DeviceSet::default(), work);
        assert_eq!(found.map(|picks| picks.len()), expected);
    }
}
