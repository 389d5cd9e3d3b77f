use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;

fn some_entries() -> impl Strategy<Value = String> {
    let entry = "(label:(nfd/)?[abc]|annotation:[ab]|taint:[ab]:No(Schedule|Execute)|resource:nfd/[ab])=[12]";
    vec(entry, 0..8).prop_map(|entries| entries.join(" "))
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_node_ends_as_others_left_it_plus_what_muster_last_said(
        others in some_entries(),
        history in vec((some_entries(), any::<bool>()), 0..5),
        last in some_entries(),
    ) {
        let mut node = Stored::new("a", &others);
        for (wanted, to_disrupt) in history {
            let (before, consent) = (node.visible(), Consent { to_disrupt, ..Consent::FULL });
            node.carry_out(Task { consent, ..node.task(&wanted) }, &Policy::default());
            let is_kept = |subject| before[subject].keys().all(|key| node.visible()[subject].contains_key(key));
            prop_assert!(to_disrupt || Subject::LISTED.into_iter().all(is_kept));
        }
        node.sync(&last);
        prop_assert_eq!(node.visible(), entries(&format!("{last} {others}")));
        node.sync("");
        prop_assert_eq!(node.node().entries, entries(&others));
    }
}
