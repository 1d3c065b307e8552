//! Running a plan's passes, and other plans where it fails.

use std::path::Path;

use litesmith_ir::{Error, Module, Result};
use litesmith_tfl::ops::UNIDIRECTIONAL_SEQUENCE_LSTM;
use litesmith_tfl::passes::{FUSE_LSTM, OUTPUT_RANGE};

use super::{io_types, provenance, unsupported, way_out};
use crate::plan::Plan;
use crate::quantize::{Context, nest};
use crate::{pipeline, progress, samples, source};

/// The part of the model that `plan` converts, if its samples can mean only one thing.
pub(super) fn read(model: &Path, plan: &Plan) -> Result<Module> {
    let module = source::read_selected(model, &plan.options.selection)?;
    samples::check_order(model, &module, &plan.options.selection, &plan.quantization.calibration)?;
    Ok(module)
}

/// Runs the passes on `module`, which was read from `model`.
pub(super) fn compile(model: &Path, module: &mut Module, plan: &Plan) -> Result<Context> {
    let (outcome, context) = run(model, module, plan)?;
    let Err(error) = outcome else {
        io_types::check(&plan.options.quantize, module)?;
        return Ok(context);
    };
    if let Some(plan) = keeping_loops(module, plan) {
        *module = read(model, &plan)?;
        return match context.memory.filter(|memory| memory.is_refused) {
            Some(fused) => fit_with_loops(model, module, &plan, (error, fused.arena_bytes())),
            None => compile(model, module, &plan),
        };
    }
    if !context.findings.is_some_and(|findings| findings.is_ruined) {
        let converts = |plan: &Plan| {
            let trial = read(model, plan).and_then(|mut module| run(model, &mut module, plan));
            trial.is_ok_and(|(outcome, _)| outcome.is_ok())
        };
        let error = unsupported::advise(error.grouped(), module, model, plan, converts);
        return litesmith_ir::Interrupt::check().and(Err(error));
    }
    let worst_db = |plan: &Plan| {
        let (outcome, context) = run(model, &mut read(model, plan)?, plan)?;
        outcome.map(|()| context.findings.and_then(|findings| findings.worst_db()))
    };
    Err(error.help(way_out::find(plan, worst_db)?))
}

/// A loop needs more records than a fused LSTM, but keeps no output for each step. If neither fits the arena, the
/// refusal is that of the smaller.
fn fit_with_loops(model: &Path, module: &mut Module, plan: &Plan, fused: (Error, u64)) -> Result<Context> {
    let (outcome, context) = run(model, module, plan)?;
    let (refusal, least_bytes) = fused;
    let needs_less = context.memory.as_ref().is_some_and(|memory| memory.arena_bytes() < least_bytes);
    if !needs_less {
        return Err(refusal);
    }
    outcome?;
    io_types::check(&plan.options.quantize, module).map_err(|_| refusal)?;
    Ok(context)
}

/// The context comes back even where a pass fails, as it says whether the model was ruined.
fn run(model: &Path, module: &mut Module, plan: &Plan) -> Result<(Result<()>, Context)> {
    let steps = nest(pipeline::build(module, plan)?);
    let mut context = Context::new(plan.session());
    context.provenance = provenance::of(model, module, plan)?;
    let outcome = progress::run(&steps, module, &mut context);
    Ok((outcome, context))
}

/// The plan for a second try, if the first failed after it had fused an LSTM into `module`.
/// The fused kernel has only 8 bits, whereas each layer of a loop can be given more.
fn keeping_loops(module: &Module, plan: &Plan) -> Option<Plan> {
    let is_fused =
        |op| module.is(op, &UNIDIRECTIONAL_SEQUENCE_LSTM) && module.attrs(op).get(OUTPUT_RANGE).is_some();
    let fusion = FUSE_LSTM.rewrites[0][0].name;
    if !module.all_ops().into_iter().any(is_fused) || plan.disabled.contains(&fusion) {
        return None;
    }
    let mut plan = plan.clone();
    plan.disabled.push(fusion);
    Some(plan)
}
