//! Lowering of ATen's ops to tfl. Each family of ops has a table that translates arguments for the toolkit.

mod activation;
mod arithmetic;
mod call;
mod convolution;
mod creation;
mod diagonals;
mod fourier;
mod indexing;
mod joining;
mod linalg;
mod logic;
mod math;
mod normalization;
mod numbers;
mod ordering;
mod pooling;
mod products;
mod quantized;
mod recurrent;
mod reduction;
mod resampling;
mod series;
mod shape;
mod slicing;
mod table;
mod writes;

use litesmith_ir::rewrite::{Match, Miss, Rewriter};
use litesmith_ir::{Attr, Config, Diagnostic, Error, Module, Op, OpRef, Pass, Result, Session};
use litesmith_lower::toolkit::erf;
use litesmith_lower::toolkit::term::{self, Emitter};

use self::call::Call;
pub use self::table::known_ops;
use crate::dialect::{self, SOURCE, WRITTEN_INPUTS, function_of};

pub static LEGALIZE_ATEN: Pass<LegalizeAten> =
    Pass { rewrites: erf::REWRITES, ..Pass::new("Lower PyTorch's ATen ops to tfl", legalize) };

#[derive(Clone, Default)]
pub struct LegalizeAten {
    /// Fails on each op that is left.
    pub strict: bool,
}

/// The reasons that have a way out of their own.
const TRAINING_MODE: &str = "the model was exported in training mode";
const UNKNOWN_SIZES: &str = "must be known";
const FAILED_CHECK: &str = "the sizes of the inputs fail a check that the program makes";

fn legalize(module: &mut Module, config: &Config<LegalizeAten>, session: &mut Session) -> Result<()> {
    quantized::pair_conversions(module);
    module.erase_dead_ops(module.root());
    // In order, so that each op sees the constants and the sizes that those before it have settled.
    let mut misses = Vec::new();
    for op in module.all_ops() {
        if dialect::is_own(module.def(op)) {
            misses.extend(attempt(module, op).err().map(|miss| (op, miss)));
        }
    }
    module.erase_dead_ops(module.root());
    misses.retain(|&(op, _)| !module.is_erased(op));
    if config.strict {
        Error::collect(misses.into_iter().map(|(op, miss)| refusal(module.op(op), miss)))?;
        session.remarks.extend(written_inputs(module));
    }
    erf::resolve(module, session)?;
    module.functions().into_iter().for_each(|function| module.sync_function_type(function));
    Ok(())
}

fn attempt(module: &mut Module, op: Op) -> Match {
    let (first_new, name) = (module.op_capacity(), module.def(op).name);
    let lower = table::find(function_of(name)).ok_or(Miss::OTHER_PATTERN)?;
    let mut ir = Rewriter::before(module, op);
    let outcome = match ir.results(op) {
        // It has only an effect, such as a check.
        [] => Call::new(&Emitter::new(&mut ir, op), name)
            .and_then(|call| call.run(lower).map(drop))
            .map(|()| ir.erase(op)),
        _ => term::lower(&mut ir, op, |e| Call::new(e, name)?.run(lower)),
    };
    if outcome.is_err() {
        module.ops_created_since(first_new).rev().for_each(|new| module.erase(new));
    }
    outcome.map_err(|miss| Miss(miss.0.or(Some("its arguments do not suit each other".into()))))
}

fn refusal(op: OpRef, Miss(reason): Miss) -> Error {
    let cut = "write this step with other ops, or cut the model before it with `--outputs`";
    let error = match reason.as_deref() {
        None => op.error("is not an op that litesmith converts").help(cut),
        Some(TRAINING_MODE) => op
            .error(format!("behaves as in training: {TRAINING_MODE}"))
            .help("call `model.eval()` before `torch.export.export`"),
        Some(FAILED_CHECK) => {
            op.error(format!("fails: {FAILED_CHECK}")).help("give other sizes with `--input-shape`")
        }
        Some(reason) => {
            let help = if reason.ends_with(UNKNOWN_SIZES) {
                "fix the sizes of the inputs with `--input-shape`"
            } else {
                cut
            };
            op.error(format!("cannot be lowered to LiteRT: {reason}")).help(help)
        }
    };
    let notes = [op.attr("assert_msg"), op.attr(SOURCE)].map(|note| note.and_then(Attr::as_str));
    notes.into_iter().flatten().fold(error, |error, note| error.note(note))
}

fn written_inputs(module: &Module) -> Vec<Diagnostic> {
    let functions = module.functions();
    let lists =
        functions.iter().filter_map(|&function| module.attrs(function).get(WRITTEN_INPUTS)?.as_array());
    let warning = |name: &str| Diagnostic {
        help: Some("if the caller needs its new value, return it from `forward`".into()),
        ..Diagnostic::warning(format!(
            "the program writes to its input `{name}`, but a .tflite model leaves its inputs as they are"
        ))
    };
    lists.flatten().filter_map(Attr::as_str).map(warning).collect()
}
