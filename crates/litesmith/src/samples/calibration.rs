//! Finding a signature's samples among those that were given for calibration.

use litesmith_ir::{Result, Signature};

use super::{Normalization, Purpose, Samples};
use crate::options::{Calibration, SampleSource};

impl Calibration {
    pub(crate) fn normalization(&self) -> Normalization {
        Normalization { mean: self.mean.clone(), std: self.std.clone() }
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
        let open = |signature: &Signature| {
            Samples::open(source.origin, signature, Purpose::Calibration, &self.normalization())
        };
        match open(signature) {
            Err(error) if self.may_be_channels_first => {
                Samples::from_channels_first(signature, open).map_err(|_| error)
            }
            opened => opened,
        }
    }
}

impl SampleSource<'_> {
    pub(crate) fn is_for(self, signature: &Signature) -> bool {
        self.signature.is_none_or(|key| signature.has_key(key))
    }
}
