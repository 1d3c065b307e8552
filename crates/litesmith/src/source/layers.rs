//! The names by which users can mean the tensors of a model: those of ops, and those of the Keras layers around them.

use litesmith_ir::{Module, Op, Result, Signature, Type, Value, error};

pub(crate) struct Names<'m> {
    module: &'m Module,
    /// The ops of the function itself, with their names.
    ops: Vec<(Op, String)>,
    /// Of two with one name, the later is meant: among the ops of one layer, the last gives its result.
    values: Vec<(String, Value)>,
}

/// A layer's further results are `name:1` and so on.
fn numbered(name: &str, index: usize) -> String {
    if index == 0 { name.to_owned() } else { format!("{name}:{index}") }
}

impl<'m> Names<'m> {
    pub fn of(module: &'m Module, signature: &Signature) -> Self {
        let body = module.body(signature.function).expect("a signature has a body");
        let ops: Vec<_> =
            module.ops_in(body).filter_map(|op| Some((op, module.location(op).layer()?))).collect();
        let (mut values, mut stand_ins) = (Vec::new(), Vec::new());
        for (op, name) in &ops {
            for (index, &result) in module.results(*op).iter().enumerate() {
                values.push((numbered(name, index), result));
                let original = module.location(*op).original_result(index);
                stand_ins.extend(original.map(|original| (numbered(name, original), result)));
            }
        }
        values.extend(stand_ins);
        let inputs = module.arguments(body).iter().zip(&signature.inputs);
        for (&value, endpoint) in inputs.chain(module.yielded(body).iter().zip(&signature.outputs)) {
            values.extend(
                [&endpoint.tensor, &endpoint.key].into_iter().flatten().map(|name| (name.clone(), value)),
            );
        }
        Self { module, ops, values }
    }

    fn value(&self, name: &str) -> Option<Value> {
        let is_meant = |own: &str| own == name || Some(own) == name.strip_suffix(":0");
        self.values.iter().rfind(|(own, _)| is_meant(own)).map(|&(_, value)| value)
    }

    /// A name that means `value`.
    pub fn of_value(&self, value: Value) -> Option<&str> {
        let names = self.values.iter().filter(|(_, own)| *own == value).map(|(name, _)| name.as_str());
        names.into_iter().find(|name| self.value(name) == Some(value))
    }

    /// The result of the op called `name`, or else all that the layer of that name gives, each with a name.
    pub fn find(&self, name: &str) -> Result<Vec<(String, Value)>> {
        if let Some(value) = self.value(name) {
            return Ok(vec![(name.to_owned(), value)]);
        }
        let results = match &self.scopes_of(name)[..] {
            [] => Vec::new(),
            [scope] => self.results_of_scope(scope),
            several => {
                return Err(error!("the model has several layers called `{name}`")
                    .help(format!("name one of `{}`", several.join("`, `"))));
            }
        };
        if results.is_empty() {
            let scopes = self.ops.iter().flat_map(|(_, own)| own.rsplit('/').skip(1));
            return Err(error!("the model has no layer `{name}`")
                .note("a layer that computes nothing, as dropout at inference, leaves no trace")
                .suggest(name, self.values.iter().map(|(own, _)| own.as_str()).chain(scopes))
                .help("`litesmith opt MODEL -inline --mlir-print-debuginfo` shows their names"));
        }
        Ok(results.into_iter().enumerate().map(|(index, value)| (numbered(name, index), value)).collect())
    }

    /// Keras puts a layer's ops in a scope of its name, inside those of the models around it.
    /// Its early 3.x releases add a number to that name.
    fn scopes_of(&self, layer: &str) -> Vec<&str> {
        // Weights have the names of their variables, which lie in other scopes.
        let computes = |op: Op| !self.module.operands(op).is_empty();
        let computing = self.ops.iter().filter(|(op, _)| computes(*op));
        let mut all: Vec<&str> =
            computing.flat_map(|(_, name)| name.match_indices('/').map(|(end, _)| &name[..end])).collect();
        all.sort_unstable();
        all.dedup();
        let is_layer = |scope: &str| {
            scope.strip_suffix(layer).is_some_and(|outer| outer.is_empty() || outer.ends_with('/'))
        };
        let is_numbered = |scope: &str| {
            scope
                .rsplit_once('_')
                .is_some_and(|(stem, number)| is_layer(stem) && number.parse::<u32>().is_ok())
        };
        let exact: Vec<&str> = all.iter().copied().filter(|scope| is_layer(scope)).collect();
        let has_numbers = |scope: &&str| {
            scope.split('/').all(|part| part.ends_with(|letter: char| letter.is_ascii_digit()))
        };
        if exact.is_empty() {
            all.into_iter().filter(|scope| is_numbered(scope)).filter(has_numbers).collect()
        } else {
            exact
        }
    }

    /// What the ops in `scope` compute for those outside it.
    fn results_of_scope(&self, scope: &str) -> Vec<Value> {
        let module = self.module;
        let is_inside = |name: &str| name.strip_prefix(scope).is_some_and(|rest| rest.starts_with('/'));
        let is_outside = |op: Op| {
            !module.ancestors(op).any(|op| module.location(op).layer().is_some_and(|name| is_inside(&name)))
        };
        let results =
            self.ops.iter().filter(|(_, name)| is_inside(name)).flat_map(|(op, _)| module.results(*op));
        let is_data = |&value: &Value| module.constant(value).is_none() && is_plain(module.ty(value));
        results.copied().filter(is_data).filter(|&value| module.users(value).any(is_outside)).collect()
    }
}

/// Whether a value of this type can be an input or an output, as a list or a variable cannot.
pub(crate) fn is_plain(ty: Type) -> bool {
    ty.storage().is_some_and(|dtype| dtype != litesmith_tensor::DType::Object)
}
