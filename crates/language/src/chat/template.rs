//! Chat templates, which turn a conversation into the text that a model was trained on.

use litesmith_ir::{Result, ensure, error};
use minijinja::{Environment, ErrorKind, Value};
use serde_json::json;

use super::dialect;

/// The longest that is known has 20 kB.
const MAX_BYTES: usize = 1 << 18;
/// Instructions; a real template takes a few thousand.
const FUEL: u64 = 1_000_000;
/// A model that was not trained to chat continues the text.
pub(super) const PLAIN: &str = "{% for message in messages %}{{ message.content }}{% endfor %}";

/// LiteRT-LM gives each message's content as a list of parts, where templates expect text. For no tools it gives
/// an empty text, where they expect none.
const JOIN_PARTS: &str = "\
{%- set conversation = namespace(messages=[]) -%}
{%- for message in messages -%}
{%- if message.content is sequence and message.content is not string -%}
{%- set message = dict(message, content=message.content|selectattr('text')|map(attribute='text')|join) -%}
{%- endif -%}
{%- set conversation.messages = conversation.messages + [message] -%}
{%- endfor -%}
{%- set messages = conversation.messages -%}
{%- set tools = tools if tools else none -%}
";

#[derive(Clone, Copy)]
pub(super) enum Turn<'a> {
    User(&'a str),
    Assistant(&'a str),
}

/// A template in LiteRT-LM's dialect.
#[derive(Clone)]
pub struct Template(pub String);

impl Template {
    /// `special_tokens` are the names and texts that transformers gives a template, such as `bos_token`.
    pub(super) fn adapt(published: &str, special_tokens: &[(String, String)]) -> Result<Self> {
        ensure!(
            published.len() <= MAX_BYTES,
            "the chat template is longer than the limit of {MAX_BYTES} bytes"
        );
        let mut source = JOIN_PARTS.to_owned();
        for (name, text) in special_tokens {
            source += &format!("{{%- set {name} = {} -%}}\n", json!(text));
        }
        // Python's Jinja reads any line ending as a newline, and drops the last.
        let published = published.replace("\r\n", "\n");
        let body = dialect::rewrite(published.strip_suffix('\n').unwrap_or(&published));
        // The tags around the body keep the white space at its ends.
        Ok(Self(format!("{source}{{%- if true %}}\n{body}{{%+ endif %}}")))
    }

    /// This template without the `start` that its text begins with, for a runtime that adds it.
    pub(super) fn without_start(&self, start: &str) -> Self {
        let (source, start, len) = (&self.0, json!(start), start.chars().count());
        let trimmed = format!("{{{{ whole[{len}:] if whole is startingwith({start}) else whole }}}}");
        Self(format!("{{%- set whole -%}}\n{source}{{%+ endset %}}{trimmed}"))
    }

    /// After a user's turn, the text ends where the assistant is to speak.
    pub(super) fn render(&self, turns: &[Turn]) -> Result<String> {
        let message = |turn: &Turn| {
            let (role, text) = match *turn {
                Turn::User(text) => ("user", text),
                Turn::Assistant(text) => ("assistant", text),
            };
            json!({ "role": role, "content": [{ "type": "text", "text": text }] })
        };
        let values = json!({
            "messages": Vec::from_iter(turns.iter().map(message)),
            "add_generation_prompt": matches!(turns.last(), Some(Turn::User(_))),
            "tools": "",
            "bos_token": "",
            "eos_token": "",
        });
        let rendered = environment().render_str(&self.0, values);
        rendered.map_err(|cause| error!("the chat template fails in LiteRT-LM's kind of Jinja: {cause}"))
    }

    pub fn prompt(&self, text: &str) -> Result<String> {
        self.render(&[Turn::User(text)])
    }
}

/// The settings, filters and tests that a template finds in LiteRT-LM.
pub(super) fn environment() -> Environment<'static> {
    fn is_among(characters: Option<&str>) -> impl Fn(char) -> bool {
        move |character| characters.map_or(character.is_whitespace(), |all| all.contains(character))
    }
    let mut environment = Environment::new();
    environment.set_fuel(Some(FUEL));
    environment.set_keep_trailing_newline(true);
    environment.set_trim_blocks(true);
    environment.set_lstrip_blocks(true);
    environment.add_test("none", |value: Value| value.is_undefined());
    environment.add_filter("lstrip", |text: &str, of: Option<&str>| {
        text.trim_start_matches(is_among(of)).to_owned()
    });
    environment
        .add_filter("rstrip", |text: &str, of: Option<&str>| text.trim_end_matches(is_among(of)).to_owned());
    // Only tools are printed with it, and litesmith gives a template none.
    environment.add_filter("tojson", |value: Value| value.to_string());
    environment.add_function("raise_exception", |message: String| -> Result<String, _> {
        Err(minijinja::Error::new(ErrorKind::InvalidOperation, message))
    });
    environment.add_function("strftime_now", |format: &str| {
        let invalid =
            |cause: jiff::Error| minijinja::Error::new(ErrorKind::InvalidOperation, cause.to_string());
        jiff::fmt::strtime::format(format, jiff::Timestamp::now()).map_err(invalid)
    });
    environment
}
