//! Lowering of ONNX's nodes to tfl, in order, so that each sees the types and the sizes of those before it.
//!
//! `walk` goes through a graph, `shapes` follows sizes as symbols, and `ops` has a table for each family of operators.

mod node;
mod ops;
mod shapes;
mod table;
mod walk;

use litesmith_ir::rewrite::Miss;
use litesmith_ir::{Config, Diagnostic, Error, Module, Op, OpRef, Pass, Result, Session, Type, Value};
use litesmith_lower::toolkit::erf;
use litesmith_lower::toolkit::term::Emitter;

pub use self::table::known_ops;
use self::walk::{Item, Walk};
use crate::dialect::operator_of;

pub static LEGALIZE_ONNX: Pass<LegalizeOnnx> =
    Pass { rewrites: erf::REWRITES, ..Pass::new("Lower ONNX's nodes to tfl", legalize) };

#[derive(Clone, Default)]
pub struct LegalizeOnnx {
    /// Fails on each node that cannot be lowered. Otherwise a function that has one stays as it is.
    pub strict: bool,
}

fn legalize(module: &mut Module, config: &Config<LegalizeOnnx>, session: &mut Session) -> Result<()> {
    for function in module.functions() {
        module.erase_dead_ops(function);
        let Some(end) = module.body(function).and_then(|body| module.terminator(body)) else { continue };
        let (walk, first_new) = (Walk::new(module, function), module.op_capacity());
        let lowered = walk.function(&Emitter::new(module, end));
        if let Some(results) = lowered {
            module.set_operands(end, &results);
            // Nodes that were read from MLIR text are not known to be free of effects.
            let nodes =
                module.block_of(end).map(|body| Vec::from_iter(module.ops_in(body))).unwrap_or_default();
            for op in nodes.into_iter().rev() {
                if operator_of(module.def(op)).is_some() {
                    module.erase(op);
                }
            }
        } else {
            for op in module.ops_created_since(first_new).rev() {
                if !module.is_erased(op) {
                    module.erase(op);
                }
            }
            if config.strict {
                return Error::collect(refusals(module, function, &walk));
            }
        }
        module.erase_dead_ops(function);
        module.sync_function_type(function);
        if config.strict && walk.has_met_doubles() {
            session
                .remarks
                .push(Diagnostic::warning("the model has float64 values, which LiteRT computes in float32"));
        }
    }
    erf::resolve(module, session)
}

/// The types that `values` of `function` get when it is lowered, as far as it can be.
pub fn types_of(module: &Module, function: Op, values: &[Value]) -> Vec<Option<Type>> {
    let mut trial = module.clone();
    let end = trial.body(function).and_then(|body| trial.terminator(body)).expect("the function is finished");
    let walk = Walk::new(&trial, function);
    walk.function(&Emitter::new(&mut trial, end));
    let type_of = |&value: &Value| match walk.item_of(value)? {
        Item::Tensor(lowered) => Some(trial.ty(lowered)),
        _ => None,
    };
    values.iter().map(type_of).collect()
}

/// One for each node that failed, and for each of an unknown operator, even if it was not reached.
fn refusals(module: &Module, function: Op, walk: &Walk) -> Vec<Error> {
    let mut misses = walk.take_misses();
    let refuse = |op: Op| {
        let is_unknown = operator_of(module.def(op)).is_some_and(|operator| table::find(operator).is_none());
        let miss = misses.remove(&op).or(is_unknown.then_some(Miss::OTHER_PATTERN))?;
        Some(refusal(module.op(op), miss.0.as_deref().filter(|_| !is_unknown)))
    };
    module.walk(function).into_iter().filter_map(refuse).collect()
}

fn refusal(op: OpRef, reason: Option<&str>) -> Error {
    let cut = "export this step with other ops, or cut the model before it with `--outputs`";
    let Some(reason) = reason else { return op.error("is not an op that litesmith converts").help(cut) };
    let needs_sizes = reason.ends_with("must be known") || reason.ends_with("is not known");
    let help = if needs_sizes { "fix the sizes of the inputs with `--input-shape`" } else { cut };
    op.error(format!("cannot be lowered to LiteRT: {reason}")).help(help)
}
