//! Where the boxes and arrows of a graph go, for the report to draw.
//!
//! Boxes lie in rows, each below all that it reads. An arrow that skips a row runs down a lane on the left, so that no
//! arrow crosses a box. Lengths are in pixels.

use serde::Serialize;

use super::graph::{Graph, Node, Precision};

const BOX_WIDTH: usize = 230;
const BOX_HEIGHT: usize = 38;
const COLUMN_GAP: usize = 14;
const ROW_GAP: usize = 22;
const COLUMNS: usize = 4;
const LANES: usize = 8;
const LANE_WIDTH: usize = 10;
/// Room for the thickest outline.
const MARGIN: usize = 4;
/// The characters that fit into a box.
const MAX_NAME_LEN: usize = 32;
/// Where everything reads everything, only the shortest arrows are drawn.
const MAX_ARROWS: usize = 600;

#[derive(Serialize)]
pub(super) struct Picture<'g> {
    width: usize,
    height: usize,
    box_width: usize,
    box_height: usize,
    boxes: Vec<Shape<'g>>,
    /// As the data of SVG paths.
    arrows: Vec<String>,
    arrows_left_out: usize,
}

#[derive(Serialize)]
struct Shape<'g> {
    x: usize,
    y: usize,
    kind: &'g str,
    name: &'g str,
    short_name: String,
    stripes: Vec<Stripe>,
    noise_percent: f64,
    is_end: bool,
}

/// The part of a box that has one colour.
#[derive(Serialize)]
struct Stripe {
    precision: Precision,
    x: usize,
    width: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Cell {
    row: usize,
    column: usize,
}

impl<'g> Picture<'g> {
    pub fn new(graph: &'g Graph) -> Self {
        let cells = place(graph);
        let mut edges = Vec::from_iter(graph.edges.iter().copied());
        edges.sort_by_key(|&(from, to)| cells[to].row - cells[from].row);
        edges.truncate(MAX_ARROWS);
        let lanes = assign_lanes(&edges, &cells);
        let arrow = |&(from, to): &(usize, usize)| arrow(cells[from], cells[to], lanes[from]);
        let rows = cells.iter().map(|cell| cell.row + 1).max().unwrap_or(0);
        let columns = cells.iter().map(|cell| cell.column + 1).max().unwrap_or(0);
        let end = Cell { row: rows, column: columns };
        Self {
            width: end.left(),
            height: end.top(),
            box_width: BOX_WIDTH,
            box_height: BOX_HEIGHT,
            boxes: graph.nodes.iter().zip(&cells).map(|(node, &cell)| Shape::new(node, cell)).collect(),
            arrows: edges.iter().map(arrow).collect(),
            arrows_left_out: graph.edges.len() - edges.len(),
        }
    }
}

impl Cell {
    fn left(self) -> usize {
        (LANES + 1) * LANE_WIDTH + self.column * (BOX_WIDTH + COLUMN_GAP)
    }

    fn top(self) -> usize {
        MARGIN + self.row * (BOX_HEIGHT + ROW_GAP)
    }
}

/// For each node, the highest free cell below its sources that is nearest to the lowest of them.
fn place(graph: &Graph) -> Vec<Cell> {
    let mut cells: Vec<Cell> = Vec::new();
    for node in 0..graph.nodes.len() {
        let sources = graph.edges.iter().filter(|&&(_, to)| to == node).map(|&(from, _)| cells[from]);
        let lowest = sources.max_by_key(|cell| (cell.row, COLUMNS - cell.column));
        let (first_row, wanted_column) = lowest.map_or((0, 0), |cell| (cell.row + 1, cell.column));
        let free_in = |row: usize| {
            let free = (0..COLUMNS).map(|column| Cell { row, column }).filter(|cell| !cells.contains(cell));
            free.min_by_key(|cell| cell.column.abs_diff(wanted_column))
        };
        let cell = (first_row..).find_map(free_in).expect("the rows below all nodes are free");
        cells.push(cell);
    }
    cells
}

/// The lane of each node's long arrows. `edges` are sorted by length, so that short ones get the inner lanes.
fn assign_lanes(edges: &[(usize, usize)], cells: &[Cell]) -> Vec<usize> {
    let mut lanes: Vec<Option<usize>> = vec![None; cells.len()];
    let mut taken: [Vec<[usize; 2]>; LANES] = Default::default();
    for &(from, to) in edges.iter().filter(|&&(from, to)| cells[to].row > cells[from].row + 1) {
        if lanes[from].is_some() {
            continue;
        }
        let readers = edges.iter().filter(|edge| edge.0 == from).map(|edge| cells[edge.1].row);
        let [start, end] = [cells[from].row, readers.fold(cells[to].row, usize::max)];
        let clashes =
            |lane: &usize| taken[*lane].iter().filter(|[first, last]| start < *last && *first < end).count();
        let lane = (0..LANES).min_by_key(clashes).unwrap_or(0);
        taken[lane].push([start, end]);
        lanes[from] = Some(lane);
    }
    lanes.into_iter().map(Option::unwrap_or_default).collect()
}

fn arrow(from: Cell, to: Cell, lane: usize) -> String {
    let (start_y, end_y) = (from.top() + BOX_HEIGHT, to.top());
    if to.row == from.row + 1 {
        let [start_x, end_x] = [from, to].map(|cell| cell.left() + BOX_WIDTH / 2);
        return format!("M{start_x} {start_y}V{}L{end_x} {}V{end_y}", start_y + 2, end_y - ROW_GAP / 3);
    }
    let lane_x = (LANES - lane) * LANE_WIDTH;
    let [start_x, end_x] = [from, to].map(|cell| cell.left() + (lane + 1) * LANE_WIDTH);
    format!("M{start_x} {start_y}v{}H{lane_x}V{}H{end_x}V{end_y}", ROW_GAP / 4, end_y - ROW_GAP / 2)
}

impl<'g> Shape<'g> {
    fn new(node: &'g Node, cell: Cell) -> Self {
        let members: usize = node.precisions.values().sum();
        let (mut stripes, mut before) = (Vec::new(), 0);
        for (&precision, &count) in &node.precisions {
            let [x, end] = [before, before + count].map(|done| BOX_WIDTH * done / members);
            stripes.push(Stripe { precision, x, width: end - x });
            before += count;
        }
        Self {
            x: cell.left(),
            y: cell.top(),
            kind: &node.kind,
            name: &node.name,
            short_name: shortened(&node.name),
            stripes,
            noise_percent: 100.0 * node.noise_share,
            is_end: node.is_end,
        }
    }
}

/// The end of a long name, which tells layers apart better than its start.
fn shortened(name: &str) -> String {
    match name.chars().count() {
        len if len > MAX_NAME_LEN => {
            ['…'].into_iter().chain(name.chars().skip(len + 1 - MAX_NAME_LEN)).collect()
        }
        _ => name.into(),
    }
}
