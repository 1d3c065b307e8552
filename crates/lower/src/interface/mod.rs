//! Passes that give a model's inputs and outputs another layout or type. They work on tfl, whatever the source.

mod channels_last;
mod int32;
mod pixels;

pub use channels_last::CHANNELS_LAST;
pub use int32::{INT32_IO, Int32Io};
use litesmith_ir::rewrite::{Match, Rewriter};
use litesmith_ir::{Block, Module, Place, Result, Type, Value, error};
pub use pixels::{PIN_PIXEL_SCALE, PixelScale, RAW_IMAGES, image_channels};

/// Gives `source` the layouts and the integer types that these passes gave `converted`, so that both take the same samples.
pub fn match_edges(source: &mut Module, converted: &Module) -> Result<()> {
    channels_last::repeat(source, converted)?;
    if let (None, Some(scale)) = (PixelScale::folded_into(source), PixelScale::folded_into(converted)) {
        scale.fold(source)?;
    }
    let still_wide = Int32Io::of(converted);
    Int32Io { inputs: !still_wide.inputs, outputs: !still_wide.outputs }.apply(source)
}

/// Gives an argument of `body` the type `ty`. Its users get what `restore` makes of it.
fn change_input(
    module: &mut Module,
    body: Block,
    position: usize,
    ty: Type,
    restore: impl FnOnce(&mut Rewriter, Value, Type) -> Match<Value>,
) -> Result<()> {
    let argument = module.arguments(body)[position];
    let (old, uses, location) = (
        module.ty(argument),
        module.uses(argument).collect::<Vec<_>>(),
        module.value_location(argument).clone(),
    );
    module.set_type(argument, ty);
    let restored = restore(&mut Rewriter::new(module, Place::Start(body), location), argument, old);
    let restored = restored.map_err(|miss| {
        error!("input {position} cannot become {}: {}", ty.describe(), miss.0.unwrap_or_default())
    })?;
    uses.into_iter().for_each(|used| module.set_operand(used.op, used.index(), restored));
    Ok(())
}

/// Has `body` give what `change` makes of one of its results.
fn change_output(
    module: &mut Module,
    body: Block,
    position: usize,
    change: impl FnOnce(&mut Rewriter, Value) -> Match<Value>,
) -> Result<()> {
    let end = module.terminator(body).ok_or_else(|| error!("the model gives no results"))?;
    let result = module.operand(end, position);
    let location =
        module.defining_op(result).map_or(module.value_location(result), |op| module.location(op)).clone();
    let changed = change(&mut Rewriter::new(module, Place::Before(end), location), result);
    let changed = changed
        .map_err(|miss| error!("output {position} cannot be changed: {}", miss.0.unwrap_or_default()))?;
    module.set_operand(end, position, changed);
    Ok(())
}
