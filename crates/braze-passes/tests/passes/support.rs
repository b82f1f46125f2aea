//! Builds graphs briefly, and checks their core form against the reference interpreter.

use braze_ir::{
    BinaryOp, Builder, DType, Graph, Literal, Node, Op, Padding, Region, Scalar, SliceAxis, TensorType, Value, Values,
    WindowAxis,
};
use braze_passes::verify_core;
use braze_reference::evaluate;
use fastrand::Rng;

pub fn to_core(graph: &Graph) -> braze_ir::Result<Graph> {
    Ok(braze_passes::to_core(graph, &Default::default(), &mut |_, _| {})?.into_owned())
}

/// A builder that panics on a type error.
pub struct Sketch(pub Builder);

impl Sketch {
    pub fn input(&mut self, dtype: DType, shape: &[usize]) -> Value {
        self.0.parameter(TensorType::new(dtype, shape)).unwrap()
    }

    pub fn scalars<const N: usize>(&mut self, dtypes: [DType; N]) -> [Value; N] {
        dtypes.map(|dtype| self.input(dtype, &[]))
    }

    pub fn op(&mut self, op: impl Into<Op>, operands: &[Value]) -> Value {
        self.0.add(op, operands).unwrap()
    }

    pub fn many(&mut self, op: Op, operands: &[Value]) -> Values {
        self.0.add_many(op, operands).unwrap()
    }

    pub fn splat(&mut self, dtype: DType, value: f64, shape: &[usize]) -> Value {
        self.0.splat(Scalar::from_f64(dtype, value), shape).unwrap()
    }

    pub fn iota(&mut self, dtype: DType, shape: &[usize], axis: usize) -> Value {
        self.op(Op::Iota { ty: TensorType::new(dtype, shape), axis }, &[])
    }

    pub fn broadcast(&mut self, value: Value, shape: &[usize], axes: &[usize]) -> Value {
        self.op(Op::Broadcast { shape: shape.into(), axes: axes.into() }, &[value])
    }

    pub fn reshape(&mut self, value: Value, shape: &[usize]) -> Value {
        self.op(Op::Reshape(shape.into()), &[value])
    }

    /// Each axis is a start, a count and a stride.
    pub fn slice(&mut self, value: Value, axes: &[[usize; 3]]) -> Value {
        self.op(
            Op::Slice(axes.iter().map(|&[start, count, stride]| SliceAxis { start, count, stride }).collect()),
            &[value],
        )
    }
}

pub fn graph<R: AsRef<[Value]>>(draw: impl FnOnce(&mut Sketch) -> R) -> Graph {
    let mut sketch = Sketch(Builder::new());
    let results = draw(&mut sketch);
    sketch.0.finish(results.as_ref())
}

pub fn region<R: AsRef<[Value]>>(draw: impl FnOnce(&mut Sketch) -> R) -> Region {
    graph(draw).into()
}

/// A region that applies one op to two scalars.
pub fn binary(op: impl Into<Op>, dtype: DType) -> Region {
    region(|g| {
        let operands = g.scalars([dtype; 2]);
        [g.op(op, &operands)]
    })
}

/// `3 * a + b`, whose result shows the order of a fold.
pub fn horner(dtype: DType) -> Region {
    region(|g| {
        let [a, b] = g.scalars([dtype; 2]);
        let three = g.splat(dtype, 3.0, &[]);
        let tripled = g.op(BinaryOp::Multiply, &[a, three]);
        [g.op(BinaryOp::Add, &[tripled, b])]
    })
}

pub fn window(size: usize, stride: usize, low: i64, high: i64) -> WindowAxis {
    WindowAxis { size, stride, dilation: 1, padding: Padding { low, high, interior: 0 } }
}

/// What arguments are drawn from.
pub type Draw = fn(&mut Rng, DType) -> Scalar;

/// Small whole numbers, which floats add exactly in any order.
pub fn whole(rng: &mut Rng, dtype: DType) -> Scalar {
    Scalar::from_i64(dtype, rng.i64(-2..6))
}

/// Extremes, both zeros, NaNs of both signs, ties, and any bits at all.
pub fn awkward(rng: &mut Rng, dtype: DType) -> Scalar {
    match rng.u8(..10) {
        0 => Scalar::lowest(dtype),
        1 => Scalar::highest(dtype),
        2 => Scalar::from_f64(dtype, *rng.choice(&[f64::NAN, -f64::NAN]).unwrap()),
        3 | 4 => Scalar::from_f64(dtype, *rng.choice(&[0.0, -0.0]).unwrap()),
        5..8 => whole(rng, dtype),
        _ => Scalar::from_bits(dtype, rng.u64(..)),
    }
}

pub fn core(graph: &Graph) -> Graph {
    let core = to_core(graph).unwrap_or_else(|error| panic!("{error}\n{graph}"));
    verify_core(&core).unwrap_or_else(|error| panic!("{error}\n{graph}\n{core}"));
    core
}

pub fn same_bits(a: Scalar, b: Scalar) -> bool {
    a == b || a.to_f64().is_nan() && b.to_f64().is_nan()
}

/// Gives the core form, having seen that it computes the same bits.
pub fn check(graph: &Graph, draw: Draw) -> Graph {
    check_with(graph, draw, same_bits)
}

pub fn check_with(graph: &Graph, draw: Draw, agree: fn(Scalar, Scalar) -> bool) -> Graph {
    let (core, mut rng) = (core(graph), Rng::with_seed(7));
    let types = || graph.parameters().iter().map(|&parameter| graph.ty(parameter));
    let trials = (400 / types().map(TensorType::elements).sum::<usize>().max(1)).clamp(1, 30);
    for _ in 0..trials {
        let argument = |ty: &TensorType| {
            let mut bytes = Vec::new();
            (0..ty.elements()).for_each(|_| draw(&mut rng, ty.dtype).write(&mut bytes));
            Literal::new(ty.clone(), bytes).unwrap()
        };
        let arguments: Vec<Literal> = types().map(argument).collect();
        let (expected, actual) = (evaluate(graph, &arguments).unwrap(), evaluate(&core, &arguments).unwrap());
        assert_eq!(expected.len(), actual.len());
        for (result, (expected, actual)) in expected.iter().zip(&actual).enumerate() {
            assert_eq!(expected.ty(), actual.ty());
            for position in 0..expected.ty().elements() {
                let (expected, actual) = (expected.get(position), actual.get(position));
                assert!(
                    agree(expected, actual),
                    "result {result}[{position}]: {expected} became {actual}\n{graph}\n{core}"
                );
            }
        }
    }
    core
}

/// The names of a graph's own ops, less parameters and constants.
pub fn ops(graph: &Graph) -> Vec<&'static str> {
    let names = graph.nodes().iter().map(|node| node.op.name());
    names.filter(|name| !matches!(*name, "parameter" | "constant")).collect()
}

pub fn find<'a>(graph: &'a Graph, name: &str) -> Vec<&'a Node> {
    graph.nodes().iter().filter(|node| node.op.name() == name).collect()
}

/// A window that is likely to have holes between its elements, with a size and a period of up to `limit`.
pub fn holed_window(rng: &mut Rng, limit: usize) -> WindowAxis {
    let mut seldom = || if rng.u8(..3) == 0 { rng.usize(1..5) } else { 1 };
    let (stride, dilation, edge) = (seldom(), seldom(), limit as i64);
    let padding = Padding { low: rng.i64(-2..=edge), high: rng.i64(-1..=edge), interior: rng.usize(..limit) };
    WindowAxis { size: rng.usize(1..=limit), stride, dilation, padding }
}
