//! Parses JSON from stages and agents, with a bound on its depth. Such JSON is stored inside journal records, and the
//! journal could not be read back if a record nested deeper than the parser allows.

use serde_json::Value;

const MAX_DEPTH: usize = 64;
pub const TOO_DEEP: &str = "it nests more than 64 deep";

/// Whether `value` is within the bound.
pub fn is_shallow(value: &Value) -> bool {
    fn fits(value: &Value, room: usize) -> bool {
        match value {
            Value::Array(items) => room > 0 && items.iter().all(|item| fits(item, room - 1)),
            Value::Object(members) => room > 0 && members.values().all(|member| fits(member, room - 1)),
            _ => true,
        }
    }
    fits(value, MAX_DEPTH)
}

pub fn parse(text: &str) -> Result<Value, String> {
    let value = serde_json::from_str(text).map_err(|error| error.to_string())?;
    if is_shallow(&value) { Ok(value) } else { Err(TOO_DEEP.into()) }
}
