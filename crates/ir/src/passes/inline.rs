//! Replacing calls by the bodies of their functions.

use rustc_hash::{FxHashMap, FxHashSet};

use super::erase_unused_symbols;
use crate::{Config, Module, Op, Pass, Result, Session, ensure, error};

/// Calls that double at each level would otherwise fill the memory.
const MAX_OPS: usize = 2_000_000;
const DEEPEST_CALL: usize = 200;

pub static INLINE: Pass = Pass::new("Replace calls by the bodies of their functions", run);

fn run(module: &mut Module, _: &Config, _: &mut Session) -> Result<()> {
    let symbols = module.symbols();
    // Going down from the public functions copies each body once for each place where it ends up.
    let mut pending: Vec<Op> = module.ops_in(module.top()).filter(|&op| module.is_public(op)).collect();
    let mut reached: FxHashSet<Op> = pending.iter().copied().collect();
    while let Some(function) = pending.pop() {
        inline_calls(module, function, &symbols)?;
        module.sync_function_type(function);
        let still_used =
            module.symbols_used_by(function).into_iter().filter_map(|name| symbols.get(name).copied());
        pending.extend(still_used.filter(|&op| reached.insert(op)));
    }
    erase_unused_symbols(module);
    Ok(())
}

/// `function` may be any op with regions.
pub fn inline_calls(module: &mut Module, function: Op, symbols: &FxHashMap<String, Op>) -> Result<()> {
    let too_many = || error!("inlining gives more than {MAX_OPS} ops");
    if inlined_size(module, function, symbols, &mut FxHashMap::default(), 0) > MAX_OPS {
        return Err(too_many());
    }
    let ops_before = module.op_capacity();
    let is_call = |module: &Module, op| module.def(op).callee.is_some();
    let calls = module.walk(function).into_iter().filter(|&op| is_call(module, op));
    // Each call comes with the functions through which it was reached.
    let mut pending: Vec<(Op, Vec<Op>)> = calls.map(|call| (call, vec![function])).collect();
    while let Some((call, mut path)) = pending.pop() {
        let Some(callee) = inlinable_callee(module, call, symbols).filter(|callee| !path.contains(callee))
        else {
            continue;
        };
        ensure!(path.len() < DEEPEST_CALL, "calls are nested more than {DEEPEST_CALL} deep");
        // Functions that call each other in circles grow more than was counted.
        if module.op_capacity() - ops_before > MAX_OPS {
            return Err(too_many());
        }
        path.push(callee);
        let (first_new, arguments) = (module.op_capacity(), module.operands(call).to_vec());
        let body = module.body(callee).expect("an inlinable function has a body");
        let results = module.inline_block(body, &arguments, call);
        module.replace_op(call, &results);
        let nested = module.ops_created_since(first_new).filter(|&op| is_call(module, op));
        pending.extend(nested.map(|call| (call, path.clone())));
    }
    Ok(())
}

/// The ops of `function` and of all that it calls, counted without making them.
fn inlined_size(
    module: &Module,
    function: Op,
    symbols: &FxHashMap<String, Op>,
    known: &mut FxHashMap<Op, usize>,
    depth: usize,
) -> usize {
    if let Some(&size) = known.get(&function).or((depth > DEEPEST_CALL).then_some(&0)) {
        return size;
    }
    known.insert(function, 0);
    let ops = module.walk(function);
    let callees = ops.iter().filter_map(|&op| inlinable_callee(module, op, symbols));
    let size = callees
        .map(|callee| inlined_size(module, callee, symbols, known, depth + 1))
        .fold(ops.len(), usize::saturating_add);
    known.insert(function, size);
    size
}

fn inlinable_callee(module: &Module, call: Op, symbols: &FxHashMap<String, Op>) -> Option<Op> {
    let callee = *symbols.get(module.op(call).symbol(module.def(call).callee?).ok()?)?;
    let &[body] = module.blocks(*module.regions(callee).first()?) else { return None };
    let fits = module.arguments(body).len() == module.operands(call).len()
        && module.yielded(body).len() == module.results(call).len();
    let is_marked = [call, callee].iter().any(|&op| module.attrs(op).get("no_inline").is_some());
    (fits && !is_marked).then_some(callee)
}
