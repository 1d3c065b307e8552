//! Choosing the instruction set at run time.

use std::cell::Cell;

use rten_simd::isa::GenericIsa;
use rten_simd::ops::BitOps;
use rten_simd::{Isa, Simd, SimdOp};

use crate::Clamp;

thread_local! {
    static IS_PORTABLE: Cell<bool> = const { Cell::new(false) };
}

/// Runs `body` with the kernels of a processor that has none of AVX2, AVX-512 and NEON, for tests to compare.
pub fn portably(body: impl FnOnce() + Send) {
    let pool = rayon::ThreadPoolBuilder::new().start_handler(|_| IS_PORTABLE.set(true));
    pool.build().expect("threads can be started").install(body);
}

pub fn is_portable() -> bool {
    IS_PORTABLE.get()
}

pub trait Run: SimdOp + Sized {
    /// Evaluates with this processor's widest vectors.
    fn run(self) -> Self::Output {
        if is_portable() { self.eval(GenericIsa::new()) } else { self.dispatch() }
    }
}

impl<Op: SimdOp> Run for Op {}

/// Runs `body`, an `#[inline(always)]` closure, with its loops compiled for this processor's widest vectors.
#[inline(always)]
pub fn vectorized<R>(body: impl FnOnce() -> R) -> R {
    struct Body<F>(F);

    impl<R, F: FnOnce() -> R> SimdOp for Body<F> {
        type Output = R;

        #[inline(always)]
        fn eval<I: Isa>(self, _: I) -> R {
            (self.0)()
        }
    }

    Body(body).run()
}

/// How many float32 values a vector holds on this processor.
pub fn lanes() -> usize {
    struct Lanes;

    impl SimdOp for Lanes {
        type Output = usize;

        fn eval<I: Isa>(self, isa: I) -> usize {
            isa.f32().len()
        }
    }

    Lanes.run()
}

/// A vector from the start of `values`, with zeros where they run out.
#[inline(always)]
pub fn load<I: Isa>(isa: I, values: &[f32]) -> I::F32 {
    let ops = isa.f32();
    if values.len() >= ops.len() { ops.load(values) } else { ops.load_pad(values).0 }
}

/// Writes as much of the clamped vector as fits.
#[inline(always)]
pub fn store<I: Isa>(isa: I, x: I::F32, clamp: Clamp, target: &mut [f32]) {
    // Unlike the vector minimum and maximum, this treats NaN alike everywhere, and it compiles to them.
    let values = x.to_array();
    match target.get_mut(..isa.f32().len()) {
        Some(whole) => whole.iter_mut().zip(values.as_ref()).for_each(|(y, &x)| *y = clamp.apply(x)),
        None => target.iter_mut().zip(values.as_ref()).for_each(|(y, &x)| *y = clamp.apply(x)),
    }
}
