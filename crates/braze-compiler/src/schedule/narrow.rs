//! Splits a stage over a tall and narrow tensor at the borders between its rows, as in a stencil on points in space.
//! With the tests gone, the rows of the main part join into one long axis, which fills whole vectors.

use super::borders::borders;
use super::domain::{normalize, restrict};
use braze_ir::{BinaryOp, DType, Elementwise, Scalar};
use braze_kernel::stage::{AxisKind, Expr, ExprId, Stage, runtime_values};

const MAX_WIDTH: usize = 15;
const MIN_ROWS: usize = 64;
const MAX_BORDERS: usize = 4;

/// The parts, if splitting pays.
pub fn split_narrow(stage: &Stage) -> Option<Vec<Stage>> {
    let &[.., rows, width] = &stage.axes[..] else { return None };
    if width.kind != AxisKind::Parallel || width.extent > MAX_WIDTH || rows.extent < MIN_ROWS {
        return None;
    }
    let axis = stage.axes.len() - 2;
    let cuts = Some(borders(stage, axis, true)).filter(|cuts| (1..=MAX_BORDERS).contains(&cuts.len()))?;
    let ends = cuts.iter().copied().chain([rows.extent]);
    let part = |(start, end)| {
        let mut part = stage.clone();
        restrict(&mut part, axis, start..end);
        drop_far_sides(&mut part);
        normalize(&mut part);
        part
    };
    let parts: Vec<Stage> = [0].into_iter().chain(cuts.iter().copied()).zip(ends).map(part).collect();
    let main = parts.iter().max_by_key(|part| part.points())?;
    (main.axes.last()?.extent > MAX_WIDTH).then_some(parts)
}

/// Makes constants of the tests that the stage's domain decides, and of all that only their other outcomes need.
fn drop_far_sides(stage: &mut Stage) {
    let known = |stage: &Stage, id: ExprId| match stage.expr(id) {
        Expr::Constant(scalar) if scalar.dtype() == DType::Bool => Some(scalar.bits() != 0),
        _ => None,
    };
    let outcome = |holds: bool| Expr::Constant(Scalar::from_i64(DType::Bool, holds.into()));
    for id in 0..stage.exprs.len() {
        stage.exprs[id].0 = match &stage.exprs[id] {
            (Expr::Within(index, count), _) => match index.bounds() {
                (least, greatest) if greatest < 0 || least >= *count => outcome(false),
                (least, greatest) if least >= 0 && greatest < *count => outcome(true),
                _ => continue,
            },
            (Expr::Apply(Elementwise::Binary(BinaryOp::And), tests), _) => {
                match [0, 1].map(|at| known(stage, tests[at])) {
                    [Some(false), _] | [_, Some(false)] => outcome(false),
                    [Some(true), Some(true)] => outcome(true),
                    _ => continue,
                }
            }
            (Expr::Apply(Elementwise::Select, operands), dtype) => match known(stage, operands[0]) {
                Some(holds) => {
                    Expr::Apply(Elementwise::Convert(*dtype), [operands[if holds { 1 } else { 2 }]][..].into())
                }
                None => continue,
            },
            _ => continue,
        };
    }
    let mut is_live = vec![false; stage.exprs.len()];
    for store in &stage.stores {
        runtime_values(&store.index).into_iter().chain([store.value]).for_each(|root| is_live[root.index()] = true);
    }
    for (id, (expr, dtype)) in stage.exprs.iter_mut().enumerate().rev() {
        match is_live[id] {
            true => expr.operands().into_iter().for_each(|operand| is_live[operand.index()] = true),
            false => *expr = Expr::Constant(Scalar::from_bits(*dtype, 0)),
        }
    }
}
