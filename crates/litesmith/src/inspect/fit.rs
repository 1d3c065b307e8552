//! `inspect --target`: whether a file runs on a device or an older runtime.

use std::fmt;
use std::path::Path;

use litesmith_devices::{self as devices, Arena, Device, FIT_TO_TARGET, Runtime};
use litesmith_ir::{Module, Result, Session, error};
use litesmith_tensor::Blob;
use serde::Serialize;

use super::memory::{self, Peak};
use crate::InspectOptions;
use crate::registry::REGISTRY;

/// How a file fares on a runtime.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Fit {
    pub target: Option<String>,
    pub runtime_version: Option<String>,
    /// Whether the file runs there, if only with some ops on the CPU.
    pub runs: bool,
    /// Whether all of it runs on the target itself.
    pub fits: bool,
    pub misfits: Vec<Misfit>,
    /// For a file that runs on `micro` and has no custom ops: an estimate of the memory that the interpreter needs.
    pub arena_bytes: Option<u64>,
    /// For such a file: where that arena is fullest.
    pub peak: Option<Peak>,
    /// For such a file: those of its layers, in one call.
    pub multiply_accumulates: Option<u64>,
    #[serde(skip)]
    text: String,
}

/// An op that the target does not take.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Misfit {
    pub layer: Option<String>,
    /// `None` where the fault lies with the model as a whole.
    pub op: Option<String>,
    pub cause: String,
    /// The way out.
    pub help: String,
    /// Whether the op falls back to the CPU, rather than keep the model from running.
    pub runs_on_cpu: bool,
}

impl Fit {
    pub(crate) fn of(model: &Path, runtime: Runtime, options: &InspectOptions) -> Result<Self> {
        let Some(bytes) = Blob::map(model).ok().filter(|bytes| litesmith_tfl::is_tflite(bytes)) else {
            return Err(error!(
                "`{}` is not a .tflite file, so it runs on no target as it is",
                model.display()
            )
            .help("`convert --target` checks a model as it converts it"));
        };
        let (mut module, layout) = litesmith_tfl::read_with_layout(bytes, &Default::default())?;
        runtime.device.into_iter().for_each(|device| devices::assume_stored_sizes(&mut module, device));
        let mut misfits = devices::misfits(&module, runtime);
        point_to_convert(&mut misfits, &module, runtime, options)?;
        let runs = misfits.iter().all(|misfit| misfit.runs_on_cpu);
        let runs_on_micro = runs && runtime.device == Some(Device::Micro);
        let arena = runs_on_micro.then(|| Arena::of_file(&module, &layout)).flatten();
        let arena_bytes = arena.as_ref().map(Arena::bytes);
        let multiply_accumulates = runs_on_micro.then(|| devices::multiply_accumulates(&module)).flatten();
        let (peak, peak_lines) = arena.map(|arena| memory::describe(&module, &arena)).unzip();

        let summary = devices::Misfit::summary(&misfits, &module, runtime);
        let mut lines: Vec<_> = summary.iter().map(ToString::to_string).collect();
        lines.push(match (runs, misfits.len()) {
            (_, 0) => format!("it fits {}", runtime.describe()),
            (true, count) => {
                format!("it runs, with {count} of its ops on the CPU and not on {}", runtime.describe())
            }
            (false, _) => format!("it does not run on {}", runtime.describe()),
        });
        lines.extend(multiply_accumulates.map(|count| format!("a call takes {count} multiply-accumulates")));
        lines.extend(arena_bytes.map(|bytes| format!("it needs an arena of about {bytes} bytes")));
        lines.extend(peak_lines.into_iter().flatten());
        let public = |misfit: devices::Misfit| Misfit {
            layer: misfit.op.and_then(|op| module.location(op).layer()),
            op: misfit.op.map(|op| module.def(op).name.into()),
            cause: misfit.cause,
            help: misfit.help,
            runs_on_cpu: misfit.runs_on_cpu,
        };
        Ok(Self {
            target: options.target.map(|target| target.to_string()),
            runtime_version: options.runtime_version.map(|version| version.to_string()),
            runs,
            fits: misfits.is_empty(),
            misfits: misfits.into_iter().map(public).collect(),
            arena_bytes,
            peak,
            multiply_accumulates,
            text: lines.join("\n"),
        })
    }
}

/// Gives `convert` as the way out for the ops that it would replace.
fn point_to_convert(
    misfits: &mut [devices::Misfit],
    module: &Module,
    runtime: Runtime,
    options: &InspectOptions,
) -> Result<()> {
    let mut fitted = module.clone();
    FIT_TO_TARGET.with(runtime).run(&mut fitted, &mut Session::new(&REGISTRY))?;
    let flags = [
        options.target.map(|target| format!(" --target {target}")),
        options.runtime_version.map(|version| format!(" --runtime-version {version}")),
    ];
    let help = format!("`convert{}` replaces it", String::from_iter(flags.into_iter().flatten()));
    let replaced = misfits.iter_mut().filter(|misfit| misfit.op.is_some_and(|op| fitted.is_erased(op)));
    replaced.for_each(|misfit| misfit.help = help.clone());
    Ok(())
}

impl fmt::Display for Fit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}
