//! Values that emit tfl ops when computed with, so that a decomposition reads like its formula.
//!
//! An operation works on every element type: where LiteRT's kernel lacks one, it runs in a wider type.

mod arithmetic;
mod axes;
mod movement;
mod region;
mod size;

use std::cell::RefCell;

use litesmith_ir::rewrite::{Match, Miss, OrMiss, Rewriter};
use litesmith_ir::{Attrs, Module, Op, OpDef, OpRef, Place, Type, Value, attrs, verify};
use litesmith_tensor::{DType, Tensor};
use litesmith_tfl::ops as tfl;

pub use self::axes::{broadcast_dims, broadcast_together};
pub use self::size::{Size, product, sizes};

/// Builds in front of the op that is being lowered.
pub struct Emitter<'e> {
    ir: RefCell<Rewriter<'e>>,
    pub op: Op,
    /// Operators cannot return an error, so the first is kept until a shape is asked for.
    miss: RefCell<Option<Miss>>,
    /// Small constants, with the place for which they were made.
    constants: RefCell<Vec<(Place, Tensor, Value)>>,
}

#[derive(Clone, Copy)]
pub struct Term<'e> {
    pub e: &'e Emitter<'e>,
    pub value: Value,
    pub dtype: DType,
}

impl<'e> From<Term<'e>> for Vec<Term<'e>> {
    fn from(term: Term<'e>) -> Self {
        vec![term]
    }
}

/// Rewrites from functions that emit an op's results as terms. With `if GUARD;` in front, each op has to pass that.
#[macro_export]
macro_rules! lowerings {
    (if $guard:expr; $($name:ident = $emit:path: [$($root:path),*]),* $(,)?) => {
        &[$(litesmith_ir::rewrite::Rewrite {
            name: stringify!($name),
            roots: &[$(&$root),*],
            apply: |ir, op| {
                $guard(ir, op)?;
                $crate::toolkit::term::lower(ir, op, |e| $emit(e).map(Into::into))
            },
        }),*]
    };
    ($($rows:tt)*) => {
        $crate::lowerings![if |_: &litesmith_ir::rewrite::Rewriter, _| litesmith_ir::rewrite::Match::Ok(()); $($rows)*]
    };
}

pub use crate::lowerings;

/// Replaces `op` by what `emit` makes of it. A quantized op runs in float between its conversions.
pub fn lower(
    ir: &mut Rewriter,
    op: Op,
    emit: impl for<'e> Fn(&'e Emitter<'e>) -> Match<Vec<Term<'e>>>,
) -> Match {
    verify::shapes(ir.op(op))?;
    let types = ir.types(ir.results(op));
    let constant_op = ir.constant_op;
    let e = Emitter::new(ir, op);
    e.with_ir(|ir| ir.constant_op = constant_op);
    let results = match types.iter().map(|ty| ty.static_shape().filter(|shape| shape.contains(&0))).collect()
    {
        Some::<Vec<_>>(empty) => {
            empty.iter().map(|shape| e.constant(Tensor::full(DType::F32, shape, 0.0))).collect()
        }
        None => emit(&e)?,
    };
    e.replace_op(results)
}

impl<'e> Emitter<'e> {
    pub fn new(module: &'e mut Module, op: Op) -> Self {
        Self {
            ir: RefCell::new(Rewriter::before(module, op)),
            op,
            miss: RefCell::default(),
            constants: RefCell::default(),
        }
    }

    /// Looks at the op that is being lowered.
    pub fn read<T>(&self, read: impl FnOnce(OpRef) -> T) -> T {
        read(self.ir.borrow().op(self.op))
    }

    pub fn with_ir<T>(&self, change: impl FnOnce(&mut Rewriter) -> T) -> T {
        change(&mut self.ir.borrow_mut())
    }

    pub fn def(&self) -> &'static OpDef {
        self.read(|op| op.def())
    }

    pub fn check(&self) -> Match {
        self.miss.borrow().as_ref().map_or(Ok(()), |miss| Err(Miss(miss.0.clone())))
    }

    /// The miss that is kept, so that building can go on after it.
    pub fn take_miss(&self) -> Option<Miss> {
        self.miss.take()
    }

    /// Replaces the op that is being lowered by `results`, converted to the types that it declares.
    pub fn replace_op(&self, results: Vec<Term>) -> Match {
        let types = self.with_ir(|ir| ir.types(ir.results(self.op)));
        let typed = results.into_iter().zip(types).map(|(term, ty)| term.into_type(ty));
        let values = typed.collect::<Match<Vec<_>>>()?;
        self.check()?;
        self.with_ir(|ir| ir.replace_all(self.op, &values))
    }

    /// `made`, or else `stand_in` until [`Emitter::check`] reports the miss.
    fn settle(&self, made: Match<Term<'e>>, stand_in: Term<'e>) -> Term<'e> {
        made.unwrap_or_else(|miss| {
            self.miss.borrow_mut().get_or_insert(miss);
            stand_in
        })
    }

    pub fn term(&'e self, value: Value) -> Match<Term<'e>> {
        let ty = self.ir.borrow().ty(value);
        if ty.quantization().is_some() {
            let real = ty.with_element(DType::F32);
            return self
                .term(self.with_ir(|ir| ir.build_as(&tfl::DEQUANTIZE, &[value], Attrs::new(), real))?);
        }
        Ok(Term { e: self, value, dtype: computable(ty)? })
    }

    pub fn all_operands(&'e self) -> Match<Vec<Term<'e>>> {
        self.read(|op| op.operands().to_vec()).into_iter().map(|value| self.term(value)).collect()
    }

    pub fn operands<const N: usize>(&'e self) -> Match<[Term<'e>; N]> {
        self.all_operands()?.first_chunk().copied().or_skip()
    }

    /// The declared shape of the first result.
    pub fn result_shape(&self) -> Match<&'static [i64]> {
        self.read(|op| op.result_type(0))?.shape().or_miss("the rank of the result is not known")
    }

    pub fn result_dtype(&self) -> Match<DType> {
        let ty = self.read(|op| op.result_type(0))?;
        if ty.quantization().is_some() { Ok(DType::F32) } else { computable(ty) }
    }

    pub fn constant<E: Into<Miss>>(&'e self, data: Result<Tensor, E>) -> Term<'e> {
        let make = |data: Tensor| Term { e: self, dtype: data.dtype(), value: self.shared_constant(data) };
        match data {
            Ok(data) => make(data),
            Err(error) => self.settle(Err(error.into()), make(Tensor::scalar(0))),
        }
    }

    fn shared_constant(&self, data: Tensor) -> Value {
        const MAX_ELEMENTS: usize = 16;
        const REMEMBERED: usize = 32;
        let (mut ir, mut made) = (self.ir.borrow_mut(), self.constants.borrow_mut());
        if data.len() > MAX_ELEMENTS {
            return ir.make_constant(data);
        }
        if let Some(&(.., value)) =
            made.iter().rev().take(REMEMBERED).find(|(place, own, _)| *place == ir.place && *own == data)
        {
            return value;
        }
        let value = ir.make_constant(data.clone());
        made.push((ir.place, data, value));
        value
    }

    pub fn number(&'e self, dtype: DType, value: f64) -> Term<'e> {
        self.constant(Tensor::from_f64s(dtype, &[], &[value]))
    }

    pub fn integer(&'e self, dtype: DType, value: i64) -> Term<'e> {
        self.constant(Tensor::from_i64s(dtype, &[], &[value]))
    }

    /// An int32 vector, as shapes, axes and permutations are given.
    pub fn list<T: TryInto<i32> + Copy>(&'e self, values: &[T]) -> Term<'e> {
        let narrow: Option<Vec<i32>> = values.iter().map(|&value| value.try_into().ok()).collect();
        self.constant(narrow.map(Tensor::vector).or_miss("a size does not fit in 32 bits"))
    }

    pub fn build(&'e self, def: &'static OpDef, operands: &[Term], attrs: Attrs) -> Match<Term<'e>> {
        self.build_all(def, operands, attrs)?.first().copied().or_skip()
    }

    pub fn build_all(&'e self, def: &'static OpDef, operands: &[Term], attrs: Attrs) -> Match<Vec<Term<'e>>> {
        self.check()?;
        let values: Vec<Value> = operands.iter().map(|term| term.value).collect();
        self.with_ir(|ir| ir.build_all(def, &values, attrs))?
            .into_iter()
            .map(|value| self.term(value))
            .collect()
    }

    /// For an op whose type does not follow from its operands' types. It is not folded.
    pub fn build_as(
        &'e self,
        def: &'static OpDef,
        operands: &[Term],
        attrs: Attrs,
        ty: Type,
    ) -> Match<Term<'e>> {
        self.check()?;
        let values: Vec<Value> = operands.iter().map(|term| term.value).collect();
        self.term(self.with_ir(|ir| ir.build_as(def, &values, attrs, ty))?)
    }
}

fn computable(ty: Type) -> Match<DType> {
    let dtype =
        ty.dtype().filter(|dtype| ty.is_tensor() && !matches!(dtype, DType::U64 | DType::C128 | DType::Str));
    dtype.ok_or_else(|| Miss::because(format!("LiteRT does not compute with {}", ty.element())))
}

/// The type in which LiteRT's kernels compute what `dtype` would. Its narrow integer kernels are the quantized ones.
pub fn wide(dtype: DType) -> DType {
    match dtype {
        DType::Bool | DType::I8 | DType::U8 | DType::I16 | DType::U16 => DType::I32,
        DType::U32 => DType::I64,
        DType::F16 | DType::BF16 => DType::F32,
        _ => dtype,
    }
}

impl<'e> Term<'e> {
    pub fn ty(self) -> Type {
        self.e.ir.borrow().ty(self.value)
    }

    pub fn shape(self) -> Match<&'static [i64]> {
        self.e.check()?;
        self.e.ir.borrow().shape(self.value)
    }

    pub fn static_shape(self) -> Match<&'static [i64]> {
        Some(self.shape()?)
            .filter(|shape| shape.iter().all(|&size| size >= 0))
            .or_miss("its sizes must be known")
    }

    pub fn rank(self) -> Match<usize> {
        Ok(self.shape()?.len())
    }

    pub fn data(self) -> Option<Tensor> {
        self.e.ir.borrow().tensor(self.value).ok()
    }

    /// The number in every element of a constant.
    pub fn uniform(self) -> Option<f64> {
        self.data()?.uniform_value()
    }

    /// The operands of the `def` op that gives this value.
    pub fn made_by<const N: usize>(self, def: &OpDef) -> Match<[Self; N]> {
        let inputs: [Value; N] = self.e.with_ir(|ir| ir.inputs(ir.producer(self.value, def)?))?;
        let terms = inputs.into_iter().map(|value| self.e.term(value)).collect::<Match<Vec<_>>>()?;
        terms.first_chunk().copied().or_skip()
    }

    /// Integers wrap, as in StableHLO.
    pub fn cast(self, to: DType) -> Self {
        self.e.settle(self.try_cast(to), self)
    }

    fn try_cast(self, to: DType) -> Match<Self> {
        use litesmith_ir::Meaning;
        match self.data() {
            _ if to == self.dtype => Ok(self),
            Some(data) if data.len() <= 1024 => {
                Ok(self.e.constant(litesmith_ops::Cast { to }.eval(&[data]).map(|mut all| all.remove(0))))
            }
            _ => self.e.build_as(&tfl::CAST, &[self], Attrs::new(), self.ty().with_element(to)),
        }
    }

    pub fn widened(self) -> Self {
        self.cast(wide(self.dtype))
    }

    /// The same bits as `to`. A narrower type adds a last axis, and a wider one consumes it.
    pub fn bitcast(self, to: DType) -> Match<Self> {
        let mut shape = self.shape()?.to_vec();
        match to.size().cmp(&self.dtype.size()) {
            _ if to == self.dtype => return Ok(self),
            std::cmp::Ordering::Less => shape.push((self.dtype.size() / to.size()) as i64),
            std::cmp::Ordering::Greater => _ = shape.pop(),
            std::cmp::Ordering::Equal => {}
        }
        self.e.build_as(&tfl::BITCAST, &[self], Attrs::new(), Type::tensor(to, &shape))
    }

    fn into_type(self, ty: Type) -> Match<Value> {
        if ty.quantization().is_none() {
            return Ok(self.cast(computable(ty)?).value);
        }
        let real = self.cast(DType::F32).value;
        self.e.with_ir(|ir| ir.build_as(&tfl::QUANTIZE, &[real], attrs!["qtype" => ty], ty))
    }
}
