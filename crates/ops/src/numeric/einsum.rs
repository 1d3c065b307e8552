//! Products that an equation describes.

use litesmith_ir::{Fact, Meaning, Result, bail, ensure, error, infer_from_tensors};
use litesmith_tensor::Tensor;

use super::support::operands;
use super::{Contraction, Label, Prepared};

/// NumPy's `einsum`. Operands: one or two.
#[derive(Default)]
pub struct Einsum {
    pub equation: String,
    pub prepared: Prepared,
}

impl Einsum {
    /// The equation's labels for operands of these ranks; `None` where an ellipsis needs an unknown one.
    /// A single operand is the left one, and the right is then a scalar.
    pub fn contraction(&self, ranks: &[Option<usize>]) -> Result<Option<Contraction>> {
        ensure!(ranks.len() <= 2, "`{}` does not fit {} operands", self.equation, ranks.len());
        let mut terms = self.equation.split("->").flat_map(|side| side.split(',')).zip(ranks);
        if terms.any(|(term, rank)| rank.is_none() && term.contains("...")) {
            return Ok(None);
        }
        let ranks: Vec<usize> = ranks.iter().map(|rank| rank.unwrap_or(0)).collect();
        let (sides, result) = Self::labels(&self.equation, &ranks)?;
        let mut sides = sides.into_iter();
        let (left, right) = (sides.next().unwrap_or_default(), sides.next().unwrap_or_default());
        Ok(Some(Contraction { left, right, result }))
    }

    /// The labels of any number of operands, and those of the result.
    pub fn labels(equation: &str, ranks: &[usize]) -> Result<(Vec<Vec<Label>>, Vec<Label>)> {
        let equation = equation.replace(' ', "");
        let (terms, result) =
            equation.split_once("->").map_or((&*equation, None), |(terms, result)| (terms, Some(result)));
        let terms: Vec<&str> = terms.split(',').collect();
        ensure!(terms.len() == ranks.len(), "`{equation}` does not fit {} operands", ranks.len());
        let (mut sides, mut widest) = (Vec::new(), 0);
        for (term, rank) in terms.iter().zip(ranks) {
            let spread = if term.contains("...") { (rank + 3).saturating_sub(term.len()) } else { 0 };
            sides.push(term_labels(term, spread)?);
            widest = widest.max(spread);
        }
        let implied = || {
            let once = ('A'..='z').filter(|&letter| equation.matches(letter).count() == 1);
            "...".chars().chain(once).collect::<String>()
        };
        Ok((sides, term_labels(&result.map_or_else(implied, str::to_owned), widest)?))
    }
}

/// The labels of `term`, whose ellipsis stands for `spread` axes.
fn term_labels(term: &str, spread: usize) -> Result<Vec<Label>> {
    let (before, after) = term.split_once("...").unwrap_or((term, ""));
    if let Some(wrong) = before.chars().chain(after.chars()).find(|letter| !letter.is_ascii_alphabetic()) {
        bail!("`{wrong}` in `{term}` does not name an axis");
    }
    let named = |letter: u8| Label::Named(letter.into());
    let middle = (0..if term.contains("...") { spread } else { 0 }).rev().map(Label::Broadcast);
    Ok(before.bytes().map(named).chain(middle).chain(after.bytes().map(named)).collect())
}

impl Meaning for Einsum {
    fn infer(&self, inputs: &[Fact]) -> Result<Vec<Fact>> {
        let [left] = operands(inputs)?;
        Ok(vec![match self.contraction(&inputs.iter().map(Fact::rank).collect::<Vec<_>>())? {
            Some(labels) => {
                labels.infer(left, inputs.get(1).unwrap_or(&Fact::new(left.dtype, [])), left.dtype)?
            }
            None => Fact::unranked(left.dtype),
        }])
    }

    fn eval(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let ([left], (dtype, _)) = (operands(inputs)?, infer_from_tensors(self, inputs)?);
        let labels = self.contraction(&inputs.iter().map(|input| Some(input.rank())).collect::<Vec<_>>())?;
        let (labels, one) =
            (labels.ok_or_else(|| error!("a rank is unknown"))?, Tensor::full(dtype, &[], 1.0)?);
        Ok(vec![labels.eval(left, inputs.get(1).unwrap_or(&one), dtype, &self.prepared)?])
    }

    fn prepare(&mut self, constants: &[Option<Tensor>]) -> Result<()> {
        self.prepared.reset(constants.get(1))
    }
}
