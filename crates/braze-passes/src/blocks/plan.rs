//! Decides which folds of huge values run in which loop, and what each loop computes for them.

use super::cuts::{Cut, Cuts, of_domain, of_operand};
use crate::union_find::leader_of;
use braze_ir::{BinaryOp, Graph, Node, Op, Value, row_major_strides};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::smallvec;
use std::collections::{BTreeMap, BTreeSet};

/// With more results than this, one member of a dot's batch is too large to be a tile. Its trips have to be long or many.
const MIN_RESULTS: usize = 1 << 16;
const MIN_TOTAL: usize = 1 << 21;
const AMPLE_RESULTS: usize = 1 << 18;
/// With more terms, storing a result costs little beside computing it.
const MAX_TERMS: usize = 256;
/// A dot is huge if it has this many results for each element of its operands.
const MIN_GROWTH: usize = 2;
/// A dot is computed in two loops only if it has this many results in all, and never in more.
const MIN_RECOMPUTED: usize = 1 << 24;
const MAX_LOOPS: usize = 2;
/// The most values that a loop computes.
const MAX_DEMANDS: usize = 1024;

/// Whether the node is a dot whose result is far larger than its operands, as the scores of attention are.
pub(super) fn is_seed(graph: &Graph, node: &Node) -> bool {
    let Op::Dot(dims) = &node.op else { return false };
    let [left, right, result] = [node.operands[0], node.operands[1], node.result(0)].map(|value| graph.ty(value));
    let count = |axes: &[usize]| axes.iter().map(|&axis| left.shape[axis]).product::<usize>();
    let each = result.elements() / count(&dims.batch[0]);
    (each >= AMPLE_RESULTS || (each > MIN_RESULTS && result.elements() >= MIN_TOTAL))
        && count(&dims.contracting[0]) <= MAX_TERMS
        && result.elements() / MIN_GROWTH >= left.elements() + right.elements()
}

/// The blocks of a seed: each has one member of its batch, and some rows along the longest free axis of one operand.
#[derive(Clone)]
struct Way {
    cuts: Cuts,
    grid: Grid,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Grid {
    pub members: usize,
    pub rows: usize,
    /// The seed's results in a row.
    pub columns: usize,
}

fn ways_of_seed(graph: &Graph, node: &Node) -> Vec<Way> {
    let (Op::Dot(dims), shape) = (&node.op, &graph.ty(node.result(0)).shape) else { unreachable!("a seed is a dot") };
    let batch = &shape[..dims.batch[0].len()];
    let first_right = graph.ty(node.operands[0]).rank() - dims.contracting[0].len();
    let way = |rows: usize| {
        let mut cuts: Cuts = smallvec![Cut::Whole; shape.len()];
        let digits = row_major_strides(batch).into_iter().enumerate().filter(|&(axis, _)| batch[axis] > 1);
        digits.for_each(|(axis, weight)| cuts[axis] = Cut::Member(weight));
        cuts[rows] = Cut::Rows;
        let columns = shape[batch.len()..].iter().product::<usize>() / shape[rows];
        Way { cuts, grid: Grid { members: batch.iter().product(), rows: shape[rows], columns } }
    };
    let sides = [batch.len()..first_right, first_right..shape.len()];
    sides.into_iter().filter_map(|axes| axes.max_by_key(|&axis| shape[axis])).map(way).collect()
}

/// A block of a value. For a [`Sink`], the cuts are those of its domain.
pub(super) type Demand = (Value, Cuts);

/// A reduction or a dot that makes something small of a huge value.
pub(super) struct Sink {
    pub position: usize,
    pub domain: Cuts,
    /// If it folds the rows too: what joins the results of its blocks.
    pub merge: Option<BinaryOp>,
}

pub(super) struct Loop {
    pub grid: Grid,
    pub sinks: Vec<Sink>,
    /// What a trip needs, in the order of the graph, each with whether it is computed there. The others are sliced.
    pub demands: BTreeMap<Demand, bool>,
    /// The positions of the nodes that depend on a sink, as far as the walk has come.
    pub dependents: BTreeSet<usize>,
    component: usize,
}

/// The loops, none of which has a sink between two of another's.
pub(super) fn plan(graph: &Graph) -> Vec<Loop> {
    let mut planner = Planner::new(graph);
    let mut loops = planner.loops();
    for (component, group) in loops.chunk_by(|a, b| a.component == b.component).map(|group| (group[0].component, group))
    {
        let Grid { members, rows, columns } = group[0].grid;
        let count = planner.loop_counts[&component];
        if count > MAX_LOOPS || (count > 1 && members * rows * columns < MIN_RECOMPUTED) {
            planner.refused.insert(component);
        }
    }
    // What the other loops take from these is then computed whole, so they stay valid.
    loops.retain(|own| !planner.refused.contains(&own.component));
    loops
}

struct Planner<'a> {
    graph: &'a Graph,
    /// Of each huge value: a seed, or what is made of one element by element.
    ways: FxHashMap<Value, Vec<Way>>,
    /// By position. Huge values that meet are of one *component*, whose leader is one of its seeds.
    leaders: Vec<usize>,
    /// The components that have to be stored whole after all.
    refused: FxHashSet<usize>,
    loop_counts: FxHashMap<usize, usize>,
}

impl<'a> Planner<'a> {
    fn new(graph: &'a Graph) -> Self {
        let (mut ways, mut leaders) = (FxHashMap::<Value, Vec<Way>>::default(), Vec::from_iter(0..graph.nodes().len()));
        for (position, node) in graph.nodes().iter().enumerate() {
            let huge = || node.operands.iter().enumerate().filter(|(_, operand)| ways.contains_key(operand));
            let Some((number, operand)) = huge().next() else {
                ways.extend(is_seed(graph, node).then(|| (node.result(0), ways_of_seed(graph, node))));
                continue;
            };
            for (_, &operand) in huge() {
                let pair = [position, graph.position(operand)].map(|member| leader_of(&mut leaders, member));
                leaders[pair[0].max(pair[1])] = pair[0].min(pair[1]);
            }
            if is_pointwise(&node.op) {
                let follow = |way: &Way| Some(Way { cuts: of_domain(graph, node, number, &way.cuts)?, grid: way.grid });
                let own = ways[operand].iter().filter_map(follow).collect();
                ways.insert(node.result(0), own);
            }
        }
        Self { graph, ways, leaders, refused: FxHashSet::default(), loop_counts: FxHashMap::default() }
    }

    fn loops(&mut self) -> Vec<Loop> {
        let (graph, mut loops) = (self.graph, Vec::<Loop>::new());
        // By component: the block of its leader that its first loop has. Later loops prefer the same.
        let mut habits = FxHashMap::<usize, Demand>::default();
        for result in graph.results().iter().filter(|result| self.ways.contains_key(result)) {
            self.refused.insert(leader_of(&mut self.leaders, graph.position(*result)));
        }
        for (position, node) in graph.nodes().iter().enumerate() {
            if let Some(open) = loops.last_mut()
                && node.operands.iter().any(|&operand| open.dependents.contains(&graph.position(operand)))
            {
                open.dependents.insert(position);
            }
            let huge = node.operands.iter().position(|operand| self.ways.contains_key(operand));
            let Some(number) = huge.filter(|_| !is_pointwise(&node.op)) else { continue };
            let component = leader_of(&mut self.leaders, position);
            if self.refused.contains(&component) {
                continue;
            }
            let sinks = || {
                self.ways[&node.operands[number]]
                    .iter()
                    .filter_map(|way| Some((self.sink(position, number, way)?, way.grid)))
            };
            if let Some(open) = loops.last_mut().filter(|open| open.component == component)
                && let Some((sink, demands)) = sinks()
                    .filter(|(_, grid)| *grid == open.grid)
                    .filter_map(|(sink, _)| self.demands(&sink, Some(open)).map(|demands| (sink, demands)))
                    .min_by_key(|(_, demands)| demands.len())
            {
                open.add(sink, demands);
                continue;
            }
            let habit = habits.get(&component);
            let fresh = sinks().filter_map(|(sink, grid)| Some((self.demands(&sink, None)?, sink, grid)));
            let rank = |(demands, sink, _): &(BTreeMap<Demand, bool>, Sink, Grid)| {
                (habit.is_some_and(|habit| !demands.contains_key(habit)), sink.merge.is_some())
            };
            let Some((demands, sink, grid)) = fresh.min_by_key(rank) else {
                self.refused.insert(component);
                continue;
            };
            if let Some(demand) = demands.keys().find(|(value, _)| graph.position(*value) == component) {
                habits.entry(component).or_insert_with(|| demand.clone());
            }
            *self.loop_counts.entry(component).or_default() += 1;
            let mut new =
                Loop { grid, sinks: Vec::new(), demands: BTreeMap::new(), dependents: BTreeSet::new(), component };
            new.add(sink, demands);
            loops.push(new);
        }
        loops
    }

    /// The node as a sink, if its operand of this number is cut this way.
    fn sink(&self, position: usize, number: usize, way: &Way) -> Option<Sink> {
        let (graph, node) = (self.graph, &self.graph.nodes()[position]);
        let merge = match &node.op {
            Op::Dot(_) => Some(BinaryOp::Add),
            Op::Reduce { body, .. } => body.as_monoid(),
            _ => return None,
        };
        let (domain, ty) = (of_domain(graph, node, number, &way.cuts)?, graph.ty(node.result(0)));
        let folded = &domain[ty.rank()..];
        let merge =
            if folded.contains(&Cut::Rows) { Some(merge.filter(|_| !ty.dtype.is_narrow_float())?) } else { None };
        let is_small = ty.elements() <= graph.ty(node.operands[number]).elements() / MIN_GROWTH;
        (is_small && folded.iter().all(|cut| !matches!(cut, Cut::Member(_)))).then_some(Sink {
            position,
            domain,
            merge,
        })
    }

    /// What a trip needs for the sink, besides what it has for those of the `open` loop. A value that depends on one of
    /// those can only be computed, and from the same block of it.
    fn demands(&self, sink: &Sink, open: Option<&Loop>) -> Option<BTreeMap<Demand, bool>> {
        let (graph, mut demands) = (self.graph, BTreeMap::new());
        let needs = |node: &Node, cuts: &[Cut]| -> Option<Vec<Demand>> {
            let demand = |(number, &operand)| Some((operand, of_operand(graph, node, number, cuts)?));
            node.operands.iter().enumerate().map(demand).collect()
        };
        let mut pending = needs(&graph.nodes()[sink.position], &sink.domain)?;
        while let Some(demand @ (value, _)) = pending.pop() {
            let (position, node) = (graph.position(value), graph.definition(value));
            let own = open.and_then(|open| open.sinks.iter().find(|sink| sink.position == position));
            if own.is_some_and(|own| own.merge.is_some() || own.domain != demand.1) || demands.len() > MAX_DEMANDS {
                return None;
            }
            if own.is_some()
                || demands.contains_key(&demand)
                || open.is_some_and(|open| open.demands.contains_key(&demand))
            {
                continue;
            }
            let is_needed =
                self.ways.contains_key(&value) || open.is_some_and(|open| open.dependents.contains(&position));
            let is_cut = demand.1.iter().any(|&cut| cut != Cut::Whole);
            let operands =
                needs(node, &demand.1).filter(|_| if is_needed { is_cut } else { is_better_remade(graph, node) });
            if is_needed && operands.is_none() {
                return None;
            }
            demands.insert(demand, operands.is_some());
            pending.extend(operands.into_iter().flatten());
        }
        Some(demands)
    }
}

impl Loop {
    fn add(&mut self, sink: Sink, demands: BTreeMap<Demand, bool>) {
        self.dependents.insert(sink.position);
        self.sinks.push(sink);
        self.demands.extend(demands);
    }
}

fn is_pointwise(op: &Op) -> bool {
    matches!(op, Op::Elementwise(_) | Op::Transpose(_) | Op::Reshape(_) | Op::Slice(_) | Op::Pad(_))
}

/// Whether a value from outside the loop costs less to compute by blocks than to store. A view does, and so does a mask,
/// which is long both ways.
fn is_better_remade(graph: &Graph, node: &Node) -> bool {
    let shape = &graph.ty(node.result(0)).shape;
    match &node.op {
        Op::Constant(_) => shape.is_empty(),
        Op::Elementwise(_) => shape.iter().filter(|&&extent| extent.saturating_mul(extent) >= MIN_RESULTS).count() >= 2,
        op => op.is_view() || matches!(op, Op::Iota { .. }),
    }
}
