//! Composites that exporters mark as one LiteRT op. All others are replaced by their decomposition.

use litesmith_ir::rewrite::{Match, OrMiss, Rewrite, Rewriter, expect};
use litesmith_ir::{Attr, Attrs, Op, OpDef, attrs, rewrites};
use litesmith_ops::Interpolation;
use litesmith_stablehlo::ops::COMPOSITE;
use litesmith_tfl::ops as tfl;

use super::torch_pool::lower_average_pool_composite;
use crate::toolkit::layout::Channels;
use crate::toolkit::resize::{Alignment, resize};
use crate::toolkit::term::lower;

pub(super) const COMPOSITES: &[Rewrite] = rewrites![lower_marked_composite: [COMPOSITE], lower_resize_composite: [COMPOSITE], lower_average_pool_composite: [COMPOSITE]];

pub(super) fn name_and_attrs(ir: &Rewriter, op: Op) -> Match<(String, Attrs)> {
    let attrs = ir.op(op).attr("composite_attributes").and_then(Attr::as_dict).cloned();
    Ok((ir.op(op).str("name")?.to_owned(), attrs.unwrap_or_default()))
}

fn lower_marked_composite(ir: &mut Rewriter, op: Op) -> Match {
    let ((name, mut attrs), mut operands) = (name_and_attrs(ir, op)?, ir.operands(op).to_vec());
    let def: &OpDef = match name.as_str() {
        "aten.hardswish.default" => &tfl::HARD_SWISH,
        "aten.gelu.default" => {
            attrs = attrs!["approximate" => attrs.get("approximate").and_then(Attr::as_str) == Some("tanh")];
            &tfl::GELU
        }
        "odml.embedding_lookup" => {
            // With dynamic shapes, the sizes come first.
            operands.drain(..operands.len().saturating_sub(2));
            &tfl::EMBEDDING_LOOKUP
        }
        "odml.random_uniform" => &tfl::RANDOM_UNIFORM,
        "odml.random_standard_normal" => &tfl::RANDOM_STANDARD_NORMAL,
        "tfl.gelu" => &tfl::GELU,
        "tfl.unpack" => &tfl::UNPACK,
        _ => return None.or_skip(),
    };
    ir.replace_with(op, def, &operands, attrs)
}

fn lower_resize_composite(ir: &mut Rewriter, op: Op) -> Match {
    interpolation(ir, op)?;
    expect(ir.results(op).len() == 1)?;
    lower(ir, op, |e| {
        let ([input], (_, given)) = (e.operands()?, e.with_ir(|ir| name_and_attrs(ir, e.op))?);
        let flag = |name: &str| given.get(name).and_then(Attr::as_bool) == Some(true);
        let size = given
            .get("size")
            .and_then(Attr::as_ints)
            .filter(|size| size.len() == 2)
            .or_miss("it has no size")?;
        let channels = if flag("is_nchw_op") { Channels::First } else { Channels::Last };
        let alignment = if flag("align_corners") { Alignment::CornerPixels } else { Alignment::Edges };
        let interpolation = e.with_ir(|ir| interpolation(ir, e.op))?;
        channels.apply(input, |images| resize(images, e.list(&size), interpolation, alignment)).map(Vec::from)
    })
}

fn interpolation(ir: &Rewriter, op: Op) -> Match<Interpolation> {
    match ir.op(op).str("name")? {
        "odml.upsample_bilinear2d" => Ok(Interpolation::Bilinear),
        "tfl.resize_nearest_neighbor" => Ok(Interpolation::Nearest),
        _ => None.or_skip(),
    }
}
