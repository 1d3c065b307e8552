//! Padding, resizing, and moving blocks between space, depth and batch.

use litesmith_ir::Attr;

use super::prelude::*;
use crate::syntax::MIRROR_MODE;

const PADDABLE: Types = COMMON | F16 | I1 | F8;
const PADDING: Port = port("padding", INDEX).rank(2);
const PADS: &[Feature] = &[
    V2_INT8,
    version(3, since(2, 4), In(0, INT16)),
    version(4, since(2, 6), RankAbove(0, 4)),
    version(5, since(2, 20), In(0, I1)),
    version(6, since(2, 22), In(0, F8)),
];
const MIRROR_MODES: &[&str] = &["REFLECT", "SYMMETRIC"];
const SIZE: Port = port("size", I32).rank(1);
const RESIZES: &[Demand] = &[LikeResult(&[0]), Size { operand: 1, axis: 0, size: 2 }];
const BLOCK_SHAPE: Port = port("block_shape", I32).rank(1);
const BLOCKS: &[Feature] = &[
    V2_INT8,
    version(3, since(2, 3), Holds(|op| op.operand_type(0).rank() == Some(3))),
    version(4, since(2, 12), In(0, INT16)),
];

rows! {
    PAD = moves!("tfl.pad", PADDABLE, 0..=5, PADDING)
        .axes(AxisRule::PerAxis(&[1]))
        .meaning(|_| is(Pad))
        .with(&builtin(34, since(1, 5)).options(22).demands(&[LikeResult(&[0]), Check(checks::paddings)]).features(PADS)
            .records(0, 56)
            .micro("Pad", MOVABLE, &[Constants(&[1]), Takes(1, I32)]).ethos(Q | I8, FIXED_SECOND)
            .gpu(ON_GPU, &[Constants(&[1]), Takes(1, I32), Check(gpu::four_axes)]));
    PADV2 = moves!("tfl.padv2", PADDABLE, 0..=5, PADDING, port("constant_values", PADDABLE).rank(0))
        .axes(AxisRule::PerAxis(&[1]))
        .meaning(|_| is(Pad))
        .with(&builtin(60, since(1, 9)).options(43).demands(&[LikeResult(&[0, 2]), Check(checks::paddings)]).features(PADS)
            .records(0, 56)
            .micro("PadV2", MOVABLE, &[Constants(&[1]), Takes(1, I32)]).ethos(Q | I8, &[Constants(&[1, 2])])
            .gpu(F32, &[Constants(&[1, 2]), Takes(1, I32), Check(gpu::four_axes)]));
    /// [`mirror_mode`] makes the attribute.
    MIRROR_PAD = moves!("tfl.mirror_pad", COMMON, ANY_RANK, port("pad", INDEX).rank(2))
        .attrs(&[attr("mode", AttrKind::Keyword(MIRROR_MODE, MIRROR_MODES)).field(0)])
        .axes(AxisRule::PerAxis(&[1]))
        .meaning(|op| is(MirrorPad { repeats_border: op.attr("mode") == Some(&mirror_mode(true)) }))
        .with(&builtin(100, since(1, 13)).options(77).demands(&[LikeResult(&[0])])
            .features(&[version(2, since(2, 3), In(0, INT8)), version(3, since(2, 13), In(0, INT16))])
            .records(4, 20)
            .micro("MirrorPad", F32 | INT8, &[MaxAxes(5)]).scratch(memory::indices)
            .ethos(Q | I8 | I32, FIXED_SECOND)
            .gpu(ON_GPU, &[Constants(&[1]), Takes(1, I32), Check(gpu::mirror_pad)]));
    DILATE = moves!("tfl.dilate", DILATABLE, 0..=6, port("dilations", I32).rank(1), port("padding_value", DILATABLE).rank(0))
        .quant(QuantRule::Float)
        .meaning(|_| is(Dilate))
        .with(&builtin(203, since(2, 15)).options_2(18).demands(&[LikeResult(&[0, 2])]));
    RESIZE_BILINEAR = moves!("tfl.resize_bilinear", F32 | Q, 4..=4, SIZE)
        .attrs(&[flag("align_corners", 2), flag("half_pixel_centers", 3).optional()])
        .meaning(|op| is(resize(op)?))
        .integer(|op| integer::bilinear(op, resize(op)?))
        .with(&builtin(23, since(1, 7)).options(15).demands(RESIZES)
            .features(&[V2_INT8, version(3, since(2, 2), Set("half_pixel_centers")), version(4, since(2, 5), In(0, INT16))])
            .records(2, 0)
            .micro("ResizeBilinear", F32 | QI8, FIXED_SECOND)
            .ethos(Q, &[Constants(&[1]), Check(ethos::resize_bilinear)]).gpu(ON_GPU, FIXED_SECOND));
    RESIZE_NEAREST_NEIGHBOR = moves!("tfl.resize_nearest_neighbor", F32 | INT8 | UINT8 | INT16, 4..=4, SIZE)
        .attrs(&[flag("align_corners", 0), flag("half_pixel_centers", 1).optional()])
        .meaning(|op| is(resize(op)?))
        .with(&builtin(97, since(1, 13)).options(74).demands(RESIZES).features(&[
            V2_INT8, version(3, since(2, 3), Any(&[Set("half_pixel_centers"), Set("align_corners")])), version(4, since(2, 4), In(0, INT16)),
        ])
            .records(2, 0)
            .micro("ResizeNearestNeighbor", F32 | INT8 | INT16, FIXED_SECOND)
            .ethos(Q, &[Constants(&[1]), Check(ethos::resize_nearest)]).gpu(ON_GPU, FIXED_SECOND));
    SPACE_TO_DEPTH = moves!("tfl.space_to_depth", COMMON & !INT16, 4..=4).attrs(&[int("block_size", 0).at_least(1)])
        .meaning(|op| is(SpaceToDepth { block: op.size("block_size")?, channels_first: false }))
        .with(&builtin(26, since(1, 5)).options(19).demands(&[AllAlike]).features(&[V2_INT8])
            .records(4, 20)
            .micro("SpaceToDepth", F32 | INT8, &[]).gpu(ON_GPU, &[]));
    DEPTH_TO_SPACE = moves!("tfl.depth_to_space", COMMON & !INT16, 4..=4).attrs(&[int("block_size", 0).at_least(1)])
        .meaning(|op| is(DepthToSpace { block: op.size("block_size")?, channels_first: false }))
        .with(&builtin(5, since(2, 1)).options(94).demands(&[AllAlike]).features(&[version(2, since(2, 5), In(0, INT8))])
            .records(4, 20)
            .micro("DepthToSpace", F32 | INT8, &[]).gpu(ON_GPU, &[]));
    SPACE_TO_BATCH_ND = moves!("tfl.space_to_batch_nd", COMMON, 3..=4, BLOCK_SHAPE, port("paddings", I32).rank(2))
        .meaning(|_| is(SpaceToBatch))
        .with(&builtin(38, since(1, 6)).options(25).demands(&[LikeResult(&[0])]).features(BLOCKS)
            .records(0, 4)
            .micro("SpaceToBatchNd", F32 | INT8, &[Constants(&[1, 2]), Check(micro::no_padding)])
            .later(&[(since(2, 13), In(0, INT16))]));
    BATCH_TO_SPACE_ND = moves!("tfl.batch_to_space_nd", COMMON, 3..=4, BLOCK_SHAPE, port("indices", I32).rank(2))
        .meaning(|_| is(BatchToSpace))
        .with(&builtin(37, since(1, 6)).options(24).demands(&[LikeResult(&[0])]).features(BLOCKS)
            .micro("BatchToSpaceNd", F32 | INT8, &[Constants(&[1, 2])]).later(&[(since(2, 13), In(0, INT16))]));
}

views! {
    PadOp for [PAD, PADV2, MIRROR_PAD] (input, paddings) {}
    PadV2Op for [PADV2] (input, paddings, filler) {}
    ResizeOp for [RESIZE_BILINEAR, RESIZE_NEAREST_NEIGHBOR] (input, size) { align_corners: bool, half_pixel_centers: bool }
    BlockOp for [SPACE_TO_DEPTH, DEPTH_TO_SPACE] (input) { block_size: i64 }
}

const DILATABLE: Types = F32 | F64 | I8 | I16 | I32 | I64 | U8 | U16 | U32 | U64;

/// The `mode` of [`MIRROR_PAD`]: whether the edge itself is repeated.
pub fn mirror_mode(symmetric: bool) -> Attr {
    Attr::enumeration(MIRROR_MODE, MIRROR_MODES[usize::from(symmetric)])
}

/// What a [`RESIZE_BILINEAR`] or a [`RESIZE_NEAREST_NEIGHBOR`] computes.
pub fn resize(op: OpRef) -> Result<Resize> {
    let interpolation =
        if op.def() == &RESIZE_BILINEAR { Interpolation::Bilinear } else { Interpolation::Nearest };
    let (align_corners, half_pixel_centers) = (op.bool("align_corners")?, op.bool("half_pixel_centers")?);
    Ok(Resize { interpolation, align_corners, half_pixel_centers, result_type: None })
}
