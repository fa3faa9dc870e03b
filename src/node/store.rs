//! Keeps the ledger in one ConfigMap, changed only by compare-and-swap.

use std::rc::Rc;
use std::time::Duration;

use http::Method;
use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::{Value, json};
use tokio::task::JoinHandle;
use tokio::time::sleep;

use super::ledger::VERSION;
use super::{Ledger, Run, Standing};
use crate::cluster::model::Resource;
use crate::cluster::{Api, Path, Request, Watch};
use crate::failure::{Code, Failure, Outcome};
use crate::report::Call;

const NAME: &str = "noderoll";
/// Twice within a lease, with time to spare.
const RENEW_EVERY: Duration = Duration::from_secs(12);
const KEY: &str = "state.json";

#[derive(Clone)]
pub struct Store {
    api: Api,
    dry_run: bool,
}

impl Resource for ConfigMap {
    fn uid(&self) -> &str {
        self.metadata.uid.as_deref().unwrap_or_default()
    }
}

fn collection() -> Path {
    Path::of("v1", "kube-system", "configmaps")
}

/// What cannot be read is never overwritten: it may say that a node is out.
fn parse(stored: Option<&ConfigMap>) -> Outcome<Ledger> {
    let Some(data) = stored.and_then(|stored| stored.data.as_ref()) else { return Ok(Ledger::default()) };
    let unreadable = |cause: String| {
        Code::Unsafe.because(format!(
            "The claims in ConfigMap kube-system/{NAME} cannot be read: {cause}. If no roll is running, check that no node is out, and delete it."
        ))
    };
    let content = data.get(KEY).ok_or_else(|| unreadable(format!("it has other keys, and no {KEY}")))?;
    let ledger: Value = serde_json::from_str(content).map_err(|error| unreadable(error.to_string()))?;
    if ledger["version"] != VERSION {
        return Err(unreadable(format!(
            "they have format version {}, and this release knows {VERSION}; upgrade noderoll",
            ledger["version"]
        )));
    }
    serde_json::from_value(ledger).map_err(|error| unreadable(error.to_string()))
}

pub struct LedgerWatch(Watch<ConfigMap>);

impl LedgerWatch {
    pub fn current(&self) -> Outcome<Ledger> {
        parse(self.0.single().as_deref())
    }
}

impl Store {
    pub fn new(call: &Call, api: &Api) -> Self {
        Self { api: api.clone(), dry_run: call.check_mode }
    }

    pub async fn read(&self) -> Outcome<Ledger> {
        parse(self.api.get(collection().join(NAME)).await?.as_ref())
    }

    pub fn watch(&self) -> LedgerWatch {
        LedgerWatch(Watch::start(&self.api, collection().only(NAME)))
    }

    /// After a conflict `change` runs again, perhaps on its own earlier result whose answer was lost.
    pub async fn update<T>(&self, mut change: impl FnMut(&mut Ledger) -> Outcome<T>) -> Outcome<T> {
        loop {
            let stored: Option<ConfigMap> = self.api.get(collection().join(NAME)).await?;
            let before = parse(stored.as_ref())?;
            let mut after = before.clone();
            let result = change(&mut after)?;
            if after == before {
                return Ok(result);
            }
            let existed = stored.is_some();
            match self.api.send(&self.write(stored, &after)).await {
                Ok(_) => return Ok(result),
                Err(error) if error.code() == Some(409) || (existed && error.code() == Some(404)) => {
                    sleep(Duration::from_millis(fastrand::u64(5..50))).await;
                }
                Err(error) => return Err(error.into()),
            }
        }
    }

    fn write(&self, stored: Option<ConfigMap>, ledger: &Ledger) -> Request {
        let existing = collection().join(NAME).dry_run(self.dry_run);
        let (method, path, mut object) = match stored {
            Some(ConfigMap { metadata, .. }) if *ledger == Ledger::default() => {
                let preconditions = json!({"uid": metadata.uid, "resourceVersion": metadata.resource_version});
                // With a body, the server ignores the query's dryRun.
                let dry_run = Vec::from_iter(self.dry_run.then_some("All"));
                return Request::write(
                    Method::DELETE,
                    existing,
                    json!({"apiVersion": "v1", "kind": "DeleteOptions", "preconditions": preconditions, "dryRun": dry_run}),
                );
            }
            Some(stored) => (Method::PUT, existing, stored),
            None => (Method::POST, collection().dry_run(self.dry_run), ConfigMap::default()),
        };
        let mut content = json!(ledger);
        content["version"] = VERSION.into();
        object.metadata.name = Some(NAME.into());
        object.data = Some([(KEY.into(), content.to_string())].into());
        Request::write(method, path, json!(object))
    }

    /// Renews this call's claim until the result is dropped, and ends the call if the claim is lost.
    pub fn keep_renewing(&self, call: &Rc<Call>, run: &Run, node: &str) -> Renewal {
        let (store, call, run, node) = (self.clone(), call.clone(), run.clone(), node.to_owned());
        Renewal(tokio::task::spawn_local(async move {
            loop {
                sleep(RENEW_EVERY).await;
                let renew = |ledger: &mut Ledger| {
                    ledger.held(&node, &run).map(|claim| claim.hold(&run, store.api.now().into()))
                };
                if let Err(lost @ Failure { code: Code::Unsafe, .. }) = store.update(renew).await {
                    return call.abort(lost);
                }
            }
        }))
    }
}

impl Ledger {
    /// The claim that `run` took earlier in this call, unless it has been taken away.
    pub fn held(&mut self, node: &str, run: &Run) -> Outcome<&mut super::Claim> {
        match self.claims.get_mut(node) {
            Some(claim) if claim.is_held_by(run) => Ok(claim),
            Some(claim) => Err(Code::Unsafe
                .because(format!("This run's claim was taken over: {}", claim.describe(node, Standing::Live)))),
            None => {
                Err(Code::Unsafe
                    .because(format!("This run's claim on {node} was released by someone else, so it stops.")))
            }
        }
    }
}

pub struct Renewal(JoinHandle<()>);

impl Drop for Renewal {
    fn drop(&mut self) {
        self.0.abort();
    }
}
