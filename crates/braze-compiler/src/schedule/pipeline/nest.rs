//! Makes a nest of a stage's innermost loops.

use super::Writer;
use super::crossings::Borders;
use super::domain::{Domain, is_unopened, unopened};
use crate::schedule::borders::around_vectors;
use crate::schedule::profile::Profile;
use braze_ir::pipeline::{Loop, Reduction, Source, Walk};
use braze_ir::{BinaryOp, DType, Elementwise, Result};
use braze_kernel::index::{Index, gcd};
use braze_kernel::kernel::{LoopSchedule, NARROW_VECTOR_BYTES, Nest, Schedule, Statement, Step};
use braze_kernel::stage::{Accumulator, Axis, AxisKind, BufferId, Expr, ExprId, Stage, Store};

/// The most accumulators, in narrow vectors, that unrolled and vectorized loops inside a reduction keep in registers,
/// or spill.
const MAX_BLOCK_VECTORS: usize = 60;
/// The most cuts at borders along the vector axis, and along a reduced one.
const MAX_VECTOR_CUTS: usize = 8;
const MAX_REDUCED_CUTS: usize = 2;
/// Cost units that one core gets through in a nanosecond.
const COST_PER_NANOSECOND: f64 = 6.0;

impl<'a> Writer<'a> {
    /// Whether one nest can run all the pending loops.
    pub(super) fn is_nest(&self, domain: &Domain<'_>) -> bool {
        let is_crossed = |axis| {
            let moves = |own: &Loop| domain.depends_on(axis, own) && domain.range(own).len() > 1;
            domain.pending.iter().any(|own| own.walk == Walk::Serial && moves(own))
        };
        domain.layout.guests.iter().all(|guest| guest.1 <= domain.depth())
            && domain.pending.iter().all(|own| own.walk != Walk::Parallel)
            && domain.is_even()
            && self.block_fits(domain)
            && !self.bordered_axis(domain).is_some_and(is_crossed)
    }

    /// A nest reduces innermost. The loops over results that follow a reduced one must become a block of accumulators.
    fn block_fits(&self, domain: &Domain<'_>) -> bool {
        let lanes = NARROW_VECTOR_BYTES / self.pipeline.stages[domain.layout.stage].formula.dtype().bytes().max(4);
        let vectors = block_loops(domain).try_fold(1usize, |vectors, own| match own.walk {
            Walk::Unrolled => vectors.checked_mul(domain.range(own).len()),
            Walk::Vectorized => vectors.checked_mul(domain.range(own).len().div_ceil(lanes)),
            Walk::Serial | Walk::Parallel => None,
        });
        vectors.is_some_and(|vectors| vectors <= MAX_BLOCK_VECTORS)
    }

    /// An axis of the formula that has borders, and that the vectorized loop runs along.
    fn bordered_axis(&self, domain: &Domain<'_>) -> Option<usize> {
        let vector = long_loops(domain).find(|own| own.walk == Walk::Vectorized)?;
        let stage = domain.layout.stage;
        let extents = &self.pipeline.stages[stage].formula.extents;
        let has_borders = |axis: usize| !self.bodies[stage].borders.crossings(axis, extents[axis]).is_empty();
        (0..extents.len()).rfind(|&axis| domain.depends_on(axis, vector) && has_borders(axis))
    }

    /// Adds the nest. If the loops around it move its vectors towards a border, there is a version for the interior,
    /// where clamps and tests fold away, and one for each end, where the border is at a known place.
    pub(super) fn nests(&mut self, domain: &Domain<'a>, out: &mut Vec<Statement>) -> Result<()> {
        let Some(axis) = self.bordered_axis(domain) else { return self.nest(domain, None, out) };
        let (stage, place) = (domain.layout.stage, |own: &Loop| {
            let range = domain.range(own);
            (own.variable, unopened(own.variable, range.len()) + range.start as i64)
        });
        let position = self.in_tensor(stage, domain.positions(domain.pending.iter().map(place))).swap_remove(axis);
        let (origin, inner) = position.partition(|atom, _| !atom.any(&mut is_unopened));
        let stride = origin.terms().iter().fold(0, |stride, term| gcd(stride, term.1.unsigned_abs() as usize)) as i64;
        if stride == 0 {
            return self.nest(domain, None, out);
        }
        let extent = self.pipeline.stages[stage].formula.extents[axis];
        let ends = [&[0], &self.bodies[stage].borders.crossings(axis, extent)[..], &[extent]].concat();
        let interior = ends.windows(2).max_by_key(|ends| ends[1] - ends[0]).expect("an axis has two ends");

        let steps = origin.div_mod(stride).0;
        let ((first, last), (least, greatest)) = (steps.bounds(), inner.bounds());
        let start = (interior[0] as i64 - least + stride - 1).div_euclid(stride).clamp(first, last + 1);
        let end = ((interior[1] as i64 - 1 - greatest).div_euclid(stride) + 1).clamp(start, last + 1);
        let cuts = [first, start.min(first + 1), start, end, end.max(last), last + 1];
        cuts.windows(2).try_for_each(|cuts| {
            self.when(&steps, cuts[0]..cuts[1], out, |this, steps, body| {
                this.nest(domain, Some((axis, steps * stride + &(origin.clone() * -1))), body)
            })
        })
    }

    /// `rewriting` has a sum that is zero, and that gives the position along one axis tighter bounds.
    fn nest(&mut self, domain: &Domain<'a>, rewriting: Option<(usize, Index)>, out: &mut Vec<Statement>) -> Result<()> {
        let (number, is_reduced) = (domain.layout.stage, &domain.layout.is_reduced);
        let mut loops: Vec<Loop> = domain.pending.clone();
        loops.sort_by_key(|own| is_reduced[own.variable].then_some(own.walk == Walk::Vectorized));
        let mut copies = 1usize;
        for own in loops.iter().filter(|own| own.walk == Walk::Unrolled) {
            self.check_unrolled(domain, domain.range(own).len())?;
            copies = copies.saturating_mul(domain.range(own).len());
        }
        self.count_terms(domain, copies.saturating_mul(self.bodies[number].exprs.len()))?;

        let axes = self.variables.iter().map(|&extent| Axis { extent, kind: AxisKind::Parallel }).collect();
        let mut stage = Stage { axes, ..Stage::default() };
        let positions = domain.positions(loops.iter().map(|own| {
            let kind = if is_reduced[own.variable] { AxisKind::Reduce } else { AxisKind::Parallel };
            (own.variable, stage.add_axis(domain.range(own).len(), kind) + domain.range(own).start as i64)
        }));
        let mut at = self.in_tensor(number, positions);
        let target = self.locate(Source::Stage(number), &at[..self.windows[number].len()]);
        rewriting.inspect(|(axis, zero)| at[*axis].add_scaled(zero, 1));
        self.add_body(&mut stage, number, &at);
        self.add_store(&mut stage, domain, target);

        loops.retain(|own| domain.range(own).len() > 1);
        let schedule = self.schedule(&stage, domain, &loops, copies);
        out.push(Statement::Nest(Box::new(Nest { stage, schedule })));
        Ok(())
    }

    fn add_body(&self, stage: &mut Stage, number: usize, at: &[Index]) {
        let (body, here) = (&self.bodies[number], |index: &Index| index.substitute(at, &|value| value));
        let placed = |expr: &Expr| match expr {
            Expr::Load(read, _) => {
                let read = &body.reads[read.index()];
                let (buffer, index) = self.locate(read.source, &read.at.iter().map(here).collect::<Vec<_>>());
                Expr::Load(buffer, index)
            }
            Expr::Position(index) => Expr::Position(here(index)),
            Expr::Within(index, count) => Expr::Within(here(index), *count),
            _ => expr.clone(),
        };
        stage.exprs = body.exprs.iter().map(|(expr, dtype)| (placed(expr), *dtype)).collect();
    }

    fn add_store(&self, stage: &mut Stage, domain: &Domain<'_>, (buffer, index): (BufferId, Index)) {
        let (body, formula) = (&self.bodies[domain.layout.stage], &self.pipeline.stages[domain.layout.stage].formula);
        let Some(reduction) = formula.reduction else {
            return stage.stores.push(Store { buffer, index, value: body.value, is_final: false });
        };
        let dtype = formula.dtype();
        let initial = stage.constant(reduction.initial(dtype).expect("the formula is verified"));
        let step = |stage: &mut Stage, so_far: ExprId| match (reduction, &body.factors[..]) {
            (Reduction::Products, &[a, b]) if dtype.is_float() => stage.apply(Elementwise::Fma, &[a, b, so_far]),
            _ => stage.apply(reduction.op(), &[so_far, body.value]),
        };
        // What earlier runs of the nest have gathered. The first one does not wait for anything to clear it.
        let earlier = Some(progress(domain, formula.rank..formula.extents.len()))
            .filter(|progress| *progress != Index::default())
            .map(|progress| {
                let is_first = stage.push(Expr::Within(progress, 1), DType::Bool);
                let stored = stage.push(Expr::Load(buffer, index.clone()), dtype);
                stage.apply(Elementwise::Select, &[is_first, initial, stored])
            });
        let is_final = stage.parallel_axes().len() < stage.axes.len();
        let value = match is_final {
            true => accumulate(stage, reduction.op(), initial, step, earlier),
            false => step(stage, earlier.unwrap_or(initial)),
        };
        stage.stores.push(Store { buffer, index, value, is_final });
    }

    /// `loops` are those of the stage's own axes. Adds the nest to the kernel's work and size.
    fn schedule(&mut self, stage: &Stage, domain: &Domain<'_>, loops: &[Loop], copies: usize) -> Schedule {
        let (mut profile, first) = (Profile::of(stage, NARROW_VECTOR_BYTES), self.variables.len());
        let is_long = |own: &Loop| own.walk == Walk::Vectorized && domain.range(own).len() > profile.lanes;
        let is_wide = self.vector_bytes > NARROW_VECTOR_BYTES && loops.iter().any(is_long);
        if is_wide {
            profile = Profile::of(stage, self.vector_bytes);
        }
        let vectors = match profile.size() {
            ..16.0 => 4,
            ..400.0 => 2,
            _ => 1,
        };
        let own_schedule = |own: &Loop| {
            let (extent, is_in_block) = (domain.range(own).len(), block_loops(domain).any(|other| other == own));
            let step = match own.walk {
                Walk::Unrolled if is_in_block => Step::Jam(extent),
                Walk::Vectorized if is_in_block => Step::Vector(extent),
                Walk::Vectorized => Step::Vector((vectors * profile.lanes).min(extent.next_power_of_two())),
                _ => Step::One,
            };
            LoopSchedule { step, unrolled: own.walk == Walk::Unrolled, ..LoopSchedule::default() }
        };
        let around = std::iter::repeat_n(LoopSchedule::default(), first);
        let loops = around.chain(loops.iter().map(own_schedule)).collect();
        let mut schedule = Schedule { order: (0..stage.axes.len()).collect(), loops, is_wide, ..Schedule::default() };

        let vector_axis = schedule.loops.iter().position(|own| matches!(own.step, Step::Vector(_)));
        vector_axis.inspect(|&axis| cut_at_borders(stage, &mut schedule, axis, profile.lanes));
        let lanes = vector_axis.map_or(1, |axis| profile.lanes.min(stage.axes[axis].extent));
        let points: f64 = stage.axes[first..].iter().map(|axis| axis.extent as f64).product();
        self.kernel.work += self.trips * points * profile.size() / lanes as f64 / COST_PER_NANOSECOND;
        self.kernel.size += profile.size() * (copies * vectors) as f64;
        schedule
    }
}

fn long_loops<'d>(domain: &'d Domain<'_>) -> impl Iterator<Item = &'d Loop> {
    domain.pending.iter().filter(|own| domain.range(own).len() > 1)
}

/// The pending loops over results that are inside a pending reduced one.
fn block_loops<'d>(domain: &'d Domain<'_>) -> impl Iterator<Item = &'d Loop> {
    let is_kept = |own: &&Loop| !domain.layout.is_reduced[own.variable];
    long_loops(domain).skip_while(is_kept).filter(is_kept)
}

/// An index that is 0 if the pending loops begin the reduction over these axes, and positive otherwise.
fn progress(domain: &Domain<'_>, reduced: std::ops::Range<usize>) -> Index {
    let start = |own: &Loop| (own.variable, Index::constant(domain.range(own).start as i64));
    domain.positions(domain.pending.iter().map(start))[reduced].iter().fold(Index::default(), |sum, at| sum + at)
}

/// Adds an accumulator, and gives its final value joined with an `earlier` result.
fn accumulate(
    stage: &mut Stage,
    op: BinaryOp,
    initial: ExprId,
    step: impl Fn(&mut Stage, ExprId) -> ExprId,
    earlier: Option<ExprId>,
) -> ExprId {
    let dtype = stage.dtype(initial);
    let (current, partial) = (stage.push(Expr::Accumulator(0), dtype), stage.push(Expr::Partial(0), dtype));
    let (next, merge) = (step(stage, current), Some(stage.apply(op, &[current, partial])));
    stage.accumulators.push(Accumulator { initial, next, merge });
    earlier.map_or(current, |earlier| stage.apply(op, &[earlier, current]))
}

/// Cuts loops so that most vectors see one side of each border, and are loaded whole.
fn cut_at_borders(stage: &Stage, schedule: &mut Schedule, vector_axis: usize, lanes: usize) {
    let mut borders = Borders::default();
    borders.add_tests(&stage.exprs);
    stage.loads().for_each(|(_, index)| borders.add_index(index));
    borders.keep_along(vector_axis);
    for (axis, (own, &Axis { extent, kind })) in schedule.loops.iter_mut().zip(&stage.axes).enumerate() {
        let (cuts, limit) = match kind {
            _ if axis == vector_axis => {
                (around_vectors(&borders.crossings(axis, extent), lanes, extent), MAX_VECTOR_CUTS)
            }
            AxisKind::Reduce if !own.unrolled => (borders.crossings(axis, extent)[..].into(), MAX_REDUCED_CUTS),
            _ => continue,
        };
        if cuts.len() <= limit {
            own.cuts = cuts;
        }
    }
}
