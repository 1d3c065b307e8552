//! Which input pixels a sliding window covers, in any number of dimensions.

use std::ops::Range;
use std::sync::OnceLock;

use crate::simd::vectorized;

/// Stands for a tap that falls on padding, or between the elements of a dilated input.
pub const PADDING: usize = usize::MAX;

/// How a window moves along one spatial axis.
#[derive(Clone, Copy, Debug)]
pub struct Slide {
    pub input: usize,
    pub output: usize,
    pub size: usize,
    pub stride: usize,
    pub dilation: usize,
    /// The distance between input elements: the stride of a transposed convolution.
    pub input_dilation: usize,
    /// Padding in front. A negative amount crops.
    pub before: isize,
}

impl Slide {
    fn tap(&self, position: usize, tap: usize) -> usize {
        let spread = (position * self.stride + tap * self.dilation) as isize - self.before;
        let index = spread.unsigned_abs() / self.input_dilation;
        let on_element = spread >= 0 && index < self.input && index * self.input_dilation == spread as usize;
        if on_element { index } else { PADDING }
    }
}

/// The windows over a batch of channels-last images. Pixels are counted across the whole batch.
pub struct Windows {
    slides: Vec<Slide>,
    /// The taps of every position along the last axis.
    line: Vec<usize>,
    /// The taps of an output line that meets no padding across lines, counted from its first input line.
    inner_line: OnceLock<Vec<usize>>,
}

impl Windows {
    pub fn new(slides: &[Slide]) -> Self {
        let point =
            Slide { input: 1, output: 1, size: 1, stride: 1, dilation: 1, input_dilation: 1, before: 0 };
        let slides = if slides.is_empty() { vec![point] } else { slides.to_vec() };
        let last = slides[slides.len() - 1];
        let line =
            (0..last.output).flat_map(|position| (0..last.size).map(move |tap| last.tap(position, tap)));
        Self { line: line.collect(), inner_line: OnceLock::new(), slides }
    }

    /// Taps in one window.
    pub fn size(&self) -> usize {
        self.slides.iter().map(|slide| slide.size).product()
    }

    /// How many taps in a row fall on pixels that are next to each other; at least one.
    pub fn adjacent_taps(&self) -> usize {
        let last = self.slides[self.slides.len() - 1];
        if (last.dilation, last.input_dilation) == (1, 1) { last.size.max(1) } else { 1 }
    }

    /// Whether each window is just the input pixel at its own position.
    pub fn is_pointwise(&self) -> bool {
        let keeps = |slide: &Slide| (0..slide.output).all(|position| slide.tap(position, 0) == position);
        self.slides.iter().all(|slide| slide.size == 1 && slide.input == slide.output && keeps(slide))
    }

    /// For each of the output `pixels` in turn, the input pixel under each tap, or [`PADDING`].
    pub fn taps(&self, pixels: Range<usize>) -> Vec<usize> {
        let (last, size) = (self.slides[self.slides.len() - 1], self.size());
        let mut taps = Vec::with_capacity(pixels.len() * size);
        if pixels.is_empty() || size == 0 {
            return taps;
        }
        for line in pixels.start / last.output..pixels.end.div_ceil(last.output) {
            let (starts, first) = (self.line_starts(line), line * last.output);
            let positions = pixels.start.saturating_sub(first)..last.output.min(pixels.end - first);
            if positions.len() == 1 || starts.contains(&PADDING) {
                self.extend_line(&starts, positions, &mut taps);
                continue;
            }
            let inner_line = self.inner_line.get_or_init(|| {
                let (distances, mut taps) =
                    (Vec::from_iter(starts.iter().map(|start| start - starts[0])), Vec::new());
                self.extend_line(&distances, 0..last.output, &mut taps);
                taps
            });
            let (own, start) = (&inner_line[positions.start * size..positions.end * size], starts[0]);
            let len = taps.len();
            taps.extend_from_slice(own);
            vectorized(
                #[inline(always)]
                || taps[len..].iter_mut().for_each(|tap| *tap = tap.saturating_add(start)),
            );
        }
        taps
    }

    /// Appends the taps of some `positions` of an output line, whose input lines begin at `starts`.
    fn extend_line(&self, starts: &[usize], positions: Range<usize>, taps: &mut Vec<usize>) {
        let size = self.slides[self.slides.len() - 1].size;
        for across in self.line[positions.start * size..positions.end * size].chunks_exact(size) {
            for start in starts {
                taps.extend(across.iter().map(|&tap| start.saturating_add(tap)));
            }
        }
    }

    /// The first pixel of each input line that the windows of an output line cover.
    fn line_starts(&self, mut line: usize) -> Vec<usize> {
        let [outer @ .., last] = &self.slides[..] else { unreachable!("there is a slide") };
        let (mut starts, mut step) = (vec![0], last.input);
        for slide in outer.iter().rev() {
            let position = line % slide.output;
            let offsets = (0..slide.size).map(|tap| match slide.tap(position, tap) {
                PADDING => PADDING,
                index => index * step,
            });
            starts =
                offsets.flat_map(|at| starts.iter().map(move |&start| at.saturating_add(start))).collect();
            line /= slide.output;
            step *= slide.input;
        }
        starts.iter().map(|start| start.saturating_add(line * step)).collect()
    }
}
