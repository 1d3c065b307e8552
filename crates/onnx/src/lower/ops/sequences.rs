//! Sequences and optionals. They exist only while a model is converted, so their lengths and positions must be known.

use litesmith_ir::Value;
use litesmith_lower::toolkit::slicing::split;

use super::prelude::*;

const MAX_LEN: i64 = 1 << 14;

pub static OPERATORS: &[Operator] = &[
    items("SequenceEmpty", |n| n.element("dtype").map(|_| vec![Item::Sequence(Vec::new())])),
    items("SequenceConstruct", |n| Ok(vec![of_terms(n.terms(0)?)])),
    items("SequenceInsert", |n| {
        let mut all = sequence(n)?;
        let position = position(n, 2, all.len(), all.len() + 1)?.unwrap_or(all.len());
        all.insert(position, n.term(1)?.value);
        Ok(vec![Item::Sequence(all)])
    }),
    items("SequenceErase", |n| {
        let mut all = sequence(n)?;
        all.remove(
            position(n, 1, all.len(), all.len())?
                .or(all.len().checked_sub(1))
                .or_miss("its sequence is empty")?,
        );
        Ok(vec![Item::Sequence(all)])
    }),
    one("SequenceAt", |n| {
        let all = sequence(n)?;
        n.e.term(all[position(n, 1, all.len(), all.len())?.or_miss("it lacks its position")?])
    }),
    one("SequenceLength", |n| Ok(n.e.integer(DType::I64, sequence(n)?.len() as i64))),
    one("ConcatFromSequence", |n| {
        let parts = sequence(n)?.into_iter().map(|value| n.e.term(value)).collect::<Match<Vec<_>>>()?;
        let (rank, stacks) =
            (parts.first().or_miss("its sequence is empty")?.rank()?, n.flag("new_axis", false)?);
        let axis = axis_among(n.int("axis", None)?, rank + usize::from(stacks))?;
        let parts = parts.into_iter().map(|part| if stacks { part.with_axis(axis) } else { Ok(part) });
        n.e.concat(&parts.collect::<Match<Vec<_>>>()?, axis)
    }),
    items("SplitToSequence", split_to_sequence),
    items("SequenceMap", map),
    items("Optional", |n| {
        n.attr("type");
        Ok(vec![n.item(0)])
    }),
    one("OptionalHasElement", |n| Ok(n.e.integer(DType::Bool, (!matches!(n.item(0), Item::Absent)).into()))),
    items("OptionalGetElement", |n| require(n.has(0), "its optional is empty").map(|()| vec![n.item(0)])),
];

fn of_terms(terms: Vec<Term>) -> Item {
    Item::Sequence(terms.into_iter().map(|term| term.value).collect())
}

fn sequence(n: &Node) -> Match<Vec<Value>> {
    let Item::Sequence(all) = n.item(0) else { return None.or_miss("its input is not a sequence") };
    require(all.len() < MAX_LEN as usize, "its sequence has more than 16,384 tensors")?;
    Ok(all)
}

/// The position that an input gives, which has to be below `end`. A negative one counts from `len`.
fn position(n: &Node, input: usize, len: usize, end: usize) -> Match<Option<usize>> {
    let Some(given) = n.constant(input)?.map(|position| position.to_i64()).transpose()? else {
        return Ok(None);
    };
    let from_start = usize::try_from(if given < 0 { given + len as i64 } else { given });
    from_start.ok().filter(|&position| position < end).map(Some).or_miss("its position is out of range")
}

fn split_to_sequence(n: &Node) -> Match<Vec<Item>> {
    let ((x, axis), keeps_axis) = (n.along(0)?, n.flag("keepdims", true)? || n.has(1));
    let lengths = match n.optional(1)? {
        Some(listed) if listed.rank()? == 1 => n.sizes(1)?,
        _ => {
            let (len, most) = (x.len(axis)?, n.constant(1)?.map_or(Ok(1), |most| most.to_i64())?);
            require(most > 0 && len / most < MAX_LEN, "its parts are empty, or more than 16,384")?;
            (0..len).step_by(most as usize).map(|start| Size::Known(most.min(len - start))).collect()
        }
    };
    let parts = split(x, axis, &lengths)?.into_iter();
    let parts = parts.map(|part| if keeps_axis { Ok(part) } else { part.without_axes(&[axis]) });
    Ok(vec![of_terms(parts.collect::<Match<_>>()?)])
}

fn map(n: &Node) -> Match<Vec<Item>> {
    let mut outputs = vec![Vec::new(); n.output_count()];
    for position in 0..sequence(n)?.len() {
        let element = |input: Item| match input {
            Item::Sequence(all) => {
                all.get(position).copied().map(Item::Tensor).or_miss("its sequences differ in length")
            }
            other => Ok(other),
        };
        let inputs = n.items(0).into_iter().map(element).collect::<Match<Vec<_>>>()?;
        for (output, result) in outputs.iter_mut().zip(n.walk.block(n.e, n.graph(0)?, &inputs)?) {
            output.push(result.term(n.e)?.value);
        }
    }
    Ok(outputs.into_iter().map(Item::Sequence).collect())
}
