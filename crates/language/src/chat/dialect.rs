//! Rewriting a template from the Jinja of transformers, which runs on Python, to that of LiteRT-LM.
//!
//! There, values have no methods, `is none` means "is undefined", and `tojson` takes no arguments.

use std::sync::LazyLock;

use regex::{Captures, Regex};

/// Brackets nest no deeper in a template that is rewritten; deeper ones stay as they are.
const MAX_DEPTH: usize = 64;
/// An expression does not reach back over these.
const KEYWORDS: &[&str] = &["and", "or", "not", "in", "is", "if", "elif", "else"];

/// A comment, a raw block, or a tag whose opening, code and closing are captured.
static TAG: LazyLock<Regex> = LazyLock::new(|| {
    let code = r#"((?:"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[^"'])*?)"#;
    let raw = r"\{%[-+]?\s*raw\s*[-+]?%\}.*?endraw\s*[-+]?%\}";
    Regex::new(&format!(
        r"(?s)\{{#.*?#\}}|{raw}|(\{{%[-+]?){code}([-+]?%\}})|(\{{\{{[-+]?){code}([-+]?\}}\}})"
    ))
    .expect("it is fixed")
});
/// A string, a word, a run of spaces, or any other character.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?s)"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\w+|\s+|."#).expect("it is fixed")
});

pub fn rewrite(template: &str) -> String {
    let rewritten = TAG.replace_all(template, |tag: &Captures| {
        let parts: Vec<&str> = tag.iter().skip(1).flatten().map(|part| part.as_str()).collect();
        let &[opening, code, closing] = &parts[..] else { return tag[0].to_owned() };
        let code = match code.trim() {
            // These mark the assistant's words for training.
            "generation" if opening.starts_with("{%") => " if true ".into(),
            "endgeneration" if opening.starts_with("{%") => " endif ".into(),
            _ => expression(&Vec::from_iter(TOKEN.find_iter(code).map(|token| token.as_str())), 0),
        };
        format!("{opening}{code}{closing}")
    });
    rewritten.into_owned()
}

fn expression(mut tokens: &[&str], depth: usize) -> String {
    let mut text = String::new();
    // Where the value that `text` ends in begins, with its subscripts and attributes.
    let mut value_start = None;
    // The two latest tokens that are no spaces, the later last.
    let mut before = ["", ""];
    while let Some((&token, rest)) = tokens.split_first() {
        tokens = rest;
        if token.trim().is_empty() {
            text.push_str(token);
            continue;
        }
        if let Some((inner, closing)) = bracketed(token, rest).filter(|_| depth < MAX_DEPTH) {
            tokens = &rest[inner.len() + 1..];
            let arguments = expression(inner, depth + 1);
            let method = value_start.filter(|_| token == "(" && before[0] == ".").and_then(|start: usize| {
                let receiver =
                    text[start..].trim_end().strip_suffix(before[1])?.trim_end().strip_suffix('.')?;
                Some((start, method_as_filter(receiver, before[1], &arguments)?))
            });
            match method {
                Some((start, replacement)) => text.replace_range(start.., &replacement),
                None if before == ["|", "tojson"] && token == "(" => {}
                None => {
                    value_start = value_start.or(Some(text.len()));
                    text.extend([token, &arguments, closing]);
                }
            }
            before = [token, closing];
            continue;
        }
        let is_value = token.starts_with(|first: char| first.is_alphanumeric() || "_'\"".contains(first));
        if token != "." && before[1] != "." {
            value_start = (is_value && !KEYWORDS.contains(&token)).then_some(text.len());
        }
        let tests_for_none = token == "none" && (before[1] == "is" || before == ["is", "not"]);
        text.push_str(if tests_for_none { "eq(none)" } else { token });
        before = [before[1], token];
    }
    text
}

/// If `opening` is a bracket, the tokens of `rest` up to the one that closes it, and that one.
fn bracketed<'t>(opening: &str, rest: &'t [&'t str]) -> Option<(&'t [&'t str], &'t str)> {
    let closing = [("(", ")"), ("[", "]"), ("{", "}")].into_iter().find(|pair| pair.0 == opening)?.1;
    let mut open = 1;
    let end = rest.iter().position(|&token| {
        open += i32::from(token == opening) - i32::from(token == closing);
        open == 0
    })?;
    Some((&rest[..end], closing))
}

/// In brackets, so that subscripts and further methods can follow.
fn method_as_filter(receiver: &str, method: &str, arguments: &str) -> Option<String> {
    let formula = match method {
        "strip" => format!("{receiver}|trim({arguments})"),
        "lstrip" | "rstrip" | "replace" | "upper" | "lower" | "title" | "capitalize" => {
            format!("{receiver}|{method}({arguments})")
        }
        "split" => format!("{receiver}|split({arguments})|list"),
        "startswith" => format!("{receiver} is startingwith({arguments})"),
        "endswith" => format!("{receiver} is endingwith({arguments})"),
        "join" => format!("({arguments})|join({receiver})"),
        "items" => format!("{receiver}|items|list"),
        "keys" => format!("{receiver}|list"),
        "values" => format!("{receiver}|items|map('last')|list"),
        "get" => format!("{receiver}[[{arguments}][0]]|default([{arguments}, none][1])"),
        _ => return None,
    };
    Some(format!("({formula})"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::chat::template::environment;

    fn render(template: &str) -> String {
        let values = json!({ "text": " a<b>\nc\n", "entry": { "key": "v", "empty": null } });
        environment().render_str(&rewrite(template), values).unwrap()
    }

    #[test]
    fn methods_give_what_python_gives() {
        for (template, wanted) in [
            ("{{ text.split('<b>')[-1].strip('\\n') + '!' }}", "c!"),
            ("{{ 'x' + text.split('>')[0].rstrip('b').lstrip().upper() }}", "xA<"),
            ("{% if not(text.strip().startswith('a') and text.endswith(')')) %}yes{% endif %}", "yes"),
            ("{{ ', '.join(entry.keys()|sort) }}", "empty, key"),
            (
                "{{ entry.get('key') }} {{ entry.get('other', 3) }} {{ entry.get('other') is none }}",
                "v 3 True",
            ),
            ("{% for a, b in {'k': {'j': 1}.values()}.items() %}{{ a }}{{ b[0] }}{% endfor %}", "k1"),
            ("{{ entry.empty is none }} {{ entry.key is not none }} {{ absent is none }}", "True True False"),
            ("{{ [1, 2]|tojson(indent=4) }}", "[1, 2]"),
            ("a\n{%- generation -%}\nb{% endgeneration %}", "ab"),
        ] {
            assert_eq!(render(template), wanted, "{template}");
        }
    }

    #[test]
    fn text_strings_and_comments_stay_as_they_are() {
        let template =
            "it's x.strip() {# a.strip() #}{{ 'y.strip() }} is none' }}{% raw %}{{ z.strip() }}{% endraw %}";
        assert_eq!(rewrite(template), template);
    }

    #[test]
    fn any_mix_of_tokens_is_rewritten_without_a_panic() {
        let pieces =
            ["{{", "}}", "{%", "%}", "(", ")", "[", "]", ".", "get", "strip", "'", " ", "é", "|", "tojson"];
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..2000 {
            let code: String =
                (0..random.usize(..24)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            assert!(rewrite(&format!("{{{{{code}}}}}")).starts_with("{{"));
        }
    }
}
