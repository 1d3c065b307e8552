//! `--min-snr`: raising the precision of the most harmful ops until the outputs are good enough.

use litesmith_ir::{Diagnostic, Error, Module, Op, Result, Severity, Signature, error};
use litesmith_quant::{self as quant, Precision, Quality, Scales, Scope};

use super::judge::{Attempt, Draft, Judge};
use crate::options::Mode;
use crate::quantize::context::Context;
use crate::quantize::references::{Reference, measure, worst};
use crate::recipe::{Recipe, mode_name};

/// The search picks what does well on the samples that it measures, so others fare a little worse.
const MARGIN_DB: f64 = 0.5;
/// How often the search aims higher, if the finished model falls short on the other samples.
const MAX_SEARCHES: usize = 4;
/// Each op's harm takes a run of the whole model, so it is measured on this share of the samples.
const HARM_SHARE: usize = 4;

type Raises = Vec<(Op, Precision)>;

/// The model that reaches `wanted_db` with the fewest raises, which go into `recipe`, and a note that lists them.
/// `plain` is the model with none.
pub(super) fn meet(
    judge: &Judge,
    draft: &Draft,
    plain: Attempt,
    wanted_db: f64,
    recipe: &mut Recipe,
) -> Result<(Attempt, Option<Diagnostic>)> {
    let search = Search { judge, draft, levels: levels(judge) };
    let (mut raises, mut attempt, mut aim_db) = (Raises::new(), plain, wanted_db + MARGIN_DB);
    let reached_db = |attempt: &Attempt| worst(&attempt.findings.outputs, Quality::snr_db);
    for _ in (0..MAX_SEARCHES).filter(|_| !search.levels.is_empty()) {
        let (cheapest, promised_db) = search.cheapest(aim_db)?;
        if cheapest != raises {
            raises = cheapest;
            attempt = judge.attempt(&Draft { module: raised(&draft.module, &raises), ..draft.clone() })?;
        }
        if promised_db < wanted_db {
            return Err(out_of_reach(judge, wanted_db, promised_db));
        }
        if reached_db(&attempt) >= wanted_db || promised_db < aim_db {
            break;
        }
        aim_db = promised_db + (wanted_db - reached_db(&attempt)) + MARGIN_DB;
    }
    if reached_db(&attempt) < wanted_db {
        return Err(out_of_reach(judge, wanted_db, reached_db(&attempt)));
    }

    let mut notes = Vec::new();
    for &precision in &search.levels {
        let ops: Vec<Op> = raises.iter().filter(|(_, own)| *own == precision).map(|&(op, _)| op).collect();
        let describe = |&op: &Op| format!("{} to {}", draft.module.op(op).describe(), mode_name(precision));
        notes.extend(ops.iter().map(describe));
        recipe.set(&draft.module, &ops, precision);
    }
    let message = format!("to reach {wanted_db} dB, {} ops got more precision", raises.len());
    let note = Diagnostic { notes, ..Diagnostic::new(Severity::Note, message) };
    Ok((attempt, (!raises.is_empty()).then_some(note)))
}

/// The precisions above the mode's own that the settings allow, from the cheapest.
fn levels(judge: &Judge) -> Vec<Precision> {
    let goal = &judge.goal;
    let mut levels = match goal.mode {
        _ if !goal.raises => Vec::new(),
        Mode::Int8 => vec![Precision::Int16, Precision::WeightsOnly],
        Mode::DynamicInt4 => vec![Precision::Dynamic, Precision::WeightsOnly],
        Mode::Int16x8 | Mode::DynamicInt8 => vec![Precision::WeightsOnly],
        Mode::WeightInt8 | Mode::Fp16 | Mode::Bf16 => Vec::new(),
    };
    levels.retain(|level| goal.float_activations || level.bits().is_some());
    levels
}

fn out_of_reach(judge: &Judge, wanted_db: f64, best_db: f64) -> Error {
    let goal = &judge.goal;
    let is_free = goal.float_activations && goal.float_inputs && goal.float_outputs;
    let limit = match goal.mode {
        Mode::Fp16 | Mode::Bf16 => {
            "what is left is the error of 16-bit floats, which a model without `--quantize` lacks"
        }
        _ if !goal.raises => {
            "only a .tflite file of a model that was trained in float can give single ops more precision"
        }
        _ if is_free => "what is left is the error of 8-bit weights, which `--quantize fp16` lacks",
        _ => "`--strict`, `--io-type` and `--target ethos-u` keep ops from getting more precision",
    };
    error!("no mix of precisions reaches {wanted_db} dB: the best reaches {best_db:.1} dB")
        .note(limit)
        .help("lower `--min-snr`")
}

fn raised(module: &Module, raises: &[(Op, Precision)]) -> Module {
    let mut module = module.clone();
    for &(op, precision) in raises {
        precision.set_because(&mut module, op, "the error budget needs it");
        Scales::Channels.set(&mut module, op);
    }
    module
}

struct Search<'a> {
    judge: &'a Judge<'a>,
    draft: &'a Draft,
    levels: Vec<Precision>,
}

impl Search<'_> {
    /// Samples that the statistics have not seen, where there are enough for that; and those statistics.
    fn evidence(&self) -> (&[Reference], &quant::Statistics) {
        match self.draft.set_aside.as_ref().filter(|set_aside| !set_aside.references.is_empty()) {
            Some(set_aside) => (&set_aside.references, &set_aside.statistics),
            None => (&self.judge.checked, &self.draft.statistics),
        }
    }

    fn reached_db(&self, raises: &[(Op, Precision)]) -> Result<f64> {
        let (references, statistics) = self.evidence();
        let context = Context::for_trial(self.judge.session, statistics);
        let trial = self.judge.stage.try_on(raised(&self.draft.module, raises), context)?;
        Ok(worst(&measure(&trial.module, references)?, Quality::cautious_snr_db))
    }

    /// The fewest raises that reach `wanted_db`, or else those that come closest; and what they reach.
    fn cheapest(&self, wanted_db: f64) -> Result<(Raises, f64)> {
        let mut best = (Raises::new(), self.reached_db(&[])?);
        if best.1 >= wanted_db {
            return Ok(best);
        }
        let (order, mut closest) = (self.by_harm()?, best.clone());
        for &precision in &self.levels {
            let below = best.0.clone();
            let raise = |count: usize| {
                let mut raises: Raises = order[..count].iter().flatten().map(|&op| (op, precision)).collect();
                raises.extend(below.iter().skip(raises.len()).copied());
                raises
            };
            let (mut too_few, mut enough) = (0, order.len());
            best = (raise(enough), self.reached_db(&raise(enough))?);
            while best.1 >= wanted_db && enough - too_few > 1 {
                let middle = too_few.midpoint(enough);
                match self.reached_db(&raise(middle))? {
                    reached if reached >= wanted_db => (enough, best) = (middle, (raise(middle), reached)),
                    _ => too_few = middle,
                }
            }
            if best.1 >= wanted_db {
                return Ok(best);
            }
            if best.1 > closest.1 {
                closest = best.clone();
            }
        }
        Ok(closest)
    }

    /// The ops that can be raised, in sets each of which spares one value its rounding, the most harmful first.
    fn by_harm(&self) -> Result<Vec<Vec<Op>>> {
        let fused = self.judge.run(&self.judge.stage.fusing(), self.draft)?.module;
        let is_static = self.judge.goal.mode.activation_bits().is_some();
        let scope = if is_static { Scope::Activations } else { Scope::All };
        let signatures = Signature::all(&fused);
        let mut harms = Vec::new();
        for reference in self.evidence().0 {
            let inputs: Vec<_> = reference.inputs.iter().step_by(HARM_SHARE).cloned().collect();
            harms.extend(quant::harms(&fused, signatures[reference.signature].function, &inputs, scope)?);
        }
        harms.sort_by(|a, b| b.noise.total_cmp(&a.noise));

        let mut is_open = vec![false; fused.op_capacity()];
        for op in self.draft.module.all_ops() {
            is_open[op.index()] = self.can_raise(&fused, op);
        }
        let mut take = |mut ops: Vec<Op>| {
            ops.retain(|op| std::mem::take(&mut is_open[op.index()]));
            ops
        };
        let set_of = |op: Op| if is_static { quant::sharing_params(&fused, op) } else { vec![op] };
        let mut sets: Vec<Vec<Op>> = harms.iter().map(|harm| take(set_of(harm.op))).collect();
        sets.push(take(self.draft.module.all_ops()));
        sets.retain(|set| !set.is_empty());
        Ok(sets)
    }

    fn can_raise(&self, fused: &Module, op: Op) -> bool {
        let (module, goal) = (&self.draft.module, &self.judge.goal);
        if goal.mode.activation_bits().is_none() {
            let has_weights = quant::is_layer(module, op)
                || matches!(module.def(op).quant, litesmith_ir::def::QuantRule::Lookup { .. });
            return has_weights
                && quant::computes_in_float(module, op)
                && Precision::of(module, op).is_none_or(|own| own < Precision::WeightsOnly);
        }
        let is_signature =
            |op: Op| module.parent(op).is_some_and(|parent| module.parent(parent) == Some(module.root()));
        let reads_input = is_signature(op)
            && module.operands(op).iter().any(|&value| {
                module.defining_op(value).is_none()
                    && module.ty(value).dtype().is_some_and(|dtype| dtype.is_float())
            });
        let mut users = module.results(op).iter().flat_map(|&result| module.users(result));
        let gives_output =
            is_signature(op) && users.any(|user| module.next(user).is_none() && is_signature(user));
        Precision::of(fused, op).is_some_and(|own| own.bits().is_some())
            && (goal.float_inputs || !reads_input)
            && (goal.float_outputs || !gives_output)
            && (goal.float_activations || quant::has_kernel(module, op, 16))
    }
}
