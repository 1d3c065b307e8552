//! The ops that compute a stretch tile by tile, as a list that can be judged without building them.
//!
//! For each tile, a walk backwards finds the region that each node has to compute, and a walk forwards adds the
//! nodes, with the slices and concatenations that give each exactly the region that it needs.

use std::ops::Range;

use litesmith_tfl::ops::limits::memory::ALIGNMENT;
use litesmith_tfl::ops::limits::micro::MAX_PARTS;
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::graph::{Graph, Node, TensorId};
use super::mapping::{Mapping, Reach};
use super::region::{MAX_RANK, Region, Shape, Span};
use super::rules::{Kind, Rule};
use super::tiling::{Edges, Grid, Halo, Tiling};
use crate::memory::timeline::contiguous_start;

/// A longer program would spend more on the runtime's records than any microcontroller has.
const MAX_INSTRUCTIONS: usize = 2_000;

/// Before and after each axis.
pub(super) type Amounts = [[i64; 2]; MAX_RANK];
const NO_PADDING: Amounts = [[0; 2]; MAX_RANK];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Source {
    /// A tensor from before the stretch, or a whole constant.
    Outside(TensorId),
    PartOfConstant(TensorId, Region),
    /// The result of an instruction.
    Made(usize),
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Action {
    /// From this index on.
    Slice(Shape),
    Pad(Amounts),
    /// Along this axis.
    Join(usize),
    /// A copy of a node. If `drops_padding`, its padding becomes `VALID`. A pad op pads by `amounts`.
    Run {
        node: usize,
        drops_padding: bool,
        amounts: Amounts,
    },
}

#[derive(Clone, Debug)]
pub(super) struct Instruction {
    pub action: Action,
    pub operands: SmallVec<[Source; 3]>,
    /// The tensor that the result is a part of.
    pub tensor: TensorId,
    pub shape: Shape,
}

pub(super) struct Program {
    pub instructions: Vec<Instruction>,
    /// Indices of the instructions, in the order in which they run.
    pub order: Vec<usize>,
    /// Each result of the stretch that is needed later, and the instruction that completes it.
    pub outputs: Vec<(TensorId, usize)>,
}

impl Program {
    /// `None` if the stretch cannot be cut so, or if that would leave one of its nodes whole.
    pub fn new(graph: &Graph, stretch: &Range<usize>, tiling: Tiling) -> Option<Self> {
        let outputs = graph.outputs(stretch);
        let grids: Vec<Grid> =
            outputs.iter().map(|&output| tiling.grid(&graph.tensors[output])).collect::<Option<_>>()?;
        let mut builder = Builder {
            graph,
            stretch,
            tiling,
            instructions: Vec::new(),
            pieces: vec![Vec::new(); stretch.len()],
            slices: FxHashMap::default(),
        };
        let mut parts = vec![Vec::new(); outputs.len()];
        for tile in 0..grids.first()?.tiles.len() {
            let wanted: Vec<_> =
                outputs.iter().zip(&grids).map(|(&output, grid)| (output, grid.tiles[tile])).collect();
            builder.compute(&wanted)?;
            for (((output, region), grid), parts) in wanted.into_iter().zip(&grids).zip(&mut parts) {
                parts.push(builder.fetch(output, region));
                builder.join_finished_row(output, grid, tile, parts);
            }
            if builder.instructions.len() > MAX_INSTRUCTIONS {
                return None;
            }
        }
        let mut completed = Vec::new();
        for ((output, grid), parts) in outputs.into_iter().zip(&grids).zip(parts) {
            let Source::Made(whole) = builder.join(output, parts, grid.axes[0]) else { return None };
            completed.push((output, whole));
        }
        Some(Self { order: builder.order(), instructions: builder.instructions, outputs: completed })
    }
}

/// What is at hand of a tensor.
#[derive(Clone, Copy)]
struct Piece {
    source: Source,
    held: Region,
    /// The part of `held` that is right.
    valid: Region,
}

/// How a node computes the region `wanted`.
struct Request {
    wanted: Region,
    /// For each axis of the result.
    reaches: [Reach; MAX_RANK],
    /// What a pad op has to add to the input, for a node that drops its own padding.
    padding: Option<Amounts>,
}

impl Request {
    fn new(rule: &Rule, wanted: Region, shape: Shape, edges: Edges) -> Self {
        let mut reaches = std::array::from_fn(|axis| rule.mappings[axis].reach(wanted.0[axis], shape[axis]));
        let Kind::Windowed { can_be_padded } = rule.kind else {
            return Self { wanted, reaches, padding: None };
        };
        let window =
            |axis: usize| if let Mapping::Window(window) = rule.mappings[axis] { Some(window) } else { None };
        let overhang: Amounts =
            std::array::from_fn(|axis| window(axis).map_or([0; 2], |own| own.overhang(wanted.0[axis])));
        if overhang == NO_PADDING || can_be_padded && edges == Edges::Padded {
            return Self { wanted, reaches, padding: Some(overhang) };
        }
        for (axis, reach) in reaches.iter_mut().enumerate() {
            if let Some(window) = window(axis) {
                *reach = window.reach_with_same_padding(wanted.0[axis], shape[axis]);
            }
        }
        Self { wanted, reaches, padding: None }
    }

    fn result(&self) -> Region {
        Region(self.reaches.map(|reach| reach.result))
    }

    /// The region that it needs of an operand, which has `shape`.
    fn operand(&self, rule: &Rule, index: usize, shape: Shape) -> Region {
        let span = |axis: usize| {
            rule.links[index][axis].map_or(Span::whole(shape[axis]), |own| self.reaches[own].input)
        };
        Region(std::array::from_fn(span))
    }

    /// For a pad op, its amounts.
    fn amounts(&self, rule: &Rule) -> Amounts {
        std::array::from_fn(|axis| {
            let (Mapping::Padded { before, .. }, Reach { input, result }) =
                (rule.mappings[axis], self.reaches[axis])
            else {
                return [0; 2];
            };
            [input.start + before - result.start, result.end - before - input.end]
        })
    }
}

struct Builder<'a> {
    graph: &'a Graph,
    stretch: &'a Range<usize>,
    tiling: Tiling,
    instructions: Vec<Instruction>,
    /// For each node of the stretch. The valid regions follow each other along one axis.
    pieces: Vec<Vec<Piece>>,
    /// By their source, start and shape.
    slices: FxHashMap<(Source, Shape, Shape), Source>,
}

impl Builder<'_> {
    /// Adds what it takes to have these regions at hand.
    fn compute(&mut self, outputs: &[(TensorId, Region)]) -> Option<()> {
        let (graph, stretch) = (self.graph, self.stretch);
        let mut wanted: Vec<Option<Region>> = vec![None; stretch.len()];
        let want = |wanted: &mut [Option<Region>], tensor: TensorId, region: Region| {
            if let Some(position) = graph.position_in(stretch, tensor) {
                wanted[position] = Some(wanted[position].map_or(region, |own| own.union(region)));
            }
        };
        outputs.iter().for_each(|&(output, region)| want(&mut wanted, output, region));
        // A slice that two tiles shared would stay alive between them.
        self.slices.clear();

        let mut requests = Vec::new();
        for (position, node) in graph.nodes[stretch.clone()].iter().enumerate().rev() {
            let Some(missing) = wanted[position].and_then(|region| self.missing(position, region)) else {
                continue;
            };
            let (rule, shape) = (node.rule.as_ref()?, graph.tensors[node.result].shape);
            let request = Request::new(rule, missing, shape, self.tiling.edges);
            if request.result() == Region::whole(shape) {
                return None;
            }
            for (index, &operand) in node.operands.iter().enumerate() {
                want(&mut wanted, operand, request.operand(rule, index, graph.tensors[operand].shape));
            }
            requests.push((position, node, rule, request));
        }
        for (position, node, rule, request) in requests.into_iter().rev() {
            let source = self.run(position, node, rule, &request);
            self.pieces[position].push(Piece { source, held: request.result(), valid: request.wanted });
        }
        Some(())
    }

    /// The part of `wanted` that a node has yet to compute. Forgets the pieces that this does not continue.
    fn missing(&mut self, position: usize, mut wanted: Region) -> Option<Region> {
        let pieces = &mut self.pieces[position];
        let done = pieces.iter().map(|piece| piece.valid).reduce(Region::union);
        if let Some(done) = done.filter(|_| self.tiling.halo == Halo::Kept) {
            if done.contains(wanted) {
                return None;
            }
            // All pieces must lie along one axis, so that one concatenation can join them.
            let is_in_line =
                |&axis: &usize| pieces.iter().all(|piece| piece.valid.only_difference(wanted) == Some(axis));
            if let Some(axis) = done.only_difference(wanted).filter(is_in_line)
                && (done.0[axis].start..=done.0[axis].end).contains(&wanted.0[axis].start)
            {
                wanted.0[axis].start = done.0[axis].end;
                return Some(wanted);
            }
        }
        pieces.clear();
        Some(wanted)
    }

    fn run(&mut self, position: usize, node: &Node, rule: &Rule, request: &Request) -> Source {
        let graph = self.graph;
        let mut fetch = |index: usize| {
            let operand = node.operands[index];
            self.fetch(operand, request.operand(rule, index, graph.tensors[operand].shape))
        };
        let amounts = request.amounts(rule);
        match rule.kind {
            Kind::Slice(data) => return fetch(data),
            Kind::Pad if amounts == NO_PADDING => return fetch(0),
            _ => {}
        }
        let mut operands: SmallVec<[Source; 3]> = (0..node.operands.len()).map(fetch).collect();
        if let Some(amounts) = request.padding.filter(|&amounts| amounts != NO_PADDING) {
            let unpadded = self.shape_of(operands[0]);
            let shape = std::array::from_fn(|axis| amounts[axis][0] + unpadded[axis] + amounts[axis][1]);
            operands[0] = self.add(Action::Pad(amounts), smallvec![operands[0]], node.operands[0], shape);
        }
        let action = Action::Run {
            node: self.stretch.start + position,
            drops_padding: request.padding.is_some(),
            amounts,
        };
        self.add(action, operands, node.result, request.result().shape())
    }

    /// Exactly `region` of a tensor.
    fn fetch(&mut self, tensor: TensorId, region: Region) -> Source {
        let Some(position) = self.graph.position_in(self.stretch, tensor) else {
            let whole = Region::whole(self.graph.tensors[tensor].shape);
            return self.slice(tensor, Source::Outside(tensor), whole, region);
        };
        let overlap = |piece: &Piece| Some((*piece, piece.valid.intersection(region)?));
        let overlaps: SmallVec<[(Piece, Region); 2]> =
            self.pieces[position].iter().filter_map(overlap).collect();
        let axis = overlaps[0].1.only_difference(region).unwrap_or(0);
        let parts = overlaps
            .iter()
            .map(|&(piece, part)| self.slice(tensor, piece.source, piece.held, part))
            .collect();
        self.join(tensor, parts, axis)
    }

    /// `source` holds the region `held` of `tensor`.
    fn slice(&mut self, tensor: TensorId, source: Source, held: Region, part: Region) -> Source {
        if part == held {
            return source;
        }
        let (start, shape) = (part.start_in(held), part.shape());
        let constant = match source {
            Source::Outside(own) if self.graph.tensors[own].is_constant() => Some((own, [0; MAX_RANK])),
            Source::PartOfConstant(own, region) => Some((own, region.0.map(|span| span.start))),
            _ => None,
        };
        if let Some((own, origin)) = constant {
            let span =
                |axis: usize| Span::new(origin[axis] + start[axis], origin[axis] + start[axis] + shape[axis]);
            return Source::PartOfConstant(own, Region(std::array::from_fn(span)));
        }
        if let Some(&slice) = self.slices.get(&(source, start, shape)) {
            return slice;
        }
        let slice = self.add(Action::Slice(start), smallvec![source], tensor, shape);
        self.slices.insert((source, start, shape), slice);
        slice
    }

    fn join(&mut self, tensor: TensorId, mut parts: Vec<Source>, axis: usize) -> Source {
        while parts.len() > 1 {
            let mut join = |group: &[Source]| {
                if let &[only] = group {
                    return only;
                }
                let mut shape = self.shape_of(group[0]);
                shape[axis] = group.iter().map(|&part| self.shape_of(part)[axis]).sum();
                self.add(Action::Join(axis), group.into(), tensor, shape)
            };
            parts = parts.chunks(MAX_PARTS).map(&mut join).collect();
        }
        parts[0]
    }

    /// Where `tile` is the last of a row of patches, replaces that row in `parts` by one stripe.
    fn join_finished_row(&mut self, tensor: TensorId, grid: &Grid, tile: usize, parts: &mut Vec<Source>) {
        let per_row = self.tiling.count as usize;
        if let [_, columns] = grid.axes[..]
            && (tile + 1).is_multiple_of(per_row)
        {
            let row = parts.split_off(parts.len() - per_row);
            parts.push(self.join(tensor, row, columns));
        }
    }

    fn add(
        &mut self,
        action: Action,
        operands: SmallVec<[Source; 3]>,
        tensor: TensorId,
        shape: Shape,
    ) -> Source {
        self.instructions.push(Instruction { action, operands, tensor, shape });
        Source::Made(self.instructions.len() - 1)
    }

    fn shape_of(&self, source: Source) -> Shape {
        source.shape(self.graph, &self.instructions)
    }

    /// Takes each slice as early as it can be, where that lets its source die sooner at no cost.
    fn order(&self) -> Vec<usize> {
        let mut times: Vec<Option<usize>> = Vec::new();
        for (index, instruction) in self.instructions.iter().enumerate() {
            times.push(match (instruction.action, instruction.operands[0]) {
                (Action::Slice(_), Source::Made(source)) => times[source],
                (Action::Slice(start), Source::Outside(input))
                    if self.is_freed_by_slices(input, start, instruction.shape) =>
                {
                    None
                }
                _ => Some(index),
            });
        }
        let mut order: Vec<usize> = (0..times.len()).collect();
        order.sort_by_key(|&index| times[index]);
        order
    }

    /// Stripes of an input take no bytes of their own. Once all are taken, each frees its rows as it is read.
    fn is_freed_by_slices(&self, input: TensorId, start: Shape, shape: Shape) -> bool {
        let tensor = &self.graph.tensors[input];
        let offset =
            contiguous_start(&tensor.shape, &start, &shape).map(|index| index * tensor.element_bytes);
        let is_view = offset.is_some_and(|offset| offset.is_multiple_of(ALIGNMENT));
        self.graph.shares_bytes && is_view && tensor.needed_until <= self.stretch.end
    }
}

impl Source {
    pub fn shape(self, graph: &Graph, instructions: &[Instruction]) -> Shape {
        match self {
            Self::Outside(tensor) => graph.tensors[tensor].shape,
            Self::PartOfConstant(_, region) => region.shape(),
            Self::Made(index) => instructions[index].shape,
        }
    }
}
