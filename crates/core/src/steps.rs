//! The order of a node's turn. `rolled`, the role and the model check all follow `next_step`, and nothing else has it.

use serde::{Deserialize, Serialize};

/// One call of the module, or one of the user's task files. A call is named after the state that it leads to.
#[derive(Clone, Copy, Debug, Deserialize, Hash, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    /// Asks whether the turn may start: a pause, the window or a server that is behind may defer it.
    Begun,
    Snapshotted,
    BeforeDrainTasks,
    /// Checks, claims, cordons and drains.
    Prepared,
    BeforeRestartTasks,
    /// Asks the host whether it needs a reboot.
    Inspected,
    /// The last check, where the one that ends `Prepared` is too old by now.
    Confirmed,
    Restarted,
    /// Waits until the unit is active again, where `Restarted` has only sent the restart.
    Started,
    /// Waits until the host is up again after a reboot.
    Booted,
    Proved,
    VerifyTasks,
    Restored,
    AfterRestartTasks,
    Finished,
    /// Asks the host how far a turn has got that did not finish.
    RollbackBegun,
    /// Notes in the claim that its restart no longer counts.
    Withdrawn,
    RollbackTasks,
    /// Puts the node back in service, without noting it as finished.
    RolledBack,
}

pub const ORDER: [Step; 15] = [
    Step::Begun,
    Step::Snapshotted,
    Step::BeforeDrainTasks,
    Step::Prepared,
    Step::BeforeRestartTasks,
    Step::Inspected,
    Step::Confirmed,
    Step::Restarted,
    Step::Started,
    Step::Booted,
    Step::Proved,
    Step::VerifyTasks,
    Step::Restored,
    Step::AfterRestartTasks,
    Step::Finished,
];

/// The way back from a turn that did not finish, where the user has given `rollback_tasks`.
pub const ROLLBACK: [Step; 8] = [
    Step::RollbackBegun,
    Step::Withdrawn,
    Step::RollbackTasks,
    Step::Inspected,
    Step::Confirmed,
    Step::Restarted,
    Step::Booted,
    Step::RolledBack,
];

/// How far a turn has got. `rollback_tasks` are told this.
#[derive(Clone, Copy, Debug, Default, Deserialize, Hash, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Reached {
    #[default]
    Begun,
    Drained,
    Restarted,
    InService,
}

impl Reached {
    /// Whether the node is left cordoned there, so that a rollback has to bring it back.
    pub fn is_out(self) -> bool {
        matches!(self, Self::Drained | Self::Restarted)
    }
}

/// Where a step runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Place {
    Node,
    /// Any host that has credentials.
    Api,
    Etcd,
    /// It is a task file, which Ansible runs.
    Tasks,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Hash, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Method {
    #[default]
    Service,
    Reboot,
    /// A reboot where the host needs one, and else a restart of the service.
    Auto,
}

/// What is known of a turn before it begins. The default is that of `state: rolled`.
#[derive(Clone, Debug, Default, Deserialize, Hash, PartialEq, Eq, Serialize)]
#[serde(default)]
pub struct Route {
    pub method: Method,
    /// The task files that the user has given.
    pub tasks: Vec<Step>,
    pub takes_snapshot: bool,
    /// Other nodes go with it, and their drains are waited for before its restart.
    pub is_in_batch: bool,
    pub skips_api: bool,
}

/// What the turn's calls have found out so far.
#[derive(Clone, Copy, Debug, Default, Deserialize, Hash, PartialEq, Eq, Serialize)]
#[serde(default)]
pub struct Seen {
    /// The node is done, passed over or deferred.
    pub needs_nothing: bool,
    /// An earlier run has proved its restart.
    pub was_restarted: bool,
    /// Under `Method::Auto`, the host or an unfinished roll asks for a reboot.
    pub needs_reboot: bool,
    /// The host has refused the last restart, since that came after the end of its licence.
    pub restart_was_late: bool,
    /// The restart has been sent, and nothing has waited for the unit yet.
    pub unit_is_starting: bool,
    pub reached: Reached,
    pub is_rolling_back: bool,
    /// In a rollback: the node is a server that is down. It may have taken the API with it, and a restart can take
    /// nothing more out.
    pub server_is_down: bool,
}

/// None once the turn is over.
pub fn next_step(done: Step, route: &Route, seen: Seen) -> Option<Step> {
    if seen.needs_nothing {
        return None;
    }
    if done == Step::Restarted && seen.restart_was_late {
        return Some(Step::Confirmed);
    }
    let order: &[Step] = if seen.is_rolling_back { &ROLLBACK } else { &ORDER };
    order.iter().copied().skip_while(|step| *step != done).skip(1).find(|step| route.takes(*step, seen))
}

/// The task files that follow `done`, and then the next call. Whoever runs those files has no need to ask in between.
pub fn up_to_next_call(done: Step, route: &Route, seen: Seen) -> Vec<Step> {
    let after_tasks = |step: &Step| next_step(*step, route, seen).filter(|_| step.place() == Place::Tasks);
    std::iter::successors(next_step(done, route, seen), after_tasks).collect()
}

impl Route {
    pub fn reboots(&self, seen: Seen) -> bool {
        self.method == Method::Reboot || (self.method == Method::Auto && seen.needs_reboot)
    }

    /// Whether the turn can come to this step, unless a restart is late.
    pub fn may_take(&self, step: Step) -> bool {
        self.takes(step, Seen { needs_reboot: true, unit_is_starting: self.is_in_batch, ..Seen::default() })
    }

    /// Whether `Restarted` leaves the wait for the unit to `Started`. A call takes up one of Ansible's forks, and a late
    /// restart is sent again only when all calls have ended. Either would make a batch restart in several rounds.
    pub fn waits_apart(&self, seen: Seen) -> bool {
        self.is_in_batch && !seen.is_rolling_back
    }

    pub fn has_rollback(&self) -> bool {
        self.tasks.contains(&Step::RollbackTasks)
    }

    /// Whether a task file comes before the restart, and so may install or mend what that needs.
    pub fn has_tasks_before_restart(&self) -> bool {
        self.tasks.iter().any(|tasks| *tasks < Step::Restarted)
    }

    fn takes_in_rollback(&self, step: Step, seen: Seen) -> bool {
        let restarts = seen.reached == Reached::Restarted;
        match step {
            Step::Withdrawn => seen.reached.is_out() && !seen.server_is_down,
            Step::Confirmed => restarts && !seen.server_is_down,
            Step::Restarted => restarts,
            Step::Booted => restarts && self.reboots(seen),
            Step::RolledBack => seen.reached.is_out(),
            _ => true,
        }
    }

    fn takes(&self, step: Step, seen: Seen) -> bool {
        if seen.is_rolling_back {
            return self.takes_in_rollback(step, seen);
        }
        let (has, restarts) = (|tasks| self.tasks.contains(&tasks), !seen.was_restarted);
        let time_passes = has(Step::BeforeRestartTasks) || self.is_in_batch || self.method == Method::Auto;
        match step {
            Step::Begun | Step::Restored => true,
            Step::Snapshotted => self.takes_snapshot,
            Step::Prepared => !self.skips_api,
            Step::BeforeRestartTasks => restarts && has(step),
            Step::Inspected => restarts && self.method == Method::Auto,
            Step::Confirmed => restarts && time_passes && !self.skips_api,
            Step::Restarted => restarts,
            Step::Started => seen.unit_is_starting,
            Step::Booted => restarts && self.reboots(seen),
            Step::Proved => has(Step::VerifyTasks),
            Step::Finished => has(Step::AfterRestartTasks),
            Step::BeforeDrainTasks | Step::VerifyTasks | Step::AfterRestartTasks => has(step),
            Step::RollbackBegun | Step::Withdrawn | Step::RollbackTasks | Step::RolledBack => false,
        }
    }
}

impl Step {
    pub fn place(self) -> Place {
        match self {
            Self::Begun | Self::Inspected | Self::RollbackBegun => Place::Node,
            Self::Restarted | Self::Started | Self::Booted => Place::Node,
            Self::Prepared | Self::Confirmed | Self::Proved | Self::Restored | Self::Finished => Place::Api,
            Self::Withdrawn | Self::RolledBack => Place::Api,
            Self::Snapshotted => Place::Etcd,
            Self::BeforeDrainTasks | Self::BeforeRestartTasks | Self::VerifyTasks => Place::Tasks,
            Self::AfterRestartTasks | Self::RollbackTasks => Place::Tasks,
        }
    }

    pub fn is_part_of_restart(self) -> bool {
        matches!(self, Self::Restarted | Self::Started | Self::Booted)
    }

    /// Whether a batch waits for all its nodes before this step. No node restarts while another of them still drains,
    /// and none is waited for while another's restart has yet to be sent.
    pub fn waits_for_batch(self) -> bool {
        matches!(self, Self::BeforeRestartTasks | Self::Started)
    }
}

#[cfg(test)]
mod tests {
    use super::Step::*;
    use super::*;

    fn walk(route: &Route, seen: Seen) -> Vec<Step> {
        std::iter::successors(Some(Begun), |done| next_step(*done, route, seen)).skip(1).collect()
    }

    fn with(tasks: &[Step]) -> Route {
        Route { tasks: tasks.into(), ..Route::default() }
    }

    #[test]
    fn each_route_has_its_steps() {
        let (usual, by) = (Seen::default(), |method| Route { method, ..Route::default() });
        let all_tasks = with(&[BeforeDrainTasks, BeforeRestartTasks, VerifyTasks, AfterRestartTasks]);
        let after_the_restart = [Proved, VerifyTasks, Restored, AfterRestartTasks, Finished];
        for (route, seen, steps) in [
            (with(&[]), usual, vec![Prepared, Restarted, Restored]),
            (by(Method::Reboot), usual, vec![Prepared, Restarted, Booted, Restored]),
            (by(Method::Auto), usual, vec![Prepared, Inspected, Confirmed, Restarted, Restored]),
            (
                by(Method::Auto),
                Seen { needs_reboot: true, ..usual },
                vec![Prepared, Inspected, Confirmed, Restarted, Booted, Restored],
            ),
            (Route { is_in_batch: true, ..with(&[]) }, usual, vec![Prepared, Confirmed, Restarted, Restored]),
            (
                Route { is_in_batch: true, ..with(&[]) },
                Seen { unit_is_starting: true, ..usual },
                vec![Prepared, Confirmed, Restarted, Started, Restored],
            ),
            (
                Route { takes_snapshot: true, ..with(&[BeforeDrainTasks]) },
                usual,
                vec![Snapshotted, BeforeDrainTasks, Prepared, Restarted, Restored],
            ),
            (
                all_tasks.clone(),
                usual,
                [&[BeforeDrainTasks, Prepared, BeforeRestartTasks, Confirmed, Restarted], &after_the_restart[..]]
                    .concat(),
            ),
            (
                all_tasks.clone(),
                Seen { was_restarted: true, ..usual },
                [&[BeforeDrainTasks, Prepared], &after_the_restart[..]].concat(),
            ),
            (all_tasks, Seen { needs_nothing: true, ..usual }, vec![]),
            (
                Route { skips_api: true, ..with(&[BeforeRestartTasks]) },
                usual,
                vec![BeforeRestartTasks, Restarted, Restored],
            ),
        ] {
            let found = walk(&route, seen);
            assert_eq!(found, steps, "{route:?} {seen:?}");
            assert!(found.iter().all(|step| route.may_take(*step)), "the plan would lack a step of {route:?}");
        }
    }

    #[test]
    fn a_rollback_restarts_only_a_node_that_was_restarted_and_asks_no_api_while_a_server_is_down() {
        for (reached, server_is_down, method, steps) in [
            (Reached::Begun, false, Method::Reboot, vec![RollbackTasks, Inspected]),
            (Reached::InService, false, Method::Service, vec![RollbackTasks, Inspected]),
            (Reached::Drained, false, Method::Reboot, vec![Withdrawn, RollbackTasks, Inspected, RolledBack]),
            (
                Reached::Restarted,
                false,
                Method::Reboot,
                vec![Withdrawn, RollbackTasks, Inspected, Confirmed, Restarted, Booted, RolledBack],
            ),
            (Reached::Restarted, true, Method::Service, vec![RollbackTasks, Inspected, Restarted, RolledBack]),
        ] {
            let route = Route { method, ..with(&[VerifyTasks, RollbackTasks]) };
            let seen = Seen { is_rolling_back: true, reached, server_is_down, ..Seen::default() };
            let found = std::iter::successors(Some(RollbackBegun), |done| next_step(*done, &route, seen)).skip(1);
            assert_eq!(found.collect::<Vec<_>>(), steps, "{seen:?}");
        }
    }

    #[test]
    fn a_late_restart_goes_back_to_the_last_check_and_not_to_the_tasks_before_it() {
        let (route, late) = (with(&[BeforeRestartTasks]), Seen { restart_was_late: true, ..Seen::default() });
        assert_eq!(next_step(Restarted, &route, late), Some(Confirmed));
        assert_eq!(next_step(Confirmed, &route, late), Some(Restarted));
    }

    #[test]
    fn task_files_come_with_the_call_that_follows_them() {
        let route = Route { skips_api: true, ..with(&[BeforeDrainTasks, BeforeRestartTasks]) };
        assert_eq!(up_to_next_call(Begun, &route, Seen::default()), [BeforeDrainTasks, BeforeRestartTasks, Restarted]);
        assert_eq!(up_to_next_call(Restarted, &route, Seen::default()), [Restored]);
        assert_eq!(up_to_next_call(Restored, &route, Seen::default()), []);
    }
}
