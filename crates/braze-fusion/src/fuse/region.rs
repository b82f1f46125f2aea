//! Gives each stored value of a region a buffer, in place where the old contents are dead, and emits its tasks.

use super::expression::StageBuilder;
use super::joins::{is_framed, is_one_stage};
use super::labels::{self, Labels};
use super::order::run_order;
use super::storage::{self, Costs, Time, Usage, is_alias, is_fusible};
use crate::affine::InductionVariable;
use crate::index::Index;
use crate::stage::{BufferId, Stage};
use crate::task::{Buffer, Program, Task, Work};
use braze_ir::{Blockwise, Error, Graph, Literal, Metadata, Node, Op, Region, Result, TensorType, Value};
use braze_plan::{Label, Place};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::collections::BTreeSet;

/// A smaller tensor is copied in a few instructions.
const MIN_REWRITTEN_ELEMENTS: usize = 256;

/// A function that stays a call. It has one set of buffers, which all its callers fill and empty.
#[derive(Clone)]
pub struct Callee {
    pub function: usize,
    pub inputs: Vec<BufferId>,
    pub outputs: Vec<BufferId>,
    /// The outputs, and the inputs and outputs of all that it calls in turn, which its own callers may be using too.
    pub overwritten: Vec<BufferId>,
}

pub struct Fuser<'c> {
    pub program: Program<Stage>,
    pub costs: &'c dyn Costs,
    pub callees: FxHashMap<Region, Callee>,
    /// In the function that is being fused.
    pub overwritten_by_calls: BTreeSet<BufferId>,
}

pub struct Fused {
    pub tasks: Vec<Task<Stage>>,
    /// Where each result is computed. The last tasks move it from there to its destination.
    pub sources: Vec<BufferId>,
}

impl Fuser<'_> {
    /// The tasks that take a graph from `parameters` to `destinations`. They write no other buffer that exists yet.
    /// A parameter may share its buffer with a destination.
    pub fn region(
        &mut self,
        graph: &Graph,
        parameters: &[BufferId],
        destinations: &[BufferId],
        induction_variables: &[InductionVariable],
    ) -> Result<Fused> {
        let results: FxHashMap<BufferId, Value> =
            destinations.iter().copied().zip(graph.results().iter().copied()).collect();
        let replaced = parameters.iter().zip(graph.parameters());
        let replaced: Vec<_> =
            replaced.filter_map(|(buffer, &parameter)| Some((*results.get(buffer)?, parameter))).collect();
        let order = run_order(graph, &replaced);
        let usages = storage::decide(graph, &order, destinations, induction_variables, self.costs);
        let mut region = RegionFuser {
            fuser: self,
            graph,
            usages,
            induction_variables,
            stored: vec![None; graph.value_count()],
            busy_until: destinations.iter().map(|&buffer| (buffer, 0)).collect(),
            time: 0,
            metadata: Metadata::default(),
            label: Label::default(),
            tasks: Vec::new(),
        };
        graph.parameters().iter().zip(parameters).for_each(|(&parameter, &buffer)| region.bind(parameter, buffer));
        let labels = Labels::new(graph, &region.usages);
        for node in order.into_iter().map(|position| &graph.nodes()[position]) {
            region.time += 1;
            if node.results().any(|result| region.usages[result.index()].stored.is_some()) {
                region.metadata = node.metadata();
                region.label = labels.of(graph, node);
                region.node(node).map_err(|error| error.at(&node.location))?;
            }
        }
        region.deliver(destinations);
        Ok(Fused { sources: region.buffers_of(graph.results()), tasks: region.tasks })
    }
}

pub struct RegionFuser<'a, 'c> {
    pub fuser: &'a mut Fuser<'c>,
    pub graph: &'a Graph,
    pub usages: Vec<Usage>,
    induction_variables: &'a [InductionVariable],
    stored: Vec<Option<BufferId>>,
    /// For each buffer that the region may write, when what it holds is last read.
    busy_until: FxHashMap<BufferId, Time>,
    time: Time,
    metadata: Metadata,
    label: Label,
    pub tasks: Vec<Task<Stage>>,
}

impl RegionFuser<'_, '_> {
    fn node(&mut self, node: &Node) -> Result<()> {
        let result = node.result(0);
        match &node.op {
            Op::Parameter(_) => {}
            Op::Constant(literal) if literal.ty().elements() != 1 => self.constant(result, literal),
            Op::Materialize => self.barrier(node),
            op if is_alias(op) => self.bind(result, self.buffer(node.operands[0])),
            Op::Concatenate(axis) => self.concatenate(node, *axis),
            Op::Pad(padding) if padding.iter().any(|axis| axis.interior > 0) => {
                let buffer = self.allocate(result);
                self.emit_into(self.builder().fill(node.operands[1], &self.graph.ty(result).shape), &[buffer]);
                self.emit_into(self.builder().pad_operand(node, padding), &[buffer]);
                self.bind(result, buffer);
            }
            Op::Pad(padding) if is_framed(self.graph, node, padding) => {
                let buffer = self.allocate(result);
                self.emit_into(self.builder().pad_operand(node, padding), &[buffer]);
                for (axis, edges) in padding.iter().enumerate().filter(|(_, edges)| edges.low + edges.high > 0) {
                    self.emit_into(self.builder().pad_edges(node, axis, *edges), &[buffer]);
                }
                self.bind(result, buffer);
            }
            Op::Reduce { axes, body, any_order } => {
                self.emit(node, self.builder().reduce(node, axes, body, *any_order))
            }
            Op::Cumulative { axis, reverse, body } => {
                self.emit(node, self.builder().cumulative(node, *axis, *reverse, body))
            }
            Op::ReduceSegments { axis, body } => self.emit(node, self.builder().reduce_segments(node, *axis, body)),
            Op::DynamicUpdateSlice if self.is_best_rewritten(node) => self.emit(node, self.builder().whole(result)),
            Op::DynamicUpdateSlice => self.update(node, |builder, _| builder.slice_update(node)),
            Op::Scatter { dims, body, .. } => {
                self.update(node, |builder, targets| builder.scatter(node, dims, body, targets))
            }
            Op::Dot(dims) => self.emit(node, self.builder().dot(node, dims)),
            Op::Sort { order, .. } => self.sort(node, order),
            Op::Library(op) => self.library_op(node, op),
            Op::HostCall(call) => self.host_call(node, call),
            Op::CustomCall(call) => self.custom_call(node, call),
            Op::Exchange(exchange) => self.exchange(node, exchange),
            Op::Blockwise(code) => self.blockwise(node, code),
            Op::While { condition, body } => self.while_loop(node, condition, body)?,
            Op::Case(branches) => self.case(node, branches)?,
            Op::Call(callee) => self.call(node, callee)?,
            Op::Scheduled(scheduled) => self.pipeline(node, &scheduled.pipeline),
            op if is_fusible(op) => self.emit(node, self.builder().whole(result)),
            op => return Err(Error::internal(format!("{} is not in core form", op.name()))),
        }
        Ok(())
    }

    fn barrier(&mut self, node: &Node) {
        for (result, &operand) in node.results().zip(&node.operands) {
            match &self.graph.definition(operand).op {
                // Even a single element stays in memory, where no later stage can fold it.
                Op::Constant(literal) if literal.ty().elements() == 1 => self.constant(result, literal),
                _ => self.bind(result, self.buffer(operand)),
            }
        }
        if node.operands.len() > 1 {
            self.push(Work::Barrier(node.results().map(|result| self.buffer(result)).collect()));
        }
    }

    fn constant(&mut self, value: Value, literal: &Literal) {
        let program = &mut self.fuser.program;
        let buffer = program.buffers.add(literal.ty(), Some(Place::Constant(program.constants.len())), "is a constant");
        program.constants.push(literal.clone());
        self.bind(value, buffer);
    }

    pub fn builder(&self) -> StageBuilder<'_> {
        StageBuilder::new(self.graph, &self.stored, self.induction_variables)
    }

    pub fn buffer(&self, value: Value) -> BufferId {
        self.stored[value.index()].expect("an operand that is taken as a buffer is stored")
    }

    pub fn bind(&mut self, value: Value, buffer: BufferId) {
        self.stored[value.index()] = Some(buffer);
        if let Some(busy_until) = self.busy_until.get_mut(&buffer) {
            *busy_until = self.usages[value.index()].last_read.max(self.time).max(*busy_until);
        }
    }

    pub fn task(&self, work: Work<Stage>) -> Task<Stage> {
        let label = labels::of_contents(&work).unwrap_or_else(|| self.label.clone());
        Task { work, metadata: self.metadata.clone(), label }
    }

    pub fn push(&mut self, work: Work<Stage>) {
        self.tasks.push(self.task(work));
    }

    /// Whether the region may write the buffer, and nothing after the current node reads what it holds.
    pub fn is_expiring(&self, buffer: BufferId) -> bool {
        self.busy_until.get(&buffer).is_some_and(|&busy_until| busy_until <= self.time)
    }

    pub fn temporary(&mut self, ty: &TensorType, reason: &'static str) -> BufferId {
        let buffer = self.fuser.program.buffers.add(ty, None, reason);
        self.busy_until.insert(buffer, self.time);
        buffer
    }

    /// A buffer for a value: its destination if that is free, or expires now and `may_overwrite` agrees.
    pub fn allocate_over(&mut self, value: Value, may_overwrite: impl FnOnce(BufferId) -> bool) -> BufferId {
        let Usage { destination, stored, .. } = self.usages[value.index()];
        match destination {
            Some(buffer)
                if self.busy_until[&buffer] < self.time || (self.is_expiring(buffer) && may_overwrite(buffer)) =>
            {
                self.busy_until.insert(buffer, self.time);
                buffer
            }
            _ => self.temporary(self.graph.ty(value), stored.unwrap_or_default()),
        }
    }

    pub fn allocate(&mut self, value: Value) -> BufferId {
        self.allocate_over(value, |_| false)
    }

    pub fn emit_into(&mut self, mut stage: Stage, buffers: &[BufferId]) {
        stage.stores.iter_mut().zip(buffers).for_each(|(store, &buffer)| store.buffer = buffer);
        self.push(Work::Compute(stage));
    }

    /// Emits a stage that has one store for each result of the node.
    pub fn emit(&mut self, node: &Node, stage: Stage) {
        let mut buffers = SmallVec::<[BufferId; 2]>::new();
        for (result, store) in node.results().zip(&stage.stores) {
            let buffer = self.allocate_over(result, |buffer| reads_only_what_it_replaces(&stage, buffer, &store.index));
            self.bind(result, buffer);
            buffers.push(buffer);
        }
        self.emit_into(stage, &buffers);
    }

    fn blockwise(&mut self, node: &Node, code: &Blockwise) {
        let mut targets = Vec::new();
        for (result, block) in node.results().zip(&code.result_blocks) {
            let buffer = self.allocate(result);
            self.bind(result, buffer);
            targets.extend(std::iter::repeat_n(buffer, block.elements()));
        }
        self.emit_into(self.builder().blockwise(node, code), &targets);
    }

    fn concatenate(&mut self, node: &Node, axis: usize) {
        let (graph, result) = (self.graph, node.result(0));
        if is_one_stage(graph, node) {
            let stage = self.builder().interleaved(node, axis);
            let is_stored_here = |index: &Index| stage.stores.iter().any(|store| store.index == *index);
            let buffer = self
                .allocate_over(result, |buffer| stage.loads().all(|load| load.0 != buffer || is_stored_here(load.1)));
            self.emit_into(stage, &vec![buffer; node.operands.len()]);
            return self.bind(result, buffer);
        }
        let (buffer, mut start) = (self.allocate(result), 0);
        for &piece in &node.operands {
            let stage =
                self.builder().placed(piece, &graph.ty(result).shape, |_, at| at[axis] = at[axis].clone() + start);
            self.emit_into(stage, &[buffer]);
            start += graph.ty(piece).shape[axis] as i64;
        }
        self.bind(result, buffer);
    }

    /// For each result of the node, a buffer that holds the operand of the same number and may be overwritten.
    /// None of them is among `spared`.
    pub fn take_operands(&mut self, node: &Node, spared: &[BufferId]) -> Vec<BufferId> {
        let mut taken: rustc_hash::FxHashSet<BufferId> = spared.iter().copied().collect();
        let take = |(result, &operand): (Value, &Value)| match self.stored[operand.index()] {
            Some(buffer) if self.is_expiring(buffer) && taken.insert(buffer) => buffer,
            _ => {
                let buffer = self.allocate(result);
                self.emit_into(self.builder().whole(operand), &[buffer]);
                buffer
            }
        };
        node.results().zip(&node.operands).map(take).collect()
    }

    /// Whether an update replaces most of its base, and doing so in place would take a copy of either. One pass over
    /// the whole then does less.
    fn is_best_rewritten(&self, node: &Node) -> bool {
        let [base, update] = [0, 1].map(|number| self.graph.ty(node.operands[number]).elements());
        let is_fixed =
            node.operands[2..].iter().all(|&start| matches!(self.graph.definition(start).op, Op::Constant(_)));
        let is_in_place = |buffer: BufferId| {
            let stage = self.builder().slice_update(node);
            self.is_expiring(buffer) && reads_only_what_it_replaces(&stage, buffer, &stage.stores[0].index)
        };
        is_fixed
            && base >= MIN_REWRITTEN_ELEMENTS
            && 4 * update >= 3 * base
            && !self.stored[node.operands[0].index()].is_some_and(is_in_place)
    }

    /// Emits an op that changes part of its leading operands.
    fn update(&mut self, node: &Node, build: impl Fn(StageBuilder<'_>, &[BufferId]) -> Stage) {
        let targets = self.take_operands(node, &[]);
        let mut stage = build(self.builder(), &targets);
        let is_scatter = matches!(node.op, Op::Scatter { .. });
        let is_safe = targets.iter().zip(&stage.stores).all(|(&target, store)| match is_scatter {
            true => stage.loads().filter(|load| load.0 == target).count() == 1,
            false => reads_only_what_it_replaces(&stage, target, &store.index),
        });
        if !is_safe {
            stage = self.with_copies(&node.operands[targets.len()..], &targets, |builder| build(builder, &targets));
        }
        self.emit_into(stage, &targets);
        node.results().zip(targets).for_each(|(result, target)| self.bind(result, target));
    }

    /// Builds a stage that reads fresh copies of those `values` that come from one of `targets`.
    fn with_copies(
        &mut self,
        values: &[Value],
        targets: &[BufferId],
        build: impl FnOnce(StageBuilder<'_>) -> Stage,
    ) -> Stage {
        let originals: Vec<_> = values.iter().map(|value| self.stored[value.index()]).collect();
        for &value in values {
            let stage = self.builder().whole(value);
            if stage.loads().any(|load| targets.contains(&load.0)) {
                let copy = self.temporary(self.graph.ty(value), "reads the buffer that it updates");
                self.emit_into(stage, &[copy]);
                self.stored[value.index()] = Some(copy);
            }
        }
        let stage = build(self.builder());
        values.iter().zip(originals).for_each(|(value, original)| self.stored[value.index()] = original);
        stage
    }

    pub fn copy(&mut self, from: BufferId, to: BufferId) {
        let Buffer { dtype, elements, .. } = self.fuser.program.buffers[from];
        if elements > 0 {
            let (work, ty) = (Stage::copy(from, to, dtype, elements), TensorType::new(dtype, &[elements]));
            let label = Label::new("copy", ty, self.metadata.location.clone(), 0.5 * elements as f32);
            self.tasks.push(Task { label, ..self.task(Work::Compute(work)) });
        }
    }

    /// Moves the results that are not in their destinations there, as if all at once.
    fn deliver(&mut self, destinations: &[BufferId]) {
        let moves = destinations.iter().zip(self.graph.results()).map(|(&to, &result)| (to, self.buffer(result)));
        let mut sources: FxHashMap<BufferId, BufferId> = moves.filter(|(to, from)| to != from).collect();
        let mut readers = FxHashMap::<BufferId, usize>::default();
        sources.values().for_each(|&from| *readers.entry(from).or_default() += 1);
        for &first in destinations {
            let mut to = first;
            while readers.get(&to).is_none_or(|&count| count == 0)
                && let Some(from) = sources.remove(&to)
            {
                self.copy(from, to);
                readers.entry(from).and_modify(|count| *count -= 1);
                to = from;
            }
        }
        // Only cycles are left.
        for (&first, &result) in destinations.iter().zip(self.graph.results()) {
            if sources.contains_key(&first) {
                let saved = self.temporary(self.graph.ty(result), "changes places with another result");
                self.copy(first, saved);
                let mut to = first;
                while let Some(from) = sources.remove(&to) {
                    self.copy(if from == first { saved } else { from }, to);
                    to = from;
                }
            }
        }
    }
}

/// Whether a stage that stores to `buffer` at `index` sees none of its own stores.
fn reads_only_what_it_replaces(stage: &Stage, buffer: BufferId, index: &Index) -> bool {
    let is_pointwise = stage.accumulators.is_empty();
    stage.axes.is_empty() || stage.loads().all(|load| load.0 != buffer || (is_pointwise && load.1 == index))
}
