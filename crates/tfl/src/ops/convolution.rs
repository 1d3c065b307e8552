//! Convolutions and pooling, on channels-last data.

use super::prelude::*;

const INPUT: Port = port("input", F32 | Q).rank(4);
const FILTER: Port = port("filter", F32 | Q8 | QI4).rank(4);
const BIAS: Port = port("bias", F32 | I32 | I64 | QI32 | QI64 | NONE).rank(1);
const OUTPUT: &[Port] = &[port("output", F32 | Q)];
const HYBRID: When = All(&[In(0, F32), In(1, QI8)]);
const FLOAT_BIAS: Port = port("bias", F32 | NONE);
const VOLUME: &[AttrSpec] = &[
    padding(0),
    step("stride_d", 1),
    step("stride_w", 2),
    step("stride_h", 3),
    activation(4),
    step("dilation_d_factor", 5),
    step("dilation_w_factor", 6),
    step("dilation_h_factor", 7),
];
const POOL: &[AttrSpec] = &[
    padding(0),
    step("stride_w", 1),
    step("stride_h", 2),
    int("filter_width", 3).at_least(1),
    int("filter_height", 4).at_least(1),
    activation(5),
];

rows! {
    /// The filter is [outputs, height, width, inputs of one group].
    CONV_2D = tfl("tfl.conv_2d").takes(&[INPUT, FILTER, BIAS]).gives(OUTPUT)
        .attrs(&[
            padding(0), step("stride_w", 1), step("stride_h", 2), activation(3),
            step("dilation_w_factor", 4), step("dilation_h_factor", 5), bias_type(6),
        ])
        .quant(QuantRule::Affine { input: 0, weights: 1, axis: Some(0), bias: Some(2) })
        .meaning(|op| convolution(op, "NHWC", "OHWI"))
        .integer(|op| integer::product(op, Conv::new("NHWC", "OHWI", window(op)?)?))
        .with(&builtin(3, since(1, 5)).options(1).needing_bias().ones(&[4, 5]).demands(&[LikeResult(&[0])]).features(&[
            version(2, since(1, 14), HYBRID), version(3, since(1, 14), In(0, QI8)), version(4, since(2, 3), In(0, QI16)),
            version(5, since(2, 4), All(&[HYBRID, PerAxis(1)])), version(6, since(2, 9), Holds(is_grouped)), version(7, since(2, 11), In(1, QI4)),
            version(8, since(2, 15), Set("quantized_bias_type")),
        ])
            .records(28, 80).reading_twice().persistent(memory::channel_factors)
            .micro("Conv2D", SIGNED, &[NIBBLES_WITH_BYTES])
            .ethos(Q, &[Constants(&[1, 2]), Check(ethos::plain_long_strides), Check(ethos::light_weights)])
            .gpu(ON_GPU, &[MaxVersion(6), Check(gpu::runtime_input)])
            .later(&[(since(2, 12), In(1, QI4)), (NEWEST, All(&[In(0, !QI8), In(1, QI4)]))]));
    /// The filter is [1, height, width, outputs].
    DEPTHWISE_CONV_2D = tfl("tfl.depthwise_conv_2d").takes(&[INPUT, FILTER, BIAS]).gives(OUTPUT)
        .attrs(&[
            padding(0), step("stride_w", 1), step("stride_h", 2), int("depth_multiplier", 3).usually(Literal::Int(1)),
            activation(4), step("dilation_w_factor", 5), step("dilation_h_factor", 6),
        ])
        .quant(QuantRule::Affine { input: 0, weights: 1, axis: Some(3), bias: Some(2) })
        .meaning(|op| convolution(op, "NHWC", "IHWO"))
        .integer(|op| integer::product(op, Conv::new("NHWC", "IHWO", window(op)?)?))
        .with(&builtin(4, since(1, 5)).options(2).needing_bias().ones(&[5, 6]).demands(&[LikeResult(&[0]), NIBBLES_WITH_BYTES]).features(&[
            version(2, since(1, 12), Any(&[Set("dilation_w_factor"), Set("dilation_h_factor")])), version(3, since(1, 14), In(0, QI8)),
            version(4, since(2, 2), HYBRID), version(5, since(2, 3), In(0, QI16)), version(6, since(2, 3), All(&[HYBRID, PerAxis(1)])),
            version(7, since(2, 11), In(1, QI4)),
        ])
            .records(28, 80).reading_twice().persistent(memory::channel_factors)
            .micro("DepthwiseConv2D", SIGNED, &[]).ethos(Q, &[Constants(&[1, 2]), Check(ethos::short_strides)])
            .gpu(ON_GPU, &[MaxVersion(6), Check(gpu::depthwise)]).later(&[(since(2, 13), In(1, QI4))]));
    /// The weights are [outputs, height, width, inputs].
    TRANSPOSE_CONV = tfl("tfl.transpose_conv")
        .takes(&[port("output_shape", I32).rank(1), port("weights", F32 | Q8).rank(4), INPUT, BIAS])
        .gives(&[port("output", F32 | Q).rank(4)])
        .attrs(&[padding(0), step("stride_w", 1), step("stride_h", 2), activation(3), bias_type(4)])
        .verify(checks::gives_requested_shape)
        .quant(QuantRule::Affine { input: 2, weights: 1, axis: Some(0), bias: Some(3) })
        .meaning(|op| is(TransposedConv::new("NHWC", "OHWI", window(op)?, fused(op)?)?))
        .integer(|op| integer::product(op, TransposedConv::new("NHWC", "OHWI", window(op)?, Activation::NONE)?))
        .with(&builtin(67, since(1, 9)).options(49).demands(&[LikeResult(&[2])]).features(&[
            version(2, since(2, 2), In(1, QI8)), version(3, since(2, 3), In(3, !NONE)), version(4, since(2, 13), Set(ACTIVATION)),
            version(5, since(2, 15), Set("quantized_bias_type")),
        ])
            .data(2).records(20, 88).reading_twice().persistent(memory::channel_factors)
            .micro("TransposeConv", SIGNED, &[]).scratch(memory::transposed_convolution)
            .ethos(Q, &[Constants(&[0, 1, 3]), Check(ethos::transposed_convolution), Check(ethos::light_weights)])
            .gpu(ON_GPU, &[MaxVersion(3), Constants(&[0])]).later(&[(since(2, 17), All(&[In(2, F32), In(1, QI8)]))]));
    /// The filter is [depth, height, width, inputs, outputs].
    CONV_3D = tfl("tfl.conv_3d")
        .takes(&[port("input", F32).rank(5), port("filter", F32).rank(5), FLOAT_BIAS])
        .gives(&[port("output", F32)])
        .attrs(VOLUME)
        .meaning(|op| convolution(op, "NDHWC", "DHWIO"))
        .with(&builtin(132, since(2, 5)).options(106).ones(&[5, 6, 7]).demands(&[
            Check(|op| checks::same_size(op, (0, 4), (1, 3))), Check(|op| checks::same_size(op, (2, 0), (1, 4))),
        ]));
    /// The filter is [depth, height, width, outputs, inputs].
    CONV_3D_TRANSPOSE = tfl("tfl.conv_3d_transpose")
        .takes(&[port("output_shape", I32).rank(1), port("filter", F32).rank(5), port("input", F32).rank(5), FLOAT_BIAS])
        .gives(&[port("output", F32)])
        .attrs(VOLUME)
        .meaning(|op| is(TransposedConv::new("NDHWC", "DHWOI", window(op)?, fused(op)?)?))
        .with(&builtin(141, since(2, 6)).options(106).ones(&[5, 6, 7]).demands(&[
            Check(|op| checks::same_size(op, (2, 4), (1, 4))), Check(|op| checks::same_size(op, (3, 0), (1, 3))),
        ])
            .later(&[(since(2, 9), In(3, F32))]));
    AVERAGE_POOL_2D = moves!("tfl.average_pool_2d", F32 | Q, 4..=4).attrs(POOL)
        .meaning(|op| is(pool(op, PoolFn::Reduce(ReduceFn::Mean))?))
        .integer(|op| integer::average_pool(op, pool(op, PoolFn::Reduce(ReduceFn::Mean))?))
        .with(&builtin(1, since(1, 5)).options(5).demands(&[AllAlike]).features(&[V2_INT8, V3_INT16])
            .records(40, 32)
            .micro("AveragePool2D", SIGNED, &[]).ethos(Q, &[Check(ethos::average_pool)]).gpu(ON_GPU, &[]));
    MAX_POOL_2D = moves!("tfl.max_pool_2d", F32 | Q, 4..=4).attrs(POOL)
        .meaning(|op| is(pool(op, PoolFn::Reduce(ReduceFn::Max))?))
        .with(&builtin(17, since(1, 5)).options(5).demands(&[AllAlike]).features(&[V2_INT8, V3_INT16])
            .records(40, 32)
            .micro("MaxPool2D", SIGNED, &[]).ethos(Q, &[Check(ethos::pool)]).gpu(ON_GPU, &[]));
    L2_POOL_2D = tfl("tfl.l2_pool_2d").takes(&[port("input", F32).rank(4)]).gives(&[port("output", F32)]).attrs(POOL)
        .meaning(|op| is(pool(op, PoolFn::L2)?))
        .with(&builtin(12, since(1, 5)).options(5)
            .records(40, 20)
            .micro("L2Pool2D", F32, &[]));
}

views! {
    ConvOp for [CONV_2D, DEPTHWISE_CONV_2D, CONV_3D] (input, filter, bias) { padding: Padding }
    PoolOp for [AVERAGE_POOL_2D, MAX_POOL_2D, L2_POOL_2D] (input) { filter_height: i64, filter_width: i64 }
}

fn is_grouped(op: OpRef) -> bool {
    checks::same_size(op, (0, 3), (1, 3)).is_err()
}

/// The strides, dilations and padding of a convolution or a pool.
pub fn window(op: OpRef) -> Result<Window> {
    let per_axis = |names: [&str; 3]| {
        let declared = names.into_iter().filter(|name| op.def().attr(name).is_some());
        declared.map(|name| op.int(name)).collect::<Result<_>>()
    };
    Ok(Window {
        strides: per_axis(["stride_d", "stride_h", "stride_w"])?,
        dilations: per_axis(["dilation_d_factor", "dilation_h_factor", "dilation_w_factor"])?,
        input_dilations: Vec::new(),
        padding: Padding::from_name(op.str("padding")?)?,
    })
}

fn convolution(op: OpRef, data: &str, filter: &str) -> Meant {
    is(Conv { activation: fused(op)?, ..Conv::new(data, filter, window(op)?)? })
}

fn pool(op: OpRef, function: PoolFn) -> Result<Pool> {
    let size = vec![op.int("filter_height")?, op.int("filter_width")?];
    Ok(Pool { function, layout: Layout::named("NHWC")?, size, window: window(op)?, activation: fused(op)? })
}
