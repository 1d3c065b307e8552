//! Loops that are an LSTM and nothing else become LiteRT's fused op.

use litesmith_ir::def::Effect;
use litesmith_ir::rewrite::Driver;
use litesmith_ir::{Attr, Block, Config, Dim, Facts, Module, Origin, Pass, Result, Session};

use super::loops::is_short;
use super::support::*;

pub static FUSE_LSTM: Pass<FuseLstm> = Pass {
    rewrites: &[rewrites![fuse_lstm_loop: [WHILE]]],
    ..Pass::new("Turn loops that compute an LSTM from a state of zeros into one op", run)
};

#[derive(Clone, Default)]
pub struct FuseLstm {
    /// Leaves the loops that XNNPACK runs faster than the fused op, once they take several steps in each turn.
    pub spares_short_loops: bool,
}

/// On a loop, while the pass runs.
const SPARED: &str = "litesmith.spared";

/// On a loop: the least and the greatest output of any step, from calibration. The ops that replace it take this over.
pub const OUTPUT_RANGE: &str = "litesmith.output_range";

/// Sums that share their parts could have any number of terms.
const MAX_TERMS: usize = 8;

#[derive(Clone, Copy)]
struct Loop {
    op: Op,
    condition: Block,
    body: Block,
}

/// `c' = σ(f) c + σ(i) tanh(g)` and `h' = σ(o) tanh(c')`, where the gates are parts of `W x + U h + b`.
struct Cell {
    /// The positions of `h` and `c` among the loop's values.
    hidden: usize,
    memory: usize,
    /// Which quarter of the sum each of the input, forget, cell and output gates is.
    quarters: [usize; 4],
    sum: Value,
}

struct Weights {
    /// The inputs of all steps, with time as the first axis.
    steps: Value,
    input: Value,
    recurrent: Value,
    biases: Vec<Value>,
}

fn run(module: &mut Module, config: &Config<FuseLstm>, session: &mut Session) -> Result<()> {
    let mut spared = if config.spares_short_loops { module.all_ops() } else { Vec::new() };
    spared.retain(|&op| module.is(op, &WHILE) && is_short(&Rewriter::before(module, op), op));
    spared.iter().for_each(|&op| module.set_attr(op, SPARED, Attr::Unit));
    Driver::new(config.rewrites).without_folding().run(module, session)?;
    spared.iter().for_each(|&op| _ = module.attrs_mut(op).remove(SPARED));
    Ok(())
}

fn find_cell(ir: &Rewriter, op: Op) -> Match<(Loop, Cell)> {
    let looping = Loop { op, condition: ir.entry(op, 0).or_skip()?, body: ir.entry(op, 1).or_skip()? };
    expect(ir.yielded(looping.body).len() == ir.operands(op).len() && ir.effect(op) == Effect::Pure)?;
    let cell = (0..ir.operands(op).len()).find_map(|hidden| looping.cell(ir, hidden).ok()).or_skip()?;
    Ok((looping, cell))
}

/// The output of each step, if the loop `op` holds an LSTM cell.
pub fn lstm_step_output(ir: &Rewriter, op: Op) -> Option<Value> {
    let (looping, cell) = find_cell(ir, op).ok()?;
    Some(ir.yielded(looping.body)[cell.hidden])
}

fn fuse_lstm_loop(ir: &mut Rewriter, op: Op) -> Match {
    let (looping, cell) = find_cell(ir, op)?;
    require(ir.attrs(op).get(SPARED).is_none(), "so short a loop is faster than the fused op")?;
    let weights = looping.weights(ir, &cell)?;
    let starts_at_zero = |index: usize| is_zeros(ir, ir.operand(op, index));
    require(starts_at_zero(cell.hidden) && starts_at_zero(cell.memory), "its first state is not zero")?;
    let facts = Facts::of(ir, ir.function_of(op).or_skip()?);
    let length = facts.get(weights.steps).filter(|steps| steps.rank() == Some(3)).or_skip()?.dim(0);
    require(
        !length.is(0)
            && looping.runs_for(ir, &facts, *ir.yielded(looping.condition).first().or_skip()?, length),
        "it may not take each step once",
    )?;

    let all = build(ir, &cell, &weights)?;
    let mut results = Vec::new();
    for (index, old) in ir.results(op).to_vec().into_iter().enumerate() {
        if !ir.is_used(old) {
            continue;
        }
        let new = looping.output(ir, &facts, index, &cell, all, length)?;
        require(ir.ty(new).shape_is_compatible_with(ir.ty(old)), "its state is broadcast")?;
        results.push((old, new));
    }
    if let Some(range) = ir.attrs(op).get(OUTPUT_RANGE).cloned() {
        for output in results.iter().map(|&(_, new)| new).chain([all]) {
            let producer = ir.defining_op(output).or_skip()?;
            ir.set_attr(producer, OUTPUT_RANGE, range.clone());
        }
    }
    results.into_iter().for_each(|(old, new)| ir.replace_uses(old, new));
    ir.erase(op);
    Ok(())
}

fn is_zeros(ir: &Rewriter, value: Value) -> bool {
    let filler = ir.view_of_producer::<FillOp>(value).map(|fill| fill.value);
    uniform(ir, filler.unwrap_or(value)).is_ok_and(|number| number == 0.0)
}

impl Loop {
    /// Which of the loop's values this is, in the condition or the body.
    fn position(self, ir: &Rewriter, value: Value) -> Match<usize> {
        match ir.origin(value) {
            Origin::Argument(block, index) if [self.condition, self.body].contains(&block) => Ok(index),
            _ => Err(Miss::OTHER_PATTERN),
        }
    }

    fn cell(self, ir: &Rewriter, hidden: usize) -> Match<Cell> {
        let binary = |value: Value, def: &OpDef| {
            operands_of::<2>(ir, value, def).and_then(|_| ir.producer(value, def))
        };
        let squashed = |value: Value, def: &OpDef| operands_of(ir, value, def).map(|[input]| input);
        let gated =
            |product: Value| ir.either_order(binary(product, &MUL)?, |a, b| Ok((squashed(a, &LOGISTIC)?, b)));
        let (output_gate, activated) = gated(ir.yielded(self.body)[hidden])?;
        let next = squashed(activated, &TANH)?;
        let (forget_gate, memory, input_gate, candidate) =
            ir.either_order(binary(next, &ADD)?, |kept, added| {
                let ((forget_gate, previous), (input_gate, candidate)) = (gated(kept)?, gated(added)?);
                Ok((forget_gate, self.position(ir, previous)?, input_gate, squashed(candidate, &TANH)?))
            })?;
        let split = ir.producer(input_gate, &SPLIT)?;
        let quarter = |gate: Value| ir.results(split).iter().position(|&part| part == gate).or_skip();
        let [axis, sum] = ir.inputs(split)?;
        let is_last_axis = matches!(ir.ints(axis)?[..], [1 | -1]) && ir.shape(sum)?.len() == 2;
        expect(
            ir.yielded(self.body)[memory] == next
                && ir.results(split).len() == 4
                && is_last_axis
                && ir.dtype(sum)? == DType::F32,
        )?;
        Ok(Cell {
            hidden,
            memory,
            quarters: [
                quarter(input_gate)?,
                quarter(forget_gate)?,
                quarter(candidate)?,
                quarter(output_gate)?,
            ],
            sum,
        })
    }

    fn weights(self, ir: &Rewriter, cell: &Cell) -> Match<Weights> {
        let (mut pending, mut products, mut biases) = (vec![cell.sum], Vec::new(), Vec::new());
        while let Some(term) = pending.pop() {
            require(biases.len() + products.len() < MAX_TERMS, "its gates sum too many terms")?;
            match (operands_of::<2>(ir, term, &ADD), operands_of(ir, term, &FULLY_CONNECTED)) {
                (Ok(terms), _) => pending.extend(terms),
                (_, Ok([input, filter, bias])) => {
                    products.push((input, ir.tensor(filter).map(|_| filter)?));
                    biases.extend((!ir.ty(bias).is_none()).then_some(bias));
                }
                _ => biases.push(per_channel(ir, term).map(|_| term)?),
            }
        }
        products.sort_by_key(|&(input, _)| input == ir.arguments(self.body)[cell.hidden]);
        let [(step, input), (previous, recurrent)] = products[..] else { return Err(Miss::OTHER_PATTERN) };
        let gather = ir.producer(step, &GATHER)?;
        let [steps, time] = ir.inputs(gather)?;
        let is_outside = ir.home_of(steps) != Some(self.body);
        expect(
            previous == ir.arguments(self.body)[cell.hidden]
                && ir.view::<GatherOp>(gather)?.axis == 0
                && is_outside
                && self.counts(ir, time),
        )?;
        expect(biases.iter().all(|&bias| ir.tensor(bias).is_ok()))?;
        Ok(Weights { steps, input, recurrent, biases })
    }

    /// Whether `value` is a loop value that goes 0, 1, 2, …
    fn counts(self, ir: &Rewriter, value: Value) -> bool {
        let check = || {
            let index = self.position(ir, value)?;
            let (previous, step) = with_number(ir, ir.producer(ir.yielded(self.body)[index], &ADD)?)?;
            expect(
                uniform(ir, ir.operand(self.op, index))? == 0.0
                    && step == 1.0
                    && previous == ir.arguments(self.body)[index],
            )
        };
        ir.ty(value).rank() == Some(0) && check().is_ok()
    }

    /// Whether `test` holds exactly while the counters are below `length`.
    fn runs_for(self, ir: &Rewriter, facts: &Facts, test: Value, length: Dim) -> bool {
        let is_length = |bound: Value| {
            facts
                .get(bound)
                .and_then(|bound| bound.elements())
                .is_some_and(|bound| bound.len() == 1 && bound[0].is_same(length))
        };
        let is_below = |test: Value| {
            operands_of(ir, test, &LESS)
                .is_ok_and(|[counter, bound]| self.counts(ir, counter) && is_length(bound))
        };
        operands_of::<2>(ir, test, &LOGICAL_AND)
            .map_or_else(|_| is_below(test), |tests| tests.into_iter().all(is_below))
    }

    /// What stands for the loop's result number `index`, given the hidden states of `all` steps.
    fn output(
        self,
        ir: &mut Rewriter,
        facts: &Facts,
        index: usize,
        cell: &Cell,
        all: Value,
        length: Dim,
    ) -> Match<Value> {
        let (yielded, hidden) = (ir.yielded(self.body)[index], ir.yielded(self.body)[cell.hidden]);
        if yielded == hidden || is_with_first_axis(ir, yielded, hidden) {
            let bounds = [ir.make_i32s(&[-1])?, ir.make_i32s(&[0])?, ir.make_i32s(&[1])?];
            let mask = if yielded == hidden { "shrink_axis_mask" } else { "end_mask" };
            return ir.build(&STRIDED_SLICE, &[&[all], &bounds[..]].concat(), attrs![mask => 1]);
        }
        let collects = || {
            let [list, row, starts] = operands_of(ir, yielded, &DYNAMIC_UPDATE_SLICE)?;
            let (first, rest) = ir.operands(ir.producer(starts, &CONCATENATION)?).split_first().or_skip()?;
            let time = ir.operand(ir.producer(*first, &RESHAPE)?, 0);
            let is_filled =
                facts.get(ir.operand(self.op, index)).is_some_and(|list| list.dim(0).is_same(length));
            let is_at_time = self.counts(ir, time) && rest.iter().all(|&start| is_zeros(ir, start));
            expect(
                list == ir.arguments(self.body)[index]
                    && is_with_first_axis(ir, row, hidden)
                    && is_at_time
                    && is_filled,
            )
        };
        collects().map(|()| all).ok().or_miss("a result other than its outputs is used")
    }
}

/// Whether `value` is the matrix `source` with an axis of size 1 in front.
fn is_with_first_axis(ir: &Rewriter, value: Value, source: Value) -> bool {
    let is_view = [&RESHAPE, &EXPAND_DIMS]
        .iter()
        .any(|def| ir.producer(value, def).is_ok_and(|view| ir.operand(view, 0) == source));
    is_view
        && ir.ty(value).shape().and_then(<[i64]>::split_first)
            == ir.ty(source).shape().map(|shape| (&1, shape))
}

fn build(ir: &mut Rewriter, cell: &Cell, weights: &Weights) -> Match<Value> {
    let (input, recurrent) = (ir.tensor(weights.input)?, ir.tensor(weights.recurrent)?);
    let &[rows, units] = recurrent.shape() else { return Err(Miss::OTHER_PATTERN) };
    expect(rows == 4 * units && input.shape() == [rows, ir.shape(weights.steps)?[2] as usize])?;
    let mut bias = Tensor::full(DType::F32, &[rows], 0.0)?;
    for &addend in &weights.biases {
        let addend = per_channel(ir, addend)?;
        bias = compute(ir, &ADD, &bias, &addend)?;
    }
    let mut by_gate = |whole: &Tensor| {
        let part = |&quarter: &usize| {
            Ok(ir.make_constant(litesmith_ops::movement::data::slice_axis(whole, 0, quarter * units, units)?))
        };
        cell.quarters.iter().map(part).collect::<Match<Vec<_>>>()
    };
    let (input, recurrent, bias) = (by_gate(&input)?, by_gate(&recurrent)?, by_gate(&bias)?);
    let (none, states) = (no_value(ir), fresh_states(ir, weights.steps, units)?);
    let operands =
        [&[weights.steps][..], &input, &recurrent, &[none; 3], &bias, &[none; 2], &states, &[none; 4]]
            .concat();
    ir.build(
        &UNIDIRECTIONAL_SEQUENCE_LSTM,
        &operands,
        attrs![ACTIVATION => Fused::Tanh, "time_major" => true],
    )
}

/// The kernel leaves its last output and cell in these tensors, so ops have to fill them anew in every call.
fn fresh_states(ir: &mut Rewriter, steps: Value, units: usize) -> Match<[Value; 2]> {
    let (shape, [from, one, width]) =
        (ir.build(&SHAPE, &[steps], Attrs::new())?, [1, 1, units as i64].map(|size| ir.make_i32s(&[size])));
    let batch = ir.build(&SLICE, &[shape, from?, one?], Attrs::new())?;
    let (sizes, zero) =
        (ir.build(&CONCATENATION, &[batch, width?], attrs!["axis" => 0])?, ir.make_scalar(DType::F32, 0.0)?);
    let ty = Type::tensor(DType::F32, &[ir.shape(steps)?[1], units as i64]);
    let mut fill = || ir.build_as(&FILL, &[sizes, zero], attrs![crate::IS_VARIABLE => Attr::Unit], ty);
    Ok([fill()?, fill()?])
}
