//! The text of pipelines and of pass options.

use litesmith_ir::{Result, ensure, error};

use super::passes::PASSES;
use super::row::{Given, NamedPass};
use crate::quantize::{Pipeline, Step};

/// The ops that a pipeline can be nested on. Our passes find their own ops, so nesting changes nothing.
const ANCHORS: &[&str] = &["builtin.module", "func.func", "any"];
const QUOTES: [(char, char); 3] = [('"', '"'), ('\'', '\''), ('{', '}')];

/// A pass with the options that were typed for it.
pub(crate) struct Invocation {
    pass: &'static NamedPass,
    given: Given,
}

impl Invocation {
    /// `options` is as in `a=1 b="x y" c`, where `c` means `c=true`.
    pub fn new(pass: &'static NamedPass, options: &str) -> Result<Self> {
        let mut invocation = Self { pass, given: Vec::new() };
        for option in split_outside_brackets(options, char::is_whitespace)? {
            let (name, value) = option.split_once('=').unwrap_or((option, "true"));
            let bare = QUOTES.into_iter().find_map(|(open, close)| inside(value, open, close));
            invocation.set(name, bare.unwrap_or(value))?;
        }
        Ok(invocation)
    }

    pub fn has_option(&self, name: &str) -> bool {
        self.pass.options.iter().any(|option| option.name == name)
    }

    pub fn set(&mut self, name: &str, value: &str) -> Result<()> {
        let names = || self.pass.options.iter().map(|option| option.name);
        let unknown =
            || error!("the pass `{}` has no option `{name}`", self.pass.name).suggest(name, names());
        self.given.push((names().find(|&own| own == name).ok_or_else(unknown)?, value.into()));
        Ok(())
    }

    pub fn steps(&self) -> Result<Vec<Step>> {
        let mut steps = vec![self.pass.codec.step(&self.given)?];
        if let Some((_, sequel)) = self.given.iter().rfind(|(name, _)| Some(*name) == self.pass.sequel) {
            for name in sequel.split(',').map(str::trim).filter(|name| !name.is_empty()) {
                steps.extend(Self::new(find(name)?, "")?.steps()?);
            }
        }
        Ok(steps)
    }
}

fn find(name: &str) -> Result<&'static NamedPass> {
    let names = PASSES.iter().map(|pass| pass.name);
    super::pass(name).ok_or_else(|| error!("there is no pass `{name}`").suggest(name, names))
}

/// The name of a step's pass, and the options that differ from its defaults.
pub(super) fn describe(step: &Step) -> (&'static str, Given) {
    let mut named = PASSES.iter().filter_map(|pass| Some((pass.name, pass.codec.given(step)?)));
    named.next().expect("every pass has a name")
}

/// The argument of `-pass-pipeline`.
pub(crate) fn print(pipeline: &Pipeline) -> String {
    let option = |(name, value): (&str, String)| match value.contains([' ', '{', '}', '(', ')']) {
        true => format!("{name}=\"{value}\""),
        false => format!("{name}={value}"),
    };
    let step = |step: &Step| {
        let (name, given) = describe(step);
        let options: Vec<_> = given.into_iter().map(option).collect();
        if options.is_empty() { name.into() } else { format!("{name}{{{}}}", options.join(" ")) }
    };
    format!("builtin.module({})", pipeline.steps.iter().map(step).collect::<Vec<_>>().join(","))
}

/// The passes of `builtin.module(a,func.func(b{x=1 y=2}))`.
pub(crate) fn parse(text: &str) -> Result<Vec<Invocation>> {
    let (mut pending, mut invocations) = (vec![text], Vec::new());
    while let Some(item) = pending.pop().map(str::trim) {
        let items = split_outside_brackets(item, |character| character == ',')?;
        if items != [item] {
            pending.extend(items.into_iter().rev());
            continue;
        }
        let (name, rest) = item.split_at(item.find(['(', '{']).unwrap_or(item.len()));
        let name = name.trim();
        if let Some(inner) = inside(rest, '(', ')') {
            ensure!(
                ANCHORS.contains(&name),
                "a pipeline can be nested on {}, but not on `{name}`",
                ANCHORS.join(", ")
            );
            pending.push(inner);
            continue;
        }
        invocations.push(Invocation::new(find(name)?, inside(rest, '{', '}').unwrap_or(rest))?);
    }
    Ok(invocations)
}

fn inside(text: &str, open: char, close: char) -> Option<&str> {
    text.strip_prefix(open)?.strip_suffix(close)
}

/// Leaves out empty parts.
fn split_outside_brackets(text: &str, is_separator: fn(char) -> bool) -> Result<Vec<&str>> {
    let mut closers = Vec::new();
    let parts = text.split(|character| {
        match (closers.last(), character) {
            (Some(&closer), _) if closer == character => _ = closers.pop(),
            (Some('"' | '\''), _) => {}
            (_, '(') => closers.push(')'),
            (_, '{') => closers.push('}'),
            (_, '"' | '\'') => closers.push(character),
            _ => {}
        }
        closers.is_empty() && is_separator(character)
    });
    let parts = parts.filter(|part| !part.is_empty()).collect();
    closers.last().map_or(Ok(parts), |closer| Err(error!("`{text}` lacks a closing `{closer}`")))
}
