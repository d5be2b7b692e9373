use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use super::{Reply, Web};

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
