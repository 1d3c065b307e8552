//! Computing in bfloat16 where a program has wider floats.

use litesmith_ir::def::traits::UNREGISTERED;
use litesmith_ir::dialects::func;
use litesmith_ir::rewrite::Rewriter;
use litesmith_ir::{Attr, Error, Location, Module, Op, Pass, Place, Result, Type, TypeKind, Value, error};
use litesmith_tensor::{DType, Tensor, bf16};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::builder::{builder, convert};
use crate::ops::*;

pub static TO_BFLOAT16: Pass<ToBfloat16> =
    Pass::new("Compute in bfloat16 where functions have float32 or float64", |module, config, _| {
        to_bfloat16(module, config.keeps_signatures)
    });

#[derive(Clone, Default)]
pub struct ToBfloat16 {
    /// Public functions convert at their edges.
    pub keeps_signatures: bool,
}

/// `ty` with bfloat16 in place of wider floats.
pub fn narrowed(ty: Type) -> Type {
    match ty.kind() {
        TypeKind::Tuple(parts) => Type::new(TypeKind::Tuple(parts.iter().copied().map(narrowed).collect())),
        _ if ty.is_tensor() && matches!(ty.dtype(), Some(DType::F32 | DType::F64)) => {
            ty.with_element(DType::BF16)
        }
        _ => ty,
    }
}

pub fn to_bfloat16(module: &mut Module, keeps_signatures: bool) -> Result<()> {
    let stays =
        |function: Op| module.body(function).is_none() || keeps_signatures && module.is_public(function);
    let kept = module.symbols().into_iter().filter(|&(_, op)| stays(op)).map(|(name, _)| name).collect();
    let mut narrower = Narrower { module, kept, declared: FxHashMap::default() };
    let faults: Vec<Error> =
        narrower.module.functions().into_iter().filter_map(|op| narrower.function(op).err()).collect();
    Error::collect(faults)
}

struct Narrower<'m> {
    module: &'m mut Module,
    /// The functions whose types stay.
    kept: FxHashSet<String>,
    /// The type that each narrowed value had.
    declared: FxHashMap<Value, Type>,
}

impl Narrower<'_> {
    fn function(&mut self, function: Op) -> Result<()> {
        let Some(body) = self.module.body(function) else { return Ok(()) };
        let ops = self.module.walk(function);
        let is_kept = self.module.symbol_name(function).is_some_and(|name| self.kept.contains(name));
        for argument in self.module.arguments(body).to_vec() {
            if is_kept { self.convert_after(argument, Place::Start(body))? } else { self.narrow(argument) }
        }
        let mut inside_wide_op = FxHashSet::default();
        for op in ops {
            if inside_wide_op.contains(&op) {
                self.widen_operands(op)?;
            } else if self.needs_wide_floats(op) || is_kept && self.module.is(op, &func::RETURN) {
                inside_wide_op.extend(self.module.walk(op));
                self.widen_operands(op)?;
                self.module
                    .results(op)
                    .to_vec()
                    .into_iter()
                    .try_for_each(|result| self.convert_after(result, Place::After(op)))?;
            } else {
                self.narrow_op(op).map_err(|error| self.module.op(op).blame(error))?;
            }
        }
        self.module.erase_dead_ops(function);
        self.module.sync_function_type(function);
        Ok(())
    }

    /// Whether the op has no bfloat16 form, looks at bits, or adds up so much that eight bits would lose the terms.
    fn needs_wide_floats(&self, op: Op) -> bool {
        let (module, def) = (&*self.module, self.module.def(op));
        let accumulates =
            || module.walk(op).into_iter().any(|inner| module.is(inner, &ADD) || module.is(inner, &MULTIPLY));
        let types = || module.operands(op).iter().chain(module.results(op)).map(|&value| module.ty(value));
        let is_special = |ty: Type| ty.quantization().is_some() || ty.dtype().is_some_and(DType::is_complex);
        match def {
            _ if def == &BITCAST_CONVERT => !self.is_same_to_same(op),
            _ if [&REDUCE, &REDUCE_WINDOW, &SCATTER].contains(&def) => accumulates(),
            _ if [&CUSTOM_CALL, &CHOLESKY, &TRIANGULAR_SOLVE, &INFEED, &OUTFEED, &SEND, &RECV]
                .contains(&def) =>
            {
                true
            }
            _ if def.has(UNREGISTERED) => true,
            _ if let Some(attr) = def.callee => {
                module.op(op).symbol(attr).is_ok_and(|name| self.kept.contains(name))
            }
            _ => def.control.is_none() && ![&RETURN, &func::RETURN].contains(&def) && types().any(is_special),
        }
    }

    fn is_same_to_same(&self, op: Op) -> bool {
        let operand = self.module.operand(op, 0);
        self.declared.get(&operand).copied().unwrap_or(self.module.ty(operand))
            == self.module.ty(self.module.result(op))
    }

    fn narrow_op(&mut self, op: Op) -> Result<()> {
        let module = &*self.module;
        let values: Vec<Value> = module.defined_by(op).collect();
        if module.is(op, &BITCAST_CONVERT) && self.declared.contains_key(&module.operand(op, 0)) {
            self.module.replace_op(op, &[self.module.operand(op, 0)]);
            return Ok(());
        }
        if module.def(op).attr("value").is_some()
            && values.iter().any(|&own| narrowed(module.ty(own)) != module.ty(own))
        {
            self.narrow_value_attr(op)?;
        }
        // It names the precision of the operands.
        self.module.attrs_mut(op).remove("algorithm");
        values.into_iter().for_each(|value| self.narrow(value));
        Ok(())
    }

    fn narrow_value_attr(&mut self, op: Op) -> Result<()> {
        let attr = self.module.op(op).attr("value");
        let value = match attr.and_then(|attr| attr.as_float()) {
            Some(number) => Attr::Float(round(number).into(), DType::BF16.into()),
            None => in_bfloat16(
                attr.and_then(|attr| attr.as_tensor())
                    .ok_or_else(|| error!("its data was left out of the file"))?,
            )?
            .into(),
        };
        self.module.set_attr(op, "value", value);
        Ok(())
    }

    fn narrow(&mut self, value: Value) {
        let ty = self.module.ty(value);
        if narrowed(ty) != ty {
            self.declared.insert(value, ty);
            self.module.set_type(value, narrowed(ty));
        }
    }

    /// Gives the users of a value that stays wide its narrow form.
    fn convert_after(&mut self, value: Value, place: Place) -> Result<()> {
        let (ty, uses) = (self.module.ty(value), Vec::from_iter(self.module.uses(value)));
        if narrowed(ty) != ty {
            let narrow =
                converted(&mut Rewriter::new(self.module, place, Location::UNKNOWN), value, narrowed(ty))?;
            uses.into_iter().for_each(|used| self.module.set_operand(used.op, used.index(), narrow));
            self.declared.insert(narrow, ty);
        }
        Ok(())
    }

    fn widen_operands(&mut self, op: Op) -> Result<()> {
        for (index, value) in self.module.operands(op).to_vec().into_iter().enumerate() {
            let Some(&ty) = self.declared.get(&value) else { continue };
            let is_exact =
                |&op: &Op| self.module.is(op, &CONVERT) && self.module.ty(self.module.operand(op, 0)) == ty;
            let wide = match self.module.defining_op(value).filter(is_exact) {
                Some(conversion) => self.module.operand(conversion, 0),
                None => converted(&mut builder(self.module, op, Place::Before), value, ty)?,
            };
            self.module.set_operand(op, index, wide);
        }
        Ok(())
    }
}

fn converted(ir: &mut Rewriter, value: Value, ty: Type) -> Result<Value> {
    if !ty.is_tensor() {
        let error = error!("a tuple of floats cannot be converted to bfloat16 where it must keep its type");
        return Err(error.at(ir.value_location(value)).help("take the tuple apart first"));
    }
    Ok(convert(ir, value, ty.element()))
}

/// Finite numbers stay finite. Masks hold the least float32, which would round to infinity and give NaN.
fn round(number: f64) -> bf16 {
    let largest = bf16::MAX.to_f64();
    bf16::from_f64(if number.is_finite() { number.clamp(-largest, largest) } else { number })
}

/// Rounds when it is read.
pub fn in_bfloat16(data: &Tensor) -> Result<Tensor> {
    let each = |data: &Tensor| Tensor::new(data.shape(), data.to_f64s()?.into_iter().map(round).collect());
    Ok(match data.stored_splat() {
        Some(element) => each(&element)?.splat_to(data.shape())?,
        None => Tensor::deferred(DType::BF16, data.shape(), vec![data.clone()], move |data| each(&data[0]))?,
    })
}
