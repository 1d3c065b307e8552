//! The manual's references of ops and passes, which a test writes from the registry.

use litesmith_ir::OpDef;
use litesmith_ir::def::{QuantRule, traits};
use litesmith_tf::ops::Registered;
use litesmith_tfl::builtin::Builtin;

use crate::names::{NamedPass, PASSES};
use crate::registry::REGISTRY;

const ORIGIN: &str = "<!-- Written by `BLESS=1 cargo test -p litesmith --lib reference`. -->";

fn ops_of(dialects: &[&str]) -> Vec<&'static OpDef> {
    let mut ops: Vec<_> =
        dialects.iter().filter_map(|name| REGISTRY.dialect(name)).flat_map(|dialect| dialect.ops()).collect();
    ops.sort_by_key(|def| def.name);
    ops
}

fn listed(ops: &[&OpDef], is_listed: impl Fn(&OpDef) -> bool) -> String {
    let names = ops.iter().filter(|def| is_listed(def)).map(|def| format!("`{}`", def.name));
    names.collect::<Vec<_>>().join(", ")
}

fn is_rewritten_in_lowering(def: &OpDef) -> bool {
    let lowering = litesmith_lower::tf::lowering(true);
    let passes = PASSES.iter().filter(|pass| lowering.steps.iter().any(|step| step.about == pass.about));
    passes.flat_map(|pass| pass.rewrites).copied().flatten().any(|rewrite| rewrite.roots.contains(&def))
}

fn is_computed(def: &OpDef) -> bool {
    def.meaning.is_some()
        || def.control.is_some()
        || def.callee.is_some()
        || def.has(traits::CONSTANT | traits::TERMINATOR)
}

fn tensorflow_ops() -> String {
    let ops = ops_of(&["tf"]);
    let is_lowered = |def: &OpDef| {
        def.formula.is_some()
            || def.extra::<Registered>().is_some_and(|row| row.function.is_some())
            || is_rewritten_in_lowering(def)
    };
    format!(
        "## TensorFlow\n\nWith a builtin of the same meaning:\n\n{}\n\nLowered to other builtins, or dropped:\n\n{}\n\n\
         Handled before lowering, as calls, variables, lists, fake quantization or serving ops:\n\n{}\n",
        listed(&ops, |def| def.twin.is_some()),
        listed(&ops, |def| def.twin.is_none() && is_lowered(def)),
        listed(&ops, |def| def.twin.is_none() && !is_lowered(def)),
    )
}

fn stablehlo_ops() -> String {
    let ops = ops_of(&["stablehlo", "chlo"]);
    format!(
        "## StableHLO\n\nComputed by `run`, and converted within the limits in [JAX and StableHLO](jax.md):\n\n{}\n\n\
         Read and written, and converted only where a pass replaces them:\n\n{}\n",
        listed(&ops, is_computed),
        listed(&ops, |def| !is_computed(def)),
    )
}

fn pytorch_ops() -> String {
    let names: Vec<String> = litesmith_torch::known_ops().iter().map(|name| format!("`{name}`")).collect();
    format!(
        "## PyTorch\n\nWith their overloads, and their in-place and `_copy` forms, within the limits in [PyTorch](pytorch.md):\n\n{}\n",
        names.join(", ")
    )
}

fn onnx_ops() -> String {
    let names: Vec<String> = litesmith_onnx::known_ops().iter().map(|name| format!("`{name}`")).collect();
    format!("## ONNX\n\nWithin the limits in [ONNX](onnx.md):\n\n{}\n", names.join(", "))
}

fn builtins() -> String {
    let row = |def: &OpDef| {
        let builtin = Builtin::of(def)?;
        let scales = match def.quant {
            QuantRule::Float => "",
            QuantRule::Free => "One for each tensor",
            QuantRule::SameScale => "One for all",
            QuantRule::Fixed(_) => "Fixed for the result",
            QuantRule::Affine { axis: Some(_), .. } => "One for each channel of the weights",
            QuantRule::Affine { .. } => "One for each factor",
            QuantRule::Lookup { .. } => "The table's",
        };
        let runs = if is_computed(def) { "yes" } else { "no" };
        Some(format!("| `{}` | {} | {runs} | {scales} |\n", def.name, builtin.code))
    };
    let rows: String = ops_of(&["tfl"]).into_iter().filter_map(row).collect();
    format!(
        "## LiteRT\n\n| Op | Builtin code | Computed by `run` | Scales, when quantized |\n|---|---|---|---|\n{rows}"
    )
}

fn ops() -> String {
    format!(
        "# Ops\n\n{ORIGIN}\n\nThe ops that litesmith knows. One may still be refused for its types or attributes; \
         the error says why.\n\n{}\n{}\n{}\n{}\n{}",
        tensorflow_ops(),
        stablehlo_ops(),
        pytorch_ops(),
        onnx_ops(),
        builtins()
    )
}

fn passes() -> String {
    let entry = |pass: &NamedPass| {
        let options =
            pass.options.iter().map(|own| format!("  - `{}={}`: {}\n", own.name, own.default, own.about));
        format!("- **`-{}`**: {}\n{}", pass.name, pass.about, options.collect::<String>())
    };
    let entries: String = crate::names::sorted_passes().into_iter().map(entry).collect();
    format!(
        "# Passes\n\n{ORIGIN}\n\nThe passes of [`litesmith opt`](mlir.md), with their options and defaults.\n\n{entries}"
    )
}

#[test]
fn the_pages_are_current() {
    for (name, text) in [("ops", ops()), ("passes", passes())] {
        let path = format!("{}/../../docs/{name}.md", env!("CARGO_MANIFEST_DIR"));
        if std::env::var_os("BLESS").is_some() {
            std::fs::write(&path, &text).unwrap();
        }
        assert!(
            std::fs::read_to_string(&path).unwrap() == text,
            "docs/{name}.md is out of date; BLESS=1 writes it"
        );
    }
}
