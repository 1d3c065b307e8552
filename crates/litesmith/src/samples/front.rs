//! The part of a model that `--inputs` cuts off. Users have samples for its inputs, and not for the cut.

use litesmith_ir::eval::State;
use litesmith_ir::{Endpoint, Error, Result, Signature, Type, error};
use litesmith_ops::movement::data::transpose;
use litesmith_tensor::Tensor;

use super::{Samples, TO_NHWC};
use crate::callable::Callable;
use crate::options::{Cut, Selection};
use crate::source;

pub(super) struct Front {
    callable: Callable,
    /// The inputs of the part that is converted.
    pub after_cut: Vec<Endpoint>,
    /// Whether images among those may have been made NHWC.
    may_be_channels_last: bool,
}

impl Front {
    pub fn call(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let lay_out = |(value, input): (Tensor, &Endpoint)| {
            if !self.may_be_channels_last || value.rank() != TO_NHWC.len() {
                return Ok(value);
            }
            let moved = Type::static_tensor(value.dtype(), &TO_NHWC.map(|axis| value.shape()[axis]));
            if input.ty.shape_is_compatible_with(moved) { transpose(&value, &TO_NHWC) } else { Ok(value) }
        };
        self.callable
            .call(inputs, &mut State::default())?
            .into_iter()
            .zip(&self.after_cut)
            .map(lay_out)
            .collect()
    }
}

impl Cut {
    /// Samples for `signature`, which is that of the part after the cut. `open` binds them to a signature.
    ///
    /// Arrays that are named after the cut are used as they are. All others go to the original inputs if they fit.
    pub(super) fn open(
        &self,
        signature: &Signature,
        may_be_channels_last: bool,
        open: impl Fn(&Signature) -> Result<Samples>,
    ) -> Result<Samples> {
        let direct = open(signature);
        if direct.as_ref().is_ok_and(|samples| samples.is_by_name) {
            return direct;
        }
        let selection = Selection {
            outputs: signature.input_names(),
            signatures: self.selection.signatures.clone(),
            tags: self.selection.tags.clone(),
            ..Selection::default()
        };
        // The reason for a cut may be that this part cannot be read.
        let Ok(mut front) = source::read_selected(&self.model, &selection).and_then(source::runnable) else {
            return direct;
        };
        let original = source::choose_signature(&front, None)?;
        let is_whole = front.body(original.function).is_some_and(|body| {
            front.yielded(body).iter().all(|&result| front.defining_op(result).is_none())
        });
        let mut samples = match (open(&original), direct) {
            (_, direct) if is_whole => return direct,
            (Ok(samples), _) => samples,
            (Err(_), Ok(direct)) => return Ok(direct),
            (Err(first), Err(second)) => {
                return Err(Error::collect([first, second]).expect_err("there are two"));
            }
        };
        let callable = source::finish(&mut front, || samples.first_shapes())
            .and_then(|()| Callable::new(&front, Signature::of(&front, original.function)));
        let callable = callable.map_err(|cause| {
            error!(
                "the samples fit the original inputs, but the part that is cut off cannot be run: {}",
                cause.message()
            )
            .help(format!(
                "give the values at the cut, as in `numpy.savez(path, **{{\"{}\": …}})`",
                selection.outputs[0]
            ))
        })?;
        samples.front = Some(Front { callable, after_cut: signature.inputs.clone(), may_be_channels_last });
        Ok(samples)
    }
}
