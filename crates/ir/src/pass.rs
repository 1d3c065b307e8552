//! Named passes, their options, and the pipelines that run them.

use std::fmt;
use std::str::FromStr;

use crate::rewrite::{Driver, Rewrite};
use crate::{Module, Result, Session, error, verify};

pub struct Pass {
    pub name: &'static str,
    /// One line for `--help`.
    pub about: &'static str,
    pub options: &'static [PassOption],
    /// All the rewrites that it may apply.
    pub rewrites: &'static [&'static [Rewrite]],
    pub run: fn(&mut Module, &Step, &mut Session) -> Result<()>,
}

pub struct PassOption {
    pub name: &'static str,
    pub default: &'static str,
    pub about: &'static str,
}

impl Pass {
    pub const fn new(
        name: &'static str,
        about: &'static str,
        run: fn(&mut Module, &Step, &mut Session) -> Result<()>,
    ) -> Self {
        Self { name, about, options: &[], rewrites: &[], run }
    }

    /// A pass that applies `rewrites` until none fires.
    pub const fn rewriting(
        name: &'static str,
        about: &'static str,
        rewrites: &'static [&'static [Rewrite]],
    ) -> Self {
        let apply = Self::new(name, about, |module, step, session| {
            Driver::new(step.pass.rewrites).run(module, session)
        });
        Self { rewrites, ..apply }
    }
}

/// A pass with values for its options: one step of a pipeline.
#[derive(Clone)]
pub struct Step {
    pub pass: &'static Pass,
    given: Vec<(&'static str, String)>,
}

impl Step {
    pub fn of(pass: &'static Pass) -> Self {
        Self { pass, given: Vec::new() }
    }

    pub fn with(mut self, name: &str, value: impl fmt::Display) -> Result<Self> {
        let names = || self.pass.options.iter().map(|option| option.name);
        let unknown =
            || error!("the pass `{}` has no option `{name}`", self.pass.name).suggest(name, names());
        let name = names().find(|&own| own == name).ok_or_else(unknown)?;
        self.given.retain(|(other, _)| *other != name);
        self.given.push((name, value.to_string()));
        Ok(self)
    }

    /// The option's value as given, or its default.
    pub fn text(&self, name: &str) -> &str {
        let given = self.given.iter().find(|(own, _)| *own == name).map(|(_, value)| value.as_str());
        let default =
            || self.pass.options.iter().find(|option| option.name == name).map(|option| option.default);
        given.or_else(default).expect("a pass reads only the options that it declares")
    }

    pub fn get<T: FromStr>(&self, name: &str) -> Result<T> {
        self.parse(name, self.text(name))
    }

    pub fn flag(&self, name: &str) -> Result<bool> {
        match self.text(name) {
            "1" => Ok(true),
            "0" => Ok(false),
            other => self.parse(name, &other.to_lowercase()),
        }
    }

    /// A list separated by commas.
    pub fn list<T: FromStr>(&self, name: &str) -> Result<Vec<T>> {
        self.text(name)
            .split(',')
            .map(str::trim)
            .filter(|item| !item.is_empty())
            .map(|item| self.parse(name, item))
            .collect()
    }

    fn parse<T: FromStr>(&self, name: &str, text: &str) -> Result<T> {
        text.parse()
            .map_err(|_| error!("`{text}` is not a value for the option `{name}` of `{}`", self.pass.name))
    }
}

/// As in MLIR's pipelines: `name{option=value}`.
impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let option = |(name, value): &(&str, String)| match value.contains([' ', '{', '}', '(', ')']) {
            true => format!("{name}=\"{value}\""),
            false => format!("{name}={value}"),
        };
        let options: Vec<_> = self.given.iter().map(option).collect();
        f.write_str(self.pass.name)?;
        if options.is_empty() { Ok(()) } else { write!(f, "{{{}}}", options.join(" ")) }
    }
}

#[derive(Clone, Default)]
pub struct Pipeline {
    pub steps: Vec<Step>,
}

impl Pipeline {
    /// Adds passes with their default options.
    pub fn add(&mut self, passes: &[&'static Pass]) {
        self.steps.extend(passes.iter().copied().map(Step::of));
    }

    pub fn run(&self, module: &mut Module, session: &mut Session) -> Result<()> {
        self.run_with(module, session, &mut |_, _| {})
    }

    /// Calls `after` when each step is done.
    pub fn run_with(
        &self,
        module: &mut Module,
        session: &mut Session,
        after: &mut dyn FnMut(&Step, &Module),
    ) -> Result<()> {
        let outer = std::mem::replace(&mut session.pending, self.steps.iter().cloned().collect());
        let outcome = run_pending(module, session, after);
        session.pending = outer;
        outcome
    }
}

fn run_pending(
    module: &mut Module,
    session: &mut Session,
    after: &mut dyn FnMut(&Step, &Module),
) -> Result<()> {
    while let Some(step) = session.pending.pop_front() {
        if session.is_disabled(step.pass.name) {
            continue;
        }
        crate::Interrupt::check()?;
        (step.pass.run)(module, &step, session)?;
        after(&step, module);
        if session.verifies_each_pass {
            verify::module(module)
                .map_err(|error| error.note(format!("after the pass `{}`", step.pass.name)))?;
        }
    }
    Ok(())
}

/// The argument of `-pass-pipeline`.
impl fmt::Display for Pipeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "builtin.module({})", self.steps.iter().map(Step::to_string).collect::<Vec<_>>().join(","))
    }
}
