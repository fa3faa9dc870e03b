//! `prepared`: takes a node out, up to the moment of its restart.

use noderoll_core::claim::{PendingStep, RequiredSteps};
use noderoll_core::transitions::Remaining;

use crate::call::{Context, Turn};
use crate::failure::Outcome;
use crate::options::RollOptions;
use crate::report::Success;
use crate::turn::{
    LocalMember, adopt, agentless, already_done, needs, note_remaining, remaining, skip, skip_preparing, take_out,
};

/// `is_checked_again` if nothing is done to the node before a `confirmed`.
pub async fn prepared(cx: &Context, name: &str, options: &mut RollOptions, is_checked_again: bool) -> Outcome<Success> {
    if options.skip_api {
        skip_preparing(cx);
        return Ok(Success::Unchecked);
    }
    agentless::load(cx, Some(name), options).await?;
    let (api, node) = cx.find_node(name).await?;
    needs::require_reasons(&node, options)?;
    needs::read(api, Some(&node), options).await?;
    let turn = Turn::new(cx, api, &node, options);
    let (claim, success) = match remaining(turn).await? {
        Remaining::Nothing(at) => return Ok(already_done(turn, at)),
        Remaining::PassOver(why) => return skip::note(turn).await.map(|()| Success::PassedOver(why)),
        Remaining::Restore => (adopt(turn, &RequiredSteps::default()).await?.0, Success::AlreadyRestarted),
        Remaining::Restart => {
            // `restarted` has no credentials, so this Event is the last before the node goes down.
            let mut licensing = take_out(turn, LocalMember::Later).await?;
            let licence = match is_checked_again && !cx.check_mode {
                true => licensing.end_drain("ReadyToRestart").await?,
                false => licensing.run(false, Some("ReadyToRestart")).await?,
            };
            note_remaining(cx, Remaining::Restart);
            let has_unasked = licence.quorum.is_some_and(|quorum| !quorum.confirmed && quorum.members > 0);
            if has_unasked && !turn.options.run.follows_steps {
                cx.progress().warn(format!("Etcd members without an API server could not be asked. `restarted` asks the etcd on {name} about them; before a reboot, run it in check mode."));
            }
            (licensing.into_claim(), Success::Prepared { drained: licence.drained, quorum: licence.quorum })
        }
    };
    cx.report.node.borrow_mut().owed =
        Some(claim.keep_for_next_call().await?.items().iter().map(PendingStep::name).collect());
    Ok(success)
}
