//! The ops that Braze's library computes. Sums are complex and in f64.

use crate::convert::to_complex;
use crate::elementwise::total_order_key;
use crate::index::lines;
use crate::linalg::{linalg, potrf, tensor};
use braze_ir::{Fft, FftKind, LibraryOp, Linalg, Literal, Result, TensorType};
use num_complex::Complex64;
use std::cmp::Reverse;
use std::f64::consts::TAU;

pub fn apply(op: &LibraryOp, operands: &[Literal], types: &[&TensorType]) -> Result<Vec<Literal>> {
    match op {
        LibraryOp::Linalg(Linalg::Potrf { lower }) => potrf(*lower, operands, types),
        LibraryOp::Linalg(op) => Ok(vec![linalg(*op, operands, types[0])?]),
        LibraryOp::Fft(transform) => Ok(vec![fft(transform, &operands[0], types[0])]),
        LibraryOp::TopK(k) => Ok(top_k(*k, &operands[0], types)),
        LibraryOp::RankPositions => Ok(vec![rank_positions(&operands[0], &operands[1])]),
        LibraryOp::Group { segments } => Ok(group(*segments, &operands[0], types)),
    }
}

fn fft(Fft { kind, lengths, inner_rank }: &Fft, operand: &Literal, ty: &TensorType) -> Literal {
    let (mut shape, last) = (operand.ty().shape.clone(), ty.rank() - 1 - inner_rank);
    let mut elements: Vec<Complex64> = (0..operand.ty().elements()).map(|at| to_complex(operand.get(at))).collect();
    let is_inverse = matches!(kind, FftKind::Inverse | FftKind::RealInverse);
    for (axis, &length) in (last + 1 - lengths.len()..).zip(lengths) {
        let sources: Vec<Vec<usize>> = lines(&shape, axis).collect();
        shape[axis] = ty.shape[axis];
        let mut transformed = vec![Complex64::ZERO; shape.iter().product()];
        for (source, target) in sources.iter().zip(lines(&shape, axis)) {
            let mut line: Vec<Complex64> = source.iter().map(|&position| elements[position]).collect();
            if *kind == FftKind::RealInverse && axis == last {
                line.extend((line.len()..length).map(|at| elements[source[length - at]].conj()));
            }
            for (frequency, &position) in target.iter().enumerate() {
                transformed[position] = fourier_coefficient(&line, frequency, is_inverse);
            }
        }
        elements = transformed;
    }
    tensor(ty, &elements)
}

fn fourier_coefficient(line: &[Complex64], frequency: usize, is_inverse: bool) -> Complex64 {
    let (length, turn) = (line.len(), if is_inverse { TAU } else { -TAU });
    let root = |position: usize| Complex64::cis(turn * (position * frequency % length) as f64 / length as f64);
    let sum: Complex64 = line.iter().enumerate().map(|(position, element)| element * root(position)).sum();
    if is_inverse { sum / length as f64 } else { sum }
}

fn top_k(k: usize, operand: &Literal, types: &[&TensorType]) -> Vec<Literal> {
    let (shape, axis) = (&operand.ty().shape, operand.ty().rank() - 1);
    let mut sources = Vec::new();
    for mut line in lines(shape, axis) {
        line.sort_by_key(|&position| Reverse(total_order_key(operand.get(position))));
        sources.extend_from_slice(&line[..k]);
    }
    vec![
        Literal::from_fn(types[0].clone(), |position| operand.get(sources[position]).bits()),
        Literal::from_fn(types[1].clone(), |position| (sources[position] % shape[axis]) as u64),
    ]
}

fn rank_positions(keys: &Literal, ranks: &Literal) -> Literal {
    let axis = keys.ty().rank() - 1;
    let (length, mut positions) = (keys.ty().shape[axis], Vec::new());
    for (mut line, wanted) in lines(&keys.ty().shape, axis).zip(lines(&ranks.ty().shape, axis)) {
        line.sort_by_key(|&position| keys.get(position).bits());
        let rank = |at: usize| ranks.get(at).to_i128().clamp(0, length as i128 - 1) as usize;
        positions.extend(wanted.into_iter().map(|at| line[rank(at)] % length));
    }
    Literal::from_fn(ranks.ty().clone(), |at| positions[at] as u64)
}

fn group(segments: usize, keys: &Literal, types: &[&TensorType]) -> Vec<Literal> {
    let (shape, axis) = (&keys.ty().shape, keys.ty().rank() - 1);
    let key = |position: &usize| (keys.get(*position).bits() as usize).min(segments);
    let (mut offsets, mut order) = (Vec::new(), Vec::new());
    for mut line in lines(shape, axis) {
        line.sort_by_key(key);
        offsets.extend((0..=segments).map(|segment| line.partition_point(|position| key(position) < segment)));
        order.extend(line.iter().map(|position| position % shape[axis]));
    }
    types.iter().zip([offsets, order]).map(|(&ty, list)| Literal::from_fn(ty.clone(), |at| list[at] as u64)).collect()
}
