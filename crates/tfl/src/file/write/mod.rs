//! Writing a module as a .tflite file: the small flatbuffer first, and then the weights, one by one.

mod buffers;
pub(super) mod builder;
mod graph;
mod options;
mod quantization;
mod sparsity;
mod tensor;

use std::borrow::Cow;
use std::io::{BufWriter, Seek, Write};

use buffers::{Buffers, failure};
use builder::{Builder, Field, Offset};
use graph::Graph;
use litesmith_ir::{Attr, Attrs, Block, Endpoint, Module, Result, Signature, Type, ensure, error};
use rustc_hash::FxHashMap;

use super::schema::{
    self, external_buffer, external_buffer_group, metadata, model, operator_code, signature_def, tensor_map,
};
use super::{
    ASSOCIATED_FILES, ArenaOffsets, BUFFER_LOCATION, DESCRIPTION, METADATA, MIN_RUNTIME_VERSION, archive,
    memory_plan,
};
use crate::builtin::{FIRST_RELEASE, Release};
use crate::ops;
use crate::passes::{needs_outlining, outline_all};

#[derive(Clone, Debug, Default)]
pub struct WriteOptions {
    /// Finds large buffers by their offset, as a file past 2 GB has to, whatever the size.
    pub buffer_offsets: bool,
    /// The oldest release whose kernels handle the model, which may be later than its op versions say.
    pub oldest_release: Release,
    /// A plan of a microcontroller's memory, made for the module exactly as it is. May be empty.
    pub arena_offsets: ArenaOffsets,
}

/// Writes to an empty `output`. The pass `tfl-runtime-verify` says whether LiteRT will run the result.
pub fn write(module: &Module, options: WriteOptions, output: &mut (impl Write + Seek)) -> Result<()> {
    let module = &with_regions_outlined(module);
    let (mut header, buffers) = Writer::new(module, options).model()?;
    let mut output = BufWriter::with_capacity(1 << 16, output);
    output.write_all(&header).map_err(failure)?;
    buffers.stream(&mut header, &mut output)?;
    if let Some(files) = dictionary(module, ASSOCIATED_FILES) {
        archive::append(files, &mut output).map_err(failure)?;
    }
    output.rewind().and_then(|()| output.write_all(&header)).and_then(|()| output.flush()).map_err(failure)
}

/// Only functions can be subgraphs. `convert` has seen to that already.
fn with_regions_outlined(module: &Module) -> Cow<'_, Module> {
    let mut module = Cow::Borrowed(module);
    if module.all_ops().into_iter().any(|op| needs_outlining(&module, op)) {
        [&ops::WHILE, &ops::IF].into_iter().for_each(|def| outline_all(module.to_mut(), def));
    }
    module
}

fn dictionary<'m>(module: &'m Module, name: &str) -> Option<&'m Attrs> {
    module.attrs(module.root()).get(name)?.as_dict()
}

/// One entry of the file's operator codes.
#[derive(PartialEq)]
struct Code {
    builtin: i32,
    custom: Option<String>,
    version: i32,
}

struct Writer<'m> {
    module: &'m Module,
    builder: Builder,
    buffers: Buffers,
    codes: Vec<Code>,
    release: Release,
    /// The name and the body of each subgraph's function.
    sources: Vec<(&'m str, Block)>,
    functions: FxHashMap<&'m str, usize>,
    external_groups: Vec<&'m [u8]>,
    external_buffers: Vec<Offset>,
    /// The table of parameters that all tensors of a quantized element type share.
    quantizations: FxHashMap<Type, Field>,
    arena_offsets: ArenaOffsets,
    /// The offset of each tensor that has been written.
    memory_plan: Vec<Option<u32>>,
}

impl<'m> Writer<'m> {
    fn new(module: &'m Module, options: WriteOptions) -> Self {
        Self {
            module,
            builder: Builder::default(),
            buffers: Buffers::new(options.buffer_offsets),
            codes: Vec::new(),
            release: options.oldest_release.max(FIRST_RELEASE),
            sources: Vec::new(),
            functions: FxHashMap::default(),
            external_groups: Vec::new(),
            external_buffers: Vec::new(),
            quantizations: FxHashMap::default(),
            arena_offsets: options.arena_offsets,
            memory_plan: Vec::new(),
        }
    }

    fn model(mut self) -> Result<(Vec<u8>, Buffers)> {
        let signatures = self.list_functions()?;
        let (mut subgraphs, mut signature_defs) = (Vec::new(), Vec::new());
        while let Some(&source) = self.sources.get(subgraphs.len()) {
            let signature = signatures.get(subgraphs.len());
            let graph = Graph::write(&mut self, source, signature)?;
            for (signature, key) in
                signature.into_iter().flat_map(|signature| signature.keys().map(move |key| (signature, key)))
            {
                let fields = [
                    (signature_def::INPUTS, self.tensor_maps(&signature.inputs, &graph.inputs)),
                    (signature_def::OUTPUTS, self.tensor_maps(&signature.outputs, &graph.outputs)),
                    (signature_def::SIGNATURE_KEY, self.builder.text(key)),
                    (signature_def::SUBGRAPH_INDEX, Field::index(subgraphs.len())),
                ];
                signature_defs.push(self.builder.table(&fields));
            }
            subgraphs.push(graph.table);
        }
        let description = self.module.attrs(self.module.root()).get(DESCRIPTION).and_then(Attr::as_bytes);
        let fields = [
            (model::VERSION, Field::Int(schema::VERSION)),
            (model::OPERATOR_CODES, self.operator_codes()),
            (model::SUBGRAPHS, self.builder.vector(&subgraphs)),
            (model::DESCRIPTION, self.builder.text(description.map_or(&b"litesmith"[..], |text| text))),
            (model::SIGNATURE_DEFS, self.builder.optional_vector(&signature_defs)),
            (model::EXTERNAL_BUFFER_GROUPS, self.external_groups()),
            (model::EXTERNAL_BUFFERS, self.builder.optional_vector(&self.external_buffers)),
            (model::METADATA, self.metadata()),
            (model::BUFFERS, self.buffers.tables(&mut self.builder)),
        ];
        let root = self.builder.table(&fields);
        Ok((self.builder.finish(root, schema::IDENTIFIER), self.buffers))
    }

    /// Gives each function a subgraph. The entry points, which it returns, come first.
    fn list_functions(&mut self) -> Result<Vec<Signature>> {
        let module = self.module;
        let mut signatures = Signature::all(module);
        // Of several entry points, callers reach only the first without a key.
        if signatures.len() > 1 {
            for signature in signatures.iter_mut().filter(|signature| signature.key.is_none()) {
                signature.key = module.symbol_name(signature.function).map(str::to_owned);
            }
        }
        ensure!(!signatures.is_empty(), "the module has no function to be the model's entry point");
        for function in signatures.iter().map(|signature| signature.function).chain(module.functions()) {
            let (Some(name), Some(block)) = (module.symbol_name(function), module.body(function)) else {
                continue;
            };
            self.functions.entry(name).or_insert_with(|| {
                self.sources.push((name, block));
                self.sources.len() - 1
            });
        }
        Ok(signatures)
    }

    fn function_index(&self, name: &str) -> Result<i32> {
        self.functions
            .get(name)
            .map(|&index| index as i32)
            .ok_or_else(|| error!("there is no function `{name}`"))
    }

    /// Each version of an op has its own entry, as delegates turn ops down by the version in theirs.
    fn code_index(&mut self, code: Code) -> usize {
        self.codes.iter().position(|own| *own == code).unwrap_or_else(|| {
            self.codes.push(code);
            self.codes.len() - 1
        })
    }

    fn operator_codes(&mut self) -> Field {
        let builder = &mut self.builder;
        let table = |code: &Code| {
            let short = code.builtin.min(schema::LAST_SHORT_CODE) as u8;
            let custom = code.custom.as_ref().map_or(Field::Absent, |name| builder.text(name));
            builder.table(&[
                (operator_code::DEPRECATED_BUILTIN_CODE, Field::Byte(short).unless(0)),
                (operator_code::CUSTOM_CODE, custom),
                (operator_code::VERSION, Field::Int(code.version).unless(1)),
                (operator_code::BUILTIN_CODE, Field::Int(code.builtin).unless(0)),
            ])
        };
        let tables: Vec<_> = self.codes.iter().map(table).collect();
        self.builder.vector(&tables)
    }

    fn tensor_maps(&mut self, endpoints: &[Endpoint], tensors: &[i32]) -> Field {
        let table = |(position, (endpoint, &tensor)): (usize, (&Endpoint, &i32))| {
            let name = self.builder.text(endpoint.name(position));
            self.builder
                .table(&[(tensor_map::NAME, name), (tensor_map::TENSOR_INDEX, Field::Int(tensor).unless(0))])
        };
        let tables: Vec<_> = endpoints.iter().zip(tensors).enumerate().map(table).collect();
        self.builder.vector(&tables)
    }

    fn metadata(&mut self) -> Field {
        // Tools update this entry in place, and expect room for it.
        let mut release = format!("{}.{}.0", self.release.0, self.release.1).into_bytes();
        release.resize(16, 0);
        let given = dictionary(self.module, METADATA).into_iter().flat_map(Attrs::iter);
        let given = given.filter_map(|(name, value)| Some((name, &value.as_bytes()?[..])));
        let mut entries = vec![(MIN_RUNTIME_VERSION, &release[..])];
        let rewritten = [MIN_RUNTIME_VERSION, BUFFER_LOCATION, memory_plan::NAME];
        entries.extend(given.filter(|(name, _)| !rewritten.contains(name)));
        let plan = (!self.arena_offsets.is_empty()).then(|| memory_plan::encode(&self.memory_plan));
        entries.extend(plan.as_deref().map(|plan| (memory_plan::NAME, plan)));
        let metadata_bytes: usize = entries.iter().map(|(_, bytes)| bytes.len()).sum();
        if self.buffers.choose_offsets(self.builder.len() + metadata_bytes) {
            entries.push((BUFFER_LOCATION, b"outside flatbuffers"));
        }
        let table = |(name, bytes)| {
            let (name, buffer) = (self.builder.text(name), self.buffers.add_metadata(bytes));
            self.builder.table(&[(metadata::NAME, name), (metadata::BUFFER, Field::index(buffer))])
        };
        let tables: Vec<_> = entries.into_iter().map(table).collect();
        self.builder.vector(&tables)
    }

    /// Adds the buffer that a `#tfl.external_buffer` describes, and returns its id.
    fn external_buffer(&mut self, fields: &'m Attrs) -> i32 {
        let text = |name| fields.get(name).and_then(Attr::as_bytes).map_or(&[][..], |bytes| bytes);
        let number = |name| Field::Long(fields.get(name).and_then(Attr::as_int).unwrap_or(0)).unless(0);
        let group =
            self.external_groups.iter().position(|&name| name == text("group_name")).unwrap_or_else(|| {
                self.external_groups.push(text("group_name"));
                self.external_groups.len() - 1
            });
        // The top bit keeps these ids apart from the indices of plain buffers.
        let id = i32::MIN | self.external_buffers.len() as i32;
        let fields = [
            (external_buffer::ID, Field::Int(id)),
            (external_buffer::GROUP, Field::index(group)),
            (external_buffer::OFFSET, number("offset")),
            (external_buffer::LENGTH, number("length")),
            (external_buffer::PACKING, self.builder.text(text("packing"))),
        ];
        self.external_buffers.push(self.builder.table(&fields));
        id
    }

    fn external_groups(&mut self) -> Field {
        let builder = &mut self.builder;
        let table = |name| {
            let name = builder.text(name);
            builder.table(&[(external_buffer_group::NAME, name)])
        };
        let tables: Vec<_> = self.external_groups.iter().map(table).collect();
        self.builder.optional_vector(&tables)
    }
}
