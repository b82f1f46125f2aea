//! What each op becomes once its complex operands are parts.

use super::dots::{bilinear_of_parts, dot_of_parts};
use super::elementwise::formula;
use super::{Boundary, Parts, Splitter, pairs_type, part_count};
use crate::choosers::select_then_scatter;
use crate::simplify::{Simplifier, is_empty};
use braze_ir::formula::{Emit, Formula};
use braze_ir::{
    BinaryOp, Blockwise, DType, Elementwise, Error, Graph, Literal, Node, Op, Region, Result, Scalar, TensorType,
    UnaryOp, Value, Values, WindowAxis,
};
use smallvec::smallvec;

fn flatten(operands: &[Parts]) -> Values {
    operands.iter().flatten().copied().collect()
}

/// One part of each complex operand, and the other operands as they are.
fn one_part(operands: &[Parts], part: usize) -> Values {
    operands.iter().map(|parts| parts[part % parts.len()]).collect()
}

impl Splitter {
    /// Gives the parts of each result in turn. Some result is not empty.
    pub(super) fn split_node(
        &mut self,
        cx: &mut Simplifier,
        graph: &Graph,
        node: &Node,
        operands: &[Parts],
    ) -> Result<Values> {
        let is_complex = |value: Value| graph.ty(value).dtype.is_complex();
        if !node.operands.iter().copied().chain(node.results()).any(is_complex) {
            return cx.add(&self.with_split_regions(&node.op)?, &flatten(operands));
        }
        let ty = graph.ty(node.result(0));
        match &node.op {
            Op::Constant(literal) => (0..2).map(|part| constant_part(cx, literal, part)).collect(),
            Op::Iota { axis, .. } => {
                let real = cx.iota(ty.dtype.real(), &ty.shape, *axis)?;
                convert_parts(cx, &[real], ty.dtype)
            }
            Op::Repack(_) | Op::Elementwise(Elementwise::Bitcast(_)) => self.bitcast_parts(cx, &operands[0], ty),
            Op::Elementwise(Elementwise::Select) => each_part(cx, &node.op, operands),
            Op::Elementwise(op) => elementwise(cx, *op, &flatten(operands)),
            Op::Dot(dims) => dot_of_parts(cx, dims, &operands[0], &operands[1]),
            Op::Convolution(_) => bilinear_of_parts(cx, &node.op, &operands[0], &operands[1]),
            op if op.is_call_on_buffers() => {
                let operands: Values = operands.iter().map(|parts| self.whole_of(cx, parts)).collect::<Result<_>>()?;
                let mut parts = Values::new();
                for result in cx.builder.add_many(node.op.clone(), &operands)? {
                    parts.extend(self.parts_of(cx, result)?);
                }
                Ok(parts)
            }
            Op::Blockwise(code) => self.blockwise(cx, code, operands),
            Op::SelectAndScatter { window, select, scatter } => {
                let [select, scatter] = [select, scatter].map(|region| self.split_region(region, &Boundary::Parts));
                select_then_scatter(cx, window, &select?, &scatter?, &flatten(operands))
            }
            Op::Scatter { dims, body, is_unique } if let Some(body) = self.body_for_pairs(cx, body, operands)? => {
                let mut dims = dims.clone();
                dims.update_window_dims.push(cx.rank(operands[2][0]));
                let (input, updates) = (self.pairs_of(cx, &operands[0])?, self.pairs_of(cx, &operands[2])?);
                let op = Op::Scatter { dims, body, is_unique: *is_unique };
                let pairs = cx.add(&op, &[input, operands[1][0], updates])?[0];
                Ok(self.parts_of_pairs(cx, pairs, ty.dtype)?.into_iter().collect())
            }
            Op::Scatter { body, .. }
            | Op::Reduce { body, .. }
            | Op::ReduceWindow { body, .. }
            | Op::Cumulative { body, .. } => self.fold(cx, &node.op, body.as_binary(), operands),
            Op::While { body, .. } => self.split_loop(cx, &node.op, body, operands),
            Op::Sort { .. } | Op::Case(_) | Op::Call(_) => {
                cx.builder.add_many(self.with_split_regions(&node.op)?, &flatten(operands))
            }
            Op::Materialize => cx.add(&node.op, &flatten(operands)),
            op if op.only_moves_elements() => self.known.moved(cx, op, operands),
            op => Err(Error::internal(format!("{} has no complex form", op.name()))),
        }
    }

    fn with_split_regions(&mut self, op: &Op) -> Result<Op> {
        let boundary = if let Op::Sort { .. } = op { Boundary::Comparator } else { Boundary::Parts };
        op.map_regions(|region| self.split_region(region, &boundary))
    }

    fn split_loop(&mut self, cx: &mut Simplifier, op: &Op, body: &Graph, operands: &[Parts]) -> Result<Values> {
        let boundary = Boundary::Loop(self.known.for_loop(body, operands));
        let mut inputs = Values::new();
        for (position, parts) in operands.iter().enumerate() {
            inputs.extend(self.across(cx, parts, &boundary, position)?);
        }
        let op = op.map_regions(|region| self.split_region(region, &boundary))?;
        let (mut outputs, mut parts) = (cx.builder.add_many(op, &inputs)?.into_iter(), Values::new());
        for (position, &result) in body.results().iter().enumerate() {
            let first = parts.len();
            parts.extend(outputs.by_ref().take(part_count(body.ty(result))));
            if let Some(origin) = boundary.origin_of_pairs(position) {
                self.known.insert(&parts[first..], outputs.next().expect("pairs follow their parts"), origin);
            }
        }
        Ok(parts)
    }

    /// If a scatter adds or overwrites pairs, in one pass. That pays unless few updates would have to join the target's.
    fn body_for_pairs(&self, cx: &mut Simplifier, body: &Graph, operands: &[Parts]) -> Result<Option<Region>> {
        let [input, _, updates] = operands else { return Ok(None) };
        let (dtype, are_many) = (cx.dtype(input[0]), cx.elements(updates[0]) >= cx.elements(input[0]));
        match body.as_binary() {
            _ if !(are_many || self.known.lie_as_pairs(input)) => Ok(None),
            Some(BinaryOp::Add) => cx.monoid(BinaryOp::Add, dtype).map(Some),
            _ => (body.results()[0] == body.parameters()[1]).then(|| cx.overwriting_body(&[dtype])).transpose(),
        }
    }

    /// A sum becomes two real sums. A product from 1 may be taken in any order, or as a scan.
    fn fold(&mut self, cx: &mut Simplifier, op: &Op, body: Option<BinaryOp>, operands: &[Parts]) -> Result<Values> {
        let dtype = cx.dtype(operands[0][0]);
        if body == Some(BinaryOp::Add) {
            let sum = op.map_regions(|_| cx.monoid(BinaryOp::Add, dtype))?;
            return each_part(cx, &sum, operands);
        }
        let initial = operands[1].iter().map(|&part| cx.splat_constant(part).map(Scalar::to_f64));
        let is_product = body == Some(BinaryOp::Multiply) && initial.eq([Some(1.0), Some(0.0)]);
        let op = match self.with_split_regions(op)? {
            Op::Reduce { axes, body, .. } if is_product => Op::Reduce { axes, body, any_order: true },
            Op::ReduceWindow { window, body } if is_product => {
                match WindowAxis::running_axis(&cx.shape(operands[0][0]), &window) {
                    Some((axis, reverse)) => Op::Cumulative { axis, reverse, body },
                    None => Op::ReduceWindow { window, body },
                }
            }
            op => op,
        };
        cx.builder.add_many(op, &flatten(operands))
    }

    /// A complex block becomes a real one with a last axis of 2, which is the order that the split regions expect.
    fn blockwise(&mut self, cx: &mut Simplifier, code: &Blockwise, operands: &[Parts]) -> Result<Values> {
        let result_blocks = code.result_blocks.iter().map(pairs_type).collect();
        let op = self.with_split_regions(&Op::Blockwise(Box::new(Blockwise { result_blocks, ..code.clone() })))?;
        let operands: Values = operands.iter().map(|parts| self.pairs_of(cx, parts)).collect::<Result<_>>()?;
        let mut parts = Values::new();
        for (result, block) in cx.builder.add_many(op, &operands)?.into_iter().zip(&code.result_blocks) {
            parts.extend(self.parts_of_pairs(cx, result, block.dtype)?);
        }
        Ok(parts)
    }

    /// The real tensor that has the same bytes.
    fn pairs_of(&mut self, cx: &mut Simplifier, parts: &Parts) -> Result<Value> {
        let whole = self.whole_of(cx, parts)?;
        match cx.builder.ty(whole) {
            ty if !ty.dtype.is_complex() => Ok(whole),
            ty if is_empty(ty) => cx.empty(&pairs_type(ty)),
            ty => cx.repack(whole, ty.dtype.real()),
        }
    }

    /// The parts of the tensor of `dtype` that has the same bytes.
    fn parts_of_pairs(&mut self, cx: &mut Simplifier, pairs: Value, dtype: DType) -> Result<Parts> {
        let whole = if dtype.is_complex() { cx.builder.add(Op::Repack(dtype), &[pairs])? } else { pairs };
        self.parts_of(cx, whole)
    }

    fn bitcast_parts(&mut self, cx: &mut Simplifier, parts: &Parts, ty: &TensorType) -> Result<Values> {
        let (source, TensorType { dtype, shape }) = (self.pairs_of(cx, parts)?, pairs_type(ty));
        let cast = match dtype.bits() / cx.dtype(source).bits() {
            0 => cx.repack(source, dtype)?,
            1 => cx.bitcast(source, dtype)?,
            pieces => {
                let grouped = cx.reshape(source, &[&shape[..], &[pieces as usize]].concat())?;
                cx.repack(grouped, dtype)?
            }
        };
        let pairs = cx.reshape(cast, &shape)?;
        Ok(self.parts_of_pairs(cx, pairs, ty.dtype)?.into_iter().collect())
    }
}

fn elementwise(cx: &mut Simplifier, op: Elementwise, parts: &[Value]) -> Result<Values> {
    match op {
        Elementwise::Unary(UnaryOp::Real) => Ok(smallvec![parts[0]]),
        Elementwise::Unary(UnaryOp::Imag) => Ok(smallvec![parts[1]]),
        Elementwise::Binary(BinaryOp::Complex) => Ok(Values::from_slice(parts)),
        Elementwise::Convert(dtype) => convert_parts(cx, parts, dtype),
        op => formula(op, &Formula::new(cx).terms(parts)).ok_or_else(|| {
            Error::internal(format!("{} has no formula for complex numbers", op.name())).at(cx.builder.location())
        }),
    }
}

pub(super) fn each_part(cx: &mut Simplifier, op: &Op, operands: &[Parts]) -> Result<Values> {
    (0..2).map(|part| Ok(cx.add(op, &one_part(operands, part))?[0])).collect()
}

fn constant_part(cx: &mut Simplifier, literal: &Literal, part: usize) -> Result<Value> {
    let ty = super::part_type(literal.ty());
    let parts = literal.bytes().chunks(ty.dtype.bytes()).skip(part).step_by(2);
    let literal = Literal::new(ty, parts.flatten().copied().collect::<Vec<u8>>())?;
    Ok(cx.add(&Op::Constant(literal), &[])?[0])
}

fn convert_parts(cx: &mut Simplifier, parts: &[Value], dtype: DType) -> Result<Values> {
    let real = cx.convert(parts[0], dtype.real())?;
    Ok(match parts.get(1) {
        _ if !dtype.is_complex() => smallvec![real],
        Some(&imaginary) => smallvec![real, cx.convert(imaginary, dtype.real())?],
        None => smallvec![real, cx.integer(dtype.real(), 0, &cx.shape(real))?],
    })
}
