//! Small changes to a program's constants.

use fastrand::Rng;
use litesmith::opt::registry;
use litesmith_ir::{Attr, Location, Module, Op, Place, Type, attrs};
use litesmith_tensor::{DType, Tensor};

use super::changes::pick_operand;
use crate::passes::results::seeded;

const VALUE: &str = "value";
/// The numbers that rewrites look for.
const SPECIAL: [f64; 8] = [0.0, 1.0, -1.0, 2.0, 0.5, 3.0, 6.0, -6.0];

pub fn change_values(module: &mut Module, random: &mut Rng) -> Option<()> {
    let (op, index) = pick_operand(module, random, |value| module.constant(value).is_some())?;
    let changed = other_values(module.constant(module.operand(op, index))?, random)?;
    replace(module, op, index, changed)
}

pub fn other_values(tensor: &Tensor, random: &mut Rng) -> Option<Tensor> {
    let mut values = tensor.to_f64s().ok().filter(|values| !values.is_empty())?;
    let (place, other) = (random.usize(..values.len()), random.usize(..values.len()));
    let special = random.choice(SPECIAL)?;
    match (tensor.dtype().is_float(), random.u8(..6)) {
        _ if tensor.dtype() == DType::Bool => values[place] = 1.0 - values[place],
        (true, 0) => values.iter_mut().for_each(|value| *value *= 1.03),
        (true, 1) => values.iter_mut().for_each(|value| *value = -*value),
        (true, 2 | 3) => values.fill(special),
        (true, 4) => values[place] = special,
        (true, _) => values.iter_mut().for_each(|value| *value += random.f64() - 0.5),
        (false, 0) => values[place] += 1.0,
        (false, 1) => values[place] -= 1.0,
        (false, 2) => values[place] = random.i8(-3..=3).into(),
        (false, 3) => values.reverse(),
        (false, _) => values.swap(place, other),
    }
    Tensor::from_f64s(tensor.dtype(), tensor.shape(), &values).ok().filter(|changed| changed != tensor)
}

/// Makes a constant vary along other axes, or broadcast in another way.
pub fn change_shape(module: &mut Module, random: &mut Rng) -> Option<()> {
    let is_float = |value| module.constant(value).is_some_and(|data| data.dtype().is_float());
    let (op, index) = pick_operand(module, random, is_float)?;
    let old = module.constant(module.operand(op, index))?;
    let mut shape = old.shape().to_vec();
    let of_result = module.ty(*module.results(op).first()?).shape()?;
    let of_result = of_result.iter().map(|&size| size.max(1) as usize);
    match random.u8(..6) {
        0 => shape.push(1),
        1 => shape.insert(0, random.usize(1..=2)),
        2 => shape.reverse(),
        3 => shape = [vec![1], of_result.map(|_| 1).collect()].concat(),
        _ => shape = of_result.map(|size| if random.bool() { size } else { 1 }).collect(),
    }
    let changed = repeated(old, &shape).filter(|_| shape != old.shape())?;
    let changed = if random.bool() { other_values(&changed, random)? } else { changed };
    replace(module, op, index, changed)
}

/// Puts a constant in place of a computed operand.
pub fn fix_operand(module: &mut Module, random: &mut Rng) -> Option<()> {
    let is_computed =
        |value| module.constant(value).is_none() && module.ty(value).dtype() == Some(DType::F32);
    let (op, index) = pick_operand(module, random, is_computed)?;
    give_constant(module, op, index, &module.ty(module.operand(op, index)).static_shape()?, random)
}

/// Fills an operand that is left out, with one number for each channel of the result.
pub fn add_bias(module: &mut Module, random: &mut Rng) -> Option<()> {
    let (op, index) = pick_operand(module, random, |value| module.ty(value).is_none())?;
    let result = module.ty(module.result(op));
    let channels =
        usize::try_from(*result.shape().filter(|_| result.dtype() == Some(DType::F32))?.last()?).ok()?;
    give_constant(module, op, index, &[channels], random)
}

fn give_constant(module: &mut Module, op: Op, index: usize, shape: &[usize], random: &mut Rng) -> Option<()> {
    let ty = Type::static_tensor(DType::F32, shape);
    let tensor = seeded(DType::F32, shape, (-2.0, 2.0), random.u64(..)).ok()?;
    let name = match module.def(op).dialect() {
        "tf" => "tf.Const",
        "stablehlo" => "stablehlo.constant",
        _ => "arith.constant",
    };
    let constant =
        module.create(registry().op(name)?, &[], &[ty], attrs![VALUE => tensor], Location::UNKNOWN);
    module.insert(constant, Place::Before(op));
    module.set_operand(op, index, module.result(constant));
    Some(())
}

/// Passes the sizes of the constant `op` through `replaced`, and with `numbers_too` its integers, which may be sizes.
pub fn resize(
    module: &mut Module,
    op: Op,
    replaced: &dyn Fn(&[i64]) -> Vec<i64>,
    numbers_too: bool,
) -> Option<()> {
    let old = module.constant(module.result(op))?;
    let sizes = Vec::from_iter(old.shape().iter().map(|&size| size as i64));
    let is_index = matches!(old.dtype(), DType::I32 | DType::I64)
        && module.ty(module.result(op)).quantization().is_none();
    let new = if is_index {
        let numbers = replaced(&old.to_i64s().ok().filter(|_| numbers_too)?);
        Tensor::from_f64s(
            old.dtype(),
            old.shape(),
            &Vec::from_iter(numbers.iter().map(|&number| number as f64)),
        )
        .ok()?
    } else {
        repeated(old, &Vec::from_iter(replaced(&sizes).iter().map(|&size| size as usize)))?
    };
    set_value(module, op, new)
}

fn repeated(tensor: &Tensor, shape: &[usize]) -> Option<Tensor> {
    let values: Vec<f64> = tensor.to_f64s().ok()?.into_iter().cycle().take(shape.iter().product()).collect();
    Tensor::from_f64s(tensor.dtype(), shape, &values).ok()
}

/// Gives one operand a constant of its own, so that other users keep the old one.
fn replace(module: &mut Module, op: Op, index: usize, tensor: Tensor) -> Option<()> {
    let old = module.defining_op(module.operand(op, index))?;
    let (types, attrs) = (module.types(module.results(old)), module.attrs(old).clone());
    let new = module.create(module.def(old), &[], &types, attrs, Location::UNKNOWN);
    module.insert(new, Place::Before(op));
    module.set_operand(op, index, module.result(new));
    set_value(module, new, tensor)
}

fn set_value(module: &mut Module, op: Op, tensor: Tensor) -> Option<()> {
    let Attr::Elements(old) = module.attrs(op).get(VALUE)? else { return None };
    let shaped = |ty: Type| Type::static_tensor(ty.element(), tensor.shape());
    let (stored, declared) = (shaped(old.ty), shaped(module.ty(module.result(op))));
    module.set_attr(op, VALUE, Attr::elements(stored, tensor));
    module.set_type(module.result(op), declared);
    Some(())
}
