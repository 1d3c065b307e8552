//! The activation that many ops apply to their result.

use litesmith_ir::{Attr, OpRef};
use strum::{EnumString, IntoStaticStr, VariantNames};

/// The attribute that holds it.
pub const ACTIVATION: &str = "fused_activation_function";

/// In the order of the schema.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString, IntoStaticStr, VariantNames)]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum Fused {
    None,
    Relu,
    #[strum(serialize = "RELU_N1_TO_1")]
    ReluN1To1,
    #[strum(serialize = "RELU6")]
    Relu6,
    Tanh,
    SignBit,
}

impl Fused {
    /// [`Fused::None`] for an op that has no such attribute, too.
    pub fn of(op: OpRef) -> Self {
        op.str(ACTIVATION).ok().and_then(|name| name.parse().ok()).unwrap_or(Self::None)
    }

    pub fn name(self) -> &'static str {
        self.into()
    }

    /// Whether a positive factor may be applied before it or after it.
    pub fn commutes_with_scaling(self) -> bool {
        matches!(self, Self::None | Self::Relu)
    }
}

impl From<Fused> for Attr {
    fn from(activation: Fused) -> Self {
        activation.name().into()
    }
}
