//! A stage's HTTP requests. Secrets are added after the journal has seen the request, and taken out of the reply.

use serde::{Deserialize, Serialize};

use super::asking::answer_at;
use super::{Effects, Refused, Session, is_yes};
use crate::base::text::clip;
use crate::base::{Digest, Error, ErrorKind, Result};
use crate::config::Secret;
use crate::journal::Question;
use crate::net::{Request, Response};
use crate::policy::HttpOrigin;
use crate::sandbox::contract::HttpRequest;
use crate::view::View;

/// A response, as the journal holds it.
#[derive(Serialize, Deserialize)]
pub(super) struct HttpResponse {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    #[serde(with = "hex")]
    pub body: Vec<u8>,
}

pub(super) fn send(
    session: &Session,
    view: &View,
    origin: &HttpOrigin,
    asked: HttpRequest,
) -> Result<HttpResponse, Refused> {
    let HttpRequest { method, url, mut headers, secrets: names, body } = asked;
    let mut secrets = Vec::new();
    for name in &names {
        let secret = allowed_secret(session, name, origin)?;
        headers.retain(|(header, _)| !header.eq_ignore_ascii_case(&secret.header));
        secrets.push((name.as_str(), secret));
    }

    let effects = session.effects();
    let request = Request { headers, body, ..Request::new(&method, url) };
    let described = (&request.method, &request.url, &request.headers, &names, Digest::of(&request.body));
    let may_send = session.meter().excuse(|| may_send(effects, &request))?;
    let key = effects.log().next_key();
    session.observe_fallible(view, "http", &described, || {
        if !may_send {
            return Err(Error::failed("the request was cut off, may have arrived, and was not sent again"));
        }
        if is_unsafe_to_repeat(&request) {
            effects.log().record_intent(key, "http", session.step().as_str())?;
        }
        let Response { status, headers, body } = match &effects.ui().mock_effects {
            Some(mock_effects) => mock_effects.send(&request)?,
            None => send_with_secrets(request.clone(), &secrets)?,
        };
        Ok(HttpResponse { status, headers, body })
    })
}

/// The secret `name`, if it may be sent to `origin`.
fn allowed_secret<'a>(session: &'a Session, name: &str, origin: &HttpOrigin) -> Result<&'a Secret, Refused> {
    let Some(secret) = session.effects().config().secrets.get(name) else {
        return Err(Refused::Invalid(format!("there is no [secrets.{name}] in the config")));
    };
    if secret.origin != *origin {
        let stage = &session.stage().name;
        let why = format!(
            "stage `{stage}` may not send the secret `{name}` to {origin}: it is for {}",
            secret.origin
        );
        return Err(Refused::Denied(Error::new(ErrorKind::Denied, why)));
    }
    Ok(secret)
}

/// Adds each secret's header to the request, and puts the secret's name wherever the response repeats its value.
fn send_with_secrets(mut request: Request, secrets: &[(&str, &Secret)]) -> Result<Response> {
    let mut values = Vec::new();
    for (name, secret) in secrets {
        let value = secret.value()?;
        request = request.header(&secret.header, format!("{}{value}", secret.prefix));
        values.push((value, format!("[{name}]")));
    }
    let mut response = request.send()?;
    for (value, label) in values {
        for (_, text) in &mut response.headers {
            *text = text.replace(&value, &label);
        }
        response.body = replace(&response.body, value.as_bytes(), label.as_bytes());
    }
    Ok(response)
}

/// HTTP promises that repeating any other method does no more than sending it once.
fn is_unsafe_to_repeat(request: &Request) -> bool {
    matches!(request.method.as_str(), "POST" | "PATCH")
}

/// Whether `request`, which is the next effect, may be sent. If a crash cut it off before and it is unsafe to repeat,
/// the person is asked, since only they can know whether it arrived.
fn may_send(effects: &Effects, request: &Request) -> Result<bool> {
    let log = effects.log();
    let was_cut_off = log.has_begun_next_effect() && !log.has_next_effect();
    if !was_cut_off || !is_unsafe_to_repeat(request) {
        return Ok(true);
    }
    let url = clip(&request.url, 300);
    let text = format!("a {} to {url} was cut off, and may have arrived. Send it again?", request.method);
    Ok(is_yes(&answer_at(effects, log.next_key(), &Question::yes_or_no(text))?))
}

fn replace(bytes: &[u8], old: &[u8], new: &[u8]) -> Vec<u8> {
    let mut replaced = Vec::new();
    let mut from = 0;
    for at in memchr::memmem::find_iter(bytes, old) {
        replaced.extend([&bytes[from..at], new].concat());
        from = at + old.len();
    }
    [&replaced, &bytes[from..]].concat()
}
