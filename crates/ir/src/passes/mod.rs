//! Passes that serve any dialect.

pub(crate) mod cse;
mod infer_shapes;
mod inline;
mod merge_signatures;
mod symbol_dce;

pub use cse::CSE;
pub use infer_shapes::{INFER_SHAPES, InferShapes, infer_shapes_strictly, refine_function};
pub use inline::{INLINE, inline_calls};
pub use merge_signatures::{KEEP_DEFAULT_SIGNATURE, MERGE_SIGNATURES, merge_equal_signatures};
pub use symbol_dce::{SYMBOL_DCE, erase_unused_symbols};

use crate::Pass;
use crate::rewrite::Driver;

pub static CANONICALIZE: Pass = Pass::new(
    "Fold constants, erase dead ops and apply each dialect's simplifications",
    |module, _, session| Driver::new(&session.registry.canonical_rewrites()).run(module, session),
);
