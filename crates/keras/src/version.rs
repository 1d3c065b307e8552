//! The release of Keras that saved a file. Where releases compute a layer differently, we follow that one, as it is
//! the one that the model was trained with.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(u32, u32);

impl Version {
    /// From text such as `3.8.0` or `2.2.4-tf`.
    pub fn parse(text: &str) -> Option<Self> {
        let mut numbers = text.split('.').map(|part| part.parse().ok());
        Some(Self(numbers.next()??, numbers.next()??))
    }

    pub fn is_supported(self) -> bool {
        matches!(self.0, 2 | 3)
    }

    pub fn is_keras_2(self) -> bool {
        self.0 == 2
    }

    /// Whether a layer that takes a list of tensors gives its result a mask.
    pub fn lists_keep_masks(self) -> bool {
        self.is_keras_2() || self >= Self(3, 4)
    }

    /// Otherwise a merged step counts only where it does in all masked inputs.
    pub fn merges_masks_by_union(self) -> bool {
        self >= Self(3, 4)
    }

    /// Whether `RandomCrop` crops to the aspect ratio and resizes at inference.
    pub fn random_crop_resizes(self) -> bool {
        self < Self(3, 6)
    }

    pub fn random_crop_does_nothing(self) -> bool {
        self >= Self(3, 16)
    }

    /// Whether multi-head attention without dropout bypasses the `Softmax` layer.
    pub fn has_fused_attention(self) -> bool {
        self >= Self(3, 7)
    }

    /// Whether `MultiHeadAttention` takes the masks off its inputs, so that later layers do not see them.
    pub fn attention_takes_masks(self) -> bool {
        self >= Self(3, 8)
    }

    /// Whether `Softmax` gives zeros, and not equal shares, for a row that is all masked.
    pub fn softmax_zeroes_masked(self) -> bool {
        self >= Self(3, 10)
    }

    /// The same for `Attention` and `AdditiveAttention`.
    pub fn attention_zeroes_masked(self) -> bool {
        self >= Self(3, 16)
    }

    /// Whether `Discretization` gives int32, and not int64.
    pub fn has_32_bit_bins(self) -> bool {
        self >= Self(3, 12)
    }

    /// Whether recurrent layers and `TimeDistributed` hand their input's mask on.
    pub fn sequences_keep_masks(self) -> bool {
        self < Self(3, 16)
    }
}
