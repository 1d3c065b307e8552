//! Small changes to the attributes of a program's ops.

use std::sync::Arc;

use fastrand::Rng;
use litesmith_ir::{Attr, Attrs, Module, Value};

use super::changes::pick_op;
use super::constants::other_values;

pub const ACTIVATION: &str = "fused_activation_function";

/// These say what holds of the inputs, and do not change the op.
const PROMISES: &[&str] = &["unique_indices", "indices_are_sorted"];

/// Words that can stand in for each other.
const WORDS: &[&[&str]] = &[
    &["NONE", "RELU", "RELU6", "RELU_N1_TO_1"],
    &["SAME", "VALID"],
    &["NHWC", "NCHW"],
    &["REFLECT", "SYMMETRIC"],
    &["LT", "LE", "GT", "GE", "EQ", "NE"],
];

/// One that the op has, or one that it leaves at its default.
pub fn change_attribute(module: &mut Module, random: &mut Rng) -> Option<()> {
    // Scales along an axis would have to follow where an op moves that axis.
    let has_many_scales =
        |&value: &Value| module.ty(value).quantization().is_some_and(|params| params.scales.len() > 1);
    let suits = |op| !module.def(op).attrs.is_empty() && !module.results(op).iter().any(has_many_scales);
    let op = pick_op(module, random, suits)?;
    let name = random.choice(module.def(op).attrs).filter(|spec| !PROMISES.contains(&spec.name))?.name;
    let changed = other_attribute(module.op(op).attr_or_default(name)?.as_ref(), random)?;
    module.set_attr(op, name, changed);
    Some(())
}

fn other_attribute(attr: &Attr, random: &mut Rng) -> Option<Attr> {
    Some(match attr {
        Attr::Bool(flag) => Attr::Bool(!flag),
        &Attr::Int(number, ty) => {
            Attr::Int(random.choice([number + 1, number + 1, number - 1, number ^ 2, 0])?, ty)
        }
        &Attr::Float(number, ty) => {
            Attr::Float(random.choice([2.0 * number, 0.5 * number, -number, 0.0])?, ty)
        }
        Attr::Str(_) => {
            let word = attr.as_str()?;
            (*random.choice(*WORDS.iter().find(|words| words.contains(&word))?)?).into()
        }
        Attr::Array(items) if !items.is_empty() => {
            let (mut items, place) = (items.to_vec(), random.usize(..items.len()));
            items[place] = other_attribute(&items[place], random)?;
            Attr::array(items)
        }
        Attr::DenseArray(list) => Attr::dense_array(other_values(&list.tensor, random)?),
        Attr::Elements(list) => Attr::elements(list.ty, other_values(&list.tensor, random)?),
        Attr::Dialect(kind, fields) => {
            let (name, field) = random.choice(Vec::from_iter(fields.iter()))?;
            Attr::Dialect(
                kind,
                Arc::new(Attrs::clone(fields).with(name.to_owned(), other_attribute(field, random)?)),
            )
        }
        _ => return None,
    })
}
