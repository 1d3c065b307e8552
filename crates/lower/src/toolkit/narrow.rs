//! Computing with int32 in place of int64 wherever the result is the same, as delegates take no int64.
//!
//! A cast down moves towards the inputs, through ops whose low bits depend only on low bits. A cast up moves towards
//! the outputs, through ops whose results are sure to fit. Where the two meet, they cancel.

use litesmith_ir::rewrite::{Match, OrMiss, Rewriter, expect, require};
use litesmith_ir::{Attrs, Op, OpDef, Pass, Value, rewrites, verify};
use litesmith_tensor::{DType, Tensor};
use litesmith_tfl::ops::*;

pub static NARROW_INDICES: Pass = Pass::rewriting(
    "Compute indices and sizes in int32 where int64 would give the same",
    &[rewrites![skip_wide_cast: [CAST, SHAPE], narrow_operands: [CAST], widen_results: []]],
);

/// Each element of their results is one of their operands'.
static MOVING: [&OpDef; 17] = [
    &BROADCAST_TO,
    &CONCATENATION,
    &DYNAMIC_UPDATE_SLICE,
    &EXPAND_DIMS,
    &GATHER,
    &GATHER_ND,
    &MIRROR_PAD,
    &PACK,
    &PAD,
    &PADV2,
    &RESHAPE,
    &REVERSE_V2,
    &SELECT_V2,
    &SLICE,
    &STRIDED_SLICE,
    &TILE,
    &TRANSPOSE,
];
/// Their results fit wherever their operands do, but depend on all bits.
static ORDERING: [&OpDef; 12] = [
    &EQUAL,
    &NOT_EQUAL,
    &LESS,
    &LESS_EQUAL,
    &GREATER,
    &GREATER_EQUAL,
    &MAXIMUM,
    &MINIMUM,
    &REDUCE_MAX,
    &REDUCE_MIN,
    &TOPK_V2,
    &FLOOR_MOD,
];
/// They may overflow, and then wrap.
static WRAPPING: [&OpDef; 6] = [&ADD, &SUB, &MUL, &NEG, &SUM, &CUMSUM];

/// No axis of a tensor that LiteRT can allocate is taken to be longer.
const MAX_LEN: i64 = 1 << 30;
/// How many ops back the bounds of a value are followed.
const MAX_DEPTH: usize = 8;

fn has_type(ir: &Rewriter, value: Value, dtype: DType) -> bool {
    ir.ty(value).dtype() == Some(dtype)
}

fn has_no_activation(ir: &Rewriter, op: Op) -> bool {
    ir.op(op).str("fused_activation_function").ok().is_none_or(|name| name == "NONE")
}

fn cast(ir: &mut Rewriter, value: Value, to: DType) -> Match<Value> {
    if has_type(ir, value, to) {
        return Ok(value);
    }
    ir.build_as(&CAST, &[value], Attrs::new(), ir.ty(value).with_element(to))
}

/// The value of at most 32 bits that `wide` is a cast of.
fn narrow_source(ir: &Rewriter, wide: Value) -> Match<Value> {
    let source = ir.operand(ir.producer(wide, &CAST)?, 0);
    let is_narrow = matches!(
        ir.dtype(source)?,
        DType::Bool | DType::I8 | DType::U8 | DType::I16 | DType::U16 | DType::I32
    );
    expect(has_type(ir, wide, DType::I64) && is_narrow).map(|()| source)
}

/// cast(cast(x, int64), type)  =>  cast(x, type), and likewise for its shape
fn skip_wide_cast(ir: &mut Rewriter, op: Op) -> Match {
    let source = narrow_source(ir, ir.operand(op, 0))?;
    if ir.is(op, &SHAPE) {
        ir.set_operand(op, 0, source);
        return Ok(());
    }
    let direct = cast(ir, source, ir.dtype(ir.result(op))?)?;
    ir.replace(op, direct)
}

/// The results of `op`, computed with int32 in place of int64.
fn in_int32(ir: &mut Rewriter, op: Op) -> Match<Vec<Value>> {
    let mut operands = ir.operands(op).to_vec();
    for operand in &mut operands {
        if has_type(ir, *operand, DType::I64) {
            *operand = cast(ir, narrow_source(ir, *operand).unwrap_or(*operand), DType::I32)?;
        }
    }
    let narrowed = |&result: &Value| match has_type(ir, result, DType::I64) {
        true => ir.ty(result).with_element(DType::I32),
        false => ir.ty(result),
    };
    let types: Vec<_> = ir.results(op).iter().map(narrowed).collect();
    let (def, attrs) = (ir.def(op), ir.attrs(op).clone());
    let copy = ir.add_op(def, &operands, &types, attrs);
    verify::row(ir.op(copy))?;
    Ok(ir.results(copy).to_vec())
}

/// cast(f(x), int32)  =>  f(cast(x, int32))
fn narrow_operands(ir: &mut Rewriter, op: Op) -> Match {
    let wide = ir.operand(op, 0);
    expect(has_type(ir, wide, DType::I64) && has_type(ir, ir.result(op), DType::I32))?;
    let source = ir.defining_op(wide).or_skip()?;
    let def = ir.def(source);
    expect((MOVING.contains(&def) || WRAPPING.contains(&def)) && has_no_activation(ir, source))?;
    let is_narrowing = |user| ir.is(user, &CAST) && has_type(ir, ir.result(user), DType::I32);
    require(ir.users(wide).all(is_narrowing), "all 64 bits are used elsewhere")?;
    let narrow = in_int32(ir, source)?;
    ir.replace(op, narrow[0])
}

/// f(cast(x, int64))  =>  cast(f(x), int64)
fn widen_results(ir: &mut Rewriter, op: Op) -> Match {
    let def = ir.def(op);
    expect(ir.operands(op).iter().any(|&operand| has_type(ir, operand, DType::I64)))?;
    expect(MOVING.contains(&def) || ORDERING.contains(&def) || WRAPPING.contains(&def))?;
    let is_narrow = |&operand: &Value| {
        let is_small_constant = || ir.constant(operand).is_some() && Bounds::of(ir, operand, 0).fits();
        !has_type(ir, operand, DType::I64) || narrow_source(ir, operand).is_ok() || is_small_constant()
    };
    expect(ir.operands(op).iter().all(is_narrow))?;
    let may_overflow = WRAPPING.contains(&def) && !Bounds::of(ir, ir.result(op), 0).fits();
    require(!may_overflow, "its result may not fit in 32 bits")?;
    let mut results = in_int32(ir, op)?;
    for (index, result) in results.iter_mut().enumerate() {
        *result = cast(ir, *result, ir.dtype(ir.results(op)[index])?)?;
    }
    ir.replace_all(op, &results)
}

/// The least and the greatest that the elements of an integer tensor can be.
#[derive(Clone, Copy)]
struct Bounds(i64, i64);

impl Bounds {
    const INT32: Self = Self(i32::MIN as i64, i32::MAX as i64);
    const INT64: Self = Self(i64::MIN, i64::MAX);

    fn of(ir: &Rewriter, value: Value, depth: usize) -> Self {
        let of_type = match ir.ty(value).dtype() {
            Some(DType::Bool) => Self(0, 1),
            Some(DType::I8 | DType::U8 | DType::I16 | DType::U16) => Self(i16::MIN.into(), u16::MAX.into()),
            Some(DType::I32) => Self::INT32,
            Some(DType::I64) => Self::INT64,
            _ => return Self::INT64,
        };
        let known = match ir.constant(value) {
            Some(data) => Self::of_constant(data),
            None => ir
                .defining_op(value)
                .filter(|_| depth < MAX_DEPTH)
                .and_then(|op| Self::of_result(ir, op, depth + 1)),
        };
        // Beyond its type, a result wraps.
        known.filter(|known| of_type.0 <= known.0 && known.1 <= of_type.1).unwrap_or(of_type)
    }

    fn of_constant(data: &Tensor) -> Option<Self> {
        let values = data.stored_splat().as_ref().unwrap_or(data).to_i64s().ok()?;
        values.into_iter().map(|value| Self(value, value)).reduce(Self::union).or(Some(Self(0, 0)))
    }

    fn of_result(ir: &Rewriter, op: Op, depth: usize) -> Option<Self> {
        let (def, operand) = (ir.def(op), |index: usize| Self::of(ir, ir.operand(op, index), depth));
        Some(match def {
            _ if [&SHAPE, &ARG_MAX, &ARG_MIN, &WHERE].contains(&def) => Self(0, MAX_LEN),
            _ if [
                &CAST,
                &BROADCAST_TO,
                &EXPAND_DIMS,
                &GATHER,
                &RESHAPE,
                &SLICE,
                &STRIDED_SLICE,
                &TRANSPOSE,
            ]
            .contains(&def) =>
            {
                operand(0)
            }
            _ if !has_no_activation(ir, op) => return None,
            _ if def == &RANGE => operand(0).union(operand(1)),
            _ if def == &ADD => operand(0).combined(operand(1), i64::saturating_add),
            _ if def == &SUB => operand(0).combined(operand(1), i64::saturating_sub),
            _ if def == &MUL => operand(0).combined(operand(1), i64::saturating_mul),
            _ if def == &NEG => Self(0, 0).combined(operand(0), i64::saturating_sub),
            _ if def == &SUM || def == &CUMSUM => {
                let count = ir.op(op).operand_type(0).element_count().map_or(MAX_LEN, |count| count as i64);
                operand(0).combined(Self(0, count), i64::saturating_mul)
            }
            _ => return None,
        })
    }

    fn union(self, other: Self) -> Self {
        Self(self.0.min(other.0), self.1.max(other.1))
    }

    /// For a function whose extremes lie at the corners.
    fn combined(self, other: Self, function: fn(i64, i64) -> i64) -> Self {
        let corners = [(self.0, other.1), (self.1, other.0), (self.1, other.1)].map(|(a, b)| function(a, b));
        let first = function(self.0, other.0);
        corners.into_iter().fold(Self(first, first), |all, corner| all.union(Self(corner, corner)))
    }

    fn fits(self) -> bool {
        Self::INT32.0 <= self.0 && self.1 <= Self::INT32.1
    }
}
