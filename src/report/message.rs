//! Words `msg`: the first few findings with cause and remedy, and a count of the rest.

use std::collections::BTreeMap;

use noderoll_core::findings::{Blocker, Finding};
use noderoll_core::order::Order;
use noderoll_core::text;

const LIMIT: usize = 1900;
const HEADLINE_LIMIT: usize = 1000;
const ROOM_TO_COUNT: usize = 60;
const MOST_ENTRIES: usize = 5;

/// One sentence or a few, about this many entries of a list.
struct Entry {
    words: String,
    covers: usize,
}

pub fn success(message: &str) -> String {
    text::clip(&text::plain(message), LIMIT)
}

pub fn failure(headline: &str, blockers: &[Blocker], unhealthy: &[Finding], left: &str) -> String {
    let mut message = text::clip(&text::plain(headline), HEADLINE_LIMIT);
    let left = text::clip(&text::plain(left), text::QUOTE_LIMIT);
    let (entries, total, list) = if blockers.is_empty() {
        (finding_entries(unhealthy), unhealthy.len(), "unhealthy")
    } else {
        (blocker_entries(blockers), blockers.len(), "blockers")
    };
    let mut named = 0;
    for entry in entries.into_iter().take(MOST_ENTRIES) {
        let room = (LIMIT - ROOM_TO_COUNT).saturating_sub(message.chars().count() + left.chars().count());
        let words = text::plain(&entry.words);
        if named == 0 || words.chars().count() < room {
            message = format!("{message} {}", text::clip(&words, room));
            named += entry.covers;
        }
    }
    if named < total {
        message = format!("{message} And {} more: see `{list}`.", total - named);
    }
    format!("{message} {left}").trim_end().into()
}

/// Pods with the same cause share an entry, and every reason gets one before any gets two.
fn blocker_entries(blockers: &[Blocker]) -> Vec<Entry> {
    let mut groups = BTreeMap::<_, Vec<String>>::new();
    for blocker in blockers {
        groups.entry((blocker.reason, &blocker.detail, &blocker.hint)).or_default().push(blocker.id());
    }
    one_of_each_first(groups.into_iter().map(|((reason, detail, hint), pods)| {
        let detail = text::sentence(&text::clip(detail, 800));
        (reason, Entry { words: format!("{} ({reason:?}): {detail} {hint}", text::few(&pods, 3)), covers: pods.len() })
    }))
}

/// A dead node explains its pods, and a pod explains its workload.
fn finding_entries(findings: &[Finding]) -> Vec<Entry> {
    let mut findings: Vec<_> = findings.iter().collect();
    findings.order_by_key(|finding| (finding.kind != "Node", finding.kind != "Pod"));
    one_of_each_first(
        findings.into_iter().map(|finding| (&finding.cause.reason, Entry { words: finding.describe(), covers: 1 })),
    )
}

fn one_of_each_first<K: Ord>(entries: impl Iterator<Item = (K, Entry)>) -> Vec<Entry> {
    let mut seen = BTreeMap::<K, usize>::new();
    let mut ranked: Vec<_> =
        entries.map(|(key, entry)| (*seen.entry(key).and_modify(|rank| *rank += 1).or_default(), entry)).collect();
    ranked.order_by_key(|(rank, _)| *rank);
    ranked.into_iter().map(|(_, entry)| entry).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use noderoll_core::findings::Obstacle;

    #[test]
    fn a_rare_reason_is_named_among_many_long_ones() {
        let denied = |index| {
            Blocker::new(
                "shop",
                &format!("p{index}"),
                "n",
                Obstacle::AdmissionDenied,
                format!("{index} {}", "{{".repeat(300)),
                "Ask.",
            )
        };
        let mut blockers: Vec<_> = (0..200).map(denied).collect();
        blockers.push(Blocker::new("zoo", "last", "n", Obstacle::Finalizer, "held".into(), "Look."));
        let message = failure("Timed out.", &blockers, &[], "The cordon was lifted.");
        assert!(message.chars().count() < 2000, "{message}");
        assert!(message.contains("zoo/last (Finalizer): held. Look."), "{message}");
        assert!(message.ends_with("And 199 more: see `blockers`. The cordon was lifted."), "{message}");
    }
}
