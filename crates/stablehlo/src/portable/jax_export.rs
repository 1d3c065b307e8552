//! The flatbuffer that `jax.export.Exported.serialize` writes around a portable artifact.

use litesmith_ir::flatbuffer::Table;
use litesmith_ir::{Attr, Attrs, DYNAMIC, Location, Module, Type, bytecode};
use litesmith_tensor::DType;

/// The field numbers that we read.
mod field {
    pub const INPUTS: u16 = 3;
    pub const PLATFORMS: u16 = 9;
    pub const MODULE: u16 = 13;
    pub const KEPT_INPUTS: u16 = 15;
    pub const DISTINCT_TYPES: u16 = 19;
    pub const INPUT_TYPE_INDICES: u16 = 22;
    pub const SHAPE: u16 = 1;
    pub const DTYPE: u16 = 2;
}

/// By JAX's numbers.
const DTYPES: [DType; 15] = {
    use DType::*;
    [Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, F32, F64, C64, C128, BF16]
};

pub(super) struct Export<'a> {
    root: Table<'a>,
    pub module: &'a [u8],
}

impl<'a> Export<'a> {
    /// The format has no signature but the artifact inside.
    pub fn find(file: &'a [u8]) -> Option<Self> {
        let root = Table::root(file).ok()?;
        let module = root.bytes(field::MODULE).ok()?;
        bytecode::is_bytecode(module).then_some(Self { root, module })
    }

    /// Gives `main` the arguments of the Python function: none for the platform, and also the unused ones.
    pub fn restore_arguments(&self, module: &mut Module) {
        let Some(main) = module.function("main") else { return };
        let platforms = self.root.texts(field::PLATFORMS).unwrap_or_default();
        let platforms: Vec<&str> = platforms.iter().map(String::as_str).collect();
        crate::passes::bind_platform(module, main, &platforms);
        let (Some((types, kept)), Some(old)) = (self.inputs(), module.body(main)) else { return };
        let used = module.arguments(old).to_vec();
        if kept.len() != used.len() || types.len() == used.len() {
            return;
        }
        let described =
            module.attrs(main).get("arg_attrs").and_then(Attr::as_array).unwrap_or_default().to_vec();
        let mut descriptions = Vec::new();
        for (index, ty) in types.into_iter().enumerate() {
            let position = kept.binary_search(&index).ok();
            let argument =
                module.add_argument(old, position.map_or(ty, |at| module.ty(used[at])), Location::UNKNOWN);
            position.into_iter().for_each(|at| module.replace_uses(used[at], argument));
            descriptions
                .push(position.and_then(|at| described.get(at).cloned()).unwrap_or(Attrs::new().into()));
        }
        module.retain_arguments(old, |index| index >= used.len());
        module.set_attr(main, "arg_attrs", Attr::array(descriptions));
        module.sync_function_type(main);
    }

    /// The types of all the function's arguments, and the positions of those that the module takes.
    fn inputs(&self) -> Option<(Vec<Type>, Vec<usize>)> {
        let mut stored = self.root.tables(field::INPUTS).ok()?;
        if stored.is_empty() {
            let distinct = self.root.tables(field::DISTINCT_TYPES).ok()?;
            let indices = self.root.vector::<u32>(field::INPUT_TYPE_INDICES).ok()?;
            stored =
                indices.iter().map(|&index| distinct.get(index as usize).copied()).collect::<Option<_>>()?;
        }
        let types: Vec<Type> = stored.into_iter().map(tensor_type).collect::<Option<_>>()?;
        let kept = self.root.vector::<u16>(field::KEPT_INPUTS).ok()?;
        let kept: Vec<usize> = kept.into_iter().map(usize::from).collect();
        (kept.is_sorted_by(|a, b| a < b) && kept.last() < Some(&types.len())).then_some((types, kept))
    }
}

fn tensor_type(stored: Table) -> Option<Type> {
    let code = stored.get::<u8>(field::DTYPE).ok()?;
    let dtype = DTYPES.get(usize::from(code))?;
    let sizes = stored.texts(field::SHAPE).ok()?;
    let shape = sizes.iter().map(|size| size.parse::<u32>().map_or(DYNAMIC, i64::from));
    Some(Type::shaped(*dtype, Some(shape.collect())))
}
