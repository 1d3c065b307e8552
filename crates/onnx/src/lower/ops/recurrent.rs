//! Recurrent layers, in either direction or in both.

use litesmith_lower::toolkit::activation::clip;
use litesmith_lower::toolkit::recurrent::{
    Cell, Direction, Gru, GruGates, Layout, Lstm, LstmGates, Mask, Outputs, Recurrence, Reset, Simple,
    Weights,
};
use litesmith_lower::toolkit::slicing::{select, split};

use super::activation::Activation;
use super::prelude::*;

const LENGTHS: usize = 4;
const FIRST_STATE: usize = 5;
const PEEPHOLES: usize = 7;

pub static OPERATORS: &[Operator] = &[
    many("RNN", |n| {
        layer(n, &["Tanh"], |pass| {
            pass.run(&Simple { weights: pass.weights, activation: &|x| pass.activate(0, x) })
        })
    }),
    many("GRU", |n| {
        let reset =
            if n.flag("linear_before_reset", false)? { Reset::AfterProduct } else { Reset::BeforeProduct };
        layer(n, &["Sigmoid", "Tanh"], |pass| {
            pass.run(&Gru {
                weights: pass.weights,
                gates: GruGates::UpdateResetCandidate,
                reset,
                gate_activation: &|x| pass.activate(0, x),
                activation: &|x| pass.activate(1, x),
            })
        })
    }),
    many("LSTM", |n| {
        require(!n.flag("input_forget", false)?, "its input and forget gates are coupled")?;
        layer(n, &["Sigmoid", "Tanh", "Tanh"], |pass| {
            let peepholes = pass.own(PEEPHOLES, 0)?.map(equal_parts).transpose()?;
            pass.run(&Lstm {
                gate_activation: &|x| pass.activate(0, x),
                cell_activation: &|x| pass.activate(1, x),
                // The limit is on the gates' sums, not on the memory.
                output_activation: &|x| pass.activations[2].apply(x),
                peepholes: peepholes.map(|[input, output, forget]| [input, forget, output]),
                ..Lstm::new(pass.weights, LstmGates::InputOutputForgetCell)
            })
        })
    }),
];

/// One direction of a layer.
struct Pass<'a, 'e> {
    n: &'a Node<'e>,
    index: usize,
    direction: Direction,
    layout: Layout,
    weights: Weights<'e>,
    activations: &'a [Activation],
    limit: Option<f64>,
}

fn equal_parts<const N: usize>(vector: Term) -> Match<[Term; N]> {
    let [len] = dims_of(vector)?;
    split(vector, 0, &[len.floor_div(Size::Known(N as i64)); N])?.try_into().ok().or_skip()
}

fn for_direction<'e>(n: &Node<'e>, input: usize, axis: usize, index: usize) -> Match<Option<Term<'e>>> {
    n.optional(input)?.map(|all| select(all, axis, Size::Known(index as i64))).transpose()
}

impl<'e> Pass<'_, 'e> {
    /// This direction's part of an input that has the directions along `axis`.
    fn own(&self, input: usize, axis: usize) -> Match<Option<Term<'e>>> {
        for_direction(self.n, input, axis, self.index)
    }

    fn activate(&self, function: usize, x: Term<'e>) -> Match<Term<'e>> {
        self.activations[function].apply(self.limit.map_or(x, |limit| clip(x, -limit, limit)))
    }

    fn run(&self, cell: &dyn Cell<'e>) -> Match<Outputs<'e>> {
        let (n, x, time_axis) = (self.n, self.n.x()?, self.layout.time_axis());
        let (steps, batch, state_sizes) = (x.dim(time_axis)?, x.dim(1 - time_axis)?, cell.state_sizes()?);
        // Exporters spell out zeros, which would hide that the layer starts afresh.
        let is_zero =
            |state: Option<Term>| state.is_none_or(|state| state.unbroadcast().uniform() == Some(0.0));
        let inputs = FIRST_STATE..FIRST_STATE + state_sizes.len();
        let given = inputs.clone().map(|input| n.optional(input)).collect::<Match<Vec<_>>>()?;
        let first_state = |(input, sizes): (usize, &Vec<Size<'e>>)| match self.own(input, time_axis)? {
            Some(state) => Ok(state),
            None => n.e.number(x.dtype, 0.0).broadcast(&[&[batch], &sizes[..]].concat()),
        };
        let initial_states = match given.into_iter().all(is_zero) {
            true => Vec::new(),
            false => inputs.zip(&state_sizes).map(first_state).collect::<Match<_>>()?,
        };
        let lengths = n.optional(LENGTHS)?;
        lengths.map(dims_of::<1>).transpose()?;
        let is_whole =
            |lengths: &Term| steps.known().is_some_and(|steps| lengths.uniform() == Some(steps as f64));
        let mask = lengths
            .filter(|lengths| !is_whole(lengths))
            .map(|lengths| Mask::of_lengths(lengths, steps, self.layout));
        let (layout, direction, skips_sequence) = (self.layout, self.direction, !n.wants(0));
        Recurrence { layout, direction, initial_states, mask: mask.transpose()?, skips_sequence }.run(cell, x)
    }
}

/// The functions of each direction, one after the other. Those that take numbers get them in turn.
fn activations(n: &Node, usual: &[&str], directions: usize) -> Match<Vec<Activation>> {
    let names = n.texts("activations")?.unwrap_or_else(|| usual.repeat(directions));
    require(names.len() >= usual.len() * directions, "it lacks an activation")?;
    let mut alphas = n.floats("activation_alpha")?.unwrap_or_default().into_iter();
    let mut betas = n.floats("activation_beta")?.unwrap_or_default().into_iter();
    let named = |name| {
        Activation::named(name, &mut |usual| Ok(alphas.next().unwrap_or(usual)), &mut |usual| {
            Ok(betas.next().unwrap_or(usual))
        })
    };
    names.into_iter().map(named).collect()
}

fn layer<'e>(
    n: &Node<'e>,
    usual: &[&str],
    run: impl Fn(&Pass<'_, 'e>) -> Match<Outputs<'e>>,
) -> Match<Vec<Term<'e>>> {
    let directions: &[Direction] = match n.text("direction", "forward")? {
        "forward" => &[Direction::Forward],
        "reverse" => &[Direction::Backward],
        "bidirectional" => &[Direction::Forward, Direction::Backward],
        _ => return n.unsupported("direction"),
    };
    let layout = if n.flag("layout", false)? { Layout::BatchMajor } else { Layout::TimeMajor };
    let activations = activations(n, usual, directions.len())?;
    let limit = n.attr("clip").map(|_| n.float("clip", None)).transpose()?;
    [n.x()?, n.term(1)?, n.term(2)?].into_iter().try_for_each(|input| dims_of::<3>(input).map(drop))?;
    let mut passes = Vec::new();
    for (index, &direction) in directions.iter().enumerate() {
        let own = |input: usize| for_direction(n, input, 0, index);
        let biases = own(3)?.map(equal_parts::<2>).transpose()?;
        let weights = Weights {
            input: own(1)?.or_skip()?,
            recurrent: own(2)?.or_skip()?,
            input_bias: biases.map(|both| both[0]),
            recurrent_bias: biases.map(|both| both[1]),
        };
        let activations = &activations[index * usual.len()..];
        passes.push(run(&Pass { n, index, direction, layout, weights, activations, limit })?);
    }
    let stack = |axis: usize, of_pass: &dyn Fn(&Outputs<'e>) -> Term<'e>| {
        n.e.concat(&passes.iter().map(|pass| of_pass(pass).with_axis(axis)).collect::<Match<Vec<_>>>()?, axis)
    };
    // A sequence that nothing reads was not kept, and any value serves for it.
    let mut results = vec![stack(layout.time_axis() + 1, &|pass| pass.sequence.unwrap_or(pass.states[0]))?];
    for state in 0..passes[0].states.len() {
        results.push(stack(layout.time_axis(), &|pass| pass.states[state])?);
    }
    Ok(results)
}
