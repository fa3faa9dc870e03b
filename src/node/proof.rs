//! The proof that a node is back: a Ready heartbeat that only the new kubelet can have written.
//! Ready=True alone stays for about 50 s without any kubelet.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::cluster::model::{Event, Node, Resource, Stamp};
use crate::cluster::{Api, Look, Path, Watch};
use crate::failure::{Code, Outcome};
use crate::report::Call;
use crate::text;

/// The node as it was just before its restart. It is stored: later releases must be able to read it.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Baseline {
    boot_id: String,
    heartbeat: Option<Stamp>,
    /// How often each of the kubelet's Starting Events had occurred, by UID. None if they could not be read.
    starts: Option<BTreeMap<String, u32>>,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub struct Proof {
    /// On the API server's clock.
    pub at: Stamp,
    /// On the node's clock.
    pub kubelet_started: Stamp,
    pub rebooted: bool,
}

fn starts_path(node: &str) -> Path {
    Event::path("default").where_fields(&[
        ("involvedObject.kind", "Node"),
        ("involvedObject.name", node),
        ("reason", "Starting"),
    ])
}

/// kube-proxy posts a Starting Event on the Node too.
fn of_kubelet(events: &[Rc<Event>]) -> impl Iterator<Item = &Rc<Event>> {
    events.iter().filter(|event| matches!(event.component(), "kubelet" | ""))
}

impl Baseline {
    pub async fn take(call: &Call, api: &Api, name: &str) -> Outcome<Self> {
        let starts = match api.list_optional::<Event>(&starts_path(name)).await {
            Ok(events) => Some(of_kubelet(&events).map(|event| (event.uid().into(), event.times())).collect()),
            Err(error) => {
                call.warn(format!(
                    "Events cannot be read, so only restarted_at or a new boot ID can prove the restart: {error}"
                ));
                None
            }
        };
        let node = super::find(api, name).await?;
        // Stamps have whole seconds. Let this one pass, so that the new kubelet's differs from it.
        let now = api.now();
        if node.heartbeat() == Some(now.into()) && !call.check_mode {
            tokio::time::sleep(
                Duration::from_secs(1)
                    .saturating_sub(Duration::from_nanos(now.subsec_nanosecond().unsigned_abs().into())),
            )
            .await;
        }
        Ok(Self { boot_id: node.boot_id.clone(), heartbeat: node.heartbeat(), starts })
    }

    fn is_new(&self, event: &Event) -> bool {
        self.starts.as_ref().is_some_and(|known| known.get(event.uid()).is_none_or(|times| event.times() > *times))
    }
}

/// What is known about when the restart happened.
#[derive(Clone, Copy)]
pub enum Moment {
    /// On the node's clock.
    OldProcessDead(Timestamp),
    /// The old kubelet may have lived on for a while, so only a Starting Event since then counts.
    CommandBegan(Timestamp),
}

impl Moment {
    fn stamp(self) -> Stamp {
        let (Self::OldProcessDead(at) | Self::CommandBegan(at)) = self;
        at.into()
    }
}

/// At least one of `baseline` and `moment` must be given.
pub struct Evidence<'a> {
    pub baseline: Option<&'a Baseline>,
    pub moment: Option<Moment>,
    /// A kubelet that restarted before the reboot, for an upgrade say, proves nothing.
    pub expect_reboot: bool,
}

impl Evidence<'_> {
    /// When the new kubelet started and whether the node rebooted; or else what is still missing.
    fn weigh(&self, node: &Node, events: &[Rc<Event>]) -> Result<(Stamp, bool), String> {
        let rebooted = self.baseline.is_some_and(|before| {
            !node.boot_id.is_empty() && !before.boot_id.is_empty() && node.boot_id != before.boot_id
        });
        let new_starts = of_kubelet(events).filter(|event| self.baseline.is_none_or(|before| before.is_new(event)));
        if self.expect_reboot && !rebooted {
            return Err("no kubelet has reported a new boot ID".into());
        }
        // A moment from before the baseline is that of an earlier restart.
        let moment =
            self.moment.filter(|moment| self.baseline.is_none_or(|before| Some(moment.stamp()) >= before.heartbeat));
        let earliest = moment.map(Moment::stamp);
        let start = new_starts.filter(|event| event.last_seen() >= earliest).max_by_key(|event| event.last_seen());
        let started = start.and_then(|event| event.last_seen());
        let since = node.heartbeat().and_then(|beat| {
            let moved = self.baseline.is_none_or(|before| Some(beat) != before.heartbeat);
            let after_start = started.filter(|started| moved && beat >= *started);
            match moment {
                Some(Moment::OldProcessDead(dead))
                    if beat > dead.into() || (moved && beat == dead.into() && dead.subsec_nanosecond() == 0) =>
                {
                    Some(started.unwrap_or(dead.into()))
                }
                // Within the second of the restart the stamp could be the old kubelet's. Only the order of writes tells.
                Some(Moment::OldProcessDead(_)) => {
                    after_start.filter(|_| start.is_some_and(|event| node.revision >= event.revision()))
                }
                _ => after_start.or(Some(beat).filter(|_| moved && rebooted && started.is_none())),
            }
        });
        let last = node.heartbeat().map_or("never".into(), |beat| beat.to_string());
        let stale = if node.is_ready() {
            "the Node still says Ready, but that is the old kubelet's word".into()
        } else {
            node.why_not_ready()
        };
        match (since, started) {
            (Some(since), _) if node.is_ready() => Ok((since, rebooted)),
            (Some(_), _) => {
                Err(format!("the new kubelet reports that the node is not ready ({})", node.why_not_ready()))
            }
            (None, Some(started)) => {
                Err(format!("a kubelet started at {started}, but has not reported (last heartbeat {last}; {stale})"))
            }
            (None, None) => Err(format!("no new kubelet has reported (last heartbeat {last}; {stale})")),
        }
    }
}

pub async fn prove(call: &Call, api: &Api, name: &str, evidence: Evidence<'_>) -> Outcome<Proof> {
    let node = Watch::<Node>::start(api, Path::nodes().only(name));
    let starts = Watch::<Event>::start_optional(api, starts_path(name));
    api.wait_for(async || {
        let weighed =
            node.single().ok_or("the Node is gone".into()).and_then(|node| evidence.weigh(&node, &starts.all()));
        Ok(match weighed {
            Ok((kubelet_started, rebooted)) => Look::Done(Proof { at: api.now().into(), kubelet_started, rebooted }),
            Err(missing) => {
                let blind = starts.failure().map(|error| format!("Events cannot be read: {error}")).unwrap_or_default();
                call.waiting(Code::NotBack, text::chain(&[&format!("proving that {name} is back"), &missing, &blind]));
                Look::WAIT
            }
        })
    })
    .await
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    fn at(seconds: i64) -> Stamp {
        Stamp { seconds }
    }

    fn proves(dead: Option<f64>, boot_id: &str, heartbeat: i64, start: Option<(&str, &str, i64)>) -> bool {
        let baseline =
            Baseline { boot_id: "old".into(), heartbeat: Some(at(50)), starts: Some([("known".into(), 1)].into()) };
        let ready = json!({"type": "Ready", "status": "True", "lastHeartbeatTime": at(heartbeat)});
        let node = from_value(json!({"status": {"conditions": [ready], "nodeInfo": {"bootID": boot_id}}})).unwrap();
        let event = |(uid, component, time)| {
            from_value(json!({"metadata": {"uid": uid}, "source": {"component": component}, "lastTimestamp": at(time)}))
                .unwrap()
        };
        let moment =
            dead.map(|seconds| Moment::OldProcessDead(Timestamp::UNIX_EPOCH + Duration::from_secs_f64(seconds)));
        Evidence { baseline: Some(&baseline), moment, expect_reboot: false }
            .weigh(&node, &Vec::from_iter(start.map(event)))
            .is_ok()
    }

    #[test]
    fn with_restarted_at_the_heartbeat_must_be_no_older() {
        assert!(proves(Some(100.5), "old", 101, None));
        assert!(!proves(Some(10.5), "old", 101, None));
        assert!(!proves(Some(100.5), "old", 99, Some(("new", "kubelet", 101))));
        assert!(!proves(Some(100.5), "old", 100, None));
        assert!(proves(Some(100.5), "old", 100, Some(("new", "kubelet", 100))));
    }

    #[test]
    fn without_it_a_new_start_must_come_before_the_heartbeat() {
        assert!(!proves(None, "old", 200, None));
        assert!(!proves(None, "old", 200, Some(("known", "kubelet", 10))));
        assert!(!proves(None, "old", 200, Some(("new", "kube-proxy", 100))));
        assert!(!proves(None, "old", 99, Some(("new", "kubelet", 100))));
        assert!(proves(None, "old", 100, Some(("new", "kubelet", 100))));
        assert!(proves(None, "new", 100, None));
        assert!(!proves(None, "new", 50, None));
    }
}
