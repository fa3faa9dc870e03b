//! Reads what the rules need to know beyond the pods themselves.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use futures::future::try_join_all;
use noderoll_core::drain::{Containers, DrainOptions, Goal, Permissions, PodAction, Rules, Site, Survey};
use noderoll_core::gather::Gather;
use noderoll_core::model::{Budget, Pod, WorkloadKind};
use noderoll_core::order::Order;
use noderoll_core::placement::Placement;
use serde::de::IgnoredAny;

use super::Jobs;
use crate::failure::Outcome;
use crate::kube::client::{Api, Watch};
use crate::progress::Progress;

pub struct RuleInputs<'a> {
    pub api: &'a Api,
    progress: &'a Progress,
    /// A plan changes them from node to node.
    pub options: &'a DrainOptions,
    budget_watch: Option<Watch<Budget>>,
    budgets: Vec<Rc<Budget>>,
    daemon_sets: BTreeMap<(String, String), bool>,
    pub jobs: Jobs<'a>,
    pub survey: Survey,
}

impl<'a> RuleInputs<'a> {
    pub fn start(api: &'a Api, progress: &'a Progress, options: &'a DrainOptions, permissions: Permissions) -> Self {
        let budget_watch = (!options.disable_eviction).then(|| match permissions {
            Permissions::Roll => Watch::start(api, Budget::path()),
            Permissions::Kubectl => Watch::start_optional(api, Budget::path()),
        });
        let jobs = Jobs::new(api, progress, permissions);
        let (budgets, daemon_sets, survey) = Default::default();
        Self { api, progress, options, budget_watch, budgets, daemon_sets, jobs, survey }
    }

    pub fn all_budgets(&self) -> Vec<Rc<Budget>> {
        self.budget_watch.iter().flat_map(Watch::all).collect()
    }

    /// Brings the DaemonSets and the budgets up to date for `pods`.
    pub async fn refresh(&mut self, pods: &[Rc<Pod>]) -> Outcome<()> {
        let running = pods.iter().filter(|pod| !pod.is_finished() && self.options.pod_selector.matches(&pod.labels));
        let owners = running.filter_map(|pod| Some((pod.namespace.to_string(), pod.owned_by("DaemonSet")?.to_owned())));
        let unknown: BTreeSet<_> = owners.filter(|key| !self.daemon_sets.contains_key(key)).gather();
        let lookups = unknown
            .iter()
            .map(|(namespace, name)| self.api.get::<IgnoredAny>(WorkloadKind::DaemonSet.path(namespace).join(name)));
        let found = try_join_all(lookups).await?;
        self.daemon_sets.extend(unknown.into_iter().zip(found.iter().map(Option::is_some)));

        self.budgets.clear();
        if let Some(watch) = self.budget_watch.as_ref().filter(|_| !self.options.disable_eviction) {
            if let Some(error) = watch.failure() {
                self.progress.warn(format!(
                    "Disruption budgets cannot be read, so a blocked drain is slower and says less: {error}"
                ));
            }
            let namespaces: BTreeSet<&str> = pods.iter().map(|pod| &*pod.namespace).gather();
            self.budgets = watch.all();
            self.budgets.retain(|budget| namespaces.contains(budget.metadata.namespace.as_str()));
            self.budgets.order_by(|a, b| a.metadata.uid.cmp(&b.metadata.uid));
        }
        Ok(())
    }

    /// As of the last `refresh` and `survey`.
    pub fn rules(&self, goal: Goal) -> Rules<'_> {
        let Self { options, daemon_sets, budgets, survey, .. } = self;
        Rules { options, goal, daemon_sets, budgets, survey, now: self.api.now().into() }
    }

    /// Makes the next survey start anew, but for the Jobs that have been read.
    pub fn forget_pods(&mut self) {
        self.survey = Survey::default();
    }

    /// Whether a turn that must empty the node would wait for one of its `pods`.
    pub async fn has_work_to_wait_for(&mut self, pods: &[Rc<Pod>], site: &Site<'_>) -> Outcome<bool> {
        let may_be_work = |pod: &&Rc<Pod>| pod.runs_to_completion || pod.do_not_disrupt.is_some();
        let pods: Vec<_> = pods.iter().filter(may_be_work).filter(|pod| self.options.moves(pod)).cloned().collect();
        if pods.is_empty() {
            return Ok(false);
        }
        let goal = Goal::InPlace(Containers::MustStop);
        self.refresh(&pods).await?;
        self.survey(goal, &pods, site, &mut Placement::default()).await?;
        Ok(pods.iter().any(|pod| matches!(self.rules(goal).action(pod), PodAction::Wait)))
    }
}
