//! Static hash tables. LiteRT's own map between strings and int64; those of other numbers become gathers.

use litesmith_ir::rewrite::{Driver, Match, OrMiss, Rewrite, Rewriter, expect, require};
use litesmith_ir::{Attrs, Module, Op, OpDef, Pass, Result, Type, Value, attrs, rewrites};
use litesmith_ops::movement::data;
use litesmith_tensor::{DType, Tensor};
use litesmith_tf::ops as tf;
use litesmith_tfl::ops as tfl;

use crate::toolkit::term::{Emitter, Term};

pub static LEGALIZE_TABLES: Pass = Pass {
    rewrites: &[
        rewrites![lower_table: [tf::HASH_TABLE_V2]],
        &[Rewrite { name: "lower_table_access", roots: &ACCESSES, apply: lower_table_access }],
    ],
    ..Pass::new("Lower static hash tables", |module, config, session| {
        replace_tables_of_numbers(module)?;
        number_tables(module)?;
        Driver::new(config.rewrites).without_folding().run(module, session)
    })
};

static ACCESSES: [&OpDef; 4] = [
    &tf::LOOKUP_TABLE_IMPORT_V2,
    &tf::INITIALIZE_TABLE_V2,
    &tf::LOOKUP_TABLE_FIND_V2,
    &tf::LOOKUP_TABLE_SIZE_V2,
];

const TABLE_ID: &str = "_table_id";

/// The handles of each table, in the order in which the tables first occur.
fn tables(module: &Module) -> Result<Vec<Vec<Op>>> {
    let (mut numbers, mut tables) = (rustc_hash::FxHashMap::default(), Vec::<Vec<Op>>::new());
    for handle in module.all_ops().into_iter().filter(|&op| module.is(op, &tf::HASH_TABLE_V2)) {
        let number = *numbers.entry(tf::resource_name(module.op(handle))?).or_insert(tables.len());
        tables.resize(numbers.len(), Vec::new());
        tables[number].push(handle);
    }
    Ok(tables)
}

fn users(module: &Module, handles: &[Op]) -> Vec<Op> {
    handles.iter().flat_map(|&handle| module.users(module.result(handle))).collect()
}

/// LiteRT knows a table by a number. One that a kernel of the user's own touches has to stay TensorFlow's, and gets none.
fn number_tables(module: &mut Module) -> Result<()> {
    for (number, handles) in (0i32..).zip(tables(module)?) {
        let is_foreign = |user| {
            module.op(user).name().starts_with("tf.LookupTable") && !ACCESSES.contains(&module.def(user))
        };
        if !users(module, &handles).into_iter().any(is_foreign) {
            handles.into_iter().for_each(|handle| module.set_attr(handle, TABLE_ID, number));
        }
    }
    Ok(())
}

fn lower_table(ir: &mut Rewriter, op: Op) -> Match {
    let (keys, values) = (ir.op(op).type_attr("key_dtype")?, ir.op(op).type_attr("value_dtype")?);
    let has_kernel = matches!(
        (keys.dtype(), values.dtype()),
        (Some(DType::Str), Some(DType::I64)) | (Some(DType::I64), Some(DType::Str))
    );
    require(has_kernel, "LiteRT's tables map only strings to int64, and int64 to strings")?;
    let number =
        ir.op(op).attr(TABLE_ID).cloned().or_miss("LiteRT's tables cannot be changed or exported")?;
    let attrs = attrs!["table_id" => number, "key_dtype" => keys, "value_dtype" => values];
    let table = ir.build_as(&tfl::HASHTABLE, &[], attrs, tf::resource_type(None).with_shape(&[1]))?;
    ir.replace_op(op, &[table]);
    Ok(())
}

fn lower_table_access(ir: &mut Rewriter, op: Op) -> Match {
    let operands = ir.operands(op).to_vec();
    ir.producer(operands[0], &tfl::HASHTABLE).ok().or_miss("its table has no LiteRT builtin")?;
    if !ir.is(op, &tf::LOOKUP_TABLE_SIZE_V2) {
        let builtin =
            if ir.is(op, &tf::LOOKUP_TABLE_FIND_V2) { &tfl::HASHTABLE_FIND } else { &tfl::HASHTABLE_IMPORT };
        return ir.replace_with(op, builtin, &operands, Attrs::new());
    }
    let (size, scalar) = (
        ir.build_as(&tfl::HASHTABLE_SIZE, &operands, Attrs::new(), Type::tensor(DType::I64, &[1]))?,
        ir.make_i32s(&[])?,
    );
    ir.replace_with(op, &tfl::RESHAPE, &[size, scalar], Attrs::new())
}

fn replace_tables_of_numbers(module: &mut Module) -> Result<()> {
    for handles in tables(module)? {
        // A table that does not fit this is left whole, and reported with all else that LiteRT lacks.
        let _ = replace_table(module, &users(module, &handles));
    }
    Ok(())
}

/// Each lookup finds a row, by a table from strings or by a search among integers, and gathers the value.
fn replace_table(module: &mut Module, users: &[Op]) -> Match {
    let reads =
        |op: &Op| module.is(*op, &tf::LOOKUP_TABLE_FIND_V2) || module.is(*op, &tf::LOOKUP_TABLE_SIZE_V2);
    let (readers, others): (Vec<Op>, Vec<Op>) = users.iter().copied().partition(reads);
    let import = *others
        .first()
        .filter(|&&op| {
            others.len() == 1
                && [&tf::LOOKUP_TABLE_IMPORT_V2, &tf::INITIALIZE_TABLE_V2].contains(&module.def(op))
        })
        .or_skip()?;
    let [keys, values] =
        [1, 2].map(|index| module.constant(module.operand(import, index)).cloned().or_skip());
    let (keys, values) = (keys?, values?);
    let by_strings = keys.dtype() == DType::Str;
    expect(
        values.dtype() != DType::Str
            && !(by_strings && values.dtype() == DType::I64)
            && values.shape() == [keys.len()]
            && !keys.is_empty(),
    )?;
    let handles: Vec<Op> =
        users.iter().filter_map(|&user| module.defining_op(module.operand(user, 0))).collect();
    for &reader in &readers {
        let e = Emitter::new(module, reader);
        let Ok([table, sought, default]) = e.with_ir(|ir| ir.inputs(reader)) else {
            let size = e.integer(DType::I64, keys.len() as i64).value;
            module.replace_op(reader, &[size]);
            continue;
        };
        let rows = if by_strings {
            rows_of_strings(&e, table, sought)?
        } else {
            rows_of_integers(e.term(sought)?, &keys)?
        };
        let found = e
            .constant(Ok::<_, litesmith_ir::Error>(values.clone()))
            .gather(0, rows.max(0), 0)?
            .when(rows.ge(0), e.term(default)?)
            .value;
        e.check()?;
        Rewriter::before(module, reader).replace(reader, found)?;
    }
    if by_strings {
        let rows =
            Rewriter::before(module, import).make_constant(Tensor::vector((0..keys.len() as i64).collect()));
        module.set_operand(import, 2, rows);
        handles.into_iter().for_each(|handle| module.set_attr(handle, "value_dtype", Type::from(DType::I64)));
    } else {
        module.erase(import);
    }
    Ok(())
}

/// -1 for a key that is not there.
fn rows_of_strings<'e>(e: &'e Emitter<'e>, table: Value, sought: Value) -> Match<Term<'e>> {
    let missing = e.integer(DType::I64, -1).value;
    let rows = |ir: &mut Rewriter| {
        ir.build_as(
            &tf::LOOKUP_TABLE_FIND_V2,
            &[table, sought, missing],
            Attrs::new(),
            ir.ty(sought).with_element(DType::I64),
        )
    };
    e.term(e.with_ir(rows)?)
}

/// A binary search, with one step for each bit of the row.
fn rows_of_integers<'e>(sought: Term<'e>, keys: &Tensor) -> Match<Term<'e>> {
    let (e, numbers) = (sought.e, keys.to_i64s()?);
    let mut order: Vec<usize> = (0..numbers.len()).collect();
    order.sort_by_key(|&row| numbers[row]);
    let (sorted, last) = (e.constant(data::take(keys, 0, &order)), numbers.len() as i64 - 1);
    let mut position = e.integer(DType::I32, 0).broadcast(&sought.dims()?)?;
    for step in (0..31).rev().map(|bit| 1 << bit).filter(|&step| step <= last) {
        let next = (position + step).min(last);
        position = next.when(sorted.gather(0, next, 0)?.le(sought), position);
    }
    Ok(e.list(&order).gather(0, position, 0)?.when(sorted.gather(0, position, 0)?.eq(sought), -1))
}
