//! A comparison as one web page that needs no other file and runs no script.

use litesmith_ir::{Module, Result, error};
use litesmith_quant::{Distribution, left_in_float};
use minijinja::{Environment, Value, context};

use super::picture::Picture;
use super::{Comparison, LayerHarm, constant_bytes, short_name};
use crate::quantize::GOOD_DB;

/// The page shows this many of the largest layers.
const LARGEST: usize = 15;
/// In a poor model, a layer is shown as harmful if it alone takes half of the error that a good model may have.
const HARMFUL_DB: f64 = GOOD_DB + 6.0;

pub(super) fn page(
    title: &str,
    module: &Module,
    comparison: &Comparison,
    verdict: &[String],
    remarks: &[String],
    memory_chart: Option<&str>,
) -> Result<String> {
    let noise = |layer: &LayerHarm| 10f64.powf(-layer.snr_db / 10.0);
    let total: f64 = comparison.layers.iter().map(noise).sum();
    let is_poor = comparison.outputs.iter().any(|output| output.snr_db < GOOD_DB);
    let layers = comparison.layers.iter().map(|layer| {
        context! { is_harmful => is_poor && layer.snr_db < HARMFUL_DB, share => 100.0 * noise(layer) / total, plot => layer.distribution.as_ref().map(plot), ..Value::from_serialize(layer) }
    });
    let mut sizes: Vec<_> = module.all_ops().into_iter().map(|op| (constant_bytes(module, op), op)).collect();
    sizes.retain(|&(bytes, op)| bytes > 0 && !module.is(op, &litesmith_tfl::ops::DEQUANTIZE));
    sizes.sort_by_key(|&(bytes, _)| std::cmp::Reverse(bytes));
    let row = |op| context! { name => short_name(module, op), op => module.def(op).name.trim_start_matches("tfl.") };
    let largest = sizes
        .iter()
        .take(LARGEST)
        .map(|&(bytes, op)| context! { bytes, share => 100.0 * bytes as f64 / sizes[0].0 as f64, ..row(op) });
    let floats = left_in_float(module).into_iter().flat_map(|group| group.ops).map(row);
    let values = context! {
        title, verdict, remarks, memory_chart,
        picture => Picture::new(&comparison.graph),
        outputs => comparison.outputs,
        classes => comparison.classes,
        layers => layers.collect::<Vec<_>>(),
        largest => largest.collect::<Vec<_>>(),
        floats => floats.collect::<Vec<_>>(),
    };
    // By the template's extension, every value is escaped as HTML.
    Environment::new()
        .render_named_str("report.html", include_str!("report.html"), values)
        .map_err(|cause| error!("{cause}"))
}

/// Heights on a logarithmic scale, and the grid's range, all in percent.
fn plot(Distribution { observed, covered, bars }: &Distribution) -> Value {
    let (whole, tallest) = (
        covered.map_or(*observed, |covered| covered.union(*observed)),
        bars.iter().copied().fold(1.0, f64::max),
    );
    let percent = |x: f64| (100.0 * (x - whole.min) / whole.width()).round();
    context! {
        bars => bars.iter().map(|count| (100.0 * count.ln_1p() / tallest.ln_1p()).round()).collect::<Vec<_>>(),
        covered => covered.map(|covered| [percent(covered.min), percent(covered.max)]),
        range => format!("{:.3} to {:.3}", observed.min, observed.max),
    }
}
