//! Variables, hash tables and random numbers.

use litesmith_ops::control::Distribution;

use super::prelude::*;

const STORABLE: Types = F32 | F64 | F16 | I1 | INT8 | UINT8 | INT16 | I32 | I64 | C64 | C128;
const HANDLE: Port = port("resource_id", RESOURCE);
const TABLE: Port = port("hash_table", RESOURCE);
const ENTRY: Types = I32 | I64 | F32 | STR;
const SEEDS: &[AttrSpec] = &[
    attr("seed", AttrKind::I64).or(Literal::Int(0)).field(0),
    attr("seed2", AttrKind::I64).or(Literal::Int(0)).field(1),
];

rows! {
    VAR_HANDLE = tfl("tfl.var_handle").gives(&[port("resource_handle", RESOURCE)])
        .attrs(&[
            attr("container", AttrKind::Str).or(Literal::Str("")).field(0),
            attr("shared_name", AttrKind::Str).or(Literal::Str("")).field(1),
        ])
        .control(|op, _| control::handle(format!("the variable `{}{}`", op.str("container")?, op.str("shared_name")?)))
        .with(&builtin(142, since(2, 6)).options(111)
            .records(16, 4)
            .micro("VarHandle", ANY, &[]));
    READ_VARIABLE = tfl("tfl.read_variable").takes(&[HANDLE]).gives(&[port("result", STORABLE)]).effect(Effect::Reads)
        .control(|_, _| control::read_variable())
        .with(&builtin(143, since(2, 6)).options(112)
            .micro("ReadVariable", ANY, &[]));
    ASSIGN_VARIABLE = tfl("tfl.assign_variable").takes(&[HANDLE, port("value", STORABLE)]).effect(Effect::Writes)
        .control(|_, _| control::assign_variable())
        .with(&builtin(144, since(2, 6)).options(113)
            .records(0, 4)
            .micro("AssignVariable", ANY, &[]));
    HASHTABLE = tfl("tfl.hashtable").gives(&[port("out", RESOURCE)])
        .attrs(&[int("table_id", 0), attr("key_dtype", AttrKind::Type).field(1), attr("value_dtype", AttrKind::Type).field(2)])
        .control(|op, _| control::handle(format!("table {}", op.int("table_id")?)))
        .with(&builtin(136, since(2, 5)).options(107));
    HASHTABLE_FIND = tfl("tfl.hashtable_find")
        .takes(&[TABLE, port("keys", ENTRY), port("default_value", ENTRY)])
        .gives(&[port("out", ENTRY)])
        .effect(Effect::Reads)
        .control(|_, _| control::find_in_table())
        .with(&builtin(137, since(2, 5)).options(108).demands(&[LikeResult(&[2])]));
    HASHTABLE_IMPORT = tfl("tfl.hashtable_import")
        .takes(&[TABLE, port("keys", ENTRY), port("values", ENTRY)])
        .effect(Effect::Writes)
        .control(|_, _| control::import_table())
        .with(&builtin(138, since(2, 5)).options(109));
    HASHTABLE_SIZE = tfl("tfl.hashtable_size").takes(&[TABLE]).gives(&[port("out", I64)]).effect(Effect::Reads)
        .control(|_, _| control::table_size(&[1]))
        .with(&builtin(139, since(2, 5)).options(110));
    /// Looks rows up by sorted keys, with no state.
    HASHTABLE_LOOKUP = tfl("tfl.hashtable_lookup")
        .takes(&[port("lookup", I32).rank(1), port("keys", I32).rank(1), port("values", ANY)])
        .gives(&[port("output", ANY), port("hits", UINT8)])
        .with(&builtin(10, since(1, 5)));
    RANDOM_UNIFORM = tfl("tfl.random_uniform").takes(&[port("shape", I32).rank(1)]).gives(&[port("out", F32)])
        .attrs(SEEDS)
        .effect(Effect::Reads)
        .control(|_, _| control::random(Distribution::Uniform, DType::F32))
        .with(&builtin(148, since(2, 8)).options(114));
    RANDOM_STANDARD_NORMAL = tfl("tfl.random_standard_normal").takes(&[port("shape", I32).rank(1)]).gives(&[port("out", F32)])
        .attrs(SEEDS)
        .effect(Effect::Reads)
        .control(|_, _| control::random(Distribution::Normal, DType::F32))
        .with(&builtin(146, since(2, 8)).options(114));
    MULTINOMIAL = tfl("tfl.multinomial").takes(&[port("logits", F32), port("num_samples", I32)]).gives(&[port("out", INDEX)])
        .attrs(SEEDS)
        .effect(Effect::Reads)
        .control(|op, _| control::random(Distribution::Categorical, result_dtype(op)?))
        .with(&builtin(149, since(2, 8)).options(114));
}
