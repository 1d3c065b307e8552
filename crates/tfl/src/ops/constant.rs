//! Constants. They become tensors of the file, not operators.

use litesmith_ir::rewrite::Rewriter;
use litesmith_ir::{Attr, Fact, Type, Value, attrs};
use litesmith_tensor::{Granularity, Quantization, Tensor};

use super::prelude::*;
use crate::sparsity::Sparsity;

const OUTPUT: &[Port] = &[port("output", ANY)];
const VALUE: AttrSpec = attr("value", AttrKind::Elements);
const QTYPE: AttrSpec = attr("qtype", AttrKind::Type);
const SPARSITY: AttrSpec = attr("s_param", AttrKind::Any);
const COMPRESSED: AttrSpec = attr("compressed_data", AttrKind::Elements);

rows! {
    PSEUDO_CONST = tfl("tfl.pseudo_const").gives(OUTPUT).attrs(&[VALUE]).traits(CONSTANT);
    /// `value` holds the stored integers, and `qtype` is the result's type.
    PSEUDO_QCONST = tfl("tfl.pseudo_qconst").gives(OUTPUT).attrs(&[QTYPE, VALUE]).traits(CONSTANT);
    /// Weights of 4 bits in the form that a file has them, with their `scales` beside them: in the type, those of
    /// a billion weights would take 500 MB. It is only there to be written.
    PSEUDO_PACKED_QCONST = tfl("tfl.pseudo_packed_qconst")
        .gives(OUTPUT)
        .attrs(&[attr("packed", AttrKind::Elements), attr("scales", AttrKind::Elements)])
        .traits(NEVER_FOLDS);
    /// `compressed_data` holds the elements that `s_param` places. `value` gives only the type.
    PSEUDO_SPARSE_CONST = tfl("tfl.pseudo_sparse_const").gives(OUTPUT).attrs(&[VALUE, SPARSITY, COMPRESSED])
        .traits(NEVER_FOLDS)
        .meaning(densified);
    PSEUDO_SPARSE_QCONST = tfl("tfl.pseudo_sparse_qconst").gives(OUTPUT).attrs(&[QTYPE, VALUE, SPARSITY, COMPRESSED])
        .traits(NEVER_FOLDS)
        .integer(densified);
    /// Data that lies outside the module.
    EXTERNAL_CONST = tfl("tfl.external_const")
        .gives(OUTPUT)
        .attrs(&[attr("buffer_index", AttrKind::I32).optional(), attr("external_buffer", AttrKind::Any).optional()]);
    /// An optional operand that is left out.
    NO_VALUE = tfl("tfl.no_value")
        .gives(&[port("none_val", NONE)])
        .attrs(&[attr("value", AttrKind::Unit).optional()])
        .traits(CONSTANT);
    DENSIFY = tfl("tfl.densify")
        .takes(&[port("input", F32 | F16 | INT8)])
        .gives(&[port("output", F32 | F16 | INT8)])
        .traits(NEVER_FOLDS)
        .meaning(|_| is(Identity))
        .with(&builtin(124, since(2, 2)).options(99).demands(&[AllAlike])
            .gpu(ON_GPU, &[]));
}

/// Whether the op's result is a tensor that a file holds, with no operator to compute it.
pub fn is_stored(def: &OpDef) -> bool {
    def.has(CONSTANT)
        || [&PSEUDO_PACKED_QCONST, &PSEUDO_SPARSE_CONST, &PSEUDO_SPARSE_QCONST, &EXTERNAL_CONST]
            .contains(&def)
}

struct Densified {
    sparsity: Sparsity,
    stored: Tensor,
    ty: Type,
}

fn densified(op: OpRef) -> Meant {
    let sparsity = Sparsity::from_attr(op.attr("s_param").unwrap_or(&Attr::Unit))?;
    is(Densified { sparsity, stored: op.tensor("compressed_data")?, ty: op.result_type(0)? })
}

impl Meaning for Densified {
    fn infer(&self, _: &[Fact]) -> Result<Vec<Fact>> {
        Ok(vec![Fact::of_type(self.ty)])
    }

    fn eval(&self, _: &[Tensor]) -> Result<Vec<Tensor>> {
        let like = super::initial_state(self.ty)?;
        Ok(vec![
            self.sparsity.densify(&self.stored, like.shape())?.reinterpreted(like.dtype(), like.shape())?,
        ])
    }
}

/// The operand to give for one that is left out, such as a bias.
pub fn no_value(ir: &mut Rewriter) -> Value {
    let op = ir.add_op(&NO_VALUE, &[], &[Type::none()], attrs!["value" => Attr::Unit]);
    ir.result(op)
}

/// A [`PSEUDO_PACKED_QCONST`]. Each byte of the matrix `packed` holds two weights.
pub fn packed_constant(ir: &mut Rewriter, packed: Tensor, scales: Tensor, block: usize) -> Value {
    let format = Quantization::per_tensor(4, true, 1.0, 0);
    let format = Quantization {
        granularity: Granularity::Blocks(block),
        scales: Vec::new(),
        zero_points: Vec::new(),
        ..format
    };
    let ty = Type::static_tensor(Type::quantized(format), &[packed.shape()[0], 2 * packed.shape()[1]]);
    let op = ir.add_op(&PSEUDO_PACKED_QCONST, &[], &[ty], attrs!["packed" => packed, "scales" => scales]);
    ir.result(op)
}
