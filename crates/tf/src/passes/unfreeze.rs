//! Large constants become variables, which a checkpoint holds once and at any size.

use litesmith_ir::{
    Block, INITIALIZER, Location, Module, Op, Pass, Place, Result, Signature, Type, Value, attrs,
};
use litesmith_tensor::{DType, Tensor};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::ops;

pub static UNFREEZE_CONSTANTS: Pass<UnfreezeConstants> =
    Pass::new("Turn the large constants of signatures into variables", |module, config, _| {
        unfreeze(module, config.min_bytes)
    });

#[derive(Clone)]
pub struct UnfreezeConstants {
    pub min_bytes: usize,
}

impl Default for UnfreezeConstants {
    fn default() -> Self {
        Self { min_bytes: 4096 }
    }
}

fn unfreeze(module: &mut Module, least_bytes: usize) -> Result<()> {
    let is_large = |data: &&Tensor| {
        data.byte_len() >= least_bytes && data.stored_splat().is_none() && data.dtype() != DType::Str
    };
    let ops = Signature::all(module).into_iter().flat_map(|signature| module.walk(signature.function));
    let constants: Vec<(Op, Tensor)> = ops
        .filter_map(|op| Some((op, module.constant(*module.results(op).first()?).filter(is_large)?.clone())))
        .collect();
    if constants.is_empty() {
        return Ok(());
    }
    let handles = module.all_ops().into_iter().filter(|&op| module.is(op, &ops::VAR_HANDLE_OP));
    let mut names: FxHashSet<_> =
        handles.map(|op| ops::resource_name(module.op(op))).collect::<Result<_>>()?;
    let (restore, block) = add_restoring_function(module);
    // Signatures that share weights have each their own constant.
    let mut made = FxHashMap::<_, Vec<(Tensor, String)>>::default();
    for (op, data) in constants {
        let ty = module.ty(module.result(op));
        let alike = made.entry((ty, crc32c::crc32c(&data.blob()?))).or_default();
        let name = match alike.iter().find(|(other, _)| *other == data) {
            Some((_, name)) => name.clone(),
            None => {
                let name = take_name(&mut names, module.location(op).layer().unwrap_or("constant".into()));
                assign_variable(module, block, &name, ty, data.clone());
                alike.push((data.clone(), name.clone()));
                name
            }
        };
        data.release_pages();
        // A compiled function can read a variable, but not make its handle.
        let function = module.function_of(op).and_then(|function| module.body(function));
        let handle =
            variable_handle(module, Place::Start(function.expect("the op is in a signature")), &name, ty);
        let mut ir = ops::builder(module, Place::Before(op), Location::name(&format!("{name}/Read")));
        let read = ir.add_op(&ops::READ_VARIABLE_OP, &[handle], &[ty], attrs![]);
        module.replace_op(op, &[module.result(read)]);
    }
    module.finish_function(restore, &[]);
    Ok(())
}

/// `base`, with a number if that is taken.
fn take_name(taken: &mut FxHashSet<String>, base: String) -> String {
    let numbered = (taken.len()..).map(|number| format!("{base}_{number}"));
    [base.clone()].into_iter().chain(numbered).find(|name| taken.insert(name.clone())).unwrap_or_default()
}

/// An initializer that runs before all others. It is yet to be finished.
pub(super) fn add_restoring_function(module: &mut Module) -> (Op, Block) {
    let (function, block) = module.add_function(&module.unused_symbol("restore"), &[]);
    module.set_attr(function, INITIALIZER, "restore_op");
    (function, block)
}

pub(super) fn variable_handle(module: &mut Module, place: Place, name: &str, held: Type) -> Value {
    let mut ir = ops::builder(module, place, Location::name(name));
    let op =
        ir.add_op(&ops::VAR_HANDLE_OP, &[], &[ops::resource_type(Some(held))], attrs!["shared_name" => name]);
    ir.result(op)
}

pub(super) fn assign_variable(module: &mut Module, block: Block, name: &str, held: Type, value: Tensor) {
    let handle = variable_handle(module, Place::End(block), name, held);
    let mut ir = ops::builder(module, Place::End(block), Location::name(&format!("{name}/Assign")));
    let operands = [handle, ir.make_constant(value)];
    ir.add_op(&ops::ASSIGN_VARIABLE_OP, &operands, &[], attrs![]);
}
