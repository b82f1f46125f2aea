//! Emits a stage's expressions and stores at the position that the open loops have reached.

use super::{NestLowering, State};
use crate::kernel::{Lookahead, Prefetch};
use crate::lower::indexing::{Indexer, Run};
use braze_fusion::index::{Atom, Index, gcd};
use braze_fusion::stage::{AxisKind, BufferId, Expr, ExprId, Store, runtime_values};
use braze_ir::{DType, Elementwise};
use braze_loops::arithmetic::{Arithmetic, Lanes};
use braze_loops::elementwise;
use braze_loops::ir::{Element, Value};
use smallvec::SmallVec;

impl NestLowering<'_> {
    pub(super) fn emit_prefetches(&mut self) {
        for Prefetch { buffer, dtype, index, elements } in &self.schedule.prefetches {
            runtime_values(index).into_iter().for_each(|value| _ = self.evaluate(value, State::default()));
            self.prefetch(*buffer, index, *dtype, *elements);
        }
        if let Some(ahead) = self.schedule.lookahead.filter(|ahead| self.vector_axis != Some(ahead.axis)) {
            self.look_ahead(ahead);
        }
    }

    /// Asks for the cache lines of these elements, or else for about as many as the lanes in use fill.
    fn prefetch(&mut self, buffer: BufferId, index: &Index, dtype: DType, elements: Option<usize>) {
        let line_bytes = self.vectorizer.machine.caches.line_bytes;
        let of_lanes = (self.vectorizer.width * dtype.bytes() + line_bytes / 2) / line_bytes;
        for line in 0..elements.map_or(of_lanes, |elements| (elements * dtype.bytes()).div_ceil(line_bytes)) {
            let index = self.here(index) + (line * line_bytes / dtype.bytes()) as i64;
            let access = self.indexer().address(buffer, &index, dtype);
            self.vectorizer.builder.prefetch(access);
        }
    }

    /// The later step is one of the domain, so its indices may be loaded.
    fn look_ahead(&mut self, Lookahead { buffer, axis, steps }: Lookahead) {
        let stage = self.stage;
        let load = stage.exprs.iter().find_map(|(expr, dtype)| match expr {
            Expr::Load(own, index) if *own == buffer && !runtime_values(index).is_empty() => Some((index, *dtype)),
            _ => None,
        });
        let Some((index, dtype)) = load else { return };
        let later = (self.positions[axis].clone() + steps as i64).clamped(stage.axes[axis].extent as i64 - 1);
        let now = std::mem::replace(&mut self.positions[axis], later);
        self.values.fill(None);
        let is_uniform = runtime_values(index).into_iter().all(|value| {
            let lanes = self.evaluate(value, State::default());
            !self.vectorizer.varies(lanes)
        });
        if is_uniform {
            self.prefetch(buffer, index, dtype, None);
        }
        self.positions[axis] = now;
        self.values.fill(None);
    }

    pub(super) fn emit_stores(&mut self, is_final: bool, state: State<'_>) {
        let (stage, is_replaying) = (self.stage, self.is_replaying);
        let stores = || stage.stores.iter().filter(|store| store.is_final == is_final && !is_replaying);
        let mut guarded = SmallVec::<[(Option<Value>, ExprId, Lanes); 2]>::new();
        for store in stores() {
            runtime_values(&store.index).into_iter().for_each(|value| _ = self.evaluate(value, state));
            if stage.unchecked(store.value) != store.value {
                self.evaluate(store.value, state);
            }
            let (guard, value) =
                self.guard_of(store, state).map_or((None, store.value), |(guard, value)| (Some(guard), value));
            guarded.push((guard, value, self.evaluate(value, state)));
        }
        for (store, (guard, value, lanes)) in stores().zip(guarded) {
            let index = self.here(&store.index);
            let lanes = self.as_stored(store, &index, value, lanes);
            let emit = |this: &mut Self| this.indexer().store(store.buffer, &index, lanes, stage.dtype(store.value));
            let Some(condition) = guard else {
                emit(self);
                continue;
            };
            self.vectorizer.finish_stores();
            self.vectorizer.builder.open_branch();
            emit(self);
            self.vectorizer.finish_stores();
            self.vectorizer.builder.close_if(condition, &[store.buffer.index()]);
        }
    }

    /// The condition and the new value of a store that otherwise writes back the old one, as a scatter's does. Where
    /// each step may read what the last one wrote, a branch keeps the choice off that chain.
    fn guard_of(&mut self, store: &Store, state: State<'_>) -> Option<(Value, ExprId)> {
        let stage = self.stage;
        let Expr::Apply(Elementwise::Select, operands, _) = stage.expr(stage.unchecked(store.value)) else {
            return None;
        };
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
        self.is_contiguous(index, axis).then_some(Run { position: self.copy, length })
    }

    /// Where the element lies in its row, if rows follow one another from lane to lane and their loop is unrolled.
    fn unrolled_run(&self, index: &Index) -> Option<Run> {
        let stride = self.here(index).coefficient(self.vector_axis?);
        let is_row = |&axis: &usize| {
            let (is_known, extent) = (self.positions[axis].terms().is_empty(), self.stage.axes[axis].extent);
            is_known && self.schedule.loops[axis].unrolled && extent as i64 == stride && {
                let mut positions = self.positions.clone();
                positions[axis] = Index::var(axis, extent);
                self.is_contiguous(&index.substitute(&positions, &|value| value), axis)
            }
        };
        let axis = (0..self.stage.axes.len()).find(is_row)?;
        Some(Run { position: self.positions[axis].offset() as usize, length: stride as usize })
    }

    fn is_contiguous(&self, index: &Index, axis: usize) -> bool {
        let is_still = |atom: &Atom| match atom {
            Atom::Runtime { value, .. } => {
                self.stage.expr(*value).index().is_some_and(|index| index.terms().is_empty())
            }
            atom => !atom.is_var(axis),
        };
        let is_linear = |atom: &Atom| atom.is_var(axis) || !atom.any(&mut |inner| !is_still(inner));
        index.terms().iter().all(|term| is_linear(&term.0)) && index.coefficient(axis) == 1
    }

    /// A loop's induction variable moves in whole steps from 0, from the start of a tile, or from where longer steps
    /// stopped.
    fn alignment(&self) -> i64 {
        let Some(axis) = self.vector_axis.filter(|&axis| self.stage.axes[axis].kind != AxisKind::Ragged) else {
            return 1;
        };
        let tile = self.tile_along(axis);
        let start = self.positions[axis].offset() as usize;
        let (width, step) = (self.vectorizer.width, self.schedule.loops[axis].step.width());
        tile.map_or(width, |tile| [step, tile.length, start].into_iter().fold(width, gcd)) as i64
    }

    pub(super) fn indexer(&mut self) -> Indexer<'_> {
        Indexer {
            alignment: self.alignment(),
            vectorizer: self.vectorizer,
            origins: self.origins,
            inductions: &self.inductions,
            vector_var: self.vector_axis,
            stage: self.stage,
            values: &self.values,
        }
    }

    /// Emits an expression after what it needs, depth first, which keeps few values alive at once.
    pub(super) fn evaluate(&mut self, root: ExprId, state: State<'_>) -> Lanes {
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
        if let Expr::Apply(Elementwise::Select, operands, _) = expr
            && let Some(bits) = self.vectorizer.known_bits(value(operands[0])?)
        {
            let chosen = operands[if bits == 0 { 2 } else { 1 }];
            return Ok(self.in_form(chosen, value(chosen)?, self.form(id), false));
        }
        if let Expr::Screened { screen, checks, is_replayed, value: screened } = *expr {
            let (screen, lanes) = (value(screen)?, value(screened)?);
            self.screened_checks(screen, checks, is_replayed, state);
            return Ok(self.in_form(screened, lanes, None, false));
        }
        let operands = expr.operands();
        let lanes: SmallVec<[Lanes; 4]> = operands.iter().copied().map(value).collect::<Result<_, _>>()?;
        let index = expr.index().map(|index| self.here(index)).unwrap_or_default();
        Ok(match *expr {
            Expr::Constant(scalar) => elementwise::constant(self.vectorizer, scalar),
            Expr::Load(buffer, ref unplaced) => {
                let (form, width) = (self.form(id), self.vectorizer.width);
                let run = self.jammed_run(unplaced).or_else(|| self.unrolled_run(unplaced));
                if self.schedule.padded_load == Some(id) && width > 1 {
                    let machine = self.vectorizer.machine;
                    let planned = if self.schedule.has_long_vectors { machine } else { machine.shortest() };
                    let lanes = planned.lanes(dtype.bytes());
                    self.vectorizer.width = width.next_multiple_of(lanes);
                }
                let loaded =
                    self.indexer().load(buffer, &index, *dtype, form.map_or(Element::I32, |form| form.element), run);
                self.vectorizer.width = width;
                loaded
            }
            Expr::Position(_) => self.indexer().value(&index, elementwise::representation(*dtype).0),
            Expr::Within(_, count) => self.indexer().within(&index, count),
            Expr::Checked { fails, note, value } => {
                if self.given.iter().all(|&(ahead, _)| ahead != fails) {
                    self.vectorizer.guard(lanes[0], note);
                }
                self.in_form(value, lanes[1], None, false)
            }
            Expr::Screened { .. } => unreachable!("it needs only some of its operands"),
            Expr::Apply(op, ..) => self.apply(id, op, &operands, &lanes),
            Expr::Accumulator(number) => state.accumulators[number],
            Expr::Partial(number) => state.partials[number],
        })
    }
}
