//! The link to Postgres, with the certificates that its manual and Debian teach people to make.

use std::fs;
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::Path;

use muster_postgres::Cluster;
use tempfile::TempDir;

use crate::harness::{Background, eventually, free_address, peer, program, run};

const CERTIFICATES: &str = "
    key() { openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256 -out $1.key; }
    own() { key $1; openssl req -x509 -key $1.key -subj /CN=$2 -out $1.crt; }
    signed() {
        key $1
        openssl req -new -key $1.key -subj /CN=localhost |
            openssl x509 -req -CA ca.crt -CAkey ca.key -out $1.crt ${2:+-extfile <(echo $2)}
    }
    own ca root; own stranger root; own self-signed localhost
    signed modern subjectAltName=DNS:localhost
    signed misnamed subjectAltName=DNS:db.example.com
    signed common-name keyUsage=digitalSignature
    signed version-1";

struct Database {
    postgres: Cluster,
    files: TempDir,
}

impl Database {
    fn start() -> Option<Self> {
        peer("openssl")?;
        let (mut postgres, files) = (Cluster::temporary().unwrap(), TempDir::new().unwrap());
        run(peer("bash")?.args(["-ec", CERTIFICATES]).current_dir(&files), "").ok();
        fs::set_permissions(&files, PermissionsExt::from_mode(0o755)).unwrap();
        postgres
            .sql("CREATE ROLE muster LOGIN PASSWORD 'x'; CREATE DATABASE muster OWNER muster")
            .unwrap();
        let admit =
            "COPY (VALUES ('local all all trust'), ('host all muster samehost scram-sha-256'))
            TO PROGRAM 'cat >pg_hba.conf'";
        postgres.sql(admit).unwrap();
        postgres.restart().unwrap();
        Some(Self { postgres, files })
    }

    fn serve(&mut self, name: &str) {
        let [chain, key] =
            ["crt", "key"].map(|end| self.files.path().join(format!("{name}.{end}")));
        let data = self.postgres.sql("SHOW data_directory").unwrap();
        let owner = Path::new(&data).metadata().map(|it| std::os::unix::fs::MetadataExt::uid(&it));
        let owner = owner
            .ok()
            .or_else(|| Some(nix::unistd::User::from_name("postgres").ok()??.uid.as_raw()));
        chown(&key, owner, None).unwrap();
        let settings = format!(
            "ALTER SYSTEM SET ssl = on; ALTER SYSTEM SET ssl_cert_file = '{}'; ALTER SYSTEM SET ssl_key_file = '{}';",
            chain.display(),
            key.display()
        );
        self.postgres.sql(&settings).unwrap();
        self.postgres.restart().unwrap();
    }

    /// `encrypted` or `plain` if an aggregator starts with this query in its URL, or else its error.
    fn outcome(&self, query: &str) -> String {
        let port = self.postgres.sql("SHOW port").unwrap();
        let mut command = program("muster-aggregator", &format!("--listen {}", free_address()));
        let url = format!("postgres://muster:x@localhost:{port}/muster?{query}");
        command.env("MUSTER_DATABASE_URL", url).env("HOME", self.files.path());
        let mut aggregator = Background::start(command.current_dir(&self.files));
        let has_said = |words| aggregator.stderr().contains(words);
        eventually("it starts or fails", || has_said("serving on") || has_said("error:"));
        let newest = "SELECT CASE WHEN ssl THEN 'encrypted' ELSE 'plain' END FROM pg_stat_ssl
            JOIN pg_stat_activity USING (pid) WHERE usename = 'muster' ORDER BY backend_start DESC LIMIT 1";
        if has_said("error:") {
            aggregator.wait().stderr
        } else {
            self.postgres.sql(newest).unwrap()
        }
    }

    #[track_caller]
    fn expect(&self, query: &str, words: &str) {
        let outcome = self.outcome(query);
        assert!(outcome.contains(words), "{query}: {outcome}");
    }
}

#[test]
fn a_given_root_is_the_only_one_and_is_checked_in_every_mode() {
    let Some(mut database) = Database::start() else { return };
    assert_eq!(database.outcome(""), "plain");
    database.expect("sslmode=verify-full", "it offers no TLS");
    database.serve("modern");
    for mode in ["prefer", "require", "verify-ca", "verify-full"] {
        database.expect(&format!("sslmode={mode}&sslrootcert=ca.crt"), "encrypted");
        database.expect(
            &format!("sslmode={mode}&sslrootcert=stranger.crt"),
            "from no CA that is trusted",
        );
    }
    database.expect("sslmode=verify-full", "put sslrootcert=FILE in the URL");
    database.expect("sslmode=require&sslrootcert=absent.crt", "cannot read sslrootcert absent.crt");

    // A CA that the machine trusts counts only while no root is given.
    let port = database.postgres.sql("SHOW port").unwrap();
    for (root, words) in [("", "not secured"), ("&sslrootcert=stranger.crt", "from no CA")] {
        let mut command = program("muster-aggregator", "admin-token");
        let url = format!("postgres://muster:x@localhost:{port}/muster?sslmode=verify-full{root}");
        command.env("MUSTER_DATABASE_URL", url).env("SSL_CERT_FILE", "ca.crt");
        run(command.current_dir(&database.files), "").fails(1, &[words]);
    }

    database.serve("misnamed");
    database.expect("sslmode=verify-full&sslrootcert=ca.crt", "not for the name localhost");
    database.expect("sslmode=verify-ca&sslrootcert=ca.crt", "encrypted");
}

#[test]
fn the_certificates_that_psql_takes_work() {
    let Some(mut database) = Database::start() else { return };
    for (name, root) in [("self-signed", "self-signed"), ("common-name", "ca"), ("version-1", "ca")]
    {
        database.serve(name);
        database.expect("", "encrypted");
        let verified = format!("sslmode=verify-full&sslrootcert={root}.crt");
        database.expect(&verified, "encrypted");
        database.expect(&format!("{verified}&host=127.0.0.1"), "not for the name 127.0.0.1");
        database.expect("sslmode=verify-full&sslrootcert=stranger.crt", "from no CA");
    }
}
