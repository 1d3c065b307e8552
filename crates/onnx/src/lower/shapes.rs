//! What is known of the ops that are emitted, with a symbol for each dynamic size.
//!
//! Exporters compute shapes with chains of `Shape`, `Gather`, `Unsqueeze` and `Concat`. Following their elements gives
//! a `Reshape` its sizes, each read from the first tensor that had it, and leaves the chain unused.

use std::cell::{Cell, RefCell};

use litesmith_ir::def::{Effect, traits};
use litesmith_ir::rewrite::{Match, OrMiss};
use litesmith_ir::{Dim, Dims, Fact, Module, Op, Value};
use litesmith_lower::toolkit::term::{Emitter, Size, Term, sizes};
use litesmith_tensor::{DType, Tensor};
use rustc_hash::FxHashMap;

use crate::sizes::named_axes;

/// A result up to this size is computed where its operands are known, though they are not constants.
const MAX_COMPUTED_ELEMENTS: usize = 64;

pub struct Shapes {
    facts: RefCell<FxHashMap<Value, Fact>>,
    /// For each symbol, the first tensor and axis of that size.
    origins: RefCell<Vec<(Value, usize)>>,
    /// The ops from this index on have not been looked at.
    first_unseen: Cell<usize>,
}

impl Shapes {
    /// The sizes of the function's inputs that have one name get one symbol.
    pub fn new(module: &Module, function: Op) -> Self {
        let this = Self {
            facts: RefCell::default(),
            origins: RefCell::default(),
            first_unseen: module.op_capacity().into(),
        };
        let arguments = module.body(function).map_or(&[][..], |body| module.arguments(body));
        let mut inputs: Vec<Fact> = arguments.iter().map(|&argument| this.fact(module, argument)).collect();
        for places in named_axes(module, function).values() {
            let first = inputs[places[0].input].dim(places[0].axis);
            for place in places {
                inputs[place.input].shape.iter_mut().for_each(|dims| dims[place.axis] = first);
            }
        }
        this.facts.borrow_mut().extend(arguments.iter().copied().zip(inputs));
        this
    }

    fn fact(&self, module: &Module, value: Value) -> Fact {
        let known = self.facts.borrow().get(&value).cloned();
        known.unwrap_or_else(|| self.record(value, Fact::of_value(module, value)))
    }

    fn record(&self, value: Value, mut fact: Fact) -> Fact {
        let mut origins = self.origins.borrow_mut();
        for (axis, dim) in
            fact.shape.iter_mut().flatten().enumerate().filter(|(_, dim)| matches!(dim, Dim::Unknown))
        {
            *dim = Dim::Multiple { symbol: origins.len() as u32, factor: 1 };
            origins.push((value, axis));
        }
        self.facts.borrow_mut().insert(value, fact.clone());
        fact
    }

    /// Follows the ops that are new, and writes what that shows into their types.
    fn catch_up(&self, module: &mut Module) {
        for op in module.ops_created_since(self.first_unseen.replace(module.op_capacity())) {
            if module.is_erased(op) || module.def(op).has(traits::CONSTANT) {
                continue;
            }
            for (result, fact) in
                module.results(op).to_vec().into_iter().zip(self.infer(module, op).unwrap_or_default())
            {
                let ty = module.ty(result);
                if let Some(fact) = fact.unify(&Fact::of_type(ty)).filter(|_| ty.is_tensor()) {
                    module.set_type(result, fact.to_type(ty.element()));
                    self.record(result, fact);
                }
            }
        }
    }

    fn infer(&self, module: &Module, op: Op) -> Option<Vec<Fact>> {
        let meaning = module.op(op).meaning().ok()?;
        let inputs: Vec<Fact> =
            module.operands(op).iter().map(|&operand| self.fact(module, operand)).collect();
        let results = meaning.infer(&inputs).ok()?;
        if module.effect(op) != Effect::Pure || module.op(op).is_quantized() {
            return Some(results.iter().map(|fact| fact.like(fact.dtype)).collect());
        }
        let is_small = |fact: &Fact| {
            fact.to_type(fact.dtype).element_count().is_some_and(|len| len <= MAX_COMPUTED_ELEMENTS)
        };
        let constants: Option<Vec<Tensor>> = inputs.iter().map(|fact| fact.constant.clone()).collect();
        let computed =
            constants.filter(|_| results.iter().all(is_small)).and_then(|data| meaning.eval(&data).ok());
        Some(computed.map_or(results, |tensors| Fact::of_tensors(&tensors)))
    }

    pub fn fact_of(&self, term: Term) -> Fact {
        term.e.with_ir(|ir| {
            self.catch_up(ir);
            self.fact(ir, term.value)
        })
    }

    /// A constant, where `term` is known or has no elements.
    pub fn settled<'e>(&self, term: Term<'e>) -> Term<'e> {
        let fact = self.fact_of(term);
        let empty = fact.static_shape().filter(|shape| shape.contains(&0));
        match (fact.constant, empty) {
            _ if term.data().is_some() => term,
            (_, Some(shape)) => term.e.constant(Tensor::from_f64s(term.dtype, &shape, &[])),
            (Some(data), _) if data.len() <= MAX_COMPUTED_ELEMENTS => term.e.constant(data.forced()),
            _ => term,
        }
    }

    /// `None` for a size that has no symbol.
    fn size<'e>(&self, e: &'e Emitter<'e>, dim: Dim) -> Match<Option<Size<'e>>> {
        Ok(match dim {
            Dim::Known(size) => Some(Size::Known(size)),
            Dim::Multiple { symbol, factor } => {
                let (value, axis) = self.origins.borrow()[symbol as usize];
                Some(e.term(value)?.dim(axis)? * Size::Known(factor))
            }
            Dim::Unknown => None,
        })
    }

    pub fn symbols(&self, term: Term) -> Match<Dims> {
        self.fact_of(term).shape.or_miss("the rank of a tensor is not known")
    }

    /// The sizes of the axes of `term`.
    pub fn dims<'e>(&self, term: Term<'e>) -> Match<Vec<Size<'e>>> {
        self.symbols(term)?.iter().map(|&dim| self.size(term.e, dim)?.or_skip()).collect()
    }

    /// The elements of a short list of integers. Those that are computed are clamped to int32.
    pub fn elements<'e>(&self, list: Term<'e>) -> Match<Vec<Size<'e>>> {
        let Some(elements) = self.fact_of(list).elements() else {
            return Ok(sizes(
                &list.data().or_miss("the length of a list of sizes must be known")?.to_i64s()?,
            ));
        };
        let computed = |index: usize| {
            let is_wide = list.dtype == DType::I64;
            let bounded =
                if is_wide { list.max(-i64::from(i32::MAX)).min(i64::from(i32::MAX)) } else { list };
            Ok(bounded.entries(&Vec::from_iter(elements.iter().map(|_| litesmith_ir::DYNAMIC)))?[index])
        };
        let element =
            |(index, &dim): (usize, &Dim)| self.size(list.e, dim)?.map_or_else(|| computed(index), Ok);
        elements.iter().enumerate().map(element).collect()
    }
}

/// The size that `-1` stands for, if the symbols of the other sizes cancel those of the input.
pub fn remaining_size(input: &[Dim], others: &[Dim]) -> Option<i64> {
    let split = |dims: &[Dim]| {
        let (mut product, mut symbols) = (1i64, Vec::new());
        for &dim in dims {
            let factor = match dim {
                Dim::Known(size) => size,
                Dim::Multiple { symbol, factor } => {
                    symbols.push(symbol);
                    factor
                }
                Dim::Unknown => return None,
            };
            product = product.checked_mul(factor)?;
        }
        symbols.sort_unstable();
        Some((product, symbols))
    };
    let ((all, input_symbols), (part, other_symbols)) = (split(input)?, split(others)?);
    (input_symbols == other_symbols && part > 0 && all % part == 0).then(|| all / part)
}

#[test]
fn symbols_cancel_in_any_order() {
    let symbol = |symbol, factor| Dim::Multiple { symbol, factor };
    let input = [symbol(0, 1), symbol(1, 1), Dim::Known(384)];
    assert_eq!(remaining_size(&input, &[symbol(1, 1), symbol(0, 12)]), Some(32));
    assert_eq!(remaining_size(&input, &[symbol(0, 1), Dim::Known(12)]), None);
    assert_eq!(remaining_size(&input, &[symbol(0, 1), symbol(2, 1)]), None);
    assert_eq!(remaining_size(&input, &[symbol(0, 1), Dim::Unknown]), None);
}
