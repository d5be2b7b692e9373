//! Requests to the origins that the stage was granted.

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::Result;
use crate::bindings::stagekeep::stage::http as host;
pub use host::Response;

#[derive(Debug, Clone)]
#[must_use = "a request does nothing until `send` is called"]
pub struct Request(host::Request);

impl Request {
    pub fn new(method: &str, url: impl Into<String>) -> Self {
        let (headers, secrets, body) = Default::default();
        Self(host::Request { method: method.into(), url: url.into(), headers, secrets, body })
    }

    pub fn get(url: impl Into<String>) -> Self {
        Self::new("GET", url)
    }

    pub fn header(mut self, name: &str, value: impl Into<String>) -> Self {
        self.0.headers.push((name.into(), value.into()));
        self
    }

    /// Has the host add the header that the project set under `[secrets.<name>]`.
    pub fn secret(mut self, name: &str) -> Self {
        self.0.secrets.push(name.into());
        self
    }

    pub fn body(mut self, bytes: impl Into<Vec<u8>>) -> Self {
        self.0.body = bytes.into();
        self
    }

    pub fn json(self, body: &Value) -> Self {
        self.header("content-type", "application/json").body(body.to_string())
    }

    /// Any status is an `Ok`, and no redirect is followed.
    pub fn send(self) -> Result<Response> {
        host::send(&self.0).map_err(crate::plain)
    }
}

impl Response {
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        Ok(serde_json::from_slice(&self.body)?)
    }
}
