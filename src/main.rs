//! noderoll, an Ansible module for rolling restarts of Kubernetes nodes: read the arguments, run,
//! print one result, exit.

#![cfg_attr(feature = "fuzz", no_main, allow(unused))]

mod ansible;
mod call;
mod failure;
mod file;
mod host;
mod kube;
mod options;
mod private_folder;
mod program;
mod progress;
#[cfg(any(test, feature = "fuzz"))]
mod properties;
mod report;
mod states;
mod store;
mod turn;

use std::ffi::{OsString, c_char, c_int};
use std::io::Write;
use std::path::Path;

use serde_json::{Map, Value};

use crate::ansible::Invocation;
use crate::failure::{Code, Failure, invalid};
use crate::options::{OPTIONS, Options, STATES, Task};
use crate::report::{Mode, Report};

const _: () = assert!(cfg!(debug_assertions) || !noderoll_core::timings::ARE_SHORT, "short timings are only for tests");

fn main() {
    let arguments: Vec<OsString> = std::env::args_os().skip(1).collect();
    let result = match &arguments[..] {
        [flag] if flag == "--help" || flag == "-h" => return say(&usage()),
        [flag] if flag == "--version" || flag == "-V" => return say(concat!("noderoll ", env!("CARGO_PKG_VERSION"))),
        [file] => crate::call::without_panics(|| run(Path::new(file))).and_then(|result| result),
        _ => Err(invalid(
            "noderoll is an Ansible module, and takes one argument: a JSON file of options. See noderoll --help.",
        )),
    };
    let result = result.unwrap_or_else(Report::refused);
    let status = result["rc"].as_i64().and_then(|rc| rc.try_into().ok()).unwrap_or(Code::Fault as i32);
    ansible::print_result(result);
    std::process::exit(status);
}

fn run(arguments: &Path) -> Result<Value, Failure> {
    use_builtin_name_lookups();
    let Invocation { options, check_mode, diff } = Invocation::read(arguments)?;
    let is_for_playbooks = options.get("carry").is_some_and(Value::is_object);
    let mut result = perform(options, check_mode, diff).unwrap_or_else(Report::refused);
    if is_for_playbooks {
        report::role_words::reword(&mut result);
    }
    Ok(result)
}

fn perform(options: Map<String, Value>, check_mode: bool, diff: bool) -> Result<Value, Failure> {
    let options = Options::parse(options, check_mode)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(|error| Code::Fault.because(format!("The module cannot start: {error}.")))?;
    let mode = Mode { check: check_mode, diff, for_the_role: matches!(options.task, Task::Continued(_)) };
    let result = tokio::task::LocalSet::new().block_on(&runtime, states::run(options, mode));
    // A name lookup that hangs must not hold up the result.
    runtime.shutdown_background();
    Ok(result)
}

/// Static glibc would load the host's NSS plugins, and crashes on those of another glibc.
fn use_builtin_name_lookups() {
    #[cfg(target_env = "gnu")]
    {
        unsafe extern "C" {
            fn __nss_configure_lookup(database: *const c_char, services: *const c_char) -> c_int;
        }
        for (database, services) in [(c"hosts", c"files dns"), (c"passwd", c"files")] {
            // SAFETY: both arguments are static C strings, and no other thread runs yet.
            unsafe { __nss_configure_lookup(database.as_ptr(), services.as_ptr()) };
        }
    }
}

fn say(text: &str) {
    let _ = writeln!(std::io::stdout(), "{text}");
}

fn usage() -> String {
    let lines = |words: &[&str]| words.chunks(5).map(|line| format!("  {}\n", line.join(", "))).collect::<String>();
    format!(
        "noderoll {}: an Ansible module for rolling restarts of Kubernetes nodes\n\n\
         Usage: noderoll ARGUMENTS.json\n\n\
         Ansible writes that file, and reads one JSON result. By hand:\n  \
         echo '{{\"state\": \"healthy\", \"timeout\": \"1m\"}}' | noderoll /dev/stdin\n\n\
         States:\n{}\nOptions:\n{}\n\
         Exit status: 0 done, 1 fault, 2 invalid arguments, 10 cluster unreachable or refusing, 11 no such node,\n  \
         12 drain blocked, 13 node not back, 14 cluster unhealthy, 15 refused as unsafe, 16 interrupted\n\n\
         The full reference: ansible-doc noderoll.k8s.noderoll",
        env!("CARGO_PKG_VERSION"),
        lines(STATES),
        lines(&OPTIONS.iter().map(|option| option.name).collect::<Vec<_>>()),
    )
}
