//! The ledger as `state.json`: format 2, and the migration from format 1. docs/reference/stored.md describes it.

use std::collections::BTreeMap;

use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::Ledger;

pub const VERSION: u32 = 2;
const PAUSE: &str = "pause";
const ANNEXES: &str = "annexes";
/// A release that ignored it would take the restart of a rollback for the one that was asked for.
const ROLLBACK: &str = "rollback";
/// Stands in for a ledger that is stored packed, so that a release which cannot unpack it refuses.
pub const PACKED: &str = r#"{"version":2,"needs":["packed"]}"#;

#[derive(Debug, PartialEq, Eq)]
pub enum Unreadable {
    Malformed(String),
    Version(Value),
    /// A later release has stored something that no run may ignore.
    Needs(Vec<String>),
}

impl From<serde_json::Error> for Unreadable {
    fn from(error: serde_json::Error) -> Self {
        Self::Malformed(error.to_string())
    }
}

pub fn decode(content: &str) -> Result<Ledger, Unreadable> {
    // Each call of a batch reads every claim many times, so the rest is not built twice.
    let sections: BTreeMap<String, &RawValue> = serde_json::from_slice(content.as_bytes())?;
    let section = |name| serde_json::from_slice::<Value>(sections.get(name).map_or("null", |it| it.get()).as_bytes());
    let version = section("version")?;
    if version != 1 && version != VERSION {
        return Err(Unreadable::Version(version));
    }
    let mut needs: Vec<String> =
        if sections.contains_key("needs") { serde_json::from_value(section("needs")?)? } else { Vec::new() };
    needs.retain(|need| ![PAUSE, ANNEXES, ROLLBACK].contains(&need.as_str()));
    if !needs.is_empty() {
        return Err(Unreadable::Needs(needs));
    }
    let mut ledger: Ledger = if version == VERSION {
        serde_json::from_slice(content.as_bytes())?
    } else {
        let mut stored: Value = serde_json::from_slice(content.as_bytes())?;
        stored.get_mut("claims").into_iter().for_each(migrate_claims);
        crate::model::from_json(&stored)?
    };
    ledger.unknown.retain(|name, _| name != "version" && name != "needs");
    Ok(ledger)
}

pub fn encode(ledger: &Ledger) -> String {
    let mut stored = json!(ledger);
    stored["version"] = VERSION.into();
    let rollback = ledger.claims.values().any(|claim| claim.is_withdrawn).then_some(ROLLBACK);
    let needs = [ledger.pause.as_ref().map(|_| PAUSE), ledger.annex_keys().next().map(|_| ANNEXES), rollback];
    if needs.iter().any(Option::is_some) {
        stored["needs"] = needs.into_iter().flatten().collect();
    }
    stored.to_string()
}

/// Format 1 did not store what was owed or what a node could do, so a migrated claim asks for neither.
fn migrate_claims(claims: &mut Value) {
    let Some(claims) = claims.as_object_mut() else { return };
    // They were admitted together, whatever the limit was.
    let allowed_out = claims.len();
    for claim in claims.values_mut().filter_map(Value::as_object_mut) {
        let was_prepared = matches!(claim.get("phase").and_then(Value::as_str), Some("prepared" | "proved"));
        let attempt = json!({"baseline": claim.remove("baseline")});
        claim.insert("attempt".into(), if was_prepared { attempt } else { Value::Null });
        claim.insert("was_prepared".into(), was_prepared.into());
        claim.insert("allowed_out".into(), allowed_out.into());
        claim.insert("owed".into(), json!({}));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const VERSION_1: &str = include_str!("../../../../tests/module/roll/state-v1.json");

    fn migrated() -> Value {
        serde_json::from_str(&encode(&decode(VERSION_1).unwrap())).unwrap()
    }

    /// Every value of `part` is in `whole`, at the same place.
    fn is_within(part: &Value, whole: &Value) -> bool {
        match part {
            Value::Object(fields) => fields.iter().all(|(key, value)| is_within(value, &whole[key])),
            Value::Array(items) => items.iter().enumerate().all(|(index, item)| is_within(item, &whole[index])),
            _ => part == whole,
        }
    }

    #[test]
    fn the_migration_loses_nothing() {
        let mut expected: Value = serde_json::from_str(VERSION_1).unwrap();
        expected["version"] = VERSION.into();
        for claim in expected["claims"].as_object_mut().unwrap().values_mut() {
            claim["attempt"] = json!({"baseline": claim["baseline"].take()});
        }
        assert!(is_within(&expected, &migrated()), "{:#}", migrated());
        assert_eq!(decode(&migrated().to_string()), decode(VERSION_1));
    }

    #[test]
    fn what_a_later_release_adds_is_written_back() {
        let mut stored = migrated();
        stored["health_cursor"] = json!({"pods": "1234"});
        stored["rolls"][0]["zone"] = "a".into();
        stored["restarted"]["agent-2"]["took"] = 12.into();
        stored["claims"]["agent-3"]["upgrade"] = json!({"to": "v1.35.0"});
        stored["claims"]["agent-3"]["owed"]["tasks"]["warm_up"] = "smoke.yml".into();

        assert_eq!(encode(&decode(&stored.to_string()).unwrap()), stored.to_string());
    }

    #[test]
    fn what_no_run_may_ignore_is_refused() {
        assert_eq!(decode(r#"{"version": 2, "needs": ["records"]}"#), Err(Unreadable::Needs(vec!["records".into()])));
        assert_eq!(decode(r#"{"version": 3}"#), Err(Unreadable::Version(3.into())));
    }
}
