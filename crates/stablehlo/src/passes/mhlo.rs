//! Between MHLO and StableHLO, which differ in their names and in how they spell lists.

use litesmith_ir::def::AttrKind;
use litesmith_ir::{Attr, Module, Op, OpDef, Pass, Result};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::attrs::{Family, Kind};
use crate::ops::{self, chlo};

pub static FROM_MHLO: Pass = Pass::new("Turn MHLO into StableHLO", |module, _, _| {
    translate(module, Family::Stablehlo, &FxHashSet::default());
    Ok(())
});

pub static TO_MHLO: Pass = Pass::new("Turn StableHLO into MHLO", |module, _, _| {
    translate(module, Family::Mhlo, &FxHashSet::default());
    Ok(())
});

/// Runs `pass` with MHLO ops turned into StableHLO, and then turns back what it left or made.
pub fn as_stablehlo(module: &mut Module, pass: impl FnOnce(&mut Module) -> Result<()>) -> Result<()> {
    let (twins, others): (FxHashSet<Op>, FxHashSet<Op>) =
        module.all_ops().into_iter().partition(|&op| Family::of(module.def(op)) == Some(Family::Mhlo));
    if twins.is_empty() {
        return pass(module);
    }
    translate(module, Family::Stablehlo, &others);
    pass(module)?;
    translate(module, Family::Mhlo, &others);
    Ok(())
}

fn translate(module: &mut Module, family: Family, skipped: &FxHashSet<Op>) {
    let pairs = ops::STABLEHLO.ops().chain([&chlo::ERF]).zip(ops::MHLO.ops());
    let twins: FxHashMap<&str, &'static OpDef> = pairs
        .map(|(own, mhlo)| if family == Family::Mhlo { (own.name, mhlo) } else { (mhlo.name, own) })
        .collect();
    for op in module.all_ops().into_iter().filter(|op| !skipped.contains(op)) {
        let Some(&twin) = twins.get(module.def(op).name) else { continue };
        module.set_def(op, twin);
        for spec in twin.attrs {
            let is_list = spec.kind == AttrKind::Ints && spec.name != "padding";
            if let Some(value) = module.attrs(op).get(spec.name).map(|value| respell(value, is_list, family))
            {
                module.set_attr(op, spec.name, value);
            }
        }
    }
}

fn respell(value: &Attr, is_list: bool, family: Family) -> Attr {
    match (value, family) {
        (Attr::Elements(list), Family::Stablehlo) if is_list => {
            list.tensor.reshaped(&[list.tensor.len()]).map_or(value.clone(), Attr::dense_array)
        }
        (Attr::DenseArray(list), Family::Mhlo) => list.tensor.clone().into(),
        (Attr::Array(items), _) => Attr::array(items.iter().map(|item| respell(item, false, family))),
        (Attr::Dialect(name, fields), _) if let Some(kind) = Kind::named(name) => kind.make(
            family,
            fields.iter().map(|(name, field)| (name.to_owned(), respell(field, false, family))).collect(),
        ),
        _ => value.clone(),
    }
}
