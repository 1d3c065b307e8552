//! Making recurrent loops faster, at some cost in memory.

use litesmith_ir::def::Effect;
use litesmith_ir::rewrite::Driver;
use litesmith_ir::{Block, Config, Module, Pass, Result, Session, ValueMap};

use super::support::*;

pub static SPEED_UP_LOOPS: Pass<SpeedUpLoops> = Pass {
    rewrites: &[HOISTING, UNROLLING],
    ..Pass::new(
        "Multiply the inputs of all steps of a loop at once, and take several steps in each turn",
        run,
    )
};

#[derive(Clone, Default)]
pub struct SpeedUpLoops {
    /// Whether a turn may take several steps, which repeats the ops of a step in the file.
    pub unrolls: bool,
}

static HOISTING: &[Rewrite] = rewrites![multiply_all_steps_at_once: [FULLY_CONNECTED]];
static UNROLLING: &[Rewrite] = rewrites![take_several_steps: [WHILE]];

/// With this many, the turns cost little beside the steps.
const MAX_STEPS_IN_TURN: i64 = 5;
/// A shorter loop would hardly stay one.
const MIN_STEPS: i64 = 16;

fn run(module: &mut Module, config: &Config<SpeedUpLoops>, session: &mut Session) -> Result<()> {
    if !module.all_ops().into_iter().any(|op| module.is(op, &WHILE)) {
        return Ok(());
    }
    Driver::new(&[HOISTING]).without_folding().run(module, session)?;
    if config.unrolls && Driver::new(&[UNROLLING]).run_once(module, session) {
        module.erase_dead_ops(module.root());
    }
    Ok(())
}

/// while { fully_connected(gather(steps, time)) }  =>  while { gather(fully_connected(steps), time) }
///
/// One large product reads the weights once, and not in every step. A kernel that rounds its input does so row by row,
/// so the results are the same.
fn multiply_all_steps_at_once(ir: &mut Rewriter, op: Op) -> Match {
    let (looping, body) =
        ir.parent(op).filter(|&parent| ir.is(parent, &WHILE)).zip(ir.block_of(op)).or_skip()?;
    let [step, filter, bias] = ir.inputs(op)?;
    let gather = ir.producer(step, &GATHER)?;
    let [steps, time] = ir.inputs(gather)?;
    expect(
        ir.home_of(steps) != Some(body)
            && ir.arguments(body).contains(&time)
            && ir.ty(time).rank() == Some(0),
    )?;
    expect(
        ir.op(gather).int("axis")? == 0 && ir.shape(step)?.len() == 2 && ir.shape(ir.result(op))?.len() == 2,
    )?;
    require(is_float(ir, step) && is_float(ir, ir.result(op)), "its activations are not floats")?;
    require(ir.shape(step)?.last() == ir.shape(filter)?.last(), "it cuts its input into other rows")?;

    let mut operands = vec![steps];
    for weights in [filter, bias] {
        let constant = ir.defining_op(weights).filter(|&own| ir.def(own).has(traits::CONSTANT));
        let copy = ir.clone_op(
            constant.or_miss("its weights are computed")?,
            Place::Before(looping),
            &mut Default::default(),
        );
        operands.push(ir.result(copy));
    }
    let (ty, attrs) = (ir.ty(ir.result(op)), ir.attrs(op).clone().with("keep_num_dims", true));
    let all_type = ty.with_shape(&[&ir.shape(steps)?[..1], ir.shape(ir.result(op))?].concat());
    ir.place = Place::Before(looping);
    let products = ir.build_as(&FULLY_CONNECTED, &operands, attrs, all_type)?;
    ir.place = Place::Before(op);
    let attrs = ir.attrs(gather).clone();
    ir.replace_with(op, &GATHER, &[products, time], attrs)
}

/// A loop that counts from 0 to `steps`, and uses its counter only to read and to write that row of whole sequences.
struct Scan {
    body: Block,
    steps: i64,
    /// The op of the condition.
    test: Op,
    /// The position of the counter among the loop's values.
    counter: usize,
    /// The gathers from sequences outside.
    reads: Vec<Op>,
    /// For each sequence that it collects: its position among the loop's values, and the op that writes a row.
    writes: Vec<(usize, Op)>,
}

impl Scan {
    fn of(ir: &Rewriter, op: Op) -> Match<Self> {
        let (condition, body) = ir.entry(op, 0).zip(ir.entry(op, 1)).or_skip()?;
        let (arguments, yielded) = (ir.arguments(body), ir.yielded(body));
        expect(yielded.len() == ir.operands(op).len() && ir.effect(op) == Effect::Pure)?;
        let test = ir.producer(*ir.yielded(condition).first().or_skip()?, &LESS)?;
        let [tested, limit] = ir.inputs(test)?;
        let counter = ir.arguments(condition).iter().position(|&argument| argument == tested).or_skip()?;
        let (time, increment) = (arguments[counter], ir.producer(yielded[counter], &ADD)?);
        expect(with_number(ir, increment)? == (time, 1.0) && uniform(ir, ir.operand(op, counter))? == 0.0)?;
        expect(ir.ty(time) == Type::tensor(DType::I32, &[]) && ir.has_one_use(yielded[counter]))?;
        require(!ir.is_used(ir.results(op)[counter]), "its number of steps is used")?;

        let mut scan = Self {
            body,
            steps: ir.tensor(limit)?.to_i64()?,
            test,
            counter,
            reads: Vec::new(),
            writes: Vec::new(),
        };
        for user in ir.users(time).filter(|&user| user != increment) {
            expect(ir.block_of(user) == Some(body))?;
            if ir.is(user, &GATHER) {
                let sequence = ir.operand(user, 0);
                expect(
                    ir.op(user).int("axis")? == 0
                        && ir.home_of(sequence) != Some(body)
                        && scan.is_whole(ir, sequence),
                )?;
                scan.reads.push(user);
            } else {
                let write = scan.write_at(ir, user)?;
                scan.writes.push(write);
            }
        }
        Ok(scan)
    }

    /// Whether this has a row for each step, and an axis after that in which several rows can lie.
    fn is_whole(&self, ir: &Rewriter, sequence: Value) -> bool {
        let fits = |shape: &[i64]| is_static(shape) && shape.len() >= 2 && shape[0] == self.steps;
        is_float(ir, sequence) && ir.shape(sequence).is_ok_and(fits)
    }

    /// For dynamic_update_slice(list, row, concatenation(`row_number`, zeros)), where `row_number` reshapes the counter.
    fn write_at(&self, ir: &Rewriter, row_number: Op) -> Match<(usize, Op)> {
        let next =
            |op: Op, def: &OpDef| ir.only_user(ir.result(op)).filter(|&user| ir.is(user, def)).or_skip();
        expect(ir.is(row_number, &RESHAPE))?;
        let starts = next(row_number, &CONCATENATION)?;
        let write = next(starts, &DYNAMIC_UPDATE_SLICE)?;
        let [list, row, _] = ir.inputs(write)?;
        let position = ir.arguments(self.body).iter().position(|&argument| argument == list).or_skip()?;
        let (&first, rest) = ir.operands(starts).split_first().or_skip()?;
        expect(
            first == ir.result(row_number)
                && rest.iter().all(|&start| uniform(ir, start).is_ok_and(|start| start == 0.0)),
        )?;
        expect(
            ir.has_one_use(list)
                && ir.has_one_use(ir.result(write))
                && ir.yielded(self.body)[position] == ir.result(write),
        )?;
        expect(self.is_whole(ir, list) && ir.shape(row)? == [&[1], &ir.shape(list)?[1..]].concat())?;
        Ok((position, write))
    }
}

fn steps_in_turn(steps: i64) -> Option<i64> {
    (2..=MAX_STEPS_IN_TURN).rev().find(|count| steps >= MIN_STEPS && steps % count == 0)
}

/// Whether the loop `op` can take several steps in a turn, and then copies no more than the weights that a step reads.
pub(super) fn is_short(ir: &Rewriter, op: Op) -> bool {
    let Ok(scan) = Scan::of(ir, op) else { return false };
    let size =
        |op: Op, operand: usize| ir.shape(ir.operand(op, operand)).map_or(0.0, |shape| count(shape) as f64);
    let layers = ir.ops_in(scan.body).filter(|&layer| ir.is(layer, &FULLY_CONNECTED));
    let copied: f64 = scan.writes.iter().map(|&(_, write)| size(write, 0)).sum();
    steps_in_turn(scan.steps).is_some() && copied <= layers.map(|layer| size(layer, 1)).sum()
}

/// A sequence with the rows of `count` steps as one.
fn in_blocks(ir: &mut Rewriter, sequence: Value, count: i64) -> Match<Value> {
    let shape = ir.shape(sequence)?;
    reshape(ir, sequence, &[&[shape[0] / count, shape[1] * count], &shape[2..]].concat())
}

/// Each turn of a loop calls two subgraphs, and copies all that the loop has collected. For a small cell, that takes as
/// long as the step. So the counter comes to count blocks of rows, and the body gets a copy of the step for each row.
fn take_several_steps(ir: &mut Rewriter, op: Op) -> Match {
    let Scan { body, steps, test, counter, reads, writes } = Scan::of(ir, op)?;
    let count = steps_in_turn(steps).or_miss("its steps are few, or do not divide into blocks")?;
    let (end, step_ops) = (ir.terminator(body).or_skip()?, ir.ops_in(body).collect::<Vec<_>>());
    let (arguments, yielded) = (ir.arguments(body).to_vec(), ir.yielded(body).to_vec());

    let turns = ir.make_scalar(DType::I32, (steps / count) as f64)?;
    let lists = writes
        .iter()
        .map(|&(position, _)| in_blocks(ir, ir.operand(op, position), count))
        .collect::<Match<Vec<_>>>()?;
    let sequences =
        reads.iter().map(|&read| in_blocks(ir, ir.operand(read, 0), count)).collect::<Match<Vec<_>>>()?;
    ir.place = Place::Before(end);
    let mut rows_read = Vec::new();
    for sequence in sequences {
        let block = ir.build(&GATHER, &[sequence, arguments[counter]], attrs!["axis" => 0])?;
        let operands = [ir.make_scalar(DType::I32, 0.0)?, block];
        rows_read.push(ir.build_all(&SPLIT, &operands, attrs!["num_splits" => count as i32])?);
    }

    let (mut carried, mut rows_written) = (arguments.clone(), vec![Vec::new(); writes.len()]);
    for step in 0..count as usize {
        let mut copies: ValueMap = arguments.iter().copied().zip(carried.iter().copied()).collect();
        copies.extend(reads.iter().zip(&rows_read).map(|(&read, rows)| (ir.result(read), rows[step])));
        for &original in &step_ops {
            let is_write = writes.iter().any(|&(_, write)| write == original);
            if original != end
                && !is_write
                && !reads.contains(&original)
                && !ir.def(original).has(traits::CONSTANT)
            {
                ir.clone_op(original, Place::Before(end), &mut copies);
            }
        }
        let copy_of = |value: Value| copies.get(&value).copied().unwrap_or(value);
        rows_written
            .iter_mut()
            .zip(&writes)
            .for_each(|(rows, &(_, write))| rows.push(copy_of(ir.operand(write, 1))));
        carried = yielded.iter().map(|&value| copy_of(value)).collect();
    }
    let blocks = rows_written
        .iter()
        .map(|rows| ir.build(&CONCATENATION, rows, attrs!["axis" => 1]))
        .collect::<Match<Vec<_>>>()?;
    let mut whole_lists = Vec::new();
    for &(position, _) in &writes {
        let result = ir.results(op)[position];
        ir.place = Place::After(op);
        let shape = ir.make_i32s(ir.shape(arguments[position])?)?;
        whole_lists.push(ir.build_as(&RESHAPE, &[result, shape], attrs![], ir.ty(arguments[position]))?);
    }

    // Nothing can fail from here on.
    carried[counter] = yielded[counter];
    ir.set_operands(end, &carried);
    ir.set_operand(test, 1, turns);
    let tested = ir.entry(op, 0).map(|condition| ir.arguments(condition).to_vec()).unwrap_or_default();
    for (index, &(position, write)) in writes.iter().enumerate() {
        let (result, whole, ty) = (ir.results(op)[position], whole_lists[index], ir.ty(lists[index]));
        ir.replace_uses_if(result, whole, |ir, used| Some(used.op) != ir.defining_op(whole));
        ir.set_operand(op, position, lists[index]);
        ir.set_operand(write, 1, blocks[index]);
        ir.insert(write, Place::Before(end));
        for value in [result, tested[position], arguments[position], yielded[position]] {
            ir.set_type(value, ty);
        }
    }
    Ok(())
}
