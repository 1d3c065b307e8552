//! The features that speech models take, and the decoding of what they give.

use litesmith_ir::{Analysis, Attrs, Dim, Op, Type};

use super::prelude::*;
use super::{ARG_MAX, MAX, PAD_V2};

rows! {
    AUDIO_SPECTROGRAM = tf!(AudioSpectrogram(input) -> spectrogram: float32)
        .attrs(&[attr("window_size", AttrKind::I64), attr("stride", AttrKind::I64), flag("magnitude_squared", false)])
        .flow(spectrogram_facts);
    MFCC = tf!(Mfcc(spectrogram, sample_rate) -> output: float32)
        .attrs(&[
            float("upper_frequency_limit", 4000.0), float("lower_frequency_limit", 20.0),
            int("filterbank_channel_count", 40), int("dct_coefficient_count", 13),
        ])
        .flow(|analysis, op, inputs| {
            let count = analysis.module.op(op).size("dct_coefficient_count")?;
            Ok(vec![Fact::new(DType::F32, [inputs[0].dim(0), inputs[0].dim(1), count.into()])])
        });
    CTC_GREEDY_DECODER = tf!(
        CTCGreedyDecoder(inputs, sequence_length)
            -> decoded_indices: int64, decoded_values: int64, decoded_shape: int64, log_probability: T | float32
    )
        .attrs(&[flag("merge_repeated", false), int("blank_index", -1)])
        .formula(|f| expand(f, decode_greedily));
}

/// From `[samples, channels]` to `[channels, frames, frequencies]`.
fn spectrogram_facts(analysis: &mut Analysis, op: Op, inputs: &[Fact]) -> Result<Vec<Fact>> {
    const LONGEST: i64 = 1 << 24;
    let op = analysis.module.op(op);
    let (size, stride) = (op.int("window_size")?, op.int("stride")?);
    ensure!(
        (2..=LONGEST).contains(&size) && (1..=LONGEST).contains(&stride),
        "a window of {size} samples cannot move by {stride}"
    );
    let frames = inputs[0].dim(0).map(|len| Some(((len - size).div_euclid(stride) + 1).max(0)));
    let frequencies = Dim::from((size as usize).next_power_of_two() / 2 + 1);
    Ok(vec![Fact::new(DType::F32, [inputs[0].dim(1), frames, frequencies])])
}

/// The likeliest class of each step, without blanks, as a sparse matrix with a row for each sequence.
fn decode_greedily<'g>(g: &'g Graph<'g>) -> Results<'g> {
    let [scores, lengths] = g.operands()?;
    let (scores, steps) = (scores.transpose(&[1, 0, 2]), scores.dim(0));
    let best = g.op_as(&ARG_MAX, &[scores, g.int(2)], Attrs::new(), Type::unranked(DType::I32));
    let blank = g.int(g.read(|op| op.int("blank_index"))?).floor_mod(scores.dim(2));
    let is_in_sequence = steps.count().lt(lengths.with_axis(1));
    let mut is_kept = is_in_sequence & best.ne(blank);
    if g.flag("merge_repeated")? {
        let one_in_front = g.constant(Tensor::new(&[2, 2], vec![0i32, 0, 1, 0]));
        let previous = g.op(&PAD_V2, &[best, one_in_front, g.int(-1)]).gather(1, steps.count());
        is_kept = is_kept & best.ne(previous);
    }
    let (counts, kept) = (is_kept.cast(DType::I32).running_sum(1), is_kept.flatten().true_positions());
    let indices = g.pack(&[kept.floor_div(steps), counts.flatten().take(kept) - 1.0], 1);
    let shape = g.pack(&[scores.dim(0), counts.flatten().longest(0)], 0);
    let cost = -scores.reduce(&MAX, &[2]).when(is_in_sequence, 0.0).sum(1).with_axis(1);
    Ok([indices, best.flatten().take(kept), shape]
        .map(|part| part.cast(DType::I64))
        .into_iter()
        .chain([cost])
        .collect())
}
