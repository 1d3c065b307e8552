//! The dialects' own attributes, declared once for text, bytecode and portable artifacts.

use litesmith_ir::text::AttrSyntax;
use litesmith_ir::{Attr, Attrs, OpRef, Result, error};
use litesmith_tensor::Tensor;

use crate::syntax;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Family {
    Stablehlo,
    Mhlo,
    Chlo,
}

impl Family {
    pub fn of(def: &litesmith_ir::OpDef) -> Option<Self> {
        def.dialect().parse().ok()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Field {
    Int,
    Ints,
    Bool,
    Float,
    Type,
    Attr,
}

pub struct Kind {
    /// With the prefix of each [`Family`].
    pub(crate) names: [&'static str; 3],
    /// Its number in StableHLO's bytecode, and in VHLO's.
    pub(crate) codes: (u64, Option<u64>),
    /// An enumeration's cases in the order of their numbers, or else the fields in the order of text and bytecode.
    pub(crate) members: &'static [&'static str],
    /// Empty for an enumeration.
    pub(crate) fields: &'static [Field],
}

macro_rules! kinds {
    ($($kind:ident $name:literal $codes:expr => [$($member:ident $(: $field:ident)?),* $(,)?];)*) => {
        $(pub static $kind: Kind = Kind {
            names: [concat!("stablehlo.", $name), concat!("mhlo.", $name), concat!("chlo.", $name)],
            codes: $codes,
            members: &[$(stringify!($member)),*],
            fields: &[$($(Field::$field,)?)*],
        };)*
        pub(crate) static KINDS: &[&Kind] = &[$(&$kind),*];
        /// For each [`Family`].
        pub(crate) static SYNTAX: [&[AttrSyntax]; 3] =
            [&[$(syntax::attr(&$kind, 0)),*, syntax::LONG_BOUNDS], &[$(syntax::attr(&$kind, 1)),*], &[$(syntax::attr(&$kind, 2)),*]];
    };
}

kinds! {
    DIRECTION "comparison_direction" (2, Some(3)) => [EQ, NE, GE, GT, LE, LT];
    COMPARISON "comparison_type" (3, Some(4)) => [NOTYPE, FLOAT, TOTALORDER, SIGNED, UNSIGNED];
    FFT_TYPE "fft_type" (6, Some(7)) => [FFT, IFFT, RFFT, IRFFT];
    PRECISION "precision" (8, Some(11)) => [DEFAULT, HIGH, HIGHEST];
    RNG_ALGORITHM "rng_algorithm" (9, Some(12)) => [DEFAULT, THREE_FRY, PHILOX];
    RNG_DISTRIBUTION "rng_distribution" (10, Some(13)) => [INVALID, UNIFORM, NORMAL];
    TRANSPOSE "transpose" (12, Some(16)) => [TRANSPOSE_INVALID, NO_TRANSPOSE, TRANSPOSE, ADJOINT];
    ACCURACY_MODE "result_accuracy_mode" (16, Some(19)) => [DEFAULT, HIGHEST, TOLERANCE];
    CHANNEL "channel_handle" (1, None) => [handle: Int, type: Int];
    CONV "conv" (4, None) => [
        input_batch_dimension: Int, input_feature_dimension: Int, input_spatial_dimensions: Ints,
        kernel_input_feature_dimension: Int, kernel_output_feature_dimension: Int, kernel_spatial_dimensions: Ints,
        output_batch_dimension: Int, output_feature_dimension: Int, output_spatial_dimensions: Ints,
    ];
    DOT "dot" (5, None) => [
        lhs_batching_dimensions: Ints, rhs_batching_dimensions: Ints,
        lhs_contracting_dimensions: Ints, rhs_contracting_dimensions: Ints,
    ];
    GATHER "gather" (7, None) => [
        offset_dims: Ints, collapsed_slice_dims: Ints, operand_batching_dims: Ints,
        start_indices_batching_dims: Ints, start_index_map: Ints, index_vector_dim: Int,
    ];
    SCATTER "scatter" (11, None) => [
        update_window_dims: Ints, inserted_window_dims: Ints, input_batching_dims: Ints,
        scatter_indices_batching_dims: Ints, scatter_dims_to_operand_dims: Ints, index_vector_dim: Int,
    ];
    ALIAS "output_operand_alias" (14, Some(10)) =>
        [output_tuple_indices: Ints, operand_index: Int, operand_tuple_indices: Ints];
    DOT_ALGORITHM "dot_algorithm" (15, None) => [
        lhs_precision_type: Type, rhs_precision_type: Type, accumulation_type: Type, lhs_component_count: Int,
        rhs_component_count: Int, num_primitive_operations: Int, allow_imprecise_accumulation: Bool,
    ];
    ACCURACY "result_accuracy" (17, Some(20)) => [atol: Float, rtol: Float, ulps: Int, mode: Attr];
}

impl Kind {
    pub(crate) fn named(name: &str) -> Option<&'static Self> {
        KINDS.iter().copied().find(|kind| kind.names.contains(&name))
    }

    pub(crate) fn make(&self, family: Family, fields: Attrs) -> Attr {
        Attr::Dialect(self.names[family as usize], fields.into())
    }

    pub fn case(&self, case: &str) -> Attr {
        Attr::enumeration(self.names[0], case)
    }

    /// The attribute whose fields are these lists of axes, in order.
    pub fn of_axes<const N: usize>(&self, lists: [&[usize]; N]) -> Attr {
        let field = |((&name, &field), axes): ((&&'static str, &Field), &[usize])| match (field, axes) {
            (Field::Int, [axis]) => (name, Attr::from(*axis as i64)),
            _ => (name, Attr::array(axes.iter().map(|&axis| axis as i64))),
        };
        self.make(Family::Stablehlo, self.members.iter().zip(self.fields).zip(lists).map(field).collect())
    }

    /// The fields of the op's attribute `name`, in order, each as a list of axes.
    pub fn axes<const N: usize>(&self, op: OpRef, name: &str) -> Result<[Vec<usize>; N]> {
        let all = op.attr(name).and_then(Attr::as_dict).and_then(|fields| self.axes_in(fields));
        all.ok_or_else(|| {
            error!("the attribute `{name}` must be a `#{}` without negative axes", self.names[0])
        })
    }

    pub(crate) fn axes_in<const N: usize>(&self, fields: &Attrs) -> Option<[Vec<usize>; N]> {
        let axes = |(name, &field): (&&str, &Field)| {
            let numbers = match (fields.get(name), field) {
                (None, Field::Int) => vec![0],
                (None, _) => Vec::new(),
                (Some(value), Field::Int) => vec![value.as_int()?],
                (Some(value), _) => value.as_ints()?,
            };
            numbers.into_iter().map(|axis| axis.try_into().ok()).collect()
        };
        self.members.iter().zip(self.fields).map(axes).collect::<Option<Vec<_>>>()?.try_into().ok()
    }
}

/// The upper bounds of a tensor type's sizes. A negative one stands for none.
pub(crate) fn bounds(sizes: &[i64]) -> Attr {
    let texts: Vec<_> =
        sizes.iter().map(|&size| if size < 0 { "?".to_owned() } else { size.to_string() }).collect();
    Attr::Opaque(format!("#stablehlo.bounds<{}>", texts.join(", ")).into())
}

/// `array<i64: …>`.
pub fn ints(values: impl IntoIterator<Item = i64>) -> Attr {
    Attr::dense_array(Tensor::vector(values.into_iter().collect()))
}

/// [`ints`] of axes or sizes.
pub fn sizes(values: &[usize]) -> Attr {
    ints(values.iter().map(|&value| value as i64))
}

/// The case of the op's attribute `name`, or nothing.
pub fn case<'m>(op: OpRef<'m>, name: &str) -> &'m str {
    op.attr(name).and_then(Attr::as_enum).unwrap_or_default()
}
