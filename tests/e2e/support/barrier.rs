use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use super::{Reply, Web, World};

/// The operation of a test guest that waits until [`World::let_guests_go`]. The guest has to be able to read
/// `signal`. Unlike a [`Barrier`], this is no effect, so the guest still works on the checkout itself.
pub const WAIT_FOR_GO: &str = "wait-for-go|signal";

impl World {
    pub fn hold_guests(&self) -> &Self {
        self.write("signal", "no")
    }

    pub fn let_guests_go(&self) {
        // In place and with the same length, since the host keeps the file open.
        let mut signal = std::fs::File::options().write(true).open(self.path("signal")).unwrap();
        std::io::Write::write_all(&mut signal, b"go").unwrap();
    }
}

/// Holds the first request that it gets until the test lets it go, so that a test can act in the middle of a run.
pub struct Barrier {
    pub web: Web,
    arrived: Receiver<()>,
    release: Sender<()>,
}

impl Barrier {
    pub fn new() -> Self {
        let ((arrive, arrived), (release, released)) = (mpsc::channel(), mpsc::channel());
        let mut first = Some(released);
        let web = Web::start(move |_| {
            if let Some(released) = first.take() {
                let _ = arrive.send(()).map(|()| released.recv());
            }
            Reply::text(200, "")
        });
        Self { web, arrived, release }
    }

    /// A shell command that waits at the barrier.
    pub fn wait(&self) -> String {
        format!("curl -s {}", self.web.url)
    }

    /// Does `act` while the first request is held.
    pub fn meanwhile<T>(&self, act: impl FnOnce() -> T) -> T {
        self.arrived.recv_timeout(Duration::from_secs(120)).expect("nothing came to the barrier");
        let result = act();
        self.release.send(()).unwrap();
        result
    }
}
