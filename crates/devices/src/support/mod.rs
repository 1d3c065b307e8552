//! Checks an op against what its definition says of a runtime, and against the runtime's own rules.

pub(crate) mod ethos;
pub(crate) mod gpu;
pub(crate) mod micro;

use litesmith_ir::def::types::{self, Types, class_of};
use litesmith_ir::{OpRef, Result, Type, ensure, error};
use litesmith_tfl::builtin::{Builtin, Devices, Kernel, NEWEST, Release, check_class};
use litesmith_tfl::ops;
use litesmith_tfl::ops::limits::tensor_types;

/// The type of the operand that chooses the op's kernel.
fn data_type(op: OpRef) -> Option<Type> {
    op.operands().get(Devices::of(op).data).map(|&value| op.module.ty(value))
}

/// Checks `op`, with data of the element type `class`, against one device's kernel.
fn check_kernel(op: OpRef, class: Option<Types>, kernel: Option<Kernel>) -> Result<()> {
    let kernel = kernel.ok_or_else(|| error!("there is no kernel for it"))?;
    class.map_or(Ok(()), |class| check_class("its kernel takes", class, kernel.types))?;
    kernel.demands.iter().try_for_each(|demand| demand.check(op))
}

/// Every device plans its memory before the first call.
pub(crate) fn check_static(op: OpRef) -> Result<()> {
    let is_dynamic = |ty: &Type| ty.static_shape().is_none() && class_of(*ty) != types::RESOURCE;
    let Some(dynamic) = tensor_types(op).find(is_dynamic) else { return Ok(()) };
    Err(error!("the shape of a tensor, {}, is known only when the model runs", dynamic.describe()))
}

pub(crate) fn check_release(op: OpRef, release: Release) -> Result<()> {
    let (version, by_version) = Builtin::of(op.def()).map_or((1, release), |builtin| builtin.version(op));
    let (major, minor) = by_version;
    ensure!(by_version <= release, "version {version} of the op came with release {major}.{minor}");
    let Some((major, minor)) = kernel_release(op).filter(|&first| first > release) else { return Ok(()) };
    Err(error!("its kernel is known to handle these types and shapes only from release {major}.{minor}"))
}

/// The first release whose kernel handles the op, where its op version does not say.
pub(crate) fn kernel_release(op: OpRef) -> Option<Release> {
    let computes_in_halves = data_type(op).is_some_and(|ty| class_of(ty) == types::F16)
        && ![&ops::DEQUANTIZE, &ops::DENSIFY, &ops::CAST, &ops::RESHAPE].contains(&op.def());
    let later = Devices::of(op).later.iter().filter(|(_, when)| when.holds(op));
    later.map(|&(first, _)| first).chain(computes_in_halves.then_some(NEWEST)).max()
}
