//! How the operands of a contraction's stage move along its axes.

use crate::kernel::{LoopKind, Schedule};
use braze_fusion::index::{Atom, Index};
use braze_fusion::stage::{Expr, ExprId, Stage};
use braze_fusion::task::Buffers;
use braze_ir::Dims;
use braze_machine::Machine;

/// What is multiplied at each point of a matmul.
pub struct Operand {
    pub value: ExprId,
    /// By axis: the farthest that one step moves a load, in elements. Zero where the operand is the same all along.
    pub strides: Dims,
    /// Whether the strides tell all, because no index divides or clamps a position.
    pub is_strided: bool,
    /// Whether it is computed from what is loaded.
    pub is_computed: bool,
}

/// How many rows a stage may be cut into. In a matmul, a row must not run on into an axis along which an operand stands
/// still, since the loads of that operand could then no longer be shared.
pub fn separable_rows(stage: &Stage) -> usize {
    let Some(values) = stage.contraction() else { return stage.parallel_points() };
    let operands = values.map(|value| Operand::of(stage, value));
    let moving = |axis: usize| operands.each_ref().map(|operand| operand.strides[axis] != 0);
    let alike = stage.parallel_axes().iter().enumerate().take_while(|&(axis, _)| moving(axis) == moving(0));
    alike.map(|(_, axis)| axis.extent).product()
}

/// The operand of a matmul, if it has one, that is loaded as vectors from rows that are a whole number of vectors long.
pub fn padded_load(stage: &Stage, schedule: &Schedule, buffers: &Buffers, machine: &Machine) -> Option<ExprId> {
    let parallel = &schedule.loops[..stage.parallel_axes().len()];
    let axis = parallel.iter().position(|along| matches!(along.step, LoopKind::Vector(_)))?;
    let is_padded = |&operand: &ExprId| {
        let Expr::Load(buffer, index) = stage.expr(operand) else { return false };
        let lanes = machine.lanes(stage.dtype(operand).bytes());
        let (within_row, row) = index.partition(|_, coefficient| coefficient % lanes as i64 != 0);
        stage.dtype(operand) == stage.dtype(stage.accumulators[0].next)
            && within_row == Index::var(axis, stage.axes[axis].extent)
            && row.offset() % lanes as i64 == 0
            && buffers[*buffer].elements.is_multiple_of(lanes)
            && !stage.axes[axis].extent.is_multiple_of(lanes)
            && Operand::of(stage, operand).is_strided
    };
    let starts_on_vectors = schedule.tiled_axis != Some(axis) && parallel[axis].cuts.is_empty();
    stage.contraction().filter(|_| starts_on_vectors)?.into_iter().find(is_padded)
}

impl Operand {
    pub fn of(stage: &Stage, value: ExprId) -> Self {
        let (strides, is_computed) =
            (Dims::from_elem(0, stage.axes.len()), matches!(stage.expr(value), Expr::Apply(..)));
        let mut operand = Operand { value, strides, is_strided: true, is_computed };
        // By expression: whether it is read, and whether by an index.
        let (mut is_read, mut is_in_index) = (vec![false; value.index() + 1], vec![false; value.index() + 1]);
        is_read[value.index()] = true;
        for (id, (expr, _)) in stage.exprs[..=value.index()].iter().enumerate().rev() {
            if !is_read[id] {
                continue;
            }
            for operand in expr.operands() {
                is_read[operand.index()] = true;
                is_in_index[operand.index()] |= is_in_index[id] || expr.index().is_some();
            }
            for (atom, coefficient) in expr.index().map_or(&[][..], Index::terms) {
                atom.any(&mut |inner| {
                    if let Atom::Var { id: axis, .. } = *inner {
                        let stride = &mut operand.strides[axis as usize];
                        *stride = (*stride).max(coefficient.unsigned_abs() as usize);
                        operand.is_strided &= inner == atom && !is_in_index[id];
                    }
                    false
                });
            }
        }
        operand
    }
}
