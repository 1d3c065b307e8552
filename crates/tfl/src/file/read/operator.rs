//! One operator as an op.

use std::sync::LazyLock;

use litesmith_ir::def::{Arity, AttrKind, AttrSpec, QuantRule};
use litesmith_ir::dialects::func;
use litesmith_ir::flatbuffer::{Table, entry};
use litesmith_ir::{
    Attr, Attrs, Location, LocationKind, Module, Op, OpDef, Place, Result, Type, Value, attrs, bail, ensure,
    error,
};
use litesmith_tensor::{Blob, Bytes, DType, Tensor};
use rustc_hash::{FxHashMap, FxHashSet};

use super::graph::Graph;
use crate::builtin::{Builtin, Derived, Options, Wire};
use crate::file::CUSTOM_VERSION;
use crate::file::schema::{NO_TENSOR, element_type, operator, operator_code, reshape_options};
use crate::ops;

/// The row of each builtin code. Where two share one, this is the first.
static ROWS: LazyLock<FxHashMap<i32, (&OpDef, &Builtin)>> = LazyLock::new(|| {
    let rows = ops::FAMILIES.iter().copied().flatten().rev();
    rows.filter_map(|&def| Builtin::of(def).map(|builtin| (builtin.code, (def, builtin)))).collect()
});

impl Graph<'_> {
    /// `given` are the function's inputs, which no operator's result replaces.
    pub fn operator(&mut self, table: Table, given: &FxHashSet<i32>) -> Result<()> {
        let outputs = table.vector::<i32>(operator::OUTPUTS)?;
        let names = outputs.iter().map(|&output| self.name_of(output)).collect::<Result<Vec<_>>>()?;
        let layer = names.first().map_or("an operator".into(), |name| format!("`{}`", name.escape_debug()));
        let op = self.op(table, &outputs, location_of(&names)).map_err(|error| error.context(layer))?;
        for (&output, result) in outputs.iter().zip(self.module.results(op).to_vec()) {
            if !given.contains(&output) {
                self.bind(output, result)?;
            }
        }
        Ok(())
    }

    fn op(&mut self, table: Table, outputs: &[i32], location: Location) -> Result<Op> {
        let code = *entry(&self.file.codes, table.get::<u32>(operator::OPCODE_INDEX)?, "operator code")?;
        let (mut def, builtin) = row_of(code)?;
        let options = options_of(table, def, builtin)?;
        let mut attrs = self.attrs(def, builtin, options)?;
        if attrs.get("kernel_type").and_then(Attr::as_enum) == Some("BASIC") {
            def = &ops::BASIC_LSTM;
        }
        let results = outputs.iter().map(|&output| self.type_of(output)).collect::<Result<Vec<_>>>()?;
        for (name, index) in
            ops::LSTM_INTERMEDIATES.into_iter().zip(table.vector::<i32>(operator::INTERMEDIATES)?)
        {
            attrs.set(name, self.type_of(index)?);
        }
        if let (Some(_), Some(&ty)) = (def.attr("qtype"), results.first()) {
            attrs.set("qtype", ty);
        }
        if def == &ops::CUSTOM {
            attrs = self.custom_attrs(table, code)?;
        }

        let mut operands = self.operands(def, table)?;
        let passed = if def == &ops::IF && !operands.is_empty() { operands.split_off(1) } else { Vec::new() };
        let op = self.append(def, &operands, &results, attrs, location);
        for &(slot, derived) in builtin.derived {
            if let Derived::Region(_) = derived {
                self.add_calling_region(op, self.file.function(options.get(slot)?)?, &passed);
            }
        }
        while self.module.regions(op).len() < def.regions.unwrap_or(0) {
            let empty = self.module.new_region();
            self.module.attach_region(op, empty);
        }
        Ok(op)
    }

    fn operands(&mut self, def: &OpDef, table: Table) -> Result<Vec<Value>> {
        let mut inputs = table.vector::<i32>(operator::INPUTS)?;
        // Old files leave optional operands off the end.
        let required = def.operands.iter().filter(|port| port.arity == Arity::One).count();
        inputs.resize(inputs.len().max(required), NO_TENSOR);
        let may_be_weights = def.quant != QuantRule::SameScale;
        let mut operands =
            inputs.iter().map(|&input| self.operand(input, may_be_weights)).collect::<Result<Vec<_>>>()?;
        if def == &ops::RESHAPE && !self.is_list_of_sizes(operands[1]) {
            operands[1] = self.shape_from_options(table)?;
        }
        Ok(operands)
    }

    /// The declared shape of a computed tensor says nothing, as the runtime replaces it.
    fn is_list_of_sizes(&self, value: Value) -> bool {
        let ty = self.module.ty(value);
        let is_computed = self.module.defining_op(value).is_some() && self.module.constant(value).is_none();
        ty.dtype() == Some(DType::I32) && (is_computed || ty.rank().is_none_or(|rank| rank == 1))
    }

    /// Without a list of sizes as its second operand, a reshape goes by its options, where `[0]` is a scalar.
    fn shape_from_options(&mut self, table: Table) -> Result<Value> {
        let options = table.table(operator::BUILTIN_OPTIONS)?.unwrap_or(Table::EMPTY);
        let sizes = options.vector::<i32>(reshape_options::NEW_SHAPE)?;
        let sizes = Tensor::vector(if sizes == [0] { Vec::new() } else { sizes });
        let ty = Type::static_tensor(DType::I32, sizes.shape());
        let op = self.append(&ops::PSEUDO_CONST, &[], &[ty], attrs!["value" => sizes], Location::UNKNOWN);
        Ok(self.module.result(op))
    }

    fn custom_attrs(&self, table: Table, code: Table) -> Result<Attrs> {
        let slots = [
            operator::CUSTOM_OPTIONS,
            operator::LARGE_CUSTOM_OPTIONS_OFFSET,
            operator::LARGE_CUSTOM_OPTIONS_SIZE,
        ];
        let options = ops::custom_options(&self.file.bytes(table, slots)?);
        let attrs =
            attrs!["custom_code" => code.text(operator_code::CUSTOM_CODE)?, "custom_option" => options];
        Ok(match code.get_or(operator_code::VERSION, 1)? {
            1 => attrs,
            version => attrs.with(CUSTOM_VERSION, version),
        })
    }

    fn attrs(&self, def: &OpDef, builtin: &Builtin, options: Table) -> Result<Attrs> {
        let mut attrs = Attrs::new();
        for (spec, slot) in def.attrs.iter().filter_map(|spec| Some((spec, spec.field?))) {
            let default = builtin.ones.contains(&slot).into();
            let value = self.option(spec, builtin.wire(spec), options, slot, default)?;
            if !is_unset_extension(spec, &value) {
                attrs.set(spec.name, value);
            }
        }
        Ok(attrs)
    }

    fn option(&self, spec: &AttrSpec, wire: Wire, options: Table, slot: u16, default: u8) -> Result<Attr> {
        let function = |index| self.file.function(index);
        Ok(match wire {
            Wire::Bool => (options.get_or(slot, default)? != 0).into(),
            Wire::Int => options.get_or(slot, i32::from(default))?.into(),
            Wire::Long => options.get::<i64>(slot)?.into(),
            Wire::Float => options.get::<f32>(slot)?.into(),
            Wire::Case(cases) => {
                let number = options.get::<u8>(slot)?;
                let newer = || error!("case {number} of `{}` is newer than this litesmith", spec.name);
                spec.case(cases.get(usize::from(number)).ok_or_else(newer)?)
            }
            Wire::ElementType => element_type(options.get(slot)?)?.into(),
            Wire::Text => Attr::Str(Bytes::copy_from_slice(options.bytes(slot)?)),
            Wire::Function if spec.kind == AttrKind::SymbolName => function(options.get(slot)?)?.into(),
            Wire::Function => Attr::symbol(function(options.get(slot)?)?),
            Wire::Functions => {
                let names =
                    options.vector::<i32>(slot)?.into_iter().map(|index| function(index).map(Attr::symbol));
                Attr::array(names.collect::<Result<Vec<_>>>()?)
            }
            Wire::Floats => Attr::array(options.vector::<f32>(slot)?),
            Wire::Ints(dtype) => {
                let bytes = options.raw_vector(slot, dtype.size())?;
                let list =
                    Tensor::from_blob(dtype, &[bytes.len() / dtype.size()], Blob::from_vec(bytes.to_vec()))?;
                Attr::array(list.to_i64s()?)
            }
        })
    }

    /// A region that hands its work to a function. [`type_regions`] completes it once all are read.
    fn add_calling_region(&mut self, op: Op, callee: &str, passed: &[Value]) {
        let block = self.module.add_body(op, &[]);
        let location = self.module.location(op).clone();
        let call =
            self.module.create(&func::CALL, passed, &[], attrs!["callee" => Attr::symbol(callee)], location);
        self.module.insert(call, Place::End(block));
    }
}

/// Gives the regions of loops and branches the arguments and results of the functions that they call.
pub fn type_regions(module: &mut Module) -> Result<()> {
    let symbols = module.symbols();
    for call in module.all_ops() {
        let Some(block) = module.block_of(call).filter(|_| module.is(call, &func::CALL)) else { continue };
        let (inputs, results) = module.function_type(symbols[module.op(call).symbol("callee")?]);
        if module.parent(call).is_some_and(|parent| module.is(parent, &ops::WHILE)) {
            let arguments: Vec<_> =
                inputs.iter().map(|&ty| module.add_argument(block, ty, Location::UNKNOWN)).collect();
            module.set_operands(call, &arguments);
        }
        let results: Vec<_> = results.iter().map(|&ty| module.add_result(call, ty)).collect();
        let end = module.create(&ops::YIELD, &results, &[], Attrs::new(), module.location(call).clone());
        module.insert(end, Place::End(block));
    }
    Ok(())
}

fn row_of(code: Table) -> Result<(&'static OpDef, &'static Builtin)> {
    let short = code.get::<i8>(operator_code::DEPRECATED_BUILTIN_CODE)?;
    let number = code.get::<i32>(operator_code::BUILTIN_CODE)?.max(short.into());
    let Some(&row) = ROWS.get(&number) else {
        bail!(
            "its builtin operator, number {number}, is not one that this litesmith knows; a newer release may"
        );
    };
    Ok(row)
}

/// As in the runtime, a table of another kind counts as none.
fn options_of<'a>(table: Table<'a>, def: &OpDef, builtin: &Builtin) -> Result<Table<'a>> {
    let (expected, type_slot, slot) = match builtin.options {
        Options::None => return Ok(Table::EMPTY),
        Options::First(expected) => (expected, operator::BUILTIN_OPTIONS_TYPE, operator::BUILTIN_OPTIONS),
        Options::Second(expected) => (expected, operator::BUILTIN_OPTIONS2_TYPE, operator::BUILTIN_OPTIONS2),
    };
    let options = if table.get::<u8>(type_slot)? == expected { table.table(slot)? } else { None };
    let options = options.unwrap_or(Table::EMPTY);
    let known =
        def.attrs.iter().filter_map(|spec| spec.field).chain(builtin.derived.iter().map(|&(slot, _)| slot));
    ensure!(
        options.last_slot() <= known.max(),
        "{} has an option that is newer than this litesmith",
        def.name
    );
    Ok(options)
}

fn location_of(names: &[String]) -> Location {
    match names {
        [] => Location::UNKNOWN,
        [name] if name.is_empty() => Location::UNKNOWN,
        [name] => Location::name(name),
        _ => Location::new(LocationKind::Fused {
            metadata: None,
            parts: names.iter().map(|name| Location::name(name)).collect(),
        }),
    }
}

/// Upstream's ops lack these attributes, so they appear only where they say something.
fn is_unset_extension(spec: &AttrSpec, value: &Attr) -> bool {
    match spec.name {
        "pot_scale_int16" => value.as_bool() == Some(true),
        "quantized_bias_type" => value.as_type() == Some(DType::F32.into()),
        "quant_spec" => value.as_str() == Some(""),
        _ => false,
    }
}
