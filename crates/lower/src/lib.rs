//! What brings a source format to tfl: the interface of a front end, the toolkit that it builds ops with, and the
//! lowerings of tf and StableHLO. Internal to litesmith: no stable API.

mod control;
pub mod empties;
pub mod frontend;
pub mod interface;
pub mod stablehlo;
pub mod tf;
pub mod toolkit;
pub mod volumes;
