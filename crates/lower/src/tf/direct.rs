//! The ops that have a LiteRT builtin with the same operands and the same meaning.

use std::sync::LazyLock;

use litesmith_ir::def::types::{self, class_of};
use litesmith_ir::def::{AttrKind, Port, QuantRule, assign_ports, traits};
use litesmith_ir::rewrite::{Match, OrMiss, Rewriter, expect, require};
use litesmith_ir::{Attr, Attrs, Op, OpDef, Type, Value, verify};
use litesmith_tensor::{DType, Tensor};
use litesmith_tfl::ops as tfl;
use rustc_hash::FxHashMap;

use crate::toolkit::term::wide;

const MAX_DENSIFIED_AXES: usize = 4;

fn twin_of(def: &OpDef) -> Option<&'static OpDef> {
    static BUILTINS: LazyLock<FxHashMap<&str, &OpDef>> =
        LazyLock::new(|| litesmith_tfl::DIALECT.ops().map(|builtin| (builtin.name, builtin)).collect());
    BUILTINS.get(def.twin?).copied()
}

pub(super) fn lower_directly(ir: &mut Rewriter, op: Op) -> Match {
    let mut twin = twin_of(ir.def(op)).or_skip()?;
    // The meaning refuses the settings that we do not compute, which the twin would get wrong.
    if ir.def(op).meaning.is_some() {
        ir.op(op).meaning()?;
    }
    let operands = ir.operands(op).to_vec();
    let is_alike = |&value: &Value| {
        ir.ty(value).static_shape().is_some() && ir.ty(value).shape() == ir.ty(operands[0]).shape()
    };
    if twin == &tfl::SELECT_V2 && operands.iter().all(is_alike) {
        twin = &tfl::SELECT;
    }
    // This kernel does not broadcast, and says nothing when the shapes turn out to differ.
    require(twin != &tfl::ATAN2 || operands.iter().all(is_alike), "its operands may differ in shape")?;
    if !litesmith_tfl::is_as_in_version_1(ir) {
        require_same_results(ir, op, twin, &operands)?;
    }
    let attrs = twin_attrs(ir, op, twin)?;
    replace_by_builtin(ir, op, twin, &operands, attrs)
}

/// Misses where the kernel of the same name differs from TensorFlow's.
fn require_same_results(ir: &Rewriter, op: Op, twin: &OpDef, operands: &[Value]) -> Match {
    // It divides floats in float64, so that `1.0 // 0.1` is 9, and it stops at a zero.
    require(
        twin != &tfl::FLOOR_DIV || !ir.dtype(operands[0])?.is_float(),
        "the kernel rounds floats otherwise",
    )?;
    let has_few_axes = || ir.ty(ir.result(op)).rank().is_none_or(|rank| rank <= MAX_DENSIFIED_AXES);
    require(twin != &tfl::SPARSE_TO_DENSE || has_few_axes(), "the kernel fills at most 4 axes")?;
    // It checks only where an update lands, which an index of several axes can get wrong.
    let has_one_axis = || ir.ty(operands[0]).shape().is_some_and(|shape| shape.last() == Some(&1));
    let skips_bad_indices = || ir.op(op).str("bad_indices_policy").is_ok_and(|policy| policy == "IGNORE");
    require(twin != &tfl::SCATTER_ND || (has_one_axis() && !skips_bad_indices()), "its indices need a check")
}

/// The attributes of `op` that `twin` has too, in the types that it has them.
pub(super) fn twin_attrs(ir: &Rewriter, op: Op, twin: &'static OpDef) -> Match<Attrs> {
    let (view, mut attrs) = (ir.op(op), Attrs::new());
    for spec in twin.attrs {
        let value = match spec.name {
            "values_count" => Some((view.operands().len() as i64).into()),
            "num" | "num_splits" => Some((view.results().len() as i64).into()),
            "radius" => Some(view.int("depth_radius")?.into()),
            "mode" => Some(tfl::mirror_mode(view.str("mode")? == "SYMMETRIC")),
            // LiteRT wants sorted indices when it validates, where TensorFlow's graphs seldom have them.
            "validate_indices" => None,
            name => {
                view.def().attr(name).and_then(|_| view.attr_or_default(name)).map(|value| value.into_owned())
            }
        };
        match (spec.kind, value) {
            (AttrKind::I32, Some(Attr::Int(value, _))) => attrs
                .set(spec.name, i32::try_from(value).ok().or_miss("an attribute does not fit in 32 bits")?),
            (_, Some(value)) => attrs.set(spec.name, value),
            (_, None) => {}
        }
    }
    Ok(attrs)
}

/// Replaces `op` by `builtin`. Indices are narrowed where it takes only int32, and data that it
/// does not take travels in a wider type.
pub(super) fn replace_by_builtin(
    ir: &mut Rewriter,
    op: Op,
    builtin: &'static OpDef,
    operands: &[Value],
    attrs: Attrs,
) -> Match {
    let wanted = ir.types(ir.results(op));
    let ports = assign_ports(builtin.operands, operands.len()).or_miss("the number of operands is wrong")?;
    let adapted = operands.iter().zip(ports).map(|(&operand, port)| adapt(ir, builtin, operand, port));
    let operands = adapted.collect::<Match<Vec<_>>>()?;
    let ports = assign_ports(builtin.results, wanted.len()).or_miss("the number of results is wrong")?;
    let types: Vec<Type> = wanted
        .iter()
        .zip(ports)
        .map(|(&ty, port)| carrier(builtin, ty, port).map_or(ty, |dtype| ty.with_element(dtype)))
        .collect();
    let new = ir.add_op(builtin, &operands, &types, attrs);
    verify::row(ir.op(new)).map_err(|error| error.context(builtin.name))?;
    let results =
        ir.results(new).to_vec().into_iter().zip(wanted).map(|(result, ty)| convert(ir, result, ty));
    let results = results.collect::<Match<Vec<_>>>()?;
    ir.replace_op(op, &results);
    Ok(())
}

/// The type in which a value of type `ty` can pass through a port that does not take it.
fn carrier(builtin: &OpDef, ty: Type, port: &Port) -> Option<DType> {
    let dtype = ty.dtype().filter(|_| !port.takes_element(ty))?;
    let is_index = port.types & !(types::INDEX | types::I16) == 0;
    // Element-wise ops have lowerings of their own for other types.
    let carrier = match dtype {
        DType::I64 if is_index => DType::I32,
        _ if builtin == &tfl::RESIZE_BILINEAR => DType::F32,
        _ if builtin.has(traits::ELEMENTWISE) || builtin == &tfl::BATCH_MATMUL => return None,
        DType::F64 | DType::C64 if builtin.quant == QuantRule::SameScale && moves_only(builtin) => DType::I64,
        _ => wide(dtype),
    };
    (port.types & class_of(carrier.into()) != 0).then_some(carrier)
}

/// Whether the op neither compares elements nor mixes them, so that their bits can stand for them.
fn moves_only(builtin: &OpDef) -> bool {
    let movers = [
        &tfl::CONCATENATION,
        &tfl::PACK,
        &tfl::PAD,
        &tfl::REVERSE_V2,
        &tfl::SLICE,
        &tfl::SPLIT,
        &tfl::SPLIT_V,
        &tfl::STRIDED_SLICE,
        &tfl::TILE,
        &tfl::TRANSPOSE,
    ];
    movers.contains(&builtin)
}

fn adapt(ir: &mut Rewriter, builtin: &OpDef, operand: Value, port: &Port) -> Match<Value> {
    let ty = ir.ty(operand);
    carrier(builtin, ty, port).map_or(Ok(operand), |dtype| convert(ir, operand, ty.with_element(dtype)))
}

fn convert(ir: &mut Rewriter, value: Value, to: Type) -> Match<Value> {
    if ir.ty(value) == to {
        return Ok(value);
    }
    let (from, dtype) = (ir.dtype(value)?, to.dtype().or_skip()?);
    if let (DType::I64, DType::I32, Ok(data)) = (from, dtype, ir.tensor(value)) {
        // A bound beyond int32 means "to the end", which the nearest int32 does too.
        let clamped: Vec<i64> =
            data.to_i64s()?.into_iter().map(|value| value.clamp(i32::MIN.into(), i32::MAX.into())).collect();
        return Ok(ir.make_constant(Tensor::from_i64s(dtype, data.shape(), &clamped)?));
    }
    let by_bits = [from, dtype].iter().any(|dtype| matches!(dtype, DType::F64 | DType::C64));
    ir.build_as(if by_bits { &tfl::BITCAST } else { &tfl::CAST }, &[value], Attrs::new(), to)
}

pub(super) fn lower_constant(ir: &mut Rewriter, op: Op) -> Match {
    let data = ir.tensor(ir.result(op))?;
    expect(ir.ty(ir.result(op)).dtype() == Some(data.dtype()))?;
    let constant = ir.make_constant(data);
    ir.replace(op, constant)
}

#[test]
fn every_twin_is_a_builtin() {
    for def in litesmith_tf::ops::DIALECT.ops() {
        assert_eq!(twin_of(def).map(|builtin| builtin.name), def.twin, "in the row of {def:?}");
    }
}
