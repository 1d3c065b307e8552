//! The text of `opt --help`.

use super::arguments::{Action, FLAGS};
use crate::names;

const INTRODUCTION: &str = "\
Runs passes on a model or on MLIR text, and prints the result.

Usage: litesmith opt [FILE] [-PASS[=\"OPTION=VALUE …\"]]… [OPTIONS]

Without FILE, or with `-`, it reads standard input. Passes and options take one dash or two.

Options:
";

pub(super) fn text() -> String {
    let line = |left: String, about: &str| format!("  {left:<48} {about}\n");
    let mut text = String::from(INTRODUCTION);
    for flag in FLAGS {
        let dashes = if flag.name.len() == 1 { "-" } else { "--" };
        let value = match flag.action {
            Action::Switch(_) => "",
            Action::Value(value, _) => value,
            Action::Output => "FILE",
        };
        text += &line(format!("{dashes}{} {value}", flag.name), flag.about);
    }
    text += "\nPasses:\n";
    for pass in names::sorted_passes() {
        text += &line(format!("-{}", pass.name), pass.about);
        text.extend(
            pass.options
                .iter()
                .map(|option| line(format!("    {}={}", option.name, option.default), option.about)),
        );
    }
    text += "\nRewrites, for `--disable`:\n";
    let rewrites: std::collections::BTreeSet<_> = names::rewrites().map(|rewrite| rewrite.name).collect();
    text.extend(rewrites.into_iter().map(|name| format!("  {name}\n")));
    text
}
