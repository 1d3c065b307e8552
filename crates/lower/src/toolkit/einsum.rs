//! Products that an equation describes, as in NumPy's `einsum`.

use litesmith_ir::rewrite::{Match, OrMiss, require};
use litesmith_ops::{Dot, Einsum, Label};
use litesmith_tensor::DType;
use litesmith_tfl::ops as tfl;

use super::dot;
use super::term::{Size, Term};

/// A term with a label for each axis.
struct Labelled<'e> {
    term: Term<'e>,
    labels: Vec<Label>,
}

/// Multiplies any number of `terms` from left to right. The result has the wide form of `dtype`.
pub fn einsum<'e>(equation: &str, terms: &[Term<'e>], dtype: DType) -> Match<Term<'e>> {
    let ranks = terms.iter().map(|term| term.rank()).collect::<Match<Vec<_>>>()?;
    let (labels, result) = Einsum::labels(equation, &ranks)?;
    let fits = labels.iter().map(Vec::len).eq(ranks);
    require(fits, "its equation does not name each axis of its operands")?;
    let mut sides =
        terms.iter().zip(&labels).map(|(&term, own)| Labelled { term, labels: own.clone() }.diagonal());
    let mut product = sides.next().or_skip()??;
    for (side, next) in sides.zip(2..) {
        let still_needed = [result.clone(), labels[next..].concat()].concat();
        product = multiply(product, side?, &still_needed, dtype)?;
    }
    let product = product.summed(|label| !result.contains(label))?;
    let order = result.iter().map(|label| product.axis(label)).collect::<Option<Vec<_>>>();
    let order = order.filter(|order| order.len() == product.labels.len());
    product.term.transpose(&order.or_miss("its equation's result repeats a label, or has a new one")?)
}

fn multiply<'e>(
    left: Labelled<'e>,
    right: Labelled<'e>,
    kept: &[Label],
    dtype: DType,
) -> Match<Labelled<'e>> {
    let left = left.fitted_to(&right)?;
    let right = right.fitted_to(&left)?;
    let left = left.summed(|label| !kept.contains(label) && right.axis(label).is_none())?;
    let right = right.summed(|label| !kept.contains(label) && left.axis(label).is_none())?;
    let shared = left.labels.iter().filter(|label| right.axis(label).is_some());
    let (batch, contracted): (Vec<Label>, Vec<Label>) = shared.partition(|label| kept.contains(label));
    let axes = |labels: &[Label]| {
        [&left, &right].map(|side| labels.iter().filter_map(|label| Some(side.axis(label)? as i64)).collect())
    };
    let dot = Dot { batch: axes(&batch), contracted: axes(&contracted), ..Default::default() };
    let free = left
        .labels
        .iter()
        .chain(&right.labels)
        .filter(|label| !batch.contains(label) && !contracted.contains(label));
    Ok(Labelled {
        term: dot::dot(left.term, right.term, &dot, dtype)?,
        labels: batch.iter().chain(free).copied().collect(),
    })
}

impl<'e> Labelled<'e> {
    fn axis(&self, label: &Label) -> Option<usize> {
        self.labels.iter().position(|own| own == label)
    }

    fn summed(mut self, is_summed: impl Fn(&Label) -> bool) -> Match<Self> {
        let axes: Vec<usize> = (0..self.labels.len()).filter(|&axis| is_summed(&self.labels[axis])).collect();
        self.labels.retain(|label| !is_summed(label));
        Ok(if axes.is_empty() { self } else { Self { term: self.term.reduce(&tfl::SUM, &axes)?, ..self } })
    }

    /// Where a label repeats, keeps the elements whose indices agree.
    fn diagonal(mut self) -> Match<Self> {
        while let Some(second) =
            (0..self.labels.len()).find(|&axis| self.axis(&self.labels[axis]) != Some(axis))
        {
            let (e, rank, first) =
                (self.term.e, self.labels.len(), self.axis(&self.labels[second]).or_skip()?);
            let len = self.term.dims()?[first];
            let agree = e.count(len, first, rank)?.eq(e.count(len, second, rank)?);
            self.term = self.term.when(agree, 0.0).reduce(&tfl::SUM, &[second])?;
            self.labels.remove(second);
        }
        Ok(self)
    }

    /// Drops the axes of size 1 that broadcast against `other`, and widens those that may turn out to.
    fn fitted_to(mut self, other: &Self) -> Match<Self> {
        let (mut dims, theirs) = (self.term.dims()?, other.term.dims()?);
        let mut may_grow = false;
        for axis in (0..dims.len()).rev() {
            let Some(twin) = other.axis(&self.labels[axis]) else { continue };
            let is_named = matches!(self.labels[axis], Label::Named(_));
            if dims[axis].is(1) && !theirs[twin].is(1) {
                dims.remove(axis);
                self.labels.remove(axis);
                self.term = self
                    .term
                    .reshape(&[&self.term.dims()?[..axis], &self.term.dims()?[axis + 1..]].concat())?;
            } else if let (Size::Dynamic(own), false) = (dims[axis], is_named || theirs[twin].is(1)) {
                dims[axis] = theirs[twin]
                    .known()
                    .map_or_else(|| Size::of(own.unless(own.eq(1), theirs[twin].term(own.e))), Size::Known);
                may_grow = true;
            }
        }
        Ok(if may_grow { Self { term: self.term.broadcast(&dims)?, ..self } } else { self })
    }
}
