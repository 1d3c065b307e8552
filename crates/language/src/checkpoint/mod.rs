//! A Hugging Face folder: its settings and its tensors, with an adapter merged in.

mod adapter;
mod matrix;
mod settings;
mod tensors;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use litesmith_ir::{Result, ensure, error};
use litesmith_tensor::Tensor;
pub use matrix::{Matrix, ROWS_AT_ONCE, Rows};
pub use settings::{Settings, read_text};

use self::adapter::Adapter;
use self::matrix::LowRank;

pub const CONFIG: &str = "config.json";
pub const GENERATION_CONFIG: &str = "generation_config.json";
pub const TOKENIZER: &str = "tokenizer.json";
pub const TOKENIZER_CONFIG: &str = "tokenizer_config.json";
pub const SPECIAL_TOKENS: &str = "special_tokens_map.json";
pub const CHAT_TEMPLATE: &str = "chat_template.jinja";
pub const EMBEDDING: &str = "embed_tokens.weight";
pub const HEAD: &str = "lm_head.weight";

/// Old checkpoints hold this table, which transformers computes afresh from the settings.
const STALE_SUFFIX: &str = "rotary_emb.inv_freq";

pub struct Checkpoint {
    pub config: Settings,
    /// Those that the model has not taken yet.
    tensors: BTreeMap<String, Tensor>,
    updates: BTreeMap<String, LowRank>,
}

/// Whether transformers or PEFT saved `folder`. Keras and TensorFlow may also leave a `config.json`.
pub fn is_checkpoint(folder: &Path) -> bool {
    let has = |file: &str| folder.join(file).is_file();
    (has(CONFIG) || has(adapter::CONFIG)) && !has("saved_model.pb") && !has("model.weights.h5")
}

/// The files of a model's or an adapter's folder that may be read.
pub fn files(folder: &Path) -> Vec<PathBuf> {
    let named = [
        CONFIG,
        GENERATION_CONFIG,
        TOKENIZER,
        TOKENIZER_CONFIG,
        SPECIAL_TOKENS,
        CHAT_TEMPLATE,
        adapter::CONFIG,
        adapter::WEIGHTS,
    ];
    let named = named.into_iter().map(|name| folder.join(name));
    named.chain(tensors::weight_files(folder).unwrap_or_default()).collect()
}

/// Whether the tensors' names begin with `model.` depends on the class that was saved.
fn short_name(name: &str) -> &str {
    name.strip_prefix("model.").unwrap_or(name)
}

impl Checkpoint {
    /// Reads the settings alone, so that their faults are named before any about the tensors.
    pub fn open(folder: &Path) -> Result<Self> {
        if !folder.join(CONFIG).exists() {
            return Err(error!("it is an adapter, which holds only changes to a model")
                .help("convert the folder of its base model, and name this one with `--lora`"));
        }
        let config = Settings::read(&folder.join(CONFIG))?;
        if let Some(key) =
            ["quantization_config", "quantization"].into_iter().find(|key| config.get(key).is_some())
        {
            return Err(config.fault(key, "says that the checkpoint is quantized").help(tensors::USE_FLOATS));
        }
        Ok(Self { config, tensors: BTreeMap::new(), updates: BTreeMap::new() })
    }

    pub fn load_tensors(&mut self, folder: &Path) -> Result<()> {
        for file in tensors::weight_files(folder)? {
            for (name, tensor) in tensors::read(&file)? {
                let earlier = self.tensors.insert(short_name(&name).into(), tensor);
                ensure!(earlier.is_none(), "the tensor `{}` is there twice", name.escape_debug());
            }
        }
        self.tensors.retain(|name, _| !name.ends_with(STALE_SUFFIX));
        Ok(())
    }

    /// Gives the table and the head both names, where one tensor serves as both.
    pub fn tie_embeddings(&mut self) {
        if let Some(table) = self.tensors.get(EMBEDDING).or(self.tensors.get(HEAD)).cloned() {
            for name in [EMBEDDING, HEAD] {
                self.tensors.entry(name.into()).or_insert_with(|| table.clone());
            }
        }
    }

    pub fn merge_adapter(&mut self, folder: &Path) -> Result<()> {
        let Adapter { updates, replacements } = Adapter::read(folder)?;
        if let Some(name) = updates.keys().chain(replacements.keys()).find(|name| !self.has(name)) {
            return Err(error!(
                "the adapter changes `{}`, which the model does not have",
                name.escape_debug()
            )
            .help("convert the model that the adapter was trained on"));
        }
        self.tensors.extend(replacements);
        self.updates = updates;
        Ok(())
    }

    pub fn has(&self, name: &str) -> bool {
        self.tensors.contains_key(name)
    }

    pub fn rows_of(&self, name: &str) -> Option<usize> {
        self.tensors.get(name)?.shape().first().copied()
    }

    fn take(&mut self, name: &str, shape: &[usize]) -> Result<Tensor> {
        let tensor = self.tensors.remove(name).ok_or_else(|| error!("the tensor `{name}` is missing"))?;
        let found = tensor.shape();
        ensure!(
            found == shape,
            "the tensor `{name}` has the shape {found:?}, but `{CONFIG}` implies {shape:?}"
        );
        Ok(tensor)
    }

    pub fn take_matrix(&mut self, name: &str, shape: [usize; 2]) -> Result<Matrix> {
        let tensor = self.take(name, &shape)?;
        let update = self.updates.remove(name);
        if let Some(LowRank { up, down }) = &update {
            let own = [up.len() / down.depth(), down.columns()];
            ensure!(own == shape, "the adapter's update to `{name}` has the shape {own:?}, not {shape:?}");
        }
        Matrix::new(name.trim_end_matches(".weight"), &tensor, update)
    }

    pub fn take_vector(&mut self, name: &str, len: usize) -> Result<Vec<f32>> {
        matrix::floats(&self.take(name, &[len])?)
    }

    /// Fails if a tensor is left, as the model is then not quite the one that was built.
    pub fn finish(self) -> Result<()> {
        let left: Vec<_> = self.tensors.keys().chain(self.updates.keys()).collect();
        let Some(first) = left.first() else { return Ok(()) };
        let error = error!(
            "the tensor `{}` has no place in the model that `{CONFIG}` describes",
            first.escape_debug()
        );
        Err(if left.len() > 1 { error.note(format!("nor have {} more", left.len() - 1)) } else { error })
    }
}
