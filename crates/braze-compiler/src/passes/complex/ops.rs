//! What each op becomes once its complex operands are parts.

use super::elementwise::formula;
use super::{Boundary, Parts, Splitter};
use crate::passes::rewriter::{Rewriter, is_empty};
use crate::passes::windows::cumulative_axis;
use braze_ir::{
    BinaryOp, Blockwise, DType, Elementwise, Graph, Literal, Node, Op, Region, Result, Scalar, SortOrder, TensorType,
    UnaryOp, Value, Values,
};
use smallvec::smallvec;
use std::collections::hash_map::Entry;

fn flatten(operands: &[&Parts]) -> Values {
    operands.iter().copied().flatten().copied().collect()
}

/// One part of each complex operand, and the other operands as they are.
fn one_part(operands: &[&Parts], part: usize) -> Values {
    operands.iter().map(|parts| parts[part % parts.len()]).collect()
}

/// The op with each of its regions replaced.
fn map_regions(op: &Op, mut map: impl FnMut(&Region) -> Result<Region>) -> Result<Op> {
    let mut op = op.clone();
    let regions: Vec<&mut Region> = match &mut op {
        Op::Scatter { body, .. }
        | Op::Reduce { body, .. }
        | Op::ReduceWindow { body, .. }
        | Op::Cumulative { body, .. }
        | Op::Sort { order: SortOrder::Comparator(body), .. }
        | Op::Call(body) => vec![body],
        Op::SelectAndScatter { select, scatter, .. } => vec![select, scatter],
        Op::While { condition, body } => vec![condition, body],
        Op::Blockwise(code) => vec![&mut code.start, &mut code.step, &mut code.finish],
        Op::Case(branches) => branches.iter_mut().collect(),
        _ => Vec::new(),
    };
    for region in regions {
        *region = map(region)?;
    }
    Ok(op)
}

/// The op that a region applies to its two parameters, if that is all that it does.
fn only_op(region: &Graph) -> Option<BinaryOp> {
    let (&[a, b], &[result]) = (region.parameters(), region.results()) else { return None };
    let node = region.definition(result);
    let Op::Elementwise(Elementwise::Binary(op)) = node.op else { return None };
    (node.operands[..] == [a, b] || node.operands[..] == [b, a]).then_some(op)
}

impl Splitter {
    /// Gives the parts of each result in turn. Some result is not empty.
    pub(super) fn split_node(
        &mut self,
        rewriter: &mut Rewriter,
        graph: &Graph,
        node: &Node,
        operands: &[&Parts],
    ) -> Result<Values> {
        let is_complex = |value: Value| graph.ty(value).dtype.is_complex();
        if !node.operands.iter().copied().chain(node.results()).any(is_complex) {
            return rewriter.add(&self.with_split_regions(&node.op)?, &flatten(operands));
        }
        let ty = graph.ty(node.result(0));
        match &node.op {
            Op::Constant(literal) => (0..2).map(|part| rewriter.constant_part(literal, part)).collect(),
            Op::Iota { axis, .. } => {
                let real = rewriter.iota(ty.dtype.real(), &ty.shape, *axis)?;
                rewriter.convert_parts(&[real], ty.dtype)
            }
            Op::Repack(_) | Op::Elementwise(Elementwise::Bitcast(_)) => rewriter.bitcast_parts(operands[0], ty),
            Op::Elementwise(Elementwise::Select) => rewriter.each_part(&node.op, operands),
            Op::Elementwise(op) => self.elementwise(rewriter, *op, &flatten(operands)),
            Op::Dot(dims) => rewriter.dot_of_parts(dims, operands[0], operands[1]),
            Op::Convolution(_) => rewriter.product_of_parts(&node.op, operands[0], operands[1]),
            Op::Linalg(_) | Op::Fft(_) | Op::HostCall(_) | Op::CustomCall(_) => {
                let operands: Values = operands.iter().map(|parts| rewriter.whole_of(parts)).collect::<Result<_>>()?;
                let results = rewriter.builder.add_many(node.op.clone(), &operands)?;
                results.iter().try_fold(Values::new(), |all, &result| {
                    Ok(all.into_iter().chain(rewriter.parts_of(result)?).collect())
                })
            }
            Op::Blockwise(code) => self.blockwise(rewriter, code, operands),
            Op::SelectAndScatter { window, select, scatter } => {
                let [select, scatter] = [select, scatter].map(|region| self.split_region(region, Boundary::Parts));
                rewriter.select_then_scatter(window, &select?, &scatter?, &flatten(operands))
            }
            Op::Scatter { body, .. }
            | Op::Reduce { body, .. }
            | Op::ReduceWindow { body, .. }
            | Op::Cumulative { body, .. } => self.fold(rewriter, &node.op, only_op(body), operands),
            Op::Sort { .. } | Op::While { .. } | Op::Case(_) | Op::Call(_) => {
                rewriter.builder.add_many(self.with_split_regions(&node.op)?, &flatten(operands))
            }
            Op::Materialize => rewriter.add(&node.op, &flatten(operands)),
            // The rest only move elements.
            op => rewriter.each_part(op, operands),
        }
    }

    fn with_split_regions(&mut self, op: &Op) -> Result<Op> {
        let boundary = if let Op::Sort { .. } = op { Boundary::Pairs } else { Boundary::Parts };
        map_regions(op, |region| self.split_region(region, boundary))
    }

    fn elementwise(&mut self, rewriter: &mut Rewriter, op: Elementwise, parts: &[Value]) -> Result<Values> {
        match op {
            Elementwise::Unary(UnaryOp::Real) => return Ok(smallvec![parts[0]]),
            Elementwise::Unary(UnaryOp::Imag) => return Ok(smallvec![parts[1]]),
            Elementwise::Binary(BinaryOp::Complex) => return Ok(Values::from_slice(parts)),
            Elementwise::Convert(dtype) => return rewriter.convert_parts(parts, dtype),
            _ => {}
        }
        let part = rewriter.dtype(parts[0]);
        let formula = match self.formulas.entry((op, part)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(formula(op, part).map_err(|error| error.at(rewriter.builder.location()))?),
        };
        formula.apply(rewriter, parts)
    }

    /// A sum becomes two real sums. A product from 1 may be taken in any order, or as a scan.
    fn fold(
        &mut self,
        rewriter: &mut Rewriter,
        op: &Op,
        body: Option<BinaryOp>,
        operands: &[&Parts],
    ) -> Result<Values> {
        let dtype = rewriter.dtype(operands[0][0]);
        if body == Some(BinaryOp::Add) {
            let sum = map_regions(op, |_| rewriter.monoid(BinaryOp::Add, dtype))?;
            return rewriter.each_part(&sum, operands);
        }
        let initial = operands[1].iter().map(|&part| rewriter.splat_constant(part).map(Scalar::to_f64));
        let is_product = body == Some(BinaryOp::Multiply) && initial.eq([Some(1.0), Some(0.0)]);
        let op = match self.with_split_regions(op)? {
            Op::Reduce { axes, body, .. } if is_product => Op::Reduce { axes, body, any_order: true },
            Op::ReduceWindow { window, body } if is_product => {
                match cumulative_axis(&rewriter.shape(operands[0][0]), &window) {
                    Some((axis, reverse)) => Op::Cumulative { axis, reverse, body },
                    None => Op::ReduceWindow { window, body },
                }
            }
            op => op,
        };
        rewriter.builder.add_many(op, &flatten(operands))
    }

    /// A complex block becomes a real one with a last axis of 2, which is the order that the split regions expect.
    fn blockwise(&mut self, rewriter: &mut Rewriter, code: &Blockwise, operands: &[&Parts]) -> Result<Values> {
        let result_blocks = code.result_blocks.iter().map(pairs_type).collect();
        let op = self.with_split_regions(&Op::Blockwise(Box::new(Blockwise { result_blocks, ..code.clone() })))?;
        let operands: Values = operands.iter().map(|parts| rewriter.pairs_of(parts)).collect::<Result<_>>()?;
        let mut parts = Values::new();
        for (result, block) in rewriter.builder.add_many(op, &operands)?.into_iter().zip(&code.result_blocks) {
            parts.extend(rewriter.parts_of_pairs(result, block.dtype)?);
        }
        Ok(parts)
    }
}

/// The real type that has the same bytes.
fn pairs_type(ty: &TensorType) -> TensorType {
    let shape = ty.shape.iter().copied().chain(ty.dtype.is_complex().then_some(2)).collect();
    TensorType { dtype: ty.dtype.real(), shape }
}

impl Rewriter {
    fn each_part(&mut self, op: &Op, operands: &[&Parts]) -> Result<Values> {
        (0..2).map(|part| Ok(self.add(op, &one_part(operands, part))?[0])).collect()
    }

    fn constant_part(&mut self, literal: &Literal, part: usize) -> Result<Value> {
        let ty = super::part_type(literal.ty());
        let parts = literal.bytes().chunks(ty.dtype.bytes()).skip(part).step_by(2);
        let literal = Literal::new(ty, parts.flatten().copied().collect::<Vec<u8>>())?;
        Ok(self.add(&Op::Constant(literal), &[])?[0])
    }

    fn convert_parts(&mut self, parts: &[Value], dtype: DType) -> Result<Values> {
        let real = self.convert(parts[0], dtype.real())?;
        Ok(match parts.get(1) {
            _ if !dtype.is_complex() => smallvec![real],
            Some(&imaginary) => smallvec![real, self.convert(imaginary, dtype.real())?],
            None => smallvec![real, self.integer(dtype.real(), 0, &self.shape(real))?],
        })
    }

    /// The real tensor that has the same bytes.
    fn pairs_of(&mut self, parts: &[Value]) -> Result<Value> {
        let whole = self.whole_of(parts)?;
        match self.builder.ty(whole) {
            ty if !ty.dtype.is_complex() => Ok(whole),
            ty if is_empty(ty) => self.empty(&pairs_type(ty)),
            ty => self.repack(whole, ty.dtype.real()),
        }
    }

    /// The parts of the tensor of `dtype` that has the same bytes.
    fn parts_of_pairs(&mut self, pairs: Value, dtype: DType) -> Result<Parts> {
        let whole = if dtype.is_complex() { self.builder.add(Op::Repack(dtype), &[pairs])? } else { pairs };
        self.parts_of(whole)
    }

    fn bitcast_parts(&mut self, parts: &[Value], ty: &TensorType) -> Result<Values> {
        let (source, TensorType { dtype, shape }) = (self.pairs_of(parts)?, pairs_type(ty));
        let cast = match dtype.bits() / self.dtype(source).bits() {
            0 => self.repack(source, dtype)?,
            1 => self.bitcast(source, dtype)?,
            pieces => {
                let grouped = self.reshape(source, &[&shape[..], &[pieces as usize]].concat())?;
                self.repack(grouped, dtype)?
            }
        };
        let pairs = self.reshape(cast, &shape)?;
        Ok(self.parts_of_pairs(pairs, ty.dtype)?.into_iter().collect())
    }
}
