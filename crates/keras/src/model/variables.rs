//! The weights that each class of layer has, in the order in which Keras saves them.

use super::{Layer, Origin};
use crate::item::Item;

#[derive(Clone, Copy)]
pub struct Variable {
    /// The attribute of the built-in sublayer that holds it, or nothing.
    pub group: &'static str,
    pub name: &'static str,
    pub is_trainable: bool,
}

#[derive(Default)]
struct List(Vec<Variable>);

impl List {
    fn trained(self, name: &'static str) -> Self {
        self.trained_if(true, name)
    }

    fn trained_if(mut self, exists: bool, name: &'static str) -> Self {
        self.0.extend(exists.then_some(Variable { group: "", name, is_trainable: true }));
        self
    }

    fn statistics_if(mut self, exist: bool, names: &[&'static str]) -> Self {
        let variable = |&name| Variable { group: "", name, is_trainable: false };
        self.0.extend(names.iter().filter(|_| exist).map(variable));
        self
    }

    fn inside(self, group: &'static str) -> Self {
        Self(self.0.into_iter().map(|variable| Variable { group, ..variable }).collect())
    }
}

pub(super) fn of(layer: &Layer) -> Vec<Variable> {
    if matches!(layer.origin, Origin::Operation | Origin::Custom) {
        return Vec::new();
    }
    let is_set = |key| *layer.setting(key) == Item::Bool(true);
    let is_kept = |key| *layer.setting(key) != Item::Bool(false);
    let is_text = |key, text| layer.setting(key).as_text() == Some(text);
    let none = List::default;
    let linear = || none().trained("kernel").trained_if(is_kept("use_bias"), "bias");
    let cell =
        || none().trained("kernel").trained("recurrent_kernel").trained_if(is_kept("use_bias"), "bias");
    let affine = || none().trained_if(is_kept("scale"), "gamma").trained_if(is_kept("center"), "beta");
    let list = match layer.family().0.as_str() {
        "Dense" | "TernaryDense" | "Conv" | "ConvTranspose" | "DepthwiseConv" | "LocallyConnected" => {
            linear()
        }
        "EinsumDense" => none().trained("kernel").trained_if(!layer.setting("bias_axes").is_none(), "bias"),
        "SeparableConv" => none()
            .trained("depthwise_kernel")
            .trained("pointwise_kernel")
            .trained_if(is_kept("use_bias"), "bias"),
        "Embedding" => none().trained("embeddings"),
        "ReversibleEmbedding" => {
            none().trained("embeddings").trained_if(!is_kept("tie_weights"), "reverse_embeddings")
        }
        "PReLU" => none().trained("alpha"),
        "BatchNormalization" => affine()
            .statistics_if(true, &["moving_mean", "moving_variance"])
            .statistics_if(is_set("renorm"), &["moving_stddev", "renorm_mean", "renorm_stddev"]),
        "LayerNormalization" if is_set("rms_scaling") => none().trained("gamma"),
        "LayerNormalization" | "GroupNormalization" => affine(),
        "RMSNormalization" => none().trained("scale"),
        "SpectralNormalization" => none().statistics_if(true, &["vector_u"]),
        "Normalization" => {
            none().statistics_if(layer.setting("mean").is_none(), &["mean", "variance", "count"])
        }
        "SimpleRNNCell" | "GRUCell" | "LSTMCell" => cell(),
        "SimpleRNN" | "GRU" | "LSTM" | "ConvLSTM" => cell().inside("cell"),
        "Attention" => none()
            .trained_if(is_set("use_scale"), "scale")
            .trained_if(is_text("score_mode", "concat"), "concat_score_weight"),
        "AdditiveAttention" => none().trained_if(is_kept("use_scale"), "scale"),
        "MultiHeadAttention" | "GroupedQueryAttention" | "GroupQueryAttention" => {
            let groups = ["query_dense", "key_dense", "gate_dense", "value_dense", "output_dense"];
            let groups = groups.into_iter().filter(|&group| group != "gate_dense" || is_set("use_gate"));
            List(groups.flat_map(|group| linear().inside(group).0).collect())
        }
        "STFTSpectrogram" => none()
            .trained_if(!is_text("mode", "imag"), "real_kernel")
            .trained_if(!is_text("mode", "real"), "imag_kernel"),
        // Its one weight has no name.
        "LayerScale" => none().trained(""),
        _ => none(),
    };
    list.0
}
