//! A stage's HTTP requests. Secrets are added after the journal has seen the request, and taken out of the reply.

use serde::{Deserialize, Serialize};

use super::resending::is_unsafe_to_repeat;
use super::{Refused, Session};
use crate::base::{Digest, Error, ErrorKind, lock};
use crate::net::{self, Origin};
use crate::sandbox::contract::HttpRequest;
use crate::view::View;

#[derive(Serialize, Deserialize)]
pub struct HttpResponse {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    #[serde(with = "hex")]
    pub body: Vec<u8>,
}

impl Session {
    pub fn http(
        &mut self,
        view: &View,
        origin: &Origin,
        asked: HttpRequest,
    ) -> Result<HttpResponse, Refused> {
        let HttpRequest { method, url, mut headers, secrets: names, body } = asked;
        let config = lock(&self.effects).config.clone();
        let mut secrets = Vec::new();
        for name in &names {
            let secret = config.secrets.get(name.as_str());
            let secret = secret
                .ok_or_else(|| Refused::Invalid(format!("there is no [secrets.{name}] in the config")))?;
            if secret.origin != *origin {
                let why = format!(
                    "stage `{}` may not send the secret `{name}` to {origin}: it is for {}",
                    self.stage.name, secret.origin
                );
                return Err(Refused::Denied(Error::new(ErrorKind::Denied, why)));
            }
            headers.retain(|(header, _)| !header.eq_ignore_ascii_case(&secret.header));
            secrets.push((name, secret));
        }

        let request = net::Request { headers, body, ..net::Request::new(&method, url) };
        let described = (&request.method, &request.url, &request.headers, &names, Digest::of(&request.body));
        let may_send = self.meter.excuse(|| lock(&self.effects).may_send(&request))?;
        let (key, step) = (lock(&self.effects).next_key(), self.step.clone());
        self.observe_fallible(view, "http", &described, |run| {
            if !may_send {
                return Err(Error::failed(
                    "the request was cut off, may have arrived, and was not sent again",
                ));
            }
            if is_unsafe_to_repeat(&request) {
                run.journal.intend_once(key, "http", step.as_str())?;
            }
            if let Some(mock_effects) = &run.ui.mock_effects {
                return mock_effects
                    .send(&request)
                    .map(|net::Response { status, headers, body }| HttpResponse { status, headers, body });
            }
            let values = secrets.iter().map(|(_, secret)| secret.value()).collect::<Result<Vec<_>, _>>()?;
            let add = |request: net::Request,
                       ((_, secret), value): (&(_, &crate::config::Secret), &String)| {
                request.header(&secret.header, format!("{}{value}", secret.prefix))
            };
            let net::Response { status, mut headers, mut body } =
                secrets.iter().zip(&values).fold(request.clone(), add).send()?;
            for ((name, _), value) in secrets.iter().zip(&values) {
                let label = format!("[{name}]");
                headers.iter_mut().for_each(|(_, text)| *text = text.replace(value, &label));
                body = replace(&body, value.as_bytes(), label.as_bytes());
            }
            Ok(HttpResponse { status, headers, body })
        })
    }
}

fn replace(bytes: &[u8], old: &[u8], new: &[u8]) -> Vec<u8> {
    let (mut replaced, mut from) = (Vec::new(), 0);
    for at in memchr::memmem::find_iter(bytes, old) {
        replaced.extend([&bytes[from..at], new].concat());
        from = at + old.len();
    }
    [&replaced, &bytes[from..]].concat()
}
