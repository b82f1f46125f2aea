//! Adds checks to a kernel that has been scheduled, so that a run of it suspects every fault.
//!
//! The checks see one stage at a time. A faulty element that the same stage discards raises no suspicion; one that it
//! stores does, whatever becomes of it.

use super::faults::{Formulas, can_fault, has_infinity, hides_faults, is_inexact, is_test};
use braze_ir::{BinaryOp, DType, Elementwise, Scalar, Traps, UnaryOp, Watch};
use braze_kernel::kernel::{Binding, Kernel, Statement};
use braze_kernel::loops::Function;
use braze_kernel::lower::lower;
use braze_kernel::stage::{Accumulator, Expr, ExprId, Stage, runtime_values};

/// How a kernel looks for the faults of floats. Each way costs more than the one before, and is less often wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scrutiny {
    /// The processor's flags, which cost nothing. They also tell of discarded elements and of a vector's spare lanes.
    /// The ops that do not set them reliably are checked by their outcomes.
    Flags,
    /// NaN and infinity pass through most ops, so it is enough to look where they would vanish or be stored. This also
    /// tells of those that came in from outside.
    Outcomes,
    /// Each op's result against its operands, but for the steps of a product.
    EachOp,
}

impl Scrutiny {
    pub fn closer(self) -> Option<Scrutiny> {
        match self {
            Scrutiny::Flags => Some(Scrutiny::Outcomes),
            Scrutiny::Outcomes => Some(Scrutiny::EachOp),
            Scrutiny::EachOp => None,
        }
    }
}

/// A kernel as it was scheduled, from which code with any checks can be made.
#[derive(Clone, Debug)]
pub struct WatchedKernel(Kernel);

impl WatchedKernel {
    /// Nothing, if none of its ops can fault.
    pub(crate) fn new(kernel: &Kernel) -> Option<Self> {
        let mut is_watched = false;
        Statement::each_stage(&kernel.body, &mut |stage| {
            is_watched |= ops_of(stage).any(|op| op.can_fault() || op.is_opaque());
        });
        is_watched.then(|| Self(kernel.clone()))
    }

    /// Flags are read only once a kernel has returned, and a NaN could keep a loop from ever letting it.
    pub fn first_scrutiny(&self) -> Scrutiny {
        if may_never_end(&self.0.body) { Scrutiny::Outcomes } else { Scrutiny::Flags }
    }

    /// The traps whose flags mean suspicion.
    pub fn flags(&self, scrutiny: Scrutiny) -> Traps {
        let mut flags = Traps::NONE;
        Statement::each_stage(&self.0.body, &mut |stage| {
            ops_of(stage).filter(|op| op.check(scrutiny) == Check::Flags).for_each(|op| flags |= op.watch.traps);
        });
        flags
    }

    /// With no scrutiny, the code has no checks.
    pub fn lower(&self, scrutiny: Option<Scrutiny>, vector_bytes: usize) -> Function {
        let Some(scrutiny) = scrutiny else { return lower(&self.0, vector_bytes) };
        let mut kernel = self.0.clone();
        let mut is_read: Vec<bool> =
            kernel.bindings.iter().map(|bound| matches!(bound, Binding::Argument(_))).collect();
        Statement::each(&kernel.body, &mut |statement| match statement {
            Statement::Nest(nest) => nest.stage.loads().for_each(|(buffer, _)| is_read[buffer.index()] = true),
            Statement::While { predicate: buffer, .. } | Statement::Case { selector: buffer, .. } => {
                is_read[buffer.index()] = true;
            }
            Statement::Scope { .. } => {}
        });
        Statement::each_stage_mut(&mut kernel.body, &mut |stage| Checker::new(stage, scrutiny).add_checks(&is_read));
        lower(&kernel, vector_bytes)
    }
}

/// Whether some loop goes on for as long as floats say, directly or through a bool, and not for a count of trips.
fn may_never_end(statements: &[Statement]) -> bool {
    let mut found = false;
    Statement::each(statements, &mut |statement| {
        let Statement::While { condition, .. } = statement else { return };
        Statement::each_stage(condition, &mut |stage| {
            found |= stage.exprs.iter().any(|(expr, dtype)| matches!(expr, Expr::Load(..)) && !dtype.is_integer());
        });
    });
    found
}

/// How the faults of one op come to light.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Check {
    None,
    Flags,
    /// By the NaN or the infinity that it leaves.
    Outcome,
    Exact,
}

#[derive(Clone, Copy)]
struct Applied {
    op: Elementwise,
    watch: Watch,
    from: DType,
    to: DType,
}

fn applied(stage: &Stage, id: ExprId) -> Option<Applied> {
    let Expr::Apply(op, ref operands, watch) = *stage.expr(id) else { return None };
    Some(Applied { op, watch, from: stage.dtype(operands[operands.len() - 1]), to: stage.dtype(id) })
}

fn ids(count: usize) -> impl DoubleEndedIterator<Item = ExprId> {
    (0..count as u32).map(ExprId)
}

fn ops_of(stage: &Stage) -> impl Iterator<Item = Applied> {
    ids(stage.exprs.len()).filter_map(|id| applied(stage, id))
}

impl Applied {
    fn can_fault(self) -> bool {
        can_fault(self.op, self.from, self.watch.traps)
    }

    fn is_opaque(self) -> bool {
        self.watch.is_opaque && is_inexact(self.to)
    }

    fn check(self, scrutiny: Scrutiny) -> Check {
        use {BinaryOp::*, UnaryOp::*};
        let sets_flags = matches!(self.to, DType::F32 | DType::F64)
            && matches!(
                self.op,
                Elementwise::Binary(Add | Subtract | Multiply | Divide)
                    | Elementwise::Unary(Sqrt | Rsqrt | Exp | Sin | Cos)
                    | Elementwise::Fma
                    | Elementwise::Convert(_)
            );
        match scrutiny {
            _ if self.is_opaque() => Check::Outcome,
            _ if !self.can_fault() => Check::None,
            _ if hides_faults(self.to) => Check::Exact,
            Scrutiny::EachOp if self.op != Elementwise::Fma => Check::Exact,
            Scrutiny::Flags if sets_flags && !self.watch.traps.intersects(Traps::NAN_OPERAND) => Check::Flags,
            _ => Check::Outcome,
        }
    }

    /// Whether a NaN in this operand gives NaN, and an infinity gives NaN or an infinity. In a select, if it is chosen.
    fn passes_on(self, operand: usize) -> bool {
        use {BinaryOp::*, UnaryOp::*};
        match self.op {
            _ if !has_infinity(self.to) => self.op == Elementwise::Select,
            Elementwise::Binary(Add | Subtract | Multiply) | Elementwise::Fma => true,
            Elementwise::Binary(Divide) => operand == 0,
            Elementwise::Unary(Negate | Abs | Sqrt | Log | Log1p | Sin | Cos) => true,
            op => matches!(op, Elementwise::Select | Elementwise::Convert(_)),
        }
    }
}

/// Where the value of an expression matters.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Use {
    Nowhere,
    Where(ExprId),
    Everywhere,
}

struct Checker<'a> {
    stage: &'a mut Stage,
    /// By expression, of those that the stage came with.
    checks: Vec<Check>,
    /// By expression: whether a fault that is known by its outcome may have reached it.
    is_tainted: Vec<bool>,
    /// Whether an infinity is suspect, and not only a NaN.
    minds_infinity: bool,
}

impl<'a> Checker<'a> {
    fn new(stage: &'a mut Stage, scrutiny: Scrutiny) -> Self {
        let check = |id| applied(stage, id).map_or(Check::None, |op| op.check(scrutiny));
        let checks: Vec<Check> = ids(stage.exprs.len()).map(check).collect();
        let has_outcomes = checks.contains(&Check::Outcome);
        let mut is_tainted = Vec::with_capacity(checks.len());
        for id in ids(checks.len()) {
            let inherits = match *stage.expr(id) {
                Expr::Accumulator(number) | Expr::Partial(number) => has_outcomes && keeps_outcomes(stage, number),
                ref expr => applied(stage, id).is_some_and(|op| {
                    expr.operands()
                        .iter()
                        .enumerate()
                        .any(|(at, operand)| is_tainted[operand.index()] && op.passes_on(at))
                }),
            };
            is_tainted.push(inherits || checks[id.index()] == Check::Outcome);
        }
        let makes_nan = Traps::INVALID | Traps::NAN_OPERAND | Traps::INT_OVER;
        let minds_infinity = ops_of(stage).any(|op| !op.watch.traps.without(makes_nan).is_empty());
        Self { stage, checks, is_tainted, minds_infinity }
    }

    /// A stage computes four sets of values, each at its own time. One value of each set carries that set's checks.
    fn add_checks(mut self, is_read: &[bool]) {
        let accumulators = self.stage.accumulators.clone();
        let accumulated = |pick: fn(&Accumulator) -> Option<ExprId>, stage: &Stage| -> Vec<Root> {
            let root =
                |(number, accumulator)| Some(Root { id: pick(accumulator)?, is_end: !keeps_outcomes(stage, number) });
            accumulators.iter().enumerate().filter_map(root).collect()
        };
        let (initial, merged) = (accumulated(|a| Some(a.initial), self.stage), accumulated(|a| a.merge, self.stage));
        let mut stepped = accumulated(|a| Some(a.next), self.stage);
        let mut last = Vec::new();
        for store in self.stage.stores.iter().filter(|store| is_read[store.buffer.index()]) {
            let roots =
                runtime_values(&store.index).into_iter().chain([store.value]).map(|id| Root { id, is_end: true });
            if store.is_final { last.extend(roots) } else { stepped.extend(roots) }
        }
        let [initial, merged, stepped, last] = [initial, merged, stepped, last].map(|roots| self.suspicion(&roots));

        let stage = self.stage;
        let first_store = |stage: &Stage, is_final| stage.stores.iter().position(|store| store.is_final == is_final);
        let mut stepped = stepped;
        if let Some(&first) = accumulators.first() {
            stage.accumulators[0].initial = checked(stage, first.initial, initial);
            stage.accumulators[0].next = checked(stage, first.next, stepped.take());
            stage.accumulators[0].merge = first.merge.map(|merge| checked(stage, merge, merged));
        }
        for (is_final, suspicion) in [(false, stepped), (true, last)] {
            if let Some(store) = first_store(stage, is_final) {
                stage.stores[store].value = checked(stage, stage.stores[store].value, suspicion);
            }
        }
    }

    /// Where one of the expressions that `roots` need may have faulted.
    fn suspicion(&mut self, roots: &[Root]) -> Option<ExprId> {
        let mut uses = vec![Use::Nowhere; self.checks.len()];
        let (mut is_computed, mut suspects) = (vec![false; uses.len()], Vec::new());
        for &Root { id, is_end } in roots {
            (uses[id.index()], is_computed[id.index()]) = (Use::Everywhere, true);
            suspects.extend(is_end.then(|| self.outcome(id, Use::Everywhere)));
        }
        for id in ids(uses.len()).rev() {
            if !is_computed[id.index()] {
                continue;
            }
            let operands = self.stage.expr(id).operands();
            operands.iter().for_each(|operand| is_computed[operand.index()] = true);
            let Some(applied) = applied(self.stage, id) else {
                operands.iter().for_each(|index| uses[index.index()] = Use::Everywhere);
                continue;
            };
            if applied.watch.combines && std::mem::replace(&mut uses[id.index()], Use::Everywhere) != Use::Everywhere {
                suspects.push(self.outcome(id, Use::Everywhere));
            }
            let used = uses[id.index()];
            let tests = is_test(applied.op, applied.from, &operands, |operand| self.stage.known(operand));
            if used == Use::Nowhere || (tests && !applied.watch.combines) {
                continue;
            }
            suspects.push(self.own_faults(id, applied, &operands).and_then(|mask| self.restrict(mask, used)));
            for (position, &operand) in operands.iter().enumerate() {
                let is_arm = applied.op == Elementwise::Select && position > 0 && !applied.watch.combines;
                let used = if is_arm { self.use_of_arm(used, operands[0], position == 1) } else { used };
                if !applied.passes_on(position) || (applied.op == Elementwise::Select && !is_arm) {
                    suspects.push(self.outcome(operand, used));
                }
                uses[operand.index()] = self.join(uses[operand.index()], used);
            }
        }
        // In the order in which the values are computed, so that none is kept for its check alone.
        self.stage.any(suspects.into_iter().rev())
    }

    fn own_faults(&mut self, id: ExprId, applied: Applied, operands: &[ExprId]) -> Option<ExprId> {
        if self.checks[id.index()] != Check::Exact {
            return None;
        }
        let faults = self.stage.faults(applied.op, operands, id, applied.watch.traps);
        self.stage.any([faults.divide, faults.over, faults.invalid])
    }

    fn outcome(&mut self, id: ExprId, used: Use) -> Option<ExprId> {
        if !self.is_tainted[id.index()] {
            return None;
        }
        let mask = if self.minds_infinity { self.stage.any_nonfinite(&[id]) } else { self.stage.any_nan(&[id]) };
        self.restrict(mask, used)
    }

    fn restrict(&mut self, mask: ExprId, used: Use) -> Option<ExprId> {
        match used {
            Use::Nowhere => None,
            Use::Where(condition) => Some(self.stage.and(mask, condition)),
            Use::Everywhere => Some(mask),
        }
    }

    fn use_of_arm(&mut self, used: Use, condition: ExprId, is_first: bool) -> Use {
        let is_chosen = if is_first { condition } else { self.stage.not(condition) };
        self.restrict(is_chosen, used).map_or(Use::Nowhere, Use::Where)
    }

    fn join(&mut self, a: Use, b: Use) -> Use {
        match (a, b) {
            (Use::Nowhere, used) | (used, Use::Nowhere) => used,
            (Use::Where(a), Use::Where(b)) => {
                Use::Where(if a == b { a } else { self.stage.apply(BinaryOp::Or, &[a, b]) })
            }
            _ => Use::Everywhere,
        }
    }
}

/// A value that a stage stores or accumulates.
#[derive(Clone, Copy)]
struct Root {
    id: ExprId,
    /// Whether a NaN or an infinity in it has to be noticed now.
    is_end: bool,
}

/// Whether an accumulator that has once been NaN or infinite stays so, as a sum does.
fn keeps_outcomes(stage: &Stage, number: usize) -> bool {
    let next = stage.accumulators[number].next;
    let is_own = |operand: &ExprId| *stage.expr(*operand) == Expr::Accumulator(number);
    let position = stage.expr(next).operands().iter().position(is_own);
    applied(stage, next).zip(position).is_some_and(|(next, at)| next.op != Elementwise::Select && next.passes_on(at))
}

fn checked(stage: &mut Stage, value: ExprId, suspicion: Option<ExprId>) -> ExprId {
    suspicion.map_or(value, |suspicion| stage.push(Expr::Checked { suspicion, value }, stage.dtype(value)))
}

impl Formulas for Stage {
    type Value = ExprId;

    fn apply(&mut self, op: impl Into<Elementwise>, operands: &[ExprId]) -> ExprId {
        Stage::apply(self, op, operands)
    }

    fn constant(&mut self, scalar: Scalar) -> ExprId {
        Stage::constant(self, scalar)
    }

    fn dtype(&self, value: ExprId) -> DType {
        Stage::dtype(self, value)
    }

    fn known(&self, value: ExprId) -> Option<Scalar> {
        if let Expr::Constant(scalar) = self.expr(value) { Some(*scalar) } else { None }
    }
}
