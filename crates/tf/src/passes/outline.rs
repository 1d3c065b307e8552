//! Loops, choices and calls with regions become ones that name functions, as a graph needs them.

use litesmith_ir::def::traits;
use litesmith_ir::{
    Attr, Attrs, Block, Module, Op, Pass, Place, Result, Type, Value, ValueMap, ensure, error,
};
use rustc_hash::FxHashSet;

use crate::ops;

pub static CONTROL_FLOW_TO_FUNCTIONS: Pass =
    Pass::new("Move the regions of loops and branches into functions", |module, _, _| {
        outline_regions(module)
    });

pub fn outline_regions(module: &mut Module) -> Result<()> {
    let mut outliner = Outliner::new(module);
    // An op comes before those in its regions, which must go first.
    for op in module.all_ops().into_iter().rev() {
        let outlined = match module.def(op) {
            def if def == &ops::WHILE_REGION => outliner.repetition(module, op),
            def if def == &ops::IF_REGION || def == &ops::CASE_REGION => outliner.choice(module, op),
            def if def == &ops::CALL_REGION => outliner.call(module, op),
            _ => continue,
        };
        outlined.map_err(|error| module.op(op).blame(error))?;
    }
    Ok(())
}

/// The names that functions have.
struct Outliner(FxHashSet<String>);

impl Outliner {
    fn new(module: &Module) -> Self {
        Self(module.symbols().into_keys().collect())
    }

    /// What the regions use from outside becomes more values of the loop.
    fn repetition(&mut self, module: &mut Module, op: Op) -> Result<()> {
        let (captures, operands) = (captured(module, op), module.operands(op).to_vec());
        let mut attrs = module.attrs(op).clone();
        attrs.set("cond", self.function(module, op, 0, "cond", &captures, false)?);
        attrs.set("body", self.function(module, op, 1, "body", &captures, true)?);
        // The values inside the loop may have other shapes than those that come out.
        let carried = module.types(module.arguments(only_block(module, op, 1)?));
        let types = carried.into_iter().chain(module.types(&captures));
        attrs.set("output_shapes", Attr::array(types.map(|ty| ops::shape_attr(ty.shape()))));
        replace(module, op, &ops::WHILE, &[operands, captures.clone()].concat(), &captures, attrs);
        Ok(())
    }

    fn choice(&mut self, module: &mut Module, op: Op) -> Result<()> {
        let (captures, mut attrs) = (captured(module, op), module.attrs(op).clone());
        let regions = 0..module.regions(op).len();
        let branch = |index| self.function(module, op, index, "branch", &captures, false);
        let branches = regions.map(branch).collect::<Result<Vec<_>>>()?;
        let is_if = module.is(op, &ops::IF_REGION);
        match is_if {
            true => attrs.extend(["then_branch", "else_branch"].into_iter().zip(branches).collect()),
            false => attrs.set("branches", Attr::array(branches)),
        }
        let operands = [module.operands(op), &captures].concat();
        replace(module, op, if is_if { &ops::IF } else { &ops::CASE }, &operands, &[], attrs);
        Ok(())
    }

    fn call(&mut self, module: &mut Module, op: Op) -> Result<()> {
        let (captures, mut attrs) = (captured(module, op), module.attrs(op).clone());
        let is_batched = attrs.remove("is_batched").and_then(|flag| flag.as_bool()) == Some(true);
        attrs.set("f", self.function(module, op, 0, "function", &captures, false)?);
        if let Some((mark, function)) = attrs.get(ops::MUST_COMPILE).zip(module.last_op(module.top())) {
            module.attrs_mut(function).set(format!("tf.{}", ops::MUST_COMPILE), mark.clone());
        }
        attrs.set("Tin", Attr::array(module.types(module.operands(op)).into_iter().map(Type::element)));
        let def = if is_batched { &ops::BATCH_FUNCTION } else { &ops::STATEFUL_PARTITIONED_CALL };
        replace(module, op, def, &[module.operands(op), &captures].concat(), &[], attrs);
        Ok(())
    }

    /// A copy of a region of `op`, which takes `captures` after its own arguments. Returns its symbol.
    fn function(
        &mut self,
        module: &mut Module,
        op: Op,
        region: usize,
        role: &str,
        captures: &[Value],
        returns_captures: bool,
    ) -> Result<Attr> {
        let block = only_block(module, op, region)?;
        let layer = module.location(op).layer().unwrap_or_default();
        let base = layer.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_") + "_" + role;
        let name = (self.0.len()..)
            .map(|number| format!("{base}_{number}"))
            .find(|name| self.0.insert(name.clone()));
        let name = name.unwrap_or_default();
        let inputs = [module.arguments(block), captures].concat();
        let (function, body) = module.add_function(&name, &module.types(&inputs));
        module.set_private(function);
        let mut map: ValueMap = inputs.into_iter().zip(module.arguments(body).iter().copied()).collect();
        let own: Vec<_> =
            module.ops_in(block).filter(|&inner| Some(inner) != module.terminator(block)).collect();
        let mut results = module.yielded(block).to_vec();
        let used = own.iter().flat_map(|&inner| module.operands(inner)).chain(&results);
        let outer_constant =
            |&value: &Value| constant_op(module, value).filter(|_| module.home_of(value) != Some(block));
        let mut seen = FxHashSet::default();
        let constants: Vec<_> =
            used.filter_map(outer_constant).filter(|&constant| seen.insert(constant)).collect();
        for inner in constants.into_iter().chain(own) {
            ensure!(
                module.regions(inner).is_empty(),
                "it holds {}, which has regions",
                module.op(inner).describe()
            );
            module.clone_op(inner, Place::End(body), &mut map);
        }
        results.extend(captures.iter().filter(|_| returns_captures));
        module.finish_function(function, &Vec::from_iter(results.iter().map(|value| map[value])));
        Ok(Attr::symbol(&name))
    }
}

fn only_block(module: &Module, op: Op, region: usize) -> Result<Block> {
    match module.regions(op).get(region).map(|&region| module.blocks(region)) {
        Some(&[block]) => Ok(block),
        _ => Err(error!("each of its regions must have one block")),
    }
}

fn constant_op(module: &Module, value: Value) -> Option<Op> {
    module.defining_op(value).filter(|&op| module.def(op).has(traits::CONSTANT))
}

/// Constants are copied instead, so that they stay known inside.
fn captured(module: &Module, op: Op) -> Vec<Value> {
    module.captures(op).into_iter().filter(|&value| constant_op(module, value).is_none()).collect()
}

/// The new op also has a result for each of `passed_on`.
fn replace(
    module: &mut Module,
    op: Op,
    def: &'static litesmith_ir::OpDef,
    operands: &[Value],
    passed_on: &[Value],
    attrs: Attrs,
) {
    let (types, outer) = (module.types(&[module.results(op), passed_on].concat()), module.captures(op));
    let new = module.create(def, operands, &types, attrs, module.location(op).clone());
    module.insert(new, Place::Before(op));
    module.replace_op(op, &Vec::from(&module.results(new)[..module.results(op).len()]));
    outer.into_iter().for_each(|value| erase_if_unused(module, value));
}

/// For a constant that may have lost its last user.
pub fn erase_if_unused(module: &mut Module, value: Value) {
    if let Some(op) = constant_op(module, value).filter(|&op| !module.is_used(value) && !module.is_erased(op))
    {
        module.erase(op);
    }
}
