//! Tokens and enrolments as rows.

use std::collections::BTreeMap;
use std::time::SystemTime;

use muster_proto::Timestamp;
use muster_proto::v1::{Enrolment, Token};

use crate::{Item, units};

fn is_past(time: Option<Timestamp>) -> bool {
    time.is_some_and(|time| SystemTime::from(time) <= SystemTime::now())
}

fn expiry(time: Option<Timestamp>) -> String {
    time.map_or("never".into(), |time| time.to_string())
}

impl Item for Token {
    const PLURAL: &str = "tokens";
    const COLUMNS: &[&str] = &["NAME", "ROLE", "STATUS", "USES", "EXPIRES", "AGE"];
    const WIDE_COLUMNS: &[&str] = &["CREATOR", "TAINTS", "REJOIN"];

    fn name(&self) -> String {
        self.name.clone()
    }

    fn cells(&self) -> Vec<String> {
        let status = match self.max_uses {
            Some(most) if self.uses >= most => "Used",
            _ if is_past(self.expire_time) => "Expired",
            _ => "Valid",
        };
        let uses = match self.max_uses {
            Some(most) => format!("{}/{most}", self.uses),
            None if self.role == "join" => self.uses.to_string(),
            None => String::new(),
        };
        let (expires, age) = (expiry(self.expire_time), units::age(self.create_time));
        vec![self.name.clone(), self.role.clone(), status.into(), uses, expires, age]
    }

    fn wide_cells(&self) -> Vec<String> {
        vec![self.creator.clone(), self.taints.join(","), self.rejoin.join(",")]
    }

    fn labels(&self) -> Option<&BTreeMap<String, String>> {
        Some(&self.labels)
    }
}

impl Item for Enrolment {
    const PLURAL: &str = "enrolments";
    const COLUMNS: &[&str] = &["NAME", "STATUS", "TOKEN", "EXPIRES", "AGE"];

    fn name(&self) -> String {
        self.name.clone()
    }

    fn cells(&self) -> Vec<String> {
        let status = match (self.revoked, is_past(self.expire_time)) {
            (true, _) => "Revoked",
            (false, true) => "Expired",
            (false, false) => "Valid",
        };
        let (expires, age) = (expiry(self.expire_time), units::age(self.join_time));
        vec![self.name.clone(), status.into(), self.token.clone(), expires, age]
    }
}
