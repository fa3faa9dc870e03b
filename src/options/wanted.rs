//! The options that say which nodes need a turn, and what they must run after it.

use noderoll_core::claim::{NeedReason, Wanted};
use noderoll_core::model::Version;
use noderoll_core::text;
use serde_json::Value;

use super::object_name;
use crate::ansible::{Args, Kind};
use crate::failure::{Outcome, invalid};

pub(super) fn read(args: &Args) -> Outcome<Wanted> {
    let mut only_if: Vec<NeedReason> =
        args.value("only_if").and_then(|it| serde_json::from_value(it).ok()).unwrap_or_default();
    only_if.sort();
    only_if.dedup();
    let version = args.value("expect_version").map(version).transpose()?;
    if only_if.contains(&NeedReason::Version) && version.is_none() {
        return Err(invalid("only_if: [version] needs expect_version."));
    }
    Ok(Wanted { version, only_if, reasons: args.mapping("reasons").into_iter().map(reasons).collect::<Outcome<_>>()? })
}

fn reasons((node, given): (String, Value)) -> Outcome<(String, Vec<NeedReason>)> {
    let words = Kind::List.coerce(given).and_then(|words| serde_json::from_value(words).ok());
    let words =
        words.ok_or_else(|| invalid("reasons must map each node to the `reasons` that state: inspected returned."))?;
    Ok((object_name("reasons", &node)?, words))
}

fn version(given: Value) -> Outcome<Version> {
    let text = given.as_str().map_or_else(|| given.to_string(), String::from);
    match text.parse::<Version>() {
        // Ansible may have made text of the number by now. No cluster that this module can roll is so old.
        Ok(version) if version.major == 1 && version.minor < 10 && text.trim().len() == 3 => Err(invalid(format!(
            "expect_version is {version}, which is how YAML reads {version}0. Put the version in quotes, or write v{version}0."
        ))),
        Ok(version) => Ok(version),
        Err(()) => Err(invalid(format!(
            "expect_version must be a version such as v1.34.4+rke2r1, 1.34.4 or 1.34, but is \"{}\".",
            text::clip(&text, 60)
        ))),
    }
}
