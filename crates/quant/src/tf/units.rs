//! Noting the node and the function of each layer, so that it can be chosen by them once calls are inlined.

use litesmith_ir::{Location, LocationKind, Module, Op, Pass};

use super::spot::weights_operand;

const MARK: &str = "QuantizationUnit(";

pub static ADD_UNIT_LOCATIONS: Pass =
    Pass::new("Put the name of its function in the location of each layer", |module, _, _| {
        for op in module.all_ops() {
            let location = module.location(op);
            if weights_operand(module, op).is_none() || unit_in(location).is_some() {
                continue;
            }
            let function = module.function_of(op).and_then(|function| module.symbol_name(function));
            let Some((node, function)) = location.layer().zip(function) else { continue };
            let name = if node.contains('@') { node } else { format!("{node}@{function}") };
            let kind = module.def(op).name.trim_start_matches("tf.");
            let unit = Location::new(LocationKind::Name { name: name.into(), child: Location::name(kind) });
            module.set_location(op, unit.called_from(&Location::name(&format!("{MARK}{kind})"))));
        }
        Ok(())
    });

/// The location that the pass gave an op, inside those of the calls that were inlined since.
pub(super) fn unit_in(location: &Location) -> Option<&Location> {
    let LocationKind::CallSite { callee, caller } = location.kind()? else { return None };
    match caller.kind() {
        Some(LocationKind::Name { name, .. }) if name.starts_with(MARK) => Some(location),
        _ => unit_in(callee),
    }
}

/// The op's layer, and the function that it was in. Either may be empty.
pub fn node_and_function(module: &Module, op: Op) -> (String, String) {
    let layer = module.location(op).layer().unwrap_or_default();
    let parts = layer.rsplit_once('@').filter(|_| unit_in(module.location(op)).is_some());
    let (node, function) = parts.unwrap_or((&layer, ""));
    (node.into(), function.into())
}
