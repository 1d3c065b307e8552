//! SavedModels and GraphDefs.

use std::mem::take;
use std::path::{Path, PathBuf};

use litesmith_ir::passes::MERGE_SIGNATURES;
use litesmith_ir::{Dialect, Error, Module, Pipeline, Registry, Result, ensure, error};
use litesmith_lower::frontend::{Destination, Evaluation, Frontend, Input, Lowering, Part};
use litesmith_lower::tf::{self as lower, PREPARE_COMPOSITES, PrepareComposites};
use litesmith_serving::{TO_CPU, WIDEN_BF16, is_for_tpu};
use litesmith_tf::graph_def;
use litesmith_tf::passes::{self, ARRAYS_TO_LISTS, EXPAND_FORMULAS};
use litesmith_tf::saved_model::{self, ReadOptions};

use super::confined;

pub(super) struct TensorFlow;

impl Frontend for TensorFlow {
    fn description(&self) -> &'static str {
        "a SavedModel folder, a GraphDef"
    }

    fn dialects(&self) -> Vec<&'static Dialect> {
        [litesmith_tf::DIALECTS, litesmith_serving::DIALECTS].concat()
    }

    fn recognizes(&self, input: &Input) -> bool {
        match saved_model_folder(input.path) {
            Some(folder) => folder.join(saved_model::FILE_NAME).exists(),
            None => input.bytes.as_deref().is_some_and(graph_def::is_graph_def),
        }
    }

    fn explain_mismatch(&self, input: &Input, registry: &Registry) -> Option<Error> {
        saved_model::read(saved_model_folder(input.path)?, &ReadOptions::default(), registry).err()
    }

    fn read(&self, input: &Input, part: &mut Part, registry: &Registry) -> Result<Module> {
        let Some(folder) = saved_model_folder(input.path) else { return read_graph(input, part, registry) };
        confined::check(folder)?;
        let options = ReadOptions { tags: take(&mut part.tags), signatures: take(&mut part.signatures) };
        saved_model::read(folder, &options, registry)
    }

    fn companions(&self, path: &Path) -> Vec<PathBuf> {
        let Some(folder) = saved_model_folder(path) else { return Vec::new() };
        let files = confined::model_files(folder).filter(|entry| !entry.file_type().is_dir());
        files.map(|entry| entry.into_path()).chain([folder.to_owned()]).collect()
    }

    fn lowering(&self, module: &Module, destination: Destination) -> Option<Lowering> {
        if !module.has_dialect("tf") {
            return None;
        }
        let (allows_custom_ops, is_for_tpu) = (destination.allows_custom_ops, is_for_tpu(module));
        let unwrapping =
            if is_for_tpu { Pipeline::of(&[&TO_CPU, &MERGE_SIGNATURES]) } else { Pipeline::default() };
        let mut flattening = Pipeline::default();
        flattening.push(PREPARE_COMPOSITES.with(PrepareComposites { allows_custom_ops, strict: true }));
        flattening.extend(passes::freezing().steps);
        flattening.extend(is_for_tpu.then(|| WIDEN_BF16.step()));
        flattening.extend(passes::flattening().steps);
        Some(Lowering {
            sizing: Pipeline::default(),
            unwrapping,
            flattening,
            to_tfl: lower::lowering(allows_custom_ops),
            widens_early: true,
        })
    }

    fn evaluation(&self, module: &Module) -> Evaluation {
        if !module.has_dialect("tf") {
            return Evaluation::default();
        }
        let is_for_tpu = is_for_tpu(module);
        let mut freezing = Pipeline::default();
        freezing.extend(is_for_tpu.then(|| TO_CPU.step()));
        freezing.extend(passes::freezing().steps);
        freezing.extend(is_for_tpu.then(|| WIDEN_BF16.step()));
        let unwrapping = Pipeline::of(&[&ARRAYS_TO_LISTS, &EXPAND_FORMULAS]);
        Evaluation { freezing, must_freeze: is_for_tpu, unwrapping, finishing: lower::for_evaluation(module) }
    }
}

/// A SavedModel may be named by its folder or by its `saved_model.pb`.
pub(crate) fn saved_model_folder(path: &Path) -> Option<&Path> {
    match path.file_name() {
        _ if path.is_dir() => Some(path),
        Some(name) if name == saved_model::FILE_NAME => {
            Some(path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new(".")))
        }
        _ => None,
    }
}

fn read_graph(input: &Input, part: &mut Part, registry: &Registry) -> Result<Module> {
    let (name, file) = (input.path.display().to_string(), input.file()?);
    ensure!(part.signatures.is_empty(), "a GraphDef has no signatures");
    if part.needs_outputs && part.outputs.is_empty() {
        let likely = graph_def::likely_outputs(&name, file, registry)?;
        let help = match &likely[..] {
            [] => "name them with `--outputs`".into(),
            _ => format!("name them; these look likely: `--outputs {}`", likely.join(",")),
        };
        return Err(error!("a GraphDef does not say which nodes are its outputs").help(help));
    }
    graph_def::read(&name, file, &take(&mut part.inputs), &take(&mut part.outputs), registry)
}
