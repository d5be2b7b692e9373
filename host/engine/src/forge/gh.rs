//! One call of `gh api`. Unlike `gh pr`, that command behaves the same in every version. The token stays with `gh`.

use std::time::Duration;

use serde_json::Value;

use super::retry::Retry;
use crate::base::text::clip;
use crate::base::{Error, Result};
use crate::net::Response;
use crate::process::Child;

/// Parts of `gh`'s messages for errors that may pass by themselves.
const TRANSIENT_ERRORS: [&str; 5] = ["HTTP 5", "timeout", "connect", "EOF", "Something went wrong"];

/// Gives the reply, and whether asking again might give a better one.
pub fn post(site: &str, path: &str, body: &Value) -> (Result<Value>, Retry) {
    let host = site.split_once("://").map_or("", |(_, host)| host).trim_end_matches(":443");
    // Unlike `--hostname`, the variable may have a port.
    let gh = Child::new("gh")
        .args(["api", "--include", "--method", "POST", "--input", "-", path])
        .env("GH_HOST", host)
        .env("GH_PROMPT_DISABLED", "1")
        .env("GH_NO_UPDATE_NOTIFIER", "1");
    let plain = ["GH_FORCE_TTY", "CLICOLOR_FORCE", "GH_DEBUG"].into_iter().fold(gh, Child::env_remove);
    let output = match plain.stdin(body.to_string()).timeout(Duration::from_secs(120)).output() {
        Ok(output) => output,
        Err(error) => return (Err(error), Retry::Never),
    };
    let response = parse(&String::from_utf8_lossy(&output.stdout));
    let code = match (output.ending.code(), serde_json::from_slice::<Value>(&response.body)) {
        (Some(0), Ok(reply)) if reply["errors"].is_null() => return (Ok(reply), Retry::Never),
        (Some(code), _) => code,
        (None, _) => {
            return (Err(Error::failed(format!("{host} did not answer within 2 minutes"))), Retry::Never);
        }
    };
    let message = output.stderr.trim().trim_start_matches("gh: ").replace('\n', " ");
    let retry = if response.status == 429 || message.contains("rate limit") {
        Retry::after_rate_limit(&response)
    } else if TRANSIENT_ERRORS.iter().any(|sign| message.contains(sign)) {
        Retry::Soon
    } else {
        Retry::Never
    };
    (Err(failure(host, code, &message)), retry)
}

/// What `--include` prints: a status line, headers, an empty line and the body.
fn parse(printed: &str) -> Response {
    let (head, body) = printed.split_once("\r\n\r\n").unwrap_or(("", printed));
    let status = head.split(' ').nth(1).and_then(|status| status.parse().ok()).unwrap_or(0);
    let headers = head.lines().filter_map(|line| line.split_once(": "));
    let headers = headers.map(|(name, value)| (name.to_lowercase(), value.into())).collect();
    Response { status, headers, body: body.into() }
}

fn failure(host: &str, code: i32, message: &str) -> Error {
    let shown = if message.is_empty() { "its reply makes no sense" } else { message };
    let error = Error::failed(format!("the call to {host} failed: {}", clip(shown, 500)));
    if code == 4 || message.contains("HTTP 401") {
        // `gh auth login` takes no port.
        let sign_in = if host.contains(':') {
            "set `GH_ENTERPRISE_TOKEN`".into()
        } else {
            format!("run `gh auth login --hostname {host}`")
        };
        error.hint(format!("{sign_in}, or set `url` under [forge] if that is not the host"))
    } else if message.contains("not accessible") {
        error
            .hint("use `gh auth login`, or a classic token with `repo`: a fine-grained one can't read checks")
    } else {
        error
    }
}
