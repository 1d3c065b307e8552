//! The rules of the GPU delegate that span ops.

use litesmith_ir::def::types::class_of;
use litesmith_ir::{OpRef, Result};
use litesmith_tfl::builtin::{Demand, Devices};

use super::{check_kernel, data_type};

pub(crate) fn check_rank(op: OpRef) -> Result<()> {
    Demand::MaxAxes(4).check(op)
}

pub(crate) fn check(op: OpRef) -> Result<()> {
    check_rank(op)?;
    check_kernel(op, data_type(op).map(class_of), Devices::of(op).gpu)
}
