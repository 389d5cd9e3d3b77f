use muster_model::yaml::parse;
use serde_json::{Value, json};

fn documents(text: &str) -> Vec<Value> {
    parse(text).unwrap().iter().map(|document| document.root().to_json()).collect()
}

fn error(text: &str) -> String {
    parse(text).unwrap_err().to_string()
}

#[test]
fn scalars_are_read_as_typed() {
    let expected = json!(["true", "0300", "14e4", "1.10", "0x10de", "no", null, "null"]);
    assert_eq!(documents("[true, 0300, 14e4, 1.10, 0x10de, no, ~, 'null']"), [expected]);
}

#[test]
fn saved_forms_give_the_same_documents() {
    let expected = [json!({"a": "1"}), json!({"b": "x\n"})];
    for text in [
        "a: 1\n---\nb: |\n  x\n",
        "\u{feff}---\r\n# none\r\n---\r\na: 1\r\n---\r\nb: |\r\n  x\r\n---\r\n",
        "{\"a\": 1}\n{\"b\": \"x\\n\"}\n",
        "{\n\t\"a\":\t1\n}\r\n\r\n{\"b\":\"x\\n\"}",
        "{\"a\": 1}\n---\nb: \"x\\n\"",
    ] {
        assert_eq!(documents(text), expected, "{text:?}");
    }
    assert_eq!(documents(r#"{"a": "\ud83d\ude00\/"}"#), [json!({"a": "😀/"})]);
}

#[test]
fn own_keys_beat_merged_ones() {
    let merged = &documents("base: &b {x: 1, y: 2}\nmore: {<<: *b, y: 3}")[0];
    assert_eq!(merged["more"], json!({"x": "1", "y": "3"}));
}

#[test]
fn errors_give_line_and_field() {
    let documents = parse("{\"a\": 1}\n{\"spec\":\n {\"ports\": [{\"prot\": 1}]}}").unwrap();
    let spec = documents[1].root().require("spec").unwrap();
    let error = spec.items_of("ports").unwrap()[0].allow_only(&["port"]).unwrap_err();
    assert_eq!(
        error.in_file("pod.json"),
        r#"pod.json:3:14: spec.ports[0].prot: unknown field; did you mean "port"?"#
    );
}

#[test]
fn damage_from_pasting_is_named() {
    assert!(error("a:\n\tb: 1\n").contains("tab"));
    assert!(error("a: “true”\n").contains("typographic quotes"));
    assert!(error("a: 1\na: 2\n").starts_with("2:1: duplicate key \"a\""));
    assert!(error("{\"a\":1}\n{\"a\":1}\n{\"a\":[1}\n").starts_with("3:"));
}

#[test]
fn bombs_are_refused() {
    let mut text = String::from("a0: &a0 [x, x, x, x, x, x, x, x]\n");
    for level in 1..12 {
        text += &format!("a{level}: &a{level} [{}]\n", format!("*a{},", level - 1).repeat(8));
    }
    assert!(error(&text).contains("aliases expand"));
    assert!(error(&("[".repeat(200) + &"]".repeat(200))).contains("nested more than"));
}

#[test]
fn json_may_hold_any_character() {
    let text: String =
        ('\0'..='\u{ff}').chain("\u{2028}\u{feff}\u{fffe}\u{ffff}😀".chars()).collect();
    let object = json!({"text": text});
    for json in [format!("{object}"), format!("{object:#}").replace('😀', "\\ud83d\\ude00")] {
        assert_eq!(documents(&json)[0], object);
    }
}
