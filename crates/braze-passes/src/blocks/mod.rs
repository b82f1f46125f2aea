//! Computes a huge value a block at a time, if only small ones are made of it. The scores of attention, or the distances
//! between all pairs of points, then stay in cache and take memory that is linear in the length.
//!
//! A loop runs over the members of the batch and over blocks of rows. Each trip computes its block of the huge values,
//! and of the reductions and dots that read them, which are the *sinks*. A gradient needs the same values again much
//! later, so a second loop computes them afresh.

mod cuts;
mod plan;

use crate::dead_code::{eliminate_dead_code, finish_region};
use crate::decompose::add_dot;
use crate::rewrite::rewrite_ops;
use crate::simplify::Simplifier;
use braze_ir::formula::Emit;
use braze_ir::{BinaryOp, DType, Dims, Direction, Graph, Node, Op, Region, Result, Scalar, Value, Values};
use cuts::{Cut, Cuts, of_operand};
use plan::{Demand, Grid, Loop, Sink, is_seed, plan};
use rustc_hash::FxHashMap;
use std::cell::RefCell;

/// The most elements of a huge value in a block. Its rows are then tiled, so it may be long. If a sink folds the rows,
/// the block is stored whole.
const MAX_BLOCK: usize = 1 << 22;
const MAX_STORED_BLOCK: usize = 1 << 20;
/// Fewer rows would not repay the copies of what they are multiplied with.
const MIN_ROWS: usize = 128;
/// The results of the blocks are added in order, so there are no more than the terms that a dot, or a sum, adds in a row.
const MAX_BLOCKS_OF_DOT: usize = 512;
const MAX_BLOCKS: usize = 2 * crate::STRIP;

/// The graph has no dead code, and neither has the new one.
pub(crate) fn compute_by_blocks(graph: &Graph) -> Result<Option<Graph>> {
    let has_seeds = |graph: &Graph| graph.nodes().iter().any(|node| is_seed(graph, node));
    let done = RefCell::new(FxHashMap::<Region, Region>::default());
    let in_region = |region: &Region| {
        if !done.borrow().contains_key(region) {
            let new = with_loops(region)?.map_or_else(|| region.clone(), Region::from);
            done.borrow_mut().insert(region.clone(), new);
        }
        Ok(done.borrow()[region].clone())
    };
    let inner =
        rewrite_ops(graph, &|_, node, _| node.op.regions().any(|region| has_seeds(region)), &|cx, op, operands, _| {
            cx.builder.add_many(op.map_regions(in_region)?, operands)
        })?;
    let graph = inner.as_ref().unwrap_or(graph);
    Ok(has_seeds(graph).then(|| with_loops(graph)).transpose()?.flatten().or(inner))
}

/// Puts each loop in the place of its last sink. What depends on an earlier one waits for it.
fn with_loops(graph: &Graph) -> Result<Option<Graph>> {
    let mut loops = plan(graph);
    if loops.iter().all(|own| own.grid.members == 1 && rows_per_block(graph, own) == own.grid.rows) {
        return Ok(None);
    }
    let (mut cx, parameters) = Simplifier::with_parameters_of(graph)?;
    let mut copies: FxHashMap<Value, Value> = graph.parameters().iter().copied().zip(parameters).collect();
    let copy = |cx: &mut Simplifier, copies: &mut FxHashMap<Value, Value>, node: &Node| {
        if node.results().next().is_none_or(|first| !copies.contains_key(&first)) {
            let operands: Values = node.operands.iter().map(|operand| copies[operand]).collect();
            cx.builder.set_metadata(node.metadata());
            copies.extend(node.results().zip(cx.builder.add_many(node.op.clone(), &operands)?));
        }
        Ok::<_, braze_ir::Error>(())
    };
    loops.reverse();
    for (position, node) in graph.nodes().iter().enumerate() {
        match loops.last().filter(|next| next.dependents.contains(&position)) {
            None => copy(&mut cx, &mut copies, node)?,
            Some(next) if next.sinks.last().is_some_and(|last| last.position == position) => {
                let results = Writer { graph, plan: next }.loops(&mut cx, &copies)?;
                copies.extend(next.sinks.iter().flat_map(|sink| graph.nodes()[sink.position].results()).zip(results));
                next.dependents.range(..position).try_for_each(|&at| copy(&mut cx, &mut copies, &graph.nodes()[at]))?;
                loops.pop();
            }
            Some(_) => {}
        }
    }
    let results: Values = graph.results().iter().map(|result| copies[result]).collect();
    eliminate_dead_code(&cx.builder.finish(&results)).map(Some)
}

/// It divides the rows, if some length that is nearly as good does.
fn rows_per_block(graph: &Graph, plan: &Loop) -> usize {
    let Grid { rows, columns, .. } = plan.grid;
    let is_dot = |sink: &Sink| matches!(graph.nodes()[sink.position].op, Op::Dot(_));
    let merging = plan.sinks.iter().filter(|sink| sink.merge.is_some());
    let least = merging.map(|sink| rows.div_ceil(if is_dot(sink) { MAX_BLOCKS_OF_DOT } else { MAX_BLOCKS })).max();
    let most = least.map_or(MAX_BLOCK / columns, |least| least.max(MAX_STORED_BLOCK / columns)).max(MIN_ROWS).min(rows);
    (least.unwrap_or(0).max(most.div_ceil(2))..=most).rev().find(|&length| rows.is_multiple_of(length)).unwrap_or(most)
}

struct Writer<'a> {
    graph: &'a Graph,
    plan: &'a Loop,
}

/// Where a trip's block lies.
struct Block {
    member: Value,
    first_row: Value,
    rows: usize,
}

impl Block {
    fn shape(&self, whole: &[usize], cuts: &[Cut]) -> Dims {
        let extent = |(&extent, cut): (&usize, &Cut)| match cut {
            Cut::Whole => extent,
            Cut::Rows => self.rows,
            Cut::Member(_) => 1,
        };
        whole.iter().zip(cuts).map(extent).collect()
    }

    fn starts(&self, cx: &mut Simplifier, whole: &[usize], cuts: &[Cut]) -> Result<Values> {
        let start = |(&extent, cut): (&usize, &Cut)| match *cut {
            Cut::Whole => cx.integer(DType::I64, 0, &[]),
            Cut::Rows => Ok(self.first_row),
            Cut::Member(weight) => {
                let digits = cx.with_integer(BinaryOp::Divide, self.member, weight as i64)?;
                cx.with_integer(BinaryOp::Remainder, digits, extent as i64)
            }
        };
        whole.iter().zip(cuts).map(start).collect()
    }

    fn of(&self, cx: &mut Simplifier, value: Value, cuts: &[Cut]) -> Result<Value> {
        let whole = cx.shape(value);
        let starts = self.starts(cx, &whole, cuts)?;
        cx.dynamic_slice(value, &starts, &self.shape(&whole, cuts))
    }
}

impl Writer<'_> {
    /// Gives the results of the sinks. Rows that fill no block have a loop of their own.
    fn loops(&self, cx: &mut Simplifier, copies: &FxHashMap<Value, Value>) -> Result<Values> {
        let (rows, length, mut outputs) = (self.plan.grid.rows, rows_per_block(self.graph, self.plan), Values::new());
        for sink in &self.plan.sinks {
            let node = &self.graph.nodes()[sink.position];
            cx.builder.set_metadata(node.metadata());
            for ty in node.results().map(|result| self.graph.ty(result)) {
                outputs.push(match (&node.op, sink.merge) {
                    (Op::Reduce { .. }, Some(_)) => cx.fill(copies[&node.operands[1]], &ty.shape)?,
                    _ => cx.zeros(ty)?,
                });
            }
        }
        let sliced = self.plan.demands.iter().filter(|(_, is_computed)| !**is_computed);
        let inputs: Values = sliced.map(|((value, _), _)| copies[value]).collect();
        for (first_row, rows, blocks) in [(0, length, rows / length), (rows - rows % length, rows % length, 1)] {
            if rows == 0 {
                break;
            }
            let operands = [&[cx.integer(DType::I64, 0, &[])?], &outputs[..], &inputs].concat();
            let ((mut condition, held), (mut body, given)) = (cx.region_over(&operands)?, cx.region_over(&operands)?);
            let goes_on = condition.with_integer(Direction::Lt, held[0], (self.plan.grid.members * blocks) as i64)?;
            let member = body.with_integer(BinaryOp::Divide, given[0], blocks as i64)?;
            let number = body.with_integer(BinaryOp::Remainder, given[0], blocks as i64)?;
            let offset = body.with_integer(BinaryOp::Multiply, number, rows as i64)?;
            let block = Block { member, first_row: body.with_integer(BinaryOp::Add, offset, first_row as i64)?, rows };
            let mut results = Values::from_elem(body.with_integer(BinaryOp::Add, given[0], 1)?, 1);
            results.extend(self.trip(&mut body, &block, given[1..].split_at(outputs.len()))?);
            let op =
                Op::While { condition: finish_region(condition, &[goes_on])?, body: finish_region(body, &results)? };
            outputs = cx.builder.add_many(op, &operands)?[1..].into();
        }
        Ok(outputs)
    }

    /// Gives the outputs with this block's part put in.
    fn trip(&self, cx: &mut Simplifier, block: &Block, (outputs, inputs): (&[Value], &[Value])) -> Result<Values> {
        let (graph, mut blocks) = (self.graph, FxHashMap::<Demand, Value>::default());
        let (mut outputs, mut inputs, mut new) = (outputs.iter(), inputs.iter(), Values::new());
        let mut demands = self.plan.demands.iter().peekable();
        for Sink { position, domain, merge } in &self.plan.sinks {
            while let Some(((value, cuts), &is_computed)) =
                demands.next_if(|((value, _), _)| graph.position(*value) < *position)
            {
                let node = graph.definition(*value);
                cx.builder.set_metadata(node.metadata());
                let own = match is_computed {
                    true => self.compute(cx, block, node, cuts, &blocks)?[value.index() - node.result(0).index()],
                    false => block.of(cx, *inputs.next().expect("each was passed in"), cuts)?,
                };
                blocks.insert((*value, cuts.clone()), own);
            }
            let node = &graph.nodes()[*position];
            cx.builder.set_metadata(node.metadata());
            for ((result, mut part), &output) in
                node.results().zip(self.compute(cx, block, node, domain, &blocks)?).zip(&mut outputs)
            {
                let (whole, cuts) = (&graph.ty(result).shape, &domain[..graph.ty(result).rank()]);
                blocks.insert((result, cuts.into()), part);
                if let Some(merge) = *merge {
                    let earlier = block.of(cx, output, cuts)?;
                    part = cx.elementwise(merge, &[earlier, part])?;
                }
                let starts = block.starts(cx, whole, cuts)?;
                new.push(cx.dynamic_update_slice(output, part, &starts)?);
            }
        }
        Ok(new)
    }

    /// The block of a node's results, from those of its operands.
    fn compute(
        &self,
        cx: &mut Simplifier,
        block: &Block,
        node: &Node,
        domain: &Cuts,
        blocks: &FxHashMap<Demand, Value>,
    ) -> Result<Values> {
        let (graph, whole) = (self.graph, self.graph.ty(node.result(0)));
        let cuts = |number| of_operand(graph, node, number, domain).expect("the plan has found them");
        let mut operands: Values = (0..node.operands.len()).map(|at| blocks[&(node.operands[at], cuts(at))]).collect();
        let shape = block.shape(&whole.shape, domain);
        let result = match &node.op {
            Op::Reshape(_) => cx.reshape(operands[0], &shape),
            Op::Broadcast { axes, .. } => cx.broadcast(operands[0], &shape, axes),
            Op::Slice(axes) => {
                cx.slice(operands[0], axes.iter().copied().enumerate().filter(|&(axis, _)| domain[axis] == Cut::Whole))
            }
            &Op::Iota { axis, .. } => {
                let (start, offsets) =
                    (block.starts(cx, &whole.shape, domain)?[axis], cx.iota(DType::I64, &shape, axis)?);
                let start = cx.fill(start, &shape)?;
                let positions = cx.elementwise(BinaryOp::Add, &[start, offsets])?;
                cx.convert(positions, whole.dtype)
            }
            Op::Dot(dims) => {
                // All rows read it, so it is worth a dense copy.
                for side in (0..2).filter(|&side| !cuts(side).contains(&Cut::Rows)) {
                    operands[side] = cx.builder.add(Op::Materialize, &operands[side..=side])?;
                }
                add_dot(cx, dims, [operands[0], operands[1]])
            }
            // The output starts from the initial value.
            Op::Reduce { body, .. } if domain[whole.rank()..].contains(&Cut::Rows) => {
                let identity: Option<Scalar> = body.as_monoid().and_then(|op| op.identity(whole.dtype));
                operands[1] = cx.scalar(identity.expect("a sink that folds the rows has a monoid"))?;
                return cx.add(&node.op, &operands);
            }
            op => return cx.add(op, &operands),
        };
        Ok(Values::from_elem(result?, 1))
    }
}
