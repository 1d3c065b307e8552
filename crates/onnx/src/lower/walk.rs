//! Going through a graph's nodes, with what each of their results has become.

use std::cell::{Cell, RefCell};

use litesmith_ir::rewrite::{Match, Miss, Naming, OrMiss, require};
use litesmith_ir::{Block, Interrupt, Module, Op, Value};
use litesmith_lower::toolkit::term::{Emitter, Term};
use litesmith_tensor::{DType, Quantization, Tensor};
use rustc_hash::{FxHashMap, FxHashSet};

use super::node::Node;
use super::ops::quantized;
use super::shapes::Shapes;
use super::table;
use crate::dialect::operator_of;

/// Loops are lowered again until their types settle, or are written out, so nested ones multiply the work.
const MAX_LOWERED_NODES: usize = 1 << 21;

/// What a value of the graph is in tfl.
#[derive(Clone)]
pub enum Item {
    Tensor(Value),
    /// Its length is always known.
    Sequence(Vec<Value>),
    /// An input that is left out, or an empty optional.
    Absent,
}

impl From<Term<'_>> for Item {
    fn from(term: Term) -> Self {
        Self::Tensor(term.value)
    }
}

impl Item {
    pub fn term<'e>(&self, e: &'e Emitter<'e>) -> Match<Term<'e>> {
        match self {
            Self::Tensor(value) => e.term(*value),
            Self::Sequence(_) => Err(Miss::because("it has a sequence where LiteRT needs a tensor")),
            Self::Absent => Err(Miss::because("it lacks an input")),
        }
    }
}

pub struct Walk {
    function: Op,
    pub shapes: Shapes,
    /// A result of a node that failed, or that depends on one, has no item.
    items: RefCell<FxHashMap<Value, Item>>,
    /// The integers that come from shapes and constants alone, and so fit in 32 bits.
    from_shapes: RefCell<FxHashSet<Value>>,
    /// For the integers that a node has rounded: the floats that it took, and how it rounded them.
    pub rounded: RefCell<FxHashMap<Value, (Value, Quantization)>>,
    misses: RefCell<FxHashMap<Op, Miss>>,
    lowered_nodes: Cell<usize>,
    has_met_doubles: Cell<bool>,
}

impl Walk {
    pub fn new(module: &Module, function: Op) -> Self {
        Self {
            function,
            shapes: Shapes::new(module, function),
            items: RefCell::default(),
            from_shapes: RefCell::default(),
            rounded: RefCell::default(),
            misses: RefCell::default(),
            lowered_nodes: Cell::default(),
            has_met_doubles: Cell::default(),
        }
    }

    /// The values that the function is to return, unless a node has failed. `e` builds in front of its return.
    pub fn function<'e>(&'e self, e: &'e Emitter<'e>) -> Option<Vec<Value>> {
        let body = e.with_ir(|ir| ir.body(self.function))?;
        let declared = e.with_ir(|ir| ir.types(ir.yielded(body)));
        let results = self.block(e, body, &[]).ok()?;
        let finish = |(item, declared): (&Item, &litesmith_ir::Type)| {
            let term = item.term(e)?;
            let wanted = declared.dtype().filter(|dtype| dtype.is_float() && term.dtype.is_float());
            let result = term.cast(wanted.unwrap_or(term.dtype));
            e.check().map(|()| result.value)
        };
        let values: Match<Vec<Value>> = results.iter().zip(&declared).map(finish).collect();
        values.map_err(|miss| self.misses.borrow_mut().insert(e.op, miss)).ok()
    }

    /// Lowers the nodes of `block` at the present place, and gives what it yields. The function's own arguments stay.
    pub fn block<'e>(&'e self, e: &'e Emitter<'e>, block: Block, arguments: &[Item]) -> Match<Vec<Item>> {
        let (ops, parameters, yielded, location) = e.with_ir(|ir| {
            let nodes = ir.ops_in(block).filter(|&op| operator_of(ir.def(op)).is_some());
            (
                Vec::from_iter(nodes),
                ir.arguments(block).to_vec(),
                ir.yielded(block).to_vec(),
                ir.new_location(),
            )
        });
        let is_function = e.with_ir(|ir| ir.owner_of(block)) == Some(self.function);
        require(
            is_function || parameters.len() == arguments.len(),
            "its graph has another number of inputs",
        )?;
        self.items.borrow_mut().extend(parameters.into_iter().zip(arguments.iter().cloned()));
        for op in ops {
            self.lowered_nodes.set(self.lowered_nodes.get() + 1);
            let results = e.with_ir(|ir| {
                ir.naming = Naming::After(op);
                ir.results(op).to_vec()
            });
            let lowered = self.node(e, op);
            let failure = e.take_miss();
            let mut items = self.items.borrow_mut();
            match (lowered, failure) {
                (Ok(lowered), None) => items.extend(results.into_iter().zip(lowered)),
                // A failure without a reason is that of a node before this one, or inside it.
                (Err(Miss(None)), None) if self.has_failed() => {
                    results.iter().for_each(|own| _ = items.remove(own))
                }
                (Err(miss), None) | (_, Some(miss)) => {
                    results.iter().for_each(|own| _ = items.remove(own));
                    let reason = miss.0.unwrap_or("its inputs and attributes do not suit each other".into());
                    self.misses.borrow_mut().insert(op, Miss::because(reason));
                }
            }
            if self.lowered_nodes.get() > MAX_LOWERED_NODES {
                break;
            }
        }
        e.with_ir(|ir| ir.naming = Naming::At(location));
        let results = yielded.into_iter().map(|value| self.operand(e, value)).collect::<Match<Vec<_>>>();
        if let (Err(Miss(Some(reason))), true) = (&results, is_function) {
            self.misses.borrow_mut().insert(e.op, Miss::because(reason.clone()));
        }
        results
    }

    fn node<'e>(&'e self, e: &'e Emitter<'e>, op: Op) -> Match<Vec<Item>> {
        Interrupt::check()?;
        require(
            self.lowered_nodes.get() <= MAX_LOWERED_NODES,
            "the model has too many nodes, with its loops written out",
        )?;
        let (operator, operands) = e.with_ir(|ir| (operator_of(ir.def(op)), ir.operands(op).to_vec()));
        let lower = operator.and_then(table::find).or_miss("its operator is not known")?;
        let inputs = operands.into_iter().map(|value| self.operand(e, value)).collect::<Match<Vec<_>>>()?;
        let node = Node::new(e, self, op, inputs)?;
        let results = quantized::through_movement(&node, lower).unwrap_or_else(|| lower.run(&node))?;
        node.check_all_was_read(results.len())?;
        let is_from_shapes = matches!(node.operator, "Shape" | "Size") || node.takes_only_sizes();
        let settle = |item: Item| {
            let Item::Tensor(value) = item else { return Ok(item) };
            let term = self.shapes.settled(e.term(value)?);
            if is_from_shapes && term.dtype.is_integer() {
                self.from_shapes.borrow_mut().insert(term.value);
            }
            Ok(term.into())
        };
        results.into_iter().map(settle).collect()
    }

    /// What a node takes for `value`. Constants and the function's arguments stay, with float32 for any float.
    fn operand<'e>(&self, e: &'e Emitter<'e>, value: Value) -> Match<Item> {
        if let Some(item) = self.item_of(value) {
            return Ok(item);
        }
        let (ty, is_node) = e.with_ir(|ir| {
            (ir.ty(value), ir.defining_op(value).is_some_and(|op| operator_of(ir.def(op)).is_some()))
        });
        if is_node {
            return Err(Miss::OTHER_PATTERN);
        }
        if ty.is_none() {
            return Ok(Item::Absent);
        }
        let term = e.term(value)?;
        let dtype = self.computed(term.dtype);
        let Some(stored) = term.data() else { return Ok(term.cast(dtype).into()) };
        if dtype == term.dtype {
            // A constant inside a graph goes with that graph's node.
            let is_outermost = e.with_ir(|ir| ir.home_of(value) == ir.body(self.function));
            return Ok(if is_outermost { term } else { e.constant(Ok::<_, Miss>(stored)) }.into());
        }
        // Deferred, so that weights stay constants and are not held twice.
        let convert =
            move |stored: &[Tensor]| Tensor::from_f64s(dtype, stored[0].shape(), &stored[0].to_f64s()?);
        Ok(e.constant(Tensor::deferred(dtype, stored.shape(), vec![stored.clone()], convert)).into())
    }

    /// The type that values of `dtype` are held in.
    pub fn computed(&self, dtype: DType) -> DType {
        self.has_met_doubles.set(self.has_met_doubles.get() || dtype == DType::F64);
        if dtype.is_float() { DType::F32 } else { dtype }
    }

    pub fn is_from_shapes(&self, term: Term) -> bool {
        self.from_shapes.borrow().contains(&term.value)
    }

    pub fn item_of(&self, value: Value) -> Option<Item> {
        self.items.borrow().get(&value).cloned()
    }

    fn has_failed(&self) -> bool {
        !self.misses.borrow().is_empty()
    }

    pub fn take_misses(&self) -> FxHashMap<Op, Miss> {
        self.misses.take()
    }

    pub fn has_met_doubles(&self) -> bool {
        self.has_met_doubles.get()
    }
}
