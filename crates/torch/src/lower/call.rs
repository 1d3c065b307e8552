//! The arguments of one op, by name and as typed values. An op with an argument that nothing reads is refused.

use std::cell::{Cell, RefCell};

use litesmith_ir::rewrite::{Match, Miss, OrMiss, require};
use litesmith_ir::{Attr, Attrs};
use litesmith_lower::toolkit::term::{Emitter, Size, Term};
use litesmith_tensor::{DType, Tensor};
use litesmith_tfl::ops as tfl;

use super::table::Lower;
use crate::dialect::{Operand, function_of};

/// These change no result in inference. The type of the result says all that `dtype` does.
#[rustfmt::skip]
const IRRELEVANT: &[&str] = &[
    "allow_tf32", "assume_unique", "benchmark", "compute_mode", "copy", "cudnn_enable", "cudnn_enabled", "deterministic",
    "dtype", "half_to_float", "implicit", "momentum", "non_blocking", "out_dtype", "path", "pin_memory", "requires_grad",
    "scale_grad_by_freq", "sorted", "sparse", "sparse_grad", "stable",
];

#[derive(Clone)]
pub struct Call<'e> {
    pub e: &'e Emitter<'e>,
    /// That of the op, as in `aten.add.Tensor`.
    pub name: &'e str,
    attrs: Attrs,
    pub operands: Vec<Term<'e>>,
    results: usize,
    read: RefCell<Vec<&'static str>>,
    ignores_arguments: Cell<bool>,
}

/// How much say an argument has in the type of a result, from least to most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Say {
    Number,
    Scalar,
    Tensor,
}

fn unsuitable(name: &str, wanted: &str) -> Miss {
    Miss::because(format!("its argument `{name}` is not {wanted}"))
}

fn missing(name: &str) -> Miss {
    Miss::because(format!("it lacks the argument `{name}`"))
}

/// `axis`, counted from the start. A scalar has one axis for this.
pub fn axis_of(axis: i64, rank: usize) -> Match<usize> {
    let rank = rank.max(1) as i64;
    (-rank..rank).contains(&axis).then(|| axis.rem_euclid(rank) as usize).or_miss("an axis is out of range")
}

pub fn axes_of(axes: &[i64], rank: usize) -> Match<Vec<usize>> {
    let axes = axes.iter().map(|&axis| axis_of(axis, rank)).collect::<Match<Vec<_>>>()?;
    require((0..axes.len()).all(|index| !axes[..index].contains(&axes[index])), "it names an axis twice")?;
    Ok(if rank == 0 { Vec::new() } else { axes })
}

/// Half floats are computed in float32, and rounded once, as PyTorch does.
pub fn computing(dtype: DType) -> DType {
    if matches!(dtype, DType::F16 | DType::BF16) { DType::F32 } else { dtype }
}

/// What `term` was widened from, where that loses nothing: sizes are int32, and Python's floats are computed in float32.
pub fn narrowed(term: Term) -> Term {
    match term.made_by(&tfl::CAST) {
        Ok([source])
            if matches!((source.dtype, term.dtype), (DType::I32, DType::I64) | (DType::F32, DType::F64)) =>
        {
            source
        }
        _ => term,
    }
}

/// The type that two arguments with the same say have together.
fn join(a: DType, b: DType) -> DType {
    match (kind(a).cmp(&kind(b)), a.size().cmp(&b.size())) {
        _ if a == b => a,
        (std::cmp::Ordering::Greater, _) => a,
        (std::cmp::Ordering::Less, _) => b,
        (_, std::cmp::Ordering::Greater) => a,
        (_, std::cmp::Ordering::Less) => b,
        _ if a.is_float() => DType::F32,
        _ => DType::integer((16 * a.size() as u32).min(64), true),
    }
}

fn kind(dtype: DType) -> usize {
    [dtype.is_integer(), dtype.is_float(), dtype.is_complex()]
        .iter()
        .position(|&is| is)
        .map_or(0, |place| place + 1)
}

impl<'e> Call<'e> {
    pub fn new(e: &'e Emitter<'e>, name: &'e str) -> Match<Self> {
        let (attrs, results) = e.read(|op| (op.module.attrs(op.id).clone(), op.results().len()));
        let operands = e.all_operands()?;
        Ok(Self {
            e,
            name,
            attrs,
            operands,
            results,
            read: RefCell::default(),
            ignores_arguments: Cell::new(false),
        })
    }

    pub fn emit(&self, lower: Lower) -> Match<Vec<Term<'e>>> {
        match lower {
            Lower::One(lower) => lower(self).map(Vec::from),
            Lower::Many(lower) => lower(self),
        }
    }

    /// A term for each result of the op.
    pub fn run(&self, lower: Lower) -> Match<Vec<Term<'e>>> {
        let mut results = self.emit(lower)?;
        self.check_all_read()?;
        for index in results.len()..self.result_count() {
            let (ty, is_used) =
                self.e.read(|op| (op.module.ty(op.results()[index]), op.module.is_used(op.results()[index])));
            require(!is_used || ty.element_count() == Some(0), "only its first results can be computed")?;
            let shape: Vec<usize> = ty.shape().or_skip()?.iter().map(|&size| size.max(0) as usize).collect();
            results.push(self.e.constant(Tensor::full(ty.dtype().or_skip()?, &shape, 0.0)));
        }
        Ok(results)
    }

    pub fn check_all_read(&self) -> Match {
        let read = self.read.borrow();
        let is_unread =
            |name: &&str| !read.contains(name) && !IRRELEVANT.contains(name) && !name.starts_with("torch.");
        match self
            .attrs
            .iter()
            .map(|(name, _)| name)
            .find(is_unread)
            .filter(|_| !self.ignores_arguments.get())
        {
            Some(name) => {
                Err(Miss::because(format!("its argument `{}` is not supported", name.escape_debug())))
            }
            None => Ok(()),
        }
    }

    /// Passes over all arguments.
    pub fn read_all(&self) {
        self.ignores_arguments.set(true);
    }

    /// The same arguments, as those of the op `name`, which has this many results.
    pub fn of_op(&self, name: &'e str, results: usize) -> Self {
        Self { name, results, ..self.clone() }
    }

    pub fn function(&self) -> &'e str {
        let function = function_of(self.name);
        function.strip_suffix("_copy").unwrap_or(function)
    }

    /// The 2 of `conv2d`.
    pub fn spatial_rank(&self) -> Match<usize> {
        (1..=3).find(|rank| self.function().contains(&format!("{rank}d"))).or_skip()
    }

    pub fn result_count(&self) -> usize {
        self.results
    }

    pub fn is_used(&self, result: usize) -> bool {
        self.e.read(|op| op.results().get(result).is_some_and(|&value| op.module.is_used(value)))
    }

    /// The type in which the first result is computed.
    pub fn dtype(&self) -> Match<DType> {
        self.e.result_dtype().map(computing)
    }

    pub fn attr(&self, name: &'static str) -> Option<&Attr> {
        self.read.borrow_mut().push(name);
        self.attrs.get(name)
    }

    pub fn has(&self, name: &'static str) -> bool {
        self.attr(name).is_some()
    }

    /// Passes over arguments that make no difference.
    pub fn ignore(&self, names: &[&'static str]) {
        self.read.borrow_mut().extend(names);
    }

    pub fn is_tensor(&self, name: &'static str) -> bool {
        matches!(self.attr(name).and_then(Operand::of), Some(Operand::Tensor(_)))
    }

    pub fn is_list(&self, name: &'static str) -> bool {
        self.attr(name).is_some_and(|attr| attr.as_array().is_some())
    }

    /// The first of `names` that is given, for an argument that overloads name differently.
    pub fn either(&self, names: &[&'static str]) -> &'static str {
        names.iter().copied().find(|name| self.attrs.get(name).is_some()).unwrap_or(names[0])
    }

    fn operand(&self, attr: &Attr) -> Option<Term<'e>> {
        self.operands.get(Operand::of(attr)?.index()).copied()
    }

    /// The first argument, as it is.
    pub fn x(&self) -> Match<Term<'e>> {
        self.tensor(self.either(&["self", "input"]))
    }

    /// The first argument, in the type of the result.
    pub fn input(&self) -> Match<Term<'e>> {
        self.term(self.either(&["self", "input"]))
    }

    pub fn tensor(&self, name: &'static str) -> Match<Term<'e>> {
        self.maybe_tensor(name)?.ok_or_else(|| missing(name))
    }

    pub fn maybe_tensor(&self, name: &'static str) -> Match<Option<Term<'e>>> {
        self.attr(name).map(|attr| self.operand(attr).ok_or_else(|| unsuitable(name, "a tensor"))).transpose()
    }

    pub fn tensors(&self, name: &'static str) -> Match<Vec<Term<'e>>> {
        self.optional_tensors(name)?
            .into_iter()
            .collect::<Option<_>>()
            .ok_or_else(|| unsuitable(name, "a list of tensors"))
    }

    pub fn optional_tensors(&self, name: &'static str) -> Match<Vec<Option<Term<'e>>>> {
        let items = self.attr(name).and_then(Attr::as_array).ok_or_else(|| unsuitable(name, "a list"))?;
        Ok(items.iter().map(|item| self.operand(item)).collect())
    }

    /// A tensor or a number, in the type of the result.
    pub fn term(&self, name: &'static str) -> Match<Term<'e>> {
        self.term_as(name, self.dtype()?)
    }

    pub fn maybe_term(&self, name: &'static str) -> Match<Option<Term<'e>>> {
        self.has(name).then(|| self.term(name)).transpose()
    }

    pub fn term_as(&self, name: &'static str, dtype: DType) -> Match<Term<'e>> {
        self.convert(name, self.attr(name).ok_or_else(|| missing(name))?, dtype)
    }

    /// A list of tensors or numbers, or one of them, in the type of the result.
    pub fn terms(&self, name: &'static str) -> Match<Vec<Term<'e>>> {
        self.items(name).iter().map(|item| self.convert(name, item, self.dtype()?)).collect()
    }

    fn convert(&self, name: &str, attr: &Attr, dtype: DType) -> Match<Term<'e>> {
        Ok(match *attr {
            Attr::Bool(value) => self.e.integer(dtype, value.into()),
            Attr::Int(value, _) => self.e.integer(dtype, value),
            Attr::Float(value, _) => self.e.number(dtype, value),
            _ => match self.operand(attr).ok_or_else(|| unsuitable(name, "a tensor or a number"))? {
                term if term.dtype == dtype => term,
                term => narrowed(term).cast(dtype),
            },
        })
    }

    /// The type that PyTorch promotes these arguments to.
    pub fn promoted(&self, names: &[&'static str]) -> Match<DType> {
        let mut all = Vec::new();
        for &name in names {
            let attr = self.attr(name).ok_or_else(|| missing(name))?;
            let of_number = |dtype: DType| [DType::Bool, DType::I64, DType::F32, DType::C64][kind(dtype)];
            all.push(match (attr, Operand::of(attr).zip(self.operand(attr))) {
                (_, Some((Operand::Tensor(_), term))) if term.rank()? > 0 => (Say::Tensor, term.dtype),
                (_, Some((Operand::Tensor(_), term))) => (Say::Scalar, term.dtype),
                (_, Some((Operand::Number(_), term))) => (Say::Number, of_number(term.dtype)),
                (Attr::Bool(_), _) => (Say::Number, DType::Bool),
                (Attr::Int(..), _) => (Say::Number, DType::I64),
                _ => (Say::Number, DType::F32),
            });
        }
        // An argument with less say counts only if it is of a higher kind.
        let (leading_kind, say) = all.iter().map(|&(say, dtype)| (kind(dtype), say)).max().or_skip()?;
        let leading = all.iter().filter(|&&(own, dtype)| own == say && kind(dtype) == leading_kind);
        leading.map(|&(_, dtype)| dtype).reduce(join).or_skip()
    }

    /// Both, in the type that they are promoted to.
    pub fn pair(&self, left: &'static str, right: &'static str) -> Match<(Term<'e>, Term<'e>)> {
        let dtype = self.promoted(&[left, right])?;
        Ok((
            self.term_as(left, dtype)?.cast(computing(dtype)),
            self.term_as(right, dtype)?.cast(computing(dtype)),
        ))
    }

    /// A number, or a tensor of one element, if it is known now.
    pub fn known(&self, name: &'static str) -> Option<f64> {
        self.known_item(self.attr(name)?)
    }

    fn known_item(&self, attr: &Attr) -> Option<f64> {
        match *attr {
            Attr::Bool(value) => Some(value.into()),
            Attr::Int(value, _) => Some(value as f64),
            Attr::Float(value, _) => Some(value),
            _ => self.operand(attr)?.data().filter(|data| data.rank() == 0)?.to_f64().ok(),
        }
    }

    pub fn maybe_float(&self, name: &'static str) -> Match<Option<f64>> {
        self.has(name)
            .then(|| self.known(name).ok_or_else(|| Miss::because(format!("its `{name}` must be known"))))
            .transpose()
    }

    pub fn float(&self, name: &'static str, usual: impl Into<Option<f64>>) -> Match<f64> {
        self.maybe_float(name)?.or(usual.into()).ok_or_else(|| missing(name))
    }

    pub fn floats(&self, name: &'static str) -> Match<Vec<f64>> {
        self.items(name)
            .iter()
            .map(|item| self.known_item(item).ok_or_else(|| unsuitable(name, "fixed")))
            .collect()
    }

    pub fn flag(&self, name: &'static str, usual: bool) -> Match<bool> {
        Ok(self.float(name, f64::from(usual))? != 0.0)
    }

    pub fn text(&self, name: &'static str, usual: &'static str) -> Match<&str> {
        self.attr(name).map_or(Ok(usual), |attr| attr.as_str().ok_or_else(|| unsuitable(name, "text")))
    }

    /// The refusal for a value of the argument `name` that has no lowering.
    pub fn unsupported<T>(&self, name: &'static str) -> Match<T> {
        let value = self
            .attr(name)
            .and_then(|attr| attr.as_str().map(str::to_owned))
            .or(self.known(name).map(|value| value.to_string()));
        Err(Miss::because(format!("`{name}={}` is not supported", value.unwrap_or_default().escape_debug())))
    }

    fn items(&self, name: &'static str) -> &[Attr] {
        self.attr(name).map_or(&[], |attr| attr.as_array().unwrap_or(std::slice::from_ref(attr)))
    }

    /// A list of integers, or one. Those beyond 32 bits, which stand for "to the end", become the nearest that fits.
    pub fn sizes(&self, name: &'static str) -> Match<Vec<Size<'e>>> {
        let size = |item: &Attr| match (item, self.operand(item)) {
            (&Attr::Int(value, _), _) => Ok(Size::Known(value)),
            (_, Some(term)) if term.dtype.is_integer() => Ok(Size::of(narrowed(term).reshape(&[])?)),
            _ => Err(unsuitable(name, "made of integers")),
        };
        let limit = i64::from(i32::MAX);
        let clamped =
            |size: Size<'e>| size.known().map_or(size, |value| Size::Known(value.clamp(-limit, limit)));
        self.items(name).iter().map(|item| size(item).map(clamped)).collect()
    }

    pub fn maybe_size(&self, name: &'static str) -> Match<Option<Size<'e>>> {
        Ok(self.sizes(name)?.first().copied())
    }

    pub fn size(&self, name: &'static str) -> Match<Size<'e>> {
        self.maybe_size(name)?.ok_or_else(|| missing(name))
    }

    /// The sizes of a new tensor.
    pub fn dims(&self, name: &'static str) -> Match<Vec<Size<'e>>> {
        let dims = self.sizes(name)?;
        require(dims.iter().all(|size| size.known().is_none_or(|size| size >= 0)), "a size is negative")?;
        Ok(dims)
    }

    pub fn ints(&self, name: &'static str) -> Match<Vec<i64>> {
        let known = self.sizes(name)?.into_iter().map(Size::known).collect::<Option<_>>();
        known.ok_or_else(|| Miss::because(format!("its `{name}` must be known")))
    }

    pub fn maybe_int(&self, name: &'static str) -> Match<Option<i64>> {
        Ok(self.ints(name)?.first().copied())
    }

    pub fn int(&self, name: &'static str, usual: impl Into<Option<i64>>) -> Match<i64> {
        self.maybe_int(name)?.or(usual.into()).ok_or_else(|| missing(name))
    }

    /// A count, which is at least 1.
    pub fn positive(&self, name: &'static str, usual: impl Into<Option<i64>>) -> Match<i64> {
        Some(self.int(name, usual)?).filter(|&value| value > 0).ok_or_else(|| unsuitable(name, "positive"))
    }

    /// A number for each of `count` axes, of which one stands for all. None is below `least`, which is also the usual one.
    pub fn per_axis(&self, name: &'static str, count: usize, least: i64) -> Match<Vec<i64>> {
        /// Far beyond any real window, and small enough that products of these do not overflow.
        const MAX: i64 = 1 << 20;
        let values = match self.ints(name)?[..] {
            [] => vec![least; count],
            [value] => vec![value; count],
            ref all => all.to_vec(),
        };
        let is_sound = values.len() == count && values.iter().all(|value| (least..=MAX).contains(value));
        if is_sound { Ok(values) } else { Err(unsuitable(name, "in range for each axis")) }
    }

    pub fn axis(&self, name: &'static str, usual: impl Into<Option<i64>>, rank: usize) -> Match<usize> {
        axis_of(self.int(name, usual)?, rank)
    }

    /// The first argument, with at least one axis, and its axis `dim`.
    pub fn along(&self, usual: impl Into<Option<i64>>) -> Match<(Term<'e>, usize)> {
        let x = self.x()?.with_rank(1)?;
        Ok((x, self.axis("dim", usual, x.rank()?)?))
    }

    /// The axes that `name` lists, or else all.
    pub fn axes_or_all(&self, name: &'static str, rank: usize) -> Match<Vec<usize>> {
        let listed = self.ints(name)?;
        if listed.is_empty() { Ok((0..rank).collect()) } else { axes_of(&listed, rank) }
    }

    /// `term`, or the scalar that it holds if the first argument is a scalar.
    pub fn like_input(&self, term: Term<'e>) -> Match<Term<'e>> {
        if self.x()?.rank()? == 0 { term.reshape(&[]) } else { Ok(term) }
    }
}
