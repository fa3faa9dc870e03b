//! The faults of a seed, and how each one strikes a call.

use std::time::{Duration, Instant};

use fastrand::Rng;

use super::Roll;
use crate::common::*;

pub const DEAD_KUBELETS: &str = "dead kubelets";

#[derive(Clone, Copy, Debug)]
pub enum Moment {
    /// While the proxy holds back the module's request of this number.
    Request(usize),
    After(Duration),
}

#[derive(Clone, Debug)]
pub enum Fault {
    Signal(i32, Moment),
    RestartApiServer(Moment),
    /// A rule for the proxy, and what hits the open watches at the moment.
    Network(Value, &'static str, Moment),
    KubeletNeverReturns,
}

fn moment(rng: &mut Rng) -> Moment {
    match rng.bool() {
        true => Moment::Request(rng.usize(0..24)),
        false => Moment::After(Duration::from_millis(rng.u64(0..1800))),
    }
}

pub fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

fn network_fault(rng: &mut Rng) -> Fault {
    let fault = pick(rng, &["reset", "lose-reply", "lose-reply", "truncate", "status", "expire", "close"]);
    let code = pick(rng, &[429, 500, 503]);
    let rule = json!({"fault": fault, "code": code, "chance": 0.3, "seed": rng.u32(..), "times": 4});
    Fault::Network(rule, pick(rng, &["reset", "close", "expire"]), moment(rng))
}

/// The last strikes first. Faults that end a call take turns with those that it must survive, which use a node up.
pub fn draw(seed: u64, rng: &mut Rng) -> Vec<Fault> {
    let mut signals = [SIGKILL, pick(rng, &[SIGKILL, SIGQUIT, SIGTERM]), pick(rng, &[SIGINT, SIGHUP, SIGTERM])];
    rng.shuffle(&mut signals);
    let mut survivable = [network_fault(rng), network_fault(rng), network_fault(rng)];
    // A restart of the API server and a dead kubelet each take seconds, so not every seed has them.
    if seed.is_multiple_of(2) {
        survivable[rng.usize(1..3)] = Fault::RestartApiServer(moment(rng));
    }
    let pairs = survivable.into_iter().zip(signals);
    let mut faults: Vec<_> = pairs.flat_map(|(fault, signal)| [fault, Fault::Signal(signal, moment(rng))]).collect();
    if seed.is_multiple_of(5) {
        faults.insert(rng.usize(2..=faults.len()), Fault::KubeletNeverReturns);
    }
    faults
}

impl Roll {
    /// Also returns whether the fault is cause enough for the call to fail. One that missed is drawn again for later.
    pub(super) fn run_under(&mut self, fault: Fault, node: &str, module: Module) -> (Option<Outcome>, bool) {
        let (name, mut running, hit) = match &fault {
            Fault::Signal(signal, moment) => {
                let (mut running, hit) = self.run_to(*moment, module);
                running.signal(*signal);
                (if *signal == SIGKILL { "SIGKILL" } else { "other signals" }, running, hit)
            }
            Fault::RestartApiServer(moment) => {
                let (running, hit) = self.run_to(*moment, module);
                if hit {
                    self.cluster.call("apiserver.restart", json!({}));
                }
                ("API server restarts", running, hit)
            }
            Fault::Network(rule, watches, moment) => {
                let (running, hit) = self.run_to(*moment, module);
                self.cluster.call("proxy.fault", rule.clone());
                self.cluster.call("proxy.break_watches", json!({"fault": watches}));
                ("network faults", running, hit)
            }
            Fault::KubeletNeverReturns => {
                let before = self.restarts_of(node).len();
                self.cluster.on_restart(node, json!({"kubelet": "never"}));
                let mut running = module.with(json!({"timeout": 5})).spawn();
                wait_until("the call to end", || !running.is_running());
                self.cluster.on_restart(node, json!({}));
                (DEAD_KUBELETS, running, self.restarts_of(node).len() > before)
            }
        };
        wait_until("the call to end", || !running.is_running());
        let may_fail = !matches!(fault, Fault::Network(..));
        if hit {
            *self.struck.entry(name).or_default() += 1;
        } else {
            let fault = self.drawn_again(fault);
            self.faults.push(fault);
        }
        (running.finish_or_die(), may_fail)
    }

    fn drawn_again(&mut self, fault: Fault) -> Fault {
        match fault {
            Fault::Signal(signal, _) => Fault::Signal(signal, moment(&mut self.rng)),
            Fault::RestartApiServer(_) => Fault::RestartApiServer(moment(&mut self.rng)),
            Fault::Network(..) => network_fault(&mut self.rng),
            Fault::KubeletNeverReturns => fault,
        }
    }

    /// Starts the call, and returns at the moment, with whether the call was still running.
    fn run_to(&self, moment: Moment, module: Module) -> (Running, bool) {
        let held_back = || {
            let log = self.cluster.call("proxy.log", json!({}));
            items(&log).iter().filter(|request| request["fault"] == "stall").count()
        };
        let held_before = held_back();
        if let Moment::Request(number) = moment {
            self.cluster.call("proxy.fault", json!({"fault": "stall", "skip": number, "times": 1, "seconds": 0.3}));
        }
        let (mut running, started) = (module.spawn(), Instant::now());
        wait_until("the moment", || {
            !running.is_running()
                || match moment {
                    Moment::Request(_) => held_back() > held_before,
                    Moment::After(delay) => started.elapsed() >= delay,
                }
        });
        let hit = running.is_running();
        (running, hit)
    }
}
