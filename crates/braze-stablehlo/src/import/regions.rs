//! Closes regions, and imports the control flow that holds them.
//!
//! A StableHLO region may use any value in scope, and a graph sees only its parameters. Scalar and splat constants are
//! made again inside, where they can fold. Whatever else a region captures becomes a trailing parameter.

use super::symbolic::{Known, known_scalar};
use super::{Importer, Site};
use crate::opcode::Opcode;
use crate::record::{Block, ValueId};
use braze_ir::formula::Emit;
use braze_ir::{
    BinaryOp, Builder, DType, Error, Frame, Graph, Literal, Location, Op, Region, Result, TensorType, Value, Values,
};
use rustc_hash::FxHashMap;

/// Every branch of a `case` takes all that any of them captures, which is quadratic if each has captures of its own. So
/// past both of these limits, a `case` picks among groups of its branches.
const MAX_BRANCHES: usize = 4;
const MAX_BRANCH_CAPTURES: usize = 32;

/// What the regions of one op use from outside.
struct Captures {
    ids: Vec<ValueId>,
    /// The outer graph's values that are passed in, each once.
    passed: Vec<Value>,
    /// The others, each with the constant that it is, or that it is a splat of.
    remade: FxHashMap<Value, Literal>,
}

/// Which of the constants that a region captures are made again inside it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Remake {
    Splats,
    /// Also those of several elements, and those behind a barrier.
    All,
}

/// The constant that a value is, or that [`Builder::splat`] made it from.
fn as_constant(graph: &Graph, value: Value, remake: Remake) -> Option<Literal> {
    let mut node = graph.definition(value);
    if remake == Remake::All && node.op == Op::Materialize {
        node = graph.definition(node.operands[value.index() - node.result(0).index()]);
    }
    let is_broadcast = matches!(node.op, Op::Broadcast { .. });
    if is_broadcast {
        node = graph.definition(node.operands[0]);
    }
    match &node.op {
        Op::Constant(literal) if literal.ty().rank() == 0 || (remake == Remake::All && !is_broadcast) => {
            Some(literal.clone())
        }
        _ => None,
    }
}

impl<'a> Importer<'_, 'a> {
    fn captures(&self, outer: &Builder, blocks: &[Block], remake: Remake) -> Result<Captures> {
        let (mut ids, mut takes_shapes) = (Vec::new(), false);
        for block in blocks {
            block.walk(&mut |op| {
                ids.extend(op.operands.iter().filter(|&&id| id < block.arguments.start));
                takes_shapes |= matches!(op.name.opcode, Opcode::Dynamic(_));
            });
        }
        ids.sort_unstable();
        ids.dedup();
        let (mut passed, mut remade) = (self.values(&ids)?.into_vec(), FxHashMap::default());
        passed.sort_unstable();
        passed.dedup();
        passed.retain(|&value| {
            // A shape that was passed in would no longer be known.
            let may_be_shape = takes_shapes || (self.specializes && outer.rank(value) == 0);
            let shape = || may_be_shape.then(|| outer.graph().evaluate(value)).flatten();
            let constant = as_constant(outer.graph(), value, remake).or_else(shape);
            constant.map(|constant| remade.insert(value, constant)).is_none()
        });
        Ok(Captures { ids, passed, remade })
    }

    /// A graph that takes the block's arguments, then the captures that are passed in. It returns what the block does.
    fn close(&mut self, outer: &Builder, block: &Block<'a>, known: &[Known], captures: &Captures) -> Result<Region> {
        let mut builder = Builder::new();
        self.declare_arguments(&mut builder, block, known)?;
        self.enclose(outer, builder, captures, |importer, builder| importer.block(builder, block))
    }

    /// Gives `builder` the captures that are passed in as further parameters, and returns what `body` makes in it.
    fn enclose(
        &mut self,
        outer: &Builder,
        mut builder: Builder,
        captures: &Captures,
        body: impl FnOnce(&mut Self, &mut Builder) -> Result<Values>,
    ) -> Result<Region> {
        builder.set_location(outer.location().clone());
        let mut parameters = FxHashMap::default();
        for &value in &captures.passed {
            parameters.insert(value, builder.parameter(outer.ty(value).clone())?);
        }

        let mut outer_bindings = Vec::with_capacity(captures.ids.len());
        for &id in &captures.ids {
            let inside = |value| match captures.remade.get(&value) {
                Some(literal) if literal.ty().rank() == 0 => builder.splat(literal.get(0), &outer.ty(value).shape),
                Some(literal) => builder.add(Op::Constant(literal.clone()), &[]),
                None => Ok(parameters[&value]),
            };
            let binding = self.values(&[id])?.into_iter().map(inside).collect::<Result<_>>()?;
            outer_bindings.push(self.bindings[id as usize].replace(binding));
        }
        let check_count = self.checks.len();
        let results = self.in_own_graph(|importer| body(importer, &mut builder))?;
        if let Some((check, _)) = self.checks.get(check_count) {
            return Err(Error::unsupported("a check inside a region is not supported").at(&check.location));
        }
        for (&id, binding) in captures.ids.iter().zip(outer_bindings) {
            self.bindings[id as usize] = binding;
        }
        Ok(builder.finish(&results).into())
    }

    /// Also gives the values for the parameters that follow the block's arguments.
    pub(super) fn closed_region(&mut self, outer: &Builder, block: &Block<'a>) -> Result<(Region, Vec<Value>)> {
        let captures = self.captures(outer, std::slice::from_ref(block), Remake::All)?;
        Ok((self.close(outer, block, &[], &captures)?, captures.passed))
    }

    /// The same for a region that works on single elements, where no barrier may stand.
    pub(super) fn element_region(&mut self, outer: &Builder, block: &Block<'a>) -> Result<(Region, Vec<Value>)> {
        self.with_visible_constants(|importer| importer.closed_region(outer, block))
    }

    pub(super) fn with_visible_constants<T>(&mut self, import: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.hides_constants, false);
        let imported = import(self);
        self.hides_constants = outer;
        imported
    }

    /// Hides the shards of the graph that is being built, for the time of another.
    pub(super) fn in_own_graph<T>(&mut self, import: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::take(&mut self.devices.placements);
        let imported = import(self);
        self.devices.placements = outer;
        imported
    }

    pub(super) fn while_loop(&mut self, builder: &mut Builder, op: &Site<'_, 'a>) -> Result<Values> {
        let [condition, body] = op.blocks()?;
        let captures = self.captures(builder, &op.regions, Remake::Splats)?;
        let carried: Vec<_> = op.inputs.iter().map(|&value| Known::of_type(builder.ty(value).clone())).collect();
        let condition = self.close(builder, condition, &carried, &captures)?;
        let body = self.close(builder, body, &carried, &captures)?;
        if body.results().len() != op.inputs.len() {
            let (carried, returned) = (op.inputs.len(), body.results().len());
            return Err(op.invalid(format_args!("carries {carried} tensors, but its body returns {returned}")));
        }
        builder.add_many(Op::While { condition, body }, &[op.inputs, &captures.passed].concat())
    }

    pub(super) fn case(&mut self, builder: &mut Builder, op: &Site<'_, 'a>) -> Result<Values> {
        let index = op.input()?;
        if let Some(name) = super::modes::primitive_of(op) {
            let frame = Frame { function: name.into(), file: "".into(), line: 0, column: 0 };
            builder.set_location(Location::new(frame).called_from(&op.location));
        } else if self.specializes
            && let Some(index) = known_scalar(builder.graph(), index)
            && let Some(branch) = op.regions.get(index.bits() as usize).or(op.regions.last())
        {
            // The branches for other platforms may hold anything.
            return self.block(builder, branch);
        }
        self.switch(builder, index, &op.regions)
    }

    fn switch(&mut self, builder: &mut Builder, index: Value, blocks: &[Block<'a>]) -> Result<Values> {
        let captures = self.captures(builder, blocks, Remake::Splats)?;
        let index_type = TensorType::scalar(DType::I32);
        let is_wide = blocks.len() > MAX_BRANCHES && captures.passed.len() > MAX_BRANCH_CAPTURES;
        // The builder refuses an index of another type.
        if !is_wide || *builder.ty(index) != index_type {
            let branches =
                blocks.iter().map(|block| self.close(builder, block, &[], &captures)).collect::<Result<_>>()?;
            return builder.add_many(Op::Case(branches), &[&[index], &captures.passed[..]].concat());
        }
        // As an unsigned number, a negative index picks the last branch too.
        let (unsigned, size) = (builder.convert(index, DType::U32)?, blocks.len().div_ceil(MAX_BRANCHES));
        let clamped = builder.with_integer(BinaryOp::Min, unsigned, (blocks.len() - 1) as i64)?;
        let clamped = builder.convert(clamped, DType::I32)?;
        let group = builder.with_integer(BinaryOp::Divide, clamped, size as i64)?;
        let member = builder.with_integer(BinaryOp::Remainder, clamped, size as i64)?;
        let groups = blocks.chunks(size).map(|blocks| {
            let (inner, member) = builder.region([index_type.clone()])?;
            self.enclose(builder, inner, &captures, |importer, inner| importer.switch(inner, member[0], blocks))
        });
        let groups = groups.collect::<Result<_>>()?;
        builder.add_many(Op::Case(groups), &[&[group, member], &captures.passed[..]].concat())
    }

    pub(super) fn if_else(&mut self, builder: &mut Builder, op: &Site<'_, 'a>) -> Result<Values> {
        let ([predicate], [on_true, on_false]) = (op.inputs()?, op.blocks()?);
        if builder.dtype(predicate) != DType::Bool {
            return Err(op.invalid(format_args!("expected a predicate of dtype i1, got {}", builder.ty(predicate))));
        }
        let index = builder.convert(predicate, DType::I32)?;
        let captures = self.captures(builder, &op.regions, Remake::Splats)?;
        let branches =
            vec![self.close(builder, on_false, &[], &captures)?, self.close(builder, on_true, &[], &captures)?];
        builder.add_many(Op::Case(branches), &[&[index], &captures.passed[..]].concat())
    }
}
