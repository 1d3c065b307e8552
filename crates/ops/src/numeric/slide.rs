//! A window along one axis, with its padding spelled out.

use litesmith_ir::Dim;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slide {
    pub size: i64,
    pub stride: i64,
    /// The distance between the window's taps.
    pub dilation: i64,
    /// The distance between the input's elements.
    pub input_dilation: i64,
    pub padding: [i64; 2],
}

impl Slide {
    /// Takes each element once, as it is.
    pub const STILL: Self = Self { size: 1, stride: 1, dilation: 1, input_dilation: 1, padding: [0, 0] };

    /// From the first tap to the last.
    pub fn span(&self) -> i64 {
        (self.size - 1) * self.dilation + 1
    }

    /// How many positions the window has on `len` elements.
    pub fn positions(&self, len: Dim) -> Dim {
        let spare = self.padding[0] + self.padding[1] - self.span();
        if (spare, self.stride, self.input_dilation) == (-1, 1, 1) {
            return len;
        }
        len.map(|len| {
            let dilated = ((len - 1).checked_mul(self.input_dilation)? + 1).max(0);
            Some((dilated.checked_add(spare)?.div_euclid(self.stride) + 1).max(0))
        })
    }
}
