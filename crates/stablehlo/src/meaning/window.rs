//! `reduce_window` and `select_and_scatter`.

use std::sync::Arc;

use litesmith_ir::{Block, Dim, Dims, Fact, Meaning, OpRef, Result, ensure, error, infer_from_tensors};
use litesmith_ops::movement::data::{broadcast, pad, row_major_strides, slice};
use litesmith_ops::{Slide, cast};
use litesmith_tensor::{Tensor, element_count};

use super::linear::ints_or;
use super::movement::undilate;
use super::places::{combine_at, repeated, sums, take_at, take_or};
use super::reduce::{common_dims, reducer};
use super::scalar::Scalar;
use super::{Made, boxed, dims_of};

/// One for each axis of the op's first operand.
pub fn slides(op: OpRef) -> Result<Vec<Slide>> {
    let rank = dims_of(&Fact::of_type(op.operand_type(0)))?.len();
    let names = ["window_dimensions", "window_strides", "window_dilations", "base_dilations"];
    let lists = names.iter().map(|name| ints_or(op, name, rank, 1)).collect::<Result<Vec<_>>>()?;
    slides_from_lists(&lists, &ints_or(op, "padding", 2 * rank, 0)?)
}

/// `lists` are the sizes, the strides, the window's dilations and the input's.
fn slides_from_lists(lists: &[Vec<i64>], padding: &[i64]) -> Result<Vec<Slide>> {
    ensure!(lists.iter().all(|list| 2 * list.len() == padding.len()), "the window's lists differ in length");
    let fits =
        |numbers: &[i64], least: i32| numbers.iter().all(|&n| i32::try_from(n).is_ok_and(|n| n >= least));
    ensure!(
        fits(&lists.concat(), 1) && fits(padding, i32::MIN),
        "the window has a number that is out of range"
    );
    let slide = |(axis, &padding): (usize, &[i64; 2])| {
        let [size, stride, dilation, input_dilation] = [0, 1, 2, 3].map(|list| lists[list][axis]);
        Slide { size, stride, dilation, input_dilation, padding }
    };
    Ok(padding.as_chunks().0.iter().enumerate().map(slide).collect())
}

fn result_dims(slides: &[Slide], dims: &[Dim]) -> Result<Dims> {
    ensure!(slides.len() == dims.len(), "the window must have the operand's rank");
    Ok(slides.iter().zip(dims).map(|(slide, &len)| slide.positions(len)).collect())
}

/// Each tap takes time, however few bytes declared it.
fn check_size(slides: &[Slide], input: &[usize]) -> Result<()> {
    let sizes: Vec<usize> = slides.iter().map(|slide| slide.size as usize).collect();
    let most = element_count(input)?.saturating_mul(2).max(1 << 12);
    ensure!(element_count(&sizes)? <= most, "the window, {sizes:?}, is far larger than the input");
    Ok(())
}

/// For each tap: the input's place under it in each window, or `None` in the padding.
fn taps(
    slides: &[Slide],
    input: &[usize],
    shape: &[usize],
) -> Result<impl Iterator<Item = Result<Vec<Option<usize>>>>> {
    let sizes: Vec<usize> = slides.iter().map(|slide| slide.size as usize).collect();
    let (count, steps) = (element_count(&sizes)?, row_major_strides(&sizes));
    check_size(slides, input)?;
    Ok((0..count).map(move |tap| {
        sums(shape, input, |axis, position| {
            let (slide, offset) = (&slides[axis], tap / steps[axis] as usize % sizes[axis]);
            let at = position as i64 * slide.stride + offset as i64 * slide.dilation;
            undilate(at, slide.padding[0], slide.input_dilation - 1, input[axis])
        })
    }))
}

pub(crate) fn reduce_window(op: OpRef) -> Made {
    boxed(ReduceWindow { slides: slides(op)?, region: reducer(op)?.into() })
}

struct ReduceWindow {
    slides: Vec<Slide>,
    region: Arc<Scalar>,
}

/// JAX's custom call for a window of symbolic size:
/// `(inputs…, initial values…, sizes, strides, input dilations, window dilations, padding)`.
pub struct DynamicWindow(Arc<Scalar>);

impl DynamicWindow {
    pub const TARGET: &str = "stablehlo.dynamic_reduce_window";

    /// The body of the function that stands for the region.
    pub fn body(op: OpRef) -> Result<Block> {
        let name = op.attr("called_computations").and_then(|names| names.as_array()?.first()?.as_symbol());
        name.and_then(|name| op.module.body(op.module.function(name)?))
            .ok_or_else(|| error!("it calls no function"))
    }

    pub fn of(op: OpRef) -> Result<Self> {
        let count = op.results().len();
        ensure!(count > 0 && op.operands().len() == 2 * count + 5, "it must have {} operands", 2 * count + 5);
        Ok(Self(Scalar::of_block(op.module, Self::body(op)?, (2 * count, count))?.into()))
    }

    fn with_lists(&self, lists: Vec<Vec<i64>>) -> Result<ReduceWindow> {
        let slides = slides_from_lists(&[0, 1, 3, 2].map(|index| lists[index].clone()), &lists[4])?;
        Ok(ReduceWindow { slides, region: self.0.clone() })
    }
}

impl Meaning for DynamicWindow {
    fn infer(&self, inputs: &[Fact]) -> Result<Vec<Fact>> {
        let (data, lists) = inputs.split_at(inputs.len() - 5);
        match lists.iter().map(Fact::ints).collect() {
            Some(lists) => self.with_lists(lists)?.infer(data),
            None => Ok(self.0.dtypes().iter().copied().map(Fact::unranked).collect()),
        }
    }

    fn eval(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let (data, lists) = inputs.split_at(inputs.len() - 5);
        self.with_lists(lists.iter().map(Tensor::to_i64s).collect::<Result<_, _>>()?)?.eval(data)
    }
}

impl ReduceWindow {
    /// Takes what lies under each tap as one strided slice, which is far faster than place by place.
    fn by_slices(&self, inputs: &[Tensor], initial: &[Tensor], shape: &[usize]) -> Result<Vec<Tensor>> {
        let amounts: Vec<_> =
            self.slides.iter().map(|slide| slide.padding.map(|amount| amount as usize)).collect();
        let padded = inputs.iter().zip(initial).map(|(input, filler)| pad(input, &amounts, filler));
        let padded = padded.collect::<Result<Vec<_>>>()?;
        let (sizes, strides): (Vec<usize>, Vec<i64>) =
            self.slides.iter().map(|slide| (slide.size as usize, slide.stride)).unzip();
        let (steps, mut totals) = (row_major_strides(&sizes), Vec::new());
        for start in initial {
            totals.push(broadcast(start, shape)?);
        }
        for tap in (0..element_count(&sizes)?).take_while(|_| !shape.contains(&0)) {
            let offset =
                |axis: usize| (tap / steps[axis] as usize % sizes[axis]) as i64 * self.slides[axis].dilation;
            let starts: Vec<i64> = (0..sizes.len()).map(offset).collect();
            for input in &padded {
                totals.push(slice(input, &starts, &strides, shape)?);
            }
            totals = self.region.combine(totals)?;
        }
        Ok(totals)
    }
}

impl Meaning for ReduceWindow {
    fn infer(&self, inputs: &[Fact]) -> Result<Vec<Fact>> {
        let dims = result_dims(&self.slides, &common_dims(&inputs[..inputs.len() / 2])?)?;
        Ok(self.region.dtypes().iter().map(|&dtype| Fact::new(dtype, dims.clone())).collect())
    }

    fn eval(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let (_, shape) = infer_from_tensors(self, inputs)?;
        let (inputs, initial) = inputs.split_at(inputs.len() / 2);
        if self
            .slides
            .iter()
            .all(|slide| slide.input_dilation == 1 && slide.padding.iter().all(|&amount| amount >= 0))
        {
            check_size(&self.slides, inputs[0].shape())?;
            return self.by_slices(inputs, initial, &shape);
        }
        let mut totals = repeated(initial, element_count(&shape)?)?;
        for places in taps(&self.slides, inputs[0].shape(), &shape)? {
            let places = places?;
            for (input, filler) in inputs.iter().zip(initial) {
                totals.push(take_or(input, filler, &places)?);
            }
            totals = self.region.combine(totals)?;
        }
        totals.iter().map(|total| Ok(total.reshaped(&shape)?)).collect()
    }
}

pub(crate) fn select_and_scatter(op: OpRef) -> Made {
    let (select, scatter) = (Scalar::of(op, 0, (2, 1))?, Scalar::of(op, 1, (2, 1))?);
    boxed(SelectAndScatter { slides: slides(op)?, select, scatter })
}

struct SelectAndScatter {
    slides: Vec<Slide>,
    select: Scalar,
    scatter: Scalar,
}

impl Meaning for SelectAndScatter {
    fn infer(&self, inputs: &[Fact]) -> Result<Vec<Fact>> {
        let windows = Fact::new(inputs[1].dtype, result_dims(&self.slides, dims_of(&inputs[0])?)?);
        common_dims(&[windows, inputs[1].clone()])?;
        Ok(vec![inputs[0].like(self.scatter.dtypes()[0])])
    }

    fn eval(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let ((dtype, shape), (input, source)) = (infer_from_tensors(self, inputs)?, (&inputs[0], &inputs[1]));
        let mut chosen = vec![None; source.len()];
        for places in taps(&self.slides, &shape, source.shape())?.filter(|_| !input.is_empty()) {
            let places = places?;
            let values = |places: &[Option<usize>]| {
                take_at(input, &places.iter().map(|place| place.unwrap_or(0)).collect::<Vec<_>>())
            };
            let keeps = self.select.holds(vec![values(&chosen)?, values(&places)?])?;
            for ((chosen, place), keeps) in chosen.iter_mut().zip(places).zip(keeps) {
                *chosen = if keeps { chosen.or(place) } else { place.or(*chosen) };
            }
        }
        let base = broadcast(&cast(&inputs[2], dtype)?, &shape)?;
        combine_at(&[base], &chosen, &inputs[1..2], &self.scatter)
    }
}
