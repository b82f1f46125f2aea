//! The ops that the library computes. To the passes, to fusion and to the plan they are all alike, but for what is said
//! here.

use super::checks::exactly;
use super::{Checked, Linalg, Op, Operands, Types, linalg};
use crate::{DType, Dims, TensorType};
use std::fmt::{self, Formatter};

/// A routine of the library, with at most four operands and four results.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum LibraryOp {
    Linalg(Linalg),
    Fft(Fft),
    /// The `k` greatest along the last axis in total order, greatest first and the lower index first among equals.
    /// Gives the values and their i32 indices.
    TopK(usize),
    /// Takes rows of ui32 or ui64 keys and, for each, a row of i32 ranks, which it clamps. Gives the i32 position of the
    /// key that a stable ascending sort would put at each rank. Only passes make it.
    RankPositions,
    /// Takes rows of ui32 keys, of which any above `segments` counts as that. Gives, in i32, how many of a row are less than
    /// each of `0..=segments`, and its positions in stable ascending order. Only passes make it.
    Group {
        segments: usize,
    },
}

impl From<Linalg> for Op {
    fn from(op: Linalg) -> Self {
        Op::Library(LibraryOp::Linalg(op))
    }
}

/// What an op does to the numbers that it is given, and so which faults it can have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arithmetic {
    /// It only moves and compares them.
    None,
    /// Finite operands give NaN only by overflowing both ways.
    Sums,
    Any,
}

impl Op {
    /// That which the library does for this op, if any.
    pub fn library_arithmetic(&self) -> Arithmetic {
        if let Op::Library(op) = self { op.arithmetic() } else { Arithmetic::None }
    }
}

impl LibraryOp {
    /// Those that a program may hold, but for linear algebra.
    pub const NAMES: &[&str] = &["fft", "top_k"];

    pub fn name(&self) -> &'static str {
        match self {
            Self::Linalg(op) => op.name(),
            Self::Fft(_) => "fft",
            Self::TopK(_) => "top_k",
            Self::RankPositions => "rank_positions",
            Self::Group { .. } => "group",
        }
    }

    pub fn arithmetic(&self) -> Arithmetic {
        match self {
            Self::Linalg(_) => Arithmetic::Any,
            Self::Fft(_) => Arithmetic::Sums,
            Self::TopK(_) | Self::RankPositions | Self::Group { .. } => Arithmetic::None,
        }
    }

    /// How many of the last axes of the first operand it mixes. The others are batch axes.
    pub fn core_rank(&self) -> usize {
        match self {
            Self::Linalg(Linalg::TridiagonalSolve | Linalg::Gtsv)
            | Self::TopK(_)
            | Self::RankPositions
            | Self::Group { .. } => 1,
            Self::Linalg(_) => 2,
            Self::Fft(fft) => fft.lengths.len() + fft.inner_rank,
        }
    }

    /// Whether a result that nothing reads needs no buffer.
    pub fn skips_unread_results(&self) -> bool {
        matches!(self, Self::Linalg(_))
    }

    /// The error is the constraint that the operands break.
    pub fn result_types(&self, operands: Operands) -> Checked<Types> {
        let only = || exactly(operands).map(|[operand]| operand);
        match self {
            Self::Linalg(op) => linalg::linalg(*op, operands),
            Self::Fft(transform) => Ok([fft(transform, only()?)?].into()),
            Self::TopK(k) => top_k(*k, only()?),
            Self::RankPositions => Ok([rank_positions(exactly(operands)?)?].into()),
            Self::Group { segments } => group(*segments, only()?),
        }
    }

    pub(super) fn write_attributes(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Linalg(op) => write!(f, " {op:?}"),
            Self::Fft(Fft { kind, lengths, inner_rank: rank @ 1.. }) => {
                write!(f, " {kind:?} {lengths:?} inner_rank={rank}")
            }
            Self::Fft(fft) => write!(f, " {:?} {:?}", fft.kind, fft.lengths),
            Self::TopK(_) | Self::RankPositions | Self::Group { .. } => Ok(()),
        }
    }
}

/// StableHLO's `FFT`, `IFFT`, `RFFT` and `IRFFT`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FftKind {
    Forward,
    Inverse,
    RealForward,
    RealInverse,
}

/// A transform along as many of the last axes as there are lengths.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Fft {
    pub kind: FftKind,
    pub lengths: Dims,
    /// How many batch axes come after those. Only passes make any.
    pub inner_rank: usize,
}

fn fft(Fft { kind, lengths, inner_rank }: &Fft, operand: &TensorType) -> Checked<TensorType> {
    let end = operand.rank().saturating_sub(*inner_rank);
    let most = end.min(3);
    ensure!((1..=most).contains(&lengths.len()), "expected 1 to {most} lengths for {operand}, got {lengths:?}");
    let takes_complex = *kind != FftKind::RealForward;
    let complex = operand.dtype.complex().filter(|_| operand.dtype.is_complex() == takes_complex);
    let expected = if takes_complex { "complex" } else { "f32 or f64" };
    let complex = complex.ok_or_else(|| format!("expected {expected} elements, got {operand}"))?;

    let whole: Dims = [&operand.shape[..end - lengths.len()], lengths, &operand.shape[end..]].concat().into();
    let mut half = whole.clone();
    half.get_mut(end - 1).into_iter().filter(|last| **last > 0).for_each(|last| *last = *last / 2 + 1);
    let (input, output) = match kind {
        FftKind::Forward | FftKind::Inverse => (&whole, TensorType::new(complex, &whole)),
        FftKind::RealForward => (&whole, TensorType::new(complex, &half)),
        FftKind::RealInverse => (&half, TensorType::new(complex.real(), &whole)),
    };
    ensure!(operand.shape == *input, "expected the shape {input:?} for the lengths {lengths:?}, got {operand}");
    Ok(output)
}

fn top_k(k: usize, operand: &TensorType) -> Checked<Types> {
    let mut shape = operand.shape.clone();
    let Some(extent) = shape.pop() else { return Err(format!("expected a rank of at least 1, got {operand}")) };
    ensure!(!operand.dtype.is_complex(), "expected elements that are not complex, got {operand}");
    ensure!(k <= extent, "expected k to be at most the last extent of {operand}, got {k}");
    ensure!(i32::try_from(extent).is_ok(), "expected a last extent that i32 can index, got {operand}");
    shape.push(k);
    Ok([operand.dtype, DType::I32].into_iter().map(|dtype| TensorType::new(dtype, &shape)).collect())
}

fn rank_positions([keys, ranks]: [&TensorType; 2]) -> Checked<TensorType> {
    ensure!(matches!(keys.dtype, DType::U32 | DType::U64), "expected keys of ui32 or ui64, got {keys}");
    let Some((&length, batch)) = keys.shape.split_last() else { return Err(format!("expected rows, got {keys}")) };
    ensure!(length > 0 && i32::try_from(length).is_ok(), "expected rows that i32 can index, got {keys}");
    let fits = ranks.dtype == DType::I32 && ranks.shape.split_last().is_some_and(|(_, own)| own == batch);
    ensure!(fits, "expected a row of i32 ranks for each row of {keys}, got {ranks}");
    Ok(ranks.clone())
}

fn group(segments: usize, keys: &TensorType) -> Checked<Types> {
    ensure!(keys.dtype == DType::U32, "expected keys of ui32, got {keys}");
    let Some((&length, batch)) = keys.shape.split_last() else { return Err(format!("expected rows, got {keys}")) };
    ensure!(length > 0 && i32::try_from(length).is_ok(), "expected rows that i32 can index, got {keys}");
    ensure!(i32::try_from(segments).is_ok(), "expected segments that i32 can index, got {segments}");
    Ok([segments + 1, length].into_iter().map(|last| TensorType::new(DType::I32, &[batch, &[last]].concat())).collect())
}
