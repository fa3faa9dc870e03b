//! Checks a mapping of options against their declarations. Ansible itself validates nothing.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use noderoll_core::text;
use serde_json::{Map, Value, json};

use super::Kind;
use super::coerce::is_absent;
use crate::failure::{Outcome, invalid};

/// The most entries in a list or mapping, unless its option has another limit.
pub const MOST_ENTRIES: usize = 1000;
/// For a list or mapping that a template has turned into text. More could take a second to parse.
const MOST_MIB_AS_TEXT: usize = 4;

#[derive(Clone, Copy)]
pub struct Spec {
    pub name: &'static str,
    pub kind: Kind,
    pub aliases: &'static [&'static str],
    pub default: Option<&'static str>,
    pub choices: &'static [&'static str],
    /// The variable with this prefix and the option's name or alias stands in for the option.
    pub variable_prefix: Option<&'static str>,
    /// Empty text is a value of its own, and not a way to ask for the default.
    pub may_be_empty: bool,
    pub most_entries: usize,
}

impl Spec {
    pub const fn new(name: &'static str, kind: Kind) -> Self {
        Self {
            name,
            kind,
            aliases: &[],
            default: None,
            choices: &[],
            variable_prefix: None,
            may_be_empty: false,
            most_entries: MOST_ENTRIES,
        }
    }

    pub const fn aliases(self, aliases: &'static [&'static str]) -> Self {
        Self { aliases, ..self }
    }

    pub const fn default(self, default: &'static str) -> Self {
        Self { default: Some(default), ..self }
    }

    pub const fn choices(self, choices: &'static [&'static str]) -> Self {
        Self { choices, ..self }
    }

    pub const fn or_variable(self, prefix: &'static str) -> Self {
        Self { variable_prefix: Some(prefix), ..self }
    }

    pub const fn may_be_empty(self) -> Self {
        Self { may_be_empty: true, ..self }
    }

    pub const fn at_most(self, most_entries: usize) -> Self {
        Self { most_entries, ..self }
    }

    fn names(&self) -> impl Iterator<Item = &'static str> + use<> {
        std::iter::once(self.name).chain(self.aliases.iter().copied())
    }

    fn in_environment(&self) -> Option<(String, Value)> {
        let prefix = self.variable_prefix?;
        self.names().find_map(|name| {
            let variable = format!("{prefix}{}", name.to_uppercase());
            let value = Value::from(std::env::var(&variable).ok()?);
            (!is_absent(&value)).then_some((variable, value))
        })
    }

    /// `label` is the option as the user knows it: an alias, a variable or a nested name.
    fn read(&self, label: &str, value: Value) -> Outcome<Value> {
        if self.kind.has_entries() && value.as_str().is_some_and(|text| text.len() > MOST_MIB_AS_TEXT << 20) {
            return Err(invalid(format!("{label} is given as text, and that is limited to {MOST_MIB_AS_TEXT} MiB.")));
        }
        let shown = if self.kind.may_be_quoted() {
            format!(", but is {}", text::clip(&value.to_string(), 60))
        } else {
            String::new()
        };
        let value = self
            .kind
            .coerce(value)
            .ok_or_else(|| invalid(format!("{label} must be {}{shown}.", self.kind.expected())))?;
        let words = value.as_array().map_or(std::slice::from_ref(&value), Vec::as_slice);
        check_length(label, value.as_object().map_or(words.len(), Map::len), self.most_entries)?;
        let mut words = words.iter().filter_map(Value::as_str);
        match words.find(|word| !self.choices.is_empty() && !self.choices.contains(word)) {
            Some(word) => Err(invalid(format!(
                "{label} must be one of {}, but is \"{}\".{}",
                self.choices.join(", "),
                text::clip(word, 60),
                did_you_mean(word, self.choices.iter().copied())
            ))),
            None => Ok(value),
        }
    }
}

pub fn check_length(label: &str, entries: usize, most: usize) -> Outcome<()> {
    if entries > most {
        return Err(invalid(format!("{label} has {entries} entries, and the limit is {most}.")));
    }
    Ok(())
}

fn did_you_mean<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    text::closest(word, known).map(|meant| format!(" Did you mean {meant}?")).unwrap_or_default()
}

pub struct Args {
    specs: &'static [Spec],
    given: BTreeMap<&'static str, Value>,
}

impl Args {
    /// `prefix` opens each option's name in errors, such as `delete_options.`.
    pub fn parse(specs: &'static [Spec], prefix: &str, options: Map<String, Value>) -> Outcome<Self> {
        let mut args = Self { specs, given: BTreeMap::new() };
        for (name, value) in options {
            args.add(&format!("{prefix}{}", text::clip(&name, 60)), &name, value)?;
        }
        for spec in specs {
            if !args.given.contains_key(spec.name)
                && let Some((variable, value)) = spec.in_environment()
            {
                args.add(&variable, spec.name, value)?;
            }
        }
        Ok(args)
    }

    fn spec(&self, label: &str, name: &str) -> Outcome<&'static Spec> {
        self.specs.iter().find(|spec| spec.names().any(|known| known == name)).ok_or_else(|| {
            let hint = did_you_mean(name, self.specs.iter().flat_map(Spec::names));
            invalid(format!("Unsupported option {label}.{hint}"))
        })
    }

    /// Gives an option its value. Another spelling of it must not have given a different one.
    pub fn add(&mut self, label: &str, name: &str, value: Value) -> Outcome<()> {
        let spec = self.spec(label, name)?;
        let is_empty = value.as_str().is_some_and(|text| text.trim().is_empty());
        if is_absent(&value) && !(is_empty && spec.may_be_empty) {
            return Ok(());
        }
        let value = spec.read(label, value)?;
        match self.given.insert(spec.name, value.clone()) {
            Some(earlier) if earlier != value => Err(invalid(format!(
                "{label} is another name for {}, and the two differ. Give only one.",
                if label == spec.name { spec.aliases.join(" or ") } else { spec.name.into() }
            ))),
            _ => Ok(()),
        }
    }

    pub fn replace(&mut self, label: &str, name: &str, value: Value) -> Outcome<()> {
        self.given.remove(name);
        self.add(label, name, value)
    }

    fn default(&self, name: &str) -> Option<Value> {
        let spec = self.specs.iter().find(|spec| spec.name == name).expect("the option is declared");
        spec.kind.coerce(spec.default?.into())
    }

    /// The given value, else the default.
    pub fn value(&self, name: &str) -> Option<Value> {
        self.given.get(name).cloned().or_else(|| self.default(name))
    }

    /// Whether the option was given a value that is neither empty nor its default.
    pub fn is_set(&self, name: &str) -> bool {
        let is_empty = |value: &Value| *value == json!([]) || *value == json!({});
        self.given.get(name).is_some_and(|value| !is_empty(value) && Some(value) != self.default(name).as_ref())
    }

    pub fn text(&self, name: &str) -> Option<String> {
        noderoll_core::text::scalar_text(&self.value(name)?)
    }

    pub fn path(&self, name: &str) -> Option<PathBuf> {
        self.text(name).map(PathBuf::from)
    }

    pub fn boolean(&self, name: &str) -> Option<bool> {
        self.value(name)?.as_bool()
    }

    pub fn flag(&self, name: &str) -> bool {
        self.boolean(name).unwrap_or(false)
    }

    pub fn duration(&self, name: &str) -> Duration {
        Duration::from_secs_f64(self.value(name).and_then(|value| value.as_f64()).unwrap_or(0.0))
    }

    pub fn list(&self, name: &str) -> Vec<String> {
        self.value(name).and_then(|value| serde_json::from_value(value).ok()).unwrap_or_default()
    }

    pub fn mapping(&self, name: &str) -> Map<String, Value> {
        self.value(name).and_then(|value| serde_json::from_value(value).ok()).unwrap_or_default()
    }

    pub fn mappings(&self, name: &str) -> Vec<Map<String, Value>> {
        self.value(name).and_then(|value| serde_json::from_value(value).ok()).unwrap_or_default()
    }
}
