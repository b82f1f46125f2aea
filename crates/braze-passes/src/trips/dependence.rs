//! Sorts the values of a loop's body by what they depend on.

use crate::affine::find_affine;
use crate::constants::may_run_ahead;
use crate::induction::{InductionVariable, small_constant};
use braze_ir::{BinaryOp, Class, DType, Direction, Elementwise, Graph, Node, Op, SortOrder, Value};

/// A value with more elements fills its vectors within a trip, and is best used while it is in cache.
const MAX_ELEMENTS: usize = 512;
/// Elementwise work on this many is enough for the tiles of a batched loop, which store nothing ahead.
const MIN_TILED_ELEMENTS: usize = 256;
/// The most memory that one batched value may take, and all those that are passed to a loop.
pub(super) const MAX_BYTES: usize = 8 << 20;
/// An element that costs less, in additions, is as soon computed as stored and loaded.
pub(super) const MIN_COST: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Invariant,
    /// It follows from the number of the trip and from invariants, by ops that can be batched.
    ByTrip,
    Carried,
}

/// An integer scalar on the first trip, and what each trip adds to it.
#[derive(Clone, Copy)]
pub(super) struct Line {
    pub first: i64,
    pub slope: i64,
}

/// Its tables are by value.
pub(super) struct Dependence {
    pub trips: usize,
    pub kinds: Vec<Kind>,
    pub lines: Vec<Option<Line>>,
    is_worthy: Vec<bool>,
}

impl Dependence {
    pub fn of(body: &Graph, counters: &[InductionVariable]) -> Self {
        let (trips, count) = (counters[0].trips as usize, body.value_count());
        let (kinds, lines, is_worthy) = (vec![Kind::Carried; count], vec![None; count], vec![false; count]);
        let mut this = Self { trips, kinds, lines, is_worthy };
        body.parameters()[body.results().len()..].iter().for_each(|own| this.kinds[own.index()] = Kind::Invariant);
        for &InductionVariable { parameter, first, .. } in counters {
            (this.kinds[parameter.index()], this.lines[parameter.index()]) =
                (Kind::ByTrip, Some(Line { first, slope: 1 }));
        }
        let is_affine = find_affine(body, counters.iter().map(|counter| counter.parameter));
        // Of all the elements of a value, in each trip. What several operands share counts for each.
        let (mut costs, mut is_pointwise) = (vec![0usize; count], vec![true; count]);
        for node in body.nodes().iter().filter(|node| !matches!(node.op, Op::Parameter(_))) {
            let kind = this.kind_of(body, node);
            let operands = node.operands.iter().map(|operand| costs[operand.index()]);
            let cost = if kind == Kind::ByTrip { operands.fold(cost(body, node), usize::saturating_add) } else { 0 };
            let is_plain = matches!(node.op.class(), Class::Elementwise | Class::View | Class::IndexedRead);
            let is_plain =
                kind != Kind::ByTrip || (is_plain && node.operands.iter().all(|own| is_pointwise[own.index()]));
            for result in node.results() {
                let (at, ty) = (result.index(), body.ty(result));
                (this.kinds[at], this.lines[at], costs[at]) = (kind, this.line_of(body, node), cost);
                is_pointwise[at] = is_plain;
                this.is_worthy[at] = kind == Kind::ByTrip
                    && !(is_plain && ty.elements() >= MIN_TILED_ELEMENTS)
                    && !(node.op.is_view() || is_affine[at] || ty.dtype.is_complex())
                    && cost >= MIN_COST * ty.elements();
            }
        }
        this
    }

    pub fn is_by_trip(&self, value: Value) -> bool {
        self.kinds[value.index()] == Kind::ByTrip
    }

    pub fn is_worth_passing(&self, value: Value) -> bool {
        self.is_worthy[value.index()]
    }

    /// If the index goes through positions within `extent` one by one: the least of them, and whether it descends.
    pub fn walk(&self, index: Value, extent: usize) -> Option<(usize, bool)> {
        let Line { first, slope } = self.lines[index.index()].filter(|line| line.slope.abs() == 1)?;
        let least = usize::try_from(first.min(first + slope * (self.trips as i64 - 1))).ok()?;
        (least + self.trips <= extent).then_some((least, slope < 0))
    }

    fn kind_of(&self, body: &Graph, node: &Node) -> Kind {
        let kind = |value: &Value| self.kinds[value.index()];
        let are_invariant = |values: &[Value]| values.iter().all(|value| kind(value) == Kind::Invariant);
        let fits = |value: Value| {
            (1..=MAX_ELEMENTS).contains(&body.ty(value).elements()) && body.ty(value).bytes() * self.trips <= MAX_BYTES
        };
        let operands = &node.operands[..];
        if operands.iter().any(|operand| kind(operand) == Kind::Carried) {
            return Kind::Carried;
        }
        if are_invariant(operands) {
            return if may_run_ahead(&node.op) { Kind::Invariant } else { Kind::Carried };
        }
        let can_batch = match &node.op {
            Op::DynamicSlice(window) => {
                let is_fixed = |start: &Value| small_constant(body, *start).is_some();
                are_invariant(&operands[..1])
                    && window[0] == 1
                    && self.walk(operands[1], body.ty(operands[0]).shape[0]).is_some()
                    && operands[2..].iter().all(is_fixed)
            }
            Op::Dot(_) => true,
            Op::Pad(_) | Op::Reduce { .. } | Op::Cumulative { .. } => {
                let (arrays, scalars) = operands.split_at(operands.len() / 2);
                are_invariant(scalars) && arrays.iter().copied().all(fits)
            }
            Op::Elementwise(_) => operands.iter().all(|&own| body.ty(own).rank() == body.ty(node.result(0)).rank()),
            Op::Library(_) | Op::Sort { order: SortOrder::Keys(_), .. } => operands.iter().copied().all(fits),
            op => op.is_view() || matches!(op, Op::Concatenate(_) | Op::Repack(_)),
        };
        if can_batch && node.results().all(fits) { Kind::ByTrip } else { Kind::Carried }
    }

    /// That of an index, as JAX works one out. It stays within i32, so nothing wraps.
    fn line_of(&self, body: &Graph, node: &Node) -> Option<Line> {
        let fixed = |first| Line { first, slope: 0 };
        let operand = |position: usize| self.lines[node.operands[position].index()];
        let sum = |sign: i64| {
            let (a, b) = (operand(0)?, operand(1)?);
            Some(Line { first: a.first + sign * b.first, slope: a.slope + sign * b.slope })
        };
        let ends = |line: Line| [line.first, line.first + line.slope * (self.trips as i64 - 1)];
        let line = match node.op {
            Op::Constant(_) => fixed(small_constant(body, node.result(0))?),
            Op::Elementwise(Elementwise::Binary(BinaryOp::Add)) => sum(1)?,
            Op::Elementwise(Elementwise::Binary(BinaryOp::Subtract)) => sum(-1)?,
            Op::Elementwise(Elementwise::Convert(DType::I32 | DType::I64)) => operand(0)?,
            Op::Elementwise(Elementwise::Compare { direction: Direction::Lt, .. }) => {
                let [at_first, at_last] = ends(sum(-1)?).map(|difference| difference < 0);
                (at_first == at_last).then(|| fixed(at_first.into()))?
            }
            Op::Elementwise(Elementwise::Select) => operand(if operand(0)?.first == 1 { 1 } else { 2 })?,
            _ => return None,
        };
        // A sum of bools is no sum of integers.
        let is_sum_of_bools =
            matches!(node.op, Op::Elementwise(Elementwise::Binary(_))) && body.ty(node.result(0)).dtype == DType::Bool;
        (!is_sum_of_bools && ends(line).iter().all(|&end| i32::try_from(end).is_ok())).then_some(line)
    }
}

/// Roughly, in additions.
pub(super) fn cost(body: &Graph, node: &Node) -> usize {
    let (operand, elements) = (body.ty(node.operands[0]), body.ty(node.result(0)).elements());
    match &node.op {
        Op::Elementwise(op) => elements * op.cost() as usize,
        Op::Dot(dims) => dims.contracting[0].iter().fold(elements, |terms, &axis| terms * operand.shape[axis]),
        Op::Reduce { .. } | Op::Cumulative { .. } => operand.elements(),
        // Each trip would make a call.
        Op::Library(_) | Op::Sort { .. } => 2 * MIN_COST * operand.elements().max(elements),
        _ => 0,
    }
}
