//! Accuracy by class, before and after a conversion, for samples whose classes are known.

use std::collections::BTreeSet;

use litesmith_ir::{Result, Type};
use litesmith_tensor::Tensor;
use serde::Serialize;

/// The verdict names at most this many classes, those that lose most.
const MAX_CLASSES_SHOWN: usize = 10;

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ClassAccuracy {
    pub name: String,
    pub samples: usize,
    /// The number of its samples that the source gets right.
    pub right_before: usize,
    /// The same for the converted model.
    pub right_after: usize,
}

/// Collects a classifier's answers.
pub(super) struct Tally<'s> {
    classes: &'s [String],
    /// The position of the output that has the scores.
    output: usize,
    /// The samples' classes, each with its index among the scores.
    indices: Vec<(&'s str, usize)>,
    /// For each sample so far: its number, and the answers before and after.
    answers: Vec<(usize, [Answer; 2])>,
}

#[derive(Clone, Copy)]
enum Answer {
    Best(usize),
    /// The one score of a model with two classes.
    Score(f64),
}

impl<'s> Tally<'s> {
    /// `None` unless `classes`, which has one for each sample, can be matched with the scores of an output.
    pub fn new(classes: &'s [String], labels: Option<&[String]>, outputs: &[Type]) -> Option<Self> {
        let names = Vec::from_iter(BTreeSet::from_iter(classes.iter().map(String::as_str)));
        outputs.iter().enumerate().find_map(|(output, ty)| {
            let (&scores, outer) =
                ty.shape()?.split_last().filter(|(_, outer)| names.len() > 1 && !outer.is_empty())?;
            let scores = usize::try_from(scores).ok().filter(|_| outer.iter().all(|&size| size <= 1))?;
            let indices = indices(&names, labels.filter(|labels| labels.len() == scores), scores)?;
            Some(Self {
                classes,
                output,
                indices: names.iter().copied().zip(indices).collect(),
                answers: Vec::new(),
            })
        })
    }

    pub fn add(&mut self, sample: usize, before: &[Tensor], after: &[Tensor]) -> Result<()> {
        let answer = |outputs: &[Tensor]| -> Result<Answer> {
            let scores = outputs[self.output].to_f64s()?;
            // Of equal scores, the first wins.
            let best = (0..scores.len()).rev().max_by(|&a, &b| scores[a].total_cmp(&scores[b]));
            Ok(if let [score] = scores[..] { Answer::Score(score) } else { Answer::Best(best.unwrap_or(0)) })
        };
        self.answers.push((sample, [answer(before)?, answer(after)?]));
        Ok(())
    }

    pub fn finish(self) -> Vec<ClassAccuracy> {
        let is_logit = |(_, [before, _]): &(usize, [Answer; 2])| matches!(before, Answer::Score(score) if !(0.0..=1.0).contains(score));
        let threshold = if self.answers.iter().any(is_logit) { 0.0 } else { 0.5 };
        let chosen = |answer: Answer| match answer {
            Answer::Best(index) => index,
            Answer::Score(score) => usize::from(score > threshold),
        };
        let empty = |&(name, _): &(&str, _)| ClassAccuracy {
            name: name.into(),
            samples: 0,
            right_before: 0,
            right_after: 0,
        };
        let mut all: Vec<ClassAccuracy> = self.indices.iter().map(empty).collect();
        for (sample, [before, after]) in self.answers {
            let place = self.indices.partition_point(|&(name, _)| name < self.classes[sample].as_str());
            let (class, wanted) = (&mut all[place], self.indices[place].1);
            class.samples += 1;
            class.right_before += usize::from(chosen(before) == wanted);
            class.right_after += usize::from(chosen(after) == wanted);
        }
        all.retain(|class| class.samples > 0);
        all
    }
}

/// The index of each of `names`, which are sorted: by the labels, by its own number, or by its place, as in Keras.
fn indices(names: &[&str], labels: Option<&[String]>, scores: usize) -> Option<Vec<usize>> {
    let count = scores.max(2);
    let by_label = |name: &&str| match labels? {
        // The one label of one score is that of the second class.
        [label] => (names.len() == 2 && names.contains(&label.as_str())).then(|| usize::from(name == label)),
        labels => labels.iter().position(|label| label == name),
    };
    let by_number = |name: &&str| name.trim_end_matches(".0").parse().ok().filter(|&index| index < count);
    let by_place = || (names.len() == count).then(|| (0..count).collect());
    let numbers = || names.iter().map(by_number).collect::<Option<_>>();
    // Labels in another order than the names would make a guess by place wrong.
    let is_unrelated = names.iter().all(|name| by_label(name).is_none());
    names
        .iter()
        .map(by_label)
        .collect::<Option<_>>()
        .or_else(numbers)
        .or_else(|| by_place().filter(|_| is_unrelated))
}

/// One line for all classes, and one for each.
pub(crate) fn lines(classes: &[ClassAccuracy]) -> Vec<String> {
    if classes.is_empty() {
        return Vec::new();
    }
    let line = |own: &[&ClassAccuracy]| {
        let sum = |count: fn(&ClassAccuracy) -> usize| own.iter().copied().map(count).sum::<usize>();
        let samples = sum(|class| class.samples);
        let [before, after] = [sum(|class| class.right_before), sum(|class| class.right_after)]
            .map(|right| 100.0 * right as f64 / samples as f64);
        format!(
            "{before:.1}% before, {after:.1}% after, on {samples} sample{}",
            if samples == 1 { "" } else { "s" }
        )
    };
    let mut sorted: Vec<&ClassAccuracy> = classes.iter().collect();
    let mut lines = vec![format!("right class: {}", line(&sorted))];
    let loss =
        |class: &ClassAccuracy| (class.right_before as f64 - class.right_after as f64) / class.samples as f64;
    sorted.sort_by(|a, b| loss(b).total_cmp(&loss(a)));
    let shown = sorted.iter().take(MAX_CLASSES_SHOWN);
    lines.extend(shown.map(|class| format!("  `{}`: {}", class.name.escape_debug(), line(&[class]))));
    if let Some(others) = sorted.get(MAX_CLASSES_SHOWN..).filter(|others| !others.is_empty()) {
        lines.push(format!("  {} more classes: {}", others.len(), line(others)));
    }
    lines
}
