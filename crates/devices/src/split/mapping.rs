//! Along one axis of an op's result: which part of the input a part of the result needs.

use super::region::Span;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Mapping {
    /// The op can only compute all of the axis.
    Whole,
    /// Each index needs the same index.
    Same,
    /// As `Same`, for the outputs of a dense layer. With only one, its kernel would round the scale another way.
    AtLeastTwo,
    /// A slice from this index on.
    Shifted(i64),
    /// A convolution's or a pool's.
    Window(Window),
    /// Each index of the input gives `factor` results, which also read `halo` of its neighbours on each side.
    Upsampled { input_len: i64, factor: i64, halo: i64 },
    /// A transposed convolution's. Here `padding` is what is cut from the start of the result.
    Transposed(Window),
    /// `before` and `after` are the amounts of padding.
    Padded { input_len: i64, before: i64, after: i64 },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Window {
    pub input_len: i64,
    /// From the first tap to the last.
    pub span: i64,
    pub stride: i64,
    /// Before the input.
    pub padding: i64,
}

/// An op that is given `input` computes `result`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Reach {
    pub input: Span,
    /// It holds what was wanted. Any more may be wrong, as it lacks neighbours, or lie outside the tensor.
    pub result: Span,
}

/// How much `SAME` padding comes before an input of `len`.
pub(super) fn same_padding(len: i64, span: i64, stride: i64) -> i64 {
    ((ceil_div(len, stride) - 1) * stride + span - len).max(0) / 2
}

pub(super) fn ceil_div(a: i64, b: i64) -> i64 {
    -(-a).div_euclid(b)
}

impl Mapping {
    /// For `wanted` of a result with `len` indices. A window has its padding left out: see [`Window::overhang`].
    pub fn reach(self, wanted: Span, len: i64) -> Reach {
        let Span { start, end } = wanted;
        let unchanged = |span| Reach { input: span, result: span };
        match self {
            Self::Whole => unchanged(Span::whole(len)),
            Self::Same => unchanged(wanted),
            Self::AtLeastTwo => unchanged(Span::new(start.min(len - 2), end.max(start + 2)).clipped(len)),
            Self::Shifted(offset) => Reach { input: Span::new(start + offset, end + offset), result: wanted },
            Self::Window(window) => {
                let mut input = window.taps(wanted).clipped(window.input_len);
                // The kernel skips what a stride leaves over, so that needs no slice.
                if end == len {
                    input.end = window.input_len;
                }
                Reach { input, result: wanted }
            }
            Self::Upsampled { input_len, factor, halo } => {
                let input = Span::new(start / factor - halo, ceil_div(end, factor) + halo).clipped(input_len);
                Reach { input, result: Span::new(input.start * factor, input.end * factor) }
            }
            Self::Transposed(window) => window.transposed_reach(wanted, len),
            Self::Padded { input_len, before, after } => {
                // A part that touches a border computes all of it, from enough of the input to mirror.
                let (has_start, has_end) = (start <= before, end >= before + input_len);
                let mut input = Span::new(start - before, end - before);
                if has_start {
                    input.end = input.end.max(before + 1);
                }
                if has_end {
                    input.start = input.start.min(input_len - after - 1);
                }
                let input = input.clipped(input_len);
                let result_start = if has_start { 0 } else { input.start + before };
                let result_end = if has_end { len } else { input.end + before };
                Reach { input, result: Span::new(result_start, result_end) }
            }
        }
    }

    /// For a window that moves: how far it reads past the place of its result, as a share of the input.
    pub fn look_ahead(self) -> Option<f64> {
        let Self::Window(Window { input_len, span, stride, padding }) = self else { return None };
        (input_len > 1).then(|| (span - stride - padding).max(0) as f64 / input_len as f64)
    }

    /// Whether neighbouring parts of the result need some of the same input.
    pub fn has_halo(self) -> bool {
        match self {
            Self::Window(window) | Self::Transposed(window) => window.span > window.stride,
            Self::Upsampled { halo, .. } => halo > 0,
            _ => false,
        }
    }
}

impl Window {
    /// All that the windows of `wanted` cover, padding included.
    fn taps(self, wanted: Span) -> Span {
        Span::new(
            wanted.start * self.stride - self.padding,
            (wanted.end - 1) * self.stride - self.padding + self.span,
        )
    }

    /// How far the windows of `wanted` reach past the start and the end of the input.
    pub fn overhang(self, wanted: Span) -> [i64; 2] {
        let taps = self.taps(wanted);
        [(-taps.start).max(0), (taps.end - self.input_len).max(0)]
    }

    /// As [`Mapping::reach`], for an op that keeps its `SAME` padding. It then pads the cut edges too, which gives
    /// some wrong results there. The input is the shortest on which its windows fall where they do on the whole.
    pub fn reach_with_same_padding(self, wanted: Span, len: i64) -> Reach {
        let needed = self.taps(wanted).clipped(self.input_len);
        let whole = Reach { input: Span::whole(self.input_len), result: Span::whole(len) };
        if wanted.len() == len {
            return whole;
        }
        let aligned = |input: Span| {
            let shift = input.start - same_padding(input.len(), self.span, self.stride) + self.padding;
            let first = shift.div_euclid(self.stride);
            let result = Span::new(first, first + ceil_div(input.len(), self.stride));
            (shift.rem_euclid(self.stride) == 0 && result.contains(wanted)).then_some(Reach { input, result })
        };
        let widenings =
            (0..2 * self.stride).flat_map(|total| (0..=total).map(move |before| (before, total - before)));
        let inputs = widenings.map(|(before, after)| Span::new(needed.start - before, needed.end + after));
        inputs.filter(|&input| whole.input.contains(input)).find_map(aligned).unwrap_or(whole)
    }

    /// Each index that is left out of the input takes one stride from the result, so the padding stays the same.
    fn transposed_reach(self, wanted: Span, len: i64) -> Reach {
        let Self { input_len, span, stride, padding } = self;
        let first_read = ceil_div(wanted.start + padding - span + 1, stride);
        let last_read = (wanted.end - 1 + padding) / stride;
        let start = first_read.min(wanted.start / stride).clamp(0, input_len - 1);
        let end = (last_read + 1).max(input_len - (len - wanted.end) / stride).clamp(start + 1, input_len);
        Reach {
            input: Span::new(start, end),
            result: Span::new(start * stride, len - (input_len - end) * stride),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spans(len: i64) -> impl Iterator<Item = Span> {
        (0..len).flat_map(move |start| (start + 1..=len).map(move |end| Span::new(start, end)))
    }

    fn geometries() -> impl Iterator<Item = (i64, i64, i64)> {
        (1..12).flat_map(|len| (1..8).flat_map(move |span| (1..4).map(move |stride| (len, span, stride))))
    }

    /// The indices of the whole input that each tap of a `SAME` window on `input` reads.
    fn same_taps(input: Span, span: i64, stride: i64, position: i64) -> Vec<Option<i64>> {
        let first = input.start + position * stride - same_padding(input.len(), span, stride);
        (first..first + span)
            .map(|index| (input.start..input.end).contains(&index).then_some(index))
            .collect()
    }

    #[test]
    fn a_same_window_reads_on_a_part_what_it_reads_on_the_whole() {
        for (input_len, span, stride) in geometries() {
            let window = Window { input_len, span, stride, padding: same_padding(input_len, span, stride) };
            let len = ceil_div(input_len, stride);
            for wanted in spans(len) {
                let Reach { input, result } = window.reach_with_same_padding(wanted, len);
                assert!(result.contains(wanted) && result.len() == ceil_div(input.len(), stride));
                for position in wanted.start..wanted.end {
                    let on_whole = same_taps(Span::whole(input_len), span, stride, position);
                    assert_eq!(same_taps(input, span, stride, position - result.start), on_whole);
                }
            }
        }
    }

    #[test]
    fn a_transposed_window_is_given_all_that_adds_to_the_wanted_results() {
        for (input_len, span, stride) in geometries() {
            let same = (input_len * stride, same_padding(input_len * stride, span, stride));
            for (len, padding) in [same, ((input_len - 1) * stride + span.max(stride), 0)] {
                for wanted in spans(len) {
                    let window = Window { input_len, span, stride, padding };
                    let Reach { input, result } = Mapping::Transposed(window).reach(wanted, len);
                    assert!(result.contains(wanted) && Span::whole(input_len).contains(input));
                    for index in (0..input.start).chain(input.end..input_len) {
                        let first = index * stride - padding;
                        assert!(first + span <= wanted.start || first >= wanted.end);
                    }
                }
            }
        }
    }
}
