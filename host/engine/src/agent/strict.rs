//! Converts a JSON Schema to the subset that model servers enforce. The host still checks the answer against the
//! whole schema.

use serde_json::{Map, Value, json};

/// Servers refuse these, so they are moved into the description.
const LIMITS: [&str; 9] =
    ["minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems", "pattern", "format", "default"];

/// `schema` with every property required, and each optional property nullable. `None` if the schema has no such
/// form.
pub fn portable(schema: &Value) -> Option<Value> {
    narrow(schema).filter(|narrowed| narrowed["type"] == "object")
}

fn narrow(schema: &Value) -> Option<Value> {
    let mut narrowed = Map::new();
    let mut description = super::text(&schema["description"]).to_owned();
    for (key, value) in schema.as_object()? {
        match key.as_str() {
            "type"
                if value.is_string()
                    || value.as_array()?.iter().all(|kind| kind != "object" && kind != "array") =>
            {
                _ = narrowed.insert(key.clone(), value.clone())
            }
            "enum" if value.as_array()?.iter().all(Value::is_string) => {
                narrowed.extend([(key.clone(), value.clone()), ("type".into(), "string".into())]);
            }
            "items" => _ = narrowed.insert(key.clone(), narrow(value)?),
            "additionalProperties" if *value == false => {}
            "properties" | "required" | "description" | "title" | "$schema" => {}
            _ if LIMITS.contains(&key.as_str()) => description += &format!(" ({key}: {value})"),
            _ => return None,
        }
    }
    match super::text(narrowed.get("type")?) {
        "array" if !narrowed.contains_key("items") => return None,
        "object" => {
            let mut properties = Map::new();
            for (name, property) in schema["properties"].as_object()? {
                let inner = narrow(property)?;
                let whole =
                    if requires(schema, name) { inner } else { json!({"anyOf": [inner, {"type": "null"}]}) };
                properties.insert(name.clone(), whole);
            }
            if schema["required"]
                .as_array()
                .into_iter()
                .flatten()
                .any(|name| !properties.contains_key(super::text(name)))
            {
                return None;
            }
            narrowed.insert("required".into(), properties.keys().cloned().collect());
            narrowed.insert("properties".into(), properties.into());
            narrowed.insert("additionalProperties".into(), false.into());
        }
        _ => {}
    }
    if !description.is_empty() {
        narrowed.insert("description".into(), description.trim().into());
    }
    Some(narrowed.into())
}

/// Turns an answer to the [`portable`] schema into an answer to `schema`.
pub fn restore(schema: &Value, answer: String) -> String {
    let Ok(mut value) = serde_json::from_str(&answer) else { return answer };
    drop_nulls(schema, &mut value);
    value.to_string()
}

fn drop_nulls(schema: &Value, value: &mut Value) {
    match value {
        Value::Array(items) => {
            for item in items {
                drop_nulls(&schema["items"], item);
            }
        }
        Value::Object(members) => {
            members.retain(|name, member| !member.is_null() || requires(schema, name));
            for (name, member) in members {
                drop_nulls(&schema["properties"][name], member);
            }
        }
        _ => {}
    }
}

fn requires(schema: &Value, name: &str) -> bool {
    schema["required"].as_array().is_some_and(|names| names.iter().any(|required| required == name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_optional_property_goes_out_nullable_and_comes_back_absent() {
        let properties = json!({"verdict": {"enum": ["SHIP"]}, "line": {"type": "integer", "minimum": 1}});
        let schema = json!({"type": "object", "required": ["verdict"], "properties": properties});
        let line = json!({"anyOf": [{"type": "integer", "description": "(minimum: 1)"}, {"type": "null"}]});
        let sent = portable(&schema).unwrap();
        assert_eq!(
            sent["properties"],
            json!({"verdict": {"type": "string", "enum": ["SHIP"]}, "line": line})
        );
        assert_eq!(
            (sent["required"].as_array().unwrap().len(), &sent["additionalProperties"]),
            (2, &json!(false))
        );
        assert_eq!(restore(&schema, r#"{"verdict": null, "line": null}"#.into()), r#"{"verdict":null}"#);
    }

    #[test]
    fn a_schema_that_would_change_its_meaning_is_not_sent() {
        for schema in [
            json!({"type": "array", "items": {"type": "string"}}),
            json!({"type": "object"}),
            json!({"type": "object", "properties": {"a": {"oneOf": []}}}),
            json!({"type": "object", "properties": {}, "required": ["a"]}),
        ] {
            assert_eq!(portable(&schema), None, "{schema}");
        }
    }
}
