//! A scheduler that chooses for itself, using only the public API.
//!
//! Muster's ranking spreads work out. This one packs it: it takes the fullest node that fits.
//!
//! ```sh
//! cargo run -p muster-aggregator --example scheduler -- http://127.0.0.1:7447 pod.yaml
//! ```

use std::error::Error;
use std::{env, fs};

use muster_proto::v1::placement_service_client::PlacementServiceClient;
use muster_proto::v1::{BindRequest, PlaceRequest};
use tonic::Code;
use tonic::transport::Channel;

const ATTEMPTS: usize = 20;

/// Binds the pod in `manifest`, and returns its node.
pub async fn schedule(channel: Channel, manifest: &str) -> Result<String, Box<dyn Error>> {
    let mut muster = PlacementServiceClient::new(channel);
    for _ in 0..ATTEMPTS {
        let question =
            PlaceRequest { manifest: manifest.into(), limit: Some(0), ..Default::default() };
        let answer = muster.place(question).await?.into_inner();
        let fullest = answer
            .candidates
            .into_iter()
            .min_by_key(|it| it.scores.get("NodeResourcesFit").copied());
        let node = fullest.ok_or(answer.message)?.node;

        let request =
            BindRequest { manifest: manifest.into(), node: node.clone(), ..Default::default() };
        match muster.bind(request).await {
            Ok(_) => return Ok(node),
            // Another caller took the room between the two calls.
            Err(status) if status.code() == Code::FailedPrecondition => {}
            Err(status) => return Err(status.into()),
        }
    }
    Err("other callers kept taking the room first".into())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = env::args().skip(1);
    let server = arguments.next().ok_or("usage: scheduler SERVER POD_FILE...")?;
    let channel = Channel::from_shared(server)?.connect().await?;
    for file in arguments {
        println!("{file}: {}", schedule(channel.clone(), &fs::read_to_string(&file)?).await?);
    }
    Ok(())
}
