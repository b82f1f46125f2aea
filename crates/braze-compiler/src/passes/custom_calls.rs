//! Puts a custom call into its dense form, in which its layouts have become transposes.

use super::rewriter::Rewriter;
use braze_ir::{CallForm, CustomCall, Dims, Op, Result, Value, Values};

impl Rewriter {
    pub fn custom_call(&mut self, call: &CustomCall, operands: &[Value]) -> Result<Values> {
        let [operand_order, result_order] = call.dense_order();
        let (token, operands) = operands.split_at(call.has_effects.into());
        let mut dense_operands = Values::from_slice(token);
        for position in operand_order {
            dense_operands.push(self.transpose_whole(operands[position], &call.operands[position].layout)?);
        }
        let dense = CustomCall { form: CallForm::Dense, ..call.clone() };
        let dense_results = self.builder.add_many(Op::CustomCall(Box::new(dense)), &dense_operands)?;
        let (token, dense_results) = dense_results.split_at(token.len());

        let mut results = vec![None; call.results.len()];
        for (position, &value) in result_order.into_iter().zip(dense_results) {
            let layout = &call.results[position].layout;
            let mut inverse: Dims = (0..layout.len()).collect();
            inverse.sort_unstable_by_key(|&axis| layout[axis]);
            results[position] = Some(self.transpose_whole(value, &inverse)?);
        }
        let results = results.into_iter().zip(&call.results);
        let results = results.map(|(value, port)| value.map_or_else(|| self.empty(&port.ty), Ok));
        token.iter().copied().map(Ok).chain(results).collect()
    }

    /// A complex tensor moves as its pairs of parts.
    fn transpose_whole(&mut self, value: Value, permutation: &[usize]) -> Result<Value> {
        let dtype = self.dtype(value);
        if !dtype.is_complex() || permutation.is_sorted() {
            return self.transpose(value, permutation);
        }
        let pairs = self.repack(value, dtype.real())?;
        let moved = self.transpose(pairs, &[permutation, &[permutation.len()]].concat())?;
        self.repack(moved, dtype)
    }
}
