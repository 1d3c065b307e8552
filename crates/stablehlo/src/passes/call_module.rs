//! The programs that `tf.XlaCallModule` ops hold, as `jax2tf` writes them.

use litesmith_ir::dialects::func;
use litesmith_ir::rewrite::Rewriter;
use litesmith_ir::{
    Attr, Error, Location, Module, Op, Pass, Place, Registry, Result, ValueMap, attrs, ensure,
};
use litesmith_tensor::{Blob, DType};
use rustc_hash::{FxHashMap, FxHashSet};

use super::programs::{is_lifted, is_open_program};

pub(crate) const CALL_MODULE: &str = "tf.XlaCallModule";
/// Names the function that a call has in place of a program.
pub const ENTRY: &str = "_entry_function";

pub static INLINE_CALL_MODULES: Pass =
    Pass::new("Turn each XlaCallModule into a call of its StableHLO", |module, _, session| {
        for_each_call(module, &mut |module, op| replace_by_call(module, op, session.registry))
    });

pub static CALL_LIFTED_FUNCTIONS: Pass =
    Pass::new("Turn each XlaCallModule of a lifted function into a plain call", |module, _, session| {
        for_each_call(module, &mut |module, op| match is_lifted(module, op) {
            true => replace_by_call(module, op, session.registry),
            false => Ok(()),
        })
    });

/// Fails with the fault of each call that has one.
pub fn for_each_call(
    module: &mut Module,
    change: &mut dyn FnMut(&mut Module, Op) -> Result<()>,
) -> Result<()> {
    let mut calls = module.all_ops();
    calls.retain(|&op| module.def(op).name == CALL_MODULE);
    let faults =
        calls.into_iter().filter_map(|op| change(module, op).err().map(|error| module.op(op).blame(error)));
    Error::collect(faults.collect::<Vec<_>>())
}

/// The program that `call` holds, which has a function `main`.
pub fn read_program(module: &Module, call: Op, registry: &Registry) -> Result<Option<Module>> {
    let Some(artifact) =
        module.attrs(call).get("module").and_then(Attr::as_bytes).filter(|bytes| !bytes.is_empty())
    else {
        return Ok(None);
    };
    let program = crate::read(&Blob::from_vec(artifact.to_vec()), registry)?;
    ensure!(program.function("main").is_some(), "its program has no function `main`");
    Ok(Some(program))
}

fn replace_by_call(module: &mut Module, op: Op, registry: &Registry) -> Result<()> {
    let view = module.op(op);
    let platforms = view.attr("platforms").and_then(Attr::as_array).unwrap_or_default();
    let platforms: Vec<String> = platforms.iter().filter_map(Attr::as_str).map(String::from).collect();
    let platforms: Vec<&str> = platforms.iter().map(String::as_str).collect();
    let callee = match read_program(module, op, registry)? {
        None => {
            let name = view.symbol(ENTRY)?.to_owned();
            if let Some(entry) = module.function(&name).filter(|_| is_open_program(module, op)) {
                bind_platform(module, entry, &platforms);
            }
            name
        }
        Some(mut program) => {
            let main = program.function("main").expect("reading checks it");
            bind_platform(&mut program, main, &platforms);
            let (inputs, results) = program.function_type(main);
            let fits = (inputs.len(), results.len()) == (view.operands().len(), view.results().len());
            ensure!(fits, "its program takes {} values and gives {}", inputs.len(), results.len());
            import_functions(module, &program, &format!("xla{}.", op.index()))
        }
    };
    let (operands, results) = (module.operands(op).to_vec(), module.types(module.results(op)));
    let call = Rewriter::before(module, op).add_op(
        &func::CALL,
        &operands,
        &results,
        attrs!["callee" => Attr::symbol(&callee)],
    );
    module.replace_op(op, &Vec::from(module.results(call)));
    Ok(())
}

/// Copies the functions as private ones whose names start with `prefix`, and returns the name of `main`.
pub(super) fn import_functions(module: &mut Module, program: &Module, prefix: &str) -> String {
    let mut taken: FxHashSet<String> = module.symbols().into_keys().collect();
    let rename = |name: String| {
        let numbered = (0..).map(|count| format!("{prefix}{name}_{count}"));
        let mut candidates = [format!("{prefix}{name}")].into_iter().chain(numbered);
        let new = candidates.find(|new| taken.insert(new.clone())).expect("the names never end");
        (name, new)
    };
    let names: FxHashMap<String, String> = program.symbols().into_keys().map(rename).collect();
    for function in program.functions() {
        let copy = module.import_op(program, function, Place::End(module.top()), &mut ValueMap::default());
        module.set_attr(copy, "sym_name", names[program.symbol_name(function).unwrap_or_default()].as_str());
        module.set_private(copy);
        for op in module.walk(copy) {
            for name in ["callee", "decomposition", "called_computations"] {
                if let Some(value) = module.attrs(op).get(name).map(|value| renamed(value, &names)) {
                    module.set_attr(op, name, value);
                }
            }
        }
    }
    names["main"].clone()
}

fn renamed(value: &Attr, names: &FxHashMap<String, String>) -> Attr {
    match value {
        Attr::Symbol(name) => names.get(&**name).map_or(value.clone(), |new| Attr::symbol(new)),
        Attr::Array(items) => Attr::array(items.iter().map(|item| renamed(item, names))),
        _ => value.clone(),
    }
}

/// A program for several platforms takes the index of one as its first argument. This chooses the CPU.
pub(crate) fn bind_platform(module: &mut Module, main: Op, platforms: &[&str]) {
    let Some(body) = module.body(main).filter(|_| platforms.len() > 1) else { return };
    let Some(&argument) = module.arguments(body).first() else { return };
    let index = platforms.iter().position(|platform| platform.eq_ignore_ascii_case("cpu")).unwrap_or(0);
    let dtype = module.ty(argument).dtype().unwrap_or(DType::I32);
    let mut ir = Rewriter::new(module, Place::Start(body), Location::UNKNOWN);
    ir.constant_op = &crate::ops::CONSTANT;
    let Ok(constant) = ir.make_scalar(dtype, index as f64) else { return };
    module.replace_uses(argument, constant);
    module.retain_arguments(body, |index| index > 0);
    if let Some([_, others @ ..]) = module.attrs(main).get("arg_attrs").and_then(Attr::as_array) {
        module.set_attr(main, "arg_attrs", Attr::array(others.to_vec()));
    }
    module.sync_function_type(main);
}
