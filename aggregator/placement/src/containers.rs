//! What a pod's containers request and are limited to, each and together.

use muster_model::{ArcStr, Quantity, Resources};

use crate::pod::{CPU, MEMORY, Requests, steps};

/// What NodeResourcesFit assumes of a container that requests no CPU or no memory.
fn assumed() -> [(&'static str, Quantity); 2] {
    [(CPU, Quantity::from_millis(100)), (MEMORY, Quantity::from_units(200 << 20))]
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Stage {
    Init,
    Sidecar,
    #[default]
    Main,
}

/// Still exact, since the scheduler rounds only the pod's total.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Amounts {
    pub requests: Resources,
    pub limits: Resources,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Container {
    pub name: ArcStr,
    pub stage: Stage,
    pub amounts: Amounts,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Containers {
    /// In the order in which they start.
    pub list: Vec<Container>,
    /// The pod's own `resources`, which stand in for its containers' sum.
    pub own: Amounts,
    pub overhead: Resources,
}

pub(crate) fn add(sum: &mut Resources, more: &Resources) {
    combine(sum, more, Quantity::saturating_add);
}

pub(crate) fn raise(highest: &mut Resources, other: &Resources) {
    combine(highest, other, Quantity::max);
}

fn combine(own: &mut Resources, other: &Resources, join: fn(Quantity, Quantity) -> Quantity) {
    for (name, amount) in other {
        let own = own.entry(name.clone()).or_default();
        *own = join(*own, *amount);
    }
}

impl Containers {
    pub fn one(requests: Resources) -> Self {
        let amounts = Amounts { requests, ..Amounts::default() };
        Self { list: vec![Container { amounts, ..Container::default() }], ..Self::default() }
    }

    /// The most that they need at one time. An init container runs beside the sidecars before it.
    pub fn peak(&self, of: impl Fn(&Amounts) -> Resources) -> Resources {
        let (mut running, mut peak) = (Resources::new(), Resources::new());
        for container in &self.list {
            let mut amounts = of(&container.amounts);
            if container.stage == Stage::Init {
                add(&mut amounts, &running);
                raise(&mut peak, &amounts);
            } else {
                add(&mut running, &amounts);
            }
        }
        raise(&mut running, &peak);
        running
    }

    /// The whole pod's, without its overhead.
    pub fn total(&self) -> Amounts {
        let mut total = Amounts {
            requests: self.peak(|it| it.requests.clone()),
            limits: self.peak(|it| it.limits.clone()),
        };
        total.requests.extend(self.own.requests.clone());
        total.limits.extend(self.own.limits.clone());
        total
    }

    /// As the scheduler counts them. For a pod that runs and has `resources` of its own, it assumes
    /// an amount only where nothing in the pod states one.
    pub fn requests(&self, is_running: bool) -> Requests {
        let mut amounts = self.peak(|it| it.requests.clone());
        amounts.extend(self.own.requests.clone());
        let scored = assumed().map(|(name, assumed)| {
            let stated = match is_running && !self.own.requests.is_empty() {
                true => amounts.get(name),
                false => self.own.requests.get(name),
            };
            let amount = stated.copied().unwrap_or_else(|| self.assumed_peak(name, assumed));
            let overhead = self.overhead.get(name).copied().unwrap_or_default();
            steps(name, amount.saturating_add(overhead))
        });
        add(&mut amounts, &self.overhead);
        let amounts = amounts.into_iter().map(|(name, amount)| (steps(&name, amount), name));
        Requests { amounts: amounts.filter(|it| it.0 > 0).map(|it| (it.1, it.0)).collect(), scored }
    }

    fn assumed_peak(&self, name: &'static str, assumed: Quantity) -> Quantity {
        let key = muster_model::LabelKey::literal(name);
        let one = |it: &Amounts| [(key.clone(), *it.requests.get(name).unwrap_or(&assumed))].into();
        self.peak(one).get(name).copied().unwrap_or_default()
    }

    /// A resource of which the containers request more than the pod's own `resources` allow.
    pub fn outgrown(&self) -> Option<&str> {
        let peak = self.peak(|it| it.requests.clone());
        let mut own = self.own.requests.iter();
        own.find(|(name, own)| peak.get(*name).is_some_and(|sum| sum > own)).map(|it| it.0.as_str())
    }
}
