//! HTTP requests for stages, which may be large and may be redirected.

use std::time::Duration;

use crate::base::{Error, Result};
use crate::net::{HttpOrigin, Request, Response};
use crate::policy::MAX_PROGRAM_BYTES;

const MAX_REDIRECTS: usize = 10;

/// The body at `url`.
pub fn whole(url: &str) -> Result<Vec<u8>> {
    let response = send(Request::new("GET", url))?;
    if response.is_success() {
        Ok(response.body)
    } else {
        Err(Error::failed(format!("cannot download {url}: {}", response.complaint())))
    }
}

/// Sends a request, and follows the redirects of a GET. Credentials go only to the first origin. Plain HTTP is allowed
/// only on this machine's loopback.
pub fn send(mut request: Request) -> Result<Response> {
    request.timeout = Duration::from_secs(600);
    request.max_body = MAX_PROGRAM_BYTES;
    let first = HttpOrigin::of(&request.url).map_err(Error::input)?;
    for _ in 0..MAX_REDIRECTS {
        let origin = HttpOrigin::of(&request.url).map_err(Error::input)?;
        let is_encrypted = origin.as_str().starts_with("https:");
        if !(is_encrypted || (is_loopback(&origin) && is_loopback(&first))) {
            return Err(Error::input(format!(
                "{origin} is not https, so anyone on the way could change the stage"
            )));
        }
        request.headers.retain(|(name, _)| origin == first || name != "authorization");
        let mut response = request.clone().send()?;
        // Drops a login challenge from another origin, which could otherwise name the server that gets the password.
        response.headers.retain(|(name, _)| origin == first || name != "www-authenticate");
        let is_redirect = request.method == "GET" && matches!(response.status, 301..=303 | 307 | 308);
        match response.header("location") {
            Some(location) if is_redirect => request.url = resolve(&request.url, location)?,
            _ => return Ok(response),
        }
    }
    Err(Error::failed(format!("{first} redirects more than {MAX_REDIRECTS} times")))
}

/// The URL that `location` names, which may be relative to `base`.
pub fn resolve(base: &str, location: &str) -> Result<String> {
    let joined = url::Url::parse(base).and_then(|base| base.join(location));
    joined
        .map(String::from)
        .map_err(|error| Error::failed(format!("the server named a bad address: {error}")))
}

pub fn is_loopback(origin: &HttpOrigin) -> bool {
    url::Url::parse(origin.as_str())
        .is_ok_and(|url| matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]")))
}
