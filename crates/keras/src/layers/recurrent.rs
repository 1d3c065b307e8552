//! Recurrent layers, their cells, and `Bidirectional`.

use litesmith_ir::rewrite::{Match, Miss, OrMiss, require};
use litesmith_ir::{DYNAMIC, attrs};
use litesmith_lower::toolkit::layout::Channels;
use litesmith_lower::toolkit::recurrent::{
    self, Cell, Direction, Gru, GruGates, Layout, Lstm, LstmGates, Mask, Masked, Recurrence, Reset, Simple,
    Weights,
};
use litesmith_lower::toolkit::slicing;
use litesmith_lower::toolkit::term::{Size, Term};
use litesmith_lower::toolkit::variable::Variable;
use litesmith_ops::Padding;
use litesmith_tensor::{DType, Tensor};
use litesmith_tfl::ops as tfl;

use super::activation;
use super::convolution::Kernel;
use super::core::last_size;
use crate::call::{Call, KerasTensor, Outputs};

/// What a recurrent layer is called with.
#[derive(Clone)]
struct Sequence<'e> {
    steps: Term<'e>,
    mask: Option<Term<'e>>,
    initial_states: Vec<Term<'e>>,
}

impl<'e> Sequence<'e> {
    fn of(call: &Call<'_, 'e>) -> Match<Self> {
        // Keras 2 appends the initial states to the inputs.
        let mut tensors = call.inputs();
        tensors.extend(call.argument(1, &["initial_state"]).item.tensors().into_iter().cloned());
        let terms: Vec<Term> = tensors.iter().map(|tensor| tensor.term.cast(DType::F32)).collect();
        let (&steps, initial_states) = terms.split_first().or_miss("it has no input")?;
        // Keras 3 finds the input's mask only where that input is the one tensor among the arguments.
        let sees_mask =
            call.version().is_keras_2() || initial_states.is_empty() || call.get("mask").is_given();
        Ok(Self { steps, mask: call.mask().filter(|_| sees_mask), initial_states: initial_states.to_vec() })
    }
}

/// What one layer makes of a sequence.
struct Run<'e> {
    /// The last output, or those of all steps in the order of the input.
    output: Term<'e>,
    states: Vec<Term<'e>>,
    options: Options,
}

#[derive(Clone, Copy)]
struct Options {
    is_stateful: bool,
    layout: Layout,
    direction: Direction,
    returns_sequence: bool,
    returns_states: bool,
    zeroes_masked: bool,
}

impl Options {
    fn of(call: &Call) -> Match<Self> {
        Ok(Self {
            is_stateful: call.get("stateful").flag()?,
            layout: if call.get("time_major").flag()? { Layout::TimeMajor } else { Layout::BatchMajor },
            direction: if call.get("go_backwards").flag()? {
                Direction::Backward
            } else {
                Direction::Forward
            },
            returns_sequence: call.get("return_sequences").flag()?,
            returns_states: call.get("return_state").flag()?,
            zeroes_masked: call.get("zero_output_for_mask").flag()?,
        })
    }
}

impl<'e> Run<'e> {
    /// Keras gives the outputs in the order in which the steps were taken.
    fn as_taken(&self) -> Match<Term<'e>> {
        if self.options.direction == Direction::Backward {
            self.reversed(self.output)
        } else {
            Ok(self.output)
        }
    }

    fn reversed(&self, output: Term<'e>) -> Match<Term<'e>> {
        if self.options.returns_sequence {
            output.reverse(&[self.options.layout.time_axis()])
        } else {
            Ok(output)
        }
    }
}

fn outputs<'e>(call: &Call<'_, 'e>, results: Vec<Term<'e>>, runs: &[Run<'e>]) -> Vec<KerasTensor<'e>> {
    let options = runs[0].options;
    let mask = call.mask().filter(|_| options.returns_sequence && call.version().sequences_keep_masks());
    let states = runs.iter().filter(|_| options.returns_states).flat_map(|run| &run.states);
    results
        .into_iter()
        .map(|term| KerasTensor::new(term, mask))
        .chain(states.map(|&state| state.into()))
        .collect()
}

pub fn recurrent<'e>(call: &Call<'_, 'e>) -> Outputs<'e> {
    let run = run(call, Options::of(call)?, Sequence::of(call)?)?;
    Ok(outputs(call, vec![run.as_taken()?], &[run]))
}

pub fn bidirectional<'e>(call: &Call<'_, 'e>) -> Outputs<'e> {
    let sequence = Sequence::of(call)?;
    let (first_states, second_states) = sequence.initial_states.split_at(sequence.initial_states.len() / 2);
    let one_way = |attribute, states: &[Term<'e>]| {
        let layer = call.of_part(call.part(attribute)?);
        let options = Options::of(&layer)?;
        let options = Options { zeroes_masked: options.returns_sequence, ..options };
        let run = run(&layer, options, Sequence { initial_states: states.to_vec(), ..sequence.clone() })?;
        layer.finish().map(|()| run)
    };
    let runs = [one_way("forward_layer", first_states)?, one_way("backward_layer", second_states)?];
    let forward = runs[0].as_taken()?;
    let backward = match runs[1].options.direction {
        Direction::Backward => runs[1].output,
        Direction::Forward => runs[1].reversed(runs[1].output)?,
    };
    let results = match call.get("merge_mode").optional(|mode| mode.text())? {
        None => vec![forward, backward],
        Some("concat") => vec![call.e.concat(&[forward, backward], forward.rank()? - 1)?],
        Some("sum") => vec![forward + backward],
        Some("ave") => vec![(forward + backward) * 0.5],
        Some("mul") => vec![forward * backward],
        Some(_) => return Err(call.get("merge_mode").unknown()),
    };
    Ok(outputs(call, results, &runs))
}

/// A stack of cells runs as one loop after another, which gives the same results.
fn run<'e>(layer: &Call<'_, 'e>, options: Options, sequence: Sequence<'e>) -> Match<Run<'e>> {
    let Sequence { mut steps, mask, initial_states } = sequence;
    require(steps.rank()? >= 3, "its input has the wrong rank")?;
    require(mask.is_none_or(|mask| mask.ty().rank() == Some(2)), "its mask has the wrong rank")?;
    require(
        mask.is_none() || options.layout == Layout::BatchMajor,
        "litesmith does not convert `time_major` with a mask",
    )?;
    require(
        !options.is_stateful || initial_states.is_empty(),
        "it is `stateful`, and has an initial state too",
    )?;
    let parts = cells(layer)?;
    let cells: Vec<&Call> = if parts.is_empty() { vec![layer] } else { parts.iter().collect() };
    let output = if options.zeroes_masked { Masked::Zeros } else { Masked::State };

    let (mut given, mut states) = (&initial_states[..], Vec::new());
    let mut last_output = steps;
    for (index, &cell) in cells.iter().enumerate() {
        let state_count = if cell.layer.class.contains("LSTM") { 2 } else { 1 };
        let own = match initial_states.is_empty() {
            true => &[][..],
            false => given.split_off(..state_count).or_miss("it has too few initial states")?,
        };
        let recurrence = Recurrence {
            layout: options.layout,
            direction: options.direction,
            initial_states: own.to_vec(),
            mask: mask.map(|steps| Mask { steps, output }),
            skips_sequence: index + 1 == cells.len() && !options.returns_sequence,
        };
        let is_backward = options.direction == Direction::Backward;
        let direction = if is_backward { "backward_" } else { "" };
        let variables = options.is_stateful.then(|| format!("{}/{direction}state_{index}", layer.path));
        let (sequence, own_states) = run_cell(cell, Loop { recurrence, variables }, steps)?;
        (steps, last_output) = (sequence.unwrap_or(steps), own_states[0]);
        states.extend(own_states);
    }
    require(given.is_empty(), "it has too many initial states")?;
    parts.iter().try_for_each(Call::finish)?;

    let mut output = if options.returns_sequence { steps } else { last_output };
    if let Some(counts) = mask
        .map(|mask| output_mask(mask, options, options.is_stateful || !initial_states.is_empty()))
        .transpose()?
        .flatten()
    {
        output = output.when(counts.spread(&Vec::from_iter(0..counts.rank()?), output.rank()?)?, 0.0);
    }
    Ok(Run { output, states, options })
}

/// Where Keras's output is the loop's, if that is not everywhere. Elsewhere it is zero.
fn output_mask(mask: Term, options: Options, has_initial_state: bool) -> Match<Option<Term>> {
    let is_backward = options.direction == Direction::Backward;
    Ok(match (options.zeroes_masked, options.returns_sequence) {
        (true, true) => None,
        (true, false) => Some(slicing::select(mask, 1, Size::Known(if is_backward { 0 } else { -1 }))?),
        // Until a step counts, the output is zero and not the initial state.
        (false, _) if !has_initial_state => None,
        (false, false) => Some(mask.reduce(&tfl::REDUCE_ANY, &[1])?),
        (false, true) => {
            let operands = [mask.cast(DType::I32), mask.e.integer(DType::I32, 1)];
            Some(mask.e.build(&tfl::CUMSUM, &operands, attrs!["reverse" => is_backward])?.gt(0))
        }
    })
}

/// Those of an `RNN` layer. Any other is its own cell.
fn cells<'c, 'e>(layer: &Call<'c, 'e>) -> Match<Vec<Call<'c, 'e>>> {
    if layer.layer.class != "RNN" {
        return Ok(Vec::new());
    }
    let cell = layer.of_part(layer.part("cell")?);
    if cell.layer.class != "StackedRNNCells" {
        return Ok(vec![cell]);
    }
    cell.finish()?;
    let stack: Vec<Call> = cell.layer.parts_in("cells").into_iter().map(|part| cell.of_part(part)).collect();
    require(!stack.is_empty(), "it has no cells").map(|()| stack)
}

/// How one cell runs.
struct Loop<'e> {
    recurrence: Recurrence<'e>,
    /// For a stateful layer, what the names of its variables start with.
    variables: Option<String>,
}

impl<'e> Loop<'e> {
    fn run(mut self, cell: &dyn Cell<'e>, steps: Term<'e>) -> Match<recurrent::Outputs<'e>> {
        let Some(prefix) = self.variables else { return self.recurrence.run(cell, steps) };
        let batch = steps.dim(1 - self.recurrence.layout.time_axis())?;
        let variable = |(index, sizes): (usize, Vec<Size<'e>>)| {
            let shape: Option<Vec<usize>> =
                [batch].iter().chain(&sizes).map(|size| Some(size.known()? as usize)).collect();
            let shape = shape.or_miss("it is `stateful`, so its batch size must be fixed")?;
            Variable::new(steps.e, &format!("{prefix}_{index}"), Tensor::full(DType::F32, &shape, 0.0)?)
        };
        let variables =
            cell.state_sizes()?.into_iter().enumerate().map(variable).collect::<Match<Vec<_>>>()?;
        self.recurrence.initial_states = variables.iter().map(Variable::read).collect::<Match<_>>()?;
        let outputs = self.recurrence.run(cell, steps)?;
        variables.iter().zip(&outputs.states).for_each(|(variable, &state)| variable.write(state));
        Ok(outputs)
    }
}

/// The outputs of all steps, unless they are skipped, and the last states.
fn run_cell<'e>(
    call: &Call<'_, 'e>,
    looping: Loop<'e>,
    steps: Term<'e>,
) -> Match<(Option<Term<'e>>, Vec<Term<'e>>)> {
    super::check_is_for_inference(call, false)?;
    let (family, _) = call.layer.family();
    let (kind, group) = family.strip_suffix("Cell").map_or((family.as_str(), "cell"), |kind| (kind, ""));
    let main = |x| activation::apply(call, "activation", x);
    let gate = |x| activation::apply(call, "recurrent_activation", x);
    let lstm = |weights| Lstm {
        gate_activation: &gate,
        cell_activation: &main,
        output_activation: &main,
        ..Lstm::new(weights, LstmGates::InputForgetCellOutput)
    };
    let outputs = match kind {
        "SimpleRNN" => looping.run(
            &Simple { weights: dense_weights(call, group, steps, 1, false)?, activation: &main },
            steps,
        )?,
        "LSTM" => looping.run(&lstm(dense_weights(call, group, steps, 4, false)?), steps)?,
        "GRU" => {
            let resets_after = call.get("reset_after").flag()?;
            let cell = Gru {
                weights: dense_weights(call, group, steps, 3, resets_after)?,
                gates: GruGates::UpdateResetCandidate,
                reset: if resets_after { Reset::AfterProduct } else { Reset::BeforeProduct },
                gate_activation: &gate,
                activation: &main,
            };
            looping.run(&cell, steps)?
        }
        "ConvLSTM" => return run_convolutional(call, looping, steps, lstm),
        _ => return Err(Miss::because("the layer inside it is not recurrent")),
    };
    Ok((outputs.sequence, outputs.states))
}

fn dense_weights<'e>(
    call: &Call<'_, 'e>,
    group: &str,
    steps: Term<'e>,
    gates: i64,
    has_two_biases: bool,
) -> Match<Weights<'e>> {
    require(steps.rank()? == 3, "its input has the wrong rank")?;
    let units = call.get("units").count()?;
    let matrix =
        |name, rows| call.weight_in(group, name, &[rows, gates * units])?.or_skip()?.transpose(&[1, 0]);
    let (input_bias, recurrent_bias) = match has_two_biases {
        true => {
            let both = call.weight_in(group, "bias", &[2, gates * units])?;
            let row = |index| both.map(|both| slicing::select(both, 0, Size::Known(index))).transpose();
            (row(0)?, row(1)?)
        }
        false => (call.weight_in(group, "bias", &[gates * units])?, None),
    };
    let (input, recurrent) = (matrix("kernel", last_size(steps)?)?, matrix("recurrent_kernel", units)?);
    Ok(Weights { input, recurrent, input_bias, recurrent_bias })
}

/// An LSTM whose products are convolutions. Its channels come last.
struct ConvLstm<'a, 'e> {
    /// Its weights are kernels.
    gates: Lstm<'a, 'e>,
    kernel: Kernel,
    state_size: Vec<Size<'e>>,
}

impl<'e> Cell<'e> for ConvLstm<'_, 'e> {
    fn state_sizes(&self) -> Match<Vec<Vec<Size<'e>>>> {
        Ok(vec![self.state_size.clone(); 2])
    }

    fn step(&self, input: Term<'e>, states: &[Term<'e>]) -> Match<Vec<Term<'e>>> {
        let weights = self.gates.weights;
        let direct = self
            .kernel
            .convolve(input, weights.input, |sums| Ok(weights.input_bias.map_or(sums, |bias| sums + bias)))?;
        let recurrent = Kernel::dense(self.kernel.size.clone(), Padding::Same).convolve(
            states[0],
            weights.recurrent,
            Ok,
        )?;
        let filters = *self.state_size.last().or_skip()?;
        let sums = slicing::split(direct + recurrent, input.rank()? - 1, &[filters; 4])?;
        self.gates.advance(sums.try_into().ok().or_skip()?, states[1])
    }
}

fn run_convolutional<'a, 'e>(
    call: &Call<'_, 'e>,
    mut looping: Loop<'e>,
    mut steps: Term<'e>,
    gates: impl FnOnce(Weights<'e>) -> Lstm<'a, 'e>,
) -> Match<(Option<Term<'e>>, Vec<Term<'e>>)>
where
    'e: 'a,
{
    let (kernel, filters) = (Kernel::of(call)?, call.get("filters").count()?);
    let last = kernel.size.len() + 2;
    require(steps.rank()? == last + 1, "its input has the wrong rank")?;
    let channel_axis = if call.channels()? == Channels::First { 2 } else { last };
    steps = steps.move_axis(channel_axis, last)?;
    for state in &mut looping.recurrence.initial_states {
        *state = state.move_axis(channel_axis - 1, last - 1)?;
    }

    let weight = |name, inputs| call.weight_in("cell", name, &kernel.shape([inputs, 4 * filters]))?.or_skip();
    let weights = Weights {
        input: weight("kernel", last_size(steps)?)?,
        recurrent: weight("recurrent_kernel", filters)?,
        input_bias: call.weight_in("cell", "bias", &[4 * filters])?,
        recurrent_bias: None,
    };
    // Only the shape of this convolution is used.
    let first_step = slicing::select(steps, looping.recurrence.layout.time_axis(), Size::Known(0))?;
    let mut state_size = kernel.convolve(first_step, weights.input, Ok)?.dims()?[1..].to_vec();
    require(
        state_size.iter().all(|size| size.declared() != DYNAMIC),
        "the size of its images must be fixed",
    )?;
    state_size[last - 2] = Size::Known(filters);

    let outputs = looping.run(&ConvLstm { gates: gates(weights), kernel, state_size }, steps)?;
    let sequence = outputs.sequence.map(|sequence| sequence.move_axis(last, channel_axis)).transpose()?;
    let states = outputs.states.iter().map(|state| state.move_axis(last - 1, channel_axis - 1));
    Ok((sequence, states.collect::<Match<_>>()?))
}
