//! Element types, and the Rust types that hold them.

use std::fmt;

use bytemuck::{Pod, Zeroable};
use half::{bf16, f16};
use num_complex::{Complex32, Complex64};

/// How a tensor's elements lie in memory. Integers narrower than a byte take a whole one.
/// It displays as NumPy's name, which users know.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display)]
pub enum DType {
    #[strum(to_string = "bool")]
    Bool,
    #[strum(to_string = "int8")]
    I8,
    #[strum(to_string = "int16")]
    I16,
    #[strum(to_string = "int32")]
    I32,
    #[strum(to_string = "int64")]
    I64,
    #[strum(to_string = "uint8")]
    U8,
    #[strum(to_string = "uint16")]
    U16,
    #[strum(to_string = "uint32")]
    U32,
    #[strum(to_string = "uint64")]
    U64,
    #[strum(to_string = "float16")]
    F16,
    #[strum(to_string = "bfloat16")]
    BF16,
    #[strum(to_string = "float32")]
    F32,
    #[strum(to_string = "float64")]
    F64,
    #[strum(to_string = "complex64")]
    C64,
    #[strum(to_string = "complex128")]
    C128,
    #[strum(to_string = "string")]
    Str,
    /// Not an array of numbers: a variable's handle, a tensor list, an operand that was left out.
    #[strum(to_string = "object")]
    Object,
}

impl DType {
    /// The narrowest integer type that holds `bits` bits, up to 64.
    pub fn integer(bits: u32, signed: bool) -> Self {
        let (with_sign, without) = match bits {
            ..=8 => (Self::I8, Self::U8),
            9..=16 => (Self::I16, Self::U16),
            17..=32 => (Self::I32, Self::U32),
            _ => (Self::I64, Self::U64),
        };
        if signed { with_sign } else { without }
    }

    /// Bytes in one element; 0 for strings and objects.
    pub fn size(self) -> usize {
        match self {
            Self::Bool | Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 | Self::F16 | Self::BF16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 | Self::C64 => 8,
            Self::C128 => 16,
            Self::Str | Self::Object => 0,
        }
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::BF16 | Self::F32 | Self::F64)
    }

    pub fn is_signed_integer(self) -> bool {
        matches!(self, Self::I8 | Self::I16 | Self::I32 | Self::I64)
    }

    pub fn is_unsigned_integer(self) -> bool {
        matches!(self, Self::U8 | Self::U16 | Self::U32 | Self::U64)
    }

    pub fn is_integer(self) -> bool {
        self.is_signed_integer() || self.is_unsigned_integer()
    }

    pub fn is_complex(self) -> bool {
        matches!(self, Self::C64 | Self::C128)
    }
}

/// A boolean as files hold it: any byte but zero is true.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(transparent)]
pub struct Bool(u8);

impl Bool {
    pub fn get(self) -> bool {
        self.0 != 0
    }
}

impl From<bool> for Bool {
    fn from(value: bool) -> Self {
        Self(value.into())
    }
}

impl PartialEq for Bool {
    fn eq(&self, other: &Self) -> bool {
        self.get() == other.get()
    }
}

/// A Rust type that holds one element of a numeric tensor.
pub trait Element: Pod + PartialEq + fmt::Debug + Send + Sync {
    const DTYPE: DType;

    /// The real part, for complex numbers.
    fn to_f64(self) -> f64;
    fn to_i64(self) -> i64;
    /// Towards zero and saturating, for integers.
    fn from_f64(value: f64) -> Self;
    /// Wrapping, for integers.
    fn from_i64(value: i64) -> Self;
}

macro_rules! primitive_elements {
    ($($rust:ty => $dtype:ident),*) => {$(
        impl Element for $rust {
            const DTYPE: DType = DType::$dtype;

            #[inline]
            fn to_f64(self) -> f64 { self as f64 }
            #[inline]
            fn to_i64(self) -> i64 { self as i64 }
            #[inline]
            fn from_f64(value: f64) -> Self { value as Self }
            #[inline]
            fn from_i64(value: i64) -> Self { value as Self }
        }
    )*};
}

primitive_elements!(
    i8 => I8, i16 => I16, i32 => I32, i64 => I64, u8 => U8, u16 => U16, u32 => U32, u64 => U64,
    f32 => F32, f64 => F64
);

macro_rules! elements_through_f64 {
    ($($rust:ty => $dtype:ident, $to:expr, $from:expr;)*) => {$(
        impl Element for $rust {
            const DTYPE: DType = DType::$dtype;

            #[inline]
            fn to_f64(self) -> f64 { $to(self) }
            #[inline]
            fn to_i64(self) -> i64 { Element::to_f64(self) as i64 }
            #[inline]
            fn from_f64(value: f64) -> Self { $from(value) }
            #[inline]
            fn from_i64(value: i64) -> Self { $from(value as f64) }
        }
    )*};
}

elements_through_f64! {
    Bool => Bool, |x: Bool| f64::from(x.get()), |x| Bool::from(x != 0.0);
    f16 => F16, f16::to_f64, f16::from_f64;
    bf16 => BF16, bf16::to_f64, bf16::from_f64;
    Complex32 => C64, |x: Complex32| f64::from(x.re), |x| Complex32::new(x as f32, 0.0);
    Complex64 => C128, |x: Complex64| x.re, |x| Complex64::new(x, 0.0);
}

/// Evaluates `$body` with `$T` as the [`Element`] of `$dtype`, or `$other` for strings and objects.
#[macro_export]
macro_rules! with_element {
    ($dtype:expr, $T:ident => $body:expr, _ => $other:expr) => {
        $crate::with_element!(@arms $dtype, $T, $body, $other;
            Bool $crate::Bool, I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64,
            F16 $crate::f16, BF16 $crate::bf16, F32 f32, F64 f64,
            C64 $crate::Complex32, C128 $crate::Complex64)
    };
    (@arms $dtype:expr, $T:ident, $body:expr, $other:expr; $($name:ident $rust:ty),*) => {
        match $dtype {
            $($crate::DType::$name => { type $T = $rust; $body })*
            $crate::DType::Str | $crate::DType::Object => $other,
        }
    };
}
