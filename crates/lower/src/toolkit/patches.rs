//! The elements under each position of a window, as a tensor, and the way back. The channels come last.

use litesmith_ir::rewrite::{Match, require};
use litesmith_ops::{Padding, Window};
use litesmith_tensor::DType;
use litesmith_tfl::ops as tfl;

use super::placing::add_at;
use super::term::{Size, Term, product};

/// How the window moves along one spatial axis.
#[derive(Clone, Copy)]
struct Track<'e> {
    len: Size<'e>,
    /// The number of its positions.
    count: Size<'e>,
    /// The padding in front, or `None` if there is none on either side.
    before: Option<Size<'e>>,
    taps: i64,
    stride: i64,
    dilation: i64,
}

impl<'e> Track<'e> {
    fn new(len: Size<'e>, taps: i64, axis: usize, window: &Window) -> Self {
        let [stride, dilation] =
            [&window.strides, &window.dilations].map(|list| list.get(axis).copied().unwrap_or(1));
        let [zero, one, two, step] = [0, 1, 2, stride].map(Size::Known);
        let span = Size::Known((taps - 1) * dilation + 1);
        let [before, after] = match &window.padding {
            Padding::Valid => [zero; 2],
            Padding::Explicit(amounts) => amounts[axis].map(Size::Known),
            Padding::Same => {
                let total = ((len - one).floor_div(step) * step + span - len).max(zero);
                [total.floor_div(two), total - total.floor_div(two)]
            }
        };
        let count = (len + before + after - span).floor_div(step) + one;
        let is_padded = !before.is(0) || !after.is(0);
        Self { len, count, before: is_padded.then_some(before), taps, stride, dilation }
    }

    /// Whether each element is a window by itself.
    fn is_still(self) -> bool {
        self.taps == 1 && self.stride == 1 && self.before.is_none()
    }

    /// The element under `tap` at `position`, which may lie in the padding.
    fn element(self, position: Term<'e>, tap: Term<'e>) -> Term<'e> {
        let start = position * self.stride - self.before.unwrap_or(Size::Known(0)).term(tap.e);
        start + tap * self.dilation
    }

    /// `[positions, taps]`, with -1 for the padding.
    fn elements(self, like: Term<'e>) -> Match<Term<'e>> {
        let e = like.e;
        let all = self.element(e.count(self.count, 0, 2)?, e.count(Size::Known(self.taps), 1, 2)?);
        Ok(if self.before.is_some() { all.when(all.lt(self.len.term(e)), -1).max(-1) } else { all })
    }
}

/// Patches are `[batch, positions, taps, channels]`, with the positions and the taps in row-major order.
pub struct Patches<'e> {
    tracks: Vec<Track<'e>>,
}

impl<'e> Patches<'e> {
    /// For a window of `size` on an input of the shape `dims`.
    pub fn new(dims: &[Size<'e>], size: &[i64], window: &Window) -> Match<Self> {
        require(dims.len() == size.len() + 2, "its window does not suit its input")?;
        require(size.iter().all(|&taps| taps > 0), "the size of its window must be known")?;
        let lengths: Vec<_> =
            dims[1..=size.len()].iter().map(|len| litesmith_ir::Dim::from_size(len.declared())).collect();
        window
            .positions(&lengths, &size.iter().copied().map(litesmith_ir::Dim::Known).collect::<Vec<_>>())?;
        let track = |(axis, &taps)| Track::new(dims[axis + 1], taps, axis, window);
        Ok(Self { tracks: size.iter().enumerate().map(track).collect() })
    }

    fn sizes(&self, size: fn(&Track<'e>) -> Size<'e>) -> Vec<Size<'e>> {
        self.tracks.iter().map(size).collect()
    }

    pub fn positions(&self) -> Size<'e> {
        product(&self.sizes(|track| track.count))
    }

    pub fn taps(&self) -> Size<'e> {
        product(&self.sizes(|track| Size::Known(track.taps)))
    }

    /// The sizes around spatial `axis`, when those after it are cut into patches and those before it are not:
    /// all before it, the positions after it, and the taps after it with the channels.
    fn around(&self, axis: usize, batch: Size<'e>, channels: Size<'e>) -> [Size<'e>; 3] {
        let outer = batch * product(&self.sizes(|track| track.len)[..axis]);
        let inner = product(&self.sizes(|track| Size::Known(track.taps))[axis + 1..]) * channels;
        [outer, product(&self.sizes(|track| track.count)[axis + 1..]), inner]
    }

    /// The patches of `x`, whose padding is `filler`.
    pub fn gather(&self, x: Term<'e>, filler: f64) -> Match<Term<'e>> {
        let (batch, channels) = (x.dim(0)?, x.dim(self.tracks.len() + 1)?);
        let mut patches = x;
        for (axis, track) in self.tracks.iter().enumerate().rev().filter(|(_, track)| !track.is_still()) {
            let [outer, positions, inner] = self.around(axis, batch, channels);
            let (mut lines, mut elements) =
                (patches.reshape(&[outer, track.len, positions * inner])?, track.elements(x)?);
            if track.before.is_some() {
                lines = lines.pad(&[[0; 3], [1, 0, 0], [0; 3]], x.e.number(x.dtype, filler))?;
                elements = elements + 1;
            }
            patches = lines.gather(1, elements, 0)?;
            if !positions.is(1) {
                let by_tap =
                    patches.reshape(&[outer * track.count, Size::Known(track.taps), positions, inner])?;
                patches = by_tap.transpose(&[0, 2, 1, 3])?;
            }
        }
        patches.reshape(&[batch, self.positions(), self.taps(), channels])
    }

    /// The transpose of [`Patches::gather`]: each element of the input's shape is the sum of its places in `patches`.
    pub fn scatter(&self, patches: Term<'e>) -> Match<Term<'e>> {
        let (batch, channels) = (patches.dim(0)?, patches.dim(3)?);
        let mut sums = patches;
        for (axis, track) in self.tracks.iter().enumerate().filter(|(_, track)| !track.is_still()) {
            let ([outer, positions, inner], taps) =
                (self.around(axis, batch, channels), Size::Known(track.taps));
            if !positions.is(1) {
                sums =
                    sums.reshape(&[outer * track.count, positions, taps, inner])?.transpose(&[0, 2, 1, 3])?;
            }
            let lines = sums.reshape(&[outer, track.count * taps, positions * inner])?;
            sums = add_at(lines, 1, track.elements(patches)?.flatten()?, track.len)?;
        }
        sums.reshape(&[&[batch], &self.sizes(|track| track.len)[..], &[channels]].concat())
    }

    /// A layer's output as patches of one tap.
    pub fn by_position(&self, output: Term<'e>) -> Match<Term<'e>> {
        output.reshape(&[
            output.dim(0)?,
            self.positions(),
            Size::Known(1),
            output.dim(self.tracks.len() + 1)?,
        ])
    }

    /// `[batch, positions, channels]` as a layer's output.
    pub fn as_output(&self, by_position: Term<'e>) -> Match<Term<'e>> {
        let counts = self.sizes(|track| track.count);
        by_position.reshape(&[&[by_position.dim(0)?], &counts[..], &[by_position.dim(2)?]].concat())
    }

    /// For `[batch, positions, channels]` of taps, the number of the pixel under each, within its image.
    pub fn pixels(&self, taps: Term<'e>) -> Match<Term<'e>> {
        let (e, counts) = (taps.e, self.sizes(|track| track.count));
        let (positions, sizes) =
            (e.count(self.positions(), 0, 2)?, self.sizes(|track| Size::Known(track.taps)));
        let digit = |number: Term<'e>, radices: &[Size<'e>], axis: usize| {
            number
                .binary(&tfl::FLOOR_DIV, product(&radices[axis + 1..]).term(e))
                .floor_mod(radices[axis].term(e))
        };
        let add_axis = |pixels: Term<'e>, (axis, track): (usize, &Track<'e>)| {
            let element = track.element(digit(positions, &counts, axis), digit(taps, &sizes, axis));
            pixels * track.len.term(e) + element.max(0)
        };
        Ok(self.tracks.iter().enumerate().fold(e.integer(DType::I32, 0), add_axis))
    }
}
