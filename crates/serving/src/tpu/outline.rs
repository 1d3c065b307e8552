//! A function of its own for each cluster, with the constants that it uses.

use litesmith_ir::{Attr, Module, Op, Pass, Place};
use litesmith_tf::dialects::device::{CLUSTER, CLUSTER_FUNC};
use litesmith_tf::ops::CONST;

use crate::walk::{all_of, body_of, contents, is_within, source_of};

pub static SINK_CONSTANTS: Pass = Pass::new(
    "Copy constants into the clusters that use them, as the compiler needs to see shapes and axes",
    |module, _, _| {
        all_of(module, &CLUSTER).into_iter().for_each(|cluster| sink_constants(module, cluster));
        Ok(())
    },
);

pub static OUTLINE_CLUSTERS: Pass =
    Pass::new("Move the ops of each cluster into a function", |module, _, _| {
        all_of(module, &CLUSTER).into_iter().rev().for_each(|cluster| outline(module, cluster));
        Ok(())
    });

fn sink_constants(module: &mut Module, cluster: Op) {
    for value in module.captures(cluster).into_iter().rev() {
        let source = module.defining_op(source_of(module, value));
        let Some(constant) = source.filter(|&op| module.is(op, &CONST)) else { continue };
        let copy = module.clone_op(constant, Place::Start(body_of(module, cluster)), &mut Default::default());
        module.attrs_mut(copy).remove("device");
        module
            .replace_uses_if(value, module.result(copy), |module, used| is_within(module, used.op, cluster));
        if module.is_dead(constant) {
            module.erase(constant);
        }
    }
}

fn outline(module: &mut Module, cluster: Op) {
    let (operands, name, old) =
        (module.captures(cluster), module.unused_symbol("_func"), body_of(module, cluster));
    let (function, body) = module.add_function(&name, &module.types(&operands));
    module.set_private(function);
    for (&outer, argument) in operands.iter().zip(module.arguments(body).to_vec()) {
        module.replace_uses_if(outer, argument, |module, used| is_within(module, used.op, cluster));
    }
    contents(module, old).into_iter().for_each(|op| module.insert(op, Place::End(body)));
    let returned = module.yielded(old).to_vec();
    module.finish_function(function, &returned);

    let (attrs, types) = (
        module.attrs(cluster).clone().with("func", Attr::symbol(&name)),
        module.types(module.results(cluster)),
    );
    let call = module.create(&CLUSTER_FUNC, &operands, &types, attrs, module.location(cluster).clone());
    module.insert(call, Place::Before(cluster));
    let results = module.results(call).to_vec();
    module.replace_op(cluster, &results);
}
