//! Finds the system's Postgres.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use crate::{Error, Result};

/// The first with lz4 compression.
const OLDEST: u32 = 14;

/// Packages keep each version off PATH, in `PARENT/PREFIX*/bin`.
const VERSIONED_PLACES: [(&str, &str); 5] = [
    ("/usr/lib/postgresql", ""),
    ("/usr", "pgsql"),
    ("/usr/local", "pgsql"),
    ("/usr/lib", "postgresql"),
    ("/usr/lib64", "postgresql"),
];

#[derive(Clone, Debug)]
pub(crate) struct Install {
    pub bin: PathBuf,
    pub version: u32,
}

impl Install {
    /// The version that made `data` or, if there is none yet, the newest.
    pub fn find(data: &Path) -> Result<Self> {
        let mut installs = match env::var_os("MUSTER_POSTGRES_BIN").filter(|bin| !bin.is_empty()) {
            Some(bin) => vec![Self::at(bin.as_ref()).ok_or(Error::BadOverride(bin.into()))?],
            None => usual_places().iter().filter_map(|bin| Self::at(bin)).collect(),
        };
        installs.sort_by_key(|install| std::cmp::Reverse(install.version));
        let made_by = fs::read_to_string(data.join("PG_VERSION")).ok();
        if let Some(version) = made_by.and_then(|text| text.trim().parse().ok()) {
            let same = installs.into_iter().find(|install| install.version == version);
            return same.ok_or(Error::VersionMissing { data: data.into(), version });
        }
        match installs.into_iter().next() {
            Some(newest) if newest.version >= OLDEST => Ok(newest),
            Some(newest) => Err(Error::TooOld(newest.version)),
            None => Err(Error::NotInstalled),
        }
    }

    fn at(bin: &Path) -> Option<Self> {
        let bin = fs::canonicalize(bin).ok()?;
        if !["initdb", "postgres", "psql"].iter().all(|program| bin.join(program).is_file()) {
            return None;
        }
        let banner = Command::new(bin.join("postgres")).arg("--version").output().ok()?.stdout;
        let banner = String::from_utf8_lossy(&banner);
        let version = banner.split(|c: char| !c.is_ascii_digit()).find_map(|n| n.parse().ok())?;
        Some(Self { bin, version })
    }
}

fn usual_places() -> Vec<PathBuf> {
    let mut places: Vec<_> = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
    for (parent, prefix) in VERSIONED_PLACES {
        for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
            if entry.file_name().to_string_lossy().starts_with(prefix) {
                places.push(entry.path().join("bin"));
            }
        }
    }
    places
}
