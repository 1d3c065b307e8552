//! Dropping the identities that do nothing.

use litesmith_ir::def::traits;
use litesmith_ir::rewrite::{Driver, Match, Rewrite, Rewriter, expect, require};
use litesmith_ir::{Op, OpRef, Pass, Value, rewrites};
use litesmith_tf::ops::{IDENTITY, IDENTITY_N, is_handle};

use crate::walk::{DEFAULT_DEVICE, device_of, device_or_default};

pub static PROPAGATE: Pass = Pass {
    rewrites: &[rewrites![forward_identity: [IDENTITY, IDENTITY_N]]],
    ..Pass::new(
        "Drop the identities that neither change a device nor carry a sharding",
        |module, config, session| {
            Driver::new(config.rewrites).run_once(module, session);
            Ok(())
        },
    )
};

pub static HANDLES: &[Rewrite] = rewrites![forward_handle: [IDENTITY]];

/// A short name, such as `/device:CPU:0`, is the end of the full one.
pub fn stays_on_its_device(identity: OpRef) -> bool {
    let (module, own) = (identity.module, device_of(identity));
    let is_there = |&operand: &Value| {
        let source =
            module.defining_op(operand).map_or(DEFAULT_DEVICE, |op| device_or_default(module.op(op)));
        source.ends_with(own) || own.ends_with(source)
    };
    identity.operands().len() == identity.results().len() && identity.operands().iter().all(is_there)
}

pub fn forward_identity(ir: &mut Rewriter, op: Op) -> Match {
    let operands = ir.operands(op).to_vec();
    require(stays_on_its_device(ir.op(op)), "it copies to another device")?;
    require(ir.op(op).attr("_XlaSharding").is_none(), "it carries a sharding")?;
    for (&operand, &result) in operands.iter().zip(ir.results(op)) {
        let is_returned = ir.users(result).any(|user| ir.def(user).has(traits::TERMINATOR));
        require(
            ir.ty(operand) == ir.ty(result) || !is_returned,
            "it gives a returned value its declared type",
        )?;
    }
    ir.replace_op(op, &operands);
    Ok(())
}

fn forward_handle(ir: &mut Rewriter, op: Op) -> Match {
    let [operand] = ir.inputs(op)?;
    expect(is_handle(ir.ty(operand)))?;
    ir.replace_op(op, &[operand]);
    Ok(())
}
