//! Versions, quantities, durations and times.

use std::time::Duration;

use noderoll_core::model::quantity::thousandths;
use noderoll_core::model::{Stamp, Version};

use super::{Parser, texts};
use crate::ansible::duration;

/// An input is two versions, with a comma between them.
pub const VERSIONS: Parser = Parser {
    name: "versions",
    examples: || texts(&["v1.34.4+rke2r1,1.34", "1.34.4-rc1+k3s2,V1.34.4+k3s10", "1.9.0, 1.10.0-rke2r1-build20260210"]),
    check: |input| {
        let text = String::from_utf8_lossy(input);
        let Some((one, other)) = text.split_once(',') else { return false };
        let Ok(wanted) = one.parse::<Version>() else { return false };
        assert_eq!(wanted.to_string().parse().as_ref(), Ok(&wanted));
        assert!(wanted.is_met_by(one) && !wanted.is_older_than(&wanted));
        assert!(wanted.is_met_by_image(&format!("mirror:5000/kube:{}@sha256:1f", one.replace('+', "-"))));

        let Ok(running) = other.parse::<Version>() else { return false };
        assert_eq!(wanted.compare(&running), running.compare(&wanted).reverse());
        let (older, newer) = (wanted.is_older_than(&running), running.is_older_than(&wanted));
        assert!(!(older && newer));
        assert!(!(wanted.is_met_by(other) && (older || newer)));
        true
    },
};

pub const QUANTITIES: Parser = Parser {
    name: "quantities",
    examples: || texts(&["2", "100m", "+.5", "1500u", "1.5Ki", "3Gi", "12E-2", "1.25e3", "0.001M", "8Ei"]),
    check: |input| {
        let text = String::from_utf8_lossy(input);
        let exact = thousandths(&text) as f64;
        let Some(rough) = rough_quantity(&text).map(|amount| (amount * 1000.0).min(u64::MAX as f64)) else {
            return false;
        };
        assert!(rough * (1.0 - 1e-9) <= exact && exact <= rough * (1.0 + 1e-9) + 1.0, "{exact} is not {rough}");
        true
    },
};

/// By the standard library's reading of floats. None for more digits than 64 bits hold: such a number may saturate.
fn rough_quantity(text: &str) -> Option<f64> {
    let decimal =
        ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"].into_iter().zip(-3..).map(|(it, n)| (it, 1e3_f64.powi(n)));
    let binary = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"].into_iter().zip(1..).map(|(it, n)| (it, 1024_f64.powi(n)));
    decimal.chain(binary).find_map(|(suffix, factor)| {
        let number = text.strip_suffix(suffix)?;
        let (digits, exponent) = number.split_once(['e', 'E']).filter(|_| suffix.is_empty()).unwrap_or((number, "0"));
        let is_plain =
            digits.len() <= 20 && digits.trim_start_matches('+').bytes().all(|it| it.is_ascii_digit() || it == b'.');
        Some(number.parse::<f64>().ok()? * factor).filter(|_| is_plain && exponent.parse::<i32>().is_ok())
    })
}

pub const DURATIONS: Parser = Parser {
    name: "durations",
    examples: || texts(&["90", "0.5", "5M", "1m30s", "2h 15min", "1.5d", "1s 1000ms 1000000000ns"]),
    check: |input| {
        let Some(read) = duration(&String::from_utf8_lossy(input)) else { return false };
        // Deadlines are computed by plain addition.
        assert!(read <= Duration::from_secs(10 * 365 * 24 * 3600));
        assert_eq!(duration(&humantime::format_duration(read).to_string()), Some(read));
        true
    },
};

pub const TIMES: Parser = Parser {
    name: "times",
    examples: || texts(&["2026-01-05T09:00:00Z", "1969-12-31T23:59:59.999999+05:30", "9999-12-30T21:59:59Z"]),
    check: |input| {
        let Ok(stamp) = serde_json::from_value::<Stamp>(String::from_utf8_lossy(input).into()) else { return false };
        assert_eq!(serde_json::from_value::<Stamp>(stamp.to_string().into()).ok(), Some(stamp));
        let hour = Duration::from_secs(3600);
        assert_eq!((stamp.plus(hour).since(stamp), stamp.since(stamp.plus(hour))), (hour, Duration::ZERO));
        true
    },
};
