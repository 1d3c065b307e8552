//! Ops that pick elements by their values.

use super::prelude::*;

const BOXES: Port = port("boxes", F32).rank(2);
const SCORES: Port = port("scores", F32).rank(1);
const MAX_BOXES: Port = port("max_output_size", I32).rank(0);
const OVERLAP: Port = port("iou_threshold", F32).rank(0);
const MIN_SCORE: Port = port("score_threshold", F32).rank(0);
const SELECTED: Port = port("selected_indices", I32);
const VALID: Port = port("valid_outputs", I32);

rows! {
    TOPK_V2 = tfl("tfl.topk_v2")
        .takes(&[port("input", COMMON).ranks(1, usize::MAX), port("k", I16 | I32).rank(0)])
        .gives(&[port("values", COMMON), port("indices", I16 | I32)])
        .quant(QuantRule::SameScale)
        .meaning(|op| is(TopK { k: None, index_type: index_dtype(op, 1) }))
        .with(&builtin(48, since(1, 7)).options(34).demands(&[LikeResult(&[0])])
            .features(&[V2_INT8, version(3, since(2, 13), Any(&[In(0, INT16), In(1, I16), Out(1, I16)]))]));
    UNIQUE = tfl("tfl.unique")
        .takes(&[port("input", COMMON).rank(1)])
        .gives(&[port("output", COMMON), port("idx", INDEX)])
        .meaning(|op| is(Unique { index_type: index_dtype(op, 1) }))
        .with(&builtin(103, since(1, 14)).options(80).derived(&[(0, Derived::ResultType(1))]).demands(&[LikeResult(&[0])]));
    WHERE = tfl("tfl.where")
        .takes(&[port("condition", I1 | F32 | I8 | U8 | I32 | U32 | I64)])
        .gives(&[port("index", I64)])
        .meaning(|_| is(Where))
        .with(&builtin(109, since(1, 14)).options(85).features(&[version(2, since(2, 8), In(0, !I1))]));
    NON_MAX_SUPPRESSION_V4 = tfl("tfl.non_max_suppression_v4")
        .takes(&[BOXES, SCORES, MAX_BOXES, OVERLAP, MIN_SCORE])
        .gives(&[SELECTED, VALID])
        .meaning(|_| is(NonMaxSuppression { soft: false, padded: true, drops_at_limit: true }))
        .with(&builtin(120, since(2, 1)).options(95).demands(&[Size { operand: 0, axis: 1, size: 4 }]));
    NON_MAX_SUPPRESSION_V5 = tfl("tfl.non_max_suppression_v5")
        .takes(&[BOXES, SCORES, MAX_BOXES, OVERLAP, MIN_SCORE, port("soft_nms_sigma", F32).rank(0)])
        .gives(&[SELECTED, port("selected_scores", F32), VALID])
        .meaning(|_| is(NonMaxSuppression { soft: true, padded: true, drops_at_limit: true }))
        .with(&builtin(121, since(2, 1)).options(96).demands(&[Size { operand: 0, axis: 1, size: 4 }]));
}
