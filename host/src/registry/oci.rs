//! Pulls stages from an OCI registry, and pushes them. They have the CNCF's layout for Wasm artifacts: one config, and
//! one `application/wasm` layer.

use std::cell::RefCell;

use serde_json::{Value, json};

use super::{download, login};
use crate::base::text::clip;
use crate::base::{Digest, Error, Result};
use crate::net::{HttpOrigin, Request, Response};
use crate::policy::{Program, Shape};

const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
const INDEX: &str = "application/vnd.oci.image.index.v1+json";
const CONFIG: &str = "application/vnd.wasm.config.v0+json";
const LAYER: &str = "application/wasm";
pub(super) const DOCKER_HUB: &str = "docker.io";

/// A stage in a registry, written `oci://HOST/NAME:TAG`.
pub struct Reference {
    host: String,
    repository: String,
    /// A tag, or the digest of a manifest.
    version: Option<String>,
    authorization: RefCell<Option<String>>,
}

impl Reference {
    pub fn parse(text: &str) -> Result<Self> {
        let form = regex::Regex::new(r"^oci://([A-Za-z0-9.:\[\]-]+)/([a-z0-9]+(?:[._/-]+[a-z0-9]+)*)(?::(\w[\w.-]{0,127}))?(?:@(sha256:[0-9a-f]{64}))?$").expect("it is a constant");
        let parts = form.captures(text).filter(|parts| !parts[2].contains("..")).ok_or_else(|| {
            Error::input(format!("`{}` is not a reference to a registry", clip(text, 200)))
                .hint("write it as oci://HOST/NAME:TAG, with the name in lower case")
        })?;
        let version = parts.get(4).or(parts.get(3)).map(|version| version.as_str().into());
        let mut host = parts[1].to_lowercase();
        let mut repository = parts[2].to_owned();
        if [DOCKER_HUB, "index.docker.io", "registry-1.docker.io"].contains(&host.as_str()) {
            host = DOCKER_HUB.into();
            if !repository.contains('/') {
                repository.insert_str(0, "library/");
            }
        }
        Ok(Self { host, repository, version, authorization: RefCell::default() })
    }

    /// Downloads the stage. With `pinned`, it downloads the bytes of that digest, whatever the tag names now.
    pub fn pull(&self, pinned: Option<Digest>) -> Result<Vec<u8>> {
        let digest = pinned.map_or_else(|| self.layer(), Ok)?;
        let response = self.send("pull", Request::new("GET", self.url(&format!("blobs/{digest}"))?))?;
        if response.status == 404 && pinned.is_some() {
            return Err(Error::failed(format!("{}/{} no longer has the locked bytes, {digest}", self.host, self.repository))
                .hint("a registry may delete what no tag names; `stagekeep stage update` shows what the tag has now"));
        }
        let bytes = self.require_success(response)?.body;
        if Digest::of(&bytes) == digest {
            Ok(bytes)
        } else {
            Err(Error::failed(format!("{} sent other bytes than {digest}", self.host)))
        }
    }

    /// Downloads the manifest, or the index of manifests, that a tag or a digest names.
    fn manifest(&self, version: &str) -> Result<Value> {
        let request = Request::new("GET", self.url(&format!("manifests/{version}"))?)
            .header("accept", format!("{MANIFEST}, {INDEX}"));
        let body = self.require_success(self.send("pull", request)?)?.body;
        if version.starts_with("sha256:") && Digest::of(&body).to_string() != version {
            return Err(Error::failed(format!("{} sent another manifest than {version}", self.host)));
        }
        Ok(serde_json::from_slice(&body).unwrap_or_default())
    }

    /// The digest of the stage's bytes.
    fn layer(&self) -> Result<Digest> {
        let version = self.version.as_deref().unwrap_or("latest");
        let mut manifest = self.manifest(version)?;
        if let Some(entries) = manifest["manifests"].as_array() {
            // An index may also list images for other platforms, and attestations, whose platform is `unknown`.
            let may_be_wasm =
                |entry: &&Value| matches!(entry["platform"]["architecture"].as_str(), Some("wasm") | None);
            let digest = only_digest(entries.iter().filter(may_be_wasm).collect()).ok_or_else(|| {
                Error::input(format!(
                    "{}/{}:{version} is an index that doesn't have exactly one manifest for Wasm",
                    self.host, self.repository
                ))
                .hint("if it has several, name one as oci://HOST/NAME@sha256:DIGEST")
            })?;
            manifest = self.manifest(&digest.to_string())?;
        }
        let layers: Vec<_> = manifest["layers"]
            .as_array()
            .into_iter()
            .flatten()
            .filter(|layer| layer["mediaType"] == LAYER)
            .collect();
        only_digest(layers).ok_or_else(|| {
            Error::input(format!(
                "{}/{}:{version} is not a Wasm artifact: it doesn't have one `{LAYER}` layer",
                self.host, self.repository
            ))
        })
    }

    /// Uploads the stage under the reference's tag, or else under the stage's version. Gives the reference with which
    /// others can add the stage.
    pub fn push(&self, program: &Program) -> Result<String> {
        let version = program.manifest.as_ref().map(|manifest| manifest.version.replace('+', "_"));
        let tag = self.version.clone().or(version).unwrap_or("latest".into());
        let pushed = format!("oci://{}/{}:{tag}", self.host, self.repository);
        Self::parse(&pushed)?;
        let is_module = program.shape == Shape::Module;
        let config = json!({
            // The time is fixed, so that the same stage always gives the same manifest.
            "created": "1970-01-01T00:00:00Z", "architecture": "wasm", "os": if is_module { "wasip1" } else { "wasip2" }, "layerDigests": [program.digest],
            "component": (!is_module).then(|| json!({"exports": program.exports, "imports": program.imports})),
        });
        let config = self.upload(CONFIG, config.to_string().into())?;
        let mut layer = self.upload(LAYER, program.bytes()?.into())?;
        let mut manifest = json!({"schemaVersion": 2, "mediaType": MANIFEST, "config": config});
        if let Some(about) = &program.manifest {
            layer["annotations"] = json!({"org.opencontainers.image.title": format!("{}.wasm", about.name)});
            manifest["annotations"] = json!({"org.opencontainers.image.version": about.version, "org.opencontainers.image.description": about.description});
        }
        manifest["layers"] = json!([layer]);
        let request =
            Request::new("PUT", self.url(&format!("manifests/{tag}"))?).header("content-type", MANIFEST);
        self.require_success(
            self.send("pull,push", Request { body: manifest.to_string().into(), ..request })?,
        )
        .map(|_| pushed)
    }

    /// Uploads a blob, unless the registry has it already, and gives the blob's descriptor.
    fn upload(&self, media_type: &str, body: Vec<u8>) -> Result<Value> {
        let digest = Digest::of(&body);
        let size = body.len();
        if !self.send("pull,push", Request::new("HEAD", self.url(&format!("blobs/{digest}"))?))?.is_success()
        {
            let start = self.url("blobs/uploads/")?;
            let begun = self.require_success(self.send("pull,push", Request::new("POST", &start))?)?;
            let place = download::resolve(&start, begun.header("location").unwrap_or_default())?;
            let request = Request::new(
                "PUT",
                format!("{place}{}digest={digest}", if place.contains('?') { '&' } else { '?' }),
            );
            self.require_success(self.send(
                "pull,push",
                Request { body, ..request.header("content-type", "application/octet-stream") },
            )?)?;
        }
        Ok(json!({"mediaType": media_type, "digest": digest, "size": size}))
    }

    fn url(&self, rest: &str) -> Result<String> {
        let host = if self.host == DOCKER_HUB { "registry-1.docker.io" } else { &self.host };
        // As in Docker, a registry on this machine is reached by plain HTTP.
        let scheme =
            if download::is_loopback(&HttpOrigin::of(&format!("http://{host}")).map_err(Error::input)?) {
                "http"
            } else {
                "https"
            };
        Ok(format!("{scheme}://{host}/v2/{}/{rest}", self.repository))
    }

    /// Sends a request, and logs in for `actions` if the registry asks for that. No other origin gets the login.
    fn send(&self, actions: &str, request: Request) -> Result<Response> {
        let is_registry = HttpOrigin::of(&request.url) == HttpOrigin::of(&self.url("")?);
        let signed = || match &*self.authorization.borrow() {
            Some(value) if is_registry => request.clone().header("authorization", value),
            _ => request.clone(),
        };
        let response = download::send(signed())?;
        let challenge = match response.header("www-authenticate") {
            Some(challenge) if response.status == 401 && is_registry => challenge,
            _ => return Ok(response),
        };
        self.authorization.replace(Some(login::answer(
            challenge,
            &self.host,
            &format!("repository:{}:{actions}", self.repository),
        )?));
        download::send(signed())
    }

    fn require_success(&self, response: Response) -> Result<Response> {
        if response.is_success() {
            return Ok(response);
        }
        let reply: Value = serde_json::from_slice(&response.body).unwrap_or_default();
        let said = reply["errors"][0]["message"].as_str().map_or_else(
            || response.complaint(),
            |message| format!("{}: {}", response.status, clip(message, 300)),
        );
        let hint = match response.status {
            401 | 403 => Some(format!("run `docker login {}` with an account that may do this", self.host)),
            404 => Some("check the name and the tag; with no tag, `latest` is meant".into()),
            _ => None,
        };
        Err(Error::failed(format!("{} said of {}: {said}", self.host, self.repository)).hints(hint))
    }
}

/// The digest in a list of exactly one descriptor.
fn only_digest(descriptors: Vec<&Value>) -> Option<Digest> {
    let [only] = descriptors[..] else { return None };
    Digest::try_from(only["digest"].as_str()?.to_owned()).ok()
}

#[cfg(test)]
mod tests {
    use super::Reference;

    #[test]
    fn a_bare_name_is_in_the_library_only_on_docker_hub() {
        for (reference, url) in [
            ("oci://docker.io/lint:1", "https://registry-1.docker.io/v2/library/lint/"),
            ("oci://index.docker.io/acme/lint", "https://registry-1.docker.io/v2/acme/lint/"),
            ("oci://example.com/lint", "https://example.com/v2/lint/"),
        ] {
            assert_eq!(Reference::parse(reference).unwrap().url("").unwrap(), url);
        }
    }
}
