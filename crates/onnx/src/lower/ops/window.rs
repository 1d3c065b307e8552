//! The attributes that say how the window of a convolution or a pool moves.

use litesmith_lower::toolkit::layout::around;
use litesmith_ops::Slide;

use super::prelude::*;

/// The side that gets the odd element where padding is worked out.
#[derive(Clone, Copy, PartialEq)]
pub enum Same {
    Upper,
    Lower,
}

impl Same {
    /// `None` where the node lists its padding, or has none.
    pub fn of(n: &Node) -> Match<Option<Self>> {
        match n.text("auto_pad", "NOTSET")? {
            "NOTSET" | "" | "VALID" => Ok(None),
            "SAME_UPPER" => Ok(Some(Self::Upper)),
            "SAME_LOWER" => Ok(Some(Self::Lower)),
            _ => n.unsupported("auto_pad"),
        }
    }

    pub fn share(self, total: Size) -> [Size; 2] {
        let less = total.floor_div(Size::Known(2));
        if self == Self::Upper { [less, total - less] } else { [total - less, less] }
    }
}

/// With the padding that the node lists.
pub fn listed_slides(n: &Node, taps: &[i64]) -> Match<Vec<Slide>> {
    let rank = taps.len();
    require(rank > 0 && taps.iter().all(|size| (1..=i32::MAX.into()).contains(size)), "its window is empty")?;
    let (strides, dilations) = (n.per_axis("strides", rank, 1)?, n.per_axis("dilations", rank, 1)?);
    let pads = n.per_axis("pads", 2 * rank, 0)?;
    let slide = |axis: usize| Slide {
        size: taps[axis],
        stride: strides[axis],
        dilation: dilations[axis],
        padding: [pads[axis], pads[rank + axis]],
        ..Slide::STILL
    };
    Ok((0..rank).map(slide).collect())
}

/// The slides for `x`, whose channels come last, and `x` again. Where padding depends on a dynamic size, it is added
/// to `x` as `filler`, if there is one.
pub fn slides<'e>(
    n: &Node<'e>,
    x: Term<'e>,
    taps: &[i64],
    filler: Option<f64>,
) -> Match<(Term<'e>, Vec<Slide>)> {
    require(x.rank()? == taps.len() + 2, "its window does not suit its input")?;
    let mut slides = listed_slides(n, taps)?;
    let Some(same) = Same::of(n)? else { return Ok((x, slides)) };
    let mut computed = Vec::new();
    for (slide, len) in slides.iter_mut().zip(x.dims()?.into_iter().skip(1)) {
        let (stride, one, zero) = (Size::Known(slide.stride), Size::Known(1), Size::Known(0));
        let left_over = if slide.stride == 1 { one } else { len - (len - one).floor_div(stride) * stride };
        let amounts = same.share((Size::Known(slide.span()) - left_over).max(zero));
        slide.padding = amounts.map(|amount| amount.known().unwrap_or(0));
        computed.push(amounts.map(|amount| if amount.known().is_some() { zero } else { amount }));
    }
    if computed.as_flattened().iter().all(|amount| amount.is(0)) {
        return Ok((x, slides));
    }
    let filler = n.e.number(x.dtype, filler.or_miss("its sizes must be known")?);
    Ok((x.surround(&around(computed.into_iter(), [Size::Known(0); 2]), filler)?, slides))
}
