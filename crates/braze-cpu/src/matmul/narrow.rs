//! The policy for weights that stay narrow in memory, and are widened in the registers of their dot.

use super::blocking::{FEW_ROWS, Registers};
use super::packing::{Site, sizes};
use braze_ir::{DType, DotDims, Value};
use braze_machine::Machine;

/// The most additions that widening an element may take. Each block of rows does it again.
pub const MAX_WIDENING_COST: u32 = 18;
pub const NIBBLES_IN_WORD: usize = 8;
/// The width of a panel. It is the same for any number of rows, so that they all share one copy of the weights.
const PANEL_VECTORS: usize = 4;
/// Of a block of sums.
const MIN_VECTORS: usize = 2;
const MIN_PANELS: usize = 2;

/// The columns in a panel. A machine with shorter vectors than AVX2's takes more registers for them.
pub fn narrow_panel(machine: &Machine) -> usize {
    PANEL_VECTORS * machine.lanes(DType::F32.bytes()).max(Machine::AVX2.lanes(DType::F32.bytes()))
}

/// Whether few rows read a matrix that would leave the cache if it were widened.
pub(super) fn is_bound_by_memory([m, k, n]: [usize; 3], machine: &Machine) -> bool {
    m < FEW_ROWS
        && n >= MIN_PANELS * narrow_panel(machine)
        && k.saturating_mul(n) >= machine.caches.l2_bytes / DType::F32.bytes()
}

/// For a dot on such panels, given the axis of their columns, and one of the rows with its extent. A block takes as many
/// rows as fit, since they share the widening.
pub(super) fn registers(columns: usize, rows: Option<(usize, usize)>, machine: &Machine) -> Registers {
    // The rest hold the weights, their words and their scales, and an element of the other operand.
    let (sums, lanes) = (machine.vector_registers * 5 / 8, machine.lanes(DType::F32.bytes()));
    let jam = rows.map(|(axis, extent)| (axis, extent.div_ceil(extent.div_ceil(sums / MIN_VECTORS))));
    let vectors = 1 << (sums / jam.map_or(1, |(_, copies)| copies)).ilog2();
    Registers { axis: columns, width: narrow_panel(machine).min(vectors * lanes), jam }
}

impl Site<'_> {
    /// Whether an operand is constant and narrow, and its dot is bound by memory.
    pub fn streams_narrow(&self, dims: &DotDims, operands: [Value; 2], side: usize) -> bool {
        let (operand, ty) = (operands[side], self.graph.ty(operands[side]));
        let is_narrow = || ty.dtype.bytes() < DType::F32.bytes() || self.constants.is_widened(self.graph, operand);
        if dims.accumulator.unwrap_or(ty.dtype) != DType::F32 || !self.is_constant(operands, side) || !is_narrow() {
            return false;
        }
        let [m, k, n] = sizes(self.graph, dims, operands);
        is_bound_by_memory(if side == 1 { [m, k, n] } else { [n, k, m] }, self.machine) && !self.has_windows(operand)
    }

    /// Whether the right operand has the shape that layout gives such weights.
    pub(super) fn has_narrow_panels(&self, dims: &DotDims, operands: [Value; 2]) -> bool {
        let (ty, panel) = (self.graph.ty(operands[1]), narrow_panel(self.machine));
        matches!(dims.free_axes(1, ty.rank())[..], [panels, last] if panels + 1 < last && ty.shape[last..] == [panel])
            && ty.dtype == DType::F32
            && is_bound_by_memory(sizes(self.graph, dims, operands), self.machine)
    }
}
