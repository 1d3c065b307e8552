//! PyTorch's average pool, which its exporters mark as a composite.

use litesmith_ir::rewrite::{Match, OrMiss, Rewriter, expect, require};
use litesmith_ir::{Attr, Attrs, Op};
use litesmith_ops::Slide;
use litesmith_tensor::DType;

use super::composite::name_and_attrs;
use crate::toolkit::general_pool::{Divisor, PoolWindow};
use crate::toolkit::layout::Channels;
use crate::toolkit::term::lower;

pub(super) fn lower_average_pool_composite(ir: &mut Rewriter, op: Op) -> Match {
    let ((name, given), [input]) = (name_and_attrs(ir, op)?, ir.inputs(op)?);
    expect(name == "aten.avg_pool2d.default" && ir.results(op).len() == 1 && ir.dtype(input)? == DType::F32)?;
    require(given.get("divisor_override").and_then(Attr::as_int).is_none(), "it has a divisor of its own")?;
    let window = window(&given, ir.shape(input)?, ir.shape(ir.result(op))?);
    let window = window.or_miss("its window or its sizes are not plain numbers")?;
    let counts_padding = given.get("count_include_pad").and_then(Attr::as_bool).unwrap_or(true);
    let divisor = if counts_padding { Divisor::WithPadding } else { Divisor::WithoutPadding };
    lower(ir, op, |e| {
        let [input] = e.operands()?;
        Channels::First.apply(input, |image| window.average(image, divisor)).map(Vec::from)
    })
}

fn window(given: &Attrs, input: &[i64], result: &[i64]) -> Option<PoolWindow> {
    let (&[_, _, height @ 1..=MAX_SIZE, width @ 1..=MAX_SIZE], &[_, _, rows, columns]) = (input, result)
    else {
        return None;
    };
    let slide = |axis: usize| {
        let number = |name| given.get(name)?.as_ints()?.get(axis).copied().filter(|&own| own <= MAX_SIZE);
        let (size, stride, padding) = (number("kernel_size")?, number("stride")?, number("padding")?);
        let is_sound = stride > 0 && size > 0 && (0..=size / 2).contains(&padding);
        is_sound.then_some(Slide { size, stride, padding: [padding; 2], ..Slide::STILL })
    };
    let slides = vec![slide(0)?, slide(1)?];
    let mut windows =
        [false, true].into_iter().map(|rounds_up| PoolWindow { slides: slides.clone(), rounds_up });
    windows.find(|window| window.positions(&[height, width]) == [rows, columns])
}

const MAX_SIZE: i64 = i32::MAX as i64;
