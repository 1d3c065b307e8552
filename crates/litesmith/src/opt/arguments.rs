//! The arguments of `opt`. Every pass is one, and all take one dash or two, as in LLVM's tools.

use std::ffi::OsStr;
use std::path::PathBuf;

use litesmith_ir::text::{ParseOptions, PrintOptions};
use litesmith_ir::{Module, Result, Session, ensure, error};

use super::emit::Format;
use super::words::{self, Word};
use crate::names::{self, Invocation};
use crate::quantize::{Context, Pipeline, Step, nest};
use crate::registry::REGISTRY;

#[derive(Default)]
pub struct Options {
    /// `None` for standard input.
    pub(super) input: Option<PathBuf>,
    /// `None` for standard output.
    pub(super) output: Option<PathBuf>,
    emit: Option<Format>,
    invocations: Vec<Invocation>,
    pub(super) pipeline: Pipeline,
    pub parse: ParseOptions,
    pub print: PrintOptions,
    pub(super) split_input_file: bool,
    pub(super) verify_diagnostics: bool,
    pub(super) print_after_all: bool,
    pub(super) timing: bool,
    pub(super) explain: bool,
    pub(super) help: bool,
    skips_verification: bool,
    disabled: Vec<&'static str>,
}

pub(super) struct Flag {
    pub name: &'static str,
    pub about: &'static str,
    pub action: Action,
}

pub(super) enum Action {
    /// Takes `=true` or `=false`, or nothing.
    Switch(fn(&mut Options, bool)),
    /// Takes a value, which `--help` calls by this name.
    Value(&'static str, fn(&mut Options, &str) -> Result<()>),
    /// Takes the path of the output, which need not be UTF-8.
    Output,
}

const fn switch(name: &'static str, about: &'static str, set: fn(&mut Options, bool)) -> Flag {
    Flag { name, about, action: Action::Switch(set) }
}

const fn valued(
    name: &'static str,
    value: &'static str,
    about: &'static str,
    set: fn(&mut Options, &str) -> Result<()>,
) -> Flag {
    Flag { name, about, action: Action::Value(value, set) }
}

pub(super) static FLAGS: &[Flag] = &[
    Flag { name: "o", about: "Write to this file, not to standard output", action: Action::Output },
    valued(
        "emit",
        "FORMAT",
        "mlir, bytecode, tflite, graphdef, graphdef-text or saved-model; by default, by the extension",
        |options, name| {
            options.emit = Some(Format::named(name)?);
            Ok(())
        },
    ),
    switch("emit-bytecode", "The same as `--emit bytecode`", |options, on| {
        options.emit = on.then_some(Format::Bytecode)
    }),
    valued(
        "pass-pipeline",
        "PIPELINE",
        "Passes as in `builtin.module(cse,name{option=value})`",
        |options, text| names::parse(text).map(|invocations| options.invocations.extend(invocations)),
    ),
    switch("split-input-file", "Treat the pieces between `// -----` lines one by one", |options, on| {
        options.split_input_file = on
    }),
    switch(
        "verify-diagnostics",
        "Compare diagnostics with the `expected-error {{…}}` comments",
        |options, on| options.verify_diagnostics = on,
    ),
    switch("verify-each", "Verify the module after each pass (the default)", |options, on| {
        options.skips_verification = !on
    }),
    switch("allow-unregistered-dialect", "Let the ops of unknown dialects through", |options, on| {
        options.parse.allow_unregistered_dialects = on
    }),
    switch("explain", "Show which rewrites fired, and why others did not", |options, on| {
        options.explain = on
    }),
    valued("disable", "REWRITE", "Switch a rewrite off", |options, list| {
        options.disabled.extend(list.split(',').map(names::rewrite).collect::<Result<Vec<_>>>()?);
        Ok(())
    }),
    switch("mlir-print-op-generic", "Print no custom forms", |options, on| options.print.generic = on),
    switch("mlir-print-debuginfo", "Print locations", |options, on| options.print.locations = on),
    switch("mlir-print-local-scope", "Print locations in place, not as aliases", |options, on| {
        options.print.local_scope = on
    }),
    valued(
        "mlir-elide-elementsattrs-if-larger",
        "COUNT",
        "Leave out the data of larger constants",
        |options, count| {
            options.print.elide_above =
                Some(count.parse().map_err(|_| error!("`{count}` is not a number of elements"))?);
            Ok(())
        },
    ),
    switch("mlir-print-ir-after-all", "Show the module after each pass", |options, on| {
        options.print_after_all = on
    }),
    switch("mlir-timing", "Show the time of each pass", |options, on| options.timing = on),
    switch("mlir-disable-threading", "Accepted for scripts: passes always run one at a time", |_, _| {}),
    switch("help", "Show this text", |options, on| options.help = on),
];

impl Options {
    pub fn parse(arguments: &[impl AsRef<OsStr>]) -> Result<Self> {
        let (mut options, mut inputs) = (Self::default(), Vec::new());
        let mut rest = arguments.iter().map(AsRef::as_ref);
        while let Some(argument) = rest.next() {
            match Word::of(argument)? {
                Word::Input(path) => inputs.push(path),
                Word::Option { name, value } => options.option(name, value, &mut rest)?,
            }
        }
        options.input = words::only_input("opt", &inputs)?;
        ensure!(
            !options.split_input_file || options.format() == Format::Mlir,
            "`--split-input-file` can only emit mlir"
        );
        ensure!(
            options.format() != Format::SavedModel || options.output.is_some(),
            "a SavedModel is a folder: name it with `-o`"
        );
        for invocation in &options.invocations {
            options.pipeline.extend(invocation.steps()?);
        }
        options.pipeline = nest(options.pipeline);
        Ok(options)
    }

    pub(super) fn format(&self) -> Format {
        match (self.emit, self.output.as_deref().and_then(Format::of_path)) {
            (Some(Format::GraphDef), Some(Format::GraphDefText)) => Format::GraphDefText,
            (asked, named) => asked.or(named).unwrap_or(Format::Mlir),
        }
    }

    /// A fresh session for one module.
    pub fn session(&self) -> Session {
        let mut session = Session::new(&REGISTRY);
        session.verifies_each_pass = !self.skips_verification;
        if self.explain {
            session.explain();
        }
        self.disabled.iter().for_each(|name| session.disable(name));
        session
    }

    /// Runs the passes, and calls `after` when each is done. A search counts as one with the passes that it tries.
    pub fn transform(
        &self,
        module: &mut Module,
        session: &mut Session,
        after: &mut dyn FnMut(&str, &Module),
    ) -> Result<()> {
        let mut context = Context::new(session.fork());
        let mut after = |step: &Step, module: &Module| after(names::name_of(step), module);
        let outcome = self.pipeline.run_with(module, &mut context, &mut after);
        session.join(context.quant.session);
        outcome
    }

    fn option<'a>(
        &mut self,
        name: &str,
        value: Option<&'a OsStr>,
        rest: &mut dyn Iterator<Item = &'a OsStr>,
    ) -> Result<()> {
        let action = FLAGS.iter().find(|flag| flag.name == name).map(|flag| &flag.action);
        let mut required =
            |kind| value.or_else(|| rest.next()).ok_or_else(|| error!("`--{name}` needs a {kind}"));
        let text = value.map(words::text).transpose();
        match (action, text) {
            (Some(Action::Output), _) => self.output = words::file(required("FILE")?),
            (_, Err(fault)) => return Err(fault),
            (Some(Action::Switch(set)), Ok(None | Some("true" | "1"))) => set(self, true),
            (Some(Action::Switch(set)), Ok(Some("false" | "0"))) => set(self, false),
            (Some(Action::Switch(_)), Ok(Some(value))) => {
                return Err(error!("`--{name}` takes true or false, not `{value}`"));
            }
            (Some(Action::Value(kind, set)), _) => set(self, words::text(required(kind)?)?)?,
            // Some of upstream's passes take an option as a flag of its own.
            (None, Ok(Some(value)))
                if let Some(last) = self.invocations.last_mut()
                    && last.has_option(name) =>
            {
                last.set(name, value)?
            }
            (None, Ok(value)) => {
                let names =
                    FLAGS.iter().map(|flag| flag.name).chain(names::PASSES.iter().map(|pass| pass.name));
                let unknown = || {
                    error!("there is no pass or option `{name}`")
                        .suggest(name, names)
                        .help("`litesmith opt --help` lists them")
                };
                self.invocations
                    .push(Invocation::new(names::pass(name).ok_or_else(unknown)?, value.unwrap_or(""))?);
            }
        }
        Ok(())
    }
}
