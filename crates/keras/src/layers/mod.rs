//! What each class of layer computes at inference, and what becomes of its input's mask.

pub mod activation;
mod attention;
mod audio;
pub mod categories;
pub mod convolution;
mod core;
pub mod images;
mod merging;
pub mod normalization;
pub mod patches;
pub mod pooling;
mod recurrent;
pub mod reshaping;
mod wrappers;

use litesmith_ir::rewrite::{Match, Miss, OrMiss, require};
use litesmith_lower::toolkit::term::Term;

use crate::call::{Call, KerasTensor, Outputs};
use crate::model::{Layer, Origin};
use crate::operations;
use crate::version::Version;

pub type Function = for<'c, 'e> fn(&Call<'c, 'e>) -> Match<Term<'e>>;

pub enum Definition {
    /// Its result has no mask.
    Plain(Function),
    /// Its result has its input's mask.
    KeepsMask(Function),
    /// It has several results, or sees to masks itself.
    General(for<'c, 'e> fn(&Call<'c, 'e>) -> Outputs<'e>),
    /// It acts only in training. At inference it gives its input.
    Noise,
    /// The same, for a layer that is no part of the network, and is left out even if it was called for training.
    Augmentation,
    /// It is used by the layer around it.
    Part,
}

fn definition(layer: &Layer, version: Version) -> Option<Definition> {
    use Definition::*;
    let in_keras_3_keeps_mask =
        |function| if version.is_keras_2() { Plain(function) } else { KeepsMask(function) };
    match (layer.origin, layer.class.as_str()) {
        // In an `.h5` file, some layers look like operations.
        (Origin::Operation, class) if operations::definition(class).is_some() => {
            return operations::definition(class);
        }
        (Origin::Builtin, "TFOpLambda" | "SlicingOpLambda") => {
            return operations::of_tensorflow(layer.setting("function").as_text()?);
        }
        (Origin::Application, "LayerScale") => return Some(Plain(core::layer_scale)),
        (Origin::Application, "CustomScaleLayer") => return Some(Plain(merging::scaled_sum)),
        (Origin::Application, "StochasticDepth") => return Some(Noise),
        (Origin::Application | Origin::Custom, _) => return None,
        (Origin::Builtin | Origin::Operation, _) => {}
    }
    let (family, rank) = layer.family();
    Some(match (family.as_str(), rank.is_some()) {
        ("InputLayer", false) => General(core::input),
        ("Identity", false) if version.is_keras_2() => Plain(|call| Ok(call.input()?.term)),
        ("Identity" | "ActivityRegularization", false) => General(core::identity),
        ("Dense", false) => KeepsMask(core::dense),
        ("TernaryDense", false) => KeepsMask(core::ternary_dense),
        ("EinsumDense", false) => Plain(core::einsum_dense),
        ("Embedding" | "ReversibleEmbedding", false) => General(core::embedding),
        ("Masking", false) => General(core::masking),

        ("Activation", false) => KeepsMask(|call| activation::apply(call, "activation", call.floats()?)),
        ("ReLU", false) => KeepsMask(activation::relu),
        ("LeakyReLU", false) => KeepsMask(activation::leaky_relu),
        ("PReLU", false) => KeepsMask(activation::prelu),
        ("ELU", false) => KeepsMask(activation::elu),
        ("ThresholdedReLU", false) => KeepsMask(activation::thresholded_relu),
        ("Softmax", false) => KeepsMask(activation::softmax),

        ("Conv", true) => Plain(convolution::convolution),
        ("DepthwiseConv", true) => Plain(convolution::depthwise),
        ("SeparableConv", true) => Plain(convolution::separable),
        ("ConvTranspose", true) => Plain(convolution::transposed),
        ("LocallyConnected", true) => Plain(patches::locally_connected),
        ("MaxPooling" | "AveragePooling", true) => Plain(pooling::local),
        ("GlobalMaxPooling" | "GlobalAveragePooling", true) => Plain(pooling::global),
        ("AdaptiveMaxPooling" | "AdaptiveAveragePooling", true) => Plain(pooling::adaptive),

        ("BatchNormalization", false) => KeepsMask(normalization::batch),
        ("LayerNormalization", false) => KeepsMask(normalization::layer),
        ("GroupNormalization", false) => KeepsMask(normalization::group),
        ("UnitNormalization", false) => KeepsMask(normalization::unit),
        ("RMSNormalization", false) => Plain(normalization::rms),
        ("Normalization", false) => in_keras_3_keeps_mask(normalization::features),
        ("Rescaling", false) => in_keras_3_keeps_mask(normalization::rescaling),

        ("Add" | "Subtract" | "Multiply" | "Average" | "Maximum" | "Minimum", false) => {
            General(merging::elementwise)
        }
        ("Concatenate", false) => General(merging::concatenate),
        ("Dot", false) => Plain(merging::dot),

        ("Reshape", false) => Plain(reshaping::reshape),
        ("Flatten", false) => Plain(reshaping::flatten),
        ("Permute", false) => Plain(reshaping::permute),
        ("RepeatVector", false) => Plain(reshaping::repeat_vector),
        ("Cropping", true) => Plain(reshaping::cropping),
        ("ZeroPadding", true) => Plain(reshaping::zero_padding),
        ("UpSampling", true) => Plain(reshaping::upsampling),

        ("SimpleRNN" | "GRU" | "LSTM" | "RNN", false) | ("ConvLSTM", true) => General(recurrent::recurrent),
        ("SimpleRNNCell" | "GRUCell" | "LSTMCell" | "StackedRNNCells", false) => Part,
        ("Bidirectional", false) => General(recurrent::bidirectional),
        ("TimeDistributed", false) => General(wrappers::time_distributed),
        ("SpectralNormalization", false) => Plain(wrappers::spectral_normalization),

        ("Attention" | "AdditiveAttention", false) => General(attention::single_head),
        ("MultiHeadAttention", false) => General(attention::multi_head),
        ("GroupedQueryAttention" | "GroupQueryAttention", false) => General(attention::grouped_query),

        ("Resizing", false) => Plain(images::resizing),
        ("CenterCrop", false) => Plain(images::center_crop),
        ("RandomCrop", false) => Plain(images::random_crop),
        ("AutoContrast", false) => Plain(images::auto_contrast),
        ("STFTSpectrogram", false) => Plain(audio::spectrogram),
        ("MelSpectrogram", false) => Plain(audio::mel_spectrogram),
        ("CategoryEncoding", false) => Plain(categories::category_encoding),
        ("IntegerLookup", false) => Plain(categories::integer_lookup),
        ("Discretization", false) => Plain(categories::discretization),

        ("Dropout" | "AlphaDropout" | "GaussianDropout" | "GaussianNoise", false)
        | ("SpatialDropout", true) => Noise,
        (class, false) if AUGMENTATIONS.contains(&class) => Augmentation,
        _ => return None,
    })
}

#[rustfmt::skip]
const AUGMENTATIONS: &[&str] = &[
    "AugMix", "CutMix", "Equalization", "MixUp", "Mosaic", "RandAugment", "RandomBrightness", "RandomColorDegeneration",
    "RandomColorJitter", "RandomContrast", "RandomElasticTransform", "RandomErasing", "RandomFlip",
    "RandomGaussianBlur", "RandomGrayscale", "RandomHeight", "RandomHue", "RandomInvert", "RandomPerspective",
    "RandomPosterization", "RandomRotation", "RandomSaturation", "RandomSharpness", "RandomShear", "RandomTranslation",
    "RandomWidth", "RandomZoom", "Solarization",
];

pub fn is_known(layer: &Layer, version: Version) -> bool {
    definition(layer, version).is_some()
}

pub fn emit<'e>(call: &Call<'_, 'e>) -> Outputs<'e> {
    let definition = definition(call.layer, call.version()).or_miss("litesmith does not know its class")?;
    check_is_for_inference(call, matches!(definition, Definition::Augmentation))?;
    call.ignore(&["function"]);
    match definition {
        Definition::Plain(function) => Ok(vec![function(call)?.into()]),
        Definition::KeepsMask(function) => {
            let (result, input) = (function(call)?, call.input()?);
            // A layer that does nothing gives the very same tensor.
            let is_same = result.value == input.term.value && !call.get("mask").is_given();
            Ok(vec![if is_same { input } else { KerasTensor::new(result, call.mask()) }])
        }
        Definition::General(function) => function(call),
        Definition::Noise => core::identity(call),
        Definition::Augmentation => {
            call.ignore_all();
            Ok(vec![call.floats()?.into()])
        }
        Definition::Part => Err(Miss::because("a cell is converted only inside an `RNN` layer")),
    }
}

fn check_is_for_inference(call: &Call, is_augmentation: bool) -> Match {
    let is_quantized =
        call.layer.setting("dtype").get("config").and_then(|policy| policy.get("mode")).is_some()
            || call.layer.setting("dtype").as_text().is_some_and(|policy| policy.contains("_from_"));
    require(!is_quantized, "Keras has quantized it; convert the float model with `--quantize` instead")?;
    let is_positive = |key: &&str| call.layer.setting(key).as_number().is_some_and(|number| number > 0.0);
    let is_random = !is_augmentation
        && ["rate", "stddev", "dropout", "recurrent_dropout", "drop_path_rate"].iter().any(is_positive);
    let learns = call.layer.class == "SpectralNormalization" && call.learns();
    require(
        !(call.is_training && is_random || learns),
        "it is called with `training=True`, so it acts as in training even at inference",
    )
}
