//! Lowering of StableHLO, MHLO and CHLO to tfl.

mod composite;
mod control;
mod convolution;
mod elementwise;
mod flooring;
mod from_builtins;
mod indexing;
mod likeness;
mod linear_algebra;
mod movement;
mod products;
mod quantized;
mod raise;
mod random;
mod reduce;
mod refusal;
mod region;
mod sort;
mod torch_pool;
mod unsigned;
mod window;

use litesmith_ir::passes::{CSE, INFER_SHAPES, INLINE, erase_unused_symbols, infer_shapes_strictly};
use litesmith_ir::rewrite::{Driver, Match, Rewrite, Rewriter, expect};
use litesmith_ir::{Config, Module, Op, Pass, Pipeline, Result, Session, rewrites};
use litesmith_stablehlo::ops::*;
use litesmith_stablehlo::passes::{self, as_stablehlo};
use litesmith_tfl::passes::GELU_REWRITES;
pub use quantized::{EXPOSE_PARAMS, LOWER_QUANTIZED};
pub use random::{LEGALIZE_RANDOM, LegalizeRandom};

use self::control::{check_lowerable, lower_branches, lower_while};
pub use self::from_builtins::{FROM_BUILTINS, has_carried_ops};
use self::movement::{lower_constant, lower_shape_of, pass_through};
use crate::toolkit::term::{self, lowerings};

/// The passes that need calls and composites as they were read. They come before any inlining.
pub fn preparation() -> Pipeline {
    let mut pipeline = Pipeline::of(&[&passes::INLINE_CALL_MODULES, &passes::FROM_MHLO]);
    pipeline.push(LEGALIZE_RANDOM.with(LegalizeRandom { uses_builtins: true }));
    pipeline.add(&[
        &passes::COMPOSITES_FROM_CALLS,
        &passes::RAISE_CALLS,
        &LOWER_COMPOSITES,
        &passes::ABSORB_TRANSPOSES,
    ]);
    pipeline
}

/// The passes that take prepared StableHLO to tfl.
pub fn lowering(nan: NanHandling) -> Pipeline {
    let mut pipeline = Pipeline::of(&[&INLINE, &passes::FLATTEN_TUPLES]);
    // Inference fails on an assertion that the shapes make false.
    pipeline.push(infer_shapes_strictly());
    pipeline.add(&[&passes::DROP_SHAPE_ASSERTIONS, &CSE, &LOWER_QUANTIZED, &EXPOSE_PARAMS]);
    pipeline.push(LEGALIZE_HLO.with(LegalizeHlo { strict: true, nan }));
    pipeline
}

/// What becomes of NaN, which LiteRT's maxima and searches do not pass on.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum NanHandling {
    /// It is kept, with added ops.
    Exact,
    #[default]
    Kernel,
    /// Nothing is filled with it, for a model that will run on integers.
    Drop,
}

pub static LEGALIZE_HLO: Pass<LegalizeHlo> = Pass {
    rewrites: &[
        passes::RAISINGS,
        passes::UNFUSING,
        flooring::FLOORINGS,
        EXACT_NAN,
        DROPPED_NAN,
        LOWERINGS,
        LINEAR_ALGEBRA,
        DIRECT,
        raise::RAISINGS,
        GELU_REWRITES,
        ERROR_FUNCTIONS,
    ],
    ..Pass::new("Lower StableHLO, MHLO and CHLO to tfl", legalize)
};

#[derive(Clone, Default)]
pub struct LegalizeHlo {
    /// Fails on each op that is left.
    pub strict: bool,
    pub nan: NanHandling,
}

pub static LOWER_COMPOSITES: Pass = Pass {
    rewrites: &[composite::COMPOSITES],
    ..Pass::new("Lower the composites that stand for one LiteRT op", |module, config, session| {
        as_stablehlo(module, |module| Driver::new(config.rewrites).without_folding().run(module, session))?;
        erase_unused_symbols(module);
        Ok(())
    })
};

fn legalize(module: &mut Module, config: &Config<LegalizeHlo>, session: &mut Session) -> Result<()> {
    let nan = match config.nan {
        NanHandling::Exact => EXACT_NAN,
        NanHandling::Kernel => &[],
        NanHandling::Drop => DROPPED_NAN,
    };
    as_stablehlo(module, |module| {
        for function in module.functions() {
            unsigned::make_signed(module, function)?;
            movement::mark_plain_broadcasts(module, function);
        }
        // The error functions wait until GELU has had its chance at them.
        let stages: [&[&'static [Rewrite]]; 4] = [
            &[flooring::FLOORINGS],
            &[passes::RAISINGS, passes::UNFUSING, nan, LOWERINGS, LINEAR_ALGEBRA, DIRECT],
            &[raise::RAISINGS, GELU_REWRITES],
            &[ERROR_FUNCTIONS],
        ];
        stages.into_iter().try_for_each(|lists| Driver::new(lists).without_folding().run(module, session))?;
        if config.strict { refusal::check(module, session) } else { Ok(()) }
    })
}

const EXACT_NAN: &[Rewrite] = lowerings![
    if check_lowerable;
    keep_nan_in_extremum = elementwise::extremum_with_nan: [MAXIMUM, MINIMUM],
    keep_nan_in_search = reduce::search_with_nan: [REDUCE],
    keep_nan_in_sort = sort::sort_with_nan: [SORT],
    keep_nan_in_top_k = sort::top_k_with_nan: [chlo::TOP_K],
];

const DROPPED_NAN: &[Rewrite] =
    lowerings![if check_lowerable; drop_nan_fill = elementwise::without_nan_fill: [SELECT]];

const ERROR_FUNCTIONS: &[Rewrite] =
    lowerings![if check_lowerable; expand_erf = elementwise::elementwise: [chlo::ERF, chlo::ERFC]];

const LOWERINGS: &[Rewrite] = lowerings![
    if check_lowerable;
    lower_bitcast = elementwise::bitcast: [BITCAST_CONVERT],
    lower_map = elementwise::map: [MAP],
    lower_constant_like = elementwise::constant_like: [chlo::CONSTANT_LIKE],
    lower_batch_norm_training = elementwise::batch_norm_training: [BATCH_NORM_TRAINING],
    lower_iota = movement::iota: [IOTA, DYNAMIC_IOTA],
    lower_dimension_size = movement::dimension_size: [GET_DIMENSION_SIZE],
    lower_hlo_reshape = movement::reshape: [RESHAPE, DYNAMIC_RESHAPE],
    lower_hlo_transpose = movement::transpose: [TRANSPOSE],
    lower_hlo_reverse = movement::reverse: [REVERSE],
    lower_concatenate = movement::concatenate: [CONCATENATE],
    lower_hlo_broadcast = movement::broadcast: [BROADCAST, BROADCAST_IN_DIM, DYNAMIC_BROADCAST_IN_DIM],
    lower_hlo_pad = movement::pad: [PAD, DYNAMIC_PAD],
    lower_hlo_slice = movement::slice: [SLICE],
    lower_real_dynamic_slice = movement::slice_by_operands: [REAL_DYNAMIC_SLICE],
    lower_dynamic_slice = movement::dynamic_slice: [DYNAMIC_SLICE],
    lower_dynamic_update_slice = movement::dynamic_update_slice: [DYNAMIC_UPDATE_SLICE],
    lower_index_select = movement::index_select: [TORCH_INDEX_SELECT],
    lower_hlo_gather = indexing::gather: [GATHER, DYNAMIC_GATHER],
    lower_hlo_scatter = indexing::scatter: [SCATTER],
    lower_dot = products::dot: [DOT, DOT_GENERAL],
    lower_hlo_einsum = products::einsum: [EINSUM, UNARY_EINSUM],
    lower_fft = products::fft: [FFT],
    lower_convolution = convolution::convolution: [CONVOLUTION, DYNAMIC_CONV],
    lower_search = reduce::search: [REDUCE],
    lower_reduce = reduce::reduce: [REDUCE],
    lower_reduce_window = window::reduce_window: [REDUCE_WINDOW],
    lower_dynamic_window = window::dynamic_window: [CUSTOM_CALL],
    lower_select_and_scatter = window::select_and_scatter: [SELECT_AND_SCATTER],
    lower_sort = sort::sort: [SORT],
    lower_top_k = sort::top_k: [chlo::TOP_K],
    lower_rng = random::rng: [RNG],
];

const LINEAR_ALGEBRA: &[Rewrite] = lowerings![
    if check_lowerable;
    lower_hlo_cholesky = linear_algebra::cholesky: [CHOLESKY],
    lower_hlo_triangular_solve = linear_algebra::triangular_solve: [TRIANGULAR_SOLVE],
    lower_linear_algebra_call = linear_algebra::library_call: [CUSTOM_CALL],
];

/// For a module with linear algebra, which the evaluator computes as it is lowered: the passes that lower just that.
pub fn for_evaluation(module: &Module) -> Pipeline {
    static LOWER_LINEAR_ALGEBRA: Pass = Pass::new("Lower linear algebra alone", |module, _, session| {
        Driver::new(&[LINEAR_ALGEBRA]).without_folding().run(module, session)
    });
    let is_needed = module.all_ops().into_iter().any(|op| linear_algebra::is_linear_algebra(module.op(op)));
    if is_needed {
        Pipeline::of(&[&INLINE, &INFER_SHAPES, &LOWER_LINEAR_ALGEBRA])
    } else {
        Pipeline::default()
    }
}

const DIRECT: &[Rewrite] = rewrites![
    lower_elementwise: [],
    lower_constant: [CONSTANT, chlo::CONSTANT],
    lower_shape_of: [shape::SHAPE_OF],
    pass_through: [OPTIMIZATION_BARRIER],
    lower_while: [WHILE],
    lower_branches: [IF, CASE],
];

fn lower_elementwise(ir: &mut Rewriter, op: Op) -> Match {
    expect(elementwise::is_elementwise(ir.def(op)) && !ir.is(op, &chlo::ERF) && !ir.is(op, &chlo::ERFC))?;
    check_lowerable(ir, op)?;
    term::lower(ir, op, |e| elementwise::elementwise(e).map(Into::into))
}
