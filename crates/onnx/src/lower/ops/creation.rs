//! Tensors made from a shape: filled, counted or random.

use litesmith_ir::{Attr, Attrs, DYNAMIC, Dim, OpDef, Type, attrs};
use litesmith_lower::toolkit::slicing::diagonal_offsets;
use litesmith_tensor::check_rank;

use super::prelude::*;

pub static OPERATORS: &[Operator] = &[
    one("ConstantOfShape", |n| {
        let given = n.attr("value").and_then(Attr::as_tensor).map(|value| n.e.constant(value.reshaped(&[])));
        let filler =
            given.map_or(n.e.number(DType::F32, 0.0), |value| value.cast(n.walk.computed(value.dtype)));
        let dims = n.sizes(0)?;
        check_rank(dims.len())?;
        require(dims.iter().all(|size| size.known().is_none_or(|size| size >= 0)), "a size is negative")?;
        if dims.iter().all(|size| size.known().is_some()) {
            return filler.broadcast(&dims);
        }
        let (wide, shape) = (filler.widened(), Vec::from_iter(dims.iter().map(|size| size.declared())));
        let ty = Type::tensor(wide.dtype, &shape);
        Ok(n.e.build_as(&tfl::FILL, &[n.e.vector(&dims)?, wide], Attrs::new(), ty)?.cast(filler.dtype))
    }),
    one("Range", range),
    one("EyeLike", |n| {
        let (x, [rows, columns]) = (n.x()?, dims_of(n.x()?)?);
        let diagonal = n.int("k", 0)?.clamp(i32::MIN.into(), i32::MAX.into());
        Ok(diagonal_offsets(n.e, rows, columns)?.eq(diagonal).cast(n.dtype("dtype", x.dtype)?))
    }),
    one("RandomNormal", normal),
    one("RandomNormalLike", normal),
    one("RandomUniform", uniform),
    one("RandomUniformLike", uniform),
    one("Bernoulli", |n| Ok(random(n, &tfl::RANDOM_UNIFORM)?.lt(n.x()?).cast(n.dtype("dtype", DType::F32)?))),
];

fn range<'e>(n: &Node<'e>) -> Match<Term<'e>> {
    let dtype = n.x()?.dtype;
    let bound = |index| match dtype.is_integer() && n.takes_only_sizes() {
        true => Ok(n.size(index)?.term(n.e)),
        false => n.term(index)?.widened().reshape(&[]),
    };
    let (start, mut limit, step) = (bound(0)?, bound(1)?, bound(2)?);
    let limit_is_axis =
        matches!(n.walk.shapes.fact_of(limit).elements().as_deref(), Some([Dim::Multiple { .. }]));
    let counts_up = start.uniform() == Some(0.0) && step.uniform().is_some_and(|step| step > 0.0);
    // LiteRT fails on a range that runs backwards, which ONNX takes for an empty one.
    if !(limit_is_axis && counts_up) {
        limit = limit.max(start).when(step.gt(0), limit.min(start));
    }
    Ok(n.e.build(&tfl::RANGE, &[start, limit, step], Attrs::new())?.cast(dtype))
}

fn normal<'e>(n: &Node<'e>) -> Match<Term<'e>> {
    require(n.dtype("dtype", DType::F32)?.is_float(), "its numbers are not floats")?;
    Ok(random(n, &tfl::RANDOM_STANDARD_NORMAL)? * n.float("scale", 1.0)? + n.float("mean", 0.0)?)
}

fn uniform<'e>(n: &Node<'e>) -> Match<Term<'e>> {
    require(n.dtype("dtype", DType::F32)?.is_float(), "its numbers are not floats")?;
    let (low, high) = (n.float("low", 0.0)?, n.float("high", 1.0)?);
    Ok(random(n, &tfl::RANDOM_UNIFORM)? * (high - low) + low)
}

/// In the shape of the node's input, or of its attribute. Without a seed, LiteRT chooses one each time that it loads.
fn random<'e>(n: &Node<'e>, distribution: &'static OpDef) -> Match<Term<'e>> {
    let dims = n.ints("shape")?.map_or_else(|| n.walk.shapes.dims(n.x()?), |shape| Ok(sizes(&shape)))?;
    check_rank(dims.len())?;
    let seed = n.attr("seed").and_then(Attr::as_float);
    let seeds =
        attrs!["seed" => seed.map_or(0, |seed| seed.to_bits() as i64), "seed2" => i64::from(seed.is_some())];
    let ty = Type::tensor(DType::F32, &Vec::from_iter(dims.iter().map(|size| size.declared().max(DYNAMIC))));
    n.e.build_as(distribution, &[n.e.vector(&dims)?], seeds, ty)
}
