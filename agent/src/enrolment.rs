//! What `muster-agent join` leaves in the state directory.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use muster_trust::{Identity, Key, Owner, write_secret};

use crate::Error;
use crate::fingerprint::Machine;
use crate::uplink::Address;

const DEFAULT_DIRECTORY: &str = "/var/lib/muster-agent";
const IDENTITY: &str = "identity.pem";
const AGGREGATORS: &str = "aggregators";
/// The fingerprint and host name that joined, by which a copy of the disk knows itself.
const MACHINE: &str = "joined-machine";
/// The key of a join that has not been answered.
const PENDING_KEY: &str = "joining.pem";

#[derive(Clone)]
pub struct Enrolment {
    pub directory: PathBuf,
}

impl Enrolment {
    pub fn at(state_dir: Option<&Path>) -> Self {
        Self { directory: state_dir.unwrap_or(Path::new(DEFAULT_DIRECTORY)).into() }
    }

    /// Nothing if this machine has not joined.
    pub fn identity(&self) -> Result<Option<Identity>, Error> {
        let parse = |text: Vec<u8>| Identity::from_pem(&text).ok_or_else(|| self.damaged(IDENTITY));
        self.read(IDENTITY)?.map(parse).transpose()
    }

    pub fn aggregators(&self) -> Result<Vec<Address>, Error> {
        let text = self.read(AGGREGATORS)?.ok_or(Error::NoAggregator)?;
        let addresses: Result<Vec<_>, _> =
            String::from_utf8_lossy(&text).split_whitespace().map(str::parse).collect();
        addresses.ok().filter(|all| !all.is_empty()).ok_or_else(|| self.damaged(AGGREGATORS))
    }

    pub fn machine(&self) -> Option<Machine> {
        let text = String::from_utf8(self.read(MACHINE).ok()??).ok()?;
        let mut words = text.split_whitespace().map(String::from);
        Some(Machine { fingerprint: words.next()?, name: words.next() })
    }

    /// It is on disk before it is used, so that a join whose reply is lost can be repeated.
    pub fn key_for_join(&self) -> Result<Key, Error> {
        let kept = self.read(PENDING_KEY)?.and_then(|text| Key::from_pem(&text));
        let key = kept.unwrap_or_else(Key::generate);
        self.write(PENDING_KEY, &key.to_pem()).map(|()| key)
    }

    pub fn finish_join(
        &self,
        identity: &Identity,
        aggregators: &[Address],
        machine: &Machine,
    ) -> Result<(), Error> {
        let lines: Vec<_> = aggregators.iter().map(|address| format!("{address}\n")).collect();
        self.write(AGGREGATORS, &lines.concat())?;
        self.write(IDENTITY, &identity.to_pem())?;
        let Machine { name, fingerprint } = machine;
        self.write(MACHINE, &format!("{fingerprint} {}\n", name.as_deref().unwrap_or_default()))?;
        let _ = fs::remove_file(self.directory.join(PENDING_KEY));
        Ok(())
    }

    /// Leaves alone what a join has written since `old` was read.
    pub fn finish_renewal(&self, old: &Identity, new: &Identity) -> Result<(), Error> {
        match self.identity()? {
            Some(current) if current.node() == old.node() => self.write(IDENTITY, &new.to_pem()),
            _ => Ok(()),
        }
    }

    fn read(&self, name: &str) -> Result<Option<Vec<u8>>, Error> {
        match fs::read(self.directory.join(name)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            outcome => outcome.map(Some).map_err(|error| self.failed("read", name, &error)),
        }
    }

    fn write(&self, name: &str, text: &str) -> Result<(), Error> {
        write_secret(&self.directory.join(name), text, Owner::Directory)
            .map_err(|error| self.failed("write", name, &error))
    }

    fn failed(&self, action: &str, name: &str, error: &std::io::Error) -> Error {
        let path = self.directory.join(name);
        let advice = match error.kind() {
            ErrorKind::PermissionDenied => "; run as root, or give another --state-dir",
            _ => "",
        };
        Error::Enrolment(format!("cannot {action} {}: {error}{advice}", path.display()))
    }

    fn damaged(&self, name: &str) -> Error {
        let path = self.directory.join(name);
        Error::Enrolment(format!("{} is damaged; run `muster-agent join` again", path.display()))
    }
}
