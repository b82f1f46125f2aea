//! Counter-based random bits.

use super::{Builder, Value};
use crate::{DType, TensorType};
use braze_ir::{Elementwise, Op};

/// A generator of random bits. Each gives the bits that XLA gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum RandomAlgorithm {
    /// Its state is two u64.
    Threefry,
    /// Its state is two or three u64.
    Philox,
}

impl Builder {
    /// `(state, bits)`: the generator's next state, and integers or floats whose bits are random.
    #[track_caller]
    pub fn random_bits<'b>(
        &'b self,
        algorithm: RandomAlgorithm,
        state: Value<'b>,
        dtype: DType,
        shape: &[usize],
    ) -> (Value<'b>, Value<'b>) {
        let algorithm = match algorithm {
            RandomAlgorithm::Threefry => braze_ir::RandomAlgorithm::Threefry,
            RandomAlgorithm::Philox => braze_ir::RandomAlgorithm::Philox,
        };
        self.results::<2>(Op::RandomBits { algorithm, ty: TensorType::new(dtype, shape) }, &[state]).into()
    }

    /// The hash behind JAX's random numbers: Threefry-2x32 with 20 rounds, elementwise on u32.
    #[track_caller]
    pub fn threefry2x32<'b>(&'b self, key: [Value<'b>; 2], counter: [Value<'b>; 2]) -> [Value<'b>; 2] {
        self.many(2, || {
            let operands = self.broadcast_together("threefry2x32", &[key, counter].concat())?;
            [false, true]
                .into_iter()
                .map(|second_word| self.add(Elementwise::Threefry { second_word }, &operands))
                .collect()
        })
    }
}
