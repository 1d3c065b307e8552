//! A scratch file for rounded matrices, so that they need not stay in memory until the model is written.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use litesmith_ir::{Error, Result, error};
use litesmith_tensor::Blob;
use rustc_hash::FxHashMap;

use crate::weights::{Format, Rounded, Stored, Weights};

pub(super) struct Spill {
    file: File,
    /// In the file's order. Each has its integers first, and then its scales.
    matrices: Vec<(String, Format, [usize; 2])>,
    input_factors: FxHashMap<String, Vec<f32>>,
}

fn failure(cause: std::io::Error) -> Error {
    error!("cannot write a scratch file beside the output: {cause}")
}

impl Spill {
    pub fn new(file: File) -> Self {
        Self { file, matrices: Vec::new(), input_factors: FxHashMap::default() }
    }

    pub fn push(&mut self, name: &str, rounded: &Rounded, input_factors: Option<Vec<f32>>) -> Result<()> {
        self.file.write_all(&rounded.integers).map_err(failure)?;
        self.file.write_all(&rounded.scales).map_err(failure)?;
        self.matrices.push((name.into(), rounded.format, rounded.shape));
        self.input_factors.extend(input_factors.map(|factors| (name.into(), factors)));
        Ok(())
    }

    pub fn has(&self, name: &str) -> bool {
        self.matrices.iter().any(|(own, ..)| own == name)
    }

    pub fn finish(self) -> Result<Weights> {
        let contents = Blob::map_file(&self.file, Path::new("")).map_err(failure)?;
        let (mut matrices, mut position) = (FxHashMap::default(), 0);
        for (name, format, shape) in self.matrices {
            let [integers, scales] = format.row_bytes(shape[1]).map(|bytes| {
                position += shape[0] * bytes;
                contents.slice(position - shape[0] * bytes, shape[0] * bytes).expect("it was written")
            });
            matrices.insert(name, Stored::Rounded(Rounded { format, shape, integers, scales }));
        }
        Ok(Weights { matrices, input_factors: self.input_factors })
    }
}
