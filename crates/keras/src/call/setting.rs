//! One setting or argument, read as the type that a layer expects.

use litesmith_ir::rewrite::{Match, Miss, OrMiss};
use litesmith_lower::toolkit::term::{Emitter, Size, Term};
use litesmith_tensor::{DType, Tensor};

use super::{Argument, KerasTensor};
use crate::item::Item;

#[derive(Clone, Copy)]
pub struct Setting<'c, 'e> {
    pub name: &'static str,
    pub item: &'c Argument<'e>,
    pub e: &'e Emitter<'e>,
}

/// `axis` of a tensor of this rank, counted from the start.
pub fn axis_of(axis: i64, rank: usize) -> Match<usize> {
    let from_start = if axis < 0 { axis + rank as i64 } else { axis };
    usize::try_from(from_start)
        .ok()
        .filter(|&axis| axis < rank)
        .or_miss("it names an axis that its input lacks")
}

pub fn dtype_named(name: &str) -> Option<DType> {
    use DType::*;
    let all = [Bool, I8, I16, I32, I64, U8, U16, U32, F16, BF16, F32, F64];
    all.into_iter().find(|dtype| dtype.to_string() == name)
}

impl<'c, 'e> Setting<'c, 'e> {
    pub fn is_given(self) -> bool {
        !self.item.is_none()
    }

    /// What `read` makes of it, unless it is absent or `None`.
    pub fn optional<T>(self, read: impl FnOnce(Self) -> Match<T>) -> Match<Option<T>> {
        self.is_given().then(|| read(self)).transpose()
    }

    pub fn must_be(self, what: &str) -> Miss {
        Miss::because(format!("its `{}` must be {what}", self.name))
    }

    pub fn unknown(self) -> Miss {
        let value =
            self.item.as_text().map(|text| format!("=\"{}\"", text.escape_debug())).unwrap_or_default();
        Miss::because(format!("litesmith does not convert its setting `{}{value}`", self.name))
    }

    /// False where it is absent.
    pub fn flag(self) -> Match<bool> {
        self.flag_or(false)
    }

    pub fn flag_or(self, default: bool) -> Match<bool> {
        Ok(self.optional(Self::number)?.map_or(default, |number| number != 0.0))
    }

    pub fn number(self) -> Match<f64> {
        self.item.as_number().ok_or_else(|| self.must_be("a number"))
    }

    pub fn number_or(self, default: f64) -> Match<f64> {
        Ok(self.optional(Self::number)?.unwrap_or(default))
    }

    /// It fits in 32 bits, as LiteRT's sizes do.
    pub fn int(self) -> Match<i64> {
        let whole = self.item.as_number().filter(|&number| f64::from(number as i32) == number);
        whole.map(|number| number as i64).ok_or_else(|| self.must_be("an integer"))
    }

    pub fn int_or(self, default: i64) -> Match<i64> {
        Ok(self.optional(Self::int)?.unwrap_or(default))
    }

    pub fn count(self) -> Match<i64> {
        self.int().ok().filter(|&count| count > 0).ok_or_else(|| self.must_be("a positive integer"))
    }

    pub fn text(self) -> Match<&'c str> {
        self.item.as_text().ok_or_else(|| self.must_be("a string"))
    }

    pub fn text_or(self, default: &'static str) -> Match<&'c str> {
        Ok(self.optional(Self::text)?.unwrap_or(default))
    }

    pub fn dtype(self) -> Match<DType> {
        dtype_named(self.text()?).ok_or_else(|| self.unknown())
    }

    /// The items of a list, or else this alone.
    pub fn items(self) -> Vec<Self> {
        match self.item {
            Item::List(items) => items.iter().map(|item| Self { item, ..self }).collect(),
            _ => vec![self],
        }
    }

    pub fn is_list(self) -> bool {
        matches!(self.item, Item::List(_))
    }

    pub fn each<T>(self, read: impl Fn(Self) -> Match<T>) -> Match<Vec<T>> {
        self.items().into_iter().map(read).collect()
    }

    /// A value for each of `rank` axes. One that is no list serves for all.
    pub fn per_axis<T: Clone>(self, rank: usize, read: impl Fn(Self) -> Match<T>) -> Match<Vec<T>> {
        let values = if self.is_list() { self.each(read)? } else { vec![read(self)?; rank] };
        if values.len() == rank { Ok(values) } else { Err(self.must_be(&format!("a list of {rank}"))) }
    }

    /// Strides or dilations, which are 1 where they are absent.
    pub fn steps(self, rank: usize) -> Match<Vec<i64>> {
        Ok(self.optional(|steps| steps.per_axis(rank, Self::count))?.unwrap_or_else(|| vec![1; rank]))
    }

    /// What comes before and after one axis.
    pub fn margins(self) -> Match<[i64; 2]> {
        match self.per_axis(2, Self::int)?[..] {
            [before @ (0..), after @ (0..)] => Ok([before, after]),
            _ => Err(self.must_be("at least 0")),
        }
    }

    pub fn axis_or(self, default: i64, rank: usize) -> Match<usize> {
        axis_of(self.int_or(default)?, rank)
    }

    /// One axis or several, in rising order. Where it is absent, all.
    pub fn axes(self, rank: usize) -> Match<Vec<usize>> {
        let Some(mut axes) = self.optional(|axes| axes.each(|axis| axis_of(axis.int()?, rank)))? else {
            return Ok((0..rank).collect());
        };
        axes.sort_unstable();
        if axes.windows(2).any(|pair| pair[0] == pair[1]) {
            Err(self.must_be("distinct axes"))
        } else {
            Ok(axes)
        }
    }

    /// The same, with the last axis where it is absent.
    pub fn axes_or_last(self, rank: usize) -> Match<Vec<usize>> {
        if self.is_given() { self.axes(rank) } else { Ok(vec![axis_of(-1, rank)?]) }
    }

    /// An integer, or a tensor that holds one.
    pub fn size(self) -> Match<Size<'e>> {
        match self.item {
            Item::Tensor(tensor) => Ok(Size::of(tensor.term.reshape(&[])?)),
            _ => self.int().map(Size::Known),
        }
    }

    pub fn sizes(self) -> Match<Vec<Size<'e>>> {
        match self.item {
            Item::Tensor(vector) => match *vector.term.shape()? {
                [len @ 0..=64] => vector.term.entries(&vec![litesmith_ir::DYNAMIC; len as usize]),
                _ => Err(self.must_be("a list of sizes")),
            },
            _ => self.each(Self::size),
        }
    }

    pub fn tensor(self) -> Match<KerasTensor<'e>> {
        match self.item {
            Item::Tensor(tensor) => Ok(tensor.clone()),
            _ => self.constant().map(|data| self.e.constant(Ok::<_, Miss>(data)).into()),
        }
    }

    /// A tensor, or numbers in nested lists.
    pub fn term(self) -> Match<Term<'e>> {
        Ok(self.tensor()?.term)
    }

    pub fn floats(self) -> Match<Term<'e>> {
        Ok(self.term()?.cast(DType::F32))
    }

    fn constant(self) -> Match<Tensor> {
        let (mut shape, mut level) = (Vec::new(), vec![self.item]);
        while let Some(Item::List(first)) = level.first() {
            let rows = level.iter().map(|item| match item {
                Item::List(row) if row.len() == first.len() => Some(row),
                _ => None,
            });
            let rows: Vec<_> = rows.collect::<Option<_>>().ok_or_else(|| self.must_be("an array"))?;
            shape.push(first.len());
            level = rows.into_iter().flatten().collect();
        }
        let numbers: Option<Vec<f64>> = level.iter().map(|item| item.as_number()).collect();
        let numbers = numbers.ok_or_else(|| self.must_be("a tensor or numbers"))?;
        let is_small_integer =
            |item: &&Argument| matches!(item, Item::Int(value) if i32::try_from(*value).is_ok());
        let dtype = match () {
            () if level.iter().all(is_small_integer) => DType::I32,
            () if level.iter().all(|item| matches!(item, Item::Int(_))) => DType::I64,
            () if level.iter().all(|item| matches!(item, Item::Bool(_))) => DType::Bool,
            () => DType::F32,
        };
        Ok(Tensor::from_f64s(dtype, &shape, &numbers)?)
    }
}
