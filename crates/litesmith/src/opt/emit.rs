//! Writing the result of `opt`.

use std::io::{Cursor, Seek, Write};
use std::path::Path;

use litesmith_ir::{Module, Result, bytecode, error, text};
use litesmith_tf::{export, proto};

use super::{Options, write_to_stdout};
use crate::inputs::Inputs;
use crate::output::{Output, SavedModelOutput};
use crate::registry::REGISTRY;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Format {
    Mlir,
    Bytecode,
    Tflite,
    GraphDef,
    GraphDefText,
    SavedModel,
}

/// Each with its name and its file extension.
const FORMATS: [(Format, &str, Option<&str>); 6] = [
    (Format::Mlir, "mlir", Some("mlir")),
    (Format::Bytecode, "bytecode", Some("mlirbc")),
    (Format::Tflite, "tflite", Some("tflite")),
    (Format::GraphDef, "graphdef", Some("pb")),
    (Format::GraphDefText, "graphdef-text", Some("pbtxt")),
    (Format::SavedModel, "saved-model", None),
];

impl Format {
    pub fn named(name: &str) -> Result<Self> {
        let names = FORMATS.map(|(_, name, _)| name).join(", ");
        let found = FORMATS.iter().find(|(_, own, _)| own.eq_ignore_ascii_case(name));
        Ok(found
            .ok_or_else(|| error!("litesmith cannot emit `{name}`").help(format!("the formats are {names}")))?
            .0)
    }

    pub fn of_path(path: &Path) -> Option<Self> {
        let extension = path.extension()?;
        FORMATS
            .iter()
            .find(|(.., own)| own.is_some_and(|own| extension.eq_ignore_ascii_case(own)))
            .map(|(format, ..)| *format)
    }
}

/// Only text can hold more than one module.
pub(super) fn write(modules: &[Module], options: &Options, inputs: &Inputs) -> Result<()> {
    let Some(path) = options.output.as_deref() else {
        let mut bytes = Cursor::new(Vec::new());
        encode(modules, options, &mut bytes)?;
        inputs.confirm()?;
        return write_to_stdout(bytes.get_ref());
    };
    let input = options.input.as_deref();
    if options.format() == Format::SavedModel {
        let output = SavedModelOutput::create(path, inputs)?;
        output.write(modules.first().ok_or_else(|| error!("there is no module to write"))?, input)?;
        return output.commit().map(drop);
    }
    let mut output = Output::create(path, inputs)?;
    encode(modules, options, output.file())?;
    output.commit().map(drop)
}

fn encode(modules: &[Module], options: &Options, output: &mut (impl Write + Seek)) -> Result<()> {
    let failure = |cause| error!("cannot write the output: {cause}");
    let graph = |module| export::encode(&export::graph(module, &REGISTRY)?);
    modules.iter().enumerate().try_for_each(|(index, module)| match options.format() {
        Format::Mlir => {
            let (marker, text) =
                (if index == 0 { "" } else { "// -----\n" }, text::print(module, &REGISTRY, options.print)?);
            writeln!(output, "{marker}{text}").map_err(failure)
        }
        Format::Bytecode => bytecode::write(module, &REGISTRY, output),
        Format::Tflite => litesmith_tfl::write(module, litesmith_devices::write_options(module), output),
        Format::GraphDef => output.write_all(&graph(module)?).map_err(failure),
        Format::GraphDefText => {
            output.write_all(proto::graph_to_text(&graph(module)?).as_bytes()).map_err(failure)
        }
        Format::SavedModel => unreachable!("a folder is no stream, so the options were refused"),
    })
}
