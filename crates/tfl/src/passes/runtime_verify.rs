//! `-tfl-runtime-verify`: lists every op that LiteRT would reject.

use litesmith_ir::def::traits;
use litesmith_ir::dialects::func;
use litesmith_ir::{Config, Error, Module, OpRef, Pass, Result, Session, verify};

use crate::builtin::Builtin;
use crate::file::schema::type_code;
use crate::{ops, quantfork};

pub static RUNTIME_VERIFY: Pass<RuntimeVerify> =
    Pass::new("List every op that LiteRT would reject", runtime_verify);

#[derive(Clone, Default)]
pub struct RuntimeVerify {
    /// Also lists the ops of other dialects, which no file can hold.
    pub strict: bool,
}

fn runtime_verify(module: &mut Module, config: &Config<RuntimeVerify>, session: &mut Session) -> Result<()> {
    let is_strict = config.strict;
    let bodies = module.functions().into_iter().flat_map(|function| module.walk(function));
    let chosen = bodies.map(|op| module.op(op)).filter(|op| is_strict || op.def().dialect() == "tfl");
    Error::collect(chosen.filter_map(|op| check(op, session).err()))
}

fn check(op: OpRef, session: &Session) -> Result<()> {
    let def = op.def();
    if def.has(traits::TERMINATOR) || def == &quantfork::STATS || is_carried_by_parent(op) {
        return Ok(());
    }
    if Builtin::of(def).is_none() && def.dialect() != "tfl" && !ops::is_stored(def) {
        let error = op.error("has no LiteRT builtin");
        return Err(session.misses(op.id).iter().fold(error, |error, (_, reason)| error.note(reason)));
    }
    let storable = || {
        let types = op.module.types(op.results()).into_iter().filter(|ty| ty.is_tensor());
        types.map(type_code).try_for_each(|code| code.map(drop))
    };
    verify::row(op)
        .and_then(|()| storable())
        .and_then(|()| super::kernel_faults::check_elements(op))
        .map_err(|error| op.blame(error))
}

/// A call that is the whole of a region becomes that region's subgraph, and a custom op holds its own.
fn is_carried_by_parent(op: OpRef) -> bool {
    let module = op.module;
    let Some(parent) = module.parent(op.id) else { return false };
    let is_alone =
        module.previous(op.id).is_none() && module.next(op.id).is_some_and(|end| module.is(end, &ops::YIELD));
    module.is(parent, &ops::CUSTOM_TF) || op.def() == &func::CALL && is_alone
}
