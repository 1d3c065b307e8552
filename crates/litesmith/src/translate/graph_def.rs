//! Between GraphDefs and MLIR, with the flags of `tf-mlir-translate`.

use litesmith_ir::{Attr, Attrs, DYNAMIC, Module, Result, Type, TypeKind, ensure, error};
use litesmith_tensor::{DType, Tensor};
use litesmith_tf::export::{self, ExportOptions};
use litesmith_tf::graph_def::{self, Feed, ImportOptions};
use litesmith_tf::import::values::element_type;
use litesmith_tf::proto::data_type;
use litesmith_tf::proto::graph_to_text;

use super::flags::{Flags, switch, valued};
use super::{Job, Translation};
use crate::registry::REGISTRY;

pub static EXPORT: Translation = Translation {
    flag: switch("mlir-to-graphdef", "Print `main` as a GraphDef, with the other functions as its library"),
    options: &[
        switch("tf-export-entry-func-to-flib", "Put `main` in the library too"),
        switch("tf-export-original-func-name", "Name functions by their `tf._original_func_name`"),
    ],
    run: |job| {
        let options = ExportOptions {
            main_in_library: job.flags.has("tf-export-entry-func-to-flib"),
            original_names: job.flags.has("tf-export-original-func-name"),
        };
        job.write_text(&graph_to_text(&export::encode(&export::function_graph(
            &job.parse()?,
            &options,
            &REGISTRY,
        )?)?))
    },
};

pub static IMPORT: Translation = Translation {
    flag: switch("graphdef-to-mlir", "Print a GraphDef, binary or text, as a tf_executor graph"),
    options: &[
        valued("tf-input-arrays", "NAMES", "Make these tensors the arguments"),
        valued("tf-input-data-types", "TYPES", "Their types, as in DT_FLOAT,DT_RESOURCE(2,3:DT_INT32)"),
        valued("tf-input-shapes", "SHAPES", "Their shapes, as in 1,?,3:*; scalars unless given"),
        valued("tf-output-arrays", "NAMES", "Make these tensors the results"),
        valued("tf-control-output-arrays", "NAMES", "Run these nodes too"),
        switch("tf-prune-unused-nodes", "Drop the nodes that the outputs do not wait for"),
        switch("tf-graph-as-function", "Take the _Arg and _Retval nodes as arguments and results"),
        switch("tf-upgrade-legacy", "Name resources after their nodes"),
        switch("tf-set-original-tf-func-name-on-import", "Record each function's name in the file"),
        switch("tf-enable-soft-placement-on-import", "Set allow_soft_placement, with --tf-graph-as-function"),
        valued("tf-xla-compile-device-type", "DEVICE", "Set _xla_compile_device_type"),
        switch(
            "tf-enable-shape-inference-on-import",
            "Accepted for scripts: `opt -infer-shapes` infers them",
        ),
        switch(
            "tf-enable-unconditionally-use-set-output-shapes-on-import",
            "Accepted for scripts: they are used for unknown ops",
        ),
        switch("tf-convert-legacy-fed-inputs", "Accepted for scripts: any node can be an input"),
        switch("print-after-all", "Accepted for scripts: no pass runs"),
    ],
    run: |job| job.print(&import(job)?),
};

pub static IMPORT_SPLATTED: Translation = Translation {
    flag: switch(
        "graphdef-to-splatted-mlir",
        "The same, with zeros for all constants, to share a graph without its weights",
    ),
    options: &[],
    run: |job| job.print(&without_weights(import(job)?)?),
};

fn import(job: &Job) -> Result<Module> {
    let (flags, mut attrs) = (job.flags, Attrs::new());
    if flags.has("tf-graph-as-function") {
        attrs.set("allow_soft_placement", flags.has("tf-enable-soft-placement-on-import"));
    }
    if flags.has("tf-xla-compile-device-type") {
        attrs.set("_xla_compile_device_type", flags.text("tf-xla-compile-device-type"));
    }
    let options = ImportOptions {
        feeds: feeds(flags)?,
        outputs: flags.list("tf-output-arrays"),
        control_outputs: flags.list("tf-control-output-arrays"),
        prune: flags.has("tf-prune-unused-nodes"),
        as_function: flags.has("tf-graph-as-function"),
        name_resources: flags.has("tf-upgrade-legacy"),
        original_names: flags.has("tf-set-original-tf-func-name-on-import"),
        attrs,
    };
    graph_def::import(job.name(), &job.input, &options, &REGISTRY)
}

fn feeds(flags: &Flags) -> Result<Vec<Feed>> {
    let (names, mut depth) = (flags.list("tf-input-arrays"), 0);
    let outside_brackets = |letter| {
        depth += i32::from(letter == '(') - i32::from(letter == ')');
        letter == ',' && depth == 0
    };
    let types: Vec<_> = flags.text("tf-input-data-types").split(outside_brackets).collect();
    let shapes: Vec<_> = flags.text("tf-input-shapes").split(':').collect();
    for (what, list) in [("types", &types), ("shapes", &shapes)] {
        ensure!(
            list == &[""] || list.len() == names.len(),
            "there are {} inputs, but {} {what}",
            names.len(),
            list.len()
        );
    }
    let feed = |(index, name): (usize, String)| {
        let element =
            types.get(index).filter(|text| !text.is_empty()).map(|text| element(text)).transpose()?;
        Ok(Feed { name, element, shape: shape(shapes.get(index).unwrap_or(&""))? })
    };
    names.into_iter().enumerate().map(feed).collect()
}

/// `DT_FLOAT`, or with what it holds, `DT_RESOURCE(2,3:DT_FLOAT)`.
fn element(text: &str) -> Result<Type> {
    let plain = |name: &str| {
        element_type(data_type(name.trim()).ok_or_else(|| error!("`{name}` is not a type such as DT_FLOAT"))?)
    };
    let Some((outer, held)) = text.strip_suffix(')').and_then(|text| text.split_once('(')) else {
        return plain(text);
    };
    let (sizes, inner) = held.split_once(':').unwrap_or(("", held));
    let TypeKind::Dialect { name, .. } = plain(outer)?.kind() else {
        return Err(error!("`{outer}` holds no other tensor"));
    };
    Ok(Type::dialect(name, vec![Type::shaped(plain(inner)?, shape(sizes)?)]))
}

fn shape(text: &str) -> Result<Option<Vec<i64>>> {
    let size = |word: &str| match word.trim() {
        "?" => Ok(DYNAMIC),
        number => number
            .parse()
            .ok()
            .filter(|&size| size >= DYNAMIC)
            .ok_or_else(|| error!("`{number}` is not a size")),
    };
    (text != "*").then(|| text.split_terminator(',').map(size).collect()).transpose()
}

fn without_weights(mut module: Module) -> Result<Module> {
    for op in module.all_ops() {
        let Some((result, data)) =
            module.results(op).first().and_then(|&result| Some((result, module.constant(result)?)))
        else {
            continue;
        };
        let zero = match data.dtype() {
            DType::Str => Tensor::from_strings(&[], vec![Default::default()])?,
            dtype => Tensor::full(dtype, &[], 0.0)?,
        };
        module.set_attr(op, "value", Attr::elements(module.ty(result), zero.splat_to(data.shape())?));
    }
    Ok(module)
}
