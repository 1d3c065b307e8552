//! int32 in place of int64 at a model's edges.

use litesmith_ir::rewrite::{Match, Rewriter};
use litesmith_ir::{Attrs, Config, Endpoint, Module, Pass, Result, Session, Signature, Type, Value, error};
use litesmith_tensor::DType;
use litesmith_tfl::ops::CAST;

use super::{change_input, change_output};

pub static INT32_IO: Pass<Int32Io> = Pass::new("Make int64 inputs and outputs int32", run);

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Int32Io {
    pub inputs: bool,
    pub outputs: bool,
}

fn cast(ir: &mut Rewriter, value: Value, ty: Type) -> Match<Value> {
    ir.build_as(&CAST, &[value], Attrs::new(), ty)
}

fn is_wide(end: &Endpoint) -> bool {
    end.ty.dtype() == Some(DType::I64)
}

impl Int32Io {
    /// The sides on which the module has an int64.
    pub(super) fn of(module: &Module) -> Self {
        let all = Signature::all(module);
        Self {
            inputs: all.iter().flat_map(|signature| &signature.inputs).any(is_wide),
            outputs: all.iter().flat_map(|signature| &signature.outputs).any(is_wide),
        }
    }

    pub(super) fn apply(self, module: &mut Module) -> Result<()> {
        for signature in Signature::all(module) {
            let Some(body) = module.body(signature.function) else { continue };
            for (position, input) in
                signature.inputs.iter().enumerate().filter(|(_, end)| self.inputs && is_wide(end))
            {
                change_input(module, body, position, input.ty.with_element(DType::I32), cast)?;
            }
            for (position, output) in
                signature.outputs.iter().enumerate().filter(|(_, end)| self.outputs && is_wide(end))
            {
                change_output(module, body, position, |ir, result| {
                    cast(ir, result, output.ty.with_element(DType::I32))
                })?;
            }
            module.sync_function_type(signature.function);
        }
        Ok(())
    }
}

fn run(module: &mut Module, config: &Config<Int32Io>, _: &mut Session) -> Result<()> {
    let wide = Int32Io::of(module);
    if config.inputs && wide.inputs || config.outputs && wide.outputs {
        return config.apply(module);
    }
    let (flag, side) = match (config.inputs, config.outputs) {
        (true, false) => ("input", "input"),
        (false, true) => ("output", "output"),
        _ => ("io", "input or output"),
    };
    Err(error!("`--{flag}-type int32` has no effect, as the model has no int64 {side}"))
}
