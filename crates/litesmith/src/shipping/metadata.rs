//! Describing a model as MediaPipe's and the Task Library's classifiers, detectors and segmenters expect.

use litesmith_ir::{DYNAMIC, Endpoint, Error, Module, Origin, Result, Signature, Type, Value, ensure, error};
use litesmith_lower::interface::{PixelScale, image_channels};
use litesmith_tensor::DType;
use litesmith_tfl::ops::{self as tfl, CAST, DEQUANTIZE, QUANTIZE, RESHAPE};
use litesmith_tfl::{Content, DETECTOR_OUTPUTS, Description, TensorDescription};

use crate::options::Calibration;

const MAX_PIXEL: f32 = 255.0;

/// The scale that a model's own file gives for its images, if they are to become real numbers.
pub(crate) fn pixel_scale_of(module: &Module) -> Option<PixelScale> {
    if PixelScale::folded_into(module).is_some() {
        return Some(PixelScale::identity());
    }
    let (description, signature) =
        (Description::of(module).ok()??, Signature::all(module).into_iter().next()?);
    let mut inputs = description.inputs.into_iter().zip(signature.inputs);
    let (mean, std) = inputs.find_map(|(own, input)| own.normalization.filter(|_| takes_reals(input.ty)))?;
    Some(PixelScale { mean, std })
}

/// Those in a model's own file, if it has any.
pub(crate) fn labels_of(module: &Module) -> Option<Vec<String>> {
    Description::of(module)
        .ok()??
        .outputs
        .into_iter()
        .map(|output| output.labels)
        .find(|labels| !labels.is_empty())
}

fn takes_reals(ty: Type) -> bool {
    ty.quantization().is_some() || ty.dtype().is_some_and(DType::is_float)
}

/// `module` is finished. `samples` has the scale of its images, and may show that it takes sounds.
pub(crate) fn describe(
    module: &Module,
    name: &str,
    labels: &[String],
    samples: &Calibration,
) -> Result<Description> {
    let [signature] = &Signature::all(module)[..] else {
        return Err(error!("`--labels` describes one signature, and the model has several")
            .help("choose it with `--signature`"));
    };
    let sample_rate = samples.samples_for(signature).ok().flatten().and_then(|samples| samples.sample_rate());
    let scale = samples.normalization();
    let input = |(position, input): (usize, &Endpoint)| {
        describe_input(input.name(position), input.ty, &scale, sample_rate)
    };
    let inputs = signature.inputs.iter().enumerate().map(input).collect::<Result<Vec<_>>>()?;

    if inputs.iter().any(|input| matches!(input.content, Content::Image { .. })) {
        for (position, output) in signature.outputs.iter().enumerate() {
            check_type("output", &output.name(position), output.ty)?;
        }
    } else {
        ensure!(!scale.is_given(), "`--mean` and `--std` apply to images, and the model takes none");
    }
    let outputs = match detector_roles(module, signature, labels)? {
        Some(roles) => roles.into_iter().map(|role| detector_output(role, labels)).collect(),
        None => labelled_outputs(signature, labels)?,
    };
    Ok(Description { name: name.into(), inputs, outputs })
}

fn check_type(side: &str, name: &str, ty: Type) -> Result<()> {
    match ty.storage() {
        Some(dtype @ (DType::I8 | DType::I16 | DType::F16)) if takes_reals(ty) => Err(error!(
            "the {side} `{name}` is {dtype}, and the libraries that read labels take only uint8 and float32"
        )
        .help("use `--io-type uint8`, or float inputs and outputs")),
        _ => Ok(()),
    }
}

fn describe_input(
    name: String,
    ty: Type,
    scale: &PixelScale,
    sample_rate: Option<u32>,
) -> Result<TensorDescription> {
    let plain = TensorDescription { name: name.clone(), ..TensorDescription::default() };
    if let Some(sample_rate) = sample_rate {
        let channels = if let Some(&[_, _, channels @ 1..=8]) = ty.shape() { channels as u32 } else { 1 };
        return Ok(TensorDescription { content: Content::Audio { sample_rate, channels }, ..plain });
    }
    let channels = match (image_channels(ty), ty.shape()) {
        (Some(channels), _) => channels,
        (None, Some(&[_, channels, _, _])) if channels == 3 || channels == 1 && scale.is_given() => {
            return Err(error!(
                "the input `{name}` has its channels first, and the libraries that read labels need them last"
            )
            .help("add `--channels-last`"));
        }
        _ => return Ok(plain),
    };
    // Spectrograms have one channel too.
    if channels != 3 && takes_reals(ty) && !scale.is_given() {
        return Ok(plain);
    }
    check_type("input", &name, ty)?;
    let (mean, std) = input_scale(&name, ty, scale)?.lists();
    scale.check(channels)?;
    let scaled = |pixel: f32| Vec::from_iter(mean.iter().zip(&std).map(|(mean, std)| (pixel - mean) / std));
    let bounds = if ty.storage() == Some(DType::U8) {
        (vec![0.0], vec![MAX_PIXEL])
    } else {
        (scaled(0.0), scaled(MAX_PIXEL))
    };
    let content = Content::Image { is_gray: channels == 1 };
    Ok(TensorDescription { content, bounds: Some(bounds), normalization: Some((mean, std)), ..plain })
}

/// Readers scale pixels only for a float input. A uint8 one gets them as they are, so its parameters have to agree.
fn input_scale(name: &str, ty: Type, given: &PixelScale) -> Result<PixelScale> {
    let own = match ty.quantization() {
        Some(own) => {
            PixelScale { mean: vec![own.zero_points[0] as f32], std: vec![own.scales[0].recip() as f32] }
        }
        None if !takes_reals(ty) => PixelScale::identity(),
        None if given.is_given() => return Ok(given.clone()),
        None => {
            return Err(error!("the input `{name}` takes floats, and nothing says how an app is to scale its pixels")
                .help("add `--std 255` for 0 to 1, `--mean 127.5 --std 127.5` for -1 to 1, or `--std 1` for 0 to 255"));
        }
    };
    /// Published models round a mean and a deviation of 127.5 to 128.
    const MAX_PIXELS_OFF: f32 = 1.5;
    let (own_mean, own_std) = own.of_channel(0);
    let (means, deviations) = given.lists();
    let agrees = |(mean, std): (&f32, &f32)| {
        [0.0, MAX_PIXEL]
            .iter()
            .all(|pixel| ((pixel - own_mean) / own_std * std + mean - pixel).abs() <= MAX_PIXELS_OFF)
    };
    match given.is_given() {
        false => Ok(own),
        true if means.iter().zip(&deviations).all(agrees) => Ok(given.clone()),
        true => Err(error!("the uint8 input `{name}` has a mean of {own_mean} and a deviation of {own_std}, not those of `--mean` and `--std`")
            .help("leave them out, or convert the float model with `--raw-images`")),
    }
}

/// Classifiers and segmenters have a label for each index of an output's last axis.
fn labelled_outputs(signature: &Signature, labels: &[String]) -> Result<Vec<TensorDescription>> {
    let count = labels.len() as i64;
    let describe = |(position, output): (usize, &Endpoint)| {
        let shape = output.ty.shape().unwrap_or_default();
        let is_labelled = shape.last() == Some(&count);
        let is_map = is_labelled && matches!(shape, &[_, height, width, _] if (height, width) != (1, 1));
        TensorDescription {
            name: output.name(position),
            content: if is_map { Content::Image { is_gray: true } } else { Content::Features },
            labels: if is_labelled { labels.to_vec() } else { Vec::new() },
            ..TensorDescription::default()
        }
    };
    let outputs: Vec<_> = signature.outputs.iter().enumerate().map(describe).collect();
    if outputs.iter().any(|output| !output.labels.is_empty()) {
        Ok(outputs)
    } else {
        Err(miscounted(signature, count))
    }
}

fn miscounted(signature: &Signature, count: i64) -> Error {
    let outputs = signature.outputs.iter().enumerate();
    let outputs: Vec<_> = outputs
        .map(|(position, output)| format!("`{}` is {}", output.name(position), output.ty.describe()))
        .collect();
    let labels = if count == 1 { "is 1 label".into() } else { format!("are {count} labels") };
    let help = match signature.outputs.first().and_then(|output| output.ty.shape()) {
        Some(&[_, classes, _, _]) if classes == count => "add `--channels-last`",
        Some(&[.., 1]) if count == 2 => {
            "one score has one label: give only that of the class which a high score stands for"
        }
        Some(&[.., classes]) if classes == count + 1 => {
            "if the model's first class is the background, add a line for that"
        }
        _ => "give one label a line, in the order of the model's classes",
    };
    error!("there {labels}, but no output has that many classes: {}", outputs.join(", ")).help(help)
}

/// For each output of a detector that ends with its post-processing, its place in [`DETECTOR_OUTPUTS`].
fn detector_roles(module: &Module, signature: &Signature, labels: &[String]) -> Result<Option<Vec<usize>>> {
    let results = module.body(signature.function).map_or(&[][..], |body| module.yielded(body));
    let role = |(position, &result): (usize, &Value)| {
        if let Origin::Result(op, index) = module.origin(unconverted(module, result))
            && let Some(classes) = tfl::detected_classes(module.op(op))
        {
            ensure!(
                classes == labels.len(),
                "there are {} labels, but the detector has {classes} classes",
                labels.len()
            );
            return Ok(Some(index));
        }
        let (output, name) =
            (&signature.outputs[position], signature.outputs[position].name(position).to_lowercase());
        let is_named = |words: &[&str]| words.iter().any(|word| name.contains(word));
        Ok(match output.ty.shape() {
            Some([1 | DYNAMIC, _, 4]) => Some(0),
            Some([1 | DYNAMIC, _]) if is_named(&["score", "conf"]) => Some(2),
            Some([1 | DYNAMIC, _]) if is_named(&["class", "categor", "label"]) => Some(1),
            Some([1 | DYNAMIC]) => Some(3),
            _ => None,
        })
    };
    let roles = results.iter().enumerate().map(role).collect::<Result<Option<Vec<_>>>>()?;
    let all = 0..DETECTOR_OUTPUTS.len();
    Ok(roles.filter(|roles| roles.len() == all.len() && all.clone().all(|role| roles.contains(&role))))
}

fn unconverted(module: &Module, mut value: Value) -> Value {
    while let Some(op) = module.defining_op(value)
        && [&CAST, &DEQUANTIZE, &QUANTIZE, &RESHAPE].contains(&module.def(op))
    {
        value = module.operand(op, 0);
    }
    value
}

fn detector_output(role: usize, labels: &[String]) -> TensorDescription {
    let plain = TensorDescription { name: DETECTOR_OUTPUTS[role].into(), ..TensorDescription::default() };
    match DETECTOR_OUTPUTS[role] {
        "location" => TensorDescription { content: Content::Boxes, ..plain },
        "category" => TensorDescription { labels: labels.to_vec(), ..plain },
        _ => plain,
    }
}
