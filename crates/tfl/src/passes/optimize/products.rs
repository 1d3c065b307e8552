//! The transposes and reshapes round matrix products.

use crate::passes::kernel_faults::MAX_DELEGATED_AXES;
use crate::passes::support::*;
use litesmith_ir::rewrite::Naming;

pub static TRANSPOSES: &[Rewrite] =
    rewrites![fold_transpose_into_product: [BATCH_MATMUL], swap_product_operands: [TRANSPOSE]];
pub static OTHERS: &[Rewrite] = rewrites![
    move_weights_right: [BATCH_MATMUL, FULLY_CONNECTED],
    absorb_reshapes_round_product: [RESHAPE],
    swap_operands_before_reshape: [TRANSPOSE],
    drop_flattening_before_fully_connected: [FULLY_CONNECTED],
    outer_product_as_mul: [FULLY_CONNECTED],
    scale_factor_of_product: [MUL],
];

const ADJOINTS: [&str; 2] = ["adj_x", "adj_y"];

/// A `batch_matmul` whose operands have known ranks.
pub struct Product {
    pub operands: [Value; 2],
    pub transposed: [bool; 2],
}

impl Product {
    pub fn of(ir: &Rewriter, op: Op) -> Match<Self> {
        let operands: [Value; 2] = ir.inputs(op)?;
        expect(ir.shape(operands[0])?.len() >= 2 && ir.shape(operands[1])?.len() >= 2)?;
        Ok(Self { operands, transposed: [ir.op(op).bool(ADJOINTS[0])?, ir.op(op).bool(ADJOINTS[1])?] })
    }

    /// The operands and attributes of the product that gives the transposed result.
    fn swapped(ir: &Rewriter, op: Op) -> Match<([Value; 2], Attrs)> {
        let Self { operands: [left, right], transposed } = Self::of(ir, op)?;
        require(!ir.op(op).is_quantized(), "the product is quantized")?;
        Ok((
            [right, left],
            ir.attrs(op).clone().with(ADJOINTS[0], !transposed[1]).with(ADJOINTS[1], !transposed[0]),
        ))
    }
}

/// The value whose matrices `value` holds transposed, even if a reshape follows the transpose.
fn untransposed(ir: &mut Rewriter, value: Value) -> Match<Value> {
    let shape = ir.shape(value)?;
    let swap = swapping_last_two(shape.len());
    if let Ok((source, order)) = transposed_from(ir, value) {
        return expect(order == swap && !has_many_scales(ir.ty(source))).map(|()| source);
    }
    let [moved] = operands_of(ir, value, &RESHAPE)?;
    let (source, order) = transposed_from(ir, moved)?;
    require(order.starts_with(&swap[..swap.len() - 2]), "the transpose moves an axis of the batch")?;
    let wanted: Vec<_> = swap.iter().copied().filter(|&axis| shape[axis] != 1).collect();
    expect(order_in_source(ir.shape(source)?, &order, shape) == Some(wanted))?;
    reshape(ir, source, &permuted(shape, &swap))
}

/// batch_matmul(x, transpose(y))  =>  batch_matmul(x, y) with adj_y
fn fold_transpose_into_product(ir: &mut Rewriter, op: Op) -> Match {
    let Product { operands, transposed } = Product::of(ir, op)?;
    let (side, source) =
        (0..2).find_map(|side| Some((side, untransposed(ir, operands[side]).ok()?))).or_skip()?;
    ir.set_operand(op, side, source);
    ir.set_attr(op, ADJOINTS[side], !transposed[side]);
    Ok(())
}

/// transpose(batch_matmul(x, y))  =>  batch_matmul(yᵀ, xᵀ)
fn swap_product_operands(ir: &mut Rewriter, op: Op) -> Match {
    let (input, order) = transposition(ir, op)?;
    let product = ir.producer(input, &BATCH_MATMUL)?;
    expect(order.len() >= 2 && order == swapping_last_two(order.len()))?;
    let (operands, attrs) = Product::swapped(ir, product)?;
    require(!is_weights(ir, operands[0]), "the weights would be on the left")?;
    used_once(ir, input)?;
    let is_folded_later = ir.only_user(ir.result(op)).is_some_and(|user| ir.is(user, &BATCH_MATMUL));
    require(!is_folded_later, "the next product takes the transpose")?;
    ir.naming = Naming::After(product);
    ir.replace_with(op, &BATCH_MATMUL, &operands, attrs)
}

/// transpose(reshape(batch_matmul(x, y)))  =>  reshape(batch_matmul(yᵀ, xᵀ)), where the transpose only
/// moves the axes of the rows behind those of the columns
fn swap_operands_before_reshape(ir: &mut Rewriter, op: Op) -> Match {
    let (split, order) = transposition(ir, op)?;
    let [matrices] = consumed(ir, split, &RESHAPE)?;
    let product = ir.producer(matrices, &BATCH_MATMUL)?;
    let (shape, target) = (ir.shape(matrices)?, permuted(ir.shape(split)?, &order));
    expect(shape.len() >= 2)?;
    let swap = swapping_last_two(shape.len());
    let back = order_in_source(&target, &inverse(&order), shape).or_skip()?;
    expect(back.into_iter().eq(swap.iter().copied().filter(|&axis| shape[axis] != 1)))?;
    let (operands, attrs) = Product::swapped(ir, product)?;
    require(!is_weights(ir, operands[0]), "the weights would be on the left")?;
    used_once(ir, matrices)?;
    ir.naming = Naming::After(product);
    let swapped = ir.build(&BATCH_MATMUL, &operands, attrs)?;
    replace_reshaped(ir, op, swapped)
}

/// w · x  =>  (xᵀ · wᵀ)ᵀ, as only weights on the right are packed and quantized
fn move_weights_right(ir: &mut Rewriter, op: Op) -> Match {
    let [left, right] = ir.inputs(op)?;
    expect(is_weights(ir, left) && !is_weights(ir, right) && ir.shape(left)?.len() == 2)?;
    let swapped = if ir.is(op, &BATCH_MATMUL) {
        let (operands, attrs) = Product::swapped(ir, op)?;
        ir.build(&BATCH_MATMUL, &operands, attrs)?
    } else {
        let (bias, attrs) = (ir.operand(op, 2), ir.attrs(op).clone());
        require(ir.ty(bias).is_none() && is_bare(ir, op), "the layer has a bias or an activation")?;
        expect(ir.shape(left)?.last() == ir.shape(right)?.last())?;
        ir.build(&FULLY_CONNECTED, &[right, left, bias], attrs)?
    };
    let rank = ir.shape(swapped)?.len();
    let restored = transpose(ir, swapped, &swapping_last_two(rank))?;
    ir.replace(op, restored)
}

/// reshape(fully_connected(reshape(x)))  =>  fully_connected(x), with at most the first reshape
fn absorb_reshapes_round_product(ir: &mut Rewriter, op: Op) -> Match {
    let (rows, target) = (ir.operand(op, 0), ir.shape(ir.result(op))?);
    let product = ir.producer(rows, &FULLY_CONNECTED).or_else(|_| ir.producer(rows, &BATCH_MATMUL))?;
    let (mut operands, is_dense) = (ir.operands(product).to_vec(), ir.is(product, &FULLY_CONNECTED));
    let (input, weights) = (ir.shape(operands[0])?, ir.shape(operands[1])?);
    let (&outputs, leading) = target.split_last().or_skip()?;
    require(
        outputs != DYNAMIC && ir.shape(rows)?.last() == Some(&outputs),
        "the reshape changes the last axis",
    )?;
    used_once(ir, rows)?;
    require(target.len() <= MAX_DELEGATED_AXES, "XNNPACK fails on a product with so many axes")?;
    if !is_dense {
        let is_one_matrix =
            count(&weights[..weights.len().saturating_sub(2)]) == 1 && weights.len().max(2) <= target.len();
        require(
            is_one_matrix && !Product::of(ir, product)?.transposed[0],
            "the rows meet different matrices",
        )?;
    }
    let shape = [leading, &[*if is_dense { weights } else { input }.last().or_skip()?]].concat();
    let source = ir.producer(operands[0], &RESHAPE).map(|reshape| ir.operand(reshape, 0));
    let is_free = source.as_ref().map_or(input == shape, |&source| {
        ir.has_one_use(operands[0]) || ir.ty(source).shape() == Some(&shape)
    });
    require(is_free, "the input would need a reshape of its own")?;
    operands[0] = reshape_source(ir, operands[0], &shape)?;
    let wide = rebuild(ir, product, &operands, target)?;
    if let Ok(dense) = ir.producer(wide, &FULLY_CONNECTED) {
        ir.set_attr(dense, "keep_num_dims", true);
    }
    ir.replace(op, wide)
}

/// The kernel flattens its input by itself.
fn drop_flattening_before_fully_connected(ir: &mut Rewriter, op: Op) -> Match {
    let [input, filter] = ir.inputs(op)?;
    let source = ir.operand(ir.producer(input, &RESHAPE)?, 0);
    let width = ir.shape(filter)?.last().filter(|&&width| width != DYNAMIC).or_skip()?;
    require(ir.shape(source)?.last() == Some(width), "the reshape changes the last axis")?;
    require(
        !ir.view::<FullyConnectedOp>(op)?.keep_num_dims || ir.shape(input)?.len() == 2,
        "the result keeps the reshape's axes",
    )?;
    expect(ir.ty(source).element() == ir.ty(input).element())?;
    ir.set_operand(op, 0, source);
    ir.set_attr(op, "keep_num_dims", false);
    Ok(())
}

/// With one input there is nothing to sum.
fn outer_product_as_mul(ir: &mut Rewriter, op: Op) -> Match {
    const MAX_FAST_AXES: usize = 4;
    let [input, filter, bias] = ir.inputs(op)?;
    let (&[outputs, 1], shape) = (ir.shape(filter)?, ir.shape(input)?) else {
        return Err(Miss::OTHER_PATTERN);
    };
    expect(
        shape.last() == Some(&1)
            && shape.len() == ir.shape(ir.result(op))?.len()
            && shape.len() <= MAX_FAST_AXES,
    )?;
    ir.tensor(filter)?;
    let is_shifted_next = ir.users(ir.result(op)).any(|user| ir.is(user, &ADD));
    require(ir.ty(bias).is_none() && !is_shifted_next, "the layer also adds a bias")?;
    let (factors, attrs) = (reshape(ir, filter, &[outputs])?, same_activation(ir, op));
    ir.replace_with(op, &MUL, &[input, factors], attrs)
}

/// batch_matmul(dense(x), y) * c  =>  batch_matmul(dense(x) * c, y), so that attention's scale goes into the weights
fn scale_factor_of_product(ir: &mut Rewriter, op: Op) -> Match {
    const MAX_MOVES: usize = 4;
    expect(is_bare(ir, op) && !crate::is_as_in_version_1(ir))?;
    let (scores, _) = with_number(ir, op)?;
    let (_, scale) = with_constant(ir, op)?;
    let factors: [Value; 2] = consumed(ir, scores, &BATCH_MATMUL)?;
    let before_move = |&value: &Value| {
        let moved = consumed::<1>(ir, value, &RESHAPE).or_else(|_| consumed(ir, value, &TRANSPOSE));
        moved.ok().map(|[source]| source)
    };
    let mut sources = factors
        .into_iter()
        .flat_map(|factor| std::iter::successors(Some(factor), before_move).take(MAX_MOVES + 1));
    let takes_scale = |&value: &Value| {
        Linear::open_at(ir, value)
            .is_ok_and(|layer| layer.own_filter(ir).is_ok() && layer.constant_bias(ir).is_ok())
    };
    let projected = sources.find(takes_scale).or_miss("neither factor comes from a layer of its own")?;
    let scale = ir.tensor(scale)?.uniform_element().or_skip()?;
    require(scale.uniform_value().is_some_and(f64::is_normal), "the factor is zero or not finite")?;

    let used = ir.uses(projected).next().or_skip()?;
    ir.place = Place::Before(used.op);
    let scale = ir.make_constant(scale);
    let scaled = ir.build(&MUL, &[projected, scale], attrs![])?;
    ir.replace(op, scores)?;
    ir.set_operand(used.op, used.index(), scaled);
    Ok(())
}
