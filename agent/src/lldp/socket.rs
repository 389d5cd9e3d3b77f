//! A packet socket that gets only LLDP.
#![allow(unsafe_code)]

use std::collections::HashMap;
use std::io;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::libc;
use nix::net::if_::if_nameindex;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{LinkAddr, recvfrom};

use super::frame::{self, Sender};

const ETHERTYPE: u16 = 0x88cc;
/// No bridge forwards what is sent to this address.
const NEAREST_BRIDGE: [u8; 8] = [0x01, 0x80, 0xc2, 0, 0, 0x0e, 0, 0];
/// A switch sends two frames a minute. The kernel drops those of a flood.
const MOST_FRAMES_AT_ONCE: usize = 1000;

pub struct Socket {
    fd: OwnedFd,
    /// The names of the ports, by their numbers.
    ports: HashMap<usize, String>,
}

impl Socket {
    pub fn open() -> io::Result<Self> {
        let kind = libc::SOCK_DGRAM | libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK;
        // SAFETY: the call takes no pointer, and nothing else owns the descriptor that it returns.
        let fd = unsafe {
            OwnedFd::from_raw_fd(Errno::result(libc::socket(
                libc::AF_PACKET,
                kind,
                ETHERTYPE.to_be().into(),
            ))?)
        };
        let socket = Self { fd, ports: HashMap::new() };
        // A frame is then told as its port's, and not its bond's.
        socket.set(libc::PACKET_ORIGDEV, &1)?;
        Ok(socket)
    }

    fn set<T>(&self, option: libc::c_int, value: &T) -> io::Result<()> {
        let (pointer, size) = (std::ptr::from_ref(value).cast(), size_of::<T>() as libc::socklen_t);
        // SAFETY: the kernel reads no more than `size` bytes of a live value.
        let status = unsafe {
            libc::setsockopt(self.fd.as_raw_fd(), libc::SOL_PACKET, option, pointer, size)
        };
        Ok(Errno::result(status).map(drop)?)
    }

    /// Asks the ports that are there now to let the frames through.
    pub fn join(&mut self, is_port: impl Fn(&str) -> bool) {
        let Ok(interfaces) = if_nameindex() else { return };
        let all = interfaces
            .iter()
            .map(|it| (it.index() as usize, it.name().to_string_lossy().into_owned()));
        let mut ports: HashMap<_, _> = all.filter(|(_, name)| is_port(name)).collect();
        ports.retain(|index, _| {
            let (mr_ifindex, mr_type) = (*index as libc::c_int, libc::PACKET_MR_MULTICAST as u16);
            let wish =
                libc::packet_mreq { mr_ifindex, mr_type, mr_alen: 6, mr_address: NEAREST_BRIDGE };
            self.ports.contains_key(index) || self.set(libc::PACKET_ADD_MEMBERSHIP, &wish).is_ok()
        });
        self.ports = ports;
    }

    /// Each sender that is heard in this time, with the port that heard it.
    pub fn receive_for(&self, time: Duration) -> Vec<(String, Sender)> {
        let (end, mut heard, mut buffer) = (Instant::now() + time, Vec::new(), [0; 2048]);
        let left = || end.saturating_duration_since(Instant::now());
        for _ in (0..MOST_FRAMES_AT_ONCE).take_while(|_| !left().is_zero()) {
            let _ = poll(
                &mut [PollFd::new(self.fd.as_fd(), PollFlags::POLLIN)],
                PollTimeout::try_from(left()).unwrap_or(PollTimeout::ZERO),
            );
            if let Ok((length, Some(from))) = recvfrom::<LinkAddr>(self.fd.as_raw_fd(), &mut buffer)
            {
                heard.extend(
                    self.ports.get(&from.ifindex()).cloned().zip(frame::read(&buffer[..length])),
                );
            } else if left() < Duration::from_millis(2) {
                break;
            }
        }
        std::thread::sleep(left());
        heard
    }
}
