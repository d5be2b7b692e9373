use std::fmt;

use http::Uri;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::text::clip;

/// A scheme, a host and a port, in one spelling. It is read by the parser that the client connects with.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline, with = "String")]
pub struct HttpOrigin(String);

impl HttpOrigin {
    pub fn of(url: &str) -> Result<Self, String> {
        let bad = |why: &str| format!("`{}` {why}", clip(url, 200));
        let uri: Uri = url.parse().map_err(|_| bad("is not a URL"))?;
        let (scheme, usual_port) = match uri.scheme_str() {
            Some("https") => ("https", 443),
            Some("http") => ("http", 80),
            _ => return Err(bad("does not start with https:// or http://")),
        };
        let authority = uri.authority().map_or("", |authority| authority.as_str()).to_ascii_lowercase();
        if authority.contains('@') {
            return Err("a URL may not hold a user or a password".into());
        }
        if authority.contains('*') || uri.host().is_none_or(str::is_empty) {
            return Err(bad("does not name one host"));
        }
        let authority = authority.strip_suffix(&format!(":{usual_port}")).unwrap_or(&authority);
        Ok(Self(format!("{scheme}://{authority}")))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl std::str::FromStr for HttpOrigin {
    type Err = String;

    /// A path would look like a limit, and be none.
    fn from_str(text: &str) -> Result<Self, String> {
        let origin = Self::of(text)?;
        if text.trim_end_matches('/').matches(['/', '?', '#']).count() > 2 {
            return Err(format!("an origin has no path: write \"{origin}\""));
        }
        Ok(origin)
    }
}

impl TryFrom<String> for HttpOrigin {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl fmt::Display for HttpOrigin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_origin_agree_and_look_alikes_do_not() {
        let ours: HttpOrigin = "https://api.example.com/".parse().unwrap();
        for url in ["https://API.example.com:443/a?b", "https://api.example.com?x=@other.example"] {
            assert_eq!(HttpOrigin::of(url).as_ref(), Ok(&ours), "{url}");
        }
        for url in [
            "http://api.example.com",
            "https://api.example.com:8443",
            "https://api.example.com.other.example",
            "https://api.example.com@other.example",
            "https://api.example.com\\@other.example",
            "//api.example.com",
        ] {
            assert_ne!(HttpOrigin::of(url).as_ref(), Ok(&ours), "{url}");
        }
        assert!("https://api.example.com/v1".parse::<HttpOrigin>().unwrap_err().contains("no path"));
    }
}
