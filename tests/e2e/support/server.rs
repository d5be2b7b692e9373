use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

/// Listens on loopback, and notes the first line of each connection. Children can write nothing that
/// outlasts a crash, so this is how a test counts what they did.
pub struct Server {
    pub port: u16,
    heard: Arc<Mutex<Vec<String>>>,
}

impl Server {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { port: listener.local_addr().unwrap().port(), heard: Arc::default() };
        let heard = server.heard.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let mut line = String::new();
                let _ = BufReader::new(&stream).read_line(&mut line);
                heard.lock().unwrap().push(line.trim().into());
                let _ = stream.write_all(b"pong\n");
            }
        });
        server
    }

    /// A shell command that sends `line`, and prints the reply.
    pub fn call(&self, line: &str) -> String {
        format!("bash -c \"exec 3<>/dev/tcp/127.0.0.1/{} && echo {line} >&3 && cat <&3\"", self.port)
    }

    pub fn take(&self) -> Vec<String> {
        std::mem::take(&mut self.heard.lock().unwrap())
    }
}

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}
