use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use crate::fixture::*;

fn rule(template: &str) -> String {
    let terms = json!([
        {"feature": "network.device", "matchExpressions": {}},
        {"feature": "cpu.model", "matchExpressions": ["vendor_id", "family"]},
    ]);
    json!({"name": "r", "varsTemplate": template, "matchFeatures": terms}).to_string()
}

/// What the template prints, or its error. A failure carries the text out, whatever it holds.
fn expand(template: &str) -> String {
    let copy = r#"{name: copy, labelsTemplate: '{{ fail (first .rule.matched).Value }}',
        matchFeatures: [{feature: rule.matched, matchExpressions: [out]}]}"#;
    let derived = run(&format!("{}, {copy}", rule(&format!("out={template}"))));
    let message = &derived.problems[0].message;
    message.strip_prefix("labelsTemplate: line 1: fail: ").unwrap_or(message).into()
}

fn rows(table: &str) -> impl Iterator<Item = (&str, &str)> {
    table.trim().lines().map(|row| row.trim().split_once(" => ").unwrap())
}

#[test]
fn the_language_is_gos() {
    let table = r#"
        {{ range $i, $d := .network.device }}{{ $i }}{{ $d.name }}{{ end }} => 0eth01eth1
        {{ range $k, $_ := index .network.device 0 }}{{ $k }},{{ end }} => name,operstate,speed,sriov_numvfs,sriov_totalvfs,
        {{ .cpu.model }} => [map[Name:family Value:25] map[Name:vendor_id Value:AMD]]
        a {{- /* c */ -}} b {{- 1 -}} c {{-3}} => ab1c -3
        {{ $n := 1 }}{{ if true }}{{ $n = 2 }}{{ $n := 3 }}{{ end }}{{ $n }} => 2
        {{ if 0 }}a{{ else if "" }}b{{ else }}c{{ end }}{{ with 0 }}a{{ else with 7 }}{{ . }}{{ end }} => c7
        {{ range 9 }}{{ if eq . 1 2 }}{{ continue }}{{ else if gt . 3 }}{{ break }}{{ end }}{{ . }}{{ end }} => 03
        {{ define "t" }}<{{ . }}>{{ end }}{{ template "t" 1 }}{{ block "b" 2 }}{{ $ }}{{ end }} => <1>2
        {{ and 0 (fail "x") }} {{ or "" `r` }} {{ 0x10 }} {{ 'a' }} {{ "\x41\u00e9" }} {{ 1.50 }} => 0 r 16 97 Aé 1.5
        {{ printf "%03d|%-3s|%#x|%.2f|%q|%d|%s" 7 "a" 255 1.5 "q" "x" }} => 007|a  |0xff|1.50|"q"|%!d(string=x)|%!s(MISSING)
        {{ print "a" 1 2 "b" }} {{ first list }} [{{ index (first .network.device) "no" }}] => a1 2b <no value> []"#;
    rows(table)
        .for_each(|(template, expected)| assert_eq!(expand(template), expected, "{template}"));
}

#[test]
fn the_functions_are_sprigs() {
    let table = r#"
        " a B " | trim | title | nospace | repeat 2 | lower | trimSuffix "b" => aba
        cat (substr 1 -1 "abc") (trunc -1 "abc") (abbrev 5 "abcdefg") (quote "a") => bc c ab... "a"
        cat (snakecase "HTTPServer") (kebabcase "fooBar") (camelcase "a_bc") (base "/a/b.c") => http_server foo-bar ABc b.c
        cat (split "-" "a-b")._1 (splitList "" "ab") (splitn "." 2 "a.b.c")._1 => b [a b] b.c
        list (add "1" 2 "x") (div 7 2) (mod 7 2) (max 1 9) (int "010") (atoi "010") (int "2.0") => [3 3 1 9 8 10 2]
        list (addf 0.1 0.2) (divf 1 4) (round 2.567 2) (ceil "1.1") (until 2) (seq 3 1) => [0.3 0.25 2.57 2 [0 1] 3 2 1]
        list 3 1 3 "" | compact | uniq | sortAlpha | reverse | join "_" => 3_1
        list (slice (list 1 2 3) 1 2) (without (list 1 2) 1) (has 1 (list 1)) (chunk 2 (until 3)) => [[2] [2] true [[0 1] [2]]]
        merge (dict "a" 1) (set (dict "a" 2) "b" (dict "c" 3)) | deepCopy | toJson => {"a":1,"b":{"c":3}}
        dig "a" "b" 0 (fromJson `{"a":{"b":5}}`) => 5
        list (default "d" "") (coalesce 0 "c") (ternary 1 2 false) (keys (omit (dict "a" 1 "b" 2) "a")) => [d c 2 [b]]
        list (regexReplaceAll `(\d)x` "1x2x" "${1}y") (regexFindAll `\d` "1a2" -1) (regexSplit "," "a,b" -1) (regexMatch "(" "") => [1y2y [1 2] [a b] false]
        list (semverCompare ">=5.4-0, <6-0" "5.15.0-105") (semverCompare "^1.2" "2.0.0") (semver "v1.2.3").Minor => [true false 2]
        cat (b64enc "hi" | b64dec) (sha256sum "" | trunc 6) (adler32sum "a") (labelValue "A (b)") => hi e3b0c4 6422626 A-b"#;
    for (pipeline, expected) in rows(table) {
        assert_eq!(expand(&format!("{{{{ {pipeline} }}}}")), expected, "{pipeline}");
    }
}

#[test]
fn mistakes_and_runaways_fail_the_rule_with_a_reason() {
    let table = r#"
        {{ (first .network.device).sped }} => did you mean "speed"?
        {{ .pci.device }} => only the features that its terms name
        {{ if false }}{{ uper 1 }}{{ end }} => did you mean "upper"?
        {{ now }} => only on the node's features
        {{ lt "1" 2 }} => atoi
        {{ hasKey (first .cpu.model) "Name" }} => must be a dict
        {{ "\nno equals sign" }} => must be key=value
        {{ range 999999999999 }}{{ end }} => too much work
        {{ until 999999999999 }} => too much work
        {{ repeat 999999999999 "x" }} => too much work
        {{ $s := "xx" }}{{ range 99 }}{{ $s = replace "x" $s $s }}{{ end }} => too much work
        {{ $l := list 1 }}{{ range 30 }}{{ $l = list $l $l }}{{ end }}{{ $l }} => too much work
        {{ $l := list }}{{ range 9999 }}{{ $l = list $l }}{{ end }} => levels deep
        {{ $d := dict }}{{ set $d "d" $d }} => levels deep
        {{ $d := dict }}{{ range 999999 }}{{ $d = dict "d" $d }}{{ end }} => too much work
        {{ define "t" }}{{ template "t" }}{{ end }}{{ template "t" }} => levels deep
        {{ printf "%999999999d" 1 }} => at most
        {{ repeat 300000 "x" }} => the output may have at most"#;
    let (nested, long) = (format!("{{{{ {} }}}}", "(".repeat(9999)), "x".repeat(70_000));
    for (template, expected) in rows(table).chain([(&*nested, "levels deep"), (&long, "at most")]) {
        let got = expand(template);
        assert!(got.starts_with("varsTemplate") && got.contains(expected), "{template}: {got}");
    }
}

#[test]
fn runaway_rules_cannot_starve_a_modest_one() {
    let runaways = format!("{},", rule("{{ range 999999999 }}{{ end }}")).repeat(8);
    let modest =
        rule("{{ range .network.device }}{{ .name }}=x\n{{ end }}").replace("varsT", "labelsT");
    let derived = run(&(runaways + &modest));
    assert_eq!(
        (labels(&derived, "rule").join(" "), derived.problems.len()),
        ("eth0=x eth1=x".into(), 8)
    );
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..ProptestConfig::default() })]

    #[test]
    fn odd_arguments_fail_at_most_their_own_rule(
        function in "substr|trunc|abbrev|slice|index|printf|chunk|seq|round|indent|splitn|regexSplit|semverCompare|dig|title|",
        arguments in r#"( (-9223372036854775808|9223372036854775807|-1|0|5|1\.5|nil|""|"é%\.\*[a-z]é"|\.|list|dict|[(')$|])){0,3}"#,
    ) {
        let odd = rule(&format!("a={{{{ {function}{arguments} }}}}"));
        prop_assert_eq!(labels(&run(&format!("{odd}, {{name: next, labels: {{a: b}}}}")), "rule"), ["a=b"]);
    }
}
