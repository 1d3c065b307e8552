//! Samples on their way from Python to the library.

use std::io::Write;
use std::path::PathBuf;

use litesmith::{ArraysWriter, Calibration};
use pyo3::prelude::*;

use crate::Error;

/// Paths, or arrays that `numpy.save` writes into it as into a file.
#[pyclass]
pub struct Samples {
    paths: Vec<PathBuf>,
    arrays: Option<ArraysWriter>,
}

#[pymethods]
impl Samples {
    #[staticmethod]
    fn of_paths(paths: Vec<PathBuf>) -> Self {
        Self { paths, arrays: None }
    }

    #[staticmethod]
    fn of_arrays(is_sequence: bool) -> Self {
        Self { paths: Vec::new(), arrays: Some(ArraysWriter::new(is_sequence)) }
    }

    fn start_group(&mut self, signature: Option<String>) -> PyResult<()> {
        self.writer().map(|writer| writer.start_group(signature))
    }

    fn start_array(&mut self, name: String) -> PyResult<()> {
        self.writer().map(|writer| writer.start_array(name))
    }

    fn write(&mut self, data: &[u8]) -> PyResult<usize> {
        self.writer()?.write_all(data)?;
        Ok(data.len())
    }
}

impl Samples {
    fn writer(&mut self) -> PyResult<&mut ArraysWriter> {
        self.arrays.as_mut().ok_or_else(|| Error::new_err("error: these samples take no arrays"))
    }

    pub fn move_into(&mut self, calibration: &mut Calibration) -> PyResult<()> {
        calibration.data = std::mem::take(&mut self.paths);
        calibration.arrays = self.arrays.take().map(ArraysWriter::finish).transpose()?.unwrap_or_default();
        Ok(())
    }
}
