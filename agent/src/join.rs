//! `muster-agent join`: trades a join token for a certificate.

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use muster_proto::v1::trust_service_client::TrustServiceClient;
use muster_proto::v1::{JoinRequest, JoinResponse};
use muster_trust::{CaPin, Dialer, Identity, Key, Token};
use tonic::{Code, Request, Status};

use crate::Error;
use crate::daemon::parse_name;
use crate::enrolment::Enrolment;
use crate::fingerprint::Machine;
use crate::host::{Host, Target};
use crate::state::StateDir;
use crate::uplink::{Address, backoff, connect, reason, within};

pub const JOIN_DEADLINE: Duration = Duration::from_secs(20);
const ROUNDS: u32 = 5;
const LONGEST_WAIT: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
#[command(after_help = "Example:\n  muster-agent join https://hub:7447 --token-file join.token")]
pub struct Options {
    /// The aggregator, as [https://]HOST[:PORT]; give several to fail over. `run` then uses these
    #[arg(value_name = "URL", value_delimiter = ',', required = true)]
    aggregators: Vec<Address>,
    /// A file with a token from `muster token create`, or - for standard input
    #[arg(long, value_name = "FILE")]
    token_file: PathBuf,
    /// The node's name [default: as joined before, or else the host name, in lower case]
    #[arg(long, env = "MUSTER_NAME", value_parser = parse_name)]
    name: Option<String>,
    /// Where to keep the key and the certificate [default: /var/lib/muster-agent]
    #[arg(long, env = "MUSTER_STATE_DIR", value_name = "DIR")]
    state_dir: Option<PathBuf>,
    #[command(flatten)]
    target: Target,
}

pub fn run(options: Options) -> Result<(), Error> {
    let token = Token::read(&options.token_file)
        .map_err(|source| Error::Token { from: Token::source_name(&options.token_file), source })?;
    let aggregators: Vec<_> = options.aggregators.iter().map(|it| it.or_tls(true)).collect();
    if let Some(plain) = aggregators.iter().find(|address| address.is_plain()) {
        return Err(Error::Join(format!(
            "{plain} would send the token in plain text; use https://"
        )));
    }
    let enrolment = Enrolment::at(options.state_dir.as_deref());
    let key = enrolment.key_for_join()?;
    let host = Host::open(&options.target, StateDir::open(&enrolment.directory)?)?;
    let (machine, old) = (Machine::of(&host), enrolment.identity().ok().flatten());
    let is_clone = enrolment.machine().is_some_and(|then| machine.is_clone_of(&then));
    let old = old.filter(|_| !is_clone);
    let earlier_name = old.as_ref().map(|old| old.node().name.clone());
    let name = options.name.or(earlier_name).or(machine.name.clone()).ok_or(Error::Nameless)?;
    let old = old.filter(|old| old.ca() == token.ca);

    let dialer = Dialer::new(token.ca, old.as_ref());
    let request = request_for(&name, &key, &machine.fingerprint);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(crate::failed("start"))?;
    let answer = runtime.block_on(ask_in_turn(&aggregators, &dialer, &token, &request));
    runtime.shutdown_background();
    let identity = identity_from(key, answer.map_err(Error::Join)?, token.ca)?;
    enrolment.finish_join(&identity, &aggregators, &machine)?;
    if let Some(old) = old.filter(|old| old.node().name != name) {
        log!("this machine no longer speaks for node {}", old.node().name);
    }
    let _ = writeln!(io::stdout(), "node/{name} joined");
    let place = options.state_dir.map(|path| format!(" --state-dir {}", path.display()));
    log!(
        "unless it is running, start the service or `muster-agent run{}`",
        place.unwrap_or_default()
    );
    Ok(())
}

pub fn request_for(name: &str, key: &Key, fingerprint: &str) -> JoinRequest {
    let (public_key, proof) = (key.public().into(), key.join_proof(name));
    JoinRequest { name: name.into(), public_key, proof, fingerprint: fingerprint.into() }
}

pub fn identity_from(key: Key, answer: JoinResponse, ca: CaPin) -> Result<Identity, Error> {
    let identity = Identity::new(key, answer.certificate, answer.ca_certificate);
    let identity = identity.filter(|new| new.ca() == ca);
    identity.ok_or_else(|| Error::Join("the certificate is unusable".into()))
}

async fn ask_in_turn(
    aggregators: &[Address],
    dialer: &Dialer,
    token: &Token,
    request: &JoinRequest,
) -> Result<JoinResponse, String> {
    let mut troubles = Vec::new();
    for round in 0..ROUNDS {
        if round > 0 {
            troubles.clear();
            tokio::time::sleep(backoff(round, LONGEST_WAIT)).await;
        }
        for address in aggregators {
            let ask = async {
                let mut request = Request::new(request.clone());
                request.metadata_mut().insert("authorization", token.header());
                TrustServiceClient::new(connect(address, Some(dialer)).await?).join(request).await
            };
            match within(JOIN_DEADLINE, ask).await {
                Ok(answer) => return Ok(answer.into_inner()),
                Err(refusal) if is_final(&refusal) => return Err(reason(&refusal)),
                Err(trouble) => troubles.push(format!("{address}: {}", reason(&trouble))),
            }
        }
    }
    Err(troubles.join("; "))
}

fn is_final(status: &Status) -> bool {
    use Code::{
        AlreadyExists, FailedPrecondition, InvalidArgument, PermissionDenied, Unauthenticated,
    };
    matches!(
        status.code(),
        AlreadyExists | FailedPrecondition | InvalidArgument | PermissionDenied | Unauthenticated
    )
}
