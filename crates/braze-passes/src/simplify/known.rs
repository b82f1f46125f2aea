//! What is known of some values, and no longer shows in the ops that they were decomposed to.

use braze_ir::{Region, ScatterDims, TrapAttributes, Value};
use rustc_hash::{FxHashMap, FxHashSet};
use std::rc::Rc;

#[derive(Default)]
pub(crate) struct Known {
    /// Sums with no -0 among their elements, which are stored and can be added to in place.
    pub accumulators: FxHashSet<Value>,
    /// Carries that would be such, each with the i32 that is 1 for as long as it may still hold a -0.
    pub signed_carries: FxHashMap<Value, Value>,
    /// Values that are +0 but for a few elements.
    pub sparse: FxHashMap<Value, Sparse>,
    /// Vectors of integers that count something, by the value that they are a reshape of, if any.
    pub tallies: FxHashMap<Value, Tally>,
    /// Transposes of values whose order of axes was chosen, and is worth keeping.
    pub relaid: FxHashSet<Value>,
}

/// What a vector counts at each position.
#[derive(Clone, Copy)]
pub(crate) enum Tally {
    /// Those of these integers that equal the position.
    Marks(Value),
    /// Those that lie from 0 up to and with the position.
    MarksSoFar(Value),
    /// The set flags of this mask, up to and with the position.
    Flags(Value),
    /// The positions of this mask at which that many flags have been set.
    Gaps(Value),
}

#[derive(Clone)]
pub(crate) enum Sparse {
    Scattered(Rc<Scattered>),
    /// Of two sparse values, which have so many pieces between them.
    Sum {
        terms: [Value; 2],
        pieces: usize,
        are_pads: bool,
    },
}

/// A scatter into zeros, which adds.
pub(crate) struct Scattered {
    pub dims: ScatterDims,
    pub body: Region,
    pub indices: Value,
    pub updates: Value,
    pub collisions: usize,
    /// Whether it was written as one that overwrites, so that a -0 among the updates stays one.
    pub keeps_signs: bool,
    pub traps: TrapAttributes,
}
