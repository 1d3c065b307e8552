//! Running a loop on its counters and indices alone, to learn how many steps it takes and where it writes.

use litesmith_ir::{Block, Module, Op, Value};
use litesmith_tensor::Tensor;
use litesmith_tfl::ops::limits::memory::elements;
use rustc_hash::FxHashMap;

/// A longer loop counts as one whose length is not known.
pub(crate) const MAX_STEPS: u64 = 20_000;
/// Enough for an index into any tensor.
const MAX_ELEMENTS: u64 = 8;

/// The small tensors of a block that follow from constants.
type Known = FxHashMap<Value, Tensor>;

pub(crate) struct Count {
    pub steps: u64,
    last_step: Known,
}

impl Count {
    /// `None` if the number of steps depends on the inputs, or is more than `max_steps`.
    pub fn of(module: &Module, op: Op, [condition, body]: [Block; 2], max_steps: u64) -> Option<Self> {
        let read_all = |known: &Known, values: &[Value]| -> Vec<Option<Tensor>> {
            values.iter().map(|&value| read(module, known, value)).collect()
        };
        let mut count = Self { steps: 0, last_step: Known::default() };
        let mut carried = read_all(&count.last_step, module.operands(op));
        loop {
            let goes_on =
                read(module, &run(module, condition, &carried), *module.yielded(condition).first()?)?;
            if goes_on.to_f64().ok()? == 0.0 {
                return Some(count);
            }
            if count.steps == max_steps {
                return None;
            }
            count = Self { steps: count.steps + 1, last_step: run(module, body, &carried) };
            carried = read_all(&count.last_step, module.yielded(body));
        }
    }

    /// What a value of the body holds in the last step, if that is known.
    pub fn last(&self, module: &Module, value: Value) -> Option<Tensor> {
        read(module, &self.last_step, value)
    }
}

fn is_small(module: &Module, value: Value) -> bool {
    let ty = module.ty(value);
    (1..=MAX_ELEMENTS).contains(&elements(ty)) && ty.quantization().is_none()
}

fn read(module: &Module, known: &Known, value: Value) -> Option<Tensor> {
    known.get(&value).or_else(|| module.constant(value).filter(|_| is_small(module, value))).cloned()
}

fn run(module: &Module, block: Block, arguments: &[Option<Tensor>]) -> Known {
    let given = module.arguments(block).iter().zip(arguments);
    let mut known: Known = given.filter_map(|(&value, data)| Some((value, data.clone()?))).collect();
    for op in module.ops_in(block).map(|op| module.op(op)) {
        let &[result] = op.results() else { continue };
        if op.operands().is_empty() || !is_small(module, result) {
            continue;
        }
        let inputs: Option<Vec<Tensor>> =
            op.operands().iter().map(|&value| read(module, &known, value)).collect();
        let computed = inputs.and_then(|inputs| op.meaning().ok()?.eval(&inputs).ok()?.pop());
        known.extend(computed.map(|data| (result, data)));
    }
    known
}
