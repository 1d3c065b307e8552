//! Finding how many of the most harmful ops to raise, in few trials.
//!
//! The noise at the outputs falls about as the harm of the ops that are not raised does. So each guess interpolates
//! between a count that is too small and one that is enough, by the Illinois variant of regula falsi.

use litesmith_ir::Result;

/// After this many guesses the harms have proved a poor guide, and the bracket is halved instead.
const MAX_GUESSES: usize = 6;
/// The search ends when it can save no more than one in this many of the raises.
const TOLERANCE: usize = 16;

pub(super) struct Bracket {
    /// For each count, the harm of all the sets after it.
    harm_left: Vec<f64>,
    wanted_db: f64,
    too_few: End,
    enough: End,
}

struct End {
    count: usize,
    /// How far its noise is from the wanted one.
    distance: f64,
}

impl Bracket {
    /// `harms` has one for each set of ops. Raising none falls short of `wanted_db`, and raising all reaches it.
    pub fn new(harms: &[f64], wanted_db: f64, [none_db, all_db]: [f64; 2]) -> Self {
        let mut harm_left = vec![0.0; harms.len() + 1];
        for (count, harm) in harms.iter().enumerate().rev() {
            harm_left[count] = harm_left[count + 1] + harm;
        }
        let (too_few, enough) = (End::new(0, none_db, wanted_db), End::new(harms.len(), all_db, wanted_db));
        Self { harm_left, wanted_db, too_few, enough }
    }

    /// The least count for which `reached_db` was seen to be enough.
    pub fn narrow(mut self, mut reached_db: impl FnMut(usize) -> Result<f64>) -> Result<usize> {
        let (mut trials, mut was_enough) = (0, None);
        while self.enough.count - self.too_few.count > (self.enough.count / TOLERANCE).max(1) {
            let middle = self.too_few.count.midpoint(self.enough.count);
            let count = self.guess().filter(|_| trials < MAX_GUESSES).unwrap_or(middle);
            let decibels = reached_db(count)?;
            let is_enough = decibels >= self.wanted_db;
            let (moved, other) = match is_enough {
                true => (&mut self.enough, &mut self.too_few),
                false => (&mut self.too_few, &mut self.enough),
            };
            *moved = End::new(count, decibels, self.wanted_db);
            // Otherwise the guesses would creep up on the answer from one side.
            if was_enough.replace(is_enough) == Some(is_enough) {
                other.distance /= 2.0;
            }
            trials += 1;
        }
        Ok(self.enough.count)
    }

    /// A count within the bracket, unless the figures tell nothing.
    fn guess(&self) -> Option<usize> {
        let (most, least) = (self.harm_left[self.too_few.count], self.harm_left[self.enough.count]);
        let share = self.enough.distance / (self.enough.distance + self.too_few.distance);
        let allowed = least + share * (most - least);
        let count = self.harm_left.partition_point(|&left| left > allowed);
        let is_informed = most > least && allowed.is_finite() && self.too_few.distance.is_finite();
        is_informed.then(|| count.clamp(self.too_few.count + 1, self.enough.count - 1))
    }
}

impl End {
    fn new(count: usize, reached_db: f64, wanted_db: f64) -> Self {
        let noise = |decibels: f64| 10f64.powf(-decibels / 10.0);
        Self { count, distance: (noise(reached_db) - noise(wanted_db)).abs() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The count that is found, the least that is enough, and the number of trials.
    fn search(believed: &[f64], real: &[f64], wanted_db: f64) -> [usize; 3] {
        let reached_db = |count: usize| -10.0 * (1e-6 + real[count..].iter().sum::<f64>()).log10();
        let bracket = Bracket::new(believed, wanted_db, [reached_db(0), reached_db(real.len())]);
        let mut trials = 0;
        let found = bracket.narrow(|count| {
            trials += 1;
            Ok(reached_db(count))
        });
        [found.unwrap(), (0..).find(|&count| reached_db(count) >= wanted_db).unwrap(), trials]
    }

    fn falling(len: usize) -> Vec<f64> {
        (1..=len).map(|rank| 0.1 / (rank * rank) as f64).collect()
    }

    #[test]
    fn right_harms_take_two_trials_however_many_they_are() {
        for len in [30, 300, 3000] {
            let [found, least, trials] = search(&falling(len), &falling(len), 25.0);
            assert_eq!((found, trials), (least, 2));
        }
    }

    #[test]
    fn wrong_harms_only_cost_trials() {
        for believed in [vec![1.0; 1000], vec![0.0; 1000], vec![f64::INFINITY; 1000], falling(1000)] {
            for real in [falling(1000), vec![1e-4; 1000]] {
                let [found, least, trials] = search(&believed, &real, 25.0);
                assert!((least..=least + found / TOLERANCE).contains(&found), "{found} for {least}");
                assert!(trials <= MAX_GUESSES + 10);
            }
        }
    }
}
