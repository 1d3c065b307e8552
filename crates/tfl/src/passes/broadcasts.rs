//! Leaving broadcasts to the ops that can do them without a copy.

use litesmith_ir::Pass;
use litesmith_ir::rewrite::Driver;

use super::canonical::IDENTITIES;
use super::support::*;

pub static OPTIMIZE_BROADCAST_LIKE: Pass<OptimizeBroadcasts> = Pass {
    rewrites: &[IDENTITIES, DROPPING, SHRINKING, UNSAFE],
    ..Pass::new("Drop broadcasts that element-wise ops do by themselves", |module, config, session| {
        let lists = config.rewrites;
        let is_unsafe = config.trusts_dynamic_sizes;
        Driver::new(&lists[..lists.len() - usize::from(!is_unsafe)]).run(module, session)
    })
};

#[derive(Clone, Default)]
pub struct OptimizeBroadcasts {
    /// Assumes that a broadcast to a dynamic size is to the other operand's size.
    pub trusts_dynamic_sizes: bool,
}

pub static DROPPING: &[Rewrite] = rewrites![drop_broadcast: [], drop_batch_broadcast: [BATCH_MATMUL]];
static SHRINKING: &[Rewrite] = rewrites![
    shrink_uniform_constant: [],
    sink_broadcast: [],
    reduce_before_broadcast: [SUM, MEAN, REDUCE_MAX, REDUCE_MIN, REDUCE_PROD, REDUCE_ANY, REDUCE_ALL],
];
static UNSAFE: &[Rewrite] = rewrites![drop_dynamic_broadcast_on_trust: []];

/// The kind of op that does the work of `op` and broadcasts its operands.
pub(super) fn broadcasting_form(ir: &Rewriter, op: Op) -> Match<&'static OpDef> {
    let def = ir.def(op);
    if *def == SELECT {
        return expect(ir.shape(ir.operand(op, 0))?.len() == ir.shape(ir.result(op))?.len())
            .map(|()| &SELECT_V2);
    }
    let broadcasts = ir.operands(op).len() > 1 && ![&PRELU, &ATAN2, &ADD_N].contains(&def);
    expect(def.dialect() == "tfl" && def.has(traits::ELEMENTWISE) && broadcasts).map(|()| def)
}

/// What `value` only repeats.
pub(super) fn repeated(ir: &Rewriter, value: Value) -> Match<Value> {
    let op = ir.defining_op(value).or_skip()?;
    let source = match ir.def(op) {
        def if *def == BROADCAST_TO => ir.operand(op, 0),
        def if *def == FILL => ir.view::<FillOp>(op)?.value,
        def if *def == TILE => {
            let TileOp { input, multiples } = ir.view(op)?;
            let (from, times) = (ir.shape(input)?, ir.ints(multiples)?);
            require(
                from.len() == times.len()
                    && from.iter().zip(times).all(|(&size, times)| size == 1 || times == 1),
                "the tile repeats more than single elements",
            )?;
            ir.operand(op, 0)
        }
        _ => return Err(Miss::OTHER_PATTERN),
    };
    expect(ir.ty(source).element() == ir.ty(value).element()).map(|()| source)
}

/// Gives `op` the smaller operand, if the others still make the result as large as it was.
fn narrow_operand(ir: &mut Rewriter, op: Op, index: usize, smaller: Value) -> Match {
    let (def, mut operands) = (broadcasting_form(ir, op)?, ir.operands(op).to_vec());
    let wide = ir.shape(std::mem::replace(&mut operands[index], smaller))?;
    let shapes = operands.iter().map(|&operand| ir.shape(operand)).collect::<Match<Vec<_>>>()?;
    let size_from_end = |shape: &[i64], back: usize| shape.iter().rev().nth(back).copied();
    let is_supplied = |back| {
        let size = size_from_end(wide, back);
        let supplies = |shape: &&[i64]| {
            size_from_end(shape, back).is_some_and(|own| Some(own) == size || size == Some(1))
        };
        size != Some(DYNAMIC) && shapes.iter().any(supplies)
    };
    require((0..wide.len()).all(is_supplied), "the broadcast decides the result's shape")?;
    change_operands(ir, op, def, &operands)
}

/// Tries `rewrite` on each operand's position, until it fires.
pub(super) fn on_some_operand(
    ir: &mut Rewriter,
    op: Op,
    rewrite: impl Fn(&mut Rewriter, usize) -> Match,
) -> Match {
    let mut reason = None;
    for index in 0..ir.operands(op).len() {
        match rewrite(ir, index) {
            Ok(()) => return Ok(()),
            Err(miss) => reason = reason.or(miss.0),
        }
    }
    Err(Miss(reason))
}

/// add(broadcast_to(x), y)  =>  add(x, y)
fn drop_broadcast(ir: &mut Rewriter, op: Op) -> Match {
    broadcasting_form(ir, op)?;
    on_some_operand(ir, op, |ir, index| narrow_operand(ir, op, index, repeated(ir, ir.operand(op, index))?))
}

fn drop_dynamic_broadcast_on_trust(ir: &mut Rewriter, op: Op) -> Match {
    let def = broadcasting_form(ir, op)?;
    on_some_operand(ir, op, |ir, index| {
        let mut operands = ir.operands(op).to_vec();
        let wide = operands[index];
        operands[index] = repeated(ir, wide)?;
        expect(operands.iter().any(|&other| ir.ty(other).shape() == ir.ty(wide).shape()))?;
        change_operands(ir, op, def, &operands)
    })
}

/// add(x, [2, 2, 2])  =>  add(x, 2)
fn shrink_uniform_constant(ir: &mut Rewriter, op: Op) -> Match {
    broadcasting_form(ir, op)?;
    on_some_operand(ir, op, |ir, index| {
        let constant = ir.operand(op, index);
        uniform(ir, constant)?;
        let tensor = ir.tensor(constant)?;
        expect(tensor.rank() > 0 && ir.ty(constant).dtype().is_some())?;
        ir.constant_op = &PSEUDO_CONST;
        let scalar = ir.make_constant(tensor.uniform_element().or_skip()?);
        narrow_operand(ir, op, index, scalar)
    })
}

/// batch_matmul(x, broadcast_to(w))  =>  batch_matmul(x, w)
fn drop_batch_broadcast(ir: &mut Rewriter, op: Op) -> Match {
    on_some_operand(ir, op, |ir, index| {
        let (wide, other) = (ir.operand(op, index), ir.shape(ir.operand(op, 1 - index))?);
        let source = repeated(ir, wide)?;
        let parts = |shape: &'static [i64]| shape.split_last_chunk::<2>().or_skip();
        let ((batch, matrix), source_matrix) = (parts(ir.shape(wide)?)?, parts(ir.shape(source)?)?.1);
        require(matrix == source_matrix && is_static(matrix), "the matrices themselves are broadcast")?;
        require(fits_into(batch, parts(other)?.0), "the broadcast decides the result's shape")?;
        ir.set_operand(op, index, source);
        Ok(())
    })
}

/// exp(broadcast_to(x))  =>  broadcast_to(exp(x))
fn sink_broadcast(ir: &mut Rewriter, op: Op) -> Match {
    let def = ir.def(op);
    expect(
        (def.dialect() == "tfl" && def.has(traits::ELEMENTWISE)) || [&DEQUANTIZE, &ZEROS_LIKE].contains(&def),
    )?;
    let spread =
        ir.operands(op).iter().find_map(|&operand| ir.producer(operand, &BROADCAST_TO).ok()).or_skip()?;
    let (result, wide) = (ir.result(op), ir.result(spread));
    require(ir.users(wide).all(|user| user == op), "the broadcast is used elsewhere")?;
    require(
        !has_many_scales(ir.ty(wide)) && (ir.operands(op).len() == 1 || !ir.op(op).is_quantized()),
        "the op is quantized",
    )?;
    let operands: Vec<_> =
        ir.operands(op).iter().map(|&operand| repeated(ir, operand).unwrap_or(operand)).collect();
    let shapes = operands.iter().map(|&operand| ir.shape(operand)).collect::<Match<Vec<_>>>()?;
    let (small, target) = (broadcast(&shapes).or_skip()?, ir.shape(result)?);
    expect(count(&small) < count(target))?;
    let narrow = rebuild(ir, op, &operands, &small)?;
    let shape = if ir.shape(wide)? == target { ir.operand(spread, 1) } else { ir.make_i32s(target)? };
    ir.replace_with(op, &BROADCAST_TO, &[narrow, shape], attrs![])
}

/// sum(broadcast_to(x))  =>  broadcast_to(sum(x)), where no repeated axis is summed
fn reduce_before_broadcast(ir: &mut Rewriter, op: Op) -> Match {
    let [wide, axes] = ir.inputs(op)?;
    let [source] = consumed(ir, wide, &BROADCAST_TO)?;
    let (from, to, target) = (ir.shape(source)?, ir.shape(wide)?, ir.shape(ir.result(op))?);
    expect(from.len() == to.len() && is_static(to))?;
    require(
        named_axes(ir, axes, to.len())?.iter().all(|&axis| from[axis] == to[axis]),
        "a repeated axis is reduced",
    )?;
    let (def, attrs) = (ir.def(op), ir.attrs(op).clone());
    let (narrow, shape) = (ir.build(def, &[source, axes], attrs)?, ir.make_i32s(target)?);
    ir.replace_with(op, &BROADCAST_TO, &[narrow, shape], attrs![])
}
