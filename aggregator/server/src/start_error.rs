//! Why an aggregator cannot start.

use std::io;
use std::net::SocketAddr;

use crate::store::StoreError;

/// The message says what to do.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    #[error("{0}")]
    Setting(String),
    #[error("cannot listen on {address}: {cause}; {}", listen_advice(.cause))]
    Listen { address: SocketAddr, cause: io::Error },
    #[error("{0}")]
    Database(String),
}

fn listen_advice(cause: &io::Error) -> &'static str {
    match cause.kind() {
        io::ErrorKind::AddrInUse => "stop what is using that port, or choose another with --listen",
        _ => "choose an address of this machine and a port above 1023 with --listen",
    }
}

impl From<StoreError> for StartError {
    fn from(error: StoreError) -> Self {
        Self::Database(error.to_string())
    }
}

impl From<muster_fleet::error::Error> for StartError {
    fn from(error: muster_fleet::error::Error) -> Self {
        Self::Database(error.to_string())
    }
}
