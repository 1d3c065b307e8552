//! StableHLO: binary files, and the ops that MLIR text, SavedModels and `.tflite` files hold.

use litesmith_ir::{Dialect, Module, Pipeline, Registry, Result};
use litesmith_lower::frontend::{Destination, Evaluation, Frontend, Input, Lowering, Part};
use litesmith_lower::stablehlo::{self as lower, FROM_BUILTINS, NanHandling};
use litesmith_stablehlo::passes::{COMPOSITES_FROM_CALLS, FLATTEN_TUPLES, INLINE_CALL_MODULES, RAISE_CALLS};

pub(super) struct StableHlo;

impl Frontend for StableHlo {
    fn description(&self) -> &'static str {
        "StableHLO"
    }

    fn dialects(&self) -> Vec<&'static Dialect> {
        litesmith_stablehlo::DIALECTS.to_vec()
    }

    fn recognizes(&self, input: &Input) -> bool {
        input.bytes.as_deref().is_some_and(litesmith_stablehlo::is_binary)
    }

    fn read(&self, input: &Input, _: &mut Part, registry: &Registry) -> Result<Module> {
        litesmith_stablehlo::read(input.file()?, registry)
    }

    fn lowering(&self, module: &Module, destination: Destination) -> Option<Lowering> {
        let has_carried_ops = lower::has_carried_ops(module);
        if !has_carried_ops && !litesmith_stablehlo::is_used_in(module) {
            return None;
        }
        let mut unwrapping = Pipeline::default();
        unwrapping.extend(has_carried_ops.then(|| FROM_BUILTINS.step()));
        unwrapping.extend(lower::preparation().steps);
        let nan = if destination.runs_on_integers { NanHandling::Drop } else { NanHandling::Exact };
        Some(Lowering { unwrapping, to_tfl: lower::lowering(nan), ..Lowering::default() })
    }

    fn evaluation(&self, module: &Module) -> Evaluation {
        let mut unwrapping = Pipeline::of(&[&FROM_BUILTINS]);
        if litesmith_stablehlo::is_used_in(module) {
            unwrapping.add(&[&INLINE_CALL_MODULES, &COMPOSITES_FROM_CALLS, &RAISE_CALLS, &FLATTEN_TUPLES]);
        }
        Evaluation { unwrapping, finishing: lower::for_evaluation(module), ..Evaluation::default() }
    }
}
