//! How a program's calls are held in a module.
//!
//! An op has the name of the function that it calls, such as `aten.add.Tensor`, and an attribute for each argument that
//! was given. An argument that is computed is an [`Operand`]. `None` is left out, or is a unit inside a list.

use litesmith_ir::def::Effect;
use litesmith_ir::{Attr, Dialect, Module, OpDef, attrs};

pub static ATEN: Dialect = Dialect { is_open: true, ..Dialect::new("aten", &[]) };
/// Python's operators on sizes, the ops of other libraries, and our own.
pub static TORCH: Dialect = Dialect { is_open: true, ..Dialect::new("torch", &[]) };

/// Gives its first operand with the last one written to a view of it. The other operands and the arguments are those
/// of the view's op, which is named by [`VIEW`].
pub const WRITE_TO_VIEW: &str = "torch.write_to_view";
pub const VIEW: &str = "torch.view";
/// How many results the view's op has, and which of them is written to.
pub const VIEW_RESULTS: &str = "torch.view_results";
pub const VIEW_RESULT: &str = "torch.view_result";
/// The user's line of Python that made the call.
pub const SOURCE: &str = "torch.source";
/// On a function: the inputs that the program writes to.
pub const WRITTEN_INPUTS: &str = "torch.written_inputs";
/// On a function: the expression for each size of each input.
pub const INPUT_SIZES: &str = "torch.input_sizes";
/// On a function: the least and the greatest value of each symbol.
pub const SIZE_RANGES: &str = "torch.size_ranges";
/// On a function: the other conditions on its inputs' sizes, in Python.
pub const SIZE_GUARDS: &str = "torch.size_guards";

/// An argument that is the op's operand with this number.
#[derive(Clone, Copy)]
pub enum Operand {
    Tensor(usize),
    /// A Python number, which gives way to tensors in type promotion.
    Number(usize),
}

impl Operand {
    pub fn of(attr: &Attr) -> Option<Self> {
        let index = |key| usize::try_from(attr.as_dict()?.get(key)?.as_int()?).ok();
        index("tensor").map(Self::Tensor).or_else(|| index("number").map(Self::Number))
    }

    pub fn index(self) -> usize {
        let (Self::Tensor(index) | Self::Number(index)) = self;
        index
    }
}

impl From<Operand> for Attr {
    fn from(operand: Operand) -> Self {
        match operand {
            Operand::Tensor(index) => attrs!["tensor" => index as i64].into(),
            Operand::Number(index) => attrs!["number" => index as i64].into(),
        }
    }
}

/// The name of the op for a call of `target`, which is a path in Python.
pub fn op_name(target: &str) -> String {
    let target = target.strip_suffix(".default").unwrap_or(target);
    match target.strip_prefix("torch.ops.aten.") {
        Some(name) => format!("aten.{name}"),
        None => format!("torch.{}", target.strip_prefix("torch.").unwrap_or(target)),
    }
}

/// An op's name without its dialect and its overload: `add`, `_operator.add`, `torchvision.nms`.
pub fn function_of(name: &str) -> &str {
    let (path, parts) = match (name.strip_prefix("aten."), name.strip_prefix("torch.ops.")) {
        (Some(path), _) => (path, 1),
        (_, Some(path)) => (path, 2),
        _ => return name.strip_prefix("torch.").unwrap_or(name),
    };
    path.match_indices('.').nth(parts - 1).map_or(path, |(end, _)| &path[..end])
}

pub fn pure_op(name: &str) -> &'static OpDef {
    OpDef::unregistered_with(name, Effect::Pure)
}

pub fn is_own(def: &OpDef) -> bool {
    [ATEN.name, TORCH.name].contains(&def.dialect())
}

pub fn is_used_in(module: &Module) -> bool {
    module.all_ops().into_iter().any(|op| is_own(module.def(op)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_function_is_named_without_its_overload() {
        let function = |target| function_of(&op_name(target)).to_owned();
        assert_eq!(function("torch.ops.aten.add.Tensor"), "add");
        assert_eq!(function("torch.ops.aten.relu.default"), "relu");
        assert_eq!(function("torch.ops.torchvision.nms.default"), "torchvision.nms");
        assert_eq!(function("torch.ops.library.scale.per_channel"), "library.scale");
        assert_eq!(function("_operator.add"), "_operator.add");
        assert_eq!(function("torch.sym_max"), "sym_max");
    }
}
