//! The role's variables that accept what blocks a plan, as YAML to paste.

use noderoll_core::gather::Gather;
use std::collections::BTreeMap;

use serde_json::json;

use super::fates::grouped;

/// The selectors of each variable.
pub type Values = BTreeMap<String, Vec<String>>;

/// `needed` is by host. With `has_own_values`, one value for all would take a host's consent away, or give it to others.
pub fn lines(needed: &[(&str, Values)], has_own_values: bool) -> Vec<String> {
    if needed.is_empty() {
        return Vec::new();
    }
    let (opening, yaml) = match has_own_values {
        true => {
            ("To accept that, add this to the inventory, since the hosts have values of their own:", inventory(needed))
        }
        false => {
            ("To accept that, set:", variables(&needed.iter().flat_map(|(_, values)| values.clone()).gather(), ""))
        }
    };
    [opening.into(), String::new()].into_iter().chain(yaml.lines().map(Into::into)).chain([String::new()]).collect()
}

fn variables(values: &Values, indent: &str) -> String {
    let mut yaml = String::new();
    for (variable, selectors) in values {
        yaml += &format!("{indent}{variable}:\n");
        // JSON's quotes are valid in YAML, and a selector may begin with `!`, which YAML would read as a tag.
        yaml.extend(selectors.iter().map(|selector| format!("{indent}  - {}\n", json!(selector))));
    }
    yaml
}

/// Hosts with the same values share them through an anchor.
fn inventory(needed: &[(&str, Values)]) -> String {
    let texts: Vec<_> = needed.iter().map(|(host, values)| (json!(host), variables(values, "      "))).collect();
    let mut yaml = String::from("all:\n  hosts:\n");
    for (number, (values, hosts)) in grouped(&texts, |(_, values)| values).into_iter().enumerate() {
        let anchor = if hosts.len() > 1 { format!(" &consent{number}") } else { String::new() };
        yaml += &format!("    {}:{anchor}\n{values}", hosts[0].0);
        yaml.extend(hosts[1..].iter().map(|(host, _)| format!("    {host}: *consent{number}\n")));
    }
    yaml
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    #[test]
    fn the_variable_is_for_all_hosts_unless_they_have_values_of_their_own() {
        let selectors = ["!keep", "tier in (a, b),metadata.namespace=shop"];
        let values = Values::from([("force".into(), selectors.map(Into::into).into())]);
        let needed = [("no", values.clone()), ("1.10", values)];
        let pasted = |own_values| serde_saphyr::from_str::<Value>(&lines(&needed, own_values)[1..].join("\n")).unwrap();

        let force = json!({"force": selectors});
        assert_eq!(pasted(false), force);
        assert_eq!(pasted(true), json!({"all": {"hosts": {"no": force, "1.10": force}}}));
        assert!(lines(&[], false).is_empty());
    }
}
