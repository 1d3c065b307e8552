//! Holding the sizes that a user sets to what the program was exported for.

mod guards;

use std::collections::BTreeMap;
use std::sync::LazyLock;

use litesmith_ir::{
    Attr, Attrs, Config, DYNAMIC, Diagnostic, Error, Module, Pass, Result, Session, Signature, error,
};
use regex::Regex;

use crate::dialect::{INPUT_SIZES, SIZE_GUARDS, SIZE_RANGES};

pub static CHECK_INPUT_SIZES: Pass = Pass::new(
    "Check fixed sizes against a PyTorch program's constraints, and fix those that follow from them",
    run,
);

/// The exporter takes every dynamic size to be at least this, but the program serves smaller ones too.
const ASSUMED_MINIMUM: i64 = 2;

/// `factor * symbol + offset`, which is all that the size of an input can be.
#[derive(Debug, PartialEq)]
struct Linear<'a> {
    symbol: &'a str,
    factor: i64,
    offset: i64,
}

impl<'a> Linear<'a> {
    /// From SymPy's notation, such as `Add(Mul(Integer(2), Symbol('s0', integer=True)), Integer(1))`.
    fn parse(text: &'a str) -> Option<Self> {
        static FORM: LazyLock<Regex> = LazyLock::new(|| {
            let symbol = r"Symbol\('(?<symbol>\w+)'[^()]*\)";
            let term = format!(r"(?:Mul\(Integer\((?<factor>\d+)\), )?{symbol}\)?");
            Regex::new(&format!(r"^(?:Add\()?{term}(?:, Integer\((?<offset>-?\d+)\)\))?$"))
                .expect("the pattern is valid")
        });
        let parts = FORM.captures(text)?;
        let number = |name, usual: i32| parts.name(name).map_or(Some(usual), |own| own.as_str().parse().ok());
        let factor = number("factor", 1).filter(|&factor| factor > 0)?;
        Some(Self {
            symbol: parts.name("symbol")?.as_str(),
            factor: factor.into(),
            offset: number("offset", 0)?.into(),
        })
    }

    fn at(&self, value: i64) -> i64 {
        self.factor.saturating_mul(value).saturating_add(self.offset)
    }
}

/// A dynamic axis of an input.
struct Axis<'a> {
    input: usize,
    axis: usize,
    size: Linear<'a>,
    /// As in "axis 1 of `ids`".
    description: String,
}

fn run(module: &mut Module, _: &Config, session: &mut Session) -> Result<()> {
    for signature in Signature::all(module) {
        let listed = |name| module.attrs(signature.function).get(name).and_then(Attr::as_dict).cloned();
        let (Some(sizes), Some(ranges)) = (listed(INPUT_SIZES), listed(SIZE_RANGES)) else { continue };
        let mut shapes: Vec<Vec<i64>> =
            signature.inputs.iter().map(|input| input.ty.shape().unwrap_or_default().to_vec()).collect();
        let axes = dynamic_axes(&signature, &sizes);
        let values = solve(&axes, &shapes, &ranges)?;
        for Axis { input, axis, size, .. } in &axes {
            shapes[*input][*axis] =
                values.get(size.symbol).map_or(DYNAMIC, |&(value, _)| size.at(value).max(0));
        }
        session.remarks.extend(broken_guard(module, &signature, &shapes));
        let body = module.body(signature.function).expect("a signature has a body");
        for (argument, shape) in module.arguments(body).to_vec().into_iter().zip(shapes) {
            module.set_type(argument, module.ty(argument).with_shape(&shape));
        }
        module.sync_function_type(signature.function);
    }
    Ok(())
}

/// A warning only, as many guards are about strides or PyTorch's choice of a kernel, which change no result.
fn broken_guard(module: &Module, signature: &Signature, shapes: &[Vec<i64>]) -> Option<Diagnostic> {
    let names = signature.input_names();
    let size_of = |name: &str, axis: usize| {
        let input = names.iter().position(|own| own == name)?;
        shapes[input].get(axis).copied().filter(|&size| size != DYNAMIC)
    };
    let listed = module.attrs(signature.function).get(SIZE_GUARDS)?.as_array()?;
    let guard = listed.iter().find_map(|guard| guards::broken(guard.as_str()?, size_of))?;
    Some(Diagnostic {
        help: Some("give other sizes with `--input-shape`, or export the model with these".into()),
        ..Diagnostic::warning(format!(
            "the program was traced where `{guard}`, so it may not compute what the model does at these sizes"
        ))
    })
}

fn dynamic_axes<'a>(signature: &Signature, sizes: &'a Attrs) -> Vec<Axis<'a>> {
    let mut axes = Vec::new();
    for (input, name) in signature.input_names().iter().enumerate() {
        let own = sizes
            .get(name)
            .and_then(Attr::as_array)
            .filter(|own| Some(own.len()) == signature.inputs[input].ty.rank());
        for (axis, size) in own.unwrap_or_default().iter().enumerate() {
            let description = format!("axis {axis} of `{}`", name.escape_debug());
            axes.extend(size.as_str().and_then(Linear::parse).map(|size| Axis {
                input,
                axis,
                size,
                description,
            }));
        }
    }
    axes
}

/// The value of each symbol that a fixed size decides, with the axis that does.
fn solve<'a>(
    axes: &'a [Axis],
    shapes: &[Vec<i64>],
    ranges: &Attrs,
) -> Result<BTreeMap<&'a str, (i64, &'a str)>> {
    let mut values = BTreeMap::new();
    for Axis { input, axis, size, description } in axes {
        let given = shapes[*input][*axis];
        if given == DYNAMIC {
            continue;
        }
        let refuse = |demand: String| -> Error {
            error!("{description} cannot be {given}: the program was exported for {demand}").help(
                "give another size with `--input-shape`, or export the model with other `dynamic_shapes`",
            )
        };
        let value = given.saturating_sub(size.offset).div_euclid(size.factor);
        if size.at(value) != given {
            let examples = [value, value + 1].map(|near| size.at(near));
            return Err(refuse(format!(
                "sizes in steps of {}, such as {} and {}",
                size.factor, examples[0], examples[1]
            )));
        }
        match ranges.get(size.symbol).and_then(Attr::as_ints).as_deref() {
            Some(&[least, _]) if value < least && least > ASSUMED_MINIMUM => {
                return Err(refuse(format!("at least {}", size.at(least))));
            }
            Some(&[_, most]) if value > most => return Err(refuse(format!("at most {}", size.at(most)))),
            _ => {}
        }
        let (first, decider) = *values.entry(size.symbol).or_insert((value, description.as_str()));
        if first != value {
            return Err(refuse(format!("{} there, which follows from {decider}", size.at(first))));
        }
    }
    Ok(values)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_linear_in_one_symbol() {
        let linear = |factor, offset| Some(Linear { symbol: "s7", factor, offset });
        let symbol = "Symbol('s7', positive=True, integer=True)";
        assert_eq!(Linear::parse(symbol), linear(1, 0));
        assert_eq!(Linear::parse(&format!("Mul(Integer(32), {symbol})")), linear(32, 0));
        assert_eq!(Linear::parse(&format!("Add({symbol}, Integer(3))")), linear(1, 3));
        assert_eq!(Linear::parse(&format!("Add(Mul(Integer(2), {symbol}), Integer(-1))")), linear(2, -1));
        assert_eq!(Linear::parse(&format!("Mul({symbol}, {symbol})")), None);
    }
}
