//! The proof for a server without a kubelet: its API server is a process that started after the restart was licensed.

use jiff::Timestamp;

use super::{Baseline, Evidence, KubeletReport, KubeletStart, Moment, Proof, Unproved};
use crate::model::Stamp;

/// A process's start is counted from the boot, whose time the kernel cuts to the second. Our stamps are cut too.
const ROUNDING: i64 = 2;

/// An API server's process, on its host's clock.
#[derive(Clone, Copy, Debug)]
pub struct ApiProcess {
    pub started: Timestamp,
    pub seen: Stamp,
}

impl ApiProcess {
    fn as_start(self) -> KubeletStart {
        KubeletStart { uid: self.started.to_string(), times: 1, at: Some(self.started.into()), revision: 0 }
    }
}

impl Baseline {
    /// `running` is None for a server that gives no answer. `now`, on another server's clock, then stands in for its own.
    pub fn of_api_server(running: Option<ApiProcess>, boot_id: &str, now: Stamp) -> Self {
        Self::of(&KubeletReport {
            heartbeat: Some(running.map_or(now, |process| process.seen)),
            boot_id: boot_id.into(),
            starts: Some(running.into_iter().map(ApiProcess::as_start).collect()),
            ..KubeletReport::default()
        })
    }
}

impl Evidence<'_> {
    /// For a process that has just said that it is ready. `boot_id` is what its host told last.
    pub fn judge_api_server(&self, process: ApiProcess, boot_id: &str, now: Stamp) -> Result<Proof, Unproved> {
        let rebooted = self.baseline.is_some_and(|before| before.is_another_boot(boot_id));
        if self.needs_reboot && !rebooted {
            return Err(Unproved::NoReboot);
        }
        let sent = self.moment.map(|(Moment::OldProcessDead(at) | Moment::CommandBegan(at))| Stamp::from(at));
        let (earliest, started) = (sent.max(self.baseline.and_then(|it| it.heartbeat)), Stamp::from(process.started));
        let is_new = self.baseline.is_none_or(|before| before.is_new(&process.as_start()))
            && earliest.is_some_and(|earliest| started.seconds + ROUNDING >= earliest.seconds);
        if !is_new && !rebooted {
            return Err(Unproved::NoNewKubelet);
        }
        Ok(Proof { at: now, kubelet_started: started, rebooted, boot_id: rebooted.then(|| boot_id.into()) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_process_that_started_after_the_baseline_proves_a_restart() {
        let at = |seconds| Stamp { seconds };
        let process = |started| ApiProcess { started: Timestamp::from_second(started).unwrap(), seen: at(1000) };
        for (case, before, after, proved) in [
            ("a new process", Some(10), 1001, true),
            ("whose start is rounded down", Some(10), 999, true),
            ("the same one", Some(10), 10, false),
            ("the same one, just started", Some(999), 999, false),
            ("the same one, after its clock was set", Some(10), 70, false),
            ("it gave no answer, and is old", None, 1500, false),
            ("it gave no answer, and is new", None, 2001, true),
        ] {
            let baseline = Baseline::of_api_server(before.map(process), "boot", at(2000));
            let evidence = Evidence { baseline: Some(&baseline), moment: None, needs_reboot: false };
            assert_eq!(evidence.judge_api_server(process(after), "boot", at(0)).is_ok(), proved, "{case}");
        }
    }
}
