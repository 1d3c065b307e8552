//! Philox 4x32 with ten rounds, TensorFlow's generator on a CPU. Its 32-bit words are held as int32.

use litesmith_tensor::{DType, Tensor};

use crate::ops::expr::Expr;

const ROUNDS: i64 = 10;
const MULTIPLIERS: [i64; 2] = [0xD251_1F53, 0xCD9E_8D57];
/// What each round adds to the key.
const KEY_STEPS: [i64; 2] = [0x9E37_79B9, 0xBB67_AE85];
/// The key under which a seed is scrambled.
const SEEDING_KEY: [i64; 2] = [0x3EC8_F720, 0x0246_1E29];

/// A generator gives a block of this many words for each value of its counter.
pub(super) const BLOCK_WORDS: i64 = 4;

/// As TensorFlow stores it, but in int64.
#[derive(Clone, Copy)]
pub(super) struct Philox<'g> {
    /// One element.
    pub key: Expr<'g>,
    /// The low and the high half of a 128-bit number.
    pub counter: Expr<'g>,
}

/// Words as the int64 numbers that they stand for.
pub(super) fn unsigned(words: Expr) -> Expr {
    words.bitcast(DType::U32).cast(DType::I64)
}

impl<'g> Philox<'g> {
    /// From the two integers of a stateless op's seed.
    pub fn seeded(seed: Expr<'g>) -> Self {
        let g = seed.g;
        let words = seed.cast(DType::I64).bitcast(DType::I32).reshape_to(&[1, BLOCK_WORDS]);
        let mixed = scramble(words, g.ints(&SEEDING_KEY)).reshape_to(&[2, 2]).bitcast(DType::I64);
        let [key, high] = [0, 1].map(|half| mixed.take(g.ints(&[half])));
        Self { key, counter: g.concat(&[g.constant(Tensor::full(DType::I64, &[1], 0.0)), high], 0) }
    }

    /// The counter after each of `distances` blocks, in the last axis.
    pub fn counters(self, distances: Expr<'g>) -> Expr<'g> {
        let (low, high) = (self.counter.at(0), self.counter.at(1));
        let moved = low + distances.cast(DType::I64);
        let carry = low.lt(0.0) & moved.ge(0.0);
        low.g.pack(&[moved, high + carry.cast(DType::I64)], -1)
    }

    /// A row of words for each of the vector `distances`.
    pub fn blocks(self, distances: Expr<'g>) -> Expr<'g> {
        let counters = self.counters(distances).bitcast(DType::I32).reshape_to(&[-1, BLOCK_WORDS]);
        scramble(counters, self.key.bitcast(DType::I32).flatten())
    }

    /// The first `count` words.
    pub fn words(self, count: Expr<'g>) -> Expr<'g> {
        let blocks = (count + (BLOCK_WORDS - 1) as f64).floor_div(BLOCK_WORDS as f64);
        self.blocks(blocks.count()).flatten().before(count)
    }
}

/// Each row of four words, under a key of two.
fn scramble<'g>(rows: Expr<'g>, key: Expr<'g>) -> Expr<'g> {
    let g = rows.g;
    let steps: Vec<i64> = (0..ROUNDS).flat_map(|round| KEY_STEPS.map(|step| step * round)).collect();
    let steps = g.constant(Tensor::new(&[ROUNDS as usize, 2], steps));
    let keys = (key.cast(DType::I64) + steps).cast(DType::I32);
    let multipliers = g.constant(Tensor::new(&[2], MULTIPLIERS.to_vec()));
    let columns = |rows: Expr<'g>, pair: [i64; 2]| rows.gather(1, g.ints(&pair));

    let (mut even, mut odd) = (columns(rows, [0, 2]), columns(rows, [1, 3]));
    for round in 0..ROUNDS {
        // The low and the high word of one product, and then of the other.
        let products = (unsigned(even) * multipliers).bitcast(DType::I32).reshape_to(&[-1, BLOCK_WORDS]);
        even = columns(products, [3, 1]) ^ odd ^ keys.at(round);
        odd = columns(products, [2, 0]);
    }
    g.pack(&[even, odd], 2).reshape_to(&[-1, BLOCK_WORDS])
}
