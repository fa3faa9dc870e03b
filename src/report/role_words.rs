//! Rewords a result for those who run the role or a playbook. They know its variables, and not the module's options.

use serde_json::Value;

use crate::options::PREFIX;

/// What to run in place of a state, and of a label that is set by hand.
const PLAYBOOKS: [(&str, &str); 8] = [
    ("state: released without a holder", "the playbook noderoll.k8s.abandon"),
    ("state: released", "the playbook noderoll.k8s.abandon"),
    ("state: resumed", "The playbook noderoll.k8s.resume"),
    ("state: status", "the playbook noderoll.k8s.status"),
    ("give it the label noderoll/parked", "park it with the playbook noderoll.k8s.park"),
    ("or stop it with state: halted", "or stop its playbook"),
    (" for roll_id ", " for the id "),
    ("a new roll_id", "a new id"),
];

/// The options that messages advise to set. Those that are also plain words count only with a value.
#[rustfmt::skip]
const VARIABLES: [&str; 21] = [
    "accept_changes", "apiserver_port", "delete_emptydir_data", "evict_last", "health_exclude_namespaces",
    "health_exclude_selector", "keep_available", "pod_selector", "resume_within", "skip_checks", "take_over",
    "tolerate_existing", "uncordon_on_failure", "wait_for_volume_detach", "waive: [", "force: [", "force: true",
    "drain: true", "drain: false", "surge: true", "surge: false",
];

pub fn reword(result: &mut Value) {
    for key in ["msg", "warnings", "lines"] {
        let texts = match result.get_mut(key) {
            Some(Value::Array(texts)) => &mut texts[..],
            Some(text) => std::slice::from_mut(text),
            None => continue,
        };
        for text in texts {
            let Value::String(text) = text else { continue };
            *text = with_playbooks(&with_short_holders(text));
            // Lines are tables and YAML too, and name the role's variables already.
            if key != "lines" {
                *text = with_variables(text);
            }
        }
    }
}

fn with_playbooks(text: &str) -> String {
    PLAYBOOKS.iter().fold(text.into(), |text: String, (words, instead)| text.replace(words, instead))
}

fn with_variables(text: &str) -> String {
    VARIABLES
        .iter()
        .fold(text.into(), |text: String, name| text.replace(&format!(" {name}"), &format!(" {PREFIX}{name}")))
}

/// `kim@laptop:6266/74355.670dde1eeb94` becomes `kim@laptop:6266`. The rest only tells whether that process still runs.
fn with_short_holders(text: &str) -> String {
    const SCOPE_DIGITS: usize = 12;
    let after_holder = |part: &'_ str| -> Option<usize> {
        let (started, rest) = part.split_once('.')?;
        let is_scope = rest.get(..SCOPE_DIGITS)?.bytes().all(|digit| digit.is_ascii_hexdigit());
        (is_scope && started.parse::<u64>().is_ok()).then_some(started.len() + 1 + SCOPE_DIGITS)
    };
    let mut parts = text.split('/');
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |so_far, part| {
        let follows_a_process = so_far.rsplit_once(':').is_some_and(|(_, id)| id.parse::<u32>().is_ok());
        match after_holder(part).filter(|_| follows_a_process) {
            Some(end) => so_far + &part[end..],
            None => so_far + "/" + part,
        }
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_message_names_what_the_roles_user_can_type() {
        for (said, shown) in [
            ("a is claimed by root@vm:6266/74355.670dde1eeb94 since noon.", "a is claimed by root@vm:6266 since noon."),
            ("Clear it with state: released.", "Clear it with the playbook noderoll.k8s.abandon."),
            ("Or set skip_checks: [host].", "Or set rke2_rolling_restart_skip_checks: [host]."),
            ("Set rke2_rolling_restart_skip_checks: [host].", "Set rke2_rolling_restart_skip_checks: [host]."),
            ("To accept that, set force: [a=b].", "To accept that, set rke2_rolling_restart_force: [a=b]."),
            ("The drain of shop/1.2 took force.", "The drain of shop/1.2 took force."),
        ] {
            let mut result = json!({"msg": said, "warnings": [said]});
            reword(&mut result);
            assert_eq!(result, json!({"msg": shown, "warnings": [shown]}));
        }
    }
}
