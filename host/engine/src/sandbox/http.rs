//! The contract's `http` interface.

use super::Guest;
use super::bindings::stagekeep::stage::http as wit;
use super::bindings::stagekeep::stage::types::Error;
use super::repo::Answer;
use crate::effects::{HttpRequest, HttpResponse};
use crate::policy::Capability;

impl wit::Host for Guest {
    fn send(&mut self, request: wit::Request) -> Answer<wit::Response> {
        let wit::Request { method, url, headers, secrets, body } = request;
        let request = HttpRequest { method, url, headers, secrets, body };
        let origin = match request.origin() {
            Ok(origin) => origin,
            Err(why) => return Ok(Err(Error::Invalid(why))),
        };
        self.effect(Some(Capability::Http(origin.as_str())), |session, view| {
            let HttpResponse { status, headers, body } = session.http(view, &origin, request)?;
            Ok(wit::Response { status, headers, body })
        })
    }
}
