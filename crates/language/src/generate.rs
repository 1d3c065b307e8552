//! Answering a prompt from a container, with the likeliest token at each step.

use litesmith_ir::eval::Evaluator;
use litesmith_ir::{Module, Result, Signature, ensure, error};
use litesmith_tensor::{DType, Tensor};

use crate::chat::{Template, Tokenizer};
use crate::container::Container;
use crate::container::metadata::TokenUnion;
use crate::graph::attention::HIDDEN;
use crate::graph::{CACHE_PREFIX, DECODE, LOGITS, MASK, POSITIONS, TOKENS};

/// What a tokenizer writes for a character of which it has not seen all bytes yet.
const INCOMPLETE: char = char::REPLACEMENT_CHARACTER;

/// Returns the reply, of at most `max_tokens`, and gives it to `show` piece by piece as it grows.
pub fn generate(
    container: &Container,
    prompt: &str,
    max_tokens: usize,
    show: &mut dyn FnMut(&str),
) -> Result<String> {
    let (metadata, tokenizer) = (container.metadata()?, Tokenizer::new(container.tokenizer()?)?);
    ensure!(!metadata.template.is_empty(), "it holds no chat template");
    let tokens_of = |union: &TokenUnion| match &union.ids {
        Some(listed) => Ok(listed.ids.clone()),
        None => tokenizer.encode(union.text.as_deref().unwrap_or_default()),
    };
    let mut stops = metadata.stop_tokens.iter().map(tokens_of).collect::<Result<Vec<_>>>()?;
    stops.retain(|stop| !stop.is_empty());
    let mut question = metadata.start_token.as_ref().map_or(Ok(Vec::new()), tokens_of)?;
    question.extend(tokenizer.encode(&Template(metadata.template.clone()).prompt(prompt)?)?);

    let mut session = Session::new(&container.graph()?)?;
    let (len, context) = (question.len(), session.context);
    ensure!(len > 0, "the prompt is empty");
    ensure!(len <= context, "the prompt takes {len} tokens, and the model's context has {context}");
    let mut next = 0;
    for token in question {
        next = session.step(token)?;
    }
    let (mut reply, mut shown) = (Vec::new(), String::new());
    while reply.len() < max_tokens {
        reply.push(next);
        if let Some(stop) = stops.iter().find(|stop| reply.ends_with(stop)) {
            reply.truncate(reply.len() - stop.len());
            break;
        }
        let text = tokenizer.decode(&reply)?;
        if let Some(more) = text.strip_prefix(&shown).filter(|more| !more.ends_with(INCOMPLETE)) {
            show(more);
            shown = text;
        }
        if session.position == context {
            break;
        }
        next = session.step(next)?;
    }
    let text = tokenizer.decode(&reply)?;
    show(text.strip_prefix(&shown).unwrap_or_default());
    Ok(text)
}

/// Where an input of `decode` comes from.
enum Feed {
    Token,
    Position,
    Mask,
    /// The result of the step before, at this index.
    Cache(usize),
}

struct Session {
    evaluator: Evaluator,
    feeds: Vec<Feed>,
    /// The results of the latest step.
    results: Vec<Tensor>,
    logits: usize,
    context: usize,
    position: usize,
}

impl Session {
    fn new(module: &Module) -> Result<Self> {
        let decode = Signature::all(module).into_iter().find(|signature| signature.has_key(DECODE));
        let decode = decode.ok_or_else(|| error!("its graph has no signature `{DECODE}`"))?;
        let outputs = decode.output_names();
        let output = |name: &str| {
            let index = outputs.iter().position(|own| own == name);
            index.ok_or_else(|| error!("its graph has no output `{}`", name.escape_debug()))
        };
        let (mut feeds, mut context, mut results) = (Vec::new(), 0, vec![Tensor::absent(); outputs.len()]);
        for (name, input) in decode.input_names().iter().zip(&decode.inputs) {
            let shape = input.ty.static_shape().unwrap_or_default();
            feeds.push(match name.as_str() {
                TOKENS => Feed::Token,
                POSITIONS => Feed::Position,
                MASK => {
                    context = shape.last().copied().unwrap_or(0);
                    Feed::Mask
                }
                _ if name.starts_with(CACHE_PREFIX) => {
                    results[output(name)?] = Tensor::full(DType::F32, &shape, 0.0)?;
                    Feed::Cache(output(name)?)
                }
                _ => {
                    return Err(error!(
                        "only LiteRT-LM knows what to give its input `{}`",
                        name.escape_debug()
                    ));
                }
            });
        }
        let evaluator = Evaluator::new(module, decode.function)?;
        Ok(Self { evaluator, feeds, results, logits: output(LOGITS)?, context, position: 0 })
    }

    /// Reads `token`, and returns the likeliest next one.
    fn step(&mut self, token: u32) -> Result<u32> {
        let (context, position) = (self.context, self.position);
        let input = |feed: &Feed| match *feed {
            Feed::Token => Tensor::new(&[1, 1], vec![token as i32]),
            Feed::Position => Ok(Tensor::vector(vec![position as i32])),
            Feed::Mask => Tensor::build(&[1, 1, 1, context], |mask: &mut [f32]| {
                mask[..=position].fill(0.0);
                mask[position + 1..].fill(HIDDEN);
            }),
            Feed::Cache(index) => Ok(std::mem::replace(&mut self.results[index], Tensor::absent())),
        };
        let inputs = self.feeds.iter().map(input).collect::<Result<_, _>>()?;
        self.results = self.evaluator.run(inputs)?;
        self.position += 1;
        let logits = self.results[self.logits].values::<f32>()?;
        let best = (0..logits.len()).rev().max_by(|&a, &b| logits[a].total_cmp(&logits[b]));
        Ok(best.unwrap_or(0) as u32)
    }
}
