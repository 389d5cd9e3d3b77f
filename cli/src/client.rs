//! Calls to the aggregators, with a deadline, failover and retries.

use std::cell::{Cell, RefCell};
use std::error::Error;
use std::time::Duration;

use anyhow::{Result, anyhow};
use tokio::runtime::Runtime;
use tonic::transport::Endpoint;
use tonic::{Code, Response, Status};

use crate::connection::{Connection, Options};

/// Pauses between rounds over all the aggregators; enough to ride out a restart of one.
const PAUSES_MS: [u64; 4] = [100, 300, 900, 2000];

/// An aggregator's answer that another try would not change.
#[derive(Debug, thiserror::Error)]
#[error("{}{}", .0.message(), advice(.0.code()))]
pub struct Refused(pub Status);

fn advice(code: Code) -> &'static str {
    match code {
        Code::Unimplemented => {
            " (the server does not know this call; check --server, or upgrade the aggregator)"
        }
        Code::Internal | Code::Unknown => " (the aggregator's log may say more)",
        _ => "",
    }
}

/// The code with which an aggregator refused, if that is what `error` is.
pub fn refusal(error: &anyhow::Error) -> Option<Code> {
    error.downcast_ref::<Refused>().map(|refused| refused.0.code())
}

/// For a write's `request_id`. Make it outside [`Client::call`], so that retries share it.
pub fn request_id() -> String {
    format!("{:032x}", fastrand::u128(..))
}

/// Whether the trouble lies with one aggregator or the way to it, and not with the request.
pub fn is_transient(status: &Status) -> bool {
    let is_transport_failure = status.source().is_some();
    is_transport_failure
        || matches!(
            status.code(),
            Code::Unavailable | Code::ResourceExhausted | Code::Cancelled | Code::DeadlineExceeded
        )
}

/// Connects on first use, so commands that work offline can ignore it.
pub struct Client {
    options: Options,
    runtime: Runtime,
    /// The index of the aggregator to try first: the last that answered.
    preferred: Cell<usize>,
    connection: RefCell<Option<Connection>>,
}

/// What went wrong in the tries so far.
#[derive(Default)]
struct Failures {
    last_round: Vec<String>,
    request_was_sent: bool,
}

impl Client {
    pub fn new(options: Options) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        Ok(Self { options, runtime, preferred: Cell::new(0), connection: RefCell::new(None) })
    }

    /// Runs `call`, perhaps several times: a write must carry a [`request_id`].
    ///
    /// ```ignore
    /// let page = client.call(async |to| to.nodes().list_nodes(request.clone()).await)?;
    /// ```
    pub fn call<T>(
        &self,
        call: impl AsyncFn(Connection) -> Result<Response<T>, Status>,
    ) -> Result<T> {
        let (endpoints, limit) = (self.options.endpoints()?, self.options.request_timeout);
        let mut failures = Failures::default();
        let tries = self.keep_trying(&endpoints, &call, &mut failures);
        match self.block_on(async { tokio::time::timeout(limit, tries).await }) {
            Ok(Some(answer)) => return Ok(answer.map_err(Refused)?),
            Ok(None) => {}
            Err(_) => {
                self.connection.take();
                let server = address(&endpoints[self.preferred.get()]);
                let limit = humantime::format_duration(limit);
                failures
                    .last_round
                    .push(format!("{server}: no answer in {limit} (--request-timeout)"));
            }
        }
        Err(failures.into_error())
    }

    /// For reading a stream that [`Client::call`] opened.
    pub fn block_on<T>(&self, future: impl Future<Output = T>) -> T {
        self.runtime.block_on(future)
    }

    async fn keep_trying<T>(
        &self,
        endpoints: &[Endpoint],
        call: &impl AsyncFn(Connection) -> Result<Response<T>, Status>,
        failures: &mut Failures,
    ) -> Option<Result<T, Status>> {
        let mut pauses = PAUSES_MS.into_iter();
        loop {
            for _ in endpoints {
                let endpoint = &endpoints[self.preferred.get()];
                let cause = match self.connect(endpoint).await {
                    Err(error) => root_cause(&error),
                    Ok(connection) => {
                        failures.request_was_sent = true;
                        match call(connection).await {
                            Err(status) if is_transient(&status) => match status.source() {
                                Some(source) => root_cause(source),
                                None => status.message().to_owned(),
                            },
                            answer => return Some(answer.map(Response::into_inner)),
                        }
                    }
                };
                failures.last_round.push(format!("{}: {cause}", address(endpoint)));
                self.connection.take();
                self.preferred.set((self.preferred.get() + 1) % endpoints.len());
            }
            // With nothing listening, the address is most likely wrong: say so at once.
            let pause = pauses.next().filter(|_| failures.request_was_sent)?;
            tokio::time::sleep(Duration::from_millis(fastrand::u64(pause / 2..=pause))).await;
            failures.last_round.clear();
        }
    }

    async fn connect(&self, endpoint: &Endpoint) -> Result<Connection, tonic::transport::Error> {
        let connection = match self.connection.take() {
            Some(connection) => connection,
            None => Connection::open(endpoint).await?,
        };
        self.connection.replace(Some(connection.clone()));
        Ok(connection)
    }
}

impl Failures {
    fn into_error(self) -> anyhow::Error {
        let causes = self.last_round.join("\n  and at ");
        if self.request_was_sent {
            anyhow!(
                "no answer from the aggregator at {causes}\nCheck that --server or MUSTER_SERVER \
                 names an aggregator, and read its log. If this was a change, look whether it was made."
            )
        } else {
            anyhow!(
                "cannot reach an aggregator at {causes}\nStart one with `muster up`, or name \
                 yours with --server or MUSTER_SERVER."
            )
        }
    }
}

fn address(endpoint: &Endpoint) -> String {
    endpoint.uri().to_string().trim_end_matches('/').to_owned()
}

/// The outer errors say only "transport error".
fn root_cause(mut error: &dyn Error) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}
