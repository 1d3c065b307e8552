//! Computing in float32 what a TPU computes in bfloat16.

use litesmith_ir::def::Effect;
use litesmith_ir::rewrite::{Driver, Match, Rewriter, expect};
use litesmith_ir::{Attr, Meaning, Op, Origin, Pass, Place, Type, Value, attrs, rewrites};
use litesmith_ops::Cast;
use litesmith_tensor::DType;
use litesmith_tf::ops::{BITCAST, CAST, CONST};

pub static WIDEN_BF16: Pass = Pass {
    rewrites: &[rewrites![skip_bf16: [CAST], compute_in_f32: []]],
    ..Pass::new(
        "Compute bfloat16 ops in float32, and keep the types of signatures and variables",
        |module, config, session| {
            Driver::new(config.rewrites).with_constants(&CONST).without_folding().run(module, session)
        },
    )
};

fn is_narrow(ty: Type) -> bool {
    ty.dtype() == Some(DType::BF16)
}

/// op(x: bf16)  =>  cast(op(cast(x): f32)): bf16
fn compute_in_f32(ir: &mut Rewriter, op: Op) -> Match {
    let def = ir.def(op);
    expect(def.dialect() == "tf" && def.meaning.is_some() && def.effect == Effect::Pure)?;
    expect(![&CAST, &BITCAST].contains(&def))?;
    let (operands, results) = (ir.operands(op).to_vec(), ir.results(op).to_vec());
    expect(operands.iter().chain(&results).any(|&value| is_narrow(ir.ty(value))))?;
    let wide: Vec<Value> = operands.into_iter().map(|operand| widen(ir, operand)).collect::<Match<_>>()?;
    ir.set_operands(op, &wide);
    let narrow_types = ir.attrs(op).iter().filter(|(_, attr)| attr.as_type().is_some_and(is_narrow));
    let renamed = narrow_types.map(|(name, _)| (name.to_owned(), Attr::Type(DType::F32.into()))).collect();
    ir.attrs_mut(op).extend(renamed);
    ir.place = Place::After(op);
    for (result, ty) in results.iter().copied().zip(ir.types(&results)).filter(|(_, ty)| is_narrow(*ty)) {
        ir.set_type(result, ty.with_element(DType::F32));
        let back = ir.add_op(&CAST, &[result], &[ty], attrs!["Truncate" => false]);
        let narrow = ir.result(back);
        ir.replace_uses_if(result, narrow, |_, used| used.op != back);
    }
    Ok(())
}

fn widen(ir: &mut Rewriter, value: Value) -> Match<Value> {
    let ty = ir.ty(value);
    if !is_narrow(ty) {
        return Ok(value);
    }
    ir.place = match ir.origin(value) {
        Origin::Result(producer, _) => Place::After(producer),
        Origin::Argument(block, _) => Place::Start(block),
    };
    if let Some(data) = ir.constant(value).cloned() {
        return Ok(ir.make_constant(Cast { to: DType::F32 }.eval(&[data])?.swap_remove(0)));
    }
    let cast = ir.add_op(&CAST, &[value], &[ty.with_element(DType::F32)], attrs!["Truncate" => false]);
    Ok(ir.result(cast))
}

/// cast(cast(x): bf16): f32  =>  cast(x): f32, or x
fn skip_bf16(ir: &mut Rewriter, op: Op) -> Match {
    let [narrow] = ir.inputs(op)?;
    let ty = ir.ty(ir.result(op));
    expect(is_narrow(ir.ty(narrow)) && !is_narrow(ty))?;
    let [source] = ir.inputs(ir.producer(narrow, &CAST)?)?;
    match ir.ty(source).element() == ty.element() {
        true => ir.replace(op, source),
        false => ir.replace_with(op, &CAST, &[source], attrs!["Truncate" => false]),
    }
}
