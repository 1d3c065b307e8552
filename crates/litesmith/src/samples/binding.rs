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
        let mut by_position = Vec::new();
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
            Ok((name, entry.array?, input.ty))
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
        Ok(Self { arrays, count, is_stacked: cut == Cut::Stacked, by_position })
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

/// Widths may differ, but integers for a float input are most often pixels that were never scaled.
fn check_type(name: &str, array: &Array, input: Type) -> Result<()> {
    let (given, wanted) = (array.dtype, input.storage().unwrap_or(DType::Object));
    let fits = given == wanted
        || given.is_float() && (wanted.is_float() || input.quantization().is_some())
        || given.is_integer() && wanted.is_integer() && input.quantization().is_none()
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
