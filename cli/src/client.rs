//! Calls to the aggregators, with a deadline, failover and retries.

use std::cell::{Cell, OnceCell, RefCell};
use std::convert::Infallible;
use std::time::Duration;

use anyhow::{Result, anyhow};
use muster_client::connection::{Connection, Options, Server};
use muster_client::{cause_of, is_transient};
use muster_proto::v1::{GetCallerRequest, GetCallerResponse};
use muster_trust::root_cause;
use tokio::runtime::Runtime;
use tonic::{Code, Response, Status};

use crate::{console, resources};

/// Pauses between rounds over all the aggregators; enough to ride out a restart of one.
const PAUSES_MS: [u64; 4] = [100, 300, 900, 2000];

/// An aggregator's answer that another try would not change.
#[derive(Debug, thiserror::Error)]
#[error("{}{}", .0.message(), advice(.0))]
pub struct Refused(pub Status);

/// What to do next, where the aggregator, which serves other clients too, has not said.
fn advice(status: &Status) -> String {
    match status.code() {
        Code::Unimplemented => {
            " (the server does not know this call; check --server, or upgrade the aggregator)"
                .into()
        }
        // tonic's words for an answer that is not gRPC.
        _ if status.message().contains("while receiving response with status") => {
            " (this is a web server, perhaps Muster's site; give --server the port of --listen)"
                .into()
        }
        Code::Internal | Code::Unknown => " (the aggregator's log may say more)".into(),
        Code::NotFound
            if status.message().contains(" not found") && !status.message().contains(';') =>
        {
            let kind = status.message().split(' ').next().and_then(resources::find);
            kind.map(|it| format!("; `muster get {}` lists them", it.plural())).unwrap_or_default()
        }
        _ => String::new(),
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

/// Connects on first use, so commands that work offline can ignore it.
pub struct Client {
    options: Options,
    /// Worked out once, since the token may come from standard input.
    servers: OnceCell<Vec<Server>>,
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
    is_secured: bool,
}

impl Client {
    pub fn new(options: Options) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        Ok(Self {
            options,
            servers: OnceCell::new(),
            runtime,
            preferred: Cell::new(0),
            connection: RefCell::new(None),
        })
    }

    pub fn options(&self) -> &Options {
        &self.options
    }

    pub fn servers(&self) -> Result<&[Server]> {
        if let Some(servers) = self.servers.get() {
            return Ok(servers);
        }
        let servers = self.options.servers()?;
        Ok(self.servers.get_or_init(|| servers))
    }

    /// Overrides the options. It must come before the first call.
    pub fn use_servers(&self, servers: Vec<Server>) {
        self.servers.get_or_init(|| servers);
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
        let (servers, limit) = (self.servers()?, self.options.request_timeout);
        let is_secured = !servers.iter().any(Server::is_plain);
        let mut failures = Failures { is_secured, ..Failures::default() };
        let tries = self.keep_trying(servers, &call, &mut failures);
        let patiently = async {
            tokio::select! {
                outcome = tokio::time::timeout(limit, tries) => outcome,
                never = show_waiting() => match never {},
            }
        };
        match self.block_on(patiently) {
            Ok(Some(answer)) => return Ok(answer.map_err(Refused)?),
            Ok(None) => {}
            Err(_) => {
                self.connection.take();
                let server = &servers[self.preferred.get()];
                let limit = humantime::format_duration(limit);
                failures
                    .last_round
                    .push(format!("{server}: no answer in {limit} (--request-timeout)"));
            }
        }
        Err(failures.into_error())
    }

    /// Who the aggregator takes this client to be, and what it says of itself.
    pub fn caller(&self) -> Result<GetCallerResponse> {
        self.call(async |to| to.trust().get_caller(GetCallerRequest {}).await)
    }

    /// For reading a stream that [`Client::call`] opened.
    pub fn block_on<T>(&self, future: impl Future<Output = T>) -> T {
        self.runtime.block_on(future)
    }

    async fn keep_trying<T>(
        &self,
        servers: &[Server],
        call: &impl AsyncFn(Connection) -> Result<Response<T>, Status>,
        failures: &mut Failures,
    ) -> Option<Result<T, Status>> {
        let mut pauses = PAUSES_MS.into_iter();
        loop {
            for _ in servers {
                let server = &servers[self.preferred.get()];
                let cause = match self.connect(server).await {
                    Err(error) => root_cause(&error),
                    Ok(connection) => {
                        failures.request_was_sent = true;
                        match call(connection).await {
                            Err(status) if is_transient(&status) => cause_of(&status),
                            answer => return Some(answer.map(Response::into_inner)),
                        }
                    }
                };
                failures.last_round.push(format!("{server}: {cause}"));
                self.connection.take();
                self.preferred.set((self.preferred.get() + 1) % servers.len());
            }
            // With nothing listening, the address is most likely wrong: say so at once.
            let pause = pauses.next().filter(|_| failures.request_was_sent)?;
            tokio::time::sleep(Duration::from_millis(fastrand::u64(pause / 2..=pause))).await;
            failures.last_round.clear();
        }
    }

    async fn connect(&self, server: &Server) -> Result<Connection, tonic::transport::Error> {
        let connection = match self.connection.take() {
            Some(connection) => connection,
            None => Connection::open(server).await?,
        };
        self.connection.replace(Some(connection.clone()));
        Ok(connection)
    }
}

async fn show_waiting() -> Infallible {
    let mut seconds = 0;
    loop {
        tokio::time::sleep(Duration::from_secs(1)).await;
        seconds += 1;
        console::progress(format_args!("Waiting for the aggregator ({seconds}s)"));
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
        } else if self.is_secured {
            anyhow!(
                "cannot reach an aggregator at {causes}\nCheck that it runs, or name another with \
                 --server or `muster login`."
            )
        } else {
            anyhow!(
                "cannot reach an aggregator at {causes}\nStart one with `muster up`, or name \
                 yours with --server or MUSTER_SERVER."
            )
        }
    }
}
