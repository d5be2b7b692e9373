//! The messages between the host and the init, one each way. A message is some listening sockets, and then JSON after
//! its length.

use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::net::TcpListener;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use rustix::io::{FdFlags, fcntl_setfd};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage,
    SendFlags, recvmsg, sendmsg,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Linux passes at most 253 descriptors in one message.
const MAX_SOCKETS: usize = 250;
const MAX_MESSAGE: u64 = 256 << 20;

pub fn send(mut socket: &UnixStream, message: &impl Serialize, listeners: &[TcpListener]) -> io::Result<()> {
    let fds: Vec<_> = listeners.iter().map(AsFd::as_fd).collect();
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_SOCKETS))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if !fds.is_empty() {
        control.push(SendAncillaryMessage::ScmRights(&fds));
    }
    sendmsg(socket, &[IoSlice::new(b"!")], &mut control, SendFlags::empty())?;
    let json = serde_json::to_vec(message)?;
    socket.write_all(&[&(json.len() as u32).to_le_bytes()[..], &json].concat())
}

pub fn receive<T: DeserializeOwned>(mut socket: &UnixStream) -> io::Result<(T, Vec<TcpListener>)> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_SOCKETS))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    recvmsg(socket, &mut [IoSliceMut::new(&mut [0])], &mut control, RecvFlags::empty())?;
    let mut listeners = Vec::new();
    for message in control.drain() {
        if let RecvAncillaryMessage::ScmRights(fds) = message {
            for fd in fds {
                fcntl_setfd(&fd, FdFlags::CLOEXEC)?;
                listeners.push(fd.into());
            }
        }
    }
    let mut length = [0; 4];
    socket.read_exact(&mut length)?;
    let mut json = Vec::new();
    socket.take(MAX_MESSAGE.min(u32::from_le_bytes(length).into())).read_to_end(&mut json)?;
    Ok((serde_json::from_slice(&json)?, listeners))
}
