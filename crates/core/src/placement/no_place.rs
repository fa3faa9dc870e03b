//! Says why a pod has no place. Each node has its own reason, so it names that of the node that comes closest.

use super::Placement;
use super::filter::{Filter, Misfit};
use super::node_rules::untolerated;
use super::topology::Kind;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NoPlace {
    /// A resource, such as `cpu`, `memory`, `pods` or `nvidia.com/gpu`; or `selector`, `affinity`, `anti-affinity`,
    /// `spread`, `taint`, `host port`, `volume`, `node name` or `no node`.
    pub reason: String,
    /// A clause about the pod, such as "it requests 2 of cpu, and agent-2, which comes closest, has 500m free".
    pub detail: String,
    /// A rule, and not a lack of room or of nodes, holds it to its own node, which can take it again once it is back.
    pub tied: bool,
}

impl Placement {
    pub(super) fn no_place(&self, filter: &Filter, closest: Option<(usize, Misfit)>, tied: bool) -> NoPlace {
        let (reason, detail) = match closest {
            Some((node, misfit)) => self.word(filter, node, misfit),
            None => ("no node", "no other node is in service".into()),
        };
        NoPlace { reason: reason.into(), detail, tied }
    }

    fn word(&self, filter: &Filter, node: usize, misfit: Misfit) -> (&str, String) {
        let (pod, name) = (&filter.pod, &self.nodes[node].name);
        let rules_out = |rule: &str| format!("{rule} rules out the nodes that are left");
        match misfit {
            Misfit::NodeName => ("node name", format!("its template names the node {}", pod.node)),
            Misfit::Selector => ("selector", rules_out("its nodeSelector")),
            Misfit::NodeAffinity => ("affinity", rules_out("its node affinity")),
            Misfit::Volume(index) => {
                ("volume", rules_out(&format!("the volume of its claim {}", filter.volumes[index].0)))
            }
            Misfit::Taint => {
                let taints = untolerated(&pod.scheduling.nodes, &self.nodes[node]).map(ToString::to_string);
                ("taint", format!("{name} comes closest, but has the taint {}", crate::text::few(taints, 3)))
            }
            Misfit::Limit(index) => {
                let limit = &filter.limits[index];
                let (reason, rule) = match limit.kind {
                    Kind::Affinity => ("affinity", "its pod affinity"),
                    Kind::AntiAffinity => ("anti-affinity", "its anti-affinity"),
                    Kind::Repelled => ("anti-affinity", "the anti-affinity of other pods"),
                    Kind::Spread => ("spread", "its topology spread"),
                };
                (reason, rules_out(&format!("{rule} over {}", limit.topology.key)))
            }
            Misfit::HostPort(index) => {
                let port = &pod.scheduling.host_ports[index];
                ("host port", format!("{name} comes closest, but its port {}/{} is taken", port.port, port.protocol))
            }
            Misfit::Resource(index) => {
                let (resource, asked) = filter.demand[index];
                let (free, resource) = (self.room.free(node, resource), self.room.name(resource));
                let (asked, free) = (quantity(resource, asked), quantity(resource, free));
                let detail = match resource {
                    "pods" => format!("{name} comes closest, but has as many pods as it allows"),
                    _ => format!("it requests {asked} of {resource}, and {name}, which comes closest, has {free} free"),
                };
                (resource, detail)
            }
        }
    }
}

/// As in a manifest, and exact, so that two amounts that differ never read the same.
fn quantity(resource: &str, amount: i64) -> String {
    let units: &[(i64, &str)] = match resource {
        "cpu" => &[(1000, ""), (1, "m")],
        _ if resource.contains('/') => &[],
        _ => &[(1 << 30, "Gi"), (1 << 20, "Mi"), (1_000_000_000, "G"), (1_000_000, "M"), (1 << 10, "Ki")],
    };
    let (size, unit) = units.iter().find(|(size, _)| amount != 0 && amount % size == 0).unwrap_or(&(1, ""));
    format!("{}{unit}", amount / size)
}
