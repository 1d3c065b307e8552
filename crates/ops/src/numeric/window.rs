//! Data layouts, and the geometry of sliding windows.

use litesmith_ir::{Dim, Dims, Fact, Result, ensure, error};
use litesmith_kernels::window::Slide;
use litesmith_tensor::{Shape, Tensor};

use super::support::dims_of_rank;
use crate::movement::data::transpose;

/// Sizes, steps and paddings beyond this are refused, so that arithmetic on them cannot overflow.
const LARGEST: i64 = i32::MAX as i64;

/// The axes of an image (batch, spatial ones, channels) or of a filter (outputs, spatial ones, inputs).
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Layout {
    /// Where the tensor has each of these axes.
    pub order: Vec<usize>,
}

impl Layout {
    pub fn new(first: usize, spatial: &[usize], last: usize) -> Self {
        Self { order: [&[first], spatial, &[last]].concat() }
    }

    /// From letters, as in `NHWC`, `NCDHW` or `HWIO`. Spatial axes keep their order.
    pub fn named(letters: &str) -> Result<Self> {
        let (first, last) = letters
            .find(['N', 'O'])
            .zip(letters.find(['C', 'I']))
            .ok_or_else(|| error!("`{letters}` is not a layout"))?;
        let spatial: Vec<usize> = (0..letters.len()).filter(|&axis| axis != first && axis != last).collect();
        Ok(Self::new(first, &spatial, last))
    }

    pub fn spatial_axes(&self) -> &[usize] {
        self.order.get(1..self.order.len().saturating_sub(1)).unwrap_or_default()
    }

    /// The spatial entries of a list that has one for every axis, as TensorFlow's strides do.
    pub fn spatial<T: Copy>(&self, per_axis: &[T]) -> Result<Vec<T>> {
        ensure!(
            per_axis.len() == self.order.len(),
            "expected {} values, one for each axis",
            self.order.len()
        );
        self.check()?;
        Ok(self.spatial_axes().iter().map(|&axis| per_axis[axis]).collect())
    }

    fn check(&self) -> Result<()> {
        let complete = self.order.len() >= 2 && (0..self.order.len()).all(|axis| self.order.contains(&axis));
        ensure!(complete, "the axes {:?} are not a layout", self.order);
        Ok(())
    }

    /// The dimensions of `fact`, in the standard order.
    pub(super) fn read(&self, fact: &Fact, what: &str) -> Result<Dims> {
        self.check()?;
        let dims = dims_of_rank(fact, self.order.len(), what)?;
        Ok(self.order.iter().map(|&axis| dims[axis]).collect())
    }

    /// Dimensions in the standard order, put into this layout.
    pub(super) fn write(&self, standard: &[Dim]) -> Result<Dims> {
        self.check()?;
        ensure!(standard.len() == self.order.len(), "the layouts differ in rank");
        let mut dims = Dims::from(standard);
        self.order.iter().zip(standard).for_each(|(&axis, &dim)| dims[axis] = dim);
        Ok(dims)
    }

    pub(super) fn standard_shape(&self, shape: &[usize]) -> Shape {
        self.order.iter().map(|&axis| shape[axis]).collect()
    }

    pub(super) fn standardize(&self, tensor: &Tensor) -> Result<Tensor> {
        transpose(tensor, &self.order)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Padding {
    #[default]
    Valid,
    /// As many positions as strides fit the input, with the odd element of padding behind.
    Same,
    /// Before and after each spatial axis. Negative amounts crop.
    Explicit(Vec<[i64; 2]>),
}

impl Padding {
    /// From `SAME` or `VALID`.
    pub fn from_name(name: &str) -> Result<Self> {
        match name {
            "SAME" => Ok(Self::Same),
            "VALID" => Ok(Self::Valid),
            _ => Err(error!("`{name}` is not a kind of padding")),
        }
    }
}

impl litesmith_ir::def::FromAttr for Padding {
    fn from_attr(op: litesmith_ir::OpRef, name: &str) -> Result<Self> {
        Self::from_name(op.str(name)?)
    }
}

/// How a window moves. Each list has an entry for every spatial axis, or is empty for all ones.
#[derive(Clone, Debug, Default)]
pub struct Window {
    pub strides: Vec<i64>,
    /// The distances between the window's taps.
    pub dilations: Vec<i64>,
    /// The distances between the input's elements.
    pub input_dilations: Vec<i64>,
    pub padding: Padding,
}

impl Window {
    /// The number of positions along each spatial axis.
    pub fn positions(&self, input: &[Dim], size: &[Dim]) -> Result<Dims> {
        let rank = input.len();
        let lists = [&self.strides, &self.dilations, &self.input_dilations];
        let fits = |steps: &&Vec<i64>| {
            [0, rank].contains(&steps.len()) && steps.iter().all(|step| (1..=LARGEST).contains(step))
        };
        ensure!(lists.iter().all(fits), "strides and dilations must be {rank} positive numbers");
        ensure!(
            size.len() == rank,
            "the window has {} axes, but the input has {rank} to slide along",
            size.len()
        );
        if let Padding::Explicit(amounts) = &self.padding {
            let sane = amounts.as_flattened().iter().all(|amount| (-LARGEST..=LARGEST).contains(amount));
            ensure!(amounts.len() == rank && sane, "the padding must be {rank} pairs of sizes");
        }
        let sane = |dim: &Dim| dim.known().is_none_or(|size| (0..=LARGEST).contains(&size));
        ensure!(input.iter().chain(size).all(sane), "a window of {size:?} cannot slide over {input:?}");
        Ok((0..rank).map(|axis| self.positions_along(axis, input[axis], size[axis])).collect())
    }

    fn positions_along(&self, axis: usize, input: Dim, size: Dim) -> Dim {
        let [stride, dilation, spread] = self.steps(axis);
        let padding = match &self.padding {
            Padding::Valid => Some(0),
            Padding::Same => None,
            Padding::Explicit(amounts) => Some(amounts[axis][0] + amounts[axis][1]),
        };
        // How much shorter than the input the run of possible positions is.
        let loss = padding.map_or(Some(0), |padding| Some(extent(size.known()?, dilation) - 1 - padding));
        match (input.known(), loss) {
            (Some(input), Some(loss)) => {
                Dim::Known(((extent(input, spread) - loss).max(0) + stride - 1) / stride)
            }
            (None, Some(0)) if spread == 1 => input.exact_div(Dim::Known(stride)),
            _ => Dim::Unknown,
        }
    }

    fn steps(&self, axis: usize) -> [i64; 3] {
        [&self.strides, &self.dilations, &self.input_dilations]
            .map(|list| list.get(axis).copied().unwrap_or(1))
    }

    /// The exact movement along each spatial axis.
    pub fn slides(&self, input: &[usize], size: &[usize]) -> Result<Vec<Slide>> {
        let dims = |sizes: &[usize]| sizes.iter().copied().map(Dim::from).collect::<Dims>();
        let slide = |(axis, positions): (usize, Dim)| {
            let [stride, dilation, spread] = self.steps(axis);
            let covered = (positions.to_size() - 1) * stride + extent(size[axis] as i64, dilation);
            let before = match &self.padding {
                Padding::Valid => 0,
                Padding::Same => (covered - extent(input[axis] as i64, spread)).max(0) / 2,
                Padding::Explicit(amounts) => amounts[axis][0],
            };
            let [output, stride, dilation, input_dilation] =
                [positions.to_size(), stride, dilation, spread].map(|x| x as usize);
            Slide {
                input: input[axis],
                output,
                size: size[axis],
                stride,
                dilation,
                input_dilation,
                before: before as isize,
            }
        };
        Ok(self.positions(&dims(input), &dims(size))?.into_iter().enumerate().map(slide).collect())
    }
}

/// The span of `count` elements that lie `distance` apart.
fn extent(count: i64, distance: i64) -> i64 {
    if count == 0 { 0 } else { (count - 1) * distance + 1 }
}

/// The entries between the first and the last.
pub(super) fn middle<T>(standard: &[T]) -> &[T] {
    &standard[1..standard.len() - 1]
}
