//! The lowest version of an op that serves, and the first release of the runtime that has it.

use litesmith_ir::def::types::{Types, class_of};
use litesmith_ir::{Attr, OpRef, Value};
use litesmith_tensor::Granularity;

use super::Builtin;

/// The major and minor number of a TensorFlow Lite release.
pub type Release = (u8, u8);

/// The first release that reads today's files.
pub const FIRST_RELEASE: Release = (1, 5);

pub const fn since(major: u8, minor: u8) -> Release {
    (major, minor)
}

/// A version of an op, the release that brought it, and when it is needed.
#[derive(Clone, Copy)]
pub struct Feature {
    pub version: i32,
    pub release: Release,
    pub when: When,
}

pub const fn version(version: i32, release: Release, when: When) -> Feature {
    Feature { version, release, when }
}

#[derive(Clone, Copy)]
pub enum When {
    /// This operand has one of these element types.
    In(usize, Types),
    Out(usize, Types),
    /// This operand has more axes than this.
    RankAbove(usize, usize),
    /// This operand has a scale for each index of an axis.
    PerAxis(usize),
    /// The attribute is set to something other than its default.
    Set(&'static str),
    All(&'static [When]),
    Any(&'static [When]),
    Holds(fn(OpRef) -> bool),
}

impl When {
    pub fn holds(self, op: OpRef) -> bool {
        let ty = |values: &[Value], index: usize| values.get(index).map(|&value| op.module.ty(value));
        match self {
            Self::In(index, set) => ty(op.operands(), index).is_some_and(|ty| class_of(ty) & set != 0),
            Self::Out(index, set) => ty(op.results(), index).is_some_and(|ty| class_of(ty) & set != 0),
            Self::RankAbove(index, rank) => ty(op.operands(), index).and_then(|ty| ty.rank()) > Some(rank),
            Self::PerAxis(index) => ty(op.operands(), index)
                .and_then(|ty| ty.quantization())
                .is_some_and(|parameters| matches!(parameters.granularity, Granularity::Axis(_))),
            Self::Set(name) => {
                let default: Option<Attr> = op.def().attr(name).and_then(|spec| spec.default_attr());
                op.attr(name).is_some_and(|value| Some(value) != default.as_ref())
            }
            Self::All(parts) => parts.iter().all(|part| part.holds(op)),
            Self::Any(parts) => parts.iter().any(|part| part.holds(op)),
            Self::Holds(test) => test(op),
        }
    }
}

impl Builtin {
    pub fn version(&self, op: OpRef) -> (i32, Release) {
        let (mut version, mut release) = (1, self.since);
        for needed in self.features.iter().filter(|feature| feature.when.holds(op)) {
            version = version.max(needed.version);
            release = release.max(needed.release);
        }
        (version, release)
    }
}
