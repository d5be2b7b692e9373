//! Answering a registry's challenge with Docker's or Podman's credentials.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use docker_credential::{CredentialRetrievalError as Missing, DockerCredential};
use serde_json::Value;

use super::download;
use super::oci::DOCKER_HUB;
use crate::base::{Error, Result};
use crate::net::Request;

/// The value of the `authorization` header.
pub fn answer(challenge: &str, host: &str, scope: &str) -> Result<String> {
    let in_dockers_config = if host == DOCKER_HUB { "https://index.docker.io/v1/" } else { host };
    let found = docker_credential::get_credential(in_dockers_config)
        .or_else(|missing| docker_credential::get_podman_credential(host).map_err(|_| missing));
    let (credential, trouble) = match found {
        Ok(credential) => (Some(credential), None),
        // A helper that has nothing for this host fails too, and a public stage needs no login.
        Err(Missing::HelperFailure { helper, .. }) => {
            (None, Some(format!("Docker's credential helper `{helper}` gave none")))
        }
        Err(error) => (None, Some(error.to_string())),
    };
    let refused = |why: String| {
        Error::failed(format!("{host} {why}"))
            .hints(trouble.clone())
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
            basic.into_iter().fold(request, |request, basic| request.header("authorization", basic))
        }
    };
    let response = download::send(request)?;
    let reply: Value = serde_json::from_slice(&response.body).unwrap_or_default();
    let token = reply["token"].as_str().or(reply["access_token"].as_str()).filter(|_| response.is_success());
    token
        .map(|token| format!("Bearer {token}"))
        .ok_or_else(|| refused(format!("refused the login with status {}", response.status)))
}
