//! The sweep that takes each node of a graph to the rewrite for its op.

use super::cumulative::Course;
use super::inlining::Inlining;
use super::products::products_read_transposed;
use super::prune::prune;
use super::reductions::Reducer;
use super::regions::{explicit_loops, scalarize};
use super::rewriter::{Rewriter, is_empty};
use super::verify::{has_element_regions, is_scalar};
use crate::Target;
use braze_ir::{
    BinaryOp, Blockwise, DType, Error, Graph, HostCall, Location, Node, Op, Region, Result, SortOrder, Value, Values,
};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

/// What all the sweeps over one program share.
pub(super) struct Converter {
    inlining: Inlining,
    target: Target,
    swept_nodes: usize,
    /// A region that combines elements can hold no call, however large the callee.
    in_element_region: bool,
    /// `None` for a region that cannot be made elementwise.
    element_regions: FxHashMap<Region, Option<Region>>,
    /// Regions are equal only if they are shared, so sharing these lets equal reductions merge.
    monoids: FxHashMap<(BinaryOp, DType), Option<Region>>,
    callees: FxHashMap<Region, Region>,
}

impl Converter {
    pub fn new(graph: &Graph, target: Target) -> Self {
        Self {
            inlining: Inlining::choose(graph),
            target,
            swept_nodes: 0,
            in_element_region: false,
            element_regions: FxHashMap::default(),
            monoids: FxHashMap::default(),
            callees: FxHashMap::default(),
        }
    }

    /// Keeps the parameters and the result types.
    pub fn convert_whole(&mut self, graph: &Graph) -> Result<Graph> {
        let (mut rewriter, parameters) = Rewriter::with_parameters_of(graph)?;
        let results = self.sweep(&mut rewriter, graph, &parameters, &Location::UNKNOWN)?;
        prune(&rewriter.builder.finish(&results))
    }

    /// Adds the work of `graph` to `rewriter`, as called from `caller`, and gives its results.
    pub fn sweep(
        &mut self,
        rewriter: &mut Rewriter,
        graph: &Graph,
        arguments: &[Value],
        caller: &Location,
    ) -> Result<Values> {
        self.count_sweep(graph, rewriter.builder.location())?;
        rewriter.target = self.target;
        let mut values: Vec<Value> = Vec::with_capacity(graph.value_count());
        let mut arguments = arguments.iter();
        let read_transposed = products_read_transposed(graph);
        for node in graph.nodes() {
            let argument = if let Op::Parameter(_) = node.op { arguments.next() } else { None };
            if node.results().all(|result| is_empty(graph.ty(result))) {
                for result in node.results() {
                    values.push(rewriter.empty(graph.ty(result))?);
                }
            } else if let Some(&argument) = argument {
                values.push(argument);
            } else {
                rewriter.builder.set_location(node.location.called_from(caller));
                let operands: Values = node.operands.iter().map(|operand| values[operand.index()]).collect();
                match &node.op {
                    Op::Dot(dims) if read_transposed.contains(&node.result(0)) => {
                        values.push(rewriter.add_swapped_dot(dims, [operands[0], operands[1]])?);
                    }
                    _ => values.extend(self.convert_node(rewriter, graph, node, &operands, caller)?),
                }
            }
        }
        Ok(graph.results().iter().map(|result| values[result.index()]).collect())
    }

    /// Stops the growth that keeping calls cannot: of regions that loops share, and of calls that must be inlined.
    fn count_sweep(&mut self, graph: &Graph, location: &Location) -> Result<()> {
        let limit = 2 * self.inlining.budget;
        self.swept_nodes += graph.nodes().len();
        if self.swept_nodes > limit {
            let message = format!("the program's nested regions expand to more than {limit} ops");
            return Err(Error::unsupported(message).at(location));
        }
        Ok(())
    }

    fn convert_node(
        &mut self,
        rewriter: &mut Rewriter,
        graph: &Graph,
        node: &Node,
        operands: &[Value],
        caller: &Location,
    ) -> Result<Values> {
        let shape = || &graph.ty(node.result(0)).shape;
        let (inputs, initial) = operands.split_at(operands.len() / 2);
        let Some(regions) = self.element_regions_of(&node.op, rewriter.builder.location())? else {
            return self.sweep(rewriter, &explicit_loops(graph, node)?, operands, caller);
        };
        // Lowering may copy these regions, and the copies multiply where reductions nest.
        regions.iter().try_for_each(|region| self.count_sweep(region, rewriter.builder.location()))?;
        let reducer = |any_order| Reducer { body: &regions[0], initial, any_order };
        let result = match &node.op {
            Op::Gather(dims) => rewriter.gather(dims, operands[0], operands[1], shape()),
            Op::Dot(dims) => rewriter.add_dot(dims, [operands[0], operands[1]]),
            Op::Convolution(spec) => rewriter.convolution(spec, operands[0], operands[1], shape()),
            Op::SelectAndScatter { window, .. } => {
                rewriter.select_and_scatter(window, &regions[0], &regions[1], operands)
            }
            Op::Scatter { dims, is_unique, .. } => {
                return rewriter.scatter(dims, &regions[0], operands, if *is_unique { 1 } else { usize::MAX });
            }
            Op::Reduce { axes, any_order, .. } => return rewriter.reduce(reducer(*any_order), inputs, axes),
            Op::ReduceWindow { window, .. } => return rewriter.reduce_window(reducer(false), inputs, window),
            Op::Cumulative { axis, reverse, .. } => {
                return rewriter.cumulative(reducer(false), inputs, Course { axis: *axis, reverse: *reverse });
            }
            Op::Sort { axis, order } => {
                let order =
                    regions.first().map_or(order.clone(), |comparator| SortOrder::Comparator(comparator.clone()));
                return rewriter.sort(order, operands, *axis);
            }
            Op::TopK(k) => return rewriter.top_k(*k, operands[0]),
            Op::RandomBits { algorithm, ty } => return rewriter.random_bits(*algorithm, ty, operands[0]),
            Op::Linalg(op) if operands.iter().any(|&operand| rewriter.is_empty(operand)) => {
                return node.results().map(|result| rewriter.linalg_of_nothing(*op, graph.ty(result))).collect();
            }
            Op::Linalg(op) => {
                let results = rewriter.linalg(*op, operands)?;
                return rewriter.detach_empty(&results);
            }
            Op::Blockwise(code) => {
                let (start, step, finish) = (regions[0].clone(), regions[1].clone(), regions[2].clone());
                let code = Blockwise { start, step, finish, ..Blockwise::clone(code) };
                let operands: Values = operands.iter().copied().filter(|&block| !rewriter.is_empty(block)).collect();
                let results = rewriter.builder.add_many(Op::Blockwise(Box::new(code)), &operands)?;
                return rewriter.detach_empty(&results);
            }
            Op::HostCall(call) => return host_call(rewriter, call, operands),
            Op::CustomCall(call) => return rewriter.custom_call(call, operands),
            Op::While { condition, body } => return self.convert_while(rewriter, condition, body, operands, caller),
            Op::Case(branches) => return self.convert_case(rewriter, branches, operands, caller),
            Op::Call(callee) => return self.convert_call(rewriter, callee, operands),
            Op::Scheduled(scheduled) if self.in_element_region => {
                return self.convert_call(rewriter, &scheduled.meaning, operands);
            }
            op => return rewriter.add(op, operands),
        };
        Ok(smallvec![result?])
    }

    /// The converted regions of `op` that combine or compare elements, unless one cannot be made elementwise.
    fn element_regions_of(&mut self, op: &Op, location: &Location) -> Result<Option<SmallVec<[Region; 3]>>> {
        op.regions().filter(|_| has_element_regions(op)).map(|region| self.element_region(region, location)).collect()
    }

    fn element_region(&mut self, region: &Region, location: &Location) -> Result<Option<Region>> {
        let monoid = region.as_monoid().map(|op| (op, region.ty(region.results()[0]).dtype));
        let known = monoid.map_or_else(|| self.element_regions.get(region), |monoid| self.monoids.get(&monoid));
        if let Some(known) = known {
            return Ok(known.clone());
        }
        let outer = std::mem::replace(&mut self.in_element_region, true);
        let converted = self.convert_whole(region).map_err(|error| error.at(location))?;
        self.in_element_region = outer;
        let converted = if is_scalar(&converted) { Some(converted) } else { scalarize(&converted)? }.map(Region::from);
        match monoid {
            Some(monoid) => self.monoids.insert(monoid, converted.clone()),
            None => self.element_regions.insert(region.clone(), converted.clone()),
        };
        Ok(converted)
    }

    fn convert_call(&mut self, rewriter: &mut Rewriter, callee: &Region, operands: &[Value]) -> Result<Values> {
        let location = rewriter.builder.location().clone();
        if self.in_element_region || !self.inlining.kept.contains(callee) {
            return self.sweep(rewriter, callee, operands, &location);
        }
        let converted = self.kept_callee(callee).map_err(|error| error.called_from(&location))?;
        let operands: Values = operands.iter().copied().filter(|&operand| !rewriter.is_empty(operand)).collect();
        let results = rewriter.builder.add_many(Op::Call(converted), &operands)?;
        rewriter.restore_empty_results(callee, &results)
    }

    /// The callee without its empty parameters and results.
    fn kept_callee(&mut self, callee: &Region) -> Result<Region> {
        if let Some(known) = self.callees.get(callee) {
            return Ok(known.clone());
        }
        let mut inner = Rewriter::default();
        let arguments = inner.each(callee.parameters(), |inner, parameter| match callee.ty(parameter) {
            ty if is_empty(ty) => inner.empty(ty),
            ty => inner.builder.parameter(ty.clone()),
        })?;
        let results = self.sweep(&mut inner, callee, &arguments, &Location::UNKNOWN)?;
        let converted = Region::from(prune(&inner.finish_without_empty_results(results))?);
        self.callees.insert(callee.clone(), converted.clone());
        Ok(converted)
    }
}

/// Leaves out the operands and the results that have no elements.
fn host_call(rewriter: &mut Rewriter, call: &HostCall, operands: &[Value]) -> Result<Values> {
    let operands: Values = operands.iter().copied().filter(|&operand| !rewriter.is_empty(operand)).collect();
    let results = call.results.iter().filter(|ty| !is_empty(ty)).cloned().collect();
    let mut results = rewriter.builder.add_many(Op::HostCall(Box::new(HostCall { results, ..*call })), &operands)?;
    for (position, ty) in call.results.iter().enumerate().filter(|(_, ty)| is_empty(ty)) {
        results.insert(position, rewriter.empty(ty)?);
    }
    Ok(results)
}
