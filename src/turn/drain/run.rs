//! The drain of one node: follows its pods, and asks each to leave when the pace allows.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;
use std::time::{Duration, Instant};

use futures::future::LocalBoxFuture;
use noderoll_core::drain::{
    Ahead, Containers, DrainOptions, EvictionRefusal, Goal, Leaving, Pace, PodAction, Preemption, RemovalMethod, Rules,
    SurgeMode, order, pace,
};
use noderoll_core::findings::{Blocker, DrainReport, Ignored, Obstacle, PodNote};
use noderoll_core::model::{ApiError, Node, Path, Pod};
use noderoll_core::order::Order;
use noderoll_core::text;
use tokio::task::JoinSet;

use super::late::{Late, LatePods};
use super::{Availability, ClusterSource, RuleInputs, volumes};
use crate::failure::{Code, Failure, Outcome};
use crate::kube::client::{Api, Watch};
use crate::progress::Progress;

/// Asked just before evictions are sent. An error ends the drain.
pub type Permission<'a> = &'a dyn Fn() -> LocalBoxFuture<'a, Outcome<()>>;

/// What ties a drain to the roll around it.
#[derive(Clone, Copy, Default)]
pub struct Guards<'a> {
    pub permission: Option<Permission<'a>>,
    /// Gives the nodes whose drains began before this one, and still run.
    pub drains_ahead: Option<&'a dyn Fn() -> Outcome<BTreeSet<String>>>,
}

pub struct Answer {
    pub pod: Rc<Pod>,
    pub sent: Instant,
    pub result: Result<(), ApiError>,
}

pub struct Drain<'a> {
    pub progress: &'a Progress,
    pub report: &'a RefCell<DrainReport>,
    pub api: &'a Api,
    pub options: &'a DrainOptions,
    pub name: &'a str,
    pods: Watch<Pod>,
    node: Watch<Node>,
    pub goal: Goal,
    pub inputs: RuleInputs<'a>,
    pub availability: Availability<'a>,
    pub leaving: BTreeMap<Box<str>, Leaving>,
    /// Every pod that was to leave, by `namespace/name`.
    taken: HashMap<String, Rc<Pod>>,
    /// The UIDs of the pods that were there when the cordon was confirmed.
    first: Option<BTreeSet<Box<str>>>,
    is_continued: bool,
    late: LatePods,
    pub pace: Pace,
    /// By the `namespace/name` of the pod whose replacement is expected to preempt others.
    pub preemptions: BTreeMap<String, Preemption>,
    /// Since when work has been waited for.
    waiting_since: Option<Instant>,
    has_waited_for_work: bool,
    /// How often in a row a `Permission` came too late. Each try is allowed more, so that a slow API server can pass.
    pub late_permissions: u32,
}

impl<'a> Drain<'a> {
    /// Starts the watches. It changes nothing.
    pub async fn start(
        api: &'a Api,
        progress: &'a Progress,
        report: &'a RefCell<DrainReport>,
        options: &'a DrainOptions,
        name: &'a str,
        goal: Goal,
        cluster: ClusterSource,
    ) -> Outcome<Self> {
        progress.waiting(Code::Cluster, format!("reading the pods of {name}"));
        let drain = Self {
            progress,
            report,
            api,
            options,
            name,
            pods: Watch::start(api, Path::pods_on(name)),
            node: Watch::start(api, Path::nodes().only(name)),
            goal,
            inputs: RuleInputs::start(api, progress, options, goal.permissions()),
            availability: Availability::new(api, progress, options, name, cluster, goal.permissions()),
            leaving: BTreeMap::new(),
            taken: HashMap::new(),
            first: None,
            is_continued: false,
            late: LatePods::default(),
            pace: Pace::default(),
            preemptions: BTreeMap::new(),
            waiting_since: None,
            has_waited_for_work: false,
            late_permissions: 0,
        };
        drain.node.take_history();
        api.loaded().await?;
        Ok(drain)
    }

    pub fn pods(&self) -> Vec<Rc<Pod>> {
        self.pods.all()
    }

    pub fn list_pods_at_next_catch_up(&self) {
        self.pods.list_at_next_catch_up();
    }

    /// For a node that can be drained after all, or no longer.
    pub fn set_goal(&mut self, goal: Goal) {
        if std::mem::replace(&mut self.goal, goal) != goal {
            self.inputs.forget_pods();
            self.first.take_if(|_| !self.is_continued);
        }
    }

    /// For a node that was drained before: the pods that tolerate the cordon came back then, and would again.
    pub fn continue_earlier(&mut self) {
        self.is_continued = true;
        self.first =
            Some(self.pods.all().iter().filter(|pod| !pod.tolerates_cordon()).map(|pod| pod.uid.clone()).collect());
    }

    /// Whether no pod is left to move, as far as the watches show.
    pub async fn is_complete(&mut self) -> Outcome<bool> {
        Ok(self.follow_pods().await?.is_empty() && self.leaving.is_empty())
    }

    /// Fails on every blocker that can be known beforehand. It changes nothing. `batch` are the nodes that go together.
    pub async fn examine(&mut self, batch: &[String], reboots: bool) -> Outcome<()> {
        if self.options.wait_for_volume_detach && self.goal.evicts() {
            volumes::check_access(self.api).await?;
        }
        let pods = self.pods.all();
        let blockers = match self.goal.containers() {
            Containers::MustStop => {
                self.availability.foresee(&mut self.inputs, Some(self.goal), &pods, batch, reboots).await?
            }
            // No fate stops such a turn, so the survey can wait until the cordon is set.
            Containers::KeepRunning => {
                self.inputs.refresh(&pods).await?;
                let rules = self.inputs.rules(self.goal);
                let blocked = |pod| match rules.action_without_fate(pod) {
                    Some(PodAction::Blocked(blockers)) => blockers,
                    _ => Vec::new(),
                };
                pods.iter().flat_map(blocked).collect()
            }
        };
        if blockers.is_empty() {
            return Ok(());
        }
        self.report.borrow_mut().blockers = blockers;
        Err(self.blocked())
    }

    pub fn blocked(&self) -> Failure {
        Code::Blocked.because(format!("{} cannot be drained.", self.name))
    }

    /// The node must be cordoned. It may be run again, for pods that have come since.
    pub async fn run(&mut self, guards: Guards<'_>) -> Outcome<()> {
        if self.options.dry_run {
            return self.rehearse().await;
        }
        self.empty_in_time(guards).await?;
        self.note_preempted().await?;
        self.confirm_losses().await?;
        if self.options.wait_for_volume_detach && self.goal.evicts() {
            volumes::wait_for_detach(self.progress, self.report, self.api, self.name).await?;
        }
        Ok(())
    }

    /// Corrects the report by how the Jobs fared. A loss that nobody accepted stops the roll.
    async fn confirm_losses(&mut self) -> Outcome<()> {
        let expected = self.report.borrow().at_risk.lost_work.clone();
        let with_pod = |note: &PodNote| Some((self.taken.get(&note.id())?.clone(), note.clone()));
        let started_again = self.report.borrow().started_again().filter_map(with_pod).collect();
        let jobs = &self.inputs.jobs;
        let (confirmed, failed) = tokio::try_join!(jobs.confirm(expected), jobs.failed_after_all(started_again))?;

        let unaccepted = failed.iter().filter(|lost| !self.options.force.covers(&lost.pod));
        let unaccepted = text::few(unaccepted.map(|lost| &lost.note.workload), 3);
        let costs = &mut self.report.borrow_mut().at_risk;
        costs.started_again.retain(|note| failed.iter().all(|lost| lost.pod.id() != note.id()));
        costs.lost_work = [confirmed, failed].concat();
        if unaccepted.is_empty() {
            return Ok(());
        }
        let why = format!("{unaccepted} had tries left, but failed when the drain of {} evicted its pod.", self.name);
        Err(Code::Blocked.because(why))
    }

    async fn empty_in_time(&mut self, guards: Guards<'_>) -> Outcome<()> {
        let Some(limit) = self.options.time_limit else { return self.empty(guards).await };
        let (progress, name, seconds) = (self.progress, self.name, text::seconds(limit));
        tokio::select! {
            emptied = self.empty(guards) => emptied,
            () = progress.deadline(limit) => {
                Err(Code::Blocked.because(format!("The drain of {name} took longer than its --timeout of {seconds} s.")))
            }
        }
    }

    async fn empty(&mut self, Guards { permission, drains_ahead }: Guards<'_>) -> Outcome<()> {
        self.api.loaded().await?;
        let (mut ahead, mut answers) = (drains_ahead.map(|ask| ask()).transpose()?, JoinSet::new());
        // From here on the watches show the cordon, and every pod that came before it.
        self.api.catch_up_since(Instant::now()).await?;
        let (mut recoveries, mut confirmed) = (self.api.recoveries(), false);
        loop {
            self.api.loaded().await?;
            let began = Instant::now();
            let Some(node) = self.cordoned_node().await? else { continue };
            while let Some(Ok(answer)) = answers.try_join_next() {
                self.note_answer(answer)?;
            }
            let still_ahead = drains_ahead.map(|ask| ask()).transpose()?;
            if std::mem::replace(&mut ahead, still_ahead) != ahead {
                // The pods of the drain that has ended no longer count as gone, so the watch must show them gone.
                self.api.catch_up_since(Instant::now()).await?;
            }
            let lasting = self.follow_pods().await?;
            if self.note_wait_for_work() {
                continue;
            }
            // A turn that cannot end in a restart disturbs no further pod. A plain drain gives each its try, as kubectl does.
            if self.goal != Goal::Drained && !lasting.is_empty() {
                self.report.borrow_mut().blockers = lasting;
                return Err(self.blocked());
            }
            let mut ending = self.watch_surges().await?;
            ending.extend(self.hold_back(&ahead).await?);
            if ending.is_empty() && self.start_surges(permission).await? {
                ending = self.hold_back(&ahead).await?;
            }
            if !ending.is_empty() {
                self.report.borrow_mut().blockers = ending;
                let why = format!("The drain of {} has ended, so that its other pods keep running.", self.name);
                return Err(Code::Blocked.because(why));
            }
            if self.finds_new_victims(&ahead).await? {
                continue;
            }
            let outage_ended = std::mem::replace(&mut recoveries, self.api.recoveries()) != recoveries;
            self.ask(&mut answers, outage_ended, permission).await?;

            // What only a person can clear ends the drain, once every other pod has had its try.
            let needs_a_person = !lasting.is_empty()
                || self
                    .leaving
                    .values()
                    .any(|leaving| matches!(leaving.refusal, Some(EvictionRefusal::OverlappingBudgets)));
            self.publish(&node, lasting);
            if needs_a_person && self.leaving.values().all(|leaving| !leaving.in_flight || leaving.tries > 1) {
                return Err(self.blocked());
            }
            let is_empty = self.leaving.is_empty() && answers.is_empty();
            match (is_empty, std::mem::replace(&mut confirmed, is_empty)) {
                (true, true) => return Ok(()),
                (true, false) => self.api.catch_up().await?,
                (false, _) => tokio::select! {
                    Some(Ok(answer)) = answers.join_next() => self.note_answer(answer)?,
                    () = self.api.next_look(began, pace::TURN) => {}
                },
            }
        }
    }

    /// None while a slow watch does not show the cordon yet, or a roll is putting it back.
    async fn cordoned_node(&self) -> Outcome<Option<Rc<Node>>> {
        let node = self.node()?;
        if node.is_cordoned() {
            return Ok(Some(node));
        }
        if self.goal != Goal::Drained {
            let activity = format!("draining: waiting for the cordon of {}", self.name);
            self.progress.waiting(Code::Blocked, activity);
            self.api.next_change(pace::TURN).await;
            return Ok(None);
        }
        if self.api.get::<Node>(Path::nodes().join(self.name)).await?.is_some_and(|node| node.is_cordoned()) {
            self.api.next_change(pace::TURN).await;
            return Ok(None);
        }
        Err(Code::Blocked.because(format!("Someone lifted the cordon of {} during its drain.", self.name)))
    }

    /// True when the first wait for work has just ended. The rest of the turn then gets its time back, so that no
    /// restart begins at the deadline, and the pods are surveyed anew, since the cluster has changed meanwhile.
    fn note_wait_for_work(&mut self) -> bool {
        if self.leaving.values().any(|leaving| leaving.removal == RemovalMethod::Wait) {
            self.waiting_since.get_or_insert_with(Instant::now);
            return false;
        }
        let waited = self.waiting_since.take().map_or(Duration::ZERO, |since| since.elapsed());
        if waited.is_zero() || std::mem::replace(&mut self.has_waited_for_work, true) {
            return false;
        }
        self.progress.extend_deadline(waited);
        self.inputs.forget_pods();
        self.inputs.jobs.forget();
        true
    }

    pub fn node(&self) -> Outcome<Rc<Node>> {
        self.node
            .single()
            .ok_or_else(|| Code::NoSuchNode.because(format!("The Node {} was deleted during its drain.", self.name)))
    }

    /// Brings `leaving` in line with the pods on the node. Returns the blockers that waiting will not clear.
    pub async fn follow_pods(&mut self) -> Outcome<Vec<Blocker>> {
        // Pods that came while the cordon was lifted have not come past it, however often that happens.
        if self.node.take_history().iter().any(|node| !node.is_cordoned()) {
            self.late = LatePods::default();
        }
        let mut pods = self.pods.all();
        pods.order_by(|a, b| (&a.namespace, &a.name).cmp(&(&b.namespace, &b.name)));
        self.availability.survey(&mut self.inputs, self.goal, &pods).await?;
        let rules = self.inputs.rules(self.goal);
        let first = self.first.get_or_insert_with(|| pods.iter().map(|pod| pod.uid.clone()).collect());
        let mut known = std::mem::take(&mut self.leaving);
        let (mut lasting, mut passed_over, mut stayed) = (Vec::new(), BTreeSet::new(), Vec::new());
        for pod in &pods {
            let earlier = known.remove(&pod.uid);
            let (mut action, mut pause) = (rules.action(pod), None);
            let is_late = !first.contains(&pod.uid) && earlier.is_none();
            if is_late && !matches!(action, PodAction::Stay(_) | PodAction::PassOver(_) | PodAction::Wait) {
                match self.late.judge(self.api, self.progress, pod, &self.taken, first).await? {
                    Late::Usual => {}
                    Late::After(time) => pause = Some(time),
                    Late::Instead(other) => action = other,
                }
            }
            let removal = match action {
                _ if let Some(it) = earlier.as_ref().filter(|it| it.is_under_way() && !rules.is_overdue(pod)) => {
                    it.removal
                }
                PodAction::Evict => RemovalMethod::Evict,
                PodAction::Surge => RemovalMethod::Surge,
                PodAction::Finish => RemovalMethod::Finish,
                PodAction::Wait => RemovalMethod::Wait,
                PodAction::Stay(note) => {
                    stayed.push(note);
                    continue;
                }
                PodAction::PassOver(reason) => {
                    passed_over.insert(Ignored::pod(pod, reason));
                    continue;
                }
                PodAction::Blocked(blockers) => {
                    lasting.extend(blockers);
                    continue;
                }
            };
            let is_noted = self.taken.get(&pod.id()).is_some_and(|it| it.uid == pod.uid);
            if removal.moves() && !is_noted {
                note_departure(pod, &rules, self.progress, self.report);
            }
            if removal != RemovalMethod::Wait {
                self.taken.insert(pod.id(), pod.clone());
            }
            let mut leaving = earlier.unwrap_or_else(|| Leaving::new(pod.clone(), removal, 0, Instant::now()));
            if let Some(pause) = pause {
                (leaving.came_back, leaving.due) = (true, Instant::now() + pause);
            }
            (leaving.pod, leaving.removal, leaving.budgets) = (pod.clone(), removal, rules.budgets_of(pod));
            leaving.work = (removal == RemovalMethod::Wait).then(|| rules.note_of_wait(pod));
            leaving.has_no_place = rules.around(pod).no_place.is_some();
            self.leaving.insert(pod.uid.clone(), leaving);
        }
        order::sort_into_waves(self.leaving.values_mut(), &rules);
        let mut report = self.report.borrow_mut();
        (report.passed_over, report.stayed) = (passed_over, stayed);
        // A webhook or a rollout moved these at our request, or the answer to their eviction was lost.
        let moved = |gone: &&Leaving| matches!(gone.removal, RemovalMethod::Surging(_)) || gone.perhaps_accepted;
        for gone in known.values().filter(moved) {
            self.progress.changed_if(report.evicted.insert(gone.pod.id()));
        }
        Ok(lasting)
    }

    pub fn current_wave(&self) -> usize {
        self.leaving.values().map(|leaving| leaving.wave).min().unwrap_or(0)
    }

    /// Returns the blockers that end the drain.
    async fn hold_back(&mut self, ahead: &Ahead) -> Outcome<Vec<Blocker>> {
        let stage = (self.current_wave(), self.goal.containers(), ahead);
        self.availability.apply(&mut self.leaving, &mut self.inputs, &self.pods.all(), stage).await
    }

    fn publish(&self, node: &Node, mut blockers: Vec<Blocker>) {
        let (wave, now) = (self.current_wave(), self.api.now().into());
        let waits_for_work = wave == 0 && !self.leaving.is_empty();
        let in_the_way = self.leaving.values().filter(|leaving| !waits_for_work || leaving.wave == 0);
        blockers.extend(in_the_way.map(|leaving| leaving.blocker(node, wave, now, Instant::now())));
        let telling = blockers
            .iter()
            .filter(|blocker| !matches!(blocker.reason, Obstacle::EvictionFailed | Obstacle::EarlierWave));
        let why = match telling.min_by_key(|blocker| (blocker.reason, blocker.order())) {
            Some(blocker) if blocker.reason == Obstacle::Terminating => format!(", {} is stopping", blocker.id()),
            Some(Blocker { budget: Some(budget), .. }) => format!(", budget {} allows {}", budget.id(), budget.room()),
            Some(blocker) => format!(", {} is held ({:?})", blocker.id(), blocker.reason),
            None => String::new(),
        };
        let activity = match waits_for_work {
            true => format!("draining: waiting for {} to end", text::few(blockers.iter().map(Blocker::id), 3)),
            false => format!("draining: {} of {} left{why}", self.leaving.len(), text::count(self.taken.len(), "pod")),
        };
        self.progress.waiting(Code::Blocked, activity);
        self.report.borrow_mut().blockers = blockers;
    }
}

/// For a pod that is first found to have to leave.
fn note_departure(pod: &Rc<Pod>, rules: &Rules<'_>, progress: &Progress, report: &RefCell<DrainReport>) {
    let around = rules.around(pod);
    rules.add_costs(pod, &around.workload, &mut report.borrow_mut().at_risk);
    if let (Some(Err(why)), SurgeMode::Always) = (&around.surge, rules.options.surge) {
        progress.warn(format!("{} is evicted instead of surged: {why}.", pod.id()));
    }
}
