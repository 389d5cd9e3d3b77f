//! The queries of the dashboards in `deploy/grafana`, as Grafana would send them.

use std::fs;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

const DIRECTORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../deploy/grafana/dashboards");
const RANGE_SECONDS: u64 = 30 * 86_400;

pub struct Query {
    /// Such as `Fleet: Nodes by CPU`.
    pub title: String,
    pub sql: String,
    pub is_time_series: bool,
    pub datasource: String,
}

/// Those of every variable and panel, over the last 30 days and with `node` chosen.
pub fn queries(node: &str) -> Result<Vec<Query>> {
    let mut paths: Vec<_> =
        fs::read_dir(DIRECTORY)?.map(|it| Ok(it?.path())).collect::<Result<_>>()?;
    paths.sort();
    let mut queries = Vec::new();
    for path in paths {
        let dashboard: Value = serde_json::from_slice(&fs::read(&path)?)?;
        let variables = || items(&dashboard["templating"]["list"]);
        let mut add = |owner: &Value, name: &str, sql: &Value, is_time_series| {
            let mut sql = expand_macros(sql.as_str().context("a query has no SQL")?)?;
            for variable in variables() {
                let value = variable["current"]["value"].as_str().unwrap_or(node);
                let placeholder = format!("${{{}:sqlstring}}", text(&variable["name"]));
                sql = sql.replace(&placeholder, &format!("'{value}'"));
            }
            ensure!(!sql.contains('$'), "an unknown macro or unquoted variable is in: {sql}");
            let title = format!("{}: {}", text(&dashboard["title"]), text(&owner[name]));
            let datasource = text(&owner["datasource"]["uid"]).into();
            queries.push(Query { title, sql, is_time_series, datasource });
            Ok(())
        };
        for variable in variables() {
            add(variable, "label", &variable["query"], false)?;
        }
        for panel in items(&dashboard["panels"]) {
            ensure!(panel["targets"][0].is_object(), "{} has no query", panel["title"]);
            for target in items(&panel["targets"]) {
                add(panel, "title", &target["rawSql"], target["format"] == "time_series")?;
            }
        }
    }
    Ok(queries)
}

fn expand_macros(sql: &str) -> Result<String> {
    let to = std::time::UNIX_EPOCH.elapsed()?.as_secs() + 1;
    let from = to - RANGE_SECONDS;
    let filter = format!("changed_at BETWEEN to_timestamp({from}) AND to_timestamp({to})");
    Ok(sql
        .replace("$__unixEpochFrom()", &from.to_string())
        .replace("$__unixEpochTo()", &to.to_string())
        .replace("$__timeFilter(changed_at)", &filter))
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
