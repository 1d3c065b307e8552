//! Small changes to a program's graph and sizes.

use fastrand::Rng;
use litesmith::opt::registry;
use litesmith_ir::def::traits;
use litesmith_ir::{DYNAMIC, Fact, Location, Module, Op, Value, verify};

use super::{constants, settings};

/// Returns `None` if the program has no place for it.
type Change = fn(&mut Module, &mut Rng) -> Option<()>;

/// The likelier ones are listed more often.
const CHANGES: &[Change] = &[
    return_inner_value,
    use_sibling_op,
    use_sibling_op,
    use_other_reducer,
    swap_operands,
    use_other_operand,
    use_new_input,
    use_new_input,
    make_size_dynamic,
    make_input_dynamic,
    change_size,
    change_size,
    constants::change_values,
    constants::change_values,
    constants::change_shape,
    constants::change_shape,
    constants::fix_operand,
    constants::add_bias,
    settings::change_attribute,
    settings::change_attribute,
    settings::change_attribute,
];
/// These leave every number as it was.
const GENTLE_CHANGES: &[Change] = &[return_inner_value, return_inner_value, return_input, make_batch_dynamic];
const MAX_CHANGES: usize = 3;

/// Ops that can stand in for each other, by their names in any dialect.
const SIBLINGS: &[&str] = &[
    "add sub mul div maximum minimum squared_difference",
    "add subtract multiply divide maximum minimum",
    "AddV2 Sub Mul RealDiv Maximum Minimum",
    "relu relu6 relu_n1_to_1 relu_0_to_1 abs neg tanh logistic exp square",
    "Relu Relu6 Tanh Neg",
    "sqrt rsqrt",
    "floor ceil round",
    "sum mean reduce_max reduce_min reduce_prod",
    "greater greater_equal less less_equal equal not_equal",
    "logical_and logical_or",
    "and or xor",
    "arg_max arg_min",
    "softmax log_softmax",
    "max_pool_2d average_pool_2d",
    "floor_div floor_mod",
];

/// `None` if the changes leave a program that is not well formed.
pub fn changed(original: &Module, is_gentle: bool, random: &mut Rng) -> Option<Module> {
    let changes = if is_gentle { GENTLE_CHANGES } else { CHANGES };
    let mut module = original.clone();
    // A single change comes nearest to the pattern, and is the likeliest.
    let count = random.usize(1..=MAX_CHANGES).min(random.usize(1..=MAX_CHANGES));
    for _ in 0..count {
        random.choice(changes)?(&mut module, random)?;
    }
    infer_types(&mut module)?;
    verify::module(&module).ok().map(|()| module)
}

fn infer_types(module: &mut Module) -> Option<()> {
    for op in module.all_ops().into_iter().filter(|&op| computes(module, op)).collect::<Vec<_>>() {
        let Ok(meaning) = module.op(op).meaning() else { continue };
        let facts = meaning.infer(&Fact::of_operands(module.op(op))).ok()?;
        for (fact, result) in facts.iter().zip(module.results(op).to_vec()) {
            let declared = module.ty(result);
            if fact.rank().is_some() && declared.storage().is_some() {
                module.set_type(result, fact.to_type(declared.element()));
            }
        }
    }
    module.functions().into_iter().for_each(|function| module.sync_function_type(function));
    Some(())
}

fn computes(module: &Module, op: Op) -> bool {
    !module.def(op).has(traits::CONSTANT | traits::TERMINATOR) && !module.operands(op).is_empty()
}

/// Whether `op` is part of a function that must be associative, or an order, as that of a reduction or a sort.
fn is_in_reducer(module: &Module, op: Op) -> bool {
    let Some(parent) = module.parent(op) else { return false };
    let is_called_back = !module.is_public(parent)
        && module
            .arguments(module.block_of(op).unwrap())
            .iter()
            .all(|&value| module.ty(value).rank() == Some(0));
    ["reduce", "scatter", "sort"].iter().any(|word| module.def(parent).name.contains(word))
        || module.function_of(op) == Some(parent) && is_called_back
}

fn can_change(module: &Module, op: Op) -> bool {
    computes(module, op) && !is_in_reducer(module, op)
}

pub fn pick_op(module: &Module, random: &mut Rng, suits: impl Fn(Op) -> bool) -> Option<Op> {
    random.choice(Vec::from_iter(
        module.all_ops().into_iter().filter(|&op| can_change(module, op) && suits(op)),
    ))
}

/// An op, and the position of one of its operands.
pub fn pick_operand(module: &Module, random: &mut Rng, suits: impl Fn(Value) -> bool) -> Option<(Op, usize)> {
    let ops = module.all_ops().into_iter().filter(|&op| can_change(module, op));
    let operands = ops.flat_map(|op| (0..module.operands(op).len()).map(move |index| (op, index)));
    random.choice(Vec::from_iter(operands.filter(|&(op, index)| suits(module.operand(op, index)))))
}

/// Gives a value a second user.
fn return_inner_value(module: &mut Module, random: &mut Rng) -> Option<()> {
    let is_in_entry = |op| {
        module.parent(op) == module.function_of(op)
            && module.parent(op).is_some_and(|own| module.is_public(own))
    };
    let op = pick_op(module, random, is_in_entry)?;
    let (&result, end) = (random.choice(module.results(op))?, module.terminator(module.block_of(op)?)?);
    module.ty(result).storage()?;
    module.set_operands(end, &[module.operands(end), &[result]].concat());
    Some(())
}

fn return_input(module: &mut Module, random: &mut Rng) -> Option<()> {
    let (input, _) = pick_input(module, random)?;
    let end = module.terminator(module.home_of(input)?)?;
    module.set_operands(end, &[module.operands(end), &[input]].concat());
    Some(())
}

fn use_sibling_op(module: &mut Module, random: &mut Rng) -> Option<()> {
    let siblings = |op: Op| {
        let (dialect, name) = module.def(op).name.split_once('.').unwrap_or_default();
        let lists = SIBLINGS.iter().filter(move |list| list.split(' ').any(|own| own == name));
        let others = lists.flat_map(|list| list.split(' ')).filter(move |&other| other != name);
        Vec::from_iter(others.filter_map(|other| registry().op(&format!("{dialect}.{other}"))))
    };
    let op = pick_op(module, random, |op| !siblings(op).is_empty())?;
    let (old, new) = (module.def(op), random.choice(siblings(op))?);
    let takes = |def: &litesmith_ir::OpDef, name: &str| def.attrs.iter().any(|spec| spec.name == name);
    module.attrs_mut(op).retain(|name, _| takes(new, name) || !takes(old, name));
    if takes(new, settings::ACTIVATION) && !takes(old, settings::ACTIVATION) {
        module.set_attr(op, settings::ACTIVATION, "NONE");
    }
    module.set_def(op, new);
    Some(())
}

fn use_other_reducer(module: &mut Module, random: &mut Rng) -> Option<()> {
    const ASSOCIATIVE: [&str; 4] =
        ["stablehlo.add", "stablehlo.multiply", "stablehlo.maximum", "stablehlo.minimum"];
    let is_whole_reducer = |&op: &Op| {
        let is_alone = module.block_of(op).is_some_and(|block| module.ops_in(block).count() == 2);
        is_alone
            && !module.op(op).is_quantized()
            && is_in_reducer(module, op)
            && ASSOCIATIVE.contains(&module.def(op).name)
    };
    let op = random.choice(Vec::from_iter(module.all_ops().into_iter().filter(is_whole_reducer)))?;
    module.set_def(op, registry().op(random.choice(ASSOCIATIVE)?)?);
    Some(())
}

fn swap_operands(module: &mut Module, random: &mut Rng) -> Option<()> {
    let op = pick_op(module, random, |op| module.operands(op).len() > 1)?;
    let mut operands = module.operands(op).to_vec();
    let first = random.usize(..operands.len() - 1);
    (module.ty(operands[first]).element() == module.ty(operands[first + 1]).element()).then_some(())?;
    operands.swap(first, first + 1);
    module.set_operands(op, &operands);
    Some(())
}

fn use_other_operand(module: &mut Module, random: &mut Rng) -> Option<()> {
    let (op, index) = pick_operand(module, random, |_| true)?;
    let (old, block) = (module.operand(op, index), module.block_of(op)?);
    let earlier =
        module.ops_in(block).take_while(|&other| other != op).flat_map(|other| module.results(other));
    let visible = module.arguments(block).iter().chain(earlier).copied();
    let others = Vec::from_iter(visible.filter(|&other| other != old && module.ty(other) == module.ty(old)));
    module.set_operand(op, index, random.choice(others)?);
    Some(())
}

fn use_new_input(module: &mut Module, random: &mut Rng) -> Option<()> {
    let is_float = |value| module.ty(value).dtype().is_some_and(|dtype| dtype.is_float());
    let (op, index) = pick_operand(module, random, is_float)?;
    let function = module.function_of(op).filter(|&function| module.is_public(function))?;
    let input =
        module.add_argument(module.body(function)?, module.ty(module.operand(op, index)), Location::UNKNOWN);
    module.set_operand(op, index, input);
    Some(())
}

fn pick_input(module: &Module, random: &mut Rng) -> Option<(Value, Vec<i64>)> {
    let entries = module.functions().into_iter().filter(|&function| module.is_public(function));
    let inputs = entries.filter_map(|function| module.body(function)).flat_map(|body| module.arguments(body));
    let &input = random.choice(Vec::from_iter(inputs))?;
    Some((input, module.ty(input).shape().filter(|shape| !shape.is_empty())?.to_vec()))
}

/// Calls give such a size the value 2, so it is the likelier to stay valid if it was 2 or a batch.
fn make_size_dynamic(module: &mut Module, random: &mut Rng) -> Option<()> {
    let (input, mut shape) = pick_input(module, random)?;
    let axis = random.usize(..shape.len());
    shape[axis] = DYNAMIC;
    module.set_type(input, module.ty(input).with_shape(&shape));
    Some(())
}

/// A rewrite cannot change a type that is known, which hides a missing condition until the sizes are dynamic.
fn make_input_dynamic(module: &mut Module, random: &mut Rng) -> Option<()> {
    let (input, shape) = pick_input(module, random)?;
    module.set_type(input, module.ty(input).with_shape(&vec![DYNAMIC; shape.len()]));
    Some(())
}

fn make_batch_dynamic(module: &mut Module, random: &mut Rng) -> Option<()> {
    let (input, shape) = pick_input(module, random)?;
    module.set_type(input, module.ty(input).with_shape(&[&[DYNAMIC], &shape[1..]].concat()));
    Some(())
}

/// Changes one size of one input, or that size wherever it occurs. Small sizes coincide, which is where a rewrite
/// that confuses two axes still seems to apply.
fn change_size(module: &mut Module, random: &mut Rng) -> Option<()> {
    let (input, mut shape) = pick_input(module, random)?;
    let axis = random.usize(..shape.len());
    let (old, neighbour) = (shape[axis], *random.choice(&shape)?);
    let new = random.choice([1, 1, 2, 3, 4, old + 1, neighbour]).filter(|&new| new > 0 && new != old)?;
    if old <= 1 || random.u8(..3) == 0 {
        shape[axis] = new;
        module.set_type(input, module.ty(input).with_shape(&shape));
        return Some(());
    }
    let changes_numbers = random.bool();
    let replaced =
        |sizes: &[i64]| Vec::from_iter(sizes.iter().map(|&size| if size == old { new } else { size }));
    for op in module.all_ops() {
        if module.def(op).has(traits::CONSTANT) {
            constants::resize(module, op, &replaced, changes_numbers);
            continue;
        }
        for value in Vec::from_iter(module.defined_by(op)) {
            let ty = module.ty(value);
            module.set_type(value, ty.shape().map_or(ty, |shape| ty.with_shape(&replaced(shape))));
        }
    }
    Some(())
}
