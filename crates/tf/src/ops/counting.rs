//! Counts, searches in sorted lists, and the segment reductions whose empty segments are zero.

use litesmith_ir::{Dim, infer_from_tensors};

use super::prelude::*;

macro_rules! sorted_segments {
    ($name:ident, $function:ident) => {
        tf!($name(data, segment_ids) -> output: T).meaning(|_| is(SortedSegments(ReduceFn::$function)))
    };
}

rows! {
    SEGMENT_MEAN = sorted_segments!(SegmentMean, Mean);
    SEGMENT_MAX = sorted_segments!(SegmentMax, Max);
    SEGMENT_MIN = sorted_segments!(SegmentMin, Min);
    DENSE_BINCOUNT = tf!(DenseBincount(input, size, weights) -> output: T).attrs(&[flag("binary_output", false)])
        .meaning(|op| is(Bincount { is_binary: op.bool("binary_output")? }));
    LOWER_BOUND = tf!(LowerBound(sorted_inputs, values) -> output: out_type | int32)
        .meaning(|op| is(Bound { counted: Relation::Less, index_type: index_dtype(op, 0) }));
    UPPER_BOUND = tf!(UpperBound(sorted_inputs, values) -> output: out_type | int32)
        .meaning(|op| is(Bound { counted: Relation::LessEqual, index_type: index_dtype(op, 0) }));
}

struct SortedSegments(ReduceFn);

impl Meaning for SortedSegments {
    fn infer(&self, inputs: &[Fact]) -> Result<Vec<Fact>> {
        Segments(ReduceFn::Sum).infer(inputs)
    }

    fn eval(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let (zeros, ids) = (Segments(ReduceFn::Sum).eval(inputs)?.swap_remove(0), inputs[1].to_i64s()?);
        ensure!(
            ids.is_sorted() && ids.first().is_none_or(|&first| first >= 0),
            "the segment ids must rise from 0 or more"
        );
        let (reduce, mut start) = (Reduce { function: self.0, axes: Some(vec![0]), keep_dims: true }, 0);
        let (mut rows, mut places) = (Vec::new(), Vec::new());
        for segment in ids.chunk_by(i64::eq) {
            rows.extend(reduce.eval(&[data::slice_axis(&inputs[0], 0, start, segment.len())?])?);
            places.push([vec![segment[0] as usize], vec![0; zeros.rank() - 1]].concat());
            start += segment.len();
        }
        Ok(vec![data::update_all(&zeros, &rows, &places.iter().map(Vec::as_slice).collect::<Vec<_>>())?])
    }
}

/// `(input, size, weights)`: how often each number below `size` occurs in each row. Empty weights are all 1.
struct Bincount {
    is_binary: bool,
}

impl Meaning for Bincount {
    fn infer(&self, inputs: &[Fact]) -> Result<Vec<Fact>> {
        let bins = inputs[1].int().map_or(Dim::Unknown, Dim::from_size);
        let rows = inputs[0]
            .dims()
            .map(|dims| dims[..dims.len().saturating_sub(1)].iter().copied().chain([bins]).collect());
        Ok(vec![Fact::shaped(inputs[2].dtype, rows)])
    }

    fn eval(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let ((dtype, shape), weights) = (infer_from_tensors(self, inputs)?, inputs[2].to_f64s()?);
        let has_weight_for_each = weights.is_empty() || inputs[2].shape() == inputs[0].shape();
        ensure!(has_weight_for_each, "the weights {} do not suit {}", inputs[2], inputs[0]);
        let (bins, width) = (shape[shape.len() - 1], inputs[0].shape().last().copied().unwrap_or(1));
        let mut counts = Tensor::full(DType::F64, &shape, 0.0)?.to_f64s()?;
        for (at, number) in inputs[0]
            .to_i64s()?
            .into_iter()
            .enumerate()
            .filter(|&(_, number)| (0..bins as i64).contains(&number))
        {
            let count = &mut counts[at / width * bins + number as usize];
            *count = if self.is_binary { 1.0 } else { *count + weights.get(at).unwrap_or(&1.0) };
        }
        Ok(vec![Tensor::from_f64s(dtype, &shape, &counts)?])
    }
}

/// `(sorted, values)`, both matrices: how many of the row's sorted numbers stand in the relation to each value.
struct Bound {
    counted: Relation,
    index_type: DType,
}

impl Meaning for Bound {
    fn infer(&self, inputs: &[Fact]) -> Result<Vec<Fact>> {
        Ok(vec![inputs[1].like(self.index_type)])
    }

    fn eval(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let with_axis =
            |index: usize, axis: i32| ExpandDims.eval(&[inputs[index].clone(), Tensor::scalar(axis)]);
        let holds = Compare::new(self.counted).eval(&[with_axis(0, 1)?, with_axis(1, 2)?].concat())?;
        Reduce { function: ReduceFn::Sum, axes: Some(vec![2]), keep_dims: false }
            .eval(&Cast { to: self.index_type }.eval(&holds)?)
    }
}
