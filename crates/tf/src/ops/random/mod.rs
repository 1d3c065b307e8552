//! Random numbers that follow from a seed, with TensorFlow's own bits; and the other random ops that have no builtin.

mod distributions;
mod philox;

use litesmith_ir::rewrite::Match;
use litesmith_ir::{Attrs, Type};

use self::distributions::{Distribution, bits, element_count, normal, truncated_normal, uniform};
use self::philox::Philox;
use super::prelude::*;
use super::{CAST, RANDOM_STANDARD_NORMAL, RANDOM_UNIFORM, SEEDS};

/// The numbers of TensorFlow's algorithms. On a CPU, the automatic choice is Philox too.
const PHILOX: i64 = 1;
const THREEFRY: i64 = 2;
/// A generator skips this many blocks for each number that it is asked for.
const BLOCKS_PER_NUMBER: f64 = 256.0;

macro_rules! draw {
    ($name:ident($($input:ident),+): $default:ident, $distribution:expr) => {
        tf!($name(shape, $($input),+) -> output: dtype | $default).formula(|f| expand(f, |g| draw(g, $distribution)))
    };
}

rows! {
    GET_ALG = tf!(StatelessRandomGetAlg() -> alg: int32).formula(|f| Ok(vec![f.int(PHILOX as i32)]));
    GET_KEY_COUNTER = tf!(StatelessRandomGetKeyCounter(seed) -> key: uint64, counter: uint64).formula(|f| expand(f, seed));
    GET_KEY_COUNTER_ALG = tf!(StatelessRandomGetKeyCounterAlg(seed) -> key: uint64, counter: uint64, alg: int32)
        .formula(|f| expand(f, |g| Ok([seed(g)?, vec![g.int(PHILOX)]].concat())));
    RNG_READ_AND_SKIP = tf!(RngReadAndSkip(resource, alg, delta) -> value: int64).effect(Effect::Writes)
        .formula(|f| expand(f, read_and_skip));

    UNIFORM = draw!(StatelessRandomUniform(seed): float32, uniform);
    UNIFORM_V2 = draw!(StatelessRandomUniformV2(key, counter, alg): float32, uniform);
    NORMAL = draw!(StatelessRandomNormal(seed): float32, normal);
    NORMAL_V2 = draw!(StatelessRandomNormalV2(key, counter, alg): float32, normal);
    TRUNCATED = draw!(StatelessTruncatedNormal(seed): float32, truncated_normal);
    TRUNCATED_V2 = draw!(StatelessTruncatedNormalV2(key, counter, alg): float32, truncated_normal);
    FULL_INT = draw!(StatelessRandomUniformFullInt(seed): uint64, bits);
    FULL_INT_V2 = draw!(StatelessRandomUniformFullIntV2(key, counter, alg): uint64, bits);
    INT = tf!(StatelessRandomUniformInt(shape, seed, minval, maxval) -> output: dtype).formula(|f| expand(f, integers));
    INT_V2 = tf!(StatelessRandomUniformIntV2(shape, key, counter, alg, minval, maxval) -> output: dtype)
        .formula(|f| expand(f, integers));
    CLASSES = tf!(StatelessMultinomial(logits, num_samples, seed) -> output: output_dtype | int64).formula(|f| expand(f, classes));

    RANDOM_UNIFORM_INT = tf!(RandomUniformInt(shape, minval, maxval) -> output: Tout).attrs(SEEDS).effect(Effect::Reads)
        .formula(|f| expand(f, unseeded_integers));
    TRUNCATED_NORMAL = tf!(TruncatedNormal(shape) -> output: dtype).attrs(SEEDS).effect(Effect::Reads)
        .formula(|f| expand(f, unseeded_truncated_normal));
    RANDOM_SHUFFLE = tf!(RandomShuffle(value) -> output: T).attrs(SEEDS).effect(Effect::Reads).formula(|f| expand(f, shuffle));
}

fn require_philox(algorithm: Expr) -> Match {
    require(algorithm.known_ints() != Some(vec![THREEFRY]), "only the Philox generator is converted")
}

/// From the op's seed, or else from its key and counter.
fn generator<'g>(g: &'g Graph<'g>) -> Match<Philox<'g>> {
    if let Some(position) = g.read(|op| op.def().operands.iter().position(|port| port.name == "seed")) {
        return Ok(Philox::seeded(g.all_operands()[position]));
    }
    let [_, key, counter, algorithm] = g.operands()?;
    require_philox(algorithm)?;
    Ok(Philox { key: key.bitcast(DType::I64), counter: counter.bitcast(DType::I64) })
}

fn seed<'g>(g: &'g Graph<'g>) -> Results<'g> {
    let Philox { key, counter } = generator(g)?;
    Ok(vec![key.bitcast(DType::U64), counter.bitcast(DType::U64)])
}

/// The state of a `tf.random.Generator` is its counter and then its key.
fn read_and_skip<'g>(g: &'g Graph<'g>) -> Results<'g> {
    let [variable, algorithm, count] = g.operands()?;
    require_philox(algorithm)?;
    let state = variable.read(DType::I64);
    let philox = Philox { key: state.after(2), counter: state.before(g.int(2)) };
    // LiteRT casts nothing to uint64.
    let count =
        count.made_by(&CAST).map_or_else(|| count.bitcast(DType::I64), |signed| signed.cast(DType::I64));
    variable.assign(g.concat(&[philox.counters(count * BLOCKS_PER_NUMBER), philox.key], 0));
    Ok(vec![state.before(g.int(3))])
}

fn draw<'g>(g: &'g Graph<'g>, distribution: Distribution) -> Results<'g> {
    let [shape] = g.operands()?;
    Ok(vec![distribution(generator(g)?, element_count(shape), g.result_dtype(0)?)?.reshape(shape)])
}

fn integers<'g>(g: &'g Graph<'g>) -> Results<'g> {
    let &[shape, .., low, high] = &g.all_operands()[..] else { return Ok(Vec::new()) };
    Ok(vec![distributions::between(generator(g)?, element_count(shape), low, high)?.reshape(shape)])
}

fn classes<'g>(g: &'g Graph<'g>) -> Results<'g> {
    let [logits, draws] = g.operands()?;
    Ok(vec![distributions::categorical(generator(g)?, logits, draws).cast(g.result_dtype(0)?)])
}

/// Numbers from one of the random ops that have a builtin, under this op's seeds.
fn unseeded<'g>(def: &'static OpDef, shape: Expr<'g>) -> Expr<'g> {
    let mut seeds: Attrs = shape.g.read(|op| op.module.attrs(op.id).clone());
    seeds.retain(|name, _| def.attr(name).is_some());
    shape.g.op_as(def, &[shape.cast(DType::I32)], seeds, Type::unranked(DType::F32))
}

/// Non-negative int64 numbers of 63 random bits.
fn random_bits(count: Expr) -> Expr {
    const PART: f64 = (1 << 21) as f64;
    let g = count.g;
    let parts = (unseeded(&RANDOM_UNIFORM, g.pack(&[count, g.int(3)], 0)) * PART).cast(DType::I64);
    (parts.column(0) * PART + parts.column(1)) * PART + parts.column(2)
}

fn unseeded_integers<'g>(g: &'g Graph<'g>) -> Results<'g> {
    let [shape, low, high] = g.operands()?;
    let [low, high] = [low, high].map(|bound| bound.cast(DType::I64));
    let numbers = low + random_bits(element_count(shape)).floor_mod(high - low);
    Ok(vec![numbers.reshape(shape).cast(g.result_dtype(0)?)])
}

fn unseeded_truncated_normal<'g>(g: &'g Graph<'g>) -> Results<'g> {
    /// None of these is inside twice in 10^11 times, and the number is then zero.
    const CANDIDATES: i64 = 8;
    let [shape] = g.operands()?;
    let candidates =
        unseeded(&RANDOM_STANDARD_NORMAL, g.pack(&[element_count(shape), g.int(1), g.int(CANDIDATES)], 0));
    Ok(vec![distributions::first_inside(candidates, 1).reshape(shape).cast(g.result_dtype(0)?)])
}

fn shuffle<'g>(g: &'g Graph<'g>) -> Results<'g> {
    let [rows] = g.operands()?;
    Ok(vec![rows.take(random_bits(rows.dim(0)).sorting_order())])
}
