//! NHWC in place of NCHW at a model's edges. The pass adds transposes, which then cancel with those inside.
//!
//! Four axes do not make an image: attention maps and caches have as many. So the pass follows the channels of every
//! convolution, pool and resize through the ops that keep their axes, as far as the inputs and the outputs.

use std::collections::VecDeque;

use litesmith_ir::def::{AxisRule, traits};
use litesmith_ir::rewrite::{Match, Rewriter};
use litesmith_ir::{
    Attr, Attrs, Block, Config, Diagnostic, Endpoint, Location, Module, OpDef, Pass, Place, Result, Session,
    Severity, Signature, Type, Value, error,
};
use litesmith_ops::movement::data::pick;
use litesmith_tensor::DType;
use litesmith_tfl::METADATA;
use litesmith_tfl::ops::*;
use litesmith_tfl::passes::support::transposition;
use rustc_hash::FxHashMap;

use super::{change_input, change_output};

pub static CHANNELS_LAST: Pass = Pass::new("Make the NCHW images among inputs and outputs NHWC", run);

const RANK: usize = 4;
const TO_NHWC: [usize; RANK] = [0, 2, 3, 1];
const TO_NCHW: [usize; RANK] = [0, 3, 1, 2];
const COLORS: i64 = 3;

/// Each takes and gives NHWC, at this operand.
static IMAGE_OPS: [(&OpDef, usize); 9] = [
    (&AVERAGE_POOL_2D, 0),
    (&CONV_2D, 0),
    (&DEPTH_TO_SPACE, 0),
    (&DEPTHWISE_CONV_2D, 0),
    (&MAX_POOL_2D, 0),
    (&RESIZE_BILINEAR, 0),
    (&RESIZE_NEAREST_NEIGHBOR, 0),
    (&SPACE_TO_DEPTH, 0),
    (&TRANSPOSE_CONV, 2),
];

/// The entry of a file's metadata that lists the images, one a line, so that it can be compared with its source.
const RECORD: &str = "channels_last";

fn run(module: &mut Module, _: &Config, session: &mut Session) -> Result<()> {
    let mut channels = FxHashMap::default();
    for body in Signature::all(module)
        .into_iter()
        .filter_map(|signature| module.body(signature.function))
        .collect::<Vec<_>>()
    {
        channels.extend(channel_axes(&Rewriter::new(module, Place::End(body), Location::UNKNOWN), body));
    }
    let is_image = |_: &str, value: Value, ty: Type| {
        channels.get(&value).map_or_else(|| looks_like_photographs(ty), |&axis| axis == 1)
    };
    let changed = move_channels(module, is_image)?;
    if changed.is_empty() {
        return Err(error!("`--channels-last` has no effect, as no input or output is an NCHW image"));
    }
    session
        .remarks
        .push(Diagnostic::new(Severity::Note, format!("the channels come last in {}", changed.join(", "))));
    let root = module.root();
    let metadata = module.attrs(root).get(METADATA).and_then(Attr::as_dict).cloned().unwrap_or_default();
    module.set_attr(root, METADATA, metadata.with(RECORD, changed.join("\n")));
    Ok(())
}

/// Makes the same images of `source` NHWC as the pass did when `converted` was made from it.
pub(super) fn repeat(source: &mut Module, converted: &Module) -> Result<()> {
    let record = |module: &Module| {
        Some(module.attrs(module.root()).get(METADATA)?.as_dict()?.get(RECORD)?.as_str()?.to_owned())
    };
    let Some(listed) = record(converted).filter(|listed| record(source).as_ref() != Some(listed)) else {
        return Ok(());
    };
    move_channels(source, |name, _, ty| ty.rank() == Some(RANK) && listed.lines().any(|line| line == name))
        .map(drop)
}

/// Gives the names of the inputs and outputs that it changed. `is_image` gets each one's name, value and type.
fn move_channels(module: &mut Module, is_image: impl Fn(&str, Value, Type) -> bool) -> Result<Vec<String>> {
    let mut changed = Vec::new();
    for signature in Signature::all(module) {
        let Some(body) = module.body(signature.function) else { continue };
        let mut images = |side: &str, values: &[Value], ends: &[Endpoint]| -> Vec<usize> {
            let name = |position: usize| format!("{side} `{}`", ends[position].name(position).escape_debug());
            let found: Vec<usize> =
                (0..ends.len()).filter(|&at| is_image(&name(at), values[at], ends[at].ty)).collect();
            changed.extend(found.iter().copied().map(name));
            found
        };
        let inputs = images("input", module.arguments(body), &signature.inputs);
        let outputs = images("output", module.yielded(body), &signature.outputs);
        for position in inputs {
            let ty = transposed(signature.inputs[position].ty, TO_NHWC);
            change_input(module, body, position, ty, |ir, value, _| transpose(ir, value, TO_NCHW))?;
        }
        for position in outputs {
            change_output(module, body, position, |ir, value| transpose(ir, value, TO_NHWC))?;
        }
        module.sync_function_type(signature.function);
    }
    Ok(changed)
}

/// For a model that cuts its input into patches without a convolution.
fn looks_like_photographs(ty: Type) -> bool {
    let has_pixels = ty.dtype().is_some_and(|dtype| dtype.is_float() || dtype == DType::U8);
    has_pixels
        && matches!(ty.shape(), Some(&[_, COLORS, height, width]) if height == width && width != COLORS)
}

fn transposed(ty: Type, order: [usize; RANK]) -> Type {
    ty.shape().map_or(ty, |shape| ty.with_shape(&pick(shape, &order)))
}

fn transpose(ir: &mut Rewriter, value: Value, order: [usize; RANK]) -> Match<Value> {
    let axes = ir.make_i32s(&order.map(|axis| axis as i64))?;
    ir.build_as(&TRANSPOSE, &[value, axes], Attrs::new(), transposed(ir.ty(value), order))
}

/// For each value that is known to hold images, the axis of its channels.
fn channel_axes(ir: &Rewriter, body: Block) -> FxHashMap<Value, usize> {
    let has_four_axes = |value: &Value| ir.ty(*value).rank() == Some(RANK) && ir.constant(*value).is_none();
    let mut pending = VecDeque::new();
    for op in ir.ops_in(body) {
        if let Some(&(_, input)) = IMAGE_OPS.iter().find(|(def, _)| ir.is(op, def)) {
            pending.extend([ir.operand(op, input), ir.result(op)].map(|value| (value, RANK - 1)));
        }
    }
    let mut axes = FxHashMap::default();
    while let Some((value, axis)) = pending.pop_front() {
        if !has_four_axes(&value) || axes.contains_key(&value) {
            continue;
        }
        axes.insert(value, axis);
        for op in ir.users(value).chain(ir.defining_op(value)) {
            match ir.is(op, &TRANSPOSE).then(|| transposition(ir, op)) {
                Some(Ok((input, order))) if input == value => {
                    pending.extend(
                        order.iter().position(|&source| source == axis).map(|moved| (ir.result(op), moved)),
                    );
                }
                Some(Ok((input, order))) => pending.extend(order.get(axis).map(|&source| (input, source))),
                _ if keeps_axes(ir.def(op)) => {
                    pending.extend(ir.operands(op).iter().chain(ir.results(op)).map(|&other| (other, axis)))
                }
                _ => {}
            }
        }
    }
    axes
}

/// Whether those of its operands and results that have four axes have the same ones.
fn keeps_axes(def: &OpDef) -> bool {
    let is_regrouping =
        matches!(def.axes, AxisRule::Fixed | AxisRule::Regroups | AxisRule::Stacks | AxisRule::Unstacks);
    def.has(traits::ELEMENTWISE) || def == &BROADCAST_TO || !is_regrouping && def != &BATCH_MATMUL
}
