//! Sliding windows as LiteRT's kernels take them: `SAME` or `VALID`, with any other padding as an op of its own.

use litesmith_ir::rewrite::{Match, OrMiss, require};
use litesmith_ir::{Attrs, DYNAMIC, attrs};
use litesmith_ops::{Padding, Slide, Window};

use super::layout::around;
use super::term::Term;

/// A window that no kernel takes costs a few ops for each tap.
const MAX_TAPS: i64 = 1024;

const STRIDES: [&str; 3] = ["stride_d", "stride_h", "stride_w"];
const DILATIONS: [&str; 3] = ["dilation_d_factor", "dilation_h_factor", "dilation_w_factor"];

/// The input, whose channels come last, with the padding and the gaps that a kernel cannot add itself.
pub fn padded<'e>(input: Term<'e>, window: &Window, filler: f64) -> Match<Term<'e>> {
    let Padding::Explicit(amounts) = &window.padding else { return Ok(input) };
    let gap = |axis: usize| window.input_dilations.get(axis).map_or(0, |distance| distance - 1);
    let amounts = amounts.iter().enumerate().map(|(axis, &[low, high])| [low, high, gap(axis)]);
    input.pad(&around(amounts, [0; 3]), input.e.number(input.dtype, filler))
}

/// The attributes of a kernel that moves as `window` does, on an input that is [`padded`].
pub fn kernel_attrs(window: &Window) -> Match<Attrs> {
    let mut attrs = attrs!["padding" => if window.padding == Padding::Same { "SAME" } else { "VALID" }];
    set_per_axis(&mut attrs, &STRIDES, &window.strides)?;
    set_per_axis(&mut attrs, &DILATIONS, &window.dilations)?;
    Ok(attrs)
}

/// An int32 attribute for each spatial axis, the last being the width.
pub(super) fn set_per_axis(attrs: &mut Attrs, names: &[&'static str], values: &[i64]) -> Match {
    for (&name, &value) in names.iter().rev().zip(values.iter().rev()) {
        attrs.set(name, i32::try_from(value).ok().or_miss("a window does not fit in 32 bits")?);
    }
    Ok(())
}

/// The window that moves as `slides` do. With `is_same`, [`pads_as_same`] must hold.
pub fn of_slides(slides: &[Slide], is_same: bool) -> Window {
    let each = |number: fn(&Slide) -> i64| slides.iter().map(number).collect();
    let explicit = Padding::Explicit(slides.iter().map(|slide| slide.padding).collect());
    Window {
        strides: each(|slide| slide.stride),
        dilations: each(|slide| slide.dilation),
        input_dilations: each(|slide| slide.input_dilation),
        padding: if is_same { Padding::Same } else { explicit },
    }
}

/// Whether LiteRT's `SAME` pads each axis of `lengths` as `slides` do.
pub fn pads_as_same(slides: &[Slide], lengths: &[i64]) -> bool {
    slides.iter().zip(lengths).all(|(slide, &len)| {
        let left_over = if slide.stride == 1 { 1 } else { (len - 1).rem_euclid(slide.stride) + 1 };
        let total = (slide.span() - left_over).max(0);
        (len != DYNAMIC || slide.stride == 1)
            && slide.input_dilation == 1
            && slide.padding == [total / 2, total - total / 2]
    })
}

/// The offset of each of the window's elements along each axis.
pub fn taps(slides: &[Slide]) -> Match<Vec<Vec<i64>>> {
    let count = slides.iter().fold(1, |count: i64, slide| count.saturating_mul(slide.size));
    require(count <= MAX_TAPS, "the window has too many taps for a step that LiteRT has no kernel for")?;
    let extend = |taps: Vec<Vec<i64>>, slide: &Slide| {
        taps.iter()
            .flat_map(|tap| (0..slide.size).map(move |index| [&tap[..], &[index * slide.dilation]].concat()))
            .collect()
    };
    Ok(slides.iter().fold(vec![Vec::new()], extend))
}

/// The element of `padded` that lies under `tap` in each window.
pub fn under_tap<'e>(padded: Term<'e>, slides: &[Slide], tap: &[i64]) -> Match<Term<'e>> {
    let range = |((slide, &len), &offset): ((&Slide, &i64), &i64)| match len {
        _ if slide.span() == 1 && slide.stride == 1 => Ok(None),
        DYNAMIC => None.or_miss("the sizes of the axes that the window slides along must be known"),
        _ => Ok(Some([offset, offset + len - slide.span() + 1, slide.stride])),
    };
    padded.slice(&slides.iter().zip(padded.shape()?).zip(tap).map(range).collect::<Match<Vec<_>>>()?)
}
