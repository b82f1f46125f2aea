//! Gives equal literals one identity, and equal computations, whichever executables they belong to.

use crate::{Generator, Result};
use braze_ir::{Class, Graph, Literal, Op, Region, TrapAttributes, Values};
use braze_runtime::fork::{Lazy, Lock};
use braze_runtime::prepared::Identity;
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::hash::{BuildHasher, Hash};
use std::sync::{Arc, Weak};

pub(crate) struct Interned<T> {
    pub value: T,
    pub identity: Identity,
}

/// By hash. Of two values that collide only the later can be found, which costs sharing and nothing else.
pub(crate) struct Table<T>(Lock<FxHashMap<u64, Weak<Interned<T>>>>);

pub(crate) static LITERALS: Table<Literal> = Table::new();
pub(crate) static RECIPES: Table<Recipe> = Table::new();

impl<T: Eq + Hash> Table<T> {
    const fn new() -> Self {
        Self(Lock::new(FxHashMap::with_hasher(FxBuildHasher)))
    }

    pub fn intern(&self, value: T) -> Arc<Interned<T>> {
        let (hash, mut table) = (FxBuildHasher.hash_one(&value), self.0.lock());
        if let Some(known) = table.get(&hash).and_then(Weak::upgrade).filter(|known| known.value == value) {
            return known;
        }
        if table.len() == table.capacity() {
            table.retain(|_, interned| interned.strong_count() > 0);
        }
        let interned = Arc::new(Interned { value, identity: Identity::unique() });
        table.insert(hash, Arc::downgrade(&interned));
        interned
    }
}

/// All that decides the results of a preparation, and the notes of its guards, apart from its sources.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct Recipe {
    generator: Generator,
    lines: Vec<Line>,
}

#[derive(PartialEq, Eq, Hash)]
enum Line {
    /// The lines of its regions come before it. Regions are equal only to their clones, so the op has blank ones.
    Node(Op, Values, TrapAttributes),
    Start,
    Return(Values),
}

impl Recipe {
    pub fn of(graph: &Graph, generator: Generator) -> Result<Self> {
        let mut recipe = Self { generator, lines: Vec::new() };
        recipe.write(graph)?;
        Ok(recipe)
    }

    fn write(&mut self, graph: &Graph) -> Result<()> {
        static BLANK: Lazy<Region> = Lazy::new();
        self.lines.push(Line::Start);
        for node in graph.nodes() {
            let blank =
                |region: &Region| self.write(region).map(|()| BLANK.get_or_init(|| Graph::default().into()).clone());
            let op = node.op.map_regions(blank)?;
            // The copies that layout makes have the traps of their dot, and no guard.
            let has_no_guard =
                node.traps.kinds.is_empty() || (op.only_moves_elements() && op.class() != Class::Elementwise);
            let traps = if has_no_guard { TrapAttributes::NONE } else { node.traps };
            self.lines.push(Line::Node(op, node.operands.clone(), traps));
        }
        self.lines.push(Line::Return(graph.results().into()));
        Ok(())
    }
}
