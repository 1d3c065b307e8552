//! Reductions and searches.

use litesmith_ir::{Analysis, Dim, Op};

use super::prelude::*;

macro_rules! reduction {
    ($name:ident, $function:ident) => {
        tf!($name(input, reduction_indices) -> output: T | bool).attrs(&[flag("keep_dims", false)])
            .meaning(|op| is(Reduce { function: ReduceFn::$function, axes: None, keep_dims: op.bool("keep_dims")? }))
    };
}

macro_rules! running {
    ($name:ident, $function:ident) => {
        tf!($name(x, axis) -> out: T).attrs(&[flag("exclusive", false), flag("reverse", false)]).meaning(|op| {
            is(Cumulative { function: ReduceFn::$function, exclusive: op.bool("exclusive")?, reverse: op.bool("reverse")? })
        })
    };
}

macro_rules! segments {
    ($name:ident, $function:ident) => {
        tf!($name(data, segment_ids, num_segments) -> output: T).meaning(|_| is(Segments(ReduceFn::$function)))
    };
}

const PADDED: &[AttrSpec] = &[flag("pad_to_max_output_size", false)];

rows! {
    SUM = reduction!(Sum, Sum).twin("tfl.sum");
    MEAN = reduction!(Mean, Mean).twin("tfl.mean");
    PROD = reduction!(Prod, Prod).twin("tfl.reduce_prod");
    MAX = reduction!(Max, Max).twin("tfl.reduce_max");
    MIN = reduction!(Min, Min).twin("tfl.reduce_min");
    ANY = reduction!(Any, Max).twin("tfl.reduce_any");
    ALL = reduction!(All, Min).twin("tfl.reduce_all");
    CUMSUM = running!(Cumsum, Sum).twin("tfl.cumsum");
    CUMPROD = running!(Cumprod, Prod);
    SEGMENT_SUM = tf!(SegmentSum(data, segment_ids) -> output: T).meaning(|_| is(Segments(ReduceFn::Sum)));
    SEGMENT_SUM_V2 = segments!(SegmentSumV2, Sum).twin("tfl.unsorted_segment_sum");
    UNSORTED_SEGMENT_SUM = segments!(UnsortedSegmentSum, Sum).twin("tfl.unsorted_segment_sum");
    UNSORTED_SEGMENT_PROD = segments!(UnsortedSegmentProd, Prod).twin("tfl.unsorted_segment_prod");
    UNSORTED_SEGMENT_MAX = segments!(UnsortedSegmentMax, Max).twin("tfl.unsorted_segment_max");
    UNSORTED_SEGMENT_MIN = segments!(UnsortedSegmentMin, Min).twin("tfl.unsorted_segment_min");

    ARG_MAX = tf!(ArgMax(input, dimension) -> output: output_type | int64)
        .meaning(|op| is(ArgReduce { largest: true, index_type: index_dtype(op, 0) })).twin("tfl.arg_max");
    ARG_MIN = tf!(ArgMin(input, dimension) -> output: output_type | int64)
        .meaning(|op| is(ArgReduce { largest: false, index_type: index_dtype(op, 0) })).twin("tfl.arg_min");
    TOP_K_V2 = tf!(TopKV2(input, k) -> values: T, indices: index_type | int32).attrs(&[flag("sorted", true)])
        .meaning(|op| is(TopK { k: None, index_type: index_dtype(op, 1) })).twin("tfl.topk_v2");
    /// The exact choice meets any target for its recall.
    APPROX_TOP_K = tf!(ApproxTopK(input) -> values: T, indices: int32)
        .attrs(&[
            attr("k", AttrKind::I64), int("reduction_dimension", -1), flag("is_max_k", true), flag("aggregate_to_topk", true),
            unread("recall_target"), unread("reduction_input_size_override"),
        ])
        .meaning(|op| {
            let is_last = matches!(op.int("reduction_dimension")?, axis if axis == -1 || Some((axis as usize).wrapping_add(1)) == op.operand_type(0).rank());
            ensure!(is_last && op.bool("is_max_k")? && op.bool("aggregate_to_topk")?, "litesmith finds only the largest along the last axis");
            is(TopK { k: Some(op.int("k")?), index_type: DType::I32 })
        });
    UNIQUE = tf!(Unique(x) -> y: T, idx: out_idx | int32).meaning(|op| is(Unique { index_type: index_dtype(op, 1) }))
        .twin("tfl.unique");

    NON_MAX_SUPPRESSION_V3 = tf!(
        NonMaxSuppressionV3(boxes, scores, max_output_size, iou_threshold, score_threshold) -> selected_indices: int32
    )
        .meaning(suppression);
    NON_MAX_SUPPRESSION_V4 = tf!(
        NonMaxSuppressionV4(boxes, scores, max_output_size, iou_threshold, score_threshold)
            -> selected_indices: int32, valid_outputs: int32
    )
        .attrs(PADDED)
        .meaning(suppression);
    NON_MAX_SUPPRESSION_V5 = tf!(
        NonMaxSuppressionV5(boxes, scores, max_output_size, iou_threshold, score_threshold, soft_nms_sigma)
            -> selected_indices: int32, selected_scores: T | float32, valid_outputs: int32
    )
        .attrs(PADDED)
        .meaning(suppression);
    COMBINED_NON_MAX_SUPPRESSION = tf!(
        CombinedNonMaxSuppression(boxes, scores, max_output_size_per_class, max_total_size, iou_threshold, score_threshold)
            -> nmsed_boxes: float32, nmsed_scores: float32, nmsed_classes: float32, valid_detections: int32
    )
        .attrs(&[flag("pad_per_class", false), flag("clip_boxes", true)])
        .flow(detection_facts);
}

fn detection_facts(analysis: &mut Analysis, op: Op, inputs: &[Fact]) -> Result<Vec<Fact>> {
    let (batch, classes) = (inputs[0].dim(0), inputs[1].dim(2));
    let [per_class, mut count] = [2, 3].map(|index| inputs[index].int().map_or(Dim::Unknown, Dim::from_size));
    if analysis.module.op(op).bool("pad_per_class")? {
        count = count.map(|total| Some(total.min((per_class * classes).known()?)));
    }
    let list = Fact::new(DType::F32, [batch, count]);
    let boxes = Fact::new(DType::F32, [batch, count, Dim::Known(4)]);
    Ok(vec![boxes, list.clone(), list, Fact::new(DType::I32, [batch])])
}

/// More than any two boxes overlap.
const NO_OVERLAP_LIMIT: f64 = 2.0;

fn suppression(op: OpRef) -> Meant {
    let (soft, padded) = (op.operands().len() > 5, op.bool("pad_to_max_output_size").unwrap_or(false));
    is(Suppression {
        choice: NonMaxSuppression { soft, padded, drops_at_limit: false },
        results: op.def().results.len(),
    })
}

/// Where scores decay, TensorFlow ignores the limit on the overlap.
struct Suppression {
    choice: NonMaxSuppression,
    results: usize,
}

impl Meaning for Suppression {
    fn infer(&self, inputs: &[Fact]) -> Result<Vec<Fact>> {
        Ok(self.choice.infer(inputs)?.into_iter().take(self.results).collect())
    }

    fn eval(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let mut inputs = inputs.to_vec();
        if self.choice.soft && inputs[5].to_f64()? > 0.0 {
            inputs[3] = Tensor::full(inputs[3].dtype(), &[], NO_OVERLAP_LIMIT)?;
        }
        Ok(self.choice.eval(&inputs)?.into_iter().take(self.results).collect())
    }
}
