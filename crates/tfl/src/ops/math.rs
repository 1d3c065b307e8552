//! Element-wise functions of one operand, and changes of type.

use litesmith_ir::Attr;

use super::prelude::*;

const V2_HALF: &[Feature] = &[version(2, since(2, 22), In(0, F16))];
const CASTABLE: Types = FLOAT | F8 | I1 | I2 | I4 | U4 | I8 | U8 | I16 | U16 | I32 | U32 | I64 | C64;
const QUANTIZABLE: Types = Q | QI2 | QI4 | QU4 | QI32;

const fn either_side(types: Types) -> [When; 2] {
    [In(0, types), Out(0, types)]
}

rows! {
    ABS = unary!("tfl.abs", F32 | I16 | I32 | QI8 | QI16).quant(QuantRule::Free)
        .meaning(|_| is(Unary::Abs))
        .integer(|op| integer::piecewise(op, -1.0, None))
        .with(&builtin(101, since(1, 13)).options(78).demands(&[AllAlike]).features(&[
            version(2, since(2, 4), In(0, QI8)), version(3, since(2, 5), In(0, QI16)), version(4, since(2, 6), In(0, I16)), version(5, since(2, 12), In(0, I32)),
        ])
            .records(0, 28)
            .micro("Abs", SIGNED | I16, &[]).ethos(Q, &[]).gpu(ON_GPU, &[]));
    NEG = unary!("tfl.neg", F32 | F16 | I8 | I16 | I32 | I64)
        .meaning(|_| is(Unary::Neg))
        .with(&builtin(59, since(1, 9)).options(42).demands(&[AllAlike])
            .micro("Neg", F32, &[]).ethos(I32, &[]).gpu(ON_GPU, &[]).later(&[(NEWEST, In(0, I8 | I16))]));
    SIGN = unary!("tfl.sign", F32 | F64 | I32)
        .meaning(|_| is(Unary::Sign))
        .with(&builtin(158, since(2, 11)).options(123).demands(&[AllAlike]).features(&[version(2, since(2, 12), In(0, I32))])
            .gpu(F32, &[]));
    CEIL = unary!("tfl.ceil", F32)
        .meaning(|_| is(Unary::Ceil))
        .with(&builtin(104, since(1, 14))
            .micro("Ceil", F32, &[]));
    FLOOR = unary!("tfl.floor", F32 | F16)
        .meaning(|_| is(Unary::Floor))
        .with(&builtin(8, since(1, 9))
            .micro("Floor", F32, &[]).gpu(ON_GPU, &[]));
    ROUND = unary!("tfl.round", F32 | F16)
        .meaning(|_| is(Unary::RoundEven))
        .with(&builtin(116, since(1, 14))
            .micro("Round", F32, &[]));
    EXP = unary!("tfl.exp", F32 | QI8 | QI16).quant(QuantRule::Free)
        .meaning(|_| is(Unary::Exp))
        .integer(|op| integer::curve(op, Unary::Exp))
        .with(&builtin(47, since(1, 7)).options(33).demands(&[AllAlike]).features(&[version(2, since(2, 13), In(0, Q))])
            .micro("Exp", F32, &[]).ethos(Q, &[]).gpu(ON_GPU, &[]));
    LOG = unary!("tfl.log", F32 | QI8 | QI16).quant(QuantRule::Free)
        .meaning(|_| is(Unary::Log))
        .integer(|op| integer::curve(op, Unary::Log))
        .with(&builtin(73, since(1, 14)).demands(&[AllAlike]).features(&[version(2, since(2, 15), In(0, Q))])
            .micro("Log", F32, &[]).ethos(Q, &[]).gpu(ON_GPU, &[]));
    SQRT = unary!("tfl.sqrt", F32 | QI8 | QI16).quant(QuantRule::Free)
        .meaning(|_| is(Unary::Sqrt))
        .integer(|op| integer::root(op, Unary::Sqrt))
        .with(&builtin(75, since(1, 10)).demands(&[AllAlike]).features(&[version(2, since(2, 21), In(0, Q))])
            .micro("Sqrt", F32, &[]).gpu(ON_GPU, &[]));
    RSQRT = unary!("tfl.rsqrt", F32 | QI8 | QI16).quant(QuantRule::Free)
        .meaning(|_| is(Unary::Rsqrt))
        .integer(|op| integer::root(op, Unary::Rsqrt))
        .with(&builtin(76, since(1, 10)).demands(&[AllAlike]).features(&[version(2, since(2, 5), In(0, QI8)), version(3, since(2, 15), In(0, QI16))])
            .records(0, 28)
            .micro("Rsqrt", SIGNED, &[]).ethos(Q, &[]).gpu(ON_GPU, &[]));
    SQUARE = unary!("tfl.square", F32)
        .meaning(|_| is(Unary::Square))
        .with(&builtin(92, since(1, 12)).options(66)
            .micro("Square", F32, &[]).gpu(F32, &[]));
    SIN = unary!("tfl.sin", F32 | F16)
        .meaning(|_| is(Unary::Sin))
        .with(&builtin(66, since(1, 9)).demands(&[AllAlike]).features(V2_HALF)
            .micro("Sin", F32, &[]).gpu(ON_GPU, &[]));
    COS = unary!("tfl.cos", F32 | F16)
        .meaning(|_| is(Unary::Cos))
        .with(&builtin(108, since(1, 14)).options(84).demands(&[AllAlike]).features(V2_HALF)
            .micro("Cos", F32, &[]).gpu(ON_GPU, &[]));
    REAL = tfl("tfl.real").takes(COMPLEX_INPUT).gives(REAL_OUTPUT).traits(ELEMENTWISE)
        .meaning(|_| is(Unary::Real))
        .with(&builtin(134, since(2, 5)).demands(&[KeepsShape]));
    IMAG = tfl("tfl.imag").takes(COMPLEX_INPUT).gives(REAL_OUTPUT).traits(ELEMENTWISE)
        .meaning(|_| is(Unary::Imag))
        .with(&builtin(133, since(2, 5)).demands(&[KeepsShape]));
    COMPLEX_ABS = tfl("tfl.complex_abs").takes(COMPLEX_INPUT).gives(REAL_OUTPUT).traits(ELEMENTWISE)
        .meaning(|_| is(Unary::Abs))
        .with(&builtin(135, since(2, 5)).demands(&[KeepsShape]));
    /// The result's type says what to cast to, so build it with `build_as`.
    /// The kernel ignores the scale of a quantized result, so that must be 1.
    CAST = tfl("tfl.cast").takes(&[port("x", CASTABLE)]).gives(&[port("y", CASTABLE | QI8 | QI16)]).traits(ELEMENTWISE)
        .meaning(cast)
        .integer(cast)
        .with(&builtin(53, since(1, 5)).features(&[
            version(2, since(2, 7), Any(&either_side(U32))), version(3, since(2, 8), Any(&either_side(INT8))),
            version(4, since(2, 9), Any(&either_side(U16))), version(5, since(2, 12), Any(&either_side(F16 | F64))),
            version(6, since(2, 15), Any(&either_side(I4))), version(7, since(2, 17), Any(&either_side(BF16))),
            version(8, since(2, 21), Any(&either_side(I2 | U4))), version(9, since(2, 22), Any(&either_side(F8))),
            version(10, since(2, 22), All(&[In(0, I2 | I4 | U4), Out(0, !(F32 | F8 | I2 | I4 | U4))])),
        ])
            .records(8, 0)
            .micro("Cast", MICRO_CASTABLE, &[Gives(MICRO_CASTABLE | QI8 | QI16)])
            .gpu(F32 | I32 | I1, &[
                Gives(F32 | I32 | I1), Never(All(&[In(0, !F32), Out(0, !F32)]), "it casts between integers and booleans"),
                Check(gpu::cast),
            ])
            .later(&[(since(2, 13), Any(&[In(0, F16), Out(0, F16)]))]));
    BITCAST = tfl("tfl.bitcast").takes(&[port("input", ANY)]).gives(&[port("output", ANY)])
        .meaning(|op| is(Bitcast(result_dtype(op)?)))
        .with(&builtin(159, since(2, 13)).options(124));
    /// `qtype` is the result's type.
    QUANTIZE = tfl("tfl.quantize")
        .takes(&[port("input", F32 | QUANTIZABLE)])
        .gives(&[port("output", QUANTIZABLE)])
        .attrs(&[attr("qtype", AttrKind::Type)])
        .traits(NEVER_FOLDS)
        .axes(AxisRule::Any)
        .meaning(|_| is(Cast { to: DType::F32 }))
        .integer(|op| integer::piecewise(op, 1.0, None))
        .with(&builtin(114, since(1, 14)).features(&[
            version(2, since(1, 15), Out(0, QI16)), version(3, since(2, 7), Holds(gives_per_axis)),
            version(4, since(2, 21), Any(&either_side(QI4))), version(5, since(2, 21), Any(&either_side(QU4))),
        ])
            .records(0, 32)
            .micro("Quantize", SIGNED | QU8 | QI32, &[
                Gives(Q | QI32), Never(Holds(|op| op.result_type(0).is_ok_and(has_many_scales)), "it gives several scales"),
                Never(Any(&[All(&[In(0, QU8), Out(0, !QI8)]), All(&[In(0, !QI8), Out(0, QU8)])]), "uint8 converts only to and from int8"),
            ])
            .later(&[(NEWEST, All(&[In(0, QI8 | QU8), Out(0, QI16)]))]).ethos(Q, &[Gives(Q)])
            .gpu(ON_GPU, &[MaxVersion(2), Gives(ON_GPU)]));
    DEQUANTIZE = tfl("tfl.dequantize")
        .takes(&[port("input", F16 | F8 | Q | QI2 | QI4 | QU4)])
        .gives(&[port("output", F32)])
        .traits(NEVER_FOLDS)
        .axes(AxisRule::Any)
        .meaning(|_| is(Cast { to: DType::F32 }))
        .with(&builtin(6, since(1, 13)).features(&[
            V2_INT8, version(3, since(1, 15), In(0, QI16 | F16)), version(5, since(2, 7), PerAxis(0)), version(6, since(2, 18), In(0, QI4)),
            version(7, since(2, 21), In(0, QI2)), version(8, since(2, 22), In(0, QU4)), version(9, since(2, 22), In(0, F8)),
            version(10, since(2, 22), Holds(|op| checks::is_blockwise(op, 0))),
        ])
            .records(0, 32)
            .micro("Dequantize", Q, &[Never(Holds(|op| has_many_scales(op.operand_type(0))), "its kernel knows one scale")])
            .gpu(ON_GPU, &[MaxVersion(3)]));
    FAKE_QUANT = unary!("tfl.fake_quant", F32)
        .attrs(&[float("min", 0), float("max", 1), int("num_bits", 2).within(2, 16), flag("narrow_range", 3)])
        .traits(NEVER_FOLDS)
        .meaning(|op| is(FakeQuant {
            bits: op.int("num_bits")?,
            narrow_range: op.bool("narrow_range")?,
            range: Some((op.float("min")? as f32, op.float("max")? as f32)),
        }))
        .with(&builtin(80, since(1, 5)).options(58).features(&[version(2, since(1, 10), Set("narrow_range"))]));
    BUCKETIZE = tfl("tfl.bucketize")
        .takes(&[port("input", F32 | F64 | I32 | I64)])
        .gives(&[port("output", I32)])
        .attrs(&[attr("boundaries", AttrKind::Array).field(0)])
        .traits(ELEMENTWISE)
        .meaning(bucketize)
        .with(&builtin(147, since(2, 8)).options(115).wires(&[(0, Wire::Floats)]));
    RFFT2D = tfl("tfl.rfft2d")
        .takes(&[port("input", F32), port("fft_length", I32)])
        .gives(&[port("output", C64)])
        .meaning(|_| is(Fft { kind: FftKind::Real, rank: 2, lengths: None }))
        .with(&builtin(131, since(2, 5)).options(105));
}

const COMPLEX_INPUT: &[Port] = &[port("input", C64 | C128)];
const REAL_OUTPUT: &[Port] = &[port("output", F32 | F64)];

fn cast(op: OpRef) -> Meant {
    let stored = op.result_type(0)?.quantization().map(|params| params.storage());
    is(Cast { to: stored.map_or_else(|| result_dtype(op), Ok)? })
}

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
