//! `litesmith translate`: between MLIR and the files of runtimes, with no pass in between.

mod flags;
mod flatbuffer;
mod graph_def;

use std::ffi::OsStr;
use std::io::{Cursor, Seek, Write};
use std::path::Path;

use flags::{Flag, Flags, switch, valued};
use litesmith_ir::text::{self, ParseOptions, PrintOptions, Source};
use litesmith_ir::{Module, Result, error};
use litesmith_tensor::Blob;

use crate::inputs::Inputs;
use crate::opt::{self, words, write_to_stdout};
use crate::output::{self, Output};
use crate::registry::REGISTRY;

struct Translation {
    flag: Flag,
    options: &'static [Flag],
    run: fn(&Job) -> Result<()>,
}

static TRANSLATIONS: &[&Translation] = &[
    &flatbuffer::EXPORT,
    &flatbuffer::IMPORT,
    &graph_def::EXPORT,
    &graph_def::IMPORT,
    &graph_def::IMPORT_SPLATTED,
];

static COMMON: &[Flag] = &[
    valued("o", "FILE", "Write to this file, not to standard output"),
    switch("allow-unregistered-dialect", "Let the ops of unknown dialects through"),
    switch("mlir-print-op-generic", "Print no custom forms"),
    switch("mlir-print-debuginfo", "Print locations"),
    switch("mlir-print-local-scope", "Print locations in place, not as aliases"),
    switch("help", "Show this text"),
];

/// Runs the command on the arguments that follow `translate`.
pub fn run(arguments: &[impl AsRef<OsStr>]) -> crate::Result<()> {
    let own = TRANSLATIONS
        .iter()
        .flat_map(|translation| [&translation.flag].into_iter().chain(translation.options));
    let flags =
        Flags::parse(arguments, &own.chain(COMMON).collect::<Vec<_>>()).map_err(crate::Error::usage)?;
    if flags.has("help") {
        return Ok(write_to_stdout(help().as_bytes())?);
    }
    let chosen: Vec<_> = TRANSLATIONS.iter().filter(|translation| flags.has(translation.flag.name)).collect();
    let [translation] = chosen[..] else {
        let names: Vec<_> =
            TRANSLATIONS.iter().map(|translation| format!("--{}", translation.flag.name)).collect();
        return Err(crate::Error::usage(error!("`translate` needs exactly one of {}", names.join(", "))));
    };
    let path = flags.input.as_deref();
    Inputs::watch(path.as_slice(), [], |inputs| {
        let name = words::input_name(path);
        let input = opt::read(path).map_err(|cause| error!("cannot read `{name}`: {cause}"))?;
        Ok((translation.run)(&Job { flags: &flags, name, input, inputs })?)
    })
}

fn help() -> String {
    let line = |indent: &str, flag: &Flag| {
        format!("{:44} {}\n", format!("{indent}--{} {}", flag.name, flag.value), flag.about)
    };
    let mut text = String::from("Usage: litesmith translate TRANSLATION [OPTIONS] [FILE]\n\nTranslations:\n");
    for translation in TRANSLATIONS {
        text += &line("  ", &translation.flag);
        text.extend(translation.options.iter().map(|flag| line("      ", flag)));
    }
    text + "\nOptions:\n" + &COMMON.iter().map(|flag| line("  ", flag)).collect::<String>()
}

trait Sink: Write + Seek {}

impl<T: Write + Seek> Sink for T {}

struct Job<'a> {
    flags: &'a Flags,
    name: String,
    input: Blob,
    inputs: &'a Inputs,
}

impl Job<'_> {
    fn name(&self) -> &str {
        &self.name
    }

    fn parse(&self) -> Result<Module> {
        let text =
            std::str::from_utf8(&self.input).map_err(|_| error!("`{}` is not UTF-8 text", self.name()))?;
        let source = Source::new(self.name(), text);
        let options = ParseOptions {
            allow_unregistered_dialects: self.flags.has("allow-unregistered-dialect"),
            ..ParseOptions::default()
        };
        text::parse(source, &REGISTRY, options).map_err(|error| source.quote_all(error))
    }

    fn print(&self, module: &Module) -> Result<()> {
        let options = PrintOptions {
            generic: self.flags.has("mlir-print-op-generic"),
            locations: self.flags.has("mlir-print-debuginfo"),
            local_scope: self.flags.has("mlir-print-local-scope"),
            ..PrintOptions::default()
        };
        self.write_text(&(text::print(module, &REGISTRY, options)? + "\n"))
    }

    fn write_text(&self, text: &str) -> Result<()> {
        self.write(&|output| {
            output.write_all(text.as_bytes()).map_err(|cause| {
                output::failure(self.flags.output.as_deref().unwrap_or(Path::new("-")), cause)
            })
        })
    }

    fn write(&self, write: &dyn Fn(&mut dyn Sink) -> Result<()>) -> Result<()> {
        let Some(path) = &self.flags.output else {
            let mut bytes = Cursor::new(Vec::new());
            write(&mut bytes)?;
            self.inputs.confirm()?;
            return write_to_stdout(bytes.get_ref());
        };
        let mut output = Output::create(path, self.inputs)?;
        write(output.file())?;
        output.commit().map(drop)
    }
}
