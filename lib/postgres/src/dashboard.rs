//! The read-only login for psql and Grafana.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::error::cannot;
use crate::{Cluster, Result};

const CREATE_LOGIN: &str = include_str!("../../../deploy/sql/dashboard-login.sql");
/// In a cluster of its own, the login can be denied what Postgres lets everyone do.
const DENY_STORAGE: &str = "
    REVOKE TEMPORARY ON DATABASE postgres FROM PUBLIC;
    REVOKE ALL ON SCHEMA public FROM PUBLIC;
    REVOKE EXECUTE ON FUNCTION lo_creat, lo_create, lo_from_bytea FROM PUBLIC;
";

impl Cluster {
    /// Lets a login on loopback TCP read schema `muster`, which must exist, and nothing else.
    /// Its URL is the same in every run, unless another program has taken the port.
    pub fn open_to_dashboards(&self) -> Result<String> {
        let kept = self.home.recall("password");
        let password = match kept.filter(|text| text.bytes().all(|b| b.is_ascii_alphanumeric())) {
            Some(password) => password,
            None => new_password()?,
        };
        self.home.remember("password", &password)?;
        self.sql(&format!(
            "SET muster.dashboard_password = '{password}'; {DENY_STORAGE} {CREATE_LOGIN}"
        ))?;
        Ok(format!("postgres://dashboard:{password}@127.0.0.1:{}/postgres", self.port))
    }
}

pub(crate) fn new_password() -> Result<String> {
    let (source, mut bytes) = (Path::new("/dev/urandom"), [0; 16]);
    let read = File::open(source).and_then(|mut file| file.read_exact(&mut bytes));
    read.map_err(cannot("read", source))?;
    Ok(format!("{:032x}", u128::from_le_bytes(bytes)))
}
