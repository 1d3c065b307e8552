//! One subgraph as a function.

use litesmith_ir::flatbuffer::{Table, entry};
use litesmith_ir::{
    Attr, Attrs, Block, DYNAMIC, Error, Location, Module, Op, OpDef, Place, Result, Signature, Type, Value,
    attrs, error,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::File;
use crate::file::INITIAL_SHAPE;
use crate::file::schema::{operator, signature_def, sub_graph, tensor, tensor_map};

pub struct Graph<'a> {
    pub(super) file: &'a File<'a>,
    pub module: &'a mut Module,
    pub block: Block,
    pub tensors: Vec<Table<'a>>,
    /// What each tensor holds so far.
    pub values: FxHashMap<i32, Value>,
    /// Stands for every operand that is left out.
    pub none: Option<Value>,
}

impl<'a> Graph<'a> {
    /// Returns the value of each tensor that is in use.
    pub(super) fn read(
        file: &'a File<'a>,
        module: &'a mut Module,
        table: Table<'a>,
        name: &str,
        is_first: bool,
        signature: Option<Table>,
    ) -> Result<FxHashMap<i32, Value>> {
        let (function, block) = module.add_function(name, &[]);
        let tensors = table.tables(sub_graph::TENSORS)?;
        let mut graph = Self { file, module, block, tensors, values: FxHashMap::default(), none: None };
        let cut = |names: &[String], own| match names {
            [_, ..] if is_first => names.iter().map(|name| graph.find(name)).collect(),
            _ => table.vector::<i32>(own),
        };
        let (inputs, outputs) =
            (cut(&file.options.inputs, sub_graph::INPUTS)?, cut(&file.options.outputs, sub_graph::OUTPUTS)?);
        for &input in &inputs {
            let (ty, location) = (graph.type_of(input)?, Location::name(&graph.name_of(input)?));
            let argument = graph.module.add_argument(block, ty, location);
            graph.bind(input, argument)?;
        }
        let mut operators = table.tables(sub_graph::OPERATORS)?;
        if is_first && (file.options.prune || !file.options.inputs.is_empty()) {
            operators = needed(operators, &inputs, &outputs)?;
        }
        let given: FxHashSet<_> = inputs.iter().copied().collect();
        operators.into_iter().try_for_each(|operator| graph.operator(operator, &given))?;
        let results =
            outputs.iter().map(|&output| graph.value_of(output, false)).collect::<Result<Vec<_>>>()?;
        graph.module.finish_function(function, &results);
        if !is_first && signature.is_none() {
            graph.module.set_private(function);
            return Ok(graph.values);
        }
        graph.keep_initial_shapes(function, &inputs)?;
        graph.entry_point(function, signature, [&inputs, &outputs])?;
        Ok(graph.values)
    }

    pub fn tensor(&self, index: i32) -> Result<Table<'a>> {
        entry(&self.tensors, index, "tensor").copied()
    }

    pub fn name_of(&self, index: i32) -> Result<String> {
        self.tensor(index)?.text(tensor::NAME)
    }

    pub fn blame(&self, index: i32, error: Error) -> Error {
        error.context(format_args!("the tensor `{}`", self.name_of(index).unwrap_or_default().escape_debug()))
    }

    pub fn append(
        &mut self,
        def: &'static OpDef,
        operands: &[Value],
        results: &[Type],
        attrs: Attrs,
        location: Location,
    ) -> Op {
        let op = self.module.create(def, operands, results, attrs, location);
        self.module.insert(op, Place::End(self.block));
        op
    }

    fn find(&self, name: &str) -> Result<i32> {
        let names = self.tensors.iter().map(|table| table.text(tensor::NAME)).collect::<Result<Vec<_>>>()?;
        let unknown =
            || error!("there is no tensor `{name}`").suggest(name, names.iter().map(String::as_str));
        Ok(names.iter().position(|own| own == name).ok_or_else(unknown)? as i32)
    }

    fn keep_initial_shapes(&mut self, function: Op, inputs: &[i32]) -> Result<()> {
        let mut dictionaries = vec![Attrs::new(); inputs.len()];
        for (attrs, &input) in dictionaries.iter_mut().zip(inputs) {
            let table = self.tensor(input)?;
            let (shape, signature) =
                (table.vector::<i32>(tensor::SHAPE)?, table.vector::<i32>(tensor::SHAPE_SIGNATURE)?);
            if shape
                .iter()
                .zip(signature)
                .any(|(&size, declared)| i64::from(declared) == DYNAMIC && size != 1)
            {
                *attrs = attrs![INITIAL_SHAPE => Attr::array(shape.into_iter().map(i64::from))];
            }
        }
        if dictionaries.iter().any(|attrs| !attrs.is_empty()) {
            self.module.set_attr(function, "arg_attrs", Attr::array(dictionaries));
        }
        Ok(())
    }

    fn entry_point(&mut self, function: Op, table: Option<Table>, tensors: [&[i32]; 2]) -> Result<()> {
        let mut signature = Signature::of(self.module, function);
        signature.key = table.map(|table| table.text(signature_def::SIGNATURE_KEY)).transpose()?;
        let sides = [
            (&mut signature.inputs, signature_def::INPUTS),
            (&mut signature.outputs, signature_def::OUTPUTS),
        ];
        for ((endpoints, slot), tensors) in sides.into_iter().zip(tensors) {
            // One tensor may be several outputs, each under its own key.
            let mut keys: FxHashMap<i32, Vec<String>> = FxHashMap::default();
            for map in table.unwrap_or(Table::EMPTY).tables(slot)?.into_iter().rev() {
                let index = map.get(tensor_map::TENSOR_INDEX)?;
                self.tensor(index)?;
                keys.entry(index).or_default().push(map.text(tensor_map::NAME)?);
            }
            for (endpoint, index) in endpoints.iter_mut().zip(tensors) {
                endpoint.tensor = Some(self.name_of(*index)?);
                endpoint.key = keys.get_mut(index).and_then(Vec::pop);
            }
        }
        signature.write(self.module);
        Ok(())
    }
}

/// The operators between `inputs` and `outputs`, and those that are run only for their effect.
fn needed<'a>(operators: Vec<Table<'a>>, inputs: &[i32], outputs: &[i32]) -> Result<Vec<Table<'a>>> {
    let mut wanted: FxHashSet<i32> = outputs.iter().copied().collect();
    let mut kept = Vec::new();
    for table in operators.into_iter().rev() {
        let results = table.vector::<i32>(operator::OUTPUTS)?;
        if results.is_empty()
            || results.iter().any(|result| wanted.contains(result) && !inputs.contains(result))
        {
            wanted.extend(table.vector::<i32>(operator::INPUTS)?);
            kept.push(table);
        }
    }
    kept.reverse();
    Ok(kept)
}
