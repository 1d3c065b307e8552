//! Convolutions along one to three axes.

use litesmith_ir::DYNAMIC;
use litesmith_ir::rewrite::{Match, Miss, require};
use litesmith_lower::toolkit::conv::{FilterLayout, conv, spread_taps, transposed_conv};
use litesmith_lower::toolkit::term::{Size, Term, sizes};
use litesmith_ops::{Padding, Window};

use super::activation;
use super::core::last_size;
use crate::call::Call;

/// How a layer's kernel moves.
#[derive(Clone)]
pub struct Kernel {
    pub size: Vec<i64>,
    pub window: Window,
}

impl Kernel {
    pub fn of(call: &Call) -> Match<Self> {
        Self::with_size(call, call.get("kernel_size").per_axis(call.spatial_rank()?, |size| size.count())?)
    }

    pub fn with_size(call: &Call, size: Vec<i64>) -> Match<Self> {
        let (strides, dilations) =
            (call.get("strides").steps(size.len())?, call.get("dilation_rate").steps(size.len())?);
        let padding = match call.get("padding").text_or("valid")? {
            "valid" => Padding::Valid,
            "same" => Padding::Same,
            "causal" if size.len() == 1 => Padding::Explicit(vec![[dilations[0] * (size[0] - 1), 0]]),
            _ => return Err(call.get("padding").unknown()),
        };
        Ok(Self { size, window: Window { strides, dilations, padding, ..Window::default() } })
    }

    /// One that takes each position once.
    pub fn dense(size: Vec<i64>, padding: Padding) -> Self {
        let ones = vec![1; size.len()];
        Self { size, window: Window { strides: ones.clone(), dilations: ones, padding, ..Window::default() } }
    }

    /// That of a weight with these two axes after the spatial ones.
    pub fn shape(&self, channels: [i64; 2]) -> Vec<i64> {
        [&self.size[..], &channels].concat()
    }

    /// LiteRT's kernels need at least two spatial axes, so a sequence becomes an image of height 1.
    pub fn as_image<'e>(
        &self,
        x: Term<'e>,
        layer: impl FnOnce(Term<'e>, &Self) -> Match<Term<'e>>,
    ) -> Match<Term<'e>> {
        if self.size.len() > 1 {
            return layer(x, self);
        }
        let mut wide = self.clone();
        for per_axis in [&mut wide.size, &mut wide.window.strides, &mut wide.window.dilations] {
            per_axis.insert(0, 1);
        }
        if let Padding::Explicit(amounts) = &mut wide.window.padding {
            amounts.insert(0, [0, 0]);
        }
        layer(x.with_axis(1)?, &wide)?.without_axes(&[1])
    }

    /// `weights` are `[spatial…, inputs of a group, outputs]`. `finish` is applied before a sequence loses its height,
    /// so that it can be fused.
    pub fn convolve<'e>(
        &self,
        x: Term<'e>,
        weights: Term<'e>,
        finish: impl FnOnce(Term<'e>) -> Match<Term<'e>>,
    ) -> Match<Term<'e>> {
        self.as_image(x, |x, kernel| {
            let weights = weights.with_rank(x.rank()?)?;
            finish(match kernel.size.len() {
                2 => conv(x, weights.transpose(&[3, 0, 1, 2])?, FilterLayout::OutputsFirst, &kernel.window)?,
                _ => conv(x, weights, FilterLayout::OutputsLast, &kernel.window)?,
            })
        })
    }

    /// With the layer's weight `name`.
    fn depthwise<'e>(&self, call: &Call<'_, 'e>, x: Term<'e>, name: &str) -> Match<Term<'e>> {
        let weights =
            call.weight(name, &self.shape([last_size(x)?, call.get("depth_multiplier").count()?]))?;
        require(call.get("groups").int_or(1)? == 1, "litesmith does not convert its setting `groups`")?;
        self.as_image(x, |x, kernel| conv(x, weights.with_rank(4)?, FilterLayout::Depthwise, &kernel.window))
    }
}

/// Applies `layer` with the channels last, and then the activation, which sees the layer's own layout.
fn activated<'e>(call: &Call<'_, 'e>, layer: impl FnOnce(Term<'e>) -> Match<Term<'e>>) -> Match<Term<'e>> {
    activation::apply(call, "activation", call.on_channels_last(call.floats()?, layer)?)
}

pub fn convolution<'e>(call: &Call<'_, 'e>) -> Match<Term<'e>> {
    let (kernel, filters) = (Kernel::of(call)?, call.get("filters").count()?);
    let groups = call.get("groups").optional(|groups| groups.count())?.unwrap_or(1);
    activated(call, |x| {
        let channels = last_size(x)?;
        let divides = groups == 1 || (channels > 0 && channels % groups == 0 && filters % groups == 0);
        require(divides, "its channels do not divide into its groups")?;
        let weights = call.weight("kernel", &kernel.shape([channels / groups, filters]))?;
        kernel.convolve(x, weights, |sums| call.with_bias(sums, &[filters]))
    })
}

pub fn depthwise<'e>(call: &Call<'_, 'e>) -> Match<Term<'e>> {
    let kernel = Kernel::of(call)?;
    activated(call, |x| {
        let sums = kernel.depthwise(call, x, "kernel")?;
        call.with_bias(sums, &[last_size(sums)?])
    })
}

pub fn separable<'e>(call: &Call<'_, 'e>) -> Match<Term<'e>> {
    let (kernel, filters) = (Kernel::of(call)?, call.get("filters").count()?);
    let pointwise = Kernel::dense(vec![1; kernel.size.len()], Padding::Valid);
    activated(call, |x| {
        let spread = kernel.depthwise(call, x, "depthwise_kernel")?;
        let weights = call.weight("pointwise_kernel", &pointwise.shape([last_size(spread)?, filters]))?;
        pointwise.convolve(spread, weights, |sums| call.with_bias(sums, &[filters]))
    })
}

pub fn transposed<'e>(call: &Call<'_, 'e>) -> Match<Term<'e>> {
    let (kernel, filters) = (Kernel::of(call)?, call.get("filters").count()?);
    require(call.get("groups").int_or(1)? == 1, "litesmith does not convert its setting `groups`")?;
    let rank = kernel.size.len();
    let extra = call.get("output_padding").optional(|extra| extra.per_axis(rank, |amount| amount.int()))?;
    activated(call, |x| {
        let weights = call.weight("kernel", &kernel.shape([filters, last_size(x)?]))?;
        let mut lengths = Vec::new();
        for axis in 0..rank {
            lengths.push(transposed_length(
                &kernel,
                axis,
                x.dim(axis + 1)?,
                extra.as_ref().map(|extra| extra[axis]),
            )?);
        }
        let dims =
            [vec![x.dim(0)?], sizes(&[1][..usize::from(rank == 1)]), lengths, sizes(&[filters])].concat();
        kernel.as_image(x, |x, kernel| {
            let mut window = kernel.window.clone();
            let weights = spread_taps(weights.with_rank(x.rank()?)?, &mut window)?;
            let sums = transposed_conv(x, weights, &window, &dims, None)?;
            // With dynamic sizes, inference cannot follow the shape that the kernel is given.
            let shape: Vec<i64> = dims.iter().map(|size| size.declared()).collect();
            if shape.contains(&DYNAMIC) {
                let ty = sums.ty().with_shape(&shape);
                call.e.with_ir(|ir| ir.set_type(sums.value, ty));
            }
            call.with_bias(sums, &[filters])
        })
    })
}

fn transposed_length<'e>(kernel: &Kernel, axis: usize, len: Size<'e>, extra: Option<i64>) -> Match<Size<'e>> {
    let (stride, window) = (kernel.window.strides[axis], &kernel.window);
    let span = (kernel.size[axis] - 1) * window.dilations[axis] + 1;
    // What the last element of the input adds, and the least that it can.
    let (last, least) = match (&window.padding, extra) {
        (Padding::Valid, None) => (span.max(stride), span),
        (Padding::Valid, Some(extra)) => (span + extra, span),
        (Padding::Same, None) => (stride, 1),
        (Padding::Same, Some(extra)) => (span % 2 + extra, 1),
        _ => return Err(Miss::because("its padding must be `valid` or `same`")),
    };
    require((least..least + stride).contains(&last), "its `output_padding` does not suit its strides")?;
    Ok(len * Size::Known(stride) + Size::Known(last - stride))
}
