//! Reading a .tflite file. Constants stay slices of the file.

mod graph;
mod operator;
mod quantization;
mod shapes;
mod sparsity;
mod tensor;

use std::cell::RefCell;

use graph::Graph;
use litesmith_ir::flatbuffer::{Table, damaged, entry};
use litesmith_ir::{Attr, Attrs, Module, Result, Type, bail, ensure};
use litesmith_tensor::{Blob, Bytes, Tensor};
use rustc_hash::{FxHashMap, FxHashSet};

use super::schema::{self, buffer, metadata, model, signature_def, sub_graph};
use super::{
    ASSOCIATED_FILES, BUFFER_LOCATION, DESCRIPTION, METADATA, MIN_RUNTIME_VERSION, TensorLayout, archive,
    memory_plan, model_metadata,
};
use crate::builtin::Builtin;
use crate::quantfork;

/// These count tensors and operators, so they would be wrong for the file that we write.
const POSITIONAL_METADATA: [&str; 3] = [memory_plan::NAME, "model_control_dependencies", "debug_metadata"];

#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    /// The tensors to cut the first subgraph at, in place of its own inputs or outputs.
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
    /// Leaves out the operators that the outputs do not need.
    pub prune: bool,
    /// Gives constants as `tfl.external_const`, without their data.
    pub external_constants: bool,
    /// Keeps the shapes that the file declares, unless they make an invalid module.
    pub declared_shapes: bool,
}

pub fn is_tflite(bytes: &[u8]) -> bool {
    bytes.get(4..8) == Some(schema::IDENTIFIER.as_bytes())
}

pub fn read(blob: Blob, options: &ReadOptions) -> Result<Module> {
    read_with_layout(blob, options).map(|(module, _)| module)
}

/// The layout holds only until the module is changed.
pub fn read_with_layout(blob: Blob, options: &ReadOptions) -> Result<(Module, TensorLayout)> {
    ensure!(is_tflite(&blob), "this is not a .tflite file: it lacks the mark `{}`", schema::IDENTIFIER);
    let root = Table::root(&blob)?;
    let version = root.get::<i32>(model::VERSION)?;
    ensure!(
        version == schema::VERSION,
        "the file has schema version {version}, but only {} exists",
        schema::VERSION
    );
    let subgraphs = root.tables(model::SUBGRAPHS)?;
    ensure!(!subgraphs.is_empty(), "the file has no subgraph");
    let mut signatures: FxHashMap<usize, Vec<Table>> = FxHashMap::default();
    for signature in root.tables(model::SIGNATURE_DEFS)? {
        let index = signature.get::<u32>(signature_def::SUBGRAPH_INDEX)?;
        entry(&subgraphs, index, "subgraph")?;
        signatures.entry(index as usize).or_default().push(signature);
    }
    let mut taken = FxHashSet::default();
    let name = |(index, graph): (usize, &Table)| {
        let own = graph.text(sub_graph::NAME)?;
        let fallback = if index == 0 { "main".into() } else { format!("fn_{index}") };
        Ok(unused_name(&mut taken, if own.is_empty() { fallback } else { own }))
    };
    let file = File {
        blob: &blob,
        root,
        options,
        buffers: root.tables(model::BUFFERS)?,
        decoded: RefCell::default(),
        codes: root.tables(model::OPERATOR_CODES)?,
        functions: subgraphs.iter().enumerate().map(name).collect::<Result<_>>()?,
    };

    let mut module = Module::new();
    let (planned, mut layout) = (file.memory_plan()?, TensorLayout::default());
    for (index, &table) in subgraphs.iter().enumerate() {
        let mut own = signatures.remove(&index).unwrap_or_default().into_iter();
        let values = Graph::read(&file, &mut module, table, &file.functions[index], index == 0, own.next())?;
        for (tensor, value) in values {
            let offset = planned.get(layout.count + tensor as usize).copied().flatten();
            layout
                .offsets
                .extend(offset.map(|offset| (quantfork::without_statistics(&module, value), offset)));
        }
        layout.count += table.tables(sub_graph::TENSORS)?.len();
        // Each further signature may name the tensors in its own way, so it gets a copy at first.
        for signature in own {
            let name = unused_name(&mut taken, file.functions[index].clone());
            Graph::read(&file, &mut module, table, &name, false, Some(signature))?;
        }
    }
    operator::type_regions(&mut module)?;
    if !options.declared_shapes || litesmith_ir::verify::module(&module).is_err() {
        shapes::recompute(&mut module);
    }
    mark_computed_states(&mut module);
    if module.functions().len() > subgraphs.len() {
        litesmith_ir::passes::merge_equal_signatures(&mut module);
    }
    let root = module.root();
    *module.attrs_mut(root) = file.attributes()?;
    if options.inputs.is_empty() && options.outputs.is_empty() {
        model_metadata::record_described_tensors(&mut module, &file.functions);
    }
    litesmith_ir::verify::module(&module)?;
    Ok((module, layout))
}

/// A state that an op computes starts afresh in each call. Folded to a constant, it would last.
fn mark_computed_states(module: &mut Module) {
    for op in module.all_ops() {
        let states = Builtin::states_of(module.def(op));
        let producers =
            states.iter().filter_map(|&index| module.defining_op(*module.operands(op).get(index)?));
        for producer in
            producers.filter(|&producer| module.def(producer).meaning.is_some()).collect::<Vec<_>>()
        {
            module.set_attr(producer, super::IS_VARIABLE, Attr::Unit);
        }
    }
}

fn unused_name(taken: &mut FxHashSet<String>, mut name: String) -> String {
    while !taken.insert(name.clone()) {
        name = format!("{name}_{}", taken.len());
    }
    name
}

struct File<'a> {
    blob: &'a Blob,
    root: Table<'a>,
    options: &'a ReadOptions,
    buffers: Vec<Table<'a>>,
    /// By their buffers and types, so that constants which share a buffer share their data.
    decoded: RefCell<FxHashMap<(u32, Type), Tensor>>,
    codes: Vec<Table<'a>>,
    /// The name of each subgraph's function.
    functions: Vec<String>,
}

impl File<'_> {
    /// The bytes in a table's field, or else at the offset and of the size in two others.
    fn bytes(&self, table: Table, [inline, offset, size]: [u16; 3]) -> Result<Blob> {
        let (offset, size) = (table.get::<u64>(offset)?, table.get::<u64>(size)?);
        let found = match table.bytes(inline)? {
            // Writers put 1 where they mean to fill an offset in.
            [] if offset > 1 => self.blob.slice(offset as usize, size as usize),
            [] => self.blob.slice(0, 0),
            bytes => self.blob.slice_of(bytes),
        };
        found.ok_or_else(damaged)
    }

    fn buffer(&self, index: u32) -> Result<Blob> {
        let table = if index == 0 { &Table::EMPTY } else { entry(&self.buffers, index, "buffer")? };
        self.bytes(*table, [buffer::DATA, buffer::OFFSET, buffer::SIZE])
    }

    fn function(&self, index: i32) -> Result<&str> {
        Ok(entry(&self.functions, index, "subgraph")?)
    }

    /// An entry for each tensor, or none at all.
    fn memory_plan(&self) -> Result<Vec<Option<u32>>> {
        for table in self.root.tables(model::METADATA)? {
            if table.text(metadata::NAME)? == memory_plan::NAME {
                return Ok(memory_plan::decode(&self.buffer(table.get(metadata::BUFFER)?)?));
            }
        }
        Ok(Vec::new())
    }

    fn attributes(&self) -> Result<Attrs> {
        let mut entries = Attrs::new();
        for table in self.root.tables(model::METADATA)? {
            let name = table.text(metadata::NAME)?;
            if name == "COMPRESSION_METADATA" {
                bail!(
                    "the weights are compressed for LiteRT for Microcontrollers; start from the file before that step"
                );
            }
            let is_rewritten = [MIN_RUNTIME_VERSION, BUFFER_LOCATION].contains(&name.as_str());
            if !is_rewritten && !POSITIONAL_METADATA.contains(&name.as_str()) {
                entries.set(
                    name,
                    Attr::Str(Bytes::copy_from_slice(&self.buffer(table.get(metadata::BUFFER)?)?)),
                );
            }
        }
        let mut attrs = Attrs::new().with("tfl.schema_version", schema::VERSION);
        attrs.set(DESCRIPTION, Attr::Str(Bytes::copy_from_slice(self.root.bytes(model::DESCRIPTION)?)));
        for (name, dictionary) in [(METADATA, entries), (ASSOCIATED_FILES, archive::read(self.blob)?)] {
            if !dictionary.is_empty() {
                attrs.set(name, dictionary);
            }
        }
        Ok(attrs)
    }
}
