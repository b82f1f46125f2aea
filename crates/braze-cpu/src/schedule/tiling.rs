//! Schedules a group's stages, and cuts them into tiles: the unit of work for a thread, and of residence in cache.
//! Tiles follow from shapes alone, and never cut a reduction, so results do not depend on the number of threads.

use super::KernelBody;
use super::group::Group;
use super::nest::{Scheduled, schedule_nest};
use super::predicates::assume_ascending;
use super::prefetch::{add_prefetches, lookahead, prefetch_flipped_rows, prefetch_next_panel};
use super::short_rows::{join_short_rows, period};
use crate::domain::{flatten_small, join, normalize};
use crate::kernel::{LoopKind, LoopSchedule, Schedule, Split, Statement, Tiling};
use crate::matmul::padded_load;
use braze_fusion::index::gcd;
use braze_fusion::stage::{AxisKind, Stage};
use braze_fusion::task::Buffers;
use braze_machine::Machine;

/// How many positions of an axis share the cache lines that they reuse.
const REUSE_LENGTH: usize = 48;
/// A stage with a smaller share of its group's work adapts to the tiles, and has no say in them.
const MINOR_SHARE: f64 = 0.1;
/// What a stage may lose on tiles that cut its steps.
const MAX_SLOWDOWN: f64 = 1.15;
/// A tile is split if it has the work of this many.
const MIN_PARTS: usize = 3;
/// The most parts of one range of rows. It bounds the search for a count that divides them.
const MAX_ROW_PARTS: usize = 64;

pub fn tile(mut group: Group, buffers: &Buffers, machine: &Machine, is_in_tile: bool) -> KernelBody {
    group.stages.iter_mut().for_each(|stage| prepare(stage, machine));
    let is_shared = group.stages.len() > 1;
    if is_shared {
        group.rows = expose_rows(&mut group.stages, group.rows, machine);
    } else {
        group.stages.iter_mut().for_each(|stage| flatten_small(stage, machine));
    }
    let mut nests: Vec<Scheduled> = group.stages.iter().map(|stage| schedule_nest(stage, machine, None)).collect();
    let work: f64 = nests.iter().map(|nest| nest.work).sum();

    let axis_and_rows = match (&group.stages[..], &nests[..]) {
        _ if is_in_tile || work < machine.threads.min_shared_work => None,
        ([stage], [nest]) => roomiest_axis(stage, nest, machine).map(|axis| (axis, stage.axes[axis].extent)),
        _ => (group.rows > 1).then_some((0, group.rows)),
    };
    let mut row_buffers = Vec::new();
    let mut tiling = axis_and_rows.and_then(|(axis, rows)| {
        if !is_shared && let Some(bands) = cut_into_bands(&group.stages[0], &mut nests[0].schedule, axis, machine) {
            return Some(bands);
        }
        if is_shared {
            let aligned =
                group.footprints.iter().filter(|(_, footprint)| footprint.is_written && footprint.rows % rows == 0);
            row_buffers = aligned.map(|(&buffer, _)| buffer).collect();
        }
        let row_bytes = row_buffers.iter().map(|&buffer| buffers[buffer].bytes() / rows).sum();
        let ideal = ideal_rows_per_tile(rows, work, row_bytes, machine);
        let rows_per_tile = rows_per_tile(&group.stages, &nests, axis, rows, ideal, 1, machine);
        let tiling = Some(Tiling::new(rows, rows_per_tile)).filter(|_| rows_per_tile < rows)?;
        group.stages.iter().zip(&mut nests).for_each(|(stage, nest)| fit_to_tile(stage, nest, axis, tiling, machine));
        if is_shared {
            add_prefetches(&group, &mut nests, tiling, buffers, machine);
        }
        Some(tiling)
    });
    if let Some(tiling) = &mut tiling
        && let Some(wanted) = wanted_parts(work / tiling.tiles() as f64, machine)
    {
        let of_rows = split_rows(&group.stages, &nests, *tiling, wanted);
        let least = of_rows.map_or(1, Split::parts);
        let across =
            if is_shared { None } else { split_across(&group.stages[0], &mut nests[0].schedule, least, wanted) };
        tiling.split = across.or(of_rows);
    }

    for (stage, nest) in group.stages.iter().zip(&mut nests) {
        nest.schedule.padded_load = padded_load(stage, &nest.schedule, buffers, machine);
        prefetch_flipped_rows(stage, &mut nest.schedule, buffers, machine);
        if let Some((tiling, axis)) = tiling.zip(nest.schedule.tiled_axis) {
            let length = tiling.rows_per_tile * (stage.axes[axis].extent / tiling.rows);
            prefetch_next_panel(stage, &mut nest.schedule, length, machine);
        }
        nest.schedule.lookahead = lookahead(stage, buffers, machine);
    }
    let size = nests.iter().map(|nest| nest.size).sum();
    let body = group.stages.into_iter().zip(nests).map(|(stage, nest)| Statement::nest(stage, nest.schedule)).collect();
    KernelBody { body, tiling, row_buffers, work, size, ..KernelBody::default() }
}

/// Tiles a tall transpose by bands of its operand's rows, and not along `axis`. Tiles of that would each run down the
/// whole operand for a few cache lines of every row, which costs more for each element the taller it is.
fn cut_into_bands(stage: &Stage, schedule: &mut Schedule, axis: usize, machine: &Machine) -> Option<Tiling> {
    let [.., down, across] = &mut schedule.order[..] else { return None };
    let steps = (schedule.loops[*down].step, schedule.loops[*across].step);
    let is_transpose = stage.accumulators.is_empty() && matches!(steps, (LoopKind::Vector(_), LoopKind::Jam(_)));
    let rows = stage.axes[*down].extent;
    // A cache line of each row of a band fits the second-level cache, with room to spare.
    let band = machine.caches.l2_bytes / 4 / machine.caches.line_bytes;
    (is_transpose && *across == axis && rows >= machine.threads.min_tiles * band).then(|| {
        schedule.tiled_axis = Some(*down);
        std::mem::swap(down, across);
        Tiling::new(rows, band)
    })
}

/// Into up to `wanted` equal parts, in whole steps of the stages that matter.
fn split_rows(stages: &[Stage], nests: &[Scheduled], tiling: Tiling, wanted: usize) -> Option<Split> {
    let (positions, heaviest) = (tiling.rows_per_tile, nests.iter().map(|nest| nest.work).fold(0.0, f64::max));
    let keeps_steps = |rows: usize, (stage, nest): (&Stage, &Scheduled)| {
        let is_minor = nest.work < MINOR_SHARE * heaviest && period(stage).is_none();
        let Some(axis) = nest.schedule.tiled_axis.filter(|_| !is_minor) else { return true };
        (rows * (stage.axes[axis].extent / tiling.rows)).is_multiple_of(nest.schedule.loops[axis].step.width())
    };
    let suits = |&rows: &usize| stages.iter().zip(nests).all(|pair| keeps_steps(rows, pair));
    let counts = (2..=wanted.min(MAX_ROW_PARTS)).rev().filter(|&parts| positions.is_multiple_of(parts));
    let positions_per_part = counts.map(|parts| positions / parts).find(suits)?;
    Some(Split { positions, positions_per_part, is_of_rows: true })
}

/// Into more than `least` parts, along the outermost axis that has enough steps, or else the one with the most.
fn split_across(stage: &Stage, schedule: &mut Schedule, least: usize, wanted: usize) -> Option<Split> {
    let steps = |axis: usize| stage.axes[axis].extent / schedule.loops[axis].step.width();
    // Between cuts, steps do not start where parts do.
    let is_free = |&&axis: &&usize| {
        let LoopSchedule { step, unrolled, cuts } = &schedule.loops[axis];
        schedule.tiled_axis != Some(axis) && !unrolled && (cuts.is_empty() || *step == LoopKind::One)
    };
    let parallel = &schedule.order[..stage.parallel_axes().len()];
    let &axis = parallel.iter().rev().filter(is_free).max_by_key(|&&axis| steps(axis).min(wanted))?;
    let split = Split::of(stage.axes[axis].extent, schedule.loops[axis].step.width(), wanted);
    let split = split.filter(|split| split.parts() > least)?;
    schedule.split_axis = Some(axis);
    Some(split)
}

/// Into how many parts to cut a tile of this much work, unless it is short enough.
pub fn wanted_parts(work: f64, machine: &Machine) -> Option<usize> {
    Some((work / machine.threads.tile_work) as usize).filter(|&parts| parts >= MIN_PARTS)
}

/// Gives a stage the axes that it will be scheduled on.
pub fn prepare(stage: &mut Stage, machine: &Machine) {
    normalize(stage);
    join_short_rows(stage, machine);
    assume_ascending(stage);
}

/// Schedules the stage anew if its steps do not divide a tile.
pub fn fit_to_tile(stage: &Stage, nest: &mut Scheduled, axis: usize, tiling: Tiling, machine: &Machine) {
    let length = tiling.rows_per_tile * (stage.axes[axis].extent / tiling.rows);
    if length.is_multiple_of(nest.schedule.loops[axis].step.width()) {
        nest.schedule.tiled_axis = Some(axis);
    } else {
        *nest = schedule_nest(stage, machine, Some((axis, length)));
    }
}

/// The rows into which the first axis of every stage can be cut. If there are few, outer axes are joined for more,
/// at the price of a division in an outer loop. A vector axis is not joined, because the division would hide
/// that its elements are contiguous.
pub fn expose_rows(stages: &mut [Stage], rows: usize, machine: &Machine) -> usize {
    let joins_vector_axis = |stage: &Stage| {
        let loops = schedule_nest(stage, machine, None).schedule.loops;
        // The lanes of a scan along the last axis lie far apart in any case.
        let is_scan = stage.axes.last().is_some_and(|axis| axis.kind == AxisKind::Ordered)
            && stage.axes[0].extent < 2 * machine.threads.min_tiles;
        loops[usize::from(is_scan)..2].iter().any(|outer| matches!(outer.step, LoopKind::Vector(_)))
    };
    loop {
        let first_extent = |stage: &Stage| stage.axes.first().map_or(1, |axis| axis.extent);
        let exposed = stages.iter().map(first_extent).fold(rows, gcd);
        let hides_rows = |stage: &&mut Stage| {
            gcd(rows, first_extent(stage)) < rows && stage.parallel_axes().len() >= 2 && stage.axes.len() >= 3
        };
        match stages.iter_mut().filter(hides_rows).min_by_key(|stage| gcd(rows, first_extent(stage))) {
            Some(stage) if exposed < 8 * machine.threads.min_tiles && !joins_vector_axis(stage) => join(stage, 0),
            _ => return exposed,
        }
    }
}

/// The outermost parallel axis with enough steps for the tiles, or else the one with the most.
fn roomiest_axis(stage: &Stage, nest: &Scheduled, machine: &Machine) -> Option<usize> {
    let steps = |axis: &usize| {
        stage.axes[*axis].extent.div_ceil(nest.schedule.loops[*axis].step.width()).min(machine.threads.min_tiles)
    };
    (0..stage.parallel_axes().len()).rev().max_by_key(steps)
}

/// Enough rows to make up for starting a tile, if that leaves enough tiles. Each row hands on `row_bytes`.
pub fn ideal_rows_per_tile(rows: usize, work: f64, row_bytes: usize, machine: &Machine) -> usize {
    // What the stages hand one another in a tile stays in the first-level cache, beside other data.
    let cached = (machine.caches.l1_bytes * 3 / 4).checked_div(row_bytes).unwrap_or(rows);
    let worthwhile = (rows as f64 * machine.threads.tile_work / work) as usize;
    worthwhile.min(cached).min(rows / machine.threads.min_tiles).max(1)
}

/// Near `ideal` and no fewer than `least`, in whole steps of the stages that matter.
pub fn rows_per_tile(
    stages: &[Stage],
    nests: &[Scheduled],
    axis: usize,
    rows: usize,
    mut ideal: usize,
    least: usize,
    machine: &Machine,
) -> usize {
    let work: f64 = nests.iter().map(|nest| nest.work).sum();
    let mut granule = 1;
    // In a long chain of dots, each has a small share.
    let heaviest = nests.iter().map(|nest| nest.work).fold(0.0, f64::max);
    let is_jammed = |nest: &Scheduled| matches!(nest.schedule.loops[axis].step, LoopKind::Jam(_));
    let has_say = |nest: &Scheduled| nest.work >= MINOR_SHARE * if is_jammed(nest) { heaviest } else { work };
    for (stage, nest) in stages.iter().zip(nests).filter(|(stage, nest)| has_say(nest) || period(stage).is_some()) {
        let (per_row, step) = (stage.axes[axis].extent / rows, nest.schedule.loops[axis].step.width());
        let whole_steps = step / gcd(step, per_row);
        // Enough tiles matter more than whole blocks of registers, if a short tile runs nearly as fast.
        let longest = (rows / machine.threads.min_tiles).max(1);
        let may_cut_steps = is_jammed(nest)
            && whole_steps > longest
            && schedule_nest(stage, machine, Some((axis, longest * per_row))).work <= MAX_SLOWDOWN * nest.work;
        match may_cut_steps {
            true => ideal = ideal.max(longest),
            false => granule *= whole_steps / gcd(whole_steps, granule),
        }
        if nest.reuse_axes.contains(&axis) {
            let others = nest.reuse_axes.iter().filter(|&&other| other != axis).map(|&other| stage.axes[other].extent);
            ideal = ideal.max(REUSE_LENGTH.div_ceil(per_row * others.product::<usize>()));
        }
    }
    ideal.min(rows / machine.threads.min_tiles).max(least.max(1)).next_multiple_of(granule)
}
