//! Putting nodes after those that they read from. The standard asks for that, but optimizers write files without it.

use litesmith_ir::{Result, ensure};
use rustc_hash::FxHashMap;

use crate::file::proto::Node;

#[derive(Clone, Copy, PartialEq)]
enum Visit {
    Pending,
    Started,
    Done,
}

/// As given, where that order serves.
pub fn in_order(nodes: &[Node]) -> Result<Vec<&Node>> {
    let outputs =
        nodes.iter().enumerate().flat_map(|(index, node)| node.outputs.iter().map(move |name| (name, index)));
    let producers: FxHashMap<&String, usize> = outputs.filter(|(name, _)| !name.is_empty()).collect();
    let (mut visits, mut ordered) = (vec![Visit::Pending; nodes.len()], Vec::new());
    let mut stack: Vec<(usize, bool)> = (0..nodes.len()).rev().map(|index| (index, false)).collect();
    while let Some((index, has_sources)) = stack.pop() {
        let node = &nodes[index];
        match visits[index] {
            Visit::Done => {}
            Visit::Started => {
                ensure!(has_sources, "the node `{}` depends on its own result", node.name.escape_debug());
                visits[index] = Visit::Done;
                ordered.push(node);
            }
            Visit::Pending => {
                visits[index] = Visit::Started;
                stack.push((index, true));
                let sources = names_read(node).into_iter().filter_map(|name| producers.get(name));
                stack.extend(sources.rev().map(|&source| (source, false)));
            }
        }
    }
    Ok(ordered)
}

/// The node's inputs, and what its graphs take from outside.
fn names_read(node: &Node) -> Vec<&String> {
    let mut names: Vec<&String> = node.inputs.iter().collect();
    for graph in node.attributes.iter().filter_map(|attribute| attribute.graph.as_ref()) {
        let inputs = graph.inputs.iter().map(|input| &input.name);
        let stored = graph.initializers.iter().map(|tensor| &tensor.name);
        let results = graph.nodes.iter().flat_map(|node| &node.outputs);
        let own: rustc_hash::FxHashSet<&String> = inputs.chain(stored).chain(results).collect();
        let read =
            graph.nodes.iter().flat_map(names_read).chain(graph.outputs.iter().map(|output| &output.name));
        names.extend(read.filter(|name| !own.contains(name)));
    }
    names
}
