//! The ways to cut the results of a stretch into tiles.

use litesmith_tfl::ops::limits::memory::ALIGNMENT;

use super::graph::Tensor;
use super::region::{Region, Span, element_count};

/// Vectorized kernels take channels four at a time.
const CHANNEL_GROUP: i64 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Cut {
    /// Along the first axis that is longer than 1, which is time for a sequence. Such stripes lie end to end.
    Rows,
    Columns,
    /// Along both.
    Patches,
    Channels,
}

/// What a layer with `SAME` padding does at the edges of a tile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Edges {
    /// It pads all edges, and the wrong results at the cut ones are sliced off.
    Cropped,
    /// A pad op adds just the padding that the whole tensor would have had.
    Padded,
}

/// What becomes of the rows that two neighbouring tiles both need.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Halo {
    Recomputed,
    /// They stay in memory for the next tile. That takes more ops, and no more arithmetic.
    Kept,
}

/// Where the borders between tiles fall.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Borders {
    Anywhere,
    /// At even or at odd indices. After an upsampling, one of the two spares each tile a slice.
    Even,
    Odd,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Tiling {
    pub cut: Cut,
    /// Along each axis that is cut.
    pub count: i64,
    pub edges: Edges,
    pub halo: Halo,
    pub borders: Borders,
    /// The share of the axis by which the first tile is shorter than the others. Where halos are kept, its early
    /// layers have to run that far ahead.
    pub head_start: f64,
}

/// The tiles of one tensor, in row-major order.
pub(super) struct Grid {
    /// The axes that are cut.
    pub axes: Vec<usize>,
    pub tiles: Vec<Region>,
}

impl Tiling {
    /// `None` if the tensor is too small for so many tiles.
    pub fn grid(self, tensor: &Tensor) -> Option<Grid> {
        let channels = tensor.rank.checked_sub(1)?;
        let mut long_axes = (0..channels).filter(|&axis| tensor.shape[axis] > 1);
        let axes = match self.cut {
            Cut::Rows => vec![long_axes.next()?],
            Cut::Columns => vec![long_axes.nth(1)?],
            Cut::Patches => vec![long_axes.next()?, long_axes.next()?],
            Cut::Channels => vec![channels],
        };
        let mut tiles = vec![Region::whole(tensor.shape)];
        for &axis in &axes {
            let spans = self.spans(tensor, axis)?;
            let narrowed = |mut tile: Region, span: Span| {
                tile.0[axis] = span;
                tile
            };
            tiles = tiles
                .into_iter()
                .flat_map(|tile| spans.iter().map(move |&span| narrowed(tile, span)))
                .collect();
        }
        Some(Grid { axes, tiles })
    }

    fn spans(self, tensor: &Tensor, axis: usize) -> Option<Vec<Span>> {
        let len = tensor.shape[axis];
        // Stripes that start at aligned bytes can be joined without a copy.
        let row_bytes = element_count(tensor.shape) / len.cast_unsigned() * tensor.element_bytes;
        let aligned_rows = (ALIGNMENT >> row_bytes.trailing_zeros().min(ALIGNMENT.ilog2())).cast_signed();
        let unit = match (self.cut, self.borders) {
            (Cut::Channels, _) => CHANNEL_GROUP,
            (_, Borders::Even | Borders::Odd) => 2,
            (Cut::Rows, _) if len / aligned_rows >= self.count => aligned_rows,
            _ => 1,
        };
        let units = len / unit;
        if units < self.count {
            return None;
        }
        let head_start =
            ((self.head_start * units as f64) as i64).min((units - self.count) / (self.count - 1).max(1));
        let border = |index: i64| match index {
            0 => 0,
            _ if index == self.count => len,
            _ => {
                ((units + head_start) * index / self.count - head_start) * unit
                    + i64::from(self.borders == Borders::Odd)
            }
        };
        Some((0..self.count).map(|index| Span::new(border(index), border(index + 1))).collect())
    }
}
