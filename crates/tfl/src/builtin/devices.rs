//! The part of an op's definition that says what each device takes. An op that names none runs on none.
//!
//! The facts follow the kernels of tflite-micro, the constraints that Vela 5.2 reports for the Ethos-U55,
//! the GPU delegate's parsers, and trials of each release of TensorFlow Lite from 2.7 to 2.18.

use litesmith_ir::OpRef;
use litesmith_ir::def::types::Types;

use super::{Builtin, Demand, Release, When};

/// Stands for the first release with something that 2.18 lacks, and that has no op version of its own.
pub const NEWEST: Release = (2, 22);

#[derive(Clone, Copy)]
pub struct Kernel {
    /// Of the operand that chooses the kernel.
    pub types: Types,
    pub demands: &'static [Demand],
}

/// What each op of a kind takes from a microcontroller's arena, on a 64-bit build with the reference kernels.
#[derive(Clone, Copy)]
pub struct Records {
    /// The bytes of its parsed options.
    pub options: u64,
    /// The bytes of its kernel's own data.
    pub data: u64,
    /// Whether the kernel, as it prepares, unpacks the record of each tensor but its bias twice.
    pub reads_twice: bool,
}

#[derive(Clone, Copy)]
pub struct Devices {
    /// The operand whose element type chooses the kernel.
    pub data: usize,
    pub micro: Option<Kernel>,
    /// What follows `Add` in the method of `MicroMutableOpResolver`.
    pub resolver: &'static str,
    pub records: Records,
    /// The buffers in a microcontroller's arena that the kernel needs while it runs, in bytes.
    pub scratch_bytes: fn(OpRef) -> Vec<u64>,
    /// The bytes that it keeps from one call to the next, besides its records and its states.
    pub persistent_bytes: fn(OpRef) -> u64,
    pub ethos: Option<Kernel>,
    pub gpu: Option<Kernel>,
    /// Where LiteRT's own kernel works only from a later release than its op version says.
    pub later: &'static [(Release, When)],
}

impl Devices {
    pub const NONE: Self = Self {
        data: 0,
        micro: None,
        resolver: "",
        records: Records { options: 0, data: 0, reads_twice: false },
        scratch_bytes: |_| Vec::new(),
        persistent_bytes: |_| 0,
        ethos: None,
        gpu: None,
        later: &[],
    };

    pub fn of(op: OpRef) -> &'static Self {
        Builtin::of(op.def()).map_or(&Self::NONE, |builtin| &builtin.devices)
    }
}

impl Builtin {
    pub(crate) const fn data(mut self, operand: usize) -> Self {
        self.devices.data = operand;
        self
    }

    pub(crate) const fn micro(
        mut self,
        resolver: &'static str,
        types: Types,
        demands: &'static [Demand],
    ) -> Self {
        self.devices.resolver = resolver;
        self.devices.micro = Some(Kernel { types, demands });
        self
    }

    /// See [`Records`].
    pub(crate) const fn records(mut self, options: u64, data: u64) -> Self {
        self.devices.records.options = options;
        self.devices.records.data = data;
        self
    }

    pub(crate) const fn reading_twice(mut self) -> Self {
        self.devices.records.reads_twice = true;
        self
    }

    pub(crate) const fn scratch(mut self, bytes: fn(OpRef) -> Vec<u64>) -> Self {
        self.devices.scratch_bytes = bytes;
        self
    }

    pub(crate) const fn persistent(mut self, bytes: fn(OpRef) -> u64) -> Self {
        self.devices.persistent_bytes = bytes;
        self
    }

    pub(crate) const fn ethos(mut self, types: Types, demands: &'static [Demand]) -> Self {
        self.devices.ethos = Some(Kernel { types, demands });
        self
    }

    pub(crate) const fn gpu(mut self, types: Types, demands: &'static [Demand]) -> Self {
        self.devices.gpu = Some(Kernel { types, demands });
        self
    }

    pub(crate) const fn later(mut self, later: &'static [(Release, When)]) -> Self {
        self.devices.later = later;
        self
    }
}
