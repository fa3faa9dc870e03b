//! A claim while this call works on it: renewed and watched in the background, and checked before each change.

use std::cell::{Cell, OnceCell};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::{Duration, Instant};

use noderoll_core::backoff::backoff;
use noderoll_core::claim::{Caller, Process, RequiredSteps, Standing};
use noderoll_core::history::{Ledger, Refusal};
use noderoll_core::model::{Cordon, Node, Stamp};
use noderoll_core::timings::CLAIM_RENEWAL;
use tokio::task::JoinHandle;
use tokio::time::sleep;

use super::cordon_keeper::CordonKeeper;
use crate::call::{Context, Turn, Undo, caller};
use crate::failure::{Code, Outcome};
use crate::host;
use crate::kube::client::Api;
use crate::options::RollOptions;
use crate::progress::Progress;
use crate::store::LedgerWatch;

const LOOK_EVERY: Duration = Duration::from_millis(250);
/// An answer that took longer may have waited while this process was frozen.
const PROMPT_ANSWER: Duration = Duration::from_millis(250);

pub struct HeldClaim<'a> {
    turn: Turn<'a>,
    watch: Rc<LedgerWatch>,
    /// This call is ending the claim itself, which is then no loss.
    ending: Rc<Cell<bool>>,
    keeper: Option<JoinHandle<()>>,
    cordon: OnceCell<CordonKeeper<'a>>,
    /// As it was when the call took the claim.
    owed: RequiredSteps,
    /// The calls that were taking other nodes out at that moment, by node.
    earlier_calls: BTreeMap<String, Process>,
}

impl<'a> HeldClaim<'a> {
    /// Applies a transition that makes the claim this call's. With `may_give_back`, a failure puts the node back in
    /// service, if it was this call that took it out.
    pub async fn take<T>(
        turn: Turn<'a>,
        may_give_back: bool,
        mut transition: impl FnMut(&mut Ledger, Caller<'_>) -> Result<T, Refusal>,
    ) -> Outcome<Result<(Self, T), Refusal>> {
        let take = |ledger: &mut Ledger| {
            let taken = transition(ledger, turn.caller())?;
            ledger.note_run_at(turn.name(), turn.options.claim_for, turn.caller());
            turn.cx.cleanup.borrow_mut().undo = Some(Undo::Claim { run: turn.options.run.clone(), may_give_back });
            let owed = ledger.claims.get(turn.name()).map(|claim| claim.owed.clone()).unwrap_or_default();
            Ok((taken, owed, ledger.calls_taking_out(turn.name(), turn.caller())))
        };
        let taken = turn.store().try_update(take).await?;
        Ok(taken.map(|(taken, owed, earlier_calls)| (Self::keep(turn, owed, earlier_calls), taken)))
    }

    fn keep(turn: Turn<'a>, owed: RequiredSteps, earlier_calls: BTreeMap<String, Process>) -> Self {
        let (watch, ending) = (Rc::new(turn.store().watch()), Rc::<Cell<bool>>::default());
        let keeper = (!turn.cx.check_mode).then(|| tokio::task::spawn_local(keep(turn, watch.clone(), ending.clone())));
        Self { turn, watch, ending, keeper, cordon: OnceCell::new(), owed, earlier_calls }
    }

    /// The nodes whose drains come before this one's. Claims are taken one after another, so no two drains can each
    /// take the other to be behind it.
    pub fn drains_ahead(&self) -> Outcome<BTreeSet<String>> {
        if self.earlier_calls.is_empty() {
            return Ok(BTreeSet::new());
        }
        let mut calls = self.ledger()?.calls_taking_out(self.turn.name(), self.turn.caller());
        calls.retain(|node, call| self.earlier_calls.get(node) == Some(call));
        Ok(calls.into_keys().collect())
    }

    /// From now on, a cordon that someone lifts is put back.
    pub fn keep_cordoned(&self) {
        if !self.turn.cx.check_mode && self.turn.node.agentless.is_none() {
            self.cordon.get_or_init(|| CordonKeeper::start(self.turn));
        }
    }

    /// As `keep_cordoned`, for a node that an earlier call took out. Nobody has watched its cordon since.
    pub async fn resume_cordon(&self) -> Outcome<()> {
        let turn = self.turn;
        if self.cordon.get().is_none() && !turn.node.is_cordoned() && turn.node.agentless.is_none() {
            self.put_cordon_back().await?;
        }
        self.keep_cordoned();
        Ok(())
    }

    pub async fn put_cordon_back(&self) -> Outcome<()> {
        let turn = self.turn;
        let ours = Cordon::Roll { holder: turn.options.run.holder.clone() };
        turn.nodes().cordon(turn.name(), ours, async || self.check().await.map(|()| true)).await?;
        turn.cx.note_cordon(true);
        self.keep_cordoned();
        self.cordon.get().inspect(|keeper| keeper.note_put_back());
        Ok(())
    }

    /// False while the cordon is lifted, and for a moment after it was put back.
    pub fn cordon_has_stood(&self) -> bool {
        self.cordon.get().is_none_or(CordonKeeper::has_stood)
    }

    pub async fn wait_for_cordon(&self) {
        if let Some(keeper) = self.cordon.get() {
            keeper.wait_until_it_has_stood().await;
        }
    }

    /// Comes before this call lifts the cordon itself.
    pub async fn stop_keeping_cordon(&mut self) {
        self.cordon.take();
        self.turn.api.writes_ended().await;
    }

    /// The ledger as it is watched, which may lag behind this call's own writes.
    pub fn ledger(&self) -> Outcome<Rc<Ledger>> {
        self.watch.current()
    }

    pub fn watch(&self) -> Rc<LedgerWatch> {
        self.watch.clone()
    }

    /// Fails unless the claim is this call's at this moment.
    pub async fn check(&self) -> Outcome<()> {
        if !self.turn.cx.check_mode {
            self.read_promptly().await?.held(self.turn.name(), self.turn.caller())?;
        }
        Ok(())
    }

    /// As `check`, and whether `node` is still part of this call's batch.
    pub async fn may_cordon(&self, node: &str) -> Outcome<bool> {
        let turn = self.turn;
        Ok(turn.cx.check_mode || self.read_promptly().await?.may_cordon(turn.name(), node, turn.caller())?)
    }

    /// As `may_cordon`, for many nodes with one read.
    pub async fn still_in_batch<'n>(&self, mut nodes: Vec<&'n Node>) -> Outcome<Vec<&'n Node>> {
        let turn = self.turn;
        if !turn.cx.check_mode && !nodes.is_empty() {
            let (ledger, caller) = (self.read_promptly().await?, turn.caller());
            ledger.held(turn.name(), caller)?;
            nodes.retain(|node| ledger.may_cordon(turn.name(), &node.name, caller) == Ok(true));
        }
        Ok(nodes)
    }

    async fn read_promptly(&self) -> Outcome<Ledger> {
        let mut slow_answers = 0;
        loop {
            let (asked, ledger) = (Instant::now(), self.turn.store().read().await?);
            if asked.elapsed() < backoff(PROMPT_ANSWER, 2 * slow_answers, Duration::MAX) {
                return Ok(ledger);
            }
            slow_answers += 1;
        }
    }

    /// Leaves the claim to the run's next call, and says what it is owed.
    pub async fn keep_for_next_call(self) -> Outcome<RequiredSteps> {
        let turn = self.turn;
        if turn.cx.check_mode {
            return Ok(self.owed.clone());
        }
        self.set_ending(true);
        let rest = |ledger: &mut Ledger| {
            crate::call::store(turn.cx, ledger, turn.name(), turn.caller());
            ledger.keep_for_next_call(turn.name(), turn.caller(), turn.options.claim_for)
        };
        turn.store().update(rest).await.map(|()| self.owed.clone())
    }

    pub fn set_ending(&self, ending: bool) {
        self.ending.set(ending);
    }
}

impl Drop for HeldClaim<'_> {
    fn drop(&mut self) {
        self.keeper.iter().for_each(JoinHandle::abort);
    }
}

/// Renews the claim, and ends the call as soon as it is lost.
fn keep(turn: Turn<'_>, watch: Rc<LedgerWatch>, ending: Rc<Cell<bool>>) -> impl Future<Output = ()> + use<> {
    let (api, store, lost) = (turn.api.clone(), turn.store(), turn.cx.claim_lost.clone());
    let (node, run, scope) = (turn.name().to_owned(), turn.options.run.clone(), turn.options.scope.clone());
    async move {
        let mut renewed = Instant::now();
        loop {
            sleep(LOOK_EVERY).await;
            // The watch may lag, so it only prompts the renewal that tells for sure.
            let looks_lost = watch.has_changed_to(|ledger| ledger.held(&node, caller(&api, &run, &scope)).is_err());
            if ending.get() || !(looks_lost || renewed.elapsed() >= CLAIM_RENEWAL) {
                continue;
            }
            renewed = Instant::now();
            match store.update(|ledger| ledger.renew(&node, caller(&api, &run, &scope))).await {
                Err(failure) if failure.code == Code::Unsafe && !ending.get() => return drop(lost.set(failure)),
                _ => {}
            }
        }
    }
}

/// Reads the ledger. If another call of this run has the node from a machine where we cannot see whether it lives,
/// this first waits until that call either writes, or lets its claim expire.
pub async fn read_ledger(turn: Turn<'_>) -> Outcome<Ledger> {
    let mut ledger = turn.store().read().await?;
    let Some(first) = ledger.claims.get(turn.name()).cloned() else { return Ok(ledger) };
    let is_unseen = first.process.as_ref().is_some_and(|process| !host::is_visible(process));
    while is_unseen && first.standing(turn.caller()) == Standing::Busy {
        let refusal = Refusal::Claimed { node: turn.name().into(), claim: first.summary(turn.caller()).into() };
        turn.progress().waiting(Code::Unsafe, format!("checking whether an earlier call still runs: {refusal}"));
        sleep(Duration::from_secs(1)).await;
        ledger = turn.store().read().await?;
        match ledger.claims.get(turn.name()) {
            Some(claim) if claim.failure.is_some() => break,
            Some(claim) if *claim == first => {}
            _ => return Err(refusal.into()),
        }
    }
    Ok(ledger)
}

/// Reads the ledger, once no earlier delivery of the role's call is at work on the node. One that has lost its session
/// ends within seconds, and one whose host has died lets its claim lapse.
pub async fn after_first_delivery(cx: &Context, node: &str, options: &RollOptions) -> Outcome<Ledger> {
    let api = cx.connect().await?;
    loop {
        let (ledger, caller) = (cx.store(api).read().await?, caller(api, &options.run, &options.scope));
        if ledger.claims.get(node).is_none_or(|claim| claim.standing(caller) != Standing::Busy) {
            return Ok(ledger);
        }
        cx.progress().waiting(Code::Unsafe, format!("waiting for this run's earlier call for {node} to end"));
        sleep(LOOK_EVERY).await;
    }
}

/// Another call was told a moment ago that it may restart the node. By `until` it has either done so, or asked again.
pub async fn wait_out_licence(api: &Api, progress: &Progress, until: Stamp) {
    while Stamp::from(api.now()) <= until {
        progress.waiting(Code::Unsafe, "waiting in case the run that had the node is sending its restart");
        sleep(LOOK_EVERY).await;
    }
}
