//! ResourceQuotas: what a pod counts for, and whether there is room for it.

use std::collections::BTreeMap;

use muster_model::{Name, Quantity, Test};

use crate::Pod;
use crate::containers::{self, Amounts, Containers};
use crate::filters::joined;
use crate::manifest::is_extended;
use crate::pod::{CPU, MEMORY};

/// By a quota's own names, such as `requests.cpu`.
pub(crate) type Usage = BTreeMap<String, Quantity>;
const ONE_DEVICE_CLAIM: u32 = muster_devices::MOST_PER_CLAIM as u32;

#[derive(Debug, Default)]
pub(crate) struct Quota {
    pub hard: Usage,
    /// Absent until it has been counted, if the quota has no status.
    pub used: Option<Usage>,
    /// Each is a scope's name, and for `PriorityClass` a test of the class.
    pub scopes: Vec<(String, Test)>,
}

/// What scopes tell pods apart by.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Traits {
    pub has_deadline: bool,
    is_best_effort: bool,
    crosses_namespaces: bool,
    pub priority_class: Option<Name>,
}

/// What the creation of one object counts for.
#[derive(Clone, Debug, Default)]
pub(crate) struct Charge {
    /// Absent for what is no pod, and so in no scope.
    pub traits: Option<Traits>,
    pub usage: Usage,
    /// A quota on CPU or memory needs every container to state it. These do not.
    unstated: BTreeMap<String, Vec<String>>,
}

pub(crate) fn add(sum: &mut Usage, more: &Usage) {
    for (name, amount) in more {
        let sum = sum.entry(name.clone()).or_default();
        *sum = sum.saturating_add(*amount);
    }
}

impl Charge {
    fn of(usage: impl IntoIterator<Item = (String, Quantity)>) -> Self {
        let mut charge = Self::default();
        usage.into_iter().for_each(|one| add(&mut charge.usage, &[one].into()));
        charge
    }

    pub fn of_pod(
        pod: &Pod,
        containers: &Containers,
        has_deadline: bool,
        class: Option<Name>,
    ) -> Self {
        let Amounts { mut requests, mut limits } = containers.total();
        let is_asked = |name: &&str| {
            [&requests, &limits].iter().any(|it| it.get(*name) > Some(&Quantity::ZERO))
        };
        let is_best_effort = ![CPU, MEMORY].iter().any(is_asked);
        let mut limited_overhead = containers.overhead.clone();
        limited_overhead.retain(|name, _| limits.get(name) > Some(&Quantity::ZERO));
        containers::add(&mut requests, &containers.overhead);
        containers::add(&mut limits, &limited_overhead);

        let one = Quantity::from_units(1);
        let mut usage = vec![("pods".to_owned(), one), ("count/pods".to_owned(), one)];
        for (name, amount) in requests {
            usage.extend((!is_extended(&name)).then(|| (name.to_string(), amount)));
            usage.push((format!("requests.{name}"), amount));
        }
        let limits = limits.into_iter().filter(|it| it.0.prefix().is_none());
        usage.extend(limits.map(|(name, amount)| (format!("limits.{name}"), amount)));

        let own = &pod.identity.namespace;
        let crosses_namespaces = (pod.peer_terms.iter())
            .any(|it| it.namespace_selector.is_some() || it.namespaces.iter().any(|it| it != own));
        let traits =
            Traits { has_deadline, is_best_effort, crosses_namespaces, priority_class: class };
        Self { traits: Some(traits), unstated: unstated(containers), ..Self::of(usage) }
    }

    pub fn of_volume_claim(size: Quantity, class: &str) -> Self {
        let counted =
            [("persistentvolumeclaims", Quantity::from_units(1)), ("requests.storage", size)];
        let in_class = |name| format!("{class}.storageclass.storage.k8s.io/{name}");
        let names =
            counted.into_iter().flat_map(|(name, it)| [(name.into(), it), (in_class(name), it)]);
        Self::of(names.chain([("count/persistentvolumeclaims".into(), Quantity::from_units(1))]))
    }

    /// For the claims that are made from its templates.
    pub fn of_device_claims(pod: &Pod) -> Self {
        let mut usage = Vec::new();
        for claim in pod.claims.iter().filter(|claim| !claim.is_shared) {
            usage.push(("count/resourceclaims.resource.k8s.io".into(), Quantity::from_units(1)));
            for request in &claim.spec.requests {
                let mut most = BTreeMap::<_, u32>::new();
                for it in &request.alternatives {
                    let most = most.entry(&it.class).or_default();
                    *most = it.count.unwrap_or(ONE_DEVICE_CLAIM).max(*most);
                }
                usage.extend(most.into_iter().map(|(class, count)| {
                    (
                        format!("{class}.deviceclass.resource.k8s.io/devices"),
                        Quantity::from_units(count.into()),
                    )
                }));
            }
        }
        Self::of(usage)
    }
}

fn unstated(containers: &Containers) -> BTreeMap<String, Vec<String>> {
    let mut unstated = BTreeMap::<_, Vec<_>>::new();
    for container in containers.list.iter().filter(|_| containers.own == Amounts::default()) {
        let Amounts { requests, limits } = &container.amounts;
        for (prefix, stated) in [("", requests), ("requests.", requests), ("limits.", limits)] {
            for name in [CPU, MEMORY].into_iter().filter(|name| !stated.contains_key(*name)) {
                unstated
                    .entry(format!("{prefix}{name}"))
                    .or_default()
                    .push(container.name.to_string());
            }
        }
    }
    unstated
}

impl Quota {
    pub fn covers(&self, traits: Option<&Traits>) -> bool {
        self.scopes.iter().all(|(scope, test)| {
            traits.is_some_and(|pod| match scope.as_str() {
                "Terminating" => pod.has_deadline,
                "NotTerminating" => !pod.has_deadline,
                "BestEffort" => pod.is_best_effort,
                "NotBestEffort" => !pod.is_best_effort,
                "CrossNamespacePodAffinity" => pod.crosses_namespaces,
                "PriorityClass" => test.passes(pod.priority_class.as_deref()),
                _ => false,
            })
        })
    }
}

/// A namespace's quotas, as objects are created in it.
pub(crate) struct Ledger<'a>(Vec<(&'a Name, &'a Quota, Usage)>);

impl<'a> Ledger<'a> {
    pub fn new(quotas: &'a BTreeMap<Name, Quota>) -> Self {
        Self(
            quotas
                .iter()
                .map(|(name, it)| (name, it, it.used.clone().unwrap_or_default()))
                .collect(),
        )
    }

    /// A refusal is in the API server's words.
    pub fn take(&mut self, charge: &Charge) -> Result<(), String> {
        let covers = |quota: &Quota| quota.covers(charge.traits.as_ref());
        for (name, quota, _) in self.0.iter().filter(|it| covers(it.1)) {
            let unstated = charge.unstated.iter().filter(|it| quota.hard.contains_key(it.0));
            let unstated =
                joined(unstated.map(|(key, who)| format!("{key} for: {}", who.join(","))), "; ");
            if !unstated.is_empty() {
                return Err(format!("failed quota: {name}: must specify {unstated}"));
            }
        }
        for (name, quota, used) in self.0.iter_mut().filter(|it| covers(it.1)) {
            let of = |usage: &Usage, key: &str| usage.get(key).copied().unwrap_or_default();
            let is_over = |(key, hard): &(&String, &Quantity)| {
                let more = of(&charge.usage, key);
                more > Quantity::ZERO && of(used, key).saturating_add(more) > **hard
            };
            let over: Vec<_> = quota.hard.iter().filter(is_over).map(|it| it.0).collect();
            if !over.is_empty() {
                let [requested, used, limited] = [&charge.usage, used, &quota.hard].map(|usage| {
                    joined(over.iter().map(|key| format!("{key}={}", of(usage, key))), ",")
                });
                return Err(format!(
                    "exceeded quota: {name}, requested: {requested}, used: {used}, limited: {limited}"
                ));
            }
            add(used, &charge.usage);
        }
        Ok(())
    }
}
