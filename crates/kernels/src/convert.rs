//! Conversions between float32 and the types that store weights.

use half::f16;
use half::slice::HalfFloatSliceExt;

use crate::simd::vectorized;
use crate::threads::{ELEMENTS_PER_TASK, for_chunks};

pub fn to_half(input: &[f32], output: &mut [f16]) {
    for_chunks(output, ELEMENTS_PER_TASK, &|start, output| {
        output.convert_from_f32_slice(&input[start..][..output.len()])
    });
}

pub fn from_half(input: &[f16], output: &mut [f32]) {
    for_chunks(output, ELEMENTS_PER_TASK, &|start, output| {
        input[start..][..output.len()].convert_to_f32_slice(output)
    });
}

/// `input` holds bfloat16 values, which need not be aligned.
pub fn from_bfloat(input: &[u8], output: &mut [f32]) {
    let widen = |&bits: &[u8; 2]| f32::from_bits(u32::from(u16::from_le_bytes(bits)) << 16);
    vectorized(
        #[inline(always)]
        || output.iter_mut().zip(input.as_chunks().0).for_each(|(y, x)| *y = widen(x)),
    );
}

/// Joins the low 2 or 4 `bits` of `elements` into bytes, with the first element in the lowest bits.
pub fn pack(elements: &[u8], bits: usize, packed: &mut [u8]) {
    if bits == 2 { pack_by::<4>(elements, packed) } else { pack_by::<2>(elements, packed) }
}

fn pack_by<const PER_BYTE: usize>(elements: &[u8], packed: &mut [u8]) {
    let (groups, rest) = elements.as_chunks::<PER_BYTE>();
    let join = |group: &[u8]| {
        let bits = 8 / PER_BYTE;
        group.iter().rev().fold(0, |byte, element| byte << bits | element & ((1 << bits) - 1))
    };
    let (whole, last) = packed.split_at_mut(groups.len());
    vectorized(
        #[inline(always)]
        || whole.iter_mut().zip(groups).for_each(|(byte, group)| *byte = join(group)),
    );
    last.fill(join(rest));
}
