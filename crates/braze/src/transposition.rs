//! Lets a program take and give arrays that are stored with their axes in another order.

use braze_ir::{Builder, Dims, Graph, Op, Result, TensorType};

/// For each parameter and each result, its axes from the one that varies slowest in memory.
#[derive(Clone, Debug)]
pub struct Transposition {
    pub parameters: Vec<Vec<usize>>,
    pub results: Vec<Vec<usize>>,
}

impl Transposition {
    /// The graph whose parameters and results are those of `inner`, as they are stored.
    pub fn around(&self, inner: Graph) -> Result<Graph> {
        let (mut builder, mut operands) = (Builder::new(), Vec::new());
        for (&parameter, order) in inner.parameters().iter().zip(&self.parameters) {
            let TensorType { dtype, shape } = inner.ty(parameter);
            let shape = order.iter().map(|&axis| shape[axis]).collect();
            let stored = builder.parameter(TensorType { dtype: *dtype, shape })?;
            let mut inverse: Dims = (0..order.len()).collect();
            inverse.sort_by_key(|&position| order[position]);
            operands.push(builder.add(Op::Transpose(inverse), &[stored])?);
        }
        let values = builder.add_many(Op::Call(inner.into()), &operands)?.into_iter().zip(&self.results);
        let values = values.map(|(value, order)| builder.add(Op::Transpose(order[..].into()), &[value]));
        let values = values.collect::<Result<Vec<_>>>()?;
        Ok(builder.finish(&values))
    }
}
