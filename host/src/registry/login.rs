//! Logs in to a registry with Docker's or Podman's credentials.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use docker_credential::{CredentialRetrievalError as Missing, DockerCredential};
use serde_json::Value;

use super::download;
use super::oci::DOCKER_HUB;
use crate::base::{Error, Result};
use crate::net::Request;

/// Answers a `www-authenticate` challenge, and gives the value for the `authorization` header.
pub fn answer(challenge: &str, host: &str, scope: &str) -> Result<String> {
    let in_dockers_config = if host == DOCKER_HUB { "https://index.docker.io/v1/" } else { host };
    let found = docker_credential::get_credential(in_dockers_config)
        .or_else(|missing| docker_credential::get_podman_credential(host).map_err(|_| missing));
    let (credential, why_no_credential) = match found {
        Ok(credential) => (Some(credential), None),
        // This is no error yet: a credential helper also fails if it has nothing for this host, and a public stage
        // needs no login.
        Err(Missing::HelperFailure { helper, .. }) => {
            (None, Some(format!("Docker's credential helper `{helper}` gave none")))
        }
        Err(error) => (None, Some(error.to_string())),
    };
    let refused = |why: String| {
        Error::failed(format!("{host} {why}"))
            .hints(why_no_credential.clone())
            .hint(format!("run `docker login {host}` or `podman login {host}`"))
    };
    let basic = match &credential {
        Some(DockerCredential::UsernamePassword(user, password)) => {
            Some(format!("Basic {}", STANDARD.encode(format!("{user}:{password}"))))
        }
        _ => None,
    };
    if !challenge.to_lowercase().starts_with("bearer ") {
        return basic.ok_or_else(|| refused("needs a login".into()));
    }

    let parameter = |name: &str| Some(challenge.split_once(&format!("{name}=\""))?.1.split_once('"')?.0);
    let realm =
        parameter("realm").ok_or_else(|| Error::failed(format!("{host} doesn't say where to sign in")))?;
    let mut form = url::form_urlencoded::Serializer::new(String::new());
    form.extend_pairs(parameter("service").map(|service| ("service", service))).append_pair("scope", scope);
    let request = match &credential {
        Some(DockerCredential::IdentityToken(token)) => {
            let form = form
                .extend_pairs([
                    ("grant_type", "refresh_token"),
                    ("client_id", "stagekeep"),
                    ("refresh_token", token),
                ])
                .finish();
            Request {
                body: form.into(),
                ..Request::new("POST", realm).header("content-type", "application/x-www-form-urlencoded")
            }
        }
        _ => {
            let request = Request::new(
                "GET",
                format!("{realm}{}{}", if realm.contains('?') { '&' } else { '?' }, form.finish()),
            );
            match basic {
                Some(basic) => request.header("authorization", basic),
                None => request,
            }
        }
    };
    let response = download::send(request)?;
    let reply: Value = serde_json::from_slice(&response.body).unwrap_or_default();
    match reply["token"].as_str().or(reply["access_token"].as_str()) {
        Some(token) if response.is_success() => Ok(format!("Bearer {token}")),
        _ => Err(refused(format!("refused the login with status {}", response.status))),
    }
}
