//! Each target converts what it reads, so that the passes meet whatever a parser lets through.
//! Any error is fine. A panic, a hang or running out of memory is a fault.

pub mod mutate;

use std::fs;
use std::io::{Cursor, Write};
use std::path::{Path, PathBuf};

use litesmith::{ConvertOptions, Mode, TensorInfo};

/// Separates two files in one input, such as a checkpoint's index and its shard.
const SEPARATOR: &[u8] = b"<shard>";
const GRAPH: &str = "saved_model.pb";
const INDEX: &str = "variables/variables.index";
const SHARD: &str = "variables/variables.data-00000-of-00001";

/// Makes a program that fuzzes the function of this name.
#[macro_export]
macro_rules! target {
    ($name:ident) => {
        libfuzzer_sys::fuzz_target!(|bytes: &[u8]| $crate::$name(bytes));
        libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, most: usize, seed: u32| {
            $crate::mutate::mutate(data, size, most, seed)
        });
    };
}

/// The input's own bytes choose what is asked of it, so that a saved input repeats its fault.
fn options_for(bytes: &[u8], file: &Path) -> ConvertOptions {
    let mut options = ConvertOptions::default();
    match bytes.iter().fold(0, |all, byte| all ^ byte) % 4 {
        0 => options.quantize.mode = Some(Mode::DynamicInt8),
        1 => (options.quantize.mode, options.quantize.default_range) = (Some(Mode::Int8), Some((-1.0, 1.0))),
        2 => options.verify = has_small_inputs(file),
        _ => {}
    }
    // Other types for the inputs and outputs make the model metadata follow.
    if options.quantize.default_range.is_some() && bytes.len() % 2 == 0 {
        options.quantize.io_type = Some(litesmith::IoType::Uint8);
    }
    options
}

/// A model with large inputs may rightly take long to run.
fn has_small_inputs(file: &Path) -> bool {
    let is_small = |input: &TensorInfo| {
        input.shape.iter().flatten().fold(1, |count: u64, size| count.saturating_mul(size.unwrap_or(32)))
            < 1 << 16
    };
    litesmith::inspect(file)
        .is_ok_and(|model| model.signatures.iter().flat_map(|own| &own.inputs).all(is_small))
}

/// The sound files that go with a fuzzed one, which tests/seeds.py writes.
fn companion(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("corpus/companions").join(name)
}

fn convert(model: &Path, folder: &Path, options: &ConvertOptions) {
    let _ =
        litesmith::convert(model, &folder.join("output.tflite"), options).map_err(|error| error.to_string());
}

fn with_file(bytes: &[u8], work: impl FnOnce(&Path, &Path)) {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("input");
    fs::write(&file, bytes).unwrap();
    work(&file, folder.path());
}

/// Any format that is recognised from its content. What can be read is printed too.
pub fn model(bytes: &[u8]) {
    with_file(bytes, |file, folder| {
        let arguments =
            [file, "-o".as_ref(), &folder.join("output.mlir")].map(|word| word.display().to_string());
        if litesmith::opt::run(&arguments).is_ok() {
            convert(file, folder, &options_for(bytes, file));
        }
    });
}

pub fn graph_def(bytes: &[u8]) {
    with_file(bytes, |file, folder| {
        let mut options = options_for(bytes, file);
        options.selection.outputs = vec!["out".into()];
        convert(file, folder, &options);
    });
}

pub fn statistics(bytes: &[u8]) {
    with_file(bytes, |file, folder| {
        let mut options = ConvertOptions::default();
        (options.quantize.mode, options.quantize.statistics) = (Some(Mode::Int8), vec![file.into()]);
        convert(&companion("model.tflite"), folder, &options);
    });
}

/// The config of an unzipped Keras model, after the number of the model whose weights it goes with.
pub fn keras_config(bytes: &[u8]) {
    let Some((number, config)) = bytes.split_first() else { return };
    let (folder, sound) = (tempfile::tempdir().unwrap(), companion(&format!("keras/{number}")));
    fs::write(folder.path().join("config.json"), config).unwrap();
    let link = |name| std::os::unix::fs::symlink(sound.join(name), folder.path().join(name));
    if ["metadata.json", "model.weights.h5"].into_iter().try_for_each(link).is_ok() {
        let output = tempfile::tempdir().unwrap();
        convert(folder.path(), output.path(), &options_for(bytes, folder.path()));
    }
}

/// A table or a sound, for a model that takes a sequence.
pub fn samples(bytes: &[u8]) {
    let folder = tempfile::tempdir().unwrap();
    let data = folder.path().join(if bytes.starts_with(b"RIFF") { "input.wav" } else { "input.csv" });
    fs::write(&data, bytes).unwrap();
    let _ = litesmith::run(
        &companion("sequence.mlir"),
        &data,
        &folder.path().join("output.npz"),
        &Default::default(),
    );
}

pub fn saved_model(bytes: &[u8]) {
    saved_model_with(&[(GRAPH, bytes)]);
}

pub fn checkpoint(bytes: &[u8]) {
    if let Some(at) = bytes.windows(SEPARATOR.len()).position(|window| window == SEPARATOR) {
        saved_model_with(&[(INDEX, &bytes[..at]), (SHARD, &bytes[at + SEPARATOR.len()..])]);
    }
}

/// A whole `.pt2` file, or its graph and its list of weights. Those get an archive, whose checksums would stop any change.
pub fn exported_program(bytes: &[u8]) {
    let Some(at) = bytes.windows(SEPARATOR.len()).position(|window| window == SEPARATOR) else {
        return model(bytes);
    };
    let storage = 0.5f32.to_le_bytes().repeat(1024);
    let members: [(&str, &[u8]); 5] = [
        ("archive_format", b"pt2"),
        ("models/model.json", &bytes[..at]),
        ("data/weights/model_weights_config.json", &bytes[at + SEPARATOR.len()..]),
        ("data/weights/storage", &storage),
        ("data/constants/model_constants_config.json", br#"{"config": {}}"#),
    ];
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let stored = zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
    for (name, data) in members {
        archive.start_file(format!("model/{name}"), stored).unwrap();
        archive.write_all(data).unwrap();
    }
    model(&archive.finish().unwrap().into_inner());
}

fn saved_model_with(replaced: &[(&str, &[u8])]) {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("variables")).unwrap();
    for name in [GRAPH, INDEX, SHARD] {
        let path = folder.path().join(name);
        match replaced.iter().find(|(own, _)| *own == name) {
            Some((_, bytes)) => fs::write(path, bytes).unwrap(),
            None => _ = fs::copy(companion("saved_model").join(name), path).unwrap(),
        }
    }
    convert(folder.path(), folder.path(), &ConvertOptions::default());
}

/// The settings of a language model, its chat template, and the settings of an adapter.
pub fn language_settings(bytes: &[u8]) {
    let (folder, sound) = (tempfile::tempdir().unwrap(), companion("language"));
    for file in fs::read_dir(sound).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), folder.path().join(file.file_name())).unwrap();
    }
    let Some((choice, text)) = bytes.split_first() else { return };
    let files = ["config.json", "chat_template.jinja", "adapter_config.json"];
    fs::write(folder.path().join(files[usize::from(*choice) % files.len()]), text).unwrap();
    let mut options = ConvertOptions::default();
    options.language.lora = Some(folder.path().into());
    let _ = litesmith::convert(folder.path(), &folder.path().join("output.litertlm"), &options);
}

pub fn litertlm(bytes: &[u8]) {
    with_file(bytes, |file, _| drop(litesmith::inspect(file)));
}
