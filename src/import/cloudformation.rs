//! CloudFormation's functions. What the template itself decides is worked out, with each
//! parameter at its default. What only a deployed stack knows becomes a `${placeholder}`.

use std::sync::LazyLock;

use itertools::Itertools;
use regex::{Captures, Regex};

use super::notes::Notes;
use crate::manifest::document::{Content, Node};

/// Conditions and names can refer to each other in a circle, or double at each step.
const MAX_DEPTH: usize = 128;
const MAX_WORK: usize = 16 << 20;

/// `node` without functions, unless they never end. `root` is the template around it.
pub fn resolve(node: &Node, root: &Node, notes: &mut Notes) -> Option<Node> {
    let mut template = Template { root, notes, depth: 0, work: 0 };
    let resolved = template.resolve(node);
    (template.work < MAX_WORK).then_some(resolved)
}

/// Whether a map's key calls a function.
pub fn is_function(key: &str) -> bool {
    key == "Ref" || key.starts_with("Fn::")
}

struct Template<'a> {
    root: &'a Node,
    notes: &'a mut Notes,
    depth: usize,
    /// Roughly the bytes produced so far.
    work: usize,
}

fn placeholder(name: &str) -> Content {
    // Without colons, so that it can be one field of an ARN.
    Content::Text(format!("${{{}}}", name.replace("::", ".").replace(':', ".")))
}

fn has_placeholder(text: &str) -> bool {
    text.contains("${")
}

impl Template<'_> {
    fn resolve(&mut self, node: &Node) -> Node {
        let content = self.within_limits(|template| template.content(node));
        let node = Node { at: node.at, content: content.unwrap_or(Content::Null) };
        self.work += size_of::<Node>() * (1 + node.items().len()) + node.text().map_or(0, str::len);
        node
    }

    fn within_limits<T>(&mut self, step: impl FnOnce(&mut Self) -> T) -> Option<T> {
        if self.depth >= MAX_DEPTH || self.work >= MAX_WORK {
            self.work = MAX_WORK;
            return None;
        }
        self.depth += 1;
        let outcome = step(self);
        self.depth -= 1;
        Some(outcome)
    }

    fn content(&mut self, node: &Node) -> Content {
        match (&node.content, node.fields()) {
            (_, [(name, argument)]) if is_function(name) => {
                let called = self.call(name.trim_start_matches("Fn::"), argument);
                called.unwrap_or_else(|| placeholder(name))
            }
            (Content::List(items), _) => Content::List(items.iter().map(|item| self.resolve(item)).collect()),
            (Content::Map(fields), _) => {
                let field = |(key, value): &(String, Node)| (key.clone(), self.resolve(value));
                Content::Map(fields.iter().map(field).collect())
            }
            (scalar, _) => scalar.clone(),
        }
    }

    fn call(&mut self, function: &str, argument: &Node) -> Option<Content> {
        Some(match (function, argument.items()) {
            ("Ref", _) => self.reference(argument.text()?),
            ("GetAtt" | "ImportValue", []) => placeholder(&self.text(argument)?.replace(['$', '{', '}'], "")),
            ("GetAtt", parts) => placeholder(&parts.iter().filter_map(Node::text).join(".")),
            ("Sub", []) => self.substitute(argument.text()?, None),
            ("Sub", [text, variables @ ..]) => self.substitute(text.text()?, variables.first()),
            ("Join", [separator, list]) => {
                let separator = separator.text()?;
                let list = self.resolve(list);
                let parts = list.items().iter().filter_map(Node::text).collect_vec();
                self.work += separator.len() * parts.len();
                let joined = (self.work < MAX_WORK).then(|| parts.join(separator));
                Content::Text(list.text().map(String::from).or(joined)?)
            }
            ("Split", [separator, text]) => split(&self.text(text)?, separator.text()?),
            ("Select", [index, list]) => {
                let index: usize = self.text(index)?.parse().ok()?;
                let list = self.resolve(list);
                list.items().get(index)?.content.clone()
            }
            ("FindInMap", [map, key, name, fallback @ ..]) => {
                let path = [self.text(map)?, self.text(key)?, self.text(name)?];
                let mappings = self.root.get("Mappings")?;
                let found = path.iter().try_fold(mappings, |node, key| node.get(key));
                let is_known = !path.iter().any(|key| has_placeholder(key));
                let fallback = if is_known { fallback.first() } else { None };
                match found.or(fallback.and_then(|it| it.get("DefaultValue"))) {
                    Some(found) => self.resolve(found).content,
                    None => placeholder(&path.join(".").replace(['$', '{', '}'], "")),
                }
            }
            ("If", [condition, then, otherwise]) => {
                let name = condition.text()?;
                let holds = self.condition(name).unwrap_or_else(|| {
                    let how = "it depends on what the template does not say; taken as true";
                    self.notes.changed(format!("Conditions.{name}"), how);
                    true
                });
                self.resolve(if holds { then } else { otherwise }).content
            }
            _ => return None,
        })
    }

    fn text(&mut self, node: &Node) -> Option<String> {
        self.resolve(node).text().map(String::from)
    }

    fn reference(&mut self, name: &str) -> Content {
        let root = self.root;
        let entry = |section, field| root.get(section)?.get(name)?.get(field);
        let kind = entry("Parameters", "Type").and_then(Node::text);
        let kind = kind.unwrap_or_default();
        // The default of a parameter from Parameter Store is only where to look its value up.
        let default = if kind.starts_with("AWS::SSM::") { None } else { entry("Parameters", "Default") };
        let group = entry("Resources", "Properties").and_then(|it| it.get("LogGroupName"));
        match (default.and_then(Node::text), group) {
            _ if name == "AWS::NoValue" => Content::Null,
            (Some(default), _) => {
                let how = "its default is used, and the stack may have another value";
                self.notes.changed(format!("Parameters.{name}"), how);
                match kind.contains("List") {
                    true => split(&default.split(',').map(str::trim).join(","), ","),
                    false => Content::Text(default.into()),
                }
            }
            (None, Some(group)) => self.resolve(group).content,
            (None, None) => placeholder(name),
        }
    }

    fn substitute(&mut self, text: &str, variables: Option<&Node>) -> Content {
        static VARIABLE: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"\$\{([^}]*)\}").expect("the pattern is valid"));
        let replaced = VARIABLE.replace_all(text, |found: &Captures| {
            let name = &found[1];
            if let Some(literal) = name.strip_prefix('!') {
                return format!("${{{literal}}}");
            }
            let reference = Node::from(&serde_json::json!({"Ref": name}));
            let value = variables.and_then(|it| it.get(name)).unwrap_or(&reference);
            self.text(value).unwrap_or_default()
        });
        Content::Text(replaced.into())
    }

    fn condition(&mut self, name: &str) -> Option<bool> {
        let root = self.root;
        self.test(root.get("Conditions")?.get(name)?)
    }

    fn test(&mut self, node: &Node) -> Option<bool> {
        let [(function, argument)] = node.fields() else {
            return node.text()?.parse().ok();
        };
        self.work += size_of::<Node>();
        self.within_limits(|template| match (function.as_str(), argument.items()) {
            ("Condition", _) => template.condition(argument.text()?),
            ("Fn::Not", [inner]) => template.test(inner).map(|holds| !holds),
            ("Fn::Equals", [a, b]) => {
                let (a, b) = (template.text(a)?, template.text(b)?);
                (!has_placeholder(&a) && !has_placeholder(&b)).then(|| a == b)
            }
            ("Fn::And" | "Fn::Or", parts) => {
                // One part that is true decides an Or, and one that is false an And.
                let deciding = function == "Fn::Or";
                let parts = parts.iter().map(|part| template.test(part)).collect_vec();
                if parts.contains(&Some(deciding)) {
                    Some(deciding)
                } else if parts.contains(&None) {
                    None
                } else {
                    Some(!deciding)
                }
            }
            _ => None,
        })?
    }
}

fn split(text: &str, separator: &str) -> Content {
    if text.is_empty() {
        return Content::List(Vec::new());
    }
    let part = |part: &str| Node { at: None, content: Content::Text(part.into()) };
    Content::List(text.split(separator).map(part).collect())
}
