//! The graph of resources that one owner wants.

use std::fmt::{self, Display};

use serde::Serialize;

use super::environment::Alias;
use super::names::{Owner, OwnerKind};
use super::tags::Tags;
use super::wanted::{TargetGroup, Want};
use crate::api::{Kind, Ownership};

/// A resource before it has an ARN. Wanted resources refer to each other by it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
pub struct Id {
    pub kind: Kind,
    pub name: String,
}

impl Id {
    pub fn new(kind: Kind, name: impl Into<String>) -> Self {
        Self { kind, name: name.into() }
    }

    /// What a plan has in place of the ARN of a resource that does not exist yet.
    pub fn stand_in(&self) -> String {
        format!("(new {self})")
    }
}

impl Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.name)
    }
}

/// What a reference resolves to once the resource exists.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Output {
    /// An ARN, or an id where AWS takes those.
    pub id: String,
    pub alias: Option<Alias>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    pub id: Id,
    pub ownership: Ownership,
    pub want: Want,
    /// What must exist first: everything `want` refers to, and what it needs without naming it.
    pub after: Vec<Id>,
    /// In an environment's stack, how many services need it.
    pub users: Option<usize>,
}

impl Node {
    pub fn after(&mut self, ids: impl IntoIterator<Item = Id>) -> &mut Self {
        self.after.extend(ids);
        self
    }

    pub fn used_by(&mut self, users: usize) -> &mut Self {
        self.users = Some(users);
        self
    }

    pub fn id(&self) -> Id {
        self.id.clone()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Stack {
    pub owner: Owner,
    /// The tags of everything it owns.
    pub tags: Tags,
    /// Each node comes after those it depends on.
    pub nodes: Vec<Node>,
}

impl Stack {
    /// Converging to this destroys everything.
    pub fn empty(owner: Owner) -> Self {
        Self { tags: owner.tags(), owner, nodes: Vec::new() }
    }

    /// Adds a resource, unless it is there already.
    pub(super) fn add(&mut self, ownership: Ownership, id: Id, want: impl Into<Want>) -> &mut Node {
        let index = self.nodes.iter().position(|node| node.id == id).unwrap_or(self.nodes.len());
        if index == self.nodes.len() {
            self.push(ownership, id, want.into());
        }
        &mut self.nodes[index]
    }

    /// Adds a resource that is known to be new.
    pub(super) fn push(&mut self, ownership: Ownership, id: Id, want: Want) -> &mut Node {
        self.nodes.push_mut(Node { id, ownership, after: want.references(), want, users: None })
    }

    pub(super) fn own(&mut self, kind: Kind, name: &str, want: impl Into<Want>) -> &mut Node {
        self.add(Ownership::Owned, Id::new(kind, name), want)
    }

    pub(super) fn share(&mut self, kind: Kind, name: &str, want: impl Into<Want>) -> &mut Node {
        self.add(Ownership::Shared, Id::new(kind, name), want)
    }

    /// Adds someone else's resource, named by its ARN or id.
    pub(super) fn external(&mut self, kind: Kind, id: &str) -> &mut Node {
        self.add(Ownership::External, Id::new(kind, id), Output { id: id.into(), alias: None })
    }

    /// That of what its owner writes.
    pub fn ownership(&self) -> Ownership {
        match self.owner.kind() {
            OwnerKind::Service | OwnerKind::Job => Ownership::Owned,
            OwnerKind::Environment => Ownership::Shared,
        }
    }

    /// Whether this stack's owner is the one who writes `node`.
    pub fn writes(&self, node: &Node) -> bool {
        node.ownership == self.ownership()
    }

    pub fn wants<T: 'static>(&self) -> impl Iterator<Item = &T> {
        self.nodes.iter().filter_map(|node| node.want.as_any().downcast_ref())
    }

    pub fn want<T: 'static>(&self, id: &Id) -> Option<&T> {
        self.nodes.iter().find(|node| node.id == *id)?.want.as_any().downcast_ref()
    }

    /// Adds a resource of the owner's that has to be there before `later`, and after all else that has.
    pub fn insert_before(&mut self, later: &Id, id: Id, want: impl Into<Want>) {
        if let Some(place) = self.nodes.iter().position(|node| node.id == *later) {
            let after = self.nodes[place].after.clone();
            self.nodes[place].after.push(id.clone());
            self.nodes.insert(place, Node { id, ownership: Ownership::Owned, want: want.into(), after, users: None });
        }
    }

    pub fn of_kind(&self, kind: Kind) -> impl Iterator<Item = &Node> {
        self.nodes.iter().filter(move |node| node.id.kind == kind)
    }

    pub fn has_target_group(&self, name: &str) -> bool {
        self.wants::<TargetGroup>().any(|group| group.name == name)
    }
}
