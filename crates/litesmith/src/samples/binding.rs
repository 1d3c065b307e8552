//! Matching the arrays of a file with a signature's inputs, and cutting them into samples.

use litesmith_ir::{DYNAMIC, Endpoint, Result, Type, ensure, error};
use litesmith_tensor::{DType, Shape, Tensor};

use super::array::{Array, Entry};
use super::{Purpose, cast};

/// The arrays for each input in turn.
pub(super) struct Bound {
    arrays: Vec<(Array, Shape)>,
    pub count: usize,
    /// Whether the arrays have an axis of samples in front of the inputs' own.
    pub is_stacked: bool,
    /// The inputs whose arrays are named after their position.
    pub by_position: Vec<usize>,
    /// Whether each array is named after its input.
    pub is_by_name: bool,
    /// That of each row, where a table has a column of them.
    pub classes: Vec<String>,
}

/// How an array is cut into samples of one shape.
#[derive(Clone, Copy, PartialEq)]
enum Cut {
    Stacked,
    /// Along the input's own first axis.
    Rows,
    Whole,
    /// One sample that lacks the batch axis.
    Bare,
}

impl Cut {
    /// The number of samples and their shape, if they suit the input.
    fn apply(self, shape: &[usize], input: Type) -> Option<(usize, Shape)> {
        let (count, own): (usize, Shape) = match self {
            Self::Stacked => (*shape.first()?, shape[1..].into()),
            Self::Whole => (1, shape.into()),
            Self::Bare => (1, [&[1], shape].concat().into()),
            Self::Rows => {
                let rows = match input.shape()? {
                    [DYNAMIC, _, ..] => 1,
                    dims => usize::try_from(*dims.first()?).ok()?,
                };
                (
                    shape.first().filter(|len| len.is_multiple_of(rows))?.checked_div(rows)?,
                    [&[rows], &shape[1..]].concat().into(),
                )
            }
        };
        input.shape_is_compatible_with(Type::static_tensor(DType::F32, &own)).then_some((count, own))
    }
}

impl Bound {
    pub fn new(mut arrays: Vec<Entry>, inputs: &[Endpoint], purpose: Purpose) -> Result<Self> {
        let held = arrays.iter().map(|array| format!("`{}`", array.name)).collect::<Vec<_>>().join(", ");
        let (mut by_position, mut is_by_name) = (Vec::new(), true);
        let mut take = |(position, input): (usize, &Endpoint)| {
            let names = [
                input.key.clone(),
                input.tensor.clone(),
                Some(format!("arr_{position}")),
                (inputs.len() == 1).then(String::new),
            ];
            let found =
                names.iter().flatten().find_map(|name| arrays.iter().position(|array| array.name == *name));
            let name = input.name(position);
            let missing = || {
                let fault = error!("it has no array for the input `{name}`").note(if held.len() > 2 {
                    format!("it holds {held}")
                } else {
                    "it holds no named arrays".into()
                });
                fault.help(format!("name the array `{name}`, or `arr_{position}` to go by position"))
            };
            let entry = arrays.swap_remove(found.ok_or_else(missing)?);
            if entry.name == format!("arr_{position}") && entry.name != name {
                by_position.push(position);
            }
            is_by_name &= !entry.name.is_empty() && entry.name != format!("arr_{position}");
            let mut array = entry.array?;
            // As in Keras, a column of one value a sample may lack its second axis.
            if array.shape.len() == 1 && matches!(input.ty.shape(), Some([DYNAMIC | 1, 1])) {
                array.shape.push(1);
            }
            Ok((name, array, input.ty))
        };
        let named: Vec<(String, Array, Type)> =
            inputs.iter().enumerate().map(&mut take).collect::<Result<_>>()?;
        named.iter().try_for_each(|(name, array, ty)| check_type(name, array, *ty))?;
        let cuts: &[Cut] = match purpose {
            Purpose::Run => &[Cut::Whole, Cut::Stacked],
            Purpose::Calibration => &[Cut::Stacked, Cut::Rows, Cut::Whole, Cut::Bare],
        };
        let fit = |&cut: &Cut| {
            let parts: Vec<_> =
                named.iter().map(|(_, array, ty)| cut.apply(&array.shape, *ty)).collect::<Option<_>>()?;
            parts.iter().all(|part| part.0 == parts[0].0).then_some((cut, parts))
        };
        let (cut, parts) = cuts.iter().find_map(fit).ok_or_else(|| misfit(&named, cuts))?;
        let count = parts.first().map_or(1, |part| part.0);
        let arrays = named.into_iter().zip(parts).map(|((_, array, _), (_, shape))| (array, shape)).collect();
        Ok(Self {
            arrays,
            count,
            is_stacked: cut == Cut::Stacked,
            by_position,
            is_by_name,
            classes: Vec::new(),
        })
    }

    pub fn with_classes(self, classes: Vec<String>) -> Self {
        Self { classes, ..self }
    }

    pub fn get(&self, index: usize) -> Result<Vec<Tensor>> {
        self.arrays.iter().map(|(array, shape)| array.part(index, self.count, shape)).collect()
    }
}

/// What a caller of the model would hand in for `input`.
pub(super) fn expected(input: Type) -> String {
    input.describe().replacen('[', "[samples, ", 1).replace(", ]", "]")
}

fn misfit(named: &[(String, Array, Type)], cuts: &[Cut]) -> litesmith_ir::Error {
    match named.iter().find(|(_, array, ty)| cuts.iter().all(|cut| cut.apply(&array.shape, *ty).is_none())) {
        Some((name, array, ty)) => error!(
            "the array for `{name}` has the shape {:?}, but the input is {}",
            &array.shape[..],
            ty.describe()
        )
        .help(format!("save it as {}", expected(*ty))),
        None => {
            let shapes: Vec<_> =
                named.iter().map(|(name, array, _)| format!("`{name}` is {:?}", &array.shape[..])).collect();
            error!("the arrays hold different numbers of samples: {}", shapes.join(", "))
        }
    }
}

/// Whether integers for `input` are likely to be pixels, or a sound, that nobody has scaled.
fn may_be_unscaled(given: DType, input: Type) -> bool {
    /// From this many values on, bytes are taken for a flattened image, and int16 for a waveform.
    const MIN_SIGNAL_LEN: i64 = 64;
    /// The smallest images that models take without an axis for their channels.
    const MIN_SIDE: i64 = 16;
    let is_long = |len: i64| len >= MIN_SIGNAL_LEN || len == DYNAMIC;
    match (input.shape(), given) {
        (Some([] | [_, 1]), _) => false,
        (Some(&[len] | &[_, len] | &[_, len, 1]), DType::U8 | DType::I16) => is_long(len),
        (Some([_] | [_, _]), _) => false,
        (Some(&[DYNAMIC | 1, rows, columns]), _) => {
            given == DType::U8 || (rows == columns && rows >= MIN_SIDE)
        }
        _ => true,
    }
}

/// Widths may differ, and a table of integers serves a float input.
fn check_type(name: &str, array: &Array, input: Type) -> Result<()> {
    let (given, wanted) = (array.dtype, input.storage().unwrap_or(DType::Object));
    let fits = given == wanted
        || given.is_float() && (wanted.is_float() || input.quantization().is_some())
        || given.is_integer() && wanted.is_integer() && input.quantization().is_none()
        || given.is_integer() && wanted.is_float() && !may_be_unscaled(given, input)
        || given.is_complex() && wanted.is_complex();
    let fault = || error!("the array for `{name}` holds {given}, but the input is {}", input.describe());
    if fits {
        Ok(())
    } else {
        Err(fault()
            .help(format!("prepare it as the model's callers do, and save it with `.astype(\"{wanted}\")`")))
    }
}

/// A sample in the input's own type.
pub(super) fn adapt(sample: Tensor, input: Type) -> Result<Tensor> {
    match (input.quantization(), input.storage()) {
        (Some(params), _) if sample.dtype().is_float() => Ok(params.quantize(&cast(&sample, DType::F32)?)?),
        (_, Some(wanted)) if wanted != sample.dtype() => {
            let converted = cast(&sample, wanted)?;
            ensure!(
                !wanted.is_integer() || converted.to_f64s()? == sample.to_f64s()?,
                "it has values that do not fit in {wanted}"
            );
            Ok(converted)
        }
        _ => Ok(sample),
    }
}
