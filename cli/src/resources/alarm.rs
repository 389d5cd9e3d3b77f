//! `get alarms`.

use std::process::ExitCode;

use anyhow::Result;
use muster_proto::v1::ListAlarmsRequest;

use super::Resource;
use crate::client::{Client, Refused};
use crate::commands::get;
use crate::exit;
use crate::output::{self, Printer};

pub struct Alarms;

impl Resource for Alarms {
    fn spellings(&self) -> &'static [&'static str] {
        &["alarm", "alarms"]
    }

    fn get(&self, client: &Client, names: &[String], args: &get::Args) -> Result<ExitCode> {
        if args.watch || args.selector.is_some() {
            return Err(exit::usage("alarms have no labels, and cannot be watched"));
        }
        let answer = client.call(async |to| to.health().list_alarms(ListAlarmsRequest {}).await)?;
        if !names.is_empty() {
            return output::print_named(&args.output, names, |name| {
                let found = answer.alarms.iter().find(|alarm| alarm.name == name);
                Ok(found.cloned().ok_or(Refused(tonic::Status::not_found(format!(
                    "alarm {name:?} not found"
                ))))?)
            });
        }
        let mut printer = Printer::new(&args.output);
        answer.alarms.iter().try_for_each(|alarm| printer.add(alarm))?;
        printer.finish(&answer)?;
        Ok(ExitCode::SUCCESS)
    }
}
