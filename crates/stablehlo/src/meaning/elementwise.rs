//! Element-wise ops.

use litesmith_ir::{Attr, Fact, Meaning, OpRef, Result, bail, ensure};
use litesmith_ops::movement::FilledLike;
use litesmith_ops::{BinaryFn, Cast, Clip, Compare, Relation, Unary};
use litesmith_tensor::{DType, Tensor};

use super::{Made, boxed, result_dtype};
use crate::attrs::case;

pub(crate) fn unary(op: OpRef) -> Made {
    boxed(*op.def().extra::<Unary>().expect("the row names its function"))
}

pub(crate) fn binary(op: OpRef) -> Made {
    boxed(*op.def().extra::<BinaryFn>().expect("the row names its function"))
}

pub(crate) fn convert(op: OpRef) -> Made {
    boxed(Cast { to: result_dtype(op)? })
}

pub(crate) fn constant_like(op: OpRef) -> Made {
    boxed(FilledLike(filling(op)?))
}

/// The value of a `constant_like`, unless a float64 would change it.
pub fn filling(op: OpRef) -> Result<f64> {
    match op.attr("value") {
        Some(&Attr::Float(value, _)) => Ok(value),
        Some(&Attr::Int(bits, ty)) => {
            let (value, is_exact) = match ty.dtype() {
                Some(DType::U64) => (bits as u64 as f64, bits as u64 as f64 as u64 == bits as u64),
                _ => (bits as f64, bits as f64 as i64 == bits),
            };
            ensure!(is_exact, "litesmith cannot repeat an integer that needs more than 53 bits");
            Ok(value)
        }
        _ => bail!("the value must be a real number"),
    }
}

pub fn comparison(op: OpRef) -> Result<Compare> {
    let relation = match case(op, "comparison_direction") {
        "EQ" => Relation::Equal,
        "NE" => Relation::NotEqual,
        "LT" => Relation::Less,
        "LE" => Relation::LessEqual,
        "GT" => Relation::Greater,
        "GE" => Relation::GreaterEqual,
        _ => bail!("the attribute `comparison_direction` must be one of EQ, NE, LT, LE, GT, GE"),
    };
    Ok(Compare { relation, total_order: case(op, "compare_type") == "TOTALORDER" })
}

pub(crate) fn clamp(_: OpRef) -> Made {
    boxed(Clamp)
}

/// [`Clip`], with the lower bound first. Where the bounds cross, here the upper one wins.
struct Clamp;

impl Meaning for Clamp {
    fn infer(&self, inputs: &[Fact]) -> Result<Vec<Fact>> {
        Clip.infer(inputs)
    }

    fn eval(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let raised = BinaryFn::Max.eval(&[inputs[1].clone(), inputs[0].clone()])?.swap_remove(0);
        BinaryFn::Min.eval(&[raised, inputs[2].clone()])
    }
}

pub(crate) fn reduce_precision(op: OpRef) -> Made {
    boxed(ReducePrecision::of(op)?)
}

/// Rounds to a narrower float format that has no subnormal numbers.
pub struct ReducePrecision {
    pub exponent_bits: i32,
    pub mantissa_bits: i32,
}

impl ReducePrecision {
    pub fn of(op: OpRef) -> Result<Self> {
        let (exponent_bits, mantissa_bits) =
            (op.int("exponent_bits")?.min(11), op.int("mantissa_bits")?.min(52));
        Ok(Self { exponent_bits: exponent_bits as i32, mantissa_bits: mantissa_bits as i32 })
    }

    /// The least magnitude that is kept, and the least that becomes infinite.
    pub fn range(&self) -> (f64, f64) {
        let bias = (1 << (self.exponent_bits - 1)) - 1;
        (2f64.powi(1 - bias), 2f64.powi(bias + 1))
    }

    fn round(&self, value: f64) -> f64 {
        if value.is_nan() {
            return value;
        }
        let (bits, dropped, (least, too_large)) = (value.to_bits(), 52 - self.mantissa_bits, self.range());
        let to_even = if dropped == 0 { 0 } else { (1 << (dropped - 1)) - 1 + (bits >> dropped & 1) };
        match f64::from_bits((bits + to_even) >> dropped << dropped) {
            rounded if rounded.abs() >= too_large => f64::INFINITY.copysign(value),
            rounded if rounded.abs() < least => 0f64.copysign(value),
            rounded => rounded,
        }
    }
}

impl Meaning for ReducePrecision {
    fn infer(&self, inputs: &[Fact]) -> Result<Vec<Fact>> {
        ensure!(inputs[0].dtype.is_float(), "the operand is {}, but must hold floats", inputs[0]);
        Ok(vec![inputs[0].like(inputs[0].dtype)])
    }

    fn eval(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let rounded: Vec<f64> = inputs[0].to_f64s()?.into_iter().map(|value| self.round(value)).collect();
        Ok(vec![Tensor::from_f64s(inputs[0].dtype(), inputs[0].shape(), &rounded)?])
    }
}
