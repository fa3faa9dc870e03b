//! What outlives a state: the connection, the report, and the notes for the clean-up.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

use noderoll_core::admission::Admission;
use noderoll_core::claim::{Caller, Run, Scope};
use noderoll_core::model::{Node, NodeState};
use tokio::sync::{OnceCell, SetOnce};

use super::{Cleanup, Published};
use crate::failure::{Code, Failure, Outcome};
use crate::host;
use crate::kube::client::{Api, Connection, Watch};
use crate::kube::health::{Monitor, Shortcuts};
use crate::kube::nodes::{self, NodeWriter, Rivals};
use crate::options::RollOptions;
use crate::progress::Progress;
use crate::report::Report;
use crate::store::Store;
use crate::store::saved_pods::SavedPods;

pub struct Context {
    pub check_mode: bool,
    pub timeout: Option<Duration>,
    pub report: Report,
    pub cleanup: RefCell<Cleanup>,
    /// Set from the background, to end the call.
    pub claim_lost: Rc<SetOnce<Failure>>,
    /// A restart is under way. Cut short by a dropped session, its command could leave the service stopped.
    pub outlives_session: Cell<bool>,
    /// The nodes that were seen with a roll's cordon, or with its label for load balancers.
    pub roll_cordons: RefCell<BTreeSet<String>>,
    /// Stand-ins for the servers that have no Node.
    pub agentless: RefCell<Vec<Rc<Node>>>,
    pub rivals: Rivals,
    pub published: std::cell::OnceCell<Published>,
    connection: Connection,
    api: OnceCell<Api>,
}

/// A call that works on one node's turn.
#[derive(Clone, Copy)]
pub struct Turn<'a> {
    pub cx: &'a Context,
    pub api: &'a Api,
    pub node: &'a Node,
    pub options: &'a RollOptions,
    /// The option, and the node itself where its host says that it is a server.
    pub servers: &'a [String],
}

pub fn caller<'a>(api: &Api, run: &'a Run, scope: &'a Scope) -> Caller<'a> {
    Caller { run, scope, now: api.now().into(), has_ended: &host::has_ended }
}

pub fn admission<'a>(api: &Api, options: &'a RollOptions, nodes: &'a [NodeState]) -> Admission<'a> {
    let caller = caller(api, &options.run, &options.scope);
    Admission { caller, nodes, limit: options.limit, rehearsed: &options.rehearsed }
}

impl Context {
    pub fn new(connection: Connection, timeout: Option<Duration>, check_mode: bool) -> Self {
        Self {
            check_mode,
            timeout,
            report: Report::default(),
            cleanup: RefCell::default(),
            claim_lost: Rc::default(),
            outlives_session: Cell::new(false),
            roll_cordons: RefCell::default(),
            agentless: RefCell::default(),
            rivals: Rivals::default(),
            published: std::cell::OnceCell::new(),
            connection,
            api: OnceCell::new(),
        }
    }

    pub fn progress(&self) -> &Progress {
        &self.report.progress
    }

    pub async fn connect(&self) -> Outcome<&Api> {
        let connect = async || {
            self.progress().waiting_silently(Code::Cluster, "waiting for the kubeconfig's exec plugin");
            let api = Api::connect(self.connection.clone()).await?;
            self.progress().waiting(Code::Cluster, "waiting for the API server");
            Ok(api)
        };
        self.api.get_or_try_init(connect).await
    }

    pub fn connected(&self) -> Option<&Api> {
        self.api.get()
    }

    /// The Node that the call is about.
    pub async fn find_node(&self, name: &str) -> Outcome<(&Api, Rc<Node>)> {
        let api = self.connect().await?;
        let agentless = self.agentless.borrow().iter().find(|node| node.name == name).cloned();
        let node = match agentless {
            Some(node) => node,
            None => nodes::find(api, name).await?,
        };
        let mut report = self.report.node.borrow_mut();
        report.name = Some(node.name.clone());
        report.is_agentless = node.agentless.is_some();
        report.cordoned = Some((node.is_cordoned(), node.is_cordoned()));
        self.cleanup.borrow_mut().node = Some(node.clone());
        self.note_roll_cordons(std::slice::from_ref(&node));
        Ok((api, node))
    }

    pub fn with_agentless(&self, nodes: &[Rc<Node>]) -> Vec<Rc<Node>> {
        [nodes, &self.agentless.borrow()].concat()
    }

    pub fn note_roll_cordons(&self, nodes: &[Rc<Node>]) {
        let cordoned = nodes.iter().filter(|node| node.roll_holder().is_some() || node.is_excluded_by_roll());
        self.roll_cordons.borrow_mut().extend(cordoned.map(|node| node.name.clone()));
    }

    /// For the diff.
    pub fn note_cordon(&self, cordoned: bool) {
        if let Some((_, now)) = &mut self.report.node.borrow_mut().cordoned {
            *now = cordoned;
        }
    }

    pub fn store(&self, api: &Api) -> Store {
        Store::new(api, self.check_mode)
    }

    pub fn nodes<'a>(&'a self, api: &'a Api) -> NodeWriter<'a> {
        NodeWriter { api, progress: self.progress(), dry_run: self.check_mode }
    }
}

impl<'a> Turn<'a> {
    pub fn new(cx: &'a Context, api: &'a Api, node: &'a Node, options: &'a RollOptions) -> Self {
        cx.published.get_or_init(|| Published::of(&node.name, options));
        Self { cx, api, node, options, servers: &options.servers }
    }

    pub fn name(self) -> &'a str {
        &self.node.name
    }

    pub fn progress(self) -> &'a Progress {
        self.cx.progress()
    }

    pub fn caller(self) -> Caller<'a> {
        caller(self.api, &self.options.run, &self.options.scope)
    }

    pub fn store(self) -> Store {
        self.cx.store(self.api)
    }

    /// Watches the whole cluster, from where the roll's last call has saved its pods.
    pub async fn monitor(self, nodes: Option<Watch<Node>>) -> Outcome<(Monitor, SavedPods)> {
        let saved = SavedPods::new(self.api, self.cx.check_mode, &self.options.run);
        let shortcuts = Shortcuts { pods: Some(Box::pin(saved.clone().resume())), nodes };
        let monitor = Monitor::start_by(self.api, &self.options.health.gates, "", shortcuts).await?;
        self.cx.rivals.follow(&monitor.cluster.pod_changes);
        Ok((monitor, saved))
    }

    pub fn nodes(self) -> NodeWriter<'a> {
        self.cx.nodes(self.api)
    }
}
