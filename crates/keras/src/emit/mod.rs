//! Building a model's function.

mod blockers;
mod ends;
mod walk;

use litesmith_ir::{Module, Result, Type};
use litesmith_lower::frontend::{Part, write_signature};
use litesmith_lower::toolkit::term::Emitter;

use self::ends::Ends;
use crate::model::Model;

pub fn module(model: &Model, part: &mut Part) -> Result<Module> {
    let graph = blockers::root_graph(model)?;
    let ends = Ends::new(model, graph, part)?;
    blockers::check(model, graph, &ends.calls(graph)?)?;

    let mut module = Module::new();
    let types = ends.inputs.iter().map(|input| input.ty.clone()).collect::<Result<Vec<Type>>>()?;
    let (function, body) = module.add_function("main", &types);
    module.finish_function(function, &[]);
    let (end, arguments) =
        (module.terminator(body).expect("it was just finished"), module.arguments(body).to_vec());
    let cut_points = [&part.inputs[..], &part.outputs].concat();
    let outputs = walk::emit(&Emitter::new(&mut module, end), model, graph, &ends, &arguments, cut_points)?;
    module.set_operands(end, &Vec::from_iter(outputs.iter().map(|&(_, value)| value)));
    module.erase_dead_ops(function);
    module.sync_function_type(function);

    let inputs = ends.inputs.iter().map(|input| input.name.clone()).collect();
    write_signature(&mut module, function, inputs, outputs.into_iter().map(|(name, _)| name).collect());
    Ok(module)
}
