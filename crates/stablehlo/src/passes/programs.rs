//! Opening the program of each `tf.XlaCallModule` into functions of the module, and closing it again.

use litesmith_ir::{Attr, Module, Op, Pass, Place, Registry, Result, ValueMap, bytecode, error};
use litesmith_tensor::Bytes;
use rustc_hash::{FxHashMap, FxHashSet};

use super::call_module::{CALL_MODULE, ENTRY, for_each_call, import_functions, read_program};

pub const FROM_PROGRAM: &str = "_from_xla_call_module";
pub const MODULE_ATTRS: &str = "_stablehlo_module_attrs";
/// Tells the call of an opened program from that of a spot that was lifted.
const WHOLE: &str = "_whole_program";

pub static OPEN_PROGRAMS: Pass =
    Pass::new("Turn the program of each XlaCallModule into functions that it calls", |module, _, session| {
        for_each_call(module, &mut |module, call| open(module, call, session.registry))
    });

pub static CLOSE_PROGRAMS: Pass = Pass::new(
    "Store the functions that each XlaCallModule calls in it, as its program",
    |module, _, session| {
        let (symbols, mut stored) = (module.symbols(), FxHashSet::default());
        for_each_call(module, &mut |module, call| {
            stored.extend(close(module, call, &symbols, session.registry)?);
            Ok(())
        })?;
        erase_unless_used(module, stored, &symbols);
        Ok(())
    },
);

pub(super) fn is_open_program(module: &Module, op: Op) -> bool {
    module.def(op).name == CALL_MODULE && module.attrs(op).get(WHOLE).is_some()
}

/// Whether `op` calls a function that was lifted out of the one that holds it.
pub fn is_lifted(module: &Module, op: Op) -> bool {
    module.def(op).name == CALL_MODULE
        && module.attrs(op).get(ENTRY).is_some()
        && !is_open_program(module, op)
}

fn open(module: &mut Module, call: Op, registry: &Registry) -> Result<()> {
    let Some(program) = read_program(module, call, registry)? else { return Ok(()) };
    let known = module.functions().len();
    let entry = import_functions(module, &program, "");
    module
        .functions()
        .into_iter()
        .skip(known)
        .for_each(|function| module.set_attr(function, FROM_PROGRAM, Attr::Unit));
    module.set_attr(call, "module", "");
    module.set_attr(call, ENTRY, Attr::symbol(&entry));
    module.set_attr(call, MODULE_ATTRS, program.attrs(program.root()).clone());
    module.set_attr(call, WHOLE, Attr::Unit);
    Ok(())
}

/// Returns the functions that it stored.
fn close(
    module: &mut Module,
    call: Op,
    symbols: &FxHashMap<String, Op>,
    registry: &Registry,
) -> Result<Vec<Op>> {
    let Ok(name) = module.op(call).symbol(ENTRY) else { return Ok(Vec::new()) };
    let entry = *symbols.get(name).ok_or_else(|| error!("there is no function `{name}`"))?;
    let (functions, mut program) = (module.reached_from(vec![entry], symbols), Module::new());
    for &function in &functions {
        let copy = program.import_op(module, function, Place::End(program.top()), &mut ValueMap::default());
        program.attrs_mut(copy).remove(FROM_PROGRAM);
        if function == entry {
            program.set_attr(copy, "sym_name", "main");
            program.attrs_mut(copy).remove("sym_visibility");
        }
    }
    *program.attrs_mut(program.root()) =
        module.attrs(call).get(MODULE_ATTRS).and_then(Attr::as_dict).cloned().unwrap_or_default();
    module.attrs_mut(call).retain(|name, _| ![ENTRY, MODULE_ATTRS, WHOLE].contains(&name));
    store_program(module, call, &program, registry).map(|()| functions)
}

/// TensorFlow takes plain bytecode in place of a portable artifact.
pub fn store_program(module: &mut Module, call: Op, program: &Module, registry: &Registry) -> Result<()> {
    let mut bytes = Vec::new();
    bytecode::write(program, registry, &mut bytes)?;
    module.set_attr(call, "module", Attr::Str(Bytes::from(bytes)));
    Ok(())
}

fn erase_unless_used(module: &mut Module, mut functions: FxHashSet<Op>, symbols: &FxHashMap<String, Op>) {
    let others = module.ops_in(module.top()).filter(|op| !functions.contains(op) || module.is_public(*op));
    module.reached_from(others.collect(), symbols).iter().for_each(|op| _ = functions.remove(op));
    functions.into_iter().for_each(|function| module.erase(function));
}
