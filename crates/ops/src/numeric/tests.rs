//! Each operation on values that can be checked by hand, and its float32 kernel against its exact path.

use litesmith_ir::{Dim, Fact, Meaning};
use litesmith_tensor::{Complex64, DType, Tensor};

use super::support::apply;
use super::*;

fn tensor(dtype: DType, shape: &[usize], values: &[f64]) -> Tensor {
    Tensor::from_f64s(dtype, shape, values).unwrap()
}

fn reals(values: &[f64]) -> Tensor {
    tensor(DType::F64, &[values.len()], values)
}

fn ints(values: &[i32]) -> Tensor {
    Tensor::vector(values.to_vec())
}

fn counting(shape: &[usize]) -> Tensor {
    let values: Vec<f64> = (0..shape.iter().product()).map(|index: usize| (index + 1) as f64).collect();
    tensor(DType::F64, shape, &values)
}

/// Checks the inferred shape and the values, also with the float64 operands as float32.
#[track_caller]
fn check(meaning: &dyn Meaning, inputs: &[Tensor], shape: &[usize], expected: &[f64]) {
    for dtype in [DType::F64, DType::F32] {
        let narrow = |input: &Tensor| {
            if input.dtype() == DType::F64 { cast(input, dtype).unwrap() } else { input.clone() }
        };
        let inputs: Vec<Tensor> = inputs.iter().map(narrow).collect();
        let (fact, result) =
            (&meaning.infer(&Fact::of_tensors(&inputs)).unwrap()[0], &meaning.eval(&inputs).unwrap()[0]);
        assert_eq!(
            (fact.dtype, &fact.static_shape().unwrap()[..], result.shape()),
            (result.dtype(), shape, shape)
        );
        let close = |(a, e): (&f64, &f64)| a == e || (a - e).abs() <= 1e-5 * e.abs().max(0.1);
        let actual = result.to_f64s().unwrap();
        assert!(
            actual.len() == expected.len() && actual.iter().zip(expected).all(close),
            "{dtype}: {actual:?}"
        );
    }
}

#[test]
fn kernels_agree_with_the_exact_functions() {
    use Unary::*;
    let input = [reals(&[-9.0, -2.5, -0.2, 0.0, 1e-7, 0.7, 3.1, 30.0])];
    for function in
        [Abs, Neg, Square, Exp, Logistic, Tanh, Erf, Erfc, Gelu, GeluTanh, HardSwish, LeakyRelu(0.1), Relu6]
    {
        check(&function, &input, &[8], &function.eval(&input).unwrap()[0].to_f64s().unwrap());
    }
}

#[test]
fn special_functions_have_their_known_values() {
    check(&Unary::ErfInv, &[reals(&[-0.3, 0.0, 0.875])], &[3], &[-0.272462715, 0.0, 1.084787040]);
    check(&Unary::Digamma, &[reals(&[1.0, -0.5])], &[2], &[-0.577215665, 0.036489974]);
    check(&Unary::BesselI0e, &[reals(&[1.0, 50.0])], &[2], &[0.465759608, 0.056561627]);
    check(&Unary::BesselI1e, &[reals(&[-1.0, 50.0])], &[2], &[-0.207910415, 0.055993124]);
    check(&BinaryFn::Polygamma, &[reals(&[1.0, 2.0]), reals(&[1.0])], &[2], &[1.644934067, -2.404113806]);
    check(&BinaryFn::Igamma, &[reals(&[2.0]), reals(&[1.0, 5.0])], &[2], &[0.264241118, 0.959572318]);
}

#[test]
fn integers_round_and_wrap() {
    let pair = [ints(&[-7, 7, i32::MIN]), ints(&[2, -2, -1])];
    check(&BinaryFn::Div, &pair, &[3], &[-3.0, -3.0, i32::MIN.into()]);
    check(&BinaryFn::FloorDiv, &pair, &[3], &[-4.0, -4.0, i32::MIN.into()]);
    check(&BinaryFn::FloorMod, &pair, &[3], &[1.0, -1.0, 0.0]);
    check(&BinaryFn::ShiftRightLogical, &[ints(&[-1]), ints(&[28, 32])], &[2], &[15.0, 0.0]);
    check(&Unary::Not, &[tensor(DType::Bool, &[2], &[0.0, 1.0])], &[2], &[1.0, 0.0]);
    let huge = [Tensor::scalar(u64::MAX), Tensor::scalar(1u64)];
    check(&Compare::new(Relation::Greater), &huge, &[], &[1.0]);
}

#[test]
fn shape_arithmetic_is_followed() {
    let batch = Dim::Multiple { symbol: 0, factor: 1 };
    let shape = Fact::new(DType::I32, [Dim::Known(2)]).with_elements(Some([batch, Dim::Known(6)][..].into()));
    let doubled = BinaryFn::Mul.infer(&[shape, Tensor::scalar(2).into()]).unwrap();
    let product = Reduce { function: ReduceFn::Prod, axes: Some(vec![0]), keep_dims: false };
    assert!(product.infer(&doubled).unwrap()[0].elements().unwrap()[0].is_same(batch * Dim::Known(24)));
}

#[test]
fn reductions_and_rankings() {
    let sum = Reduce { function: ReduceFn::Sum, axes: None, keep_dims: true };
    check(&sum, &[counting(&[2, 2, 2]), ints(&[0, -1])], &[1, 2, 1], &[14.0, 22.0]);
    let running = Cumulative { function: ReduceFn::Sum, exclusive: true, reverse: true };
    check(&running, &[counting(&[3, 1]), Tensor::scalar(0)], &[3, 1], &[5.0, 3.0, 0.0]);
    let ties = reals(&[1.0, 4.0, 4.0, 2.0]);
    check(
        &ArgReduce { largest: true, index_type: DType::I64 },
        &[ties.clone(), Tensor::scalar(0)],
        &[],
        &[1.0],
    );
    assert_eq!(TopK { k: Some(3), index_type: DType::I32 }.eval(&[ties]).unwrap()[1], ints(&[1, 2, 3]));
}

#[test]
fn products() {
    let einsum = |equation: &str| Einsum { equation: equation.into(), ..Einsum::default() };
    let (wide, square) = (counting(&[2, 3]), counting(&[2, 2]));
    check(&einsum("ii"), std::slice::from_ref(&square), &[], &[5.0]);
    check(
        &einsum("...j,jk->k..."),
        &[square.clone(), wide.clone()],
        &[3, 2],
        &[9.0, 19.0, 12.0, 26.0, 15.0, 33.0],
    );
    let broadcast = MatMul { transpose_right: true, ..MatMul::default() };
    check(&broadcast, &[counting(&[1, 2]), counting(&[2, 1, 2])], &[2, 1, 1], &[5.0, 11.0]);
    let dot = Dot { batch: [vec![1], vec![0]], contracted: [vec![0], vec![1]], ..Dot::default() };
    check(&dot, &[square.clone(), square], &[2], &[7.0, 22.0]);
    let dense = FullyConnected { activation: Activation(Some(Unary::Relu)), ..FullyConnected::default() };
    check(&dense, &[counting(&[1, 1, 3]), wide, reals(&[-20.0, 1.0])], &[1, 2], &[0.0, 33.0]);
}

#[test]
fn convolutions() {
    let same = || Window { strides: vec![2], padding: Padding::Same, ..Window::default() };
    let first = Conv::new("NCW", "WIO", same()).unwrap();
    check(&first, &[counting(&[1, 1, 4]), counting(&[3, 1, 1])], &[1, 1, 2], &[14.0, 11.0]);
    let depthwise = Conv { depthwise: true, ..Conv::new("NWC", "WIO", Window::default()).unwrap() };
    check(&depthwise, &[counting(&[1, 2, 2]), counting(&[2, 2, 2])], &[1, 1, 4], &[16.0, 20.0, 34.0, 40.0]);
    let transposed = TransposedConv::new("NWC", "OWI", same(), Activation::NONE).unwrap();
    let operands = [ints(&[1, 4, 1]), counting(&[1, 3, 1]), counting(&[1, 2, 1])];
    check(&transposed, &operands, &[1, 4, 1], &[1.0, 2.0, 5.0, 4.0]);
    let mismatch = first.infer(&Fact::of_tensors(&[counting(&[1, 3, 4]), counting(&[3, 2, 1])])).unwrap_err();
    assert!(mismatch.message().contains("3 channels"));
}

#[test]
fn pools_and_resizes() {
    let window = Window { padding: Padding::Same, ..Window::default() };
    let (function, layout) = (PoolFn::Reduce(ReduceFn::Mean), Layout::named("NWC").unwrap());
    let average = Pool { function, layout, size: vec![3], window, activation: Activation::NONE };
    check(&average, &[counting(&[1, 3, 1])], &[1, 3, 1], &[1.5, 2.0, 2.5]);
    let (interpolation, row) = (Interpolation::Bilinear, [counting(&[1, 1, 2, 1]), ints(&[1, 4])]);
    let centred = Resize { interpolation, align_corners: false, half_pixel_centers: true, result_type: None };
    check(&centred, &row, &[1, 1, 4, 1], &[1.0, 1.25, 1.75, 2.0]);
    check(
        &Resize { interpolation: Interpolation::Nearest, ..centred },
        &row,
        &[1, 1, 4, 1],
        &[1.0, 1.0, 2.0, 2.0],
    );
}

#[test]
fn normalizations() {
    check(&Softmax { beta: 2.0, log: false }, &[reals(&[0.0, 3f64.ln()])], &[2], &[0.1, 0.9]);
    check(&L2Normalize::default(), &[reals(&[3.0, 4.0])], &[2], &[0.6, 0.8]);
    let own_moments = BatchNorm { axis: 1, epsilon: 0.0, training: true, results: 1 };
    check(&own_moments, &[counting(&[2, 1]), reals(&[3.0]), reals(&[1.0])], &[2, 1], &[-2.0, 4.0]);
}

#[test]
fn a_real_transform_comes_back() {
    let fft = |kind| Fft { kind, rank: 2, lengths: Some(vec![2, 6]) };
    let spectrum = apply(&fft(FftKind::Real), &[&counting(&[2, 6])]).unwrap();
    assert!((spectrum.values::<Complex64>().unwrap()[1] - Complex64::new(-6.0, 108f64.sqrt())).norm() < 1e-9);
    check(&fft(FftKind::InverseReal), &[spectrum], &[2, 6], &counting(&[12]).to_f64s().unwrap());
}

#[test]
fn fake_quantization_keeps_zero_on_its_params() {
    let nudged = FakeQuant { bits: 2, narrow_range: false, range: Some((-0.8, 2.2)) };
    check(&nudged, &[reals(&[-3.0, 0.4, 0.5, 9.0])], &[4], &[-1.0, 0.0, 1.0, 2.0]);
}
