//! The sums that some of a growing list of amounts can make. Few amounts have few sums, and many leave few gaps.

use rustc_hash::FxHashSet;

use crate::check::models::Budget;

const MOST_RANGES: usize = 1 << 20;
const MOST_TRIES: usize = 1 << 22;

pub struct Sums {
    /// Every amount is a multiple of it, and the ranges count in it.
    unit: i128,
    /// Inclusive, sorted and apart. Past the limit there are none.
    ranges: Vec<(i128, i128)>,
}

impl Sums {
    pub fn in_units_of(amounts: impl Iterator<Item = i128>) -> Self {
        fn common_divisor(a: i128, b: i128) -> i128 {
            if a == 0 || b == 1 { b.abs() } else { common_divisor(b % a, a) }
        }
        Self { unit: amounts.fold(0, |unit, amount| common_divisor(amount, unit)).max(1), ranges: vec![(0, 0)] }
    }

    pub fn allow(&mut self, amount: i128, budget: &Budget) {
        let (amount, count) = (amount / self.unit, self.ranges.len());
        self.ranges.extend_from_within(..);
        self.ranges[count..].iter_mut().for_each(|range| *range = (range.0 + amount, range.1 + amount));
        self.ranges.sort();
        self.ranges.dedup_by(|next, range| (next.0 <= range.1 + 1).then(|| range.1 = range.1.max(next.1)).is_some());
        if self.ranges.len() > MOST_RANGES || budget.exhausted(0).is_some() {
            self.ranges.clear();
        }
    }

    /// Whether some of its amounts, with some `others`, make `sum`. `None` if there are too many ways to try.
    pub fn can_make(&self, sum: i128, others: impl Iterator<Item = i128>, budget: &Budget) -> Option<bool> {
        if sum % self.unit != 0 {
            return Some(false);
        }
        let others: Vec<i128> = others.map(|amount| amount / self.unit).collect();
        // The least and the most that is left to be had, once so many of the others are decided.
        let mut reach = vec![(self.ranges.first()?.0, self.ranges.last()?.1); others.len() + 1];
        for (at, amount) in others.iter().enumerate().rev() {
            reach[at] = (reach[at + 1].0 + amount.min(&0), reach[at + 1].1 + amount.max(&0));
        }
        let (mut open, mut tried) = (vec![(0, sum / self.unit)], FxHashSet::default());
        while let Some((decided, missing)) = open.pop() {
            let range = self.ranges.get(self.ranges.partition_point(|range| range.1 < missing));
            if range.is_some_and(|range| range.0 <= missing) {
                return Some(true);
            }
            let is_within_reach = (reach[decided].0..=reach[decided].1).contains(&missing);
            if let Some(amount) = others.get(decided).filter(|_| is_within_reach && tried.insert((decided, missing))) {
                open.extend([(decided + 1, missing), (decided + 1, missing - amount)]);
            }
            if tried.len() > MOST_TRIES || (tried.len() % 1024 == 1023 && budget.exhausted(0).is_some()) {
                return None;
            }
        }
        Some(false)
    }
}
