//! Which of Muster's nodes a Node is, when one side has `kube04` and the other `kube04.example.com`.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Included};

use muster_model::ArcStr;

type Named<T> = BTreeMap<ArcStr, T>;

/// The same name; or else its other form, if neither of the two could be anything else.
pub fn counterpart<'a, A, B>(name: &str, own: &Named<A>, others: &'a Named<B>) -> Option<&'a B> {
    others.get(name).or_else(|| {
        let candidate = only(other_forms(name, others).filter(|it| !own.contains_key(*it)))?;
        only(other_forms(candidate, own).filter(|it| !others.contains_key(*it)))?;
        others.get(candidate)
    })
}

/// The names in `own` whose counterpart can change when `name` comes or goes on either side.
pub fn affected<'a, A, B>(name: &str, own: &'a Named<A>, others: &Named<B>) -> Vec<&'a ArcStr> {
    let short = name.split_once('.').map_or(name, |(short, _)| short);
    let mut names = Vec::from_iter([name, short].into_iter().filter_map(|it| key(it, own)));
    if short == name || own.contains_key(short) || others.contains_key(short) {
        names.extend(other_forms(short, own));
    }
    names
}

fn other_forms<'a, T>(
    name: &str,
    all: &'a Named<T>,
) -> impl Iterator<Item = &'a ArcStr> + use<'a, T> {
    let short = name.split_once('.').and_then(|(short, _)| key(short, all));
    // `/` is the character after `.`.
    let (first, end) = (format!("{name}."), format!("{name}/"));
    let range = (Included(first.as_str()), Excluded(end.as_str()));
    let qualified = (!name.contains('.')).then(|| all.range::<str, _>(range));
    short.into_iter().chain(qualified.into_iter().flatten().map(|(name, _)| name))
}

fn key<'a, T>(name: &str, all: &'a Named<T>) -> Option<&'a ArcStr> {
    all.get_key_value(name).map(|(name, _)| name)
}

fn only<T>(mut items: impl Iterator<Item = T>) -> Option<T> {
    items.next().filter(|_| items.next().is_none())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn named(names: &'static str) -> Named<&'static str> {
        names.split(' ').map(|name| (name.into(), name)).collect()
    }

    #[test]
    fn a_short_name_matches_only_where_there_is_no_doubt() {
        for (nodes, muster, expected) in [
            ("a", "a a.x", Some("a")),
            ("a", "a.x a-b ab.x", Some("a.x")),
            ("a.x", "a", Some("a")),
            ("a a.y", "a.x a.y", Some("a.x")),
            ("a.x", "a.y", None),
            ("a.x", "a.x.y", None),
            ("a", "a.x a.y", None),
            ("a.x a.y", "a", None),
            ("a.x a", "a", None),
            ("10.0.0.1", "10.0.0.2", None),
        ] {
            let first = nodes.split(' ').next().unwrap();
            let found = counterpart(first, &named(nodes), &named(muster)).copied();
            assert_eq!(found, expected, "{nodes} / {muster}");
        }
    }
}
