//! `NodeFeatureRule`, `NodeFeatureGroup` and `HardwareSpec` objects.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::Arc;

use muster_model::text::{did_you_mean, nearest, quoted};
use muster_model::yaml::{self, Field};
use muster_model::{Name, Selector, Source};
use serde::Serialize;

use super::reader::{Finding, Reader};
use super::rule::Rule;
use super::spec::read_selector;
use crate::LabelSettings;
use crate::settings::LabelFilter;

/// NFD's own, then OpenShift's.
const API_VERSIONS: [&str; 3] =
    ["nfd.k8s-sigs.io/v1alpha1", "nfd.openshift.io/v1alpha1", "nfd.openshift.io/v1"];
const METADATA_FIELDS: &str = "name namespace labels annotations resourceVersion uid generation \
    creationTimestamp deletionTimestamp deletionGracePeriodSeconds managedFields finalizers \
    ownerReferences selfLink generateName";
/// kubectl's copy of the whole object.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
pub(super) const MOST_RULES: usize = 2000;
const LARGEST_MANIFEST: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Rule,
    Group,
    Spec,
}

impl Kind {
    /// In running order.
    pub const ALL: [Self; 3] = [Self::Rule, Self::Group, Self::Spec];

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.as_str() == name)
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Rule => "NodeFeatureRule",
            Self::Group => "NodeFeatureGroup",
            Self::Spec => "HardwareSpec",
        }
    }

    /// What people call it.
    pub fn noun(self) -> &'static str {
        match self {
            Self::Rule => "rule",
            Self::Group => "group",
            Self::Spec => "spec",
        }
    }

    /// The first is the one that is stored.
    pub fn api_versions(self) -> &'static [&'static str] {
        if self == Self::Spec { &["muster/v1"] } else { &API_VERSIONS }
    }

    /// The kind of a Kubernetes object, which must be one of these.
    pub fn read(object: &Field) -> yaml::Result<Self> {
        let field = object.require("kind")?;
        let typed = field.text()?;
        Self::from_name(typed).ok_or_else(|| {
            let [rule, group, spec] = Self::ALL.map(Self::as_str);
            let hint = did_you_mean(typed, [rule, group, spec]);
            field
                .error(format!("expected {rule}, {group} or {spec}, found {}{hint}", quoted(typed)))
        })
    }

    /// Whether an object is meant to be one of these, even if its kind is misspelt or missing, so
    /// that it must not be passed over like the other objects of a file.
    pub fn is_meant_by(object: &Field) -> bool {
        let text = |key| object.text_of(key).ok().flatten().unwrap_or_default();
        match text("kind") {
            "" => Self::ALL.iter().any(|kind| kind.api_versions().contains(&text("apiVersion"))),
            kind => nearest(kind, Self::ALL.map(Self::as_str)).is_some(),
        }
    }

    fn list_field(self) -> &'static str {
        match self {
            Self::Rule => "rules",
            Self::Group => "featureGroupRules",
            Self::Spec => "requirements",
        }
    }
}

/// One compiled object.
#[derive(Debug)]
pub struct RuleObject {
    kind: Kind,
    name: Name,
    manifest: String,
    pub(crate) rules: Vec<Rule>,
    /// For a spec, the nodes that must meet it.
    pub(crate) selector: Selector,
}

/// An object as it was read from a file.
#[derive(Clone, Debug)]
pub struct Loaded {
    pub object: Arc<RuleObject>,
    /// Its `metadata.resourceVersion`, which is not stored.
    pub resource_version: Option<String>,
    pub findings: Vec<Finding>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Manifest<'a> {
    api_version: &'a str,
    kind: &'a str,
    metadata: Metadata<'a>,
    spec: Body<'a>,
}

#[derive(Serialize)]
struct Body<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    selector: Option<String>,
    #[serde(flatten)]
    rules: BTreeMap<&'a str, &'a [Rule]>,
}

#[derive(Serialize)]
struct Metadata<'a> {
    name: &'a str,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    labels: BTreeMap<&'a str, &'a str>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    annotations: BTreeMap<&'a str, &'a str>,
}

impl RuleObject {
    /// Compiles these objects. Of two with one kind and name the later is kept, with a finding.
    pub fn load(objects: &[Field], settings: &LabelSettings) -> yaml::Result<Vec<Loaded>> {
        let filter = LabelFilter::new(settings);
        let mut all = Vec::<Loaded>::new();
        let mut places = BTreeMap::new();
        for field in objects {
            let mut loaded = read(field, &filter)?;
            let key = (loaded.object.kind, loaded.object.name.clone());
            let (index, line) = *places.entry(key).or_insert((all.len(), field.line()));
            if let Some(earlier) = all.get_mut(index) {
                let message =
                    format!("is also the name of the object at line {line}, which is lost");
                let error = field.require("metadata")?.require("name")?.error(message);
                loaded.findings.push(Finding { error, fatal: true });
                *earlier = loaded;
            } else {
                all.push(loaded);
            }
        }
        Ok(all)
    }

    /// The objects of a document: itself, a List's items, or what `muster get rules` printed.
    pub fn objects_in<'a>(root: &Field<'a>) -> yaml::Result<Vec<Field<'a>>> {
        let is_listing = root.is_map() && root.entry("kind")?.is_none();
        match if is_listing { root.get("rules")? } else { None } {
            Some(list) if list.items()?.all(|item| Kind::is_meant_by(&item)) => list.objects(),
            _ => root.objects(),
        }
    }

    /// Compiles every object of a file.
    pub fn parse(text: &str, settings: &LabelSettings) -> yaml::Result<Vec<Loaded>> {
        let documents = yaml::parse(text)?;
        let objects = documents.iter().map(|document| Self::objects_in(&document.root()));
        Self::load(&objects.collect::<yaml::Result<Vec<_>>>()?.concat(), settings)
    }

    /// Compiles what [`Self::manifest`] gave.
    pub fn from_stored(manifest: &str) -> yaml::Result<Self> {
        let only = Self::parse(manifest, &LabelSettings::default())?.pop();
        only.and_then(|loaded| Arc::into_inner(loaded.object))
            .ok_or_else(|| yaml::Error::of_file("the stored manifest is empty"))
    }

    pub fn kind(&self) -> Kind {
        self.kind
    }

    pub fn name(&self) -> &Name {
        &self.name
    }

    /// The object as JSON, with shorthands spelled out. Objects that mean the same have equal text.
    pub fn manifest(&self) -> &str {
        &self.manifest
    }

    /// The source of each of its rules, in order.
    pub fn sources(&self) -> impl ExactSizeIterator<Item = &Source> {
        self.rules.iter().map(|rule| &rule.source)
    }
}

fn read(object: &Field, filter: &LabelFilter) -> yaml::Result<Loaded> {
    let kind = Kind::read(object)?;
    let api_version = object.require("apiVersion")?;
    if !kind.api_versions().contains(&api_version.text()?) {
        return Err(api_version.error(format!("must be {}", kind.api_versions()[0])));
    }
    let (metadata, spec) = (object.require("metadata")?, object.require("spec")?);
    object.allow_only(&["apiVersion", "kind", "metadata", "spec", "status"])?;
    metadata.allow_only(&METADATA_FIELDS.split(' ').collect::<Vec<_>>())?;
    let name: Name = metadata.require("name")?.parse()?;
    let fields = [kind.list_field(), "selector"];
    spec.allow_only(if kind == Kind::Spec { &fields } else { &fields[..1] })?;
    let mut reader = Reader::new(filter);
    // A slip in a rule costs a label. In a spec it would fault every machine.
    reader.is_strict = kind == Kind::Spec;
    let selector = (kind == Kind::Spec)
        .then(|| read_selector(&spec.require("selector")?, &mut reader))
        .transpose()?;
    let list = spec.require(kind.list_field())?;
    if list.items()?.len() > MOST_RULES {
        return Err(list.error(format!("an object may have at most {MOST_RULES} rules")));
    }
    let rules = list.items()?.map(|rule| Rule::read(&rule, &name, kind, &mut reader));
    let rules = rules.collect::<yaml::Result<Vec<_>>>()?;

    let notes = [texts(metadata.get("labels")?)?, texts(metadata.get("annotations")?)?];
    Ok(Loaded {
        object: assemble(kind, name, notes, selector, rules).map_err(|why| object.error(why))?,
        resource_version: metadata.text_of("resourceVersion")?.map(String::from),
        findings: reader.findings,
    })
}

pub(super) fn assemble(
    kind: Kind,
    name: Name,
    [labels, annotations]: [BTreeMap<&str, &str>; 2],
    selector: Option<Selector>,
    rules: Vec<Rule>,
) -> Result<Arc<RuleObject>, String> {
    let manifest = normalise(&Manifest {
        api_version: kind.api_versions()[0],
        kind: kind.as_str(),
        metadata: Metadata { name: &name, labels, annotations },
        spec: Body {
            selector: selector.as_ref().map(Selector::to_string),
            rules: [(kind.list_field(), rules.as_slice())].into(),
        },
    })?;
    Ok(Arc::new(RuleObject { kind, name, manifest, rules, selector: selector.unwrap_or_default() }))
}

fn texts<'a>(map: Option<Field<'a>>) -> yaml::Result<BTreeMap<&'a str, &'a str>> {
    let Some(map) = map else { return Ok(BTreeMap::new()) };
    let entries = map.entries()?.filter(|(key, value)| *key != LAST_APPLIED && !value.is_null());
    entries.map(|(key, value)| Ok((key, value.text()?))).collect()
}

/// JSON that is sure to read back, for a stored object that did not would stop all derivation.
fn normalise(manifest: &Manifest) -> Result<String, String> {
    let json = serde_json::to_string(manifest).map_err(|error| error.to_string())?;
    let mut text = String::with_capacity(json.len());
    for c in json.chars() {
        match c {
            // YAML refuses some of these unescaped, and takes others for line breaks.
            '\x7f'..='\u{ffff}' => drop(write!(text, "\\u{:04x}", u32::from(c))),
            _ => text.push(c),
        }
    }
    if text.len() > LARGEST_MANIFEST {
        return Err(format!("an object may take at most {} MiB", LARGEST_MANIFEST >> 20));
    }
    let read_back = yaml::parse(&text).ok().and_then(|all| Some(all.first()?.root().to_json()));
    match read_back == serde_json::to_value(manifest).ok() {
        true => Ok(text),
        false => Err("this object cannot be stored; is one of its keys very long?".into()),
    }
}
