//! Every dialect.

use std::sync::LazyLock;

use litesmith_ir::Registry;

use crate::frontends::FRONTENDS;

pub(crate) static REGISTRY: LazyLock<Registry> = LazyLock::new(|| {
    let dialects: Vec<_> = FRONTENDS.iter().flat_map(|frontend| frontend.dialects()).collect();
    Registry::default().with(&dialects).with(litesmith_quant::DIALECTS)
});
