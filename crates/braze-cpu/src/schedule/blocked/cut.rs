//! Chooses the second axis of a blocked matmul's grid of tiles: a batch axis, or else its rows or columns.

use super::{matmul_positions, outermost_axis};
use crate::kernel::{Split, Statement};
use crate::matmul::{Blocking, FEW_ROWS};
use crate::schedule::tiling::wanted_parts;
use braze_fusion::index::{Atom, gcd};
use braze_fusion::stage::Stage;
use braze_machine::Machine;

/// Tiles that share a panel each pack it again, so a batch axis is taken if it gives this many.
const AMPLE_TILES: usize = 256;

#[derive(Clone, Copy)]
pub struct Cut {
    /// Of the matmul.
    pub axis: usize,
    /// An epilogue may have the axis as several, and is cut along the outermost. This is its extent.
    positions: usize,
    /// How much of the matmul's axis one of those is.
    scale: usize,
    parts: usize,
}

impl Cut {
    /// For tiles of this much work.
    pub fn choose(matmul: &Stage, epilogue: &Stage, blocking: &Blocking, work: f64, machine: &Machine) -> Option<Self> {
        let (wanted, places) = (wanted_parts(work, machine)?, matmul_positions(matmul, epilogue));
        let ranges = matmul.axes[blocking.tiled_axis].extent.div_ceil(blocking.tile_length);
        let along = |axis: usize| {
            let extent = matmul.axes[axis].extent;
            let is_plain = places[axis].terms().iter().all(|(atom, _)| matches!(atom, Atom::Var { .. }));
            let positions = epilogue.axes[outermost_axis(&places[axis]).filter(|_| is_plain)?].extent;
            let shares_panel = blocking.packed.is_some() && blocking.block[axis] > 1;
            // Where the other axes give a part too few rows, packing would take longer than multiplying.
            let others = blocking.block[..places.len()].iter().product::<usize>() / extent;
            let least = FEW_ROWS.div_ceil((others / matmul.axes[blocking.tiled_axis].extent).max(1));
            // Vectors lie along the last axis, unless they lie along the tiled one.
            let is_in_vectors = axis + 1 == places.len() && blocking.registers.is_none();
            let granule = if is_in_vectors { 4 * machine.lanes(1) } else { 1 };
            let parts = wanted.min(positions).min(extent / if shares_panel { least } else { granule });
            let is_ample = !shares_panel && ranges * parts >= AMPLE_TILES;
            (parts > 1).then_some((is_ample, Self { axis, positions, scale: extent / positions, parts }))
        };
        let cuts = (0..places.len()).rev().filter(|&axis| axis != blocking.tiled_axis).filter_map(along);
        cuts.max_by_key(|&(is_ample, cut)| if is_ample { usize::MAX } else { cut.parts }).map(|(_, cut)| cut)
    }

    /// Parts are made of whole steps of the nests that multiply.
    pub fn in_steps_of(self, blocks: &[Statement]) -> Split {
        let steps =
            Statement::nests(blocks).filter_map(|nest| Some(nest.schedule.loops[nest.schedule.split_axis?].step));
        let step = steps.fold(1, |common, step| common / gcd(common, step.width()) * step.width());
        let whole = Split { positions: self.positions, positions_per_part: self.positions, is_of_rows: false };
        Split::of(self.positions, step / gcd(step, self.scale), self.parts).unwrap_or(whole)
    }
}
