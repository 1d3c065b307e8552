//! PyTorch's tensors, which can be written to and can share their elements, as values that never change.
//!
//! A view remembers the op that made it. Writing to a view makes a new value of its parent, up to the tensor that owns
//! the elements. Every other view of those is then stale, and its op is repeated when it is next read.

use litesmith_ir::rewrite::Rewriter;
use litesmith_ir::{Op, Value};

use crate::dialect::{VIEW, VIEW_RESULT, VIEW_RESULTS, WRITE_TO_VIEW, pure_op};

#[derive(Clone, Copy, PartialEq)]
pub struct TensorId(usize);

/// A result of `op` that shares the elements of `parent`, which is one of its operands.
#[derive(Clone, Copy)]
pub struct View {
    pub parent: TensorId,
    pub op: Op,
    pub operand: usize,
    pub result: usize,
}

struct Entry {
    value: Value,
    /// How many writes to the owner's elements `value` has seen.
    writes: usize,
    owner: TensorId,
    view: Option<View>,
}

#[derive(Default)]
pub struct Tensors(Vec<Entry>);

impl Tensors {
    /// A tensor with elements of its own, or a number.
    pub fn add(&mut self, value: Value) -> TensorId {
        let id = TensorId(self.0.len());
        self.0.push(Entry { value, writes: 0, owner: id, view: None });
        id
    }

    /// The view's op must have read its parent just now.
    pub fn add_view(&mut self, value: Value, view: View) -> TensorId {
        let Entry { writes, owner, .. } = self.0[view.parent.0];
        self.0.push(Entry { value, writes, owner, view: Some(view) });
        TensorId(self.0.len() - 1)
    }

    fn writes_to(&self, id: TensorId) -> usize {
        self.0[self.0[id.0].owner.0].writes
    }

    pub fn was_written(&self, id: TensorId) -> bool {
        self.writes_to(id) > 0
    }

    pub fn read(&mut self, ir: &mut Rewriter, id: TensorId) -> Value {
        let (writes, mut stale, mut next) = (self.writes_to(id), Vec::new(), id);
        while let Some(view) = self.0[next.0].view.filter(|_| self.0[next.0].writes != writes) {
            stale.push((next, view));
            next = view.parent;
        }
        for (id, view) in stale.into_iter().rev() {
            let place = ir.place;
            let copy = ir.clone_op(view.op, place, &mut Default::default());
            ir.set_operand(copy, view.operand, self.0[view.parent.0].value);
            (self.0[id.0].value, self.0[id.0].writes) = (ir.results(copy)[view.result], writes);
        }
        self.0[id.0].value
    }

    pub fn write(&mut self, ir: &mut Rewriter, mut id: TensorId, mut value: Value) {
        // That brings its parents up to date too.
        self.read(ir, id);
        let writes = self.writes_to(id) + 1;
        loop {
            (self.0[id.0].value, self.0[id.0].writes) = (value, writes);
            let Some(view) = self.0[id.0].view else { return };
            let parent = self.0[view.parent.0].value;
            let mut operands = [ir.operands(view.op), &[value]].concat();
            operands[view.operand] = parent;
            let mut attrs = ir.attrs(view.op).clone().with(VIEW, ir.def(view.op).name);
            attrs.set(VIEW_RESULTS, ir.results(view.op).len() as i64);
            attrs.set(VIEW_RESULT, view.result as i64);
            let written = ir.add_op(pure_op(WRITE_TO_VIEW), &operands, &[ir.ty(parent)], attrs);
            (id, value) = (view.parent, ir.result(written));
        }
    }
}
