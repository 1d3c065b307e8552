//! Finding a signature's samples among those that were given for calibration.

use litesmith_ir::{Module, Result, Signature};
use litesmith_lower::interface::PixelScale;

use super::{Purpose, Samples};
use crate::options::{Calibration, Preparation, SampleSource};
use crate::shipping;

impl Calibration {
    pub(crate) fn normalization(&self) -> PixelScale {
        PixelScale { mean: self.mean.clone(), std: self.std.clone() }
    }

    /// Takes the scale of images from the metadata of `model`, unless the user has given one.
    pub(crate) fn take_scale_from(&mut self, model: &Module) {
        if let Some(scale) = shipping::pixel_scale_of(model).filter(|_| !self.normalization().is_given()) {
            self.set_scale(scale);
        }
    }

    /// For a model that applies `scale` itself.
    pub(crate) fn fold_scale(&mut self, scale: PixelScale) {
        self.preparation.folded = Some(scale);
        self.set_scale(PixelScale::identity());
    }

    fn set_scale(&mut self, PixelScale { mean, std }: PixelScale) {
        (self.mean, self.std, self.preparation.scale_describes_model) = (mean, std, true);
    }

    /// The first samples that fit `signature`; `None` if there are none for it.
    pub(crate) fn samples_for(&self, signature: &Signature) -> Result<Option<Samples>> {
        let mut fault = None;
        for source in self.sources().filter(|source| source.is_for(signature)) {
            match self.open(source, signature) {
                Ok(samples) => return Ok(Some(samples)),
                Err(error) => fault = Some(error),
            }
        }
        fault.map_or(Ok(None), Err)
    }

    pub(crate) fn open(&self, source: SampleSource, signature: &Signature) -> Result<Samples> {
        let Preparation { cut, may_be_channels_first, .. } = &self.preparation;
        let as_it_is =
            |signature: &Signature| Samples::open(source.origin, signature, Purpose::Calibration, self);
        let open = |signature: &Signature| match as_it_is(signature) {
            Err(error) if *may_be_channels_first => {
                Samples::from_channels_first(signature, as_it_is).map_err(|_| error)
            }
            opened => opened,
        };
        match cut {
            Some(cut) => cut.open(signature, *may_be_channels_first, open),
            None => open(signature),
        }
    }
}

impl SampleSource<'_> {
    pub(crate) fn is_for(self, signature: &Signature) -> bool {
        self.signature.is_none_or(|key| signature.has_key(key))
    }
}
