//! Branches and loops.

use litesmith_ir::{Attrs, Block, Type};
use litesmith_lower::toolkit::slicing::select;

use super::prelude::*;
use super::repeat::{Loop, Turn, either};

/// A loop that carries a sequence is written out, up to this many turns.
const MAX_WRITTEN_TURNS: i64 = 4096;

pub static OPERATORS: &[Operator] = &[items("If", branch), items("Loop", repeat), many("Scan", scan)];

fn terms<'e>(n: &Node<'e>, items: &[Item]) -> Match<Vec<Term<'e>>> {
    items.iter().map(|item| item.term(n.e)).collect()
}

/// The results of `graph`, all tensors, for these inputs.
fn call<'e>(n: &Node<'e>, graph: Block, inputs: &[Term<'e>]) -> Match<Vec<Term<'e>>> {
    terms(n, &n.walk.block(n.e, graph, &Vec::from_iter(inputs.iter().copied().map(Item::from)))?)
}

fn branch(n: &Node) -> Match<Vec<Item>> {
    let (e, condition, graphs) = (n.e, n.x()?.reshape(&[])?, [n.graph(0)?, n.graph(1)?]);
    if let Some(known) = condition.uniform() {
        return n.walk.block(e, graphs[usize::from(known == 0.0)], &[]);
    }
    e.check()?;
    let op = e.with_ir(|ir| ir.add_op(&tfl::IF, &[condition.value], &[], Attrs::new()));
    let mut types: Vec<Vec<Type>> = Vec::new();
    for graph in graphs {
        e.region(op, &[], |_| {
            call(n, graph, &[]).inspect(|results| types.push(results.iter().map(|own| own.ty()).collect()))
        })?;
    }
    require(types[0].len() == types[1].len(), "its branches give different numbers of values")?;
    for (&then, &otherwise) in types[0].iter().zip(&types[1]) {
        let ty = either(then, otherwise)?;
        e.with_ir(|ir| ir.add_result(op, ty));
    }
    Ok(e.results_of(op)?.into_iter().map(Item::from).collect())
}

fn repeat<'e>(n: &Node<'e>) -> Match<Vec<Item>> {
    let (e, body, starts, carried) = (n.e, n.graph(0)?, n.scalar(1)?, n.items(2));
    // Exporters give a `while` loop the largest limit that there is.
    let limit = n.has(0).then(|| n.size(0)).transpose()?;
    let limit = limit.filter(|limit| limit.known().is_none_or(|known| known < i32::MAX.into()));
    if carried.iter().any(|item| !matches!(item, Item::Tensor(_))) {
        return written_out(n, limit, starts, carried);
    }
    require(limit.is_some() || starts.is_some(), "it never ends")?;
    let step = |turn: Term<'e>, states: &[Term<'e>]| {
        let results = call(n, body, &[&[turn.cast(DType::I64), e.integer(DType::Bool, 1)], states].concat())?;
        let (condition, rest) = results.split_first().or_miss("its graph gives no condition")?;
        let (states, rows) = rest.split_at_checked(states.len()).or_miss("its graph gives too few values")?;
        let goes_on = starts.map(|_| condition.reshape(&[])).transpose()?;
        Ok(Turn { goes_on, states: states.to_vec(), rows: rows.to_vec() })
    };
    let results = Loop { e, limit, starts, states: terms(n, &carried)? }.run(&step)?;
    Ok(results.into_iter().map(Item::from).collect())
}

/// LiteRT has no sequences, so each turn of a loop that carries one gets ops of its own.
fn written_out<'e>(
    n: &Node<'e>,
    limit: Option<Size<'e>>,
    starts: Option<Term<'e>>,
    mut carried: Vec<Item>,
) -> Match<Vec<Item>> {
    const UNKNOWN: &str = "it carries a sequence, so the number of its turns must be known";
    let (e, mut goes_on, mut collected) = (n.e, starts, Vec::<Vec<Term>>::new());
    for turn in 0..limit.map_or(Some(i64::MAX), Size::known).or_miss(UNKNOWN)? {
        if goes_on.map(|own| own.uniform().or_miss(UNKNOWN)).transpose()? == Some(0.0) {
            break;
        }
        require(turn < MAX_WRITTEN_TURNS, "it carries a sequence through more than 4,096 turns")?;
        let inputs =
            [&[e.integer(DType::I64, turn).into(), e.integer(DType::Bool, 1).into()], &carried[..]].concat();
        let results = n.walk.block(e, n.graph(0)?, &inputs)?;
        let (condition, rest) = results.split_first().or_miss("its graph gives no condition")?;
        let (states, rows) =
            rest.split_at_checked(carried.len()).or_miss("its graph gives too few values")?;
        goes_on = starts.map(|_| condition.term(e)).transpose()?;
        carried = states.to_vec();
        collected.resize(rows.len(), Vec::new());
        for (all, row) in collected.iter_mut().zip(terms(n, rows)?) {
            all.push(row.with_axis(0)?);
        }
    }
    let stacks = collected.iter().map(|rows| e.concat(rows, 0).map(Item::from));
    carried.into_iter().map(Ok).chain(stacks).collect()
}

fn scan<'e>(n: &Node<'e>) -> Match<Vec<Term<'e>>> {
    if n.opset >= 9 {
        return scan_once(n, &n.terms(0)?, "scan_input_directions");
    }
    // The first version has a batch in front of everything.
    let (inputs, mut items) = (n.terms(1)?, Vec::new());
    for item in 0..inputs.first().or_skip()?.len(0)?.min(MAX_WRITTEN_TURNS + 1) {
        require(item < MAX_WRITTEN_TURNS, "its batch is too large")?;
        let own =
            inputs.iter().map(|&input| select(input, 0, Size::Known(item))).collect::<Match<Vec<_>>>()?;
        items.push(scan_once(n, &own, "directions")?);
    }
    let stack = |index: usize| {
        n.e.concat(&items.iter().map(|own| own[index].with_axis(0)).collect::<Match<Vec<_>>>()?, 0)
    };
    (0..items.first().or_skip()?.len()).map(stack).collect()
}

fn scan_once<'e>(n: &Node<'e>, inputs: &[Term<'e>], directions: &'static str) -> Match<Vec<Term<'e>>> {
    let count =
        inputs.len().checked_sub(n.count("num_scan_inputs", None)? as usize).or_miss("it lacks an input")?;
    let (states, scanned) = inputs.split_at(count);
    let setting = |name: &'static str, index: usize| {
        n.ints(name).map(|all| all.and_then(|all| all.get(index).copied()).unwrap_or(0))
    };
    let in_direction = |x: Term<'e>, name: &'static str, index: usize| {
        if setting(name, index)? == 0 { Ok(x) } else { x.reverse(&[0]) }
    };
    let as_taken = |(index, &x): (usize, &Term<'e>)| {
        in_direction(
            x.move_axis(axis_among(setting("scan_input_axes", index)?, x.rank()?)?, 0)?,
            directions,
            index,
        )
    };
    let sequences = scanned.iter().enumerate().map(as_taken).collect::<Match<Vec<_>>>()?;
    let step = |turn: Term<'e>, states: &[Term<'e>]| {
        let rows = sequences.iter().map(|sequence| sequence.gather(0, turn, 0)).collect::<Match<Vec<_>>>()?;
        let results = call(n, n.graph(0)?, &[states, &rows].concat())?;
        let (states, rows) = results.split_at_checked(count).or_miss("its graph gives too few values")?;
        Ok(Turn { goes_on: None, states: states.to_vec(), rows: rows.to_vec() })
    };
    let mut results =
        Loop { e: n.e, limit: Some(sequences[0].dim(0)?), starts: None, states: states.to_vec() }
            .run(&step)?;
    // They count as read even where nothing is collected.
    let _ = (n.attr("scan_output_axes"), n.attr("scan_output_directions"));
    for (index, rows) in results[count..].iter_mut().enumerate() {
        let axis = axis_among(setting("scan_output_axes", index)?, rows.rank()?)?;
        *rows = in_direction(*rows, "scan_output_directions", index)?.move_axis(0, axis)?;
    }
    Ok(results)
}
