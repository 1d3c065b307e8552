//! The fields of LiteRT-LM's `LlmMetadata` message that litesmith uses.

use prost::Message;

const TOP_P_SAMPLING: i32 = 2;

#[derive(Clone, PartialEq, Message)]
pub struct Metadata {
    /// The runtime puts it in front of each conversation.
    #[prost(message, optional, tag = "1")]
    pub start_token: Option<TokenUnion>,
    #[prost(message, repeated, tag = "2")]
    pub stop_tokens: Vec<TokenUnion>,
    #[prost(message, optional, tag = "4")]
    pub sampler: Option<Sampler>,
    #[prost(uint32, tag = "5")]
    pub max_tokens: u32,
    #[prost(message, optional, tag = "6")]
    pub model_type: Option<ModelType>,
    #[prost(string, tag = "7")]
    pub template: String,
    #[prost(message, repeated, tag = "8")]
    pub channels: Vec<Channel>,
}

/// Has one of its two fields.
#[derive(Clone, PartialEq, Message)]
pub struct TokenUnion {
    #[prost(message, optional, tag = "1")]
    pub ids: Option<TokenIds>,
    #[prost(string, optional, tag = "2")]
    pub text: Option<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct TokenIds {
    #[prost(uint32, repeated, tag = "1")]
    pub ids: Vec<u32>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Sampler {
    #[prost(int32, tag = "1")]
    kind: i32,
    #[prost(uint32, tag = "2")]
    top_k: u32,
    #[prost(float, tag = "3")]
    top_p: f32,
    #[prost(float, tag = "4")]
    temperature: f32,
}

/// Has one of its fields, which tells the runtime how the model writes its calls of tools.
#[derive(Clone, PartialEq, Message)]
pub struct ModelType {
    #[prost(message, optional, tag = "1")]
    generic: Option<()>,
    #[prost(message, optional, tag = "4")]
    gemma3: Option<()>,
    #[prost(message, optional, tag = "5")]
    qwen3: Option<()>,
    #[prost(message, optional, tag = "7")]
    qwen2: Option<()>,
}

/// A part of a reply that the runtime keeps apart from the rest.
#[derive(Clone, PartialEq, Message)]
pub struct Channel {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    start: String,
    #[prost(string, tag = "3")]
    end: String,
}

impl TokenUnion {
    pub fn of(token: u32) -> Self {
        Self { ids: Some(TokenIds { ids: vec![token] }), text: None }
    }
}

impl Sampler {
    pub fn top_p(top_k: u32, top_p: f32, temperature: f32) -> Self {
        Self { kind: TOP_P_SAMPLING, top_k, top_p, temperature }
    }
}

impl ModelType {
    pub fn of_family(family: &str) -> Self {
        let mut kind = Self::default();
        let field = match family {
            "gemma3_text" => &mut kind.gemma3,
            "qwen3" => &mut kind.qwen3,
            "qwen2" => &mut kind.qwen2,
            _ => &mut kind.generic,
        };
        *field = Some(());
        kind
    }
}

impl Channel {
    pub fn for_thoughts([start, end]: [&str; 2]) -> Self {
        Self { name: "thought".into(), start: start.into(), end: end.into() }
    }
}
