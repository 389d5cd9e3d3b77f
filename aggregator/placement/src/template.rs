//! What a controller and the API server's admission still have to make of a pod's template.

use muster_model::{ArcStr, LabelKey, LabelValue, Labels, Name, Selector, Test};

use crate::containers::Containers;
use crate::storage::Volume;
use crate::{Kind, Pod};

pub(crate) const TEMPLATE_HASH: &str = "pod-template-hash";
pub(crate) const REVISION_HASH: &str = "controller-revision-hash";
pub(crate) const POD_NAME: &str = "statefulset.kubernetes.io/pod-name";
pub(crate) const POD_INDEX: &str = "apps.kubernetes.io/pod-index";
pub(crate) const COMPLETION_INDEX: &str = "batch.kubernetes.io/job-completion-index";
/// The labels that tell one revision of a template from another.
pub(crate) const HASHES: [&str; 2] = [TEMPLATE_HASH, REVISION_HASH];
/// The labels whose value differs from one replica to the next.
pub(crate) const NUMBERING: [&str; 3] = [POD_NAME, POD_INDEX, COMPLETION_INDEX];

#[derive(Clone, Debug, Default)]
pub(crate) struct Template {
    /// It is a pod that an API server has stored, so all of that has been done.
    pub is_admitted: bool,
    /// It is such a pod, and no ResourceClaim has been made for it yet.
    pub awaits_claims: bool,
    pub containers: Containers,
    pub runtime_class: Option<Name>,
    pub gates: Vec<ArcStr>,
    pub volumes: Vec<Volume>,
    /// Whether it has `activeDeadlineSeconds`, by which a quota may select it.
    pub has_deadline: bool,
    /// The labels that its controller adds, with made-up values. Its terms have taken them in.
    pub stamps: Labels,
    /// The same for equal templates, whether or not the API server has filled in their defaults.
    /// Empty where nothing can look at it.
    pub fingerprint: LabelValue,
    pub first_ordinal: u32,
    /// That of its controller, if the scheduler spreads that controller's pods.
    pub selector: Option<Selector>,
    /// The controller of a stored pod.
    pub owner: Option<(Kind, Name)>,
}

impl Pod {
    fn selectors(&self) -> impl Iterator<Item = &Selector> {
        let terms = self.peer_terms.iter().map(|term| &term.selector);
        terms.chain(self.spreads.iter().map(|spread| &spread.selector)).flatten()
    }

    /// Whether one of its terms or constraints looks at this label of pods.
    pub(crate) fn selects_by(&self, key: &str) -> bool {
        self.selectors().any(|selector| selector.0.iter().any(|it| *it.key == *key))
    }

    /// Gives it a label whose made-up value its selectors may have taken in.
    pub(crate) fn stamp(&mut self, key: &LabelKey, made_up: &LabelValue, value: LabelValue) {
        let terms = self.peer_terms.iter_mut().map(|term| &mut term.selector);
        let selectors = terms.chain(self.spreads.iter_mut().map(|it| &mut it.selector)).flatten();
        for requirement in selectors.flat_map(|it| &mut it.0).filter(|it| it.key == *key) {
            if let Test::In(values) | Test::NotIn(values) = &mut requirement.test {
                values.iter_mut().filter(|it| *it == made_up).for_each(|it| *it = value.clone());
            }
        }
        self.identity.labels.insert(key.clone(), value);
    }
}
