//! Forwards one port between the host's loopback and a child's. A socket stays in the network in which it was made. So
//! each side accepts connections on a listener that the other side made, and forwards them to its own loopback.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::base::interrupt;

/// Each connection needs two threads.
const MAX_CONNECTIONS: usize = 256;

/// Accepts connections until it is dropped.
pub struct Relay {
    _alive: Arc<()>,
}

impl Relay {
    pub fn start(listener: TcpListener, port: u16) -> io::Result<Self> {
        let alive = Arc::new(());
        let owner = Arc::downgrade(&alive);
        // Each open connection holds a clone, so the count of clones is the count of connections.
        let open = Arc::new(());
        thread::Builder::new().spawn(move || {
            while owner.strong_count() > 0 {
                let wait = Timespec::try_from(interrupt::POLL).ok();
                if poll(&mut [PollFd::new(&listener, PollFlags::IN)], wait.as_ref())
                    .is_ok_and(|ready| ready > 0)
                    && let Ok((client, _)) = listener.accept()
                    && Arc::strong_count(&open) <= MAX_CONNECTIONS
                {
                    let counted = open.clone();
                    let _ = thread::Builder::new().spawn(move || (forward(&client, port), counted));
                }
            }
        })?;
        Ok(Self { _alive: alive })
    }
}

fn forward(client: &TcpStream, port: u16) -> io::Result<()> {
    let server = TcpStream::connect(
        &[SocketAddr::from((Ipv4Addr::LOCALHOST, port)), (Ipv6Addr::LOCALHOST, port).into()][..],
    )?;
    let pump = |mut from: &TcpStream, mut to: &TcpStream| {
        let _ = to.set_nodelay(true);
        let _ = io::copy(&mut from, &mut to);
        to.shutdown(Shutdown::Write)
    };
    thread::scope(|scope| {
        thread::Builder::new().spawn_scoped(scope, || pump(client, &server))?;
        pump(&server, client)
    })
}
