//! Turns a stage and its schedule into loops.

use super::indexing::{Indexer, Origin, Run};
use super::segments::{Segment, TileRange, segments};
use super::vectorizer::{Lanes, Registers, Vectorizer};
use crate::arithmetic::Arithmetic;
use crate::elementwise;
use crate::index::{Atom, Index, gcd};
use crate::kernel::{CACHE_LINE_BYTES, Nest, Prefetch, Schedule, Step};
use crate::loops::{Control, Type, Value};
use crate::stage::{AxisKind, BufferId, Expr, ExprId, Stage, Store, runtime_values};
use braze_ir::Elementwise;
use smallvec::SmallVec;

/// The accumulators of each jammed copy of the body in turn.
type Accumulators = Vec<Lanes>;

pub(super) fn lower_nest(vectorizer: &mut Vectorizer, origins: &[Origin], nest: &Nest, tile: Option<TileRange>) {
    let Nest { stage, schedule } = nest;
    vectorizer.reset();
    let zero = vectorizer.builder.index(0);
    let mut lowering = NestLowering {
        vectorizer,
        origins,
        stage,
        schedule,
        tile,
        written: stage.stores.iter().map(|store| store.buffer).collect(),
        positions: vec![Index::default(); stage.axes.len()],
        counters: vec![zero; stage.axes.len()],
        jams: SmallVec::new(),
        copy: 0,
        vector_axis: None,
        reduction_width: None,
        values: vec![None; stage.exprs.len()],
        given: Vec::new(),
    };
    lowering.parallel_loops(0);
}

struct NestLowering<'a> {
    vectorizer: &'a mut Vectorizer,
    origins: &'a [Origin],
    stage: &'a Stage,
    schedule: &'a Schedule,
    tile: Option<TileRange>,
    written: SmallVec<[BufferId; 2]>,
    /// The position along each axis. Variable `i` in these is the counter of the open loop over axis `i`, with the
    /// bounds of that loop alone, so that borders which it does not cross fold away.
    positions: Vec<Index>,
    counters: Vec<Value>,
    /// The jammed axes that are open, each with its number of copies.
    jams: SmallVec<[(usize, usize); 2]>,
    /// The jammed copy that is being emitted.
    copy: usize,
    vector_axis: Option<usize>,
    /// The lanes of the accumulators, while they gather along a vectorized axis.
    reduction_width: Option<usize>,
    /// By expression, in the copy of the body that is being emitted.
    values: Vec<Option<Lanes>>,
    /// Those that were computed ahead, for the lane whose turn it is.
    given: Vec<(ExprId, Lanes)>,
}

/// What the expressions that are not functions of the position stand for.
#[derive(Clone, Copy, Default)]
struct State<'a> {
    accumulators: &'a [Lanes],
    partials: &'a [Lanes],
}

impl NestLowering<'_> {
    fn parallel_loops(&mut self, depth: usize) {
        if depth < self.stage.parallel_axes().len() {
            self.each_segment(self.schedule.order[depth], Vec::new(), |this, none| {
                this.parallel_loops(depth + 1);
                none
            });
            return;
        }
        let (stage, count) = (self.stage, self.stage.accumulators.len());
        self.reduction_width = stage.axes.iter().zip(&self.schedule.loops).find_map(|(axis, schedule)| {
            (axis.kind == AxisKind::Reduce && matches!(schedule.step, Step::Vector(_))).then(|| schedule.step.width())
        });
        let initial = self.initial_accumulators();
        let complete = match self.schedule.order.get(depth).map(|&axis| self.schedule.loops[axis].step) {
            Some(Step::Jam(copies)) => {
                let partials = self.sequential_loops(depth, initial.repeat(copies));
                let merged = partials.chunks(count).map(<[Lanes]>::to_vec).reduce(|sum, part| self.merge(&sum, &part));
                merged.unwrap_or_default()
            }
            _ => self.sequential_loops(depth, initial),
        };
        if stage.stores.iter().any(|store| store.is_final) {
            self.each_copy(|this, copy| {
                let accumulators = this.merge_lanes(&complete[copy * count..][..count]);
                this.emit_stores(true, State { accumulators: &accumulators, partials: &[] });
            });
        }
    }

    fn sequential_loops(&mut self, depth: usize, accumulators: Accumulators) -> Accumulators {
        if let Some(&axis) = self.schedule.order.get(depth) {
            return self.each_segment(axis, accumulators, |this, current| {
                if this.vector_axis == Some(axis) && this.stage.axes[axis].kind == AxisKind::Ordered {
                    this.lanes_in_turn(depth);
                    return current;
                }
                this.sequential_loops(depth + 1, current)
            });
        }
        let (stage, count) = (self.stage, self.stage.accumulators.len());
        self.emit_prefetches();
        let mut next = Accumulators::with_capacity(accumulators.len());
        self.each_copy(|this, copy| {
            let state = State { accumulators: &accumulators[copy * count..][..count], partials: &[] };
            for (accumulator, &old) in stage.accumulators.iter().zip(state.accumulators) {
                let new = this.evaluate(accumulator.next, state);
                next.push(this.replace_accumulator(old, new));
            }
            this.emit_stores(false, state);
        });
        // The tail of a jammed reduction has fewer copies.
        next.extend_from_slice(&accumulators[next.len()..]);
        next
    }

    /// With all the addresses known ahead, no load waits to learn whether an earlier store is in its way.
    fn lanes_in_turn(&mut self, depth: usize) {
        let (axis, width) = (self.schedule.order[depth], self.vectorizer.width);
        self.values.fill(None);
        let ahead = self.stage.computable_ahead(&self.schedule.order[depth + 1..]);
        let vectors: Vec<(ExprId, Lanes)> =
            ahead.into_iter().map(|id| (id, self.evaluate(id, State::default()))).collect();
        let (first, (least, greatest)) = (self.positions[axis].clone(), self.positions[axis].bounds());
        let first_lane = Index::var(axis, (greatest - least) as usize + 2 - width) + least;
        for lane in 0..width {
            (self.vector_axis, self.vectorizer.width) = (None, 1);
            self.positions[axis] = first_lane.clone() + lane as i64;
            self.given = vectors.iter().map(|&(id, lanes)| (id, self.vectorizer.only_lane(lanes, lane))).collect();
            self.sequential_loops(depth + 1, Vec::new());
        }
        self.given.clear();
        (self.positions[axis], self.vector_axis, self.vectorizer.width) = (first, Some(axis), width);
    }

    fn emit_prefetches(&mut self) {
        for Prefetch { buffer, dtype, index } in &self.schedule.prefetches {
            let lines = (self.vectorizer.width * dtype.bytes() + CACHE_LINE_BYTES / 2) / CACHE_LINE_BYTES;
            for line in 0..lines {
                let index = self.here(index) + (line * CACHE_LINE_BYTES / dtype.bytes()) as i64;
                let access = self.indexer().address(*buffer, &index, *dtype);
                self.vectorizer.builder.prefetch(access);
            }
        }
    }

    fn initial_accumulators(&mut self) -> Accumulators {
        let mut initial = Accumulators::new();
        if self.stage.accumulators.is_empty() {
            return initial;
        }
        self.each_copy(|this, _| {
            for accumulator in &this.stage.accumulators {
                let lanes = this.evaluate(accumulator.initial, State::default());
                let outer_width = this.vectorizer.width;
                this.vectorizer.width = this.reduction_width.unwrap_or(outer_width);
                initial.push(if this.vectorizer.width > 1 { this.vectorizer.spread(lanes) } else { lanes });
                this.vectorizer.width = outer_width;
            }
        });
        initial
    }

    /// Gives `new` the registers that a loop carries `old` in. Lanes that a tail does not reach keep their values.
    fn replace_accumulator(&mut self, old: Lanes, mut new: Lanes) -> Lanes {
        let vectorizer = &mut *self.vectorizer;
        if vectorizer.is_mask(old) {
            new = vectorizer.mask_as(new, vectorizer.element(old));
        }
        if !vectorizer.varies(old) {
            return new;
        }
        vectorizer.overlay(old, self.reduction_width.unwrap_or(vectorizer.width), new)
    }

    fn merge(&mut self, accumulators: &[Lanes], partials: &[Lanes]) -> Accumulators {
        self.values.fill(None);
        let merges = self.stage.accumulators.iter().filter_map(|accumulator| accumulator.merge);
        let merge = |merge| {
            let lanes = self.evaluate(merge, State { accumulators, partials });
            if self.vectorizer.varies(accumulators[0]) { self.vectorizer.spread(lanes) } else { lanes }
        };
        let merged = merges.map(merge).collect();
        self.values.fill(None);
        merged
    }

    /// Folds the lanes of a vectorized reduction in halves until one is left.
    fn merge_lanes(&mut self, accumulators: &[Lanes]) -> Accumulators {
        let mut merged = accumulators.to_vec();
        let Some(mut width) = self.reduction_width else { return merged };
        while width > 1 {
            width /= 2;
            self.vectorizer.width = width;
            let partials: Vec<Lanes> = merged.iter().map(|&lanes| self.vectorizer.next_lanes(lanes)).collect();
            merged = self.merge(&merged, &partials);
        }
        merged.into_iter().map(|lanes| self.vectorizer.only_lane(lanes, 0)).collect()
    }

    /// Emits `body` once in each loop over `axis`, handing the accumulators from one to the next.
    fn each_segment(
        &mut self,
        axis: usize,
        mut accumulators: Accumulators,
        mut body: impl FnMut(&mut Self, Accumulators) -> Accumulators,
    ) -> Accumulators {
        let tile = self.tile.filter(|_| self.schedule.tiled_axis == Some(axis));
        let (extent, schedule) = (self.stage.axes[axis].extent, &self.schedule.loops[axis]);
        for segment in segments(&mut self.vectorizer.builder, extent, schedule, tile) {
            self.enter(axis, &segment);
            accumulators = match segment.bounds {
                Some(bounds) => self.emit_loop(axis, bounds, &segment, accumulators, &mut body),
                None => {
                    self.counters[axis] = self.vectorizer.builder.index(0);
                    body(self, accumulators)
                }
            };
            self.leave(axis);
        }
        accumulators
    }

    fn enter(&mut self, axis: usize, segment: &Segment) {
        let mut counter_extent = segment.positions.len();
        match self.schedule.loops[axis].step {
            Step::Vector(_) if segment.width > 1 => {
                self.vector_axis = Some(axis);
                self.vectorizer.width = segment.width;
            }
            Step::Jam(_) => {
                self.jams.push((axis, segment.width));
                counter_extent -= segment.width - 1;
            }
            _ => {}
        }
        self.positions[axis] = Index::var(axis, counter_extent) + segment.positions.start as i64;
    }

    fn leave(&mut self, axis: usize) {
        self.jams.retain(|jam| jam.0 != axis);
        if self.vector_axis == Some(axis) {
            self.vector_axis = None;
            self.vectorizer.width = 1;
        }
    }

    fn emit_loop(
        &mut self,
        axis: usize,
        [start, end]: [Value; 2],
        segment: &Segment,
        accumulators: Accumulators,
        body: &mut impl FnMut(&mut Self, Accumulators) -> Accumulators,
    ) -> Accumulators {
        let initial = self.registers_of(&accumulators);
        let open = self.vectorizer.builder.open_loop(initial, &self.written);
        let counter = self.vectorizer.builder.loop_value(Type::INDEX);
        self.counters[axis] = counter;
        if segment.positions.len() == segment.width {
            // Only the tile that holds this one trip may touch it, yet no index depends on the counter.
            self.counters[axis] = self.vectorizer.builder.index(0);
            self.vectorizer.builder.forbid_hoisting();
        }
        let current = self.with_registers(&accumulators, &open.current);
        let next = body(self, current);
        let next = self.registers_of(&next);

        let builder = &mut self.vectorizer.builder;
        let body = builder.close(&self.written);
        let carried = builder.carried(open, &next);
        let results: Vec<Value> = carried.iter().map(|carry| carry.result).collect();
        builder.control(Control::For { counter, start, end, step: segment.width as i32, carried, body });
        self.with_registers(&accumulators, &results)
    }

    fn registers_of(&self, bundles: &[Lanes]) -> Vec<Value> {
        bundles.iter().flat_map(|&lanes| self.vectorizer.registers(lanes)).copied().collect()
    }

    /// Bundles shaped like `models`, but made of `registers`.
    fn with_registers(&mut self, models: &[Lanes], mut registers: &[Value]) -> Accumulators {
        let rebuild = |&model: &Lanes| {
            let (own, rest) = registers.split_at(self.vectorizer.registers(model).len());
            registers = rest;
            self.vectorizer.bundle(Registers::from_slice(own), self.vectorizer.is_mask(model))
        };
        models.iter().map(rebuild).collect()
    }

    /// Emits `body` at the position of each jammed copy.
    fn each_copy(&mut self, mut body: impl FnMut(&mut Self, usize)) {
        let jams = self.jams.clone();
        let firsts: SmallVec<[Index; 2]> = jams.iter().map(|&(axis, _)| self.positions[axis].clone()).collect();
        for copy in 0..jams.iter().map(|jam| jam.1).product() {
            let mut rest = copy;
            for (&(axis, copies), first) in jams.iter().zip(&firsts).rev() {
                self.positions[axis] = first.clone() + (rest % copies) as i64;
                rest /= copies;
            }
            self.values.fill(None);
            self.given.iter().for_each(|&(id, lanes)| self.values[id.index()] = Some(lanes));
            self.copy = copy;
            body(self, copy);
        }
        for (&(axis, _), first) in jams.iter().zip(firsts) {
            self.positions[axis] = first;
        }
        self.vectorizer.finish_stores();
    }

    fn emit_stores(&mut self, is_final: bool, state: State<'_>) {
        let stage = self.stage;
        let stores = || stage.stores.iter().filter(|store| store.is_final == is_final);
        let mut guarded = SmallVec::<[(Option<Value>, Lanes); 2]>::new();
        for store in stores() {
            runtime_values(&store.index).into_iter().for_each(|value| _ = self.evaluate(value, state));
            let (guard, value) =
                self.guard_of(store, state).map_or((None, store.value), |(guard, value)| (Some(guard), value));
            guarded.push((guard, self.evaluate(value, state)));
        }
        for (store, (guard, lanes)) in stores().zip(guarded) {
            let index = self.here(&store.index);
            let emit = |this: &mut Self| this.indexer().store(store.buffer, &index, lanes, stage.dtype(store.value));
            let Some(condition) = guard else {
                emit(self);
                continue;
            };
            self.vectorizer.finish_stores();
            self.vectorizer.builder.open_branch();
            emit(self);
            self.vectorizer.finish_stores();
            let nonzero = self.vectorizer.builder.close(&[store.buffer]);
            self.vectorizer.builder.control(Control::If { condition, nonzero, zero: Vec::new() });
        }
    }

    /// The condition and the new value of a store that otherwise writes back the old one, as a scatter's does. Where
    /// each step may read what the last one wrote, a branch keeps the choice off that chain.
    fn guard_of(&mut self, store: &Store, state: State<'_>) -> Option<(Value, ExprId)> {
        let stage = self.stage;
        let Expr::Apply(Elementwise::Select, operands) = stage.expr(store.value) else { return None };
        let keeps_old = matches!(stage.expr(operands[2]), Expr::Load(buffer, index) if (*buffer, index) == (store.buffer, &store.index));
        if !keeps_old || stage.axes.iter().all(|axis| axis.kind != AxisKind::Ordered) {
            return None;
        }
        let condition = self.evaluate(operands[0], state);
        let is_integer = !self.vectorizer.element(condition).is_float();
        (is_integer && !self.vectorizer.varies(condition))
            .then(|| (self.vectorizer.registers(condition)[0], operands[1]))
    }

    /// An index of the stage in terms of the open loops.
    fn here(&self, index: &Index) -> Index {
        index.substitute(&self.positions, &|value| value)
    }

    /// Where this copy's element lies among those of the other copies, if they are neighbours in memory.
    fn jammed_run(&self, index: &Index) -> Option<Run> {
        let &[(axis, length)] = &self.jams[..] else { return None };
        let is_still = |atom: &Atom| match atom {
            Atom::Runtime { value, .. } => {
                self.stage.expr(*value).index().is_some_and(|index| index.terms().is_empty())
            }
            atom => !atom.is_var(axis),
        };
        let is_linear = |atom: &Atom| atom.is_var(axis) || !atom.any(&mut |inner| !is_still(inner));
        (index.terms().iter().all(|term| is_linear(&term.0)) && index.coefficient(axis) == 1)
            .then_some(Run { position: self.copy, length })
    }

    /// A loop's counter moves in whole steps from 0, from the start of a tile, or from where wider steps stopped.
    fn alignment(&self) -> i64 {
        let Some(axis) = self.vector_axis else { return 1 };
        let tile = self.tile.filter(|_| self.schedule.tiled_axis == Some(axis));
        let start = self.positions[axis].offset() as usize;
        let (width, step) = (self.vectorizer.width, self.schedule.loops[axis].step.width());
        tile.map_or(width, |tile| [step, tile.length, start].into_iter().fold(width, gcd)) as i64
    }

    fn indexer(&mut self) -> Indexer<'_> {
        Indexer {
            alignment: self.alignment(),
            vectorizer: self.vectorizer,
            origins: self.origins,
            counters: &self.counters,
            vector_var: self.vector_axis,
            stage: self.stage,
            values: &self.values,
        }
    }

    /// Emits an expression after what it needs, depth first, which keeps few values alive at once.
    fn evaluate(&mut self, root: ExprId, state: State<'_>) -> Lanes {
        let mut pending: SmallVec<[ExprId; 32]> = SmallVec::new();
        let mut id = root;
        loop {
            let lanes = match self.values[id.index()].map_or_else(|| self.try_emit(id, state), Ok) {
                Ok(lanes) => lanes,
                Err(needed) => {
                    pending.push(std::mem::replace(&mut id, needed));
                    continue;
                }
            };
            self.values[id.index()] = Some(lanes);
            match pending.pop() {
                Some(user) => id = user,
                None => return lanes,
            }
        }
    }

    /// Emits one expression, or names an operand that must come first.
    fn try_emit(&mut self, id: ExprId, state: State<'_>) -> Result<Lanes, ExprId> {
        let stage = self.stage;
        let (expr, dtype) = &stage.exprs[id.index()];
        let value = |operand: ExprId| self.values[operand.index()].ok_or(operand);
        // The far side of a border is never emitted.
        if let Expr::Apply(Elementwise::Select, operands) = expr
            && let Some(bits) = self.vectorizer.known_bits(value(operands[0])?)
        {
            return value(operands[if bits == 0 { 2 } else { 1 }]);
        }
        let operands = expr.operands();
        let lanes: SmallVec<[Lanes; 4]> = operands.iter().copied().map(value).collect::<Result<_, _>>()?;
        let index = expr.index().map(|index| self.here(index)).unwrap_or_default();
        Ok(match *expr {
            Expr::Constant(scalar) => elementwise::constant(self.vectorizer, scalar),
            Expr::Load(buffer, ref unplaced) => {
                let (run, width) = (self.jammed_run(unplaced), self.vectorizer.width);
                if self.schedule.padded_load == Some(id) && width > 1 {
                    let lanes = self.vectorizer.register_lanes(elementwise::representation(*dtype).0);
                    self.vectorizer.width = width.next_multiple_of(lanes);
                }
                let loaded = self.indexer().load(buffer, &index, *dtype, run);
                self.vectorizer.width = width;
                loaded
            }
            Expr::Position(_) => self.indexer().value(&index, elementwise::representation(*dtype).0),
            Expr::Within(_, count) => self.indexer().within(&index, count),
            Expr::Apply(op, _) => {
                elementwise::apply(self.vectorizer, op, stage.dtype(operands[operands.len() - 1]), &lanes)
            }
            Expr::Accumulator(number) => state.accumulators[number],
            Expr::Partial(number) => state.partials[number],
        })
    }
}
