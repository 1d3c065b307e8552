//! The `tf_device` dialect: regions that are placed on devices, or replicated over them.

use litesmith_ir::def::{AttrKind, Effect, attr, traits};
use litesmith_ir::dialects::func::RETURN_FORMAT;
use litesmith_ir::eval::{Planner, control as plan};
use litesmith_ir::text::{OpState, Parser, Printer};
use litesmith_ir::{Attr, Dialect, OpDef, OpRef, Result, bail, ensure, rows};
use litesmith_ops::control::Planned;
use litesmith_tensor::Tensor;

use crate::ops::run_body;

pub static DIALECT: Dialect = Dialect { is_open: true, ..Dialect::new("tf_device", &[ROWS]) };

/// How many operands are replicated, and how many are packed.
pub const SEGMENTS: &str = "operandSegmentSizes";

pub const MAX_REPLICAS: i64 = 1 << 16;

const fn holder(name: &'static str) -> OpDef {
    OpDef::new(name).gives_any().regions(1).traits(traits::OWN_CONSTANTS).effect(Effect::OfRegions)
}

const fn caller(name: &'static str) -> OpDef {
    OpDef::new(name).takes_any().gives_any().effect(Effect::Writes).control(run_function)
}

rows! {
    RETURN = OpDef::new("tf_device.return").takes_any().traits(traits::TERMINATOR).format(RETURN_FORMAT);
    LAUNCH = holder("tf_device.launch").attrs(&[attr("device", AttrKind::Str)]).verify(verify_body).control(run_region);
    CLUSTER = holder("tf_device.cluster").attrs(&[attr("policy", AttrKind::Str).optional()]).verify(verify_body).control(run_region);
    PARALLEL_EXECUTE = holder("tf_device.parallel_execute").any_regions();
    CLUSTER_FUNC = caller("tf_device.cluster_func").attrs(&[attr("func", AttrKind::Symbol)]);
    LAUNCH_FUNC = caller("tf_device.launch_func").attrs(&[attr("device", AttrKind::Str), attr("func", AttrKind::Symbol)]);
    /// Runs its region `n` times. Each argument has an operand for each replica, or one packed one for all.
    REPLICATE = holder("tf_device.replicate")
        .takes_any()
        .attrs(&[
            attr("n", AttrKind::I32).within(2, MAX_REPLICAS),
            attr("devices", AttrKind::Dict).optional(),
            attr(SEGMENTS, AttrKind::Ints),
        ])
        .verify(verify_replicate)
        .control(run_replicas)
        .syntax(parse_replicate, print_replicate);
}

/// For each replica: which of the op's operands its arguments are.
pub fn replica_operands(replicate: OpRef) -> Result<Vec<Vec<usize>>> {
    let (replicas, replicated) = (replicate.size("n")?, replicate.sizes(SEGMENTS)?[0]);
    let packed = replicated..replicate.operands().len();
    let of_replica = |replica| (replica..replicated).step_by(replicas).chain(packed.clone()).collect();
    Ok((0..replicas).map(of_replica).collect())
}

/// The results of a replicate, from what each replica returns: all of the first value, and so on.
pub fn interleave<T: Clone>(replicas: &[Vec<T>]) -> Vec<T> {
    let count = replicas.first().map_or(0, Vec::len);
    (0..count).flat_map(|index| replicas.iter().map(move |returned| returned[index].clone())).collect()
}

fn run_region(op: OpRef, planner: &mut Planner) -> Planned {
    run_body(planner.region(op, 0)?)
}

fn run_function(op: OpRef, planner: &mut Planner) -> Planned {
    run_body(planner.function(op.symbol("func")?)?)
}

fn run_replicas(op: OpRef, planner: &mut Planner) -> Planned {
    let (body, replicas) = (planner.region(op, 0)?, replica_operands(op)?);
    plan(move |inputs, run| {
        let call =
            |own: &Vec<usize>| run.call(&body, own.iter().map(|&index| inputs[index].clone()).collect());
        Ok(interleave(&replicas.iter().map(call).collect::<Result<Vec<_>>>()?))
    })
}

fn verify_body(op: OpRef) -> Result<()> {
    let returned = op.module.entry(op.id, 0).map(|body| op.module.yielded(body).len());
    ensure!(returned == Some(op.results().len()), "it must have a body that returns its results");
    Ok(())
}

fn verify_replicate(op: OpRef) -> Result<()> {
    let (replicas, sizes, body) = (op.size("n")?, op.sizes(SEGMENTS)?, op.module.entry(op.id, 0));
    let (&[replicated, packed], Some(body)) = (&sizes[..], body) else {
        bail!("it must have a body and two groups of operands")
    };
    ensure!(
        replicated.checked_add(packed) == Some(op.operands().len())
            && replicated.is_multiple_of(replicas)
            && op.module.arguments(body).len() == replicated / replicas + packed,
        "each argument must have {replicas} operands, or one that is packed"
    );
    ensure!(
        op.results().len() == replicas * op.module.yielded(body).len(),
        "it must have {replicas} results for each returned value"
    );
    Ok(())
}

/// `([%a, %b] as %each: type, %packed as %all: type) {n = 2 : i32} { … }`.
fn parse_replicate(p: &mut Parser, op: &mut OpState) -> Result<()> {
    let input = |p: &mut Parser| {
        let is_packed = !p.peek("[");
        let operands = if is_packed { vec![p.operand()?] } else { p.list("[", "]", Parser::operand)? };
        p.expect("as")?;
        Ok((is_packed, operands, p.argument()?))
    };
    let mut inputs = if p.peek("(") { p.list("(", ")", input)? } else { Vec::new() };
    inputs.sort_by_key(|(is_packed, ..)| *is_packed);
    p.attr_dict(&mut op.attrs)?;
    let replicas = op.attrs.get("n").and_then(Attr::as_int).filter(|n| (1..=MAX_REPLICAS).contains(n));
    let replicas =
        replicas.ok_or_else(|| p.expected("the number of replicas, as in `{n = 2 : i32}`"))? as usize;
    let mut sizes = vec![0i32; 2];
    for (is_packed, operands, argument) in &inputs {
        ensure!(*is_packed || operands.len() == replicas, "a replicated input must have {replicas} operands");
        sizes[usize::from(*is_packed)] += operands.len() as i32;
        op.operands.extend(operands);
        op.operand_types.extend(operands.iter().map(|_| argument.ty));
    }
    op.attrs.set(SEGMENTS, Attr::dense_array(Tensor::vector(sizes)));
    let arguments: Vec<_> = inputs.into_iter().map(|(.., argument)| argument).collect();
    let returned = p.terminated_region(op, &arguments, &RETURN)?;
    op.result_types = returned.into_iter().flat_map(|ty| std::iter::repeat_n(ty, replicas)).collect();
    Ok(())
}

fn print_replicate(p: &mut Printer, op: OpRef) -> Result<()> {
    let (replicated, packed) = op.operands().split_at(op.sizes(SEGMENTS)?[0]);
    let arguments = op.module.entry(op.id, 0).map_or(&[][..], |body| op.module.arguments(body));
    if !arguments.is_empty() {
        let inputs = replicated.chunks(op.size("n")?).chain(packed.chunks(1)).zip(arguments);
        p.text("(").separated(inputs, |p, (operands, &argument)| {
            match operands {
                [packed] => p.value(*packed),
                _ => p.text("[").values(operands).text("]"),
            };
            p.text(" as ").argument(op.module, argument)
        });
        p.text(")");
    }
    p.attr_dict(op, &[SEGMENTS]).text(" ").region_body(op, 0);
    Ok(())
}
