//! The result of `planned`.

use std::collections::BTreeMap;

use noderoll_core::claim::{NeedReason, PendingStep, Standing};
use noderoll_core::drain::{DrainOptions, Forecast};
use noderoll_core::findings::PodNote;
use noderoll_core::history::{Out, Skew, WhyOut};
use noderoll_core::plan::Action;
use noderoll_core::text;
use serde_json::{Value, json};

use super::forecast;

#[derive(Default)]
pub struct Plan {
    pub entries: Vec<PlanEntry>,
    pub batches: Vec<Vec<String>>,
    /// How many turns fewer `max_unavailable: auto` would take, where the nodes go one by one.
    pub auto_saves: usize,
    /// For each option of consent, the whole value that would let the roll start.
    pub consent: BTreeMap<&'static str, Vec<String>>,
    pub left_out: Vec<Out>,
    pub parked: Vec<String>,
}

#[derive(Default)]
pub struct PlanEntry {
    pub name: String,
    pub server: bool,
    pub action: Action,
    pub restart_needed: bool,
    pub reasons: Vec<NeedReason>,
    pub version: String,
    pub skew: Option<Skew>,
    pub drain: bool,
    /// Why no pod can stay. None where the containers keep running.
    pub must_be_empty: Option<&'static str>,
    pub forecast: Forecast,
}

impl PlanEntry {
    pub(super) fn keys(&self) -> Value {
        let mut keys = json!({
            "name": self.name,
            "server": self.server,
            "action": self.action,
            "restart_needed": self.restart_needed,
            "reasons": self.reasons,
            "version": self.version,
            "version_problem": self.skew.as_ref().map(ToString::to_string),
            "drain": self.drain,
            "must_be_empty": self.must_be_empty,
        });
        super::add(&mut keys, forecast::keys(&self.forecast), |_| true);
        keys
    }
}

impl Plan {
    pub fn consent_for(entries: &[PlanEntry], options: &DrainOptions) -> BTreeMap<&'static str, Vec<String>> {
        let mut consent = BTreeMap::<_, Vec<String>>::new();
        for request in entries.iter().flat_map(|entry| &entry.forecast.blockers).flat_map(|it| &it.consent) {
            let given = options.consent(request.option);
            let selectors = consent
                .entry(request.option)
                .or_insert_with(|| given.selectors().into_iter().map(Into::into).collect());
            if !selectors.contains(&request.selector) {
                selectors.push(request.selector.clone());
            }
        }
        consent
    }

    pub(super) fn keys(&self) -> Value {
        json!({
            "plan": self.entries.iter().map(PlanEntry::keys).collect::<Vec<_>>(),
            "batches": self.batches,
            "consent": self.consent,
            "claims": self.left_out.iter().map(claim).collect::<Vec<_>>(),
            "parked": self.parked,
        })
    }

    pub(super) fn summary(&self) -> String {
        let parked = text::few(self.entries.iter().filter(|it| it.action == Action::Parked).map(|it| &it.name), 5);
        let parked = if parked.is_empty() { parked } else { format!(" Parked, and passed over: {parked}.") };
        if self.batches.is_empty() {
            return format!("No node needs a restart.{parked}");
        }
        let order = text::few(self.batches.iter().map(|batch| batch.join(" + ")), 20);
        let forecasts = || self.entries.iter().map(|entry| &entry.forecast);
        let moved = forecasts().map(|it| it.costs.count_moved(&it.pods));
        let pods = text::count(moved.sum(), "pod");
        let mut words =
            format!("No pod blocks the roll, which would move {pods} as of now. Its order: {order}.{parked}");
        let interrupted = forecasts().flat_map(|it| &it.interruptions).map(|it| it.owner.to_string());
        let below_floor = forecasts().flat_map(|it| &it.below_floor).filter_map(|it| it.workload.as_ref());
        let lost = forecasts().flat_map(|it| &it.costs.lost_work).map(|it| it.pod.id());
        let names = |notes: fn(&Forecast) -> &Vec<PodNote>| text::few(forecasts().flat_map(notes).map(PodNote::id), 3);
        for (cost, names) in [
            ("lose the work of", text::few(lost, 3)),
            ("delete the emptyDir data of", names(|it| &it.costs.deleted_data)),
            ("interrupt", text::few(interrupted, 3)),
            ("go below the floor of", text::few(below_floor, 3)),
            ("start again", names(|it| &it.costs.started_again)),
            ("wait for", names(|it| &it.waits_for)),
            ("leave running", names(|it| &it.stayed)),
        ] {
            words.extend((!names.is_empty()).then(|| format!(" It would {cost} {names}.")));
        }
        words
    }
}

pub(super) fn claim(out: &Out) -> Value {
    let mut entry = match &out.why {
        WhyOut::Claimed(claim) => json!({
            "holder": claim.holder,
            "phase": claim.phase,
            "since": claim.since,
            "live": claim.standing != Standing::Abandoned && claim.failure.is_none(),
            "failure": claim.failure,
            "owed": claim.owed.iter().map(PendingStep::name).collect::<Vec<_>>(),
        }),
        WhyOut::Cordoned { holder } => {
            json!({"holder": holder, "phase": "draining", "since": null, "live": false, "failure": "its claim is lost", "owed": []})
        }
        WhyOut::Down(_) | WhyOut::Rival(_) => json!({}),
    };
    (entry["node"], entry["note"]) = (json!(out.node), json!(out.to_string()));
    entry
}
