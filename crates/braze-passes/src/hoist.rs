//! Loop-invariant code motion. Every hoisted value is passed into its loop, and dead code elimination then drops those
//! that the regions do not read.

use crate::affine::find_affine;
use crate::constants::{Constants, Weights, is_free, may_run_ahead};
use crate::simplify::{Interface, Simplifier, changing_carries, pick};
use braze_ir::formula::Emit;
use braze_ir::{Graph, Op, Region, Result, Value, Values};

/// Large weights are not widened ahead, since each trip would then have more memory to read.
pub fn hoist_invariants(graph: &Graph, weights: &Weights) -> Result<Option<Graph>> {
    let rewrite = |cx: &mut Simplifier, op: &Op, operands: &[Value], _, constants: &Constants| match op {
        Op::While { condition, body } => hoisted_while(cx, constants, condition, body, operands),
        _ => unreachable!("only loops are selected"),
    };
    weights.rewrite_ops(graph, &|_, node, _, _| matches!(node.op, Op::While { .. }), &rewrite)
}

/// Adds a loop, with its invariant work in front of it.
fn hoisted_while(
    cx: &mut Simplifier,
    constants: &Constants,
    condition: &Graph,
    body: &Graph,
    operands: &[Value],
) -> Result<Values> {
    let (carried, metadata) = (changing_carries(body), cx.builder.metadata().clone());
    let mut results = Values::from_slice(&operands[..body.results().len()]);
    if carried.is_empty() {
        return Ok(results);
    }
    let hoisted =
        [hoist(cx, constants, condition, operands, &carried)?, hoist(cx, constants, body, operands, &carried)?];
    cx.builder.set_metadata(metadata);
    let interface = Interface::new(cx, pick(operands, &carried), hoisted.iter().flatten().flatten().copied());
    let op = Op::While {
        condition: remainder(cx, condition, &hoisted[0], &interface, condition.results())?,
        body: remainder(cx, body, &hoisted[1], &interface, &pick(body.results(), &carried))?,
    };
    let changed = cx.builder.add_many(op, &interface.operands)?;
    carried.into_iter().zip(changed).for_each(|(carry, value)| results[carry] = value);
    Ok(results)
}

/// Adds the invariant work of `region`. For each of its values that is to be passed in, gives the value out here.
fn hoist(
    cx: &mut Simplifier,
    constants: &Constants,
    region: &Graph,
    operands: &[Value],
    carried: &[usize],
) -> Result<Vec<Option<Value>>> {
    let invariant = |(position, &operand)| carried.binary_search(&position).is_err().then_some(operand);
    let arguments: Vec<Option<Value>> = operands.iter().enumerate().map(invariant).collect();
    let mut passed = vec![None; region.value_count()];
    region.parameters().iter().zip(&arguments).for_each(|(parameter, &outside)| passed[parameter.index()] = outside);
    let is_affine = find_affine(region, std::iter::empty());
    region.map_values(&arguments, |node, operands| {
        let mut results = Values::new();
        if let Some(operands) = operands.iter().copied().collect::<Option<Values>>().filter(|_| may_run_ahead(&node.op))
        {
            cx.builder.set_metadata(node.metadata());
            results = cx.add(&node.op, &operands)?;
        }
        for (result, &value) in node.results().zip(&results) {
            if !is_free(&node.op)
                && !is_affine[result.index()]
                && !constants.is_best_streamed(cx.builder.graph(), value)
            {
                // A complex tensor crosses into a region as its pairs of parts.
                let dtype = cx.dtype(value);
                passed[result.index()] = Some(if dtype.is_complex() { cx.repack(value, dtype.real())? } else { value });
            }
        }
        Ok((0..node.results().len()).map(move |position| results.get(position).copied()))
    })?;
    Ok(passed)
}

/// What is left of `region` once the `passed` values come from outside.
fn remainder(
    outer: &Simplifier,
    region: &Graph,
    passed: &[Option<Value>],
    interface: &Interface,
    results: &[Value],
) -> Result<Region> {
    let mut inner = interface.open_region(outer)?;
    let mut carries = inner.builder.graph().parameters().to_vec().into_iter();
    let mut inside = |inner: &mut Simplifier, value: Value| match passed[value.index()] {
        None => Ok(carries.next().expect("the interface has each carry")),
        Some(outside) => {
            let (inside, dtype) = (interface.import(outer, inner, outside)?, region.ty(value).dtype);
            if dtype.is_complex() { inner.repack(inside, dtype) } else { Ok(inside) }
        }
    };
    let arguments = inner.each(region.parameters(), &mut inside)?;
    let values = region.map_values(&arguments, |node, operands| {
        if passed[node.result(0).index()].is_some() {
            return node.results().map(|result| inside(&mut inner, result)).collect();
        }
        inner.builder.set_metadata(node.metadata());
        inner.add(&node.op, operands)
    })?;
    let results: Values = results.iter().map(|result| values[result.index()]).collect();
    Ok(inner.builder.finish(&results).into())
}
