//! `inspected`: which node this host is, and why it needs a restart.

use std::collections::BTreeMap;

use anyhow::{Context as _, anyhow};
use noderoll_core::claim::{NeedReason, Wanted};
use noderoll_core::steps::{Method, Route};
use noderoll_core::text;
use serde_json::json;

use crate::call::Context;
use crate::failure::{Code, Outcome, invalid};
use crate::host::{
    self, Identity, Manager, RestartCause, Service, certificates, config, fitness, installation, reboot, static_pods,
    updates,
};
use crate::kube::nodes::api_server;
use crate::options::{HostFacts, HostOptions, RestartOptions};
use crate::report::{Host, Success};
use crate::turn::own_node::{self, connection, is_api_ready};
use crate::turn::{Restart, read_host};

const HOST_REASONS: [NeedReason; 3] = [NeedReason::Config, NeedReason::Certificates, NeedReason::RebootRequired];

/// With `route`, it is the role that asks, for a host that it will roll that way. With `query`, it asks for
/// the updates too.
pub async fn inspected(
    cx: &Context,
    options: &RestartOptions,
    wanted: &mut Wanted,
    route: Option<&Route>,
    query: Option<&updates::Query>,
) -> Outcome<Success> {
    let (service, here) = read_host(cx, &options.host).await?;
    here.warnings().for_each(|warning| cx.progress().warn(warning));
    let obstacles = match route {
        Some(route) => obstacles(cx, options, route, (&service, &here)).await?,
        None => Vec::new(),
    };
    // A host that cannot tell whether it needs a reboot must say so now, and not once it is drained.
    wanted.only_if.extend(route.filter(|route| route.method == Method::Auto).map(|_| NeedReason::RebootRequired));
    let agentless = host::agentless::describe(&here)?;
    let mut causes = Vec::new();
    for reason in HOST_REASONS {
        causes.push((reason, judge(cx, &service, &here, reason, wanted, route.is_some()).await?));
    }
    cx.progress().waiting_silently(Code::Cluster, "asking the API server about this node");
    let (api_ready, version) = tokio::join!(is_api_ready(&here), async {
        match (&agentless, here.kubeconfig.clone()) {
            (Some(_), Some(own)) => api_server::version(connection(own)).await.map_err(|error| anyhow!(error.cause)),
            _ => running_version(&here).await,
        }
    });
    if let Some(expected) = &wanted.version {
        let found = match &version {
            Ok(running) if expected.is_met_by(running) => Ok(None),
            Ok(running) => Ok(Some(format!(
                "{} runs {running}, not {expected}.",
                if agentless.is_some() { "The API server" } else { "The kubelet" }
            ))),
            Err(error) => {
                cx.progress().warn(format!("The version of {} is not known: {}", here.name(), cause(error)));
                Err(anyhow!("{error:#}"))
            }
        };
        let installs = route.is_some_and(Route::has_tasks_before_restart) && !matches!(found, Ok(None));
        if installs && installation::is_provisioned_by_rancher(&here) {
            return Err(invalid(
                "Rancher provisions this node, and its agent would undo the upgrade. Change the version in Rancher instead.",
            ));
        }
        causes.push((NeedReason::Version, found));
    }
    let (mut reason_details, mut reasons_unknown) = (BTreeMap::new(), BTreeMap::new());
    for (reason, found) in causes {
        match found {
            Ok(detail) => reason_details.extend(detail.map(|detail| (reason, detail))),
            Err(error) => drop(reasons_unknown.insert(reason, cause(&error))),
        }
    }
    let installation = route.map(|_| installation::describe(&service, &here));
    let host = Host {
        node: here.name(),
        node_source: if here.certified_name.is_some() { "certificate" } else { "hostname" },
        static_pods: static_pods::list(&service, &here).ok(),
        service: service.manager.map(|_| service.name),
        service_manager: service.manager,
        roles: here.roles(),
        agentless,
        kubeconfig: here.kubeconfig,
        api_ready,
        apiserver_port: here.api_port,
        machine: host::this_machine(),
        version: version.ok(),
        reasons: reason_details.keys().copied().collect(),
        reason_details,
        reasons_unknown,
    };
    let (agentless, static_pods) = (json!(host.agentless), json!(host.static_pods));
    let (machine, reasons) = (host.machine.clone(), host.reasons.clone());
    let facts = HostFacts { server: here.server, agentless, static_pods, machine, reasons, obstacles };
    let mut keys = json!({"carry": facts});
    installation.into_iter().for_each(|installation| keys["installation"] = installation);
    if let Some(query) = query {
        cx.progress().waiting(Code::Invalid, "looking for updates");
        let unlisted = |error| invalid(format!("Its updates cannot be listed: {}", cause(&error)));
        let found = updates::find(query).await.map_err(unlisted)?;
        keys["updates"] = json!({"manager": found.manager, "packages": found.packages});
    }
    cx.report.for_the_role.replace(keys);
    Ok(Success::Inspected(host.into()))
}

/// Why the node might not return. It fails if the node cannot even be restarted as `route` says.
async fn obstacles(
    cx: &Context,
    options: &RestartOptions,
    route: &Route,
    (service, here): (&Service, &Identity),
) -> Outcome<Vec<String>> {
    // The user's own tasks may be what installs the program.
    let may_come = route.has_tasks_before_restart();
    let is_doubtful = match options.host.has_command {
        true => !may_come && !options.command.is_empty(),
        false => service.manager != Some(Manager::Systemd),
    };
    if route.method != Method::Reboot && is_doubtful {
        Restart::find(cx, options).await?;
    }
    Ok(if options.skip_host {
        Vec::new()
    } else {
        fitness::obstacles(service, here, route.method != Method::Service).await
    })
}

/// Those of `only_if` that this host has, and `config`, which outranks the records whatever `only_if` says. `version` is
/// left to the caller, who has the Node.
pub async fn host_reasons(cx: &Context, options: &HostOptions, wanted: &Wanted) -> Outcome<Vec<NeedReason>> {
    let is_asked = |reason: &NeedReason| wanted.only_if.contains(reason);
    let (service, here) = match read_host(cx, options).await {
        // A `restart_command` needs no root, and no service that can be read.
        Err(_) if options.has_command && !HOST_REASONS.iter().any(is_asked) => return Ok(Vec::new()),
        host => host?,
    };
    let mut reasons = Vec::new();
    for reason in HOST_REASONS.into_iter().filter(|reason| is_asked(reason) || *reason == NeedReason::Config) {
        if let Ok(Some(_)) = judge(cx, &service, &here, reason, wanted, true).await? {
            reasons.push(reason);
        }
    }
    Ok(reasons)
}

/// Fails if `only_if` has the reason and the host cannot tell, since the node would be passed over for no good cause.
async fn judge(
    cx: &Context,
    service: &Service,
    here: &Identity,
    reason: NeedReason,
    wanted: &Wanted,
    is_for_a_roll: bool,
) -> Outcome<RestartCause> {
    let is_asked = wanted.only_if.contains(&reason);
    // Unasked, only a sure change may restart a node that is finished.
    let counts_doubts = is_asked || !is_for_a_roll;
    let begin = |question: &'static str| {
        cx.progress().waiting_silently(Code::Invalid, format!("finding out whether {question}"));
        question
    };
    let (question, found) = match reason {
        NeedReason::Config => (begin("the config has changed"), config::restart_cause(service, here, counts_doubts)),
        NeedReason::Certificates => (begin("a certificate is due"), certificates::restart_cause(service, here).await),
        NeedReason::RebootRequired => (begin("a reboot is required"), reboot::restart_cause(is_asked).await),
        NeedReason::Version | NeedReason::Updates => unreachable!("the host is not asked for {reason:?}"),
    };
    match found {
        Err(error) if is_asked && error.is::<certificates::NotRenewed>() => {
            Err(invalid(format!("A certificate of {} is due: {}", here.name(), cause(&error))))
        }
        Err(error) if is_asked => {
            Err(invalid(format!("{} cannot tell whether {question}: {}", here.name(), cause(&error))))
        }
        found => Ok(found),
    }
}

fn cause(error: &anyhow::Error) -> String {
    text::sentence(&text::quote(&format!("{error:#}")))
}

/// What the kubelet reports. The program on disk may be newer.
async fn running_version(here: &Identity) -> anyhow::Result<String> {
    let version = own_node::read(here).await?.kubelet_version;
    Some(version).filter(|version| !version.is_empty()).context("its Node gives none")
}
