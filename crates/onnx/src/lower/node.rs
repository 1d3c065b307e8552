//! One node, as its lowering sees it. A node with an input or an attribute that its lowering does not read is refused,
//! so that a new version of an operator cannot give a wrong model.

use std::cell::RefCell;

use litesmith_ir::dialects::func::RETURN;
use litesmith_ir::rewrite::{Match, Miss, OrMiss, Rewriter, require};
use litesmith_ir::{Attr, Attrs, Block, Op};
use litesmith_lower::toolkit::term::{Emitter, Size, Term};
use litesmith_tensor::DType;

use super::walk::{Item, Walk};
use crate::dialect::{OPSET, operator_of};
use crate::file::{Element, element_type};

/// They change no result in float32 at inference, or repeat what the shapes of the inputs say.
const WITHOUT_EFFECT: [&str; 11] = [
    "accuracy_level",
    "chunk_size",
    "hidden_size",
    "kernel_shape",
    "momentum",
    "precision",
    "round_mode",
    "saturate",
    "seed",
    "softmax_precision",
    "stash_type",
];
/// No window, stride or count of heads is larger, and products of a few of them stay within 64 bits.
const MAX_COUNT: i64 = 1 << 20;

pub struct Node<'e> {
    pub e: &'e Emitter<'e>,
    pub walk: &'e Walk,
    pub operator: &'static str,
    pub opset: i64,
    op: Op,
    attrs: Attrs,
    inputs: Vec<Item>,
    /// For each output, whether anything reads it.
    is_wanted: Vec<bool>,
    read_attrs: RefCell<Vec<&'static str>>,
    read_inputs: RefCell<Vec<bool>>,
}

impl<'e> Node<'e> {
    pub fn new(e: &'e Emitter<'e>, walk: &'e Walk, op: Op, inputs: Vec<Item>) -> Match<Self> {
        e.with_ir(|ir| {
            Ok(Self {
                e,
                walk,
                operator: operator_of(ir.def(op)).or_skip()?,
                opset: ir.op(op).int(OPSET)?,
                op,
                attrs: ir.attrs(op).clone(),
                read_inputs: vec![false; inputs.len()].into(),
                inputs,
                is_wanted: ir.results(op).iter().map(|&result| ir.is_used(result)).collect(),
                read_attrs: RefCell::default(),
            })
        })
    }

    /// Runs `lower` on this node with other inputs, which all count as read.
    pub fn with_inputs<T>(&self, inputs: Vec<Item>, lower: impl FnOnce(&Self) -> Match<T>) -> Match<T> {
        let other = Self::new(self.e, self.walk, self.op, inputs)?;
        let lowered = lower(&other)?;
        self.read_inputs.borrow_mut().fill(true);
        self.read_attrs.borrow_mut().extend(other.read_attrs.take());
        Ok(lowered)
    }

    pub fn check_all_was_read(&self, given_outputs: usize) -> Match {
        let is_read = |name: &str| {
            name.starts_with("onnx.")
                || WITHOUT_EFFECT.contains(&name)
                || self.read_attrs.borrow().contains(&name)
        };
        if let Some((name, _)) = self.attrs.iter().find(|(name, _)| !is_read(name)) {
            return Err(Miss::because(format!("its attribute `{}` is not supported", name.escape_debug())));
        }
        if let Some(index) =
            (0..self.inputs.len()).find(|&index| self.has(index) && !self.read_inputs.borrow()[index])
        {
            return Err(Miss::because(format!("its input number {index} is not supported")));
        }
        match (given_outputs..self.output_count()).find(|&index| self.wants(index)) {
            Some(index) => Err(Miss::because(format!("its output number {index} is not supported"))),
            None => Ok(()),
        }
    }

    pub fn output_count(&self) -> usize {
        self.is_wanted.len()
    }

    pub fn wants(&self, output: usize) -> bool {
        self.is_wanted.get(output) == Some(&true)
    }

    /// Whether the first output is one of the model's.
    pub fn is_last(&self) -> bool {
        let is_returned = |ir: &Rewriter, result| ir.users(result).any(|user| ir.is(user, &RETURN));
        self.e.with_ir(|ir| ir.results(self.op).first().is_some_and(|&result| is_returned(ir, result)))
    }

    pub fn graph(&self, index: usize) -> Match<Block> {
        self.e.with_ir(|ir| ir.entry(self.op, index)).or_miss("it lacks a graph")
    }

    pub fn has(&self, index: usize) -> bool {
        !matches!(self.inputs.get(index), None | Some(Item::Absent))
    }

    pub fn item(&self, index: usize) -> Item {
        self.read_inputs.borrow_mut().get_mut(index).into_iter().for_each(|is_read| *is_read = true);
        self.inputs.get(index).cloned().unwrap_or(Item::Absent)
    }

    /// The inputs from `first` on.
    pub fn items(&self, first: usize) -> Vec<Item> {
        (first..self.inputs.len()).map(|index| self.item(index)).collect()
    }

    pub fn term(&self, index: usize) -> Match<Term<'e>> {
        self.item(index).term(self.e)
    }

    /// The first input.
    pub fn x(&self) -> Match<Term<'e>> {
        self.term(0)
    }

    pub fn optional(&self, index: usize) -> Match<Option<Term<'e>>> {
        self.has(index).then(|| self.term(index)).transpose()
    }

    pub fn terms(&self, first: usize) -> Match<Vec<Term<'e>>> {
        self.items(first).iter().map(|item| item.term(self.e)).collect()
    }

    /// An input with one element, as a scalar.
    pub fn scalar(&self, index: usize) -> Match<Option<Term<'e>>> {
        self.optional(index)?.map(|term| term.reshape(&[])).transpose()
    }

    /// The elements of an input that lists sizes or bounds.
    pub fn sizes(&self, index: usize) -> Match<Vec<Size<'e>>> {
        self.walk.shapes.elements(self.term(index)?)
    }

    pub fn size(&self, index: usize) -> Match<Size<'e>> {
        let sizes = self.sizes(index)?;
        require(sizes.len() == 1, "it has a list where it needs one number")?;
        Ok(sizes[0])
    }

    pub fn constant(&self, index: usize) -> Match<Option<litesmith_tensor::Tensor>> {
        let data = |term: Term| {
            term.data()
                .ok_or_else(|| Miss::because(format!("the value of its input number {index} must be known")))
        };
        self.optional(index)?.map(data).transpose()
    }

    /// A list that is an attribute in older opsets, and an input in newer ones.
    pub fn list(&self, name: &'static str, index: usize) -> Match<Option<Vec<i64>>> {
        match self.constant(index)? {
            Some(data) => Ok(Some(data.to_i64s()?)),
            None => self.ints(name),
        }
    }

    /// Whether each input is integers from shapes, or a constant that int32 holds.
    pub fn takes_only_sizes(&self) -> bool {
        let is_small = |term: Term| {
            let numbers = term.data().filter(|data| data.len() <= 64).and_then(|data| data.to_i64s().ok());
            numbers.is_some_and(|numbers| numbers.iter().all(|&number| i32::try_from(number).is_ok()))
        };
        let is_size = |term: Term| self.walk.is_from_shapes(term) || is_small(term);
        self.inputs.iter().all(|item| matches!(item, Item::Absent) || item.term(self.e).is_ok_and(is_size))
    }

    pub fn attr(&self, name: &'static str) -> Option<&Attr> {
        self.read_attrs.borrow_mut().push(name);
        self.attrs.get(name)
    }

    fn typed<'a, T>(
        &'a self,
        name: &'static str,
        read: impl FnOnce(&'a Attr) -> Option<T>,
    ) -> Match<Option<T>> {
        let mistyped = || Miss::because(format!("its attribute `{name}` has the wrong type"));
        self.attr(name).map(|attr| read(attr).ok_or_else(mistyped)).transpose()
    }

    fn or_default<T>(&self, name: &str, given: Option<T>, default: Option<T>) -> Match<T> {
        given.or(default).ok_or_else(|| Miss::because(format!("it lacks the attribute `{name}`")))
    }

    pub fn int(&self, name: &'static str, default: impl Into<Option<i64>>) -> Match<i64> {
        self.or_default(name, self.typed(name, Attr::as_int)?, default.into())
    }

    /// A positive integer.
    pub fn count(&self, name: &'static str, default: impl Into<Option<i64>>) -> Match<i64> {
        let count = self.int(name, default)?;
        if (1..=MAX_COUNT).contains(&count) { Ok(count) } else { self.unsupported(name) }
    }

    pub fn flag(&self, name: &'static str, default: bool) -> Match<bool> {
        Ok(self.int(name, i64::from(default))? != 0)
    }

    pub fn float(&self, name: &'static str, default: impl Into<Option<f64>>) -> Match<f64> {
        self.or_default(name, self.typed(name, Attr::as_float)?, default.into())
    }

    pub fn text(&self, name: &'static str, default: &'static str) -> Match<&str> {
        Ok(self.typed(name, Attr::as_str)?.unwrap_or(default))
    }

    pub fn ints(&self, name: &'static str) -> Match<Option<Vec<i64>>> {
        self.typed(name, Attr::as_ints)
    }

    pub fn floats(&self, name: &'static str) -> Match<Option<Vec<f64>>> {
        self.typed(name, |list| list.as_array()?.iter().map(Attr::as_float).collect())
    }

    pub fn texts(&self, name: &'static str) -> Match<Option<Vec<&str>>> {
        self.typed(name, |list| list.as_array()?.iter().map(Attr::as_str).collect())
    }

    /// `len` numbers, none below `least`, which is also their default.
    pub fn per_axis(&self, name: &'static str, len: usize, least: i64) -> Match<Vec<i64>> {
        let numbers =
            self.ints(name)?.filter(|numbers| !numbers.is_empty()).unwrap_or_else(|| vec![least; len]);
        let fits = numbers.len() == len && numbers.iter().all(|number| (least..=MAX_COUNT).contains(number));
        if fits { Ok(numbers) } else { self.unsupported(name) }
    }

    pub fn element(&self, name: &'static str) -> Match<Option<Element>> {
        let code = self.typed(name, Attr::as_int)?.filter(|&code| code != 0);
        Ok(code.map(element_type).transpose()?)
    }

    /// The type in which the results are held that the attribute `name` gives the element type of.
    pub fn dtype(&self, name: &'static str, default: DType) -> Match<DType> {
        match self.element(name)? {
            Some(Element { packed_bits: Some(_), .. }) => self.unsupported(name),
            element => Ok(self.walk.computed(element.map_or(default, |element| element.dtype))),
        }
    }

    /// The first input, and the attribute `axis` as one of its axes.
    pub fn along(&self, default: i64) -> Match<(Term<'e>, usize)> {
        let x = self.x()?;
        Ok((x, axis_among(self.int("axis", default)?, x.rank()?)?))
    }

    pub fn unsupported<T>(&self, name: &str) -> Match<T> {
        Err(Miss::because(format!("this value of its attribute `{name}` is not supported")))
    }
}

/// A negative axis counts from the end.
pub fn axis_among(axis: i64, rank: usize) -> Match<usize> {
    let from_start = if axis < 0 { axis + rank as i64 } else { axis };
    usize::try_from(from_start).ok().filter(|&axis| axis < rank).or_miss("an axis is out of range")
}

/// In the order given. None may come twice.
pub fn axes_among(axes: &[i64], rank: usize) -> Match<Vec<usize>> {
    require(axes.len() <= rank, "it names more axes than there are")?;
    let axes = axes.iter().map(|&axis| axis_among(axis, rank)).collect::<Match<Vec<_>>>()?;
    require((1..axes.len()).all(|index| !axes[..index].contains(&axes[index])), "it names an axis twice")?;
    Ok(axes)
}
