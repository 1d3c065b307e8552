//! Functions that say, by `tf._implements`, which LiteRT op they stand for. Their bodies are often placeholders.

use litesmith_ir::dialects::func;
use litesmith_ir::rewrite::{Match, Miss, OrMiss, Rewriter, expect, require};
use litesmith_ir::{
    Attr, Attrs, Config, Diagnostic, Location, Module, Op, Pass, Place, Result, Session, Type, Value, attrs,
    ensure,
};
use litesmith_tensor::{DType, Tensor};
use litesmith_tf::import::IMPLEMENTS;
use litesmith_tf::ops as tf;
use litesmith_tfl::{flexbuffer_options, ops as tfl};

pub static PREPARE_COMPOSITES: Pass<PrepareComposites> =
    Pass::new("Replace the bodies of marked functions by the ops that they stand for", run);

#[derive(Clone)]
pub struct PrepareComposites {
    /// Also makes the custom ops that the stock runtime has no kernel for.
    pub allows_custom_ops: bool,
    /// Fails where a placeholder cannot be replaced.
    pub strict: bool,
}

impl Default for PrepareComposites {
    fn default() -> Self {
        Self { allows_custom_ops: true, strict: false }
    }
}

const DETECTION: &str = "TFLite_Detection_PostProcess";

/// The new results and, if it changes, the new mark.
type Fused = Match<(Vec<Value>, Option<&'static str>)>;
type Fusion = fn(&mut Rewriter, &Marked) -> Fused;

struct Marked {
    name: String,
    options: Attrs,
    arguments: Vec<Value>,
    results: &'static [Type],
    is_public: bool,
}

fn run(module: &mut Module, config: &Config<PrepareComposites>, session: &mut Session) -> Result<()> {
    let allows_custom = config.allows_custom_ops;
    for function in module.functions() {
        let Some((marked, end)) = marked(module, function) else { continue };
        let (fusion, is_placeholder): (Fusion, _) = match marked.name.as_str() {
            DETECTION => (detection, true),
            "LSTMCellSimple" | "LayerNormalizedLstmCellSimple" => (lstm_cell, false),
            "embedding_matmul" => (embedding, false),
            "addons:MaxUnpooling2D" if allows_custom => (max_unpooling, false),
            "addons:DenseImageWarp" if allows_custom => (image_warp, false),
            _ if allows_custom && marked.options.get("tfl_fusable_op") == Some(&true.into()) => {
                (users_own, false)
            }
            _ => continue,
        };
        if let Err(Miss(reason)) = replace_body(module, function, end, &marked, fusion) {
            let reason = reason.unwrap_or("its form is another".into());
            let message = format!("the function marked `{}` is not fused: {reason}", marked.name);
            ensure!(!(is_placeholder && config.strict), "{message}");
            let location = module.location(function).clone();
            session.remarks.push(Diagnostic { location, ..Diagnostic::warning(message) });
        }
        module.sync_function_type(function);
    }
    Ok(())
}

/// Keeps either the ops that `fusion` adds before `end`, or on a miss those that were there.
fn replace_body(module: &mut Module, function: Op, end: Op, marked: &Marked, fusion: Fusion) -> Match {
    let body = module.block_of(end).or_skip()?;
    let first_new = module.op_capacity();
    let fused = fusion(&mut Rewriter::new(module, Place::Before(end), Location::name(&marked.name)), marked);
    let (new, old): (Vec<Op>, Vec<Op>) =
        module.ops_in(body).filter(|&op| op != end).partition(|op| op.index() >= first_new);
    let (results, mark) = fused.inspect_err(|_| new.into_iter().for_each(|op| module.erase(op)))?;
    module.set_operands(end, &results);
    old.into_iter().for_each(|op| module.erase(op));
    if let Some(mark) = mark {
        module.set_attr(function, IMPLEMENTS, mark);
    }
    Ok(())
}

/// With the function's `return`.
fn marked(module: &Module, function: Op) -> Option<(Marked, Op)> {
    let (mark, body) = (module.attrs(function).get(IMPLEMENTS)?, module.body(function)?);
    let field = |name| mark.as_dict()?.get(name);
    let marked = Marked {
        name: mark.as_str().or(mark.as_symbol()).or_else(|| field("name")?.as_symbol())?.to_owned(),
        options: field("attrs").and_then(Attr::as_dict).cloned().unwrap_or_default(),
        arguments: module.arguments(body).to_vec(),
        results: module.function_type(function).1,
        is_public: module.is_public(function),
    };
    Some((marked, module.terminator(body).filter(|&end| module.is(end, &func::RETURN))?))
}

impl Marked {
    fn has_counts(&self, arguments: usize, results: usize) -> Match {
        require(
            (self.arguments.len(), self.results.len()) == (arguments, results),
            "the number of its arguments or results is wrong",
        )
    }

    fn custom(&self, ir: &mut Rewriter, code: &str, options: &[u8], results: &[Type]) -> Vec<Value> {
        let attrs = attrs!["custom_code" => code, "custom_option" => tfl::custom_options(options)];
        let op = ir.add_op(&tfl::CUSTOM, &self.arguments, results, attrs);
        ir.results(op).to_vec()
    }
}

/// `(table, ids)`.
fn embedding(ir: &mut Rewriter, marked: &Marked) -> Fused {
    marked.has_counts(2, 1)?;
    let rows = ir.build_as(
        &tfl::EMBEDDING_LOOKUP,
        &[marked.arguments[1], marked.arguments[0]],
        Attrs::new(),
        marked.results[0],
    )?;
    Ok((vec![rows], Some("embedding_lookup")))
}

/// The post-processing of the Object Detection API, which LiteRT has a custom kernel for.
fn detection(ir: &mut Rewriter, marked: &Marked) -> Fused {
    const NEEDED: [&str; 9] = [
        "max_detections",
        "max_classes_per_detection",
        "num_classes",
        "nms_score_threshold",
        "nms_iou_threshold",
        "y_scale",
        "x_scale",
        "h_scale",
        "w_scale",
    ];
    marked.has_counts(3, 4)?;
    let entry = |name: &'static str| Some((name, marked.options.get(name)?));
    let mut entries =
        NEEDED.into_iter().map(entry).collect::<Option<Vec<_>>>().or_miss("one of its options is missing")?;
    entries.extend(entry("detections_per_class"));
    // LiteRT's converter stores this switch as a number, and the kernel takes either.
    let regular = marked
        .options
        .get("use_regular_nms")
        .map(|own| own.as_bool().map_or(own.clone(), |on| i64::from(on).into()));
    entries.extend(regular.as_ref().map(|value| ("use_regular_nms", value)));
    let count = entries[0]
        .1
        .as_int()
        .zip(entries[1].1.as_int())
        .and_then(|(boxes, classes)| boxes.checked_mul(classes));
    let count = count.filter(|&count| count >= 0).or_miss("its limits are not counts")?;
    // The placeholder gives scalars. Only a public function has to keep its type.
    let real =
        [&[1, count, 4][..], &[1, count], &[1, count], &[1]].map(|shape| Type::tensor(DType::F32, shape));
    let results = marked.custom(
        ir,
        DETECTION,
        &flexbuffer_options(entries)?,
        if marked.is_public { marked.results } else { &real },
    );
    Ok((results, Some(DETECTION)))
}

/// Its kernel reads LiteRT's own struct of pooling parameters.
fn max_unpooling(ir: &mut Rewriter, marked: &Marked) -> Fused {
    marked.has_counts(2, 1)?;
    let pair = |name| {
        marked
            .options
            .get(name)
            .and_then(Attr::as_ints)
            .filter(|pair| pair.len() == 2)
            .or_miss("its window needs two sizes and two strides")
    };
    let padding = marked.options.get("padding").and_then(Attr::as_str);
    let padding = ["SAME", "VALID"]
        .iter()
        .position(|&name| Some(name) == padding)
        .or_miss("its padding must be SAME or VALID")?;
    let (strides, size) = (pair("strides")?, pair("pool_size")?);
    let fields = [padding as i64 + 1, strides[1], strides[0], size[1], size[0], 0, 0, 0, 0, 0];
    let options: Vec<u8> = fields.iter().flat_map(|&field| (field as i32).to_le_bytes()).collect();
    Ok((marked.custom(ir, "MaxUnpooling2D", &options, marked.results), Some("MaxUnpooling2D")))
}

fn image_warp(ir: &mut Rewriter, marked: &Marked) -> Fused {
    marked.has_counts(2, 1)?;
    let is_image = |ty: &Type| ty.dtype() == Some(DType::F32) && ty.rank().is_none_or(|rank| rank == 4);
    require(
        ir.types(&marked.arguments).iter().chain(marked.results).all(is_image),
        "it takes and gives float32 images",
    )?;
    Ok((marked.custom(ir, "DenseImageWarp", &[], marked.results), Some("DenseImageWarp")))
}

/// One that the user has a kernel for.
fn users_own(ir: &mut Rewriter, marked: &Marked) -> Fused {
    let options = flexbuffer_options(marked.options.iter().filter(|(name, _)| *name != "tfl_fusable_op"))?;
    Ok((marked.custom(ir, &marked.name, &options, marked.results), None))
}

/// One step of Lingvo's cell, which keeps its state inside: `(input, weights, bias, projection, norm_scale)`.
/// The weights are `[inputs + outputs, 4 * cells]`, for the cell, input, forget and output gates.
fn lstm_cell(ir: &mut Rewriter, marked: &Marked) -> Fused {
    /// Lingvo's limit on the cell's values.
    const CELL_CLIP: f32 = 10.0;
    let is_normalized = marked.name != "LSTMCellSimple";
    let &[input, weights, bias, projection] = marked.arguments.first_chunk().or_skip()?;
    let sizes = |value: Value| ir.ty(value).static_shape().or_miss("the shapes of its weights are not known");
    let (&[depth, rows], &[cells, outputs]) = (&sizes(weights)?[..], &sizes(projection)?[..]) else {
        return Err(Miss::OTHER_PATTERN);
    };
    let vectors = [Some(bias), marked.arguments.get(4).copied().filter(|_| is_normalized)];
    let fits = rows == 4 * cells
        && outputs < depth
        && vectors.iter().flatten().all(|&vector| ir.ty(vector).shape() == Some(&[rows as i64]));
    require(fits, "its weights and its bias do not make four gates")?;
    expect(marked.results.len() == 1 && is_normalized == vectors[1].is_some())?;

    let (swap, none) = (ir.make_i32s(&[1, 0])?, tfl::no_value(ir));
    let (weights, projection) = (
        ir.build(&tf::TRANSPOSE, &[weights, swap], Attrs::new())?,
        ir.build(&tf::TRANSPOSE, &[projection, swap], Attrs::new())?,
    );
    // In LiteRT's order of gates. A matrix also needs the first of its columns and their number.
    let mut by_gate = |whole: Value, columns: &[[usize; 2]]| {
        let part = |gate: usize| {
            let bounds = |side: usize, rows: usize| {
                [rows]
                    .into_iter()
                    .chain(columns.iter().map(|pair| pair[side]))
                    .map(|size| size as i64)
                    .collect::<Vec<_>>()
            };
            let (start, size) = (ir.make_i32s(&bounds(0, gate * cells))?, ir.make_i32s(&bounds(1, cells))?);
            ir.build(&tf::SLICE, &[whole, start, size], Attrs::new())
        };
        [1, 2, 0, 3].into_iter().map(part).collect::<Match<Vec<_>>>()
    };
    let (direct, recurrent) =
        (by_gate(weights, &[[0, depth - outputs]])?, by_gate(weights, &[[depth - outputs, outputs]])?);
    let (biases, scales) =
        (by_gate(bias, &[])?, vectors[1].map_or(Ok(vec![none; 4]), |scale| by_gate(scale, &[]))?);
    let mut state = |size| Match::Ok(ir.make_constant(Tensor::full(DType::F32, &[1, size], 0.0)?));
    let states = [state(outputs)?, state(cells)?];
    let operands =
        [&[input][..], &direct, &recurrent, &[none; 3], &biases, &[projection, none], &states, &scales]
            .concat();
    let step = ir.add_op(
        &tfl::LSTM,
        &operands,
        marked.results,
        attrs!["fused_activation_function" => "TANH", "cell_clip" => CELL_CLIP],
    );
    let region = ir.new_region();
    ir.attach_region(step, region);
    Ok((ir.results(step).to_vec(), None))
}
