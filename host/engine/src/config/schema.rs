//! The config's JSON Schema, for editors and the reference.

use std::borrow::Cow;
use std::collections::BTreeMap;

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::Value;

use super::Agent;
use super::shapes::{ConfigShape, OrShort};

pub fn schema() -> Value {
    // Draft 7 is the newest that TOML editors read.
    let settings = SchemaSettings::draft2020_12()
        .with(|settings| settings.meta_schema = Some("http://json-schema.org/draft-07/schema#".into()));
    settings.into_generator().into_root_schema_for::<ConfigShape>().to_value()
}

/// Who answers agent steps. A table under a stage's name overrides it for that stage.
#[derive(JsonSchema)]
#[expect(dead_code, reason = "`Agents::build` reads this table, with the positions that errors need")]
pub(super) struct Agents {
    #[schemars(flatten)]
    default: Agent,
    #[schemars(flatten)]
    by_stage: BTreeMap<String, Agent>,
}

impl<T: JsonSchema> JsonSchema for OrShort<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        T::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({"anyOf": [{"type": "string"}, generator.subschema_for::<T>()]})
    }
}
