//! Chooses how to cut a matmul, by its shape and its operands' strides alone.
//!
//! The *streamed* operand is the one that does not stay in cache. Its free axes are the *columns*, the other operand's
//! are the *rows*, and the contracting axes are *K*.

use super::narrow::{self, narrow_panel};
use super::operands::Operand;
use crate::domain::normalize;
use braze_fusion::stage::{ExprId, Stage, flat_position};
use braze_ir::Dims;
use braze_machine::Machine;

/// A matmul with fewer terms in all has no large operand.
const MIN_POINTS: usize = 1 << 14;
/// The width of a panel. Each element of the other operand that comes from afar is used this long.
const PANEL_LINE_BYTES: usize = 256;
/// With fewer rows, reading the streamed operand takes about as long as multiplying it, and a copy of it does not pay.
pub const FEW_ROWS: usize = 24;
/// With more rows, a transposed copy of the streamed operand always pays.
const MAX_UNPACKED_ROWS: usize = 128;
/// The most rows for which the left operand may be the streamed one, at the price of transposing the result.
const MAX_TRANSPOSED_ROWS: usize = 63;
/// With fewer columns, a tile would read such an operand in scraps.
const MIN_TRANSPOSED_COLUMNS: usize = 256;
/// A tile that streams less of each line of an operand is too brief for the prefetcher.
pub const MIN_RUN_BYTES: usize = 2048;
/// Jammed rows. With its operands, each vector of columns then takes up to 8 registers, so that two fit any machine.
pub const MAX_COPIES: usize = 6;

/// Whether a batch of `m x k` by `k x n` matmuls is cut along `n`, given the bytes that one right operand spans.
pub fn is_cut_by_columns(members: usize, m: usize, n: usize, bytes: usize, machine: &Machine) -> bool {
    let is_large = bytes > machine.caches.l2_bytes && m / 8 < n;
    let has_few_rows_to_share = members < machine.threads.min_tiles && (FEW_ROWS..=n / 2).contains(&m);
    n >= 32 && (is_large || (bytes > machine.caches.l1_bytes && has_few_rows_to_share))
}

/// Whether the result outweighs the operands. If the right one is in panels, the matmul is then cut by rows, so that
/// what reads those finds them in cache.
pub fn is_thin(members: usize, [m, k, n]: [usize; 3], element_bytes: usize, machine: &Machine) -> bool {
    const MAX_K: usize = 128;
    members == 1 && k <= MAX_K && m >= 4 * k.max(MAX_K / 2) && k * n * element_bytes <= 8 * machine.caches.l2_bytes
}

/// Sums that several blocks add to lie close together in scratch memory, unless they take more than this.
pub fn max_sums_bytes(machine: &Machine) -> usize {
    2 * machine.caches.l1_bytes
}

/// A block of results that stays in registers.
#[derive(Clone, Copy)]
pub struct Registers {
    /// That of the vectors, and how much of it they cover.
    pub axis: usize,
    pub width: usize,
    /// An axis, and the number of its positions.
    pub jam: Option<(usize, usize)>,
}

pub struct Blocking {
    pub tiled_axis: usize,
    pub tile_length: usize,
    /// By axis: how much of it a block covers. All but at most one, of K, divide their axes' extents.
    pub block: Dims,
    /// The axes of K, outermost first.
    pub k_axes: Dims,
    /// The operand that each block first copies to a dense panel.
    pub packed: Option<ExprId>,
    /// Without it, the general scheduler chooses the steps.
    pub registers: Option<Registers>,
    /// If the streamed operand is in narrow panels: how many terms ahead of their use those are prefetched.
    pub terms_ahead: Option<usize>,
    sums_per_tile: usize,
    /// Roughly, in nanoseconds on one core.
    pub work: f64,
}

impl Blocking {
    /// If the stage is a matmul that needs blocking, in which case it regroups the stage's axes.
    pub fn choose(stage: &mut Stage, machine: &Machine) -> Option<Self> {
        let values =
            stage.contraction().filter(|_| stage.points() >= MIN_POINTS && !stage.parallel_axes().is_empty())?;
        // An epilogue finds its way back to the matmul's axes by this index.
        if stage.stores[0].index != flat_position(stage.parallel_axes()) {
            return None;
        }
        let mut regrouped = stage.clone();
        normalize(&mut regrouped);
        let [left, right] = values.map(|value| Operand::of(&regrouped, value));
        let [upright, transposed] =
            [[&right, &left], [&left, &right]].map(|pair| Shape::new(&regrouped, pair, machine));
        let blocking = upright
            .on_narrow_panels()
            .or_else(|| upright.by_columns())
            .or_else(|| transposed.transposed())
            .or_else(|| upright.by_members())?;
        *stage = regrouped;
        Some(blocking)
    }

    /// Whether a tile's sums fit the scratch memory, which every thread has.
    pub fn has_room_for_sums(&self) -> bool {
        const MAX_SUMS: usize = 1 << 20;
        self.sums_per_tile <= MAX_SUMS
    }
}

struct Shape<'a> {
    streamed: &'a Operand,
    other: &'a Operand,
    extents: Dims,
    /// The axes of each kind. Those of the columns and of K are in descending order of the streamed operand's strides.
    batch: Dims,
    rows: Dims,
    columns: Dims,
    k: Dims,
    element_bytes: usize,
    lanes: usize,
    /// A matmul's tiles are long, so it has twice the usual number to even out the threads' shares.
    min_tiles: usize,
    machine: &'a Machine,
}

impl<'a> Shape<'a> {
    fn new(stage: &Stage, [streamed, other]: [&'a Operand; 2], machine: &'a Machine) -> Self {
        let parallel = stage.parallel_axes().len();
        let (mut batch, mut rows, mut columns) = (Dims::new(), Dims::new(), Dims::new());
        for axis in 0..parallel {
            match (streamed.strides[axis], other.strides[axis]) {
                (0, _) => rows.push(axis),
                (_, 0) => columns.push(axis),
                _ => batch.push(axis),
            }
        }
        let mut k: Dims = (parallel..stage.axes.len()).collect();
        for axes in [&mut columns, &mut k] {
            axes.sort_by_key(|&axis| std::cmp::Reverse(streamed.strides[axis]));
        }
        let (extents, element_bytes) = (stage.extents(), stage.dtype(stage.accumulators[0].next).bytes());
        let (lanes, min_tiles) = (machine.lanes(element_bytes), 2 * machine.threads.min_tiles);
        Shape { streamed, other, extents, batch, rows, columns, k, element_bytes, lanes, min_tiles, machine }
    }

    fn count(&self, axes: &[usize]) -> usize {
        axes.iter().fold(1, |count, &axis| count.saturating_mul(self.extents[axis]))
    }

    fn innermost_k(&self) -> usize {
        self.k[self.k.len() - 1]
    }

    /// The bytes from the first to the last element of the streamed operand, in one member of the batch.
    fn span(&self) -> usize {
        let reaches = self.columns.iter().chain(&self.k).map(|&axis| self.streamed.strides[axis] * self.extents[axis]);
        reaches.max().unwrap_or(0) * self.element_bytes
    }

    /// Each tile takes some columns, so that the streamed operand is read from memory just once.
    fn by_columns(&self) -> Option<Blocking> {
        let [m, k, n] = [&self.rows, &self.k, &self.columns].map(|axes| self.count(axes));
        let dense_bytes = k.saturating_mul(n).saturating_mul(self.element_bytes);
        let bytes = if m < FEW_ROWS { self.span() } else { dense_bytes };
        if !self.streamed.is_strided || !is_cut_by_columns(self.count(&self.batch), m, n, bytes, self.machine) {
            return None;
        }
        let &[column] = &self.columns[..] else {
            let is_thin = is_thin(self.count(&self.batch), [m, k, n], self.element_bytes, self.machine);
            return (!is_thin).then(|| self.in_place());
        };
        let inner = self.innermost_k();
        // Adding up the lanes of a result costs about as much as transposing five elements.
        let has_long_runs = m == 1 || (m <= MAX_UNPACKED_ROWS && 5 * m + self.lanes <= self.extents[inner]);
        match (self.streamed.strides[column], self.streamed.strides[inner]) {
            (1, _) if m < FEW_ROWS => Some(self.unpacked(column)),
            (_, 1) if has_long_runs => Some(self.in_place()),
            (_, 1) => Some(self.in_panels(column)),
            _ => (m >= FEW_ROWS / 3).then(|| self.in_panels(column)),
        }
    }

    /// For a streamed operand that is widened from [narrow panels](narrow) as it is read.
    fn on_narrow_panels(&self) -> Option<Blocking> {
        const BLOCK_K: usize = 256;
        const TERMS_AHEAD: usize = 128;
        let (&[panels, columns], strides) = (&self.columns[..], &self.streamed.strides) else { return None };
        let is_panel = strides[columns] == 1
            && self.extents[columns] == narrow_panel(self.machine)
            && self.k.iter().all(|&axis| strides[axis] < strides[panels]);
        let sizes = [&self.rows, &self.k, &self.columns].map(|axes| self.count(axes));
        let is_widened =
            self.streamed.is_computed && self.streamed.is_strided && self.element_bytes == size_of::<f32>();
        (is_panel && is_widened && narrow::is_bound_by_memory(sizes, self.machine)).then_some(())?;
        let rows = self.rows.iter().map(|&axis| (axis, self.extents[axis])).max_by_key(|&(_, extent)| extent);
        let registers = narrow::registers(columns, rows, self.machine);
        let has_one_pass = registers.width == self.extents[columns]
            && registers.jam.map_or(1, |(_, copies)| copies) == self.count(&self.rows);
        // Later passes find the terms of a block in the nearest cache, while the next block is on its way.
        let (terms, ahead) = if has_one_pass { (self.count(&self.k), TERMS_AHEAD) } else { (BLOCK_K, BLOCK_K) };
        let block = self.block(|_| !has_one_pass, terms);
        Some(Blocking { block, registers: Some(registers), terms_ahead: Some(ahead), ..self.whole(panels, 1) })
    }

    /// As [`Shape::by_columns`], for a left operand that is contiguous along its free axis.
    fn transposed(&self) -> Option<Blocking> {
        let is_contiguous = matches!(self.columns[..], [column] if self.streamed.strides[column] == 1);
        let has_no_windows = self.streamed.strides[self.innermost_k()] >= self.count(&self.columns);
        let is_flat =
            self.count(&self.rows) <= MAX_TRANSPOSED_ROWS && self.count(&self.columns) >= MIN_TRANSPOSED_COLUMNS;
        let blocking = (is_contiguous && has_no_windows && is_flat).then(|| self.by_columns())?;
        blocking.filter(Blocking::has_room_for_sums)
    }

    /// Each tile takes one member of a batch of matmuls with a long K and few results, such as the pieces of a longer
    /// one, and runs down both operands in steps that stay in cache.
    fn by_members(&self) -> Option<Blocking> {
        // Enough terms to outweigh loading and storing the sums, and few enough that a block of short rows fits L1.
        const BLOCK_K: usize = 128;
        let [m, k, n] = [&self.rows, &self.k, &self.columns].map(|axes| self.count(axes));
        let has_large_stride = |operand: &Operand| self.k.iter().all(|&axis| operand.strides[axis] > 1);
        let step_bytes = m.saturating_add(n).saturating_mul(self.element_bytes);
        let pays = has_large_stride(self.other)
            && self.streamed.is_strided
            && self.other.is_strided
            && k >= 2 * BLOCK_K
            && k.saturating_mul(step_bytes) > 2 * self.machine.caches.l1_bytes
            && m.saturating_mul(n) <= self.machine.caches.l2_bytes / self.element_bytes;
        let &member = self.batch.first().filter(|&&axis| pays && self.other.strides[axis] > 1)?;
        Some(Blocking { block: self.block(|_| false, BLOCK_K), ..self.whole(member, 1) })
    }

    /// Tiles that run all their points as one block.
    fn whole(&self, tiled_axis: usize, tile_length: usize) -> Blocking {
        let bytes = self.extents.iter().map(|&extent| extent as f64).product::<f64>() * self.element_bytes as f64;
        let results = self.count(&self.batch) * self.count(&self.rows) * self.count(&self.columns);
        let read_bytes = bytes / self.count(&self.rows) as f64;
        Blocking {
            tiled_axis,
            tile_length,
            block: self.extents.clone(),
            k_axes: self.k.clone(),
            packed: None,
            registers: None,
            terms_ahead: None,
            sums_per_tile: (results / self.extents[tiled_axis]).saturating_mul(tile_length),
            work: bytes / self.machine.rates.multiplied_bytes_per_nanosecond
                + read_bytes / self.machine.rates.bytes_per_nanosecond,
        }
    }

    /// For a streamed operand in which each column, or each panel of columns, is a run of memory.
    fn in_place(&self) -> Blocking {
        /// A multiple of the columns that are jammed when the vectors run along K.
        const GRANULE: usize = 12;
        let axis = self.columns[0];
        let ideal = 2 * self.machine.caches.l1_bytes / (self.streamed.strides[axis] * self.element_bytes);
        self.whole(axis, self.tile_length(axis, ideal, if self.columns.len() == 1 { GRANULE } else { 1 }))
    }

    /// For a streamed operand that is contiguous along the columns, and too seldom read to be worth a copy. A block
    /// walks along a few of its lines side by side, as few as the processor's prefetcher can follow.
    fn unpacked(&self, column: usize) -> Blocking {
        const STREAMS: usize = 8;
        // Loading and storing the sums outweighs the prefetcher where many rows share each line, or one block would do.
        let is_deep = self.count(&self.rows) >= 2 * MAX_COPIES || self.count(&self.k) <= 2 * STREAMS;
        let streams = if is_deep { 2 * STREAMS } else { STREAMS };
        let is_outer = |axis: usize| self.streamed.strides[axis] > self.streamed.strides[self.k[0]];
        let inner_batch = self.batch.iter().copied().filter(|&axis| !is_outer(axis));
        let is_last = column + self.k.len() + 1 == self.extents.len();
        let is_long = |&axis: &usize| is_last && self.extents[axis] >= self.machine.threads.min_tiles;
        let long_batch = self.batch.first().copied().filter(is_long);
        let axis = long_batch.or(inner_batch.max_by_key(|&axis| self.streamed.strides[axis])).unwrap_or(column);
        let registers = (axis == column).then(|| self.registers(column));
        let run_bytes = self.extents[axis] * self.streamed.strides[axis] * self.element_bytes;
        let tiles =
            (run_bytes / MIN_RUN_BYTES).clamp(1, self.min_tiles).max(run_bytes / (self.machine.caches.l1_bytes / 4));
        let length = self.extents[axis].div_ceil(tiles.next_multiple_of(2));
        let length = length.next_multiple_of(registers.map_or(1, |registers| registers.width));
        Blocking {
            block: self.block(|other| other != axis && is_outer(other), streams),
            registers,
            ..self.whole(axis, length)
        }
    }

    /// Each block copies its part of the streamed operand to a panel, which stays in cache while all the rows meet it.
    fn in_panels(&self, column: usize) -> Blocking {
        let registers = self.registers(column);
        let ideal = PANEL_LINE_BYTES / self.element_bytes.max(self.machine.lane_bytes);
        let length = self.tile_length(column, ideal, registers.width);
        let block = self.block(|_| true, self.machine.caches.l2_bytes / PANEL_LINE_BYTES);
        Blocking { block, packed: Some(self.streamed.value), registers: Some(registers), ..self.whole(column, length) }
    }

    fn tile_length(&self, axis: usize, ideal: usize, granule: usize) -> usize {
        (ideal.min(self.extents[axis] / self.min_tiles) / granule).max(1) * granule
    }

    /// A block that has one position of each batch axis that `is_looped`, and about `k` terms of each sum.
    fn block(&self, is_looped: impl Fn(usize) -> bool, mut k: usize) -> Dims {
        let mut block = self.extents.clone();
        self.batch.iter().filter(|&&axis| is_looped(axis)).for_each(|&axis| block[axis] = 1);
        for &axis in self.k.iter().rev() {
            let extent = self.extents[axis];
            // Equal pieces need no code for a remainder.
            let mut lengths = (k.div_ceil(2)..=k + k / 4).rev();
            block[axis] = match extent <= k + k / 4 {
                true => extent,
                false => lengths.find(|length| extent.is_multiple_of(*length)).unwrap_or(k),
            };
            k = if block[axis] < extent { 1 } else { (k / extent).max(1) };
        }
        block
    }

    fn registers(&self, column: usize) -> Registers {
        let steps = |axis: usize| self.extents[axis].div_ceil(MAX_COPIES);
        let mean_copies = |axis: &usize| (self.extents[*axis] / steps(*axis)).min(MAX_COPIES - 1);
        let axis = self.rows.iter().copied().max_by_key(mean_copies);
        let jam = axis.map(|axis| (axis, self.extents[axis].div_ceil(steps(axis))));
        let vectors = self.machine.rates.latency.div_ceil(jam.map_or(1, |(_, copies)| copies));
        // A block that fills the registers must leave columns for several tiles.
        let is_roomy = self.count(&self.columns) >= self.min_tiles * self.lanes;
        let vectors = vectors.max(if is_roomy { self.machine.vector_registers / (MAX_COPIES + 2) } else { 0 });
        Registers { axis: column, width: vectors * self.lanes, jam }
    }
}
