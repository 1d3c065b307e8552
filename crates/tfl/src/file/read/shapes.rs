//! The shapes that LiteRT gives a file's tensors when it runs, which need not be those that the file declares.
//!
//! Each kernel resizes its results from its operands, so some converters declare placeholders such as `[1]`. Many
//! kernels also count an operand's elements and ignore its shape.

use litesmith_ir::def::{QuantRule, assign_ports};
use litesmith_ir::rewrite::Rewriter;
use litesmith_ir::{DYNAMIC, Fact, Module, Op, OpDef, Type, Value, attrs, verify};
use litesmith_tensor::{Granularity, Shape, check_rank};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::ops::*;

/// The size of their results depends on their data, so no declared size can be right for all inputs.
static SIZED_BY_DATA: [&OpDef; 2] = [&WHERE, &UNIQUE];
/// Their bounds may move while their size stays, as in a loop's `x[i:i + 1]`. Inference does not see that.
static SLICES: [&OpDef; 2] = [&SLICE, &STRIDED_SLICE];

pub fn recompute(module: &mut Module) {
    let mut shapes = Shapes { functions: module.symbols(), ..Shapes::default() };
    // A round is repeated only if it made a subgraph's argument less specific, so this ends.
    loop {
        shapes.facts.clear();
        for function in module.functions() {
            shapes.function(module, function);
        }
        if !std::mem::take(&mut shapes.has_widened) {
            return;
        }
    }
}

#[derive(Default)]
struct Shapes {
    functions: FxHashMap<String, Op>,
    facts: FxHashMap<Value, Fact>,
    /// The values whose shape or data follows from a size that is known only at run time.
    dynamic: FxHashSet<Value>,
    has_widened: bool,
}

impl Shapes {
    fn function(&mut self, module: &mut Module, function: Op) {
        let Some(body) = module.body(function) else { return };
        for op in module.ops_in(body).collect::<Vec<_>>() {
            if module.is(op, &WHILE) || module.is(op, &IF) {
                self.control_flow(module, op);
            } else if module.def(op).meaning.is_some() && !is_stored(module.def(op)) {
                normalize_operands(module, op);
                self.operator(module, op);
            }
        }
        module.sync_function_type(function);
    }

    fn operator(&mut self, module: &mut Module, op: Op) {
        let Some(inferred) = self.infer(module, op) else { return };
        let is_dynamic = |value: &Value| self.dynamic.contains(value) || has_dynamic_size(module.ty(*value));
        let follows_dynamic_size = module.operands(op).iter().any(is_dynamic);
        let def = module.def(op);
        for (result, fact) in module.results(op).to_vec().into_iter().zip(inferred) {
            let declared = module.ty(result);
            let actual = fact.to_type(declared.element());
            // Without a shape signature, a file has no way to say that a size is open.
            let claims_open_size = declared.static_shape().is_some() && actual.static_shape().is_none();
            let is_placeholder =
                has_dynamic_size(actual) && declared.element_count() == Some(1) && !SLICES.contains(&def);
            let may_vary = follows_dynamic_size || is_placeholder || SIZED_BY_DATA.contains(&def);
            if claims_open_size && may_vary || !declared.shape_is_compatible_with(actual) {
                set_result_type(module, op, result, actual);
            }
            let is_known = fact.constant.is_some();
            if let Some(fact) = fact.unify(&Fact::of_type(module.ty(result))) {
                self.facts.insert(result, fact);
            }
            if follows_dynamic_size && !is_known {
                self.dynamic.insert(result);
            }
        }
    }

    /// `None` for an op whose operands do not suit it, which the verifier or a later pass reports.
    fn infer(&self, module: &mut Module, op: Op) -> Option<Vec<Fact>> {
        let results = module.results(op).to_vec();
        let declared = module.types(&results);
        // A meaning relies on the op being well formed, but the declared shapes must not count against that.
        for (&result, ty) in results.iter().zip(&declared) {
            module.set_type(result, Type::unranked(ty.element()));
        }
        let has_sound_rank = |&value: &Value| check_rank(module.ty(value).rank().unwrap_or(0)).is_ok();
        let is_sound =
            module.operands(op).iter().all(has_sound_rank) && verify::well_formed(module.op(op)).is_ok();
        for (&result, &ty) in results.iter().zip(&declared) {
            module.set_type(result, ty);
        }
        let fact =
            |value: &Value| self.facts.get(value).cloned().unwrap_or_else(|| Fact::of_value(module, *value));
        let operands: Vec<_> = module.operands(op).iter().map(fact).collect();
        let meaning = is_sound.then(|| module.op(op).meaning().ok())??;
        meaning.infer(&operands).ok().filter(|facts| facts.len() == results.len())
    }

    /// The runtime resizes a subgraph's inputs to what it is passed, and the op's results to what comes back.
    fn control_flow(&mut self, module: &mut Module, op: Op) {
        let Some([first, second]) = self.subgraphs(module, op) else { return };
        let is_loop = module.is(op, &WHILE);
        let (passed, returned) = match is_loop {
            true => {
                let carried = [module.types(module.operands(op)), second.results(module)];
                (carried.to_vec(), carried)
            }
            false => (
                vec![module.types(module.operands(first.call))],
                [first.results(module), second.results(module)],
            ),
        };
        for subgraph in [first, second] {
            let Some(body) = module.body(subgraph.function) else { continue };
            let arguments = module.arguments(body).to_vec();
            for types in &passed {
                self.has_widened |= self.widen(module, &arguments, types);
            }
            let (inputs, results) = (module.types(&arguments), subgraph.results(module));
            if is_loop {
                let carried = module.operands(subgraph.call).to_vec();
                self.widen(module, &carried, &inputs);
            }
            let given = module.results(subgraph.call).to_vec();
            self.widen(module, &given, &results);
        }
        let results = module.results(op).to_vec();
        for types in &returned {
            self.has_widened |= self.widen(module, &results, types);
        }
    }

    /// Makes the type of each value hold for its entry of `types` too. Returns whether one changed.
    fn widen(&mut self, module: &mut Module, values: &[Value], types: &[Type]) -> bool {
        let mut has_changed = false;
        // Old files leave out the rank of scalars, so a missing one says nothing.
        for (&value, &actual) in values.iter().zip(types).filter(|(_, actual)| actual.rank().is_some()) {
            let declared = module.ty(value);
            if !declared.is_tensor() {
                continue;
            }
            let both = Fact::of_type(declared).either(&Fact::of_type(actual)).to_type(declared.element());
            if both != declared {
                module.set_type(value, both);
                self.dynamic.insert(value);
                has_changed = true;
            }
        }
        has_changed
    }

    fn subgraphs(&self, module: &Module, op: Op) -> Option<[Subgraph; 2]> {
        let subgraph = |region| {
            let call = module.ops_in(module.entry(op, region)?).next()?;
            let function = *self.functions.get(module.op(call).symbol("callee").ok()?)?;
            Some(Subgraph { call, function })
        };
        Some([subgraph(0)?, subgraph(1)?])
    }
}

/// A function, with the call of it that is one region of a loop or a branch.
#[derive(Clone, Copy)]
struct Subgraph {
    call: Op,
    function: Op,
}

impl Subgraph {
    fn results(self, module: &Module) -> Vec<Type> {
        module.function_type(self.function).1.to_vec()
    }
}

fn has_dynamic_size(ty: Type) -> bool {
    ty.shape().is_some_and(|shape| shape.contains(&DYNAMIC))
}

fn set_result_type(module: &mut Module, op: Op, result: Value, ty: Type) {
    module.set_type(result, ty);
    if module.attrs(op).get("qtype").is_some() {
        module.set_attr(op, "qtype", ty);
    }
}

/// Gives the operands of which the kernel only counts the elements the rank that the op's definition has.
fn normalize_operands(module: &mut Module, op: Op) {
    let kept_shape = shape_that_select_keeps(module, op);
    for index in 0..module.operands(op).len() {
        let value = module.operand(op, index);
        let ty = module.ty(value);
        let (Some(rank), Some(count)) = (ty.rank(), ty.element_count()) else { continue };
        let shape = match (flat_rank(module, op, index), &kept_shape) {
            (Some(0), _) if rank > 0 && count == 1 => vec![],
            (Some(1), _) if rank != 1 => vec![count],
            (_, Some(shape)) if rank != shape.len() => shape.to_vec(),
            _ => continue,
        };
        if let Some(reshaped) = reshaped(&mut Rewriter::before(module, op), value, &shape) {
            module.set_operand(op, index, reshaped);
        }
    }
}

/// Where all its tensors hold one element, a select leaves its result as declared. `None` if it broadcasts to that anyway.
fn shape_that_select_keeps(module: &Module, op: Op) -> Option<Shape> {
    let is_select = module.is(op, &SELECT) || module.is(op, &SELECT_V2);
    let result = module.op(op).result_type(0).ok().filter(|_| is_select)?;
    let operands = module.types(module.operands(op));
    let holds_one_element = operands.iter().chain([&result]).all(|ty| ty.element_count() == Some(1));
    let broadcast_rank = operands.iter().filter_map(|ty| ty.rank()).max();
    result.static_shape().filter(|_| holds_one_element && broadcast_rank != result.rank())
}

/// 0 for an operand that is one number, and 1 for a list of them.
fn flat_rank(module: &Module, op: Op, index: usize) -> Option<usize> {
    let def = module.def(op);
    let port = assign_ports(def.operands, module.operands(op).len())?[index];
    let rank = module.op(op).operand_type(index).rank()?;
    match port.name {
        _ if matches!(def.quant, QuantRule::Affine { bias, .. } if bias == Some(index)) => Some(1),
        "depth" | "on_value" | "off_value" | "default_value" | "num_segments" => Some(0),
        "axes" if rank > 1 => Some(1),
        "dim" | "split_dim" if rank > 1 => Some(0),
        "multiples" => Some(1),
        // The first operand is the data, whose shape always counts.
        _ if port.ranks == (0..=0) || port.ranks == (1..=1) && index > 0 => Some(*port.ranks.start()),
        _ => None,
    }
}

fn reshaped(ir: &mut Rewriter, value: Value, shape: &[usize]) -> Option<Value> {
    let mut element = ir.ty(value).element();
    if let Some(parameters) = element.quantization().filter(|own| own.granularity != Granularity::Tensor) {
        let mut parameters = parameters.clone();
        parameters.granularity = Granularity::Axis(0);
        parameters.run_length(shape).ok()?;
        element = Type::quantized(parameters);
    }
    let ty = Type::static_tensor(element, shape);
    let Some(data) = ir.constant(value) else {
        ir.constant_op = &PSEUDO_CONST;
        let sizes = ir.make_i32s(ty.shape()?).ok()?;
        let reshape = ir.add_op(&RESHAPE, &[value, sizes], &[ty], attrs![]);
        return Some(ir.result(reshape));
    };
    let (data, constant) = (data.reshaped(shape).ok()?, ir.defining_op(value)?);
    let (def, attrs) = (ir.def(constant), ir.attrs(constant).clone());
    let copy = ir.add_op(def, &[], &[ty], attrs.with("value", super::tensor::stored(ty, data).ok()?));
    let result = ir.result(copy);
    set_result_type(ir, copy, result, ty);
    Some(result)
}
