//! Values that a model keeps from one call to the next.

use litesmith_ir::rewrite::{Match, OrMiss, Rewriter};
use litesmith_ir::{Attrs, Location, Op, Place, Type, Value, attrs};
use litesmith_tensor::Tensor;
use litesmith_tfl::ops as tfl;

use super::term::{Emitter, Term};

const INITIALIZER: &str = "initialize_variables";

/// All handles of one name refer to the same variable.
pub fn handle(ir: &mut Rewriter, name: &str) -> Value {
    let ty = Type::tensor(Type::dialect("tf_type.resource", Vec::new()), &[]);
    let op = ir.add_op(&tfl::VAR_HANDLE, &[], &[ty], attrs!["container" => "", "shared_name" => name]);
    ir.result(op)
}

pub struct Variable<'e> {
    e: &'e Emitter<'e>,
    handle: Value,
    ty: Type,
}

impl<'e> Variable<'e> {
    /// It holds `first` until it is written.
    pub fn new(e: &'e Emitter<'e>, name: &str, first: Tensor) -> Match<Self> {
        let ty = Type::static_tensor(first.dtype(), first.shape());
        e.with_ir(|ir| {
            let end = end_of_initializer(ir, e.op)?;
            let mut setup = Rewriter::new(ir, Place::Before(end), Location::name(name));
            let operands = [handle(&mut setup, name), setup.make_constant(first)];
            setup.add_op(&tfl::ASSIGN_VARIABLE, &operands, &[], Attrs::new());
            Ok(Self { e, handle: handle(ir, name), ty })
        })
    }

    pub fn read(&self) -> Match<Term<'e>> {
        self.e.term(
            self.e.with_ir(|ir| ir.build_as(&tfl::READ_VARIABLE, &[self.handle], Attrs::new(), self.ty))?,
        )
    }

    pub fn write(&self, value: Term<'e>) {
        self.e.with_ir(|ir| ir.add_op(&tfl::ASSIGN_VARIABLE, &[self.handle, value.value], &[], Attrs::new()));
    }
}

/// The last op of the function that sets the variables up. The function around `user` is made to call it.
fn end_of_initializer(ir: &mut Rewriter, user: Op) -> Match<Op> {
    if ir.function(INITIALIZER).is_none() {
        let body = ir.function_of(user).and_then(|function| ir.body(function)).or_skip()?;
        let (initializer, _) = ir.add_function(INITIALIZER, &[]);
        ir.set_private(initializer);
        ir.finish_function(initializer, &[]);
        let mut start = Rewriter::new(ir, Place::Start(body), Location::UNKNOWN);
        start.add_op(&tfl::CALL_ONCE, &[], &[], attrs!["session_init_function" => INITIALIZER]);
    }
    ir.function(INITIALIZER).and_then(|function| ir.terminator(ir.body(function)?)).or_skip()
}
