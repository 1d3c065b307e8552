//! The layers of neural networks, and transforms of signals.

use super::prelude::*;
use super::training::batch_norm;

pub(super) const PADDING: AttrSpec = attr("padding", AttrKind::Enum(&["SAME", "VALID", "EXPLICIT"]));
pub(super) const STRIDES: AttrSpec = attr("strides", AttrKind::Ints);
pub(super) const EXPLICIT: AttrSpec = ints("explicit_paddings", &[]);
pub(super) const NHWC: AttrSpec = text("data_format", "NHWC");
pub(super) const NDHWC: AttrSpec = text("data_format", "NDHWC");
pub(super) const KSIZE: AttrSpec = attr("ksize", AttrKind::Ints);
pub(super) const PLANE: &[AttrSpec] =
    &[STRIDES, PADDING, EXPLICIT, NHWC, ints("dilations", &[1; 4]), unread("use_cudnn_on_gpu")];
pub(super) const VOLUME: &[AttrSpec] = &[STRIDES, PADDING, NDHWC, ints("dilations", &[1; 5])];
pub(super) const NORMALIZATION: &[AttrSpec] =
    &[float("epsilon", 1e-4), float("exponential_avg_factor", 1.0), NHWC, flag("is_training", true)];
pub(super) const POOLING_WITH_ARGMAX: &[AttrSpec] =
    &[KSIZE, STRIDES, PADDING, NHWC, flag("include_batch_in_index", false)];
pub(super) const DILATING: &[AttrSpec] = &[STRIDES, attr("rates", AttrKind::Ints), PADDING];
const ADJOINTS: &[AttrSpec] =
    &[flag("adj_x", false), flag("adj_y", false), unread("grad_x"), unread("grad_y")];
pub(super) const RESIZING: &[AttrSpec] = &[flag("align_corners", false), flag("half_pixel_centers", false)];
const BITS: AttrSpec = int("num_bits", 8);
const NARROW: AttrSpec = flag("narrow_range", false);
const FAKE_GRID: &[AttrSpec] = &[BITS, NARROW];
const SCALED_GRID: &[AttrSpec] = &[
    flag("signed_input", true),
    BITS,
    flag("range_given", false),
    text("round_mode", "HALF_TO_EVEN"),
    NARROW,
    int("axis", -1),
];

macro_rules! fft {
    ($name:ident($($input:ident),+) -> $($ty:ident)|+, $kind:ident, $rank:literal) => {
        tf!($name($($input),+) -> output: $($ty)|+).meaning(|_| is(Fft { kind: FftKind::$kind, rank: $rank, lengths: None }))
    };
}

rows! {
    CONV_2D = tf!(Conv2D(input, filter) -> output: T).attrs(PLANE).meaning(|op| is(convolution(op, "HWIO")?));
    CONV_3D = tf!(Conv3D(input, filter) -> output: T).attrs(VOLUME).meaning(|op| is(convolution(op, "DHWIO")?));
    DEPTHWISE_CONV_2D_NATIVE = tf!(DepthwiseConv2dNative(input, filter) -> output: T).attrs(PLANE)
        .meaning(|op| is(Conv { depthwise: true, ..convolution(op, "HWIO")? }));
    CONV_2D_BACKPROP_INPUT = tf!(Conv2DBackpropInput(input_sizes, filter, out_backprop) -> output: T).attrs(PLANE)
        .meaning(|op| is(TransposedConv::new(op.str("data_format")?, "HWOI", window(op)?, Activation(None))?));
    CONV_3D_BACKPROP_INPUT_V2 = tf!(Conv3DBackpropInputV2(input_sizes, filter, out_backprop) -> output: T).attrs(VOLUME)
        .meaning(|op| is(TransposedConv::new(op.str("data_format")?, "DHWOI", window(op)?, Activation(None))?));
    MAX_POOL = tf!(MaxPool(input) -> output: T | float32).attrs(&[KSIZE, STRIDES, PADDING, EXPLICIT, NHWC]).meaning(|op| is(pool(op, ReduceFn::Max)?));
    AVG_POOL = tf!(AvgPool(value) -> output: T).attrs(&[KSIZE, STRIDES, PADDING, NHWC]).meaning(|op| is(pool(op, ReduceFn::Mean)?));
    MAX_POOL_3D = tf!(MaxPool3D(input) -> output: T).attrs(&[KSIZE, STRIDES, PADDING, NDHWC]).meaning(|op| is(pool(op, ReduceFn::Max)?));
    AVG_POOL_3D = tf!(AvgPool3D(input) -> output: T).attrs(&[KSIZE, STRIDES, PADDING, NDHWC]).meaning(|op| is(pool(op, ReduceFn::Mean)?));
    MAX_POOL_WITH_ARGMAX = tf!(MaxPoolWithArgmax(input) -> output: T, argmax: Targmax | int64).attrs(POOLING_WITH_ARGMAX)
        .flow(|analysis, op, inputs| {
            let op = analysis.module.op(op);
            let pooled = pool(op, ReduceFn::Max)?.infer(inputs)?.swap_remove(0);
            Ok(vec![pooled.clone(), pooled.like(index_dtype(op, 1))])
        });
    DILATION_2D = tf!(Dilation2D(input, filter) -> output: T).attrs(DILATING).flow(|analysis, op, inputs| {
        let ([batch, height, width, channels], filter) = ([0, 1, 2, 3].map(|axis| inputs[0].dim(axis)), &inputs[1]);
        let window = dilating_window(analysis.module.op(op))?;
        let positions = window.positions(&[height, width], &[filter.dim(0), filter.dim(1)])?;
        Ok(vec![Fact::new(inputs[0].dtype, [batch, positions[0], positions[1], channels])])
    });
    EXTRACT_IMAGE_PATCHES = tf!(ExtractImagePatches(images) -> patches: T)
        .attrs(&[attr("ksizes", AttrKind::Ints), STRIDES, attr("rates", AttrKind::Ints), PADDING])
        .meaning(|op| is(super::Patches::of(op)?));

    MAT_MUL = tf!(MatMul(a, b) -> product: T)
        .attrs(&[flag("transpose_a", false), flag("transpose_b", false), unread("grad_a"), unread("grad_b")])
        .meaning(|op| is(MatMul { transpose_left: op.bool("transpose_a")?, transpose_right: op.bool("transpose_b")?, ..Default::default() }));
    BATCH_MAT_MUL = tf!(BatchMatMul(x, y) -> output: T).attrs(ADJOINTS).meaning(batch_product).twin("tfl.batch_matmul");
    BATCH_MAT_MUL_V2 = tf!(BatchMatMulV2(x, y) -> output: T).attrs(ADJOINTS).meaning(batch_product).twin("tfl.batch_matmul");
    BATCH_MAT_MUL_V3 = tf!(BatchMatMulV3(x, y) -> output: Tout).attrs(ADJOINTS).meaning(batch_product)
        .twin("tfl.batch_matmul");
    EINSUM = tf!(Einsum(inputs[]) -> output: T).attrs(&[attr("equation", AttrKind::Str)])
        .meaning(|op| is(Einsum { equation: op.str("equation")?.into(), ..Default::default() }));
    BIAS_ADD = tf!(BiasAdd(value, bias) -> output: T).attrs(&[NHWC]).meaning(|op| is(BiasAdd { axis: channel_axis(op)? }));

    FUSED_BATCH_NORM = tf!(
        FusedBatchNorm(x, scale, offset, mean, variance)
            -> y: T, batch_mean: T, batch_variance: T, reserve_space_1: T, reserve_space_2: T
    )
        .attrs(NORMALIZATION)
        .meaning(batch_norm)
        .formula(|f| expand(f, batch_norm::with_statistics));
    FUSED_BATCH_NORM_V2 = tf!(
        FusedBatchNormV2(x, scale, offset, mean, variance)
            -> y: T, batch_mean: U, batch_variance: U, reserve_space_1: U, reserve_space_2: U
    )
        .attrs(NORMALIZATION)
        .meaning(batch_norm)
        .formula(|f| expand(f, batch_norm::with_statistics));
    FUSED_BATCH_NORM_V3 = tf!(
        FusedBatchNormV3(x, scale, offset, mean, variance)
            -> y: T, batch_mean: U, batch_variance: U, reserve_space_1: U, reserve_space_2: U, reserve_space_3: U
    )
        .attrs(NORMALIZATION)
        .meaning(batch_norm)
        .formula(|f| expand(f, batch_norm::with_statistics));
    SOFTMAX = tf!(Softmax(logits) -> softmax: T).meaning(|_| is(Softmax { beta: 1.0, log: false })).twin("tfl.softmax");
    LOG_SOFTMAX = tf!(LogSoftmax(logits) -> logsoftmax: T).meaning(|_| is(Softmax { beta: 1.0, log: true }))
        .twin("tfl.log_softmax");
    LRN = tf!(LRN(input) -> output: T | float32)
        .attrs(&[int("depth_radius", 5), float("bias", 1.0), float("alpha", 1.0), float("beta", 0.5)])
        .meaning(|op| {
            let [bias, alpha, beta] = ["bias", "alpha", "beta"].map(|name| op.float(name));
            is(LocalResponseNorm { radius: op.int("depth_radius")?, bias: bias?, alpha: alpha?, beta: beta? })
        }).twin("tfl.local_response_normalization");
    RESIZE_BILINEAR = tf!(ResizeBilinear(images, size) -> resized_images: float32).attrs(RESIZING)
        .meaning(|op| resize(op, Interpolation::Bilinear, Some(DType::F32))).twin("tfl.resize_bilinear");
    RESIZE_NEAREST_NEIGHBOR = tf!(ResizeNearestNeighbor(images, size) -> resized_images: T).attrs(RESIZING)
        .meaning(|op| resize(op, Interpolation::Nearest, None)).twin("tfl.resize_nearest_neighbor");

    RFFT = fft!(RFFT(input, fft_length) -> Tcomplex | complex64, Real, 1);
    RFFT_2D = fft!(RFFT2D(input, fft_length) -> Tcomplex | complex64, Real, 2);
    IRFFT = fft!(IRFFT(input, fft_length) -> Treal | float32, InverseReal, 1);
    IRFFT_2D = fft!(IRFFT2D(input, fft_length) -> Treal | float32, InverseReal, 2);
    FFT = fft!(FFT(input) -> Tcomplex | complex64, Forward, 1);
    FFT_2D = fft!(FFT2D(input) -> Tcomplex | complex64, Forward, 2);
    IFFT = fft!(IFFT(input) -> Tcomplex | complex64, Inverse, 1);
    IFFT_2D = fft!(IFFT2D(input) -> Tcomplex | complex64, Inverse, 2);
    RFFT_3D = fft!(RFFT3D(input, fft_length) -> Tcomplex | complex64, Real, 3);
    IRFFT_3D = fft!(IRFFT3D(input, fft_length) -> Treal | float32, InverseReal, 3);
    FFT_3D = fft!(FFT3D(input) -> Tcomplex | complex64, Forward, 3);
    IFFT_3D = fft!(IFFT3D(input) -> Tcomplex | complex64, Inverse, 3);

    /// These never fold: on weights, they carry the trained range.
    FAKE_QUANT_WITH_MIN_MAX_ARGS = tf!(FakeQuantWithMinMaxArgs(inputs) -> outputs: float32)
        .attrs(&[float("min", -6.0), float("max", 6.0), BITS, NARROW])
        .traits(NEVER_FOLDS)
        .meaning(|op| is(fake_quant(op)?));
    FAKE_QUANT_WITH_MIN_MAX_VARS = tf!(FakeQuantWithMinMaxVars(inputs, min, max) -> outputs: float32)
        .attrs(FAKE_GRID).traits(NEVER_FOLDS).meaning(|op| is(fake_quant(op)?));
    FAKE_QUANT_WITH_MIN_MAX_VARS_PER_CHANNEL = tf!(FakeQuantWithMinMaxVarsPerChannel(inputs, min, max) -> outputs: float32)
        .attrs(FAKE_GRID).traits(NEVER_FOLDS).meaning(|op| is(fake_quant(op)?));
    QUANTIZE_AND_DEQUANTIZE_V2 = tf!(QuantizeAndDequantizeV2(input, input_min, input_max) -> output: T)
        .attrs(SCALED_GRID).traits(NEVER_FOLDS).meaning(|op| is(quantize_and_dequantize(op)?));
    QUANTIZE_AND_DEQUANTIZE_V3 = tf!(QuantizeAndDequantizeV3(input, input_min, input_max, num_bits) -> output: T)
        .attrs(&[flag("signed_input", true), flag("range_given", true), NARROW, int("axis", -1)])
        .traits(NEVER_FOLDS)
        .meaning(|op| is(quantize_and_dequantize(op)?));
    QUANTIZE_AND_DEQUANTIZE_V4 = tf!(QuantizeAndDequantizeV4(input, input_min, input_max) -> output: T)
        .attrs(SCALED_GRID).traits(NEVER_FOLDS).meaning(|op| is(quantize_and_dequantize(op)?));
}

pub fn is_channels_first(op: OpRef) -> Result<bool> {
    match op.str("data_format")? {
        "NHWC" | "NDHWC" => Ok(false),
        "NCHW" | "NCDHW" => Ok(true),
        other => Err(error!("litesmith does not know the data format {other}")),
    }
}

/// 1, or -1 for the last.
pub fn channel_axis(op: OpRef) -> Result<i64> {
    Ok(if is_channels_first(op)? { 1 } else { -1 })
}

/// The entries for the spatial axes of a list that has one for each axis, and 1 for the others.
pub(super) fn spatial(op: OpRef, layout: &Layout, name: &str) -> Result<Vec<i64>> {
    let all = op.ints(name)?;
    let picked = layout.spatial(&all)?;
    let outer = (0..all.len()).filter(|axis| !layout.spatial_axes().contains(axis));
    ensure!(
        outer.map(|axis| all[axis]).all(|value| value == 1),
        "its {name} {all:?} reach across the batch or the channels"
    );
    Ok(picked)
}

/// The strides, dilations and padding of a convolution or a pool.
pub fn window(op: OpRef) -> Result<Window> {
    let layout = Layout::named(op.str("data_format")?)?;
    let padding = match op.str("padding")? {
        "EXPLICIT" => Padding::Explicit(layout.spatial(op.ints("explicit_paddings")?.as_chunks().0)?),
        name => Padding::from_name(name)?,
    };
    let dilations =
        if op.def().attr("dilations").is_some() { spatial(op, &layout, "dilations")? } else { Vec::new() };
    Ok(Window { strides: spatial(op, &layout, "strides")?, dilations, input_dilations: Vec::new(), padding })
}

/// The window of a morphological dilation.
pub fn dilating_window(op: OpRef) -> Result<Window> {
    let layout = Layout::named("NHWC")?;
    let (strides, dilations) = (spatial(op, &layout, "strides")?, spatial(op, &layout, "rates")?);
    Ok(Window {
        strides,
        dilations,
        input_dilations: Vec::new(),
        padding: Padding::from_name(op.str("padding")?)?,
    })
}

pub fn convolution(op: OpRef, filter: &str) -> Result<Conv> {
    Conv::new(op.str("data_format")?, filter, window(op)?)
}

pub fn pool(op: OpRef, function: ReduceFn) -> Result<Pool> {
    let layout = Layout::named(op.str("data_format")?)?;
    let (size, window) = (spatial(op, &layout, "ksize")?, window(op)?);
    Ok(Pool { function: PoolFn::Reduce(function), layout, size, window, activation: Activation(None) })
}

fn batch_product(op: OpRef) -> Meant {
    let (transpose_left, transpose_right) = (op.bool("adj_x")?, op.bool("adj_y")?);
    is(MatMul {
        transpose_left,
        transpose_right,
        adjoint: true,
        result_type: result_dtype(op, 0).ok(),
        ..Default::default()
    })
}

fn batch_norm(op: OpRef) -> Meant {
    let training = op.bool("is_training")?;
    let is_tracked = op.results().iter().skip(2).any(|&result| op.module.is_used(result));
    ensure!(!(training && is_tracked), "it updates its statistics, which `-tf-expand-formulas` spells out");
    is(BatchNorm {
        axis: channel_axis(op)?,
        epsilon: op.float("epsilon")?,
        training,
        results: op.results().len(),
    })
}

fn resize(op: OpRef, interpolation: Interpolation, result_type: Option<DType>) -> Meant {
    let (align_corners, half_pixel_centers) = (op.bool("align_corners")?, op.bool("half_pixel_centers")?);
    is(Resize { interpolation, align_corners, half_pixel_centers, result_type })
}

pub fn fake_quant(op: OpRef) -> Result<FakeQuant> {
    let range = op
        .float("min")
        .and_then(|min| Ok((min as f32, op.float("max")? as f32)))
        .ok()
        .filter(|_| op.operands().len() == 1);
    Ok(FakeQuant { bits: op.int("num_bits")?, narrow_range: op.bool("narrow_range")?, range })
}

pub fn quantize_and_dequantize(op: OpRef) -> Result<QuantizeAndDequantize> {
    Ok(QuantizeAndDequantize {
        bits: op.int("num_bits").ok().filter(|_| op.operands().len() == 3),
        signed: op.bool("signed_input")?,
        narrow_range: op.bool("narrow_range")?,
        range_given: op.bool("range_given")?,
        round_half_up: op.str("round_mode").is_ok_and(|mode| mode == "HALF_UP"),
        axis: op.int("axis")?,
    })
}
