//! `--apply`: the rules and the worker's configuration that an aggregator is started with.

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use muster_proto::v1::rule_service_server::RuleService;
use muster_proto::v1::{ApplyRulesRequest, RuleFile};
use tonic::{Code, Request};

use crate::StartError;
use crate::api::{Api, Backend, Staged};

const SOURCE: &str = "aggregator";
/// Aggregators that start together may each find that another got in first.
const MOST_TRIES: usize = 10;

/// Nobody is there to confirm a disruption, so such a change waits behind an alarm.
pub async fn apply(directory: &Path, backend: &Arc<Backend>) -> Result<(), StartError> {
    let place = directory.display();
    let failed =
        |why: &dyn std::fmt::Display| StartError::Setting(format!("cannot apply {place}: {why}"));
    let files = read(directory).map_err(|error| failed(&error))?;
    let wanted =
        ApplyRulesRequest { files, source: SOURCE.into(), prune: true, ..Default::default() };
    for _ in 0..MOST_TRIES {
        let mut request = Request::new(wanted.clone());
        request
            .extensions_mut()
            .insert(Staged { actor: SOURCE.into(), time: SystemTime::now().into() });
        match Api(backend.clone()).apply_rules(request).await {
            Ok(answer) => {
                let warnings = answer.into_inner().change.unwrap_or_default().warnings;
                warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
            }
            Err(status) if status.code() == Code::Aborted => continue,
            Err(status) if status.code() == Code::FailedPrecondition => {
                let message = format!(
                    "the files in {place} would disrupt nodes, so they are not in force; see how, and \
                     confirm it, with `muster apply -f {place} --source {SOURCE} --prune`"
                );
                tracing::warn!("{message}\n{}", status.message());
                let _ = backend
                    .alarms
                    .held_files
                    .set((backend.view.read().rollout.generation, message));
            }
            Err(status) => return Err(failed(&status.message())),
        }
        return Ok(());
    }
    Err(failed(&"others keep changing the rules; start again"))
}

/// A mounted ConfigMap has hidden directories beside its files.
fn read(directory: &Path) -> std::io::Result<Vec<RuleFile>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if !name.starts_with('.') && entry.path().is_file() {
            files.push(RuleFile { name, text: fs::read_to_string(entry.path())? });
        }
    }
    files.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(files)
}
