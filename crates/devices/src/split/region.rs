//! Boxes within a tensor.

/// The most axes that the runtime's slices, pads and concatenations all take.
pub(super) const MAX_RANK: usize = 4;

/// The axes past a tensor's rank have size 1.
pub(super) type Shape = [i64; MAX_RANK];

/// The indices from `start` to just before `end`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Span {
    pub start: i64,
    pub end: i64,
}

impl Span {
    pub fn new(start: i64, end: i64) -> Self {
        Self { start, end }
    }

    pub fn whole(len: i64) -> Self {
        Self::new(0, len)
    }

    pub fn len(self) -> i64 {
        self.end - self.start
    }

    pub fn contains(self, other: Self) -> bool {
        self.start <= other.start && other.end <= self.end
    }

    /// The part within an axis of size `len`.
    pub fn clipped(self, len: i64) -> Self {
        Self::new(self.start.max(0), self.end.min(len))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Region(pub [Span; MAX_RANK]);

impl Region {
    pub fn whole(shape: Shape) -> Self {
        Self(shape.map(Span::whole))
    }

    pub fn shape(self) -> Shape {
        self.0.map(Span::len)
    }

    /// Its first index, counted from the start of `outer`.
    pub fn start_in(self, outer: Self) -> Shape {
        std::array::from_fn(|axis| self.0[axis].start - outer.0[axis].start)
    }

    /// The least region that holds both.
    pub fn union(self, other: Self) -> Self {
        let cover = |a: Span, b: Span| Span::new(a.start.min(b.start), a.end.max(b.end));
        Self(std::array::from_fn(|axis| cover(self.0[axis], other.0[axis])))
    }

    pub fn intersection(self, other: Self) -> Option<Self> {
        let common = |a: Span, b: Span| Span::new(a.start.max(b.start), a.end.min(b.end));
        let spans = std::array::from_fn(|axis| common(self.0[axis], other.0[axis]));
        spans.iter().all(|span: &Span| span.len() > 0).then_some(Self(spans))
    }

    pub fn contains(self, other: Self) -> bool {
        (0..MAX_RANK).all(|axis| self.0[axis].contains(other.0[axis]))
    }

    /// The one axis along which the two differ.
    pub fn only_difference(self, other: Self) -> Option<usize> {
        let mut differing = (0..MAX_RANK).filter(|&axis| self.0[axis] != other.0[axis]);
        differing.next().filter(|_| differing.next().is_none())
    }
}

pub(super) fn element_count(shape: Shape) -> u64 {
    shape.iter().product::<i64>().cast_unsigned()
}
