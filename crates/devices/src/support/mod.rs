//! What each runtime takes of each op. One row holds all of it; an op without a row runs on no device.

pub(crate) mod ethos;
pub(crate) mod gpu;
pub(crate) mod micro;
mod rows;

use std::sync::LazyLock;

use litesmith_ir::def::types::{self, Types, class_of};
use litesmith_ir::{OpDef, OpRef, Result, Type, ensure, error};
use litesmith_tfl::builtin::{Builtin, Release, When};
use litesmith_tfl::ops;
use rustc_hash::FxHashMap;

/// Stands for the first release with something that 2.18 lacks, and that has no op version of its own.
const NEWEST: Release = (2, 22);

#[derive(Clone, Copy)]
struct Row {
    def: &'static OpDef,
    /// The operand whose element type chooses the kernel.
    data: usize,
    /// What follows `Add` in the method of `MicroMutableOpResolver`.
    resolver: &'static str,
    micro: Option<Kernel>,
    ethos: Option<Kernel>,
    gpu: Option<Kernel>,
    /// Where LiteRT's own kernel works only from a later release than its op version says.
    later: &'static [(Release, When)],
}

#[derive(Clone, Copy)]
struct Kernel {
    types: Types,
    limits: &'static [Limit],
}

#[derive(Clone, Copy)]
enum Limit {
    /// Of each operand and result.
    MostAxes(usize),
    /// These operands are constants, if they are there.
    Constant(&'static [usize]),
    /// This operand has one of these element types.
    Takes(usize, Types),
    Gives(Types),
    /// The highest op version.
    Version(i32),
    Never(When, &'static str),
    Check(fn(OpRef) -> Result<()>),
}

const fn row(def: &'static OpDef) -> Row {
    Row { def, data: 0, resolver: "", micro: None, ethos: None, gpu: None, later: &[] }
}

impl Row {
    fn of(def: &OpDef) -> Option<&'static Self> {
        static BY_NAME: LazyLock<FxHashMap<&str, &Row>> =
            LazyLock::new(|| rows::ALL.iter().copied().flatten().map(|row| (row.def.name, row)).collect());
        BY_NAME.get(def.name).copied()
    }

    const fn data(self, data: usize) -> Self {
        Self { data, ..self }
    }

    const fn micro(self, resolver: &'static str, types: Types, limits: &'static [Limit]) -> Self {
        Self { resolver, micro: Some(Kernel { types, limits }), ..self }
    }

    const fn ethos(self, types: Types, limits: &'static [Limit]) -> Self {
        Self { ethos: Some(Kernel { types, limits }), ..self }
    }

    const fn gpu(self, types: Types, limits: &'static [Limit]) -> Self {
        Self { gpu: Some(Kernel { types, limits }), ..self }
    }

    const fn later(self, later: &'static [(Release, When)]) -> Self {
        Self { later, ..self }
    }
}

/// The type of the operand that chooses the op's kernel.
fn data_type(op: OpRef) -> Option<Type> {
    let index = Row::of(op.def()).map_or(0, |row| row.data);
    op.operands().get(index).map(|&value| op.module.ty(value))
}

/// Checks `op`, with data of the element type `class`, against one column of its row.
fn check_kernel(op: OpRef, class: Option<Types>, column: fn(&Row) -> Option<Kernel>) -> Result<()> {
    let kernel = Row::of(op.def()).and_then(column).ok_or_else(|| error!("there is no kernel for it"))?;
    class.map_or(Ok(()), |class| check_class("its kernel takes", class, kernel.types))?;
    kernel.limits.iter().try_for_each(|limit| limit.check(op))
}

fn check_class(subject: &str, class: Types, allowed: Types) -> Result<()> {
    ensure!(class & allowed != 0, "{subject} {}, not {}", types::describe(allowed), types::describe(class));
    Ok(())
}

fn tensor_types(op: OpRef) -> impl Iterator<Item = Type> {
    op.operands()
        .iter()
        .chain(op.results())
        .map(move |&value| op.module.ty(value))
        .filter(|ty| ty.is_tensor())
}

/// Empty for an operand that is left out.
fn shape(op: OpRef, operand: usize) -> &'static [i64] {
    op.operands().get(operand).and_then(|&value| op.module.ty(value).shape()).unwrap_or_default()
}

fn result_shape(op: OpRef) -> &'static [i64] {
    op.result_type(0).ok().and_then(Type::shape).unwrap_or_default()
}

/// The elements of a constant operand; none for any other.
fn ints(op: OpRef, operand: usize) -> Vec<i64> {
    op.constant_operand(operand).and_then(|data| data.to_i64s().ok()).unwrap_or_default()
}

/// The axes of the first operand that the second names, sorted.
fn named_axes(op: OpRef) -> Vec<usize> {
    let (rank, named) = (shape(op, 0).len(), ints(op, 1));
    (0..rank).filter(|&axis| named.iter().any(|own| own.rem_euclid(rank as i64) == axis as i64)).collect()
}

fn operand_name(op: OpRef, index: usize) -> &'static str {
    op.def().operands.get(index).map_or("operand", |port| port.name)
}

impl Limit {
    fn check(self, op: OpRef) -> Result<()> {
        match self {
            Self::MostAxes(most) => {
                let rank = tensor_types(op).filter_map(Type::rank).max().unwrap_or(0);
                ensure!(rank <= most, "it has a tensor of {rank} axes, and at most {most} are taken");
            }
            Self::Constant(operands) => {
                for &index in operands.iter().filter(|&&index| op.has_operand(index)) {
                    ensure!(
                        op.constant_operand(index).is_some(),
                        "`{}` is not a constant",
                        operand_name(op, index)
                    );
                }
            }
            Self::Takes(index, allowed) if op.has_operand(index) => {
                let subject = format!("`{}` must be", operand_name(op, index));
                check_class(&subject, class_of(op.operand_type(index)), allowed)?;
            }
            Self::Takes(..) => {}
            Self::Gives(allowed) => check_class("its kernel gives", class_of(op.result_type(0)?), allowed)?,
            Self::Version(most) => {
                let version = Builtin::of(op.def()).map_or(1, |builtin| builtin.version(op).0);
                ensure!(version <= most, "it needs version {version} of the op, and at most {most} is taken");
            }
            Self::Never(when, reason) => ensure!(!when.holds(op), "{reason}"),
            Self::Check(check) => check(op)?,
        }
        Ok(())
    }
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
    let later = Row::of(op.def()).map_or(&[][..], |row| row.later).iter().filter(|(_, when)| when.holds(op));
    later.map(|&(first, _)| first).chain(computes_in_halves.then_some(NEWEST)).max()
}
