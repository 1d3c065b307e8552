//! The names that users know: module paths and source lines for ops, and the keys of outputs.

use std::collections::HashSet;

use litesmith_ir::{Location, LocationKind};

use crate::file::schema::{Argument, GraphModule, Node, TreeSpec};

/// Where a node comes from.
pub struct Origin<'p> {
    /// The module's path for one of PyTorch's own layers, as in `layer1.0.conv1`. Any other call adds the node's name to
    /// the path of the module that makes it, as in `layer1.0.add_3`.
    pub layer: String,
    file_and_line: Option<(&'p str, u32)>,
    pub code: Option<&'p str>,
}

impl<'p> Origin<'p> {
    pub fn of(node: &'p Node) -> Self {
        let frame = node.metadata.stack_trace.as_deref().and_then(users_frame);
        Self {
            layer: layer(node),
            file_and_line: frame.map(|(file, line, _)| (file, line)),
            code: frame.map(|(.., code)| code).filter(|code| !code.is_empty()),
        }
    }

    pub fn location(&self) -> Location {
        let child =
            self.file_and_line.map_or(Location::UNKNOWN, |(file, line)| Location::file(file.into(), line, 1));
        Location::new(LocationKind::Name { name: self.layer.as_str().into(), child })
    }
}

fn layer(node: &Node) -> String {
    let own = match node.outputs.first() {
        Some(Argument::Tensor(tensor)) => Some(tensor.name.as_str()),
        _ => None,
    };
    let own =
        node.name.as_deref().or(own).unwrap_or_else(|| node.target.rsplit('.').nth(1).unwrap_or_default());
    // Each module is `key,path,class`, and the innermost is last.
    let innermost = node.metadata.nn_module_stack.as_deref().and_then(|stack| stack.rsplit(';').next());
    let mut fields = innermost.unwrap_or_default().rsplit(',');
    let (class, path) = (fields.next().unwrap_or_default(), fields.next().unwrap_or_default());
    let is_layer = class.starts_with("torch.nn.modules.") && !class.contains(".transformer.");
    match path {
        "" | "_empty_nn_module_stack_from_metadata_hook" => own.to_owned(),
        _ if is_layer => path.to_owned(),
        _ => format!("{path}.{own}"),
    }
}

/// The file, the line and the code of the innermost frame of a traceback that is not PyTorch's own.
fn users_frame(trace: &str) -> Option<(&str, u32, &str)> {
    fn frame(text: &str) -> Option<(&str, u32, &str)> {
        let (file, rest) = text.split_once("\", line ")?;
        let line = rest.split(',').next()?.parse().ok()?;
        Some((file, line, rest.lines().nth(1).unwrap_or_default().trim()))
    }
    let is_pytorch = |file: &str| {
        file.replace('\\', "/").contains("-packages/torch/") || file.starts_with("<eval_with_key>")
    };
    trace.rsplit("File \"").filter_map(frame).find(|(file, ..)| !is_pytorch(file))
}

/// A name for each of the `count` values that the program returns: its key, if it lies in a dict or a named tuple.
pub fn output_names(module: &GraphModule, count: usize) -> Vec<String> {
    let signature = module.module_call_graph.first().and_then(|entry| entry.signature.as_ref());
    let tree = signature.and_then(|own| serde_json::from_str::<(u32, TreeSpec)>(&own.out_spec).ok());
    let mut paths = Vec::new();
    tree.inspect(|(_, tree)| collect_paths(module, tree, None, &mut paths));
    let is_sound = paths.len() == count && paths.iter().flatten().collect::<HashSet<_>>().len() == count;
    match paths.into_iter().collect() {
        Some(names) if is_sound => names,
        _ => (0..count).map(|position| format!("output_{position}")).collect(),
    }
}

/// `path` is `None` until a container has keys.
fn collect_paths(
    module: &GraphModule,
    tree: &TreeSpec,
    path: Option<String>,
    paths: &mut Vec<Option<String>>,
) {
    if tree.container.is_none() {
        return paths.push(path);
    }
    let context = tree.context.as_str().unwrap_or_default();
    let fields = module.treespec_namedtuple_fields.get(context).map(|tuple| tuple.field_names.clone());
    let keys: Vec<String> = fields.or_else(|| serde_json::from_str(context).ok()).unwrap_or_default();
    for (position, child) in tree.children_spec.iter().enumerate() {
        let path = match (&path, keys.get(position)) {
            (Some(outer), Some(key)) => Some(format!("{outer}_{key}")),
            (Some(outer), None) => Some(format!("{outer}_{position}")),
            (None, key) => key.cloned(),
        };
        collect_paths(module, child, path, paths);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_frame_is_the_innermost_of_the_user() {
        let trace = "File \"/app/net.py\", line 7, in forward\n    return self.block(x)\n  \
            File \"/app/block.py\", line 21, in forward\n    y = self.conv(x)\n  \
            File \"/env/site-packages/torch/nn/modules/conv.py\", line 548, in forward\n    return F.conv2d(x)";
        assert_eq!(users_frame(trace), Some(("/app/block.py", 21, "y = self.conv(x)")));
        assert_eq!(users_frame("File \"/env/site-packages/torch/nn/a.py\", line 1, in f\n    g()"), None);
    }
}
