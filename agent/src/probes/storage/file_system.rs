//! The size of the file system in which containers keep their scratch data.

use std::fs;
use std::os::unix::fs::MetadataExt;

use nix::sys::statvfs::statvfs;

use crate::host::Look;

/// The state record of the size that was last reported.
const REPORTED: &str = "var-lib-bytes";

pub fn var_lib_bytes(look: &Look) -> Option<u64> {
    let root = &look.host.root;
    let locate = |path| root.locate("", path).ok().filter(|path| path.is_dir());
    let dir = locate("var/lib/kubelet").or_else(|| locate("var/lib"))?;
    // In a captured tree it is a plain directory, and its size would be the reader's own disk's.
    if !root.is_live() && fs::metadata(&dir).ok()?.dev() == fs::metadata(locate("sys")?).ok()?.dev()
    {
        return None;
    }
    let found = statvfs(&dir).ok()?;
    let bytes =
        u64::try_from(u128::from(found.blocks()) * u128::from(found.fragment_size())).ok()?;
    // A ZFS file system's size varies with what its neighbours hold.
    let last = look.host.state.load(REPORTED).try_into().ok().map(u64::from_le_bytes);
    let bytes = last.filter(|last| last.abs_diff(bytes) < last / 100).unwrap_or(bytes);
    look.host.state.store(REPORTED, bytes.to_le_bytes().into());
    Some(bytes).filter(|bytes| *bytes > 0)
}
