//! The plan as the role prints it. Harm comes first, then the nodes, and last what needs no decision.

use std::collections::BTreeSet;

use noderoll_core::text;
use serde_json::Value;

use super::fates::{self, grouped, items, words};
use super::{Plan, PlanEntry};

/// These columns are there only if some node has something to count in them.
const COUNTS: [(&str, &str); 3] = [("STAY", "stayed"), ("INTERRUPTIONS", "interruptions"), ("LOST WORK", "lost_work")];

pub struct PlanTable<'a> {
    pub plan: &'a Plan,
    /// The batches of this round of `serial`.
    pub turns: &'a [Vec<String>],
    pub shows_version: bool,
    pub shows_reasons: bool,
    /// The lines with the variable to paste.
    pub consent: Vec<String>,
    pub deadline: Option<&'a str>,
}

impl PlanTable<'_> {
    /// It leaves out what earlier rounds have `printed`, and adds to that.
    pub fn lines(self, printed: &mut BTreeSet<u32>) -> Vec<String> {
        let earlier = printed.clone();
        let mut is_news = |topic: &str| {
            let checksum = crc32fast::hash(topic.as_bytes());
            printed.insert(checksum);
            !earlier.contains(&checksum)
        };
        let entries: Vec<_> = self.plan.entries.iter().map(PlanEntry::keys).collect();
        let coming: Vec<_> = entries.iter().flat_map(fates::of_node).filter(|it| is_news(&it.topic())).collect();
        let (mut emptied, mut remarks) = (Vec::new(), Vec::new());
        for entry in &self.plan.entries {
            emptied.extend(entry.must_be_empty.filter(|why| is_news(why)).map(|why| (why.to_owned(), &entry.name)));
            remarks.extend(entry.forecast.remarks.iter().filter(|it| is_news(it)).map(|it| (it.clone(), &entry.name)));
        }

        let table = self.table(&entries);
        let mut lines = fates::harm_lines(&coming, self.consent);
        for (why, count, nodes) in by_words(&emptied) {
            lines.push(format!("{nodes} must {}be empty, since {why}.", if count > 1 { "each " } else { "" }));
            // The tasks are named only where nothing else empties the node.
            if why.contains("before_restart") {
                let advice =
                    "If those leave containers running, set rke2_rolling_restart_drain: movable, and pods may stay.";
                lines.push(format!("  {advice}"));
            }
        }
        lines.extend(lines.last().is_some_and(|line| !line.is_empty()).then(String::new));
        lines.extend(table.into_iter().chain(fates::harmless_lines(&coming)));
        lines.extend(by_words(&remarks).into_iter().map(|(remark, _, nodes)| format!("{nodes}: warning: {remark}")));
        lines.push("PODS is as of now. The pods of earlier nodes may land on later ones.".into());
        let (saved, turns) = (self.plan.auto_saves, self.plan.batches.len());
        if saved > 0 && is_news("auto") {
            lines
                .push(format!("rke2_rolling_restart_max_unavailable: auto would save {saved} of these {turns} turns."));
        }
        lines.extend(self.deadline.map(|end| format!("After the first node, none starts that would end after {end}.")));
        lines
    }

    fn table(&self, entries: &[Value]) -> Vec<String> {
        let mut columns = Vec::new();
        let mut add = |heading: &str, cell: &dyn Fn(&PlanEntry, &Value) -> String| {
            let cells = self.plan.entries.iter().zip(entries).map(|(entry, keys)| cell(entry, keys));
            let cells = cells.map(|cell| if cell.is_empty() { "-".into() } else { cell });
            columns.push(std::iter::once(heading.to_owned()).chain(cells).collect::<Vec<_>>());
        };
        add("TURN", &|entry, _| {
            let turn = self.turns.iter().position(|batch| batch.contains(&entry.name));
            turn.map(|turn| (turn + 1).to_string()).unwrap_or_default()
        });
        add("NODE", &|entry, _| entry.name.clone());
        add("ROLE", &|entry, _| if entry.server { "server" } else { "agent" }.into());
        if self.shows_version {
            add("VERSION", &|entry, _| entry.version.clone());
        }
        add("ACTION", &|_, keys| words(keys, "action").into());
        if self.shows_reasons {
            add("REASONS", &|_, keys| {
                items(keys, "reasons").iter().filter_map(Value::as_str).collect::<Vec<_>>().join(",")
            });
        }
        add("DRAIN", &|entry, _| if entry.drain { "yes" } else { "no" }.into());
        add("PODS", &|entry, _| entry.forecast.costs.count_moved(&entry.forecast.pods).to_string());
        for (heading, key) in COUNTS.into_iter().filter(|(_, key)| entries.iter().any(|it| !items(it, key).is_empty()))
        {
            add(heading, &|_, keys| items(keys, key).len().to_string());
        }
        add("BLOCKERS", &|entry, _| entry.forecast.blockers.len().to_string());

        let mut rows = vec![String::new(); entries.len() + 1];
        for column in columns {
            let width = column.iter().map(String::len).max().unwrap_or(0);
            rows.iter_mut().zip(column).for_each(|(row, cell)| *row += &format!("{cell:width$}  "));
        }
        rows.iter().map(|row| row.trim_end().into()).collect()
    }
}

/// Each text once, with how many nodes it is said of, and their names.
fn by_words<'a>(said: &'a [(String, &String)]) -> Vec<(&'a str, usize, String)> {
    let groups = grouped(said, |(words, _)| words).into_iter();
    groups.map(|(words, all)| (words, all.len(), text::few(all.iter().map(|(_, node)| node), 5))).collect()
}

#[cfg(test)]
mod tests {
    use noderoll_core::findings::PodNote;

    use super::*;

    fn lines(node: &str, staying: &[&str], printed: &mut BTreeSet<u32>) -> String {
        let mut entry = PlanEntry { name: node.into(), must_be_empty: Some("it reboots"), ..PlanEntry::default() };
        let note =
            |app: &&str| PodNote { workload: app.to_string(), detail: "it is alone".into(), ..PodNote::default() };
        entry.forecast.stayed = staying.iter().map(note).collect();
        let plan = &Plan { entries: vec![entry], ..Plan::default() };
        let (shows_version, shows_reasons, consent, deadline) = Default::default();
        PlanTable { plan, turns: &[vec!["a".into()]], shows_version, shows_reasons, consent, deadline }
            .lines(printed)
            .join("\n")
    }

    #[test]
    fn a_later_round_prints_only_what_is_news() {
        let printed = &mut BTreeSet::new();
        let (first, later) = (lines("a", &["dns"], printed), lines("b", &["dns", "db"], printed));

        assert!(
            first.starts_with("a must be empty, since it reboots.\n\nTURN  NODE  ROLE   ACTION  DRAIN  PODS  STAY"),
            "{first}"
        );
        assert!(later.starts_with("TURN") && later.contains("\n-     b "), "{later}");
        assert!(later.contains("node:\n  db\n    Not evicted, since it is alone.\n"), "{later}");
    }
}
