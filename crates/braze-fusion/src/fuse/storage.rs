//! Decides which values are stored, by counting how often each would be evaluated if it were fused.

use super::expression::long_axes;
use super::joins::{Rearrangement, is_interleaving, is_one_stage};
use super::order::{unshaped, updated_operands};
use crate::affine::InductionVariable;
use crate::stage::BufferId;
use braze_ir::{Class, DType, DotDims, Elementwise, Graph, Node, Op, Value};
use braze_passes::affine::find_affine;
use braze_passes::simplify::MAX_FUSED_PIECES;
use rustc_hash::FxBuildHasher;
use smallvec::{SmallVec, smallvec};
use std::hash::BuildHasher;

/// A value with several users that costs more than this is expected to be stored.
const SHARED_COST: u32 = 3;
/// How many copies of an op's code may exist. Chained stencils would multiply them without bound.
const MAX_COPIES: usize = 8;
/// The greatest cost of all the copies of a value beyond the first, however seldom each runs.
const MAX_COPIED_COST: usize = 200;
/// Bounds the recursion that builds a stage.
const MAX_DEPTH: u16 = 96;
/// Each reshape on a path may multiply the size of an index.
const MAX_RESHAPES: u8 = 4;
/// From these sizes on, what cannot be done a whole vector at a time costs more than a store.
const MIN_INTERLEAVED_ROWS: f32 = 16.0;
const MIN_SLIDING_LENGTH: usize = 16;

/// What fusion is told of a machine. The unit is an addition.
pub trait Costs {
    /// Of storing an element and loading it again.
    fn store(&self) -> f32;

    /// How many elements a dot evaluates of one operand, given what each of them costs.
    fn dot_evaluations(&self, graph: &Graph, dot: &Node, dims: &DotDims, side: usize, cost: u32) -> f32;
}

/// A time in a region. Node `i` of the run order runs at `i + 1`.
pub type Time = u32;
pub const FOREVER: Time = Time::MAX;

/// One place where a fused value's code would stand: a stage, and the way that it indexes the value.
#[derive(Clone, Copy)]
struct Site {
    id: u64,
    evaluations: f32,
}

type Sites = SmallVec<[Site; 2]>;

/// What is known of a value once all its users have been seen.
#[derive(Clone, Default)]
pub struct Usage {
    /// Why it is stored, if it is.
    pub stored: Option<&'static str>,
    /// When the last stage that reads it runs, fused users included. 0 if nothing does.
    pub last_read: Time,
    /// The buffer that it, or an in-place update of it, has to end up in.
    pub destination: Option<BufferId>,
    /// Whether much of it is read along rows at a moving offset, so that no loop can be cut at a border in it.
    has_moving_border: bool,
    /// Each component of an index vector is read on its own, so joining them would be for nothing.
    is_gather_index: bool,
    sites: Sites,
    depth: u16,
    reshapes: u8,
}

/// Whether each of the node's results, if stored, is its operand's buffer under another name.
pub fn is_alias(op: &Op) -> bool {
    matches!(op, Op::Reshape(_) | Op::Repack(_) | Op::Materialize)
}

/// By value. `destinations` has a buffer for each result of the graph.
pub fn decide(
    graph: &Graph,
    order: &[usize],
    destinations: &[BufferId],
    induction_variables: &[InductionVariable],
    handed: &dyn Costs,
) -> Vec<Usage> {
    let mut decider = Decider {
        graph,
        handed,
        costs: recomputation_costs(graph),
        is_affine: find_affine(graph, induction_variables.iter().map(|variable| variable.parameter)),
        overwritten: vec![FOREVER; graph.value_count()],
        usages: vec![Usage::default(); graph.value_count()],
    };
    for (&result, &destination) in graph.results().iter().zip(destinations).rev() {
        let usage = &mut decider.usages[result.index()];
        (usage.stored, usage.last_read, usage.destination) = (Some("is a result"), FOREVER, Some(destination));
    }
    let timed_nodes = || order.iter().enumerate().map(|(turn, &position)| (turn as Time + 1, &graph.nodes()[position]));
    for (time, node) in timed_nodes() {
        updated_operands(node).for_each(|(operand, _)| decider.overwritten[unshaped(graph, operand).index()] = time);
    }
    timed_nodes().rev().for_each(|(time, node)| decider.visit(node, time));
    decider.usages
}

/// Whether an element of the op's result can be computed on its own, from elements of its operands.
pub fn is_fusible(op: &Op) -> bool {
    matches!(op.class(), Class::Source | Class::Elementwise | Class::View | Class::Join | Class::IndexedRead)
}

/// Why the op's results are stored whatever their users are.
fn inherent_reason(op: &Op) -> Option<&'static str> {
    match op {
        Op::Constant(literal) if literal.ty().elements() == 1 => None,
        Op::Pad(padding) if padding.iter().any(|axis| axis.interior > 0) => Some("has interior padding"),
        Op::Parameter(_) | Op::Constant(_) => Some(op.name()),
        op if is_fusible(op) => None,
        op => Some(op.name()),
    }
}

/// An estimate of what computing one element of each value costs, with all that is likely to be fused into it.
fn recomputation_costs(graph: &Graph) -> Vec<u32> {
    let mut users = vec![0u32; graph.value_count()];
    graph.nodes().iter().flat_map(|node| &node.operands).for_each(|operand| users[operand.index()] += 1);
    let mut costs = vec![1; graph.value_count()];
    for node in graph.nodes().iter().filter(|node| inherent_reason(&node.op).is_none()) {
        let operand_cost = |operand: &Value| match costs[operand.index()] {
            cost if cost > SHARED_COST && users[operand.index()] > 1 => 1,
            cost => cost,
        };
        let operands = || node.operands.iter().map(operand_cost).fold(0, u32::saturating_add);
        costs[node.result(0).index()] = match node.op {
            Op::Constant(_) | Op::Broadcast { .. } => 0,
            Op::Elementwise(op) => operands().saturating_add(op.cost()),
            Op::Concatenate(_) => match Rearrangement::of(graph, node) {
                Some(view) => operand_cost(&view.source),
                None => node.operands.iter().map(operand_cost).fold(0, u32::max).saturating_add(2),
            },
            Op::Pad(_) => operands().saturating_add(3),
            Op::Gather(_) => operands().saturating_add(2),
            Op::DynamicSlice(_) => operand_cost(&node.operands[0]),
            _ if matches!(node.op.class(), Class::Source | Class::View) => operands(),
            _ => unreachable!("{} is fusible, and has no cost", node.op.name()),
        };
    }
    costs
}

struct Decider<'a> {
    graph: &'a Graph,
    handed: &'a dyn Costs,
    costs: Vec<u32>,
    is_affine: Vec<bool>,
    /// By value: when an op would like to update it in place.
    overwritten: Vec<Time>,
    usages: Vec<Usage>,
}

impl Decider<'_> {
    fn elements(&self, value: Value) -> f32 {
        self.graph.ty(value).elements() as f32
    }

    fn evaluations_of(&self, value: Value) -> f32 {
        self.usages[value.index()].sites.iter().map(|site| site.evaluations).sum()
    }

    fn visit(&mut self, node: &Node, time: Time) {
        if let Op::Gather(_) = node.op {
            self.usages[node.operands[1].index()].is_gather_index = true;
            let base = node.operands[0];
            self.usages[base.index()].has_moving_border |= self.elements(node.result(0)) >= 2.0 * self.elements(base);
        }
        if let Op::DynamicSlice(sizes) = &node.op {
            let (base, result) = (node.operands[0], node.result(0));
            let slides = sizes.last() < self.graph.ty(base).shape.last() && sizes.last() >= Some(&MIN_SLIDING_LENGTH);
            self.usages[base.index()].has_moving_border |= slides && 4.0 * self.elements(result) >= self.elements(base);
        }
        if let Some(reason) = inherent_reason(&node.op) {
            node.results().for_each(|result| self.usages[result.index()].stored = Some(reason));
            return self.visit_stored(node, time);
        }
        let result = node.result(0).index();
        self.usages[result].stored = self.usages[result].stored.or_else(|| self.reason_to_store(node));
        if self.usages[result].stored.is_some() {
            return self.visit_stored(node, time);
        }

        let mut sites = std::mem::take(&mut self.usages[result].sites);
        let Usage { last_read, depth, reshapes, .. } = self.usages[result];
        let reshapes = reshapes + u8::from(self.mixes_axes(node));
        let rearranged = Rearrangement::of(self.graph, node).map(|view| view.source);
        for &operand in rearranged.as_ref().map_or(&node.operands[..], std::slice::from_ref) {
            // Any other op has an index of its own for each operand, even if two are the same value.
            if !self.keeps_index(node) {
                sites.iter_mut().for_each(|site| site.id = FxBuildHasher.hash_one((site.id, time)));
            }
            self.add_sites(operand, &sites, last_read);
            let usage = &mut self.usages[operand.index()];
            (usage.depth, usage.reshapes) = (usage.depth.max(depth + 1), usage.reshapes.max(reshapes));
        }
    }

    fn mixes_axes(&self, node: &Node) -> bool {
        match node.op {
            Op::Reshape(_) => !self.keeps_long_axes(node),
            _ => Rearrangement::of(self.graph, node).is_some(),
        }
    }

    fn keeps_long_axes(&self, node: &Node) -> bool {
        long_axes(&self.graph.ty(node.operands[0]).shape).eq(long_axes(&self.graph.ty(node.result(0)).shape))
    }

    /// Whether the op reads its operands at its own index, axes of extent 1 aside.
    fn keeps_index(&self, node: &Node) -> bool {
        match &node.op {
            Op::Elementwise(_) => true,
            Op::Reshape(_) => self.keeps_long_axes(node),
            Op::Broadcast { axes, .. } => axes.is_sorted() && self.keeps_long_axes(node),
            _ => false,
        }
    }

    /// The refusals to fuse.
    fn reason_to_store(&self, node: &Node) -> Option<&'static str> {
        let value = node.result(0);
        let usage = &self.usages[value.index()];
        let base = *node.operands.first()?;
        let is_part = (matches!(node.op, Op::Slice(_)) || node.op.class() == Class::IndexedRead)
            && 2.0 * self.elements(value) <= self.elements(base);
        if is_part && usage.last_read > self.overwritten[unshaped(self.graph, base).index()] {
            return Some("is needed after its source is overwritten");
        }
        if usage.depth > MAX_DEPTH && !matches!(node.op, Op::Broadcast { .. } if self.elements(base) == 1.0) {
            return Some("ends a chain that is too long for one stage");
        }
        if usage.reshapes >= MAX_RESHAPES && self.mixes_axes(node) {
            return Some("is read through too many reshapes");
        }
        if usage.has_moving_border && matches!(node.op, Op::Concatenate(_) | Op::Pad(_)) {
            return Some("is read at an offset that only a run knows");
        }
        let is_index = self.is_affine[value.index()];
        if is_interleaving(self.graph, node)
            && !is_index
            && !usage.is_gather_index
            && self.elements(base) >= MIN_INTERLEAVED_ROWS
            && 2.0 * self.evaluations_of(value) >= self.elements(value)
        {
            return Some("has narrow pieces");
        }
        // Such as the weights of one layer, in a loop over layers.
        let is_window = matches!((&node.op, &self.graph.definition(base).op), (Op::DynamicSlice(_), Op::Parameter(_)));
        if node.op.is_view() || is_window || Rearrangement::of(self.graph, node).is_some() {
            return None;
        }
        let (from, to) = (self.graph.ty(base).dtype, self.graph.ty(value).dtype);
        if node.op == Elementwise::Convert(to).into() && from.is_integer() && to.is_integer() {
            let is_narrower = |narrow: DType, wide: DType| narrow.bytes() < wide.bytes().min(4);
            let is_streamed = |site: &Site| site.evaluations <= self.elements(value);
            // Each load extends its elements for nothing, and a stencil can then stay in narrow lanes.
            if is_narrower(from, to) && usage.sites.iter().take(MAX_COPIES).all(is_streamed) {
                return None;
            }
            if is_narrower(to, from) && matches!(self.graph.definition(base).op, Op::Reduce { .. }) {
                return Some("is all that is kept of a reduction");
            }
        }
        let (cost, copies) = (self.costs[value.index()], usage.sites.len());
        let repeats = self.evaluations_of(value) / self.elements(value) - 1.0;
        if cost.max(1) as f32 * repeats > self.handed.store() && !is_index {
            return Some("costs more to recompute than to load");
        }
        if copies > MAX_COPIES || copies.saturating_sub(1) * cost as usize > MAX_COPIED_COST {
            return Some("would be copied into too many places");
        }
        (matches!(node.op, Op::Concatenate(_)) && node.operands.len() > MAX_FUSED_PIECES).then_some("has many pieces")
    }

    fn add_sites(&mut self, value: Value, sites: &[Site], time: Time) {
        let usage = &mut self.usages[value.index()];
        usage.last_read = usage.last_read.max(time);
        for site in sites {
            if usage.sites.iter().any(|known| known.id == site.id) {
                continue;
            }
            match usage.sites.get_mut(MAX_COPIES) {
                Some(others) => others.evaluations += site.evaluations,
                None => usage.sites.push(*site),
            }
        }
    }

    fn visit_stored(&mut self, node: &Node, time: Time) {
        for (operand, result) in updated_operands(node) {
            if self.usages[operand.index()].last_read <= time {
                self.pass_destination(result, operand);
            }
            if let Op::Reshape(_) = self.graph.definition(operand).op {
                self.usages[operand.index()].stored = Some("is updated in place");
            }
        }
        if is_alias(&node.op) {
            for (&operand, result) in node.operands.iter().zip(node.results()) {
                let Usage { stored, last_read, .. } = self.usages[result.index()];
                self.pass_destination(result, operand);
                self.usages[operand.index()].stored = stored;
                self.add_sites(operand, &[], last_read);
            }
            return;
        }
        let shares_index = matches!(node.op, Op::Elementwise(_) | Op::Reduce { .. }) || is_one_stage(self.graph, node);
        for (number, &operand) in node.operands.iter().enumerate() {
            let Some(evaluations) = self.evaluations(node, number) else {
                self.usages[operand.index()].stored = Some("is an operand of a call or of control flow");
                self.add_sites(operand, &[], time);
                continue;
            };
            let position = if shares_index { 0 } else { number };
            let sites: Sites = smallvec![Site { id: FxBuildHasher.hash_one((time, position)), evaluations }];
            self.add_sites(operand, &sites, time);
        }
    }

    fn pass_destination(&mut self, from: Value, to: Value) {
        let destination = self.usages[from.index()].destination;
        let usage = &mut self.usages[to.index()];
        usage.destination = usage.destination.or(destination);
    }

    /// How many elements of an operand a stored node evaluates, or nothing if it takes the operand as a buffer.
    fn evaluations(&self, node: &Node, number: usize) -> Option<f32> {
        let (operands, results) = (&node.operands, node.results().len());
        let own = self.elements(operands[number]);
        use braze_ir::Class::*;
        Some(match &node.op {
            Op::While { .. } if number >= results => return None,
            Op::Dot(dims) => {
                self.handed.dot_evaluations(self.graph, node, dims, number, self.costs[operands[number].index()])
            }
            Op::DynamicUpdateSlice if number >= 2 => self.elements(operands[1]),
            Op::While { .. } | Op::Call(_) | Op::DynamicUpdateSlice | Op::Scatter { .. } | Op::Concatenate(_) => own,
            Op::Reduce { .. } if number < results => own,
            Op::Pad(_) | Op::ReduceSegments { .. } if number == 0 => own,
            Op::ReduceSegments { .. } => return None,
            op => match op.class() {
                Source | Elementwise | Bits | View | Join | Barrier | IndexedRead | IndexedUpdate | Fold
                | Contraction => self.elements(node.result(0)),
                Blockwise => own,
                Sort | Library | External | Control | Scheduled => return None,
            },
        })
    }
}
