//! The annotations by which Kueue, JobSet and LeaderWorkerSet ask for replicas to be packed.

use std::collections::BTreeMap;
use std::ops::Range;

use muster_model::LabelKey;
use muster_model::text::nearest;
use muster_model::yaml::{self, Field, Result};

use super::groups::Written;
use super::{at, integer_in};
use crate::{Kind, Pack, Squad};

const REQUIRED: &str = "kueue.x-k8s.io/podset-required-topology";
const PREFERRED: &str = "kueue.x-k8s.io/podset-preferred-topology";
const GROUP_NAME: &str = "kueue.x-k8s.io/podset-group-name";
const SLICE_REQUIRED: &str = "kueue.x-k8s.io/podset-slice-required-topology";
const SLICE_SIZE: &str = "kueue.x-k8s.io/podset-slice-size";
const SLICE_LAYERS: &str = "kueue.x-k8s.io/podset-slice-required-topology-constraints";
const MOST_LAYERS: usize = 3;
const EXCLUSIVE: [&str; 2] = [
    "alpha.jobset.sigs.k8s.io/exclusive-topology",
    "leaderworkerset.sigs.k8s.io/exclusive-topology",
];

fn annotation<'a>(owner: &Field<'a>, key: &str) -> Result<Option<Field<'a>>> {
    at(owner, "metadata.annotations")?.map_or(Ok(None), |all| all.get(key))
}

fn key_in(owner: &Field, key: &str) -> Result<Option<LabelKey>> {
    annotation(owner, key)?.map(|field| field.parse()).transpose()
}

fn kueue_pack(template: &Field) -> Result<Option<Pack>> {
    let known = [REQUIRED, PREFERRED, GROUP_NAME, SLICE_REQUIRED, SLICE_SIZE, SLICE_LAYERS];
    if let Some(all) = at(template, "metadata.annotations")? {
        for (key, field) in all.entries()?.filter(|(key, _)| key.contains("/pods")) {
            if let Some(meant) = nearest(key, known).filter(|meant| *meant != key) {
                return Err(field.error(format!("unknown annotation; did you mean {meant:?}?")));
            }
        }
    }
    match (key_in(template, REQUIRED)?, key_in(template, PREFERRED)?) {
        (Some(_), Some(_)) => Err(template.error(format!("has both {REQUIRED} and {PREFERRED}"))),
        (required, preferred) => {
            let is_required = required.is_some();
            Ok(required.or(preferred).map(|key| Pack::by(key, is_required)))
        }
    }
}

fn exclusive_pack(owners: &[Option<Field>]) -> Result<Option<Pack>> {
    for (owner, name) in
        owners.iter().flatten().flat_map(|owner| EXCLUSIVE.map(|name| (owner, name)))
    {
        if let Some(key) = key_in(owner, name)? {
            return Ok(Some(Pack { key, is_required: true, is_exclusive: true }));
        }
    }
    Ok(None)
}

/// `None` if nothing is to be packed.
pub(super) fn squad(object: &Field, kind: Kind, roles: &[Written]) -> Result<Option<Squad>> {
    let squads = match roles {
        [leader, worker] if kind == Kind::LeaderWorkerSet => of_groups(object, leader, worker)?,
        _ => of_roles(object, roles)?,
    };
    let whole = match <[_; 1]>::try_from(squads) {
        Ok([only]) => only,
        Err(squads) => Squad::around(squads, None),
    };
    Ok(Some(whole).filter(|whole| whole.pack.is_some() || !whole.inner.is_empty()))
}

/// Each group of a LeaderWorkerSet is packed on its own.
fn of_groups(object: &Field, leader: &Written, worker: &Written) -> Result<Vec<Squad>> {
    let [of_leader, of_workers] = [kueue_pack(&leader.template)?, kueue_pack(&worker.template)?];
    let is_one = annotation(&leader.template, GROUP_NAME)?.is_some()
        || leader.holder.get("leaderTemplate")?.is_none();
    let (exclusive, [groups, size]) = (exclusive_pack(&[Some(object.clone())])?, worker.count);
    let group = |number: u32| {
        let members = [(0, number..number + 1), (1, number * size..(number + 1) * size)];
        let inner = match is_one {
            true => vec![Squad::of(members.into(), of_workers.clone())],
            false => members
                .into_iter()
                .zip([&of_leader, &of_workers])
                .map(|(it, pack)| Squad::of(vec![it], pack.clone()))
                .collect(),
        };
        Squad::around(inner, exclusive.clone())
    };
    Ok((0..groups).map(group).collect())
}

/// The sizes of the slices and what each must share, the widest first.
fn slice_layers(template: &Field, usual_size: u32) -> Result<Vec<(u32, Pack)>> {
    let size = |field: Field| Ok(integer_in(&field, 1, i32::MAX)? as u32);
    if let Some(key) = key_in(template, SLICE_REQUIRED)? {
        return Ok(vec![(
            annotation(template, SLICE_SIZE)?.map_or(Ok(usual_size), size)?,
            Pack::by(key, true),
        )]);
    }
    let Some(field) = annotation(template, SLICE_LAYERS)? else { return Ok(Vec::new()) };
    let layer = |it: Field| {
        Ok((size(it.require("size")?)?, Pack::by(it.require("topology")?.parse()?, true)))
    };
    let read = || {
        yaml::parse(field.text()?)?
            .first()
            .map_or(Ok(Vec::new()), |it| it.root().items()?.map(layer).collect())
    };
    match read() {
        Ok(layers) if layers.len() > MOST_LAYERS => {
            Err(field.error(format!("has over {MOST_LAYERS} layers")))
        }
        layers => layers.map_err(|error: yaml::Error| {
            field.error(format!("{}: {}", error.field, error.message))
        }),
    }
}

fn slices(role: usize, numbers: Range<u32>, layers: &[(u32, Pack)]) -> Vec<Squad> {
    let Some(((size, pack), narrower)) = layers.split_first() else {
        return vec![Squad::of(vec![(role, numbers)], None)];
    };
    let slice = |first: u32| {
        Squad::around(
            slices(role, first..numbers.end.min(first + size), narrower),
            Some(pack.clone()),
        )
    };
    numbers.clone().step_by((*size).max(1) as usize).map(slice).collect()
}

fn of_roles(object: &Field, roles: &[Written]) -> Result<Vec<Squad>> {
    let (mut squads, mut named) = (Vec::<Squad>::new(), BTreeMap::new());
    for (role, Written { template, count: [sets, size], holder, .. }) in roles.iter().enumerate() {
        let total = sets * size;
        let exclusive = exclusive_pack(&[holder.get("template")?, Some(object.clone())])?;
        let mut layers = slice_layers(template, *size)?;
        layers.extend(exclusive.filter(|_| layers.is_empty()).map(|pack| (*size, pack)));
        let inner = slices(role, 0..total, &layers);
        let (pack, name) = (kueue_pack(template)?, annotation(template, GROUP_NAME)?);
        match name
            .map(|name| name.text())
            .transpose()?
            .map(|name| *named.entry(name).or_insert(squads.len()))
        {
            Some(first) if first < squads.len() => {
                let earlier = std::mem::take(&mut squads[first]);
                let others = if earlier.inner.is_empty() {
                    vec![Squad::of(earlier.members, None)]
                } else {
                    earlier.inner
                };
                squads[first] = Squad::around([others, inner].concat(), earlier.pack.or(pack));
            }
            // Beside each other, so that exclusive ones of all roles keep apart.
            None if pack.is_none() => squads.extend(inner),
            _ => squads.push(Squad::around(inner, pack)),
        }
    }
    Ok(squads)
}
