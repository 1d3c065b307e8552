//! How a pass's name and options map to its typed settings.

use std::any::Any;

use litesmith_ir::rewrite::Rewrite;
use litesmith_ir::{Holds, Pass, Result, Session, error};

use super::values::Value;
use crate::quantize::{Context, Step};

/// Options by name, with their values as text.
pub(super) type Given = Vec<(&'static str, String)>;

/// A pass under its name, whatever the type of its settings.
pub(crate) struct NamedPass {
    pub name: &'static str,
    pub about: &'static str,
    pub rewrites: &'static [&'static [Rewrite]],
    pub options: Vec<NamedOption>,
    /// The option that lists passes to run after this one.
    pub(super) sequel: Option<&'static str>,
    pub(super) codec: Box<dyn Codec>,
}

pub(crate) struct NamedOption {
    pub name: &'static str,
    pub default: String,
    pub about: &'static str,
}

pub(super) trait Codec: Send + Sync {
    fn step(&self, given: &Given) -> Result<Step>;

    /// The options of `step` that differ from the defaults. `None` if it is a step of another pass.
    fn given(&self, step: &Step) -> Option<Given>;
}

/// A [`NamedPass`] in the making.
pub(super) struct Row<S: 'static, C: 'static = Session> {
    name: &'static str,
    pass: &'static Pass<S, C>,
    defaults: S,
    fields: Vec<Field<S>>,
    sequel: Option<&'static str>,
}

type Print<S> = dyn Fn(&mut S) -> String + Send + Sync;
/// Gives `None` for a text that is no value.
type Parse<S> = dyn Fn(&mut S, &str) -> Option<()> + Send + Sync;

struct Field<S> {
    name: &'static str,
    about: &'static str,
    print: Box<Print<S>>,
    parse: Box<Parse<S>>,
}

impl<S: Default, C> Row<S, C> {
    pub fn new(name: &'static str, pass: &'static Pass<S, C>) -> Self {
        Self { name, pass, defaults: S::default(), fields: Vec::new(), sequel: None }
    }

    pub fn starting_from(self, defaults: S) -> Self {
        Self { defaults, ..self }
    }

    fn field(
        mut self,
        name: &'static str,
        about: &'static str,
        print: impl Fn(&mut S) -> String + Send + Sync + 'static,
        parse: impl Fn(&mut S, &str) -> Option<()> + Send + Sync + 'static,
    ) -> Self {
        self.fields.push(Field { name, about, print: Box::new(print), parse: Box::new(parse) });
        self
    }

    pub fn option<T: Value + 'static>(
        self,
        name: &'static str,
        place: fn(&mut S) -> &mut T,
        about: &'static str,
    ) -> Self {
        let parse = move |own: &mut S, text: &str| T::parse(text).map(|value| *place(own) = value);
        self.field(name, about, move |own| place(own).print(), parse)
    }

    /// A switch whose field says the opposite.
    pub fn negated(self, name: &'static str, place: fn(&mut S) -> &mut bool, about: &'static str) -> Self {
        let parse = move |own: &mut S, text: &str| bool::parse(text).map(|value| *place(own) = !value);
        self.field(name, about, move |own| (!*place(own)).print(), parse)
    }

    /// A number that is not negative. Scripts pass `unset` to leave it out.
    pub fn count(
        self,
        name: &'static str,
        unset: i64,
        place: fn(&mut S) -> &mut Option<i64>,
        about: &'static str,
    ) -> Self {
        let parse = move |own: &mut S, text: &str| {
            let count = Option::<i64>::parse(text)?.filter(|&count| count != unset);
            count.is_none_or(|count| count >= 0).then(|| *place(own) = count)
        };
        self.field(name, about, move |own| place(own).print(), parse)
    }

    /// An option that has one value here.
    pub fn fixed(self, name: &'static str, value: &'static str, about: &'static str) -> Self {
        self.field(name, about, move |_| value.into(), move |_, text| (text == value).then_some(()))
    }

    /// A switch of TensorFlow's pass that makes no difference to ours.
    pub fn ignored(self, name: &'static str, default: bool, about: &'static str) -> Self {
        self.field(name, about, move |_| default.print(), |_, text| bool::parse(text).map(drop))
    }

    /// An option that lists passes to run after this one.
    pub fn followed_by(self, name: &'static str, about: &'static str) -> Self {
        Self { sequel: Some(name), ..self }.field(name, about, |_| String::new(), |_, _| Some(()))
    }

    /// Adds the options of a pass whose settings are part of this one's.
    pub fn include<T>(self, place: fn(&mut S) -> &mut T, part: Row<T>) -> Self {
        part.fields.into_iter().fold(self, |row, Field { name, about, print, parse }| {
            row.field(name, about, move |own| print(place(own)), move |own, text| parse(place(own), text))
        })
    }
}

impl<S: Any + Clone + Send + Sync, C> Codec for Row<S, C>
where
    Context: Holds<C>,
{
    fn step(&self, given: &Given) -> Result<Step> {
        let mut settings = self.defaults.clone();
        for (name, text) in given {
            for field in self.fields.iter().filter(|field| field.name == *name) {
                (field.parse)(&mut settings, text).ok_or_else(|| {
                    error!("`{text}` is not a value for the option `{name}` of `{}`", self.name)
                        .help(field.about)
                })?;
            }
        }
        Ok(self.pass.with(settings).lifted())
    }

    fn given(&self, step: &Step) -> Option<Given> {
        let (mut settings, mut defaults) = (step.settings(self.pass)?.clone(), self.defaults.clone());
        let changed = |field: &Field<S>| {
            let text = (field.print)(&mut settings);
            (text != (field.print)(&mut defaults)).then_some((field.name, text))
        };
        Some(self.fields.iter().filter_map(changed).collect())
    }
}

impl<S: Any + Clone + Send + Sync, C> From<Row<S, C>> for NamedPass
where
    Context: Holds<C>,
{
    fn from(mut row: Row<S, C>) -> Self {
        let option = |field: &Field<S>| NamedOption {
            name: field.name,
            default: (field.print)(&mut row.defaults),
            about: field.about,
        };
        let options = row.fields.iter().map(option).collect();
        let Pass { about, rewrites, .. } = *row.pass;
        Self { name: row.name, about, rewrites, options, sequel: row.sequel, codec: Box::new(row) }
    }
}
