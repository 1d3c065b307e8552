//! The nodes that hold graphs: branches, loops, and blocks under `no_grad` or `autocast`.

use litesmith_ir::rewrite::Naming;
use litesmith_ir::{Attrs, Op, Place, Result, Type, Value, attrs, ensure, error};
use litesmith_tensor::DType;
use litesmith_tfl::ops as tfl;

use super::graph::{Importer, Scope};
use super::tensors::TensorId;
use crate::dialect::{Operand, pure_op};
use crate::file::schema::{Argument, Graph, Node};

impl Importer<'_> {
    pub fn higher_order<'p>(&mut self, scope: &mut Scope<'p>, node: &'p Node, operator: &str) -> Result<()> {
        let arguments: Vec<&Argument> = node.inputs.iter().map(|given| &given.arg).collect();
        let slots = scope.slots(&node.outputs, DType::I32)?;
        let types: Vec<Type> = slots.iter().map(|slot| slot.ty).collect();
        let results = match (operator, &arguments[..]) {
            ("cond", [condition, Argument::Graph(then), Argument::Graph(otherwise), operands @ ..]) => {
                let condition = self.flatten(scope, condition)?;
                let operands = self.flatten_all(scope, operands.iter().copied())?;
                self.branch(&condition, [&then.graph, &otherwise.graph], &operands, &types)?
            }
            ("while_loop", [Argument::Graph(condition), Argument::Graph(body), carried, constants]) => {
                let (carried, constants) = (self.flatten(scope, carried)?, self.flatten(scope, constants)?);
                self.repeat([&condition.graph, &body.graph], &carried, &constants, &types)?
            }
            ("wrap_with_set_grad_enabled", [_, Argument::Graph(body), operands @ ..])
            | (
                "wrap_with_autocast",
                [_, _, Argument::Bool(false), _, Argument::Graph(body), operands @ ..],
            ) => {
                let operands = self.flatten_all(scope, operands.iter().copied())?;
                self.inline(&body.graph, &operands)?
            }
            ("wrap_with_autocast", _) => {
                return Err(
                    error!("it runs under `torch.autocast`").help("export the model without autocast")
                );
            }
            _ => {
                return Err(error!("litesmith does not know this operator")
                    .help("write the step with `torch.cond`, `torch.while_loop` or a Python loop"));
            }
        };
        scope.bind_all(&slots, &results)
    }

    /// Adds the ops of `graph` at the present place, and gives its results.
    fn inline(&mut self, graph: &Graph, arguments: &[TensorId]) -> Result<Vec<TensorId>> {
        let (mut scope, location) = (Scope::new(graph), self.ir.new_location());
        scope.bind_all(&scope.slots(&graph.inputs, DType::I32)?, arguments)?;
        self.nodes(&mut scope)?;
        self.ir.naming = Naming::At(location);
        self.flatten_all(&scope, &graph.outputs)
    }

    /// The present values of `tensors`. A region gets them as tensors of its own, which no write outside can reach.
    fn snapshot(&mut self, tensors: &[TensorId]) -> Vec<Value> {
        tensors.iter().map(|&tensor| self.read(tensor)).collect()
    }

    fn add_all(&mut self, values: &[Value]) -> Vec<TensorId> {
        values.iter().map(|&value| self.tensors.add(value)).collect()
    }

    fn add_results(&mut self, op: Op) -> Vec<TensorId> {
        self.ir.results(op).iter().map(|&value| self.tensors.add(value)).collect()
    }

    /// Gives `owner` a region that runs `graph` on its own arguments and on `outer`, and yields what `finish` makes of the results.
    fn region(
        &mut self,
        owner: Op,
        graph: &Graph,
        (arguments, outer): (&[Type], &[Value]),
        finish: impl FnOnce(&mut Self, &[TensorId]) -> Result<Vec<Value>>,
    ) -> Result<()> {
        let block = self.ir.add_body(owner, arguments);
        let outside = std::mem::replace(&mut self.ir.place, Place::End(block));
        let inputs = self.add_all(&[self.ir.arguments(block), outer].concat());
        let results = self.inline(graph, &inputs)?;
        ensure!(!inputs.iter().any(|&input| self.tensors.was_written(input)), "it writes to its operands");
        let results = finish(self, &results)?;
        self.ir.add_op(&tfl::YIELD, &results, &[], Attrs::new());
        self.ir.place = outside;
        Ok(())
    }

    fn truth(&mut self, condition: &[TensorId]) -> Result<Value> {
        let &[condition] = condition else { return Err(error!("its condition is not one value")) };
        let (operand, ty) = (self.read(condition), Type::tensor(DType::Bool, &[]));
        let op = self.ir.add_op(
            pure_op("aten.is_nonzero"),
            &[operand],
            &[ty],
            attrs!["self" => Operand::Tensor(0)],
        );
        Ok(self.ir.result(op))
    }

    /// The values of `tensors`, with the element types of `types`.
    fn values_like(&mut self, tensors: &[TensorId], types: &[Type]) -> Result<Vec<Value>> {
        ensure!(
            tensors.len() == types.len(),
            "it has {} values where {} are expected",
            tensors.len(),
            types.len()
        );
        let values = self.snapshot(tensors);
        let convert = |(value, ty): (Value, &Type)| {
            ensure!(self.ir.ty(value).shape_is_compatible_with(*ty), "a value changes its shape");
            Ok(ty.dtype().map_or(value, |dtype| self.convert(value, dtype)))
        };
        values.into_iter().zip(types).map(convert).collect()
    }

    fn branch(
        &mut self,
        condition: &[TensorId],
        graphs: [&Graph; 2],
        operands: &[TensorId],
        types: &[Type],
    ) -> Result<Vec<TensorId>> {
        let (condition, outer) = (self.truth(condition)?, self.snapshot(operands));
        let op = self.ir.add_op(&tfl::IF, &[condition], types, Attrs::new());
        for graph in graphs {
            self.region(op, graph, (&[], &outer), |this, results| this.values_like(results, types))?;
        }
        Ok(self.add_results(op))
    }

    fn repeat(
        &mut self,
        [condition, body]: [&Graph; 2],
        carried: &[TensorId],
        constants: &[TensorId],
        types: &[Type],
    ) -> Result<Vec<TensorId>> {
        let (initial, outer) = (self.values_like(carried, types)?, self.snapshot(constants));
        let op = self.ir.add_op(&tfl::WHILE, &initial, types, Attrs::new());
        self.region(op, condition, (types, &outer), |this, results| Ok(vec![this.truth(results)?]))?;
        self.region(op, body, (types, &outer), |this, results| this.values_like(results, types))?;
        Ok(self.add_results(op))
    }
}
