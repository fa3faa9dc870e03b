//! Gates that are Prometheus queries.

use std::time::Duration;

use super::stand_in::{StandIn, http};
use super::*;
use crate::roll::{Rolling, idle_agents};

const CRITICAL: &str = r#"ALERTS{alertstate="firing", severity="critical"}"#;
const NOTHING: &str = r#"{"status": "success", "data": {"resultType": "vector", "result": []}}"#;
const FIRING: &str =
    r#"{"status": "success", "data": {"resultType": "vector", "result": [{"metric": {"alertname": "Late"}}]}}"#;
const SECRET: &str = "s3cr3t-0123456789";

/// Starts Prometheus, and gives the gate that asks it by URL and the one that asks its Service.
fn start(cluster: &Cluster, how: Value) -> [Value; 2] {
    let it = cluster.call("prometheus.start", how);
    [at(text(&it["url"])), json!({"query": CRITICAL, "namespace": it["namespace"], "service": it["service"]})]
}

fn at(url: &str) -> Value {
    json!({"query": CRITICAL, "url": url})
}

fn gated(gate: &Value, more: Value) -> Value {
    json!({"gates": [merged(gate.clone(), more)]})
}

fn set_alert(cluster: &Cluster, what: &str) {
    let labels = json!({"severity": "critical", "instance": "db-1"});
    cluster.call(&format!("prometheus.{what}"), json!({"alert": "DiskFull", "labels": labels}));
}

fn at_once(gate: &Value, more: Value) -> Value {
    healthy(merged(json!({"wait": false}), gated(gate, more)))
}

#[track_caller]
fn cannot_ask(outcome: Outcome, why: &str) -> Outcome {
    assert_eq!(outcome.column("unhealthy", "reason"), ["GateCannotAsk"], "{outcome}");
    outcome.code(14).says(why)
}

#[test]
fn a_query_is_judged_alike_by_url_and_by_service() {
    let cluster = Cluster::bare();
    let gates = start(&cluster, json!({}));
    let ask = |gate, query: &str| cluster.run(at_once(gate, json!({"query": query})));
    cluster.call("prometheus.fire", json!({"alert": "Odd", "labels": {"note": "a+b&c=d #é/%41"}}));
    set_alert(&cluster, "fire");
    for gate in &gates {
        ask(gate, CRITICAL).code(14).says(r#"Alert DiskFull: GateClosed: {severity="critical", instance="db-1"}"#);
        ask(gate, "ALERTS{note=\"a+b&c=d #é/%41\"}\n# why").code(14).says("Alert Odd");
        ask(gate, "vector(0)").code(14).says("Series vector(0): GateClosed: {} is 0");
        ask(gate, "ALERTS[1m]").code(14).says("Alert DiskFull");
        ask(gate, r#"ALERTS{severity="page"}"#).succeeded();
        cannot_ask(ask(gate, r#"up{store="dead"}"#), "may lack series: remote_read");
        cannot_ask(ask(gate, "ALERTS + on() ALERTS"), "the query failed (422): found duplicate series");
        for (query, why) in [("up{", "parse error"), ("0", "gives a scalar"), (r#""""#, "gives a string")] {
            let waiting = json!({"state": "prepared", "name": "node-a", "timeout": 0});
            cluster.run(merged(waiting, gated(gate, json!({"query": query})))).code(2).says("gates[0]").says(why);
        }
    }
    let both = cluster.run(healthy(json!({"wait": false, "gates": gates})));
    assert_eq!(reasons(&both, "unhealthy"), ["DiskFull: GateClosed"]);
    cluster.assert_nothing_written();
    set_alert(&cluster, "resolve");

    let [by_url, by_service] = &gates;
    let reading = json!({"apiGroups": ["", "apps"], "resources": ["*"], "verbs": ["list", "watch"]});
    let proxy = json!({"apiGroups": [""], "resources": ["services/proxy"], "resourceNames": ["prometheus:9090"], "verbs": ["get"]});
    cannot_ask(cluster.limited(json!([reading]), at_once(by_service, json!({}))).run(), "services/proxy");
    cluster.limited(json!([reading, proxy]), at_once(by_service, json!({}))).run().succeeded();
    cluster.run(at_once(by_service, json!({"service": " Prometheus:web/ "}))).succeeded();
    cannot_ask(cluster.run(at_once(by_service, json!({"service": "other:9090"}))), "\"other\" not found");
    cannot_ask(cluster.run(at_once(by_service, json!({"service": "prometheus:9090/x"}))), "404");

    cluster.call("prometheus.stop", json!({}));
    cannot_ask(ask(by_url, CRITICAL), "Connection refused");
    cannot_ask(ask(by_service, CRITICAL), "no endpoints available");
    // The 503 is not the API server's own, so the deadline does not blame the cluster.
    cannot_ask(timed_out("no endpoints", || cluster.module(healthy(gated(by_service, json!({}))))), "monitoring/");
}

#[test]
fn tls_a_login_and_a_path_prefix_are_used_and_no_secret_is_shown() {
    let cluster = Cluster::bare();
    let [by_url, by_service] = start(&cluster, json!({"tls": true, "prefix": "/metrics/main"}));
    let (url, trusted) = (text(&by_url["url"]), json!({"ca_cert": cluster.info["ca_cert"]}));
    cluster.run(at_once(&by_service, json!({}))).succeeded();
    for url in [url.into(), format!(" {url}/ "), format!("{url}/api/v1/query"), url.replace("https", "HTTPS")] {
        cluster.run(at_once(&at(&url), trusted.clone())).succeeded();
    }
    cluster.run(at_once(&by_url, json!({"validate_certs": "no"}))).succeeded();
    let stranger = cluster.call("certificate", json!({"user": "stranger", "trusted": false}));
    cannot_ask(cluster.run(at_once(&by_url, json!({"ca_cert": stranger["client_cert"]}))), "TLS failed");
    cluster.run(at_once(&by_url, json!({"ca_cert": "missing.pem"}))).code(2).says("gates[0]").says("missing.pem");

    let [by_url, by_service] = start(&cluster, json!({"login": true}));
    let with_login = |login| at_once(&at(&text(&by_url["url"]).replace("//", &format!("//{login}@"))), json!({}));
    cluster.run(with_login("roller:p%40ss%2Fw%3Ard-9")).succeeded();
    cluster.run(with_login("roller:p@ss%2Fw:rd-9")).succeeded();
    cannot_ask(cluster.module(with_login("roller:pw1")).spawn().finish(), "401").never_mentions("pw1");
    cannot_ask(cluster.run(at_once(&by_service, json!({}))), "401 Unauthorized. It needs `url`");
}

#[test]
fn a_roll_waits_for_an_alert_to_resolve_at_each_of_its_steps() {
    let cluster = idle_agents(2);
    let [by_url, by_service] = start(&cluster, json!({}));
    let step = |state, gate| cluster.step(state, "agent-1", gated(gate, json!({}))).with(json!({"drain": false}));
    set_alert(&cluster, "fire");
    step("planned", &by_service).with(json!({"wait": false})).run().code(14).says("Alert DiskFull");
    let mut calls = [step("planned", &by_url).spawn(), step("prepared", &by_service).spawn()];
    calls.iter_mut().for_each(|call| call.wait_for_progress("waiting for Alert DiskFull"));
    cluster.assert_nothing_written();
    set_alert(&cluster, "resolve");
    calls.into_iter().for_each(|call| drop(call.finish().succeeded()));

    // An alert that the cordon brings on holds the restart of a node that is not drained.
    set_alert(&cluster, "fire");
    let mut confirmed = step("confirmed", &by_url).with(gated(&by_url, json!({"after_cordon": true}))).spawn();
    confirmed.wait_for_progress("after the cordon: waiting for the gate on Alert DiskFull");
    set_alert(&cluster, "resolve");
    confirmed.finish().succeeded();

    // Prometheus went down with the node.
    cluster.call("prometheus.stop", json!({}));
    cluster.restart("agent-1");
    let mut restore = step("restored", &by_service).spawn();
    restore.wait_for_progress("settling: waiting for Prometheus monitoring/prometheus:9090 (GateCannotAsk: the API");
    assert!(!cluster.is_cordoned("agent-1"), "its pod may need that node");
    start(&cluster, json!({}));
    restore.finish().succeeded();
    cluster.assert_nothing_left();

    let mut stable =
        cluster.module(healthy(gated(&by_url, json!({})))).with(json!({"stable_for": "1h", "timeout": 0})).spawn();
    stable.wait_for_progress("must stay so");
    set_alert(&cluster, "fire");
    stable.wait_for_progress("waiting for Alert DiskFull");
}

#[test]
fn what_is_not_a_whole_answer_from_prometheus_keeps_the_gate_closed() {
    let cluster = Cluster::bare();
    let server = StandIn::start(|request, _| match request.split('/').nth(1).unwrap() {
        "open" => http("200 OK", NOTHING),
        "login" => http("200 OK", "<!DOCTYPE html><title>Sign in</title>"),
        "other" => http("200 OK", r#"{"status": "ok"}"#),
        "moved" => http(&format!("302 Found\r\nLocation: /open/api/v1/query?state={SECRET}"), NOTHING),
        "huge" => http("200 OK", &format!("{NOTHING}{}", " ".repeat(3 << 20))),
        "echo" => http("502 Bad Gateway", request.lines().find(|line| line.contains("Bearer")).unwrap()),
        "unfinished" => http("200 OK", &format!("{NOTHING} ")).trim_end().into(),
        _ => String::new(),
    });
    let under = |path: &str, more| at_once(&at(&format!("{}/{path}", server.url)), more);
    let cases = [
        ("login", "a login page"),
        ("other", "not Prometheus's"),
        ("moved", "a redirect (302 Found) to /open/api/v1/query, which is not followed"),
        ("huge", "larger than 2 MiB"),
    ];
    each_case(cases, |(path, why)| drop(cannot_ask(cluster.run(under(path, json!({}))), why).never_mentions(SECRET)));
    for path in ["silent", "unfinished"] {
        let waiting = || cluster.module(under(path, json!({}))).with(json!({"wait": true}));
        cannot_ask(timed_out("GateCannotAsk", waiting), "no answer in");
    }
    cluster.run(under("open", json!({}))).succeeded();
    let sent = server.requests().join("\n").to_lowercase();
    assert!(!sent.contains("authorization"), "the cluster's credentials stay with the cluster: {sent}");

    let echoed = cluster.module(under("echo", json!({"token": format!("{SECRET}\n")}))).spawn().finish();
    cannot_ask(echoed, "502 Bad Gateway: authorization: Bearer ********").never_mentions(SECRET);
    assert!(server.requests().last().unwrap().lines().any(|line| line == format!("authorization: Bearer {SECRET}")));
}

#[test]
fn no_wait_succeeds_on_an_old_answer_and_no_drain_depends_on_prometheus() {
    let cluster = idle_agents(2);
    cluster.workload(json!({"name": "clinging", "kind": "Pod", "node": "agent-1", "sim": {"stop": "never"}}));
    for state in ["healthy", "planned", "prepared", "drained"] {
        // The only open answer is old by the time that it arrives.
        let server = StandIn::start(|_, earlier| {
            std::thread::sleep(Duration::from_millis(if earlier == 0 { 300 } else { 0 }));
            http("200 OK", if earlier == 0 { NOTHING } else { FIRING })
        });
        let gates = gated(&at(&server.url), json!({"after_cordon": state == "drained"}));
        let call = cluster.step(state, "agent-1", gates).with(json!({"wait": false, "force": true}));
        call.run().code(14).says("Alert Late").has("evicted", json!([]));
    }

    let server = StandIn::start(|_, _| http("200 OK", NOTHING));
    let options = merged(gated(&at(&server.url), json!({})), json!({"force": true}));
    let mut prepare = cluster.step("prepared", "agent-1", options).spawn();
    prepare.wait_until("the eviction", |_| cluster.get("Pod", "clinging")["metadata"]["deletionTimestamp"].is_string());
    let asked = server.requests().len();
    cluster.simulate("clinging", "stop", "0");
    prepare.finish().succeeded();
    assert_eq!(server.requests().len(), asked);
}

#[test]
fn keys_that_do_not_fit_are_refused_without_quoting_an_address() {
    let url = |url: &str| at(&url.replace("SECRET", SECRET));
    let plain = |more| merged(at("http://127.0.0.1:1"), more);
    let service = |name: &str| json!({"query": "up", "namespace": "a", "service": name.replace("SECRET", SECRET)});
    let cases = [
        (json!({"query": "up"}), "either `url`, or `service` with `namespace`"),
        (json!({"query": "up", "service": "a:1"}), "either `url`"),
        (plain(service("a:1")), "either `url`"),
        (plain(json!({"namespace": "a"})), "either `url`"),
        (plain(json!({"query": " "})), "gates[0].url needs a `query`"),
        (plain(json!({"kind": "Pod"})), "gates[0].kind is for a gate on objects"),
        (plain(json!({"ca_cert": "ca.pem"})), "plain http"),
        (json!({"kind": "Pod", "condition": "Ready", "token": SECRET}), "gates[0].token needs a `query`"),
        (merged(service("a:1"), json!({"token": SECRET})), "gates[0].token goes only with `url`"),
        (merged(service("a:1"), json!({"validate_certs": false})), "goes only with `url`"),
        (merged(service("a:1"), json!({"namespace": "a/b"})), "not a Kubernetes name"),
        (merged(url("http://me:SECRET@127.0.0.1:1"), json!({"token": SECRET})), "only one"),
        (url("me:SECRET@127.0.0.1:1"), "http or https URL"),
        (url("ftp://me:SECRET@127.0.0.1:1"), "http or https URL"),
        (url("http://me:SECRET@"), "http or https URL"),
        (url("http://127.0.0.1:SECRET"), "http or https URL"),
        (url("http://127.0.0.1:1/SECRET@127.0.0.1:1"), "%2F"),
        (url("http://127.0.0.1:1/graph?key=SECRET"), "before any ?"),
        (service("prometheus"), "NAME:PORT"),
        (service("https:prometheus"), "NAME:PORT"),
        (service("prometheus.monitoring.svc:9090"), "NAME:PORT"),
        (service("http://me:SECRET@prometheus:9090"), "NAME:PORT"),
        (service("prometheus:9090/a/../b"), "NAME:PORT"),
    ];
    each_case(cases, |(gate, why)| {
        // Its kubeconfig is empty, so a gate that was wrongly taken reaches no cluster.
        let module = Module::new(at_once(gate, json!({}))).env("KUBECONFIG", "/dev/null");
        module.run().code(2).says(why).never_mentions(SECRET);
    });
}

#[test]
fn the_manuals_gate_for_ceph_opens_only_when_every_placement_group_is_clean() {
    let manual = include_str!("../../../docs/reference/health.md");
    let recipe = manual.lines().find(|line| line.contains("query: sum(ceph_pg"));
    let query = recipe.unwrap().split_once("query: ").unwrap().1;
    let cluster = Cluster::new(json!({"controllers": false}));
    let gate = json!({"query": query, "url": cluster.call("prometheus.start", json!({}))["url"]});
    let check = || cluster.module(json!({"state": "healthy", "wait": false, "gates": [gate]})).run();
    let set = |name: &str, value: u32| cluster.call("prometheus.set", json!({"name": name, "value": value}));

    check().code(14).says("GateClosed");
    set("ceph_pg_total", 128);
    set("ceph_pg_clean", 100);
    check().code(14).says("GateClosed");
    set("ceph_pg_clean", 128);
    check().succeeded();
}
