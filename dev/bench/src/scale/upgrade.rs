//! Opens the fleet's database with a later aggregator, and compares every view before and after.

use std::path::Path;
use std::time::Instant;

use anstream::println;
use anyhow::Result;
use muster_proto::v1::GetRolloutRequest;
use muster_proto::v1::rule_service_client::RuleServiceClient;

use super::{Bench, PATIENCE};
use crate::measure::until;
use crate::rig::{Aggregator, channel};

/// For each view, a query that digests its rows in any order. Times of last contact move by themselves.
const DIGESTS: &str = "
    SELECT format(
        'SELECT %1$L, count(*), sum(hashtextextended(ROW(%2$s)::text, 0)) FROM muster.%1$I',
        table_name, string_agg(quote_ident(column_name), ',' ORDER BY ordinal_position)
    )
    FROM information_schema.columns
    WHERE table_schema = 'muster' AND table_name <> 'aggregators' AND column_name <> 'last_seen'
    GROUP BY table_name ORDER BY table_name";

pub async fn measure(bench: Bench, program: &Path) -> Result<()> {
    let Bench { agents, mut aggregator, postgres, directory, .. } = bench;
    aggregator.kill();
    drop(agents);
    let queries = postgres.sql(DIGESTS)?;
    let digests =
        || queries.lines().map(|query| postgres.sql(query)).collect::<Result<Vec<_>, _>>();
    let before = digests()?;

    let start = Instant::now();
    // Nobody reports any more, and nobody is to be missed.
    aggregator =
        Aggregator::prepare_other(program, &postgres.url(), &["--grace=1h"], directory.path())?;
    let serving = aggregator.restart().await?;
    let mut rules = RuleServiceClient::new(channel(aggregator.address));
    let is_done = async || {
        rules.get_rollout(GetRolloutRequest::default()).await.is_ok_and(|it| it.get_ref().done)
    };
    until("every node is derived again", PATIENCE, is_done).await?;
    println!("upgrade: serving after {serving:.1?}, derived again after {:.1?}", start.elapsed());
    aggregator.kill();

    let differing: Vec<_> =
        before.iter().zip(digests()?).filter(|(old, new)| *old != new).collect();
    println!("views: {} of {} give the same rows", before.len() - differing.len(), before.len());
    differing.iter().for_each(|(old, new)| println!("  {old} became {new}"));
    Ok(())
}
