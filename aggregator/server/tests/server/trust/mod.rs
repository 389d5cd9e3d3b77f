//! A secured aggregator, and callers of each kind.

mod certificates;
mod enrolment;
mod roles;
mod securing;
mod site;
mod tokens;

use muster_aggregator::{Administration, Config};
use muster_postgres::Cluster;
use muster_proto::v1::node_service_client::NodeServiceClient;
use muster_proto::v1::trust_service_client::TrustServiceClient;
use muster_proto::v1::*;
use muster_trust::{Dialer, Identity, Key, Token};
use serde_json::Value;
use tonic::service::Interceptor;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::{Channel, Endpoint};
use tonic::{Request, Status};

use crate::harness::{Agent, Server, machine, message};

#[derive(Clone)]
struct Bearer(Option<Token>);

impl Interceptor for Bearer {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        if let Some(token) = &self.0 {
            request.metadata_mut().insert("authorization", token.header());
        }
        Ok(request)
    }
}

type Link = InterceptedService<Channel, Bearer>;

struct Secured {
    server: Server,
    admin: Token,
}

async fn administer(postgres: &Cluster) -> Administration {
    Administration::open(&postgres.url(), None).await.unwrap()
}

async fn start() -> (Cluster, Secured) {
    start_with(|_| {}).await
}

async fn start_with(adjust: impl FnOnce(&mut Config)) -> (Cluster, Secured) {
    let postgres = Cluster::temporary().unwrap();
    let admin = administer(&postgres).await.init(false).await.unwrap();
    let server = Server::start(&postgres, adjust).await;
    (postgres, Secured { server, admin })
}

impl Secured {
    async fn another(&self, postgres: &Cluster) -> Self {
        Self { server: Server::start(postgres, |_| {}).await, admin: self.admin.clone() }
    }

    fn endpoint(&self) -> Endpoint {
        Endpoint::from_shared(format!("http://{}", self.server.aggregator.address())).unwrap()
    }

    async fn channel(&self, identity: Option<&Identity>) -> Channel {
        Dialer::new(self.admin.ca, identity).connect(&self.endpoint()).await.unwrap()
    }

    async fn link(&self, token: Option<&Token>, identity: Option<&Identity>) -> Link {
        Link::new(self.channel(identity).await, Bearer(token.cloned()))
    }

    async fn trust(&self) -> TrustServiceClient<Link> {
        TrustServiceClient::new(self.link(Some(&self.admin), None).await)
    }

    async fn nodes(&self) -> NodeServiceClient<Link> {
        NodeServiceClient::new(self.link(Some(&self.admin), None).await)
    }

    async fn node(&self, name: &str) -> Node {
        let request = GetNodeRequest { name: name.into(), ..Default::default() };
        self.nodes().await.get_node(request).await.unwrap().into_inner().node.unwrap()
    }

    async fn try_token(&self, request: Value) -> Result<Token, Status> {
        let answer =
            self.trust().await.create_token(message::<CreateTokenRequest>(request)).await?;
        Ok(answer.into_inner().bearer.parse().unwrap())
    }

    async fn token(&self, request: Value) -> Token {
        self.try_token(request).await.unwrap()
    }

    async fn whoami(&self, token: &Token) -> Result<GetCallerResponse, Status> {
        let mut client = TrustServiceClient::new(self.link(Some(token), None).await);
        Ok(client.get_caller(GetCallerRequest {}).await?.into_inner())
    }

    async fn join(&self, name: &str, token: &Token) -> Result<Identity, Status> {
        self.join_with(name, token, Key::generate(), None).await
    }

    async fn join_with(
        &self,
        name: &str,
        token: &Token,
        key: Key,
        old: Option<&Identity>,
    ) -> Result<Identity, Status> {
        let (public_key, proof) = (key.public().into(), key.join_proof(name));
        let request = JoinRequest { name: name.into(), public_key, proof, ..Default::default() };
        let mut client = TrustServiceClient::new(self.link(Some(token), old).await);
        let answer = client.join(request).await?.into_inner();
        Ok(Identity::new(key, answer.certificate, answer.ca_certificate).unwrap())
    }

    async fn renew(&self, old: &Identity) -> Result<Identity, Status> {
        let key = Key::generate();
        let mut client = TrustServiceClient::new(self.channel(Some(old)).await);
        let request = RenewCertificateRequest { public_key: key.public().into() };
        Ok(old
            .renewed(key, client.renew_certificate(request).await?.into_inner().certificate)
            .unwrap())
    }

    async fn attach(
        &mut self,
        identity: &Identity,
        name: &str,
        fingerprint: &str,
    ) -> Result<Agent, Status> {
        self.server.channel = self.channel(Some(identity)).await;
        self.server.attach(name, fingerprint).await
    }

    /// Joins with a new token, attaches and reports.
    async fn enrol(&mut self, name: &str) -> (Identity, Agent) {
        let token = self.token(serde_json::json!({"role": "join"})).await;
        let identity = self.join(name, &token).await.unwrap();
        let mut agent = self.attach(&identity, name, name).await.unwrap();
        agent.report(machine(1000).into_sections()).await.unwrap();
        (identity, agent)
    }
}
