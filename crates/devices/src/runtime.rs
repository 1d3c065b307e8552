//! Where a model is to run, and how well an op can do there.

use litesmith_ir::{Module, Op, OpRef, Result, verify};
use litesmith_tfl::WriteOptions;
use litesmith_tfl::builtin::{Builtin, FIRST_RELEASE, Release};
use litesmith_tfl::ops::INTEGER_LSTM_RELEASE;

use crate::memory;
use crate::support::{self, ethos, gpu, micro};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Device {
    Micro,
    /// The Ethos-U55 and U65, whose rules are also safe for the U85.
    EthosU,
    Gpu,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Runtime {
    pub device: Option<Device>,
    /// The oldest release that has to run the model.
    pub release: Option<Release>,
    /// Whether float ops are yet to be quantized, and so count as 8-bit ones where only those are taken.
    pub awaits_integers: bool,
}

/// Something to ask of an op.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Goal {
    /// It runs both on the accelerator and without one, so that the file can be tried on a host.
    Portable,
    Accelerated,
    /// It runs, and leaves no tensor of a rank that keeps its neighbours off the GPU.
    LowRank,
    Runs,
}

/// From `2.14`, `v2.14` or `2.14.1`. Patch releases add no ops.
pub fn parse_release(text: &str) -> Result<Release, String> {
    let numbers: Option<Vec<u8>> =
        text.trim().trim_start_matches('v').split('.').map(|number| number.parse().ok()).collect();
    match numbers.as_deref() {
        Some(&[major, minor] | &[major, minor, _]) if (major, minor) >= FIRST_RELEASE => Ok((major, minor)),
        _ => Err("expected a release of TensorFlow Lite from 1.5 on, such as 2.14".into()),
    }
}

/// The options with which a file of `module` declares the oldest release that [`Runtime`] finds it to run on,
/// and holds the plan of its memory that the module asks for.
pub fn write_options(module: &Module) -> WriteOptions {
    // As in `Runtime::check`, the rules rely on the op being well formed.
    let ops = operators(module).into_iter().map(|op| module.op(op)).filter(|&op| verify::row(op).is_ok());
    let oldest_release = ops.filter_map(support::kernel_release).max().unwrap_or(FIRST_RELEASE);
    WriteOptions { oldest_release, arena_offsets: memory::planned_offsets(module), ..WriteOptions::default() }
}

impl Runtime {
    /// Whether an 8-bit LSTM is best run as one op here.
    pub fn has_integer_lstm(self) -> bool {
        let is_recent = self.release.is_none_or(|release| release >= INTEGER_LSTM_RELEASE);
        is_recent && matches!(self.device, None | Some(Device::Micro))
    }

    /// As messages name it.
    pub fn describe(self) -> String {
        match (self.device, self.release) {
            (Some(Device::Micro), _) => "LiteRT for Microcontrollers".into(),
            (Some(Device::EthosU), _) => "the Ethos-U".into(),
            (Some(Device::Gpu), None) => "the GPU delegate".into(),
            (Some(Device::Gpu), Some((major, minor))) => {
                format!("the GPU delegate of release {major}.{minor}")
            }
            (None, Some((major, minor))) => format!("TensorFlow Lite {major}.{minor}"),
            (None, None) => "LiteRT".into(),
        }
    }

    /// From the best to the least that will do.
    pub(crate) fn goals(self) -> &'static [Goal] {
        match self.device {
            Some(Device::EthosU) => &[Goal::Portable, Goal::Accelerated, Goal::Runs],
            Some(Device::Gpu) => &[Goal::Accelerated, Goal::LowRank, Goal::Runs],
            Some(Device::Micro) | None => &[Goal::Runs],
        }
    }

    /// Fails with the cause.
    pub(crate) fn check(self, op: OpRef, goal: Goal) -> Result<()> {
        // The rules below rely on the operands and attributes that the op's row promises.
        verify::row(op)?;
        self.release.map_or(Ok(()), |release| support::check_release(op, release))?;
        let Some(device) = self.device else { return Ok(()) };
        support::check_static(op)?;
        let on_npu = || ethos::check(op, self.awaits_integers);
        match (device, goal) {
            (Device::Micro, _) => micro::check(op),
            (Device::EthosU, Goal::Portable) => on_npu().and_then(|()| micro::check(op)),
            (Device::EthosU, Goal::Accelerated) => on_npu(),
            (Device::EthosU, _) => on_npu().or_else(|_| ethos::check_passed_on(op).and(micro::check(op))),
            (Device::Gpu, Goal::Runs) => Ok(()),
            (Device::Gpu, Goal::LowRank) => gpu::check_rank(op),
            (Device::Gpu, _) => gpu::check(op),
        }
    }
}

/// Whether a kernel runs `op`, as none does a constant or a terminator.
pub(crate) fn is_operator(module: &Module, op: Op) -> bool {
    Builtin::of(module.def(op)).is_some()
}

pub(crate) fn operators(module: &Module) -> Vec<Op> {
    module.all_ops().into_iter().filter(|&op| is_operator(module, op)).collect()
}
