//! `--emit c-array`: the written model again, as source code.

use std::io::{BufWriter, Write};
use std::path::Path;

use litesmith_devices::CArray;
use litesmith_ir::{Module, Result};
use litesmith_tensor::Blob;

use crate::output::{Output, failure};

/// The source file that is to become `output`, in place of the .tflite file `written`.
pub(super) fn embed<'a>(module: &Module, written: &Output<'a>, output: &Path) -> Result<Output<'a>> {
    let model = Blob::map(written.temporary_path()).map_err(|cause| failure(output, cause))?;
    let extension = output.extension().unwrap_or_default();
    let array = CArray {
        module,
        model: &model,
        name: &output.file_stem().unwrap_or_default().to_string_lossy(),
        is_header: ["h", "hpp"].iter().any(|own| extension.eq_ignore_ascii_case(own)),
    };
    let mut source = written.substitute()?;
    let mut text = BufWriter::new(source.file());
    array.write(&mut text).and_then(|()| text.flush()).map_err(|cause| failure(output, cause))?;
    drop(text);
    Ok(source)
}
