//! The `tf_executor` dialect: TensorFlow's dataflow graphs, with control edges and version 1 control flow.
//!
//! Control operands come after all others, and the last result of every node is a control.

use litesmith_ir::def::{AttrKind, Effect, Literal, Port, attr, port, traits, types};
use litesmith_ir::dialects::func::RETURN_FORMAT;
use litesmith_ir::{Dialect, OpDef, OpRef, Result, Type, ensure, error, rows};

use super::executor_syntax as text;

pub static DIALECT: Dialect = Dialect::new("tf_executor", &[ROWS]);

const CONTROL_TYPE: &str = "tf_executor.control";
const DATA: Port = port("data", types::ANY);
const OUTPUT: Port = port("output", types::ANY);
const OUTPUTS: Port = port("outputs", types::ANY).variadic();
const CONTROL: Port = port("control", types::OTHER);
const CONTROLS: Port = port("controls", types::OTHER).variadic();
const TOKEN: Port = port("token", types::OTHER);

/// The type of an edge that only orders two nodes.
pub fn control_type() -> Type {
    Type::dialect(CONTROL_TYPE, Vec::new())
}

/// The type of the edge that pairs the source of a loop's back edge with its sink.
pub fn token_type() -> Type {
    Type::dialect("tf_executor.token", Vec::new())
}

pub fn is_control(ty: Type) -> bool {
    ty.is_dialect(CONTROL_TYPE)
}

const fn node(name: &'static str, operands: &'static [Port], results: &'static [Port]) -> OpDef {
    OpDef::new(name).takes(operands).gives(results).effect(Effect::Writes).verify(verify_node)
}

rows! {
    GRAPH = OpDef::new("tf_executor.graph")
        .gives_any()
        .regions(1)
        .effect(Effect::Writes)
        .verify(verify_graph)
        .syntax(text::parse_graph, text::print_graph);
    FETCH = node("tf_executor.fetch", &[DATA.variadic()], &[]).traits(traits::TERMINATOR).format(RETURN_FORMAT);
    /// Runs the ops of its region in order.
    ISLAND = node("tf_executor.island", &[CONTROLS], &[OUTPUTS, CONTROL])
        .regions(1)
        .traits(traits::OWN_CONSTANTS)
        .verify(verify_island)
        .syntax(text::parse_island, text::print_island);
    YIELD = OpDef::new("tf_executor.yield").takes_any().traits(traits::TERMINATOR).format(RETURN_FORMAT);
    SWITCH = node(
        "tf_executor.Switch",
        &[DATA, port("predicate", types::I1), CONTROLS],
        &[port("falseOutput", types::ANY), port("trueOutput", types::ANY), CONTROL],
    )
    .syntax(text::parse_node, text::print_node);
    SWITCH_N = node("tf_executor._SwitchN", &[DATA, port("index", types::I32), CONTROLS], &[OUTPUTS, CONTROL])
        .attrs(&[attr("num_outs", AttrKind::I64).within(0, text::MAX_BRANCHES)])
        .syntax(text::parse_node, text::print_node);
    MERGE = node("tf_executor.Merge", &[DATA, DATA.variadic()], &[OUTPUT, port("value_index", types::I32), CONTROL])
        .syntax(text::parse_node, text::print_node);
    ENTER = node("tf_executor.Enter", &[DATA, CONTROLS], &[OUTPUT, CONTROL])
        .attrs(&[
            attr("frame_name", AttrKind::Str),
            attr("is_constant", AttrKind::Bool).or(Literal::Bool(false)),
            attr("parallel_iterations", AttrKind::I64).or(Literal::Int(text::USUAL_PARALLEL_ITERATIONS)),
        ])
        .syntax(text::parse_node, text::print_node);
    EXIT = node("tf_executor.Exit", &[DATA, CONTROLS], &[OUTPUT, CONTROL]).syntax(text::parse_node, text::print_node);
    LOOP_COND = node("tf_executor.LoopCond", &[port("input", types::I1), CONTROLS], &[OUTPUT, CONTROL])
        .syntax(text::parse_node, text::print_node);
    NEXT_ITERATION_SOURCE = node("tf_executor.NextIteration.Source", &[], &[OUTPUT, TOKEN, CONTROL])
        .syntax(text::parse_node, text::print_node);
    NEXT_ITERATION_SINK = node("tf_executor.NextIteration.Sink", &[TOKEN, DATA, CONTROLS], &[])
        .syntax(text::parse_node, text::print_node);
    CONTROL_TRIGGER = node("tf_executor.ControlTrigger", &[CONTROLS], &[CONTROL])
        .syntax(text::parse_control_trigger, text::print_control_trigger);
}

fn verify_node(op: OpRef) -> Result<()> {
    let module = op.module;
    ensure!(
        module.parent(op.id).is_some_and(|parent| module.is(parent, &GRAPH)),
        "it must be directly inside a graph"
    );
    let controls = module.types(op.operands()).into_iter().skip_while(|&ty| !is_control(ty));
    ensure!(controls.into_iter().all(is_control), "its control operands must come last");
    ensure!(
        op.results().last().is_none_or(|&last| is_control(module.ty(last))),
        "its last result must be a control"
    );
    Ok(())
}

fn verify_graph(op: OpRef) -> Result<()> {
    verify_returned(op, &FETCH, op.results().len())?;
    let mut nodes = op.module.entry(op.id, 0).into_iter().flat_map(|body| op.module.ops_in(body));
    match nodes.find(|&node| op.module.def(node).dialect() != DIALECT.name) {
        Some(stranger) => Err(error!("`{}` must be inside an island", op.module.def(stranger).name)
            .at(op.module.location(stranger))),
        None => Ok(()),
    }
}

fn verify_island(op: OpRef) -> Result<()> {
    verify_node(op)?;
    verify_returned(op, &YIELD, op.results().len() - 1)
}

/// Checks that the region ends in `terminator`, which gives the op's first `count` results.
fn verify_returned(op: OpRef, terminator: &OpDef, count: usize) -> Result<()> {
    let module = op.module;
    let end = module
        .entry(op.id, 0)
        .and_then(|body| module.last_op(body))
        .filter(|&end| module.is(end, terminator));
    let end = end.ok_or_else(|| error!("its region must end in `{}`", terminator.name))?;
    let returned: Vec<_> =
        module.types(module.operands(end)).into_iter().filter(|&ty| !is_control(ty)).collect();
    let results = module.types(&op.results()[..count]);
    match returned.len() == count
        && returned.iter().zip(&results).all(|(a, &b)| a.shape_is_compatible_with(b))
    {
        true => Ok(()),
        false => Err(error!("its region returns {returned:?}, but its results are {results:?}")
            .at(module.location(end))),
    }
}
