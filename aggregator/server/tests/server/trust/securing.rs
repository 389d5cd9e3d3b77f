//! From an open database to a secured one, and never back.

use muster_aggregator::Aggregator;
use muster_postgres::Cluster;
use muster_trust::{Dialer, Token};
use serde_json::json;
use tonic::Code;

use super::{Secured, administer, start};
use crate::harness::{self, Server, assert_refused, until};

async fn until_served(fleet: &Secured, token: &Token) {
    let dialer = Dialer::new(token.ca, None);
    until("it has the new CA", async || dialer.connect(&fleet.endpoint()).await.is_ok()).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_running_aggregator_closes_at_init_and_its_nodes_join_without_consent() {
    let (postgres, server) = harness::start().await;
    let agent = server.join("a").await;
    let uid = server.node("a").await.uid;
    let database = administer(&postgres).await;
    assert!(database.admin_token().await.unwrap_err().to_string().contains("is not secured"));

    let mut fleet = Secured { server, admin: database.init(false).await.unwrap() };
    assert_refused(agent.dismissal().await, Code::Unauthenticated, "has been secured");
    assert_refused(fleet.server.list(json!({})).await, Code::Unauthenticated, "needs TLS");
    until_served(&fleet, &fleet.admin).await;
    fleet.enrol("a").await;
    assert_eq!(fleet.node("a").await.uid, uid);

    assert!(database.init(false).await.unwrap_err().to_string().contains("already secured"));
    assert_eq!(postgres.sql("SELECT count(*) FROM muster_store.authority_keys").unwrap(), "1");
    let recovered = database.admin_token().await.unwrap().token;
    assert_eq!(fleet.whoami(&recovered).await.unwrap().role, "admin");
}

#[tokio::test(flavor = "multi_thread")]
async fn neither_insecure_nor_an_older_database_opens_a_secured_aggregator() {
    let (postgres, fleet) = start().await;
    let insecure = Server::start(&postgres, |config| config.insecure = true).await;
    assert_refused(insecure.list(json!({})).await, Code::Unauthenticated, "needs TLS");

    postgres
        .sql(
            "BEGIN; UPDATE muster_store.head SET revision = 0, batch_id = 0;
             DELETE FROM muster_store.objects; DELETE FROM muster_store.log; COMMIT",
        )
        .unwrap();
    until("the restore is noticed", async || fleet.whoami(&fleet.admin).await.is_err()).await;
    assert_refused(fleet.server.list(json!({})).await, Code::Unauthenticated, "needs TLS");
}

#[tokio::test(flavor = "multi_thread")]
async fn replacing_the_ca_voids_every_credential_and_keeps_the_nodes() {
    let (postgres, mut fleet) = start().await;
    let (_identity, agent) = fleet.enrol("a").await;
    let uid = fleet.node("a").await.uid;
    let new = administer(&postgres).await.init(true).await.unwrap();
    let old = std::mem::replace(&mut fleet.admin, new);
    assert!(agent.dismissal().await.is_err());
    until_served(&fleet, &fleet.admin).await;

    let refusal = Dialer::new(old.ca, None).connect(&fleet.endpoint()).await.unwrap_err();
    assert!(format!("{refusal:?}").contains("wrong CA"), "{refusal:?}");
    assert_refused(fleet.whoami(&old).await, Code::Unauthenticated, "revoked");
    fleet.enrol("a").await;
    assert_eq!(fleet.node("a").await.uid, uid);
    assert_eq!(postgres.sql("SELECT count(*) FROM muster_store.authority_keys").unwrap(), "1");
}

#[tokio::test(flavor = "multi_thread")]
async fn postgres_is_reached_over_verified_tls_with_a_password_from_a_file() {
    use std::fs;

    let mut postgres = Cluster::temporary().unwrap();
    let files = tempfile::tempdir().unwrap();
    let [own, other] = [(); 2].map(|()| super::certificates::self_signed("localhost"));
    // Postgres may see its directory by another path, so it writes these files itself.
    let write = |name: &str, text: &str| {
        format!(
            "DO $do$ BEGIN EXECUTE format('COPY (SELECT string_to_table(%L, chr(10))) TO PROGRAM %L',
                '{text}', 'umask 077; cat > {name}'); END $do$;"
        )
    };
    let rules = "local all all trust\nhostssl all hub 127.0.0.1/32 scram-sha-256";
    let setup = [
        write("server.crt", &own.certificate),
        write("server.key", &own.key),
        write("pg_hba.conf", rules),
    ];
    postgres.sql(&setup.concat()).unwrap();
    postgres.sql("ALTER SYSTEM SET ssl = on; CREATE ROLE hub LOGIN PASSWORD 'p@ss/word'; CREATE DATABASE hub OWNER hub").unwrap();
    postgres.restart().unwrap();

    let (root, password) = (files.path().join("root.crt"), files.path().join("password"));
    fs::write(&password, "p@ss/word\r\n").unwrap();
    let port = postgres.sql("SHOW port").unwrap();
    let connect = async |host: &str, trusted: &str| {
        fs::write(&root, trusted).unwrap();
        let mut config = harness::config(&postgres);
        config.database_url = format!(
            "postgres://hub@{host}:{port}/hub?sslmode=verify-full&sslrootcert={}",
            root.display()
        );
        config.database_password_file = Some(password.clone());
        Aggregator::start(config).await.map_err(|error| error.to_string())
    };
    for (host, trusted, cure) in [
        ("localhost", &other.certificate, "sslrootcert"),
        ("127.0.0.1", &own.certificate, "use a name"),
    ] {
        let error = connect(host, trusted).await.err().unwrap();
        assert!(error.contains(cure) && !error.contains("p@ss"), "{error}");
    }
    let _aggregator = connect("localhost", &own.certificate).await.unwrap();
    let encrypted = "SELECT bool_and(ssl) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE usename = 'hub'";
    assert_eq!(postgres.sql(encrypted).unwrap(), "t");
}
