//! Factors and triangular systems: StableHLO's own ops, and the calls that JAX makes for a CPU or a TPU.

use litesmith_ir::rewrite::{Match, OrMiss, expect};
use litesmith_ir::{Attr, OpRef};
use litesmith_stablehlo::attrs::case;
use litesmith_stablehlo::ops as hlo;
use litesmith_tensor::DType;
use litesmith_tfl::ops as tfl;

use crate::toolkit::linalg::{self, Lu, Reflectors, Triangle, Triangular};
use crate::toolkit::slicing::diagonal_offsets;
use crate::toolkit::term::{Emitter, Term};

type Call = for<'e> fn(&'e Emitter<'e>) -> Match<Vec<Term<'e>>>;

const CALLS: [(&str, Call); 8] = [
    ("lapack_sgetrf_ffi", lapack_lu),
    ("lapack_spotrf_ffi", lapack_cholesky),
    ("lapack_strsm_ffi", lapack_triangular_solve),
    ("lapack_sgeqrf_ffi", reflectors),
    ("lapack_sorgqr_ffi", reflector_product),
    ("LuDecomposition", tpu_lu),
    ("Qr", reflectors),
    ("ProductOfElementaryHouseholderReflectors", reflector_product),
];

fn call_of(op: OpRef) -> Option<Call> {
    let target = op.str("call_target_name").ok().filter(|_| op.def() == &hlo::CUSTOM_CALL)?;
    CALLS.iter().find(|(name, _)| *name == target).map(|&(_, call)| call)
}

pub(super) fn is_linear_algebra(op: OpRef) -> bool {
    [&hlo::CHOLESKY, &hlo::TRIANGULAR_SOLVE].contains(&op.def()) || call_of(op).is_some()
}

pub(super) fn library_call<'e>(e: &'e Emitter<'e>) -> Match<Vec<Term<'e>>> {
    e.read(call_of).or_skip()?(e)
}

fn flag(e: &Emitter, name: &str) -> bool {
    e.read(|op| op.bool(name)).unwrap_or(false)
}

pub(super) fn cholesky<'e>(e: &'e Emitter<'e>) -> Match<Term<'e>> {
    let [x] = e.operands()?;
    linalg::cholesky(x, Triangle::lower_if(flag(e, "lower")))
}

fn solve<'e>(matrices: Triangular<'e>, is_transposed: bool, is_on_left: bool) -> Match<Term<'e>> {
    let [_, sides] = matrices.matrices.e.operands()?;
    let matrices = if is_transposed { matrices.transposed()? } else { matrices };
    if is_on_left { matrices.solve(sides) } else { matrices.solve_from_right(sides) }
}

pub(super) fn triangular_solve<'e>(e: &'e Emitter<'e>) -> Match<Term<'e>> {
    let [matrices] = e.operands()?;
    let (triangle, has_unit_diagonal) = (Triangle::lower_if(flag(e, "lower")), flag(e, "unit_diagonal"));
    let is_transposed = e.read(|op| case(op, "transpose_a") != "NO_TRANSPOSE");
    solve(Triangular { matrices, triangle, has_unit_diagonal }, is_transposed, flag(e, "left_side"))
}

/// Whether a setting of LAPACK's, which is a letter, is this one.
fn is_set_to(e: &Emitter, setting: &str, letter: u8) -> Match<bool> {
    let config = |op: OpRef| {
        ["mhlo.backend_config", "backend_config"].iter().find_map(|name| op.attr(name)?.as_dict().cloned())
    };
    let own = e.read(config).and_then(|config| config.get(setting).and_then(Attr::as_int));
    Ok(own.or_miss("it lacks one of its settings")? == i64::from(letter))
}

fn lapack_triangular_solve<'e>(e: &'e Emitter<'e>) -> Match<Vec<Term<'e>>> {
    let operands = e.all_operands()?;
    let (triangle, has_unit_diagonal) =
        (Triangle::lower_if(is_set_to(e, "uplo", b'L')?), is_set_to(e, "diag", b'U')?);
    let matrices = Triangular { matrices: *operands.first().or_skip()?, triangle, has_unit_diagonal };
    let solution = solve(matrices, !is_set_to(e, "trans_x", b'N')?, is_set_to(e, "side", b'L')?)?;
    // Older releases pass a factor.
    Ok(vec![operands.get(2).map_or(solution, |&factor| solution * factor)])
}

/// For each matrix, 0, or else the number from 1 of the first element of its diagonal that `is_bad` marks.
fn status(is_bad: Term) -> Match<Term> {
    let (e, row_axis) = (is_bad.e, is_bad.rank()?.checked_sub(2).or_skip()?);
    let (rows, columns) = (is_bad.dim(row_axis)?, is_bad.dim(row_axis + 1)?);
    let (is_on_diagonal, none) = (diagonal_offsets(e, rows, columns)?.eq(0), rows.term(e) + 1);
    let numbers = (e.count(rows, 0, 2)? + 1).when(is_bad & is_on_diagonal, none);
    Ok(numbers.reduce(&tfl::REDUCE_MIN, &[row_axis, row_axis + 1])?.floor_mod(none))
}

fn lapack_lu<'e>(e: &'e Emitter<'e>) -> Match<Vec<Term<'e>>> {
    let [x] = e.operands()?;
    let lu = Lu::of(x)?;
    Ok(vec![lu.factors, lu.pivots + 1, status(lu.factors.eq(0.0))?])
}

fn tpu_lu<'e>(e: &'e Emitter<'e>) -> Match<Vec<Term<'e>>> {
    let [x] = e.operands()?;
    Lu::of(x).map(|lu| vec![lu.factors, lu.pivots, lu.order])
}

fn lapack_cholesky<'e>(e: &'e Emitter<'e>) -> Match<Vec<Term<'e>>> {
    let [x] = e.operands()?;
    let factor = linalg::cholesky(x, Triangle::lower_if(is_set_to(e, "uplo", b'L')?))?;
    Ok(vec![factor, status(!factor.gt(0.0))?])
}

fn reflectors<'e>(e: &'e Emitter<'e>) -> Match<Vec<Term<'e>>> {
    let [x] = e.operands()?;
    Reflectors::of(x).map(|found| vec![found.packed, found.scales])
}

fn reflector_product<'e>(e: &'e Emitter<'e>) -> Match<Vec<Term<'e>>> {
    let [packed, scales] = e.operands()?;
    expect(packed.widened().dtype == DType::F32)?;
    Ok(vec![Reflectors { packed, scales }.product(packed.dim(packed.rank()?.saturating_sub(1))?)?])
}
