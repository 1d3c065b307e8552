//! `litesmith opt`: runs passes by name on a module, as `mlir-opt` does.

mod arguments;
mod emit;
mod expectations;
mod help;
pub(crate) mod words;

use std::ffi::OsStr;
use std::io::{Read, Write};
use std::path::Path;
use std::time::Instant;

pub use arguments::Options;
use emit::Format;
use litesmith_ir::text::{self, ParseOptions, Source};
use litesmith_ir::{Error, Module, Registry, Result, Session, error};
use litesmith_lower::frontend::{Input, Part};
use litesmith_tensor::Blob;

use crate::inputs::Inputs;
use crate::registry::REGISTRY;
use crate::source;

/// Only TensorFlow's own tools know these. To any other, an op of theirs in another spelling is another
/// op, so where no pass runs they keep the spelling that they came in.
const RARE_DIALECTS: &[&str] = &["tf", "tf_device", "tf_executor", "tf_saved_model", "tf_type", "mhlo"];

pub fn registry() -> &'static Registry {
    &REGISTRY
}

pub fn has_rewrite(name: &str) -> bool {
    crate::names::rewrite(name).is_ok()
}

/// A name may come more than once.
pub fn rewrite_names() -> impl Iterator<Item = &'static str> {
    crate::names::rewrites().map(|rewrite| rewrite.name)
}

/// Runs the command on the arguments that follow `opt`.
pub fn run(arguments: &[impl AsRef<OsStr>]) -> crate::Result<()> {
    let options = Options::parse(arguments).map_err(crate::Error::usage)?;
    if options.help {
        return Ok(write_to_stdout(help::text().as_bytes())?);
    }
    Inputs::watch(options.input.as_deref().as_slice(), [], |inputs| Ok(run_watched(&options, inputs)?))
}

fn run_watched(options: &Options, inputs: &Inputs) -> Result<()> {
    let path = options.input.as_deref();
    let name = &words::input_name(path);
    let blame = |error: Error| error.context(format!("cannot read `{name}`"));
    let is_folder = path.is_some_and(Path::is_dir);
    let bytes = (!is_folder).then(|| read(path)).transpose().map_err(|cause| blame(error!("{cause}")))?;
    let is_empty = bytes.as_ref().is_some_and(|bytes| bytes.is_empty());
    let input = Input { path: path.unwrap_or(Path::new(name)), bytes };
    match if is_empty { source::Format::MlirText } else { source::Format::of(&input).map_err(blame)? } {
        source::Format::MlirText => {
            run_on_text(Source::new(name, &String::from_utf8_lossy(input.file()?)), options, inputs)
        }
        source::Format::Of(frontend) => run_on_model(
            frontend.read(&input, &mut Part::default(), &REGISTRY).map_err(blame)?,
            options,
            inputs,
        ),
    }
}

/// A file, a pipe, or with no path standard input.
pub(crate) fn read(path: Option<&Path>) -> std::io::Result<Blob> {
    let mut bytes = Vec::new();
    match path {
        Some(path) if path.is_file() => return Blob::map(path),
        Some(pipe) => std::fs::File::open(pipe)?.read_to_end(&mut bytes)?,
        None => std::io::stdin().read_to_end(&mut bytes)?,
    };
    Ok(Blob::from_vec(bytes))
}

fn run_on_model(module: Module, options: &Options, inputs: &Inputs) -> Result<()> {
    let mut session = options.session();
    let module = transform(module, options, &mut session)?;
    session.remarks.iter().for_each(tell);
    emit::write(&[module], options, inputs)
}

/// Every good piece is printed even if another fails, but a file is written only if none does.
fn run_on_text(source: Source, options: &Options, inputs: &Inputs) -> Result<()> {
    let pieces = if options.split_input_file { source.split() } else { vec![source] };
    let (mut modules, mut faults) = (Vec::new(), Vec::new());
    for piece in pieces {
        let mut session = options.session();
        let outcome = parse(piece, options).and_then(|module| transform(module, options, &mut session));
        let (mut reported, failed) = (Error { diagnostics: session.remarks }, outcome.is_err());
        match outcome {
            Ok(module) => modules.push(module),
            Err(error) => reported.diagnostics.extend(error.diagnostics),
        }
        if options.verify_diagnostics {
            faults.push(piece.quote_all(expectations::check(piece, reported.diagnostics)));
        } else if failed {
            faults.push(piece.quote_all(reported));
        } else {
            piece.quote_all(reported).diagnostics.iter().for_each(tell);
        }
    }
    let verdict = Error::collect(faults);
    if options.output.is_none() || verdict.is_ok() {
        emit::write(&modules, options, inputs).map_err(|error| source.quote_all(error))?;
    }
    verdict
}

fn parse(source: Source, options: &Options) -> Result<Module> {
    let module = text::parse(source, &REGISTRY, options.parse)?;
    let only_reprints = options.pipeline.steps.is_empty() && options.format() == Format::Mlir;
    match only_reprints && RARE_DIALECTS.iter().any(|name| source.text.contains(&format!("{name}."))) {
        true => text::parse(source, &REGISTRY, ParseOptions { verbatim: RARE_DIALECTS, ..options.parse }),
        false => Ok(module),
    }
}

fn transform(mut module: Module, options: &Options, session: &mut Session) -> Result<Module> {
    let (mut times, mut start) = (Vec::new(), Instant::now());
    options.transform(&mut module, session, &mut |name, module| {
        times.push((start.elapsed(), name.to_owned()));
        if options.print_after_all {
            let text =
                text::print(module, &REGISTRY, options.print).unwrap_or_else(|error| error.to_string());
            tell(format_args!("// -----// IR Dump After {name} //----- //\n{text}"));
        }
        start = Instant::now();
    })?;
    if options.timing {
        times.push((times.iter().map(|(time, _)| time).sum(), "total".into()));
        times.iter().for_each(|(time, name)| tell(format_args!("{:10.4} s  {name}", time.as_secs_f64())));
    }
    if options.explain {
        session.explanations(&module).iter().for_each(tell);
    }
    Ok(module)
}

pub(crate) fn write_to_stdout(bytes: &[u8]) -> Result<()> {
    let mut output = std::io::stdout().lock();
    let written = output.write_all(bytes).and_then(|()| output.flush());
    written.map_err(|cause| error!("cannot write to standard output: {cause}"))
}

/// Unlike `eprintln!`, it does not panic when nobody listens.
pub fn tell(message: impl std::fmt::Display) {
    let _ = writeln!(std::io::stderr(), "{message}");
}
