//! Making a model's calls one after another, and those of the models inside it.

use std::cell::{Cell, RefCell};

use litesmith_ir::rewrite::{Match, Miss, Naming, OrMiss, require};
use litesmith_ir::{Attrs, Error, Location, Result, Value, error};
use litesmith_lower::toolkit::term::Emitter;
use litesmith_tfl::ops as tfl;
use rustc_hash::{FxHashMap, FxHashSet};

use super::blockers::{EXPORT, describe};
use super::ends::Ends;
use crate::call::{Argument, Arguments, Call, Caller, KerasTensor, Outputs};
use crate::item::Item;
use crate::layers;
use crate::model::{Graph, LayerId, Model, Source};

/// A few nested models that each call the next one twice would otherwise take for ever.
const MAX_CALLS: usize = 100_000;

/// The results of each node so far.
type Results<'e> = FxHashMap<usize, Vec<KerasTensor<'e>>>;

struct Walk<'m, 'e> {
    e: &'e Emitter<'e>,
    model: &'m Model,
    /// The layers at which the module is going to be cut.
    cut_points: Vec<String>,
    calls: Cell<usize>,
    /// The first layer that failed. Those around it fail only for its sake.
    fault: RefCell<Option<Error>>,
}

/// The model's outputs, with names that differ.
pub(super) fn emit<'e>(
    e: &'e Emitter<'e>,
    model: &Model,
    graph: &Graph,
    ends: &Ends,
    arguments: &[Value],
    cut_points: Vec<String>,
) -> Result<Vec<(String, Value)>> {
    let walk = Walk { e, model, cut_points, calls: Cell::new(0), fault: RefCell::new(None) };
    let calls = ends.calls(graph)?;
    let outputs = || -> Match<_> {
        let mut results = Results::default();
        for (input, &argument) in ends.inputs.iter().zip(arguments) {
            results.insert(input.node, vec![e.term(argument)?.into()]);
        }
        walk.run(graph, &calls, None, &mut results)?;
        let (mut outputs, mut taken) = (Vec::new(), FxHashSet::default());
        for (name, source) in &ends.outputs {
            for tensor in resolve(&results, source)?.tensors() {
                let mut names =
                    std::iter::once(name.clone()).chain((1..).map(|number| format!("{name}_{number}")));
                outputs.push((names.find(|name| taken.insert(name.clone())).or_skip()?, tensor.term.value));
            }
        }
        Ok(outputs)
    };
    outputs().map_err(|miss| walk.fault.take().unwrap_or_else(|| error!("{}", reason(miss))))
}

fn reason(miss: Miss) -> String {
    miss.0.map_or_else(|| "its inputs do not suit it".into(), Into::into)
}

fn resolve<'e>(results: &Results<'e>, source: &Source) -> Match<Argument<'e>> {
    let all = results.get(&source.node).or_miss("a tensor that it needs is missing")?;
    match source.result {
        None => Ok(Item::of_tensors(all.clone())),
        Some(index) => {
            all.get(index).cloned().map(Item::Tensor).or_miss("a layer gives fewer results than are used")
        }
    }
}

impl<'e> Walk<'_, 'e> {
    fn run(
        &self,
        graph: &Graph,
        calls: &[usize],
        outer: Option<&Call<'_, 'e>>,
        results: &mut Results<'e>,
    ) -> Match {
        for &index in calls {
            let node = &graph.nodes[index];
            let fill = |item: &Item<Source>| item.try_map(&mut |source| resolve(results, source));
            let keywords = node.keywords.iter().map(|(name, item)| Ok((name.clone(), fill(item)?)));
            let arguments = Arguments {
                positional: node.positional.iter().map(fill).collect::<Match<_>>()?,
                keywords: keywords.collect::<Match<_>>()?,
            };
            results.insert(index, self.call(outer, node.layer, arguments)?);
        }
        Ok(())
    }

    fn call(&self, outer: Option<&Call<'_, 'e>>, id: LayerId, arguments: Arguments<'e>) -> Outputs<'e> {
        let mut call = Call::new(self.e, self, &self.model[id], arguments);
        if let Some(outer) = outer {
            call.path = format!("{}/{}", outer.path, call.path);
            call.is_training = outer.is_training;
        }
        self.name_ops(&call.path);
        let outputs = self.outputs_of(&mut call).map_err(|miss| {
            let error = error!("{}: {}", describe(&call.path, call.layer), reason(miss));
            self.fault.borrow_mut().get_or_insert(error.help(EXPORT));
            Miss::OTHER_PATTERN
        })?;
        let outputs =
            outputs.into_iter().enumerate().map(|(index, output)| self.marked(&call.path, index, output));
        let outputs = outputs.collect();
        outer.inspect(|outer| self.name_ops(&outer.path));
        outputs
    }

    fn outputs_of(&self, call: &mut Call<'_, 'e>) -> Outputs<'e> {
        self.calls.set(self.calls.get() + 1);
        require(self.calls.get() <= MAX_CALLS, "the model makes more than 100,000 calls of layers")?;
        call.is_training = call.get("training").flag_or(call.is_training)?;
        let outputs = match &call.layer.graph {
            Some(graph) => self.nested(call, graph)?,
            None => layers::emit(call)?,
        };
        call.layer.weights.as_ref().map_err(Clone::clone)?;
        call.finish()?;
        Ok(outputs)
    }

    fn nested(&self, call: &Call<'_, 'e>, graph: &Graph) -> Outputs<'e> {
        let (given, inputs) =
            (call.inputs(), Vec::from_iter(graph.inputs.tensors().iter().map(|input| input.node)));
        let is_matched_by_order = match (call.first().item, &graph.inputs) {
            (Item::Dict(given), Item::Dict(own)) => given.keys().eq(own.keys()),
            (Item::Dict(given), _) => {
                given.keys().eq(inputs.iter().map(|&node| &self.model[graph.nodes[node].layer].name))
            }
            _ => true,
        };
        require(
            given.len() == inputs.len() && is_matched_by_order,
            "it is not called with the inputs that it has",
        )?;
        for (input, mask) in given.iter().zip(call.masks()).filter(|(_, mask)| mask.is_some()) {
            input.mask.set(mask);
        }
        let mut results = Results::default();
        for (&node, input) in inputs.iter().zip(given) {
            results.insert(node, self.call(Some(call), graph.nodes[node].layer, Arguments::of(input))?);
        }
        let outputs = graph.outputs.tensors();
        let mut calls = graph.schedule(&inputs, &Vec::from_iter(outputs.iter().map(|output| output.node)))?;
        calls.retain(|node| !inputs.contains(node));
        self.run(graph, &calls, Some(call), &mut results)?;
        let outputs = graph.outputs.try_map(&mut |source| resolve(&results, source))?;
        Ok(outputs.tensors().into_iter().cloned().collect())
    }

    fn name_ops(&self, name: &str) {
        self.e.with_ir(|ir| ir.naming = Naming::At(Location::name(name)));
    }

    /// A cut is made at the last op of a layer's name. A layer may have none, or end with its mask, so it gets one.
    fn marked(&self, path: &str, index: usize, output: KerasTensor<'e>) -> Match<KerasTensor<'e>> {
        let name = if index == 0 { path.to_owned() } else { format!("{path}:{index}") };
        if !self.cut_points.iter().any(|point| point.strip_suffix(":0").unwrap_or(point) == name) {
            return Ok(output);
        }
        self.name_ops(&name);
        let term = self.e.build_as(&tfl::CAST, &[output.term], Attrs::new(), output.term.ty())?;
        Ok(KerasTensor { term, ..output })
    }
}

impl<'e> Caller<'e> for Walk<'_, 'e> {
    fn model(&self) -> &Model {
        self.model
    }

    fn call_inside(&self, outer: &Call<'_, 'e>, layer: LayerId, arguments: Arguments<'e>) -> Outputs<'e> {
        self.call(Some(outer), layer, arguments)
    }
}
