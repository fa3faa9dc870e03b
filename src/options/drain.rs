//! The drain options in their three spellings: ours, kubernetes.core's and kubectl's.

use std::time::Duration;

use noderoll_core::drain::{Consent, DrainOptions, KeepAvailable, SurgeMode};
use noderoll_core::text;
use serde_json::Value;

use super::spec::DELETE_OPTIONS;
use super::{State, auto_or_flag, selector};
use crate::ansible::{Args, Kind, MOST_ENTRIES, check_length, duration};
use crate::failure::{Outcome, invalid};

/// kubectl's flag, whether it takes a value, and the option that it sets. Its `--selector` picks nodes, so it has no place here.
const FLAGS: [(&str, bool, &str); 10] = [
    ("--force", false, "force"),
    ("--ignore-daemonsets", false, "ignore_daemonsets"),
    ("--delete-emptydir-data", false, "delete_emptydir_data"),
    ("--delete-local-data", false, "delete_emptydir_data"),
    ("--disable-eviction", false, "disable_eviction"),
    ("--grace-period", true, "grace_period"),
    ("--pod-selector", true, "pod_selector"),
    ("--skip-wait-for-delete-timeout", true, "skip_wait_for_delete_timeout"),
    ("--timeout", true, "timeout"),
    // Lists are always paged.
    ("--chunk-size", true, ""),
];

const LONGEST_PATIENCE: Duration = Duration::from_secs(300);

pub(super) fn read(args: &mut Args, state: State, dry_run: bool) -> Outcome<DrainOptions> {
    fold_delete_options(args)?;
    let time_limit = fold_kubectl_args(args)?;
    let selectors =
        |option: &str| args.list(option).iter().map(|text| selector(option, text)).collect::<Outcome<Vec<_>>>();
    let terms: Vec<_> = args.text("pod_selector").into_iter().chain(args.list("pod_selectors")).collect();
    let limits = time_limit.into_iter().chain(Some(args.duration("timeout")).filter(|limit| !limit.is_zero()));
    Ok(DrainOptions {
        dry_run,
        uncordon_on_failure: args.flag("uncordon_on_failure"),
        force: consent(args, "force", "true, false")?,
        delete_emptydir_data: match args.text("delete_emptydir_data") {
            Some(word) if word.trim().eq_ignore_ascii_case("auto") => Consent::Scratch,
            _ if args.value("delete_emptydir_data").is_none() && state != State::Drained => Consent::Scratch,
            _ => consent(args, "delete_emptydir_data", "auto, true, false")?,
        },
        disable_eviction: args.flag("disable_eviction"),
        ignore_daemonsets: args.flag("ignore_daemonsets"),
        grace_period: args.text("grace_period").map(|text| grace_period(&text)).transpose()?.flatten(),
        pod_selector: (!terms.is_empty())
            .then(|| selector("pod_selector", &terms.join(",")))
            .transpose()?
            .unwrap_or_default(),
        skip_overdue: Some(args.duration("skip_wait_for_delete_timeout")).filter(|limit| !limit.is_zero()),
        time_limit,
        keep_available: match auto_or_flag(args, "keep_available")? {
            Some(true) => KeepAvailable::Always,
            Some(false) => KeepAvailable::Off,
            None if state == State::Drained && !args.is_set("keep_available") => KeepAvailable::Off,
            None => KeepAvailable::Auto,
        },
        patience: limits.map(|limit| limit / 2).fold(LONGEST_PATIENCE, Duration::min),
        surge: match auto_or_flag(args, "surge")? {
            Some(true) => SurgeMode::Always,
            None if state != State::Drained || args.is_set("surge") => SurgeMode::ToEmptyTheNode,
            Some(false) | None => SurgeMode::Never,
        },
        later_waves: selectors("evict_last")?,
        let_finish: selectors("let_finish")?,
        let_finish_jobs: args.list("let_finish_jobs"),
        wait_for_volume_detach: args.flag("wait_for_volume_detach"),
    })
}

/// Text is one selector, commas and all, since splitting it would widen the consent. `words` are the other values.
fn consent(args: &Args, option: &str, words: &str) -> Outcome<Consent> {
    let given = args.value(option).unwrap_or(false.into());
    let malformed = || {
        let given = text::clip(&given.to_string(), 60);
        invalid(format!("{option} must be {words} or a list of label selectors such as [\"app=web\"], but is {given}."))
    };
    let texts: Vec<String> = match &given {
        Value::Bool(true) => return Ok(Consent::Everything),
        Value::Bool(false) => return Ok(Consent::Nothing),
        // A lone word would be a valid selector too, but is more likely a slip for one of `words`.
        Value::String(text) if text.contains(['=', '(']) => vec![text.trim().into()],
        Value::Array(_) => {
            Kind::List.coerce(given.clone()).and_then(|list| serde_json::from_value(list).ok()).ok_or_else(malformed)?
        }
        _ => return Err(malformed()),
    };
    let parsed = texts.into_iter().map(|text| selector(option, &text).map(|parsed| (text, parsed)));
    parsed.collect::<Outcome<_>>().map(Consent::Selected)
}

/// As in kubectl, any negative number leaves each pod its own.
fn grace_period(text: &str) -> Outcome<Option<Duration>> {
    if text.parse::<f64>().is_ok_and(|seconds| seconds < 0.0) {
        return Ok(None);
    }
    let malformed = || {
        invalid(format!(
            "grace_period must be a number of seconds, a duration such as 90s, or -1, but is \"{}\".",
            text::clip(text, 60)
        ))
    };
    // Rounded up, since 0 means "at once".
    duration(text).map(|grace| Some(Duration::from_secs_f64(grace.as_secs_f64().ceil()))).ok_or_else(malformed)
}

fn fold_delete_options(args: &mut Args) -> Outcome<()> {
    let nested = Args::parse(DELETE_OPTIONS, "delete_options.", args.mapping("delete_options"))?;
    for spec in DELETE_OPTIONS {
        let ours = match spec.name {
            "terminate_grace_period" => "grace_period",
            "wait_timeout" => "timeout",
            "wait_sleep" => continue,
            same => same,
        };
        args.add(&format!("delete_options.{}", spec.name), ours, nested.value(spec.name).unwrap_or_default())?;
    }
    Ok(())
}

/// Returns `--timeout`, which no option stands for.
fn fold_kubectl_args(args: &mut Args) -> Outcome<Option<Duration>> {
    let words: Vec<String> = match args.value("kubectl_args") {
        None => Some(Vec::new()),
        Some(Value::String(line)) if !line.trim_start().starts_with('[') => shell_words::split(&line).ok(),
        Some(list) => Kind::List
            .coerce(list)
            .and_then(|list| serde_json::from_value::<Vec<String>>(list).ok())
            .map(|items| items.iter().flat_map(|item| split_item(item)).collect()),
    }
    .ok_or_else(|| invalid("kubectl_args must be a list of flags, or one line of them with its quotes closed."))?;
    check_length("kubectl_args", words.len(), MOST_ENTRIES)?;
    let (mut words, mut time_limit) = (words.iter(), None);
    while let Some(word) = words.next() {
        let (flag, attached) = word.split_once('=').map_or((word.as_str(), None), |(flag, value)| (flag, Some(value)));
        let label = format!("kubectl's {}", text::clip(flag, 60));
        let (_, takes_value, option) = FLAGS.iter().find(|(known, ..)| *known == flag).ok_or_else(|| {
            invalid(format!(
                "kubectl_args: {} is not a drain flag that noderoll knows. It knows {}.",
                text::clip(flag, 60),
                FLAGS.map(|(known, ..)| known).join(", ")
            ))
        })?;
        let value = attached.or_else(|| if *takes_value { words.next().map(String::as_str) } else { Some("true") });
        let value = value.ok_or_else(|| invalid(format!("{label} needs a value.")))?;
        match *option {
            "" => {}
            "timeout" => {
                time_limit = Some(
                    duration(value)
                        .ok_or_else(|| invalid(format!("{label} must be {}.", Kind::Duration.expected())))?,
                )
            }
            option if !takes_value => {
                let flag = Kind::Bool.coerce(value.into());
                let flag = flag.ok_or_else(|| invalid(format!("{label} must be {}.", Kind::Bool.expected())))?;
                args.replace(&label, option, flag)?
            }
            option => args.replace(&label, option, value.into())?,
        }
    }
    Ok(time_limit.filter(|limit| !limit.is_zero()))
}

/// A list that was meant to be joined into a command line has items such as `--grace-period 30`.
fn split_item(item: &str) -> Vec<String> {
    let words = shell_words::split(item).unwrap_or_default();
    let is_command_line =
        item.starts_with('-') && (words.len() <= 2 || words.iter().skip(1).any(|word| word.starts_with("--")));
    if is_command_line && !words.is_empty() { words } else { vec![item.into()] }
}
