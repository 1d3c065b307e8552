//! In place of a cluster's call: ops that compile its function on the host, and run it on a TPU.

use litesmith_ir::rewrite::Rewriter;
use litesmith_ir::text::{self, PrintOptions};
use litesmith_ir::{
    Attr, Attrs, Config, DYNAMIC, Module, Op, OpDef, Pass, Place, Registry, Result, Session, Type, Value,
    attrs, bail, ensure, error,
};
use litesmith_tensor::DType;
use litesmith_tf::dialects::device::{CLUSTER_FUNC, LAUNCH, PARALLEL_EXECUTE, REPLICATE, RETURN};
use litesmith_tf::export::VERSIONS;
use litesmith_tf::ops;

use super::devices::{Hosts, Placement};
use super::marks::{self, STATUS_OF, cluster_of};
use super::metadata;
use crate::walk::{Symbols, all_of, body_of, reachable, yield_also};

/// What a replicate calls the core of each replica, and its host.
const ALIASES: [&str; 2] = ["TPU_REPLICATED_CORE_0", "TPU_REPLICATED_HOST_0"];
/// The strings that name a compiled program.
const KEY_LENGTH: i64 = 3;

pub static REWRITE: Pass<RewriteClusters> =
    Pass::new("Replace each outlined TPU cluster by ops that compile and execute it", rewrite_all);

#[derive(Clone, Default)]
pub struct RewriteClusters {
    /// Those of the one host, for a module that does not list its devices.
    pub local_cores: usize,
    /// Writes the metadata as text, to read it.
    pub writes_text: bool,
}

fn rewrite_all(module: &mut Module, config: &Config<RewriteClusters>, session: &mut Session) -> Result<()> {
    let mut clusters = all_of(module, &CLUSTER_FUNC);
    clusters.iter().try_for_each(|&op| marks::check(module.op(op)))?;
    clusters.retain(|&op| marks::device_type(module.op(op)) == Some("TPU"));
    let compiler = Compiler {
        hosts: Hosts::of(module, config.local_cores)?,
        symbols: module.symbols(),
        registry: session.registry,
        writes_text: config.writes_text,
    };
    let results = all_of(module, &ops::TPU_COMPILATION_RESULT);
    for cluster in clusters {
        let (placement, attrs) =
            compiler.prepare(module, cluster).map_err(|error| module.op(cluster).blame(error))?;
        let name = cluster_of(module.op(cluster)).map(Attr::from);
        let status = rewrite(module, cluster, &placement, attrs);
        let function = module.defining_op(status).and_then(|op| module.function_of(op));
        for &result in &results {
            if module.attrs(result).get(STATUS_OF) == name.as_ref() && module.function_of(result) == function
            {
                report_status(module, result, status)?;
            }
        }
    }
    Ok(())
}

struct Compiler<'r> {
    hosts: Hosts,
    symbols: Symbols,
    registry: &'r Registry,
    writes_text: bool,
}

impl Compiler<'_> {
    /// The devices, and the attributes of the op that compiles.
    fn prepare(&self, module: &Module, cluster: Op) -> Result<(Placement, Attrs)> {
        let op = module.op(cluster);
        let name = op.symbol("func")?;
        let function = self.symbols.get(name).copied().filter(|&function| module.body(function).is_some());
        let function = function.ok_or_else(|| error!("there is no function `{name}`"))?;
        metadata::check_one_core(op)?;
        let callees = reachable(module, &self.symbols, vec![function]);
        let mut inner =
            [function].into_iter().chain(callees.iter().copied()).flat_map(|function| module.walk(function));
        if let Some(outside) = inner.find(|&op| module.attrs(op).get("_xla_outside_compilation").is_some()) {
            bail!(
                "{} must run on the host in the middle of it, which litesmith cannot arrange",
                module.op(outside).describe()
            );
        }
        ensure!(
            !module.ancestors(cluster).any(|outer| module.is(outer, &PARALLEL_EXECUTE)),
            "it runs in parallel with work on the host, which litesmith cannot arrange"
        );
        let replicas =
            replicate_of(module, cluster).map_or(Ok(1), |replicate| module.op(replicate).size("n"))?;
        let placement = self.hosts.place(op, replicas)?;
        let fields = metadata::describe(op, module.op(function), &placement)?;
        let metadata = match self.writes_text {
            true => metadata::to_text(&fields, "").into(),
            false => Attr::Str(metadata::to_binary(&fields).into()),
        };
        Ok((
            placement,
            attrs!["metadata" => metadata, "mlir_module" => self.program(module, function, &callees)?],
        ))
    }

    /// The text of a module whose `main` is the cluster's function.
    fn program(&self, module: &Module, function: Op, callees: &[Op]) -> Result<String> {
        let versions = module.attrs(module.root()).get(VERSIONS).ok_or_else(|| {
            error!("the module has no `{VERSIONS}`, which the TPU compiler needs")
                .at(module.location(module.root()))
        })?;
        let mut program = Module::new();
        program.set_attr(program.root(), VERSIONS, versions.clone());
        let main = program.import_op(module, function, Place::End(program.top()), &mut Default::default());
        program.attrs_mut(main).remove("sym_visibility");
        program.set_attr(main, "sym_name", "main");
        for &callee in callees {
            ensure!(
                module.symbol_name(callee) != Some("main"),
                "it calls `main`, which must be its own name"
            );
            let copy = program.import_op(module, callee, Place::End(program.top()), &mut Default::default());
            program.set_private(copy);
        }
        text::print(&program, self.registry, PrintOptions::default())
    }
}

fn replicate_of(module: &Module, cluster: Op) -> Option<Op> {
    module.parent(cluster).filter(|&parent| module.is(parent, &REPLICATE))
}

/// Returns the status of the compilation.
fn rewrite(module: &mut Module, cluster: Op, placement: &Placement, attrs: Attrs) -> Value {
    let core = match replicate_of(module, cluster) {
        Some(replicate) => {
            let list =
                |index: usize| Attr::array(placement.replicas.iter().map(|devices| devices[index].as_str()));
            module.set_attr(replicate, "devices", attrs![ALIASES[0] => list(0), ALIASES[1] => list(1)]);
            ALIASES[0]
        }
        None => &placement.replicas[0][0],
    };
    let (mut operands, types) = (module.operands(cluster).to_vec(), module.types(module.results(cluster)));
    let ir = &mut Rewriter::before(module, cluster);
    let mut shapes = Vec::new();
    for (&operand, ty) in
        operands.iter().zip(ir.types(&operands)).filter(|(_, ty)| ty.static_shape().is_none())
    {
        let sizes = Type::tensor(DType::I64, &[ty.rank().map_or(DYNAMIC, |rank| rank as i64)]);
        let shape = ir.add_op(&ops::SHAPE, &[operand], &[sizes], Attrs::new());
        shapes.push(ir.result(shape));
    }
    let strings = [Type::tensor(DType::Str, &[]), Type::tensor(DType::Str, &[KEY_LENGTH])];
    let compiled = launch(ir, &placement.compiler, &ops::TPU_COMPILE_MLIR, &shapes, &strings, attrs);
    launch(ir, &placement.compiler, &ops::TPU_COMPILE_SUCCEEDED_ASSERT, &compiled[..1], &[], Attrs::new());
    operands.push(compiled[1]);
    let results = launch(ir, core, &ops::TPU_EXECUTE, &operands, &types, Attrs::new());
    ir.replace_op(cluster, &results);
    compiled[0]
}

/// Adds one op, inside a `tf_device.launch`.
fn launch(
    ir: &mut Rewriter,
    device: &str,
    def: &'static OpDef,
    operands: &[Value],
    types: &[Type],
    attrs: Attrs,
) -> Vec<Value> {
    let (launch, location) = (ir.add_op(&LAUNCH, &[], types, attrs!["device" => device]), ir.new_location());
    let body = ir.add_body(launch, &[]);
    let mut inside = Rewriter::new(ir, Place::End(body), location);
    let op = inside.add_op(def, operands, types, attrs);
    let results = inside.results(op).to_vec();
    inside.add_op(&RETURN, &results, &[], Attrs::new());
    ir.results(launch).to_vec()
}

/// The `TPUCompilationResult` becomes an identity, so that it can still be fetched by its name.
fn report_status(module: &mut Module, result: Op, mut status: Value) -> Result<()> {
    let mut source = module.defining_op(status).expect("a launch gives the status");
    if let Some(replicate) = replicate_of(module, source) {
        yield_also(module, body_of(module, replicate), &[status]);
        let added: Vec<_> = (0..module.op(replicate).size("n")?)
            .map(|_| module.add_result(replicate, module.ty(status)))
            .collect();
        (source, status) = (replicate, added[0]);
    }
    let comes_later = |user| {
        let mut holders = module.ancestors(user);
        holders.any(|op| module.block_of(op) == module.block_of(source) && module.is_before(source, op))
    };
    if !module.users(module.result(result)).all(comes_later) {
        return Err(module.op(result).error("is used before its cluster is compiled"));
    }
    module.insert(result, Place::After(source));
    module.set_def(result, &ops::IDENTITY);
    module.set_operands(result, &[status]);
    module.attrs_mut(result).remove(STATUS_OF);
    Ok(())
}
