//! TensorFlow ops as custom ops, and wrapped in `tfl.custom_tf`, where other passes leave them alone.

use litesmith_ir::def::traits::UNREGISTERED;
use litesmith_ir::{Config, Diagnostic, Module, Op, Pass, Place, Result, Session, attrs};
use litesmith_tfl::flexbuffer_options;
use litesmith_tfl::ops::{CUSTOM, CUSTOM_TF, YIELD, custom_options};

pub static KEEP_AS_CUSTOM_OPS: Pass =
    Pass::new("Make each TensorFlow op that is left a custom op, with its attributes as options", keep);

fn keep(module: &mut Module, _: &Config, session: &mut Session) -> Result<()> {
    let mut codes = std::collections::BTreeSet::new();
    for op in module.all_ops() {
        let Some(code) = module.def(op).name.strip_prefix("tf.").filter(|_| module.regions(op).is_empty())
        else {
            continue;
        };
        let own = module.attrs(op).iter().filter(|(name, _)| !name.starts_with('_') && *name != "device");
        let options = flexbuffer_options(own).map_err(|error| module.op(op).blame(error))?;
        *module.attrs_mut(op) = attrs!["custom_code" => code, "custom_option" => custom_options(&options)];
        module.set_def(op, &CUSTOM);
        codes.insert(code);
    }
    let warning = |code| {
        Diagnostic::warning(format!(
            "the model runs only where a kernel for the custom op `{code}` is registered"
        ))
    };
    session.remarks.extend(codes.into_iter().map(warning));
    Ok(())
}

pub static RAISE_CUSTOM_OPS: Pass<RaiseCustomOps> =
    Pass::new("Wrap the TensorFlow ops that litesmith does not know in tfl.custom_tf", run);

#[derive(Clone, Default)]
pub struct RaiseCustomOps {
    /// The names of ops to wrap although they are known.
    pub known_ops: Vec<String>,
}

fn run(module: &mut Module, config: &Config<RaiseCustomOps>, _: &mut Session) -> Result<()> {
    let targets = &config.known_ops;
    for op in module.all_ops() {
        let def = module.def(op);
        let is_target =
            def.dialect() == "tf" && def.has(UNREGISTERED) || targets.iter().any(|name| name == def.name);
        if is_target
            && module.regions(op).is_empty()
            && !module.parent(op).is_some_and(|parent| module.is(parent, &CUSTOM_TF))
        {
            wrap(module, op);
        }
    }
    Ok(())
}

fn wrap(module: &mut Module, op: Op) {
    let (operands, results, location) =
        (module.operands(op).to_vec(), module.results(op).to_vec(), module.location(op).clone());
    let wrapper = module.create(
        &CUSTOM_TF,
        &operands,
        &module.types(&results),
        module.attrs(op).clone(),
        location.clone(),
    );
    module.insert(wrapper, Place::Before(op));
    for (&inner, outer) in results.iter().zip(module.results(wrapper).to_vec()) {
        module.replace_uses(inner, outer);
    }
    let body = module.add_body(wrapper, &module.types(&operands));
    let (arguments, end) =
        (module.arguments(body).to_vec(), module.create(&YIELD, &results, &[], attrs![], location));
    module.set_operands(op, &arguments);
    [op, end].into_iter().for_each(|op| module.insert(op, Place::End(body)));
}
