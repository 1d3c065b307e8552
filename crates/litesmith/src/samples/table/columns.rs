//! Choosing the columns of a table that feed the model, and the one that has each row's class.

use litesmith_ir::{Result, ensure, error};

use super::text::Table;
use crate::options::Columns;

/// A column of one of these names holds the classes, unless the user says otherwise.
const LABEL_NAMES: [&str; 5] = ["label", "labels", "class", "target", "category"];
const MAX_LISTED: usize = 12;

pub(super) struct Chosen {
    pub features: Vec<usize>,
    pub label: Option<usize>,
}

impl Table {
    /// `inputs` names the model's inputs, where a column of the same name may feed each.
    pub fn choose(&self, asked: &Columns, inputs: &[String]) -> Result<Chosen> {
        let mut features = Vec::new();
        for name in &asked.features {
            features.extend(self.find_all(name.trim())?);
        }
        if features.is_empty() {
            features = inputs.iter().map(|name| self.named(name)).collect::<Option<_>>().unwrap_or_default();
        }
        let label = match &asked.label {
            Some(name) => Some(self.find(name.trim())?),
            None => self.likely_label().filter(|column| !features.contains(column)),
        };
        ensure!(
            label.is_none_or(|label| !features.contains(&label)),
            "the label column is among `--columns`"
        );
        if features.is_empty() {
            let is_feature =
                |&column: &usize| self.is_numeric[column] && Some(column) != label && !self.is_index(column);
            features = (0..self.width()).filter(is_feature).collect();
        }
        Ok(Chosen { features, label })
    }

    pub fn list(&self, columns: &[usize]) -> String {
        let mut names: Vec<String> =
            columns.iter().take(MAX_LISTED).map(|&column| self.describe(column)).collect();
        names.extend((columns.len() > MAX_LISTED).then(|| "…".into()));
        names.join(", ")
    }

    /// pandas writes the numbers of its rows first, under no name.
    fn is_index(&self, column: usize) -> bool {
        column == 0 && self.header.first().is_some_and(|name| name.is_empty() || name == "Unnamed: 0")
    }

    fn likely_label(&self) -> Option<usize> {
        let mut texts =
            (0..self.width()).filter(|&column| !self.is_numeric[column] && !self.is_empty[column]);
        let only_text = texts.next().filter(|_| texts.next().is_none());
        LABEL_NAMES.iter().find_map(|name| self.named(name)).or(only_text)
    }

    fn named(&self, name: &str) -> Option<usize> {
        let exact = self.header.iter().position(|own| own == name);
        exact.or_else(|| self.header.iter().position(|own| own.eq_ignore_ascii_case(name)))
    }

    /// By its name, or else by its position, counted from 1.
    fn find(&self, name: &str) -> Result<usize> {
        let by_position =
            || name.parse::<usize>().ok()?.checked_sub(1).filter(|&column| column < self.width());
        self.named(name).or_else(by_position).ok_or_else(|| {
            error!("it has no column `{}`", name.escape_debug())
                .note(format!(
                    "its {} columns are {}",
                    self.width(),
                    self.list(&Vec::from_iter(0..self.width()))
                ))
                .suggest(name, self.header.iter().map(String::as_str))
        })
    }

    /// One column, or all from one to another, as in `2-7`.
    fn find_all(&self, name: &str) -> Result<Vec<usize>> {
        let range =
            name.split_once('-').and_then(|(first, last)| self.find(first).ok().zip(self.find(last).ok()));
        match (self.find(name), range) {
            (Err(_), Some((first, last))) if first <= last => Ok((first..=last).collect()),
            (column, _) => Ok(vec![column?]),
        }
    }
}
