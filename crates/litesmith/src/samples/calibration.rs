//! Finding a signature's samples among those that were given for calibration.

use litesmith_ir::{Result, Signature};

use super::{Normalization, Purpose, Samples};
use crate::options::{Calibration, with_signature};

impl Calibration {
    pub(crate) fn normalization(&self) -> Normalization {
        Normalization { mean: self.mean.clone(), std: self.std.clone() }
    }

    /// The first samples that fit `signature`; `None` if there are none for it.
    pub(crate) fn samples_for(&self, signature: &Signature) -> Result<Option<Samples>> {
        let normalization = self.normalization();
        let mut fault = None;
        for source in &self.data {
            let (key, path) = with_signature(source);
            if key.is_none_or(|key| signature.has_key(key)) {
                match Samples::open_with(path, signature, Purpose::Calibration, &normalization) {
                    Ok(samples) => return Ok(Some(samples)),
                    Err(error) => fault = Some(error),
                }
            }
        }
        fault.map_or(Ok(None), Err)
    }
}
