//! Seeded pipelines of tensor expressions. Every value is a small integer, so no order of a reduction rounds.

use braze::DType;
use braze::te::{self, Axis, Expr, Tensor};
use fastrand::Rng;

pub struct Pipeline {
    pub inputs: Vec<Tensor>,
    pub outputs: Vec<Tensor>,
}

/// With `is_large`, there is work enough for several threads.
pub fn draw(rng: &mut Rng, is_large: bool) -> Pipeline {
    let dtypes = [DType::F32, DType::F32, DType::F32, DType::F64, DType::I32, DType::I64, DType::U8, DType::I16];
    let dtype = rng.choice(dtypes).unwrap();
    let extents: Vec<usize> = match is_large {
        true => vec![rng.usize(150..260), rng.usize(150..260)],
        false => (0..3).map(|_| rng.choice([1, 2, 3, 5, 7, 8, 12, 13, 16, 19, 33, 41]).unwrap()).collect(),
    };
    let mut drawer = Drawer { rng, dtype, extents, inputs: Vec::new(), stages: Vec::new() };
    for _ in 0..drawer.rng.usize(1..=if is_large { 4 } else { 6 }) {
        drawer.add_stage();
    }
    let Drawer { inputs, mut stages, .. } = drawer;
    let last = stages.pop().unwrap();
    stages.retain(|_| rng.usize(..8) == 0);
    Pipeline { inputs, outputs: [stages, vec![last]].concat() }
}

struct Drawer<'a> {
    rng: &'a mut Rng,
    dtype: DType,
    /// Shapes are made of these, so that tensors often line up.
    extents: Vec<usize>,
    inputs: Vec<Tensor>,
    stages: Vec<Tensor>,
}

impl Drawer<'_> {
    fn shape(&mut self) -> Vec<usize> {
        let rank = self.rng.choice([0, 1, 1, 2, 2, 2, 2, 2, 3]).unwrap().min(self.extents.len());
        let mut shape = self.extents[self.extents.len() - rank..].to_vec();
        match self.rng.usize(..5) {
            0 => self.rng.shuffle(&mut shape),
            1 => shape.iter_mut().for_each(|extent| *extent += self.rng.usize(..4)),
            _ => {}
        }
        shape
    }

    fn add_stage(&mut self) {
        let shape = self.shape();
        let kept: Vec<Axis> = shape.iter().zip(["i", "j", "l"]).map(|(&n, name)| te::axis(name, n).unwrap()).collect();
        let mut reduced = Vec::new();
        let mut room = (30_000 / shape.iter().product::<usize>()).max(3);
        for name in &["k", "r"][..self.rng.choice([0, 0, 0, 1, 1, 2]).unwrap()] {
            let (start, extent) =
                (self.rng.choice([0, 0, -1, 2]).unwrap(), self.rng.choice([1, 3, 4, 5, 11, 37]).unwrap());
            reduced.push(te::reduce_axis(name, start..start + extent.min(room) as i32).unwrap());
            room /= extent.min(room);
        }
        let axes = [&kept[..], &reduced].concat();
        let latest = self.stages.last().cloned().unwrap_or_else(|| self.tensor());
        let (first, second) = (self.load(&latest, &axes), self.value(&axes, 1));
        let element = match self.rng.usize(..7) {
            _ if reduced.is_empty() => self.combine(first, second, &axes),
            0 => te::max(first - second, &reduced),
            1 => te::min(first + second, &reduced),
            2 => te::prod(te::select(te::less(first, second), self.number(1), -self.number(1)), &reduced),
            3 => te::sum(first + second, &reduced),
            _ => te::sum(first * second, &reduced),
        };
        self.stages.push(te::compute_over(&format!("t{}", self.stages.len()), &kept, element).unwrap());
    }

    fn number(&self, value: i32) -> Expr {
        te::cast(value, self.dtype)
    }

    fn tensor(&mut self) -> Tensor {
        match self.rng.usize(..4) {
            0 | 1 if !self.stages.is_empty() => return self.rng.choice(&self.stages).unwrap().clone(),
            2 if !self.inputs.is_empty() => return self.rng.choice(&self.inputs).unwrap().clone(),
            _ => {}
        }
        let shape = self.shape();
        self.inputs.push(te::placeholder(&format!("x{}", self.inputs.len()), &shape, self.dtype).unwrap());
        self.inputs[self.inputs.len() - 1].clone()
    }

    fn value(&mut self, axes: &[Axis], depth: usize) -> Expr {
        match self.rng.usize(..8) {
            0 if !axes.is_empty() => te::cast(self.rng.choice(axes).unwrap() % 5, self.dtype),
            1..=3 if depth > 0 => {
                let (a, b) = (self.value(axes, depth - 1), self.value(axes, depth - 1));
                self.combine(a, b, axes)
            }
            _ => {
                let tensor = self.tensor();
                self.load(&tensor, axes)
            }
        }
    }

    fn combine(&mut self, a: Expr, b: Expr, axes: &[Axis]) -> Expr {
        match self.rng.usize(..7) {
            0 => a * b,
            1 => te::maximum(a, b),
            2 => te::select(te::greater(&a, 2), &b, a - &b),
            3 if !axes.is_empty() => {
                let tests: [fn(Expr, Expr) -> Expr; 4] = [te::less, te::greater, te::equal, te::not_equal];
                let (test, axis) = (self.rng.choice(tests).unwrap(), self.rng.choice(axes).unwrap());
                let other =
                    if self.rng.bool() { self.rng.choice(axes).unwrap().into() } else { (axis.extent() / 2).into() };
                te::select(test(axis.into(), other), a, b)
            }
            4 => a - b,
            _ => a + b,
        }
    }

    /// Reads at indices that mostly follow the axes, and that are kept inside in one of the ways that users have.
    fn load(&mut self, tensor: &Tensor, axes: &[Axis]) -> Expr {
        let (mut indices, mut is_inside) = (Vec::new(), Expr::from(true));
        let kept = axes.iter().filter(|axis| !axis.is_reduced()).count();
        for (number, &extent) in tensor.shape().iter().enumerate() {
            let own = (kept + number).checked_sub(tensor.shape().len()).filter(|_| self.rng.usize(..5) > 0);
            let index = match own.map(|own| &axes[own]).or_else(|| self.rng.choice(axes)) {
                Some(&axis) => self.index(axis, axes),
                None => self.rng.usize(..extent).into(),
            };
            indices.push(match self.rng.usize(..5) {
                0 => index % extent,
                1 | 2 => te::minimum(te::maximum(index, 0), extent - 1),
                _ => {
                    is_inside = is_inside & te::greater_equal(&index, 0) & te::less(&index, extent);
                    index
                }
            });
        }
        let element = te::select(is_inside, tensor.at(indices), 1);
        let is_too_large = !tensor.is_placeholder() && self.dtype.is_float();
        if is_too_large { te::cast(te::cast(element, DType::I32) & 15, self.dtype) } else { element }
    }

    fn index(&mut self, axis: Axis, axes: &[Axis]) -> Expr {
        let last = axes[axes.len() - 1];
        match self.rng.usize(..20) {
            0..=3 => axis + self.rng.i32(-2..=2),
            4..=7 if last.is_reduced() => axis + last,
            8 | 9 if last.is_reduced() => last.into(),
            10 => axis * 2 - self.rng.i32(0..2),
            11 => (axis - self.rng.i32(0..2)) / self.rng.i32(2..4),
            12 => axis.extent() as i32 - 1 - axis,
            13 if self.rng.bool() => {
                let tensor = self.tensor();
                te::cast(self.load(&tensor, &[axis]), DType::I32)
            }
            _ => axis.into(),
        }
    }
}
