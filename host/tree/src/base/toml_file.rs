//! A TOML file whose errors show the line that is wrong.

use std::ops::Range;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use serde::de::DeserializeOwned;

use super::{Error, Result};

#[derive(Debug, Clone, serde::Serialize, serde::Deserialize)]
pub struct TomlFile {
    /// What errors call the file.
    pub name: String,
    pub text: String,
}

impl TomlFile {
    pub fn new(name: impl Into<String>, bytes: Vec<u8>) -> Result<Self> {
        let name = name.into();
        match String::from_utf8(bytes) {
            Ok(text) => Ok(Self { name, text }),
            Err(error) => Err(Error::input(format!("{name} is not UTF-8: {error}")).hint("save it as UTF-8")),
        }
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        toml::from_str(&self.text).map_err(|error| {
            let span = error.span().unwrap_or(0..0);
            // Curly quotes and no-break spaces, as pasted from a web page, look just like the characters that TOML
            // needs.
            let lookalike = self
                .text
                .get(span.start..)
                .and_then(|rest| rest.chars().next())
                .filter(|c| !c.is_ascii() && !c.is_alphanumeric());
            let hint = lookalike
                .map(|c| format!("that is U+{:04X}; type a plain space or quote there", u32::from(c)));
            self.error(span, error.message()).hints(hint)
        })
    }

    /// An error that shows the text at `span`.
    pub fn error(&self, span: Range<usize>, message: impl AsRef<str>) -> Error {
        let line = 1 + self.text.bytes().take(span.start).filter(|&byte| byte == b'\n').count();
        let snippet = Snippet::source(&self.text).annotation(AnnotationKind::Primary.span(span));
        let shown = Renderer::plain().render(&[Group::with_level(Level::ERROR).element(snippet)]);
        Error::input(format!("{}:{line}: {}", self.name, message.as_ref())).quote("", &shown)
    }
}
