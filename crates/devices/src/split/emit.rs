//! Replacing stretches of a module by their programs.

use litesmith_ir::{Attrs, Block, Location, Module, Op, OpDef, Place, Result, Type, Value, attrs, error};
use litesmith_ops::movement::data;
use litesmith_tensor::{DType, Granularity, Quantization, Tensor};
use litesmith_tfl::PART_SUFFIX;
use litesmith_tfl::ops::{CONCATENATION, PAD, RESHAPE, SLICE, is_stored};
use litesmith_tfl::passes::support::{Rewriter, make_typed_constant};
use rustc_hash::FxHashMap;

use super::candidates::Split;
use super::graph::{Graph, Node, TensorId};
use super::price::slice_size;
use super::program::{Action, Amounts, Instruction, Program, Source};
use super::region::{Region, Shape};
use super::rules::Kind;

/// `graph` describes the block `body` of `module`, and `splits` are in its order.
pub(super) fn apply(module: &mut Module, body: Block, graph: &Graph, splits: &[&Split]) -> Result<()> {
    let mut emitter = Emitter {
        module,
        body,
        graph,
        values: graph.tensors.iter().map(|tensor| tensor.value).collect(),
        index_lists: FxHashMap::default(),
        constant_parts: FxHashMap::default(),
    };
    for split in splits {
        let program = Program::new(graph, &split.stretch, split.tiling).expect("it was priced");
        emitter.replace(graph.nodes[split.stretch.end - 1].op, &program)?;
    }
    for op in module.ops_in(body).collect::<Vec<_>>().into_iter().rev() {
        if module.is_dead(op) {
            module.erase(op);
        } else if is_stored(module.def(op)) {
            // Weights only repeat the names of their layers. Those bytes pay for some of the new ops.
            module.set_location(op, Location::name(""));
        }
    }
    Ok(())
}

struct Emitter<'a> {
    module: &'a mut Module,
    body: Block,
    graph: &'a Graph,
    /// What stands for each tensor by now.
    values: Vec<Value>,
    /// By their shape and their elements.
    index_lists: FxHashMap<(Vec<usize>, Vec<i64>), Value>,
    constant_parts: FxHashMap<(TensorId, Region), Value>,
}

/// An op that is yet to be given its result and its place.
struct Draft {
    def: &'static OpDef,
    operands: Vec<Value>,
    attrs: Attrs,
}

impl Emitter<'_> {
    /// Puts the program in front of `last`, the last op of its stretch.
    fn replace(&mut self, last: Op, program: &Program) -> Result<()> {
        let mut results: Vec<Option<Value>> = vec![None; program.instructions.len()];
        for &index in &program.order {
            let instruction = &program.instructions[index];
            let operands = instruction.operands.iter().map(|&source| self.value(source, &results));
            let operands = operands.collect::<Result<Vec<Value>>>()?;
            let Draft { def, operands, mut attrs } = self.draft(program, instruction, operands)?;

            let whole = &self.graph.tensors[instruction.tensor];
            let ty = self.module.ty(whole.value).with_shape(&instruction.shape[..whole.rank]);
            if attrs.get("qtype").is_some() {
                attrs.set("qtype", ty);
            }
            let completes = program.outputs.contains(&(instruction.tensor, index));
            let location = self.module.value_location(whole.value);
            let location = if completes { location.clone() } else { part_location(location) };
            let op = self.module.create(def, &operands, &[ty], attrs, location);
            self.module.insert(op, Place::Before(last));
            results[index] = Some(self.module.result(op));
        }
        for &(tensor, index) in &program.outputs {
            let whole = results[index].expect("every instruction has run");
            self.module.replace_uses(self.values[tensor], whole);
            self.values[tensor] = whole;
        }
        Ok(())
    }

    fn value(&mut self, source: Source, results: &[Option<Value>]) -> Result<Value> {
        match source {
            Source::Outside(tensor) => Ok(self.values[tensor]),
            Source::PartOfConstant(tensor, region) => self.constant_part(tensor, region),
            Source::Made(index) => Ok(results[index].expect("instructions come after their operands")),
        }
    }

    fn draft(
        &mut self,
        program: &Program,
        instruction: &Instruction,
        mut operands: Vec<Value>,
    ) -> Result<Draft> {
        let rank = self.graph.tensors[instruction.tensor].rank;
        Ok(match instruction.action {
            Action::Slice(start) => {
                let whole = instruction.operands[0].shape(self.graph, &program.instructions);
                operands.push(self.vector(&start[..rank])?);
                operands.push(self.vector(&slice_size(whole, instruction.shape)[..rank])?);
                Draft { def: &SLICE, operands, attrs: Attrs::new() }
            }
            Action::Pad(amounts) => {
                operands.push(self.paddings(amounts, rank)?);
                Draft { def: &PAD, operands, attrs: Attrs::new() }
            }
            Action::Join(axis) => {
                let attrs = attrs!["axis" => axis as i32, "fused_activation_function" => "NONE"];
                Draft { def: &CONCATENATION, operands, attrs }
            }
            Action::Run { node, drops_padding, amounts } => {
                let mut copy = self.copy(&self.graph.nodes[node], operands, instruction.shape, amounts)?;
                if drops_padding {
                    copy.attrs.set("padding", "VALID");
                }
                copy
            }
        })
    }

    fn copy(
        &mut self,
        node: &Node,
        mut operands: Vec<Value>,
        shape: Shape,
        amounts: Amounts,
    ) -> Result<Draft> {
        let rank = self.graph.tensors[node.result].rank;
        match node.rule.as_ref().map(|rule| rule.kind) {
            Some(Kind::Reshape) => {
                let operands = vec![operands[0], self.vector(&shape[..rank])?];
                return Ok(Draft { def: &RESHAPE, operands, attrs: Attrs::new() });
            }
            Some(Kind::Resize) => operands[1] = self.vector(&shape[1..3])?,
            Some(Kind::TransposedConv) => operands[0] = self.vector(&shape)?,
            Some(Kind::Pad) => operands[1] = self.paddings(amounts, rank)?,
            _ => {}
        }
        Ok(Draft { def: self.module.def(node.op), operands, attrs: self.module.attrs(node.op).clone() })
    }

    fn vector(&mut self, elements: &[i64]) -> Result<Value> {
        self.index_list(&[elements.len()], elements)
    }

    fn paddings(&mut self, amounts: Amounts, rank: usize) -> Result<Value> {
        self.index_list(&[rank, 2], amounts[..rank].as_flattened())
    }

    fn index_list(&mut self, shape: &[usize], elements: &[i64]) -> Result<Value> {
        let key = (shape.to_vec(), elements.to_vec());
        if let Some(&value) = self.index_lists.get(&key) {
            return Ok(value);
        }
        let value = self.constant(
            Tensor::from_i64s(DType::I32, shape, elements)?,
            Type::static_tensor(DType::I32, shape),
        );
        self.index_lists.insert(key, value);
        Ok(value)
    }

    fn constant_part(&mut self, tensor: TensorId, region: Region) -> Result<Value> {
        if let Some(&value) = self.constant_parts.get(&(tensor, region)) {
            return Ok(value);
        }
        let whole = &self.graph.tensors[tensor];
        let mut part =
            self.module.constant(whole.value).ok_or_else(|| error!("a constant has no data"))?.clone();
        let mut element = self.module.ty(whole.value).element();
        for (axis, span) in
            region.0.into_iter().enumerate().filter(|&(axis, span)| span.len() < whole.shape[axis])
        {
            let range = span.start as usize..span.end as usize;
            part = data::slice_axis(&part, axis, range.start, range.len())?;
            if let Some(params) =
                element.quantization().filter(|own| own.granularity == Granularity::Axis(axis))
            {
                let (scales, zero_points) =
                    (params.scales[range.clone()].to_vec(), params.zero_points[range].to_vec());
                element = Type::quantized(Quantization { scales, zero_points, ..*params });
            }
        }
        let ty = Type::static_tensor(element, part.shape());
        let value = self.constant(part, ty);
        self.constant_parts.insert((tensor, region), value);
        Ok(value)
    }

    fn constant(&mut self, data: Tensor, ty: Type) -> Value {
        make_typed_constant(
            &mut Rewriter::new(self.module, Place::Start(self.body), Location::UNKNOWN),
            data,
            ty,
        )
    }
}

fn part_location(whole: &Location) -> Location {
    let layer = whole.layer().unwrap_or_else(|| "input".into());
    Location::name(&format!("{}{PART_SUFFIX}", layer.trim_end_matches(PART_SUFFIX)))
}
