//! One call of a layer: its settings, its arguments and its weights.
//!
//! A call notes which settings were looked at. Any other that could change the result is refused, so a setting that
//! a later Keras adds cannot be ignored by accident.

mod setting;

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::rc::Rc;

use litesmith_ir::rewrite::{Match, Miss, OrMiss, require};
use litesmith_ir::{DYNAMIC, Type};
use litesmith_lower::toolkit::layout::Channels;
use litesmith_lower::toolkit::term::{Emitter, Term};
use litesmith_tensor::{DType, Tensor};

pub use self::setting::{Setting, axis_of, dtype_named};
use crate::item::Item;
use crate::model::{Layer, LayerId, Model};
use crate::version::Version;

/// A tensor between layers, with the mask that travels with it. Its copies share that mask, as in Python.
#[derive(Clone)]
pub struct KerasTensor<'e> {
    pub term: Term<'e>,
    pub mask: Rc<Cell<Option<Term<'e>>>>,
}

impl<'e> KerasTensor<'e> {
    pub fn new(term: Term<'e>, mask: Option<Term<'e>>) -> Self {
        Self { term, mask: Rc::new(Cell::new(mask)) }
    }
}

impl<'e> From<Term<'e>> for KerasTensor<'e> {
    fn from(term: Term<'e>) -> Self {
        Self::new(term, None)
    }
}

pub type Argument<'e> = Item<KerasTensor<'e>>;
pub type Outputs<'e> = Match<Vec<KerasTensor<'e>>>;

#[derive(Clone, Default)]
pub struct Arguments<'e> {
    pub positional: Vec<Argument<'e>>,
    pub keywords: BTreeMap<String, Argument<'e>>,
}

impl<'e> Arguments<'e> {
    pub fn of(input: impl Into<KerasTensor<'e>>) -> Self {
        Self { positional: vec![Item::Tensor(input.into())], keywords: BTreeMap::new() }
    }
}

/// How a wrapper reaches the layers inside it.
pub trait Caller<'e> {
    fn model(&self) -> &Model;

    fn call_inside(&self, outer: &Call<'_, 'e>, layer: LayerId, arguments: Arguments<'e>) -> Outputs<'e>;
}

/// Settings that matter only for training, for building the weights, or for speed.
#[rustfmt::skip]
const INERT: &[&str] = &[
    "name", "trainable", "dtype", "autocast", "dynamic", "batch_input_shape", "input_length", "seed", "training",
    "mask", "dropout", "recurrent_dropout", "unit_forget_bias", "implementation", "unroll", "use_cudnn",
    "flash_attention", "lora_rank", "lora_alpha", "bounding_box_format", "rng_type",
];
const INERT_ENDINGS: [&str; 3] = ["_initializer", "_regularizer", "_constraint"];

pub struct Call<'c, 'e> {
    pub e: &'e Emitter<'e>,
    pub caller: &'c dyn Caller<'e>,
    pub layer: &'c Layer,
    /// The layer's name, after those of the models around it.
    pub path: String,
    /// Whether this layer or a model around it was called with `training=True`.
    pub is_training: bool,
    positional: Vec<Argument<'e>>,
    /// The layer's config, and the call's keywords.
    named: BTreeMap<String, Argument<'e>>,
    unread: RefCell<BTreeSet<String>>,
    positions_read: Cell<usize>,
}

impl<'c, 'e> Call<'c, 'e> {
    pub fn new(
        e: &'e Emitter<'e>,
        caller: &'c dyn Caller<'e>,
        layer: &'c Layer,
        arguments: Arguments<'e>,
    ) -> Self {
        let mut named = BTreeMap::new();
        for (name, value) in &layer.config {
            let Ok(value) = value.try_map(&mut |&never| -> Result<_, Infallible> { match never {} });
            named.insert(name.clone(), value);
        }
        named.extend(arguments.keywords);
        let matters = |(name, value): &(&String, &Argument)| {
            let is_inert =
                INERT.contains(&name.as_str()) || INERT_ENDINGS.iter().any(|end| name.ends_with(end));
            !is_inert && !matches!(value, Item::None | Item::Bool(false))
        };
        let unread = RefCell::new(named.iter().filter(matters).map(|(name, _)| name.clone()).collect());
        let (path, positional) = (layer.name.clone(), arguments.positional);
        Self {
            e,
            caller,
            layer,
            path,
            is_training: false,
            positional,
            named,
            unread,
            positions_read: Cell::new(1),
        }
    }

    /// The settings of a layer inside this one that is not called by itself, such as a cell.
    pub fn of_part(&self, layer: LayerId) -> Self {
        let part = Self::new(self.e, self.caller, &self.caller.model()[layer], Arguments::default());
        Self { path: self.path.clone(), is_training: self.is_training, ..part }
    }

    /// Whether a layer with statistics of its own acts as in training.
    pub fn learns(&self) -> bool {
        self.is_training && *self.layer.setting("trainable") != Item::Bool(false)
    }

    pub fn version(&self) -> Version {
        self.caller.model().version
    }

    pub fn get(&self, name: &'static str) -> Setting<'_, 'e> {
        self.unread.borrow_mut().remove(name);
        Setting { name, item: self.named.get(name).unwrap_or(&Item::None), e: self.e }
    }

    /// A setting that has had several names.
    pub fn any(&self, names: &[&'static str]) -> Setting<'_, 'e> {
        let all: Vec<_> = names.iter().map(|name| self.get(name)).collect();
        all.iter().copied().find(|setting| setting.is_given()).unwrap_or(all[0])
    }

    /// An argument that may be given by position.
    pub fn argument(&self, position: usize, names: &[&'static str]) -> Setting<'_, 'e> {
        self.positions_read.set(self.positions_read.get().max(position + 1));
        let by_name = self.any(names);
        self.positional.get(position).map_or(by_name, |item| Setting { item, ..by_name })
    }

    /// The tensors among all arguments that are given by position.
    pub fn all_positional(&self) -> Vec<KerasTensor<'e>> {
        self.positions_read.set(self.positional.len());
        self.positional.iter().flat_map(Item::tensors).cloned().collect()
    }

    /// Settings that cannot change the result.
    pub fn ignore(&self, names: &[&str]) {
        self.unread.borrow_mut().retain(|name| !names.contains(&name.as_str()));
    }

    pub fn ignore_all(&self) {
        self.unread.borrow_mut().clear();
    }

    /// Fails for a setting or an argument that was not looked at.
    pub fn finish(&self) -> Match {
        self.e.check()?;
        if let Some(name) = self.unread.borrow().first() {
            return Err(Miss::because(format!(
                "litesmith does not convert its setting `{}`",
                name.escape_debug()
            )));
        }
        let mut others = self.positional.iter().skip(self.positions_read.get());
        require(others.all(Item::is_none), "it is called with more arguments than litesmith knows")
    }

    pub fn first(&self) -> Setting<'_, 'e> {
        self.argument(0, &["inputs", "x", "sequences", "data", "query"])
    }

    /// The tensors of the first argument.
    pub fn inputs(&self) -> Vec<KerasTensor<'e>> {
        self.first().item.tensors().into_iter().cloned().collect()
    }

    pub fn input(&self) -> Match<KerasTensor<'e>> {
        let [input] = self.inputs().try_into().ok().or_miss("it takes one tensor")?;
        Ok(input)
    }

    /// The input as float32, in which all layers compute whatever their policy.
    pub fn floats(&self) -> Match<Term<'e>> {
        Ok(self.input()?.term.cast(DType::F32))
    }

    /// The mask that the call is given, or else the one that travels with its first input.
    pub fn mask(&self) -> Option<Term<'e>> {
        self.masks().first().copied().flatten()
    }

    /// The same for each input.
    pub fn masks(&self) -> Vec<Option<Term<'e>>> {
        let term = |item: &Argument<'e>| item.tensors().first().map(|mask| mask.term.cast(DType::Bool));
        match self.get("mask").item {
            Item::None => self.inputs().iter().map(|input| input.mask.get()).collect(),
            Item::List(masks) => masks.iter().map(term).collect(),
            mask => vec![term(mask)],
        }
    }

    /// The 2 of `Conv2D`.
    pub fn spatial_rank(&self) -> Match<usize> {
        self.layer.family().1.or_miss("its class does not give a number of axes")
    }

    pub fn channels(&self) -> Match<Channels> {
        match self.get("data_format").text_or("channels_last")? {
            "channels_last" | "NHWC" => Ok(Channels::Last),
            "channels_first" | "NCHW" => Ok(Channels::First),
            _ => Err(self.get("data_format").unknown()),
        }
    }

    /// Applies `layer` to `input`, which has the spatial axes of the class, with its channels last.
    pub fn on_channels_last(
        &self,
        input: Term<'e>,
        layer: impl FnOnce(Term<'e>) -> Match<Term<'e>>,
    ) -> Match<Term<'e>> {
        require(input.rank()? == self.spatial_rank()? + 2, "its input has the wrong rank")?;
        self.channels()?.apply(input, layer)
    }

    pub fn weight(&self, name: &str, shape: &[i64]) -> Match<Term<'e>> {
        self.weight_in("", name, shape)?.ok_or_else(|| Miss::because(format!("it has no weight `{name}`")))
    }

    /// A weight that the layer may lack. `shape` has [`DYNAMIC`] where any size will do.
    pub fn weight_in(&self, group: &str, name: &str, shape: &[i64]) -> Match<Option<Term<'e>>> {
        // These chose the weights that were read.
        self.ignore(&["use_bias", "center", "use_scale", "use_gate"]);
        let weights = self.layer.weights.as_ref().map_err(Clone::clone)?;
        let Some((_, data)) = weights.iter().find(|(own, _)| (own.group, own.name) == (group, name)) else {
            return Ok(None);
        };
        let fits = |(&own, &wanted): (&usize, &i64)| wanted == DYNAMIC || own as i64 == wanted;
        if data.rank() != shape.len() || !data.shape().iter().zip(shape).all(fits) || !data.dtype().is_float()
        {
            let wanted = Type::tensor(DType::F32, shape).describe();
            return Err(Miss::because(format!(
                "its weight `{name}` is {data}, but its settings need {wanted}"
            )));
        }
        Ok(Some(self.e.constant(as_float32(data))))
    }

    /// `x`, plus the bias if the layer has one.
    pub fn with_bias(&self, x: Term<'e>, shape: &[i64]) -> Match<Term<'e>> {
        Ok(self.weight_in("", "bias", shape)?.map_or(x, |bias| x + bias))
    }

    /// The only layer under `attribute`.
    pub fn part(&self, attribute: &str) -> Match<LayerId> {
        self.layer.parts_in(attribute).first().copied().or_miss("the layer inside it is missing")
    }

    pub fn call_part(&self, layer: LayerId, arguments: Arguments<'e>) -> Outputs<'e> {
        self.caller.call_inside(self, layer, arguments)
    }
}

fn as_float32(data: &Tensor) -> litesmith_tensor::Result<Tensor> {
    if data.dtype() == DType::F32 {
        return Ok(data.clone());
    }
    let convert =
        |sources: &[Tensor]| Tensor::from_f64s(DType::F32, sources[0].shape(), &sources[0].to_f64s()?);
    Tensor::deferred(DType::F32, data.shape(), vec![data.clone()], convert)
}
