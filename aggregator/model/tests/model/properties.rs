use muster_model::{Edit, Quantity, Selector, Taint, yaml};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const KEY: &str = "([a-z]{1,5}\\.io/)?[a-zA-Z0-9]([-_.a-z]{0,5}[a-z0-9])?";

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn quantities_print_exactly(text in "-?[0-9]{1,25}(\\.[0-9]{0,25})?([KMGTPE]i|[numkMGTPE]|e-?[0-9]{1,3})?") {
        let quantity: Quantity = text.parse().unwrap();
        prop_assert_eq!(quantity.to_string().parse(), Ok(quantity));
    }

    #[test]
    fn binary_suffixes_multiply(count in 0i64..1 << 30) {
        prop_assert_eq!(format!("{count}Gi").parse::<Quantity>().unwrap().units(), count << 30);
    }

    #[test]
    fn selectors_print_as_they_parse(
        parts in prop::collection::vec((KEY, "|=[a-z]{0,3}|!=[a-z]|[<>]=?-?[1-9]| (not)?in \\(a,b\\)"), 1..5),
    ) {
        let text = parts.iter().map(|(key, test)| format!("{key}{test}")).collect::<Vec<_>>().join(",");
        prop_assert_eq!(text.parse::<Selector>().unwrap().to_string(), text);
    }

    #[test]
    fn taints_print_as_they_parse(key in KEY, rest in "(=[a-z]{1,4})?:(NoSchedule|NoExecute)") {
        let text = key + &rest;
        prop_assert_eq!(text.parse::<Taint>().unwrap().to_string(), text);
    }

    #[test]
    fn any_text_parses_or_is_refused_with_a_reason(text in "[-a-c0-9=!<>(),:./ eE&*\\[\\]{}\"\n\té]{0,24}") {
        let refusals = [
            text.parse::<Selector>().err().map(|error| error.why),
            text.parse::<Quantity>().err().map(|error| error.why),
            Edit::taint(&text).err().map(|error| error.why),
            yaml::parse(&text).err().map(|error| error.message),
        ];
        prop_assert!(refusals.iter().flatten().all(|why| !why.is_empty()));
    }
}
