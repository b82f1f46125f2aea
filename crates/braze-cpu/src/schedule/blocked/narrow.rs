//! Completes the schedule of a nest that multiplies by panels of narrow weights.

use crate::kernel::{Prefetch, Schedule};
use crate::matmul::NIBBLES_IN_WORD;
use braze_fusion::stage::{Expr, Stage};

/// A whole panel has `terms`, and is asked for `ahead` terms before its use: widening keeps a core too busy to run far
/// ahead by itself.
pub fn stream_narrow_panel(stage: &Stage, schedule: &mut Schedule, [ahead, terms]: [usize; 2]) -> Option<()> {
    let (panels, innermost) = (schedule.tiled_axis?, stage.axes.len() - 1);
    // The nibbles of a word are then taken out by constant shifts.
    schedule.loops[innermost].unrolled = stage.axes[innermost].extent == NIBBLES_IN_WORD;
    let loads = stage.exprs.iter().filter_map(|(expr, dtype)| match expr {
        Expr::Load(buffer, index) => Some((*buffer, index, *dtype)),
        _ => None,
    });
    let (buffer, index, dtype) = loads.max_by_key(|(_, index, _)| index.coefficient(panels))?;
    let distance = index.coefficient(panels) / terms as i64 * ahead as i64;
    schedule.prefetches.push(Prefetch { buffer, dtype, index: index.clone() + distance, elements: None });
    Some(())
}
