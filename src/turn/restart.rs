//! Restarts a node, by its service or by a command.

use std::rc::Rc;
use std::time::Duration;

use jiff::Timestamp;
use noderoll_core::history::{Agentless, Refusal};
use noderoll_core::licence::Permission;
use noderoll_core::model::Node;
use noderoll_core::text;
use noderoll_core::timings::CRASH_WATCH;

use super::own_node;
use crate::call::Context;
use crate::failure::{Code, Failure, Outcome, invalid};
use crate::host::{self, CommandFailure, Identity, Manager, RestartCommand, Service, static_pods, systemd};
use crate::kube::client::Api;
use crate::options::{HostOptions, RestartOptions};
use crate::progress::{Activity, Progress};

pub enum Mechanism {
    Unit(String),
    Command(RestartCommand),
}

pub enum Sent {
    /// With the start of the unit, which is still to be waited for. A command has ended by then.
    Yes(Option<systemd::Start>),
    No(Permission),
}

pub struct Restart<'a> {
    options: &'a RestartOptions,
    pub method: Mechanism,
    service: Service,
    /// The host that this runs on. A command may act on another.
    pub here: Option<Identity>,
    /// Why that host could not be read in full. A command needs no root, but reading does.
    pub unread: Option<Failure>,
}

impl<'a> Restart<'a> {
    /// Finds out how to restart, before anything is touched.
    pub async fn find(cx: &Context, options: &'a RestartOptions) -> Outcome<Self> {
        if let Some((program, arguments)) = options.command.split_first() {
            let method = Mechanism::Command(RestartCommand::find(program, arguments)?);
            let (service, unread) = match Service::find_if_any(cx.progress(), None).await {
                Ok(service) => (service, None),
                Err(failure) => (Service::default(), Some(failure)),
            };
            let (here, unread) = match Identity::of(&service, options.host.data_dir.as_deref()) {
                Ok(here) => (Some(here), unread),
                Err(failure) => (None, Some(failure)),
            };
            return Ok(Self { options, method, service, here, unread });
        }
        let (service, here) = read_host(cx, &options.host).await?;
        let name = service.name.clone();
        if service.manager != Some(Manager::Systemd) {
            return Err(invalid(format!(
                "OpenRC runs {name} on this host, so give restart_command: [rc-service, {name}, restart]."
            )));
        }
        cx.report.node.borrow_mut().service = Some(name.clone());
        Ok(Self { options, method: Mechanism::Unit(name), service, here: Some(here), unread: None })
    }

    /// `line` is the user's `reboot_command`, if any.
    pub async fn by_reboot(cx: &Context, options: &'a RestartOptions, line: &str) -> Outcome<Self> {
        let (service, here) = read_host(cx, &options.host).await?;
        // Check mode must pass wherever a hook would bring the command.
        let command = RestartCommand::reboot(if cx.check_mode { "true" } else { line })?;
        Ok(Self { options, method: Mechanism::Command(command), service, here: Some(here), unread: None })
    }

    /// A unit is restarted on this host, so `name` must be this host's.
    pub fn node_name(&self) -> Outcome<String> {
        let certified = self.here.as_ref().and_then(|here| here.certified_name.as_ref());
        match (&self.options.name, certified, &self.method) {
            (Some(name), Some(own), Mechanism::Unit(_)) if name != own => Err(wrong_host(name, own)),
            (Some(name), ..) => Ok(name.clone()),
            (None, ..) => Ok(self.here.as_ref().map_or_else(host::hostname, Identity::name)),
        }
    }

    pub async fn find_node<'c>(&self, cx: &'c Context, name: &str) -> Outcome<(&'c Api, Rc<Node>)> {
        cx.find_node(name).await.map_err(|mut failure| {
            if failure.code == Code::NoSuchNode && self.options.name.is_none() {
                failure.message +=
                    " That name was read on this host. Set name, or data_dir if RKE2's data is elsewhere.";
            }
            failure
        })
    }

    /// This host, if it is the server `name` and has no agent.
    pub fn agentless(&self, name: &str) -> Outcome<Option<Agentless>> {
        self.here.as_ref().filter(|here| here.name() == name).map_or(Ok(None), host::agentless::describe)
    }

    /// This host, if it is `node`.
    pub fn host_of(&self, node: &Node) -> Outcome<Option<&Identity>> {
        let machine = host::this_machine();
        let is_node =
            |here: &Identity| here.name() == node.name || (here.certified_name.is_none() && machine.same_boot_as(node));
        match (&self.here, &self.method) {
            (Some(here), _) if is_node(here) => match machine.mismatch(node) {
                Some(mismatch) => Err(Refusal::OtherMachine { node: node.name.clone(), mismatch }.into()),
                None => Ok(Some(here)),
            },
            (Some(here), Mechanism::Unit(_)) => Err(wrong_host(&node.name, &here.name())),
            _ => Ok(None),
        }
    }

    /// Notes the static pods of `node`, if that is this host. It reads the host anew, since a command may change it.
    pub fn note_static_pods(&self, cx: &Context, node: &str) {
        let here = Identity::of(&self.service, self.options.host.data_dir.as_deref()).ok();
        let own = here.filter(|here| here.certified_name.as_deref() == Some(node));
        cx.report.node.borrow_mut().static_pods = own.and_then(|here| static_pods::list(&self.service, &here).ok());
    }

    /// Returns a moment when the old process was dead, where one is known.
    pub async fn run_now(&self, cx: &Context) -> Outcome<Option<Timestamp>> {
        match self.send(cx, &|| Ok(Permission::Restart)).await? {
            Sent::Yes(Some(start)) => self.wait_for_unit(cx, start).await.map(Some),
            Sent::Yes(None) | Sent::No(_) => Ok(None),
        }
    }

    /// `last_word` is asked at the last moment, since a slow systemd or a frozen process can outlast a licence.
    pub async fn send(&self, cx: &Context, last_word: &dyn Fn() -> Outcome<Permission>) -> Outcome<Sent> {
        let progress = cx.progress();
        progress.begin(Activity::Restart);
        cx.report.node.borrow_mut().restarted_at = Some(None);
        let start = match &self.method {
            _ if cx.check_mode => None,
            Mechanism::Unit(unit) => {
                self.quote_journal_on_failure(cx, unit);
                let running = systemd::prepare_restart(progress, unit).await?;
                if let verdict @ (Permission::Late | Permission::AlreadySent) = last_word()? {
                    return Ok(Sent::No(verdict));
                }
                Some(systemd::Start::send(progress, unit, running).await?)
            }
            Mechanism::Command(command) => {
                // The command may change the files that they are read from.
                let (node, secrets) = (self.node_name()?, self.secrets());
                let is_here = self.here.as_ref().is_some_and(|here| here.name() == node);
                if is_here && self.service.manager == Some(Manager::Systemd) && !self.options.reboots {
                    systemd::load_as_on_disk(&self.service.name).await?;
                }
                if let verdict @ (Permission::Late | Permission::AlreadySent) = last_word()? {
                    return Ok(Sent::No(verdict));
                }
                progress.mark_changed();
                if let Err(CommandFailure { failure, output }) = command.run(progress).await {
                    secrets.iter().for_each(|secret| text::keep_secret(secret));
                    cx.report.node.borrow_mut().journal = Some(output);
                    return Err(failure);
                }
                None
            }
        };
        progress.mark_changed();
        Ok(Sent::Yes(start))
    }

    fn secrets(&self) -> Vec<String> {
        self.here.as_ref().map(|here| here.secrets(&self.service)).unwrap_or_default()
    }

    /// It is called before the restart and after it, which may have changed the secrets.
    fn quote_journal_on_failure(&self, cx: &Context, unit: &str) {
        let mut cleanup = cx.cleanup.borrow_mut();
        cleanup.unit = Some(unit.into());
        cleanup.secrets.extend(self.secrets());
    }

    /// Returns a moment when the old process was dead.
    pub async fn wait_for_unit(&self, cx: &Context, start: systemd::Start) -> Outcome<Timestamp> {
        self.quote_journal_on_failure(cx, &start.unit);
        let started = self.wait_until_it_lasts(cx.progress(), start).await?;
        cx.report.node.borrow_mut().restarted_at = Some(Some(started));
        Ok(started)
    }

    /// A unit may say that it has started, and crash after that. The proof runs elsewhere and cannot see the unit, so
    /// where crashes matter, this watches it until the new kubelet has spoken.
    async fn wait_until_it_lasts(&self, progress: &Progress, mut start: systemd::Start) -> Outcome<Timestamp> {
        let gives_up = self.options.gives_up_on_crashes;
        loop {
            let started = start.wait_until_active(progress, gives_up).await?;
            let Some(here) = self.here.as_ref().filter(|here| gives_up && here.certified_name.is_some()) else {
                return Ok(started);
            };
            let heartbeat = own_node::read(here).await.ok().and_then(|node| node.readiness?.last_heartbeat_time);
            if heartbeat >= Some(started.into()) || Timestamp::now() > started + CRASH_WATCH {
                return Ok(started);
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    }
}

fn wrong_host(name: &str, own: &str) -> Failure {
    invalid(format!(
        "This host is the node {own}, not {name}, so its service is not restarted. Run the task on {name}, or give a restart_command."
    ))
}

/// How this host runs its node, and which node that is.
pub async fn read_host(cx: &Context, options: &HostOptions) -> Outcome<(Service, Identity)> {
    let (progress, named) = (cx.progress(), options.service.as_deref());
    let service = match options.has_command {
        true => Service::find_if_any(progress, named).await?,
        false => Service::find(progress, named).await?,
    };
    let here = Identity::of(&service, options.data_dir.as_deref())?;
    Ok((service, here))
}
