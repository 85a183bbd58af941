//! `network.json`: nodes that nest by name.

use std::collections::HashMap;
use std::fmt;

use serde::de::{DeserializeSeed, Error as _, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::{Tree, megabits};
use crate::import::plan::Class;
use crate::layout::MAX_NESTING;
use crate::source::{Error, Problem, Source};

const BANDWIDTHS: [&str; 2] = ["downloadBandwidthMbps", "uploadBandwidthMbps"];

/// The class that a circuit of each node goes below. A virtual node stands for the nearest real one
/// above it, or for the link.
#[derive(Default)]
pub(super) struct Network {
    pub by_name: HashMap<String, Option<usize>>,
    pub by_id: HashMap<String, Option<usize>>,
}

impl Network {
    pub fn read(source: &Source, tree: &mut Tree) -> Result<Self, Error> {
        let text = source.text();
        let Nodes(top) = serde_json::from_str(text).map_err(|error| {
            let lines = text.split_inclusive('\n');
            let line: usize = lines
                .take(error.line().saturating_sub(1))
                .map(str::len)
                .sum();
            let message = error.to_string();
            let (cause, _) = message.rsplit_once(" at line ").unwrap_or((&message, ""));
            source.refuse(Problem::new(
                (line + error.column().saturating_sub(1)) as u32,
                cause,
            ))
        })?;
        let mut network = Self::default();
        (network.add(top, None, 1, tree))
            .map_err(|cause| source.refuse(Problem::of_file(cause)))?;
        Ok(network)
    }

    fn add(
        &mut self,
        nodes: Vec<Node>,
        parent: Option<usize>,
        depth: usize,
        tree: &mut Tree,
    ) -> Result<(), String> {
        for node in nodes {
            let (class, below) = if node.is_virtual {
                (parent, depth)
            } else if depth < MAX_NESTING {
                let class = Class {
                    name: node.name.clone(),
                    parent,
                    max: node.max,
                    ..Class::default()
                };
                (Some(tree.add(class)?), depth + 1)
            } else {
                let (name, most) = (node.name, MAX_NESTING - 1);
                return Err(format!(
                    "`{name}` is too deep: nodes nest at most {most} levels, not counting virtual ones"
                ));
            };
            self.by_name.entry(node.name).or_insert(class);
            if let Some(id) = node.id {
                self.by_id.entry(id).or_insert(class);
            }
            self.add(node.children, class, below, tree)?;
        }
        Ok(())
    }
}

#[derive(Default)]
struct Node {
    name: String,
    id: Option<String>,
    max: [u64; 2],
    is_virtual: bool,
    children: Vec<Node>,
}

/// An object of nodes, in the file's order.
struct Nodes(Vec<Node>);

impl<'de> Deserialize<'de> for Nodes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Nodes {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object of nodes by name")
    }

    fn visit_map<M: MapAccess<'de>>(mut self, mut map: M) -> Result<Self, M::Error> {
        while let Some(name) = map.next_key::<String>()? {
            self.0.push(map.next_value_seed(Node {
                name: name.trim().into(),
                ..Node::default()
            })?);
        }
        Ok(self)
    }
}

impl<'de> DeserializeSeed<'de> for Node {
    type Value = Self;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for Node {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a node: an object with `{}`", BANDWIDTHS[0])
    }

    fn visit_map<M: MapAccess<'de>>(mut self, mut map: M) -> Result<Self, M::Error> {
        while let Some(key) = map.next_key::<String>()? {
            let is = |name: &str| key.trim().eq_ignore_ascii_case(name);
            if let Some(way) = BANDWIDTHS.into_iter().position(is) {
                self.max[way] = bandwidth(&scalar(map.next_value()?)).map_err(M::Error::custom)?;
            } else if is("children") {
                let children: Option<Nodes> = map.next_value()?;
                self.children
                    .extend(children.into_iter().flat_map(|nodes| nodes.0));
            } else if is("id") {
                self.id = Some(scalar(map.next_value()?));
            } else if is("virtual") || is("type") {
                let value = scalar(map.next_value()?).to_lowercase();
                self.is_virtual |= matches!(&*value, "true" | "1" | "virtual");
            } else {
                map.next_value::<IgnoredAny>()?;
            }
        }
        match self.max.iter().position(|&rate| rate == 0) {
            Some(way) if !self.is_virtual => Err(M::Error::custom(format_args!(
                "the node `{}`, which ends here, needs a `{}` above zero",
                self.name, BANDWIDTHS[way]
            ))),
            _ => Ok(self),
        }
    }
}

/// Generators write numbers and truths with and without quotes.
fn scalar(value: Value) -> String {
    match value {
        Value::String(text) => text.trim().into(),
        Value::Null => String::new(),
        other => other.to_string(),
    }
}

fn bandwidth(text: &str) -> Result<u64, String> {
    if text.is_empty() {
        return Ok(0);
    }
    let number = text
        .parse()
        .map_err(|_| "write a number of megabits".into());
    (number.and_then(megabits)).map_err(|why| format!("`{text}` is not a bandwidth: {why}"))
}
