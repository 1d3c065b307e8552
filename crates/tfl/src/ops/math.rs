//! Element-wise functions of one operand, and changes of type.

use litesmith_ir::Attr;

use super::prelude::*;

const V2_HALF: &[Feature] = &[(2, (2, 22), In(0, F16))];
const CASTABLE: Types = FLOAT | F8 | I1 | I2 | I4 | U4 | I8 | U8 | I16 | U16 | I32 | U32 | I64 | C64;
const QUANTIZABLE: Types = Q | QI2 | QI4 | QU4 | QI32;

const fn either_side(types: Types) -> [When; 2] {
    [In(0, types), Out(0, types)]
}

rows! {
    ABS = unary!("tfl.abs", F32 | I16 | I32 | QI8 | QI16).quant(QuantRule::Free)
        .meaning(|_| is(Unary::Abs))
        .integer(|op| integer::piecewise(op, -1.0, None))
        .with(&builtin(101, (1, 13)).options(78).demands(&[AllAlike]).features(&[
            (2, (2, 4), In(0, QI8)), (3, (2, 5), In(0, QI16)), (4, (2, 6), In(0, I16)), (5, (2, 12), In(0, I32)),
        ]));
    NEG = unary!("tfl.neg", F32 | F16 | I8 | I16 | I32 | I64)
        .meaning(|_| is(Unary::Neg))
        .with(&builtin(59, (1, 9)).options(42).demands(&[AllAlike]));
    SIGN = unary!("tfl.sign", F32 | F64 | I32)
        .meaning(|_| is(Unary::Sign))
        .with(&builtin(158, (2, 11)).options(123).demands(&[AllAlike]).features(&[(2, (2, 12), In(0, I32))]));
    CEIL = unary!("tfl.ceil", F32)
        .meaning(|_| is(Unary::Ceil))
        .with(&builtin(104, (1, 14)));
    FLOOR = unary!("tfl.floor", F32 | F16)
        .meaning(|_| is(Unary::Floor))
        .with(&builtin(8, (1, 9)));
    ROUND = unary!("tfl.round", F32 | F16)
        .meaning(|_| is(Unary::RoundEven))
        .with(&builtin(116, (1, 14)));
    EXP = unary!("tfl.exp", F32 | QI8 | QI16).quant(QuantRule::Free)
        .meaning(|_| is(Unary::Exp))
        .integer(|op| integer::curve(op, Unary::Exp))
        .with(&builtin(47, (1, 7)).options(33).demands(&[AllAlike]).features(&[(2, (2, 13), In(0, Q))]));
    LOG = unary!("tfl.log", F32 | QI8 | QI16).quant(QuantRule::Free)
        .meaning(|_| is(Unary::Log))
        .integer(|op| integer::curve(op, Unary::Log))
        .with(&builtin(73, (1, 14)).demands(&[AllAlike]).features(&[(2, (2, 15), In(0, Q))]));
    SQRT = unary!("tfl.sqrt", F32 | QI8 | QI16).quant(QuantRule::Free)
        .meaning(|_| is(Unary::Sqrt))
        .integer(|op| integer::root(op, Unary::Sqrt))
        .with(&builtin(75, (1, 10)).demands(&[AllAlike]).features(&[(2, (2, 21), In(0, Q))]));
    RSQRT = unary!("tfl.rsqrt", F32 | QI8 | QI16).quant(QuantRule::Free)
        .meaning(|_| is(Unary::Rsqrt))
        .integer(|op| integer::root(op, Unary::Rsqrt))
        .with(&builtin(76, (1, 10)).demands(&[AllAlike]).features(&[(2, (2, 5), In(0, QI8)), (3, (2, 15), In(0, QI16))]));
    SQUARE = unary!("tfl.square", F32)
        .meaning(|_| is(Unary::Square))
        .with(&builtin(92, (1, 12)).options(66));
    SIN = unary!("tfl.sin", F32 | F16)
        .meaning(|_| is(Unary::Sin))
        .with(&builtin(66, (1, 9)).demands(&[AllAlike]).features(V2_HALF));
    COS = unary!("tfl.cos", F32 | F16)
        .meaning(|_| is(Unary::Cos))
        .with(&builtin(108, (1, 14)).options(84).demands(&[AllAlike]).features(V2_HALF));
    REAL = tfl("tfl.real").takes(COMPLEX_INPUT).gives(REAL_OUTPUT).traits(ELEMENTWISE)
        .meaning(|_| is(Unary::Real))
        .with(&builtin(134, (2, 5)).demands(&[KeepsShape]));
    IMAG = tfl("tfl.imag").takes(COMPLEX_INPUT).gives(REAL_OUTPUT).traits(ELEMENTWISE)
        .meaning(|_| is(Unary::Imag))
        .with(&builtin(133, (2, 5)).demands(&[KeepsShape]));
    COMPLEX_ABS = tfl("tfl.complex_abs").takes(COMPLEX_INPUT).gives(REAL_OUTPUT).traits(ELEMENTWISE)
        .meaning(|_| is(Unary::Abs))
        .with(&builtin(135, (2, 5)).demands(&[KeepsShape]));
    /// The result's type says what to cast to, so build it with `build_as`.
    CAST = unary!("tfl.cast", CASTABLE)
        .meaning(|op| is(Cast { to: result_dtype(op)? }))
        .with(&builtin(53, (1, 5)).features(&[
            (2, (2, 7), Any(&either_side(U32))), (3, (2, 8), Any(&either_side(I8))),
            (4, (2, 9), Any(&either_side(U16))), (5, (2, 12), Any(&either_side(F16 | F64))),
            (6, (2, 15), Any(&either_side(I4))), (7, (2, 17), Any(&either_side(BF16))),
            (8, (2, 21), Any(&either_side(I2 | U4))), (9, (2, 22), Any(&either_side(F8))),
            (10, (2, 22), All(&[In(0, I2 | I4 | U4), Out(0, !(F32 | F8 | I2 | I4 | U4))])),
        ]));
    BITCAST = tfl("tfl.bitcast").takes(&[port("input", ANY)]).gives(&[port("output", ANY)])
        .meaning(|op| is(Bitcast(result_dtype(op)?)))
        .with(&builtin(159, (2, 13)).options(124));
    /// `qtype` is the result's type.
    QUANTIZE = tfl("tfl.quantize")
        .takes(&[port("input", F32 | QUANTIZABLE)])
        .gives(&[port("output", QUANTIZABLE)])
        .attrs(&[attr("qtype", AttrKind::Type)])
        .traits(NEVER_FOLDS)
        .axes(AxisRule::Any)
        .meaning(|_| is(Cast { to: DType::F32 }))
        .integer(|op| integer::piecewise(op, 1.0, None))
        .with(&builtin(114, (1, 14)).features(&[
            (2, (1, 15), Out(0, QI16)), (3, (2, 7), Holds(gives_per_axis)),
            (4, (2, 21), Any(&either_side(QI4))), (5, (2, 21), Any(&either_side(QU4))),
        ]));
    DEQUANTIZE = tfl("tfl.dequantize")
        .takes(&[port("input", F16 | F8 | Q | QI2 | QI4 | QU4)])
        .gives(&[port("output", F32)])
        .traits(NEVER_FOLDS)
        .axes(AxisRule::Any)
        .meaning(|_| is(Cast { to: DType::F32 }))
        .with(&builtin(6, (1, 13)).features(&[
            V2_INT8, (3, (1, 15), In(0, QI16 | F16)), (5, (2, 7), PerAxis(0)), (6, (2, 18), In(0, QI4)),
            (7, (2, 21), In(0, QI2)), (8, (2, 22), In(0, QU4)), (9, (2, 22), In(0, F8)),
            (10, (2, 22), Holds(|op| checks::is_blockwise(op, 0))),
        ]));
    FAKE_QUANT = unary!("tfl.fake_quant", F32)
        .attrs(&[float("min", 0), float("max", 1), int("num_bits", 2).within(2, 16), flag("narrow_range", 3)])
        .traits(NEVER_FOLDS)
        .meaning(|op| is(FakeQuant {
            bits: op.int("num_bits")?,
            narrow_range: op.bool("narrow_range")?,
            range: Some((op.float("min")? as f32, op.float("max")? as f32)),
        }))
        .with(&builtin(80, (1, 5)).options(58).features(&[(2, (1, 10), Set("narrow_range"))]));
    BUCKETIZE = tfl("tfl.bucketize")
        .takes(&[port("input", F32 | F64 | I32 | I64)])
        .gives(&[port("output", I32)])
        .attrs(&[attr("boundaries", AttrKind::Array).field(0)])
        .traits(ELEMENTWISE)
        .meaning(bucketize)
        .with(&builtin(147, (2, 8)).options(115).wires(&[(0, Wire::Floats)]));
    RFFT2D = tfl("tfl.rfft2d")
        .takes(&[port("input", F32), port("fft_length", I32)])
        .gives(&[port("output", C64)])
        .meaning(|_| is(Fft { kind: FftKind::Real, rank: 2, lengths: None }))
        .with(&builtin(131, (2, 5)).options(105));
}

const COMPLEX_INPUT: &[Port] = &[port("input", C64 | C128)];
const REAL_OUTPUT: &[Port] = &[port("output", F32 | F64)];

fn gives_per_axis(op: OpRef) -> bool {
    op.result_type(0)
        .ok()
        .and_then(|ty| ty.quantization())
        .is_some_and(|parameters| parameters.scales.len() > 1)
}

fn bucketize(op: OpRef) -> Meant {
    let listed = op.attr("boundaries").and_then(Attr::as_array);
    let boundaries = listed.and_then(|items| items.iter().map(Attr::as_float).collect());
    is(Bucketize { boundaries: boundaries.ok_or_else(|| error!("`boundaries` must be a list of floats"))? })
}
