//! Quantiles and most common values, for streams of queries.

use std::collections::BTreeMap;

use sketches_ddsketch::{Config, DDSketch};

/// Its quantiles are within 2% of the true ones.
pub fn sketch() -> DDSketch {
    DDSketch::new(Config::new(0.02, 1024, 0.5))
}

/// The least value that this `share` of the values stay within, or 0 if there are none.
pub fn quantile(sketch: &DDSketch, share: f64) -> u64 {
    let (Some(least), Some(most)) = (sketch.min(), sketch.max()) else {
        return 0;
    };
    // The library rounds a position down, so the p95 of two values would be the lower one. This asks
    // it for the middle of the right position.
    let count = sketch.count() as f64;
    let rank = ((share * count).ceil() - 0.5) / (count - 1.0);
    let estimate = sketch.quantile(rank.min(1.0)).ok().flatten();
    // An estimate can lie a little outside the values.
    estimate.unwrap_or(most).clamp(least, most).round() as u64
}

/// For each key, the value whose counts add up to the most.
pub fn most_common<K: Ord, V: Ord>(counts: impl Iterator<Item = (K, V, u64)>) -> BTreeMap<K, V> {
    let mut sums = BTreeMap::<K, BTreeMap<V, u64>>::new();
    for (key, value, count) in counts {
        *sums.entry(key).or_default().entry(value).or_default() += count;
    }
    let mut winners = BTreeMap::new();
    for (key, values) in sums {
        if let Some((value, _)) = values.into_iter().max_by_key(|(_, sum)| *sum) {
            winners.insert(key, value);
        }
    }
    winners
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, sample::select};

    use super::*;
    use crate::fuzz::check;

    #[test]
    fn fuzz_a_quantile_is_within_2_percent_of_the_value_at_its_rank() {
        let inputs = (vec(0..1_000_000_u64, 1..50), select(&[0.5, 0.95, 0.999]));
        check(inputs, |(mut values, share)| {
            let mut sketch = sketch();
            values.iter().for_each(|value| sketch.add(*value as f64));
            values.sort();
            let exact = values[(share * values.len() as f64).ceil() as usize - 1];
            assert!(quantile(&sketch, share).abs_diff(exact) <= exact / 50 + 1);
        });
    }
}
