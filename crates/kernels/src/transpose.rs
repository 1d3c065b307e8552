//! Transposing four-byte elements in vector registers.

/// The side of a square that is transposed in registers.
pub const SIDE: usize = 8;

pub type Element = [u8; 4];

/// A matrix whose rows lie `stride` elements apart.
pub struct Strided<T> {
    pub elements: T,
    pub stride: usize,
}

/// Writes the transpose of `rows` by `columns` elements, both multiples of [`SIDE`]. Returns false, and writes
/// nothing, on a processor that has no kernel for it.
#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code)]
pub fn squares(
    source: Strided<&[Element]>,
    target: Strided<&mut [Element]>,
    rows: usize,
    columns: usize,
) -> bool {
    let is_supported = is_x86_feature_detected!("avx") && !crate::simd::is_portable();
    if is_supported {
        // SAFETY: the processor has AVX, which is all that the function asks for.
        unsafe { avx::squares(source, target, rows, columns) };
    }
    is_supported
}

#[cfg(not(target_arch = "x86_64"))]
pub fn squares(_: Strided<&[Element]>, _: Strided<&mut [Element]>, _: usize, _: usize) -> bool {
    false
}

#[cfg(target_arch = "x86_64")]
mod avx {
    use std::arch::x86_64::{__m256, _mm256_permute2f128_ps, _mm256_unpackhi_ps, _mm256_unpacklo_ps};

    use super::{Element, SIDE, Strided};

    const LOW_HALVES: i32 = 0x20;
    const HIGH_HALVES: i32 = 0x31;

    #[target_feature(enable = "avx")]
    pub fn squares(
        source: Strided<&[Element]>,
        target: Strided<&mut [Element]>,
        rows: usize,
        columns: usize,
    ) {
        for column in (0..columns).step_by(SIDE) {
            for row in (0..rows).step_by(SIDE) {
                let square = std::array::from_fn(|line| {
                    let elements = &source.elements[(row + line) * source.stride + column..][..SIDE];
                    bytemuck::pod_read_unaligned(elements.as_flattened())
                });
                for (line, vector) in transposed(square).into_iter().enumerate() {
                    let elements = &mut target.elements[(column + line) * target.stride + row..][..SIDE];
                    elements.as_flattened_mut().copy_from_slice(bytemuck::bytes_of(&vector));
                }
            }
        }
    }

    /// Two rounds of interleaving transpose each quarter, and two of the quarters then change places.
    #[target_feature(enable = "avx")]
    #[inline]
    fn transposed([a, b, c, d, e, f, g, h]: [__m256; SIDE]) -> [__m256; SIDE] {
        let (upper, lower) = (interleaved(interleaved([a, b, c, d])), interleaved(interleaved([e, f, g, h])));
        let mut result = [a; SIDE];
        for line in 0..SIDE / 2 {
            result[line] = _mm256_permute2f128_ps::<LOW_HALVES>(upper[line], lower[line]);
            result[line + SIDE / 2] = _mm256_permute2f128_ps::<HIGH_HALVES>(upper[line], lower[line]);
        }
        result
    }

    #[target_feature(enable = "avx")]
    #[inline]
    fn interleaved([a, b, c, d]: [__m256; 4]) -> [__m256; 4] {
        [
            _mm256_unpacklo_ps(a, c),
            _mm256_unpackhi_ps(a, c),
            _mm256_unpacklo_ps(b, d),
            _mm256_unpackhi_ps(b, d),
        ]
    }
}
