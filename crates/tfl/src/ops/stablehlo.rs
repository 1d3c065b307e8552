//! The builtins that carry StableHLO ops. Their attributes are the schema's options, and their regions
//! are functions. LiteRT has kernels for only some; the rest are there for accelerators.

use super::prelude::*;

const fn carried(name: &'static str) -> OpDef {
    tfl(name).takes_any().gives_any()
}

const fn list(name: &'static str, field: u16) -> AttrSpec {
    attr(name, AttrKind::Ints).usually(Literal::Ints(&[])).field(field)
}

const fn long(name: &'static str, field: u16) -> AttrSpec {
    attr(name, AttrKind::I64).field(field)
}

const fn text(name: &'static str, field: u16) -> AttrSpec {
    attr(name, AttrKind::Str).usually(Literal::Str("")).field(field)
}

const FIRST: (u8, u8) = (2, 15);
const NUMBERS: Types = F32 | F16 | F64 | I8 | I16 | I32 | I64 | U8 | U16 | U32 | U64;

/// An element-wise op that does not broadcast.
const fn pair(name: &'static str) -> OpDef {
    const OPERANDS: &[Port] = &[port("lhs", NUMBERS | BF16 | I1), port("rhs", NUMBERS | BF16 | I1)];
    carried(name).takes(OPERANDS)
}

rows! {
    STABLEHLO_LOGISTIC = carried("tfl.stablehlo_logistic").with(&builtin(162, FIRST));
    STABLEHLO_ADD = pair("tfl.stablehlo_add").meaning(|_| is(BinaryFn::Add)).with(&builtin(163, since(2, 16)));
    STABLEHLO_DIVIDE = carried("tfl.stablehlo_divide").with(&builtin(164, FIRST));
    STABLEHLO_MULTIPLY = pair("tfl.stablehlo_multiply").meaning(|_| is(BinaryFn::Mul)).with(&builtin(165, since(2, 16)));
    STABLEHLO_MAXIMUM = pair("tfl.stablehlo_maximum").meaning(|_| is(BinaryFn::Max)).with(&builtin(166, since(2, 16)));
    STABLEHLO_RESHAPE = carried("tfl.stablehlo_reshape").with(&builtin(167, FIRST));
    STABLEHLO_CLAMP = carried("tfl.stablehlo_clamp").with(&builtin(168, FIRST));
    STABLEHLO_CONCATENATE = carried("tfl.stablehlo_concatenate").attrs(&[long("dimension", 0)])
        .with(&builtin(169, FIRST).options_2(1));
    STABLEHLO_BROADCAST_IN_DIM = carried("tfl.stablehlo_broadcast_in_dim").attrs(&[list("broadcast_dimensions", 0)])
        .with(&builtin(170, FIRST).options_2(2));
    STABLEHLO_CONVOLUTION = carried("tfl.stablehlo_convolution")
        .attrs(&[
            list("window_strides", 0), list("padding", 1), list("lhs_dilation", 2), list("rhs_dilation", 3),
            list("window_reversal", 4), long("input_batch_dimension", 5), long("input_feature_dimension", 6),
            list("input_spatial_dimensions", 7), long("kernel_input_feature_dimension", 8),
            long("kernel_output_feature_dimension", 9), list("kernel_spatial_dimensions", 10),
            long("output_batch_dimension", 11), long("output_feature_dimension", 12),
            list("output_spatial_dimensions", 13), long("feature_group_count", 14), long("batch_group_count", 15),
            list("precision_config", 16),
        ])
        .with(&builtin(171, FIRST).options_2(4).wires(&[(4, Wire::Ints(DType::Bool)), (16, Wire::Ints(DType::I32))]));
    STABLEHLO_SLICE = carried("tfl.stablehlo_slice")
        .attrs(&[list("start_indices", 0), list("limit_indices", 1), list("strides", 2)])
        .with(&builtin(172, FIRST).options_2(3));
    STABLEHLO_CUSTOM_CALL = carried("tfl.stablehlo_custom_call")
        .attrs(&[
            text("call_target_name", 0), flag("has_side_effect", 1), text("backend_config", 2), int("api_version", 3),
            attr("called_computations", AttrKind::Array).field(4), text("custom_attributes", 5),
        ])
        .effect(Effect::Writes)
        .with(&builtin(173, FIRST).options_2(5).wires(&[(4, Wire::Functions)]));
    STABLEHLO_REDUCE = carried("tfl.stablehlo_reduce").attrs(&[list("dimensions", 0), function("body", 1)])
        .with(&builtin(174, FIRST).options_2(6));
    STABLEHLO_ABS = carried("tfl.stablehlo_abs").with(&builtin(175, FIRST));
    STABLEHLO_AND = pair("tfl.stablehlo_and").meaning(|_| is(BinaryFn::And)).with(&builtin(176, since(2, 17)));
    STABLEHLO_COSINE = carried("tfl.stablehlo_cosine").with(&builtin(177, FIRST));
    STABLEHLO_EXPONENTIAL = carried("tfl.stablehlo_exponential").with(&builtin(178, FIRST));
    STABLEHLO_FLOOR = carried("tfl.stablehlo_floor").with(&builtin(179, FIRST));
    STABLEHLO_LOG = carried("tfl.stablehlo_log").with(&builtin(180, FIRST));
    STABLEHLO_MINIMUM = pair("tfl.stablehlo_minimum").meaning(|_| is(BinaryFn::Min)).with(&builtin(181, since(2, 16)));
    STABLEHLO_NEGATE = carried("tfl.stablehlo_negate").with(&builtin(182, FIRST));
    STABLEHLO_OR = carried("tfl.stablehlo_or").with(&builtin(183, FIRST));
    STABLEHLO_POWER = carried("tfl.stablehlo_power").with(&builtin(184, FIRST));
    STABLEHLO_REMAINDER = carried("tfl.stablehlo_remainder").with(&builtin(185, FIRST));
    STABLEHLO_RSQRT = carried("tfl.stablehlo_rsqrt").with(&builtin(186, FIRST));
    STABLEHLO_SELECT = carried("tfl.stablehlo_select").with(&builtin(187, FIRST));
    STABLEHLO_SUBTRACT = carried("tfl.stablehlo_subtract").with(&builtin(188, FIRST));
    STABLEHLO_TANH = carried("tfl.stablehlo_tanh").with(&builtin(189, FIRST));
    STABLEHLO_SCATTER = carried("tfl.stablehlo_scatter")
        .attrs(&[
            flag("indices_are_sorted", 0), list("update_window_dims", 1), list("inserted_window_dims", 2),
            list("scatter_dims_to_operand_dims", 3), long("index_vector_dim", 4), flag("unique_indices", 5),
            function("update_computation", 6),
        ])
        .with(&builtin(190, FIRST).options_2(7));
    STABLEHLO_COMPARE = carried("tfl.stablehlo_compare").attrs(&[int("comparison_direction", 0), int("compare_type", 1)])
        .with(&builtin(191, FIRST).options_2(8));
    STABLEHLO_CONVERT = carried("tfl.stablehlo_convert").with(&builtin(192, FIRST));
    STABLEHLO_DYNAMIC_SLICE = carried("tfl.stablehlo_dynamic_slice").attrs(&[list("slice_sizes", 0)])
        .with(&builtin(193, FIRST).options_2(9));
    STABLEHLO_DYNAMIC_UPDATE_SLICE = carried("tfl.stablehlo_dynamic_update_slice").with(&builtin(194, FIRST));
    STABLEHLO_PAD = carried("tfl.stablehlo_pad")
        .attrs(&[list("edge_padding_low", 0), list("edge_padding_high", 1), list("interior_padding", 2)])
        .with(&builtin(195, since(2, 16)).options_2(10));
    STABLEHLO_IOTA = carried("tfl.stablehlo_iota").attrs(&[long("iota_dimension", 0)])
        .with(&builtin(196, FIRST).options_2(11));
    STABLEHLO_DOT_GENERAL = carried("tfl.stablehlo_dot_general")
        .attrs(&[
            list("lhs_batching_dimensions", 0), list("rhs_batching_dimensions", 1), list("lhs_contracting_dimensions", 2),
            list("rhs_contracting_dimensions", 3), list("precision_config", 4),
        ])
        .with(&builtin(197, FIRST).options_2(12).wires(&[(4, Wire::Ints(DType::I32))]));
    STABLEHLO_REDUCE_WINDOW = carried("tfl.stablehlo_reduce_window")
        .attrs(&[
            list("window_dimensions", 0), list("window_strides", 1), list("base_dilations", 2),
            list("window_dilations", 3), list("padding", 4), function("body", 5),
        ])
        .with(&builtin(198, since(2, 16)).options_2(13));
    STABLEHLO_SORT = carried("tfl.stablehlo_sort")
        .attrs(&[long("dimension", 0), flag("is_stable", 1), function("comparator", 2)])
        .with(&builtin(199, FIRST).options_2(14));
    STABLEHLO_WHILE = carried("tfl.stablehlo_while").attrs(&[function("cond", 0), function("body", 1)])
        .effect(Effect::Writes)
        .with(&builtin(200, FIRST).options_2(15));
    STABLEHLO_GATHER = carried("tfl.stablehlo_gather")
        .attrs(&[
            list("offset_dims", 0), list("collapsed_slice_dims", 1), list("start_index_map", 2),
            long("index_vector_dim", 3), list("slice_sizes", 4), flag("indices_are_sorted", 5),
        ])
        .with(&builtin(201, since(2, 16)).options_2(16));
    STABLEHLO_TRANSPOSE = carried("tfl.stablehlo_transpose").attrs(&[list("permutation", 0)])
        .with(&builtin(202, FIRST).options_2(17));
    STABLEHLO_RNG_BIT_GENERATOR = carried("tfl.stablehlo_rng_bit_generator")
        .attrs(&[choice("algorithm", &["DEFAULT", "PHILOX", "THREEFRY"], 0)])
        .with(&builtin(204, FIRST).options_2(19));
    /// A named operation that an accelerator may have. Otherwise its decomposition runs. It is never inlined.
    STABLEHLO_COMPOSITE = carried("tfl.stablehlo_composite")
        .attrs(&[
            text("name", 0), function("decomposition", 1), text("composite_attributes", 2),
            choice("composite_attributes_format", &["FLEXBUFFERS"], 3), int("version", 4).usually(Literal::Int(0)),
        ])
        .effect(Effect::Writes)
        .control(|op, planner| {
            let body = planner.function(op.symbol("decomposition")?)?;
            litesmith_ir::eval::control(move |inputs, run| run.call(&body, inputs))
        })
        .with(&builtin(206, since(2, 17)).options_2(21));
    STABLEHLO_SHIFT_LEFT = pair("tfl.stablehlo_shift_left").meaning(|_| is(BinaryFn::ShiftLeft))
        .with(&builtin(207, since(2, 17)).options_2(22));
    STABLEHLO_CBRT = unary!("tfl.stablehlo_cbrt", FLOAT).meaning(|_| is(Unary::Cbrt)).with(&builtin(208, since(2, 17)));
    STABLEHLO_CASE = carried("tfl.stablehlo_case").attrs(&[attr("branches", AttrKind::Array).field(0)])
        .effect(Effect::Writes)
        .with(&builtin(209, since(2, 17)).options_2(23).wires(&[(0, Wire::Functions)]));
}
