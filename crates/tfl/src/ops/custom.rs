//! Evaluating the custom ops that LiteRT itself has kernels for.

use litesmith_ir::eval::control;
use litesmith_ops::control::Planned;
use litesmith_tensor::{Quantization, Tensor};

use super::prelude::*;

const DETECTION: &str = "TFLite_Detection_PostProcess";

/// The number of classes, without the background, if `op` is a detector's post-processing.
pub fn detected_classes(op: OpRef) -> Option<usize> {
    let options = super::custom_option_bytes(op)
        .ok()
        .filter(|_| op.str("custom_code").is_ok_and(|code| code == DETECTION))?;
    Some(detection(&options).ok()?.classes)
}

pub fn evaluate(op: OpRef) -> Planned {
    let code = op.str("custom_code")?;
    ensure!(code == DETECTION, "litesmith has no kernel for the custom op `{}`", code.escape_debug());
    let detection = detection(&super::custom_option_bytes(op)?)?;
    let parameters: Vec<_> =
        op.operands().iter().map(|&operand| op.module.ty(operand).quantization()).collect();
    control(move |inputs, _| {
        let real = |(input, own): (Tensor, &Option<&Quantization>)| {
            own.map_or(Ok(input.clone()), |own| own.dequantize(&input))
        };
        detection.eval(&inputs.into_iter().zip(&parameters).map(real).collect::<Result<Vec<_>, _>>()?)
    })
}

fn detection(options: &[u8]) -> Result<Detection> {
    let map = flexbuffers::Reader::get_root(options).and_then(|root| root.get_map());
    let map = map.map_err(|cause| error!("its options cannot be read: {cause}"))?;
    let (count, number) = (|name: &str| map.idx(name).as_u32() as usize, |name: &str| map.idx(name).as_f32());
    let per_class = map.index("detections_per_class").map_or(100, |most| most.as_u32() as usize);
    Ok(Detection {
        classes: count("num_classes"),
        most_boxes: count("max_detections"),
        classes_per_box: count("max_classes_per_detection"),
        boxes_per_class: map.idx("use_regular_nms").as_bool().then_some(per_class),
        least_score: number("nms_score_threshold"),
        overlap: number("nms_iou_threshold"),
        scales: ["y_scale", "x_scale", "h_scale", "w_scale"].map(number),
    })
}
