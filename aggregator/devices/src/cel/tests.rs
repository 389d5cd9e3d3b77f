use super::*;
use crate::Attribute;

/// `A` stands for the card's attributes, and `M` for its memory.
fn run(text: &str) -> Result<bool, String> {
    let mut card = Traits::of_driver("gpu.example.com".into());
    card.set("model", Attribute::Text("Acme X100 80GB".into()));
    card.set("cores", Attribute::Int(108));
    card.set("driver", Attribute::Version("570.1.0".into()));
    card.set("memory", Attribute::Amount("80Gi".parse().unwrap()));
    card.set("uuid", Attribute::Mark);
    card.set("example.com/fast", Attribute::Bool(true));
    let text = text.replace("A.", "device.attributes['gpu.example.com'].");
    let text = text.replace("M.", "device.capacity['gpu.example.com'].memory.");
    Expression::compile(&text)?.test(&card, &mut 10_000_000).map_err(|why| format!("{why:?}"))
}

#[test]
fn these_hold() {
    for text in [
        "device.driver == 'gpu.example.com' && device.attributes['example.com'].fast",
        "A.cores > 100.5 && A.cores / 10 % 3 == 1 && -A.cores < 0 && A.cores != '108'",
        "A.model.lowerAscii().matches('x[0-9]+') && int(A.model.find('[0-9]+')) == 100",
        "A.model.split(' ')[1].substring(1, 3) == '10' && A.model.findAll('0', 2).size() == 2",
        "A.model.replace(' ', '-').upperAscii().lastIndexOf('-') == 9 && A.model.charAt(5) == 'X'",
        "['a', 'b'].join('+') == 'a+b' && ' a '.trim() in ['a'] && 'é!'.indexOf('!') == 1",
        "M.compareTo(quantity('80G')) == 1 && M.sub(quantity('79Gi')).add(1).asInteger() == 1073741825",
        "A.driver.isLessThan(semver('v571', true)) && A.driver == semver('570.1.0+b') && A.driver.minor() == 1",
        "!has(A.absent) && !('absent' in device.attributes) && device.capacity['absent'].size() == 0",
        "A.?absent.orValue(3) == 3 && A.?cores.hasValue() && optional.none().or(A.?cores).value() == 108",
        "(A.absent > 1 || true) && !(A.absent > 1 && false) && cel.bind(x, A.absent, true)",
        "[1, 2, 3].filter(x, x > 1).map(x, x * 2).sum() == 10 && [2, 1].exists_one(x, x == [3, 2].min())",
        "device.attributes.exists(d, d == 'example.com') && [0, 1].exists(x, 1 / x == 1)",
        "{'a': 1}['a'] == 1 && {'a': 1} == {'a': 1} && type(A.cores) == int && string(1.5) == '1.5'",
        "sets.contains([1, 2], [2]) && cidr('10.0.0.0/8').containsIP('10.1.2.3') && ip('::1').family() == 6",
    ] {
        assert_eq!(run(text), Ok(true), "{text}");
    }
}

#[test]
fn these_are_refused_or_fail() {
    for (text, words) in [
        ("A.model = 'x'", "at 1:"),
        ("gpu.model == 'x'", "undeclared reference to 'gpu'"),
        ("device.name == 'x'", "undefined field 'name'"),
        ("A.model.toLower() == 'x'", "undeclared reference to 'toLower'"),
        ("device.driver", "not string"),
        ("device.driver == 1", "(string, int)"),
        ("A.driver >= semver('1.0.0')", "compareTo"),
        ("A.cores in [1, 'a']", "expected type 'int'"),
        ("A.model.matches('(')", "invalid matches argument"),
        ("A.absent == 1", "no such key: absent"),
        ("A.model", "could not be converted to bool"),
        ("A.driver == '570.1.0'", "no such overload"),
        ("A.cores * 9223372036854775807 > 0", "integer overflow"),
        ("A.model.substring(9, 99) == ''", "out of range"),
        ("M.isLessThan(quantity('1GB'))", "quantities must match"),
        ("A.uuid == 'x' || true", "NeedsMarks"),
    ] {
        assert!(run(text).unwrap_err().contains(words), "{text}: {:?}", run(text));
    }
}

#[test]
fn no_expression_runs_long_or_deep() {
    let nest = |open: &str, core: &str, close: &str, depth| {
        format!("{}{core}{}", open.repeat(depth), close.repeat(depth))
    };
    for text in [
        nest("[0, 1, 2, 3, 4, 5, 6, 7].all(x, ", "true", ")", 12),
        format!(
            "cel.bind(x, 'abcdefgh', {})",
            nest("cel.bind(x, x + x + x + x, ", "x != ''", ")", 20)
        ),
        format!("cel.bind(x, [1], {})", nest("cel.bind(x, [x, x, x, x], ", "x == x", ")", 20)),
    ] {
        assert_eq!(run(&text), Err("TooCostly".into()));
    }
    assert_eq!(run(&nest("(", "true", ")", 4000)), Ok(true));
    for text in
        [nest("[", "true", "][0]", 2000), nest("", "1", "+1", 4000), nest("", "device", ".a", 900)]
    {
        assert!(run(&text).is_err(), "{text:.40}");
    }
}

#[test]
fn an_expression_is_skipped_only_for_a_device_that_it_cannot_tell_apart() {
    let device = |a: i64, b: i64| {
        let mut traits = Traits::of_driver("x".into());
        [("a", a), ("b", b)]
            .into_iter()
            .for_each(|(name, value)| traits.set(name, Attribute::Int(value)));
        traits
    };
    let is_skipped = |text: &str| {
        Expression::compile(text).unwrap().cannot_tell_apart(&device(1, 1), &device(1, 2))
    };
    assert!(is_skipped("device.driver == 'x' && device.attributes['x'].a == 1"));
    for text in [
        "device.attributes.x['b'] == 1",
        "device.attributes['x'].exists(name, device.attributes['x'][name] == 2)",
        "cel.bind(own, device.attributes['x'], own.b == 1)",
        "[device][0].attributes['x'].b == 1",
    ] {
        assert!(!is_skipped(text), "{text}");
    }
}
