//! The states that run on the node and need no credentials: `restarted` and `inspected`.

use jiff::Timestamp;

use super::Job;
use crate::cluster::model::Node;
use crate::cluster::{Connection, Source};
use crate::failure::{Outcome, invalid};
use crate::host::{self, Identity, RestartCommand, systemd};
use crate::node::quorum::{self, Quorum};
use crate::report::Step;

enum Method {
    Unit(String),
    Command(RestartCommand),
}

pub struct Restart {
    method: Method,
    /// The host that this runs on. A command may act on another.
    here: Option<Identity>,
}

impl Restart {
    /// Finds out how, before anything is touched.
    pub async fn find(job: &Job) -> Outcome<Self> {
        let options = &job.options.restart;
        let data_dir = options.data_dir.as_deref();
        if let Some((program, arguments)) = options.command.split_first() {
            // A command needs no root, without which the node's files cannot be read.
            return Ok(Self {
                method: Method::Command(RestartCommand::find(program, arguments)?),
                here: Identity::read("", data_dir).ok(),
            });
        }
        let unit = systemd::find_unit(&job.call, options.service.as_deref()).await?;
        job.call.set("service", &unit);
        Ok(Self { here: Some(Identity::read(&unit, data_dir)?), method: Method::Unit(unit) })
    }

    /// A unit is restarted on this host, so `name` must be this host's.
    pub fn node_name(&self, job: &Job) -> Outcome<String> {
        let certified = self.here.as_ref().and_then(|here| here.certified_name.as_ref());
        match (&job.options.name, certified, &self.method) {
            (Some(name), Some(own), Method::Unit(_)) if name != own => Err(wrong_host(name, own)),
            (Some(name), ..) => Ok(name.clone()),
            (None, ..) => Ok(self.here.as_ref().map_or_else(host::hostname, Identity::name)),
        }
    }

    /// This host, if it is `node`.
    pub fn host_of(&self, node: &Node) -> Outcome<Option<&Identity>> {
        let same_boot =
            |here: &Identity| here.certified_name.is_none() && host::boot_id().as_ref() == Some(&node.boot_id);
        match (&self.here, &self.method) {
            (Some(here), _) if here.name() == node.name || same_boot(here) => Ok(Some(here)),
            (Some(here), Method::Unit(_)) => Err(wrong_host(&node.name, &here.name())),
            _ => Ok(None),
        }
    }

    pub async fn check_quorum(&self, job: &Job, host: Option<&Identity>, known: Option<Quorum>) -> Outcome<()> {
        match host.and_then(|host| host.etcd.as_deref()).filter(|_| !job.options.skip.quorum) {
            Some(address) => quorum::check_locally(&job.call, address, known).await,
            None => Ok(()),
        }
    }

    pub fn subject(&self) -> &str {
        match &self.method {
            Method::Unit(unit) => unit,
            Method::Command(_) => "the node with restart_command",
        }
    }

    /// Returns a moment when the old process was dead, where one is known.
    pub async fn run(&self, job: &Job) -> Outcome<Option<Timestamp>> {
        job.call.begin(Step::Restart);
        job.call.set("restarted_at", ());
        let restarted_at = match &self.method {
            _ if job.call.check_mode => None,
            Method::Unit(unit) => {
                job.aftermath.borrow_mut().unit = Some(unit.clone());
                Some(systemd::restart(&job.call, unit).await?)
            }
            Method::Command(command) => {
                job.call.mark_changed();
                command.run(&job.call).await.map(|()| None)?
            }
        };
        job.call.mark_changed();
        job.call.set("restarted_at", restarted_at);
        Ok(restarted_at)
    }
}

fn wrong_host(name: &str, own: &str) -> crate::failure::Failure {
    invalid(format!(
        "This host is the node {own}, not {name}, so its service is not restarted. Run the task on {name}, or give a restart_command."
    ))
}

pub async fn restarted(job: &Job) -> Outcome<String> {
    let restart = Restart::find(job).await?;
    let name = restart.node_name(job)?;
    let is_target = |here: &&Identity| matches!(restart.method, Method::Unit(_)) || here.name() == name;
    restart.check_quorum(job, restart.here.as_ref().filter(is_target), job.options.restart.quorum).await?;
    restart.run(job).await?;
    Ok(format!("Restarted {}. That the node is back is for state: restored to prove.", restart.subject()))
}

pub async fn inspected(job: &Job) -> Outcome<String> {
    let options = &job.options.restart;
    let unit = systemd::find_unit(&job.call, options.service.as_deref()).await?;
    let here = Identity::read(&unit, options.data_dir.as_deref())?;
    let api_ready = match here.kubeconfig.clone().filter(|_| here.api_server) {
        Some(path) => {
            quorum::is_ready(Connection { kubeconfig: Some(Source::Files(vec![path])), ..Connection::default() })
                .await
                .is_ok()
        }
        None => false,
    };
    job.call.set("node", here.name());
    job.call.set("node_source", if here.certified_name.is_some() { "certificate" } else { "hostname" });
    job.call.set("service", &unit);
    job.call.set("roles", here.roles());
    job.call.set("kubeconfig", &here.kubeconfig);
    job.call.set("api_ready", api_ready);
    Ok(format!("This host is the node {} ({}), run by {unit}.", here.name(), here.roles().join(", ")))
}
