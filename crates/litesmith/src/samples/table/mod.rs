//! CSV and TSV files as samples: one row each, or a window of rows for an input that takes a sequence.

mod columns;
mod text;

use std::path::Path;

use csv::ByteRecord;
use litesmith_ir::{DYNAMIC, Endpoint, Error, Result, ensure, error};
use litesmith_tensor::{DType, Tensor};

use self::columns::Chosen;
use self::text::{Table, line};
use super::Purpose;
use super::array::{Array, Entry};
use crate::options::Columns;

pub(super) struct Contents {
    /// One for each input.
    pub arrays: Vec<Entry>,
    /// That of each row or window, if a column has them.
    pub classes: Vec<String>,
}

pub(super) fn is_table(path: &Path) -> bool {
    super::has_extension(path, &["csv", "tsv"])
}

/// What one input takes of a table.
struct Slot<'a> {
    input: &'a Endpoint,
    name: String,
    /// The input's first size, unless it has no axis for a batch.
    batch: Option<i64>,
    /// Those of one sample. Only the first may be dynamic.
    sizes: &'static [i64],
}

impl<'a> Slot<'a> {
    fn new(position: usize, input: &'a Endpoint) -> Result<Self> {
        let name = input.name(position);
        let unfit = || error!("a table cannot feed the input `{name}`, which is {}", input.ty.describe());
        let (batch, sizes) = match input.ty.shape().ok_or_else(unfit)? {
            sizes @ ([] | [(2..)]) => (None, sizes),
            [batch, sizes @ ..] => (Some(*batch), sizes),
        };
        let is_number = input.ty.storage().is_some_and(|dtype| dtype != DType::Str && !dtype.is_complex());
        if !is_number
            || batch == Some(0)
            || sizes.contains(&0)
            || sizes.iter().skip(1).any(|&size| size == DYNAMIC)
        {
            return Err(unfit());
        }
        Ok(Self { input, name, batch, sizes })
    }

    /// The number of values in one sample, if that is fixed.
    fn len(&self) -> Option<usize> {
        self.sizes.iter().try_fold(1, |count: usize, &size| count.checked_mul(size.try_into().ok()?))
    }

    /// The number of values in one step, if a sample may be a sequence.
    fn step_len(&self) -> Option<usize> {
        let is_sequence = self.sizes.len() > 1 || self.sizes == [DYNAMIC];
        is_sequence.then(|| {
            self.sizes[1..].iter().fold(1, |count: usize, &size| count.saturating_mul(size as usize))
        })
    }
}

pub(super) fn read(path: &Path, inputs: &[Endpoint], asked: &Columns, purpose: Purpose) -> Result<Contents> {
    let table = Table::read(path)?;
    let slots = inputs.iter().enumerate().map(|(position, input)| Slot::new(position, input));
    let slots = slots.collect::<Result<Vec<_>>>()?;
    let are_single = slots.iter().all(|slot| slot.len() == Some(1));
    let names: Vec<String> = slots.iter().filter(|_| are_single).map(|slot| slot.name.clone()).collect();
    let chosen = table.choose(asked, &names)?;
    table.check_commas(&chosen.features)?;

    let window = window(&table, &chosen, &slots, asked.window)?;
    let samples = windows(&table, &chosen, window)?;
    let (mut arrays, mut columns) = (Vec::new(), &chosen.features[..]);
    for (position, slot) in slots.iter().enumerate() {
        let width = if slots.len() == 1 { columns.len() } else { slot.len().unwrap_or(0) };
        let own = columns.split_off(..width).unwrap_or_default();
        // Only a column of its name, or the user's list, shows which of several inputs is meant.
        let is_named = !asked.features.is_empty()
            || own.iter().all(|&column| table.header.get(column) == Some(&slot.name));
        let name = if is_named && slots.len() > 1 { slot.name.clone() } else { format!("arr_{position}") };
        arrays.push(Entry { name, array: array(&table, &samples, own, slot, purpose) });
    }
    let class = |rows: &&[ByteRecord]| Some(String::from_utf8_lossy(&rows[0][chosen.label?]).into_owned());
    Ok(Contents { arrays, classes: samples.iter().filter_map(class).collect() })
}

/// The number of rows in one sample.
fn window(table: &Table, chosen: &Chosen, slots: &[Slot], asked: Option<usize>) -> Result<usize> {
    let (width, needed) = (chosen.features.len(), slots.iter().map(Slot::len).sum::<Option<usize>>());
    let step_len = if let [slot] = slots { slot.step_len() } else { None };
    let window = match (asked, needed) {
        (Some(rows), Some(needed)) if slots.len() == 1 => {
            (rows.checked_mul(width) == Some(needed)).then_some(rows)
        }
        (Some(rows), None) => (step_len == Some(width)).then_some(rows),
        (Some(_), Some(_)) => return Err(error!("`--window` serves a model with one input")),
        (None, Some(needed)) if needed == width => Some(1),
        (None, Some(needed)) => (step_len == Some(width)).then(|| needed / width),
        (None, None) => (step_len == Some(width)).then_some(table.rows.len()),
    };
    window.filter(|&rows| rows > 0).ok_or_else(|| mismatch(table, chosen, slots, needed))
}

fn mismatch(table: &Table, chosen: &Chosen, slots: &[Slot], needed: Option<usize>) -> Error {
    let width = chosen.features.len();
    let inputs = slots.iter().map(|slot| format!("`{}` as {}", slot.name, slot.input.ty.describe()));
    let mut error = error!(
        "it has {width} columns of numbers, but the model takes {}",
        Vec::from_iter(inputs).join(", ")
    )
    .note(format!("they are {}", table.list(&chosen.features)));
    if let Some(label) = chosen.label {
        error = error.note(format!("{} is taken for the labels", table.describe(label)));
    }
    if table.header.is_empty() && needed.is_some_and(|needed| width >= 2 * needed) {
        error =
            error.note("where numbers have decimal commas, the cells must be parted by semicolons or tabs");
    }
    match needed {
        Some(needed) if width > 0 && width < needed && needed % width == 0 && slots.len() == 1 => {
            error.help(format!("if {0} rows make one sample, add `--window {0}`", needed / width))
        }
        _ => error.help("choose the columns with `--columns a,b,c` or `--columns 2-7`, or leave one out with `--label-column`"),
    }
}

/// Consecutive rows, none of which span two classes. Rows that fill no window are left out.
fn windows<'t>(table: &'t Table, chosen: &Chosen, rows: usize) -> Result<Vec<&'t [ByteRecord]>> {
    // A column of text may also hold something else, such as the time.
    let changes =
        |label: usize| table.rows.windows(2).filter(|pair| pair[0][label] != pair[1][label]).count();
    let label = chosen.label.filter(|&label| changes(label) <= table.rows.len() / rows);
    let runs = table.rows.chunk_by(|a, b| label.is_none_or(|label| a[label] == b[label]));
    let windows: Vec<_> = runs.flat_map(|run| run.chunks_exact(rows)).collect();
    ensure!(
        !windows.is_empty(),
        "one sample takes {rows} rows of one class, and it has {} in all",
        table.rows.len()
    );
    Ok(windows)
}

fn array(
    table: &Table,
    samples: &[&[ByteRecord]],
    columns: &[usize],
    slot: &Slot,
    purpose: Purpose,
) -> Result<Array> {
    let ty = slot.input.ty;
    let takes_integers = ty.dtype().is_some_and(|dtype| !dtype.is_float()) && ty.quantization().is_none();
    let size = |&size: &i64| if size == DYNAMIC { samples[0].len() } else { size as usize };
    let outer = match slot.batch {
        None => vec![samples.len()],
        Some(DYNAMIC) if purpose == Purpose::Run => vec![samples.len()],
        Some(DYNAMIC) => vec![samples.len(), 1],
        Some(batch) => vec![samples.len() / batch as usize, batch as usize],
    };
    let count: usize = outer.iter().product();
    ensure!(count > 0, "it has fewer samples than one batch of `{}`", slot.name);

    let mut values = Vec::new();
    for row in samples[..count].iter().copied().flatten() {
        for &column in columns {
            let value = table.number(row, column)?;
            let is_whole = value.fract() == 0.0;
            ensure!(
                is_whole || !takes_integers,
                "line {} has {value}, but `{}` takes integers",
                line(row),
                slot.name
            );
            values.push(value);
        }
    }
    let dtype = match ty.dtype() {
        Some(DType::Bool) => DType::Bool,
        _ if takes_integers => DType::I64,
        Some(DType::F64) => DType::F64,
        _ => DType::F32,
    };
    let shape: Vec<usize> = outer.into_iter().chain(slot.sizes.iter().map(size)).collect();
    Array::of(&Tensor::from_f64s(dtype, &shape, &values)?)
}
