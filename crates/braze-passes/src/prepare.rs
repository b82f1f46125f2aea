//! Splits the work that is the same on every call off a program, as hoisting does off a loop.
//!
//! What is left takes the *prepared* values as more parameters. The work falls into *preparations* that share nothing but
//! their sources, so that programs which differ in other ways, such as their batch size, have equal ones.

pub use crate::constants::{Constants, Weights};

use crate::constants::is_free;
use crate::union_find::leader_of;
use braze_ir::{Builder, Class, Graph, Literal, Node, Op, Result, Value};
use rustc_hash::FxHashSet;
use std::collections::BTreeMap;
use std::fmt;

/// What a preparation reads.
pub enum Source {
    /// One of the program's.
    Parameter(usize),
    Literal(Literal),
}

pub struct Preparation {
    /// It has a parameter for each source, and is in core form.
    pub graph: Graph,
    pub sources: Vec<Source>,
}

pub struct Split {
    /// Its parameters are the program's, and then the results of each preparation in turn.
    pub main: Graph,
    pub preparations: Vec<Preparation>,
}

/// Takes a graph in core form. Gives nothing if no value is worth keeping.
pub fn split(graph: &Graph, weights: &Weights) -> Result<Option<Split>> {
    let kept = weights.constants().map(|constants| choose_kept(graph, &constants, weights.max_bytes));
    let Some(kept) = kept.filter(|kept| !kept.is_empty()) else { return Ok(None) };
    let mut main = Builder::new();
    let mut copies: Vec<_> = graph.parameters().iter().copied().zip(main.parameters_of(graph)?).collect();
    let mut preparations = Vec::new();
    for Group { sources, results } in group(graph, &kept) {
        let mut builder = Builder::new();
        let inputs = as_parameters(graph, &mut builder, &sources)?;
        let outputs = graph.extract(&mut builder, inputs, &results, [])?;
        let source = |value: Value| match &graph.definition(value).op {
            Op::Constant(literal) => Source::Literal(literal.clone()),
            _ => Source::Parameter(graph.parameters().partition_point(|&earlier| earlier < value)),
        };
        let sources = sources.into_iter().map(source).collect();
        preparations.push(Preparation { graph: builder.finish(&outputs), sources });
        copies.extend(as_parameters(graph, &mut main, &results)?);
    }
    let results = graph.extract(&mut main, copies, graph.results(), [])?;
    Ok(Some(Split { main: main.finish(&results), preparations }))
}

/// Each of the graph's values, with a new parameter of the builder's.
fn as_parameters(graph: &Graph, builder: &mut Builder, values: &[Value]) -> Result<Vec<(Value, Value)>> {
    let add = |&value: &Value| {
        builder.set_location(graph.definition(value).location.clone());
        Ok((value, builder.parameter(graph.ty(value).clone())?))
    };
    values.iter().map(add).collect()
}

/// How the work that varies reads a constant value. Of several ways, the last one counts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Reading {
    /// A result that is constant is computed on each call, since the caller owns its buffer.
    None,
    /// In the order of its own elements.
    Pointwise,
    /// In an order that layout or the scheduler fits to how its source lies.
    AsItLies,
    /// As a whole buffer, so it is stored whether it is kept or not.
    Whole,
}

impl Reading {
    fn by(op: &Op) -> Self {
        match op.class() {
            Class::Elementwise => Reading::Pointwise,
            Class::Library | Class::External | Class::Control | Class::Scheduled => Reading::Whole,
            _ => Reading::AsItLies,
        }
    }
}

/// Walks back from the work that varies, along each path as far as the first value that is worth keeping.
fn choose_kept(graph: &Graph, constants: &Constants, mut room: usize) -> Vec<Value> {
    let (is_source, mut readings) = (find_sources(graph), vec![Reading::None; graph.value_count()]);
    let mut kept = Vec::new();
    for node in graph.nodes().iter().rev() {
        let mut of_operands = Reading::None;
        for value in node.results().rev() {
            let Some(cost) = constants.cost(graph, value) else {
                of_operands = Reading::by(&node.op);
                continue;
            };
            let (reading, bytes) = (readings[value.index()], graph.ty(value).bytes());
            let pays = match reading {
                Reading::None => continue,
                Reading::Pointwise if transposes_rows(graph, node) && !constants.is_widened(graph, value) => {
                    constants.has(graph, value)
                }
                Reading::Whole if constants.has(graph, value) => true,
                _ => cost.is_worth_keeping,
            };
            if pays && !is_source[value.index()] && bytes <= room {
                room -= bytes;
                kept.push(value);
                continue;
            }
            of_operands = of_operands.max(match node.op {
                Op::Elementwise(_) | Op::Reshape(_) | Op::Broadcast { .. } => reading.min(Reading::AsItLies),
                _ => Reading::by(&node.op),
            });
        }
        for operand in &node.operands {
            readings[operand.index()] = readings[operand.index()].max(of_operands);
        }
    }
    kept.reverse();
    kept
}

/// By value: whether it is the buffer of a parameter or a literal, perhaps under another name.
fn find_sources(graph: &Graph) -> Vec<bool> {
    let mut is_source = vec![false; graph.value_count()];
    for node in graph.nodes() {
        is_source[node.result(0).index()] = match node.op {
            Op::Parameter(_) | Op::Constant(_) => true,
            Op::Reshape(_) | Op::Repack(_) | Op::Materialize => is_source[node.operands[0].index()],
            _ => false,
        };
    }
    is_source
}

/// Whether the node is a transpose after which neighbours in a row are no longer neighbours in memory.
fn transposes_rows(graph: &Graph, node: &Node) -> bool {
    let Op::Transpose(permutation) = &node.op else { return false };
    let long_axes = || permutation.iter().filter(|&&axis| graph.ty(node.operands[0]).shape[axis] > 1);
    long_axes().next_back() != long_axes().max()
}

#[derive(Default)]
struct Group {
    sources: Vec<Value>,
    results: Vec<Value>,
}

/// Puts the kept values that have work in common together. What is free is made again by each group that needs it.
fn group(graph: &Graph, kept: &[Value]) -> Vec<Group> {
    // By value: what it is a view of, or else itself.
    let mut bases: Vec<Value> = Vec::with_capacity(graph.value_count());
    for node in graph.nodes() {
        match node.operands[..] {
            [operand] if is_free(&node.op) => bases.push(bases[operand.index()]),
            _ => bases.extend(node.results()),
        }
    }
    let (mut leaders, mut is_needed) = (Vec::from_iter(0..graph.nodes().len()), vec![false; graph.nodes().len()]);
    kept.iter().for_each(|&value| is_needed[graph.position(value)] = true);
    // Each source, after the position of a node that reads it.
    let mut reads = Vec::new();
    for (position, node) in graph.nodes().iter().enumerate().rev() {
        for base in node.operands.iter().map(|operand| bases[operand.index()]) {
            match &graph.definition(base).op {
                _ if !is_needed[position] => break,
                Op::Parameter(_) => reads.push((position, base)),
                Op::Constant(literal) if literal.ty().rank() > 0 => reads.push((position, base)),
                op if is_free(op) => {}
                _ => {
                    is_needed[graph.position(base)] = true;
                    let [own, other] = [position, graph.position(base)].map(|at| leader_of(&mut leaders, at));
                    leaders[own.max(other)] = own.min(other);
                }
            }
        }
    }
    let (mut groups, mut seen) = (BTreeMap::<usize, Group>::new(), FxHashSet::default());
    for &value in kept {
        groups.entry(leader_of(&mut leaders, graph.position(value))).or_default().results.push(value);
    }
    for (reader, source) in reads.into_iter().rev() {
        let leader = leader_of(&mut leaders, reader);
        groups.entry(leader).or_default().sources.extend(seen.insert((leader, source)).then_some(source));
    }
    groups.into_values().collect()
}

impl fmt::Display for Split {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.preparations.iter().try_for_each(|preparation| writeln!(f, "once:\n{}", preparation.graph))?;
        write!(f, "on each call:\n{}", self.main)
    }
}
