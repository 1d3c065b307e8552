//! The flags of `tflite_convert`, which `convert` takes by turning them into its own.

use std::collections::BTreeMap;
use std::ffi::OsString;

use clap_lex::OsStrExt;

/// Each with our flag that takes the same value; a model has none.
const RENAMED: &[(&str, &str)] = &[
    ("saved_model_dir", ""),
    ("graph_def_file", ""),
    ("keras_model_file", ""),
    ("output_file", "--output="),
    ("saved_model_tag_set", "--tags="),
    ("saved_model_signature_key", "--signature="),
    ("input_arrays", "--inputs="),
    ("output_arrays", "--outputs="),
];
const VALUED: &[&str] = &[
    "change_concat_input_ranges",
    "conversion_summary_dir",
    "custom_opdefs",
    "default_ranges_max",
    "default_ranges_min",
    "dump_graphviz_dir",
    "experimental_select_user_tf_ops",
    "inference_input_type",
    "inference_type",
    "input_shapes",
    "mean_values",
    "output_format",
    "std_dev_values",
    "target_ops",
];
/// These may be followed by `true` or `false`.
const SWITCHES: &[&str] = &[
    "allow_custom_ops",
    "drop_control_dependency",
    "dump_graphviz_video",
    "enable_v1_converter",
    "experimental_new_converter",
    "experimental_new_quantizer",
    "post_training_quantize",
    "quantize_to_float16",
    "quantize_weights",
    "reorder_across_fake_quant",
];

type Result<T> = std::result::Result<T, String>;

/// Replaces the flags of `tflite_convert` among the arguments of `convert`, and warns of those without effect.
pub fn translate(arguments: &mut Vec<OsString>) -> Result<Vec<String>> {
    let mut flags = Flags::split_off(arguments)?;
    flags.shapes()?;
    flags.quantization()?;
    if flags.switch("allow_custom_ops") {
        flags.ours.push("--allow-custom-ops".into());
    }
    if let Some(format) = flags.take("output_format").filter(|name| !name.eq_ignore_ascii_case("TFLITE")) {
        return Err(format!("`--output_format {format}` is not written; the only format is TFLITE"));
    }
    // That tool takes any name for its output.
    if flags.theirs.contains_key("output_file") && !has(arguments, "--emit") {
        flags.ours.push("--emit=tflite".into());
    }
    for (name, ours) in RENAMED {
        if let Some(value) = flags.theirs.remove(*name) {
            arguments.insert(0, OsString::from_iter([OsString::from(ours), value]));
        }
    }
    // This only chooses which flags that tool takes, and we take all.
    flags.take("enable_v1_converter");
    let sets_mode = has(arguments, "--quantize");
    flags.ours.retain(|flag| !(sets_mode && flag.starts_with("--quantize=")));
    arguments.splice(..0, flags.ours.into_iter().map(OsString::from));
    Ok(flags.theirs.keys().map(|name| format!("warning: `--{name}` has no effect")).collect())
}

fn has(arguments: &[OsString], flag: &str) -> bool {
    arguments.iter().any(|word| word.to_string_lossy().split('=').next() == Some(flag))
}

#[derive(Default)]
struct Flags {
    /// Those that are not translated yet.
    theirs: BTreeMap<String, OsString>,
    ours: Vec<String>,
}

impl Flags {
    fn split_off(arguments: &mut Vec<OsString>) -> Result<Self> {
        let (mut flags, mut words) = (Self::default(), std::mem::take(arguments).into_iter().peekable());
        let is_truth =
            |word: &OsString| ["true", "false"].iter().any(|truth| word.eq_ignore_ascii_case(truth));
        while let Some(word) = words.next() {
            let flag = word.strip_prefix("--").unwrap_or_default();
            let (name, value) =
                flag.split_once("=").map_or((flag, None), |(name, value)| (name, Some(value.into())));
            let name = name.to_str().unwrap_or_default();
            let value = if SWITCHES.contains(&name) {
                Some(value.or_else(|| words.next_if(is_truth)).unwrap_or("true".into())).filter(is_truth)
            } else if VALUED.contains(&name) || RENAMED.iter().any(|(own, _)| *own == name) {
                value.or_else(|| words.next_if(|next| !next.as_encoded_bytes().starts_with(b"--")))
            } else {
                arguments.push(word);
                continue;
            };
            let wanted = if SWITCHES.contains(&name) { "true or false" } else { "a value" };
            flags.theirs.insert(name.into(), value.ok_or_else(|| format!("`--{name}` takes {wanted}"))?);
        }
        Ok(flags)
    }

    /// The value of a flag that takes no path.
    fn take(&mut self, name: &str) -> Option<String> {
        self.theirs.remove(name).map(|value| value.to_string_lossy().into_owned())
    }

    fn switch(&mut self, name: &str) -> bool {
        self.take(name).is_some_and(|truth| truth.eq_ignore_ascii_case("true"))
    }

    /// The items of a list that has one for each of `--input_arrays`, each after its `NAME=`.
    fn for_each_input(&mut self, name: &str, separator: char) -> Result<Vec<(String, String)>> {
        let Some(list) = self.take(name) else { return Ok(Vec::new()) };
        let inputs: Vec<String> = match self.theirs.get("input_arrays") {
            Some(names) => {
                names.to_string_lossy().split(',').map(|name| format!("{}=", name.trim())).collect()
            }
            None => vec![String::new()],
        };
        if list.split(separator).count() != inputs.len() {
            return Err(format!(
                "`--{name}` takes one item for each of `--input_arrays`, separated by `{separator}`"
            ));
        }
        Ok(inputs.into_iter().zip(list.split(separator).map(|item| item.trim().to_owned())).collect())
    }

    fn shapes(&mut self) -> Result<()> {
        let shapes =
            self.for_each_input("input_shapes", ':')?.into_iter().filter(|(_, shape)| !shape.is_empty());
        self.ours.extend(shapes.map(|(input, shape)| format!("--input-shape={input}{shape}")));
        Ok(())
    }

    /// Our name for an integer type; `Some(None)` for float.
    fn integer_type(&mut self, name: &str) -> Result<Option<Option<&'static str>>> {
        let named = |text: String| match text.to_uppercase().as_str() {
            "FLOAT" => Ok(None),
            "INT8" => Ok(Some("int8")),
            "UINT8" | "QUANTIZED_UINT8" => Ok(Some("uint8")),
            _ => Err(format!("`--{name}` takes FLOAT, INT8, UINT8 or QUANTIZED_UINT8, not `{text}`")),
        };
        self.take(name).map(named).transpose()
    }

    fn quantization(&mut self) -> Result<()> {
        let rounds_weights = self.switch("post_training_quantize") | self.switch("quantize_weights");
        // As in that tool, quantized weights overrule the type.
        let output = if rounds_weights { None } else { self.integer_type("inference_type")?.flatten() };
        let input = self.integer_type("inference_input_type")?.unwrap_or(output);
        let mode = match (self.op_sets()?, output) {
            (Some(mode), _) => Some(mode),
            _ if rounds_weights => {
                Some(if self.switch("quantize_to_float16") { "fp16" } else { "dynamic-int8" })
            }
            (None, integers) => integers.map(|_| "int8"),
        };
        self.ours.extend(mode.map(|mode| format!("--quantize={mode}")));
        self.ours.extend(input.map(|name| format!("--input-type={name}")));
        self.ours.extend(output.map(|name| format!("--output-type={name}")));
        if output.is_some() {
            match [self.take("default_ranges_min"), self.take("default_ranges_max")] {
                [Some(min), Some(max)] => self.ours.push(format!("--default-ranges={min},{max}")),
                [None, None] => {}
                _ => return Err("`--default_ranges_min` and `--default_ranges_max` go together".into()),
            }
        }
        input.map_or(Ok(()), |name| self.input_params(if name == "int8" { -128.0 } else { 0.0 }))
    }

    /// The mode that `--target_ops` asks for, if any.
    fn op_sets(&mut self) -> Result<Option<&'static str>> {
        let (mut mode, mut allows_float) = (None, false);
        for set in self.take("target_ops").iter().flat_map(|list| list.split(',')) {
            match set.trim().to_uppercase().as_str() {
                "TFLITE_BUILTINS" | "SELECT_TF_OPS" => allows_float = true,
                "TFLITE_BUILTINS_INT8" => mode = mode.or(Some("int8")),
                "EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8" => mode = Some("int16x8"),
                _ => return Err(format!("`{set}` is not a set of ops that litesmith writes")),
            }
        }
        self.ours.extend((mode.is_some() && !allows_float).then(|| "--strict".into()));
        Ok(mode)
    }

    /// An input stands for `(stored - mean) / std_dev`, and what is stored starts at `lowest`.
    fn input_params(&mut self, lowest: f64) -> Result<()> {
        let (means, deviations) =
            (self.for_each_input("mean_values", ',')?, self.for_each_input("std_dev_values", ',')?);
        if means.len() != deviations.len() {
            return Err("`--mean_values` and `--std_dev_values` go together".into());
        }
        for ((input, mean), (_, deviation)) in means.into_iter().zip(deviations) {
            let mean = mean.parse().ok().filter(|mean: &f64| mean.fract() == 0.0);
            let mean = mean.ok_or("`--mean_values` takes whole numbers, as they become zero points")?;
            let deviation = deviation.parse().ok().filter(|&deviation: &f64| deviation > 0.0);
            let deviation = deviation.ok_or("`--std_dev_values` takes numbers above zero")?;
            let [min, max] = [lowest, lowest + 255.0].map(|stored| (stored - mean) / deviation);
            self.ours.push(format!("--input-range={input}{min},{max}"));
        }
        Ok(())
    }
}
