//! `order_by`, which is `sort_by` with one sort for all callers. Like [`crate::gather`], it saves about 5 KB for each.

use std::cmp::Ordering;

pub trait Order<T> {
    fn order_by(&mut self, compare: impl Fn(&T, &T) -> Ordering);

    fn order_by_key<K: Ord>(&mut self, key: impl Fn(&T) -> K) {
        self.order_by(|a, b| key(a).cmp(&key(b)));
    }
}

impl<T> Order<T> for [T] {
    fn order_by(&mut self, compare: impl Fn(&T, &T) -> Ordering) {
        for (one, other) in swaps(self.len(), &|a, b| compare(&self[a], &self[b])) {
            self.swap(one, other);
        }
    }
}

/// The swaps that put `count` items in order. Equal items keep theirs.
fn swaps(count: usize, compare: &dyn Fn(usize, usize) -> Ordering) -> Vec<(usize, usize)> {
    let mut wanted = Vec::from_iter(0..count);
    wanted.sort_by(|a, b| compare(*a, *b));
    let (mut place_of, mut item_at) = (Vec::from_iter(0..count), Vec::from_iter(0..count));
    let swap_in = |(place, item): (usize, usize)| {
        let (from, displaced) = (place_of[item], item_at[place]);
        (place_of[displaced], item_at[from]) = (from, displaced);
        (place, from)
    };
    wanted.into_iter().enumerate().map(swap_in).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_orders_as_the_standard_sort_does() {
        // Every list of five digits below five.
        for number in 0..5_usize.pow(5) {
            let mut ours: Vec<_> = (0..5).map(|place| (number / 5_usize.pow(place) % 5, place)).collect();
            let mut standard = ours.clone();
            ours.order_by_key(|(digit, _)| *digit);
            standard.sort_by_key(|(digit, _)| *digit);
            assert_eq!(ours, standard);
        }
    }
}
