//! `get classes`.

use std::process::ExitCode;

use anyhow::Result;
use muster_proto::v1::{ListHardwareClassesRequest, ListHardwareClassesResponse};

use super::Resource;
use crate::client::{Client, Refused};
use crate::commands::get;
use crate::output::{self, Printer, units};
use crate::{console, exit, pages};

pub struct Classes;

impl Resource for Classes {
    fn spellings(&self) -> &'static [&'static str] {
        &["class", "classes"]
    }

    fn get(&self, client: &Client, names: &[String], args: &get::Args) -> Result<ExitCode> {
        if args.watch {
            return Err(exit::usage("watch the nodes, with -L muster/hardware-class"));
        }
        let answer = list(client, args.selector.clone().unwrap_or_default())?;
        if !names.is_empty() {
            return output::print_named(&args.output, names, |name| {
                let found = answer.classes.iter().find(|class| class.name == name);
                let message =
                    format!("no node is in class {name:?}; `muster get classes` lists them");
                Ok(found.cloned().ok_or(Refused(tonic::Status::not_found(message)))?)
            });
        }
        let mut printer = Printer::new(&args.output);
        answer.classes.iter().try_for_each(|class| printer.add(class))?;
        printer.finish(&answer)?;
        if answer.unclassified_count > 0 {
            let nodes = units::count(answer.unclassified_count as usize, "node");
            console::note(format_args!("{nodes} reported too little to have a class."));
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn list(client: &Client, selector: String) -> Result<ListHardwareClassesResponse> {
    let request = ListHardwareClassesRequest { selector, page_size: 5000, ..Default::default() };
    let (mut classes, mut last) = (Vec::new(), ListHardwareClassesResponse::default());
    pages::each(|page_token| {
        let request = ListHardwareClassesRequest { page_token, ..request.clone() };
        last =
            client.call(async |to| to.hardware().list_hardware_classes(request.clone()).await)?;
        classes.append(&mut last.classes);
        Ok(last.next_page_token.clone())
    })?;
    Ok(ListHardwareClassesResponse { classes, ..last })
}
