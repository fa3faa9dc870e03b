//! Reads a value as Ansible's own modules do: numbers, booleans and lists often arrive as text.

use std::time::Duration;

use noderoll_core::text::scalar_text;
use serde_json::Value;

const LONGEST_DURATION: Duration = Duration::from_secs(10 * 365 * 24 * 3600);
const LONGEST_PATH: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Text,
    /// Text that is kept to the letter, and never shown.
    Secret,
    Path,
    Bool,
    Int,
    Duration,
    /// Names: trimmed, and without empty entries.
    List,
    /// A command line: every word kept to the letter.
    Words,
    Mapping,
    Mappings,
    /// True or false in any spelling. Any other value is left for the option's own reader.
    BoolOrRaw,
    Raw,
}

impl Kind {
    /// The value in its canonical JSON form, or None if it cannot be read as this kind.
    pub fn coerce(self, value: Value) -> Option<Value> {
        Some(match self {
            Self::Text => scalar_text(&value)?.trim().into(),
            Self::Secret => scalar_text(&value)?.into(),
            Self::Path => path(&scalar_text(&value)?)?.into(),
            Self::Bool => boolean(&value)?.into(),
            Self::Int => integer(&scalar_text(&value)?)?.into(),
            Self::Duration => duration(&scalar_text(&value)?)?.as_secs_f64().into(),
            Self::List => {
                let given = items(value).into_iter().filter(|item| !is_absent(item));
                given.map(|item| Self::Text.coerce(item)).collect::<Option<_>>()?
            }
            Self::Words => items(value).iter().map(scalar_text).collect::<Option<_>>()?,
            Self::Mapping => Some(unfolded(value)).filter(Value::is_object)?,
            Self::Mappings => items(value).into_iter().map(|item| Self::Mapping.coerce(item)).collect::<Option<_>>()?,
            Self::BoolOrRaw => boolean(&value).map_or_else(|| unfolded(value), Value::from),
            Self::Raw => value,
        })
    }

    pub fn expected(self) -> &'static str {
        match self {
            Self::Text | Self::Secret | Self::BoolOrRaw | Self::Raw => "text",
            Self::Path => "the path of a file, not its content",
            Self::Bool => "true or false",
            Self::Int => "a whole number",
            Self::Duration => "a number of seconds, or a duration such as 90s or 5m, from 0 to ten years",
            Self::List | Self::Words => "a list of texts",
            Self::Mapping => "a mapping",
            Self::Mappings => "a list of mappings",
        }
    }

    pub fn has_entries(self) -> bool {
        matches!(self, Self::List | Self::Words | Self::Mapping | Self::Mappings | Self::BoolOrRaw)
    }

    /// Whether a wrong value may be quoted back. The others could hold a secret.
    pub fn may_be_quoted(self) -> bool {
        matches!(self, Self::Bool | Self::Int | Self::Duration)
    }
}

/// ansible-core 2.15 sends `default(none)` as an empty string.
pub fn is_absent(value: &Value) -> bool {
    value.is_null() || is_omitted(value) || value.as_str().is_some_and(|text| text.trim().is_empty())
}

fn is_omitted(value: &Value) -> bool {
    value.as_str().is_some_and(|text| text.starts_with("__omit_place_holder__"))
}

pub fn boolean(value: &Value) -> Option<bool> {
    match scalar_text(value)?.trim().to_lowercase().as_str() {
        "true" | "t" | "yes" | "y" | "on" | "1" | "1.0" => Some(true),
        "false" | "f" | "no" | "n" | "off" | "0" | "0.0" => Some(false),
        _ => None,
    }
}

fn integer(text: &str) -> Option<i64> {
    let text = text.trim();
    text.strip_suffix(".0").unwrap_or(text).parse().ok()
}

pub fn duration(text: &str) -> Option<Duration> {
    // In lower case, since humantime would read `5M` as months.
    let text = text.trim().to_lowercase();
    match text.parse::<f64>() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(&text).ok(),
    }
    .filter(|duration| *duration <= LONGEST_DURATION)
}

fn path(text: &str) -> Option<String> {
    let text = text.trim();
    let variable = |name: &str| std::env::var(name).ok();
    let expanded = shellexpand::full_with_context_no_errors(text, || variable("HOME"), variable);
    (text.len() <= LONGEST_PATH && !text.contains(['\n', '\0'])).then(|| expanded.into_owned())
}

/// A list or mapping that a template turned into text is YAML's flow style.
fn unfolded(value: Value) -> Value {
    match value.as_str().map(str::trim) {
        Some(text) if text.starts_with(['[', '{']) => crate::file::parse_yaml(text).unwrap_or(value),
        _ => value,
    }
}

fn items(value: Value) -> Vec<Value> {
    match unfolded(value) {
        Value::Array(items) => items.into_iter().filter(|item| !is_omitted(item)).collect(),
        Value::String(text) => text.split(',').map(Value::from).collect(),
        single => vec![single],
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn values_are_read_as_people_type_them() {
        for (kind, given, read) in [
            (Kind::Bool, json!(" Yes"), json!(true)),
            (Kind::Bool, json!(0), json!(false)),
            (Kind::Int, json!(6443.0), json!(6443)),
            (Kind::Duration, json!("5M"), json!(300.0)),
            (Kind::Duration, json!("1m30s"), json!(90.0)),
            (Kind::Duration, json!(0.5), json!(0.5)),
            (Kind::List, json!("a, b,"), json!(["a", "b"])),
            (Kind::List, json!("['a', 'b']"), json!(["a", "b"])),
            (Kind::List, json!(["a", "__omit_place_holder__1f", 7]), json!(["a", "7"])),
            (Kind::Words, json!(["echo", " a,b ", ""]), json!(["echo", " a,b ", ""])),
        ] {
            assert_eq!(kind.coerce(given.clone()), Some(read), "{given}");
        }
    }

    #[test]
    fn what_is_unclear_is_refused() {
        for (kind, given) in [
            (Kind::Bool, json!("maybe")),
            (Kind::Duration, json!(-1)),
            (Kind::Duration, json!("inf")),
            (Kind::Duration, json!("1,5")),
            (Kind::Text, json!(["a"])),
            (Kind::Path, json!("-----BEGIN KEY-----\nabc")),
        ] {
            assert_eq!(kind.coerce(given.clone()), None, "{given}");
        }
    }
}
