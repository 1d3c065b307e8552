//! One kernel for a convolution or a product, its bias and its activation, as TensorFlow has for CPUs.

use litesmith_ir::rewrite::{Driver, Match, Naming, Rewriter, expect, require};
use litesmith_ir::{Attr, Op, OpDef, Pass, attrs, rewrites};
use litesmith_tensor::{DType, Tensor};
use litesmith_tf::ops::{BIAS_ADD, CONV_2D, ELU, MAT_MUL, RELU, RELU6};

use crate::walk::device_or_default;

pub static FUSE_KERNELS: Pass = Pass {
    rewrites: &[rewrites![fuse_cpu_kernel: [BIAS_ADD]]],
    ..Pass::new(
        "Fuse each bias and activation into the convolution or the product before it",
        |module, config, session| {
            Driver::new(config.rewrites).run_once(module, session);
            Ok(())
        },
    )
};

/// relu(bias_add(conv(x, w), b))  =>  _FusedConv2D(x, w, b)
fn fuse_cpu_kernel(ir: &mut Rewriter, add: Op) -> Match {
    let [product, bias] = ir.inputs(add)?;
    let main = ir.producer(product, &CONV_2D).or_else(|_| ir.producer(product, &MAT_MUL))?;
    expect(ir.block_of(main) == ir.block_of(add))?;
    require(ir.has_one_use(product), "the product is used elsewhere")?;
    require(ir.dtype(product)? == DType::F32, "the fused kernels are for float32")?;
    let device = device_or_default(ir.op(main));
    let is_there = |op: Op| device_or_default(ir.op(op)) == device;
    require(device.contains("CPU") && is_there(add), "they are not on one CPU")?;
    let has_channels_last = |op: Op| ir.op(op).str("data_format").unwrap_or("NHWC") == "NHWC";
    require(has_channels_last(main) && has_channels_last(add), "the channels do not come last")?;
    let is_conv = ir.is(main, &CONV_2D);
    let channels = |index| ir.op(main).operand_type(index).shape().and_then(|shape| shape.get(3 - index));
    let is_grouped =
        channels(0).zip(channels(1)).is_some_and(|(&given, &taken)| given != taken && given.min(taken) > 0);
    require(!is_conv || !is_grouped, "the convolution has groups")?;

    let is_activation = |&op: &Op| {
        [&RELU, &RELU6, &ELU].contains(&ir.def(op)) && is_there(op) && ir.block_of(op) == ir.block_of(add)
    };
    let activation = ir.only_user(ir.result(add)).filter(is_activation);
    let steps = [add].into_iter().chain(activation).map(|op| ir.def(op).name.trim_start_matches("tf."));
    let mut attrs = ir.attrs(main).clone();
    attrs.retain(|name, _| !name.starts_with("grad_"));
    attrs.extend(attrs!["fused_ops" => Attr::array(steps), "num_args" => 1i64]);
    if is_conv {
        attrs.set("operandSegmentSizes", Attr::dense_array(Tensor::vector(vec![1, 1, 1, 0])));
    }
    let (last, operands) = (activation.unwrap_or(add), [ir.operands(main), &[bias]].concat());
    ir.naming = Naming::After(last);
    ir.replace_with(
        last,
        OpDef::unregistered(if is_conv { "tf._FusedConv2D" } else { "tf._FusedMatMul" }),
        &operands,
        attrs,
    )?;
    activation.map(|_| add).into_iter().chain([main]).for_each(|op| ir.erase(op));
    Ok(())
}
