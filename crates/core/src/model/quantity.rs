//! Kubernetes' quantities, such as `500m` or `1.5Gi`, as whole numbers: sums of floats would miss an exact fit.

use std::collections::BTreeMap;

/// Amounts of CPU, memory and the like, by name, in thousandths of their base units.
pub type Amounts = BTreeMap<String, u64>;

const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
#[rustfmt::skip]
const DECIMAL: [(&str, i32); 10] =
    [("n", -9), ("u", -6), ("m", -3), ("", 0), ("k", 3), ("M", 6), ("G", 9), ("T", 12), ("P", 15), ("E", 18)];

/// Rounds up, as the API server does. It stores no resource that is malformed or negative; such a one gives 0.
pub fn thousandths(quantity: &str) -> u64 {
    let quantity = quantity.trim_start_matches('+');
    let (number, suffix) =
        quantity.split_at(quantity.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(quantity.len()));
    let digits = (number.bytes().filter(u8::is_ascii_digit))
        .fold(0_u128, |sum, digit| sum.saturating_mul(10).saturating_add((digit - b'0').into()));
    let decimals = number.split_once('.').map_or(0, |(_, fraction)| fraction.len() as i32);
    let Some((factor, exponent)) = scale(suffix) else { return 0 };
    let (amount, exponent) = (digits.saturating_mul(factor), exponent.saturating_add(3 - decimals));
    let power = 10_u128.saturating_pow(exponent.unsigned_abs());
    (if exponent < 0 { amount.div_ceil(power) } else { amount.saturating_mul(power) }).try_into().unwrap_or(u64::MAX)
}

/// A factor and a power of ten.
fn scale(suffix: &str) -> Option<(u128, i32)> {
    if let Some((_, exponent)) = DECIMAL.iter().find(|(known, _)| *known == suffix) {
        return Some((1, *exponent));
    }
    match BINARY.iter().position(|known| *known == suffix) {
        Some(index) => Some((1024 << (10 * index), 0)),
        None => Some((1, suffix.strip_prefix(['e', 'E'])?.parse().ok()?)),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn quantities_are_exact() {
        for (quantity, expected) in [
            ("2", 2000),
            ("100m", 100),
            ("0.1", 100),
            ("+.5", 500),
            ("1500u", 2),
            ("1n", 1),
            ("1.5Ki", 1_536_000),
            ("3Gi", 3_221_225_472_000),
            ("9007199254740993", 9_007_199_254_740_993_000),
            ("12e2", 1_200_000),
            ("12E-2", 120),
            ("1M", 1_000_000_000),
            ("1E", u64::MAX),
            ("8Ei", u64::MAX),
            ("1e999999", u64::MAX),
            ("-1", 0),
            ("", 0),
        ] {
            assert_eq!(super::thousandths(quantity), expected, "{quantity}");
        }
    }
}
