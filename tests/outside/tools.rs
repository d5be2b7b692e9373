use std::process::Child;

/// A path among the programs that `tests/run-outside` installed.
pub fn tool(path: &str) -> String {
    format!("{}/{path}", std::env::var("STAGEKEEP_TEST_TOOLS").expect("run this with tests/run-outside"))
}

/// A server that ends with its test.
pub struct Daemon(pub Child);

impl Daemon {
    pub fn stop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.stop();
    }
}
