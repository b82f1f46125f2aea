//! Loops and branches: what crosses into their regions, and what is hoisted out of a loop.

use super::convert::Converter;
use super::rewriter::{Rewriter, is_empty};
use crate::fusion::find_positional;
use braze_ir::{Graph, Location, Op, Region, Result, Value, Values, Watch};
use rustc_hash::FxHashMap;

/// The operands that all the regions of one op take. A value that costs nothing to make again is not among them: a
/// constant or an iota is made inside, and a broadcast is passed as its source.
struct Interface {
    operands: Vec<Value>,
    /// Where in `operands` the values that do not change are.
    positions: FxHashMap<Value, usize>,
}

impl Interface {
    fn new(outer: &Rewriter, carries: Vec<Value>, invariants: impl Iterator<Item = Value>) -> Self {
        let (mut operands, mut positions) = (carries, FxHashMap::default());
        for value in invariants {
            let node = outer.definition(value);
            let source = if let Op::Broadcast { .. } = node.op { node.operands[0] } else { value };
            if !matches!(outer.definition(source).op, Op::Constant(_) | Op::Iota { .. }) {
                positions.entry(source).or_insert_with(|| {
                    operands.push(source);
                    operands.len() - 1
                });
            }
        }
        Self { operands, positions }
    }

    fn open_region(&self, outer: &Rewriter) -> Result<Rewriter> {
        let mut inner = Rewriter::at(outer.builder.location());
        inner.is_in_loop = outer.is_in_loop;
        for &operand in &self.operands {
            inner.builder.parameter(outer.builder.ty(operand).clone())?;
        }
        Ok(inner)
    }

    /// What one of the invariants is inside a region.
    fn import(&self, outer: &Rewriter, inner: &mut Rewriter, value: Value) -> Result<Value> {
        if let Some(&position) = self.positions.get(&value) {
            return Ok(inner.builder.graph().parameters()[position]);
        }
        let node = outer.definition(value);
        let operands = inner.each(&node.operands, |inner, source| self.import(outer, inner, source))?;
        inner.builder.set_location(node.location.clone());
        inner.builder.add(node.op.clone(), &operands)
    }
}

/// The ascending positions of the carries that a loop body changes.
fn changing_carries(body: &Graph) -> Vec<usize> {
    let changes = |(position, &result): (usize, &Value)| {
        (result != body.parameters()[position] && !is_empty(body.ty(result))).then_some(position)
    };
    body.results().iter().enumerate().filter_map(changes).collect()
}

fn pick(values: &[Value], positions: &[usize]) -> Vec<Value> {
    positions.iter().map(|&position| values[position]).collect()
}

/// The results of a loop: its `initial` values, except at the positions that it changes.
fn with_changes(initial: &[Value], positions: &[usize], changed: &[Value]) -> Values {
    let mut results = Values::from_slice(initial);
    for (&position, &value) in positions.iter().zip(changed) {
        results[position] = value;
    }
    results
}

impl Converter {
    pub fn convert_while(
        &mut self,
        outer: &mut Rewriter,
        condition: &Graph,
        body: &Graph,
        operands: &[Value],
        caller: &Location,
    ) -> Result<Values> {
        let carried = changing_carries(body);
        let invariants = (0..operands.len()).filter(|position| carried.binary_search(position).is_err());
        let interface = Interface::new(outer, pick(operands, &carried), invariants.map(|position| operands[position]));
        let mut convert = |region: &Graph, wanted: &[usize]| {
            let mut inner = interface.open_region(outer)?;
            (inner.first_invariant, inner.is_in_loop) = (Some(carried.len()), true);
            let arguments =
                operands.iter().enumerate().map(|(position, &operand)| match carried.binary_search(&position) {
                    Ok(carry) => Ok(inner.builder.graph().parameters()[carry]),
                    Err(_) => interface.import(outer, &mut inner, operand),
                });
            let arguments: Values = arguments.collect::<Result<_>>()?;
            let results = self.sweep(&mut inner, region, &arguments, caller)?;
            Result::<Graph>::Ok(inner.builder.finish(&pick(&results, wanted)))
        };
        let (new_condition, new_body) = (convert(condition, &[0])?, convert(body, &carried)?);
        let changed = outer.hoisted_while(&new_condition, &new_body, &interface.operands)?;
        Ok(with_changes(&operands[..body.results().len()], &carried, &changed))
    }

    pub fn convert_case(
        &mut self,
        outer: &mut Rewriter,
        branches: &[Region],
        operands: &[Value],
        caller: &Location,
    ) -> Result<Values> {
        let (index, operands, last) = (operands[0], &operands[1..], branches.len() - 1);
        // A negative index has large bits, so it picks the last branch too.
        let known = outer.splat_constant(index).map(|index| last.min(index.bits() as usize));
        if let Some(branch) = known.or((last == 0).then_some(0)) {
            return self.sweep(outer, &branches[branch], operands, caller);
        }
        let interface = Interface::new(outer, Vec::new(), operands.iter().copied());
        let converted = branches.iter().map(|branch| {
            let mut inner = interface.open_region(outer)?;
            let arguments = inner.each(operands, |inner, operand| interface.import(outer, inner, operand))?;
            let results = self.sweep(&mut inner, branch, &arguments, caller)?;
            Ok(inner.finish_without_empty_results(results).into())
        });
        let op = Op::Case(converted.collect::<Result<_>>()?);
        let results = outer.builder.add_many(op, &[&[index], &interface.operands[..]].concat())?;
        outer.restore_empty_results(&branches[0], &results)
    }
}

impl Rewriter {
    pub fn finish_without_empty_results(self, mut results: Values) -> Graph {
        results.retain(|&mut result| !self.is_empty(result));
        self.builder.finish(&results)
    }

    /// All the results of `region`, given those that are not empty.
    pub fn restore_empty_results(&mut self, region: &Graph, others: &[Value]) -> Result<Values> {
        let mut used = 0;
        self.each(region.results(), |this, result| {
            if is_empty(region.ty(result)) {
                return this.empty(region.ty(result));
            }
            used += 1;
            Ok(others[used - 1])
        })
    }

    /// Adds a loop whose regions are converted already, with its invariant work in front of it. Every hoisted value is
    /// passed in; pruning drops those that the regions do not read.
    fn hoisted_while(&mut self, condition: &Graph, body: &Graph, operands: &[Value]) -> Result<Values> {
        // Inlining and simplifying may have shown more carries to be passed through.
        let carried = changing_carries(body);
        let initial = &operands[..body.results().len()];
        if carried.is_empty() {
            return Ok(Values::from_slice(initial));
        }
        let location = self.builder.location().clone();
        let hoisted = [self.hoist(condition, operands, &carried)?, self.hoist(body, operands, &carried)?];
        self.builder.set_location(location);
        let interface = Interface::new(self, pick(operands, &carried), hoisted.iter().flatten().flatten().copied());
        let op = Op::While {
            condition: self.remainder(condition, &hoisted[0], &interface, condition.results())?,
            body: self.remainder(body, &hoisted[1], &interface, &pick(body.results(), &carried))?,
        };
        let changed = self.builder.add_many(op, &interface.operands)?;
        Ok(with_changes(initial, &carried, &changed))
    }

    /// Adds the invariant work of `region`. For each of its values that is to be passed in, gives the value out here.
    fn hoist(&mut self, region: &Graph, operands: &[Value], carried: &[usize]) -> Result<Vec<Option<Value>>> {
        let mut outside = vec![None; region.value_count()];
        for (position, parameter) in region.parameters().iter().enumerate() {
            outside[parameter.index()] = carried.binary_search(&position).is_err().then_some(operands[position]);
        }
        let mut passed = outside.clone();
        let is_positional = find_positional(region, &[]);
        for node in region.nodes() {
            if matches!(node.op, Op::Parameter(_)) || !may_run_ahead(&node.op) {
                continue;
            }
            let operands: Option<Values> = node.operands.iter().map(|operand| outside[operand.index()]).collect();
            let Some(operands) = operands else { continue };
            self.builder.set_location(node.location.watched(Watch { is_speculative: true, ..node.location.watch }));
            for (result, value) in node.results().zip(self.add(&node.op, &operands)?) {
                outside[result.index()] = Some(value);
                if !is_free(&node.op) && !is_positional[result.index()] {
                    passed[result.index()] = Some(self.without_complex_type(value)?);
                }
            }
        }
        Ok(passed)
    }

    /// A complex tensor crosses into a region as its pairs of parts.
    fn without_complex_type(&mut self, value: Value) -> Result<Value> {
        let dtype = self.dtype(value);
        if dtype.is_complex() { self.repack(value, dtype.real()) } else { Ok(value) }
    }

    /// What is left of `region` once the `passed` values come from outside.
    fn remainder(
        &self,
        region: &Graph,
        passed: &[Option<Value>],
        interface: &Interface,
        results: &[Value],
    ) -> Result<Region> {
        let mut inner = interface.open_region(self)?;
        let mut values: Vec<Value> = Vec::with_capacity(region.value_count());
        let mut carries = 0;
        for node in region.nodes() {
            if passed[values.len()].is_some() {
                for (result, outside) in node.results().filter_map(|result| Some((result, passed[result.index()]?))) {
                    let (inside, dtype) = (interface.import(self, &mut inner, outside)?, region.ty(result).dtype);
                    values.push(if dtype.is_complex() { inner.repack(inside, dtype)? } else { inside });
                }
            } else if let Op::Parameter(_) = node.op {
                values.push(inner.builder.graph().parameters()[carries]);
                carries += 1;
            } else {
                inner.builder.set_location(node.location.clone());
                let operands: Values = node.operands.iter().map(|operand| values[operand.index()]).collect();
                values.extend(inner.add(&node.op, &operands)?);
            }
        }
        let results: Values = results.iter().map(|result| values[result.index()]).collect();
        Ok(inner.builder.finish(&results).into())
    }
}

/// Whether the op is sure to end, and to call nothing, so that it may run even if the loop makes no trip.
fn may_run_ahead(op: &Op) -> bool {
    let is_straight =
        |op: &Op| !matches!(op, Op::Call(_) | Op::HostCall(_) | Op::CustomCall(_) | Op::While { .. } | Op::Case(_));
    match op {
        Op::Case(branches) => branches.iter().flat_map(|branch| branch.nodes()).all(|node| is_straight(&node.op)),
        op => is_straight(op),
    }
}

/// Whether the op costs its readers nothing, so that storing it ahead of a loop would only add a copy.
fn is_free(op: &Op) -> bool {
    op.is_view() || matches!(op, Op::Constant(_) | Op::Iota { .. } | Op::Repack(_))
}
