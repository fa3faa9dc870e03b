//! Reads the answer to a query. Only a complete, empty list of series opens the gate.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use http::{Response, header};
use noderoll_core::findings::{Cause, Finding};
use noderoll_core::gather::Gather;
use noderoll_core::health::CLOSED;
use noderoll_core::order::Order;
use noderoll_core::text;
use serde_json::Value;

const MOST_NAMES: usize = 20;
const SERIES_PER_NAME: usize = 3;
const LABELS_PER_SERIES: usize = 5;
/// The labels that say most about what is wrong come first.
const TELLING_LABELS: [&str; 6] = ["alertstate", "severity", "namespace", "pod", "node", "instance"];

pub enum Answer {
    /// One finding for each name, and none if the gate is open.
    Series(Vec<Finding>),
    /// Why there is no telling.
    Unknown(String),
    /// Why this query can never open the gate.
    BadQuery(String),
}

pub fn read(query: &str, response: &Response<Bytes>) -> Answer {
    let body: Value = serde_json::from_slice(response.body()).unwrap_or_default();
    match (response.status().as_u16(), body["status"].as_str(), body["error"].as_str()) {
        (200, Some("success"), _) => read_result(query, &body),
        (400, Some("error"), Some(error)) if body["errorType"] == "bad_data" => {
            Answer::BadQuery(format!("Prometheus rejects the query: {error}"))
        }
        (code, Some("error"), Some(error)) => Answer::Unknown(format!("the query failed ({code}): {error}")),
        _ => Answer::Unknown(describe_other(response, &body)),
    }
}

fn read_result(query: &str, body: &Value) -> Answer {
    match (body["data"]["resultType"].as_str(), body["data"]["result"].as_array()) {
        (Some(kind @ ("scalar" | "string")), _) => Answer::BadQuery(format!(
            "the query gives a {kind}, not series. Write one that returns nothing when all is well, such as up == 0"
        )),
        (Some("vector" | "matrix"), Some(series)) => match why_partial(body).filter(|_| series.is_empty()) {
            Some(why) => Answer::Unknown(format!("the answer may lack series: {why}")),
            None => Answer::Series(findings(query, series)),
        },
        _ => Answer::Unknown("the answer has no list of series".into()),
    }
}

fn why_partial(body: &Value) -> Option<&str> {
    let mut warnings = body["warnings"].as_array().into_iter().flatten().map(|it| it.as_str().unwrap_or("a warning"));
    // Some releases put advice on the query's style among the warnings. VictoriaMetrics has a flag instead.
    let warning = warnings.find(|warning| !warning.starts_with("PromQL info:"));
    warning.or((body["isPartial"] == true).then_some("it is marked as partial"))
}

/// An answer from whatever stands before Prometheus, or in its place.
fn describe_other(response: &Response<Bytes>, body: &Value) -> String {
    let (status, content) = (response.status(), String::from_utf8_lossy(response.body()));
    let is_page = content.trim_start().starts_with('<');
    let of_api_server = body["message"].as_str().filter(|_| body["kind"] == "Status");
    match (status.as_u16(), of_api_server) {
        (403, Some(message)) => format!("the API server refuses (see deploy/rbac.yaml): {message}"),
        (code, Some(message)) => format!("the API server answers {code}: {message}"),
        (200..=299, _) if is_page => "the answer is a web page, such as a login page, and not Prometheus's".into(),
        (200..=299, _) => "the answer is not Prometheus's. Check the address and its path".into(),
        (300..=399, _) => format!("the answer is a redirect ({status}){}, which is not followed", target(response)),
        (401 | 403, _) => format!("the answer is {status}. It needs `url` with a valid login or `token`"),
        (404, _) => format!("the answer is {status}. Check the address and its path"),
        _ => text::chain(&[&format!("the answer is {status}"), &text::clip(if is_page { "" } else { &content }, 200)]),
    }
}

/// Without its login and parameters, which may be secret.
fn target(response: &Response<Bytes>) -> String {
    let location = response.headers().get(header::LOCATION).and_then(|it| it.to_str().ok()?.parse::<http::Uri>().ok());
    let shown = |to: http::Uri| {
        let scheme = to.scheme_str().map(|scheme| format!("{scheme}://")).unwrap_or_default();
        let place = to.authority().and_then(|it| it.as_str().rsplit('@').next()).unwrap_or_default();
        format!(" to {}", text::clip(&format!("{scheme}{place}{}", to.path()), 150))
    };
    location.map(shown).unwrap_or_default()
}

fn findings(query: &str, series: &[Value]) -> Vec<Finding> {
    let mut by_name = BTreeMap::<_, Vec<&Value>>::new();
    for one in series {
        let name = match one["metric"]["alertname"].as_str() {
            Some(alert) => ("Alert", alert),
            None => ("Series", one["metric"]["__name__"].as_str().unwrap_or(query)),
        };
        by_name.entry(name).or_default().push(one);
    }
    let finding = |kind, name, detail| Finding::new(kind, "", &text::clip(name, 100), Cause::new(CLOSED, detail));
    let mut names = by_name.into_iter();
    let mut findings = Vec::new();
    for ((kind, name), series) in names.by_ref().take(MOST_NAMES) {
        // Prometheus gives them in any order.
        let shown: BTreeSet<_> = series.iter().map(|one| describe(one)).filter(|it| !it.is_empty()).gather();
        let count = if series.len() > 1 { format!("{} series", series.len()) } else { String::new() };
        findings.push(finding(kind, name, text::quote(&text::chain(&[&count, &text::few(shown, SERIES_PER_NAME)]))));
    }
    if names.len() > 0 {
        let rest = text::few(names.map(|((_, name), _)| text::clip(name, 60)), 5);
        findings.push(finding("Series", query, format!("it also returns {rest}")));
    }
    findings
}

/// Such as `{job="node"} is 0`. An alert's value is always 1, and is left out.
fn describe(series: &Value) -> String {
    let labels = series["metric"].as_object().into_iter().flatten();
    let is_plain = |name: &str, value: &Value| {
        matches!(name, "__name__" | "alertname") || (name == "alertstate" && value == "firing")
    };
    let mut labels: Vec<_> = labels.filter(|(name, value)| !is_plain(name, value)).collect();
    labels.order_by_key(|(name, _)| TELLING_LABELS.iter().position(|it| it == name).unwrap_or(usize::MAX));
    let pairs = labels.iter().map(|(name, value)| {
        format!("{}=\"{}\"", text::clip(name, 40), text::clip(value.as_str().unwrap_or_default(), 80))
    });
    let labels = text::few(pairs, LABELS_PER_SERIES);
    match series["value"][1].as_str().filter(|_| series["metric"]["alertname"].is_null()) {
        Some(value) => format!("{{{labels}}} is {}", text::clip(value, 30)),
        None if labels.is_empty() => labels,
        None => format!("{{{labels}}}"),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read_json(code: u16, body: &Value) -> Answer {
        read("q", &Response::builder().status(code).body(body.to_string().into()).unwrap())
    }

    fn vector(series: Value) -> Value {
        json!({"status": "success", "data": {"resultType": "vector", "result": series}})
    }

    #[test]
    fn only_a_complete_and_empty_list_of_series_is_open() {
        let with = |key: &str, value: Value| {
            let mut body = vector(json!([]));
            body[key] = value;
            body
        };
        for (code, body, is_open) in [
            (200, vector(json!([])), true),
            (200, with("data", json!({"resultType": "matrix", "result": []})), true),
            (200, with("warnings", json!(["PromQL info: metric might not be a counter"])), true),
            (200, with("isPartial", json!(false)), true),
            (200, with("isPartial", json!(true)), false),
            (200, with("warnings", json!(["PromQL info: a", "PromQL warning: a mix of histograms and floats"])), false),
            (200, with("warnings", json!([{}])), false),
            (200, with("status", json!("error")), false),
            (200, with("data", json!({"resultType": "scalar", "result": []})), false),
            (200, with("data", json!({"resultType": "streams", "result": []})), false),
            (200, with("data", json!([])), false),
            (200, vector(Value::Null), false),
            (200, vector(json!([{}])), false),
            (200, json!([]), false),
            (206, vector(json!([])), false),
            (302, vector(json!([])), false),
            (503, vector(json!([])), false),
        ] {
            assert_eq!(matches!(read_json(code, &body), Answer::Series(it) if it.is_empty()), is_open, "{code} {body}");
        }
    }

    #[test]
    fn many_series_give_few_and_short_findings() {
        let alert = |index: usize| {
            let mut labels = json!({"alertname": format!("A{:02}", index % 30), "pod": format!("p{index:03}")});
            ["a", "b", "c", "d", "e"].iter().for_each(|name| labels[name] = "x".repeat(1000).into());
            json!({"metric": labels, "value": [0, "1"]})
        };
        let Answer::Series(found) = read_json(200, &vector((0..900).rev().map(alert).collect())) else { panic!() };
        assert_eq!(found.len(), MOST_NAMES + 1);
        assert!(found[0].describe().starts_with(r#"Alert A00: GateClosed: 30 series: {pod="p000", a="xx"#));
        assert!(found.iter().all(|it| it.cause.detail.len() <= text::QUOTE_LIMIT));
        assert_eq!(found[MOST_NAMES].cause.detail, "it also returns A20, A21, A22, A23, A24 and 5 more");
    }
}
