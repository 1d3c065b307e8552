//! `nn.LSTM`, `nn.GRU`, `nn.RNN` and their cells.

use litesmith_ir::rewrite::{Match, OrMiss, require};
use litesmith_lower::toolkit::activation::relu;
use litesmith_lower::toolkit::recurrent::{
    Cell, Direction, Gru, GruGates, Layout, Lstm, LstmGates, Recurrence, Reset, Simple, Weights, sigmoid,
    tanh,
};
use litesmith_lower::toolkit::slicing::select;
use litesmith_lower::toolkit::term::{Size, Term};

use super::TRAINING_MODE;
use super::call::Call;
use super::joining::stack;
use super::table::{Row, many};

pub static ROWS: &[Row] = &[
    many(&["lstm", "gru", "rnn_tanh", "rnn_relu"], layers),
    many(&["lstm_cell", "gru_cell", "rnn_tanh_cell", "rnn_relu_cell"], |c| {
        let weights = Weights {
            input: c.term("w_ih")?,
            recurrent: c.term("w_hh")?,
            input_bias: c.maybe_term("b_ih")?,
            recurrent_bias: c.maybe_term("b_hh")?,
        };
        cell(c, weights, None).step(c.input()?, &states(c)?)
    }),
];

fn rectify(x: Term) -> Match<Term> {
    Ok(relu(x))
}

fn cell<'e>(c: &Call<'e>, weights: Weights<'e>, projection: Option<Term<'e>>) -> Box<dyn Cell<'e> + 'e> {
    match c.function().trim_end_matches("_cell") {
        "lstm" => Box::new(Lstm { projection, ..Lstm::new(weights, LstmGates::InputForgetCellOutput) }),
        "gru" => Box::new(Gru {
            weights,
            gates: GruGates::ResetUpdateCandidate,
            reset: Reset::AfterProduct,
            gate_activation: &sigmoid,
            activation: &tanh,
        }),
        "rnn_relu" => Box::new(Simple { weights, activation: &rectify }),
        _ => Box::new(Simple { weights, activation: &tanh }),
    }
}

/// The hidden state and, for an LSTM, the cell state.
fn states<'e>(c: &Call<'e>) -> Match<Vec<Term<'e>>> {
    let states = c.terms("hx")?;
    require(states.len() == 1 + usize::from(c.function().starts_with("lstm")), "it lacks a state")?;
    Ok(states)
}

/// The last layer's sequence, and then each state after the last step, for all layers and directions.
fn layers<'e>(c: &Call<'e>) -> Match<Vec<Term<'e>>> {
    require(!c.has("batch_sizes"), "it takes a packed sequence")?;
    let (layer_count, drops) = (c.positive("num_layers", 1)? as usize, c.float("dropout", 0.0)? != 0.0);
    require(!(c.flag("train", false)? && drops && layer_count > 1), TRAINING_MODE)?;
    let layout = if c.flag("batch_first", false)? { Layout::BatchMajor } else { Layout::TimeMajor };
    let directions =
        &[Direction::Forward, Direction::Backward][..1 + usize::from(c.flag("bidirectional", false)?)];
    let (parameters, first_states, has_biases) =
        (c.terms("params")?, states(c)?, c.flag("has_biases", true)?);
    let runs = layer_count * directions.len();
    require(
        parameters.len() % runs == 0 && parameters.len() >= runs,
        "its weights do not divide into layers",
    )?;
    // Only a layer that starts from zeros can become the fused op.
    let starts_from_zeros = first_states.iter().all(|state| state.unbroadcast().uniform() == Some(0.0));

    let (mut sequence, mut last_states) = (c.input()?, vec![Vec::new(); first_states.len()]);
    let mut each_run = parameters.chunks(parameters.len() / runs).zip(0..);
    require(sequence.rank()? == 3, "its input is not a batch of sequences")?;
    for _ in 0..layer_count {
        let mut sequences = Vec::new();
        for (&direction, (own, run)) in directions.iter().zip(&mut each_run) {
            let initial = first_states.iter().filter(|_| !starts_from_zeros);
            let initial_states =
                initial.map(|&state| select(state, 0, Size::Known(run))).collect::<Match<_>>()?;
            let (weights, projection) = weights(own, has_biases).or_miss("it lacks some of its weights")?;
            let recurrence = Recurrence { layout, direction, initial_states, ..Recurrence::default() };
            let outputs = recurrence.run(&*cell(c, weights, projection), sequence)?;
            sequences.push(outputs.sequence.or_skip()?);
            last_states.iter_mut().zip(outputs.states).for_each(|(all, state)| all.push(state));
        }
        sequence = c.e.concat(&sequences, 2)?;
    }
    [Ok(sequence)].into_iter().chain(last_states.iter().map(|all| stack(all, 0))).collect()
}

/// Those of one layer and direction, and the projection that an LSTM may have.
fn weights<'e>(own: &[Term<'e>], has_biases: bool) -> Option<(Weights<'e>, Option<Term<'e>>)> {
    let (&[input, recurrent], rest) = own.split_first_chunk()?;
    let (biases, rest) = rest.split_at_checked(if has_biases { 2 } else { 0 })?;
    let weights = Weights {
        input,
        recurrent,
        input_bias: biases.first().copied(),
        recurrent_bias: biases.get(1).copied(),
    };
    Some((weights, rest.first().copied()))
}
