//! Lifted layers as functions that XLA compiles: round the input, sum in integers, and scale the sums.
//!
//! The bias and the activation stay in float, so a layer's result is rounded only where the next takes it.

use litesmith_ir::rewrite::{Match, OrMiss, Rewriter, require};
use litesmith_ir::{Attr, Attrs, Config, Meaning, Module, Op, Pass, Place, Result, Type, Value};
use litesmith_ops::{BinaryFn, Cast, Conv};
use litesmith_tensor::{DType, Quantization, Tensor};
use litesmith_tf::ops::*;

use super::lift::{COMPOSITE, TRAIT};
use super::padding::padded;
use super::product::Product;
use super::spot::{is_product, layer_kind};
use super::weights::Rounded;
use crate::Context;
use crate::calibration::{Statistics, range_of_bytes};
use crate::layer::compute;
use crate::pairs::float_constant;
use crate::params::Format;
use crate::precision::Precision;

/// Longer sums of 8-bit products could overflow 32 bits.
const MAX_TERMS: usize = 1 << 17;

pub static QUANTIZE_COMPOSITES: Pass<QuantizeComposites, Context> =
    Pass::new("Let lifted layers compute in 8 bits, with XLA's ops", run);

#[derive(Clone, Default)]
pub struct QuantizeComposites {
    pub skips_repairs: bool,
}

fn run(module: &mut Module, config: &Config<QuantizeComposites>, context: &mut Context) -> Result<()> {
    let (repairs, statistics, symbols) = (!config.skips_repairs, context.statistics()?, module.symbols());
    for call in module.all_ops() {
        if !module.is(call, &PARTITIONED_CALL) || module.attrs_mut(call).remove(TRAIT).is_none() {
            continue;
        }
        let function = symbols.get(module.op(call).symbol("f")?).copied();
        let function = function.filter(|&function| module.attrs(function).get(COMPOSITE).is_some());
        let layer = function.and_then(|function| module.ops_in(module.body(function)?).next());
        let Some((function, layer)) =
            function.zip(layer).filter(|&(_, layer)| layer_kind(module, layer).is_some())
        else {
            continue;
        };
        match quantize(module, call, layer, statistics, repairs) {
            Ok(()) => mark_compiled(module, call, function),
            Err(miss) => Precision::WeightsOnly.set_because(
                module,
                layer,
                miss.0.as_deref().unwrap_or("its weights are not constant"),
            ),
        }
        module.erase_dead_ops(function);
        module.sync_function_type(function);
    }
    module.erase_dead_ops(module.root());
    Ok(())
}

fn mark_compiled(module: &mut Module, call: Op, function: Op) {
    module.attrs_mut(function).remove(COMPOSITE);
    module.attrs_mut(function).set(format!("tf.{MUST_COMPILE}"), true);
    module.set_attr(call, MUST_COMPILE, true);
    module.set_attr(call, "no_inline", Attr::Unit);
}

/// What the samples showed of a layer's input.
struct Input {
    params: Quantization,
    /// For each index of its last axis, in steps of the scale. Empty where it is not to be used.
    means: Vec<f64>,
}

impl Input {
    fn of(module: &Module, value: Value, statistics: &Statistics, repairs: bool) -> Match<Self> {
        let range = range_of_bytes(module, statistics, value, repairs).or_miss("no sample reached it")?;
        let seen = statistics.activations.get(&value);
        require(!seen.is_some_and(|seen| seen.has_extremes), "its input holds huge values or NaN")?;
        let seen = seen.filter(|_| repairs);
        let params = Format::activations(8, true).params(range.padded());
        let means = seen
            .into_iter()
            .flat_map(|seen| (0..seen.len()).map(|channel| seen.moments(channel).0 / params.scales[0]));
        Ok(Self { means: means.collect(), params })
    }

    fn rounded(&self, ir: &mut Rewriter, value: Value) -> Match<Value> {
        let [scale, zero, least, most] =
            [1.0 / self.params.scales[0], self.params.zero_points[0] as f64, -128.0, 127.0]
                .map(|number| ir.make_constant(Tensor::scalar(number as f32)));
        let steps = ir.build(&MUL, &[value, scale], Attrs::new())?;
        let whole = ir.build(&ROUND, &[steps], Attrs::new())?;
        let shifted = ir.build(&ADD_V2, &[whole, zero], Attrs::new())?;
        let clipped = ir.build(&CLIP_BY_VALUE, &[shifted, least, most], Attrs::new())?;
        cast(ir, clipped, DType::I8)
    }
}

/// A layer as XLA computes it.
enum Kernel {
    Product(Product),
    Convolution(Conv),
}

fn quantize(module: &mut Module, call: Op, layer: Op, statistics: &Statistics, repairs: bool) -> Match {
    let is_constant =
        |index| module.operands(call).get(index).is_some_and(|&value| module.constant(value).is_some());
    let position = usize::from(is_constant(1) || !is_product(module, layer));
    let outside = *module.operands(call).get(position).or_skip()?;
    let real = float_constant(module, outside).or_skip()?;
    let input = Input::of(module, *module.operands(call).get(1 - position).or_skip()?, statistics, repairs)?;
    let kernel = match is_product(module, layer) {
        true => Kernel::Product(Product::of(module.op(layer), position)?),
        false => Kernel::Convolution(convolution(
            module.op(layer),
            if real.rank() == 4 { "HWIO" } else { "DHWIO" },
        )?),
    };
    let (real, axis) = match &kernel {
        Kernel::Product(product) => (real.reshaped(&product.shape)?, product.channel_axis),
        Kernel::Convolution(_) => (real.clone(), real.rank().checked_sub(1)),
    };
    let weights = Rounded::new(module, layer, &real, axis)?;
    let (x, argument) = (module.operand(layer, 1 - position), module.operand(layer, position));
    require(x != argument && module.has_one_use(argument), "its weights are used twice")?;
    let (offsets, scales) = kernel.rescaling(module.ty(x), &input, &real, &weights)?;

    let ir = &mut builder(module, Place::Before(layer), module.location(layer).clone());
    // The argument keeps its type until nothing can fail any more.
    let stand_in =
        ir.add_op(&PLACEHOLDER, &[], &[Type::static_tensor(DType::I8, real.shape())], Attrs::new());
    let (rounded, stored) = (input.rounded(ir, x)?, ir.result(stand_in));
    let sums = kernel.sums(ir, rounded, stored, &input)?;
    let [offsets, scales] = [offsets, scales].map(|data| ir.make_constant(data));
    let sums = cast(ir, sums, DType::F32)?;
    let centred = ir.build(&SUB, &[sums, offsets], Attrs::new())?;
    let scaled = ir.build(&MUL, &[centred, scales], Attrs::new())?;
    let result = kernel.arranged(ir, scaled)?;
    module.replace_op(layer, &[result]);
    module.set_type(argument, module.ty(stored));
    module.replace_op(stand_in, &[argument]);
    let location = module.value_location(outside).clone();
    let constant = builder(module, Place::Before(call), location).make_constant(weights.stored);
    module.set_operand(call, position, constant);
    Ok(())
}

pub(super) fn cast(ir: &mut Rewriter, value: Value, to: DType) -> Match<Value> {
    let ty = ir.ty(value).with_element(to);
    ir.build_as(&CAST, &[value], Attrs::new(), ty)
}

impl Kernel {
    /// What to take from the integer sums, and what then to multiply them by.
    ///
    /// The offsets hold the zero point's share, and the error that rounding the weights gives a mean input.
    fn rescaling(
        &self,
        ty: Type,
        input: &Input,
        real: &Tensor,
        weights: &Rounded,
    ) -> Match<(Tensor, Tensor)> {
        let (shape, meaning): (Vec<usize>, &dyn Meaning) = match self {
            Self::Product(product) => (product.least_input.clone(), &product.dot),
            Self::Convolution(conv) => (least_image(conv, ty, real.shape())?, &layouts_of(conv)),
        };
        let has_channels = shape.last() == Some(&input.means.len())
            && ty.shape().and_then(<[i64]>::last) == Some(&(input.means.len() as i64));
        let means = if has_channels { &input.means[..] } else { &[0.0] };
        let respond = |shift: f64, weights: Tensor| {
            let values = means.iter().map(|mean| (mean + shift) as f32).cycle().take(shape.iter().product());
            Match::Ok(meaning.eval(&[Tensor::new(&shape, values.collect())?, weights])?.swap_remove(0))
        };
        let integers = compute(Cast { to: DType::F32 }, &[&weights.stored])?;
        let (actual, wanted) =
            (respond(input.params.zero_points[0] as f64, integers)?, respond(0.0, real.clone())?);
        require(real.len() < actual.len() * MAX_TERMS, "its sums could overflow 32 bits")?;
        let axis = match self {
            Self::Product(_) => actual.rank().saturating_sub(1),
            Self::Convolution(conv) => conv.output.order[actual.rank() - 1],
        };
        let scales = weights.scales(actual.rank(), axis)?;
        let offsets = compute(BinaryFn::Sub, &[&actual, &compute(BinaryFn::Div, &[&wanted, &scales])?])?;
        Ok((offsets, compute(BinaryFn::Mul, &[&scales, &Tensor::scalar(input.params.scales[0] as f32)])?))
    }

    fn sums(&self, ir: &mut Rewriter, x: Value, weights: Value, input: &Input) -> Match<Value> {
        let (def, operands, attrs) = match self {
            Self::Product(product) => (&XLA_DOT_V2, vec![x, weights], xla_dot_attrs(&product.dot)),
            Self::Convolution(conv) => {
                let (filter, rank) = (ir.shape(weights)?, conv.window.strides.len());
                let groups = ir.shape(x)?[conv.input.order[rank + 1]] / filter[rank];
                let padded = padded(ir, conv, x, filter, input.params.zero_points[0])?;
                let no_padding = ir.make_constant(Tensor::full(DType::I32, &[rank, 2], 0.0)?);
                let [strides, spread, dilations] =
                    [&conv.window.strides, &vec![1; rank], &conv.window.dilations]
                        .map(|list| ir.make_i32s(list));
                let groups = ir.make_scalar(DType::I32, groups as f64)?;
                (
                    &XLA_CONV_V2,
                    vec![padded, weights, strides?, no_padding, spread?, dilations?, groups],
                    xla_conv_attrs(conv),
                )
            }
        };
        ir.build_as(def, &operands, attrs, Type::unranked(DType::I32))
    }

    /// In the order of the axes that the layer's result had.
    fn arranged(&self, ir: &mut Rewriter, value: Value) -> Match<Value> {
        match self {
            Self::Product(product) if !product.order.is_sorted() => {
                let order = ir.make_i32s(&product.order)?;
                ir.build(&TRANSPOSE, &[value, order], Attrs::new())
            }
            _ => Ok(value),
        }
    }
}

fn layouts_of(conv: &Conv) -> Conv {
    Conv {
        input: conv.input.clone(),
        filter: conv.filter.clone(),
        output: conv.output.clone(),
        ..Conv::default()
    }
}

/// The shape of one image that the filter covers exactly.
fn least_image(conv: &Conv, input: Type, filter: &[usize]) -> Match<Vec<usize>> {
    let dims =
        input.shape().filter(|dims| dims.len() == filter.len() && dims.len() == conv.input.order.len());
    let (dims, mut shape) = (dims.or_miss("its channels are not known")?, vec![1; filter.len()]);
    conv.input.spatial_axes().iter().zip(filter).for_each(|(&axis, &size)| shape[axis] = size);
    let channels = conv.input.order[filter.len() - 1];
    shape[channels] = dims[channels].try_into().ok().or_miss("its channels are not known")?;
    Ok(shape)
}
