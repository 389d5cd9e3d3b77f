//! Starts fleets, and runs commands against them.
//!
//! ```ignore
//! let fleet = Fleet::start();
//! let _agent = fleet.join("a", &Machine::new().nic("eth0", 1000));
//! fleet.muster("label node a size=Large").ok();
//! fleet.muster_with("place -f -", POD).exits(3);
//! ```

mod browser;
mod fleet;
mod machine;
pub mod manual;
mod process;
mod programs;
mod secured;
mod slurm;
mod up;

use std::net::TcpListener;
use std::thread;
use std::time::{Duration, Instant};

pub use browser::Browser;
pub use fleet::{Fleet, start_aggregator};
pub use machine::Machine;
pub use muster_testing::{peer, shared};
pub use process::{Background, Outcome, run};
pub use programs::{helps, is_built, on_terminal, program, program_on_terminal};
pub use secured::Secured;
pub use slurm::Slurm;
pub use up::Up;

/// Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(90);

/// Polls until `condition` holds.
#[track_caller]
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let (deadline, mut pause) = (Instant::now() + PATIENCE, Duration::from_millis(5));
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        thread::sleep(pause);
        pause = (pause * 2).min(Duration::from_millis(200));
    }
}

/// A loopback address that nothing listens on, below the ports that the kernel hands out.
pub fn free_address() -> String {
    let candidates =
        std::iter::repeat_with(|| format!("127.0.0.1:{}", fastrand::u16(8_000..15_000)));
    candidates.take(1000).find(|address| TcpListener::bind(address).is_ok()).unwrap()
}

/// Runs `muster ARGUMENTS` with no aggregator, and `input` on its standard input.
pub fn offline(arguments: &str, input: &str) -> Outcome {
    run(program("muster", arguments).env("MUSTER_SERVER", free_address()), input)
}
