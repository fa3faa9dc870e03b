//! A pod's emptyDir volumes, and which of them hold only scratch: nothing that anyone would miss after an eviction.
//! A generic ephemeral volume counts as one, since it too is deleted with its pod.

use std::path::{Component, Path};

use super::pod_wire as wire;

const TEMPORARY_FOLDERS: [&str; 5] = ["/tmp", "/run", "/var/run", "/var/tmp", "/var/cache"];
/// The labels of the add-ons that RKE2 and k3s run in `kube-system` with an emptyDir. An empty value matches any.
const ADD_ONS: [(&str, &str); 9] = [
    ("app.kubernetes.io/name", "rke2-metrics-server"),
    ("k8s-app", "metrics-server"),
    ("app.kubernetes.io/name", "traefik"),
    ("app.kubernetes.io/name", "rke2-traefik"),
    ("helmcharts.helm.cattle.io/chart", ""),
    ("k8s-app", "hubble-ui"),
    ("app", "vsphere-csi-controller"),
    ("app", "ovirt-csi-driver-controller"),
    ("app.kubernetes.io/name", "ovirt-csi-driver"),
];
/// The containers that service meshes inject. They rebuild their files at each start.
const MESH_CONTAINERS: [&str; 9] = [
    "istio-proxy",
    "istio-init",
    "istio-validation",
    "linkerd-proxy",
    "linkerd-init",
    "consul-dataplane",
    "consul-connect-inject-init",
    "kuma-sidecar",
    "kuma-init",
];
/// With `"true"`, this annotation releases all of a pod's emptyDirs to the cluster autoscaler.
pub const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
/// This one releases those that it lists.
pub const SAFE_VOLUMES: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes";

#[derive(Clone, Debug)]
pub struct EmptyDir {
    pub name: String,
    pub is_scratch: bool,
    /// It is a generic ephemeral volume, which kubectl does not look at.
    pub is_ephemeral: bool,
}

impl EmptyDir {
    pub fn all_of(metadata: &wire::Metadata, spec: &wire::Spec) -> Box<[Self]> {
        let judge = |volume: &wire::Volume| {
            let is_ephemeral = volume.source.ephemeral.is_some();
            let is_in_memory = !is_ephemeral && !volume.source.empty_dir.as_ref()?.medium.is_empty();
            let is_scratch = is_in_memory
                || is_add_on(metadata)
                || is_released(metadata, &volume.name)
                || has_only_scratch_mounts(spec, &volume.name);
            Some(Self { name: volume.name.clone(), is_scratch, is_ephemeral })
        };
        spec.volumes.iter().filter_map(judge).collect()
    }
}

fn is_add_on(metadata: &wire::Metadata) -> bool {
    let has_label =
        |(key, value): &(&str, &str)| metadata.labels.get(*key).is_some_and(|given| value.is_empty() || given == value);
    metadata.namespace == "kube-system" && ADD_ONS.iter().any(has_label)
}

fn is_released(metadata: &wire::Metadata, volume: &str) -> bool {
    let annotation = |key| metadata.annotations.get(key).map_or("", String::as_str);
    annotation(SAFE_TO_EVICT) == "true" || annotation(SAFE_VOLUMES).split(',').any(|name| name.trim() == volume)
}

fn has_only_scratch_mounts(spec: &wire::Spec, volume: &str) -> bool {
    let containers = spec.containers.iter().chain(&spec.init_containers);
    let mounts = containers.flat_map(|container| container.volume_mounts.iter().map(move |mount| (container, mount)));
    let mut mounts = mounts.filter(|(_, mount)| mount.name == volume).peekable();
    let is_scratch = |(container, mount): (&wire::ContainerSpec, &wire::Mount)| {
        MESH_CONTAINERS.contains(&container.name.as_str()) || is_temporary(Path::new(&mount.mount_path))
    };
    mounts.peek().is_some() && mounts.all(is_scratch)
}

fn is_temporary(path: &Path) -> bool {
    let leads_elsewhere = path.components().any(|part| part == Component::ParentDir);
    !leads_elsewhere && TEMPORARY_FOLDERS.iter().any(|folder| path.starts_with(folder))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::super::Pod;

    /// Each of `mounts` is a container's name and where it mounts the volume.
    fn is_scratch(metadata: &Value, medium: &str, mounts: &[(&str, &str)]) -> bool {
        let container = |(name, path): &(&str, &str)| json!({"name": name, "volumeMounts": [{"name": "data", "mountPath": path}, {"name": "other", "mountPath": "/x"}]});
        let volumes = json!([{"name": "data", "emptyDir": {"medium": medium}}]);
        let spec = json!({"volumes": volumes, "containers": mounts.iter().map(container).collect::<Value>()});
        let pod: Pod = serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap();
        pod.empty_dirs[0].is_scratch
    }

    #[test]
    fn an_empty_dir_is_scratch_by_its_medium_or_by_where_it_is_mounted() {
        for (medium, mounts, expected) in [
            ("", &[("app", "/prometheus")][..], false),
            ("Memory", &[("app", "/prometheus")], true),
            ("", &[("app", "/tmp")], true),
            ("", &[("app", "/var/cache/nginx/"), ("helper", "/run/lock")], true),
            ("", &[("app", "/var/tmp"), ("helper", "/var/run")], true),
            ("", &[("app", "/tmp"), ("helper", "/data")], false),
            ("", &[("app", "/tmpdata")], false),
            ("", &[("app", "/tmp/../data")], false),
            ("", &[("app", "/var")], false),
            ("", &[("istio-proxy", "/var/lib/istio/data")], true),
            ("", &[("istio-proxy", "/data"), ("app", "/data")], false),
            ("", &[], false),
        ] {
            assert_eq!(is_scratch(&json!({}), medium, mounts), expected, "{medium} {mounts:?}");
        }
    }

    #[test]
    fn an_ephemeral_volume_is_judged_like_an_empty_dir_and_a_lasting_one_is_not() {
        let volumes = json!([
            {"name": "data", "ephemeral": {}},
            {"name": "tmp", "ephemeral": {}},
            {"name": "disk", "persistentVolumeClaim": {"claimName": "disk"}},
        ]);
        let mounts = ["data", "tmp", "disk"].map(|name| json!({"name": name, "mountPath": format!("/{name}")}));
        let spec = json!({"volumes": volumes, "containers": [{"volumeMounts": mounts}]});
        let pod: Pod = serde_json::from_value(json!({"spec": spec})).unwrap();
        let found: Vec<_> = pod.empty_dirs.iter().map(|it| (&*it.name, it.is_scratch, it.is_ephemeral)).collect();
        assert_eq!(found, [("data", false, true), ("tmp", true, true)]);
    }

    #[test]
    fn add_ons_and_the_autoscalers_annotations_release_an_empty_dir() {
        let traefik = json!({"app.kubernetes.io/name": "traefik"});
        let autoscaler =
            |key: &str, value: &str| json!({"annotations": {format!("cluster-autoscaler.kubernetes.io/{key}"): value}});
        for (metadata, expected) in [
            (json!({"namespace": "kube-system", "labels": traefik}), true),
            (json!({"namespace": "kube-system", "labels": {"helmcharts.helm.cattle.io/chart": "canal"}}), true),
            (json!({"namespace": "kube-system", "labels": {"app": "prometheus"}}), false),
            (json!({"namespace": "edge", "labels": traefik}), false),
            (autoscaler("safe-to-evict", "true"), true),
            (autoscaler("safe-to-evict", "false"), false),
            (autoscaler("safe-to-evict-local-volumes", "logs, data"), true),
            (autoscaler("safe-to-evict-local-volumes", "database"), false),
        ] {
            assert_eq!(is_scratch(&metadata, "", &[("app", "/data")]), expected, "{metadata}");
        }
    }
}
