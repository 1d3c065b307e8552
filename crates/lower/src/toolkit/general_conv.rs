//! Convolutions along any number of axes, of any type and with a dilated input, in terms of those that have kernels.

use litesmith_ir::rewrite::{Match, OrMiss, require};
use litesmith_ops::{Dot, Padding, Slide, Window};
use litesmith_tensor::DType;
use litesmith_tfl::ops as tfl;

use super::conv::{FilterLayout, conv, zeros};
use super::dot::dot;
use super::layout::around;
use super::term::{Size, Term, sizes};
use super::window::{self, kernel_attrs, pads_as_same};

/// `[batch, spatial…, channels]` with `[outputs, spatial…, inputs]`.
#[derive(Clone)]
pub struct Convolution<'e> {
    pub input: Term<'e>,
    pub filter: Term<'e>,
    pub slides: Vec<Slide>,
}

impl<'e> Convolution<'e> {
    /// The transpose of the convolution that `slides` describe. The filter is `[inputs, outputs of a group, spatial…]`,
    /// and the result gets `extra` elements at the end of each spatial axis.
    pub fn transposing(
        input: Term<'e>,
        filter: Term<'e>,
        slides: &[Slide],
        extra: &[i64],
        groups: i64,
    ) -> Match<Self> {
        let [inputs, outputs, taps @ ..] = filter.static_shape()? else { return None.or_skip() };
        require(groups > 0 && inputs % groups == 0, "its channels do not divide into its groups")?;
        let by_group = filter.reshape(&sizes(&[groups, inputs / groups, *outputs, taps.iter().product()]))?;
        let shape = [&[groups * outputs], taps, &[inputs / groups]].concat();
        let filter = by_group.transpose(&[0, 2, 3, 1])?.reshape(&sizes(&shape))?;
        let transpose = |(slide, extra): (&Slide, &i64)| {
            let [low, high] = slide.padding.map(|amount| slide.span() - 1 - amount);
            Slide { stride: 1, input_dilation: slide.stride, padding: [low, high + extra], ..*slide }
        };
        let slides = slides.iter().zip(extra).map(transpose).collect();
        Ok(Self { input, filter: filter.reverse(&Vec::from_iter(1..=taps.len()))?, slides })
    }

    pub fn emit(&self) -> Match<Term<'e>> {
        let rank = self.slides.len();
        let (shape, taps) = (self.input.shape()?, self.filter.shape()?);
        let groups = shape[rank + 1].checked_div(taps[rank + 1]).filter(|&groups| groups > 0);
        let groups = groups.or_miss("the number of channels must be known")?;
        match rank {
            _ if self.input.dtype != DType::F32 && groups > 1 => return self.in_groups(rank + 1, groups),
            _ if self.input.dtype != DType::F32 => return self.tap_by_tap(),
            ..2 => return self.with_unit_height(),
            2 if groups == 1
                && let Some(result) = self.transposed()? =>
            {
                return Ok(result);
            }
            3 if groups > 1 => return self.in_groups(4, groups),
            _ => require(rank <= 3, "LiteRT convolves along at most 3 axes")?,
        }
        let is_padded = self.slides.iter().any(|slide| slide.padding != [0, 0]);
        let is_same = is_padded && pads_as_same(&self.slides, &shape[1..]);
        conv(self.input, self.filter, FilterLayout::OutputsFirst, &window::of_slides(&self.slides, is_same))
    }

    /// LiteRT convolves only floats. For other types, each tap is a product over the channels.
    fn tap_by_tap(&self) -> Match<Term<'e>> {
        let (dtype, channels) = (self.input.dtype, self.slides.len() + 1);
        let padded = window::padded(self.input, &window::of_slides(&self.slides, false), 0.0)?;
        let (slides, taps) = (around(self.slides.iter().copied(), Slide::STILL), self.filter.dims()?);
        let over_channels = Dot { contracted: [vec![channels as i64], vec![1]], ..Dot::default() };
        let mut total: Option<Term> = None;
        for tap in window::taps(&slides)? {
            let index = |axis: usize| tap[axis] / slides[axis].dilation;
            let ranges = around((1..channels).map(|axis| Some([index(axis), index(axis) + 1, 1])), None);
            let weights = self.filter.slice(&ranges)?.reshape(&[taps[0], taps[channels]])?;
            let part = dot(window::under_tap(padded, &slides, &tap)?, weights, &over_channels, dtype)?;
            total = Some(total.map_or(part, |total| total + part));
        }
        total.or_skip()
    }

    fn with_unit_height(&self) -> Match<Term<'e>> {
        let slides = [&[Slide::STILL], &self.slides[..]].concat();
        let result =
            Self { input: self.input.with_axis(1)?, filter: self.filter.with_axis(1)?, slides }.emit()?;
        let mut dims = result.dims()?;
        dims.remove(1);
        result.reshape(&dims)
    }

    /// One convolution for each equal part of the input's `axis` and of the filter's outputs.
    pub fn in_groups(&self, axis: usize, groups: i64) -> Match<Term<'e>> {
        let part = |term: Term<'e>, axis: usize, index: i64| {
            let len = Some(term.shape()?[axis])
                .filter(|&len| len >= 0)
                .or_miss("the size of a group must be known")?
                / groups;
            term.slice_axis(axis, [index * len, (index + 1) * len, 1])
        };
        let one = |index| {
            Self {
                input: part(self.input, axis, index)?,
                filter: part(self.filter, 0, index)?,
                ..self.clone()
            }
            .emit()
        };
        self.input.e.concat(&(0..groups).map(one).collect::<Match<Vec<_>>>()?, self.slides.len() + 1)
    }

    /// A dilated input as a transposed convolution, which does not multiply the zeros.
    fn transposed(&self) -> Match<Option<Term<'e>>> {
        let is_plain = self.slides.iter().all(|slide| slide.stride == 1 && slide.dilation == 1);
        if !is_plain || self.slides.iter().all(|slide| slide.input_dilation == 1) {
            return Ok(None);
        }
        // What is cut from the full result, in which the filter overlaps the input at all.
        let cuts = |slide: &Slide| slide.padding.map(|amount| slide.size - 1 - amount);
        let is_same = self.slides.iter().all(|slide| {
            let total = slide.size - slide.input_dilation;
            cuts(slide) == [total.max(0) / 2, total - total.max(0) / 2]
        });
        let (e, mut dims) = (self.input.e, self.input.dims()?);
        for (size, slide) in dims[1..].iter_mut().zip(&self.slides) {
            let overhang = if is_same { 0 } else { slide.size - slide.input_dilation };
            *size = *size * Size::Known(slide.input_dilation) + Size::Known(overhang);
        }
        dims[3] = Size::Known(self.filter.shape()?[0]);
        let attrs = kernel_attrs(&Window {
            strides: self.slides.iter().map(|slide| slide.input_dilation).collect(),
            padding: if is_same { Padding::Same } else { Padding::Valid },
            ..Window::default()
        })?;
        let operands = [e.vector(&dims)?, self.filter.reverse(&[1, 2])?, self.input, zeros(e, dims[3])?];
        let ty = self.input.ty().with_shape(&dims.iter().map(|size| size.declared()).collect::<Vec<_>>());
        let full = e.build_as(&tfl::TRANSPOSE_CONV, &operands, attrs, ty)?;
        let amounts =
            self.slides.iter().map(cuts).map(|[low, high]| if is_same { [0; 3] } else { [-low, -high, 0] });
        full.pad(&around(amounts, [0; 3]), e.number(DType::F32, 0.0)).map(Some)
    }
}
