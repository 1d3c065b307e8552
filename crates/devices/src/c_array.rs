//! A model as source code for a microcontroller: its bytes, its inputs and outputs, and the ops to register.

use std::collections::BTreeSet;
use std::io::{self, Write};

use litesmith_ir::{Endpoint, Module, Signature};
use litesmith_tfl::ops::VAR_HANDLE;

use crate::runtime::operators;
use crate::support::micro;

const BYTES_PER_LINE: usize = 16;

pub struct CArray<'a> {
    pub module: &'a Module,
    /// The module as a .tflite file.
    pub model: &'a [u8],
    /// What the identifiers begin with. It may be any text.
    pub name: &'a str,
    /// Whether several files may include the result, each for a copy of its own.
    pub is_header: bool,
}

/// A C string literal. Octal escapes leave nothing for a compiler to read as a quote, a trigraph or a comment.
fn literal(text: &str) -> String {
    let escape = |byte: u8| match byte.is_ascii_alphanumeric() || b" _-.:/".contains(&byte) {
        true => char::from(byte).into(),
        false => format!("\\{byte:03o}"),
    };
    format!("\"{}\"", text.bytes().map(escape).collect::<String>())
}

fn identifier(text: &str) -> String {
    let words: Vec<&str> =
        text.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let begins_with_letter = words.first().is_some_and(|word| word.starts_with(char::is_alphabetic));
    [&["model"][..usize::from(!begins_with_letter)], &words].concat().join("_").to_lowercase()
}

impl CArray<'_> {
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let name = identifier(self.name);
        let prefix = name.to_uppercase();
        writeln!(
            out,
            "/* A model for LiteRT for Microcontrollers, written by litesmith. It compiles as C11 and as C++. */"
        )?;
        writeln!(out, "#ifndef {prefix}_MODEL_INCLUDED\n#define {prefix}_MODEL_INCLUDED\n")?;
        if let Some(bytes) = crate::Arena::of(self.module).map(|arena| arena.bytes()) {
            writeln!(out, "/* An estimate, for the reference kernels. Optimized ones may need more. */")?;
            writeln!(out, "#define {prefix}_ARENA_BYTES {bytes}")?;
        }
        writeln!(out, "/* If there are any, give the interpreter MicroResourceVariables for this many. */")?;
        writeln!(out, "#define {prefix}_VARIABLE_COUNT {}", self.variable_count())?;
        if let Some(signature) = Signature::all(self.module).first() {
            write_endpoints(out, &format!("{prefix}_INPUT"), &signature.inputs)?;
            write_endpoints(out, &format!("{prefix}_OUTPUT"), &signature.outputs)?;
        }
        self.write_resolver(out, &name, &prefix)?;
        self.write_bytes(out, &name)?;
        writeln!(out, "\n#endif")
    }

    fn variable_count(&self) -> usize {
        let handles = operators(self.module).into_iter().filter(|&op| self.module.is(op, &VAR_HANDLE));
        let names =
            handles.map(|op| ["container", "shared_name"].map(|name| self.module.op(op).str(name).ok()));
        names.collect::<BTreeSet<_>>().len()
    }

    fn write_resolver(&self, out: &mut dyn Write, name: &str, prefix: &str) -> io::Result<()> {
        let (mut methods, mut custom) = (BTreeSet::new(), BTreeSet::new());
        for op in operators(self.module).into_iter().map(|op| self.module.op(op)) {
            match micro::resolver(op) {
                Some(method) => methods.insert(method),
                None => custom.insert(op.str("custom_code").unwrap_or(op.name())),
            };
        }
        writeln!(out, "\n#define {prefix}_OP_COUNT {}", methods.len() + custom.len())?;
        for (position, code) in custom.iter().enumerate() {
            writeln!(out, "/* Register a kernel of your own for this op, with AddCustom. */")?;
            writeln!(out, "#define {prefix}_CUSTOM_OP_{position} {}", literal(code))?;
        }
        writeln!(out, "\n#ifdef __cplusplus")?;
        writeln!(
            out,
            "/* Fills a tflite::MicroMutableOpResolver<{prefix}_OP_COUNT>, and returns whether that worked. */"
        )?;
        writeln!(out, "template <typename Resolver>\nbool {name}_add_ops(Resolver& resolver) {{")?;
        methods.iter().try_for_each(|method| writeln!(out, "  if (resolver.Add{method}()) return false;"))?;
        if methods.is_empty() {
            writeln!(out, "  (void)resolver;")?;
        }
        writeln!(out, "  return true;\n}}\n#else\n#include <stdalign.h>\n#endif\n")
    }

    fn write_bytes(&self, out: &mut dyn Write, name: &str) -> io::Result<()> {
        let storage = if self.is_header { "static " } else { "" };
        if !self.is_header {
            // In C++, a constant is private to its file unless it is declared so first.
            writeln!(
                out,
                "extern const unsigned char {name}_data[];\nextern const unsigned int {name}_data_len;\n"
            )?;
        }
        writeln!(out, "{storage}const unsigned int {name}_data_len = {};", self.model.len())?;
        writeln!(out, "alignas(16) {storage}const unsigned char {name}_data[] = {{")?;
        for line in self.model.chunks(BYTES_PER_LINE) {
            write!(out, " ")?;
            line.iter().try_for_each(|byte| write!(out, " {byte:#04x},"))?;
            writeln!(out)?;
        }
        writeln!(out, "}};")
    }
}

fn write_endpoints(out: &mut dyn Write, prefix: &str, endpoints: &[Endpoint]) -> io::Result<()> {
    for (position, endpoint) in endpoints.iter().enumerate() {
        writeln!(out, "\n/* {} */", endpoint.ty.describe())?;
        writeln!(out, "#define {prefix}_{position}_NAME {}", literal(&endpoint.name(position)))?;
        if let Some(params) = endpoint.ty.quantization().filter(|params| params.scales.len() == 1) {
            writeln!(out, "#define {prefix}_{position}_SCALE {:e}f", params.scales[0] as f32)?;
            writeln!(out, "#define {prefix}_{position}_ZERO_POINT ({})", params.zero_points[0])?;
        }
    }
    Ok(())
}
