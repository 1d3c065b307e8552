//! Keras's augmentation layers, which its `export` leaves switched on. A model with one would answer at random.

use litesmith_ir::{Dataflow, Error, Module, Op, Pass, Signature, Value, error};
use litesmith_tf::ops as tf;
use litesmith_tf::saved_model::KERAS_EXPORT;

pub static REFUSE_AUGMENTATION: Pass =
    Pass::new("Refuse a signature that augments its input at random, and trains nothing", |module, _, _| {
        if !module.all_ops().into_iter().any(|op| may_draw(module, op)) {
            return Ok(());
        }
        let (flow, mut layers) = (Dataflow::new(module), Vec::new());
        for signature in Signature::all(module).iter().filter(|signature| !trains(module, signature.function))
        {
            for layer in active_layers(module, &flow, signature.function) {
                if !layers.contains(&layer) {
                    layers.push(layer);
                }
            }
        }
        if layers.is_empty() { Ok(()) } else { Err(refusal(&layers)) }
    });

/// The names that Keras gives such layers, less the number that it may add.
const DEFAULT_NAMES: &str = "aug_mix cut_mix mix_up rand_augment random_brightness random_color_degeneration \
    random_color_jitter random_contrast random_crop random_elastic_transform random_erasing random_flip \
    random_gaussian_blur random_grayscale random_height random_hue random_invert random_perspective \
    random_posterization random_rotation random_saturation random_sharpness random_shear random_translation \
    random_width random_zoom solarization";
/// A batch of images has at least this many axes.
const IMAGE_RANK: usize = 4;

fn refusal(layers: &[String]) -> Error {
    let names: Vec<String> = layers.iter().map(|layer| format!("`{}`", layer.escape_debug())).collect();
    let subject = match &names[..] {
        [name] => format!("the augmentation layer {name} is"),
        _ => format!("the augmentation layers {} are", names.join(", ")),
    };
    error!("{subject} switched on, so the model would change each input at random")
        .note("Keras's `export` calls the model without `training=False`, and such layers then act as in training")
        .help(
            "export it with `archive = keras.export.ExportArchive()`, `archive.track(model)`, \
             `archive.add_endpoint(\"serve\", lambda x: model(x, training=False), [tf.TensorSpec(model.input_shape)])` \
             and `archive.write_out(folder)`",
        )
}

/// A builtin generator, or a round of Philox, which is all that is left of a seeded one by now.
fn may_draw(module: &Module, op: Op) -> bool {
    [&tf::RANDOM_UNIFORM, &tf::RANDOM_STANDARD_NORMAL, &tf::BITWISE_XOR].contains(&module.def(op))
}

/// Whether the function writes weights.
fn trains(module: &Module, function: Op) -> bool {
    let is_float = |value| module.ty(value).dtype().is_some_and(|dtype| dtype.is_float());
    module
        .walk(function)
        .into_iter()
        .any(|op| module.is(op, &tf::ASSIGN_VARIABLE_OP) && is_float(module.operand(op, 1)))
}

/// Whether the value is made by one of `defs`.
fn is_result_of(module: &Module, value: Value, defs: &[&litesmith_ir::OpDef]) -> bool {
    module.defining_op(value).is_some_and(|op| defs.contains(&module.def(op)))
}

fn active_layers(module: &Module, flow: &Dataflow, function: Op) -> Vec<String> {
    let ops = module.walk(function);
    let is_data = |value| !is_result_of(module, value, &[&tf::SHAPE, &tf::SHAPE_N, &tf::SIZE]);
    let states = ops.iter().filter(|&&op| module.is(op, &tf::READ_VARIABLE_OP)).map(|&op| module.result(op));
    let changing = flow.downstream(states, is_data);
    let is_random = |&op: &Op| {
        may_draw(module, op) && (!module.is(op, &tf::BITWISE_XOR) || changing.contains(&module.result(op)))
    };
    let draws: Vec<Op> = ops.iter().copied().filter(is_random).collect();
    let layer_of = |op: Op| module.location(op).layer();
    let mut layers: Vec<String> = draws.iter().filter_map(|&op| with_default_name(&layer_of(op)?)).collect();
    if module.attrs(module.root()).get(KERAS_EXPORT).is_none() {
        return layers;
    }

    // The file does not hold a layer's class. Under a name of the user's, it shows by what it does: random numbers
    // meet an input image before any weights have.
    let weighted = [&tf::CONV_2D, &tf::CONV_3D, &tf::DEPTHWISE_CONV_2D_NATIVE, &tf::MAT_MUL, &tf::EINSUM];
    let is_early = |value| is_data(value) && !is_result_of(module, value, &weighted);
    let inputs = module.body(function).map_or(&[][..], |body| module.arguments(body));
    let images = flow.downstream(
        inputs.iter().copied().filter(|&input| module.ty(input).rank() >= Some(IMAGE_RANK)),
        is_early,
    );
    let mut last_draws: Vec<(String, Op)> =
        draws.iter().rev().filter_map(|&op| Some((layer_of(op)?, op))).collect();
    last_draws.dedup_by(|a, b| a.0 == b.0);
    for (name, draw) in last_draws.into_iter().rev().filter(|(name, _)| with_default_name(name).is_none()) {
        let random = flow.downstream([module.result(draw)], |_| true);
        let mixes = |&&op: &&Op| {
            module.results(op).iter().any(|result| random.contains(result) && images.contains(result))
        };
        let meeting = ops.iter().find(mixes).and_then(|&op| layer_of(op));
        layers.extend(
            meeting.and_then(|meeting| shared_scope(&name, &meeting)).filter(|_| !name.contains("dropout")),
        );
    }
    layers
}

/// The outermost part of an op's name that is an augmentation layer's.
fn with_default_name(op_name: &str) -> Option<String> {
    let is_default = |scope: &&str| {
        let stem = scope.trim_end_matches(|letter: char| letter.is_ascii_digit() || letter == '_');
        DEFAULT_NAMES.split_whitespace().any(|name| name == stem)
    };
    op_name.split('/').find(is_default).map(str::to_owned)
}

/// The innermost layer that holds both ops. The outermost scope is the model's own.
fn shared_scope(first: &str, second: &str) -> Option<String> {
    let shared = first.split('/').zip(second.split('/')).take_while(|(a, b)| a == b);
    shared.skip(1).last().map(|(scope, _)| scope.to_owned())
}
