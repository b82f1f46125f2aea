//! The policy for contractions. Every choice about one that depends on the machine is made here, and the phases
//! carry it out. The passes only decide which real dots there are, of a convolution or of a complex or transposed dot.
//! One that needs no [`Blocking`] gets its block of registers by the scheduler's rule for any light fold.
//!
//! | Phase | Asks |
//! |---|---|
//! | Layout | [`Site`]: which operands to widen, to swap and to pack, and whether to sum in pieces of K, in words or in floats |
//! | Fusion | [`FusionCosts`]: how often an operand is read |
//! | Scheduling | [`library_call`]; [`Blocking`] for operands that leave the cache; [`separable_rows`] and [`padded_load`] for the others |
//! | Those three, for narrow weights | [`narrow`] |
//! | Lowering | [`strip`]: how many terms are added in a row |

mod blocking;
mod bytes;
mod library;
mod narrow;
mod operands;
mod packing;

pub use blocking::{Blocking, FEW_ROWS, Registers, max_sums_bytes};
pub use bytes::Words;
pub use library::library_call;
pub use narrow::{MAX_WIDENING_COST, NIBBLES_IN_WORD, narrow_panel};
pub use operands::{Operand, padded_load, separable_rows};
pub use packing::{Choice, Site, extent, sizes};

use braze_fusion::Costs;
use braze_fusion::stage::Stage;
use braze_ir::{DotDims, Graph, Node};
use braze_machine::Machine;
use braze_passes::prepare::Constants;

pub struct FusionCosts<'a>(pub &'a Machine);

impl Costs for FusionCosts<'_> {
    fn store(&self) -> f32 {
        self.0.rates.store_cost
    }

    /// Jammed rows share an element of the other operand. That counts for one which would leave the cache if it were
    /// stored, and is cheap enough to compute in any loop, such as widened weights.
    fn dot_evaluations(&self, graph: &Graph, dot: &Node, dims: &DotDims, side: usize, cost: u32) -> f32 {
        const MAX_STREAMED_COST: u32 = 4;
        let (own, shape) = (graph.ty(dot.operands[side]), &graph.ty(dot.operands[0]).shape);
        let terms = graph.ty(dot.result(0)).elements() as f32 * extent(shape, &dims.contracting[0]) as f32;
        let steps = (terms / own.elements() as f32 / blocking::MAX_COPIES as f32).ceil();
        // Against a whole vector of columns, such an operand is read one element at a time.
        let is_scalar = side == 0 && steps > 1.0 && dims.contracting[0].contains(&(shape.len() - 1));
        let leaves_cache = own.elements() >= self.0.caches.l2_bytes / own.dtype.bytes().max(self.0.lane_bytes);
        let site = Site { graph, machine: self.0, carries: None, constants: &Constants::default() };
        if side == 1 && cost <= MAX_WIDENING_COST && site.has_narrow_panels(dims, [dot.operands[0], dot.operands[1]]) {
            // A wide copy would cost each dot more than widening does, so even several dots do without one.
            return own.elements() as f32 / 8.0;
        }
        match leaves_cache && cost <= MAX_STREAMED_COST && !is_scalar {
            true if side == 1 && site.is_widened_in_panels(dims, [dot.operands[0], dot.operands[1]]) => {
                own.elements() as f32
            }
            true => own.elements() as f32 * steps,
            false => terms,
        }
    }
}

/// The most terms in a strip. Its merge takes all the registers, and at this length about 1% of the time.
pub const STRIP_TERMS: usize = 256;

/// The length of the strips of a stage that holds a contraction of floats.
pub fn strip(stage: &Stage) -> Option<usize> {
    let contracts = stage.accumulators.iter().any(|own| own.operands.is_some() && stage.dtype(own.next).is_float());
    contracts.then_some(STRIP_TERMS)
}
