use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{VarPath, Variables};
use crate::base::Result;

/// Text with `{{variable}}` in it. It is filled in once, so a value is never scanned for more.
/// Braces around anything but a variable's name, as in `{{"a": 1}}`, stay as they are.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
#[schemars(inline)]
pub struct Template(pub String);

impl Template {
    pub fn variables(&self) -> impl Iterator<Item = VarPath> {
        self.pieces().filter_map(|(_, variable)| variable)
    }

    pub fn fill(&self, variables: &Variables) -> Result<String> {
        self.fill_with(variables, |text| text.into())
    }

    /// Fills in the variables, each after passing its value through `quote`.
    pub(crate) fn fill_with(
        &self,
        variables: &Variables,
        quote: fn(&str) -> std::borrow::Cow<'_, str>,
    ) -> Result<String> {
        let mut filled = String::new();
        for (text, variable) in self.pieces() {
            filled += text;
            match variable.map(|path| variables.get(&path)).transpose()? {
                None | Some(Value::Null) => {}
                Some(Value::String(text)) => filled += &quote(text),
                Some(other) => filled += &quote(&other.to_string()),
            }
        }
        Ok(filled)
    }

    /// The template in pieces: each is plain text, and the variable that follows it.
    fn pieces(&self) -> impl Iterator<Item = (&str, Option<VarPath>)> {
        let mut rest = Some(self.0.as_str());
        std::iter::from_fn(move || {
            let text = rest.take()?;
            let placeholder = text.match_indices('{').find_map(|(start, _)| {
                let inside = text[start..].strip_prefix("{{")?.trim_start_matches(' ');
                let (name, after) = inside.split_at(inside.find(|c| !VarPath::is_path_char(c))?);
                Some((
                    start,
                    VarPath::try_from(name.to_owned()).ok()?,
                    after.trim_start_matches(' ').strip_prefix("}}")?,
                ))
            });
            let Some((start, variable, after)) = placeholder else { return Some((text, None)) };
            rest = Some(after);
            Some((&text[..start], Some(variable)))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_never_scanned_again() {
        let variables =
            serde_json::from_str(r#"{"title": "{{secret}}", "secret": "s", "n": {"a": [1]}}"#).unwrap();
        let template = Template(r#"{{title}} {{ n.a }} {{"a": {{n.a.0}}}} {{"#.into());
        assert_eq!(template.fill(&variables).unwrap(), r#"{{secret}} [1] {{"a": 1}} {{"#);
        assert_eq!(template.variables().count(), 3);
    }
}
