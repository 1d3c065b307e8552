//! One row for each TensorFlow op that we can compute or convert. Any other stays an unregistered op.

mod control;
mod counting;
mod crops;
mod elementwise;
mod expr;
mod formulas;
mod layers;
mod linear_algebra;
mod lists;
mod loading;
mod matrices;
mod movement;
mod patches;
mod prelude;
mod random;
mod reduction;
mod resampling;
mod sparse;
mod speech;
mod state;
mod tpu;
mod training;
mod vocabulary;
mod warping;
mod xla;
mod xla_layers;

pub use control::*;
pub use counting::*;
pub use elementwise::*;
pub use layers::*;
pub use linear_algebra::*;
pub use lists::*;
use litesmith_ir::rewrite::Rewriter;
use litesmith_ir::{Attr, Attrs, Dialect, Location, Module, Place, Type, TypeKind, attrs};
pub use loading::*;
pub use movement::*;
pub use patches::Patches;
pub use reduction::*;
pub use resampling::*;
pub use speech::*;
pub use state::*;
pub use tpu::*;
pub use training::*;
pub use vocabulary::{ASSETS, Vocabulary};
pub use xla::*;
pub use xla_layers::*;

pub static DIALECT: Dialect = Dialect {
    is_open: true,
    ..Dialect::new(
        "tf",
        &[
            control::ROWS,
            counting::ROWS,
            elementwise::ROWS,
            formulas::ROWS,
            layers::ROWS,
            linear_algebra::ROWS,
            lists::ROWS,
            loading::ROWS,
            movement::ROWS,
            random::ROWS,
            reduction::ROWS,
            resampling::ROWS,
            sparse::bins::ROWS,
            sparse::coordinates::ROWS,
            sparse::ragged::ROWS,
            speech::ROWS,
            state::ROWS,
            tpu::ROWS,
            training::activations::ROWS,
            training::batch_norm::ROWS,
            training::layers::ROWS,
            training::optimizers::ROWS,
            training::shapes::ROWS,
            training::updates::ROWS,
            warping::ROWS,
            xla::ROWS,
            xla_layers::ROWS,
        ],
    )
};

/// The dialect's own part of a row.
pub struct Registered {
    /// How a graph names and types the outputs, for files that do not describe their ops.
    pub outputs: &'static [Output],
    pub function: Option<Function>,
}

pub struct Output {
    pub name: &'static str,
    /// The first that is an attribute or the name of a type gives the element type, or a list of them.
    pub types: &'static [&'static str],
    /// The attribute that says how many there are.
    pub count: Option<&'static str>,
}

/// Builds with `tf.Const` constants.
pub fn builder(module: &mut Module, place: Place, location: Location) -> Rewriter<'_> {
    let mut builder = Rewriter::new(module, place, location);
    builder.constant_op = &CONST;
    builder
}

/// The dimensions in a `#tf_type.shape`, if its rank is known.
pub fn shape_in(attr: &Attr) -> Option<Vec<i64>> {
    attr.as_dict()?.get("dims")?.as_ints()
}

/// Undoes [`shape_in`].
pub fn shape_attr(dims: Option<&[i64]>) -> Attr {
    let fields = dims.map_or_else(Attrs::new, |dims| attrs!["dims" => Attr::array(dims.to_vec())]);
    Attr::Dialect(crate::dialects::tf_type::SHAPE, fields.into())
}

/// The type of a handle to a variable of type `held`.
pub fn resource_type(held: Option<Type>) -> Type {
    Type::tensor(Type::dialect("tf_type.resource", held.into_iter().collect()), &[])
}

pub fn is_handle(ty: Type) -> bool {
    ty.is_dialect("tf_type.resource")
}

/// Whether it is the type of one of TensorFlow 1's variables, such as `!tf_type.f32ref`.
pub fn is_reference(ty: Type) -> bool {
    matches!(ty.element().kind(), TypeKind::Dialect { name, .. } if name.ends_with("ref"))
}

/// The type of a list whose items have any shape.
pub fn list_type(element: Type) -> Type {
    Type::tensor(Type::dialect("tf_type.variant", vec![Type::unranked(element)]), &[])
}

/// The type of what a handle or a list holds, where that is declared.
pub fn held_type(handle: Type) -> Option<Type> {
    if let TypeKind::Dialect { subtypes, .. } = handle.element().kind() {
        subtypes.first().copied()
    } else {
        None
    }
}
