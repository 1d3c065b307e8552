//! Matrix products and `Einsum`.

use litesmith_ir::rewrite::{Match, OrMiss, Rewriter, expect};
use litesmith_ir::{Attrs, Op};
use litesmith_ops::{Dot, Einsum, Label};
use litesmith_tensor::DType;
use litesmith_tf::ops as tf;
use litesmith_tfl::ops as tfl;

use crate::toolkit::dot;
use crate::toolkit::term::{Emitter, Size, Term};

/// a @ b  =>  fully_connected(a, transpose(b))
pub(super) fn matmul_to_fully_connected(ir: &mut Rewriter, op: Op) -> Match {
    let [a, b] = ir.inputs(op)?;
    // LiteRT cannot cut an input without elements into rows.
    expect(ir.dtype(a)? == DType::F32 && ir.ty(b).element_count() != Some(0))?;
    let flips = [ir.op(op).bool("transpose_a")?, !ir.op(op).bool("transpose_b")?];
    let (mut operands, swap) = (vec![a, b], ir.make_i32s(&[1, 0])?);
    for (operand, _) in operands.iter_mut().zip(flips).filter(|(_, flips)| *flips) {
        *operand = ir.build(&tfl::TRANSPOSE, &[*operand, swap], Attrs::new())?;
    }
    operands.push(tfl::no_value(ir));
    ir.replace_with(op, &tfl::FULLY_CONNECTED, &operands, Attrs::new())
}

/// The products that LiteRT's kernels do not take, for their type or their rank.
pub(super) fn matmul<'e>(e: &'e Emitter<'e>) -> Match<Term<'e>> {
    let names = if e.def() == &tf::MAT_MUL { ["transpose_a", "transpose_b"] } else { ["adj_x", "adj_y"] };
    let [left, right] = names.map(|name| e.read(|op| op.bool(name)));
    expect(!e.result_dtype()?.is_complex())?;
    contract(
        e,
        &format!("...{},...{}->...ik", if left? { "ji" } else { "ij" }, if right? { "kj" } else { "jk" }),
    )
}

pub(super) fn einsum<'e>(e: &'e Emitter<'e>) -> Match<Term<'e>> {
    contract(e, &e.read(|op| op.str("equation").map(str::to_owned))?)
}

/// A term with a label for each axis.
struct Labelled<'e> {
    term: Term<'e>,
    labels: Vec<Label>,
}

pub(crate) fn contract<'e>(e: &'e Emitter<'e>, equation: &str) -> Match<Term<'e>> {
    let terms = e.all_operands()?;
    let ranks: Vec<_> = terms.iter().map(|term| term.rank().ok()).collect();
    let einsum = Einsum { equation: equation.into(), ..Default::default() };
    let labels = einsum.contraction(&ranks)?.or_miss("the rank of an operand is not known")?;
    let sides = terms
        .into_iter()
        .zip([labels.left, labels.right])
        .map(|(term, labels)| Labelled { term, labels }.diagonal());
    let mut sides = sides.collect::<Match<Vec<_>>>()?.into_iter();
    let product = match (sides.next().or_skip()?, sides.next()) {
        (only, None) => only.summed(|label| !labels.result.contains(label))?,
        (left, Some(right)) => multiply(left, right, &labels.result, e.result_dtype()?)?,
    };
    product.term.transpose(
        &labels.result.iter().map(|label| product.axis(label).or_skip()).collect::<Match<Vec<_>>>()?,
    )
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
            let Some(twin) =
                other.axis(&self.labels[axis]).filter(|_| matches!(self.labels[axis], Label::Broadcast(_)))
            else {
                continue;
            };
            if dims[axis].is(1) && !theirs[twin].is(1) {
                dims.remove(axis);
                self.labels.remove(axis);
                self.term = self
                    .term
                    .reshape(&[&self.term.dims()?[..axis], &self.term.dims()?[axis + 1..]].concat())?;
            } else if let (Size::Dynamic(own), false) = (dims[axis], theirs[twin].is(1)) {
                dims[axis] = theirs[twin]
                    .known()
                    .map_or_else(|| Size::of(own.unless(own.eq(1), theirs[twin].term(own.e))), Size::Known);
                may_grow = true;
            }
        }
        Ok(if may_grow { Self { term: self.term.broadcast(&dims)?, ..self } } else { self })
    }
}
