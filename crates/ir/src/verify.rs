//! Checks that a module is well formed, and that each op obeys its row.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::def::{Port, assign_ports, traits};
use crate::dialects::func;
use crate::{Block, Error, Fact, Module, Op, OpRef, Origin, Result, Type, Value, bail, ensure, error};

/// Lists every op that is at fault.
pub fn module(module: &Module) -> Result<()> {
    let symbols = module.symbols();
    let check = |id| {
        let op = module.op(id);
        let result = structure(op)
            .and_then(|()| ranks(op))
            .and_then(|()| well_formed(op))
            .and_then(|()| call(op, &symbols));
        result.err().map(|error| op.blame(error))
    };
    Error::collect(module.all_ops().into_iter().filter_map(check).chain(repeated_symbols(module)))
}

/// Checks one op against its row, with the limits of its runtime.
pub fn row(op: OpRef) -> Result<()> {
    let Some(limits) = op.def().limits else { return well_formed(op) };
    all_ports(op, Port::check)?;
    well_formed(op)?;
    limits(op)
}

/// Checks one op against its row, whatever its runtime takes.
pub fn well_formed(op: OpRef) -> Result<()> {
    let def = op.def();
    all_ports(op, if def.limits.is_some() { |_, _| Ok(()) } else { Port::check })?;
    let regions = op.module.regions(op.id).len();
    if let Some(expected) = def.regions {
        ensure!(regions == expected, "it has {regions} regions, but takes {expected}");
    }
    def.attrs.iter().try_for_each(|spec| spec.check(op.attr(spec.name)))?;
    def.verify.map_or(Ok(()), |verify| verify(op))?;
    if def.has(traits::CHECKS_SHAPE) { shapes(op) } else { Ok(()) }
}

/// Checks that the operands suit the op's meaning, and that the results have the shapes that it gives.
pub fn shapes(op: OpRef) -> Result<()> {
    let Some(meaning) = op.def().meaning else { return Ok(()) };
    let inferred = meaning(op)?.infer(&Fact::of_operands(op))?;
    ensure!(
        inferred.len() == op.results().len(),
        "it has {} results, but gives {}",
        op.results().len(),
        inferred.len()
    );
    for (index, (fact, &result)) in inferred.iter().zip(op.results()).enumerate() {
        let declared = op.module.ty(result);
        let expected = fact.to_type(declared.element());
        ensure!(
            declared.shape_is_compatible_with(expected),
            "result {index} is {declared}, but must be {expected}"
        );
    }
    Ok(())
}

type CheckPort = fn(&Port, Type) -> Result<()>;

fn all_ports(op: OpRef, check: CheckPort) -> Result<()> {
    ports(op, "operands", op.def().operands, op.operands(), check)?;
    ports(op, "results", op.def().results, op.results(), check)
}

fn ports(op: OpRef, side: &str, ports: &[Port], values: &[Value], check: CheckPort) -> Result<()> {
    let Some(assigned) = assign_ports(ports, values.len()) else {
        let names: Vec<_> = ports.iter().map(|port| port.name).collect();
        bail!("it has {} {side}, but they must be ({})", values.len(), names.join(", "));
    };
    assigned.iter().zip(values).try_for_each(|(port, &value)| check(port, op.module.ty(value)))
}

fn ranks(op: OpRef) -> Result<()> {
    let values = op.module.defined_by(op.id).chain(op.operands().iter().copied());
    let rank = values.filter_map(|value| op.module.ty(value).rank()).max().unwrap_or(0);
    Ok(litesmith_tensor::check_rank(rank)?)
}

fn structure(op: OpRef) -> Result<()> {
    let module = op.module;
    for (index, &operand) in op.operands().iter().enumerate() {
        ensure!(is_visible(module, operand, op.id), "operand {index} is not defined before this use");
    }
    ensure!(
        !op.def().has(traits::TERMINATOR) || module.next(op.id).is_none(),
        "it must be the last op of its block"
    );
    if !op.def().has(traits::GRAPH_REGIONS | traits::UNREGISTERED) {
        let may_end = |last| module.def(last).has(traits::TERMINATOR | traits::UNREGISTERED);
        ensure!(
            module.blocks_of(op.id).all(|block| module.last_op(block).is_some_and(may_end)),
            "a block does not end in a terminator"
        );
    }
    Ok(())
}

/// Dominance between the blocks of one region is not checked: no model format has branches.
fn is_visible(module: &Module, value: Value, user: Op) -> bool {
    let Some(home) = module.home_of(value) else { return false };
    let in_home_region = |block: Block| module.region_of(block) == module.region_of(home);
    for op in module.ancestors(user) {
        if op != user && module.def(op).has(traits::ISOLATED) {
            return false;
        }
        let Some(block) = module.block_of(op).filter(|&block| in_home_region(block)) else { continue };
        let any_order = |owner| module.def(owner).has(traits::GRAPH_REGIONS | traits::UNREGISTERED);
        return match module.origin(value) {
            Origin::Result(producer, _) if block == home => {
                module.is_before(producer, op) || module.owner_of(home).is_some_and(any_order)
            }
            _ => true,
        };
    }
    false
}

fn call(op: OpRef, symbols: &FxHashMap<String, Op>) -> Result<()> {
    let module = op.module;
    let in_top_function =
        || module.function_of(op.id).is_some_and(|caller| module.block_of(caller) == Some(module.top()));
    let Some(attr) = op.def().callee.filter(|_| in_top_function()) else { return Ok(()) };
    let name = op.symbol(attr)?;
    let callee = symbols.get(name).filter(|&&callee| module.is(callee, &func::FUNC));
    let (inputs, results) =
        module.function_type(*callee.ok_or_else(|| error!("there is no function `{name}`"))?);
    ensure!(inputs.len() == op.operands().len(), "`{name}` takes {} operands", inputs.len());
    ensure!(results.len() == op.results().len(), "`{name}` gives {} results", results.len());
    Ok(())
}

fn repeated_symbols(module: &Module) -> impl Iterator<Item = Error> {
    let mut seen = FxHashSet::default();
    module.ops_in(module.top()).filter_map(move |op| {
        let name = module.symbol_name(op).filter(|&name| !seen.insert(name))?;
        Some(error!("the symbol `{name}` is defined twice").at(module.location(op)))
    })
}
