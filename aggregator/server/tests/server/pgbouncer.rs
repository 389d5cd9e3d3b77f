use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Command, Stdio};

use muster_postgres::Cluster;
use serde_json::json;

use crate::harness::*;

struct Pooler(Child);

impl Drop for Pooler {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn aggregators_work_through_transaction_pooling() {
    let Some(_) = muster_testing::peer("pgbouncer") else { return };
    let postgres = Cluster::temporary().unwrap();
    let owner = "CREATE ROLE muster LOGIN PASSWORD 'secret'; CREATE DATABASE muster OWNER muster";
    postgres.sql(owner).unwrap();
    let access_rules = postgres.sql("SHOW hba_file").unwrap();
    let rules = "VALUES ('local all all trust'), ('host muster muster 127.0.0.1/32 md5')";
    postgres.sql(&format!("COPY ({rules}) TO '{access_rules}'; SELECT pg_reload_conf()")).unwrap();
    let postgres_port = postgres.sql("SHOW port").unwrap();
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let settings = tempfile::NamedTempFile::new().unwrap();
    settings.as_file().set_permissions(PermissionsExt::from_mode(0o644)).unwrap();
    // Round robin and a reset make sure that no transaction finds what the last one left.
    let text = format!(
        "[databases]\nmuster = host=127.0.0.1 port={postgres_port} user=muster password=secret\n\
         [pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n\
         auth_type = any\npool_mode = transaction\ndefault_pool_size = 3\nserver_round_robin = 1\n\
         server_reset_query_always = 1\n"
    );
    std::fs::write(&settings, text).unwrap();
    let mut command = Command::new("pgbouncer");
    if std::os::unix::fs::MetadataExt::uid(&settings.as_file().metadata().unwrap()) == 0 {
        command.args(["-u", "nobody"]);
    }
    let _pooler = Pooler(command.arg(settings.path()).stderr(Stdio::null()).spawn().unwrap());
    until("PgBouncer listens", async || TcpStream::connect(("127.0.0.1", port)).is_ok()).await;

    let url = format!("postgres://muster@127.0.0.1:{port}/muster");
    let start = || Server::start(&postgres, |config| config.database_url = url.clone());
    let (a, b) = tokio::join!(start(), start());
    let mut agent = a.join("n").await;
    for speed in 1..20 {
        agent.report(network(speed).into_sections()).await.unwrap();
        let edit = json!({"all": true, "labels": [format!("speed={speed}")], "overwrite": true});
        let node = a.node_at("n", b.edit(edit).await.unwrap().revision).await.unwrap();
        assert_eq!(node.labels["speed"], node.labels["muster/nic-speed-mbps"]);
    }
    let history: muster_proto::v1::ListNodeChangesRequest = message(json!({"name": "n"}));
    assert_eq!(b.nodes().list_node_changes(history).await.unwrap().into_inner().changes.len(), 39);
}
