//! A module uses only those before it, as `docs/architecture.md` draws them.

use std::fs;
use std::path::Path;

#[rustfmt::skip]
const LAYERS: &[&str] = &[
    "metrics", "background", "web_client", "store", "start_error", "view", "writer", "liveness", "upkeep",
    "questions", "settings", "config", "alarms", "alerting", "trust", "kubernetes", "api", "site", "monitoring",
    "own_files", "aggregator",
];

fn text_under(path: &Path) -> String {
    match fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| text_under(&entry.unwrap().path())).collect(),
        Err(_) => fs::read_to_string(path).unwrap(),
    }
}

#[test]
fn no_module_uses_one_above_it() {
    for entry in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/src")).unwrap() {
        let path = entry.unwrap().path();
        let module = path.file_stem().unwrap().to_str().unwrap();
        if ["lib", "main", "administer"].contains(&module) {
            continue;
        }
        let layer = LAYERS.iter().position(|it| *it == module).expect(module);
        for path in text_under(&path).split("crate::").skip(1) {
            let used = match path.strip_prefix('{') {
                Some(list) => list.split('}').next().unwrap().split(',').collect(),
                None => vec![path],
            };
            for name in used {
                let name = name.trim().split(|c: char| !c.is_alphanumeric() && c != '_').next();
                let name = name.unwrap().replace("StartError", "start_error").to_lowercase();
                assert!(!LAYERS[layer + 1..].contains(&&*name), "{module} uses {name}");
            }
        }
    }
}
