//! The stored state, which people may edit and other releases write.

use noderoll_core::history::stored::{decode, encode};
use serde_json::Value;

use super::Parser;

pub const STATE: Parser = Parser { name: "state", examples, check };

/// Format 1, the same as it is stored today, and sections that came later.
fn examples() -> Vec<Vec<u8>> {
    let first = include_str!("../../tests/module/roll/state-v1.json");
    let compact = serde_json::from_str::<Value>(first).unwrap().to_string();
    vec![compact.into(), encode(&decode(first).unwrap()).into(), LATER_SECTIONS.into()]
}

const LATER_SECTIONS: &str = r#"{"version": 2, "needs": ["pause"], "added_later": {"share": 25},
    "pause": {"reason": "a", "by": "b", "since": "2026-01-05T09:00:00Z"},
    "restarted": {"agent-1": {"ids": {"os": {"roll_id": "7", "at": "2026-01-05T09:00:00Z", "not_rebooted": true}}}},
    "runs": [{"holder": "a", "anonymous": false, "roll_id": {"os": "7"}, "job": "j", "to_do": ["agent-1"], "done": {},
        "resumed": 0, "began": "2026-01-05T09:00:00Z", "expires": "2026-01-05T10:00:00Z", "ending": {"stopped": "x"}}],
    "last_failure": {"node": "agent-1", "holder": "a", "at": "2026-01-05T09:00:00Z", "rc": 12, "msg": "blocked"}}"#;

fn check(input: &[u8]) -> bool {
    let Ok(Ok(ledger)) = str::from_utf8(input).map(decode) else { return false };
    // A run that wrote what the next cannot read would block every roll.
    let again = decode(&encode(&ledger)).unwrap();
    // No release stores a float. In an unknown field, serde_json may change one's last digit.
    if !has_float(&serde_json::from_slice(input).unwrap_or_default()) {
        assert_eq!(again, ledger);
    }
    true
}

fn has_float(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(has_float),
        Value::Object(fields) => fields.values().any(has_float),
        _ => value.is_f64(),
    }
}
