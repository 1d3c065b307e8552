//! Lowering a module of TensorFlow ops to TFRT. Every function takes and gives a chain before its tensors.

use litesmith_ir::dialects::func;
use litesmith_ir::{
    Attr, Attrs, Block, Location, Module, Op, OpDef, Place, Registry, Result, Session, Type, Value,
};
use litesmith_tf::ops::is_reference;
use litesmith_tf::schema::Schemas;
use rustc_hash::{FxHashMap, FxHashSet};

use super::ToTfrt;
use super::body::Body;
use super::dialects::{basic, chain_type, fallback, tensor_type};
use crate::effects::Effects;

/// What the lowering of all functions shares.
pub struct Lowering<'m> {
    pub source: &'m Module,
    pub target: Module,
    pub effects: Effects,
    pub schemas: Schemas,
    pub registry: &'m Registry,
    pub keeps_parallel_iterations: bool,
    pub uses_fallback_on_gpus: bool,
    /// The attributes of the `createop` for each key, and its op's location.
    pub kernels: Vec<(Attrs, Location)>,
    /// The functions that were made for loops, by what they wrap.
    pub wrappers: FxHashMap<String, Attr>,
    names: FxHashSet<String>,
}

pub fn lower(module: &mut Module, settings: &ToTfrt, session: &mut Session) -> Result<()> {
    let mut lowering = Lowering {
        source: module,
        target: Module::new(),
        effects: Effects::of(module),
        schemas: Schemas::of(module),
        registry: session.registry,
        keeps_parallel_iterations: settings.keeps_parallel_iterations,
        uses_fallback_on_gpus: settings.uses_fallback_on_gpus,
        kernels: Vec::new(),
        wrappers: FxHashMap::default(),
        names: module.symbols().into_keys().collect(),
    };
    for op in module.ops_in(module.top()) {
        match module.is(op, &func::FUNC) {
            true => lowering.function(op)?,
            false => {
                return Err(module
                    .op(op)
                    .error("is not a function")
                    .help("run `-tfrt-lower-tf-savedmodel` first"));
            }
        }
    }
    lowering.create_kernels();
    let mut target = lowering.target;
    *target.attrs_mut(target.root()) = (module.attrs(module.root()).clone())
        .with("tfrt.cost_threshold", settings.cost_threshold)
        .with("tfrt.merge_inter_dependent_streams", settings.merges_streams);
    *module = target;
    Ok(())
}

impl Lowering<'_> {
    fn function(&mut self, function: Op) -> Result<()> {
        let (source, (inputs, results)) = (self.source, self.source.function_type(function));
        if let Some(ty) = inputs.iter().chain(results).find(|&&ty| !ty.is_tensor() || is_reference(ty)) {
            return Err(source
                .op(function)
                .error(format!("takes or gives {ty}, which TFRT has no tensor for")));
        }
        let mut attrs = source.attrs(function).clone();
        attrs.set("function_type", Type::function(with_chain(inputs.len()), with_chain(results.len())));
        for name in ["arg_attrs", "res_attrs"] {
            if let Some(own) = source.attrs(function).get(name).and_then(Attr::as_array) {
                attrs.set(name, Attr::array([&[Attrs::new().into()], own].concat()));
            }
        }
        let lowered = self.target.create(&func::FUNC, &[], &[], attrs, source.location(function).clone());
        self.target.insert(lowered, Place::End(self.target.top()));
        let region = self.target.new_region();
        self.target.attach_region(lowered, region);
        match *source.blocks(source.regions(function)[0]) {
            [] => Ok(()),
            [block] => {
                let body = self.target.add_block(region, &with_chain(inputs.len()));
                Body::new(self, block, body).lower()
            }
            _ => Err(source.op(function).error("has more than one block")),
        }
    }

    /// A new public function, whose name starts with `base`.
    pub fn add_function(
        &mut self,
        base: &str,
        inputs: Vec<Type>,
        results: Vec<Type>,
        place: Place,
    ) -> (Attr, Block) {
        let mut names =
            std::iter::once(base.to_owned()).chain((0..).map(|number| format!("{base}_{number}")));
        let name = names.find(|name| self.names.insert(name.clone())).unwrap_or_default();
        let (function, body) = self.target.add_function(&name, &inputs);
        self.target.set_attr(function, "function_type", Type::function(inputs, results));
        self.target.insert(function, place);
        (Attr::symbol(&name), body)
    }

    /// Adds an op at the end of `block`, and returns its results.
    pub fn add(
        &mut self,
        (block, location): (Block, &Location),
        def: &'static OpDef,
        operands: &[Value],
        results: &[Type],
        attrs: Attrs,
    ) -> Vec<Value> {
        let op = self.target.create(def, operands, results, attrs, location.clone());
        self.target.insert(op, Place::End(block));
        self.target.results(op).to_vec()
    }

    fn create_kernels(&mut self) {
        let start = Place::Start(self.target.top());
        let (_, body) = self.add_function("_tfrt_fallback_init", with_chain(0), with_chain(0), start);
        let mut chain = self.target.arguments(body).to_vec();
        for (attrs, location) in std::mem::take(&mut self.kernels) {
            chain = self.add((body, &location), &fallback::CREATE, &chain, &[chain_type()], attrs);
        }
        self.add((body, &Location::UNKNOWN), &basic::RETURN, &chain, &[], Attrs::new());
    }
}

/// The types of a chain and `count` tensors.
pub fn with_chain(count: usize) -> Vec<Type> {
    [vec![chain_type()], vec![tensor_type(); count]].concat()
}
