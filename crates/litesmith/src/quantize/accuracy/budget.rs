//! `--min-snr`: raising the precision of the most harmful ops until the outputs are good enough.

use std::collections::HashMap;

use litesmith_ir::{Diagnostic, Error, Module, Op, Result, Severity, Signature, error};
use litesmith_quant::{self as quant, Precision, Quality, Scales, Scope};

use super::bracket::Bracket;
use super::judge::{Attempt, Draft, Judge};
use crate::options::Mode;
use crate::quantize::context::Context;
use crate::quantize::references::{Reference, measure, worst};
use crate::recipe::{Recipe, mode_name};

/// The search picks what does well on the samples that it measures, so others fare a little worse.
pub(super) const MARGIN_DB: f64 = 0.5;
/// How often the search aims higher, if the finished model falls short on the other samples.
const MAX_SEARCHES: usize = 4;
/// Finding the ops' harm takes some forty runs of the whole model, so it is done on this share of the samples.
pub(super) const HARM_SHARE: usize = 4;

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
    let mut search = Search { judge, draft, levels: levels(judge), ranking: None, tried: HashMap::new() };
    let (mut raises, mut attempt, mut aim_db) = (Raises::new(), plain, wanted_db + MARGIN_DB);
    let reached_db = |attempt: &Attempt| worst(&attempt.findings.outputs, Quality::snr_db);
    let searches = if search.levels.is_empty() { 0 } else { MAX_SEARCHES };
    for _ in 0..searches {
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
    let count = if raises.len() == 1 { "1 op".into() } else { format!("{} ops", raises.len()) };
    let message = format!("to reach the {wanted_db} dB of `--min-snr`, {count} got more precision");
    let note = Diagnostic { notes, ..Diagnostic::new(Severity::Note, message) };
    Ok((attempt, (!raises.is_empty()).then_some(note)))
}

/// The precisions above the mode's own that the settings allow, from the cheapest.
fn levels(judge: &Judge) -> Vec<Precision> {
    let goal = &judge.goal;
    let mut levels = match goal.mode {
        _ if !goal.raises => Vec::new(),
        Mode::Int8 | Mode::Int8x4 => vec![Precision::Int16, Precision::WeightsOnly],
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
            "the error comes from the 16-bit floats; convert without `--quantize` to keep 32 bits"
        }
        _ if !goal.raises => {
            "single ops can get more precision only in a .tflite file, and only if the model was trained without quantization"
        }
        _ if is_free => "the rest of the error comes from the 8-bit weights; `--quantize fp16` keeps 16 bits",
        _ => "`--strict`, `--io-type` and `--target ethos-u` keep ops from getting more precision",
    };
    error!("no mix of precisions reaches {wanted_db} dB: the best reaches {best_db:.1} dB")
        .note(limit)
        .help("lower `--min-snr`")
}

fn raised(module: &Module, raises: &[(Op, Precision)]) -> Module {
    let mut module = module.clone();
    for &(op, precision) in raises {
        precision.set_because(&mut module, op, "`--min-snr` cannot be met with it in integers");
        Scales::Channels.set(&mut module, op);
    }
    module
}

/// Samples that the statistics have not seen, where there are enough for that; and those statistics.
pub(super) fn evidence<'a>(judge: &'a Judge, draft: &'a Draft) -> (&'a [Reference], &'a quant::Statistics) {
    match draft.set_aside.as_ref().filter(|set_aside| !set_aside.references.is_empty()) {
        Some(set_aside) => (&set_aside.references, &set_aside.statistics),
        None => (&judge.checked, &draft.statistics),
    }
}

/// What `module`, which is the draft's with other precisions, can be expected to reach on new samples.
pub(super) fn promised_db(judge: &Judge, draft: &Draft, module: Module) -> Result<f64> {
    let (references, statistics) = evidence(judge, draft);
    let trial = judge.stage.try_on(module, Context::for_trial(judge.session, statistics))?;
    Ok(worst(&measure(&trial.module, references)?, Quality::cautious_snr_db))
}

struct Search<'a> {
    judge: &'a Judge<'a>,
    draft: &'a Draft,
    levels: Vec<Precision>,
    /// Made when it is first needed.
    ranking: Option<Vec<RaisedTogether>>,
    /// What each mix reaches. A trial costs a quantization, so none is made twice.
    tried: HashMap<Mix, f64>,
}

/// Ops that must all be raised to spare one value its rounding.
struct RaisedTogether {
    ops: Vec<Op>,
    /// The noise at the outputs that they cause.
    noise: f64,
}

/// The first `count` sets of the ranking have the precision of this `level`, and the others that of the level below.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Mix {
    level: usize,
    count: usize,
}

impl Mix {
    const PLAIN: Self = Self { level: 0, count: 0 };
}

impl Search<'_> {
    fn raises(&self, Mix { level, count }: Mix) -> Raises {
        let mut raises = Raises::new();
        for (rank, set) in self.ranking.iter().flatten().enumerate() {
            let own_level = if rank < count { Some(level) } else { level.checked_sub(1) };
            let Some(own_level) = own_level else { break };
            raises.extend(set.ops.iter().map(|&op| (op, self.levels[own_level])));
        }
        raises
    }

    fn reached_db(&mut self, mix: Mix) -> Result<f64> {
        if let Some(&reached_db) = self.tried.get(&mix) {
            return Ok(reached_db);
        }
        let reached_db = promised_db(self.judge, self.draft, raised(&self.draft.module, &self.raises(mix)))?;
        self.tried.insert(mix, reached_db);
        Ok(reached_db)
    }

    /// The fewest raises that reach `wanted_db`, or else those that come closest; and what they reach.
    fn cheapest(&mut self, wanted_db: f64) -> Result<(Raises, f64)> {
        let plain_db = self.reached_db(Mix::PLAIN)?;
        if plain_db >= wanted_db {
            return Ok((Raises::new(), plain_db));
        }
        if self.ranking.is_none() {
            self.ranking = Some(self.by_harm()?);
        }
        let harms: Vec<f64> = self.ranking.iter().flatten().map(|set| set.noise).collect();
        let (mut closest, mut below_db) = ((Mix::PLAIN, plain_db), plain_db);
        for level in 0..self.levels.len() {
            let all = Mix { level, count: harms.len() };
            let all_db = self.reached_db(all)?;
            if all_db >= wanted_db {
                let bracket = Bracket::new(&harms, wanted_db, [below_db, all_db]);
                let count = bracket.narrow(|count| self.reached_db(Mix { level, count }))?;
                let found = Mix { level, count };
                return Ok((self.raises(found), self.reached_db(found)?));
            }
            if all_db > closest.1 {
                closest = (all, all_db);
            }
            below_db = all_db;
        }
        Ok((self.raises(closest.0), closest.1))
    }

    /// The ops that can be raised, the most harmful first.
    fn by_harm(&self) -> Result<Vec<RaisedTogether>> {
        let fused = self.judge.run(&self.judge.stage.fusing(), self.draft)?.module;
        let is_static = self.judge.goal.mode.activation_bits().is_some();
        let scope = if is_static { Scope::Activations } else { Scope::All };
        let signatures = Signature::all(&fused);
        let mut harms = Vec::new();
        for reference in evidence(self.judge, self.draft).0 {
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
        let mut sets: Vec<RaisedTogether> = harms
            .iter()
            .map(|harm| RaisedTogether { ops: take(set_of(harm.op)), noise: harm.noise })
            .collect();
        sets.push(RaisedTogether { ops: take(self.draft.module.all_ops()), noise: 0.0 });
        sets.retain(|set| !set.ops.is_empty());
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
