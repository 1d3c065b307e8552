//! Ranges by layer name, from the text form of TensorFlow's `QuantizationInfo` message.

use litesmith_ir::{Config, Module, Op, Pass, Result, Session, ensure, error};
use litesmith_tf::proto::text::{self, DynamicMessage, Value, field, messages};
use regex::Regex;

use crate::pairs::{self, is_float};
use crate::params::Range;
use crate::stats_op::add_stats;

pub static IMPORT_STATS: Pass<ImportStats> =
    Pass::new("Give named layers the ranges that are listed for them", run);

#[derive(Clone, Default)]
pub struct ImportStats {
    /// A `QuantizationInfo` message, as text.
    pub entries: String,
}

litesmith_tf::proto_schema! {
    SCHEMA:
    QuantizationInfo { entries: [Entry] = 1 }
    Entry { name: string = 1, name_regex: string = 2, params: [Params] = 3, meta: Skipped = 4 }
    Params { min_max: MinMax = 1, scale: double = 2, zero_point: int64 = 3 }
    MinMax { min: double = 1, max: double = 2 }
}

struct Entry {
    name: Name,
    range: Range,
}

enum Name {
    /// A layer, and one of its results or all.
    Exact(String, Option<usize>),
    Pattern(Regex),
}

fn run(module: &mut Module, config: &Config<ImportStats>, _: &mut Session) -> Result<()> {
    let mut entries = parse(&config.entries)?;
    entries.sort_by_key(|entry| matches!(entry.name, Name::Pattern(_)));
    for op in module.all_ops() {
        let Some((only, range)) = find(module, op, &entries) else { continue };
        for (index, result) in module.results(op).to_vec().into_iter().enumerate().rev() {
            if is_float(module, result) && only.is_none_or(|only| only == index) {
                let stats = add_stats(&mut pairs::after(module, result), result, range);
                module.replace_uses_if(result, module.result(stats), |_, used| used.op != stats);
            }
        }
    }
    Ok(())
}

fn find(module: &Module, op: Op, entries: &[Entry]) -> Option<(Option<usize>, Range)> {
    let layer = module.location(op).layer()?;
    entries.iter().find_map(|entry| match &entry.name {
        Name::Exact(name, result) => (*name == layer).then_some((*result, entry.range)),
        Name::Pattern(pattern) => pattern.is_match(&layer).then_some((None, entry.range)),
    })
}

fn parse(stats: &str) -> Result<Vec<Entry>> {
    let info = text::parse(SCHEMA.message("QuantizationInfo"), "quant-test-stats", stats.as_bytes())?;
    messages(&info, "entries")
        .map(|entry| Ok(Entry { name: name_of(entry)?, range: range_of(entry)? }))
        .collect()
}

fn name_of(entry: &DynamicMessage) -> Result<Name> {
    if let Some(pattern) = field(entry, "name_regex").and_then(Value::as_str) {
        return Regex::new(pattern).map(Name::Pattern).map_err(|cause| error!("{cause}"));
    }
    let name = field(entry, "name").and_then(Value::as_str);
    let name = name.ok_or_else(|| error!("an entry of `quant-test-stats` has no name"))?;
    let with_result = name.rsplit_once(':').and_then(|(layer, result)| Some((layer, result.parse().ok()?)));
    Ok(match with_result {
        Some((layer, result)) => Name::Exact(layer.into(), Some(result)),
        None => Name::Exact(name.into(), None),
    })
}

/// One range that covers zero and all channels.
fn range_of(entry: &DynamicMessage) -> Result<Range> {
    let mut range = Range::ZERO;
    for min_max in messages(entry, "params").flat_map(|params| messages(params, "min_max")) {
        for bound in min_max.fields().filter_map(|(_, value)| value.as_f64()) {
            ensure!(bound.is_finite(), "`{bound}` is not a number");
            range = range.union(Range { min: bound, max: bound });
        }
    }
    Ok(range)
}
