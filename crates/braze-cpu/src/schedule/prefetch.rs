//! Asks for memory whose use the processor cannot foresee.
//!
//! In a softmax, one nest waits for a row to arrive, the next only computes, and the last waits for its stores. The
//! processor cannot see from one into the next, so the nest that computes asks for the rows of the next tile.

use super::group::Group;
use super::nest::Scheduled;
use super::profile::compute_cost;
use crate::kernel::{Lookahead, LoopKind, Prefetch, Schedule, Tiling};
use crate::matmul::Operand;
use braze_fusion::index::Index;
use braze_fusion::stage::{Expr, Stage, flat_position, runtime_values};
use braze_fusion::task::Buffers;
use braze_ir::Dims;
use braze_machine::Machine;

const MAX_STREAMS: usize = 4;

pub fn add_prefetches(group: &Group, nests: &mut [Scheduled], tiling: Tiling, buffers: &Buffers, machine: &Machine) {
    let weight = |stage: &Stage| stage.points().saturating_mul(compute_cost(stage) as usize);
    let Some((stage, nest)) = group.stages.iter().zip(nests).max_by_key(|(stage, _)| weight(stage)) else { return };
    let schedule = &mut nest.schedule;
    let Some((innermost, outer)) = schedule.loops.split_last() else { return };
    if !matches!(innermost.step, LoopKind::Vector(_)) || outer.iter().any(|outer| outer.step != LoopKind::One) {
        return;
    }
    let tile_elements = stage.points() / tiling.rows * tiling.rows_per_tile;
    // A smaller buffer may well be in cache already. Both this tile and the next must stay there.
    let cached = machine.caches.l2_bytes;
    let is_streamed = |buffer| {
        let (size, rows) = (&buffers[buffer], group.footprints[&buffer].rows);
        size.elements == stage.points()
            && size.bytes() >= 4 * cached
            && rows.is_multiple_of(tiling.rows)
            && tile_elements * size.dtype.bytes() <= cached / 4
    };
    let mut streams: Vec<_> = group.footprints.keys().copied().filter(|&buffer| is_streamed(buffer)).collect();
    streams.sort_unstable();
    streams.truncate(MAX_STREAMS);
    let index = flat_position(&stage.axes) + tile_elements as i64;
    schedule.prefetches = streams
        .into_iter()
        .map(|buffer| Prefetch { buffer, dtype: buffers[buffer].dtype, index: index.clone(), elements: None })
        .collect();
}

/// A flip reads each row of a large buffer backwards, and then jumps ahead. So the next row is asked for, forwards.
pub fn prefetch_flipped_rows(stage: &Stage, schedule: &mut Schedule, buffers: &Buffers, machine: &Machine) {
    let &[.., rows, along] = &schedule.order[..] else { return };
    let (extent, step) = (stage.axes[along].extent, schedule.loops[along].step);
    if !schedule.prefetches.is_empty()
        || !matches!(step, LoopKind::Vector(_))
        || schedule.loops[rows].step != LoopKind::One
    {
        return;
    }
    let next_row = |(buffer, index): (_, &Index)| {
        let (size, cached) = (&buffers[buffer], machine.caches.l2_bytes);
        (size.bytes() >= 4 * cached && extent * size.dtype.bytes() <= cached / 4).then_some(())?;
        let (within_row, row) = index.partition(|atom, _| atom.any(&mut |atom| atom.is_var(along)));
        let span = within_row.bounds();
        let is_flipped =
            span.least < 0 && span.greatest - span.least + 1 == extent as i64 && span.greatest < -span.least;
        let index = row + (span.least + index.coefficient(rows)) + &Index::var(along, extent);
        (is_flipped && index.is_affine() && index.coefficient(rows).abs() >= extent as i64).then_some(Prefetch {
            buffer,
            dtype: size.dtype,
            index,
            elements: None,
        })
    };
    schedule.prefetches = stage.loads().filter_map(next_row).take(MAX_STREAMS).collect();
}

/// The rows of a large table that segments are gathered from. The processor sees few of them coming, since the end of
/// each segment is a branch that it mispredicts.
pub fn lookahead(stage: &Stage, buffers: &Buffers, machine: &Machine) -> Option<Lookahead> {
    /// As many cache lines as a core can wait for at once.
    const LINES: usize = 32;
    /// In a longer row, the processor's own prefetcher takes over.
    const MAX_ROW_LINES: usize = 16;
    let (axis, line_bytes) = (stage.ragged.map(|_| stage.axes.len() - 1)?, machine.caches.line_bytes);
    stage.exprs.iter().find_map(|(expr, dtype)| {
        let Expr::Load(buffer, index) = expr else { return None };
        let row_bytes = stage.axes[(0..axis).find(|&along| index.coefficient(along) == 1)?].extent * dtype.bytes();
        let is_picked = |&value: &_| Operand::of(stage, value).strides[axis] != 0;
        let pays = buffers[*buffer].bytes() >= 4 * machine.caches.l2_bytes
            && (line_bytes..=MAX_ROW_LINES * line_bytes).contains(&row_bytes)
            && runtime_values(index).iter().any(is_picked);
        pays.then(|| Lookahead { buffer: *buffer, axis, steps: LINES.div_ceil(row_bytes.div_ceil(line_bytes)) })
    })
}

/// A matmul's first rows would wait for each panel of a large operand, and the others would leave memory idle. So all of
/// them together ask for the next panel, evenly. `tile_length` is that along the tiled axis.
pub fn prefetch_next_panel(
    stage: &Stage,
    schedule: &mut Schedule,
    tile_length: usize,
    machine: &Machine,
) -> Option<()> {
    let parallel = &schedule.order[..stage.parallel_axes().len()];
    let vector_axis = *parallel.iter().find(|&&axis| matches!(schedule.loops[axis].step, LoopKind::Vector(_)))?;
    let (buffer, index, dtype) = stage.contraction()?.into_iter().find_map(|operand| match stage.expr(operand) {
        Expr::Load(buffer, index) if index.coefficient(vector_axis) == 1 => {
            Some((*buffer, index, stage.dtype(operand)))
        }
        _ => None,
    })?;
    let width = stage.axes[vector_axis].extent;
    let (place, within) = index.partition(|atom, _| !(parallel.len()..stage.axes.len()).any(|axis| atom.is_var(axis)));
    let terms = stage.points() / stage.parallel_points();
    let is_panel = schedule.loops[vector_axis].step.width() >= width
        && within.bounds().greatest == ((terms - 1) * width) as i64
        && index.is_affine()
        && index.bounds().greatest as usize * dtype.bytes() >= machine.caches.l2_bytes / 2;

    // The innermost loops run over rows, and the next one further out that has several trips moves to another panel.
    let length = |axis: usize| if schedule.tiled_axis == Some(axis) { tile_length } else { stage.axes[axis].extent };
    let outer: Dims = parallel.iter().copied().filter(|&axis| axis != vector_axis).collect();
    let (outer, rows) = outer.split_at(outer.iter().rposition(|&axis| index.coefficient(axis) != 0)? + 1);
    let mut moving = outer.iter().copied().filter(|&axis| index.coefficient(axis) != 0);
    let next = moving.clone().rfind(|&axis| length(axis) > 1).or(moving.next_back())?;
    let trips = |&axis: &usize| length(axis).div_ceil(schedule.loops[axis].step.width());
    let trip = |&axis: &usize| {
        let position = Index::var(axis, stage.axes[axis].extent).div_mod(length(axis) as i64).1;
        position.div_mod(schedule.loops[axis].step.width() as i64).0
    };
    let (counts, trips): (Dims, Vec<Index>) = (rows.iter().map(trips).collect(), rows.iter().map(trip).collect());
    let passes: usize = counts.iter().product();
    // One pass streams, and with very many the first matters little.
    (is_panel && (2..=width).contains(&passes) && schedule.prefetches.is_empty()).then_some(())?;
    let (step, elements) = (within.div_mod(width as i64).0, width.div_ceil(passes));
    let steps = Index::flatten(&trips, &counts) * terms as i64 + &step;
    let panel = place.partition(|atom, _| !atom.is_var(vector_axis)).0 + index.coefficient(next);
    let index = panel + &(steps * elements as i64);
    schedule.prefetches.push(Prefetch { buffer, dtype, index, elements: Some(elements) });
    Some(())
}
