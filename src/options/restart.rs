//! The options of a restart, and of the host that it happens on.

use std::path::PathBuf;

use jiff::Timestamp;
use noderoll_core::admission::Quorum;
use noderoll_core::text;

use super::{auto_or_flag, object_name, skips, spec};
use crate::ansible::Args;
use crate::failure::{Outcome, invalid};

pub struct HostOptions {
    pub service: Option<String>,
    pub data_dir: Option<PathBuf>,
    /// `restart_command` is given, so the node need not have a service that can be found.
    pub has_command: bool,
}

pub struct RestartOptions {
    pub name: Option<String>,
    pub host: HostOptions,
    pub command: Vec<String>,
    pub quorum: Option<Quorum>,
    pub skip_quorum: bool,
    pub skip_host: bool,
    /// `expect_reboot` is true.
    pub reboots: bool,
    /// The role has sent the call to the node's own host, whatever that calls itself.
    pub is_on_the_node: bool,
    /// A unit that crashes again and again has failed. Without a way back, it gets until the deadline to recover.
    pub gives_up_on_crashes: bool,
}

impl RestartOptions {
    pub(super) fn read(args: &Args) -> Outcome<Self> {
        let quorum = Args::parse(spec::QUORUM, "quorum.", args.mapping("quorum"))?;
        let members = quorum.text("members").and_then(|members| members.parse().ok());
        let command = args.list("restart_command");
        Ok(Self {
            name: args.text("name").map(|name| object_name("name", &name)).transpose()?,
            host: HostOptions {
                service: args.text("service").map(unit).transpose()?,
                data_dir: args.path("data_dir"),
                has_command: !command.is_empty(),
            },
            command,
            quorum: members.map(|members| Quorum { members, confirmed: quorum.flag("confirmed") }),
            skip_quorum: skips(args, "quorum"),
            skip_host: skips(args, "host"),
            reboots: auto_or_flag(args, "expect_reboot")? == Some(true),
            is_on_the_node: false,
            gives_up_on_crashes: false,
        })
    }
}

fn unit(name: String) -> Outcome<String> {
    if name.starts_with('-') || !name.chars().all(|it| it.is_ascii_alphanumeric() || ":_.@-".contains(it)) {
        return Err(invalid(format!("service: \"{}\" is not the name of a systemd unit.", text::clip(&name, 100))));
    }
    // Restarting reboot.target is not what anyone means.
    if name.ends_with(".target") {
        return Err(invalid(format!("service: {name} is a target, not a service.")));
    }
    Ok(name)
}

pub(super) fn restarted_at(args: &Args) -> Outcome<Option<Timestamp>> {
    let parse = |text: String| {
        text.parse().map_err(|_| {
            invalid(format!(
                "restarted_at must be a time with its zone, such as 2030-01-31T09:00:00Z, but is \"{}\".",
                text::clip(&text, 60)
            ))
        })
    };
    args.text("restarted_at").map(parse).transpose()
}
