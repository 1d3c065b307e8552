//! What the passes of a conversion share.

use litesmith_ir::{Holds, Session};
use litesmith_quant::{self as quant, Provenance, Statistics};

use super::findings::Findings;
use super::references::{Reference, SetAside};
use crate::memory;
use crate::recipe::Recipe;

pub(crate) type Step = litesmith_ir::Step<Context>;
pub(crate) type Pipeline = litesmith_ir::Pipeline<Context>;

pub(crate) struct Context {
    pub quant: quant::Context,
    /// For the statistics files that are read.
    pub provenance: Provenance,
    /// The one that was applied, with the choices that were made since.
    pub recipe: Option<Recipe>,
    /// Samples from all over the calibration data, for the check of the written model.
    pub(super) checked: Vec<Reference>,
    pub(super) set_aside: Option<SetAside>,
    /// `None` unless the model is being quantized.
    pub findings: Option<Findings>,
    /// `None` unless the model is for a microcontroller.
    pub memory: Option<memory::Outcome>,
}

impl Context {
    pub fn new(session: Session) -> Self {
        let quant = quant::Context::new(session, None);
        Self {
            quant,
            provenance: Provenance::default(),
            recipe: None,
            checked: Vec::new(),
            set_aside: None,
            findings: None,
            memory: None,
        }
    }

    /// For a trial, with the switches of `session`.
    pub(super) fn for_trial(session: &Session, statistics: &Statistics) -> Self {
        let mut context = Self::new(session.fork());
        context.quant.statistics = Some(statistics.clone());
        context
    }

    pub fn session(&mut self) -> &mut Session {
        &mut self.quant.session
    }
}

impl Holds<quant::Context> for Context {
    fn part(&mut self) -> &mut quant::Context {
        &mut self.quant
    }
}

impl Holds<Option<memory::Outcome>> for Context {
    fn part(&mut self) -> &mut Option<memory::Outcome> {
        &mut self.memory
    }
}

impl Holds<Session> for Context {
    fn part(&mut self) -> &mut Session {
        self.session()
    }
}
