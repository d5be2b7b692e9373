use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use serde_json::Value;

/// A scripted HTTP server on loopback.
pub struct Web {
    pub port: u16,
    pub url: String,
    heard: Arc<Mutex<Vec<Heard>>>,
}

#[derive(Debug, Clone)]
pub struct Heard {
    pub method: String,
    pub path: String,
    pub headers: BTreeMap<String, String>,
    pub body: String,
    pub at: Instant,
}

#[derive(Clone)]
pub struct Reply {
    status: u16,
    headers: Vec<(String, String)>,
    body: Vec<u8>,
}

impl Web {
    pub fn start(mut answer: impl FnMut(&Heard) -> Reply + Send + 'static) -> Self {
        let server = tiny_http::Server::http("127.0.0.1:0").unwrap();
        let port = server.server_addr().to_ip().unwrap().port();
        let web = Self { port, url: format!("http://127.0.0.1:{port}"), heard: Arc::default() };
        let log = web.heard.clone();
        std::thread::spawn(move || {
            for mut request in server.incoming_requests() {
                let mut body = String::new();
                let _ = request.as_reader().read_to_string(&mut body);
                let header = |header: &tiny_http::Header| {
                    (header.field.to_string().to_lowercase(), header.value.to_string())
                };
                let headers = request.headers().iter().map(header).collect();
                let heard = Heard {
                    method: request.method().to_string(),
                    path: request.url().into(),
                    headers,
                    body,
                    at: Instant::now(),
                };
                let Reply { status, headers, body } = answer(&heard);
                log.lock().unwrap().push(heard);
                let mut response = tiny_http::Response::from_data(body).with_status_code(status);
                for (name, value) in headers {
                    response.add_header(tiny_http::Header::from_bytes(name, value).unwrap());
                }
                let _ = request.respond(response);
            }
        });
        web
    }

    /// Gives these in turn, and then the last one for ever.
    pub fn replying(replies: Vec<Reply>) -> Self {
        let mut replies = replies
            .iter()
            .cloned()
            .chain(std::iter::repeat_n(replies[replies.len() - 1].clone(), 1000))
            .collect::<Vec<_>>()
            .into_iter();
        Self::start(move |_| replies.next().unwrap())
    }

    pub fn take(&self) -> Vec<Heard> {
        std::mem::take(&mut self.heard.lock().unwrap())
    }
}

impl Heard {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_default()
    }
}

impl Reply {
    pub fn text(status: u16, body: impl Into<String>) -> Self {
        Self { status, headers: Vec::new(), body: body.into().into() }
    }

    pub fn bytes(body: Vec<u8>) -> Self {
        Self { status: 200, headers: Vec::new(), body }
    }

    pub fn json(status: u16, body: Value) -> Self {
        Self::text(status, body.to_string()).header("content-type", "application/json")
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }
}
