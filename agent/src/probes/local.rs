//! Feature files, in NFD's format.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use muster_proto::v1::{Inventory, Local};

use crate::host::{Fault, Look, tidy};

/// On a clash the later directory wins.
pub const FEATURE_DIRS: [&str; 2] =
    ["etc/kubernetes/node-feature-discovery/features.d", "etc/muster/features.d"];
const LARGEST_FILE: u64 = 65_536;
const MOST_BYTES: u64 = 1 << 20;

pub fn probe(look: &Look) -> Result<Inventory, Fault> {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    let (mut local, mut bytes) = (Local::default(), 0);
    for dir in FEATURE_DIRS.iter().filter_map(|path| look.root().dir(path)) {
        for name in dir.names().iter().filter(|name| !name.starts_with('.')) {
            let Some(size) = dir.file_size(name) else { continue };
            let path = tidy(&format!("{}/{name}", dir.path));
            if size > LARGEST_FILE {
                look.note(format!("skipped {path}: over {LARGEST_FILE} bytes"));
                continue;
            }
            bytes += size;
            if bytes > MOST_BYTES {
                return Err(Fault::new(&path, format!("feature files exceed {MOST_BYTES} bytes")));
            }
            let parse_text = |text: &str| {
                if text.contains('\0') {
                    look.note(format!("{path} is not UTF-8 text; save it as UTF-8"));
                    return None;
                }
                Some(parse(text, now))
            };
            let Some(file) = dir.parsed(name, parse_text) else { continue };
            for complaint in file.complaints {
                look.note(format!("{path}: {complaint}"));
            }
            if let Some(expiry) = file.next_expiry {
                look.rescan_after(expiry - now);
            }
            local.labels.extend(file.labels);
            local.features.extend(file.features);
        }
    }
    Ok(Inventory { local: Some(local), ..Inventory::default() })
}

const DIRECTIVES: &str = "+no-label, +no-feature or +expiry-time=2030-01-31T12:00:00Z";

#[derive(Debug, Default, PartialEq)]
struct FeatureFile {
    labels: BTreeMap<String, String>,
    features: BTreeMap<String, String>,
    /// The first expiry after now, since 1970.
    next_expiry: Option<Duration>,
    complaints: Vec<String>,
}

fn parse(text: &str, now: Duration) -> FeatureFile {
    let mut file = FeatureFile::default();
    let (mut expired, mut no_label, mut no_feature) = (false, false, false);
    for line in text.split(['\n', '\r']).map(str::trim).filter(|line| !line.is_empty()) {
        file.complaints.extend(doubt(line));
        match line.strip_prefix("# +") {
            Some("no-label") => no_label = true,
            Some("no-feature") => no_feature = true,
            Some(directive) => match expiry(directive) {
                Some(expiry) => {
                    expired = expiry <= now;
                    if !expired && file.next_expiry.is_none_or(|next| expiry < next) {
                        file.next_expiry = Some(expiry);
                    }
                }
                None => file.complaints.push(bad_directive(line)),
            },
            None if line.starts_with('#') || expired => {}
            None => {
                let (name, value) = line.split_once('=').unwrap_or((line, "true"));
                for (map, left_out) in
                    [(&mut file.labels, &mut no_label), (&mut file.features, &mut no_feature)]
                {
                    match std::mem::take(left_out) {
                        true => map.remove(name),
                        false => map.insert(name.into(), value.into()),
                    };
                }
            }
        }
    }
    file
}

fn bad_directive(line: &str) -> String {
    format!("ignored {:?}: expected {DIRECTIVES}", tidy(line))
}

/// Why a line, which is read as NFD reads it, may not mean what it seems to.
fn doubt(line: &str) -> Option<String> {
    if let Some(comment) = line.strip_prefix('#') {
        let is_directive =
            ["+no-", "+expiry-"].iter().any(|it| comment.trim_start().starts_with(it));
        return (is_directive && !comment.starts_with(" +"))
            .then(|| bad_directive(line) + ", after # and one plain space");
    }
    let cause = line.chars().find_map(|c| match c {
        '‘'..='‟' => Some("typographic quotes"),
        '\u{2010}'..='\u{2015}' => Some("a typographic dash"),
        '\u{ad}' | '\u{200b}' | '\u{2060}' | '\u{feff}' => Some("a zero-width character"),
        '\t' => Some("a tab"),
        c if c.is_whitespace() && !c.is_ascii() => Some("a non-breaking space"),
        _ => None,
    })?;
    Some(format!("{:?} has {cause}; retype it as NAME=VALUE", tidy(line)))
}

fn expiry(directive: &str) -> Option<Duration> {
    let time = directive.strip_prefix("expiry-time=")?.trim();
    let millis = chrono::DateTime::parse_from_rfc3339(time).ok()?.timestamp_millis();
    Some(Duration::from_millis(millis.try_into().unwrap_or(0)))
}
