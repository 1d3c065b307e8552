//! The conditions on sizes that the exporter met while it traced a program. The file holds them as Python.

use std::iter::Peekable;
use std::sync::LazyLock;
use std::vec::IntoIter;

use regex::{Captures, Regex};

/// It bounds the depth of the parser's recursion.
const MAX_TOKENS: usize = 500;
/// The exporter takes every size that it computes to be at least 2, but the program serves smaller ones too.
const ASSUMPTIONS: [&str; 3] = [" != 1", " >= 2", " > 1"];

type Operator = fn(f64, f64) -> f64;

/// With the weakest first. A truth value is 0 or 1.
static LEVELS: [&[(&str, Operator)]; 5] = [
    &[("or", f64::max)],
    &[("and", f64::min)],
    &[
        ("==", |a, b| (a == b).into()),
        ("!=", |a, b| (a != b).into()),
        ("<=", |a, b| (a <= b).into()),
        (">=", |a, b| (a >= b).into()),
        ("<", |a, b| (a < b).into()),
        (">", |a, b| (a > b).into()),
    ],
    &[("+", |a, b| a + b), ("-", |a, b| a - b)],
    &[
        ("*", |a, b| a * b),
        ("/", |a, b| a / b),
        ("//", |a, b| (a / b).floor()),
        ("%", |a, b| a - b * (a / b).floor()),
    ],
];

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

/// `guard` with each size as `spell` gives it for the input's name and the axis.
fn with_sizes(guard: &str, spell: impl Fn(&str, usize) -> Option<String>) -> String {
    static SIZE: LazyLock<Regex> = LazyLock::new(|| pattern(r"L(\[[\w.'\[\]]+)\.size\(\)\[(\d+)\]"));
    static WORD: LazyLock<Regex> = LazyLock::new(|| pattern(r"\w+"));
    let spelled = |size: &Captures| {
        // The input for `L['pair'][0]` is `pair_0`.
        let path: Vec<_> = WORD.find_iter(&size[1]).map(|word| word.as_str()).collect();
        let own = size[2].parse().ok().and_then(|axis| spell(&path.join("_").to_lowercase(), axis));
        own.unwrap_or_else(|| size[0].to_owned())
    };
    SIZE.replace_all(guard, spelled).into_owned()
}

/// `guard` as a user would write it, if it is false. One with a size that is not known, or that cannot be read, holds.
pub fn broken(guard: &str, size_of: impl Fn(&str, usize) -> Option<i64>) -> Option<String> {
    let is_assumed = ASSUMPTIONS.iter().any(|ending| guard.ends_with(ending));
    let numbers = with_sizes(guard, |name, axis| Some(size_of(name, axis)?.to_string()));
    (!is_assumed && value_of(&numbers)? == 0.0)
        .then(|| with_sizes(guard, |name, axis| Some(format!("{name}.shape[{axis}]"))))
}

fn value_of(text: &str) -> Option<f64> {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| pattern(r"[\w.]+|//|[=!<>]=|\S"));
    let tokens: Vec<_> = TOKEN.find_iter(text).map(|token| token.as_str()).collect();
    let mut parser = (tokens.len() <= MAX_TOKENS).then(|| Parser(tokens.into_iter().peekable()))?;
    parser.expression(0).filter(|_| parser.0.next().is_none())
}

struct Parser<'a>(Peekable<IntoIter<&'a str>>);

impl Parser<'_> {
    fn takes(&mut self, token: &str) -> bool {
        self.0.next_if_eq(&token).is_some()
    }

    fn expression(&mut self, level: usize) -> Option<f64> {
        let Some(operators) = LEVELS.get(level) else { return self.operand() };
        let mut value = self.expression(level + 1)?;
        while let Some((_, operator)) = operators.iter().find(|(token, _)| self.takes(token)) {
            value = operator(value, self.expression(level + 1)?);
        }
        Some(value)
    }

    fn operand(&mut self) -> Option<f64> {
        let (single, fold): (fn(f64) -> f64, Option<Operator>) = match self.0.next()? {
            "-" => return Some(-self.operand()?),
            "(" => return self.expression(0).filter(|_| self.takes(")")),
            "torch.sym_float" => (|x| x, None),
            "math.trunc" => (f64::trunc, None),
            "math.floor" => (f64::floor, None),
            "math.ceil" => (f64::ceil, None),
            "max" => (|x| x, Some(f64::max)),
            "min" => (|x| x, Some(f64::min)),
            number => return number.parse().ok(),
        };
        let mut value = self.takes("(").then(|| self.expression(0))??;
        while self.takes(",") {
            value = fold?(value, self.expression(0)?);
        }
        self.takes(")").then(|| single(value))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arithmetic_is_python_s() {
        for (text, value) in [
            ("(-1) + (7 // 2)*3", Some(8.0)),
            ("-7 // 2 == -4 and -7 % 3 == 2", Some(1.0)),
            ("1 > 2 or max(1, 5, 3) <= min(4, 9)", Some(0.0)),
            ("math.trunc(0.6*torch.sym_float(9)) - math.ceil(1 / 2)", Some(4.0)),
            ("2**3", None),
            ("(1 + 2", None),
            ("1 if 2 else 3", None),
        ] {
            assert_eq!(value_of(text), value, "{text}");
        }
    }

    #[test]
    fn only_a_guard_that_is_surely_false_is_broken() {
        let broken = |guard| broken(guard, |name, axis| (name == "pair_0" && axis == 1).then_some(9));
        assert_eq!(broken("(L['pair'][0].size()[1] % 4) == 0").unwrap(), "(pair_0.shape[1] % 4) == 0");
        assert_eq!(broken("(L['pair'][0].size()[1] % 3) == 0"), None);
        assert_eq!(broken("(L['pair'][0].size()[0] % 4) == 0"), None);
        assert_eq!(broken("(L['pair'][0].size()[1] // 5) != 1"), None);
    }
}
