//! Reads single series from a page of Prometheus metrics, as etcd and the kubelet serve them.

pub struct Sample<'a> {
    labels: &'a str,
    pub value: f64,
}

impl<'a> Sample<'a> {
    /// For names and IDs, which hold no comma and nothing that needs an escape.
    pub fn label(&self, name: &str) -> Option<&'a str> {
        self.labels.split(',').find_map(|pair| pair.strip_prefix(name)?.strip_prefix("=\"")?.strip_suffix('"'))
    }
}

/// The samples of the metric `name` that have labels.
pub fn samples<'a>(page: &'a str, name: &'a str) -> impl Iterator<Item = Sample<'a>> {
    page.lines().filter_map(move |line| {
        let (labels, rest) = line.strip_prefix(name)?.strip_prefix('{')?.rsplit_once('}')?;
        Some(Sample { labels, value: rest.split_whitespace().next()?.parse().ok()? })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_metric_and_the_label_of_that_very_name_are_read() {
        let page = "# TYPE up gauge\nup{pod_uid=\"u\",pod=\"p\"} 1e+06 1700000000\r\nup_total{pod=\"q\"} 2\nup 3\n";
        let read: Vec<_> = samples(page, "up").map(|it| (it.label("pod"), it.label("uid"), it.value)).collect();
        assert_eq!(read, [(Some("p"), None, 1e6)]);
    }
}
