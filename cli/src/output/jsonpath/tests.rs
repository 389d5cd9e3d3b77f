use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::Template;

fn list() -> Value {
    json!({"items": [
        {"name": "a", "labels": {"x.io/size": "Large"}, "bytes": "2048", "taints": [{"key": "k"}]},
        {"name": "b", "labels": {}, "bytes": "512", "up": true},
        {"name": "c", "labels": {"x.io/size": "Small"}, "bytes": "64", "up": false},
    ]})
}

fn render(template: &str) -> anyhow::Result<String> {
    template.parse::<Template>()?.render(&list())
}

#[test]
fn templates_print_what_kubectl_would() {
    for (template, expected) in [
        ("{.items[*].name}", "a b c"),
        ("first={ $.items[0].name }, last={.items[-1].name}", "first=a, last=c"),
        ("{.items[1:].name}|{.items[::2].name}|{.items[2,0].name}", "b c|a c|c a"),
        (r"{.items[*].labels.x\.io/size}", "Large Small"),
        (r"{.items[0].labels['x\.io/size']}", "Large"),
        ("{.items[0].labels}", r#"{"x.io/size":"Large"}"#),
        ("{.items[0]['name','bytes']}", "a 2048"),
        ("{..key}{.absent.deeper}", "k"),
        (
            r#"{range .items[*]}{.name}{"\t"}{range .taints[*]}{.key}{end}{'\n'}{end}"#,
            "a\tk\nb\t\nc\t\n",
        ),
        (r#"{.items[?(@.labels.x\.io/size=="Small")].name}"#, "c"),
        ("{.items[?(@.name != 'a')].name}", "b c"),
        ("{.items[?(@.up==true)].name}{.items[?(@.taints)].name}", "ba"),
        ("{.items[?(@.bytes>=512)].name}", "a b"),
    ] {
        assert_eq!(render(template).unwrap(), expected, "{template}");
    }
}

#[test]
fn mistakes_are_named() {
    for (template, expected) in [
        ("{.items", "} is missing"),
        ("{items}", "starts with a dot"),
        ("{end}", "has no {range}"),
        ("{.items[7]}", "outside a list of 3"),
        ("{.items[::0]}", "no index"),
        ("{.items[?(@.up=='x')]}", "cannot compare"),
        (&"{range .}".repeat(1000), "nested"),
    ] {
        let error = render(template).unwrap_err().to_string();
        assert!(error.contains(expected), "{template}: {error}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn discarding_unread_fields_never_changes_the_output(
        template in r"\{(range )?(\.items|\.|\.\*)(\[\*\]|\[0\]|\.\*|\.name|\.labels|\.\.key|\[\?\(@\.up\)\]|\[\?\(@\.\*\)\]|\['up','name'\]){0,3}\}(\{\.name\}|\{@\}|\{\.\*\})?"
    ) {
        if let Ok(template) = template.parse::<Template>() {
            let mut trimmed = list();
            let items = trimmed["items"].as_array_mut().unwrap();
            items.iter_mut().for_each(|item| template.discard_unread(item));
            prop_assert_eq!(template.render(&trimmed).ok(), template.render(&list()).ok());
        }
    }

    #[test]
    fn no_template_panics(template in r#"[{}\[\]().*?@'"\\:,=<é01a -]{0,24}"#) {
        let _ = render(&format!("{{.items{template}}}"));
    }
}
