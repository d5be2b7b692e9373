//! The contract's `http` interface.

use stagekeep_tree::policy::{Capability, HttpOrigin};

use super::bindings::stagekeep::stage::http as wit;
use super::{Answer, invalid};
use crate::guest::Guest;

const METHODS: [&str; 7] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];
/// With these headers a stage could steer the request elsewhere, break its framing, or have a secret echoed in a
/// compressed reply, where the host would not find it.
const HOST_HEADERS: [&str; 9] = [
    "host",
    "content-length",
    "transfer-encoding",
    "connection",
    "upgrade",
    "te",
    "expect",
    "accept-encoding",
    "proxy-authorization",
];
const MAX_HEAD_BYTES: usize = 64 << 10;
const MAX_BODY_BYTES: usize = 8 << 20;
const MAX_SECRETS: usize = 16;

impl wit::Host for Guest {
    fn send(&mut self, request: wit::Request) -> Answer<wit::Response> {
        let origin = match validate(&request) {
            Ok(origin) => origin,
            Err(why) => return invalid(why),
        };
        let secrets = request.secrets.clone();
        let mut needs = vec![Capability::Http(origin.as_str())];
        needs.extend(secrets.iter().map(|name| Capability::Secret(name)));
        self.effect("http.send", &needs, |host, view| host.send_http(view, &origin, request))
    }
}

/// Checks that the request is one that some grant could allow, and gives its origin.
fn validate(request: &wit::Request) -> Result<HttpOrigin, String> {
    let wit::Request { method, url, headers, secrets, body } = request;
    let header_bytes: usize = headers.iter().map(|(name, value)| name.len() + value.len() + 4).sum();
    if header_bytes + url.len() > MAX_HEAD_BYTES || body.len() > MAX_BODY_BYTES || secrets.len() > MAX_SECRETS
    {
        return Err("a request has at most 64 KiB of URL and headers, 8 MiB of body, and 16 secrets".into());
    }
    if !METHODS.contains(&method.as_str()) {
        return Err(format!("the method is one of {}", METHODS.join(", ")));
    }
    for (name, _) in headers {
        if HOST_HEADERS.contains(&name.to_ascii_lowercase().as_str()) {
            return Err(format!("only the host sets the `{name}` header"));
        }
    }
    HttpOrigin::of(url)
}
