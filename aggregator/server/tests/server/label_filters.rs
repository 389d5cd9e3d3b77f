use clap::{Args, Command, FromArgMatches};
use muster_aggregator::Config;
use muster_postgres::Cluster;
use muster_proto::v1::GetRolloutRequest;
use muster_proto::v1::rule_service_client::RuleServiceClient;

use crate::harness::*;

/// Starts an aggregator with `flags`, and returns which CPU flags then have a label.
async fn labelled_after(postgres: &Cluster, flags: &[&str]) -> Vec<String> {
    let arguments = ["aggregator", "--listen=127.0.0.1:0", "--database-url", &postgres.url()];
    let matches = Config::augment_args(Command::new(""))
        .try_get_matches_from(arguments.iter().chain(flags))
        .unwrap();
    let server =
        Server::start(postgres, |config| *config = Config::from_arg_matches(&matches).unwrap())
            .await;
    let mut rules = RuleServiceClient::new(server.channel.clone());
    until("the rollout is done", async || {
        rules.get_rollout(GetRolloutRequest::default()).await.unwrap().get_ref().done
    })
    .await;
    let labels = server.node("a").await.labels;
    labels.keys().filter_map(|key| Some(key.split_once("/cpu-cpuid.")?.1.into())).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn an_aggregator_without_flags_keeps_the_stored_filters() {
    let (postgres, server) = start().await;
    server.register("a", machine(1000)).await.unwrap();

    assert_eq!(labelled_after(&postgres, &["--cpuid-whitelist=SVM"]).await, ["SVM"]);
    assert_eq!(labelled_after(&postgres, &[]).await, ["SVM"]);
    assert_eq!(labelled_after(&postgres, &["--pci-classes=02"]).await, ["SVM"]);
    assert_eq!(labelled_after(&postgres, &["--reset-label-filters"]).await, ["AVX2", "SVM"]);
}
