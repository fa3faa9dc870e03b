//! The label that takes a Node out of external load balancers, and who set it.

use super::Stamp;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Exclusion {
    pub by_roll: bool,
    /// The label was set in this second, or earlier. None if nothing records that.
    pub since: Option<Stamp>,
}

impl Exclusion {
    pub const LABEL: &str = "node.kubernetes.io/exclude-from-external-load-balancers";
    /// The annotation with which a roll marks the label as its own. It holds the time.
    pub const MARK: &str = "noderoll/load-balancer-exclusion";
    /// A field manager for the label alone, so that the API server's time for that manager is the label's.
    pub const MANAGER: &str = "noderoll-load-balancer";

    /// `owner` is the label's field manager, and the time of that manager's last change. The mark alone is not enough:
    /// it outlives the label's removal, and a later `kubectl label`.
    pub fn of(mark: Option<&str>, owner: Option<(&str, Option<Stamp>)>) -> Self {
        let by_roll = mark.is_some() && owner.is_none_or(|(manager, _)| manager == Self::MANAGER);
        let marked = mark.filter(|_| by_roll).and_then(|time| time.parse::<jiff::Timestamp>().ok());
        Self { by_roll, since: owner.and_then(|(_, time)| time).or(marked.map(Stamp::from)) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_label_is_a_rolls_only_with_the_mark_and_no_other_manager() {
        let (mark, marked, written) = ("1970-01-01T00:00:10Z", Stamp { seconds: 10 }, Stamp { seconds: 12 });
        for (mark, manager, by_roll, since) in [
            (Some(mark), Some(Exclusion::MANAGER), true, Some(written)),
            (Some(mark), None, true, Some(marked)),
            (Some("edited"), None, true, None),
            (Some(mark), Some("kubectl-label"), false, Some(written)),
            (None, Some(Exclusion::MANAGER), false, Some(written)),
            (None, None, false, None),
        ] {
            let found = Exclusion::of(mark, manager.map(|manager| (manager, Some(written))));
            assert_eq!(found, Exclusion { by_roll, since }, "{mark:?} {manager:?}");
        }
    }
}
