//! A model's entry points, with the names that callers use. They are kept in the attributes that
//! TensorFlow's MLIR tools use, so they survive printing and parsing.

use crate::{Attr, Attrs, Module, Op, Type};

const ENTRY: &str = "tf.entry_function";
const KEYS: &str = "tf_saved_model.exported_names";
const INDEX_PATH: &str = "tf_saved_model.index_path";
/// Marks a function that runs once, before the first call of any signature.
pub const INITIALIZER: &str = "tf_saved_model.initializer_type";
/// The key that callers get when they name none.
pub(crate) const DEFAULT_SIGNATURE: &str = "serving_default";

#[derive(Clone, Debug)]
pub struct Signature {
    pub function: Op,
    /// Such as `serving_default`. Without one, callers go by position.
    pub key: Option<String>,
    /// Further keys for the same function.
    pub aliases: Vec<String>,
    pub inputs: Vec<Endpoint>,
    pub outputs: Vec<Endpoint>,
}

#[derive(Clone, Debug)]
pub struct Endpoint {
    /// The name in the signature.
    pub key: Option<String>,
    /// The tensor's own name, such as `serving_default_x:0`.
    pub tensor: Option<String>,
    pub ty: Type,
}

impl Endpoint {
    /// The name that users know: the signature's, the tensor's, or NumPy's for this position.
    pub fn name(&self, position: usize) -> String {
        self.key.clone().or_else(|| self.tensor.clone()).unwrap_or_else(|| format!("arr_{position}"))
    }
}

impl Signature {
    /// The module's entry points: those marked as such, or else `main`, or else all public functions.
    pub fn all(module: &Module) -> Vec<Self> {
        let has = |function, name| module.attrs(function).get(name).is_some();
        let ranks: [&dyn Fn(Op) -> bool; 3] = [
            &|function| has(function, KEYS) || has(function, ENTRY) && module.is_public(function),
            &|function| module.symbol_name(function) == Some("main"),
            &|function| module.is_public(function),
        ];
        let mut functions = module.functions();
        functions.retain(|&function| module.body(function).is_some() && !has(function, INITIALIZER));
        let chosen = |is_entry: &dyn Fn(Op) -> bool| -> Vec<Self> {
            functions
                .iter()
                .filter(|&&function| is_entry(function))
                .map(|&function| Self::of(module, function))
                .collect()
        };
        ranks.into_iter().map(chosen).find(|entries| !entries.is_empty()).unwrap_or_default()
    }

    pub fn of(module: &Module, function: Op) -> Self {
        let attrs = module.attrs(function);
        let (inputs, outputs) = module.function_type(function);
        let listed = attrs.get(KEYS).and_then(Attr::as_array).unwrap_or_default();
        let mut keys = listed.iter().filter_map(Attr::as_str).map(str::to_owned);
        Self {
            function,
            key: keys.next(),
            aliases: keys.collect(),
            inputs: read_endpoints(attrs, "inputs", "arg_attrs", inputs),
            outputs: read_endpoints(attrs, "outputs", "res_attrs", outputs),
        }
    }

    /// Stores the names on the function.
    pub fn write(&self, module: &mut Module) {
        let attrs = module.attrs_mut(self.function);
        let mut entry = attrs.get(ENTRY).and_then(Attr::as_dict).cloned().unwrap_or_default();
        for (side, list, endpoints) in
            [("inputs", "arg_attrs", &self.inputs), ("outputs", "res_attrs", &self.outputs)]
        {
            if let Some(names) = endpoints.iter().map(|end| end.tensor.as_deref()).collect::<Option<Vec<_>>>()
            {
                // The list is separated by commas, and has no way to escape one.
                entry
                    .set(side, names.iter().map(|name| name.replace(',', ";")).collect::<Vec<_>>().join(","));
            }
            write_keys(attrs, list, endpoints);
        }
        attrs.set(ENTRY, entry);
        if self.key.is_some() {
            attrs.set(KEYS, Attr::array(self.keys()));
        }
    }

    /// The key and its aliases.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.key.iter().chain(&self.aliases).map(String::as_str)
    }

    pub fn has_key(&self, key: &str) -> bool {
        self.keys().any(|own| own == key)
    }

    pub fn input_names(&self) -> Vec<String> {
        names(&self.inputs)
    }

    pub fn output_names(&self) -> Vec<String> {
        names(&self.outputs)
    }
}

fn names(endpoints: &[Endpoint]) -> Vec<String> {
    endpoints.iter().enumerate().map(|(position, endpoint)| endpoint.name(position)).collect()
}

fn first_string(attr: &Attr) -> Option<String> {
    Some(attr.as_array()?.first()?.as_str()?.to_owned())
}

fn dictionary_at<'a>(attrs: &'a Attrs, list: &str, index: usize) -> Option<&'a Attrs> {
    attrs.get(list)?.as_array()?.get(index)?.as_dict()
}

fn read_endpoints(attrs: &Attrs, side: &str, list: &str, types: &[Type]) -> Vec<Endpoint> {
    let listed = attrs.get(ENTRY).and_then(|entry| entry.as_dict()?.get(side)?.as_str());
    let tensors: Vec<_> = listed.into_iter().flat_map(|names| names.split(',')).map(str::trim).collect();
    let endpoint = |(index, &ty)| Endpoint {
        key: dictionary_at(attrs, list, index).and_then(|own| first_string(own.get(INDEX_PATH)?)),
        tensor: tensors.get(index).copied().filter(|name: &&str| !name.is_empty()).map(str::to_owned),
        ty,
    };
    types.iter().enumerate().map(endpoint).collect()
}

fn write_keys(attrs: &mut Attrs, list: &'static str, endpoints: &[Endpoint]) {
    if endpoints.iter().all(|endpoint| endpoint.key.is_none()) {
        return;
    }
    let dictionary = |(index, endpoint): (usize, &Endpoint)| {
        let own = dictionary_at(attrs, list, index).cloned().unwrap_or_default();
        match &endpoint.key {
            Some(key) => own.with(INDEX_PATH, Attr::array([key.as_str()])),
            None => own,
        }
    };
    let dictionaries = Attr::array(endpoints.iter().enumerate().map(dictionary));
    attrs.set(list, dictionaries);
}
