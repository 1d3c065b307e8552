//! Dilated convolution, which TensorFlow spells as a plain one between `SpaceToBatchND` and `BatchToSpaceND`.

use litesmith_ir::rewrite::{Match, Naming, OrMiss, Rewriter, expect, require};
use litesmith_ir::{Attr, Op, OpDef, Pass, Type, Value, attrs, rewrites};
use litesmith_tensor::{DType, Tensor};
use litesmith_tf::ops::{
    ADD, ADD_V2, BATCH_TO_SPACE_ND, BIAS_ADD, CONST, CONV_2D, DEPTHWISE_CONV_2D_NATIVE, EXPAND_DIMS, PACK,
    PAD, SPACE_TO_BATCH_ND, SQUEEZE, STRIDED_SLICE,
};

pub static IDENTIFY_DILATED_CONV: Pass = Pass::rewriting(
    "Turn a convolution between SpaceToBatchND and BatchToSpaceND into a dilated one",
    &[rewrites![identify_dilated_convolution: [BATCH_TO_SPACE_ND]]],
);

const RANK: usize = 4;

/// The ops between the two that move blocks.
struct Chain {
    to_batch: Op,
    /// For one spatial axis: the ops that add the second and take it away, and where it is.
    extra_axis: Option<([Op; 2], usize)>,
    convolution: Op,
    bias_add: Option<Op>,
}

impl Chain {
    fn ending_in(ir: &Rewriter, to_space: Op) -> Match<Self> {
        let mut value = ir.operand(to_space, 0);
        let mut take = |def: &OpDef| {
            let op = ir
                .producer(value, def)
                .ok()
                .filter(|_| ir.has_one_use(value) || *def == SPACE_TO_BATCH_ND)?;
            value = ir.operand(op, 0);
            Some(op)
        };
        let (bias_add, pad, squeeze) = (take(&BIAS_ADD), take(&PAD), take(&SQUEEZE));
        let convolution = take(&CONV_2D).or_else(|| take(&DEPTHWISE_CONV_2D_NATIVE)).or_skip()?;
        let (expand, to_batch) = (take(&EXPAND_DIMS), take(&SPACE_TO_BATCH_ND).or_skip()?);
        if let Some(pad) = pad {
            require(ir.ints(ir.operand(pad, 1))?.iter().all(|&amount| amount == 0), "the result is padded")?;
        }
        expect(expand.is_some() == squeeze.is_some())?;
        let mut extra_axis = None;
        if let Some((expand, squeeze)) = expand.zip(squeeze) {
            let from_start = |axes: Vec<i64>| {
                Vec::from_iter(axes.into_iter().map(|axis| axis.rem_euclid(RANK as i64) as usize))
            };
            let (added, taken) = (
                from_start(ir.ints(ir.operand(expand, 1))?),
                from_start(ir.op(squeeze).ints("squeeze_dims")?),
            );
            require(
                added == taken && matches!(added[..], [1..RANK]),
                "the axis that is added is not the one taken away",
            )?;
            extra_axis = Some(([expand, squeeze], added[0]));
        }
        Ok(Self { to_batch, extra_axis, convolution, bias_add })
    }

    /// A list for the input's axes as one for the convolution's.
    fn widened<T>(&self, mut items: Vec<T>, filler: T) -> Vec<T> {
        if let Some((_, axis)) = self.extra_axis {
            items.insert(axis, filler);
        }
        items
    }
}

/// An element of an integer tensor: a number, plus perhaps an element that is known only at run time.
/// With dynamic sizes, the paddings and the crops share what fills the last block.
struct Element {
    unknown: Option<(Value, usize)>,
    offset: i64,
}

impl Element {
    fn of(ir: &Rewriter, value: Value, index: usize) -> Self {
        const LONGEST_CHAIN: usize = 8;
        let mut element = Self { unknown: Some((value, index)), offset: 0 };
        for _ in 0..LONGEST_CHAIN {
            let Some(inner) = element.unknown.and_then(|(value, index)| Self::one_op_back(ir, value, index))
            else {
                break;
            };
            element = Self { offset: element.offset.saturating_add(inner.offset), ..inner };
        }
        element
    }

    fn one_op_back(ir: &Rewriter, value: Value, index: usize) -> Option<Self> {
        let number = |value| {
            ir.ints(value).ok().and_then(|all| all.get(if all.len() == 1 { 0 } else { index }).copied())
        };
        if let Some(offset) = number(value) {
            return Some(Self { unknown: None, offset });
        }
        let (op, count) = (ir.op(ir.defining_op(value)?), ir.ty(value).element_count()?);
        let (source, index, offset) = match *op.operands() {
            ref parts if *op.def() == PACK && op.int("axis").ok()? == 0 => {
                let each = count.checked_div(parts.len())?;
                (*parts.get(index.checked_div(each)?)?, index % each, 0)
            }
            [a, b] if [&ADD, &ADD_V2].contains(&op.def()) => {
                let (other, offset) =
                    number(b).map(|offset| (a, offset)).or_else(|| Some((b, number(a)?)))?;
                (ir.ty(other) == ir.ty(value)).then_some((other, index, offset))?
            }
            [vector, begin, ..]
                if *op.def() == STRIDED_SLICE
                    && ir.ty(vector).rank() == Some(1)
                    && ir.ty(value).rank() == Some(0) =>
            {
                let is_index = ir.ty(begin).element_count() == Some(1) && op.int("begin_mask").ok()? == 0;
                (vector, number(begin).filter(|_| is_index)?.try_into().ok()?, 0)
            }
            [whole, _, _, strides] if *op.def() == STRIDED_SLICE && ir.ty(whole) == ir.ty(value) => {
                ir.ints(strides).ok()?.iter().all(|&stride| stride == 1).then_some((whole, index, 0))?
            }
            _ => return None,
        };
        Some(Self { unknown: Some((source, index)), offset })
    }
}

/// batch_to_space(conv(space_to_batch(x)))  =>  conv(x) with dilations
fn identify_dilated_convolution(ir: &mut Rewriter, to_space: Op) -> Match {
    let chain = Chain::ending_in(ir, to_space)?;
    let mut value = ir.operand(chain.to_batch, 0);
    let (dilations, amounts) = dilations_and_padding(ir, &chain, to_space)?;
    let is_same = pads_as_same(ir, &chain, &dilations, &amounts)?;
    let result = ir.ty(ir.result(to_space));
    expect(result.rank() == Some(amounts.len()))?;

    if !is_same && amounts.iter().any(|&amount| amount != [0, 0]) {
        ir.constant_op = &CONST;
        let amounts =
            ir.make_constant(Tensor::from_i64s(DType::I32, &[amounts.len(), 2], amounts.as_flattened())?);
        value = ir.build(&PAD, &[value, amounts], attrs![])?;
    }
    let wide = |shape: &[i64]| result.with_shape(&chain.widened(shape.to_vec(), 1));
    if let Some(([expand, _], _)) = chain.extra_axis {
        value = copy_onto(ir, expand, value, wide(ir.shape(value)?));
    }
    value = copy_onto(ir, chain.convolution, value, wide(ir.shape(ir.result(to_space))?));
    let convolution = ir.defining_op(value).or_skip()?;
    ir.set_attr(convolution, "dilations", Attr::array(dilations));
    ir.set_attr(convolution, "padding", if is_same { "SAME" } else { "VALID" });
    for op in chain.extra_axis.map(|([_, squeeze], _)| squeeze).into_iter().chain(chain.bias_add) {
        value = copy_onto(ir, op, value, result);
    }
    ir.replace(to_space, value)
}

/// The dilation of each of the convolution's axes, and the padding of each of the input's.
fn dilations_and_padding(ir: &Rewriter, chain: &Chain, to_space: Op) -> Match<(Vec<i64>, Vec<[i64; 2]>)> {
    let ([input, blocks, paddings], [_, same_blocks, crops]) =
        (ir.inputs(chain.to_batch)?, ir.inputs(to_space)?);
    let (rank, blocks) = (ir.shape(input)?.len(), ir.ints(blocks)?);
    expect(rank + usize::from(chain.extra_axis.is_some()) == RANK)?;
    expect(ir.dtype(input)?.is_float() && blocks.len() < rank)?;
    require(blocks == ir.ints(same_blocks)?, "the blocks differ")?;
    require(
        chain.bias_add.is_none() || blocks.len() + 1 < rank,
        "the bias runs along an axis that is in blocks",
    )?;
    require_plain(ir, chain)?;

    let (mut dilations, mut amounts) = (vec![1; rank], vec![[0, 0]; rank]);
    for (row, block) in blocks.into_iter().enumerate() {
        let side = |side| net_padding(ir, paddings, crops, 2 * row + side);
        (dilations[row + 1], amounts[row + 1]) = (block, [side(0)?, side(1)?]);
    }
    let dilations = chain.widened(dilations, 1);
    require(
        dilations[RANK - 1] == 1 && chain.widened(amounts.clone(), [0, 0])[RANK - 1] == [0, 0],
        "the channels are in blocks",
    )?;
    Ok((dilations, amounts))
}

/// What is cropped from the result need not be padded.
fn net_padding(ir: &Rewriter, paddings: Value, crops: Value, index: usize) -> Match<i64> {
    let (padded, cropped) = (Element::of(ir, paddings, index), Element::of(ir, crops, index));
    let amount = padded.offset.checked_sub(cropped.offset).filter(|_| padded.unknown == cropped.unknown);
    amount.filter(|&amount| amount >= 0).or_miss("more may be cropped than was padded")
}

/// Whether `amounts` are what `SAME` pads for the dilated filter.
fn pads_as_same(ir: &Rewriter, chain: &Chain, dilations: &[i64], amounts: &[[i64; 2]]) -> Match<bool> {
    let halves = |(&size, &dilation): (&i64, &i64)| {
        (size - 1).checked_mul(dilation).map(|all| [all / 2, all - all / 2])
    };
    let same = ir.shape(ir.operand(chain.convolution, 1))?.iter().zip(&dilations[1..3]).map(halves);
    Ok(same.eq(chain.widened(amounts.to_vec(), [0, 0])[1..3].iter().copied().map(Some)))
}

fn require_plain(ir: &Rewriter, chain: &Chain) -> Match {
    let op = ir.op(chain.convolution);
    let are_ones = |name| op.ints(name).is_ok_and(|steps| steps.iter().all(|&step| step == 1));
    require(
        are_ones("strides") && are_ones("dilations"),
        "the convolution has strides or dilations of its own",
    )?;
    require(op.str("padding")? == "VALID", "the convolution pads")?;
    let has_channels_last = |op| ir.op(op).str("data_format").is_ok_and(|format| format == "NHWC");
    require(
        has_channels_last(op.id) && chain.bias_add.is_none_or(has_channels_last),
        "the channels are not last",
    )
}

/// A copy of `op` whose first operand is `input`.
fn copy_onto(ir: &mut Rewriter, op: Op, input: Value, ty: Type) -> Value {
    let (def, attrs, operands) =
        (ir.def(op), ir.attrs(op).clone(), [&[input], &ir.operands(op)[1..]].concat());
    ir.naming = Naming::After(op);
    let copy = ir.add_op(def, &operands, &[ty], attrs);
    ir.result(copy)
}
