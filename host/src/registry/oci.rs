//! An OCI registry, with stages in the CNCF's layout for Wasm artifacts: one config, and one `application/wasm` layer.

use std::cell::RefCell;

use serde_json::{Value, json};

use super::{download, login};
use crate::base::text::clip;
use crate::base::{Digest, Error, Result};
use crate::net::{Origin, Request, Response};
use crate::policy::{Program, Shape};

const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
const CONFIG: &str = "application/vnd.wasm.config.v0+json";
const LAYER: &str = "application/wasm";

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
        Ok(Self {
            host: parts[1].to_lowercase(),
            repository: parts[2].into(),
            version,
            authorization: RefCell::default(),
        })
    }

    /// With `pinned`, no tag is looked at.
    pub fn pull(&self, pinned: Option<Digest>) -> Result<Vec<u8>> {
        let digest = pinned.map_or_else(|| self.layer(), Ok)?;
        let bytes =
            self.expect(self.send("pull", Request::new("GET", self.url(&format!("blobs/{digest}"))?))?)?.body;
        if Digest::of(&bytes) == digest {
            Ok(bytes)
        } else {
            Err(Error::failed(format!("{} sent other bytes than {digest}", self.host)))
        }
    }

    fn layer(&self) -> Result<Digest> {
        let version = self.version.as_deref().unwrap_or("latest");
        let request =
            Request::new("GET", self.url(&format!("manifests/{version}"))?).header("accept", MANIFEST);
        let body = self.expect(self.send("pull", request)?)?.body;
        if version.starts_with("sha256:") && Digest::of(&body).to_string() != version {
            return Err(Error::failed(format!("{} sent another manifest than {version}", self.host)));
        }
        let manifest: Value = serde_json::from_slice(&body).unwrap_or_default();
        let layers: Vec<_> = manifest["layers"]
            .as_array()
            .into_iter()
            .flatten()
            .filter(|layer| layer["mediaType"] == LAYER)
            .collect();
        let digest = <[_; 1]>::try_from(layers)
            .ok()
            .and_then(|[only]| Digest::try_from(only["digest"].as_str()?.to_owned()).ok());
        digest.ok_or_else(|| {
            Error::input(format!(
                "{}/{}:{version} is not a Wasm artifact: it doesn't have one `{LAYER}` layer",
                self.host, self.repository
            ))
        })
    }

    /// Under its own tag or else the stage's version. Gives the reference by which it can be added.
    pub fn push(&self, program: &Program) -> Result<String> {
        let version = program.manifest.as_ref().map(|manifest| manifest.version.replace('+', "_"));
        let tag = self.version.clone().or(version).unwrap_or("latest".into());
        let pushed = format!("oci://{}/{}:{tag}", self.host, self.repository);
        Self::parse(&pushed)?;
        let is_module = program.shape == Shape::Module;
        let config = json!({
            // The same stage always gives the same manifest.
            "created": "1970-01-01T00:00:00Z", "architecture": "wasm", "os": if is_module { "wasip1" } else { "wasip2" }, "layerDigests": [program.digest],
            "component": (!is_module).then(|| json!({"exports": program.exports, "imports": program.imports})),
        });
        let (config, mut layer) =
            (self.upload(CONFIG, config.to_string().into())?, self.upload(LAYER, program.bytes()?.into())?);
        let mut manifest = json!({"schemaVersion": 2, "mediaType": MANIFEST, "config": config});
        if let Some(about) = &program.manifest {
            layer["annotations"] = json!({"org.opencontainers.image.title": format!("{}.wasm", about.name)});
            manifest["annotations"] = json!({"org.opencontainers.image.version": about.version, "org.opencontainers.image.description": about.description});
        }
        manifest["layers"] = json!([layer]);
        let request =
            Request::new("PUT", self.url(&format!("manifests/{tag}"))?).header("content-type", MANIFEST);
        self.expect(self.send("pull,push", Request { body: manifest.to_string().into(), ..request })?)
            .map(|_| pushed)
    }

    /// Gives its descriptor.
    fn upload(&self, media_type: &str, body: Vec<u8>) -> Result<Value> {
        let (digest, size) = (Digest::of(&body), body.len());
        if !self.send("pull,push", Request::new("HEAD", self.url(&format!("blobs/{digest}"))?))?.is_success()
        {
            let start = self.url("blobs/uploads/")?;
            let begun = self.expect(self.send("pull,push", Request::new("POST", &start))?)?;
            let place = download::resolve(&start, begun.header("location").unwrap_or_default())?;
            let request = Request::new(
                "PUT",
                format!("{place}{}digest={digest}", if place.contains('?') { '&' } else { '?' }),
            );
            self.expect(self.send(
                "pull,push",
                Request { body, ..request.header("content-type", "application/octet-stream") },
            )?)?;
        }
        Ok(json!({"mediaType": media_type, "digest": digest, "size": size}))
    }

    fn url(&self, rest: &str) -> Result<String> {
        let host = if self.host == "docker.io" { "registry-1.docker.io" } else { &self.host };
        // As Docker does, a registry on this machine is spoken to in the clear.
        let scheme = if download::is_loopback(&Origin::of(&format!("http://{host}")).map_err(Error::input)?) {
            "http"
        } else {
            "https"
        };
        Ok(format!("{scheme}://{host}/v2/{}/{rest}", self.repository))
    }

    fn send(&self, actions: &str, request: Request) -> Result<Response> {
        let is_ours = Origin::of(&request.url) == Origin::of(&self.url("")?);
        let signed = || {
            self.authorization
                .borrow()
                .iter()
                .filter(|_| is_ours)
                .fold(request.clone(), |request, value| request.header("authorization", value))
        };
        let response = download::send(signed())?;
        let Some(challenge) =
            response.header("www-authenticate").filter(|_| response.status == 401 && is_ours)
        else {
            return Ok(response);
        };
        let host = if self.host == "docker.io" { "https://index.docker.io/v1/" } else { &self.host };
        self.authorization.replace(Some(login::answer(
            challenge,
            host,
            &format!("repository:{}:{actions}", self.repository),
        )?));
        download::send(signed())
    }

    fn expect(&self, response: Response) -> Result<Response> {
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
