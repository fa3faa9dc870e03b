//! Every option that the parser takes. library/noderoll.yml documents them, and a test holds the two together.

use noderoll_core::claim::{AFTER_RESTART, BEFORE_RESTART, VERIFY};

use crate::ansible::Kind::{
    self, Bool, BoolOrRaw, Duration, Int, List, Mapping, Mappings, Path, Raw, Secret, Text, Words,
};
use crate::ansible::Spec;

pub const ZONE_LABEL: &str = "topology.kubernetes.io/zone";

/// Four times the nodes, and twice the namespaces, that Kubernetes supports.
const MOST_NAMES: usize = 20_000;

const fn option(name: &'static str, kind: Kind) -> Spec {
    Spec::new(name, kind)
}

const fn connection(name: &'static str, kind: Kind) -> Spec {
    Spec::new(name, kind).or_variable("K8S_AUTH_")
}

const fn switch(name: &'static str, default: &'static str) -> Spec {
    Spec::new(name, Bool).default(default)
}

#[rustfmt::skip]
pub const STATES: &[&str] = &[
    "healthy", "cordoned", "uncordoned", "drained", "prepared", "confirmed", "restarted", "proved", "restored",
    "finished", "rolled", "halted", "deferred", "released", "planned", "inspected", "snapshotted", "paused", "resumed",
    "parked", "unparked", "status", "continued", "closed", "cordon", "uncordon", "drain",
];

pub const OPTIONS: &[Spec] = &[
    option("state", Text).choices(STATES),
    option("name", Text).aliases(&["node"]),
    option("timeout", Duration).default("600"),
    option("diagnostics_file", Path),
    option("progress_file", Path),
    connection("kubeconfig", Raw),
    connection("context", Text),
    connection("host", Text),
    connection("api_key", Secret),
    connection("username", Text),
    connection("password", Secret),
    connection("ca_cert", Path).aliases(&["ssl_ca_cert"]),
    connection("client_cert", Path).aliases(&["cert_file"]),
    connection("client_key", Path).aliases(&["key_file"]),
    connection("validate_certs", Bool).aliases(&["verify_ssl"]),
    connection("proxy", Secret),
    connection("no_proxy", Text),
    connection("proxy_headers", Mapping),
    connection("persist_config", Bool),
    connection("impersonate_user", Text),
    connection("impersonate_groups", List),
    switch("wait", "true"),
    option("stable_for", Duration).default("0"),
    option("health_namespaces", List).at_most(MOST_NAMES),
    option("health_exclude_namespaces", List).at_most(MOST_NAMES),
    option("health_exclude_selector", Text),
    option("health_scope", Text).choices(&["cluster", "affected"]).default("cluster"),
    switch("tolerate_existing", "false"),
    option("gates", Mappings).at_most(100),
    option("force", BoolOrRaw).default("false"),
    option("delete_emptydir_data", BoolOrRaw),
    switch("disable_eviction", "false"),
    switch("ignore_daemonsets", "true"),
    option("grace_period", Text),
    option("pod_selector", Text),
    option("pod_selectors", List).aliases(&["label_selectors"]),
    option("skip_wait_for_delete_timeout", Duration),
    option("delete_options", Mapping),
    option("kubectl_args", Raw),
    switch("uncordon_on_failure", "true"),
    option("keep_available", Raw),
    option("surge", Raw),
    option("evict_last", List),
    option("let_finish", List),
    option("let_finish_jobs", List),
    switch("wait_for_volume_detach", "false"),
    option("service", Text),
    option("restart_command", Words),
    option("data_dir", Path),
    option("restarted_at", Text),
    option("expect_reboot", Raw).default("false"),
    option("expect_version", Raw),
    option("only_if", List).choices(&["version", "config", "certificates", "reboot_required", "updates"]),
    option("reasons", Mapping).at_most(MOST_NAMES),
    option("quorum", Mapping),
    option("apiserver_port", Int),
    option("drain", Raw).default("auto"),
    option("max_unavailable", Text).default("1"),
    option("topology_key", Text).default(ZONE_LABEL).may_be_empty(),
    option("load_balancer_delay", Duration).default("0"),
    option("batch", List).at_most(MOST_NAMES),
    option("nodes", List).at_most(MOST_NAMES),
    option("servers", List),
    option("agentless_servers", Mapping).at_most(MOST_NAMES),
    option("holder", Text),
    option("claim_for", Duration).default("30m"),
    option("resume_within", Duration).default("12h"),
    option("roll_id", Raw),
    switch("take_over", "false"),
    option("reason", Text),
    option("waive", List).choices(&[
        "reboot",
        "version",
        "before_restart_tasks",
        "verify_tasks",
        "after_restart_tasks",
    ]),
    option("accept_changes", List),
    option("static_pods", Mapping).at_most(MOST_NAMES),
    option("tasks", Mapping),
    option("carry", Mapping),
    option("skip_checks", List).choices(&["health", "quorum", "api", "version", "storage", "host"]),
];

pub const DELETE_OPTIONS: &[Spec] = &[
    option("force", Bool),
    option("delete_emptydir_data", Bool),
    option("disable_eviction", Bool),
    option("ignore_daemonsets", Bool),
    option("terminate_grace_period", Text),
    option("wait_timeout", Duration),
    option("wait_sleep", Duration),
];

pub const PROXY_HEADERS: &[Spec] = &[
    option("proxy_basic_auth", Secret).or_variable("K8S_AUTH_PROXY_HEADERS_"),
    option("basic_auth", Secret).or_variable("K8S_AUTH_PROXY_HEADERS_"),
    option("user_agent", Text),
];

pub const TASKS: &[Spec] = &[option(BEFORE_RESTART, Text), option(VERIFY, Text), option(AFTER_RESTART, Text)];

pub const QUORUM: &[Spec] = &[option("members", Int), option("confirmed", Bool)];

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use noderoll_core::text::scalar_text;

    fn declared(specs: &[Spec]) -> Value {
        let entry = |spec: &Spec| {
            let kind = match spec.kind {
                Text | Secret | Duration => "str",
                Path => "path",
                Bool => "bool",
                Int => "int",
                List | Words | Mappings => "list",
                Mapping => "dict",
                BoolOrRaw | Raw => "raw",
            };
            (spec.name, json!([kind, spec.aliases, spec.choices, spec.default]))
        };
        specs.iter().map(entry).collect()
    }

    fn documented(options: &Value) -> Value {
        let entry = |(name, option): (&String, &Value)| {
            let list = |key: &str| option.get(key).cloned().unwrap_or(json!([]));
            (name.clone(), json!([option["type"], list("aliases"), list("choices"), scalar_text(&option["default"])]))
        };
        options.as_object().unwrap().iter().map(entry).collect()
    }

    #[test]
    fn the_documentation_describes_the_parser() {
        let sidecar: Value = serde_saphyr::from_str(include_str!("../../library/noderoll.yml")).unwrap();
        let options = &sidecar["DOCUMENTATION"]["options"];
        assert_eq!(documented(options), declared(OPTIONS));
        assert_eq!(documented(&options["gates"]["suboptions"]), declared(crate::options::gates::GATE));
    }
}
