//! A step's `when`. It has a parser of its own, because stage names hold hyphens, which a general expression language
//! would read as minus.

use std::fmt;
use std::iter::Peekable;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{VarPath, Variables};
use crate::base::{Error, Result};

/// The longest condition. This also bounds the depth of the parser's recursion.
const MAX_BYTES: usize = 1000;

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline, with = "String")]
pub struct Condition {
    text: String,
    expression: Arc<Expression>,
}

#[derive(Debug)]
enum Expression {
    Literal(Value),
    Variable(VarPath),
    Defined(VarPath),
    Not(Box<Self>),
    Binary(Box<Self>, &'static str, Box<Self>),
}

/// The binary operators, from the one that binds most loosely. `not` binds between `and` and the comparisons.
const LEVELS: [&[&str]; 3] = [&["or"], &["and"], &["==", "!=", "<=", ">=", "<", ">", "in"]];

impl Condition {
    pub fn holds(&self, variables: &Variables) -> Result<bool> {
        let value = self
            .expression
            .evaluate(variables)
            .map_err(|error| error.about(format!("in `when = {:?}`", self.text)))?;
        Ok(is_true(&value))
    }

    pub fn variables(&self) -> Vec<&VarPath> {
        let mut found = Vec::new();
        let mut open = vec![&*self.expression];
        while let Some(expression) = open.pop() {
            match expression {
                Expression::Literal(_) => {}
                Expression::Variable(path) | Expression::Defined(path) => found.push(path),
                Expression::Not(inner) => open.push(inner),
                Expression::Binary(left, _, right) => open.extend([&**left, &**right]),
            }
        }
        found
    }
}

impl Expression {
    fn evaluate(&self, variables: &Variables) -> Result<Value> {
        let truth = |expression: &Self| expression.evaluate(variables).map(|value| is_true(&value));
        Ok(match self {
            Self::Literal(value) => value.clone(),
            Self::Variable(path) => variables.get(path)?.clone(),
            Self::Defined(path) => variables.get(path).is_ok().into(),
            Self::Not(inner) => (!truth(inner)?).into(),
            Self::Binary(left, "or", right) => (truth(left)? || truth(right)?).into(),
            Self::Binary(left, "and", right) => (truth(left)? && truth(right)?).into(),
            Self::Binary(left, operator, right) => {
                compare(&left.evaluate(variables)?, operator, &right.evaluate(variables)?)?.into()
            }
        })
    }
}

/// `--var` gives text, so text that spells a number or a boolean counts as one.
fn is_true(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Bool(value) => *value,
        Value::Number(_) => number(value) != Some(0.0),
        Value::String(text) => !matches!(text.as_str(), "" | "false" | "0"),
        Value::Array(items) => !items.is_empty(),
        Value::Object(members) => !members.is_empty(),
    }
}

fn number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.parse().ok())
}

fn equal(left: &Value, right: &Value) -> bool {
    match (left, right) {
        (Value::Number(_), _) | (_, Value::Number(_)) => number(left) == number(right),
        (Value::Bool(flag), Value::String(text)) | (Value::String(text), Value::Bool(flag)) => {
            text.parse() == Ok(*flag)
        }
        _ => left == right,
    }
}

fn compare(left: &Value, operator: &str, right: &Value) -> Result<bool> {
    let answer = match (operator, right) {
        ("==", _) => Some(equal(left, right)),
        ("!=", _) => Some(!equal(left, right)),
        ("in", Value::Array(items)) => Some(items.iter().any(|item| equal(left, item))),
        ("in", _) => left.as_str().zip(right.as_str()).map(|(part, text)| text.contains(part)),
        _ => number(left).zip(number(right)).map(|(left, right)| match operator {
            "<" => left < right,
            "<=" => left <= right,
            ">" => left > right,
            _ => left >= right,
        }),
    };
    answer.ok_or_else(|| Error::input(format!("`{operator}` can't compare {left} with {right}")))
}

type Tokens<'a> = Peekable<std::vec::IntoIter<&'a str>>;

fn tokenize(text: &str) -> Result<Tokens<'_>, String> {
    let mut tokens = Vec::new();
    let mut rest = text.trim_start();
    while let Some(first) = rest.chars().next() {
        let length = match first {
            '"' | '\'' => 2 + rest[1..].find(first).ok_or("a quote is never closed")?,
            '=' | '!' | '<' | '>' if rest[1..].starts_with('=') => 2,
            '(' | ')' | '<' | '>' => 1,
            _ if VarPath::is_path_char(first) => {
                rest.find(|c| !VarPath::is_path_char(c)).unwrap_or(rest.len())
            }
            _ => {
                return Err(format!(
                    "`{first}` means nothing here; the operators are ==, !=, <, <=, >, >=, in, not, and, or"
                ));
            }
        };
        tokens.push(&rest[..length]);
        rest = rest[length..].trim_start();
    }
    Ok(tokens.into_iter().peekable())
}

fn parse_level(tokens: &mut Tokens<'_>, level: usize) -> Result<Expression, String> {
    let Some(operators) = LEVELS.get(level) else { return parse_operand(tokens) };
    if level == LEVELS.len() - 1 && tokens.next_if_eq(&"not").is_some() {
        return Ok(Expression::Not(parse_level(tokens, level)?.into()));
    }
    let mut left = parse_level(tokens, level + 1)?;
    while let Some(operator) = operators.iter().find(|&operator| tokens.next_if_eq(operator).is_some()) {
        left = Expression::Binary(left.into(), operator, parse_level(tokens, level + 1)?.into());
    }
    Ok(left)
}

fn parse_operand(tokens: &mut Tokens<'_>) -> Result<Expression, String> {
    let closed = |tokens: &mut Tokens<'_>, inner| {
        tokens.next_if_eq(&")").map(|_| inner).ok_or("a `)` is missing".to_owned())
    };
    match tokens.next().ok_or("it ends where a value should follow")? {
        "(" => parse_level(tokens, 0).and_then(|inner| closed(tokens, inner)),
        "defined" if tokens.next_if_eq(&"(").is_some() => {
            let path = tokens.next().unwrap_or_default().to_owned().try_into()?;
            closed(tokens, Expression::Defined(path))
        }
        quoted if quoted.starts_with(['"', '\'']) => {
            Ok(Expression::Literal(quoted[1..quoted.len() - 1].into()))
        }
        word => serde_json::from_str(word)
            .map(Expression::Literal)
            .or_else(|_| word.to_owned().try_into().map(Expression::Variable)),
    }
}

impl TryFrom<String> for Condition {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if text.len() > MAX_BYTES {
            return Err(format!("a condition has at most {MAX_BYTES} bytes"));
        }
        let parse = || {
            let mut tokens = tokenize(&text)?;
            let expression = parse_level(&mut tokens, 0)?;
            tokens.next().map_or(Ok(expression), |extra| Err(format!("`{extra}` is not expected there")))
        };
        let expression = parse().map_err(|why| format!("bad condition: {why}"))?.into();
        Ok(Self { text, expression })
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn holds(text: &str) -> Result<bool, String> {
        let variables = json!({"large-files": {"status": "pass", "findings": 2}, "n": "10", "off": "false", "tags": ["a"]});
        let variables = serde_json::from_value(variables).unwrap();
        Condition::try_from(text.to_owned())?.holds(&variables).map_err(|error| error.to_string())
    }

    #[test]
    fn conditions_read_as_people_expect() {
        for text in [
            "large-files.status == 'pass' and large-files.findings >= 2",
            "not off and off == false and n > 9 and n == 10",
            "not n == 3",
            "true or false and false",
            "not ((true or false) and false)",
            r#""a" in tags and tags.0 == "a" and "as" in large-files.status"#,
            "not defined(other) or other",
        ] {
            assert_eq!(holds(text), Ok(true), "{text}");
        }
    }

    #[test]
    fn a_mistake_is_an_error_and_never_false() {
        for (text, cause) in [
            ("large-files.stauts == 'pass'", "`large-files.stauts` is not set"),
            ("large-files.status == pass", "`pass` is not set"),
            ("n = 1", "the operators are"),
            ("tags > 1", "can't compare"),
            ("(n", "`)` is missing"),
            ("n n", "not expected"),
            ("", "it ends"),
        ] {
            assert!(holds(text).unwrap_err().contains(cause), "{text}");
        }
    }
}
