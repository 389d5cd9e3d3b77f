//! What NVIDIA's management library says of each card.
//!
//! It is asked on a thread of its own. Without persistence mode it first starts every card, which
//! can take minutes, and the probe reports what PCI tells meanwhile.

mod library;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use muster_proto::v1::GpuDevice;

pub use self::library::CardHealth;
use self::library::{Attach, Facts, Failure, Library};
use crate::host::{Dir, Fault, Look, Root};

const LIBRARY: &str = "libnvidia-ml.so.1";
/// Where GPU Operator mounts the container that holds its driver.
const OPERATOR_ROOT: &str = "/run/nvidia/driver";
/// The last three are where Talos's extensions put it, and the drivers of GKE and Container-Optimized OS.
const LIBRARY_DIRS: &[&str] = &[
    "usr/lib64",
    "usr/lib/x86_64-linux-gnu",
    "usr/lib/aarch64-linux-gnu",
    "usr/lib",
    "usr/local/glibc/usr/lib",
    "usr/local/lib",
    "lib64",
];

/// How long a probe waits for the answer, well within its own deadline.
const PATIENCE: Duration = Duration::from_secs(5);
/// No event tells that the library has been installed, or that a card has recovered.
const RETRY: Duration = Duration::from_secs(10);
/// A slow answer stands for this many times as long as it took, since asking wakes the cards.
const REST_FACTOR: u32 = 10;
const WORTH_A_NOTE: Duration = Duration::from_secs(120);

/// By PCI address, or else why the library could not be asked.
type Cards = Result<BTreeMap<String, Result<Facts, Failure>>, String>;

pub struct Nvml {
    system_library: PathBuf,
    /// Searched before the system's library path.
    trees: Vec<PathBuf>,
    patience: Duration,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// There is never a second, so a library that hangs costs one thread.
    inquiry: Option<(Instant, Receiver<Answer>)>,
    last: Option<Answer>,
}

struct Answer {
    addresses: Vec<String>,
    cards: Cards,
    took: Duration,
    at: Instant,
}

impl Default for Nvml {
    fn default() -> Self {
        let (system_library, trees) = (LIBRARY.into(), vec![OPERATOR_ROOT.into()]);
        Self { system_library, trees, patience: PATIENCE, state: Mutex::default() }
    }
}

impl Nvml {
    pub fn also_in(trees: impl Iterator<Item = PathBuf>) -> Self {
        let mut nvml = Self::default();
        nvml.trees.extend(trees);
        nvml
    }

    /// Asks about the cards at `addresses`, which are all that NVIDIA's driver holds.
    pub fn ask(&self, look: &Look, addresses: Vec<String>) -> Reply {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let State { inquiry, last } = &mut *state;
        last.take_if(|last| last.addresses != addresses);
        if addresses.is_empty() {
            return Reply::Given(Ok(BTreeMap::new()));
        }
        let mut patience = Duration::ZERO;
        if inquiry.is_none() {
            let slow = last.as_ref().filter(|last| last.took > self.patience / 5);
            if let Some(slow) = slow
                && let Some(rest) = (slow.took * REST_FACTOR).checked_sub(slow.at.elapsed())
            {
                look.rescan_after(rest);
                return Reply::Given(slow.cards.clone());
            }
            patience = if slow.is_some() { Duration::ZERO } else { self.patience };
        }
        let (since, answer) = inquiry.get_or_insert_with(|| self.inquire(addresses.clone()));
        let cards = match answer.recv_timeout(patience) {
            Ok(answer) if answer.addresses == addresses => last.insert(answer).cards.clone(),
            Ok(_) => {
                *inquiry = None;
                return Reply::awaited(look, Duration::ZERO);
            }
            Err(RecvTimeoutError::Timeout) => return Reply::awaited(look, since.elapsed()),
            Err(RecvTimeoutError::Disconnected) => Err("cannot start a thread for NVML".into()),
        };
        *inquiry = None;
        Reply::Given(cards)
    }

    /// Starts no other card than those at `addresses`, and waits for as long as the library takes.
    pub fn health<'a>(
        &self,
        addresses: impl Iterator<Item = &'a str>,
    ) -> Result<Vec<Option<CardHealth>>, String> {
        let library = start_library(&self.system_library, &self.trees, Attach::WhenAsked)?;
        Ok(addresses.map(|address| library.health(address)).collect())
    }

    /// The last answer, if it told all there is to know of just these cards.
    pub fn recall(&self, addresses: &[String]) -> Option<Reply> {
        let state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let cards = state.last.as_ref().filter(|last| last.addresses == addresses)?.cards.clone();
        cards
            .as_ref()
            .is_ok_and(|cards| cards.values().all(Result::is_ok))
            .then_some(Reply::Given(cards))
    }

    fn inquire(&self, addresses: Vec<String>) -> (Instant, Receiver<Answer>) {
        let (start, (sender, answer)) = (Instant::now(), sync_channel(1));
        let (system, trees) = (self.system_library.clone(), self.trees.clone());
        let inquire = move || {
            let cards = start_library(&system, &trees, Attach::All).map(|library| {
                addresses.iter().map(|card| (card.clone(), library.describe(card))).collect()
            });
            let _ =
                sender.send(Answer { addresses, cards, took: start.elapsed(), at: Instant::now() });
        };
        let _ = std::thread::Builder::new().name("nvml".into()).spawn(inquire);
        (start, answer)
    }
}

/// Several may be installed, and only the one that matches the loaded driver starts.
fn start_library(system: &Path, trees: &[PathBuf], attach: Attach) -> Result<Library, String> {
    let places = trees.iter().flat_map(|tree| LIBRARY_DIRS.iter().map(move |dir| (tree, dir)));
    let in_trees = places
        .filter_map(|(tree, dir)| Root::of_tree(tree).locate("", &format!("{dir}/{LIBRARY}")).ok());
    let mut failure = None;
    for path in in_trees.chain([system.into()]) {
        match Library::start(&path, attach) {
            Some(Ok(library)) => return Ok(library),
            Some(Err(error)) => failure = failure.or(Some(error.to_string())),
            None => {}
        }
    }
    Err(failure.unwrap_or_else(|| match attach {
        Attach::All => format!("cannot load {LIBRARY}, so GPU memory is unknown"),
        Attach::WhenAsked => format!("cannot load {LIBRARY}"),
    }))
}

pub enum Reply {
    Given(Cards),
    /// With how long it has been so.
    Awaited(Duration),
}

impl Reply {
    fn awaited(look: &Look, so_far: Duration) -> Self {
        look.rescan_after((so_far / 10).clamp(Duration::from_millis(200), RETRY));
        Self::Awaited(so_far)
    }

    /// Adds what the library says of a card. `earlier` is the card as it was last reported.
    pub fn describe(
        &self,
        look: &Look,
        (device, uuid): (&mut GpuDevice, &mut String),
        earlier: Option<&GpuDevice>,
    ) {
        let trouble = match self {
            Self::Given(Ok(cards)) => match cards.get(&device.address) {
                None => return,
                Some(Ok(facts)) => {
                    if facts.is_joining {
                        look.rescan_after(6 * RETRY);
                    }
                    return facts.add_to(device, uuid);
                }
                Some(Err(failure)) if failure.blames_card(cards.values().any(Result::is_ok)) => {
                    if device.error.is_empty() {
                        device.error = failure.to_string();
                    }
                    None
                }
                Some(Err(failure)) => Some(failure.to_string()),
            },
            Self::Given(Err(why)) => Some(why.clone()),
            Self::Awaited(so_far) => {
                let is_known = earlier.is_some_and(|card| card.memory_bytes.is_some());
                (!is_known || *so_far > WORTH_A_NOTE).then(|| "NVML has not answered yet".into())
            }
        };
        // A flagged card is offered to no work, so the library's own trouble neither flags a card
        // nor clears one.
        if let Some(earlier) = earlier.filter(|card| is_verdict(&card.error))
            && device.error.is_empty()
        {
            device.error.clone_from(&earlier.error);
        }
        trouble.into_iter().for_each(|trouble| look.note(trouble));
        look.mark_gap(&Fault::new(&format!("NVML/{}", device.address), "no answer"));
        look.rescan_after(RETRY);
    }
}

/// Whether asking about a card would wake it. The driver holds interrupts only for one that it has started.
pub fn is_idle(card: &Dir) -> bool {
    crate::probes::is_asleep(card) || !card.has("msi_irqs")
}

/// Whether a card's `error` came from the library.
pub fn is_verdict(error: &str) -> bool {
    error.starts_with("nvml")
}

#[cfg(test)]
pub mod tests;
