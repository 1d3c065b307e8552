//! Matrix products and embeddings.

use super::prelude::*;

const HYBRID: When = All(&[In(0, F32), In(1, QI8)]);

rows! {
    /// The filter is [outputs, inputs]. Unless `keep_num_dims`, the input is flattened to rows.
    FULLY_CONNECTED = tfl("tfl.fully_connected")
        .takes(&[
            port("input", F32 | Q),
            port("filter", F32 | Q | QI4 | QI2),
            port("bias", F32 | I32 | I64 | QI32 | QI64 | NONE),
        ])
        .gives(&[port("output", F32 | Q).variadic()])
        .attrs(&[
            activation(0), choice("weights_format", &["DEFAULT", "SHUFFLED4x16INT8"], 1), flag("keep_num_dims", 2),
            asymmetric_inputs(3), bias_type(4), attr("quant_spec", AttrKind::Str).optional().field(5),
        ])
        .verify(checks::fully_connected)
        .quant(QuantRule::Affine { input: 0, weights: 1, axis: Some(0), bias: Some(2) })
        .meaning(|op| is(fully_connected(op, fused(op)?)?))
        .integer(|op| integer::product(op, fully_connected(op, Activation::NONE)?))
        .with(&builtin(9, since(1, 5)).options(8).features(&[
            version(2, since(1, 10), Set("weights_format")), version(3, since(1, 14), HYBRID), version(4, since(1, 14), In(0, QI8)),
            version(5, since(2, 0), Set("keep_num_dims")), version(7, since(2, 3), In(0, QI16)), version(8, since(2, 3), Holds(has_sparse_filter)),
            version(9, since(2, 3), All(&[HYBRID, Set("asymmetric_quantize_inputs")])), version(10, since(2, 11), In(1, QI4)),
            version(11, since(2, 15), Set("quantized_bias_type")), version(12, since(2, 17), All(&[In(0, F32), PerAxis(1)])),
            version(13, since(2, 18), All(&[In(0, QI16), In(1, QI4)])), version(14, since(2, 21), In(1, QI2)), version(15, since(2, 22), Set("quant_spec")),
        ])
            .records(32, 72).persistent(memory::dense_factors)
            .micro("FullyConnected", SIGNED, &[
                Takes(1, F32 | QI8 | QI4), NIBBLES_WITH_BYTES, Never(Set("weights_format"), "its weights are shuffled"),
                Never(All(&[In(1, QI4), Any(&[PerAxis(1), BLOCKWISE])]), "weights of 4 bits need one scale"),
            ])
            .ethos(Q, &[Constants(&[2]), Takes(1, F32 | QI8 | QU8), Check(ethos::dense)])
            .gpu(ON_GPU, &[MaxVersion(9), Check(gpu::dense)])
            .later(&[
                (since(2, 10), PerAxis(1)), (since(2, 13), In(1, QI4)), (since(2, 14), All(&[In(0, F32), In(1, QI4)])),
                (NEWEST, Any(&[In(1, QI16), BLOCKWISE, All(&[In(1, QI4), PerAxis(1)])])),
                (NEWEST, All(&[In(0, QI16), PerAxis(1), RankAbove(0, 2), Set("keep_num_dims")])),
            ]));
    BATCH_MATMUL = tfl("tfl.batch_matmul")
        .takes(&[
            port("x", F32 | INT8 | QI16).ranks(2, 5),
            port("y", F32 | INT8 | QI16).ranks(2, 5),
        ])
        .gives(&[port("output", F32 | QI8 | QI16 | I32 | QI32)])
        .attrs(&[flag("adj_x", 0).optional(), flag("adj_y", 1).optional(), asymmetric_inputs(2)])
        .quant(QuantRule::Affine { input: 0, weights: 1, axis: None, bias: None })
        .axes(AxisRule::Last { operands: 2, axes: 2 })
        .meaning(|op| is(batch_matmul(op)?))
        .integer(|op| integer::product(op, batch_matmul(op)?))
        .with(&builtin(126, since(2, 3)).options(101).features(&[
            version(2, since(2, 3), In(0, INT8)), version(3, since(2, 4), In(0, QI16)),
            version(4, since(2, 5), All(&[HYBRID, Set("asymmetric_quantize_inputs")])),
        ])
            .records(3, 32)
            .micro("BatchMatMul", SIGNED, &[Never(All(&[In(0, QI16), In(1, QI8)]), "its operands differ in width")])
            .persistent(memory::batch_matmul).ethos(QI8, &[Check(ethos::small_product)])
            .gpu(ON_GPU, &[Check(gpu::batch_matmul)])
            .later(&[
                (since(2, 10), Any(&[RankAbove(0, 4), RankAbove(1, 4), All(&[In(0, F32), In(1, QI8)])])),
                (NEWEST, All(&[In(0, QI16), In(1, QI8)])),
            ]));
    /// With a quantized table, the result may be float.
    EMBEDDING_LOOKUP = tfl("tfl.embedding_lookup")
        .takes(&[port("lookup", I32).rank(1), port("value", F32 | F16 | INT8 | UINT8 | QI4 | QI2).ranks(2, usize::MAX)])
        .gives(&[port("output", F32 | INT8 | UINT8)])
        .quant(QuantRule::Lookup { table: 1 })
        .meaning(|_| is(Adapted::new(Gather { axis: Some(0), batch_dims: 0 }).with_operands(&[1, 0])))
        .with(&builtin(7, since(1, 13)).demands(&[Check(checks::symmetric_table)]).features(&[version(4, since(2, 18), Any(&[In(1, QI4), PerAxis(1)])), version(5, since(2, 21), In(1, QI2))])
            .data(1)
            .records(0, 12).persistent(memory::result_shape)
            .micro("EmbeddingLookup", F32 | QI8, &[Never(PerAxis(1), "its kernel knows one scale for all rows")])
            .later(&[(NEWEST, BLOCKWISE)]));
    EMBEDDING_LOOKUP_SPARSE = tfl("tfl.embedding_lookup_sparse")
        .takes(&[
            port("ids", I32).rank(1), port("indices", I32).rank(2), port("dense_shape", I32).rank(1),
            port("weights", F32).rank(1), port("value", F32),
        ])
        .gives(&[port("output", F32)])
        .attrs(&[choice("combiner", &["SUM", "MEAN", "SQRTN"], 0)])
        .with(&builtin(33, since(1, 5)).options(20));
    CONCAT_EMBEDDINGS = tfl("tfl.concat_embeddings").takes_any().gives_any()
        .attrs(&[
            int("num_channels", 0), attr("num_columns_per_channel", AttrKind::Ints).field(1),
            attr("embedding_dim_per_channel", AttrKind::Ints).field(2),
        ])
        .with(&builtin(29, since(1, 5)).options(3).demands(&[Check(checks::no_kernel)]));
    LSH_PROJECTION = tfl("tfl.lsh_projection")
        .takes(&[port("hash", F32).rank(2), port("input", ANY), port("weight", F32 | NONE).optional()])
        .gives(&[port("output", I32)])
        .attrs(&[choice("type", &["UNKNOWN", "SPARSE", "DENSE"], 0)])
        .with(&builtin(15, since(1, 5)).options(4));
    SKIP_GRAM = tfl("tfl.skip_gram").takes(&[port("input", STR)]).gives(&[port("output", STR)])
        .attrs(&[int("ngram_size", 0), int("max_skip_size", 1), flag("include_all_ngrams", 2)])
        .with(&builtin(30, since(1, 5)).options(18));
}

views! {
    FullyConnectedOp for [FULLY_CONNECTED] (input, filter, bias) { keep_num_dims: bool, asymmetric_quantize_inputs: bool }
    BatchMatMulOp for [BATCH_MATMUL] (x, y) { adj_x: bool, adj_y: bool, asymmetric_quantize_inputs: bool }
}

fn has_sparse_filter(op: OpRef) -> bool {
    op.module
        .defining_op(op.operands()[1])
        .is_some_and(|filter| op.module.attrs(filter).get("s_param").is_some())
}

pub(super) fn fully_connected(op: OpRef, activation: Activation) -> Result<FullyConnected> {
    ensure!(!Set("weights_format").holds(op), "litesmith cannot compute with shuffled weights");
    Ok(FullyConnected { keep_dims: op.bool("keep_num_dims")?, activation, prepared: Prepared::default() })
}

fn batch_matmul(op: OpRef) -> Result<MatMul> {
    Ok(MatMul {
        transpose_left: op.bool("adj_x")?,
        transpose_right: op.bool("adj_y")?,
        adjoint: false,
        result_type: (op.operand_type(0).dtype() == Some(DType::I8)).then_some(DType::I32),
        prepared: Prepared::default(),
    })
}
