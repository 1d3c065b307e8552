//! The lookup tables of LiteRT's 16-bit kernels, with their coarse steps and their overflow.

use std::sync::LazyLock;

use crate::fixed_point::Multiplier;

const INTERVALS: usize = 512;
/// The low bits of an input, which say where in its interval it lies.
const FRACTION_BITS: u32 = 7;
const LEVELS: f64 = 65536.0;
/// One, in the fixed-point format of results from -1 to 1.
const ONE: f64 = 32768.0;

/// The float type that the runtime fills a table in. It decides how some entries round.
#[derive(Clone, Copy)]
pub enum FloatWidth {
    Single,
    Double,
}

impl FloatWidth {
    fn round(self, value: f64) -> f64 {
        match self {
            Self::Single => f64::from(value as f32),
            Self::Double => value,
        }
    }
}

/// A function of 16-bit integers, as straight lines between evenly spaced entries.
pub struct Table(Vec<i16>);

impl Table {
    /// `input` and `output` are the real numbers that the lowest and the highest integer stand for.
    pub fn new(input: [f64; 2], output: [f64; 2], width: FloatWidth, function: impl Fn(f64) -> f64) -> Self {
        let float = |value: f64| width.round(value);
        let [first, last] = input.map(float);
        let interval = float(last - first) / INTERVALS as f64;
        let steps_per_unit = float(LEVELS / float(float(output[1]) - float(output[0])));
        let in_steps = |x: f64| float(float(function(x)) * steps_per_unit);
        let start = |index: usize| float(first + float(index as f64 * interval));
        let entry = |index: usize| {
            let sample = in_steps(start(index)).round();
            let on_line = (float(in_steps(start(index + 1)) + sample) / 2.0).round();
            let on_curve = in_steps(float(start(index) + interval / 2.0)).round();
            // The entry takes half of the error in the middle of its interval.
            sample - (float(on_line - on_curve) / 2.0).round()
        };
        let entries = (0..INTERVALS).map(entry).chain([in_steps(last).round()]);
        Self(entries.map(|entry| entry as i16).collect())
    }

    pub fn look_up(&self, value: i16) -> i16 {
        let index = (i32::from(value >> FRACTION_BITS) + INTERVALS as i32 / 2) as usize;
        let fraction = i32::from(value) & ((1 << FRACTION_BITS) - 1);
        let slope = self.0[index + 1].wrapping_sub(self.0[index]);
        let rise = (i32::from(slope) * fraction + (1 << (FRACTION_BITS - 1))) >> FRACTION_BITS;
        self.0[index].wrapping_add(rise as i16)
    }
}

/// `logistic` and `tanh`, which share one table whatever the scale of their input.
pub struct Sigmoid {
    multiplier: i32,
    shift: u32,
}

impl Sigmoid {
    const ENTRIES_PER_UNIT: f64 = 24.0;
    const LAST_ENTRY: u32 = 255;
    /// The input is rounded to this many steps for each unit before it is looked up.
    const STEPS_PER_UNIT: f64 = 3.0 * 4096.0;

    pub fn new(input_scale: f32) -> Self {
        let mut multiplier = f64::from(input_scale) * Self::STEPS_PER_UNIT;
        let mut shift = 0;
        while multiplier <= f64::from(i16::MAX) / 2.0 && shift <= 30 {
            multiplier *= 2.0;
            shift += 1;
        }
        Self { multiplier: multiplier as i32, shift }
    }

    pub fn logistic(&self, value: i16) -> i16 {
        let position = self.position(value);
        let upper = Self::interpolate(position.unsigned_abs(), 9).unwrap_or(i32::from(i16::MAX) << 10);
        let result = if position >= 0 { upper } else { (1 << 25) - 1 - upper };
        ((result + (1 << 9)) >> 10) as i16
    }

    /// As `2 * logistic(2 * x) - 1`.
    pub fn tanh(&self, value: i16) -> i16 {
        let position = self.position(value);
        let upper = Self::interpolate(position.unsigned_abs(), 8).unwrap_or(i32::from(u16::MAX) << 8);
        let centred = upper - (1 << 23);
        let result = if position >= 0 { centred } else { -centred - 1 };
        ((result + (1 << 7)) >> 8) as i16
    }

    fn position(&self, value: i16) -> i32 {
        let half = ((1u32 << self.shift) >> 1) as i32;
        i32::from(value).wrapping_mul(self.multiplier).wrapping_add(half) >> self.shift
    }

    /// The logistic function with `16 + fraction_bits` bits after the point, or `None` past the table's end.
    fn interpolate(position: u32, fraction_bits: u32) -> Option<i32> {
        static ENTRIES: LazyLock<Vec<i32>> = LazyLock::new(|| {
            let logistic = |x: f64| 1.0 / (1.0 + libm::exp(-x));
            let entry =
                |index| (LEVELS * logistic(f64::from(index) / Sigmoid::ENTRIES_PER_UNIT)).round() as i32;
            (0..=Sigmoid::LAST_ENTRY).map(entry).collect()
        });
        let index = (position >> fraction_bits) as usize;
        let fraction = (position & ((1 << fraction_bits) - 1)) as i32;
        let (low, high) = (ENTRIES.get(index)?, ENTRIES.get(index + 1)?);
        Some((low << fraction_bits) + fraction * (high - low))
    }
}

/// The softmax of 16-bit rows.
pub struct Softmax {
    to_table: Multiplier,
    exp: Table,
    /// `1 / (1 + x)` from 0 to 1.
    reciprocal: Table,
}

impl Softmax {
    /// A logit further than this below the largest counts as if it were this far below.
    pub const REACH: f64 = 10.0;

    /// `scale` is the input's, times beta.
    pub fn new(scale: f32) -> Self {
        let span = LEVELS - 1.0;
        let output = [-ONE, ONE - 1.0].map(|level| level * 2.0 / span);
        Self {
            to_table: Multiplier::new(f64::from(scale) / (Self::REACH / span)),
            exp: Table::new([-Self::REACH, 0.0], output, FloatWidth::Double, libm::exp),
            reciprocal: Table::new([0.0, 1.0], output, FloatWidth::Double, |x| 1.0 / (1.0 + x)),
        }
    }

    pub fn apply(&self, row: &mut [i64]) {
        let saturated = |value: i64| value.clamp(i16::MIN.into(), i16::MAX.into()) as i16;
        let largest = row.iter().copied().max().unwrap_or(0);
        for value in row.iter_mut() {
            let position = self.to_table.apply(*value - largest) + i64::from(i16::MAX);
            *value = self.exp.look_up(saturated(position)).into();
        }
        let total = row.iter().sum::<i64>() as i32;
        // The total is brought between 1 and 2, with 16 bits after the point.
        let leading_zeros = total.leading_zeros().clamp(1, 30);
        let normalized = ((i64::from(total) << (leading_zeros - 1)) + (1 << 13)) >> 14;
        let reciprocal = i64::from(self.reciprocal.look_up(saturated(normalized - (1 << 16) - (1 << 15))));
        let shift = 31 - leading_zeros;
        for value in row {
            *value = ((*value * reciprocal + (1 << (shift - 1))) >> shift).max(0);
        }
    }
}
