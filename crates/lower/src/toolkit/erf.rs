//! The error function. It is an op until a graph is lowered, so that GELU can be found where a model spells it out.

use litesmith_ir::def::types::ANY;
use litesmith_ir::def::{port, traits};
use litesmith_ir::rewrite::{Driver, Match, Rewrite};
use litesmith_ir::{Attrs, Module, OpDef, Result, Session};
use litesmith_ops::Unary;
use litesmith_tfl::passes::GELU_REWRITES;

use super::scalar;
use super::term::{Emitter, Term, lowerings};

static ERF: OpDef = OpDef::new("lower.erf")
    .takes(&[port("input", ANY)])
    .gives(&[port("output", ANY)])
    .traits(traits::ELEMENTWISE)
    .meaning(|_| Ok(Box::new(Unary::Erf)));

static EXPANSION: &[Rewrite] = lowerings![expand_erf = expand: [ERF]];

/// Those of [`resolve`], for a pass to list.
pub const REWRITES: &[&[Rewrite]] = &[GELU_REWRITES, EXPANSION];

pub fn erf(x: Term) -> Match<Term> {
    x.e.build(&ERF, &[x.widened()], Attrs::new())
}

fn expand<'e>(e: &'e Emitter<'e>) -> Match<Term<'e>> {
    scalar::unary(Unary::Erf, e.operands::<1>()?[0])
}

/// Makes each [`erf`] a part of GELU's kernel, or else a formula.
pub fn resolve(module: &mut Module, session: &mut Session) -> Result<()> {
    if !module.all_ops().into_iter().any(|op| module.is(op, &ERF)) {
        return Ok(());
    }
    REWRITES.iter().try_for_each(|&rewrites| Driver::new(&[rewrites]).run(module, session))
}
