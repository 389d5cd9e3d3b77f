//! Wakes probes when the kernel announces a change. Polling catches whatever is missed here.

use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::Path;
use std::sync::Arc;

use nix::errno::Errno;
use nix::libc;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};
use nix::sys::socket::{
    self, AddressFamily, MsgFlags, NetlinkAddr, SockFlag, SockProtocol, SockType,
};

use crate::host::Host;
use crate::privileged;
use crate::probes::{FEATURE_DIRS, HANDED_IN};
use crate::scanner::Waker;

/// Link events and the kernel's own uevents are each the first group of their protocol.
const FIRST_GROUP: u32 = 1;
/// A `nlmsghdr` and an `ifinfomsg`.
const LINK_HEADER_BYTES: usize = 32;

pub fn start(host: Arc<Host>, waker: Waker) -> io::Result<()> {
    let listen = |protocol, what| {
        let socket = host.root.is_live().then(|| subscribe(protocol))?;
        socket.map_err(|error| log!("cannot listen for {what}, so polling only: {error}")).ok()
    };
    let links = listen(SockProtocol::NetlinkRoute, "link events");
    let uevents = listen(SockProtocol::NetlinkKObjectUEvent, "uevents");
    let watch = |what| {
        let files = Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC);
        files.map_err(|error| log!("cannot watch {what}, so polling only: {error}")).ok()
    };
    let (files, verdicts) = (watch("feature files"), watch("the privileged checks"));
    let triggers = Triggers { host, waker, links, uevents, files, verdicts };
    std::thread::Builder::new().name("triggers".into()).spawn(move || triggers.run()).map(drop)
}

fn subscribe(protocol: SockProtocol) -> nix::Result<OwnedFd> {
    let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
    let socket = socket::socket(AddressFamily::Netlink, SockType::Datagram, flags, protocol)?;
    socket::bind(socket.as_raw_fd(), &NetlinkAddr::new(0, FIRST_GROUP))?;
    Ok(socket)
}

struct Triggers {
    host: Arc<Host>,
    waker: Waker,
    links: Option<OwnedFd>,
    uevents: Option<OwnedFd>,
    files: Option<Inotify>,
    verdicts: Option<Inotify>,
}

impl Triggers {
    fn run(self) {
        self.watch_feature_files();
        self.watch_verdicts();
        let sockets = self.links.iter().chain(&self.uevents).map(AsFd::as_fd);
        let sources = sockets.chain(self.files.iter().chain(&self.verdicts).map(AsFd::as_fd));
        let mut sources: Vec<_> = sources.map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
        let mut buffer = [0; 8192];
        while matches!(poll(&mut sources, PollTimeout::NONE), Ok(_) | Err(Errno::EINTR)) {
            let mut receive = |socket: &Option<OwnedFd>, handle: fn(&Self, &[u8])| {
                let Some(socket) = socket else { return };
                match socket::recv(socket.as_raw_fd(), &mut buffer, MsgFlags::empty()) {
                    Ok(length) => handle(&self, &buffer[..length]),
                    // Events were dropped, so anything may have changed.
                    Err(Errno::ENOBUFS) => self.waker.wake(|probe| !probe.subsystems.is_empty()),
                    Err(_) => {}
                }
            };
            receive(&self.links, Self::on_link_event);
            receive(&self.uevents, Self::on_uevent);
            if self.files.as_ref().is_some_and(|files| files.read_events().is_ok()) {
                self.watch_feature_files();
            }
            let events =
                self.verdicts.iter().flat_map(|files| files.read_events().unwrap_or_default());
            if events
                .filter_map(|event| event.name)
                .any(|name| is_of_the_checks(&name.to_string_lossy()))
            {
                self.watch_verdicts();
            }
        }
    }

    fn on_link_event(&self, message: &[u8]) {
        if guest_link(message).is_none_or(|name| self.host.includes_interface(name)) {
            self.waker.wake(|probe| probe.kind == "network");
        }
    }

    fn on_uevent(&self, message: &[u8]) {
        if let Some(subsystem) = subsystem(message) {
            self.waker.wake(|probe| probe.subsystems.contains(&subsystem));
        }
    }

    fn watch_feature_files(&self) {
        let Some(files) = &self.files else { return };
        let changes = AddWatchFlags::IN_CLOSE_WRITE
            | AddWatchFlags::IN_CREATE
            | AddWatchFlags::IN_DELETE
            | AddWatchFlags::IN_MOVE
            | AddWatchFlags::IN_MOVE_SELF
            | AddWatchFlags::IN_ATTRIB;
        FEATURE_DIRS.iter().for_each(|dir| self.watch(files, dir, changes));
        self.waker.wake(|probe| probe.kind == "local");
    }

    fn watch_verdicts(&self) {
        let Some(files) = &self.verdicts else { return };
        self.watch(
            files,
            privileged::DIRECTORY,
            AddWatchFlags::IN_CREATE | AddWatchFlags::IN_MOVED_TO,
        );
        self.waker.wake(|probe| probe.kind == HANDED_IN);
    }

    /// Watches a directory or, until it exists, its nearest ancestor.
    fn watch(&self, files: &Inotify, dir: &str, changes: AddWatchFlags) {
        Path::new(dir).ancestors().any(|dir| {
            let path = self.host.root.locate("", &dir.to_string_lossy());
            path.is_ok_and(|path| files.add_watch(&path, changes).is_ok())
        });
    }
}

/// Whether a new file is a verdict, or a directory on the way to them.
fn is_of_the_checks(name: &str) -> bool {
    name.ends_with(".json") || privileged::DIRECTORY.split('/').any(|part| part == name)
}

/// The subsystem of a uevent, unless it is about a loop device.
fn subsystem(uevent: &[u8]) -> Option<&str> {
    let value =
        |key: &[u8]| uevent.split(|byte| *byte == 0).find_map(|pair| pair.strip_prefix(key));
    let is_loop = value(b"DEVNAME=").is_some_and(|name| name.starts_with(b"loop"));
    str::from_utf8(value(b"SUBSYSTEM=")?).ok().filter(|_| !is_loop)
}

/// The name in a link event, if the link is a container's.
fn guest_link(message: &[u8]) -> Option<&str> {
    let attributes = message.get(LINK_HEADER_BYTES..)?;
    let kind = attribute(attribute(attributes, libc::IFLA_LINKINFO)?, libc::IFLA_INFO_KIND)?;
    let name = str::from_utf8(attribute(attributes, libc::IFLA_IFNAME)?).ok()?;
    matches!(kind, b"veth\0" | b"netkit\0").then(|| name.trim_end_matches('\0'))
}

fn attribute(mut attributes: &[u8], wanted: u16) -> Option<&[u8]> {
    loop {
        let [a, b, c, d] = *attributes.first_chunk()?;
        let length = usize::from(u16::from_ne_bytes([a, b]));
        let payload = attributes.get(4..length)?;
        if u16::from_ne_bytes([c, d]) & libc::NLA_TYPE_MASK as u16 == wanted {
            return Some(payload);
        }
        attributes = attributes.get(length.next_multiple_of(4)..)?;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn uevents_name_their_subsystem_unless_about_a_loop_device() {
        assert_eq!(subsystem(b"add@/x\0SUBSYSTEM=block\0DEVNAME=sdb\0"), Some("block"));
        assert_eq!(subsystem(b"add@/x\0SUBSYSTEM=block\0DEVNAME=loop7\0"), None);
    }

    #[test]
    fn only_a_whole_message_about_a_veth_is_a_guests() {
        let attribute = |kind: u16, payload: &[u8]| {
            let length = payload.len() as u16 + 4;
            let mut bytes = [&length.to_ne_bytes(), &kind.to_ne_bytes(), payload].concat();
            bytes.resize(bytes.len().next_multiple_of(4), 0);
            bytes
        };
        let message = |kind: &[u8]| {
            let info = attribute(libc::IFLA_LINKINFO, &attribute(libc::IFLA_INFO_KIND, kind));
            [vec![0; LINK_HEADER_BYTES], attribute(libc::IFLA_IFNAME, b"a1\0"), info].concat()
        };
        assert_eq!(guest_link(&message(b"bond\0")), None);
        let veth = message(b"veth\0");
        assert_eq!(guest_link(&veth), Some("a1"));
        assert!((0..veth.len()).all(|length| guest_link(&veth[..length]).is_none()));
    }
}
