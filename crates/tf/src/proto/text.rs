//! Reading the text form of protocol buffers.

use std::borrow::Cow;
use std::ops::Range;

use litesmith_ir::{Error, Location, Result, error};
use miette::Diagnostic;
use prost::Message;
use prost_reflect::text_format::ParseError;
pub use prost_reflect::{DynamicMessage, Value};
use prost_reflect::{FieldDescriptor, MessageDescriptor};

use super::fields::{GRAPH, GRAPH_FIELDS};
use super::schema::SKIPPED;

/// Messages nest without bound, through the attributes of functions, and the parser recurses with them.
const MAX_NESTING: usize = 64;
/// A longer word is no misspelled field, and comparing it with each would be slow.
const MAX_NAME_LEN: usize = 64;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Whether the text starts with a field of a GraphDef.
pub fn is_graph(text: &[u8]) -> bool {
    let text = text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text);
    let mut tokens = tokens(text).map(|span| &text[span]);
    let is_field = tokens.next().is_some_and(|name| GRAPH_FIELDS.map(str::as_bytes).contains(&name));
    is_field && matches!(tokens.next(), Some(b"{" | b"<" | b":"))
}

/// `file` is the text's name in errors.
pub fn graph_to_binary(file: &str, text: &[u8]) -> Result<Vec<u8>> {
    Ok(parse(GRAPH.message("GraphDef"), file, text)?.encode_to_vec())
}

pub fn tensor_to_binary(text: &[u8]) -> Result<Vec<u8>> {
    Ok(parse(GRAPH.message("TensorProto"), "tensor_proto", text)?.encode_to_vec())
}

pub fn shape_to_binary(text: &[u8]) -> Result<Vec<u8>> {
    Ok(parse(GRAPH.message("TensorShape"), "shape", text)?.encode_to_vec())
}

/// `file` is the text's name in errors.
pub fn parse(message: MessageDescriptor, file: &str, text: &[u8]) -> Result<DynamicMessage> {
    let text = text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text);
    let place = |error: Error, offset: usize| error.at(&location(file, &text[..offset.min(text.len())]));
    let fields: Vec<FieldDescriptor> =
        message.parent_pool().all_messages().flat_map(|message| Vec::from_iter(message.fields())).collect();
    let pruned =
        prune(text, &fields).map_err(|offset| place(error!("messages are nested too deeply"), offset))?;
    let pruned = str::from_utf8(&pruned)
        .map_err(|cause| place(error!("the text is not UTF-8"), cause.valid_up_to()))?;
    DynamicMessage::parse_text_format(message, pruned).map_err(|cause| {
        let span = span_of(&cause).unwrap_or(text.len()..text.len());
        let error = place(error!("{cause}"), span.start);
        let word = pruned.get(span).unwrap_or_default();
        let is_unknown_field = error.message().starts_with(&format!("field '{word}' not found"));
        let other_names = fields.iter().map(FieldDescriptor::name).filter(|&name| name != word);
        if is_unknown_field && word.len() <= MAX_NAME_LEN { error.suggest(word, other_names) } else { error }
    })
}

/// The field's value, if the text gives one.
pub fn field<'a>(message: &'a DynamicMessage, name: &str) -> Option<&'a Value> {
    message.fields().find_map(|(field, value)| (field.name() == name).then_some(value))
}

/// The messages that a field holds, whether it repeats or not.
pub fn messages<'a>(message: &'a DynamicMessage, name: &str) -> impl Iterator<Item = &'a DynamicMessage> {
    let values = field(message, name).map(|value| value.as_list().unwrap_or(std::slice::from_ref(value)));
    values.into_iter().flatten().filter_map(Value::as_message)
}

fn span_of(error: &ParseError) -> Option<Range<usize>> {
    let label = error.labels()?.next()?;
    Some(label.offset()..label.offset() + label.len())
}

/// The place that follows `before`.
fn location(file: &str, before: &[u8]) -> Location {
    let mut lines = before.rsplit(|&byte| byte == b'\n');
    let column = lines.next().map_or(0, <[u8]>::len);
    Location::file(file.into(), lines.count() as u32 + 1, column as u32 + 1)
}

/// Does what `prost-reflect` cannot: blanks the contents of skipped fields and the comments that a carriage return
/// ends, and fails with the offset of a message that is nested too deeply. Offsets stay as they are.
fn prune<'a>(text: &'a [u8], fields: &[FieldDescriptor]) -> Result<Cow<'a, [u8]>, usize> {
    let is_skipped =
        |field: &&FieldDescriptor| field.kind().as_message().is_some_and(|ty| ty.name() == SKIPPED);
    let skipped_names: Vec<&[u8]> =
        fields.iter().filter(is_skipped).map(|field| field.name().as_bytes()).collect();
    let mut pruned = Cow::Borrowed(text);
    let mut name: &[u8] = &[];
    // For each open message: where its contents start, if they are skipped, and the name of its field.
    let mut open = Vec::new();
    let mut previous_end = 0;
    for span in tokens(text) {
        let gap = std::mem::replace(&mut previous_end, span.end)..span.start;
        if text[gap.clone()].contains(&b'#') && text[gap.clone()].contains(&b'\r') {
            pruned.to_mut()[gap].fill(b' ');
        }
        match &text[span.clone()] {
            b"{" | b"<" if open.len() == MAX_NESTING => return Err(span.start),
            b"{" | b"<" => open.push((skipped_names.contains(&name).then_some(span.end), name)),
            b"}" | b">" => {
                // The parser reports a bracket that closes nothing.
                let Some((skipped_from, field_name)) = open.pop() else { break };
                if let Some(start) = skipped_from {
                    pruned.to_mut()[start..span.start].fill(b' ');
                }
                // In a list, another message of the same field may follow.
                name = field_name;
            }
            b":" | b"[" | b"," => {}
            word => name = word,
        }
    }
    Ok(pruned)
}

/// The spans of words, quoted strings and other single bytes, without spaces and comments.
fn tokens(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let is_word = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
    let mut end = 0;
    std::iter::from_fn(move || {
        loop {
            let start = end;
            let rest = &text[start..];
            let first = *rest.first()?;
            end += match first {
                b'#' => rest.iter().take_while(|byte| !b"\r\n".contains(byte)).count(),
                b'"' | b'\'' => string_len(rest),
                _ => rest.iter().take_while(|byte| is_word(byte)).count().max(1),
            };
            if first != b'#' && !first.is_ascii_whitespace() {
                return Some(start..end);
            }
        }
    })
}

/// The length, with both quotes, of the string that starts `text`.
fn string_len(text: &[u8]) -> usize {
    let mut len = 1;
    while len < text.len() && text[len] != text[0] {
        len += if text[len] == b'\\' { 2 } else { 1 };
    }
    text.len().min(len + 1)
}
