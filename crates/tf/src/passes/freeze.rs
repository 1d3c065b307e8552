//! Variables that keep their first value become constants.

use litesmith_ir::{Error, INITIALIZER, Module, Op, Pass, Place, Result};
use litesmith_tensor::{DType, Tensor};
use rustc_hash::FxHashMap;

use crate::ops;

pub static FREEZE_VARIABLES: Pass<FreezeVariables> =
    Pass::new("Turn the variables that only the initializer writes into constants", |module, config, _| {
        freeze(module, !config.keeps_strings)
    });

#[derive(Clone, Default)]
pub struct FreezeVariables {
    /// Strings may be the paths of assets.
    pub keeps_strings: bool,
}

/// All that touches one variable.
#[derive(Default)]
struct Accesses {
    reads: Vec<Op>,
    /// The assignments in the initializer itself.
    first_writes: Vec<Op>,
    /// Whether anything else has its handle, and may write it.
    escapes: bool,
}

fn freeze(module: &mut Module, strings: bool) -> Result<()> {
    let mut faults = Vec::new();
    for (name, accesses) in accesses(module)? {
        match (&accesses.first_writes[..], accesses.reads.first()) {
            _ if accesses.escapes => {}
            ([], Some(&read)) => faults.push(
                module.op(read).error(format!("reads the variable `{name}`, which has no saved value")),
            ),
            (&[write], _)
                if let Some(value) = module.constant(module.operand(write, 1)).cloned()
                    && (strings || value.dtype() != DType::Str) =>
            {
                accesses.reads.iter().for_each(|&read| replace_read(module, read, &value));
                module.erase(write);
            }
            _ => {}
        }
    }
    module.erase_dead_ops(module.root());
    for function in module.functions() {
        if module.attrs(function).get(INITIALIZER).is_some() && module.walk(function).len() <= 1 {
            module.erase(function);
        }
    }
    Error::collect(faults)
        .map_err(|error| error.help("make the variable an attribute of the object that is saved"))
}

/// In the order in which the variables first appear.
fn accesses(module: &Module) -> Result<Vec<(String, Accesses)>> {
    let (mut all, mut positions) = (Vec::<(String, Accesses)>::new(), FxHashMap::default());
    for handle in module.all_ops().into_iter().filter(|&op| module.is(op, &ops::VAR_HANDLE_OP)) {
        let name = ops::resource_name(module.op(handle))?;
        let position = *positions.entry(name.clone()).or_insert(all.len());
        if position == all.len() {
            all.push((name, Accesses::default()));
        }
        let accesses = &mut all[position].1;
        for user in module.users(module.result(handle)) {
            let is_initial =
                module.parent(user).is_some_and(|parent| module.attrs(parent).get(INITIALIZER).is_some());
            match module.def(user) {
                def if def == &ops::READ_VARIABLE_OP => accesses.reads.push(user),
                def if def == &ops::ASSIGN_VARIABLE_OP && is_initial => accesses.first_writes.push(user),
                _ => accesses.escapes = true,
            }
        }
    }
    Ok(all)
}

/// The constant takes the variable's name, which is the one that users know weights by.
fn replace_read(module: &mut Module, read: Op, value: &Tensor) {
    let location = module.value_location(module.operand(read, 0)).clone();
    let constant = ops::builder(module, Place::Before(read), location).make_constant(value.clone());
    module.replace_op(read, &[constant]);
}
