//! Finds the values that are the same on every call, and estimates what each costs to compute afresh. Hoisting and
//! preparing both decide by it what runs ahead.

use crate::rewrite::{Carries, rewrite_chosen};
use crate::simplify::Simplifier;
use braze_ir::{Class, Graph, HostCall, Literal, Node, Op, Result, Value, Values};
use rustc_hash::{FxHashMap, FxHashSet};
use std::cell::RefCell;
use std::rc::Rc;

/// A literal of more bytes is a weight. JAX embeds up to as many, and passes larger constants as arguments.
const MAX_SMALL_LITERAL_BYTES: usize = 1024;
/// A value that is more times as large as the weights behind it is mostly repetition.
const MAX_GROWTH: f32 = 16.0;
/// So many additions for each element are lost in the time that it takes to load.
const LIGHT_WORK: f32 = 4.0;
/// That of an op which fusion always stores, and whose cost is not known.
const HEAVY_WORK: f32 = 64.0;
/// The additions that loading a byte from memory is worth.
const WORK_OF_BYTE: f32 = 8.0;
/// Loading a value of so few bytes costs little, whatever its dtype.
const MAX_CACHED_BYTES: usize = 64 << 10;
/// Fewer stay in cache from one trip of a loop to the next, even as f32.
const MIN_STREAMED_ELEMENTS: usize = 64 << 10;

/// The *weights* of a program: its large literals, and the parameters whose arguments are constant.
#[derive(Default)]
pub struct Weights {
    /// By parameter. `None` if nothing is to be prepared.
    parameters: Option<Rc<[bool]>>,
    /// The most that the program's prepared values may take.
    pub(crate) max_bytes: usize,
}

impl Weights {
    /// A program whose weights take more than `max_bytes` is treated as if it had none. That is asked only if it has some.
    pub fn of(graph: &Graph, parameters: &[usize], max_bytes: &dyn Fn() -> usize) -> Self {
        let parameter_bytes = parameters.iter().map(|&position| graph.ty(graph.parameters()[position]).bytes());
        let bytes = parameter_bytes.fold(literal_bytes(graph, &mut FxHashSet::default()), usize::saturating_add);
        let Some(max_bytes) = (bytes > 0).then(max_bytes).filter(|&limit| bytes <= limit) else {
            return Self::default();
        };
        let mut is_weight = vec![false; graph.parameters().len()];
        parameters.iter().for_each(|&position| is_weight[position] = true);
        Self { parameters: Some(is_weight.into()), max_bytes }
    }

    /// For the outermost graph, unless there are no weights.
    pub(crate) fn constants(&self) -> Option<Constants> {
        self.parameters.is_some().then(|| Constants::new(self.parameters.clone()))
    }

    /// As [`rewrite_ops`](crate::rewrite::rewrite_ops). Each function is also told the constants of the graph that it sees.
    ///
    /// Nothing is constant in a branch or a callee, since work is hoisted only out of loops.
    pub fn rewrite_ops(&self, graph: &Graph, selects: Select<'_>, rewrite: Rewrite<'_>) -> Result<Option<Graph>> {
        let mut by_graph = FxHashMap::default();
        if let Some(parameters) = &self.parameters {
            follow_into_loops(graph, parameters.clone(), &mut by_graph);
        }
        let choose = |graph: &Graph, carries| {
            let constants = || Constants::new(by_graph.get(&std::ptr::from_ref(graph)).cloned());
            let (of_original, of_copy) = (constants(), Rc::new(constants()));
            let chosen = graph.nodes().iter().filter(|node| selects(graph, node, carries, &of_original));
            chosen.map(|node| (node.result(0), (carries, of_copy.clone()))).collect()
        };
        rewrite_chosen(graph, &choose, &|cx, op, operands, (carries, of_copy)| {
            rewrite(cx, op, operands, carries, &of_copy)
        })
    }
}

type Select<'a> = &'a dyn Fn(&Graph, &Node, Carries, &Constants) -> bool;
type Rewrite<'a> = &'a dyn Fn(&mut Simplifier, &Op, &[Value], Carries, &Constants) -> Result<Values>;

fn is_weight(literal: &Literal) -> bool {
    literal.bytes().len() > MAX_SMALL_LITERAL_BYTES
}

/// Those of the large literals in a graph and its regions. `seen` has the addresses of the literals and regions so far.
fn literal_bytes(graph: &Graph, seen: &mut FxHashSet<*const u8>) -> usize {
    let mut bytes = 0;
    for node in graph.nodes() {
        if let Op::Constant(literal) = &node.op
            && is_weight(literal)
            && seen.insert(literal.bytes().as_ptr())
        {
            bytes += literal.bytes().len();
        } else if node.op.class() == Class::Control {
            for region in node.op.regions() {
                if seen.insert(std::ptr::from_ref::<Graph>(region).cast()) {
                    bytes += literal_bytes(region, seen);
                }
            }
        }
    }
    bytes
}

/// Records which parameters are weights, of a graph and of its loops' regions. A region that several loops share is taken
/// as the first has it, which can cost speed and nothing else.
fn follow_into_loops(graph: &Graph, parameters: Rc<[bool]>, by_graph: &mut FxHashMap<*const Graph, Rc<[bool]>>) {
    by_graph.insert(graph, parameters.clone());
    let constants = Constants::new(Some(parameters));
    for node in graph.nodes().iter().filter(|node| matches!(node.op, Op::While { .. })) {
        let is_weight = |(position, &operand)| position >= node.results().len() && constants.has(graph, operand);
        let parameters: Rc<[bool]> = node.operands.iter().enumerate().map(is_weight).collect();
        for region in node.op.regions() {
            if !by_graph.contains_key(&std::ptr::from_ref(&**region)) {
                follow_into_loops(region, parameters.clone(), by_graph);
            }
        }
    }
}

/// What an element of a constant value takes to compute afresh.
#[derive(Clone, Copy, Default)]
pub(crate) struct Cost {
    /// Loaded from the weight that it reads most of. Zero if it reads none, as an iota does.
    pub bytes: f32,
    /// In additions, along the longest path.
    pub work: f32,
    /// Whether loading the value from a copy takes less time than that.
    pub is_worth_keeping: bool,
}

/// Tells which values of one graph are the same on every call. The graph may grow between questions.
#[derive(Default)]
pub struct Constants {
    /// Whether each parameter is a weight. `None` where nothing is prepared.
    parameters: Option<Rc<[bool]>>,
    /// By value, as far as has been asked. `None` if it varies.
    costs: RefCell<Vec<Option<Cost>>>,
}

impl Constants {
    fn new(parameters: Option<Rc<[bool]>>) -> Self {
        Self { parameters, costs: RefCell::default() }
    }

    /// Whether the value comes from weights alone. If so, a [`Op::Materialize`] of it, or of anything else that is made
    /// of it and of literals, is computed on the first call and kept.
    pub fn has(&self, graph: &Graph, value: Value) -> bool {
        self.cost(graph, value).is_some_and(|cost| MAX_GROWTH * cost.bytes >= graph.ty(value).dtype.bytes() as f32)
    }

    /// Whether the value may differ from call to call.
    pub fn varies(&self, graph: &Graph, value: Value) -> bool {
        self.cost(graph, value).is_none()
    }

    /// Whether it comes from weights that take less memory than it would, as dequantized ones do.
    pub fn is_widened(&self, graph: &Graph, value: Value) -> bool {
        let bytes = graph.ty(value).dtype.bytes() as f32;
        self.cost(graph, value).is_some_and(|cost| 0.0 < cost.bytes && cost.bytes < bytes)
    }

    /// Whether it is large, and quicker to widen as it is read than to load from a copy.
    pub(crate) fn is_best_streamed(&self, graph: &Graph, value: Value) -> bool {
        self.cost(graph, value).is_some_and(|cost| !cost.is_worth_keeping)
            && matches!(graph.definition(value).op, Op::Elementwise(_))
            && graph.ty(value).elements() >= MIN_STREAMED_ELEMENTS
            && self.has(graph, value)
            && self.is_widened(graph, value)
    }

    pub(crate) fn cost(&self, graph: &Graph, value: Value) -> Option<Cost> {
        let (parameters, mut costs) = (self.parameters.as_deref()?, self.costs.borrow_mut());
        let first = costs.len();
        if first <= value.index() {
            let start = graph.nodes().partition_point(|node| node.result(0).index() < first);
            for node in &graph.nodes()[start..=graph.position(value)] {
                let is_constant = match node.op {
                    Op::Parameter(_) => {
                        graph.parameters().binary_search(&node.result(0)).is_ok_and(|at| parameters[at])
                    }
                    _ => may_run_once(node) && node.operands.iter().all(|operand| costs[operand.index()].is_some()),
                };
                for result in node.results() {
                    let cost = is_constant.then(|| cost_of(graph, node, result, &costs));
                    costs.push(cost);
                }
            }
        }
        costs[value.index()]
    }
}

/// Whether the op is sure to end, and to call nothing, so that it may run even if its loop makes no trip.
pub(crate) fn may_run_ahead(op: &Op) -> bool {
    let is_straight = |op: &Op| match op {
        Op::HostCall(call) => call.function == HostCall::POSITION,
        op => !matches!(op.class(), Class::Control | Class::External),
    };
    match op {
        Op::Case(branches) => branches.iter().flat_map(|branch| branch.nodes()).all(|node| is_straight(&node.op)),
        op => is_straight(op),
    }
}

/// Whether the op costs its readers nothing, so that storing it ahead would only add a copy.
pub(crate) fn is_free(op: &Op) -> bool {
    op.is_view() || matches!(op, Op::Constant(_) | Op::Iota { .. } | Op::Repack(_))
}

/// A position differs between devices, and a barrier of several operands is there to order them within a call.
fn may_run_once(node: &Node) -> bool {
    let is_in_branch = |test: fn(&Op) -> bool| node.op.regions().any(|it| it.nodes().iter().any(|own| test(&own.op)));
    let is_external = |op: &Op| op.class() == Class::External;
    may_run_ahead(&node.op)
        && !is_external(&node.op)
        && !is_in_branch(is_external)
        && (node.op != Op::Materialize || node.operands.len() == 1)
}

/// For a node whose operands are all constant.
fn cost_of(graph: &Graph, node: &Node, result: Value, costs: &[Option<Cost>]) -> Cost {
    let ty = graph.ty(result);
    let (own_bytes, elements) = (ty.dtype.bytes() as f32, ty.elements().max(1) as f32);
    let stored = Cost { bytes: own_bytes, ..Cost::default() };
    let own_work = match &node.op {
        Op::Parameter(_) => return stored,
        Op::Constant(literal) if is_weight(literal) => return stored,
        op if is_free(op) => 0.0,
        Op::Elementwise(op) => op.cost() as f32,
        Op::Dot(dims) => {
            dims.contracting[0].iter().map(|&axis| graph.ty(node.operands[0]).shape[axis] as f32).product()
        }
        op if matches!(op.class(), Class::Join | Class::IndexedRead) => 2.0,
        _ => HEAVY_WORK,
    };
    let (mut bytes, mut work) = (0f32, 0f32);
    for &operand in &node.operands {
        let share = match node.op {
            Op::Concatenate(_) => 1.0,
            _ => (graph.ty(operand).elements() as f32 / elements).min(1.0),
        };
        let cost = costs[operand.index()].unwrap_or_default();
        (bytes, work) = (bytes.max(share * cost.bytes), work.max(share * cost.work));
    }
    work += own_work;
    if bytes == 0.0 || is_free(&node.op) {
        return Cost { bytes, work, is_worth_keeping: false };
    }
    let added_bytes = if ty.bytes() > MAX_CACHED_BYTES { own_bytes - bytes } else { 0.0 };
    let is_worth_keeping = work > LIGHT_WORK + WORK_OF_BYTE * added_bytes && MAX_GROWTH * bytes >= own_bytes;
    // What follows a barrier, or a narrower copy, is weighed against loading that.
    match node.op == Op::Materialize || added_bytes < 0.0 {
        true => Cost { is_worth_keeping: true, ..stored },
        false => Cost { bytes, work, is_worth_keeping },
    }
}
