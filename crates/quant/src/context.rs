//! What the quantizer's passes share.

use litesmith_ir::{Holds, Op, Result, Session, error};
use litesmith_tensor::Tensor;
use rustc_hash::FxHashMap;

use crate::calibration::Statistics;

pub struct Context {
    pub session: Session,
    /// Passes that change values keep these in step.
    pub statistics: Option<Statistics>,
    /// Each layer's weights as they were before error-compensating rounding moved them.
    pub(crate) unrounded: FxHashMap<Op, Tensor>,
}

impl Context {
    pub fn new(session: Session, statistics: Option<Statistics>) -> Self {
        Self { session, statistics, unrounded: FxHashMap::default() }
    }

    pub fn statistics(&mut self) -> Result<&mut Statistics> {
        let lacking = || error!("this pass needs statistics").help("run `-tfl-calibrate` first");
        self.statistics.as_mut().ok_or_else(lacking)
    }
}

impl Holds<Session> for Context {
    fn part(&mut self) -> &mut Session {
        &mut self.session
    }
}
