//! How a connection to an aggregator is made.

use std::time::Duration;

pub use muster_trust::Address;
use muster_trust::{Dialer, root_cause};
use tonic::Status;
use tonic::transport::Channel;

use crate::host::tidy;

const CONNECT_DEADLINE: Duration = Duration::from_secs(3);
/// Longer, since handshakes queue when a whole fleet comes back.
const HANDSHAKE_DEADLINE: Duration = Duration::from_secs(8);

/// Sets no keep-alive: the replies to heartbeats show whether the aggregator is there.
pub async fn connect(address: &Address, tls: Option<&Dialer>) -> Result<Channel, Status> {
    let endpoint = address.endpoint();
    let channel = match tls {
        Some(dialer) => dialer.connect(&endpoint.connect_timeout(HANDSHAKE_DEADLINE)).await,
        None => endpoint.connect_timeout(CONNECT_DEADLINE).connect().await,
    };
    channel.map_err(|error| Status::unavailable(tidy(&root_cause(&error))))
}
