//! What the runtime needs besides the graph to hold a conversation: the tokenizer, the template and the stop tokens.

mod dialect;
mod template;
mod tokenizer;

use std::path::Path;

pub use dialect::rewrite as rewrite_template;
use litesmith_ir::{Result, ensure, error};
use serde_json::Value;
pub use template::Template;
pub use tokenizer::Tokenizer;

use self::template::Turn;
use crate::checkpoint::{self, Settings, read_text};
use crate::container::metadata::{Channel, Metadata, ModelType, Sampler, TokenUnion};
use crate::model::Decoder;

const SPECIAL_TOKENS: &[&str] =
    &["bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token"];
/// The turns of a conversation that the template is tried on.
const QUESTION: &str = "Is it far?";
const ANSWER: &str = "Not very";
const THOUGHT_MARKS: [&str; 2] = ["<think>", "</think>"];
/// What transformers samples from where a model says nothing else.
const DEFAULT_TOP_K: usize = 50;

/// The folders that a model's files come from. An adapter's own files replace those of its base model.
pub struct Folders<'a> {
    pub model: &'a Path,
    pub adapter: Option<&'a Path>,
}

impl Folders<'_> {
    fn latest_first(&self) -> impl Iterator<Item = &Path> {
        self.adapter.into_iter().chain([self.model])
    }

    fn settings(&self, file: &str) -> Result<Settings> {
        let mut paths = self.latest_first().map(|folder| folder.join(file));
        paths.find(|path| path.exists()).map_or(Ok(Settings::default()), |path| Settings::read(&path))
    }

    pub fn tokenizer(&self, decoder: &Decoder) -> Result<Tokenizer> {
        let mut paths = self.latest_first().map(|folder| folder.join(checkpoint::TOKENIZER));
        let path = paths.find(|path| path.exists()).ok_or_else(|| {
            error!("there is no `{}`", checkpoint::TOKENIZER)
                .help("load the tokenizer with `AutoTokenizer`, and call `save_pretrained` with this folder")
        })?;
        let tokenizer = Tokenizer::new(read_text(&path)?)?;
        let (own, models) = (tokenizer.vocabulary(), decoder.vocabulary());
        ensure!(
            own <= models,
            "the tokenizer has {own} tokens, but the model only {models}, so it is another model's"
        );
        Ok(tokenizer)
    }

    fn published_template(&self) -> Result<Option<String>> {
        for folder in self.latest_first() {
            let file = folder.join(checkpoint::CHAT_TEMPLATE);
            if file.exists() {
                return read_text(&file).map(Some);
            }
            let config = Settings::read_if_present(&folder.join(checkpoint::TOKENIZER_CONFIG))?;
            let Some(templates) = config.get("chat_template") else { continue };
            let named =
                templates.as_array().and_then(|all| all.iter().find(|named| named["name"] == "default"));
            let text = named.map_or(templates, |named| &named["template"]).as_str();
            return Ok(Some(
                text.ok_or_else(|| config.fault("chat_template", "has no default template"))?.into(),
            ));
        }
        Ok(None)
    }

    fn special_tokens(&self) -> Result<Vec<(String, String)>> {
        let files =
            [self.settings(checkpoint::TOKENIZER_CONFIG)?, self.settings(checkpoint::SPECIAL_TOKENS)?];
        let text_of = |token: &Value| token.get("content").unwrap_or(token).as_str().map(str::to_owned);
        let entry =
            |&name: &&str| Some((name.into(), files.iter().find_map(|file| text_of(file.get(name)?))?));
        Ok(SPECIAL_TOKENS.iter().filter_map(entry).collect())
    }

    /// Also says whether the model has a chat template.
    pub fn metadata(&self, decoder: &Decoder, tokenizer: &Tokenizer) -> Result<(Metadata, bool)> {
        let (published, special_tokens) = (self.published_template()?, self.special_tokens()?);
        let mut template = Template::adapt(published.as_deref().unwrap_or(template::PLAIN), &special_tokens)?;
        let prompt = template.prompt(QUESTION)?;
        ensure!(prompt.contains(QUESTION), "the chat template leaves out what the user says");

        let generation = self.settings(checkpoint::GENERATION_CONFIG)?;
        let mut stop_tokens = generation.token_ids("eos_token_id")?;
        stop_tokens.extend(self.settings(checkpoint::CONFIG)?.token_ids("eos_token_id")?);
        let end_of_text = special_tokens.iter().find(|(name, _)| name == "eos_token");
        stop_tokens.extend(end_of_text.and_then(|(_, text)| tokenizer.id_of(text)));
        stop_tokens.extend(end_of_turn(&template, tokenizer)?);
        stop_tokens.sort_unstable();
        stop_tokens.dedup();
        ensure!(!stop_tokens.is_empty(), "no file gives an `eos_token_id`, so the model would never stop");

        let mut start_token = tokenizer.start_token()?;
        if published.is_some() {
            let start =
                start_token.map(|token| separable_start(&prompt, token, tokenizer)).transpose()?.flatten();
            start_token = start_token.filter(|_| start.is_some());
            template = start.map_or(template.clone(), |start| template.without_start(&start));
        }
        let thinks = THOUGHT_MARKS.iter().all(|mark| template.0.contains(mark));
        let metadata = Metadata {
            start_token: start_token.map(TokenUnion::of),
            stop_tokens: stop_tokens.into_iter().map(TokenUnion::of).collect(),
            sampler: sampler(&generation, decoder.vocabulary())?,
            max_tokens: decoder.context as u32,
            model_type: Some(ModelType::of_family(decoder.family)),
            template: template.0,
            channels: Vec::from_iter(thinks.then(|| Channel::for_thoughts(THOUGHT_MARKS))),
        };
        Ok((metadata, published.is_some()))
    }
}

/// The special token that follows an assistant's words. Some models leave it out of their `eos_token_id`.
fn end_of_turn(template: &Template, tokenizer: &Tokenizer) -> Result<Option<u32>> {
    let conversation = template.render(&[Turn::User(QUESTION), Turn::Assistant(ANSWER)])?;
    let ending = conversation.rsplit_once(ANSWER).map_or("", |(_, ending)| ending);
    let first = tokenizer.encode(ending.trim_start())?.first().copied();
    Ok(first.filter(|&token| tokenizer.is_special(token)))
}

/// The text of `start`, if `prompt` has the same tokens when the runtime adds that one and the template does not.
/// Otherwise the template alone decides, as it does in transformers.
fn separable_start(prompt: &str, start: u32, tokenizer: &Tokenizer) -> Result<Option<String>> {
    let text = tokenizer.text_of(start).unwrap_or_default();
    let Some(rest) = prompt.strip_prefix(&text) else { return Ok(None) };
    let is_same = tokenizer.encode(prompt)?.split_first() == Some((&start, &tokenizer.encode(rest)?));
    Ok(is_same.then_some(text))
}

fn sampler(generation: &Settings, vocabulary: usize) -> Result<Option<Sampler>> {
    if generation.flag("do_sample")? != Some(true) {
        return Ok(None);
    }
    let top_k = match generation.count("top_k")? {
        Some(0) => vocabulary,
        top_k => top_k.unwrap_or(DEFAULT_TOP_K).min(vocabulary),
    };
    let (top_p, temperature) = (generation.number("top_p")?, generation.number("temperature")?);
    Ok(Some(Sampler::top_p(top_k as u32, top_p.unwrap_or(1.0) as f32, temperature.unwrap_or(1.0) as f32)))
}
