//! `snapshotted`: a snapshot of etcd, taken on a server.

use std::time::Duration;

use noderoll_core::text;

use crate::call::Context;
use crate::failure::{Code, Outcome, invalid};
use crate::host::{Identity, Service, SnapshotAttempt, SnapshotCommand};
use crate::options::HostOptions;
use crate::report::Success;
use crate::turn::read_host;

const WHILE_BUSY: Duration = Duration::from_secs(2);

pub async fn snapshotted(cx: &Context, options: &HostOptions) -> Outcome<Success> {
    let (service, here) = read_host(cx, options).await?;
    let node = here.name();
    cx.report.node.borrow_mut().name = Some(node.clone());
    cx.report.node.borrow_mut().service = service.manager.map(|_| service.name.clone());
    let command = find_command(&service, &here)?;
    if cx.check_mode {
        cx.progress().mark_changed();
        return Ok(Success::Snapshotted { name: None });
    }
    let program = command.program.display();
    cx.progress().waiting(Code::Cluster, format!("waiting for {program} to save a snapshot of etcd"));
    loop {
        match command.run().await {
            SnapshotAttempt::Saved { name, missing_from_s3 } => {
                cx.progress().mark_changed();
                if missing_from_s3 {
                    cx.progress().warn(format!(
                        "The snapshot {name} is on {node}, but its upload to S3 is not confirmed. See the server's log."
                    ));
                }
                return Ok(Success::Snapshotted { name: Some(name) });
            }
            SnapshotAttempt::Busy => {
                cx.progress().waiting(Code::Cluster, format!("waiting for {node} to finish another snapshot of etcd"));
                tokio::time::sleep(WHILE_BUSY).await;
            }
            SnapshotAttempt::Failed { cause, journal } => {
                cx.report.node.borrow_mut().journal = Some(journal);
                let cause = text::sentence(&cause);
                return Err(Code::Cluster.because(format!("{program} took no snapshot of etcd on {node}: {cause}")));
            }
        }
    }
}

fn find_command(service: &Service, here: &Identity) -> Outcome<SnapshotCommand> {
    let refusal = |why: &str| format!("No snapshot of etcd can be taken on {}: {why}.", here.name());
    let Some(rancher) = &here.rancher else {
        return Err(invalid(refusal("it runs neither RKE2 nor k3s. Under kubeadm, use `etcdctl snapshot save`")));
    };
    if !here.server {
        return Err(invalid(refusal("it is an agent. Run the task on a server with etcd")));
    }
    if here.etcd.is_none() || rancher.settings.is_on("disable-etcd") {
        return Err(invalid(refusal(&format!(
            "it has no etcd member in {}. Run the task on a server that has one; SQLite and external datastores need a backup of their own",
            rancher.data_dir.display()
        ))));
    }
    if service.manager.is_some() && !service.is_running {
        return Err(Code::Cluster.because(refusal(&format!("{} is {}", service.name, service.state))));
    }
    SnapshotCommand::find(rancher, service).map_err(|error| invalid(refusal(&format!("{error:#}"))))
}
