//! Image inputs that take a camera's bytes as they are.

use litesmith_ir::rewrite::{Match, Rewriter};
use litesmith_ir::{
    Attr, Attrs, Config, Endpoint, Module, Pass, Result, Session, Signature, Type, Value, ensure, error,
};
use litesmith_tensor::{DType, Quantization, Tensor};
use litesmith_tfl::ops::{ADD, DEQUANTIZE, MUL};
use litesmith_tfl::{METADATA, RAW_IMAGES_RECORD};

use super::change_input;

pub static RAW_IMAGES: Pass<PixelScale> =
    Pass::new("Make image inputs uint8 pixels, which the model then scales itself", |module, scale, _| {
        scale.fold(module)
    });

pub static PIN_PIXEL_SCALE: Pass<PixelScale> =
    Pass::new("Make image inputs uint8, with the scale at which each integer is a pixel", pin);

/// What a model takes for a pixel: `(pixel - mean) / std`. Each list is empty, or has one value or one for each channel.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PixelScale {
    pub mean: Vec<f32>,
    pub std: Vec<f32>,
}

/// The number of channels, if `ty` is that of images whose channels come last.
pub fn image_channels(ty: Type) -> Option<usize> {
    match ty.shape()? {
        &[_, _, _, channels @ (1 | 3 | 4)] => Some(channels as usize),
        _ => None,
    }
}

impl PixelScale {
    /// The one that leaves pixels as they are.
    pub fn identity() -> Self {
        Self { mean: vec![0.0], std: vec![1.0] }
    }

    /// The one that [`RAW_IMAGES`] has folded into `module`.
    pub fn folded_into(module: &Module) -> Option<Self> {
        let record =
            module.attrs(module.root()).get(METADATA)?.as_dict()?.get(RAW_IMAGES_RECORD)?.as_str()?;
        let list =
            |line: &str| line.split_whitespace().map(|number| number.parse().ok()).collect::<Option<_>>();
        let (mean, std) = record.split_once('\n')?;
        Some(Self { mean: list(mean)?, std: list(std)? })
    }

    pub fn is_given(&self) -> bool {
        !(self.mean.is_empty() && self.std.is_empty())
    }

    /// The mean and the standard deviation of one channel.
    pub fn of_channel(&self, channel: usize) -> (f32, f32) {
        let of = |list: &[f32], usual| list.get(channel).or(list.first()).copied().unwrap_or(usual);
        (of(&self.mean, 0.0), of(&self.std, 1.0))
    }

    /// The means and the deviations as lists of one length.
    pub fn lists(&self) -> (Vec<f32>, Vec<f32>) {
        (0..self.mean.len().max(self.std.len()).max(1)).map(|channel| self.of_channel(channel)).unzip()
    }

    pub fn check(&self, channels: usize) -> Result<()> {
        let Self { mean, std } = self;
        ensure!(
            [mean, std].iter().all(|list| [0, 1, channels].contains(&list.len())),
            "`--mean` and `--std` take one value, or {channels}"
        );
        ensure!(!std.contains(&0.0), "`--std` must not be zero");
        ensure!(mean.iter().chain(std).all(|value| value.is_finite()), "`--mean` and `--std` must be finite");
        Ok(())
    }

    /// The uint8 parameters under which each integer stands for what the model takes for that pixel, to within half
    /// a step. There are none where the channels differ.
    pub fn as_parameters(&self) -> Option<Quantization> {
        let (mean, std) = self.of_channel(0);
        let is_uniform = self.mean.iter().all(|&own| own == mean) && self.std.iter().all(|&own| own == std);
        let fits = is_uniform && (0.0..=255.0).contains(&mean) && std > 0.0;
        fits.then(|| Quantization::per_tensor(8, false, f64::from(std.recip()), mean.round() as i64))
    }

    pub(super) fn fold(&self, module: &mut Module) -> Result<()> {
        let (mean, std) = self.lists();
        let scale = |ir: &mut Rewriter, pixels| {
            let factors = std.iter().map(|std| std.recip()).collect();
            let offsets = mean.iter().map(|mean| -mean).collect();
            let mut apply = |value, def, operand: Vec<f32>, neutral| match operand
                .iter()
                .all(|&own| own == neutral)
            {
                true => Ok(value),
                false => {
                    let operand =
                        if let [only] = operand[..] { Tensor::scalar(only) } else { Tensor::vector(operand) };
                    let operand = ir.make_constant(operand);
                    ir.build(def, &[value, operand], Attrs::new())
                }
            };
            // In this order, the product folds into the first layer even if that pads its input.
            let centred = apply(pixels, &ADD, offsets, 0.0)?;
            apply(centred, &MUL, factors, 1.0)
        };
        if !self.quantize_images(module, &Quantization::per_tensor(8, false, 1.0, 0), scale)? {
            return Err(error!(
                "`--raw-images` has no effect, as no input is a float32 image whose channels come last"
            )
            .help("for an NCHW image, add `--channels-last`"));
        }
        // The means, and below them the deviations, so that the model can be compared with its source.
        let line = |list: &[f32]| Vec::from_iter(list.iter().map(f32::to_string)).join(" ");
        let root = module.root();
        let metadata = module.attrs(root).get(METADATA).and_then(Attr::as_dict).cloned().unwrap_or_default();
        module.set_attr(
            root,
            METADATA,
            metadata.with(RAW_IMAGES_RECORD, format!("{}\n{}", line(&mean), line(&std))),
        );
        Ok(())
    }

    /// Gives each float image input `parameters`, and its users what `finish` makes of its real values.
    /// Returns whether there was any.
    fn quantize_images(
        &self,
        module: &mut Module,
        parameters: &Quantization,
        finish: impl Fn(&mut Rewriter, Value) -> Match<Value>,
    ) -> Result<bool> {
        let mut is_found = false;
        for signature in Signature::all(module) {
            let Some(body) = module.body(signature.function) else { continue };
            for (position, Endpoint { ty, .. }) in signature.inputs.into_iter().enumerate() {
                let is_float = ty.quantization().is_none() && ty.dtype() == Some(DType::F32);
                let Some(channels) = image_channels(ty).filter(|_| is_float) else { continue };
                self.check(channels)?;
                change_input(
                    module,
                    body,
                    position,
                    ty.with_element(Type::quantized(parameters.clone())),
                    |ir, bytes, ty| {
                        let real = ir.build_as(&DEQUANTIZE, &[bytes], Attrs::new(), ty)?;
                        finish(ir, real)
                    },
                )?;
                is_found = true;
            }
            module.sync_function_type(signature.function);
        }
        Ok(is_found)
    }
}

/// Task libraries copy pixels into a uint8 input whatever its parameters, so calibration must not choose those.
fn pin(module: &mut Module, scale: &Config<PixelScale>, _: &mut Session) -> Result<()> {
    let parameters = scale.as_parameters().ok_or_else(|| {
        error!("no uint8 input can stand for this `--mean` and `--std`, as it has one scale for all channels")
            .help("add `--raw-images`, which moves them into the model")
    })?;
    scale.quantize_images(module, &parameters, |_, real| Ok(real)).map(drop)
}
