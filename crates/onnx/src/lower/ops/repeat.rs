//! A loop that carries tensors, whose sizes may change from turn to turn, and collects rows.

use litesmith_ir::{Attrs, DYNAMIC, Op, Type, attrs};
use litesmith_lower::toolkit::term::Emitter;

use super::prelude::*;

/// What one turn gives.
pub struct Turn<'e> {
    /// A boolean scalar that can end the loop before its limit.
    pub goes_on: Option<Term<'e>>,
    pub states: Vec<Term<'e>>,
    pub rows: Vec<Term<'e>>,
}

/// Takes the number of the turn, an int32 scalar, and the states. It is called again until their types settle.
pub type Step<'a, 'e> = &'a dyn Fn(Term<'e>, &[Term<'e>]) -> Match<Turn<'e>>;

pub struct Loop<'e> {
    pub e: &'e Emitter<'e>,
    pub limit: Option<Size<'e>>,
    /// Whether the first turn is taken.
    pub starts: Option<Term<'e>>,
    pub states: Vec<Term<'e>>,
}

/// How the rows of all turns are kept.
#[derive(Clone, Copy)]
enum Collector {
    /// In their places, in a tensor that has room for all.
    InPlace,
    /// One after the other in a vector that grows, beside the shape of the last.
    Growing,
}

/// What a trial of the step shows.
struct Outline {
    states: Vec<Type>,
    rows: Vec<Type>,
    may_stop: bool,
}

impl<'e> Loop<'e> {
    /// The last states, and then the rows of all turns, each stacked along a new first axis.
    pub fn run(&self, step: Step<'_, 'e>) -> Match<Vec<Term<'e>>> {
        let (e, outline) = (self.e, self.outline(step)?);
        let is_counted = self.limit.is_some() && !outline.may_stop;
        let choose = |row: &Type| {
            if is_counted && row.static_shape().is_some() { Collector::InPlace } else { Collector::Growing }
        };
        let collectors: Vec<Collector> = outline.rows.iter().map(choose).collect();

        // It carries the turn, whether to go on, the states, and then what the collectors keep.
        let mut carried = vec![e.integer(DType::I32, 0), self.starts.unwrap_or(e.integer(DType::Bool, 1))];
        let mut types: Vec<Type> = carried.iter().map(|term| term.ty()).chain(outline.states).collect();
        carried.extend(&self.states);
        let first_kept = carried.len();
        for (collector, &row) in collectors.iter().zip(&outline.rows) {
            let (kept, own_types): (Vec<_>, Vec<_>) =
                collector.start(e, row, self.limit)?.into_iter().unzip();
            carried.extend(kept);
            types.extend(own_types);
        }
        let op = add_while(e, &carried, &types)?;
        e.region(op, &types, |carried| {
            let is_early = self.limit.map(|limit| carried[0].lt(limit.term(e)));
            Ok(vec![is_early.map_or(carried[1], |is_early| {
                if outline.may_stop { is_early & carried[1] } else { is_early }
            })])
        })?;
        e.region(op, &types, |carried| {
            let (turn, mut kept) = (step(carried[0], &carried[2..first_kept])?, &carried[first_kept..]);
            let mut next = [&[carried[0] + 1, turn.goes_on.unwrap_or(carried[1])], &turn.states[..]].concat();
            for (collector, &row) in collectors.iter().zip(&turn.rows) {
                let own = kept.split_off(..collector.width()).or_skip()?;
                next.extend(collector.add(own, carried[0], row)?);
            }
            Ok(next)
        })?;

        let results = e.results_of(op)?;
        let (mut outputs, mut kept) = (results[2..first_kept].to_vec(), &results[first_kept..]);
        for (collector, &row) in collectors.iter().zip(&outline.rows) {
            outputs.push(collector.finish(
                kept.split_off(..collector.width()).or_skip()?,
                results[0],
                row,
            )?);
        }
        Ok(outputs)
    }

    /// Tries the step in a loop that is then dropped, until the states have types that every turn keeps.
    fn outline(&self, step: Step<'_, 'e>) -> Match<Outline> {
        let (e, mut states): (_, Vec<Type>) = (self.e, self.states.iter().map(|state| state.ty()).collect());
        let is_uncertain = |condition: Option<Term>| condition.is_some_and(|own| own.uniform() != Some(1.0));
        loop {
            let (op, mut outline) = (add_while(e, &[], &[])?, None);
            let tried = e.region(op, &[&[Type::tensor(DType::I32, &[])], &states[..]].concat(), |carried| {
                let turn = step(carried[0], &carried[1..])?;
                require(turn.states.len() == states.len(), "its graph gives another number of values")?;
                outline = Some(Outline {
                    states: states
                        .iter()
                        .zip(&turn.states)
                        .map(|(&old, new)| either(old, new.ty()))
                        .collect::<Match<_>>()?,
                    rows: turn.rows.iter().map(|row| row.ty()).collect(),
                    may_stop: is_uncertain(self.starts) || is_uncertain(turn.goes_on),
                });
                Ok(Vec::new())
            });
            e.with_ir(|ir| ir.erase(op));
            match tried.and(outline.or_skip())? {
                outline if outline.states == states => return Ok(outline),
                outline => states = outline.states,
            }
        }
    }
}

/// The type of a value that is one of two.
pub fn either(a: Type, b: Type) -> Match<Type> {
    require(a.element() == b.element(), "a value has two element types")?;
    let (first, second) = a.shape().zip(b.shape()).or_miss("the rank of a tensor is not known")?;
    require(
        first.len() == second.len(),
        "a value has two ranks, so the sizes that choose between them must be known",
    )?;
    Ok(a.with_shape(&Vec::from_iter(
        first.iter().zip(second).map(|(&a, &b)| if a == b { a } else { DYNAMIC }),
    )))
}

fn add_while<'e>(e: &'e Emitter<'e>, carried: &[Term<'e>], types: &[Type]) -> Match<Op> {
    e.check()?;
    let values = Vec::from_iter(carried.iter().map(|term| term.value));
    Ok(e.with_ir(|ir| ir.add_op(&tfl::WHILE, &values, types, attrs!["is_stateless" => false])))
}

impl Collector {
    /// How many tensors it keeps.
    fn width(self) -> usize {
        match self {
            Self::InPlace => 1,
            Self::Growing => 2,
        }
    }

    /// What it keeps before the first turn, with the types that those have in any turn.
    fn start<'e>(
        self,
        e: &'e Emitter<'e>,
        row: Type,
        turns: Option<Size<'e>>,
    ) -> Match<Vec<(Term<'e>, Type)>> {
        let (dtype, shape) = row.dtype().zip(row.shape()).or_miss("the rank of a tensor is not known")?;
        Ok(match self {
            Self::InPlace => {
                let dims = [&[turns.or_skip()?.max(Size::Known(0))], &sizes(shape)[..]].concat();
                let blank = e.number(dtype, 0.0).widened().broadcast(&dims)?;
                vec![(blank, blank.ty())]
            }
            Self::Growing => {
                let elements = e.constant(Tensor::from_f64s(dtype, &[0], &[]));
                let last_shape = e.list(&Vec::from_iter([1].iter().chain(shape).map(|&size| size.max(0))));
                vec![(elements, Type::tensor(dtype, &[DYNAMIC])), (last_shape, last_shape.ty())]
            }
        })
    }

    fn add<'e>(self, kept: &[Term<'e>], turn: Term<'e>, row: Term<'e>) -> Match<Vec<Term<'e>>> {
        let (e, row) = (row.e, row.with_axis(0)?);
        Ok(match self {
            Self::InPlace => {
                let mut starts = sizes(&vec![0; row.rank()?]);
                starts[0] = Size::of(turn);
                let operands = [kept[0], row.widened(), e.vector(&starts)?];
                vec![e.build_as(&tfl::DYNAMIC_UPDATE_SLICE, &operands, Attrs::new(), kept[0].ty())?]
            }
            Self::Growing => vec![e.concat(&[kept[0], row.flatten()?], 0)?, e.vector(&row.dims()?)?],
        })
    }

    fn finish<'e>(self, kept: &[Term<'e>], turns: Term<'e>, row: Type) -> Match<Term<'e>> {
        let (dtype, shape) = row.dtype().zip(row.shape()).or_skip()?;
        match self {
            Self::InPlace => Ok(kept[0].cast(dtype)),
            Self::Growing => {
                let mut dims = kept[1].entries(&[&[1], shape].concat())?;
                dims[0] = Size::of(turns);
                kept[0].reshape(&dims)
            }
        }
    }
}
