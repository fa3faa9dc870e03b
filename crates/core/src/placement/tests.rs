//! One table for each rule. The pod `web` leaves the node `home`, and each case says which nodes can take it.

use serde_json::{Value, json};

use super::*;

fn merged(mut base: Value, changes: &Value) -> Value {
    let Some(changes) = changes.as_object().filter(|_| base.is_object()) else { return changes.clone() };
    changes.iter().for_each(|(key, change)| base[key] = merged(base[key].take(), change));
    base
}

fn parse<T: serde::de::DeserializeOwned>(value: Value) -> Rc<T> {
    Rc::new(serde_json::from_value(value).unwrap())
}

fn node(name: &str, changes: &Value) -> Rc<Node> {
    let allocatable = json!({"cpu": "2", "memory": "1Gi", "pods": "10"});
    let status = json!({"allocatable": allocatable, "conditions": [{"type": "Ready", "status": "True"}]});
    parse(merged(json!({"metadata": {"name": name, "labels": {"host": name}}, "status": status}), changes))
}

/// Its `app` label is its name up to the first dash.
fn pod(name: &str, node: &str, changes: &Value) -> Rc<Pod> {
    let labels = json!({"app": name.split('-').next()});
    let metadata = json!({"name": name, "uid": name, "namespace": "shop", "labels": labels});
    parse(merged(json!({"metadata": metadata, "spec": {"nodeName": node}}), changes))
}

fn plain(name: &str, node: &str) -> Rc<Pod> {
    pod(name, node, &json!({}))
}

fn with_spec(name: &str, node: &str, spec: &Value) -> Rc<Pod> {
    pod(name, node, &json!({"spec": spec}))
}

fn asks(requests: &Value) -> Value {
    json!({"resources": {"requests": requests}})
}

fn cpu(amount: &str) -> Value {
    asks(&json!({"cpu": amount}))
}

/// `home` and `a` are in the zone east, `b` and `c` in west, and `d` in none.
fn zoned_nodes() -> Vec<Rc<Node>> {
    let zoned = [("home", "east", "1"), ("a", "east", "2"), ("b", "west", "3"), ("c", "west", "10")];
    let zoned = zoned.map(|(name, zone, rank)| {
        node(name, &json!({"metadata": {"labels": {"zone": zone, "topology.kubernetes.io/zone": zone, "rank": rank}}}))
    });
    zoned.into_iter().chain([node("d", &json!({}))]).collect()
}

/// The names of the nodes that can take `web`, joined. If there is none, the reason.
fn verdict(nodes: &[Rc<Node>], others: &[Rc<Pod>], spec: &Value, inputs: Inputs) -> String {
    let web = with_spec("web", "home", spec);
    let mut model = Placement::new(nodes, &[others, std::slice::from_ref(&web)].concat(), inputs);
    model.take_out("home");
    if let Err(no_place) = model.what_if(|model| model.place(&web)) {
        return no_place.reason;
    }
    model.remove(&web);
    let filter = model.filter(model.by_uid["web"]);
    let open = model.candidates(&filter).filter(|node| model.misfit(&filter, *node).is_none());
    open.map(|node| model.nodes[node].name.as_str()).collect::<BTreeSet<_>>().into_iter().collect()
}

/// With only one other node, `a`.
fn on_one_node(changes: &Value, others: &[Rc<Pod>], spec: &Value) -> String {
    verdict(&[node("home", &json!({})), node("a", changes)], others, spec, Inputs::default())
}

fn in_zones(others: &[Rc<Pod>], spec: &Value) -> String {
    verdict(&zoned_nodes(), others, spec, Inputs::default())
}

fn test(key: &str, operator: &str, values: &[&str]) -> Value {
    json!({"key": key, "operator": operator, "values": values})
}

fn term(app: &str, topology_key: &str, changes: &Value) -> Value {
    merged(json!({"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": topology_key}), changes)
}

fn requires(kind: &str, terms: &Value) -> Value {
    json!({"affinity": {kind: {"requiredDuringSchedulingIgnoredDuringExecution": terms}}})
}

#[test]
fn requests_are_the_most_that_the_pod_needs_at_one_time() {
    let sidecar = |amount| merged(cpu(amount), &json!({"restartPolicy": "Always"}));
    for (spec, expected) in [
        (json!({"containers": [cpu("2")]}), "a"),
        (json!({"containers": [cpu("2001m")]}), "cpu"),
        (json!({"containers": [cpu("1"), cpu("1100m")]}), "cpu"),
        (json!({"containers": [cpu("2")], "initContainers": [cpu("2"), cpu("2")]}), "a"),
        (json!({"containers": [cpu("1")], "initContainers": [cpu("3")]}), "cpu"),
        (json!({"containers": [cpu("1500m")], "initContainers": [sidecar("1")]}), "cpu"),
        (json!({"initContainers": [sidecar("1"), cpu("1500m")]}), "cpu"),
        (json!({"initContainers": [cpu("1500m"), sidecar("1")]}), "a"),
        (json!({"containers": [cpu("1900m")], "overhead": {"cpu": "100m"}}), "a"),
        (json!({"initContainers": [cpu("2")], "overhead": {"cpu": "100m"}}), "cpu"),
        (json!({"containers": [cpu("1")], "resources": {"requests": {"cpu": "2"}}}), "a"),
        (json!({"containers": [cpu("1")], "resources": {"requests": {"cpu": "3"}}}), "cpu"),
        (json!({"containers": [asks(&json!({"memory": "1024Mi"}))]}), "a"),
        (json!({"containers": [asks(&json!({"memory": "1073741825"}))]}), "memory"),
        (json!({"containers": [asks(&json!({"example.com/gpu": "1"}))]}), "example.com/gpu"),
        (json!({"containers": [asks(&json!({"example.com/gpu": "0"}))]}), "a"),
    ] {
        assert_eq!(on_one_node(&json!({}), &[], &spec), expected, "{spec}");
    }
}

#[test]
fn live_pods_take_room() {
    let gpu = json!({"example.com/gpu": "1"});
    let needs = |requests: &Value| json!({"spec": {"containers": [asks(requests)]}});
    let large = needs(&json!({"cpu": "1500m"}));
    let ending = json!({"metadata": {"deletionTimestamp": "2025-01-01T00:00:00Z"}});
    for (allocatable, other, web, expected) in [
        (json!({}), large.clone(), needs(&json!({"cpu": "500m"})), "a"),
        (json!({}), large.clone(), large.clone(), "cpu"),
        (json!({}), merged(large.clone(), &json!({"status": {"phase": "Succeeded"}})), large.clone(), "a"),
        (json!({}), merged(large.clone(), &json!({"spec": {"nodeName": ""}})), large.clone(), "a"),
        (json!({}), merged(large.clone(), &ending), large.clone(), "a"),
        (json!({"cpu": "1"}), large.clone(), needs(&json!({})), "a"),
        (json!({"pods": "2"}), json!({}), needs(&json!({})), "a"),
        (json!({"pods": "1"}), json!({}), needs(&json!({})), "pods"),
        (gpu.clone(), json!({}), needs(&gpu), "a"),
        (gpu.clone(), needs(&gpu), needs(&gpu), "example.com/gpu"),
    ] {
        let size = json!({"status": {"allocatable": allocatable}});
        assert_eq!(on_one_node(&size, &[pod("db", "a", &other)], &web["spec"]), expected, "{size} {other} {web}");
    }
}

#[test]
fn selectors_and_node_affinity() {
    let terms = |terms: Value| requires("nodeAffinity", &json!({"nodeSelectorTerms": terms}));
    let all = |tests: &[Value]| terms(json!([{"matchExpressions": tests}]));
    let named = |name| json!({"matchFields": [test("metadata.name", "In", &[name])]});
    for (spec, expected) in [
        (json!({}), "abcd"),
        (json!({"nodeSelector": {"zone": "west"}}), "bc"),
        (json!({"nodeSelector": {"zone": "west", "rank": "2"}}), "selector"),
        (all(&[test("zone", "In", &["east", "north"])]), "a"),
        (all(&[test("zone", "NotIn", &["east"])]), "bcd"),
        (all(&[test("zone", "Exists", &[])]), "abc"),
        (all(&[test("zone", "DoesNotExist", &[])]), "d"),
        (all(&[test("rank", "Gt", &["2"])]), "bc"),
        (all(&[test("rank", "Gt", &["2"]), test("rank", "Lt", &["10"])]), "b"),
        (terms(json!([named("a"), named("d")])), "ad"),
        (terms(json!([named("home")])), "affinity"),
        (terms(json!([{}])), "affinity"),
        (merged(terms(json!([named("a"), named("b")])), &json!({"nodeSelector": {"zone": "west"}})), "b"),
    ] {
        assert_eq!(in_zones(&[], &spec), expected, "{spec}");
    }
}

#[test]
fn taints_cordons_and_readiness() {
    let tainted = |effect| json!({"spec": {"taints": [{"key": "team", "value": "db", "effect": effect}]}});
    let not_ready = json!({"status": {"conditions": [{"type": "Ready", "status": "False"}]}});
    let cordoned = json!({"spec": {"unschedulable": true}});
    let rolled = merged(cordoned.clone(), &json!({"metadata": {"annotations": {"noderoll/cordon": "run-1"}}}));
    let recovered = json!({"spec": {"taints": [{"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}]}});
    let everything = json!([{"operator": "Exists"}]);
    for (node, tolerations, expected) in [
        (tainted("NoSchedule"), json!([]), "taint"),
        (tainted("NoExecute"), json!([]), "taint"),
        (tainted("PreferNoSchedule"), json!([]), "a"),
        (tainted("NoSchedule"), json!([{"key": "team", "value": "db"}]), "a"),
        (tainted("NoSchedule"), json!([{"key": "team", "value": "web"}]), "taint"),
        (tainted("NoSchedule"), json!([{"key": "team", "operator": "Exists"}]), "a"),
        (tainted("NoSchedule"), json!([{"key": "other", "operator": "Exists"}]), "taint"),
        (tainted("NoSchedule"), json!([{"operator": "Exists", "effect": "NoExecute"}]), "taint"),
        (tainted("NoExecute"), everything.clone(), "a"),
        (cordoned.clone(), json!([]), "no node"),
        (cordoned, everything.clone(), "a"),
        (rolled, everything.clone(), "no node"),
        (not_ready, everything, "no node"),
        (recovered, json!([]), "a"),
    ] {
        assert_eq!(on_one_node(&node, &[], &json!({"tolerations": tolerations})), expected, "{node} {tolerations}");
    }
}

#[test]
fn pod_affinity() {
    let near = |app, key| term(app, key, &json!({}));
    let elsewhere = || pod("db", "b", &json!({"metadata": {"namespace": "bank"}}));
    for (others, terms, expected) in [
        (vec![plain("db", "b")], json!([near("db", "host")]), "b"),
        (vec![plain("db", "b")], json!([near("db", "zone")]), "bc"),
        (vec![plain("db", "home")], json!([near("db", "zone")]), "a"),
        (vec![plain("db", "home")], json!([near("db", "host")]), "affinity"),
        (vec![plain("db", "d")], json!([near("db", "zone")]), "affinity"),
        // The first of a group may start in any domain, and the others follow it.
        (vec![], json!([near("web", "zone")]), "abc"),
        (vec![plain("web-2", "c")], json!([near("web", "zone")]), "bc"),
        // One pod must match every term.
        (vec![plain("db", "b"), plain("cache", "b")], json!([near("db", "host"), near("cache", "host")]), "affinity"),
        (vec![elsewhere()], json!([near("db", "host")]), "affinity"),
        (vec![elsewhere()], json!([term("db", "host", &json!({"namespaces": ["bank"]}))]), "b"),
        (vec![elsewhere()], json!([term("db", "host", &json!({"namespaceSelector": {}}))]), "b"),
    ] {
        assert_eq!(in_zones(&others, &requires("podAffinity", &terms)), expected, "{terms}");
    }
}

#[test]
fn anti_affinity_holds_both_ways() {
    let all_but = |key: &str| json!({"labelSelector": {"matchLabels": {}}, "topologyKey": "host", key: ["app"]});
    let away = |app, key| term(app, key, &json!({}));
    for (nodes, of_web, of_db, expected) in [
        (&["b"][..], away("db", "host"), away("web", "host"), "acd"),
        (&["b"], away("db", "zone"), away("web", "zone"), "ad"),
        (&["home", "b"], away("db", "zone"), away("web", "zone"), "d"),
        (&["d"], away("db", "zone"), away("web", "zone"), "abcd"),
        (&["a", "b", "c", "d"], away("db", "host"), away("web", "host"), "anti-affinity"),
        (&["b"], away("cache", "host"), away("cache", "host"), "abcd"),
        (&["b"], json!({"topologyKey": "host"}), json!({"topologyKey": "host"}), "abcd"),
        (&["b"], all_but("mismatchLabelKeys"), all_but("mismatchLabelKeys"), "acd"),
        (&["b"], all_but("matchLabelKeys"), all_but("matchLabelKeys"), "abcd"),
    ] {
        let dbs = |spec| nodes.iter().map(|on| with_spec(&format!("db-{on}"), on, &spec)).collect::<Vec<_>>();
        let avoids = |term: &Value| requires("podAntiAffinity", &json!([term]));
        assert_eq!(in_zones(&dbs(json!({})), &avoids(&of_web)), expected, "web has {of_web}");
        assert_eq!(in_zones(&dbs(avoids(&of_db)), &json!({})), expected, "db has {of_db}");
    }
}

#[test]
fn a_namespace_selector_rules_out_no_node_unless_the_namespaces_are_known() {
    let db = [pod("db", "b", &json!({"metadata": {"namespace": "bank"}}))];
    let terms = json!([term("db", "host", &json!({"namespaceSelector": {"matchLabels": {"team": "money"}}}))]);
    for (kind, team, expected) in [
        ("podAffinity", Some("money"), "b"),
        ("podAffinity", Some("other"), "affinity"),
        ("podAffinity", None, "abcd"),
        ("podAntiAffinity", Some("money"), "acd"),
        ("podAntiAffinity", None, "abcd"),
    ] {
        let namespaces = team.map(|team| vec![parse(json!({"metadata": {"name": "bank", "labels": {"team": team}}}))]);
        let inputs = Inputs { namespaces, ..Inputs::default() };
        assert_eq!(verdict(&zoned_nodes(), &db, &requires(kind, &terms), inputs), expected, "{kind} {team:?}");
    }
}

#[test]
fn topology_spread() {
    let west = json!({"nodeSelector": {"zone": "west"}});
    let by_host = json!({"topologyKey": "host"});
    for (nodes, rule, spec, expected) in [
        (&[][..], json!({}), json!({}), "abc"),
        (&["b"], json!({}), json!({}), "a"),
        (&["b"], json!({"maxSkew": 2}), json!({}), "abc"),
        (&["b"], json!({"whenUnsatisfiable": "ScheduleAnyway"}), json!({}), "abcd"),
        (&["b"], json!({"labelSelector": {"matchLabels": {"app": "db"}}}), json!({}), "abc"),
        (&["a", "b"], json!({}), json!({}), "abc"),
        (&["a", "b"], json!({"minDomains": 3}), json!({}), "spread"),
        (&["b"], json!({}), west.clone(), "bc"),
        (&["b"], json!({"nodeAffinityPolicy": "Ignore"}), west, "spread"),
        // The node that is out is an empty domain, unless its cordon's taint counts.
        (&["a", "b", "c", "d"], by_host.clone(), json!({}), "spread"),
        (&["a", "b", "c", "d"], merged(by_host, &json!({"nodeTaintsPolicy": "Honor"})), json!({}), "abcd"),
    ] {
        let others: Vec<_> = nodes.iter().map(|on| plain(&format!("web-{on}"), on)).collect();
        let rule = merged(term("web", "zone", &json!({"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"})), &rule);
        let spec = merged(spec, &json!({"topologySpreadConstraints": [rule]}));
        assert_eq!(in_zones(&others, &spec), expected, "{nodes:?} {spec}");
    }
}

#[test]
fn host_ports() {
    let port = |changes: Value| json!({"ports": [merged(json!({"containerPort": 80, "hostPort": 80}), &changes)]});
    let serves = |changes| json!({"containers": [port(changes)]});
    let at = |address| serves(json!({"hostIP": address}));
    let sidecar = merged(port(json!({})), &json!({"restartPolicy": "Always"}));
    for (other, web, expected) in [
        (serves(json!({})), serves(json!({"protocol": "TCP"})), "host port"),
        (serves(json!({})), serves(json!({"protocol": "UDP"})), "a"),
        (serves(json!({})), serves(json!({"hostPort": 81})), "a"),
        (serves(json!({"hostPort": 0})), serves(json!({"hostPort": 0})), "a"),
        (serves(json!({})), merged(serves(json!({"hostPort": 0})), &json!({"hostNetwork": true})), "host port"),
        (at("10.0.0.1"), at("10.0.0.2"), "a"),
        (at("10.0.0.1"), at("10.0.0.1"), "host port"),
        (at("10.0.0.1"), at("0.0.0.0"), "host port"),
        (at(""), at("10.0.0.1"), "host port"),
        (json!({"initContainers": [port(json!({}))]}), serves(json!({})), "a"),
        (json!({"initContainers": [sidecar]}), serves(json!({})), "host port"),
    ] {
        assert_eq!(on_one_node(&json!({}), &[with_spec("db", "a", &other)], &web), expected, "{other} {web}");
    }
}

#[test]
fn volumes() {
    let within = |term: Value| json!({"spec": {"nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}}});
    let on = |key, value| within(json!({"matchExpressions": [test(key, "In", &[value])]}));
    let labelled = |key: &str, zones| json!({"metadata": {"labels": {key: zones}}});
    let claim = json!({"name": "data", "persistentVolumeClaim": {"claimName": "web-data"}});
    for (changes, mount, expected) in [
        (json!({}), &claim, "abcd"),
        (on("zone", "west"), &claim, "bc"),
        (on("host", "home"), &claim, "volume"),
        (within(json!({"matchFields": [test("metadata.name", "In", &["home"])]})), &claim, "abcd"),
        (on("host", "home"), &json!({"name": "data", "ephemeral": {}}), "abcd"),
        (merged(on("host", "home"), &json!({"status": {"phase": "Released"}})), &claim, "abcd"),
        (merged(on("host", "home"), &json!({"spec": {"claimRef": {"namespace": "bank"}}})), &claim, "abcd"),
        (labelled("topology.kubernetes.io/zone", "east"), &claim, "ad"),
        (labelled("failure-domain.beta.kubernetes.io/zone", "north__west"), &claim, "bcd"),
    ] {
        let bound =
            json!({"spec": {"claimRef": {"namespace": "shop", "name": "web-data"}}, "status": {"phase": "Bound"}});
        let inputs = Inputs { volumes: vec![parse(merged(bound, &changes))], ..Inputs::default() };
        assert_eq!(verdict(&zoned_nodes(), &[], &json!({"volumes": [mount]}), inputs), expected, "{changes} {mount}");
    }
}

#[test]
fn a_template_that_names_its_node_has_no_other() {
    let inputs = Inputs { pinned: ["web".into()].into(), ..Inputs::default() };
    assert_eq!(verdict(&zoned_nodes(), &[], &json!({}), inputs), "node name");
}

#[test]
fn a_replacement_takes_room_and_one_without_a_place_waits_for_its_node() {
    let pods = ["web-1", "web-2"].map(|name| with_spec(name, "home", &json!({"containers": [cpu("1500m")]})));
    let nodes = [node("home", &json!({"status": {"allocatable": {"cpu": "3"}}})), node("a", &json!({}))];
    let mut model = Placement::new(&nodes, &pods, Inputs::default());
    model.take_out("home");

    assert!(model.what_if(|model| model.place(&pods[1])).is_ok());
    assert_eq!(model.node_of(&pods[1]), Some("home"));
    assert_eq!(model.place(&pods[0]).unwrap().name, "a");
    let NoPlace { detail, tied, .. } = model.place(&pods[1]).unwrap_err();

    assert_eq!(detail, "it requests 1500m of cpu, and a, which comes closest, has 500m free");
    assert_eq!((tied, model.node_of(&pods[1])), (false, None));
    model.put_back(["home"]);
    assert_eq!(pods.each_ref().map(|pod| model.node_of(pod)), [Some("a"), Some("home")]);
}

#[test]
fn a_pod_is_tied_only_to_a_node_that_can_take_it_again() {
    for (host, tied) in [("home", true), ("gone", false)] {
        let web = with_spec("web", "home", &json!({"nodeSelector": {"host": host}}));
        let mut model = Placement::new(&zoned_nodes(), std::slice::from_ref(&web), Inputs::default());
        model.take_out("home");
        assert_eq!(model.place(&web).unwrap_err().tied, tied, "{host}");
    }
}

#[test]
fn a_surged_pod_must_fit_beside_the_old_one_unless_its_rule_follows_the_revision() {
    for (keys, fits) in [(json!([]), false), (json!(["pod-template-hash"]), true)] {
        let apart = requires("podAntiAffinity", &json!([term("web", "zone", &json!({"matchLabelKeys": keys}))]));
        let web = pod("web", "home", &json!({"metadata": {"labels": {"pod-template-hash": "1"}}, "spec": apart}));
        let mut model = Placement::new(&zoned_nodes()[..2], std::slice::from_ref(&web), Inputs::default());
        model.take_out("home");
        assert_eq!(model.place(&Rc::new(web.next_revision())).is_ok(), fits, "{keys}");
    }
}
