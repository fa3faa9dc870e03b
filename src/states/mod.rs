//! One file for each state of the module. Every exit passes through `run`, and then `cleanup`.

mod cleanup;
mod closed;
mod confirmed;
mod continued;
mod control;
mod cordoned;
mod deferred;
mod drained;
mod finished;
mod halted;
mod healthy;
mod inspected;
mod parked;
mod paused;
mod planned;
mod prepared;
mod released;
mod restarted;
mod restored;
mod resumed;
mod rolled;
mod snapshotted;
mod status;
mod uncordoned;
mod unparked;

use noderoll_core::drain::Goal;
use serde_json::Value;

use self::restored::Until;
use crate::call::{Context, deadline, left_out, publish};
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
    let mut aftermath = match &outcome {
        Ok(_) => Aftermath::default(),
        Err(failure) => cleanup::after(&cx, failure).await,
    };
    if let (Task::Continued(call), Err(failure)) = (&mut options.task, &outcome) {
        aftermath.rollback_follows = continued::note_failure(&cx, call, failure.code);
    }
    left_out::warn(&cx, &options.task, &outcome).await;
    let mut result = cx.report.result(&outcome, &aftermath, mode);
    let (left, msg) =
        (aftermath.left.as_ref().map(|(_, left)| left), result["stored_msg"].as_str().unwrap_or_default());
    // The role goes on with its other nodes, and records the deferral when it ends.
    let goes_on = aftermath.is_deferrable && matches!(options.task, Task::Continued(_));
    if !publish::end(&cx, outcome.as_ref().err().filter(|_| !goes_on), left, msg).await {
        cx.progress().warn("This failure could not be stored in the cluster, so state: status will not show it.");
        result["warnings"] = cx.progress().warnings().into();
    }
    if let Task::Continued(call) = &mut options.task {
        continued::add_next(&cx, call, &outcome, &aftermath, &mut result);
    }
    if let Some(path) =
        options.diagnostics_file.as_ref().filter(|_| result["failed"] == true && result["again"].is_null())
    {
        cx.report.write_diagnostics(path, &mut result);
    }
    result
}

async fn perform(cx: &Context, task: &mut Task) -> Outcome<Success> {
    match task {
        Task::Healthy { health } => healthy::healthy(cx, health).await,
        Task::Cordoned { name, holder } => cordoned::cordoned(cx, name, holder).await,
        Task::Uncordoned { name, holder } => uncordoned::uncordoned(cx, name, holder).await,
        Task::Drained { name, holder, drain, health } => {
            drained::drained(cx, name, holder, (drain, Goal::Drained), health).await
        }
        Task::Prepared { name, roll } => prepared::prepared(cx, name, roll, false).await,
        Task::Confirmed { name, roll, by_command } => confirmed::confirmed(cx, name, roll, *by_command).await,
        Task::Restarted { restart } => restarted::restarted(cx, restart).await,
        Task::Proved { name, roll, restarted_at } => {
            restored::bring_back(cx, name, roll, *restarted_at, Until::Proved).await
        }
        Task::Restored { name, roll, restarted_at } => {
            restored::bring_back(cx, name, roll, *restarted_at, Until::Restored).await
        }
        Task::Finished { name, roll } => finished::finished(cx, name, roll).await,
        Task::Rolled { restart, roll } => rolled::rolled(cx, restart, roll).await,
        Task::Halted { name, run, reason } => halted::halted(cx, name.as_deref(), run, reason.as_deref()).await,
        Task::Deferred { roll, reason } => deferred::deferred(cx, roll, reason.as_deref()).await,
        Task::Released { name, run, roll_id } => released::released(cx, name.as_deref(), run, roll_id.as_ref()).await,
        Task::Planned { name, options, carry } => planned::planned(cx, name.as_ref(), options, carry).await,
        Task::Inspected { restart, wanted, route, updates } => {
            inspected::inspected(cx, restart, wanted, route.as_ref(), updates.as_ref()).await
        }
        Task::Snapshotted { host } => snapshotted::snapshotted(cx, host).await,
        Task::Paused { holder, reason } => paused::paused(cx, holder, reason).await,
        Task::Resumed => resumed::resumed(cx).await,
        Task::Parked { name, holder, drain, health } => parked::parked(cx, name, holder, drain, health).await,
        Task::Unparked { name } => unparked::unparked(cx, name).await,
        Task::Status { run } => status::status(cx, run).await,
        Task::Continued(call) => continued::continued(cx, call).await,
        Task::Closed(options) => closed::closed(cx, options).await,
    }
}
