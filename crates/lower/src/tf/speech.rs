//! Spectrograms and cepstra.

use litesmith_ir::rewrite::{Match, require};

use crate::toolkit::speech::{Mfcc, power_spectrogram};
use crate::toolkit::term::{Emitter, Term};

pub(super) fn spectrogram<'e>(e: &'e Emitter<'e>) -> Match<Term<'e>> {
    let [samples] = e.operands()?;
    let (size, stride) = (e.read(|op| op.int("window_size"))?, e.read(|op| op.int("stride"))?);
    require(samples.rank()? == 2, "its input is not samples by channels")?;
    require(size > 1 && stride > 0, "its window is too short, or does not move")?;
    let powers = power_spectrogram(samples.transpose(&[1, 0])?, size, stride)?;
    Ok(if e.read(|op| op.bool("magnitude_squared"))? { powers } else { powers.sqrt() })
}

pub(super) fn mfcc<'e>(e: &'e Emitter<'e>) -> Match<Term<'e>> {
    let [powers, sample_rate] = e.operands()?;
    let settings = Mfcc {
        sample_rate,
        lowest_frequency: e.read(|op| op.float("lower_frequency_limit"))?,
        highest_frequency: e.read(|op| op.float("upper_frequency_limit"))?,
        bands: e.read(|op| op.int("filterbank_channel_count"))?,
        coefficients: e.read(|op| op.int("dct_coefficient_count"))?,
    };
    settings.apply(powers)
}
