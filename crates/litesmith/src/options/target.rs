//! The devices and the older runtimes that a model can be converted for.

use std::fmt;
use std::str::FromStr;

use litesmith_devices::{Device, Runtime};
use litesmith_ir::{Result, ensure};

use super::Mode;

super::named::named! {
    /// A runtime that takes only some models.
    Target, "targets" {
        /// LiteRT for Microcontrollers.
        Micro = "micro",
        /// The same, with an Ethos-U for which Vela then compiles the file.
        EthosU = "ethos-u",
        /// LiteRT's GPU delegate.
        Gpu = "gpu",
    }
}

impl Target {
    /// The modes that it has kernels for.
    pub(crate) fn modes(self) -> &'static [Mode] {
        match self {
            Self::Micro => &[Mode::Int8, Mode::Int16x8, Mode::Int8x4],
            Self::EthosU => &[Mode::Int8, Mode::Int16x8],
            Self::Gpu => &[Mode::Fp16, Mode::DynamicInt8, Mode::Int8],
        }
    }

    pub(crate) fn is_microcontroller(self) -> bool {
        matches!(self, Self::Micro | Self::EthosU)
    }
}

/// A release of TensorFlow Lite, written `2.14`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RuntimeVersion((u8, u8));

impl FromStr for RuntimeVersion {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        litesmith_devices::parse_release(text).map(Self)
    }
}

impl fmt::Display for RuntimeVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self((major, minor)) = self;
        write!(f, "{major}.{minor}")
    }
}

/// `None` where any current LiteRT will do.
pub(crate) fn runtime(target: Option<Target>, version: Option<RuntimeVersion>) -> Result<Option<Runtime>> {
    let device = target.map(|target| match target {
        Target::Micro => Device::Micro,
        Target::EthosU => Device::EthosU,
        Target::Gpu => Device::Gpu,
    });
    ensure!(
        version.is_none() || matches!(target, None | Some(Target::Gpu)),
        "`--runtime-version` does not apply to microcontrollers, whose runtime has no releases"
    );
    let runtime = Runtime { device, release: version.map(|version| version.0), awaits_integers: false };
    Ok((target.is_some() || version.is_some()).then_some(runtime))
}
