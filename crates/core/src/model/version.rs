//! Kubernetes versions as people write them, as kubelets report them, and as image tags carry them.

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

/// `v1.34.4+rke2r1`, `1.34.4` or `1.34`. What it leaves out matches anything.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Version {
    pub major: u32,
    pub minor: u32,
    patch: Option<u32>,
    /// What follows the numbers, such as `rc1` and `rke2r1`. An image tag cannot hold `+`, so that and `-` count alike.
    suffix: Vec<String>,
    written: String,
}

impl FromStr for Version {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let written = text.trim().to_lowercase();
        let mut parts = written.strip_prefix('v').unwrap_or(&written).split(['+', '-', '_']);
        let number = |digits: &str| digits.parse::<u32>().ok().filter(|number| number.to_string() == digits).ok_or(());
        let numbers = parts.next().unwrap_or_default().split('.').map(number).collect::<Result<Vec<_>, _>>()?;
        let suffix: Vec<_> = parts.map(String::from).collect();
        let is_word =
            |part: &String| !part.is_empty() && part.chars().all(|it| it.is_ascii_alphanumeric() || it == '.');
        let (major, minor, patch) = match numbers[..] {
            [major, minor] if suffix.is_empty() => (major, minor, None),
            [major, minor, patch] if suffix.iter().all(is_word) && written.len() <= 100 => (major, minor, Some(patch)),
            _ => return Err(()),
        };
        Ok(Self { major, minor, patch, suffix, written })
    }
}

impl fmt::Display for Version {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.written)
    }
}

impl Version {
    /// Whether a kubelet that reports `running` is at this version.
    pub fn is_met_by(&self, running: &str) -> bool {
        running.parse().is_ok_and(|running: Self| {
            self.has_numbers_of(&running) && (self.suffix.is_empty() || self.suffix == running.suffix)
        })
    }

    /// Whether a container of this image is at this version. RKE2's tags end in the build's date, and kubeadm's have
    /// only the numbers.
    pub fn is_met_by_image(&self, image: &str) -> bool {
        Self::of_image(image).is_some_and(|tag| {
            self.has_numbers_of(&tag) && (tag.suffix.is_empty() || tag.suffix.starts_with(&self.suffix))
        })
    }

    /// None if the image's tag is no version.
    pub fn of_image(image: &str) -> Option<Self> {
        let name = image.split('@').next().unwrap_or_default();
        name.rsplit_once(':').and_then(|(_, tag)| tag.parse().ok())
    }

    /// Whether such a kubelet leaves the containers that it finds Ready, until their probes have failed.
    pub fn keeps_containers_ready(kubelet: &str) -> bool {
        kubelet.parse().is_ok_and(|it: Self| (it.major, it.minor) >= (1, 35))
    }

    /// Whether such a kubelet, once restarted, posts no status until something in it changes.
    pub fn may_start_silently(kubelet: &str) -> bool {
        kubelet.parse().is_ok_and(|it: Self| matches!((it.major, it.minor, it.patch), (1, 32, Some(0..=2))))
    }

    fn has_numbers_of(&self, running: &Self) -> bool {
        (self.major, self.minor) == (running.major, running.minor)
            && self.patch.is_none_or(|it| Some(it) == running.patch)
    }

    /// Compares the numbers that both have.
    pub fn compare(&self, other: &Self) -> Ordering {
        let patches = self.patch.zip(other.patch).map_or(Ordering::Equal, |(own, other)| own.cmp(&other));
        (self.major, self.minor).cmp(&(other.major, other.minor)).then(patches)
    }

    /// As `compare`, and an earlier release of one Kubernetes version, such as `rke2r1` after `rke2r2`, is older too.
    pub fn is_older_than(&self, other: &Self) -> bool {
        let releases = self.release().zip(other.release()).filter(|(own, other)| own.0 == other.0);
        self.compare(other).then(releases.map_or(Ordering::Equal, |(own, other)| own.1.cmp(&other.1))).is_lt()
    }

    pub fn is_of_earlier_minor_than(&self, other: &Self) -> bool {
        (self.major, self.minor) < (other.major, other.minor)
    }

    fn release(&self) -> Option<(&str, u32)> {
        let last = self.suffix.last()?;
        let product = last.trim_end_matches(|it: char| it.is_ascii_digit());
        Some((product, last[product.len()..].parse().ok()?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn version(text: &str) -> Version {
        text.parse().unwrap()
    }

    #[test]
    fn what_a_version_leaves_out_matches_anything() {
        for (expected, running, met) in [
            (" V1.34.4+RKE2r1 ", "v1.34.4+rke2r1", true),
            ("1.34.4-rke2r1", "v1.34.4+rke2r1", true),
            ("1.34.4", "v1.34.4+rke2r1", true),
            ("1.34", "v1.34.4+rke2r1", true),
            ("1.3", "v1.34.4", false),
            ("1.34.1", "v1.34.10", false),
            ("1.34.4+rke2r1", "v1.34.4+rke2r10", false),
            ("1.34.4+rke2r1", "v1.34.4-rc1+rke2r1", false),
            ("1.34.4+rke2r1", "v1.34.4", false),
            ("1.34", "", false),
        ] {
            assert_eq!(version(expected).is_met_by(running), met, "{expected} {running}");
        }
    }

    #[test]
    fn an_image_is_judged_by_its_tag() {
        for (image, met) in [
            ("rancher/hardened-kubernetes:v1.34.4-rke2r1-build20260210", true),
            ("rancher/hardened-kubernetes:v1.34.4-rke2r2-build20260301", false),
            ("mirror:5000/kube-apiserver:v1.34.4@sha256:1f", true),
            ("mirror:5000/kube-apiserver:v1.33.4", false),
            ("mirror:5000/kube-apiserver", false),
            ("kube-apiserver:latest", false),
        ] {
            assert_eq!(version("v1.34.4+rke2r1").is_met_by_image(image), met, "{image}");
        }
    }

    #[test]
    fn a_kubelets_version_tells_how_it_comes_back() {
        for (kubelet, may_start_silently, keeps_containers_ready) in [
            ("v1.31.2", false, false),
            ("v1.32.0", true, false),
            ("v1.32.2+rke2r1", true, false),
            ("v1.32.3+rke2r1", false, false),
            ("v1.34.9", false, false),
            ("v1.35.0+k3s1", false, true),
            ("", false, false),
        ] {
            assert_eq!(Version::may_start_silently(kubelet), may_start_silently, "{kubelet}");
            assert_eq!(Version::keeps_containers_ready(kubelet), keeps_containers_ready, "{kubelet}");
        }
    }

    #[test]
    fn what_is_no_version_is_refused() {
        for text in
            ["", "1", "latest", "1.34.x", "1.34.", "1.34.4.1", "1.34+rke2r1", "1.34.4+", "1.034", "1,34", "1.34.4 x"]
        {
            assert!(text.parse::<Version>().is_err(), "{text}");
        }
    }

    #[test]
    fn versions_are_ordered_by_number() {
        for (one, other, older) in [
            ("1.9.0", "1.10.0", true),
            ("1.34.9", "1.34.10", true),
            ("1.34", "1.34.10", false),
            ("1.34.4", "1.34.4+rke2r2", false),
            ("1.34.4+rke2r9", "1.34.4+rke2r10", true),
            ("1.34.5+rke2r1", "1.34.4+rke2r2", false),
        ] {
            assert_eq!(version(one).is_older_than(&version(other)), older, "{one} {other}");
        }
    }
}
