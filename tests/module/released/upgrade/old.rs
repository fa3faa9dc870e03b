//! An earlier release begins a roll, and is stopped.

use std::process::Stdio;

use super::*;

/// Where the second node's turn stands when the roll stops.
#[derive(Clone, Copy, PartialEq)]
pub enum Stop {
    /// Not begun, so there is no claim.
    BetweenNodes,
    /// Claimed and cordoned in a batch with the first node.
    Reserved,
    /// Killed during the drain.
    Draining,
    /// As `Draining`, in a run without a `holder`.
    Anonymous,
    Prepared,
    /// `restart_command` failed without restarting the node.
    Failed,
    /// Restarted, but not yet proved.
    Restarted,
    /// Killed after the proof and the uncordon.
    Proved,
    /// Interrupted at that point, so that the claim has a failure.
    ProvedAndFailed,
    ProvedForRollId,
    ProvedReboot,
}

impl Stop {
    /// The options that the playbook gives to every call.
    pub fn options(self) -> Value {
        let particular = match self {
            Self::Anonymous => json!({"holder": null}),
            Self::ProvedForRollId => json!({"roll_id": "config-2"}),
            Self::ProvedReboot => json!({"expect_reboot": true}),
            _ => json!({}),
        };
        merged(json!({"holder": "run-1", "nodes": NODES}), particular)
    }
}

/// An earlier release, which `make test-upgrade` builds.
#[derive(Clone, Copy)]
pub struct Release {
    name: &'static str,
    /// The version of `state.json` that it writes.
    format: u64,
}

pub const FIRST: Release = Release { name: "0.1.0", format: 1 };
pub const SECOND: Release = Release { name: "0.2.0", format: 2 };

/// The same call, made with the binary of `release`.
pub fn binary(release: Release, module: Module) -> Module {
    let path = repository(&format!(".tools/released/{}/noderoll", release.name));
    module.configure(|command| {
        let mut old = Command::new(path);
        old.args(command.get_args()).current_dir(command.get_current_dir().unwrap());
        old.env_clear().envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
        old.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        *command = old;
        command
    })
}

pub fn begin_roll(release: Release, cluster: &Cluster, stop: Stop) {
    let binary = |module| binary(release, module);
    let [first, second, _] = NODES;
    let roll = |node, more| binary(cluster.roll(node, stop.options()).with(more));
    let claim = || cluster.stored_state()["claims"][second].take();

    binary(cluster.roll(EARLIER.0, json!({"roll_id": EARLIER.1}))).run().succeeded();
    let batch = if stop == Stop::Reserved { json!({"batch": [second], "max_unavailable": 2}) } else { json!({}) };
    roll(first, batch).run().succeeded();

    let phase = match stop {
        Stop::BetweenNodes => None,
        Stop::Reserved => Some("reserved"),
        Stop::Draining | Stop::Anonymous => {
            // These pods never finish, so the drain waits until it is killed.
            let mut call = roll(second, json!({"let_finish": ["app=web"]})).spawn();
            call.wait_until("the cordon", |_| cluster.is_cordoned(second));
            call.kill();
            Some("draining")
        }
        Stop::Prepared | Stop::Restarted => {
            roll(second, json!({"state": "prepared"})).run().succeeded();
            if stop == Stop::Restarted {
                binary(cluster.on_host(second, json!({"state": "restarted"}))).run().succeeded();
            }
            Some("prepared")
        }
        Stop::Failed => {
            roll(second, json!({"restart_command": ["false"]})).run().code(13);
            Some("prepared")
        }
        Stop::Proved | Stop::ProvedAndFailed | Stop::ProvedForRollId | Stop::ProvedReboot => {
            let mut call = roll(second, json!({"stable_for": "1h", "timeout": 0})).spawn();
            call.wait_until("the uncordon", |_| claim()["phase"] == "proved" && !cluster.is_cordoned(second));
            call.signal(if stop == Stop::ProvedAndFailed { SIGTERM } else { SIGKILL });
            call.collect();
            Some("proved")
        }
    };

    assert_eq!(cluster.stored_state()["version"], release.format);
    let claim = claim();
    assert_eq!(claim["phase"].as_str(), phase);
    assert_eq!(claim["failure"].is_string(), matches!(stop, Stop::Failed | Stop::ProvedAndFailed));
    assert_eq!(claim["proof"]["rebooted"] == true, stop == Stop::ProvedReboot);
}
