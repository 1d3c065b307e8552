//! Layers that compute in bfloat16, with casts round them.

use litesmith_ir::rewrite::{Match, OrMiss};
use litesmith_ir::{Module, Pass, Place, Value};
use litesmith_tensor::DType;
use litesmith_tf::ops::builder;
use rustc_hash::FxHashMap;

use super::integer::cast;
use super::spot::Spot;
use crate::pairs::{float_constant, is_float};
use crate::precision::Precision;
use crate::weights::in_half;

pub static LAYERS_TO_BFLOAT16: Pass = Pass::new(
    "Let products and convolutions, with their bias and activation, compute in bfloat16",
    |module, _, _| {
        let mut narrow = FxHashMap::default();
        for layer in module.all_ops() {
            if let Some(spot) =
                Spot::at(module, layer).filter(|_| Precision::of(module, layer) != Some(Precision::Float))
                && convert(module, &spot, &mut narrow).is_err()
            {
                Precision::Float.set_because(module, layer, "its weights do not fit the type");
            }
        }
        module.erase_dead_ops(module.root());
        Ok(())
    },
);

/// `narrow` holds the bfloat16 form of each float value that has one.
fn convert(module: &mut Module, spot: &Spot, narrow: &mut FxHashMap<Value, Value>) -> Match {
    for &input in &spot.inputs {
        if is_float(module, input) && !narrow.contains_key(&input) {
            narrow.insert(input, narrowed(module, input)?);
        }
    }
    for &op in &spot.ops {
        let operands: Vec<_> =
            module.operands(op).iter().map(|value| *narrow.get(value).unwrap_or(value)).collect();
        module.set_operands(op, &operands);
        let result = module.result(op);
        module.set_type(result, module.ty(result).with_element(DType::BF16));
    }
    let (last, result) = (spot.last(), module.result(spot.last()));
    let uses: Vec<_> = module.uses(result).collect();
    let wide =
        cast(&mut builder(module, Place::After(last), module.location(last).clone()), result, DType::F32)?;
    uses.into_iter().for_each(|used| module.set_operand(used.op, used.index(), wide));
    narrow.insert(wide, result);
    Ok(())
}

fn narrowed(module: &mut Module, value: Value) -> Match<Value> {
    let place =
        module.defining_op(value).map(Place::After).or(module.home_of(value).map(Place::Start)).or_skip()?;
    let (data, location) = (float_constant(module, value), module.value_location(value).clone());
    let ir = &mut builder(module, place, location);
    match data {
        Some(data) => Ok(ir.make_constant(in_half(&data, DType::BF16)?.or_skip()?)),
        None => cast(ir, value, DType::BF16),
    }
}
