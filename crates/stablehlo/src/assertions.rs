//! The assertions with which a JAX export states its constraints on symbolic dimensions.

use litesmith_ir::passes::{INLINE, refine_function};
use litesmith_ir::{Fact, Facts, Module, Op, OpRef, Pipeline, Registry, Result, Session, Type, error};

use crate::passes::{CALL_MODULE, INLINE_CALL_MODULES};

/// The target of the custom call. Its operands are the condition, and the numbers for its message.
pub(crate) const TARGET: &str = "shape_assertion";

pub(crate) fn message(op: OpRef) -> String {
    op.str("error_message").unwrap_or("a shape assertion fails").to_owned()
}

/// Puts the numbers that are known in the place of `{0}`, `{1}`, …
pub(crate) fn fill_in(message: &str, numbers: impl IntoIterator<Item = Option<i64>>) -> String {
    let fill = |text: String, (index, number): (usize, Option<i64>)| {
        text.replace(&format!("{{{index}}}"), &number.map_or("?".into(), |number| number.to_string()))
    };
    numbers.into_iter().enumerate().fold(message.into(), fill)
}

/// Fails if the shapes decide against the assertion.
pub(crate) fn check(op: OpRef, inputs: &[Fact]) -> Result<()> {
    let Some((condition, numbers)) = inputs.split_first() else { return Ok(()) };
    if condition.constant.as_ref().and_then(|truth| truth.uniform_value()) != Some(0.0) {
        return Ok(());
    }
    Err(error!("{}", fill_in(&message(op), numbers.iter().map(Fact::int)))
        .help("give shapes that the export allows, with `--input-shape`"))
}

fn is_assertion(module: &Module, op: Op) -> bool {
    module.op(op).str("call_target_name").is_ok_and(|target| target == TARGET)
}

/// A copy of a module that holds little but its assertions, on which shapes can be tried quickly.
pub struct ShapeAssertions(Module);

impl ShapeAssertions {
    /// `None` for a module that has none.
    pub fn of(module: &Module, registry: &'static Registry) -> Result<Option<Self>> {
        let may_assert = |op: Op| is_assertion(module, op) || module.def(op).name == CALL_MODULE;
        if !module.all_ops().into_iter().any(may_assert) {
            return Ok(None);
        }
        let (mut copy, mut inlining) = (module.clone(), Pipeline::default());
        inlining.add(&[&INLINE_CALL_MODULES, &INLINE]);
        inlining.run(&mut copy, &mut Session::new(registry))?;
        for function in copy.functions() {
            let Some(end) = copy.body(function).and_then(|body| copy.terminator(body)) else { continue };
            copy.set_operands(end, &[]);
            copy.erase_dead_ops(function);
            refine_function(&mut copy, function);
        }
        Ok(Some(Self(copy)))
    }

    /// Whether no assertion is known to fail if the arguments of `function` have these types.
    pub fn allow(&mut self, function: Op, types: &[Type]) -> bool {
        let module = &mut self.0;
        let arguments = module.body(function).map_or(Vec::new(), |body| module.arguments(body).to_vec());
        arguments.into_iter().zip(types).for_each(|(argument, &ty)| module.set_type(argument, ty));
        !Facts::of(module, function).faults.keys().any(|&op| is_assertion(module, op))
    }
}
