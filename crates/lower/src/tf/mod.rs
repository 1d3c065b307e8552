//! Lowering of tf to tfl. Each op is lowered by itself; fusing is left to tfl's own passes.

mod augmentation;
mod composites;
mod convolution;
mod counted_writes;
mod counting;
mod custom;
mod dilated;
mod direct;
mod elementwise;
mod fake_quant;
mod fourier;
mod gradients;
mod linear_algebra;
mod movement;
mod placing;
pub(crate) mod products;
mod scatter;
mod selection;
mod soft_suppression;
mod speech;
mod state;
mod tables;
mod unread;
mod windows;

pub use augmentation::REFUSE_AUGMENTATION;
pub use composites::{PREPARE_COMPOSITES, PrepareComposites};
pub use custom::{KEEP_AS_CUSTOM_OPS, RAISE_CUSTOM_OPS, RaiseCustomOps};
pub use dilated::IDENTIFY_DILATED_CONV;
pub use fake_quant::TO_QUANT;
use litesmith_ir::passes::{CSE, infer_shapes_strictly};
use litesmith_ir::rewrite::{Driver, Match, Rewrite, Rewriter, expect};
use litesmith_ir::{Config, Diagnostic, Fact, Module, Op, Pass, Pipeline, Result, Session, rewrites};
use litesmith_tf::ops::*;
use litesmith_tf::passes;
use litesmith_tfl::passes::GELU_REWRITES;
use litesmith_tfl::rounded::MOVE_ROUNDED_CONSTANTS;
pub use state::{INSERT_CALL_ONCE, LEGALIZE_VARIABLES};
pub use tables::LEGALIZE_TABLES;
pub use unread::DROP_UNREAD_VARIABLES;

use self::direct::{lower_constant, lower_directly};
use self::movement::{
    drop_shape_check, lower_concat, lower_gather, lower_main_diagonal, lower_plain_slice, lower_shape_n,
    spell_out_slice,
};
use self::products::matmul_to_fully_connected;
use crate::control::{lower_branches, lower_while};
use crate::toolkit::term::{self, lowerings};

/// The passes that take flattened functions of the tf dialect to tfl.
pub fn lowering(allows_custom_ops: bool) -> Pipeline {
    let mut pipeline = Pipeline::of(&[&DROP_UNREAD_VARIABLES, &REFUSE_AUGMENTATION]);
    pipeline.push(infer_shapes_strictly());
    pipeline.add(&[&CSE, &IDENTIFY_DILATED_CONV]);
    pipeline.push(PREPARE.with(PrepareTf { keeps_trained_levels: true }));
    pipeline.add(&[&LEGALIZE, &LEGALIZE_VARIABLES, &LEGALIZE_TABLES, &INSERT_CALL_ONCE]);
    pipeline.extend(allows_custom_ops.then(|| KEEP_AS_CUSTOM_OPS.step()));
    pipeline
}

pub static LEGALIZE_WHILE: Pass = Pass {
    rewrites: &[rewrites![lower_while: [WHILE_REGION]]],
    ..Pass::new("Lower loops alone, to tfl.while ops that call their functions", |module, config, session| {
        // A loop's functions are no entry points, so inlining may drop them.
        let (symbols, loops) = (module.symbols(), module.all_ops().into_iter());
        let loops = loops.filter(|&op| module.is(op, &litesmith_tf::ops::WHILE));
        let parts = loops.flat_map(|op| module.symbols_used_by(op)).filter_map(|name| symbols.get(name));
        parts.collect::<Vec<_>>().into_iter().for_each(|&function| module.set_private(function));
        passes::CONTROL_FLOW_TO_REGIONS.step().run(module, session)?;
        Driver::new(config.rewrites).without_folding().run(module, session)
    })
};

pub static PREPARE: Pass<PrepareTf> = Pass {
    rewrites: &[passes::PASS_THROUGH, LAYERS, MOVE_ROUNDED_CONSTANTS, fake_quant::SPREAD],
    ..Pass::new(
        "Lower convolutions and batch norms, and spell out the masks of slices",
        |module, config, session| {
            correct_declared_shapes(module, session);
            fake_quant::add_params(module, fake_quant::Style::tfl(config.keeps_trained_levels), session)?;
            Driver::new(config.rewrites)
                .with_constants(&litesmith_tfl::ops::PSEUDO_CONST)
                .run(module, session)
        },
    )
};

#[derive(Clone, Default)]
pub struct PrepareTf {
    /// Otherwise a trained range gets all the levels of its type.
    pub keeps_trained_levels: bool,
}

/// TensorFlow runs a layer whatever shape it declares, so a stale one is no reason to leave it unlowered.
fn correct_declared_shapes(module: &mut Module, session: &mut Session) {
    for op in module.all_ops() {
        let view = module.op(op);
        if LAYERS.iter().any(|rewrite| rewrite.roots.contains(&view.def()))
            && let Ok(facts) = view.meaning().and_then(|meaning| meaning.infer(&Fact::of_operands(view)))
            && let (Some(fact), Some(&result)) = (facts.first(), view.results().first())
            && let declared = module.ty(result)
            && let computed = fact.to_type(declared.element())
            && !declared.shape_is_compatible_with(computed)
        {
            let message = format!(
                "{} is declared to give {declared}, but now gives {computed}, as it computes",
                view.describe()
            );
            session.remarks.push(Diagnostic::warning(message));
            module.set_type(result, computed);
        }
    }
}

pub static LEGALIZE: Pass = Pass {
    rewrites: &[fake_quant::LOWER, DIRECT, OWN_FORMS, LAYERS, DECOMPOSITIONS, DEFINITIONS, ERROR_FUNCTIONS],
    ..Pass::new("Lower TensorFlow's ops to LiteRT's builtins", legalize)
};

fn legalize(module: &mut Module, _: &Config, session: &mut Session) -> Result<()> {
    counted_writes::mark(module);
    // The error functions wait until GELU has had its chance at them.
    let stages: [&[&'static [Rewrite]]; 3] = [
        &[passes::PASS_THROUGH, fake_quant::LOWER, DIRECT, OWN_FORMS, LAYERS, DECOMPOSITIONS, DEFINITIONS],
        &[GELU_REWRITES],
        &[ERROR_FUNCTIONS],
    ];
    let has_error_function = module.all_ops().into_iter().any(|op| is_error_function(module, op));
    let count = if has_error_function { stages.len() } else { 1 };
    stages[..count].iter().try_for_each(|lists| Driver::new(lists).without_folding().run(module, session))
}

fn is_error_function(module: &Module, op: Op) -> bool {
    module.is(op, &ERF) || module.is(op, &ERFC)
}

static LAYERS: &[Rewrite] = lowerings![
    lower_convolution = convolution::convolution: [CONV_2D, CONV_3D, DEPTHWISE_CONV_2D_NATIVE],
    lower_batch_norm = elementwise::batch_norm: [FUSED_BATCH_NORM, FUSED_BATCH_NORM_V2, FUSED_BATCH_NORM_V3],
];

static DIRECT: &[Rewrite] = &[
    Rewrite { name: "lower_directly", roots: &[], apply: lower_directly },
    Rewrite { name: "expand_function", roots: &[], apply: expand_function },
];

static OWN_FORMS: &[Rewrite] = rewrites![
    lower_constant: [CONST],
    lower_concat: [CONCAT_V2],
    lower_gather: [GATHER, GATHER_V2],
    lower_plain_slice: [STRIDED_SLICE],
    spell_out_slice: [STRIDED_SLICE],
    lower_shape_n: [SHAPE_N],
    drop_shape_check: [ENSURE_SHAPE],
    lower_main_diagonal: [MATRIX_DIAG_V2, MATRIX_DIAG_V3, MATRIX_SET_DIAG_V3],
    matmul_to_fully_connected: [MAT_MUL],
    lower_while: [WHILE_REGION],
    lower_branches: [IF_REGION, CASE_REGION],
];

static DECOMPOSITIONS: &[Rewrite] = lowerings![
    lower_transposed_convolution = convolution::transposed_convolution: [CONV_2D_BACKPROP_INPUT, CONV_3D_BACKPROP_INPUT_V2],
    lower_pool = windows::pool: [MAX_POOL, AVG_POOL, MAX_POOL_3D, AVG_POOL_3D],
    lower_image_patches = windows::image_patches: [EXTRACT_IMAGE_PATCHES],
    lower_resampling = windows::resampling: [RESIZE_BICUBIC, RESIZE_AREA, SCALE_AND_TRANSLATE],
    lower_sorted_segments = counting::sorted_segments: [SEGMENT_SUM, SEGMENT_MEAN, SEGMENT_MAX, SEGMENT_MIN],
    lower_bincount = counting::bincount: [DENSE_BINCOUNT],
    search_by_comparing = counting::search: [ARG_MAX, ARG_MIN],
    lower_bound = counting::bound: [LOWER_BOUND, UPPER_BOUND],
    invert_by_scatter = counting::invert_permutation: [INVERT_PERMUTATION],
    lower_blocks = windows::blocks: [SPACE_TO_DEPTH, DEPTH_TO_SPACE],
    lower_bias_add = elementwise::bias_add: [BIAS_ADD],
    lower_clip = elementwise::clip: [CLIP_BY_VALUE],
    expand_add_n = elementwise::add_n: [ADD_N],
    expand_leaky_relu = elementwise::leaky_relu: [LEAKY_RELU],
    expand_right_shift = elementwise::right_shift: [RIGHT_SHIFT],
    expand_select = elementwise::select: [SELECT, SELECT_V2],
    fill_like = elementwise::filled_like: [ZEROS_LIKE, ONES_LIKE],
    expand_matmul = products::matmul: [MAT_MUL, BATCH_MAT_MUL, BATCH_MAT_MUL_V2, BATCH_MAT_MUL_V3],
    lower_einsum = products::einsum: [EINSUM],
    lower_fft = fourier::fft: [RFFT, RFFT_2D, IRFFT, IRFFT_2D, FFT, FFT_2D, IFFT, IFFT_2D, RFFT_3D, IRFFT_3D, FFT_3D, IFFT_3D],
    slice_by_axes = movement::slice_by_axes: [SLICE, STRIDED_SLICE],
    pad_by_axes = movement::pad: [PAD, PAD_V2],
    reverse_by_axes = movement::reverse: [REVERSE_V2],
    unpack_by_gathers = movement::unpack: [UNPACK],
    lower_roll = movement::roll: [ROLL],
    lower_size = movement::size: [SIZE],
    lower_band_part = movement::band_part: [MATRIX_BAND_PART],
    lower_diagonal_part = movement::diagonal_part: [MATRIX_DIAG_PART_V3],
    lower_tensor_scatter = scatter::tensor_scatter: [TENSOR_SCATTER_UPDATE, TENSOR_SCATTER_ADD, TENSOR_SCATTER_SUB, TENSOR_SCATTER_MIN, TENSOR_SCATTER_MAX],
    lower_scatter = scatter::scatter_into_zeros: [SCATTER_ND],
    densify_flattened = scatter::sparse_to_dense: [SPARSE_TO_DENSE],
    lower_approximate_top_k = selection::approximate_top_k: [APPROX_TOP_K],
    lower_suppression = selection::suppression: [NON_MAX_SUPPRESSION_V3, NON_MAX_SUPPRESSION_V4, NON_MAX_SUPPRESSION_V5],
    lower_running_product = counting::running_product: [CUMPROD],
    lower_broadcast_axes = placing::broadcast_axes: [BROADCAST_GRADIENT_ARGS],
];

/// The ops that have no meaning of their own: the evaluator computes them as they are lowered.
static DEFINITIONS: &[Rewrite] = lowerings![
    lower_filter_gradient = gradients::filter: [CONV_2D_BACKPROP_FILTER, CONV_3D_BACKPROP_FILTER_V2, DEPTHWISE_BACKPROP_FILTER],
    lower_depthwise_gradient = gradients::depthwise_input: [DEPTHWISE_BACKPROP_INPUT],
    lower_average_pool_gradient = gradients::average_pool: [AVG_POOL_GRAD, AVG_POOL_3D_GRAD],
    lower_max_pool_gradient = gradients::max_pool: [MAX_POOL_GRAD, MAX_POOL_3D_GRAD],
    lower_second_pool_gradient = gradients::max_pool_again: [MAX_POOL_GRAD_GRAD, MAX_POOL_3D_GRAD_GRAD],
    lower_pool_with_argmax = gradients::max_pool_with_argmax: [MAX_POOL_WITH_ARGMAX],
    lower_dilation = gradients::dilation: [DILATION_2D, DILATION_2D_BACKPROP_INPUT, DILATION_2D_BACKPROP_FILTER],
    lower_resize_gradient = gradients::resize: [RESIZE_BILINEAR_GRAD, RESIZE_NEAREST_NEIGHBOR_GRAD],
    lower_bicubic_gradient = gradients::bicubic_resize: [RESIZE_BICUBIC_GRAD],
    lower_slice_gradient = placing::slice_gradient: [STRIDED_SLICE_GRAD],
    lower_slice_update = placing::update_slice: [TENSOR_STRIDED_SLICE_UPDATE],
    lower_mirror_gradient = placing::mirror_gradient: [MIRROR_PAD_GRAD],
    lower_combined_suppression = selection::combined_suppression: [COMBINED_NON_MAX_SUPPRESSION],
    lower_spectrogram = speech::spectrogram: [AUDIO_SPECTROGRAM],
    lower_mfcc = speech::mfcc: [MFCC],
    lower_inverse = linear_algebra::inverse: [MATRIX_INVERSE],
    lower_determinant = linear_algebra::determinant: [MATRIX_DETERMINANT, LOG_MATRIX_DETERMINANT],
    lower_cholesky = linear_algebra::cholesky: [CHOLESKY],
    lower_solve = linear_algebra::solve: [MATRIX_SOLVE],
    lower_triangular_solve = linear_algebra::triangular_solve: [MATRIX_TRIANGULAR_SOLVE],
    lower_lu = linear_algebra::lu: [LU],
    lower_qr = linear_algebra::qr: [QR],
];

/// For a module with ops that the evaluator computes as they are lowered: the passes that lower just those.
pub fn for_evaluation(module: &Module) -> Pipeline {
    static LOWER_DEFINITIONS: Pass = Pass::new("Lower the ops that have no meaning", |module, _, session| {
        Driver::new(&[DEFINITIONS]).without_folding().run(module, session)
    });
    let is_defined = |op| DEFINITIONS.iter().any(|rewrite| rewrite.roots.contains(&module.def(op)));
    if !module.all_ops().into_iter().any(is_defined) {
        return Pipeline::default();
    }
    // Lowering needs ranks, which only inference without calls and lists finds.
    let mut pipeline = passes::freezing();
    pipeline.extend(passes::flattening().steps);
    pipeline.add(&[&LOWER_DEFINITIONS]);
    pipeline
}

static ERROR_FUNCTIONS: &[Rewrite] = lowerings![expand_error_function = elementwise::function: [ERF, ERFC]];

fn expand_function(ir: &mut Rewriter, op: Op) -> Match {
    expect(
        ir.def(op).extra::<Registered>().is_some_and(|row| row.function.is_some())
            && !is_error_function(ir, op),
    )?;
    term::lower(ir, op, |e| elementwise::function(e).map(Into::into))
}
