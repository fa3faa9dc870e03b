//! Holds a restarted node until its pods' Ready conditions are the new kubelet's.

use std::time::{Duration, Instant};

use noderoll_core::health::{KUBELET_SYNC, LONGEST_HOLD, NewKubelet};
use noderoll_core::model::{Node, Path, Pod, Version};
use noderoll_core::proof::Proof;

use crate::call::Turn;
use crate::failure::Code;
use crate::kube::client::Request;

const ASK_EVERY: Duration = Duration::from_secs(1);
const ANSWER_LIMIT: Duration = Duration::from_secs(3);
const ANSWER_LIMIT_MIB: usize = 8;

pub struct FirstProbes<'a> {
    turn: Turn<'a>,
    kubelet: NewKubelet,
    proved: Instant,
    /// When to ask the kubelet for its probes' results again. None once that is forbidden.
    next_question: Option<Instant>,
}

impl<'a> FirstProbes<'a> {
    pub fn new(turn: Turn<'a>, proof: &Proof, proved: Instant) -> Self {
        let kubelet = NewKubelet::new(proof.kubelet_started, proof.rebooted);
        Self { turn, kubelet, proved, next_question: Some(Instant::now()) }
    }

    /// When to look again. None once the hold is over.
    pub async fn pause(&mut self, node: &Node, pods: &[&Pod]) -> Option<Duration> {
        self.kubelet.keeps_ready = Version::keeps_containers_ready(&node.kubelet_version);
        if self.kubelet.keeps_ready && self.longest(pods).is_some() {
            self.ask_for_probes().await;
        }
        let (pod, stale_for) = self.longest(pods)?;
        let (hold, progress) = (stale_for.min(LONGEST_HOLD), self.turn.progress());
        if self.proved.elapsed() >= LONGEST_HOLD {
            progress.warn(format!(
                "The readiness probe of {} was not seen to pass in the {} s since the restart of {}, and takes up to {} s to fail.",
                pod.id(),
                hold.as_secs(),
                node.name,
                stale_for.as_secs()
            ));
            return None;
        }
        let left = hold.saturating_sub(self.proved.elapsed());
        let activity = format!("settling: holding up to {} s for the new kubelet's first probes", hold.as_secs());
        progress.waiting(Code::Unhealthy, activity);
        Some(if self.kubelet.keeps_ready { left.min(ASK_EVERY) } else { left })
    }

    /// Among the pods whose Ready may still be stale.
    fn longest<'p>(&self, pods: &[&'p Pod]) -> Option<(&'p Pod, Duration)> {
        let stale = pods.iter().map(|pod| (*pod, self.stale_for(pod)));
        stale.max_by_key(|(_, time)| *time).filter(|(_, time)| self.proved.elapsed() < *time)
    }

    /// The restart may have stopped the containers of a pod that stayed, which only the new kubelet can tell.
    fn stale_for(&self, pod: &Pod) -> Duration {
        let is_fresh = pod.ready_changed > Some(self.kubelet.started) && pod.ready;
        let stayed = pod.is_live() && !pod.is_node_pod() && !is_fresh;
        self.kubelet.stale_for(pod).max(if stayed { KUBELET_SYNC } else { Duration::ZERO })
    }

    /// An answer only shortens the hold, so any error leaves it at its full length.
    async fn ask_for_probes(&mut self) {
        if self.next_question.is_none_or(|at| Instant::now() < at) {
            return;
        }
        let path = Path::nodes().join(self.turn.name()).join("proxy").join("metrics").join("probes");
        let request = Request::get(path).accepting("*/*");
        let answer = self.turn.api.fetch(&request, ANSWER_LIMIT, ANSWER_LIMIT_MIB).await;
        self.next_question = Some(Instant::now() + ASK_EVERY / 2);
        match answer {
            Ok(page) if page.status().is_success() => self.kubelet.note_probes(&String::from_utf8_lossy(page.body())),
            Ok(page) if page.status() == http::StatusCode::FORBIDDEN => self.next_question = None,
            _ => {}
        }
    }
}
