//! Giving each part of a joined output, such as a detector's boxes and scores, an output and so a scale of its own.

use litesmith_ir::{Config, Endpoint, Module, Pass, Result, Session, Signature, error};

use super::support::*;

pub static SPLIT_OUTPUTS: Pass =
    Pass::new("Make an output of each part that a float output is joined from", run);

/// Comes between the name of an output and the number of its part.
const PART: &str = "_part";
/// How many joins, reshapes and transposes are looked through.
const MAX_DEPTH: usize = 6;

/// The sizes of a value's parts along one axis.
#[derive(Clone, PartialEq)]
struct Split {
    axis: usize,
    sizes: Vec<i64>,
}

fn run(module: &mut Module, _: &Config, _: &mut Session) -> Result<()> {
    let mut has_split = false;
    for mut signature in Signature::all(module) {
        let Some(end) = module.body(signature.function).and_then(|body| module.terminator(body)) else {
            continue;
        };
        let (mut values, mut endpoints) = (Vec::new(), Vec::new());
        for (position, output) in signature.outputs.iter().enumerate() {
            let ir = &mut Rewriter::before(module, end);
            let whole = ir.operand(end, position);
            let parts = if is_float(ir, whole) { parts_of(ir, whole, MAX_DEPTH).ok() } else { None };
            let tensor = output.tensor.clone().unwrap_or_else(|| output.name(position));
            let Some(parts) = parts else {
                values.push(whole);
                endpoints.push(Endpoint { tensor: Some(tensor), ..output.clone() });
                continue;
            };
            for (number, &part) in parts.iter().enumerate() {
                let name = |whole: &String| format!("{whole}{PART}{number}");
                endpoints.push(Endpoint {
                    key: output.key.as_ref().map(name),
                    tensor: Some(name(&tensor)),
                    ty: ir.ty(part),
                });
            }
            values.extend(parts);
            has_split = true;
        }
        signature.outputs = endpoints;
        set_outputs(module, &signature, end, &values);
    }
    if !has_split {
        return Err(error!("no float output of the model is joined from parts of known sizes")
            .help("drop `--split-outputs`, or name the layers that are to be outputs with `--outputs`"));
    }
    Ok(())
}

fn set_outputs(module: &mut Module, signature: &Signature, end: Op, values: &[Value]) {
    module.set_operands(end, values);
    module.erase_dead_ops(signature.function);
    module.sync_function_type(signature.function);
    module.attrs_mut(signature.function).retain(|name, _| name != "res_attrs");
    signature.write(module);
}

fn split_of(ir: &Rewriter, value: Value, depth: usize) -> Match<Split> {
    let op = ir.defining_op(value).filter(|&op| depth > 0 && is_bare(ir, op)).or_skip()?;
    let shape = ir.shape(value)?;
    if ir.is(op, &TRANSPOSE) {
        let (source, order) = transposition(ir, op)?;
        let inner = split_of(ir, source, depth - 1)?;
        return Ok(Split { axis: inverse(&order)[inner.axis], ..inner });
    }
    if ir.is(op, &RESHAPE) {
        let source = ir.operand(op, 0);
        let inner = split_of(ir, source, depth - 1)?;
        let before = &ir.shape(source)?[inner.axis..];
        let is_same = |&axis: &usize| shape[axis] == before[0] && count(&shape[axis..]) == count(before);
        expect(is_static(before) && can_be_spelled(shape))?;
        return Ok(Split { axis: (0..shape.len()).find(is_same).or_skip()?, ..inner });
    }
    expect(ir.is(op, &CONCATENATION))?;
    let axis = axis_index(ir.view::<JoinOp>(op)?.axis, shape.len()).or_skip()?;
    let sizes = ir.operands(op).iter().map(|&part| Ok(ir.shape(part)?[axis])).collect::<Match<Vec<_>>>()?;
    let mut inner = ir.operands(op).iter().map(|&part| split_of(ir, part, depth - 1).ok());
    let first = inner.next().flatten().filter(|first| first.axis != axis);
    let shared = first.filter(|first| inner.all(|other| other.as_ref() == Some(first)));
    // A detector joins its quantities, and also its levels. Those hold many more anchors than there are quantities.
    match shared {
        Some(shared) if !is_static(&sizes) || shape[shared.axis] <= shape[axis] => Ok(shared),
        _ => expect(is_static(&sizes) && sizes.len() > 1).map(|()| Split { axis, sizes }),
    }
}

/// The parts that [`split_of`] finds.
fn parts_of(ir: &mut Rewriter, value: Value, depth: usize) -> Match<Vec<Value>> {
    let Split { axis, sizes } = split_of(ir, value, depth)?;
    let (op, shape) = (ir.defining_op(value).or_skip()?, ir.shape(value)?);
    let operands = ir.operands(op).to_vec();
    let is_join = ir.is(op, &CONCATENATION);
    if is_join && axis_index(ir.view::<JoinOp>(op)?.axis, shape.len()) == Some(axis) {
        return Ok(operands);
    }
    let data = if is_join { &operands[..] } else { &operands[..1] };
    let split = data.iter().map(|&operand| parts_of(ir, operand, depth - 1)).collect::<Match<Vec<_>>>()?;
    let mut parts = Vec::new();
    for (number, size) in sizes.into_iter().enumerate() {
        let mut own: Vec<Value> = split.iter().map(|parts| parts[number]).collect();
        let shape = [&shape[..axis], &[size], &shape[axis + 1..]].concat();
        own.extend(&operands[data.len()..]);
        parts.push(if ir.is(op, &RESHAPE) {
            reshape(ir, own[0], &shape)?
        } else {
            rebuild(ir, op, &own, &shape)?
        });
    }
    Ok(parts)
}

pub fn has_split_outputs(module: &Module) -> bool {
    Signature::all(module)
        .iter()
        .flat_map(Signature::output_names)
        .any(|name| name.ends_with(&format!("{PART}1")))
}

/// Joins the split outputs of `module` again, in float, to the shapes that `source` has.
pub fn join_split_outputs(module: &mut Module, source: &Module) {
    let originals = Signature::all(source);
    for mut signature in Signature::all(module) {
        let same_key = originals.iter().find(|own| signature.keys().any(|key| own.has_key(key)));
        let original = same_key.or(originals.first());
        let end = module.body(signature.function).and_then(|body| module.terminator(body));
        let Some((original, end)) = original.zip(end) else { continue };
        if signature.outputs.len() > original.outputs.len()
            && let Ok((values, endpoints)) =
                joined(&mut Rewriter::before(module, end), end, &signature, original)
        {
            signature.outputs = endpoints;
            set_outputs(module, &signature, end, &values);
        }
    }
}

fn joined(
    ir: &mut Rewriter,
    end: Op,
    signature: &Signature,
    original: &Signature,
) -> Match<(Vec<Value>, Vec<Endpoint>)> {
    let whole_name = |name: &str| name.rsplit_once(PART).map(|(whole, _)| whole.to_owned());
    let names = signature.output_names();
    let outputs: Vec<_> = names.iter().map(|name| whole_name(name)).zip(0..).collect();
    let (mut values, mut endpoints) = (Vec::new(), Vec::new());
    for group in outputs.chunk_by(|a, b| a.0.is_some() && a.0 == b.0) {
        let (name, first) = &group[0];
        if group.len() == 1 {
            values.push(ir.operand(end, *first));
            endpoints.push(signature.outputs[*first].clone());
            continue;
        }
        let named = original.outputs.iter().find(|output| output.key.is_some() && output.key == *name);
        let whole = named.or(original.outputs.get(values.len())).or_skip()?;
        let mut parts = Vec::new();
        for &(_, position) in group {
            let part = ir.operand(end, position);
            let real = ir.ty(part).with_element(DType::F32);
            parts.push(if ir.ty(part) == real {
                part
            } else {
                ir.build_as(&DEQUANTIZE, &[part], attrs![], real)?
            });
        }
        let mut sizes = ir.shape(parts[0])?.iter().zip(whole.ty.shape().or_skip()?);
        let axis = sizes.position(|(own, &whole)| whole != DYNAMIC && *own != whole).or_skip()?;
        values.push(ir.build(&CONCATENATION, &parts, attrs!["axis" => axis as i32])?);
        let tensor = whole.tensor.clone().or(name.clone());
        endpoints.push(Endpoint { tensor, ..whole.clone() });
    }
    Ok((values, endpoints))
}
