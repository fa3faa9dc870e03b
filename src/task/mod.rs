//! The states, as short compositions of the steps below. Every exit passes through `run`.

mod aftermath;
mod basic;
mod check;
mod guard;
mod plan;
mod prepare;
mod release;
mod restart;
mod restore;
mod roll;
mod settle;

use std::cell::RefCell;
use std::rc::Rc;

use serde_json::Value;
use tokio::sync::OnceCell;

use self::aftermath::Aftermath;
pub use self::guard::without_panics;
use crate::cluster::Api;
use crate::cluster::model::{Node, Stamp};
use crate::failure::{Code, Outcome};
use crate::node::{self, Admission, Store};
use crate::options::{Options, State};
use crate::report::Call;
use crate::text;

/// One call of the module.
struct Job {
    call: Rc<Call>,
    options: Options,
    api: OnceCell<Api>,
    aftermath: RefCell<Aftermath>,
}

pub async fn run(options: Options, check_mode: bool, with_diff: bool) -> Value {
    let job =
        Job { call: Rc::new(Call::new(check_mode)), options, api: OnceCell::new(), aftermath: RefCell::default() };
    let outcome = guard::guarded(&job, job.work()).await;
    let left = match &outcome {
        Ok(_) => String::new(),
        Err(failure) => aftermath::handle(&job, failure).await,
    };
    let mut report = job.call.report();
    let mut result = report.result(&outcome, &left, with_diff);
    if let Some(path) = job.options.diagnostics_file.as_ref().filter(|_| outcome.is_err()) {
        match (report.write_diagnostics(path, &result), result["warnings"].as_array_mut()) {
            (Err(error), Some(warnings)) => {
                warnings.push(format!("diagnostics_file {} cannot be written: {error}.", path.display()).into())
            }
            _ => result["diagnostics_file"] = path.to_string_lossy().into(),
        }
    }
    result
}

impl Job {
    /// Returns the message of a success.
    async fn work(&self) -> Outcome<String> {
        if let Some(path) = &self.options.progress_file {
            self.call.write_progress_to(path, self.options.progress_label.as_deref())?;
        }
        let message = match self.options.state {
            State::Healthy => basic::healthy(self).await,
            State::Cordoned => basic::cordoned(self).await,
            State::Uncordoned => basic::uncordoned(self).await,
            State::Drained => basic::drained(self).await,
            State::Prepared => roll::prepared(self).await,
            State::Restarted => restart::restarted(self).await,
            State::Restored => roll::restored(self).await,
            State::Rolled => roll::rolled(self).await,
            State::Halted => release::halted(self).await,
            State::Released => release::released(self).await,
            State::Planned => plan::planned(self).await,
            State::Inspected => restart::inspected(self).await,
        }?;
        Ok(if self.call.check_mode && self.call.report().changed { self.rehearsal() } else { message })
    }

    /// What a call in check mode would have done.
    fn rehearsal(&self) -> String {
        let pods = text::count(self.call.report().evicted.len(), "pod");
        let node = self.aftermath.borrow().node.as_ref().map(|node| node.name.clone());
        let node = node.or(self.options.name.clone()).unwrap_or("the node".into());
        let would = match self.options.state {
            State::Cordoned => format!("cordon {node}"),
            State::Uncordoned => format!("uncordon {node}"),
            State::Drained => format!("cordon {node} and move {pods}"),
            State::Prepared => format!("claim and cordon {node}, and move {pods}"),
            State::Restarted => format!("restart {node}"),
            State::Restored => format!("prove that {node} is back, and lift the roll's cordon"),
            State::Rolled => format!("move {pods}, restart {node}, and prove that it is back"),
            State::Halted => "mark the run's claims as failed".into(),
            _ => "clear the claims and records, and lift their cordons".into(),
        };
        format!("Check mode: would {would}.")
    }

    async fn api(&self) -> Outcome<&Api> {
        let connect = async || {
            // Only a plugin can make this step wait.
            self.call.report().waiting = Code::Cluster.because("waiting for the kubeconfig's exec plugin");
            let api = Api::connect(self.options.connection.clone()).await?;
            self.call.waiting(Code::Cluster, "waiting for the API server");
            Ok(api)
        };
        self.api.get_or_try_init(connect).await
    }

    /// The Node that `name` names. The options were checked to have one where a state calls this.
    async fn named_node(&self) -> Outcome<(&Api, Rc<Node>)> {
        self.find_node(self.options.name.as_deref().unwrap_or_default()).await
    }

    async fn find_node(&self, name: &str) -> Outcome<(&Api, Rc<Node>)> {
        let api = self.api().await?;
        let node = node::find(api, name).await?;
        self.call.set("node", &node.name);
        self.call.report().cordon.get_or_insert((node.cordoned, node.cordoned));
        self.aftermath.borrow_mut().node = Some(node.clone());
        Ok((api, node))
    }

    fn note_cordon(&self, cordoned: bool) {
        if let Some((_, now)) = &mut self.call.report().cordon {
            *now = cordoned;
        }
    }

    fn store(&self, api: &Api) -> Store {
        Store::new(&self.call, api)
    }

    fn admission<'a>(&'a self, nodes: &'a [Rc<Node>], servers: &'a [String], now: Stamp) -> Admission<'a> {
        let roll = &self.options.roll;
        let rehearsed: &[String] = if self.call.check_mode { &roll.rehearsed } else { &[] };
        Admission { run: &roll.run, limit: roll.limit, servers, nodes, rehearsed, now }
    }
}
