//! A model's `tokenizer.json`.

use litesmith_ir::{Error, Result, error};
use serde_json::Value;

use crate::checkpoint::TOKENIZER;

pub struct Tokenizer {
    inner: tokenizers::Tokenizer,
    /// What goes into the container.
    json: String,
}

fn fault(cause: impl std::fmt::Display) -> Error {
    error!("`{TOKENIZER}` does not work: {cause}")
}

impl Tokenizer {
    pub fn new(mut json: String) -> Result<Self> {
        let mut inner: tokenizers::Tokenizer = json.parse().map_err(fault)?;
        // Training leaves these in the file. Transformers ignores them, but LiteRT-LM would cut and pad each prompt.
        if inner.get_truncation().is_some() || inner.get_padding().is_some() {
            inner.with_padding(None).with_truncation(None).map_err(fault)?;
            let mut parts: Value = serde_json::from_str(&json).map_err(fault)?;
            (parts["truncation"], parts["padding"]) = (Value::Null, Value::Null);
            json = parts.to_string();
        }
        Ok(Self { inner, json })
    }

    pub fn into_json(self) -> String {
        self.json
    }

    /// Adds no token of its own, as in LiteRT-LM.
    pub fn encode(&self, text: &str) -> Result<Vec<u32>> {
        Ok(self.inner.encode_fast(text, false).map_err(fault)?.get_ids().to_vec())
    }

    pub fn decode(&self, tokens: &[u32]) -> Result<String> {
        self.inner.decode(tokens, false).map_err(fault)
    }

    /// The token that it puts in front of every text, if there is one.
    pub fn start_token(&self) -> Result<Option<u32>> {
        let encoding = self.inner.encode_fast("a", true).map_err(fault)?;
        let is_added = encoding.get_special_tokens_mask().first() == Some(&1);
        Ok(encoding.get_ids().first().copied().filter(|_| is_added))
    }

    pub fn id_of(&self, token: &str) -> Option<u32> {
        self.inner.token_to_id(token)
    }

    pub fn text_of(&self, id: u32) -> Option<String> {
        self.inner.id_to_token(id)
    }

    pub fn is_special(&self, id: u32) -> bool {
        self.text_of(id).is_some_and(|token| self.inner.get_added_vocabulary().is_special_token(&token))
    }

    /// Without the added tokens, of which some models lack the last few.
    pub fn vocabulary(&self) -> usize {
        self.inner.get_vocab_size(false)
    }
}
