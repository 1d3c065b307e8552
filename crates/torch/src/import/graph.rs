//! An op for each node of a graph.

use litesmith_ir::def::Effect;
use litesmith_ir::rewrite::{Naming, Rewriter};
use litesmith_ir::{
    Attr, Attrs, Block, Location, Module, Op, OpDef, Place, Result, Type, Value, attrs, bail, error,
};
use litesmith_tensor::{DType, Tensor};
use rustc_hash::FxHashMap;

use super::aliasing;
use super::names::Origin;
use super::tensors::{TensorId, Tensors, View};
use crate::dialect::{Operand, SOURCE, function_of, op_name, pure_op};
use crate::file::schema::{Argument, Graph, Node, SymInt, TensorMeta};

/// They check or note what the exporter assumed, and compute nothing.
const NOTES: &[&str] = &[
    "_assert_async",
    "_assert_tensor_metadata",
    "profiler._record_function_enter_new",
    "profiler._record_function_exit",
    "sym_constrain_range",
    "sym_constrain_range_for_size",
];
/// Their result is an element of a tensor, which may need all 64 bits. Any other integer is a size.
const ITEMS: &[&str] = &["_local_scalar_dense", "item"];

pub struct Importer<'m> {
    pub ir: Rewriter<'m>,
    pub tensors: Tensors,
}

/// The tensors and the numbers of one graph, by name.
pub struct Scope<'p> {
    pub graph: &'p Graph,
    names: FxHashMap<&'p str, TensorId>,
}

/// A tensor or a number that a node gives or that a graph takes.
pub struct Slot<'p> {
    pub name: Option<&'p str>,
    pub ty: Type,
}

/// The operands of an op in the making.
#[derive(Default)]
struct Operands {
    tensors: Vec<TensorId>,
    has_wide_number: bool,
}

pub fn meta<'p>(graph: &'p Graph, name: &str) -> Result<&'p TensorMeta> {
    graph
        .tensor_values
        .get(name)
        .ok_or_else(|| error!("the graph does not describe `{}`", name.escape_debug()))
}

impl<'p> Scope<'p> {
    pub fn new(graph: &'p Graph) -> Self {
        Self { graph, names: FxHashMap::default() }
    }

    pub fn bind(&mut self, name: &'p str, tensor: TensorId) {
        self.names.insert(name, tensor);
    }

    pub fn bind_all(&mut self, slots: &[Slot<'p>], tensors: &[TensorId]) -> Result<()> {
        if slots.len() != tensors.len() {
            bail!("it has {} values where {} are expected", tensors.len(), slots.len());
        }
        self.names.extend(slots.iter().zip(tensors).filter_map(|(slot, &tensor)| Some((slot.name?, tensor))));
        Ok(())
    }

    pub fn get(&self, name: &str) -> Result<TensorId> {
        self.names
            .get(name)
            .copied()
            .ok_or_else(|| error!("`{}` is used before it is computed", name.escape_debug()))
    }

    /// Integers get the type `integer`.
    pub fn slots(&self, arguments: &'p [Argument], integer: DType) -> Result<Vec<Slot<'p>>> {
        let tensor = |name: &'p str| Ok(Slot { name: Some(name), ty: meta(self.graph, name)?.ty()? });
        let number = |number: &'p Argument, dtype: DType| {
            let name = if let Argument::Name(name) = number { Some(name.as_str()) } else { None };
            Slot { name, ty: Type::tensor(dtype, &[]) }
        };
        let mut slots = Vec::new();
        for argument in arguments {
            match argument {
                Argument::Tensor(own) => slots.push(tensor(&own.name)?),
                Argument::Tensors(all) => {
                    slots.extend(all.iter().map(|own| tensor(&own.name)).collect::<Result<Vec<_>>>()?)
                }
                Argument::SymInt(own) => slots.push(number(own, integer)),
                Argument::SymFloat(own) => slots.push(number(own, DType::F64)),
                Argument::SymBool(own) => slots.push(number(own, DType::Bool)),
                Argument::Int(_) => slots.push(number(argument, integer)),
                Argument::None(_) => {}
                _ => bail!("it has a value that is neither a tensor nor a number"),
            }
        }
        Ok(slots)
    }
}

impl<'m> Importer<'m> {
    pub fn new(module: &'m mut Module, body: Block) -> Self {
        Self { ir: Rewriter::new(module, Place::End(body), Location::UNKNOWN), tensors: Tensors::default() }
    }

    pub fn read(&mut self, tensor: TensorId) -> Value {
        self.tensors.read(&mut self.ir, tensor)
    }

    pub fn write(&mut self, tensor: TensorId, value: Value) {
        self.tensors.write(&mut self.ir, tensor, value);
    }

    /// `value` as a tensor of another element type.
    pub fn convert(&mut self, value: Value, dtype: DType) -> Value {
        let ty = self.ir.ty(value).with_element(dtype);
        if ty == self.ir.ty(value) {
            return value;
        }
        let op =
            self.ir.add_op(pure_op("aten.to.dtype"), &[value], &[ty], attrs!["self" => Operand::Tensor(0)]);
        self.ir.result(op)
    }

    /// Each tensor and each number in `argument`.
    pub fn flatten(&mut self, scope: &Scope, argument: &Argument) -> Result<Vec<TensorId>> {
        let constant = match argument {
            Argument::None(_) => return Ok(Vec::new()),
            Argument::Tensor(tensor) => return Ok(vec![scope.get(&tensor.name)?]),
            Argument::Name(name) => return Ok(vec![scope.get(name)?]),
            Argument::Tensors(all) => return all.iter().map(|tensor| scope.get(&tensor.name)).collect(),
            Argument::List(all) => return self.flatten_all(scope, all),
            Argument::Ints(all) => {
                return self.flatten_all(scope, &Vec::from_iter(all.iter().copied().map(Argument::Int)));
            }
            Argument::SymInt(own)
            | Argument::SymFloat(own)
            | Argument::SymBool(own)
            | Argument::Optional(own) => {
                return self.flatten(scope, own);
            }
            &Argument::Int(value) => i32::try_from(value).map_or(Tensor::scalar(value), Tensor::scalar),
            &Argument::Float(value) => Tensor::scalar(f64::from(value)),
            &Argument::Bool(value) => Tensor::from_i64s(DType::Bool, &[], &[value.into()])?,
            _ => bail!("it has a value that is neither a tensor nor a number"),
        };
        let value = self.ir.make_constant(constant);
        Ok(vec![self.tensors.add(value)])
    }

    pub fn flatten_all<'a>(
        &mut self,
        scope: &Scope,
        arguments: impl IntoIterator<Item = &'a Argument>,
    ) -> Result<Vec<TensorId>> {
        let lists = arguments.into_iter().map(|argument| self.flatten(scope, argument));
        Ok(lists.collect::<Result<Vec<_>>>()?.concat())
    }

    /// What the program returns for `argument`, unless that is `None` or text. Numbers get the types that `torch.tensor` gives.
    pub fn output(&mut self, scope: &Scope, argument: &Argument) -> Result<Option<Value>> {
        if matches!(argument, Argument::String(_)) {
            return Ok(None);
        }
        let Some(&tensor) = self.flatten(scope, argument)?.first() else { return Ok(None) };
        let value = self.read(tensor);
        Ok(Some(match argument {
            Argument::Int(_) | Argument::SymInt(_) => self.convert(value, DType::I64),
            Argument::Float(_) | Argument::SymFloat(_) => self.convert(value, DType::F32),
            _ => value,
        }))
    }

    pub fn nodes(&mut self, scope: &mut Scope) -> Result<()> {
        for node in &scope.graph.nodes {
            let (name, origin) = (op_name(&node.target), Origin::of(node));
            let location = origin.location();
            self.ir.naming = Naming::At(location.clone());
            let imported = match function_of(&name).strip_prefix("higher_order.") {
                _ if NOTES.contains(&function_of(&name)) => Ok(()),
                Some(operator) => self.higher_order(scope, node, operator),
                None => self.call(scope, node, name.clone(), &origin),
            };
            imported.map_err(|error| error.context(format!("`{}` ({name})", origin.layer)).at(&location))?;
        }
        Ok(())
    }

    fn call<'p>(
        &mut self,
        scope: &mut Scope<'p>,
        node: &'p Node,
        mut name: String,
        origin: &Origin,
    ) -> Result<()> {
        let pure_form = aliasing::pure_form(function_of(&name)).filter(|_| name.starts_with("aten."));
        if let Some(pure) = &pure_form {
            name = name.replacen(function_of(&name), pure, 1);
        }
        let function = function_of(&name);
        let (mut operands, mut attrs, mut written) = (Operands::default(), Attrs::new(), None);
        for given in &node.inputs {
            if let ("out", Argument::Tensor(out)) = (given.name.as_str(), &given.arg) {
                written = Some(scope.get(&out.name)?);
            } else if let Some(attr) = self.attribute(scope, &given.arg, &mut operands)? {
                attrs.set(given.name.clone(), attr);
            }
        }
        let first = match node.inputs.first().map(|first| &first.arg) {
            Some(Argument::Tensor(tensor)) => Some((tensor.name.as_str(), meta(scope.graph, &tensor.name)?)),
            _ => None,
        };
        first.inspect(|(_, input)| settle_arguments(function, input, &mut attrs));
        origin.code.inspect(|&code| attrs.set(SOURCE, code));

        let is_wide = operands.has_wide_number || ITEMS.contains(&function);
        let slots = scope.slots(&node.outputs, if is_wide { DType::I64 } else { DType::I32 })?;
        let values: Vec<Value> = operands.tensors.iter().map(|&tensor| self.read(tensor)).collect();
        let types: Vec<Type> = slots.iter().map(|slot| slot.ty).collect();
        let def = if slots.is_empty() { OpDef::unregistered(&name) } else { pure_op(&name) };
        let op = self.ir.add_op(def, &values, &types, attrs);

        if pure_form.is_some() && !aliasing::is_always_view(function) {
            written = first.and(operands.tensors.first().copied());
        }
        if let (Some(tensor), [slot]) = (written, &slots[..]) {
            self.write(tensor, self.ir.result(op));
            return scope.bind_all(std::slice::from_ref(slot), &[tensor]);
        }
        let mut results = Vec::new();
        for (result, slot) in slots.iter().enumerate() {
            let own = slot.name.and_then(|name| scope.graph.tensor_values.get(name));
            let operand = match first.zip(own) {
                Some(((_, input), own)) => aliasing::is_view(function, node, input, own).then_some(0),
                None => aliasing::views_each_operand(function, node).then_some(result),
            };
            let value = self.ir.results(op)[result];
            results.push(
                match operand.and_then(|operand| Some((operand, *operands.tensors.get(operand)?))) {
                    Some((operand, parent)) => {
                        self.tensors.add_view(value, View { parent, op, operand, result })
                    }
                    None => self.tensors.add(value),
                },
            );
        }
        if let (Some(_), Some((reshaped, _)), &[view]) = (pure_form, first, &results[..]) {
            scope.bind(reshaped, view);
        }
        scope.bind_all(&slots, &results)
    }

    /// `None` for an argument that says nothing.
    fn attribute(
        &mut self,
        scope: &Scope,
        argument: &Argument,
        operands: &mut Operands,
    ) -> Result<Option<Attr>> {
        let mut tensor = |name: &str| {
            operands.tensors.push(scope.get(name)?);
            Result::<Attr>::Ok(Operand::Tensor(operands.tensors.len() - 1).into())
        };
        Ok(Some(match argument {
            Argument::None(_) | Argument::Placement(_) => return Ok(None),
            Argument::SymInt(own)
            | Argument::SymFloat(own)
            | Argument::SymBool(own)
            | Argument::Optional(own) => {
                return self.attribute(scope, own, operands);
            }
            Argument::Tensor(own) => tensor(&own.name)?,
            Argument::Tensors(all) => {
                Attr::array(all.iter().map(|own| tensor(&own.name)).collect::<Result<Vec<_>>>()?)
            }
            Argument::Name(name) => {
                let number = scope.get(name)?;
                let value = self.read(number);
                operands.has_wide_number |= self.ir.ty(value).dtype() == Some(DType::I64);
                operands.tensors.push(number);
                Operand::Number(operands.tensors.len() - 1).into()
            }
            Argument::List(all) => {
                let items =
                    all.iter().map(|item| Ok(self.attribute(scope, item, operands)?.unwrap_or(Attr::Unit)));
                Attr::array(items.collect::<Result<Vec<_>>>()?)
            }
            &Argument::Int(value) => {
                operands.has_wide_number |= i32::try_from(value).is_err();
                value.into()
            }
            &Argument::Float(value) => f64::from(value).into(),
            &Argument::Bool(value) => value.into(),
            Argument::String(text) => text.as_str().into(),
            Argument::ScalarType(own) => Type::from(own.dtype()?).into(),
            Argument::Ints(all) => Attr::array(all.iter().copied()),
            Argument::Floats(all) => Attr::array(all.iter().copied().map(f64::from)),
            Argument::Bools(all) => Attr::array(all.iter().copied()),
            Argument::Graph(_) | Argument::Other(_) => Attr::Unit,
        }))
    }
}

/// Spells out what an op takes from how its input was when the program was exported.
fn settle_arguments(function: &str, input: &TensorMeta, attrs: &mut Attrs) {
    match function {
        // A dynamic axis stays, even where it is later given the size 1.
        "squeeze" | "squeeze_copy" => {
            let rank = input.sizes.len() as i64;
            let asked =
                attrs.get("dim").and_then(|dim| dim.as_ints().or(dim.as_int().map(|axis| vec![axis])));
            let is_asked = |axis: i64| {
                asked.as_ref().is_none_or(|asked| asked.contains(&axis) || asked.contains(&(axis - rank)))
            };
            let dropped = (0..rank)
                .filter(|&axis| is_asked(axis) && matches!(input.sizes[axis as usize], SymInt::Int(1)));
            attrs.set("dim", Attr::array(dropped));
        }
        "as_strided" | "as_strided_copy" => {
            attrs
                .set("is_plainly_stored", input.is_contiguous() && input.storage_offset.example() == Some(0));
        }
        _ => {}
    }
}

/// A call into another library whose results nothing uses is there for what it writes, so it must be refused, not dropped.
pub fn keep_calls_with_unused_results(module: &mut Module) {
    let is_foreign =
        |name: &str| name.starts_with("torch.ops.") && !name.starts_with("torch.ops.quantized_decomposed.");
    let unused: Vec<Op> = module
        .all_ops()
        .into_iter()
        .filter(|&op| is_foreign(module.def(op).name) && module.is_dead(op))
        .collect();
    for op in unused {
        module.set_def(op, OpDef::unregistered_with(module.def(op).name, Effect::Writes));
    }
}
