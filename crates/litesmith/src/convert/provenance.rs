//! What shows that a statistics file belongs to the model at hand, where its graph has changed since.

use std::path::Path;

use litesmith_ir::{Module, Result, error};
use litesmith_quant::{Provenance, Statistics};
use litesmith_tensor::Blob;

use crate::frontends::FRONTENDS;
use crate::pipeline;
use crate::plan::Plan;
use crate::quantize::{CALIBRATE, Context};

/// `source` was read from `model`.
pub(super) fn of(model: &Path, source: &Module, plan: &Plan) -> Result<Provenance> {
    let files = &plan.quantization.statistics;
    if files.is_empty() {
        return Ok(Provenance::default());
    }
    // Calibration reports a file that cannot be read.
    let has_version_1 =
        files.iter().any(|path| Blob::map(path).is_ok_and(|file| Statistics::is_version_1(&file)));
    let version_1_graph = has_version_1.then(|| version_1_graph(source.clone(), plan)).transpose()?;
    Ok(Provenance { checksum: Some(checksum(model)?), version_1_graph })
}

fn version_1_graph(mut module: Module, plan: &Plan) -> Result<Module> {
    litesmith_tfl::rebuild_as_in_version_1(&mut module);
    let mut pipeline = pipeline::build(&module, plan)?;
    let calibration = pipeline.steps.iter().position(|step| step.is(&CALIBRATE));
    pipeline.steps.truncate(calibration.unwrap_or(0));
    pipeline.run(&mut module, &mut Context::new(plan.session()))?;
    Ok(module)
}

/// Of the contents of the model's files, wherever they lie.
pub(super) fn checksum(model: &Path) -> Result<u32> {
    let companions = FRONTENDS.iter().flat_map(|frontend| frontend.companions(model));
    let mut files: Vec<_> = companions.chain([model.to_owned()]).filter(|path| path.is_file()).collect();
    files.sort();
    files.dedup();
    files.iter().try_fold(0, |sum, path| {
        let bytes = Blob::map(path).map_err(|cause| error!("cannot read `{}`: {cause}", path.display()))?;
        Ok(crc32c::crc32c_append(sum, &bytes))
    })
}
