//! What a turn does with one pod: move, stay, surge, wait or stop. Pure.
//!
//! The plan, the drain and the last check before the restart all ask `fate`. docs/reference/pods.md shows it as a table.

use crate::findings::Reason;

/// What the turn does to the containers that are still on the node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Containers {
    /// A restart of RKE2, k3s or a kubelet leaves them running, so a pod that an eviction would hurt can stay.
    KeepRunning,
    /// A reboot, for one, stops them, so the node must be empty.
    MustStop,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fate {
    /// It is evicted when its workload's floor allows, and nothing is lost.
    Move,
    Stay(Reason),
    /// Its Deployment starts the new pod first.
    Surge,
    /// The turn waits for it to end.
    Wait,
    /// It is evicted at a cost that cannot be avoided, and that the plan names.
    Evict(Reason),
    /// The turn does not begin.
    Stop(Vec<Reason>),
}

/// All that decides a pod's fate, with the user's options applied. The default is a replica that can move freely.
#[derive(Clone, Copy, Debug, Default)]
pub struct Facts {
    /// It has an emptyDir that `delete_emptydir_data` does not cover.
    pub has_data: bool,
    pub is_unmanaged: bool,
    pub work: WorkKind,
    /// `force` covers it.
    pub is_forced: bool,
    pub is_only_replica: bool,
    /// A surge is both wanted and safe.
    pub can_surge: bool,
    pub place: Place,
    pub budget_never_opens: bool,
    /// It is the only pod behind a webhook that must admit its replacement.
    pub locks_webhook: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum WorkKind {
    #[default]
    None,
    /// A Job's pod, with tries left.
    Retried,
    /// It ends by itself, and nobody would start it again.
    NotRetried,
    /// A service that asks not to be disturbed. Only its owner can end it.
    Protected,
}

/// Where its replacement would go.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Place {
    #[default]
    Found,
    Nowhere,
    /// It would take the place of pods of lower priority.
    Preempts,
    /// The same, and one of those would lose data or work without consent.
    PreemptsWithLoss,
}

pub fn fate(pod: &Facts, containers: Containers) -> Fate {
    match containers {
        Containers::KeepRunning => while_containers_run(pod),
        Containers::MustStop => to_empty_the_node(pod),
    }
}

fn while_containers_run(pod: &Facts) -> Fate {
    match pod.work {
        WorkKind::NotRetried | WorkKind::Protected if !pod.is_forced => Fate::Stay(Reason::Work),
        WorkKind::Retried if !pod.is_forced => Fate::Stay(Reason::Job),
        _ if pod.has_data => Fate::Stay(Reason::EmptyDirData),
        _ if pod.is_unmanaged && !pod.is_forced => Fate::Stay(Reason::Unmanaged),
        _ if pod.can_surge => Fate::Surge,
        _ if pod.is_only_replica => Fate::Stay(Reason::OnlyReplica),
        _ if pod.locks_webhook => Fate::Stay(Reason::Webhook),
        _ if pod.budget_never_opens => Fate::Stay(Reason::Budget),
        _ => match pod.place {
            Place::Found => Fate::Move,
            Place::Nowhere => Fate::Stay(Reason::NoPlace),
            Place::Preempts | Place::PreemptsWithLoss => Fate::Stay(Reason::Preempts),
        },
    }
}

fn to_empty_the_node(pod: &Facts) -> Fate {
    // Once work has ended, its emptyDir holds nothing of worth and it needs no replacement.
    if pod.work == WorkKind::NotRetried && !pod.is_forced {
        return Fate::Wait;
    }
    // A surge needs no eviction, and only goes where there is room.
    let obstacles = [
        (pod.has_data, Reason::EmptyDirData),
        (pod.is_unmanaged && !pod.is_forced, Reason::Unmanaged),
        (pod.budget_never_opens && !pod.can_surge, Reason::Budget),
        (pod.locks_webhook && !pod.can_surge, Reason::Webhook),
        (pod.place == Place::PreemptsWithLoss && !pod.can_surge, Reason::Preempts),
    ];
    let obstacles: Vec<_> = obstacles.into_iter().filter_map(|(holds, reason)| holds.then_some(reason)).collect();
    match pod.work {
        _ if !obstacles.is_empty() => Fate::Stop(obstacles),
        WorkKind::Protected if !pod.is_forced => Fate::Wait,
        _ if pod.can_surge => Fate::Surge,
        WorkKind::Retried => Fate::Evict(Reason::Job),
        _ if pod.is_only_replica => Fate::Evict(Reason::OnlyReplica),
        _ => match pod.place {
            Place::Found => Fate::Move,
            Place::Nowhere => Fate::Evict(Reason::NoPlace),
            Place::Preempts | Place::PreemptsWithLoss => Fate::Evict(Reason::Preempts),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::Fate::{Evict, Move, Stay, Surge, Wait};
    use super::*;

    fn stop(reason: Reason) -> Fate {
        Fate::Stop(vec![reason])
    }

    #[test]
    #[rustfmt::skip]
    fn each_pod_gets_the_answer_of_the_manuals_table() {
        let pod = Facts::default();
        let bare = Facts { is_unmanaged: true, ..pod };
        let last_try = Facts { work: WorkKind::NotRetried, ..pod };
        let protected = Facts { work: WorkKind::Protected, ..pod };
        let job = Facts { work: WorkKind::Retried, ..pod };
        let only = Facts { is_only_replica: true, ..pod };
        let shut_in = Facts { budget_never_opens: true, ..pod };
        let webhook = Facts { locks_webhook: true, ..only };
        let forced = |pod| Facts { is_forced: true, ..pod };
        let surging = |pod| Facts { can_surge: true, ..pod };
        let with_data = |pod| Facts { has_data: true, ..pod };
        let going = |place| Facts { place, ..pod };

        for (the_pod, facts, containers_keep_running, the_node_must_be_empty) in [
            ("can move within its floor",       pod,                      Move,                       Move),
            ("has an emptyDir with data",       with_data(pod),           Stay(Reason::EmptyDirData), stop(Reason::EmptyDirData)),
            ("has no controller",               bare,                     Stay(Reason::Unmanaged),    stop(Reason::Unmanaged)),
            ("  and force covers it",           forced(bare),             Move,                       Move),
            ("is work that nobody will retry",  last_try,                 Stay(Reason::Work),         Wait),
            ("  with an emptyDir",              with_data(last_try),      Stay(Reason::Work),         Wait),
            ("  and force covers it",           forced(last_try),         Move,                       Move),
            ("  but not its emptyDir",          forced(with_data(last_try)), Stay(Reason::EmptyDirData), stop(Reason::EmptyDirData)),
            ("asks not to be disturbed",        protected,                Stay(Reason::Work),         Wait),
            ("  with an emptyDir",              with_data(protected),     Stay(Reason::Work),         stop(Reason::EmptyDirData)),
            ("  and force covers it",           forced(protected),        Move,                       Move),
            ("is a Job's, with tries left",     job,                      Stay(Reason::Job),          Evict(Reason::Job)),
            ("is a workload's only replica",    only,                     Stay(Reason::OnlyReplica),  Evict(Reason::OnlyReplica)),
            ("  which force does not change",   forced(only),             Stay(Reason::OnlyReplica),  Evict(Reason::OnlyReplica)),
            ("  and can be surged",             surging(only),            Surge,                      Surge),
            ("  but has an emptyDir with data", surging(with_data(only)), Stay(Reason::EmptyDirData), stop(Reason::EmptyDirData)),
            ("has nowhere else to go",          going(Place::Nowhere),    Stay(Reason::NoPlace),      Evict(Reason::NoPlace)),
            ("would preempt others",            going(Place::Preempts),   Stay(Reason::Preempts),     Evict(Reason::Preempts)),
            ("  that would lose data or work",  going(Place::PreemptsWithLoss), Stay(Reason::Preempts), stop(Reason::Preempts)),
            ("has a budget that never opens",   shut_in,                  Stay(Reason::Budget),       stop(Reason::Budget)),
            ("  and can be surged",             surging(shut_in),         Surge,                      Surge),
            ("must admit its own replacement",  webhook,                  Stay(Reason::OnlyReplica),  stop(Reason::Webhook)),
            ("  and can be surged",             surging(webhook),         Surge,                      Surge),
        ] {
            assert_eq!(fate(&facts, Containers::KeepRunning), containers_keep_running, "{the_pod}: {facts:?}");
            assert_eq!(fate(&facts, Containers::MustStop), the_node_must_be_empty, "{the_pod}: {facts:?}");
        }
    }

    #[test]
    fn one_plan_names_all_that_stops_a_pod() {
        let facts = Facts { has_data: true, is_unmanaged: true, ..Facts::default() };
        assert_eq!(fate(&facts, Containers::MustStop), Fate::Stop(vec![Reason::EmptyDirData, Reason::Unmanaged]));
    }
}
