//! Whether a Node is a given host. Names alone do not tell, since two clusters may use the same ones.

use serde::{Deserialize, Serialize};

use super::Node;

/// A host's identifiers, as a kubelet reads them. One that cannot be read is empty.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Eq, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Machine {
    pub machine_id: String,
    pub system_uuid: String,
    pub boot_id: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mismatch {
    pub what: &'static str,
    pub of_host: String,
    pub of_node: String,
}

impl Machine {
    pub fn same_boot_as(&self, node: &Node) -> bool {
        !self.boot_id.is_empty() && self.boot_id == node.boot_id
    }

    /// Another boot ID alone is no mismatch: the host may have rebooted, and its kubelet not come back. Clones of one
    /// image share a machine ID, and differ in their system UUID.
    pub fn mismatch(&self, node: &Node) -> Option<Mismatch> {
        let pairs =
            [("machine ID", &self.machine_id, &node.machine_id), ("system UUID", &self.system_uuid, &node.system_uuid)];
        let (what, of_host, of_node) = pairs.into_iter().find(|(_, of_host, of_node)| {
            !of_host.is_empty() && !of_node.is_empty() && !of_host.eq_ignore_ascii_case(of_node)
        })?;
        (!self.same_boot_as(node)).then(|| Mismatch { what, of_host: of_host.clone(), of_node: of_node.clone() })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_node_is_another_machine_when_its_boot_and_a_lasting_identifier_differ() {
        let host = Machine { machine_id: "m".into(), system_uuid: "u".into(), boot_id: "b".into() };
        for (machine_id, system_uuid, boot_id, expected) in [
            ("m", "U", "b", None),
            ("m", "u", "earlier", None),
            ("", "", "other", None),
            ("regenerated", "u", "b", None),
            ("other", "", "other", Some("machine ID")),
            ("m", "clone", "other", Some("system UUID")),
        ] {
            let info = json!({"machineID": machine_id, "systemUUID": system_uuid, "bootID": boot_id});
            let node = from_value(json!({"status": {"nodeInfo": info}})).unwrap();
            assert_eq!(host.mismatch(&node).map(|mismatch| mismatch.what), expected, "{info}");
        }
    }
}
