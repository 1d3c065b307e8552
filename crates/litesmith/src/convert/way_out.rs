//! Finding settings under which a ruined model comes out well, by converting it with them.

use litesmith_ir::Result;

use crate::options::{ConvertOptions, Mode, Quantize};
use crate::plan::Plan;
use crate::quantize::GOOD_DB;

/// From the smallest and fastest model to the most exact.
const MODES: [Mode; 7] = [
    Mode::Int8x4,
    Mode::DynamicInt4,
    Mode::Int8,
    Mode::Int16x8,
    Mode::DynamicInt8,
    Mode::WeightInt8,
    Mode::Fp16,
];

/// Settings that differ from the user's, and the flags that say so.
#[derive(Clone)]
struct Change {
    quantize: Quantize,
    dropped: Vec<&'static str>,
    has_other_mode: bool,
    splits_outputs: bool,
}

/// Advice that was tried. `convert` gives the figure of the worst output, or fails.
pub(super) fn find(plan: &Plan, convert: impl Fn(&Plan) -> Result<Option<f64>>) -> Result<String> {
    let asked = Quantize { mode: plan.quantization.mode, ..plan.options.quantize.clone() };
    let mut best: Option<(f64, Change)> = None;
    for change in changes(asked, plan) {
        let split_outputs = plan.options.split_outputs || change.splits_outputs;
        let options =
            ConvertOptions { quantize: change.quantize.clone(), split_outputs, ..plan.options.clone() };
        let Ok(other) = Plan::new(&options, plan.emit) else { continue };
        let outcome = convert(&Plan { disabled: plan.disabled.clone(), ..other });
        litesmith_ir::Interrupt::check()?;
        let Ok(Some(reached_db)) = outcome else { continue };
        if best.as_ref().is_none_or(|(best_db, _)| reached_db > *best_db) {
            best = Some((reached_db, change));
        }
        if reached_db >= GOOD_DB {
            break;
        }
    }
    let advice = match best {
        Some((reached_db, change)) if reached_db.is_finite() => {
            format!("{} gives {reached_db:.0} dB", change.describe())
        }
        Some((_, change)) => format!("{} gives the source's results", change.describe()),
        None => "no other mode does better here, so keep the model in float".into(),
    };
    Ok(format!("{advice}; `--min-snr none` writes the ruined model all the same"))
}

/// From the least to the greatest change.
fn changes(asked: Quantize, plan: &Plan) -> Vec<Change> {
    let target = plan.target;
    type Relaxation = (&'static str, bool, fn(&mut Quantize));
    let relaxations: [Relaxation; 6] = [
        ("`--fast`", asked.fast, |own| own.fast = false),
        ("`--recipe`", asked.recipe.is_some(), |own| own.recipe = None),
        ("`--io-type`", asked.io_type.is_some(), |own| own.io_type = None),
        ("`--input-type`", asked.input_type.is_some(), |own| own.input_type = None),
        ("`--output-type`", asked.output_type.is_some(), |own| own.output_type = None),
        ("`--strict`", asked.strict, |own| own.strict = false),
    ];
    let unchanged =
        Change { quantize: asked.clone(), dropped: Vec::new(), has_other_mode: false, splits_outputs: false };
    let (mut changes, mut relaxed) = (Vec::new(), unchanged.clone());
    let has_integer_outputs = plan.quantization.has_integer_ends()[1];
    if has_integer_outputs && !plan.options.split_outputs {
        changes.push(Change { splits_outputs: true, ..unchanged.clone() });
    }
    for (flag, _, drop_flag) in relaxations.into_iter().filter(|&(_, is_given, _)| is_given) {
        let mut single = unchanged.clone();
        for change in [&mut single, &mut relaxed] {
            drop_flag(&mut change.quantize);
            change.dropped.push(flag);
        }
        changes.push(single);
    }
    changes.extend((relaxed.dropped.len() > 1).then(|| relaxed.clone()));
    let more_exact = MODES.into_iter().skip_while(|&mode| Some(mode) != asked.mode).skip(1);
    for mode in more_exact.filter(|&mode| target.is_none_or(|target| target.modes().contains(&mode))) {
        let quantize = Quantize { mode: Some(mode), ..relaxed.quantize.clone() };
        changes.push(Change { quantize, has_other_mode: true, ..relaxed.clone() });
    }
    changes
}

impl Change {
    fn describe(&self) -> String {
        if self.splits_outputs {
            return "`--split-outputs`, which makes an output of each part,".into();
        }
        let mode = self.quantize.mode.filter(|_| self.has_other_mode);
        let subject = mode.map_or("converting".into(), |mode| format!("`--quantize {mode}`"));
        if self.dropped.is_empty() {
            subject
        } else {
            format!("{subject} without {}", self.dropped.join(" and "))
        }
    }
}
