//! The weights of a module in the `tf_saved_model` dialect become constants where they are read, or variables.

use litesmith_ir::rewrite::Rewriter;
use litesmith_ir::{Attr, Error, INITIALIZER, Module, Op, Pass, Place, Result, Use, Value, error};
use rustc_hash::{FxHashMap, FxHashSet};

use super::simplify::{keep_results, kept, loop_blocks};
use super::unfreeze::{add_restoring_function, assign_variable, variable_handle};
use crate::dialects::saved_model::{ASSET, GLOBAL_TENSOR, SESSION_INITIALIZER};
use crate::ops;

const BOUND_INPUT: &str = "tf_saved_model.bound_input";

pub static FREEZE_GLOBAL_TENSORS: Pass =
    Pass::new("Turn immutable global tensors into constants", |module, _, _| freeze(module));

/// The global tensor that each argument of a function is the handle of.
type Bindings = FxHashMap<Value, Op>;

fn freeze(module: &mut Module) -> Result<()> {
    let symbols = module.symbols();
    let globals: Vec<_> = module.ops_in(module.top()).filter(|&op| module.is(op, &GLOBAL_TENSOR)).collect();
    if globals.is_empty() {
        return Ok(());
    }
    let is_mutable = |&&global: &&Op| module.attrs(global).get("is_mutable").is_some();
    Error::collect(
        globals
            .iter()
            .filter(is_mutable)
            .map(|&global| module.op(global).error("is mutable, so it cannot be frozen")),
    )?;

    let mut pending = bound_inputs(module, &symbols);
    let taken: FxHashSet<Op> = pending.iter().map(|&(_, global)| global).collect();
    if let Some(&unused) = globals.iter().find(|global| !taken.contains(global)) {
        let name = module.symbol_name(unused).unwrap_or_default();
        return Err(error!("no function takes the global tensor `{name}`").at(module.location(module.root())));
    }
    let mut bindings = Bindings::from_iter(pending.iter().copied());
    while let Some((handle, global)) = pending.pop() {
        capture_in_loops(module, handle);
        for used in module.uses(handle).collect::<Vec<_>>() {
            let inner =
                follow(module, used, global, &symbols).map_err(|error| module.op(used.op).blame(error))?;
            pending.extend(
                inner.filter(|&inner| bindings.insert(inner, global).is_none()).map(|inner| (inner, global)),
            );
        }
    }
    drop_operands(module, &bindings, &symbols)?;
    module.functions().into_iter().for_each(|function| drop_arguments(module, function, &bindings));
    globals.into_iter().for_each(|global| module.erase(global));
    Ok(())
}

fn bound_inputs(module: &Module, symbols: &FxHashMap<String, Op>) -> Vec<(Value, Op)> {
    let mut bound = Vec::new();
    for function in module.functions() {
        let attrs = module.attrs(function).get("arg_attrs").and_then(Attr::as_array).unwrap_or_default();
        for (&argument, attrs) in
            module.body(function).into_iter().flat_map(|body| module.arguments(body)).zip(attrs)
        {
            let global = attrs.as_dict().and_then(|attrs| symbols.get(attrs.get(BOUND_INPUT)?.as_symbol()?));
            bound.extend(
                global.filter(|&&global| module.is(global, &GLOBAL_TENSOR)).map(|&global| (argument, global)),
            );
        }
    }
    bound
}

/// A loop that only hands the handle on uses it from outside instead.
fn capture_in_loops(module: &mut Module, handle: Value) {
    let is_handed_on = |module: &Module, used: &Use| {
        let body = module.entry(used.op, 1).filter(|_| module.is(used.op, &ops::WHILE_REGION));
        body.is_some_and(|body| {
            module.yielded(body).get(used.index()) == module.arguments(body).get(used.index())
        })
    };
    while let Some(used) = { module.uses(handle).find(|used| is_handed_on(module, used)) } {
        let ir = &mut Rewriter::before(module, used.op);
        let Ok([condition, body]) = loop_blocks(ir, used.op) else { return };
        let stays: Vec<_> = (0..ir.operands(used.op).len()).map(|index| index != used.index()).collect();
        for carried in [ir.arguments(condition), ir.arguments(body), ir.results(used.op)]
            .map(|values| values[used.index()])
        {
            ir.replace_uses(carried, handle);
        }
        let operands = kept(ir.operands(used.op), &stays);
        keep_results(ir, used.op, &operands, &[body], &stays);
        [condition, body].into_iter().for_each(|block| ir.retain_arguments(block, |index| stays[index]));
    }
}

/// The arguments of the function that `op` calls, if it is a call.
fn callee_arguments(module: &Module, op: Op, symbols: &FxHashMap<String, Op>) -> Option<Vec<Value>> {
    let attr = module.def(op).callee.or(module.is(op, &ops::BATCH_FUNCTION).then_some("f"))?;
    Some(module.arguments(module.body(*symbols.get(module.op(op).symbol(attr).ok()?)?)?).to_vec())
}

/// Replaces a read. For a call, returns the handle as the callee sees it.
fn follow(
    module: &mut Module,
    used: Use,
    global: Op,
    symbols: &FxHashMap<String, Op>,
) -> Result<Option<Value>> {
    if module.is(used.op, &ops::READ_VARIABLE_OP) {
        let (value, location) = (module.op(global).tensor("value")?, module.location(used.op).clone());
        let constant = ops::builder(module, Place::Before(used.op), location).make_constant(value);
        module.replace_op(used.op, &[constant]);
        return Ok(None);
    }
    let inner =
        callee_arguments(module, used.op, symbols).and_then(|arguments| arguments.get(used.index()).copied());
    let name = module.symbol_name(global).unwrap_or_default();
    inner.map(Some).ok_or_else(|| error!("it does more than read `{name}`, which is immutable"))
}

fn drop_operands(module: &mut Module, bindings: &Bindings, symbols: &FxHashMap<String, Op>) -> Result<()> {
    for call in module.all_ops() {
        let Some(arguments) = callee_arguments(module, call, symbols) else { continue };
        if module
            .operands(call)
            .iter()
            .zip(&arguments)
            .any(|(given, taken)| bindings.get(given) != bindings.get(taken))
        {
            return Err(module
                .op(call)
                .error("passes another variable than other calls of its function do")
                .help("run `-inline` first"));
        }
        let stays: Vec<_> =
            module.operands(call).iter().map(|operand| !bindings.contains_key(operand)).collect();
        module.set_operands(call, &kept(module.operands(call), &stays));
        if let Some(sizes) = module.attrs(call).get("operandSegmentSizes").and_then(Attr::as_ints) {
            let mut flags = stays.into_iter();
            let sizes = sizes
                .into_iter()
                .map(|size| flags.by_ref().take(size as usize).filter(|&stays| stays).count() as i32);
            module.set_attr(
                call,
                "operandSegmentSizes",
                Attr::dense_array(litesmith_tensor::Tensor::vector(sizes.collect())),
            );
        }
    }
    Ok(())
}

fn drop_arguments(module: &mut Module, function: Op, bindings: &Bindings) {
    let Some(body) = module.body(function) else { return };
    let stays: Vec<_> =
        module.arguments(body).iter().map(|argument| !bindings.contains_key(argument)).collect();
    module.retain_arguments(body, |index| stays[index]);
    for list in ["arg_attrs", "tf._input_shapes"] {
        let Some(items) = module.attrs(function).get(list).and_then(Attr::as_array) else { continue };
        let items = items.iter().zip(&stays).filter(|&(_, &stays)| stays).map(|(item, _)| item.clone());
        module.set_attr(function, list, Attr::array(items));
    }
    module.sync_function_type(function);
}

/// Turns global tensors into variables that an initializer assigns, as reading a SavedModel gives them.
pub fn bind_global_tensors(module: &mut Module) -> Result<()> {
    if let Some(asset) = module.ops_in(module.top()).find(|&op| module.is(op, &ASSET)) {
        return Err(module.op(asset).error("names a file that the module does not hold"));
    }
    let (symbols, mut assigned) = (module.symbols(), FxHashSet::default());
    let listed = module.ops_in(module.top()).filter(|&op| module.is(op, &SESSION_INITIALIZER));
    let listed =
        listed.flat_map(|op| module.symbols_used_by(op)).filter_map(|name| symbols.get(name).copied());
    for function in
        listed.filter(|&function| module.attrs(function).get(INITIALIZER).is_none()).collect::<Vec<_>>()
    {
        module.set_attr(function, INITIALIZER, "init_op");
    }
    let bound = bound_inputs(module, &symbols);
    if bound.is_empty() {
        return Ok(());
    }
    let (restore, block) = add_restoring_function(module);
    for &(argument, global) in &bound {
        let (name, ty) =
            (module.symbol_name(global).unwrap_or_default().to_owned(), module.op(global).type_attr("type")?);
        let place = Place::Start(module.home_of(argument).expect("an argument has a block"));
        let handle = variable_handle(module, place, &name, ty);
        module.replace_uses(argument, handle);
        if let Some(value) = module.op(global).tensor("value").ok().filter(|_| assigned.insert(global)) {
            assign_variable(module, block, &name, ty, value);
        }
    }
    module.finish_function(restore, &[]);
    let bindings = Bindings::from_iter(bound);
    module.functions().into_iter().for_each(|function| drop_arguments(module, function, &bindings));
    // A graph must be alone in its function.
    crate::executor::to_functional(module)
}
