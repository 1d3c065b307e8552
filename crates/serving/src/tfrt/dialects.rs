//! The ops of TFRT that lowering gives: the `tfrt`, `tfrt_fallback_async` and `corert` dialects.

use litesmith_ir::def::{AttrKind, AttrSpec, Effect, Port, attr, port, traits, types};
use litesmith_ir::dialects::func::RETURN_FORMAT;
use litesmith_ir::text::{OpState, Parser, Printer, require_for_custom_form};
use litesmith_ir::{Dialect, OpDef, OpRef, Result, Type, ensure, rows};

pub static TFRT: Dialect = Dialect { is_open: true, ..Dialect::new("tfrt", &[basic::ROWS]) };
pub static FALLBACK: Dialect =
    Dialect { is_open: true, ..Dialect::new("tfrt_fallback_async", &[fallback::ROWS]) };
pub static CORERT: Dialect = Dialect { is_open: true, ..Dialect::new("corert", &[corert::ROWS]) };

/// More results than this come from a damaged file.
const MAX_RESULTS: i64 = 1 << 16;

/// An edge that only orders effects.
pub fn chain_type() -> Type {
    Type::dialect("tfrt.chain", Vec::new())
}

/// A tensor as TensorFlow's own kernels take it.
pub fn tensor_type() -> Type {
    Type::dialect("tfrt_fallback.tf_tensor", Vec::new())
}

/// A tensor on one of the core runtime's devices.
pub fn handle_type() -> Type {
    Type::dialect("corert.tensorhandle", Vec::new())
}

pub fn handler_type() -> Type {
    Type::dialect("corert.ophandler", Vec::new())
}

pub fn flag_type() -> Type {
    Type::int(1)
}

pub fn index_type() -> Type {
    Type::int(32)
}

/// A custom form whose text does not list every type.
struct Form {
    template: &'static str,
    tail: Tail,
}

enum Tail {
    /// Nothing: the results have these types.
    Results(&'static [fn() -> Type]),
    /// ` : 2`, for that many results of the last type, after those of the others.
    Count(&'static [fn() -> Type], fn() -> Type),
    /// A signature that leaves out the first operand, which selects.
    Branches,
}

fn form_of(def: &OpDef) -> &'static Form {
    def.extra().expect("a row that uses these functions has a form")
}

fn made(types: &[fn() -> Type]) -> Vec<Type> {
    types.iter().map(|make| make()).collect()
}

fn parse(p: &mut Parser, op: &mut OpState) -> Result<()> {
    let form = form_of(op.def);
    p.format(form.template, op)?;
    op.result_types = match form.tail {
        Tail::Results(types) => made(types),
        Tail::Count(first, each) => {
            let count = if p.eat(":") { p.int()? } else { 0 };
            ensure!((0..=MAX_RESULTS).contains(&count), "{count} is not a number of results");
            [made(first), vec![each(); count as usize]].concat()
        }
        Tail::Branches => p.expect(":").and_then(|()| p.signature())?.1,
    };
    Ok(())
}

fn print(p: &mut Printer, op: OpRef) -> Result<()> {
    let (form, results) = (form_of(op.def()), op.module.types(op.results()));
    p.format(form.template, op)?;
    match form.tail {
        Tail::Results(types) => require_for_custom_form(results == made(types)),
        Tail::Count(first, each) => {
            let count = results.len().saturating_sub(first.len());
            if count > 0 {
                p.text(" : ").text(count);
            }
            require_for_custom_form(results == [made(first), vec![each(); count]].concat())
        }
        Tail::Branches => {
            p.text(" : (")
                .types(&op.module.types(&op.operands()[1..]))
                .text(") -> (")
                .types(&results)
                .text(")");
            Ok(())
        }
    }
}

/// A row with a custom form. Its operands and results are not checked.
const fn op(name: &'static str, form: &'static Form) -> OpDef {
    OpDef::new(name).takes_any().gives_any().with(form).syntax(parse, print)
}

const fn giving(template: &'static str, types: &'static [fn() -> Type]) -> Form {
    Form { template, tail: Tail::Results(types) }
}

const fn counting(template: &'static str, first: &'static [fn() -> Type], each: fn() -> Type) -> Form {
    Form { template, tail: Tail::Count(first, each) }
}

const CHAINED: &[Port] = &[port("out_op_chain", types::OTHER), port("results", types::ANY).variadic()];
const DEVICE: AttrSpec = attr("device", AttrKind::Str);
const NAME: AttrSpec = attr("op_name", AttrKind::Str);
const ATTRS: AttrSpec = attr("op_attrs", AttrKind::Dict).optional();
const FUNCTIONS: AttrSpec = attr("op_func_attrs", AttrKind::Dict).optional();

pub mod basic {
    use super::*;

    const fn branching(name: &'static str, form: &'static Form) -> OpDef {
        const SELECTED: &[Port] =
            &[port("selector", types::I1 | types::I32), port("operands", types::ANY).variadic()];
        op(name, form).takes(SELECTED).effect(Effect::Writes)
    }

    const fn branches(template: &'static str) -> Form {
        Form { template, tail: Tail::Branches }
    }

    rows! {
        NEW_CHAIN = op("tfrt.new.chain", &giving("$attrs", &[chain_type]));
        MERGE_CHAINS = op("tfrt.merge.chains", &giving(" $operands$attrs : $operand_types", &[chain_type]));
        RETURN = OpDef::new("tfrt.return").takes_any().traits(traits::TERMINATOR).format(RETURN_FORMAT);
        CALL = OpDef::new("tfrt.call")
            .takes_any()
            .gives_any()
            .attrs(&[attr("callee", AttrKind::Symbol)])
            .effect(Effect::Writes)
            .calls("callee")
            .format(" @callee($operands)$attrs : $signature");
        COND = branching("tfrt.cond", &branches(" $operand @a_true_fn @b_false_fn($operands)$attrs"))
            .attrs(&[attr("a_true_fn", AttrKind::Symbol), attr("b_false_fn", AttrKind::Symbol)]);
        CASE = branching("tfrt.case", &branches(" $operand @branches($operands)$attrs")).attrs(&[attr("branches", AttrKind::Array)]);
        /// Its function also returns whether to go on.
        WHILE = branching("tfrt.while", &branches(" $operand @body_fn($operands)$attrs(? parallel_iterations(@parallel_iterations)?)"))
            .attrs(&[attr("body_fn", AttrKind::Symbol), attr("parallel_iterations", AttrKind::I64).optional()]);
    }
}

pub mod fallback {
    use super::*;

    const KEY: AttrSpec = attr("op_key", AttrKind::I64);
    const KERNEL: &[AttrSpec] = &[KEY, attr("_tfrt_cost", AttrKind::I64), DEVICE, NAME, ATTRS, FUNCTIONS];

    rows! {
        /// Makes a kernel when the model loads. Its key is that of the op that runs it.
        CREATE = op(
            "tfrt_fallback_async.createop",
            &giving("($operand) key(@op_key) device(@device) @op_name()(? @op_attrs?)(? @op_func_attrs?) num_args(@num_args)", &[chain_type]),
        )
        .attrs(&[KEY, DEVICE, NAME, ATTRS, FUNCTIONS, attr("num_args", AttrKind::I64)])
        .effect(Effect::Writes);
        EXECUTE = op(
            "tfrt_fallback_async.executeop",
            &counting(" key(@op_key) cost(@_tfrt_cost) device(@device) @op_name($operands)(? @op_attrs?)(? @op_func_attrs?)", &[], tensor_type),
        )
        .attrs(KERNEL)
        .effect(Effect::Reads);
        EXECUTE_SEQ = op(
            "tfrt_fallback_async.executeop.seq",
            &counting(
                "($operand) key(@op_key) cost(@_tfrt_cost) device(@device) @op_name($operands)(? @op_attrs?)(? @op_func_attrs?)",
                &[chain_type],
                tensor_type,
            ),
        )
        .gives(CHAINED)
        .attrs(KERNEL)
        .effect(Effect::Writes);
        BATCH_FUNCTION = op("tfrt_fallback_async.batch_function", &counting(" device(@device) @f ($operands)(? @op_attrs?)", &[], tensor_type))
            .attrs(&[DEVICE, attr("f", AttrKind::Symbol), ATTRS])
            .effect(Effect::Writes);

        CONST_DENSE = op("tfrt_fallback_async.const_dense_tensor", &giving(" @value$attrs", &[tensor_type])).attrs(&[attr("value", AttrKind::Elements)]);
        CONST_STRINGS = op("tfrt_fallback_async.const_string_tensor", &giving("$attrs", &[tensor_type]));
        CONST_PROTO = op("tfrt_fallback_async.const_tensor_proto", &giving(" @tensor_proto$attrs", &[tensor_type]))
            .attrs(&[attr("tensor_proto", AttrKind::Str)]);
        PREDICATE = op("tfrt_fallback_async.predicate", &giving(" $operand$attrs", &[flag_type]));

        SET_RESOURCE = op("tfrt_fallback_async.set_resource", &giving(" $operands$attrs", &[chain_type])).effect(Effect::Writes);
        GET_RESOURCE = OpDef::new("tfrt_fallback_async.get_resource").takes_any().gives(CHAINED).effect(Effect::Reads)
            .format(" $operand$attrs : $signature");
        TO_HANDLE = OpDef::new("tfrt_fallback_async.fallback_tensor_to_corert_tensorhandle").takes_any().gives_any()
            .format(" $operands$attrs : $signature");
        FROM_HANDLE = OpDef::new("tfrt_fallback_async.corert_tensorhandle_to_fallback_tensor").takes_any().gives_any()
            .format(" $operands$attrs : $signature");
    }
}

pub mod corert {
    use super::*;

    rows! {
        GET_HANDLER = op("corert.get_op_handler", &giving(" $operand @op_handler_name$attrs", &[handler_type]))
            .attrs(&[attr("op_handler_name", AttrKind::Str)]);
        EXECUTE = op("corert.executeop", &counting("($operand) @op_name($operands)(? @op_attrs?)(? @op_func_attrs?)", &[], handle_type))
            .attrs(&[NAME, ATTRS, FUNCTIONS])
            .effect(Effect::Reads);
        EXECUTE_SEQ = op(
            "corert.executeop.seq",
            &counting("($operand, $operand) @op_name($operands)(? @op_attrs?)(? @op_func_attrs?)", &[chain_type], handle_type),
        )
        .gives(CHAINED)
        .attrs(&[NAME, ATTRS, FUNCTIONS])
        .effect(Effect::Writes);
        TO_INDEX = op("corert.tensorhandle_to_int32", &giving(" $operand$attrs", &[index_type]));
    }
}
