//! Files that hold secrets.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, fchown};
use std::path::Path;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Owner {
    Writer,
    /// So that a service can read what root wrote in its directory.
    Directory,
}

/// Replaces `path` in one step that survives a power cut. Only its owner can ever read it.
pub fn write_secret(path: &Path, contents: &str, owner: Owner) -> io::Result<()> {
    let directory = path.parent().filter(|parent| *parent != "").unwrap_or(Path::new("."));
    DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
    // Renaming would replace a device such as /dev/stdout instead of writing to it.
    if fs::symlink_metadata(path).is_ok_and(|old| !old.is_file()) {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mut draft = tempfile::NamedTempFile::new_in(directory)?;
    let (own, wanted) = (draft.as_file().metadata()?, directory.metadata()?);
    if owner == Owner::Directory && own.uid() == 0 && wanted.uid() != 0 {
        fchown(draft.as_file(), Some(wanted.uid()), Some(wanted.gid()))?;
    }
    draft.write_all(contents.as_bytes())?;
    draft.as_file().sync_all()?;
    draft.persist(path)?;
    File::open(directory)?.sync_all()
}

/// For before a secret is printed: a file that the shell made with `>` is readable by all.
pub fn make_stdout_private() -> io::Result<()> {
    let output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let metadata = output.metadata()?;
    if !metadata.is_file() || metadata.mode() & 0o077 == 0 {
        return Ok(());
    }
    output.set_permissions(Permissions::from_mode(0o600)).map_err(|cause| {
        io::Error::other(format!(
            "others could read the file that the token would go to, and that cannot be changed: \
             {cause}; run `umask 077` and write to a new file"
        ))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_readable_file_is_replaced_by_a_private_one() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("key");
        fs::write(&path, "old").unwrap();
        write_secret(&path, "new", Owner::Directory).unwrap();
        assert_eq!(fs::read_to_string(&path).unwrap(), "new");
        assert_eq!(path.metadata().unwrap().mode() & 0o777, 0o600);
        assert_eq!(directory.path().read_dir().unwrap().count(), 1);
    }
}
