use muster_model::{Edit, LabelValue, Quantity, Selector, Taint, yaml};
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
    fn quantities_order_as_their_values_and_round_up(a in 0i64..1 << 40, b in 0i64..1 << 30) {
        let [millis, units] = [format!("{a}m"), format!("{b}")].map(|it| it.parse::<Quantity>().unwrap());
        prop_assert_eq!(millis.cmp(&units), a.cmp(&(b * 1000)));
        prop_assert_eq!(millis.units(), (a + 999) / 1000);
    }

    #[test]
    fn selectors_select_what_they_say_however_they_are_spaced(
        value in prop::option::of(0i64..4), bound in 0i64..4, gap in " {0,2}",
    ) {
        let label = value.map(|it| it.to_string().parse::<LabelValue>().unwrap());
        let holds = |test: fn(&i64, &i64) -> bool| value.is_some_and(|value| test(&value, &bound));
        for (test, expected) in [
            (format!("={gap}{bound}"), holds(i64::eq)),
            (format!("!={gap}{bound}"), !holds(i64::eq)),
            (format!(">{gap}{bound}"), holds(i64::gt)),
            (format!(">={gap}{bound}"), holds(i64::ge)),
            (format!("<{gap}{bound}"), holds(i64::lt)),
            (format!("<={gap}{bound}"), holds(i64::le)),
            (format!(" in{gap}(x,{gap}{bound})"), holds(i64::eq)),
            (format!(" notin{gap}({bound}{gap},x)"), !holds(i64::eq)),
        ] {
            let selector: Selector = format!("{gap}k{gap}{test}{gap}").parse().unwrap();
            prop_assert_eq!(selector.matches(|_| label.as_ref()), expected, "{}", test);
        }
    }

    #[test]
    fn a_pasted_character_is_refused_by_name(at in 0usize..4, odd in "[“”‘’–\u{200b}ａ]") {
        let damage = |text: &str| format!("{}{odd}{}", &text[..at], &text[at..]);
        let refusals = [
            damage("ab=cd,e").parse::<Selector>().unwrap_err(),
            damage("500Mi").parse::<Quantity>().unwrap_err(),
            damage("a=b:NoSchedule").parse::<Taint>().unwrap_err(),
        ];
        for refusal in refusals {
            prop_assert_eq!(refusal.to_string().matches("retype").count(), 1, "{}", refusal);
        }
    }

    #[test]
    fn taints_print_as_they_parse(key in KEY, rest in "(=[a-z]{1,4})?:(NoSchedule|NoExecute)") {
        let text = key + &rest;
        prop_assert_eq!(text.parse::<Taint>().unwrap().to_string(), text);
    }

    #[test]
    fn any_text_parses_or_is_refused_with_a_reason(text in "[-a-c0-9=!<>(),:./ eE&*\\[\\]{}\"\n\té\u{a0}“–]{0,24}") {
        let refusals = [
            text.parse::<Selector>().err().map(|error| error.why),
            text.parse::<Quantity>().err().map(|error| error.why),
            Edit::taint(&text).err().map(|error| error.why),
            yaml::parse(&text).err().map(|error| error.message),
        ];
        prop_assert!(refusals.iter().flatten().all(|why| !why.is_empty()));
    }
}
