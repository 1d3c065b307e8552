//! One op in place of a restore and the assignments that follow it, as IFRT loads variables.

use litesmith_ir::{Attr, Error, Module, Op, Pass, Place, Result, Value, attrs};
use litesmith_tensor::{Bool, Tensor};
use litesmith_tf::ops::{self, ASSIGN_VARIABLE_OP, CAST, IDENTITY, IFRT_RESTORE_VARIABLE_OP, RESTORE_V2};

use crate::effects::{Between, Effects};
use crate::walk::{all_of, sort};

pub static LOWER_RESTORES: Pass<LowerRestores> = Pass::new(
    "Fuse each `tf.RestoreV2` with its casts and assignments into a `tf.IfrtRestoreVariableOp`",
    |module, config, _| {
        let (effects, restores) = (Effects::of(module), all_of(module, &RESTORE_V2));
        Error::collect(restores.into_iter().filter_map(|restore| fuse(module, restore, &effects).err()))?;
        if config.lists_returned_tensors {
            for op in all_of(module, &IFRT_RESTORE_VARIABLE_OP) {
                module.set_attr(op, "returned_tensor_names", Attr::Array([].into()));
            }
        }
        Ok(())
    },
);

#[derive(Clone, Default)]
pub struct LowerRestores {
    pub lists_returned_tensors: bool,
}

/// The way of one restored tensor into its variable.
struct Chain {
    ops: Vec<Op>,
    handle: Value,
    truncates: bool,
}

fn fuse(module: &mut Module, restore: Op, effects: &Effects) -> Result<()> {
    let chains: Vec<_> = (0..module.results(restore).len())
        .map(|index| follow(module, restore, index))
        .collect::<Result<_>>()?;
    let mut members: Vec<Op> =
        [restore].into_iter().chain(chains.iter().flat_map(|chain| chain.ops.clone())).collect();
    sort(module, &mut members);
    let between = Between::of(module, &members, Some(effects));
    if let Some(&op) = between.trapped.first() {
        return Err(module
            .op(op)
            .error("must run between the steps of one restore, so they cannot be fused"));
    }
    let last = members[members.len() - 1];
    between.make_room(module, last);

    let operands: Vec<_> =
        module.operands(restore).iter().copied().chain(chains.iter().map(|chain| chain.handle)).collect();
    let truncations: Vec<_> = chains.iter().map(|chain| Bool::from(chain.truncates)).collect();
    let attrs = attrs![
        "restored_dtypes" => Attr::array(module.results(restore).iter().map(|&tensor| module.ty(tensor).element())),
        "truncate_in_cast" => Attr::dense_array(Tensor::vector(truncations)),
    ];
    let fused =
        module.create(&IFRT_RESTORE_VARIABLE_OP, &operands, &[], attrs, module.location(restore).clone());
    module.insert(fused, Place::After(last));
    members.into_iter().rev().for_each(|op| module.erase(op));
    Ok(())
}

fn follow(module: &Module, restore: Op, index: usize) -> Result<Chain> {
    let (mut value, mut ops, mut cast) = (module.results(restore)[index], Vec::new(), None);
    loop {
        let users: Vec<Op> = module.users(value).collect();
        let is_step = |&user: &Op| {
            let is_cast = module.is(user, &CAST) && cast.is_none();
            module.block_of(user) == module.block_of(restore)
                && (is_cast || module.is(user, &IDENTITY) || module.is(user, &ASSIGN_VARIABLE_OP))
        };
        let user = match (&users[..], users.iter().find(|user| !is_step(user))) {
            ([], _) => {
                return Err(module
                    .op(restore)
                    .error(format!("restores tensor {index}, which is never assigned")));
            }
            (_, Some(&stranger)) | (&[stranger, _, ..], None) => {
                return Err(module
                    .op(stranger)
                    .error("is an unexpected user of a restored tensor")
                    .note("a restored tensor may be cast once, and must then be assigned to one variable"));
            }
            (&[user], None) => user,
        };
        ops.push(user);
        if module.is(user, &ASSIGN_VARIABLE_OP) {
            let handle = module.operand(user, 0);
            if ops::held_type(module.ty(handle))
                .is_some_and(|held| held.element() != module.ty(value).element())
            {
                return Err(module.op(user).error("assigns a tensor whose type is not its variable's"));
            }
            return Ok(Chain { ops, handle, truncates: cast == Some(true) });
        }
        if module.is(user, &CAST) {
            cast = Some(module.op(user).bool("Truncate")?);
        }
        value = module.result(user);
    }
}
