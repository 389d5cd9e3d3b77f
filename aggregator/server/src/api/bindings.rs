//! Lists and watches of bound replicas. A workload is stored whole, and shown a replica at a time.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use muster_model::{ArcStr, Name, Selector};
use muster_placement::Kind;
use muster_proto::v1::{
    self, BindingFilter, ListBindingsRequest, ListBindingsResponse, ListViolationsRequest,
    ListViolationsResponse, WatchBindingsRequest, WatchBindingsResponse,
};
use prost::Message;

use super::Stream;
use super::paging::{bad_page_token, page_size};
use super::request::{self, parse};
use super::watch::{self, Watch, event_type};
use crate::api::Backend;
use crate::questions::violations::Checker;
use muster_fleet::error::Result;
use muster_fleet::placing::message;
use muster_fleet::placing::source::optional_name;
use muster_fleet::state::{Binding, Change, Object, State};

/// So that a long list gives up its turn.
const PAGE_TIME: Duration = Duration::from_millis(50);

struct Filter {
    selector: Selector,
    node: Option<Name>,
    namespace: Option<Name>,
    kind: Option<Kind>,
    name: String,
}

impl Filter {
    fn read(filter: Option<BindingFilter>) -> Result<Self> {
        let BindingFilter { selector, node, namespace, kind, name } = filter.unwrap_or_default();
        Ok(Self {
            selector: request::selector(&selector)?,
            node: optional_name("filter.node", &node)?,
            namespace: optional_name("filter.namespace", &namespace)?,
            kind: (!kind.is_empty()).then(|| parse("filter.kind", &kind)).transpose()?,
            name,
        })
    }

    /// The bindings from the key `first` on that may have a chosen replica.
    fn bindings<'a>(
        &self,
        state: &'a State,
        first: &str,
    ) -> Box<dyn Iterator<Item = (&'a ArcStr, &'a Arc<Binding>)> + 'a> {
        let (all, range) = (&state.placement.bindings, (Bound::Included(first), Bound::Unbounded));
        match &self.node {
            None => Box::new(all.range::<_, str>(range)),
            Some(node) => {
                let keys = state.placement.keys_on(node).range::<str, _>(range);
                Box::new(keys.filter_map(|key| all.get_key_value(key)))
            }
        }
    }

    /// The numbers of the chosen replicas.
    fn replicas(&self, binding: &Binding) -> Vec<usize> {
        let key = &binding.key;
        let is_chosen = self.namespace.as_ref().is_none_or(|namespace| *namespace == key.namespace)
            && self.kind.is_none_or(|kind| kind == key.kind)
            && (self.name.is_empty() || self.name.starts_with(key.name.as_str()));
        let is_whole = self.name.is_empty() || self.name == *key.name;
        let parts = binding
            .parts()
            .filter(|it| is_chosen && self.selector.matches(|label| it.pod.labels().get(label)));
        parts
            .flat_map(|part| part.positions)
            .filter(|replica| {
                self.node.as_ref().is_none_or(|node| *node == binding.nodes[*replica])
            })
            .filter(|replica| is_whole || binding.replica_name(*replica) == self.name)
            .collect()
    }

    /// One page of the rows that `rows_of` makes of chosen replicas, and the next page's token.
    fn page<'a, T: Message, Row: FnMut(usize) -> Option<T>>(
        &self,
        state: &'a State,
        (token, size): (&str, u32),
        rows_of: impl Fn(&'a Binding) -> Row,
    ) -> Result<(Vec<T>, String)> {
        let (first_key, first_replica) = match token {
            "" => ("", 0),
            _ => (token.rsplit_once('#').and_then(|(key, n)| Some((key, n.parse().ok()?))))
                .ok_or_else(bad_page_token)?,
        };
        let (start, size) = (Instant::now(), page_size(size, 500, 5000));
        let (mut rows, mut bytes, mut has_progressed) = (Vec::new(), 0, false);
        for (key, binding) in self.bindings(state, first_key) {
            if has_progressed && start.elapsed() > PAGE_TIME {
                return Ok((rows, format!("{key}#0")));
            }
            let mut row = None;
            let replicas = self.replicas(binding).into_iter();
            for replica in replicas.filter(|replica| key != first_key || *replica >= first_replica)
            {
                let is_late = has_progressed && start.elapsed() > PAGE_TIME;
                if rows.len() == size || bytes > message::USUAL_BYTES || is_late {
                    return Ok((rows, format!("{key}#{replica}")));
                }
                let made = row.get_or_insert_with(|| rows_of(binding))(replica);
                bytes += made.as_ref().map_or(0, Message::encoded_len);
                rows.extend(made);
                has_progressed = true;
            }
            has_progressed = true;
        }
        Ok((rows, String::new()))
    }
}

pub fn list(backend: &Backend, request: ListBindingsRequest) -> Result<ListBindingsResponse> {
    let (filter, stale) = (Filter::read(request.filter)?, backend.view.status().stale);
    let state = backend.view.read();
    let (bindings, next_page_token) =
        filter.page(&state, (&request.page_token, request.page_size), |binding| {
            move |replica| Some(message::binding(binding, replica))
        })?;
    Ok(ListBindingsResponse { bindings, next_page_token, revision: state.revision, stale })
}

pub fn violations(
    backend: &Backend,
    request: ListViolationsRequest,
) -> Result<ListViolationsResponse> {
    let (filter, stale) = (Filter::read(request.filter)?, backend.view.status().stale);
    let (state, now) = (backend.view.read(), SystemTime::now());
    let (violations, next_page_token) =
        filter.page(&state, (&request.page_token, request.page_size), |binding| {
            let mut checker = Checker::new(&state, binding);
            move |replica| {
                let failures: Vec<_> =
                    checker.failures(replica, now).into_iter().map(message::failure).collect();
                let binding = (!failures.is_empty()).then(|| message::binding(binding, replica))?;
                Some(v1::Violation { binding: Some(binding), failures })
            }
        })?;
    Ok(ListViolationsResponse { violations, next_page_token, revision: state.revision, stale })
}

pub async fn watch(
    backend: Arc<Backend>,
    request: WatchBindingsRequest,
) -> Result<Stream<WatchBindingsResponse>> {
    let changes =
        watch::stream(backend, request.after_revision, Filter::read(request.filter)?).await?;
    Ok(Box::pin(async_stream::try_stream! {
        for await events in changes {
            for Event { r#type, replica, revision } in events? {
                let binding = replica.map(|(binding, number)| message::binding(&binding, number));
                yield WatchBindingsResponse { r#type: r#type.into(), binding, revision };
            }
        }
    }))
}

/// It becomes a message only when its turn comes, since one change may have thousands.
struct Event {
    r#type: &'static str,
    replica: Option<(Arc<Binding>, usize)>,
    revision: u64,
}

impl Watch for Filter {
    type Object = Arc<Binding>;
    type Event = Vec<Event>;

    fn list(&self, state: &State) -> Vec<Arc<Binding>> {
        self.bindings(state, "").map(|(_, binding)| binding.clone()).collect()
    }

    fn listed(&self, binding: Arc<Binding>) -> Vec<Event> {
        let added = |number| Event {
            r#type: "ADDED",
            replica: Some((binding.clone(), number)),
            revision: 0,
        };
        self.replicas(&binding).into_iter().map(added).collect()
    }

    fn changed(&self, change: &Change) -> Option<Vec<Event>> {
        let [old, new] = [&change.old, &change.new].map(|side| match side {
            Some(Object::Binding(binding)) => Some(binding),
            _ => None,
        });
        let both = old.zip(new);
        if old.or(new).is_none() || both.is_some_and(|(old, new)| old.is_placed_as(new)) {
            return None;
        }
        let mut sides = BTreeMap::<_, [Option<(Arc<Binding>, usize)>; 2]>::new();
        for (side, binding) in [old, new].into_iter().enumerate() {
            let Some(binding) = binding else { continue };
            for number in self.replicas(binding) {
                sides.entry(binding.replica_name(number)).or_default()[side] =
                    Some((binding.clone(), number));
            }
        }
        let is_same = |(old, was): &(Arc<Binding>, usize), (new, is): &(Arc<Binding>, usize)| {
            (&old.nodes[*was], old.grants(*was), old.priority, old.part_of(*was).pod)
                == (&new.nodes[*is], new.grants(*is), new.priority, new.part_of(*is).pod)
        };
        let moved = sides.into_values().filter(|[old, new]| {
            !old.as_ref().zip(new.as_ref()).is_some_and(|(a, b)| is_same(a, b))
        });
        // Until the last of them is read, a resumed watch must start before this change.
        let events = moved.filter_map(|[old, new]| {
            let r#type = event_type(old.is_some(), new.is_some())?;
            Some(Event { r#type, replica: new.or(old), revision: change.revision - 1 })
        });
        let mut events: Vec<_> = events.collect();
        events.last_mut()?.revision = change.revision;
        Some(events)
    }

    fn bookmark(&self, revision: u64) -> Vec<Event> {
        vec![Event { r#type: "BOOKMARK", replica: None, revision }]
    }
}
