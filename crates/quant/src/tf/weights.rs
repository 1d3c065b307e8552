//! Weights that are stored in fewer bits, and widened where they are used.

use litesmith_ir::rewrite::{Match, Miss, OrMiss, Rewriter, require};
use litesmith_ir::{Attr, Attrs, Config, Module, Op, Pass, Place, Result, Session, Type, Use, Value};
use litesmith_tensor::{DType, Granularity, Quantization, Tensor};
use litesmith_tf::ops::*;
use rustc_hash::FxHashMap;

use super::integer::cast;
use super::product::Product;
use super::spot::{is_lookup, is_product, takes_weights, weights_operand};
use crate::pairs::float_constant;
use crate::params::Format;
use crate::precision::{Precision, Scales};
use crate::{constants, weights};

pub static QUANTIZE_WEIGHTS: Pass<QuantizeWeights> =
    Pass::new("Store weights in fewer bits, and widen them where they are used", run);

#[derive(Clone)]
pub struct QuantizeWeights {
    /// `I8` for the weights of layers and tables; `F16` or `BF16` for all constants.
    pub storage: DType,
    pub min_elements: usize,
}

impl Default for QuantizeWeights {
    fn default() -> Self {
        Self { storage: DType::I8, min_elements: 1024 }
    }
}

fn run(module: &mut Module, config: &Config<QuantizeWeights>, _: &mut Session) -> Result<()> {
    let (dtype, least) = (config.storage, config.min_elements);
    for op in module.all_ops() {
        if module.is_erased(op) {
            continue;
        }
        if matches!(Precision::of(module, op), Some(Precision::Int16 | Precision::Dynamic))
            && takes_weights(module, op)
        {
            return Err(module
                .op(op)
                .error("is given a mode that a SavedModel cannot hold")
                .help("use int8, weight-int8 or float"));
        }
        let weights =
            weights_operand(module, op).and_then(|index| module.defining_op(module.operand(op, index)));
        if weights.is_some_and(|read| module.is(read, &READ_VARIABLE_OP)) && takes_weights(module, op) {
            Precision::Float.set_because(module, op, "its weights are a variable that may change");
        }
        let Some(&value) = module.results(op).first().filter(|_| module.is(op, &CONST)) else { continue };
        let Some(real) =
            float_constant(module, value).filter(|data| data.len() >= least && data.stored_splat().is_none())
        else {
            continue;
        };
        let mut narrowing = Narrowing { value, real, dtype, stored: FxHashMap::default() };
        for used in module.uses(value).collect::<Vec<_>>() {
            if let Err(Miss(Some(reason))) = narrowing.serve(module, used) {
                Precision::Float.set_because(module, used.op, &reason);
            }
        }
    }
    module.erase_dead_ops(module.root());
    module.all_ops().into_iter().for_each(|op| _ = module.attrs_mut(op).remove(CHOSEN_INTEGERS));
    Ok(())
}

/// On a layer: the integers that its weights are to become, in place of the nearest ones.
const CHOSEN_INTEGERS: &str = "litesmith.chosen_integers";

/// `integers` are on the [`weights_params`] of `layer`.
pub fn choose_integers(module: &mut Module, layer: Op, integers: Tensor) {
    module.set_attr(layer, CHOSEN_INTEGERS, integers);
}

/// With a scale for each index of `axis`, unless `layer` is set to have only one.
pub fn weights_params(
    module: &Module,
    layer: Op,
    real: &Tensor,
    axis: Option<usize>,
) -> Match<&'static Quantization> {
    require(!real.is_empty() && !constants::range(real)?.1, "its weights hold huge values or NaN")?;
    let granularity = scaled_axis(module, layer, axis).map_or(Granularity::Tensor, Granularity::Axis);
    Type::quantized(constants::fit(real, Format::weights(8, true), granularity)?).quantization().or_skip()
}

/// Weights in 8 bits.
pub(super) struct Rounded {
    pub stored: Tensor,
    params: &'static Quantization,
}

impl Rounded {
    pub fn new(module: &Module, layer: Op, real: &Tensor, axis: Option<usize>) -> Match<Self> {
        let params = weights_params(module, layer, real, axis)?;
        let chosen = module
            .attrs(layer)
            .get(CHOSEN_INTEGERS)
            .and_then(Attr::as_tensor)
            .filter(|own| own.len() == real.len());
        let stored = match chosen {
            Some(integers) => integers.reshaped(real.shape())?,
            None => constants::stored(real, params)?,
        };
        Ok(Self { stored, params })
    }

    /// Shaped to multiply a tensor of `rank` axes along `axis`.
    pub fn scales(&self, rank: usize, axis: usize) -> Match<Tensor> {
        let scales = &self.params.scales;
        let shape = Vec::from_iter(
            (axis..rank).map(|own| if own == axis { scales.len() } else { 1 }).filter(|_| scales.len() > 1),
        );
        Ok(Tensor::from_f64s(DType::F32, &shape, scales)?)
    }
}

fn scaled_axis(module: &Module, layer: Op, axis: Option<usize>) -> Option<usize> {
    axis.filter(|_| Scales::of(module, layer) != Some(Scales::Tensor))
}

/// One float constant, and the narrow ones that stand for it.
struct Narrowing {
    value: Value,
    real: Tensor,
    dtype: DType,
    /// By the axis that has the scales: the stored values, and the scales if there are any.
    stored: FxHashMap<Option<usize>, (Value, Option<Value>)>,
}

impl Narrowing {
    fn serve(&mut self, module: &mut Module, used: Use) -> Match {
        let (user, is_weights) = (used.op, weights_operand(module, used.op) == Some(used.index()));
        if Precision::of(module, user) == Some(Precision::Float) || self.dtype == DType::I8 && !is_weights {
            return Ok(());
        }
        let axis =
            (self.dtype == DType::I8).then(|| channel_axis_of(module, used, self.real.shape())).flatten();
        let axis = scaled_axis(module, user, axis);
        let (stored, scales) = match self.stored.get(&axis) {
            Some(&known) => known,
            None => self.store(module, user, axis)?,
        };
        self.stored.insert(axis, (stored, scales));
        let ir = &mut builder(module, Place::Before(user), module.location(user).clone());
        if is_weights && looks_up_rows(ir, user) {
            return look_up(ir, user, stored, scales);
        }
        let real = widened(ir, stored, scales)?;
        module.set_operand(user, used.index(), real);
        Ok(())
    }

    fn store(&self, module: &mut Module, user: Op, axis: Option<usize>) -> Match<(Value, Option<Value>)> {
        let (stored, scales) = match self.dtype {
            DType::I8 => {
                let rounded = Rounded::new(module, user, &self.real, axis)?;
                let scales = rounded.scales(self.real.rank(), axis.unwrap_or(0))?;
                (rounded.stored, Some(scales))
            }
            half => (weights::in_half(&self.real, half)?.or_miss("its weights do not fit the type")?, None),
        };
        let (place, location) = (
            Place::After(module.defining_op(self.value).or_skip()?),
            module.value_location(self.value).clone(),
        );
        let mut ir = builder(module, place, location);
        Ok((ir.make_constant(stored), scales.map(|scales| ir.make_constant(scales))))
    }
}

fn widened(ir: &mut Rewriter, stored: Value, scales: Option<Value>) -> Match<Value> {
    let real = cast(ir, stored, DType::F32)?;
    let ty = ir.ty(real);
    scales.map_or(Ok(real), |scales| ir.build_as(&MUL, &[real, scales], Attrs::new(), ty))
}

fn looks_up_rows(module: &Module, op: Op) -> bool {
    let is_first = || {
        module
            .operands(op)
            .get(2)
            .is_none_or(|&axis| module.constant(axis).and_then(Tensor::uniform_value) == Some(0.0))
    };
    is_lookup(module, op) && is_first() && module.op(op).int("batch_dims").unwrap_or(0) == 0
}

/// Widens only the rows that are read.
fn look_up(ir: &mut Rewriter, op: Op, table: Value, scales: Option<Value>) -> Match {
    let (def, attrs, ty) = (ir.def(op), ir.attrs(op).clone(), ir.ty(ir.result(op)));
    let rows_of = |ir: &mut Rewriter, table: Value, ty: Type| {
        let operands = [&[table], &ir.operands(op)[1..]].concat();
        ir.build_as(def, &operands, attrs.clone(), ty)
    };
    let element = ir.ty(table).element();
    let rows = rows_of(ir, table, ty.with_element(element))?;
    let scales = match scales {
        Some(scales) if ir.ty(scales).rank() != Some(0) => {
            Some(rows_of(ir, scales, Type::unranked(DType::F32))?)
        }
        one => one,
    };
    let real = widened(ir, rows, scales)?;
    ir.replace_op(op, &[real]);
    Ok(())
}

/// The axis of the weights whose indices each make their own outputs.
fn channel_axis_of(module: &Module, used: Use, shape: &[usize]) -> Option<usize> {
    let (op, last) = (used.op, shape.len().checked_sub(1).filter(|&last| last > 0)?);
    match module.def(op) {
        _ if is_lookup(module, op) => Some(0),
        // Only leading axes broadcast, so the others keep their places from the end.
        _ if is_product(module, op) => match Product::of(module.op(op), used.index()) {
            Ok(product) => Some(product.channel_axis? + shape.len() - product.shape.len()),
            Err(_) => Some(last),
        },
        def if def == &CONV_2D || def == &CONV_3D => Some(last),
        // A depthwise filter ends in its multiplier, and a transposed one in its inputs.
        _ => Some(last - 1),
    }
}
