//! The flags of `litesmith compare`.

use std::path::PathBuf;

use litesmith::CompareOptions;

use crate::Outcome;
use crate::quantize::Reading;

#[derive(clap::Args)]
pub struct Compare {
    /// The model before conversion, in any format that `convert` reads
    source: PathBuf,
    /// A .tflite file, from any converter
    model: PathBuf,
    /// Samples of the inputs, as for `convert --calibration`
    #[arg(long, value_name = "DATA")]
    data: PathBuf,
    /// Print JSON, for programs
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    flags: CompareFlags,
}

#[derive(clap::Args)]
pub struct CompareFlags {
    #[command(flatten)]
    reading: Reading,
    /// The signature to compare, where the model has several
    #[arg(long, value_name = "NAME")]
    signature: Option<String>,
    /// Write the comparison as a web page too
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
}

impl From<CompareFlags> for CompareOptions {
    fn from(flags: CompareFlags) -> Self {
        let mut options = Self::default();
        options.samples = flags.reading.with_data(Vec::new());
        options.signature = flags.signature;
        options.report = flags.report;
        options
    }
}

impl Compare {
    pub fn run(self) -> litesmith::Result<Outcome> {
        let mut options = CompareOptions::from(self.flags);
        options.samples.data = vec![self.data];
        let comparison = litesmith::compare(&self.source, &self.model, &options)?;
        Ok(Outcome::of(&comparison, self.json))
    }
}
