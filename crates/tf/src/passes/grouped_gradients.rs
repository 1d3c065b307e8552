//! The gradient of a grouped convolution's input, as a transposed convolution for each group.

use litesmith_ir::rewrite::{Match, Rewriter};
use litesmith_ir::{Attrs, Facts, Module, Op, Pass, Place, Type, Value, attrs};
use litesmith_tensor::DType;

use crate::ops::{self, *};

pub static SPLIT_GROUPED_GRADIENTS: Pass =
    Pass::new("Split the gradients of grouped convolutions into one for each group", |module, _, _| {
        for function in module.functions() {
            let is_gradient =
                |&op: &Op| [&CONV_2D_BACKPROP_INPUT, &CONV_3D_BACKPROP_INPUT_V2].contains(&module.def(op));
            let gradients: Vec<Op> = module.walk(function).into_iter().filter(is_gradient).collect();
            if gradients.is_empty() {
                continue;
            }
            let facts = Facts::of(module, function);
            for op in gradients {
                if let Some(groups) = groups_of(module, op, &facts) {
                    let mut ir = ops::builder(module, Place::Before(op), module.location(op).clone());
                    // One that is left is reported by inference.
                    _ = split(&mut ir, op, groups);
                }
            }
            module.erase_dead_ops(function);
        }
        Ok(())
    });

struct Groups {
    count: i64,
    /// The channels of the input that each has.
    width: i64,
    channel_axis: usize,
    rank: usize,
}

/// `None` unless there are several.
fn groups_of(module: &Module, op: Op, facts: &Facts) -> Option<Groups> {
    const MAX_GROUPS: i64 = 4096;
    let (sizes, filter) = (facts.get(module.operand(op, 0))?.elements()?, facts.get(module.operand(op, 1))?);
    let rank = filter.rank().filter(|&rank| rank == sizes.len() && rank > 2)?;
    let channel_axis = if is_channels_first(module.op(op)).ok()? { 1 } else { rank - 1 };
    let width = filter.dim(rank - 2);
    let count =
        sizes[channel_axis].exact_div(width).known().filter(|count| (2..=MAX_GROUPS).contains(count))?;
    Some(Groups { count, width: width.known()?, channel_axis, rank })
}

fn split(ir: &mut Rewriter, op: Op, Groups { count, width, channel_axis, rank }: Groups) -> Match {
    let [sizes, filter, dy] = ir.inputs(op)?;
    let mut parts_of = |whole: Value, axis: usize| {
        let (axis, ty) = (ir.make_scalar(DType::I32, axis as f64)?, Type::unranked(ir.ty(whole).element()));
        let parts =
            ir.add_op(&SPLIT, &[axis, whole], &vec![ty; count as usize], attrs!["num_split" => count]);
        Match::Ok(ir.results(parts).to_vec())
    };
    let (filters, gradients) = (parts_of(filter, rank - 1)?, parts_of(dy, channel_axis)?);

    // The sizes of a group's input are those of the whole, with its own width appended and taken for the channels.
    let (zero, width) = (ir.make_scalar(DType::I32, 0.0)?, ir.make_i32s(&[width])?);
    let width = ir.build_as(&CAST, &[width], Attrs::new(), ir.ty(width).with_element(ir.dtype(sizes)?))?;
    let picks = (0..rank).map(|axis| if axis == channel_axis { rank } else { axis } as i64);
    let (all, picks) =
        (ir.build(&CONCAT_V2, &[sizes, width, zero], Attrs::new())?, ir.make_i32s(&Vec::from_iter(picks))?);
    let sizes = ir.build(&GATHER, &[all, picks], Attrs::new())?;

    let (def, attrs, ty) = (ir.def(op), ir.attrs(op).clone(), Type::unranked(ir.ty(dy).element()));
    let of_group = |(filter, dy)| ir.build_as(def, &[sizes, filter, dy], attrs.clone(), ty);
    let mut parts = filters.into_iter().zip(gradients).map(of_group).collect::<Match<Vec<_>>>()?;
    parts.push(ir.make_scalar(DType::I32, channel_axis as f64)?);
    let joined = ir.build(&CONCAT_V2, &parts, Attrs::new())?;
    ir.replace(op, joined)
}
