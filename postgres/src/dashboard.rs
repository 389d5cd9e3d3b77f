//! The read-only login for psql and Grafana.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::error::cannot;
use crate::{Cluster, Result};

/// The limits keep a forgotten session from using up connections or holding a migration back.
const GRANTS: &str = "
    ALTER ROLE dashboard CONNECTION LIMIT 30;
    ALTER ROLE dashboard SET search_path = muster;
    ALTER ROLE dashboard SET default_transaction_read_only = on;
    ALTER ROLE dashboard SET idle_in_transaction_session_timeout = '5min';
    REVOKE TEMPORARY ON DATABASE postgres FROM PUBLIC;
    REVOKE ALL ON SCHEMA public FROM PUBLIC;
    REVOKE EXECUTE ON FUNCTION lo_creat, lo_create, lo_from_bytea FROM PUBLIC;
    GRANT USAGE ON SCHEMA muster TO dashboard;
    GRANT SELECT ON ALL TABLES IN SCHEMA muster TO dashboard;
    ALTER DEFAULT PRIVILEGES IN SCHEMA muster GRANT SELECT ON TABLES TO dashboard;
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
            "DO $$ BEGIN CREATE ROLE dashboard; EXCEPTION WHEN duplicate_object THEN END $$;
             ALTER ROLE dashboard LOGIN PASSWORD '{password}';
             {GRANTS}"
        ))?;
        Ok(format!("postgres://dashboard:{password}@127.0.0.1:{}/postgres", self.port))
    }
}

fn new_password() -> Result<String> {
    let (source, mut bytes) = (Path::new("/dev/urandom"), [0; 16]);
    let read = File::open(source).and_then(|mut file| file.read_exact(&mut bytes));
    read.map_err(cannot("read", source))?;
    Ok(format!("{:032x}", u128::from_le_bytes(bytes)))
}
