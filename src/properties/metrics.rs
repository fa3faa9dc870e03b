//! Pages of metrics, against a strict reading of Prometheus's text format.

use noderoll_core::metrics::samples;

use super::{Parser, texts};

pub const METRICS: Parser = Parser {
    name: "metrics",
    examples: || {
        texts(&[
            "# TYPE up gauge\nup{Local=\"a\",pod=\"b\"} 1\nup_total{pod=\"c\"} 2\n",
            r#"up{note="a \"b\", {c} \\",pod_uid="u",pod="web-1",} 1.5e+06 1700000000"#,
            "up{pod=\"a\"} NaN\r\nup{pod=\"\"} +Inf",
        ])
    },
    check,
};

fn check(input: &[u8]) -> bool {
    let page = String::from_utf8_lossy(input);
    let read = |text| samples(text, "up").map(|it| (it.label("pod"), it.value.to_bits())).collect::<Vec<_>>();
    // A damaged line hides no other.
    assert_eq!(read(&page), page.lines().flat_map(read).collect::<Vec<_>>());

    let mut is_any_valid = false;
    for line in page.lines() {
        assert!(line.starts_with("up{") || read(line).is_empty());
        // `label` promises only names and IDs.
        if let Some((pod, value)) = strictly(line).filter(|(pod, _)| !pod.unwrap_or_default().contains([',', '\\'])) {
            assert_eq!(read(line), [(pod, value.to_bits())]);
            is_any_valid = true;
        }
    }
    is_any_valid
}

/// The label `pod` and the value, if the line is a sample of `up`.
fn strictly(line: &str) -> Option<(Option<&str>, f64)> {
    let (mut rest, mut pod) = (line.strip_prefix("up{")?, None);
    while !rest.starts_with('}') {
        let (name, quoted) = rest.split_once("=\"")?;
        if name.is_empty() || !name.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'_') {
            return None;
        }
        let mut escaped = false;
        let end = quoted.find(|it| {
            let ends = it == '"' && !escaped;
            escaped = it == '\\' && !escaped;
            ends
        })?;
        pod = pod.or((name == "pod").then_some(&quoted[..end]));
        let after = &quoted[end + 1..];
        rest = if after.starts_with('}') { after } else { after.strip_prefix(',')? };
    }
    let sample = rest.strip_prefix("} ")?;
    let (value, time) = sample.split_once(' ').unwrap_or((sample, "0"));
    Some((pod, value.parse().ok()?)).filter(|_| time.parse::<i64>().is_ok())
}
