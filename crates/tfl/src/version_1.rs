//! The graphs that statistics files of version 1 belong to.

use litesmith_ir::{Attr, Module};

const AS_IN_VERSION_1: &str = "litesmith.as_in_version_1";

/// Asks the passes for the graph that statistics files of version 1 were gathered on.
///
/// Those files give their values no names, so only that graph says what they belong to. It is never run or written.
pub fn rebuild_as_in_version_1(module: &mut Module) {
    module.set_attr(module.root(), AS_IN_VERSION_1, Attr::Unit);
}

/// Each change to the graph ahead of calibration has to be left out where this holds.
pub fn is_as_in_version_1(module: &Module) -> bool {
    module.attrs(module.root()).get(AS_IN_VERSION_1).is_some()
}
