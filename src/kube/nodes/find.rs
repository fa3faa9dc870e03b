//! Finds a Node by the name that the user gave. It suggests, and never guesses.

use std::rc::Rc;

use noderoll_core::model::{Node, Path};
use noderoll_core::text;

use crate::failure::{Code, Outcome};
use crate::kube::client::Api;

/// `name` is in lower case, as every Node's is.
pub async fn find(api: &Api, name: &str) -> Outcome<Rc<Node>> {
    if let Some(node) = api.get(Path::nodes().join(name)).await? {
        api.note_existing_node(name);
        return Ok(node);
    }
    // Without permission to list there is just no suggestion. A server without /nodes is no API server.
    let nodes = match api.list_optional::<Node>(&Path::nodes()).await {
        Err(error) if error.code() == Some(403) => Vec::new(),
        other => other?,
    };
    find_among(&nodes, name).cloned()
}

pub fn find_among<'a>(nodes: &'a [Rc<Node>], name: &str) -> Outcome<&'a Rc<Node>> {
    nodes.iter().find(|node| node.name == name).ok_or_else(|| {
        let mut names: Vec<_> = nodes.iter().map(|node| node.name.as_str()).collect();
        names.sort_unstable();
        let short = |name: &str| name.split('.').next().map(String::from);
        let same_host: Vec<_> = names.iter().filter(|other| short(other) == short(name)).collect();
        let hint = match text::closest(name, names.iter().copied()) {
            _ if !same_host.is_empty() => format!(" Did you mean {}?", text::few(same_host, 3)),
            Some(near) => format!(" Did you mean {near}?"),
            None if names.is_empty() => String::new(),
            None => format!(" The cluster has {}.", text::few(&names, 5)),
        };
        Code::NoSuchNode.because(format!("There is no Node named {name}.{hint}"))
    })
}
