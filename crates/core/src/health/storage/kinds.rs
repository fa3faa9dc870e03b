//! The storage and database kinds that a roll knows, as data. docs/architecture.md names the source of each fact.

use std::sync::LazyLock;
use std::time::Duration;

use crate::health::{Field, Test};

pub struct Kind {
    pub api_version: &'static str,
    pub name: &'static str,
    /// An object that meets every rule of one of these lists is not in use, and is not judged.
    pub idle: Vec<Vec<Rule>>,
    pub aspects: Vec<Aspect>,
    pub copies: Copies,
    pub lag: Lag,
}

/// A side of an object that is healthy or not by itself, so that a lasting fault in one hides none in another.
pub struct Aspect {
    /// A part of the keys that a claim stores, so it must not change.
    pub name: &'static str,
    pub healthy: Vec<Rule>,
    /// When its fault keeps a node from going, although the roll may not have caused it.
    pub holds: Holds,
}

pub enum Rule {
    Gate(Test),
    Absent(Field),
    /// The first number is no lower than the second.
    AtLeast(Field, Field),
}

pub enum Holds {
    Never,
    WhenAll(Vec<Rule>),
    Always,
}

/// Where to count the good copies of an object that is not healthy. A turn must not cost it another.
pub enum Copies {
    Unknown,
    Field(Field),
    LonghornEngines,
}

/// How to tell that a status was written after a node came back.
pub enum Lag {
    /// It has no stamp, and is at most this late.
    AtMost(Duration),
    /// This field has the time of the operator's last look.
    Stamp(Field),
    /// This field names the pods that the operator takes for ready.
    ReadyPods(Field),
}

pub static KINDS: LazyLock<[Kind; 3]> = LazyLock::new(|| [longhorn(), ceph(), cloud_native_pg()]);

fn longhorn() -> Kind {
    let replicas_have_a_place = Test::Condition { name: "Scheduled".into(), status: "True".into() };
    Kind {
        api_version: "longhorn.io/v1beta2",
        name: "Volume",
        // A faulted volume is detached too, but not by choice.
        idle: vec![vec![is(".status.state", &["detached"]), is(".status.robustness", &["unknown", "healthy", ""])]],
        aspects: vec![Aspect {
            name: "robustness",
            healthy: vec![is(".status.robustness", &["healthy"])],
            holds: Holds::WhenAll(vec![is(".status.robustness", &["degraded"]), Rule::Gate(replicas_have_a_place)]),
        }],
        copies: Copies::LonghornEngines,
        // An engine gives up on a replica after 8 s, and is polled every 5 s.
        lag: Lag::AtMost(Duration::from_secs(15)),
    }
}

/// `HEALTH_WARN` is not judged, since noout or an old crash report raises it too. The checks behind it are.
fn ceph() -> Kind {
    let check = |name, holds| {
        let message = field(&format!(".status.ceph.details.{name}.message"));
        Aspect { name, healthy: vec![Rule::Absent(message)], holds }
    };
    let no_error = is(".status.ceph.health", &["HEALTH_OK", "HEALTH_WARN"]);
    Kind {
        api_version: "ceph.rook.io/v1",
        name: "CephCluster",
        idle: vec![
            vec![is(".spec.external.enable", &["true"])],
            vec![is(".spec.healthCheck.daemonHealth.status.disabled", &["true"])],
            vec![Rule::Absent(field(".status.ceph.health"))],
        ],
        aspects: vec![
            check("PG_AVAILABILITY", Holds::Always),
            check("PG_DEGRADED", Holds::Always),
            // Rook could not ask Ceph, so the absence of the other checks means nothing.
            check("error", Holds::Always),
            check("OSD_DOWN", Holds::Never),
            check("MON_DOWN", Holds::Never),
            check("MGR_DOWN", Holds::Never),
            check("FS_DEGRADED", Holds::Never),
            Aspect { name: "health", healthy: vec![no_error], holds: Holds::Never },
        ],
        copies: Copies::Unknown,
        lag: Lag::Stamp(field(".status.ceph.lastChecked")),
    }
}

fn cloud_native_pg() -> Kind {
    // In the last two, an update waits for a person or for its turn, while the database serves as usual.
    let settled = ["Cluster in healthy state", "Waiting for user action", "Cluster upgrade delayed"];
    let changing = [
        "Switchover in progress",
        "Failing over",
        "Creating a new replica",
        "Upgrading cluster",
        "Upgrading Postgres major version",
        "Primary instance is being restarted in-place",
        "Primary instance is being restarted without a switchover",
        "Promoting to primary cluster",
    ];
    Kind {
        api_version: "postgresql.cnpg.io/v1",
        name: "Cluster",
        idle: vec![
            vec![is(".metadata.annotations['cnpg.io/hibernation']", &["on"])],
            vec![is(".metadata.annotations['cnpg.io/reconciliationLoop']", &["disabled"])],
        ],
        aspects: vec![Aspect {
            name: "instances",
            healthy: vec![
                Rule::AtLeast(field(".status.readyInstances"), field(".spec.instances")),
                is(".status.phase", &settled),
            ],
            holds: Holds::WhenAll(vec![is(".status.phase", &changing)]),
        }],
        copies: Copies::Field(field(".status.readyInstances")),
        lag: Lag::ReadyPods(field(".status.instancesStatus.healthy[*]")),
    }
}

fn field(path: &str) -> Field {
    path.parse().expect("the table's paths are valid")
}

fn is(path: &str, values: &[&str]) -> Rule {
    Rule::Gate(Test::Field(field(path), values.iter().map(|value| (*value).into()).collect()))
}
