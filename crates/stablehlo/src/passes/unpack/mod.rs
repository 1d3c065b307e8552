//! Turning quantized types into the plain integer arithmetic that XLA compiles.

mod conversion;
mod layers;

use litesmith_ir::def::traits::TERMINATOR;
use litesmith_ir::rewrite::Rewriter;
use litesmith_ir::{Error, Module, Op, Pass, Place, Result, Type, TypeKind, Value, ensure};
use litesmith_tensor::{Granularity, Quantization};
use rustc_hash::FxHashMap;

use self::conversion::{dequantize, quantize};
use crate::builder::builder;
use crate::ops::*;
use crate::spot::{broadcast_of, is_layer, is_symmetric, moves_values};

pub static UNPACK_QUANTIZED_TYPES: Pass =
    Pass::new("Turn quantized types into integers, and ops on them into plain arithmetic", |module, _, _| {
        let mut unpacker = Unpacker { module, declared: FxHashMap::default(), tables: FxHashMap::default() };
        unpacker.run()
    });

struct Unpacker<'m> {
    module: &'m mut Module,
    /// The quantized element type of each value that now holds its stored integers.
    declared: FxHashMap<Value, Type>,
    /// The quantized constant behind each value that is its real form.
    tables: FxHashMap<Value, Value>,
}

/// `ty` with the stored integers in place of quantized elements.
fn stored(ty: Type) -> Type {
    match (ty.kind(), ty.quantization()) {
        (TypeKind::Tuple(parts), _) => {
            Type::new(TypeKind::Tuple(parts.iter().copied().map(stored).collect()))
        }
        (_, Some(params)) => ty.with_element(params.storage()),
        _ => ty,
    }
}

fn expressed(element: Type) -> Type {
    if let TypeKind::Quantized { expressed, .. } = element.kind() { *expressed } else { element }
}

impl Unpacker<'_> {
    fn run(&mut self) -> Result<()> {
        let ops = self.module.all_ops();
        ops.iter().try_for_each(|&op| self.retype(op).map_err(|error| self.module.op(op).blame(error)))?;
        let mut faults = Vec::new();
        for op in ops {
            if self
                .values(op)
                .any(|value| self.declared.contains_key(&value) || self.tables.contains_key(&value))
            {
                faults.extend(self.unpack(op).err().map(|error| self.module.op(op).blame(error)));
            }
        }
        self.module.functions().into_iter().for_each(|function| self.module.sync_function_type(function));
        self.module.erase_dead_ops(self.module.root());
        Error::collect(faults)
    }

    fn retype(&mut self, op: Op) -> Result<()> {
        for value in Vec::from_iter(self.module.defined_by(op)) {
            let ty = self.module.ty(value);
            if let Some(params) = ty.quantization() {
                let size = |axis: usize| ty.shape()?.get(axis).copied();
                let fits = match params.granularity {
                    Granularity::Tensor => ty.rank().is_some(),
                    Granularity::Axis(axis) => size(axis) == Some(params.scales.len() as i64),
                    Granularity::Blocks(_) => false,
                };
                ensure!(
                    fits && expressed(ty.element()).dtype().is_some(),
                    "{} does not have a known size for its scales",
                    ty.describe()
                );
                self.declared.insert(value, ty.element());
            }
            self.module.set_type(value, stored(ty));
        }
        Ok(())
    }

    fn values(&self, op: Op) -> impl Iterator<Item = Value> {
        self.module.operands(op).iter().chain(self.module.results(op)).copied()
    }

    fn params(&self, value: Value) -> Option<&'static Quantization> {
        self.declared.get(&value)?.quantization()
    }

    fn unpack(&mut self, op: Op) -> Result<()> {
        let def = self.module.def(op);
        match def {
            _ if def == &CONSTANT => {
                let (data, ty) =
                    (self.module.op(op).tensor("value")?, self.module.ty(self.module.result(op)));
                let data = data.reinterpreted(ty.storage().unwrap_or(data.dtype()), data.shape())?;
                self.module.set_attr(op, "value", data);
                Ok(())
            }
            _ if def == &UNIFORM_QUANTIZE || def == &UNIFORM_DEQUANTIZE => self.conversion(op),
            _ if def == &GATHER && self.gather_stored_rows(op)? => Ok(()),
            _ if is_layer(self.module, op) && self.integer_layer(op)? => Ok(()),
            _ if self.works_on_stored_values(op) => Ok(()),
            _ => self.in_float(op),
        }
    }

    /// Whether the op gives the right stored integers as it is.
    fn works_on_stored_values(&self, op: Op) -> bool {
        let (module, def) = (&*self.module, self.module.def(op));
        let only_passes_on = def.control.is_some()
            || def.callee.is_some()
            || def.has(TERMINATOR)
            || [&OPTIMIZATION_BARRIER, &GET_DIMENSION_SIZE, &shape::SHAPE_OF].contains(&def);
        let all_params: Vec<&Quantization> = self.values(op).filter_map(|value| self.params(value)).collect();
        let Some(&first) = all_params.first().filter(|_| !only_passes_on) else { return true };
        let has_floats =
            self.values(op).any(|value| module.ty(value).dtype().is_some_and(|dtype| dtype.is_float()));
        let has_same_steps =
            |params: &&Quantization| params.scales == first.scales && params.zero_points == first.zero_points;
        let has_shared_params = !has_floats && all_params.iter().all(|&params| params == first);
        match def {
            _ if !module.regions(op).is_empty() => true,
            // Sums have room to spare.
            _ if def == &ADD => has_shared_params && first.bits == 32 && is_symmetric(first),
            _ if def == &TRANSPOSE
                || module.results(op).first().is_some_and(|&own| broadcast_of(module, own).is_some()) =>
            {
                !has_floats
                    && all_params.iter().all(has_same_steps)
                    && all_params.iter().all(|params| params.storage() == first.storage())
            }
            _ => {
                has_shared_params
                    && first.granularity == Granularity::Tensor
                    && (moves_values(module, op) || def == &MAXIMUM || def == &MINIMUM)
            }
        }
    }

    fn conversion(&mut self, op: Op) -> Result<()> {
        let (operand, result) = (self.module.operand(op, 0), self.module.result(op));
        let mut value = operand;
        if self.params(operand) != self.params(result) {
            value = self.real(operand, op)?;
            match self.params(result) {
                Some(params) => value = quantize(&mut self.before(op), value, params)?,
                None if self.module.constant(operand).is_some() => _ = self.tables.insert(value, operand),
                None => {}
            }
        }
        self.replace(op, value);
        Ok(())
    }

    /// What the specification makes of any op on quantized values.
    fn in_float(&mut self, op: Op) -> Result<()> {
        for (index, operand) in self.module.operands(op).to_vec().into_iter().enumerate() {
            let real = self.real(operand, op)?;
            self.module.set_operand(op, index, real);
        }
        for result in self.module.results(op).to_vec() {
            let Some((params, element)) = self.params(result).zip(self.declared.remove(&result)) else {
                continue;
            };
            let uses = Vec::from_iter(self.module.uses(result));
            self.module.set_type(result, self.module.ty(result).with_element(expressed(element)));
            let stored = quantize(&mut builder(self.module, op, Place::After), result, params)?;
            uses.into_iter().for_each(|used| self.module.set_operand(used.op, used.index(), stored));
            self.declared.insert(stored, element);
        }
        Ok(())
    }

    /// The real numbers of `value`, worked out in front of `user`.
    fn real(&mut self, value: Value, user: Op) -> Result<Value> {
        let Some((params, &element)) = self.params(value).zip(self.declared.get(&value)) else {
            return Ok(value);
        };
        dequantize(&mut self.before(user), value, params, expressed(element))
    }

    fn before(&mut self, op: Op) -> Rewriter<'_> {
        builder(self.module, op, Place::Before)
    }

    fn replace(&mut self, op: Op, value: Value) {
        self.declared.extend(self.declared.get(&self.module.result(op)).map(|&element| (value, element)));
        self.module.replace_op(op, &[value]);
    }
}
