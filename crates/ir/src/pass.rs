//! Passes, their typed settings, and the pipelines that run them. Their names belong to `litesmith opt`.

use std::any::Any;
use std::ops::Deref;
use std::sync::Arc;

use crate::rewrite::{Driver, Rewrite};
use crate::{Interrupt, Module, Result, Session, verify};

/// A change to a module, with settings of type `S`. `C` holds what it shares with the other passes of a run.
pub struct Pass<S = (), C = Session> {
    /// One line for `--help`.
    pub about: &'static str,
    /// All the rewrites that it may apply.
    pub rewrites: &'static [&'static [Rewrite]],
    pub run: fn(&mut Module, &Config<S>, &mut C) -> Result<()>,
}

/// What a pass runs with. It reads as its settings.
pub struct Config<S = ()> {
    pub rewrites: &'static [&'static [Rewrite]],
    settings: S,
}

impl<S> Deref for Config<S> {
    type Target = S;

    fn deref(&self) -> &S {
        &self.settings
    }
}

impl<S, C> Pass<S, C> {
    pub const fn new(about: &'static str, run: fn(&mut Module, &Config<S>, &mut C) -> Result<()>) -> Self {
        Self { about, rewrites: &[], run }
    }
}

impl Pass {
    /// A pass that applies `rewrites` until none fires.
    pub const fn rewriting(about: &'static str, rewrites: &'static [&'static [Rewrite]]) -> Self {
        Self {
            about,
            rewrites,
            run: |module, config, session| Driver::new(config.rewrites).run(module, session),
        }
    }
}

impl<S: Any + Send + Sync, C: 'static> Pass<S, C> {
    pub fn with(&'static self, settings: S) -> Step<C> {
        let config = Arc::new(Config { rewrites: self.rewrites, settings });
        let own = config.clone();
        let run = Arc::new(move |module: &mut Module, context: &mut C| (self.run)(module, &own, context));
        Step { about: self.about, pass: self.address(), config, run }
    }

    /// With the default settings.
    pub fn step(&'static self) -> Step<C>
    where
        S: Default,
    {
        self.with(S::default())
    }

    fn address(&'static self) -> usize {
        std::ptr::from_ref(self).addr()
    }
}

/// A pass that needs only a session, whatever the type of its settings.
pub trait DefaultPass: Sync {
    fn default_step(&'static self) -> Step;
}

impl<S: Any + Default + Send + Sync> DefaultPass for Pass<S> {
    fn default_step(&'static self) -> Step {
        self.step()
    }
}

/// A context that has the context `P` of simpler passes as a part.
pub trait Holds<P> {
    fn part(&mut self) -> &mut P;
}

impl<C> Holds<C> for C {
    fn part(&mut self) -> &mut C {
        self
    }
}

type Run<C> = dyn Fn(&mut Module, &mut C) -> Result<()> + Send + Sync;

/// A pass with its settings: one step of a pipeline.
pub struct Step<C = Session> {
    pub about: &'static str,
    /// The address of the pass, which is a static.
    pass: usize,
    config: Arc<dyn Any + Send + Sync>,
    run: Arc<Run<C>>,
}

impl<C> Clone for Step<C> {
    fn clone(&self) -> Self {
        Self { about: self.about, pass: self.pass, config: self.config.clone(), run: self.run.clone() }
    }
}

impl<C: 'static> Step<C> {
    pub fn run(&self, module: &mut Module, context: &mut C) -> Result<()> {
        (self.run)(module, context)
    }

    /// Its settings, if it is a step of `pass`.
    pub fn settings<S: Any + Send + Sync, P>(&self, pass: &'static Pass<S, P>) -> Option<&S> {
        let config: &Config<S> = self.config.downcast_ref()?;
        (self.pass == pass.address()).then_some(&config.settings)
    }

    pub fn is<S: Any + Send + Sync, P>(&self, pass: &'static Pass<S, P>) -> bool {
        self.settings(pass).is_some()
    }

    /// The same step, for a pipeline with a larger context.
    pub fn lifted<Outer: Holds<C>>(self) -> Step<Outer> {
        let Self { about, pass, config, run } = self;
        Step {
            about,
            pass,
            config,
            run: Arc::new(move |module, context: &mut Outer| run(module, context.part())),
        }
    }
}

pub struct Pipeline<C = Session> {
    pub steps: Vec<Step<C>>,
}

impl<C> Default for Pipeline<C> {
    fn default() -> Self {
        Self { steps: Vec::new() }
    }
}

impl<C> Clone for Pipeline<C> {
    fn clone(&self) -> Self {
        Self { steps: self.steps.clone() }
    }
}

impl Pipeline {
    /// Of passes with their default settings.
    pub fn of(passes: &[&'static dyn DefaultPass]) -> Self {
        Self { steps: passes.iter().map(|pass| pass.default_step()).collect() }
    }
}

impl<C: Holds<Session> + 'static> Pipeline<C> {
    /// Adds passes with their default settings.
    pub fn add(&mut self, passes: &[&'static dyn DefaultPass]) {
        self.extend(Pipeline::of(passes).steps);
    }

    pub fn push<P: 'static>(&mut self, step: Step<P>)
    where
        C: Holds<P>,
    {
        self.steps.push(step.lifted());
    }

    pub fn extend<P: 'static>(&mut self, steps: impl IntoIterator<Item = Step<P>>)
    where
        C: Holds<P>,
    {
        self.steps.extend(steps.into_iter().map(Step::lifted));
    }

    pub fn has<S: Any + Send + Sync, P>(&self, pass: &'static Pass<S, P>) -> bool {
        self.steps.iter().any(|step| step.is(pass))
    }

    pub fn run(&self, module: &mut Module, context: &mut C) -> Result<()> {
        self.run_with(module, context, &mut |_, _| {})
    }

    /// Calls `after` when each step is done.
    pub fn run_with(
        &self,
        module: &mut Module,
        context: &mut C,
        after: &mut dyn FnMut(&Step<C>, &Module),
    ) -> Result<()> {
        for step in &self.steps {
            Interrupt::check()?;
            step.run(module, context)?;
            after(step, module);
            if Holds::<Session>::part(context).verifies_each_pass {
                verify::module(module)
                    .map_err(|error| error.note(format!("after this pass: {}", step.about)))?;
            }
        }
        Ok(())
    }
}
