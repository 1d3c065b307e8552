//! The passes that follow a recipe.

use litesmith_ir::{Config, Module, Pass, Result, error};
use litesmith_tfl::passes::FUSE_LSTM;

use super::context::Context;
use crate::recipe::RecipeFile;

pub(crate) static APPLY_RECIPE: Pass<Option<RecipeFile>, Context> =
    Pass::new("Set the precision of the layers that a recipe names", |module, file, context| {
        let recipe = file.as_ref().ok_or_else(|| error!("there is no recipe to apply"))?.recipe()?;
        recipe.apply(module)?;
        context.recipe = Some(recipe);
        Ok(())
    });

/// It follows calibration, so that one file of statistics serves the modes that keep the loop too.
pub(crate) static FUSE_INTEGER_LSTM: Pass<Option<RecipeFile>, Context> =
    Pass::new("Turn calibrated LSTM loops into the op that has an 8-bit kernel", fuse_lstm);

fn fuse_lstm(module: &mut Module, file: &Config<Option<RecipeFile>>, context: &mut Context) -> Result<()> {
    if !litesmith_quant::mark_lstm_loops(module, context.quant.statistics()?) {
        return Ok(());
    }
    if let Some(file) = file.as_ref() {
        let mut fused = module.clone();
        FUSE_LSTM.step().run(&mut fused, &mut context.session().fork())?;
        let names_layers_in_loops = file.recipe()?.apply(&mut fused).is_err();
        if names_layers_in_loops {
            return Ok(());
        }
    }
    FUSE_LSTM.step().run(module, context.session())?;
    module.erase_dead_ops(module.root());
    Ok(())
}
