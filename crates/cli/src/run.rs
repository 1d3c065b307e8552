//! The flags of `litesmith run`.

use std::path::PathBuf;

use litesmith::RunOptions;

use crate::Outcome;
use crate::quantize::Reading;

#[derive(clap::Args)]
pub struct Run {
    model: PathBuf,
    /// The inputs, by name or as arr_0, arr_1, ...
    #[arg(long, value_name = "IN.npz")]
    data: PathBuf,
    #[arg(short, long, value_name = "OUT.npz")]
    output: PathBuf,
    #[command(flatten)]
    flags: RunFlags,
}

#[derive(clap::Args)]
pub struct RunFlags {
    #[command(flatten)]
    reading: Reading,
    /// The signature to call, where the model has several
    #[arg(long, value_name = "NAME")]
    signature: Option<String>,
}

impl From<RunFlags> for RunOptions {
    fn from(flags: RunFlags) -> Self {
        let reading = flags.reading.with_data(Vec::new());
        let mut options = Self::default();
        options.signature = flags.signature;
        options.mean = reading.mean;
        options.std = reading.std;
        options.columns = reading.columns;
        options
    }
}

impl Run {
    pub fn run(self) -> litesmith::Result<Outcome> {
        litesmith::run(&self.model, &self.data, &self.output, &self.flags.into())?;
        Ok(Outcome::default())
    }
}
