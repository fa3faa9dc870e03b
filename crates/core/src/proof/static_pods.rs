//! Which of a node's static pods are gone on purpose, so that no wait would bring them back.

use std::rc::Rc;

use crate::model::{Node, is_server};

/// The static pods that RKE2 writes itself, each with the setting that turns it off.
pub const RKE2_PODS: [(&str, &str); 6] = [
    (KUBE_PROXY, "disable-kube-proxy"),
    ("etcd", "disable-etcd"),
    ("kube-apiserver", "disable-apiserver"),
    ("kube-controller-manager", "disable-controller-manager"),
    ("kube-scheduler", "disable-scheduler"),
    ("cloud-controller-manager", "disable-cloud-controller"),
];
/// The only one on an agent, which asks a server at each start whether to run it.
pub const KUBE_PROXY: &str = "kube-proxy";

pub struct StaticPods<'a> {
    pub node: &'a Node,
    pub all_nodes: &'a [Rc<Node>],
    /// `namespace/name` of each that the node's host has or will get a manifest for. None if it was not asked.
    pub on_host: Option<&'a [String]>,
    /// `accept_changes`.
    pub accepted: &'a [String],
}

impl StaticPods<'_> {
    /// None for a pod that must come back. `mirror` is its name in the cluster, which ends in the node's.
    pub fn why_removed(&self, namespace: &str, mirror: &str) -> Option<String> {
        let name = mirror.strip_suffix(&format!("-{}", self.node.name))?;
        let own_setting = RKE2_PODS.iter().find(|(pod, _)| (namespace, name) == ("kube-system", *pod));
        if let Some((_, setting)) = own_setting.filter(|(pod, setting)| self.is_disabled(pod, setting)) {
            Some(format!("RKE2 now runs with {setting}"))
        } else if self.on_host.is_some_and(|pods| !pods.contains(&format!("{namespace}/{name}"))) {
            Some("its host has no manifest for it any more".into())
        } else {
            self.accepted.iter().any(|it| it == name).then(|| "accept_changes names it".into())
        }
    }

    fn is_disabled(&self, pod: &str, setting: &str) -> bool {
        let has_it = |node: &Node| node.rke2_disabled.iter().any(|it| it == setting);
        if is_server(self.node, &[]) {
            return has_it(self.node);
        }
        // The agent may have asked any of them.
        let servers: Vec<_> = self.all_nodes.iter().filter(|node| is_server(node, &[]) && !node.is_parked()).collect();
        pod == KUBE_PROXY && !servers.is_empty() && servers.iter().all(|server| has_it(server))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    fn node(name: &str, arguments: &str) -> Rc<Node> {
        let labels = json!({"node-role.kubernetes.io/control-plane": arguments.starts_with("server").to_string()});
        let annotations = json!({"rke2.io/node-args": json!(Vec::from_iter(arguments.split(' '))).to_string()});
        from_value(json!({"metadata": {"name": name, "labels": labels, "annotations": annotations}})).unwrap()
    }

    #[test]
    fn a_server_goes_by_its_own_settings_and_an_agent_by_those_of_all_servers() {
        let (off, on) =
            ("server --disable-kube-proxy true", "server --disable-kube-proxy true --disable-kube-proxy false");
        for (own, others, pod, removed) in [
            (off, vec![on], "kube-proxy", true),
            (on, vec![off], "kube-proxy", false),
            (off, vec![], "kube-scheduler", false),
            ("server --disable-cloud-controller --debug", vec![], "cloud-controller-manager", true),
            ("agent", vec![off, off], "kube-proxy", true),
            ("agent", vec![off, on], "kube-proxy", false),
            ("agent --disable-kube-proxy", vec![], "kube-proxy", false),
        ] {
            let all: Vec<_> = [node("own", own)].into_iter().chain(others.iter().map(|it| node("other", it))).collect();
            let pods = StaticPods { node: &all[0], all_nodes: &all, on_host: None, accepted: &[] };
            assert_eq!(
                pods.why_removed("kube-system", &format!("{pod}-own")).is_some(),
                removed,
                "{own} {others:?} {pod}"
            );
        }
    }
}
