//! The program that finds a program's first fault.
//!
//! It is an ordinary graph: the program's own ops, and for each that can fault a formula for where it did and the
//! result [matters](uses). Its one result is a [record](record) of the first such element. Once there is a fault, loops
//! stop and calls to the host are skipped.
//!
//! "First" is the order of the source, with one exception. A fault counts from the time that it is known to matter, so
//! one whose fate depends on a loop or a callback comes after the faults in that.

mod inline;
mod record;
mod report;
mod sites;
mod uses;

use crate::pointwise::Pointwise;
use crate::traps::faults::Formulas;
use braze_ir::{BinaryOp, Builder, DType, Error, Graph, Location, Node, Op, Region, Result, Value, Values};
use record::Record;
use report::Site;
use uses::Uses;

pub struct Diagnosis {
    /// It has the parameters of the program.
    pub graph: Graph,
    sites: Vec<Site>,
}

impl Diagnosis {
    /// Takes the graph that [`make_explicit`](crate::modes::make_explicit) gave.
    pub fn new(program: &Graph) -> Result<Self> {
        let (program, loop_depth) = inline::inline_calls(program)?;
        let mut builder = Builder::new();
        let arguments = parameters_like(&mut builder, &program, program.parameters())?;
        let mut frame = Frame { record: Record::empty(&mut builder, loop_depth), builder, trips: Values::new() };
        let mut diagnoser = Diagnoser::default();
        diagnoser.copy(&mut frame, &program, &arguments)?;
        Ok(Self { graph: frame.builder.finish(&frame.record.0), sites: diagnoser.sites })
    }

    /// Fails with the fault, if the bytes of the graph's results tell of one.
    pub fn verdict(&self, results: &[&[u8]]) -> Result<()> {
        record::read(results).map_or(Ok(()), |fault| Err(self.sites[fault.site].report(&fault)))
    }
}

fn parameters_like(builder: &mut Builder, graph: &Graph, models: &[Value]) -> Result<Values> {
    models.iter().map(|&model| builder.parameter(graph.ty(model).clone())).collect()
}

/// A region of the diagnosis that is being built.
struct Frame {
    builder: Builder,
    record: Record,
    /// The i64 number of each enclosing loop's trip, outermost first.
    trips: Values,
}

impl Frame {
    /// A region that takes this frame's record, `trips` numbers of trips, and then values like `operands`.
    fn open(&self, trips: usize, operands: &[Value]) -> Result<(Frame, Values)> {
        let (mut builder, outer) = (Builder::new(), self.builder.graph());
        let record = parameters_like(&mut builder, outer, &self.record.0)?;
        let trips = parameters_like(&mut builder, outer, &vec![self.record.0[0]; trips])?;
        let arguments = parameters_like(&mut builder, outer, operands)?;
        Ok((Frame { builder, record: Record([record[0], record[1]]), trips }, arguments))
    }

    /// Takes the record from the front of an op's results, and gives the others.
    fn resume(&mut self, results: &[Value]) -> Values {
        self.record = Record([results[0], results[1]]);
        results[2..].into()
    }

    fn close(self, results: &[Value]) -> Region {
        self.builder.finish(&[&self.record.0, results].concat()).into()
    }
}

#[derive(Default)]
struct Diagnoser {
    sites: Vec<Site>,
    /// Those around the region at hand, outermost first.
    loops: Vec<Location>,
    /// Rises at each border of a loop, a branch or a call to the host. Faults are ordered by it first.
    era: i64,
}

impl Diagnoser {
    fn copy(&mut self, frame: &mut Frame, graph: &Graph, arguments: &[Value]) -> Result<Values> {
        let (mut values, mut arguments) = (Vec::with_capacity(graph.value_count()), arguments.iter());
        let mut uses = Uses::new(graph);
        for (position, node) in graph.nodes().iter().enumerate() {
            let operands: Values = node.operands.iter().map(|operand| values[operand.index()]).collect();
            frame.builder.set_location(node.location.watched(Default::default()));
            match node.op {
                Op::Parameter(_) => values.extend(arguments.next()),
                _ => values.extend(self.node(frame, node, &operands, uses.is_computed(position))?),
            }
            for settled in uses.settled_at(position) {
                let node = &graph.nodes()[settled];
                for (result, matters) in uses.settle(&mut frame.builder, node, &values)? {
                    self.check(frame, node, (settled, values[result.index()]), matters, &values)?;
                }
            }
        }
        Ok(graph.results().iter().map(|result| values[result.index()]).collect())
    }

    fn node(&mut self, frame: &mut Frame, node: &Node, operands: &[Value], is_computed: bool) -> Result<Values> {
        let has_borders = matches!(node.op, Op::While { .. } | Op::Case(_) | Op::HostCall(_) | Op::CustomCall(_));
        if node.mode.is_primitive {
            return frame.builder.add_many(node.op.map_regions(unwatched)?, operands);
        }
        if !has_borders || !is_computed {
            return frame.builder.add_many(node.op.clone(), operands);
        }
        self.era += 1;
        let results = match &node.op {
            Op::While { condition, body } => self.while_loop(frame, &node.location, condition, body, operands),
            Op::Case(branches) => self.case(frame, branches, operands),
            op => unless_faulted(frame, op, operands),
        };
        self.era += 1;
        results
    }

    /// The condition moves to the end of the trip before, where what it finds can be carried.
    fn while_loop(
        &mut self,
        outer: &mut Frame,
        location: &Location,
        condition: &Graph,
        body: &Graph,
        operands: &[Value],
    ) -> Result<Values> {
        self.loops.push(location.clone());
        let (first_trip, outer_trips) =
            (Pointwise::new(&mut outer.builder, &[]).integer(DType::I64, 0), outer.trips.clone());
        outer.trips.push(first_trip);
        let goes_on = self.copy(outer, condition, operands)?[0];
        outer.trips.pop();
        // The record, this loop's trip, whether it goes on, its own operands, and the trips of the loops around it.
        let passed = [&[goes_on], operands, &outer_trips].concat();

        let (mut test, arguments) = outer.open(1, &passed)?;
        let is_faulted = test.record.holds_fault(&mut test.builder);
        let holds = Pointwise::new(&mut test.builder, &[]).unless(arguments[0], Some(is_faulted));

        self.era += 1;
        let (mut inner, arguments) = outer.open(1, &passed)?;
        let (arguments, enclosing_trips) = arguments[1..].split_at(operands.len());
        inner.trips.insert_from_slice(0, enclosing_trips);
        let carries = self.copy(&mut inner, body, arguments)?;
        self.era += 1;
        let next_trip =
            Pointwise::new(&mut inner.builder, &[]).with(BinaryOp::Add, inner.trips[outer_trips.len()], 1.0);
        inner.trips[outer_trips.len()] = next_trip;
        let goes_on = self.copy(&mut inner, condition, &[&carries, &arguments[carries.len()..]].concat())?[0];
        self.loops.pop();

        let body = inner.close(&[&[next_trip, goes_on], &carries[..]].concat());
        let op = Op::While { condition: test.builder.finish(&[holds]).into(), body };
        let results = outer.builder.add_many(op, &[&outer.record.0, &[first_trip][..], &passed].concat())?;
        Ok(outer.resume(&results)[2..].into())
    }

    fn case(&mut self, outer: &mut Frame, branches: &[Region], operands: &[Value]) -> Result<Values> {
        let branches = branches.iter().map(|branch| {
            let (mut inner, arguments) = outer.open(outer.trips.len(), &operands[1..])?;
            let results = self.copy(&mut inner, branch, &arguments)?;
            Ok(inner.close(&results))
        });
        let op = Op::Case(branches.collect::<Result<_>>()?);
        let results =
            outer.builder.add_many(op, &[&operands[..1], &outer.record.0, &outer.trips, &operands[1..]].concat())?;
        Ok(outer.resume(&results))
    }

    /// Records the first faulty element of one result of the node at `position`, of those that matter.
    fn check(
        &mut self,
        frame: &mut Frame,
        node: &Node,
        (position, result): (usize, Value),
        matters: Option<Value>,
        values: &[Value],
    ) -> Result<()> {
        let operands: Values = node.operands.iter().map(|operand| values[operand.index()]).collect();
        let Some(finding) = sites::examine(&mut frame.builder, node, &operands, result)? else { return Ok(()) };
        let rank =
            i64::try_from(position).ok().and_then(|position| self.era.checked_mul(1 << 32)?.checked_add(position));
        let rank = rank.ok_or_else(|| Error::internal("the faults of the program cannot be ranked"))?;
        frame.record = frame.record.updated(
            &mut frame.builder,
            [rank, self.sites.len() as i64],
            &finding,
            matters,
            &frame.trips,
        )?;
        self.sites.push(Site::new(frame.builder.graph(), node, &finding, &self.loops));
        Ok(())
    }
}

/// Gives zeros in place of a call that would come after a fault.
fn unless_faulted(outer: &mut Frame, call: &Op, operands: &[Value]) -> Result<Values> {
    let (mut made, arguments) = outer.open(0, operands)?;
    made.builder.set_location(outer.builder.location().clone());
    let results = made.builder.add_many(call.clone(), &arguments)?;
    let (mut skipped, _) = outer.open(0, operands)?;
    let zero = |&result: &Value| {
        let ty = made.builder.ty(result);
        Pointwise::new(&mut skipped.builder, &ty.shape).integer(ty.dtype, 0)
    };
    let zeros: Values = results.iter().map(zero).collect();
    let is_faulted = outer.record.holds_fault(&mut outer.builder);
    let branch = Pointwise::new(&mut outer.builder, &[]).convert(is_faulted, DType::I32);
    let op = Op::Case(vec![made.close(&results), skipped.close(&zeros)]);
    let results = outer.builder.add_many(op, &[&[branch][..], &outer.record.0, operands].concat())?;
    Ok(outer.resume(&results))
}

/// The region of a primitive, in which only ops at the top are watched, with none watched.
fn unwatched(region: &Region) -> Result<Region> {
    let (mut builder, mut values) = (Builder::new(), Vec::<Value>::new());
    for node in region.nodes() {
        let operands: Values = node.operands.iter().map(|operand| values[operand.index()]).collect();
        values.extend(builder.add_many(node.op.clone(), &operands)?);
    }
    Ok(builder.finish(&region.results().iter().map(|result| values[result.index()]).collect::<Values>()).into())
}
