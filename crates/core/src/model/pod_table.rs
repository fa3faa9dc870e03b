//! Many pods in columns, with one template for those that are alike. A pod is unpacked when it is first asked for, so
//! that a call pays for the pods that it judges, and hardly for the rest.

use std::cell::OnceCell;
use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::rc::Rc;

use bytes::Bytes;
use prost::Message;

use super::pod_template::Own;
use super::{Pod, Stamp};
use crate::gather::Gather;

const UID_BYTES: usize = 16;

/// The stored form. The groups are sorted by namespace and owner, and the rows follow their order.
#[derive(Message)]
pub struct Columns {
    #[prost(message, repeated, tag = "1")]
    groups: Vec<Group>,
    #[prost(string, tag = "2")]
    names: String,
    #[prost(uint64, repeated, tag = "3")]
    name_lengths: Vec<u64>,
    #[prost(bytes = "bytes", tag = "4")]
    uids: Bytes,
    #[prost(uint64, repeated, tag = "5")]
    revisions: Vec<u64>,
    /// In seconds, and 0 for none.
    #[prost(uint64, repeated, tag = "6")]
    ready_changed: Vec<u64>,
    /// Sorted.
    #[prost(string, repeated, tag = "7")]
    node_names: Vec<String>,
    /// Indexes into `node_names`.
    #[prost(uint64, repeated, tag = "8")]
    nodes: Vec<u64>,
}

impl Columns {
    /// Protobuf reads them as one if they are stored in a row, so the templates need never be encoded all at once.
    pub fn into_parts(mut self) -> impl Iterator<Item = Self> {
        let groups = std::mem::take(&mut self.groups);
        std::iter::once(self).chain(groups.into_iter().map(|group| Self { groups: vec![group], ..Self::default() }))
    }
}

/// The pods that have one template.
#[derive(Message)]
struct Group {
    #[prost(bytes = "bytes", tag = "1")]
    namespace: Bytes,
    #[prost(bytes = "bytes", tag = "2")]
    owner: Bytes,
    #[prost(bytes = "bytes", tag = "3")]
    template: Bytes,
    #[prost(bool, tag = "4")]
    is_quiet: bool,
    #[prost(uint64, tag = "5")]
    rows: u64,
}

/// One pod on its way into a table.
struct Row<'a> {
    /// The namespace, the owner, the template and whether it is quiet.
    group: (&'a [u8], &'a [u8], &'a Bytes, bool),
    name: &'a str,
    uid: u128,
    revision: u64,
    ready_changed: u64,
    node: &'a str,
    /// Its group in the table that it comes from.
    stored: Option<&'a Group>,
}

#[derive(Default)]
struct Rows {
    columns: Columns,
    /// Where each group's rows begin, and where the last ones end.
    group_starts: Vec<usize>,
    /// The same for the rows' names.
    name_starts: Vec<usize>,
    /// The rows of each of `node_names`.
    by_node: Vec<Vec<usize>>,
    unpacked: Vec<OnceCell<Rc<Pod>>>,
}

/// A clone is cheap, and keeps the pods that the table had then.
#[derive(Clone, Default)]
pub struct PodTable {
    rows: Rc<Rows>,
    /// The UIDs of the pods that have changed or gone since the table was made.
    outdated: Rc<BTreeSet<u128>>,
}

/// None unless it is a UUID as the API server writes them.
pub fn uid_as_number(uid: &str) -> Option<u128> {
    let digit = |number: u128, (place, byte): (usize, u8)| match (place, byte) {
        (8 | 13 | 18 | 23, _) => (byte == b'-').then_some(number),
        (_, b'0'..=b'9') => Some(number << 4 | u128::from(byte - b'0')),
        (_, b'a'..=b'f') => Some(number << 4 | u128::from(byte - b'a' + 10)),
        _ => None,
    };
    uid.bytes().enumerate().try_fold(0, digit).filter(|_| uid.len() == 36)
}

fn uid_as_text(uid: u128) -> String {
    let mut text = format!("{uid:032x}");
    [8, 13, 18, 23].into_iter().for_each(|place| text.insert(place, '-'));
    text
}

/// The sums of the first 0, 1, 2 and so on of `lengths`.
fn starts(lengths: impl Iterator<Item = u64>) -> Option<Vec<usize>> {
    let mut starts = vec![0_usize];
    for length in lengths {
        starts.push(starts.last()?.checked_add(length.try_into().ok()?)?);
    }
    Some(starts)
}

/// A pod from another with the same template, which is several times as fast as decoding that. None where more would
/// differ than `own`: an ephemeral volume's claim and a static pod's image go by the pod's name.
fn copy_of(sibling: &Pod, own: &Own) -> Option<Pod> {
    (sibling.ready && !sibling.mirror && sibling.volume_claims.is_empty()).then(|| Pod {
        name: own.name.as_str().into(),
        uid: own.uid.as_str().into(),
        revision: own.revision.parse().unwrap_or(u64::MAX),
        node: own.node.as_str().into(),
        ready_changed: own.ready_changed,
        ..sibling.clone()
    })
}

impl Row<'_> {
    fn of(pod: &Pod) -> Option<Row<'_>> {
        Some(Row {
            group: (pod.namespace.as_bytes(), pod.owner_name().as_bytes(), &pod.template, pod.is_quiet()),
            name: &pod.name,
            uid: uid_as_number(&pod.uid)?,
            revision: if pod.has_private_message() { u64::MAX } else { pod.revision },
            ready_changed: pod.ready_changed.map_or(0, |at| at.seconds.cast_unsigned()),
            node: &pod.node,
            stored: None,
        })
    }
}

impl Rows {
    fn of_group(&self, group: usize) -> Range<usize> {
        self.group_starts[group]..self.group_starts[group + 1]
    }

    fn group_of(&self, row: usize) -> usize {
        self.group_starts.partition_point(|start| *start <= row) - 1
    }

    fn uid(&self, row: usize) -> u128 {
        u128::from_be_bytes(self.columns.uids.as_chunks().0[row])
    }

    fn row(&self, row: usize) -> (Row<'_>, &Group) {
        let columns = &self.columns;
        let group = &columns.groups[self.group_of(row)];
        let row = Row {
            group: (&group.namespace, &group.owner, &group.template, group.is_quiet),
            name: &columns.names[self.name_starts[row]..self.name_starts[row + 1]],
            uid: self.uid(row),
            revision: columns.revisions[row],
            ready_changed: columns.ready_changed[row],
            node: &columns.node_names[columns.nodes[row] as usize],
            stored: Some(group),
        };
        (row, group)
    }

    fn pod(&self, row: usize) -> &Rc<Pod> {
        self.unpacked[row].get_or_init(|| {
            let sibling = self.unpacked[self.group_starts[self.group_of(row)]].get();
            let (row, group) = self.row(row);
            let own = Own {
                name: row.name.into(),
                uid: uid_as_text(row.uid),
                revision: row.revision.to_string(),
                node: row.node.into(),
                ready_changed: (row.ready_changed != 0).then_some(Stamp { seconds: row.ready_changed.cast_signed() }),
            };
            if let Some(pod) = sibling.and_then(|sibling| copy_of(sibling, &own)) {
                return pod.into();
            }
            // Its checksum has held. To try every template beforehand would cost more than the rest of the table.
            let pod = own.with(&group.template).expect("delete the file ~/.noderoll/pods.gz, which was edited");
            Pod::new(pod, group.template.clone()).into()
        })
    }
}

impl PodTable {
    /// None if the columns do not fit each other.
    pub fn new(columns: Columns) -> Option<Self> {
        let group_starts = starts(columns.groups.iter().map(|group| group.rows))?;
        let name_starts = starts(columns.name_lengths.iter().copied())?;
        let rows = *group_starts.last()?;
        let Columns { name_lengths, revisions, ready_changed, nodes, .. } = &columns;
        let fits = [name_lengths, revisions, ready_changed, nodes].iter().all(|column| column.len() == rows)
            && columns.uids.len() == rows * UID_BYTES
            && name_starts.iter().all(|start| columns.names.is_char_boundary(*start));
        let mut by_node = vec![Vec::new(); columns.node_names.len()];
        for (row, node) in nodes.iter().enumerate() {
            by_node.get_mut(*node as usize)?.push(row);
        }
        let unpacked = vec![OnceCell::new(); nodes.len()];
        let rows = fits.then_some(Rows { columns, group_starts, name_starts, by_node, unpacked })?;
        Some(Self { rows: rows.into(), outdated: Rc::default() })
    }

    /// Its pods and `others` in the stored form. None if one's UID is no UUID.
    pub fn columns_with(&self, others: &[Rc<Pod>]) -> Option<Columns> {
        let mut rows: Vec<_> = self.current_rows().map(|row| self.rows.row(row).0).collect();
        for pod in others {
            rows.push(Row::of(pod)?);
        }
        rows.sort_unstable_by_key(|row| (row.group, row.name));
        let node_names: BTreeSet<_> = rows.iter().map(|row| row.node).gather();
        let node_numbers: HashMap<_, _> = node_names.iter().copied().zip(0..).collect();
        let group_of = |rows: &[Row<'_>]| {
            let (namespace, owner, template, is_quiet) = rows[0].group;
            let [namespace, owner] = match rows[0].stored {
                Some(group) => [group.namespace.clone(), group.owner.clone()],
                None => [namespace, owner].map(Bytes::copy_from_slice),
            };
            Group { namespace, owner, template: template.clone(), is_quiet, rows: rows.len() as u64 }
        };
        let column = |cell: &dyn Fn(&Row<'_>) -> u64| rows.iter().map(cell).collect();
        Some(Columns {
            groups: rows.chunk_by(|a, b| a.group == b.group).map(group_of).collect(),
            names: rows.iter().map(|row| row.name).collect(),
            name_lengths: column(&|row| row.name.len() as u64),
            uids: rows.iter().flat_map(|row| row.uid.to_be_bytes()).collect(),
            revisions: column(&|row| row.revision),
            ready_changed: column(&|row| row.ready_changed),
            nodes: column(&|row| node_numbers[row.node]),
            node_names: node_names.into_iter().map(Into::into).collect(),
        })
    }

    /// The pod has changed or gone. The table need not have it.
    pub fn forget(&mut self, uid: u128) {
        if !self.rows.unpacked.is_empty() {
            Rc::make_mut(&mut self.outdated).insert(uid);
        }
    }

    pub fn forget_pod(&mut self, pod: &Pod) {
        uid_as_number(&pod.uid).into_iter().for_each(|uid| self.forget(uid));
    }

    pub fn size(&self) -> usize {
        self.current_rows().count()
    }

    fn is_current(&self, row: usize) -> bool {
        !self.outdated.contains(&self.rows.uid(row))
    }

    fn current_rows(&self) -> impl Iterator<Item = usize> {
        (0..self.rows.unpacked.len()).filter(|row| self.is_current(*row))
    }

    /// Each pod's UID and revision.
    pub fn revisions(&self) -> Vec<(u128, u64)> {
        self.current_rows().map(|row| (self.rows.uid(row), self.rows.columns.revisions[row])).collect()
    }

    fn pods(&self, rows: &mut dyn Iterator<Item = usize>) -> Vec<&Rc<Pod>> {
        rows.filter(|row| self.is_current(*row)).map(|row| self.rows.pod(row)).collect()
    }

    /// This unpacks them all.
    pub fn all(&self) -> Vec<&Rc<Pod>> {
        self.pods(&mut (0..self.rows.unpacked.len()))
    }

    pub fn not_quiet(&self) -> Vec<&Rc<Pod>> {
        let groups = self.rows.columns.groups.iter().enumerate().filter(|(_, group)| !group.is_quiet);
        self.pods(&mut groups.flat_map(|(group, _)| self.rows.of_group(group)))
    }

    pub fn on(&self, node: &str) -> Vec<&Rc<Pod>> {
        let node = self.rows.columns.node_names.binary_search_by(|name| name.as_str().cmp(node));
        node.map(|node| self.pods(&mut self.rows.by_node[node].iter().copied())).unwrap_or_default()
    }

    /// Those whose Ready condition has changed after `moment`.
    pub fn changed_after(&self, moment: Stamp) -> Vec<&Rc<Pod>> {
        let changed = self.rows.columns.ready_changed.iter().enumerate();
        self.pods(&mut changed.filter(|(_, at)| at.cast_signed() > moment.seconds).map(|(row, _)| row))
    }

    /// Those that are in one of the namespaces, and whose `owner_name` begins with the text beside it.
    pub fn of_owners(&self, owners: &[(&str, &str)]) -> Vec<&Rc<Pod>> {
        let (groups, mut found) = (&self.rows.columns.groups, BTreeSet::new());
        for (namespace, start) in owners.iter().map(|(namespace, start)| (namespace.as_bytes(), start.as_bytes())) {
            let first = groups.partition_point(|group| (&group.namespace[..], &group.owner[..]) < (namespace, start));
            let count = groups[first..].partition_point(|it| it.namespace == namespace && it.owner.starts_with(start));
            found.extend(first..first + count);
        }
        self.pods(&mut found.into_iter().flat_map(|group| self.rows.of_group(group)))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn pods_with_one_template_come_back_as_they_were_saved() {
        Pod::keep_templates();
        let ephemeral = json!([{"name": "cache", "ephemeral": {}}]);
        for (ready, volumes) in [("True", json!([])), ("False", json!([])), ("True", ephemeral)] {
            let pod = |number: i64| {
                let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "controller": true});
                let (name, uid) = (format!("web-{number}"), uid_as_text(number.cast_unsigned().into()));
                let changed = Stamp { seconds: 1_800_000_000 + number };
                let condition = json!({"type": "Ready", "status": ready, "lastTransitionTime": changed});
                let pod = json!({
                    "metadata": {"name": name, "uid": uid, "resourceVersion": number.to_string(), "ownerReferences": [owner]},
                    "spec": {"nodeName": format!("node-{number}"), "volumes": volumes},
                    "status": {"phase": "Running", "conditions": [condition]},
                });
                serde_json::from_value::<Rc<Pod>>(pod).unwrap()
            };
            let pods = [pod(1), pod(2)];
            let table = PodTable::new(PodTable::default().columns_with(&pods).unwrap()).unwrap();
            assert_eq!(table.rows.columns.groups.len(), 1);
            assert_eq!(format!("{:?}", table.all()), format!("{pods:?}"), "{ready} {volumes}");
        }
    }
}
