//! The report's section on the arena: the bytes in use at each op, before and after.

use litesmith_ir::{Result, error};
use minijinja::{Environment, Value, context};

use super::{Outcome, Usage};

/// HTML, in which the names of layers are escaped.
pub(crate) fn chart(outcome: &Outcome) -> Result<String> {
    let tallest = outcome.before.arena_bytes.max(outcome.after.arena_bytes);
    let plots = [("Before", &outcome.before), ("After", &outcome.after)]
        .map(|(title, usage)| plot(title, usage, tallest));
    // By the template's extension, every value is escaped as HTML.
    Environment::new()
        .render_named_str("chart.html", include_str!("chart.html"), context! { plots })
        .map_err(|cause| error!("{cause}"))
}

/// Heights are in percent of `tallest`, so that both plots have one scale.
fn plot(title: &str, usage: &Usage, tallest: u64) -> Value {
    let height = |bytes: u64| (1000.0 * bytes as f64 / tallest as f64).round() / 10.0;
    let peak = usage.steps.iter().map(|&(_, bytes)| bytes).max();
    let bar = |(name, bytes): &(String, u64)| {
        context! { name, bytes, height => height(*bytes), is_peak => Some(*bytes) == peak }
    };
    context! {
        title,
        arena_bytes => usage.arena_bytes,
        arena_height => height(usage.arena_bytes),
        bars => usage.steps.iter().map(bar).collect::<Vec<_>>(),
    }
}
