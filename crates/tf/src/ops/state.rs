//! Variables, tables and random numbers.

use litesmith_ir::eval::control as plan;
use litesmith_ir::{Analysis, Dim, Op};
use litesmith_ops::control::{self, Distribution, Planned};

use super::prelude::*;

const SHARED: [AttrSpec; 2] = [text("container", ""), text("shared_name", "")];
pub(super) const SEEDS: &[AttrSpec] = &[int("seed", 0), int("seed2", 0)];

rows! {
    VAR_HANDLE_OP = tf!(VarHandleOp() -> resource: resource).attrs(&SHARED)
        .control(|op, _| control::handle(format!("the variable `{}`", resource_name(op)?)));
    READ_VARIABLE_OP = tf!(ReadVariableOp(resource) -> value: dtype).effect(Effect::Reads)
        .flow(|analysis, op, _| {
            let op = analysis.module.op(op);
            Ok(vec![Fact::of_type(super::held_type(op.operand_type(0)).map_or_else(|| op.result_type(0), Ok)?)])
        })
        .control(|_, _| control::read_variable());
    ASSIGN_VARIABLE_OP = tf!(AssignVariableOp(resource, value)).attrs(&[unread("validate_shape")]).effect(Effect::Writes)
        .flow(check_assigned_shape)
        .control(|_, _| control::assign_variable());
    ASSIGN_ADD_VARIABLE_OP = tf!(AssignAddVariableOp(resource, value)).effect(Effect::Writes).control(|_, _| update(BinaryFn::Add));
    ASSIGN_SUB_VARIABLE_OP = tf!(AssignSubVariableOp(resource, value)).effect(Effect::Writes).control(|_, _| update(BinaryFn::Sub));
    RESOURCE_GATHER = tf!(ResourceGather(resource, indices) -> output: dtype).attrs(&[int("batch_dims", 0), unread("validate_indices")])
        .effect(Effect::Reads)
        .control(|op, _| {
            let batch_dims = op.int("batch_dims")?;
            on_contents(Gather { axis: Some(batch_dims), batch_dims })
        });
    RESOURCE_GATHER_ND = tf!(ResourceGatherNd(resource, indices) -> output: dtype).effect(Effect::Reads).control(|_, _| on_contents(GatherNd));
    VARIABLE_SHAPE = tf!(VariableShape(input) -> output: out_type | int32).effect(Effect::Reads)
        .control(|op, _| on_contents(ShapeOf(index_dtype(op, 0))));
    RESOURCE_SCATTER_ND_UPDATE = tf!(ResourceScatterNdUpdate(resource, indices, updates)).effect(Effect::Writes)
        .control(|_, _| update(TensorScatter::Update));
    RESOURCE_SCATTER_ND_ADD = tf!(ResourceScatterNdAdd(resource, indices, updates)).effect(Effect::Writes)
        .control(|_, _| update(TensorScatter::Add));

    /// TensorFlow 1's variables, whose result is a reference. Reading a model turns them into the ones above.
    VARIABLE_V2 = tf!(VariableV2() -> ref: dtype).attrs(&[SHARED[0], SHARED[1], unread("shape")]).effect(Effect::Reads);
    ASSIGN = tf!(Assign(variable, value) -> output_ref: T).effect(Effect::Writes);
    ASSIGN_ADD = tf!(AssignAdd(variable, value) -> output_ref: T).effect(Effect::Writes);
    ASSIGN_SUB = tf!(AssignSub(variable, value) -> output_ref: T).effect(Effect::Writes);

    HASH_TABLE_V2 = tf!(HashTableV2() -> table_handle: resource)
        .attrs(&[SHARED[0], SHARED[1], unread("use_node_name_sharing"), attr("key_dtype", AttrKind::Type), attr("value_dtype", AttrKind::Type)])
        .effect(Effect::Reads)
        .control(|op, _| control::handle(format!("the table `{}`", resource_name(op)?)));
    LOOKUP_TABLE_IMPORT_V2 = tf!(LookupTableImportV2(table_handle, keys, values)).effect(Effect::Writes).control(|_, _| control::import_table());
    INITIALIZE_TABLE_V2 = tf!(InitializeTableV2(table_handle, keys, values)).effect(Effect::Writes).control(|_, _| control::import_table());
    INITIALIZE_TABLE_FROM_TEXT_FILE_V2 = tf!(InitializeTableFromTextFileV2(table_handle, filename))
        .attrs(&[attr("key_index", AttrKind::I64), attr("value_index", AttrKind::I64), int("vocab_size", -1), text("delimiter", "\t"), int("offset", 0)])
        .effect(Effect::Writes)
        .control(|op, _| {
            let (vocabulary, import) = (super::Vocabulary::of(op)?, control::import_table()?);
            plan(move |inputs, run| import.run([&inputs[..1], &vocabulary.read(&inputs[1])?].concat(), run))
        });
    LOOKUP_TABLE_FIND_V2 = tf!(LookupTableFindV2(table_handle, keys, default_value) -> values: Tout).effect(Effect::Reads)
        .flow(|_, _, inputs| Ok(vec![inputs[1].like(inputs[2].dtype)]))
        .control(|_, _| control::find_in_table());
    LOOKUP_TABLE_SIZE_V2 = tf!(LookupTableSizeV2(table_handle) -> size: int64).effect(Effect::Reads)
        .flow(|_, _, _| Ok(vec![Fact::new(DType::I64, [])]))
        .control(|_, _| control::table_size(&[]));

    RANDOM_UNIFORM = tf!(RandomUniform(shape) -> output: dtype).attrs(SEEDS).effect(Effect::Reads).flow(random_facts)
        .control(|op, _| control::random(Distribution::Uniform, result_dtype(op, 0)?)).twin("tfl.random_uniform");
    RANDOM_STANDARD_NORMAL = tf!(RandomStandardNormal(shape) -> output: dtype).attrs(SEEDS).effect(Effect::Reads).flow(random_facts)
        .control(|op, _| control::random(Distribution::Normal, result_dtype(op, 0)?)).twin("tfl.random_standard_normal");
    MULTINOMIAL = tf!(Multinomial(logits, num_samples) -> output: output_dtype | int64).attrs(SEEDS).effect(Effect::Reads)
        .flow(|analysis, op, inputs| {
            let count = inputs[1].int().map_or(Dim::Unknown, Dim::from_size);
            Ok(vec![Fact::new(result_dtype(analysis.module.op(op), 0)?, [inputs[0].dim(0), count])])
        })
        .control(|op, _| control::random(Distribution::Categorical, result_dtype(op, 0)?)).twin("tfl.multinomial");
}

/// What two handles share exactly when they stand for one variable or table. Without a name, that is their node.
pub fn resource_name(op: OpRef) -> Result<String> {
    let own = || op.module.location(op.id).layer().unwrap_or_else(|| format!("unnamed {}", op.id.index()));
    let name = op.str("shared_name").ok().filter(|name| !name.is_empty()).map_or_else(own, str::to_owned);
    Ok(match op.str("container").unwrap_or_default() {
        "" => name,
        container => format!("{container}/{name}"),
    })
}

/// Reads of the variable rely on its declared shape.
fn check_assigned_shape(analysis: &mut Analysis, op: Op, inputs: &[Fact]) -> Result<Vec<Fact>> {
    if let Some(declared) = super::held_type(analysis.module.op(op).operand_type(0)).map(Fact::of_type) {
        ensure!(
            declared.clone().unify(&inputs[1]).is_some(),
            "the variable is {declared}, but is given {}",
            inputs[1]
        );
    }
    Ok(Vec::new())
}

fn random_facts(analysis: &mut Analysis, op: Op, inputs: &[Fact]) -> Result<Vec<Fact>> {
    Fill.infer(&[inputs[0].clone(), Fact::new(result_dtype(analysis.module.op(op), 0)?, [])])
}

/// Computes `meaning` with the variable's contents in place of its handle.
fn on_contents(meaning: impl Meaning + 'static) -> Planned {
    let read = control::read_variable()?;
    plan(move |mut inputs, run| {
        inputs[0] = read.run(inputs[..1].to_vec(), run)?.swap_remove(0);
        meaning.eval(&inputs)
    })
}

/// As [`on_contents`], and stores the result in the variable.
fn update(meaning: impl Meaning + 'static) -> Planned {
    let (compute, assign) = (on_contents(meaning)?, control::assign_variable()?);
    plan(move |inputs, run| {
        let changed = vec![inputs[0].clone(), compute.run(inputs, run)?.swap_remove(0)];
        assign.run(changed, run)
    })
}
