//! Weights as constants, and as variables where the program writes to them.

use litesmith_ir::rewrite::{Naming, Rewriter};
use litesmith_ir::{Attrs, Block, Error, Location, Place, Result, Value, attrs, ensure, error};
use litesmith_lower::toolkit::variable::handle;
use litesmith_tfl::ops as tfl;

use super::graph::{Importer, Scope, meta};
use super::tensors::TensorId;
use crate::file::Weights;
use crate::file::schema::InputSpec;

const INITIALIZER: &str = "initialize_buffers";

/// A parameter, a buffer or a constant tensor.
pub struct Weight<'p> {
    /// That of the attribute in the model, such as `layer1.0.conv1.weight`.
    path: &'p str,
    tensor: TensorId,
    /// The constant that holds it as it was saved.
    saved: Value,
}

impl<'p> Weight<'p> {
    pub fn add_all(
        specs: &'p [InputSpec],
        stored: &mut Weights,
        importer: &mut Importer,
        scope: &mut Scope<'p>,
    ) -> Result<Vec<Self>> {
        let mut weights = Vec::new();
        for spec in specs {
            let InputSpec::Weight { arg, path } = spec else { continue };
            let blame = |error: Error| error.context(format!("the weight `{}`", path.escape_debug()));
            let data = stored.get(path).map_err(blame)?;
            importer.ir.naming = Naming::At(Location::name(path));
            let saved = importer.ir.make_constant(data);
            let (found, declared) =
                (importer.ir.ty(saved), meta(scope.graph, &arg.name)?.ty().map_err(blame)?);
            if found != declared {
                return Err(blame(error!(
                    "it is {}, but the graph takes {}",
                    found.describe(),
                    declared.describe()
                )));
            }
            let tensor = importer.tensors.add(saved);
            scope.bind(&arg.name, tensor);
            weights.push(Self { path, tensor, saved });
        }
        Ok(weights)
    }

    pub fn find(all: &[Self], path: &str) -> Result<TensorId> {
        let found = all.iter().find(|weight| weight.path == path).map(|weight| weight.tensor);
        found.ok_or_else(|| error!("the program writes to `{}`, which it does not have", path.escape_debug()))
    }
}

/// Has each call start from the values that the last one left in the weights.
pub fn make_variables(
    weights: &[Weight],
    stored: &Weights,
    importer: &mut Importer,
    body: Block,
) -> Result<()> {
    let written: Vec<&Weight> =
        weights.iter().filter(|weight| importer.tensors.was_written(weight.tensor)).collect();
    if written.is_empty() {
        return Ok(());
    }
    let (initializer, setup) = importer.ir.add_function(INITIALIZER, &[]);
    importer.ir.set_private(initializer);
    for weight in written {
        let shares_elements = |other: &&Weight| {
            let is_read = importer.ir.is_used(other.saved);
            other.path != weight.path
                && is_read
                && stored.storage_of(other.path) == stored.storage_of(weight.path)
        };
        if let Some(other) = weights.iter().find(shares_elements) {
            return Err(error!(
                "the program writes to `{}`, which shares its storage with `{}`",
                weight.path, other.path
            )
            .help("give each its own with `clone()`"));
        }
        let (last, ty) = (importer.read(weight.tensor), importer.ir.ty(weight.saved));
        ensure!(importer.ir.ty(last) == ty, "the program changes the shape or the type of `{}`", weight.path);
        let constant = importer.ir.defining_op(weight.saved).expect("a weight is a constant");

        let mut ir = Rewriter::new(&mut importer.ir, Place::Before(constant), Location::name(weight.path));
        let variable = handle(&mut ir, weight.path);
        let read = ir.add_op(&tfl::READ_VARIABLE, &[variable], &[ty], Attrs::new());
        ir.place = Place::End(body);
        ir.add_op(&tfl::ASSIGN_VARIABLE, &[variable, last], &[], Attrs::new());
        let present = ir.result(read);
        ir.replace_uses(weight.saved, present);

        ir.place = Place::End(setup);
        let (variable, first) =
            (handle(&mut ir, weight.path), ir.clone_op(constant, Place::End(setup), &mut Default::default()));
        let first = ir.result(first);
        ir.add_op(&tfl::ASSIGN_VARIABLE, &[variable, first], &[], Attrs::new());
    }
    importer.ir.finish_function(initializer, &[]);
    let mut ir = Rewriter::new(&mut importer.ir, Place::Start(body), Location::UNKNOWN);
    ir.add_op(&tfl::CALL_ONCE, &[], &[], attrs!["session_init_function" => INITIALIZER]);
    Ok(())
}
