//! The flags of `litesmith run`.

use std::io::{self, Write};
use std::path::PathBuf;

use litesmith::{ChatOptions, RunOptions};

use crate::Outcome;
use crate::quantize::Reading;

#[derive(clap::Args)]
pub struct Run {
    /// Any model that `convert` reads or writes
    model: PathBuf,
    /// The inputs, as numpy.savez saves them, by name or in order; or any data that `convert --calibration` takes
    #[arg(long, value_name = "IN.npz", required_unless_present = "prompt")]
    data: Option<PathBuf>,
    /// Where to write the outputs
    #[arg(short, long, value_name = "OUT.npz", required_unless_present = "prompt")]
    output: Option<PathBuf>,
    /// Print the reply of a .litertlm model to this text
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, conflicts_with_all = ["data", "output", "signature"])]
    prompt: Option<String>,
    /// End the reply after this many tokens
    #[arg(long, value_name = "N", requires = "prompt", default_value_t = ChatOptions::default().max_tokens)]
    max_tokens: usize,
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
        if let Some((data, output)) = self.data.zip(self.output) {
            litesmith::run(&self.model, &data, &output, &self.flags.into())?;
            return Ok(Outcome::default());
        }
        let mut options = ChatOptions::default();
        options.max_tokens = self.max_tokens;
        let mut terminal = io::stdout();
        // A failure to print shows in the line that ends the reply.
        let show = |piece: &str| _ = terminal.write_all(piece.as_bytes()).and_then(|()| terminal.flush());
        litesmith::chat(&self.model, &self.prompt.unwrap_or_default(), &options, show)?;
        Ok(Outcome::text(String::new()))
    }
}
