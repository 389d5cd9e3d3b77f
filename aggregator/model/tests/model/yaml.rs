use muster_model::yaml::{Field, Result, parse};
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

/// Reads every value, as a reader that ignores nothing would.
fn read_all(field: &Field) -> Result<()> {
    if field.is_map() {
        field.entries()?.try_for_each(|(_, value)| read_all(&value))
    } else if field.is_list() {
        field.items()?.try_for_each(|item| read_all(&item))
    } else {
        if field.is_null() { Ok(()) } else { field.text().map(drop) }
    }
}

fn refusal(text: &str) -> Option<String> {
    let read = parse(text).and_then(|all| all.iter().try_for_each(|it| read_all(&it.root())));
    read.err().map(|error| error.to_string())
}

#[test]
fn damage_from_pasting_is_named_on_whichever_line_it_falls() {
    let clean = "spec:\n  name: \"a\"\n  terms:\n    - key: b\n      in: [\"c\", \"d, e\"]\n      \
        of:\n        - \"f\"\n  last: 1";
    for (good, bad, cause) in [
        ("  ", "\u{a0}\u{a0}", "non-breaking space"),
        ("  ", "\u{3000}", "non-breaking space"),
        (": ", ":\u{a0}", "non-breaking space"),
        ("- ", "-\u{a0}", "non-breaking space"),
        ("1", "1\u{a0}", "non-breaking space"),
        (": ", ": \u{200b}", "zero-width"),
        ("- ", "– ", "typographic dash"),
        ("\"", "“", "typographic quotes"),
        ("\"", "’", "typographic quotes"),
        ("a\"", "a”", "typographic quotes"),
        ("  name", "\tname", "a tab"),
        ("    - key", "- key", "indentation"),
        ("spec:", "```yaml\nspec:", "code fence"),
        ("spec:", "// today\nspec:", "a comment"),
        ("last: 1", "last: 1\nEOF\n", "shell command"),
    ] {
        let each_line = clean.lines().filter(|line| line.contains(good));
        let each_line = each_line.map(|line| clean.replace(line, &line.replace(good, bad)));
        for text in each_line.chain([clean.replace(good, bad)]) {
            let refusal = refusal(&text).unwrap_or_default();
            assert!(refusal.contains(cause), "{text:?} gave {refusal:?}");
        }
    }
}

#[test]
fn prose_and_quoted_text_may_hold_anything() {
    for value in ["“Fast” is 10\u{a0}G – or more", "it’s", "\"“a”\u{a0}\"", "|\n  “a”", "1 # “a”"]
    {
        assert_eq!(refusal(&format!("note: {value}")), None);
    }
    assert_eq!(documents("unread: “a”"), [json!({"unread": "“a”"})]);
}

#[test]
fn repeats_and_broken_lines_are_located() {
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
