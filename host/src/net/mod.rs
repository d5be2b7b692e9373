//! The one HTTP client. It follows no redirect, so a header goes only to the origin that was asked.

mod origin;

use std::sync::{LazyLock, mpsc};
use std::time::Duration;

pub use origin::Origin;
use serde_json::Value;
use ureq::http;
use ureq::tls::{RootCerts, TlsConfig};

use crate::base::text::clip;
use crate::base::{Error, Result, interrupt};

pub const MAX_BODY_BYTES: u64 = 8 * bytesize::MIB;

static CLIENT: LazyLock<ureq::Agent> = LazyLock::new(|| {
    ureq::Agent::config_builder()
        .http_status_as_error(false)
        .max_redirects(0)
        .timeout_connect(Some(Duration::from_secs(30)))
        .user_agent(concat!("stagekeep/", env!("CARGO_PKG_VERSION")))
        .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
        .build()
        .into()
});

#[derive(Clone)]
pub struct Request {
    pub method: String,
    pub url: String,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
    pub timeout: Duration,
    /// Of the response.
    pub max_body: u64,
}

pub struct Response {
    pub status: u16,
    /// Their names are in lower case.
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Request {
    pub fn new(method: &str, url: impl Into<String>) -> Self {
        let (headers, body) = Default::default();
        Self {
            method: method.into(),
            url: url.into(),
            headers,
            body,
            timeout: Duration::from_secs(60),
            max_body: MAX_BODY_BYTES,
        }
    }

    pub fn header(mut self, name: &str, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    pub fn json(self, body: &Value) -> Self {
        Self { body: body.to_string().into(), ..self.header("content-type", "application/json") }
    }

    /// Any status is an `Ok`. An error of kind `Input` means that nothing was sent.
    pub fn send(self) -> Result<Response> {
        let origin = Origin::of(&self.url).map_err(Error::input)?;
        let builder = http::Request::builder().method(self.method.as_str()).uri(&self.url);
        let request = self.headers.iter().fold(builder, |builder, (name, value)| builder.header(name, value));
        let request = request
            .body(self.body)
            .map_err(|error| Error::input(format!("bad request for {origin}: {error}")))?;
        // On a thread, so that Ctrl-C doesn't wait for a slow server.
        let (sender, receiver) = mpsc::channel();
        std::thread::spawn(move || sender.send(exchange(request, self.timeout, self.max_body)));
        loop {
            interrupt::check()?;
            match receiver.recv_timeout(interrupt::POLL) {
                Ok(result) => {
                    return result
                        .map_err(|error| Error::failed(format!("the request to {origin} failed: {error}")));
                }
                Err(mpsc::RecvTimeoutError::Timeout) => {}
                Err(error) => {
                    return Err(Error::failed(format!("the request to {origin} was lost: {error}")));
                }
            }
        }
    }
}

fn exchange(
    request: http::Request<Vec<u8>>,
    timeout: Duration,
    max_body: u64,
) -> std::result::Result<Response, ureq::Error> {
    let request = CLIENT.configure_request(request).timeout_global(Some(timeout)).build();
    let mut response =
        if request.body().is_empty() && matches!(request.method().as_str(), "GET" | "HEAD" | "DELETE") {
            CLIENT.run(request.map(drop))?
        } else {
            CLIENT.run(request)?
        };
    let body = response.body_mut().with_config().limit(max_body).read_to_vec()?;
    let text = |value: &http::HeaderValue| String::from_utf8_lossy(value.as_bytes()).into_owned();
    let headers = response.headers().iter().map(|(name, value)| (name.to_string(), text(value))).collect();
    Ok(Response { status: response.status().as_u16(), headers, body })
}

impl Response {
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(known, _)| known == name).map(|(_, value)| value.as_str())
    }

    /// The status, with the server's own message.
    pub fn complaint(&self) -> String {
        let json: Value = serde_json::from_slice(&self.body).unwrap_or_default();
        let body = String::from_utf8_lossy(&self.body);
        let message = json["error"]["message"].as_str().or(json["message"].as_str()).unwrap_or(&body);
        format!("HTTP {} {}", self.status, clip(message.trim(), 500)).trim_end().into()
    }
}
