//! The states. They do the I/O: look at the cluster, ask `roll`, act, store. Every exit passes through `run`.

mod admission;
mod agentless;
mod basic;
mod batch_size;
mod check;
mod claim;
mod cleanup;
mod context;
mod control;
mod cordon_gates;
mod deadline;
mod drain_mode;
mod hold;
mod inspect;
mod killed_work;
mod left_out;
mod licence;
mod load_balancers;
mod measure;
mod needs;
mod plan;
mod prepare;
mod prove;
mod publish;
mod rehearsal;
mod release;
mod restart;
mod restore;
mod roll_drain;
mod settle;
mod snapshot;
mod turn;

use serde_json::Value;

use self::context::Context;
pub use self::deadline::without_panics;
use self::turn::Until;
use crate::failure::Outcome;
use crate::options::{Options, Task};
use crate::report::{Aftermath, Mode, Success};

pub async fn run(mut options: Options, mode: Mode) -> Value {
    let cx = Context::new(options.connection.clone(), options.timeout, mode.check);
    options.warnings.iter().for_each(|warning| cx.progress().warn(warning));
    let work = async {
        if let Some(path) = &options.progress_file {
            cx.progress().write_to(path, options.progress_label.as_deref())?;
        }
        tokio::select! {
            biased;
            outcome = perform(&cx, &mut options.task) => outcome,
            never = publish::waits(&cx) => match never {},
        }
    };
    let outcome = deadline::guarded(&cx, work).await;
    let aftermath = match &outcome {
        Ok(_) => Aftermath::default(),
        Err(failure) => cleanup::after(&cx, failure).await,
    };
    left_out::warn(&cx, &options.task, &outcome).await;
    let mut result = cx.report.result(&outcome, &aftermath, mode);
    let (left, msg) = (aftermath.left.as_ref().map(|(_, left)| left), result["msg"].as_str().unwrap_or_default());
    // The role goes on with its other nodes, and records the deferral when it ends.
    let goes_on = aftermath.is_deferrable && matches!(&options.task, Task::Prepared { roll, .. } if roll.has_claimed);
    if !publish::end(&cx, outcome.as_ref().err().filter(|_| !goes_on), left, msg).await {
        cx.progress().warn("This failure could not be stored in the cluster, so state: status will not show it.");
        result["warnings"] = cx.progress().warnings().into();
    }
    if let Some(path) = options.diagnostics_file.as_ref().filter(|_| outcome.is_err()) {
        cx.report.write_diagnostics(path, &mut result);
    }
    result
}

async fn perform(cx: &Context, task: &mut Task) -> Outcome<Success> {
    match task {
        Task::Healthy { health } => basic::healthy(cx, health).await,
        Task::Cordoned { name, holder } => basic::cordoned(cx, name, holder).await,
        Task::Uncordoned { name, holder } => basic::uncordoned(cx, name, holder).await,
        Task::Drained { name, holder, drain, health } => basic::drained(cx, name, holder, drain, health).await,
        Task::Prepared { name, roll } => turn::prepared(cx, name, roll).await,
        Task::Confirmed { name, roll, by_command } => turn::confirmed(cx, name, roll, *by_command).await,
        Task::Restarted { restart } => restart::restarted(cx, restart).await,
        Task::Proved { name, roll, restarted_at } => {
            turn::bring_back(cx, name, roll, *restarted_at, Until::Proved).await
        }
        Task::Restored { name, roll, restarted_at } => {
            turn::bring_back(cx, name, roll, *restarted_at, Until::Restored).await
        }
        Task::Finished { name, roll } => turn::finished(cx, name, roll).await,
        Task::Rolled { restart, roll } => turn::rolled(cx, restart, roll).await,
        Task::Halted { name, run, reason } => release::halted(cx, name.as_deref(), run, reason.as_deref()).await,
        Task::Deferred { roll, reason } => control::deferred(cx, roll, reason.as_deref()).await,
        Task::Released { name, run, roll_id } => release::released(cx, name.as_deref(), run, roll_id.as_ref()).await,
        Task::Planned { name, roll, machines } => plan::planned(cx, name.as_ref(), roll, machines).await,
        Task::Inspected { host, wanted } => inspect::inspected(cx, host, wanted).await,
        Task::Snapshotted { host } => snapshot::snapshotted(cx, host).await,
        Task::Paused { holder, reason } => control::paused(cx, holder, reason).await,
        Task::Resumed => control::resumed(cx).await,
        Task::Status { run } => control::status(cx, run).await,
    }
}
