//! What a kernel asks of an op beyond the types and ranks of its ports.

use litesmith_ir::def::QuantRule;
use litesmith_ir::def::types::{self, Types, class_of};
use litesmith_ir::{DYNAMIC, OpRef, Result, Type, Value, ensure};

use super::{Builtin, When};
use crate::ops::limits::tensor_types;

#[derive(Clone, Copy)]
pub enum Demand {
    /// These operands are stored in the same type as the first result.
    LikeResult(&'static [usize]),
    /// All operands and results are stored in one type.
    AllAlike,
    /// These operands are stored in one type.
    Alike(&'static [usize]),
    /// The operands' shapes broadcast, and have at most this rank unless they are all the same.
    Broadcasts(usize),
    /// The first result has the shape of the first operand.
    KeepsShape,
    /// This axis of this operand has this size.
    Size {
        operand: usize,
        axis: usize,
        size: i64,
    },
    /// Of each operand and result.
    MaxAxes(usize),
    /// These operands are constants, if they are there.
    Constants(&'static [usize]),
    /// This operand has one of these element types.
    Takes(usize, Types),
    Gives(Types),
    MaxVersion(i32),
    /// The kernel refuses this, for the given reason.
    Never(When, &'static str),
    Check(fn(OpRef) -> Result<()>),
}

/// The `limits` of every row.
pub(crate) fn check_limits(op: OpRef) -> Result<()> {
    let Some(builtin) = Builtin::of(op.def()) else { return Ok(()) };
    for ty in op.module.types(op.operands()).into_iter().chain(op.module.types(op.results())) {
        let bits = ty.quantization().map_or(8, |parameters| parameters.bits);
        ensure!(bits >= 2 && bits.is_power_of_two(), "no kernel stores integers of {bits} bits");
    }
    builtin.demands.iter().try_for_each(|demand| demand.check(op))?;
    if op.def().quant == QuantRule::SameScale { one_scale(op) } else { Ok(()) }
}

impl Demand {
    pub fn check(self, op: OpRef) -> Result<()> {
        let chosen = |indices: &'static [usize]| indices.iter().filter_map(|&index| op.operands().get(index));
        match self {
            Self::LikeResult(operands) => stored_alike(op, chosen(operands).chain(op.results().first())),
            Self::AllAlike => stored_alike(op, op.operands().iter().chain(op.results())),
            Self::Alike(operands) => stored_alike(op, chosen(operands)),
            Self::Broadcasts(most_axes) => broadcasts(op, most_axes),
            Self::KeepsShape => {
                let (input, output) = (op.operand_type(0), op.result_type(0)?);
                ensure!(
                    input.shape_is_compatible_with(output),
                    "it takes {input}, so it cannot give {output}"
                );
                Ok(())
            }
            Self::Size { operand, axis, size } => {
                let ty = op.operand_type(operand);
                let actual = ty.shape().and_then(|shape| shape.get(axis)).copied().unwrap_or(DYNAMIC);
                let name = op.def().operands[operand].name;
                ensure!(
                    [DYNAMIC, size].contains(&actual),
                    "`{name}` is {ty}, but axis {axis} must have size {size}"
                );
                Ok(())
            }
            Self::MaxAxes(most) => {
                let rank = tensor_types(op).filter_map(Type::rank).max().unwrap_or(0);
                ensure!(rank <= most, "it has a tensor of {rank} axes, and at most {most} are taken");
                Ok(())
            }
            Self::Constants(operands) => {
                for &index in operands.iter().filter(|&&index| op.has_operand(index)) {
                    ensure!(
                        op.constant_operand(index).is_some(),
                        "`{}` is not a constant",
                        operand_name(op, index)
                    );
                }
                Ok(())
            }
            Self::Takes(index, allowed) if op.has_operand(index) => {
                let subject = format!("`{}` must be", operand_name(op, index));
                check_class(&subject, class_of(op.operand_type(index)), allowed)
            }
            Self::Takes(..) => Ok(()),
            Self::Gives(allowed) => check_class("its kernel gives", class_of(op.result_type(0)?), allowed),
            Self::MaxVersion(most) => {
                let version = Builtin::of(op.def()).map_or(1, |builtin| builtin.version(op).0);
                ensure!(version <= most, "it needs version {version} of the op, and at most {most} is taken");
                Ok(())
            }
            Self::Never(when, reason) => {
                ensure!(!when.holds(op), "{reason}");
                Ok(())
            }
            Self::Check(check) => check(op),
        }
    }
}

pub fn check_class(subject: &str, class: Types, allowed: Types) -> Result<()> {
    ensure!(class & allowed != 0, "{subject} {}, not {}", types::describe(allowed), types::describe(class));
    Ok(())
}

fn operand_name(op: OpRef, index: usize) -> &'static str {
    op.def().operands.get(index).map_or("operand", |port| port.name)
}

fn stored_alike<'a>(op: OpRef, values: impl Iterator<Item = &'a Value>) -> Result<()> {
    let mut present = values.map(|&value| op.module.ty(value)).filter(|ty| !ty.is_none());
    let Some(first) = present.next() else { return Ok(()) };
    let is_byte = |ty| class_of(ty) & (types::U8 | types::QU8) != 0;
    for ty in present {
        ensure!(
            ty.storage() == first.storage() || is_byte(ty) && is_byte(first),
            "{first} and {ty} must have the same element type"
        );
    }
    Ok(())
}

fn broadcasts(op: OpRef, most_axes: usize) -> Result<()> {
    let operands = op.module.types(op.operands());
    let shapes: Vec<_> = operands.iter().filter_map(|ty| ty.shape()).collect();
    let rank = shapes.iter().map(|shape| shape.len()).max().unwrap_or(0);
    for back in 1..=rank {
        let sizes = shapes.iter().filter_map(|shape| shape.get(shape.len().checked_sub(back)?));
        let mut fixed = sizes.filter(|size| ![1, DYNAMIC].contains(size));
        let first = fixed.next();
        ensure!(fixed.all(|size| Some(size) == first), "the shapes {shapes:?} do not broadcast");
    }
    let known_equal = shapes.iter().all(|&shape| shape == shapes[0] && !shape.contains(&DYNAMIC));
    ensure!(
        rank <= most_axes || known_equal || spread_to_one_shape(op),
        "the kernel broadcasts over at most {most_axes} axes, but the operands have {rank}"
    );
    Ok(())
}

/// Whether every operand is broadcast to the same shape value, which makes them equal at run time.
fn spread_to_one_shape(op: OpRef) -> bool {
    let target = |&value: &Value| {
        let spread =
            op.module.defining_op(value).filter(|&op_id| op.module.is(op_id, &crate::ops::BROADCAST_TO));
        spread.map(|spread| op.module.operand(spread, 1))
    };
    let first = op.operands().first().and_then(target);
    first.is_some() && op.operands().iter().all(|value| target(value) == first)
}

fn one_scale(op: OpRef) -> Result<()> {
    let values = op.operands().iter().chain(op.results());
    let mut quantized = values.map(|&value| op.module.ty(value)).filter(|ty| ty.quantization().is_some());
    // This one kernel rescales its unsigned operands.
    let rescales = |ty: &Type| op.def() == &crate::ops::CONCATENATION && class_of(*ty) == types::QU8;
    let Some(first) = quantized.next().filter(|ty| !rescales(ty)) else { return Ok(()) };
    let stored = |ty: Type| {
        let parameters = ty.quantization()?;
        Some((
            parameters.scales.iter().map(|&scale| scale as f32).collect::<Vec<_>>(),
            &parameters.zero_points,
        ))
    };
    for ty in quantized {
        ensure!(stored(ty) == stored(first), "{first} and {ty} must have the same scale and zero point");
    }
    Ok(())
}
