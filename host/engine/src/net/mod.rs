//! The one HTTP client. It follows no redirect, so a header goes only to the origin that was asked.

use std::io::Read;
use std::sync::{LazyLock, mpsc};
use std::time::{Duration, Instant, SystemTime};

use serde_json::Value;
use ureq::http;
use ureq::tls::{RootCerts, TlsConfig};

use crate::base::text::clip;
use crate::base::{Error, Result, interrupt};
pub use crate::policy::HttpOrigin;

pub(crate) const MAX_BODY_BYTES: u64 = 8 * bytesize::MIB;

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
    /// The most bytes in the response's body.
    pub max_body: u64,
    /// The longest pause once the response has begun.
    pub max_silence: Option<Duration>,
}

/// What the thread that makes a request reports.
enum Progress {
    Receiving,
    Done(std::result::Result<Response, ureq::Error>),
}

pub struct Response {
    pub status: u16,
    /// The headers, with their names in lower case.
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Request {
    pub fn new(method: &str, url: impl Into<String>) -> Self {
        Self {
            method: method.into(),
            url: url.into(),
            headers: Vec::new(),
            body: Vec::new(),
            timeout: Duration::from_secs(60),
            max_body: MAX_BODY_BYTES,
            max_silence: None,
        }
    }

    pub fn header(mut self, name: &str, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    pub fn json(self, body: &Value) -> Self {
        Self { body: body.to_string().into(), ..self.header("content-type", "application/json") }
    }

    /// Sends the request. A response with any status is `Ok`. An error of kind `Input` means that nothing was sent.
    pub fn send(self) -> Result<Response> {
        let origin = HttpOrigin::of(&self.url).map_err(Error::input)?;
        let builder = http::Request::builder().method(self.method.as_str()).uri(&self.url);
        let request = self.headers.iter().fold(builder, |builder, (name, value)| builder.header(name, value));
        let request = request
            .body(self.body)
            .map_err(|error| Error::input(format!("bad request for {origin}: {error}")))?;
        // The request runs on a thread, so that Ctrl-C doesn't wait for a slow server.
        let (sender, receiver) = mpsc::channel();
        std::thread::spawn(move || {
            sender.send(Progress::Done(exchange(request, self.timeout, self.max_body, &sender))).ok()
        });
        let mut give_up_at = None;
        loop {
            interrupt::check()?;
            match receiver.recv_timeout(interrupt::POLL) {
                Ok(Progress::Receiving) => give_up_at = self.max_silence.map(|pause| Instant::now() + pause),
                Ok(Progress::Done(result)) => {
                    return result
                        .map_err(|error| Error::failed(format!("the request to {origin} failed: {error}")));
                }
                Err(mpsc::RecvTimeoutError::Timeout) => {
                    if give_up_at.is_some_and(|time| Instant::now() > time) {
                        return Err(Error::failed(format!(
                            "{origin} fell silent in the middle of its reply"
                        )));
                    }
                }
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
    progress: &mpsc::Sender<Progress>,
) -> std::result::Result<Response, ureq::Error> {
    let request = CLIENT.configure_request(request).timeout_global(Some(timeout)).build();
    let mut response =
        if request.body().is_empty() && matches!(request.method().as_str(), "GET" | "HEAD" | "DELETE") {
            CLIENT.run(request.map(drop))?
        } else {
            CLIENT.run(request)?
        };
    let mut body = Vec::new();
    let mut chunk = [0; 16 * 1024];
    let mut reader = response.body_mut().with_config().limit(max_body).reader();
    while progress.send(Progress::Receiving).is_ok() {
        match reader.read(&mut chunk)? {
            0 => break,
            length => body.extend(&chunk[..length]),
        }
    }
    drop(reader);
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

    /// How long the server asks us to wait before a retry.
    pub(crate) fn asked_wait(&self) -> Option<Duration> {
        let number = |name, unit: f64| {
            Duration::try_from_secs_f64(self.header(name)?.parse::<f64>().ok()? * unit).ok()
        };
        let date = || {
            httpdate::parse_http_date(self.header("retry-after")?)
                .ok()?
                .duration_since(SystemTime::now())
                .ok()
        };
        number("retry-after-ms", 0.001).or(number("retry-after", 1.0)).or_else(date)
    }

    /// Describes a failed response: its status, and the server's own message.
    pub fn complaint(&self) -> String {
        let json: Value = serde_json::from_slice(&self.body).unwrap_or_default();
        let body = String::from_utf8_lossy(&self.body);
        let message = json["error"]["message"].as_str().or(json["message"].as_str()).unwrap_or(&body);
        format!("HTTP {} {}", self.status, clip(message.trim(), 500)).trim_end().into()
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};

    use super::*;

    #[test]
    fn a_reply_that_stops_is_given_up_before_the_timeout() {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let request = Request::new("GET", format!("http://{}", listener.local_addr().unwrap()));
        let server = std::thread::spawn(move || {
            let (mut connection, _) = listener.accept().unwrap();
            BufReader::new(&connection).read_line(&mut String::new()).unwrap();
            connection.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\nhalf").unwrap();
            connection
        });
        let sent = Request { max_silence: Some(Duration::from_millis(50)), ..request }.send();
        assert!(sent.err().unwrap().message.contains("fell silent"));
        server.join().unwrap();
    }
}
