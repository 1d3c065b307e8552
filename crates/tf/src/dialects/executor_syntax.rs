//! The custom forms of the `tf_executor` dialect.

use litesmith_ir::text::{OpState, Parser, Printer, require_for_custom_form};
use litesmith_ir::{Attr, Attrs, OpDef, OpRef, Place, Result, Type, ensure};
use litesmith_tensor::DType;

use super::executor::{
    ENTER, EXIT, FETCH, MERGE, NEXT_ITERATION_SINK, NEXT_ITERATION_SOURCE, SWITCH, SWITCH_N, YIELD,
    control_type, is_control, token_type,
};

pub(super) const MAX_BRANCHES: i64 = 1 << 16;
pub(super) const USUAL_PARALLEL_ITERATIONS: i64 = 10;

pub(super) fn parse_graph(p: &mut Parser, op: &mut OpState) -> Result<()> {
    op.result_types = p.terminated_region(op, &[], &FETCH)?;
    op.result_types.retain(|&ty| !is_control(ty));
    p.attr_dict(&mut op.attrs)
}

pub(super) fn print_graph(p: &mut Printer, op: OpRef) -> Result<()> {
    require_returned_types(op)?;
    p.text(" ").region_body(op, 0).attr_dict(op, &[]);
    Ok(())
}

pub(super) fn parse_island(p: &mut Parser, op: &mut OpState) -> Result<()> {
    if p.peek("(") {
        op.operands = p.list("(", ")", Parser::operand)?;
        op.operand_types = vec![control_type(); op.operands.len()];
    }
    if p.eat("wraps") {
        let region = p.module.new_region();
        let body = p.module.add_block(region, &[]);
        let wrapped = p.unnamed_op(body)?;
        let results = p.module.results(wrapped).to_vec();
        op.location = p.module.location(wrapped).clone();
        let end = p.module.create(&YIELD, &results, &[], Attrs::new(), op.location.clone());
        p.module.insert(end, Place::End(body));
        op.regions.push(region);
        op.result_types = p.module.types(&results);
    } else {
        op.result_types = p.terminated_region(op, &[], &YIELD)?;
    }
    op.result_types.push(control_type());
    p.attr_dict(&mut op.attrs)
}

pub(super) fn print_island(p: &mut Printer, op: OpRef) -> Result<()> {
    let module = op.module;
    require_returned_types(op)?;
    if !op.operands().is_empty() {
        p.text("(").values(op.operands()).text(")");
    }
    let ops: Vec<_> =
        module.entry(op.id, 0).into_iter().flat_map(|body| module.ops_in(body).take(3)).collect();
    match ops[..] {
        [wrapped, end]
            if module.results(wrapped) == module.operands(end)
                && module.location(end) == module.location(op.id)
                && module.attrs(op.id).is_empty()
                && module.attrs(end).is_empty() =>
        {
            p.text(" wraps ").generic_op(module.op(wrapped))
        }
        _ => p.text(" ").region_body(op, 0).attr_dict(op, &[]),
    };
    Ok(())
}

/// The custom form takes the result types from the region.
fn require_returned_types(op: OpRef) -> Result<()> {
    let data = |values| op.module.types(values).into_iter().filter(|&ty| !is_control(ty));
    let returned = op.module.entry(op.id, 0).map_or(&[][..], |body| op.module.yielded(body));
    require_for_custom_form(data(returned).eq(data(op.results())))
}

pub(super) fn parse_control_trigger(p: &mut Parser, op: &mut OpState) -> Result<()> {
    p.format("$operands$attrs", op)?;
    (op.operand_types, op.result_types) = (vec![control_type(); op.operands.len()], vec![control_type()]);
    Ok(())
}

pub(super) fn print_control_trigger(p: &mut Printer, op: OpRef) -> Result<()> {
    p.format("(? $operands?)$attrs", op)
}

/// The operand and result types of a node whose text gives one type, that of its data.
fn implied_types(def: &OpDef, attrs: &Attrs, data: Type, operands: usize) -> (Vec<Type>, Vec<Type>) {
    let (control, scalar) = (control_type(), |dtype| Type::tensor(dtype, &[]));
    let branches = attrs.get("num_outs").and_then(Attr::as_int).unwrap_or(0).clamp(0, MAX_BRANCHES) as usize;
    let (mut inputs, results) = match def {
        _ if *def == SWITCH => (vec![data, scalar(DType::Bool)], vec![data, data, control]),
        _ if *def == SWITCH_N => {
            (vec![data, scalar(DType::I32)], [vec![data; branches], vec![control]].concat())
        }
        _ if *def == MERGE => (vec![data, data], vec![data, scalar(DType::I32), control]),
        _ if *def == NEXT_ITERATION_SOURCE => (Vec::new(), vec![data, token_type(), control]),
        _ if *def == NEXT_ITERATION_SINK => (vec![token_type(), data], Vec::new()),
        _ => (vec![data], vec![data, control]),
    };
    inputs.resize(operands.max(inputs.len()), control);
    (inputs, results)
}

/// Whether the text may give the whole signature in place of one type.
fn takes_signature(def: &OpDef) -> bool {
    ![&SWITCH_N, &EXIT, &NEXT_ITERATION_SOURCE, &NEXT_ITERATION_SINK].contains(&def)
}

fn operand_template(def: &OpDef) -> &'static str {
    match def {
        _ if *def == SWITCH_N => " $operand, $operand of @num_outs(? ($operands)?)",
        _ if *def == NEXT_ITERATION_SINK => "[$operand] $operands",
        _ if *def == ENTER => " $operands frame @frame_name",
        _ => "(? $operands?)",
    }
}

pub(super) fn parse_node(p: &mut Parser, op: &mut OpState) -> Result<()> {
    p.format(operand_template(op.def), op)?;
    if *op.def == ENTER {
        let iterations = if p.eat("parallel_iterations") { p.int()? } else { USUAL_PARALLEL_ITERATIONS };
        op.attrs.set("parallel_iterations", iterations);
        op.attrs.set("is_constant", p.eat("constant"));
    }
    p.expect(":")?;
    (op.operand_types, op.result_types) = match p.peek("(") {
        true => p.signature()?,
        false => implied_types(op.def, &op.attrs, p.ty()?, op.operands.len()),
    };
    ensure!(
        op.operand_types.len() <= op.operands.len(),
        "`{}` needs {} operands",
        op.def.name,
        op.operand_types.len()
    );
    op.operand_types.resize(op.operands.len(), control_type());
    p.attr_dict(&mut op.attrs)
}

pub(super) fn print_node(p: &mut Printer, op: OpRef) -> Result<()> {
    let (module, def) = (op.module, op.def());
    p.format(operand_template(def), op)?;
    if *def == ENTER {
        if op.int("parallel_iterations")? != USUAL_PARALLEL_ITERATIONS {
            p.text(" parallel_iterations ").text(op.int("parallel_iterations")?);
        }
        p.text(if op.bool("is_constant")? { " constant" } else { "" });
    }
    let types = (module.types(op.operands()), module.types(op.results()));
    let data = if *def == NEXT_ITERATION_SINK { types.0[1] } else { types.1[0] };
    if implied_types(def, module.attrs(op.id), data, types.0.len()) == types {
        p.text(" : ").ty(data);
    } else {
        require_for_custom_form(takes_signature(def))?;
        p.text(" : ").signature(op);
    }
    p.attr_dict(op, &def.attrs.iter().map(|spec| spec.name).collect::<Vec<_>>());
    Ok(())
}
