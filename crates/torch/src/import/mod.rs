//! From an exported program to a module with one function, in which nothing is written in place.

mod aliasing;
mod control;
mod graph;
mod names;
mod state;
mod tensors;

use litesmith_ir::{Attr, Attrs, Error, Location, Module, Op, Result, Type, Value, error};
use litesmith_lower::frontend::write_signature;
use litesmith_tensor::DType;

use self::graph::{Importer, Scope};
use self::state::Weight;
use crate::dialect::{INPUT_SIZES, SIZE_GUARDS, SIZE_RANGES, WRITTEN_INPUTS};
use crate::file::Weights;
use crate::file::schema::{Argument, Graph, InputSpec, OutputSpec, Program, SymInt};

/// What the caller of a program passes.
struct Input<'p> {
    name: &'p str,
    ty: Type,
    sizes: &'p [SymInt],
}

pub fn import(program: &Program, stored: &mut Weights) -> Result<Module> {
    let (graph, specs) = (&program.graph_module.graph, &program.graph_module.signature);
    let inputs = specs.input_specs.iter().filter_map(|spec| user_input(graph, spec).transpose());
    let inputs = inputs.collect::<Result<Vec<_>>>()?;
    let mut module = Module::new();
    let (function, body) =
        module.add_function("main", &inputs.iter().map(|input| input.ty).collect::<Vec<_>>());
    let arguments = module.arguments(body).to_vec();

    let (mut importer, mut scope) = (Importer::new(&mut module, body), Scope::new(graph));
    for (input, &argument) in inputs.iter().zip(&arguments) {
        importer.ir.set_value_location(argument, Location::name(input.name));
        scope.bind(input.name, importer.tensors.add(argument));
    }
    let weights = Weight::add_all(&specs.input_specs, stored, &mut importer, &mut scope)?;
    // A later op may give the name of an input to a view of it.
    let input_tensors = inputs.iter().map(|input| scope.get(input.name)).collect::<Result<Vec<_>>>()?;
    importer.nodes(&mut scope)?;

    let (mut outputs, mut writes) = (Vec::new(), Vec::new());
    for spec in &specs.output_specs {
        let (written, new) = match spec {
            OutputSpec::UserOutput { arg } => {
                outputs.push(importer.output(&scope, arg)?);
                continue;
            }
            OutputSpec::Token(_) => continue,
            OutputSpec::Training(_) => {
                return Err(
                    error!("the program computes gradients").help("export the model's forward pass alone")
                );
            }
            OutputSpec::WeightMutation { arg, path } => (Weight::find(&weights, path)?, arg),
            OutputSpec::UserInputMutation { arg, user_input_name } => (scope.get(user_input_name)?, arg),
        };
        writes.push((written, importer.read(scope.get(&new.name)?)));
    }
    writes.into_iter().for_each(|(tensor, value)| importer.write(tensor, value));
    state::make_variables(&weights, stored, &mut importer, body)?;
    let written =
        inputs.iter().zip(input_tensors).filter(|&(_, tensor)| importer.tensors.was_written(tensor));
    let written_inputs = Attr::array(written.map(|(input, _)| input.name));

    let output_names = names::output_names(&program.graph_module, outputs.len());
    let (output_names, results): (Vec<String>, Vec<Value>) =
        output_names.into_iter().zip(outputs).filter_map(|(name, value)| Some((name, value?))).unzip();
    if results.is_empty() {
        return Err(error!("the program returns no tensor").help("return its results from `forward`"));
    }
    module.finish_function(function, &results);
    graph::keep_calls_with_unused_results(&mut module);
    module.erase_dead_ops(function);
    module.set_attr(function, WRITTEN_INPUTS, written_inputs);
    record_sizes(&mut module, function, &inputs, program);
    write_signature(
        &mut module,
        function,
        inputs.iter().map(|input| input.name.to_owned()).collect(),
        output_names,
    );
    Ok(module)
}

fn user_input<'p>(graph: &'p Graph, spec: &'p InputSpec) -> Result<Option<Input<'p>>> {
    let arg = match spec {
        InputSpec::UserInput { arg } => arg,
        InputSpec::Weight { .. } | InputSpec::ConstantInput(_) => return Ok(None),
        InputSpec::Other(_) => return Err(takes_objects()),
    };
    match arg {
        Argument::Tensor(tensor) => {
            let meta = graph::meta(graph, &tensor.name)?;
            let ty = meta.ty().map_err(|error| error.context(format!("the input `{}`", tensor.name)))?;
            Ok(Some(Input { name: &tensor.name, ty, sizes: &meta.sizes }))
        }
        Argument::SymInt(number) => match &**number {
            Argument::Name(name) => Ok(Some(Input { name, ty: Type::tensor(DType::I64, &[]), sizes: &[] })),
            _ => Ok(None),
        },
        Argument::None(_)
        | Argument::Int(_)
        | Argument::Float(_)
        | Argument::Bool(_)
        | Argument::String(_) => Ok(None),
        _ => Err(takes_objects()),
    }
}

fn takes_objects() -> Error {
    error!("the program takes an object that is not a tensor, or has side effects such as printing")
        .help("export a module that takes only tensors, and only computes with them")
}

/// Keeps what the program demands of its inputs' sizes, for when those are set.
fn record_sizes(module: &mut Module, function: Op, inputs: &[Input], program: &Program) {
    let size = |size: &SymInt| match size {
        SymInt::Int(_) => Attr::Unit,
        SymInt::Expr(expression) => expression.expr_str.as_str().into(),
    };
    let (mut sizes, mut ranges) = (Attrs::new(), Attrs::new());
    for input in inputs {
        sizes.set(input.name.to_owned(), Attr::array(input.sizes.iter().map(size)));
    }
    for (symbol, range) in &program.range_constraints {
        ranges.set(
            symbol.clone(),
            Attr::array([range.min_val.unwrap_or(0), range.max_val.unwrap_or(i64::MAX)]),
        );
    }
    module.set_attr(function, INPUT_SIZES, sizes);
    module.set_attr(function, SIZE_RANGES, ranges);
    module.set_attr(function, SIZE_GUARDS, Attr::array(program.guards_code.iter().map(String::as_str)));
}
