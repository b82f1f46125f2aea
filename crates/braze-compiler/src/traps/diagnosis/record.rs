//! What a diagnosis remembers of the first fault so far.

use super::sites::{Finding, fold_from};
use crate::pointwise::Pointwise;
use crate::traps::faults::Formulas;
use braze_ir::{BinaryOp, Builder, DType, Dims, Direction, Elementwise, Op, Result, Scalar, Value};

/// Of a complex number, each part takes a word.
const MAX_SHOWN_WORDS: usize = 8;
/// The site, and the code of the element and the kind.
const HEADER_WORDS: usize = 2;
const NO_FAULT: i64 = i64::MAX;

#[derive(Clone, Copy)]
pub(super) enum FaultKind {
    Divide,
    Over,
    Invalid,
}

/// An element that has several kinds of fault is said to have the first.
const KINDS: [FaultKind; 3] = [FaultKind::Divide, FaultKind::Over, FaultKind::Invalid];

/// A record as a run has left it.
pub(super) struct Fault {
    pub site: usize,
    pub kind: FaultKind,
    /// In row-major order.
    pub element: usize,
    /// The bits of the result's element, and then of what is shown of the operands.
    pub shown: Vec<u64>,
    /// Outermost first.
    pub trips: Vec<u64>,
}

/// The i64 rank of the fault, which is the lower the earlier it came, and an i64 vector of all else.
#[derive(Clone, Copy)]
pub(super) struct Record(pub [Value; 2]);

pub(super) fn position_dtype(count: usize) -> DType {
    if i32::try_from(count).is_ok() { DType::I32 } else { DType::I64 }
}

impl Record {
    pub fn empty(builder: &mut Builder, loop_depth: usize) -> Self {
        let rank = Pointwise::new(builder, &[]).integer(DType::I64, NO_FAULT);
        Self([rank, Pointwise::new(builder, &[HEADER_WORDS + MAX_SHOWN_WORDS + loop_depth]).integer(DType::I64, 0)])
    }

    pub fn holds_fault(self, builder: &mut Builder) -> Value {
        let mut scalars = Pointwise::new(builder, &[]);
        let none = scalars.integer(DType::I64, NO_FAULT);
        scalars.apply(Direction::Ne, &[self.0[0], none])
    }

    /// Takes in the first element that has a fault and matters, unless the record holds a fault of a lower rank.
    pub fn updated(
        self,
        builder: &mut Builder,
        [rank, site]: [i64; 2],
        finding: &Finding,
        matters: Option<Value>,
        trips: &[Value],
    ) -> Result<Self> {
        let Record([old_rank, old_words]) = self;
        let code = first_code(builder, finding, matters)?;
        let mut scalars = Pointwise::new(builder, &[]);
        let no_code = scalars.constant(Scalar::highest(scalars.dtype(code)));
        let (rank, site) = (scalars.integer(DType::I64, rank), scalars.integer(DType::I64, site));
        let (is_found, is_earlier) =
            (scalars.apply(Direction::Ne, &[code, no_code]), scalars.apply(Direction::Lt, &[rank, old_rank]));
        let replaces = scalars.and(is_found, is_earlier);
        let new_rank = scalars.select(replaces, rank, old_rank);

        let element = scalars.with(BinaryOp::Divide, code, KINDS.len() as f64);
        let mut words = vec![site, scalars.convert(code, DType::I64)];
        for &value in [finding.result].iter().chain(&finding.operands) {
            let element = element_of(scalars.builder, value, element)?;
            words.extend(scalars.parts(element).into_iter().map(|part| bits_of(&mut scalars, part)));
        }
        words.resize(HEADER_WORDS + MAX_SHOWN_WORDS, site);
        words.extend(trips);
        words.resize(builder.ty(old_words).elements(), site);
        let words: Vec<Value> = words
            .iter()
            .map(|&word| builder.add(Op::Reshape(Dims::from_elem(1, 1)), &[word]))
            .collect::<Result<_>>()?;
        let words = builder.add(Op::Concatenate(0), &words)?;
        let mut vectors = Pointwise::like(builder, words);
        let replaces = vectors.spread(replaces)?;
        let words = vectors.select(replaces, words, old_words);
        // Stored at once, so that nothing that went into it has to live on.
        Ok(Record([builder.add(Op::Materialize, &[new_rank])?, builder.add(Op::Materialize, &[words])?]))
    }
}

/// The least of `element * KINDS.len() + kind` over the faults, or the greatest integer if there are none.
fn first_code(builder: &mut Builder, finding: &Finding, matters: Option<Value>) -> Result<Value> {
    let dtype = position_dtype((builder.ty(finding.result).elements() + 1) * KINDS.len());
    let mut tensors = Pointwise::like(builder, finding.result);
    let (positions, no_code) = (tensors.positions(dtype)?, tensors.constant(Scalar::highest(dtype)));
    let (first_codes, mut codes) = (tensors.with(BinaryOp::Multiply, positions, KINDS.len() as f64), no_code);
    let masks = [finding.faults.divide, finding.faults.over, finding.faults.invalid];
    for (kind, mask) in masks.into_iter().enumerate().rev().filter_map(|(kind, mask)| Some((kind, mask?))) {
        let of_kind = tensors.with(BinaryOp::Add, first_codes, kind as f64);
        codes = tensors.select(mask, of_kind, codes);
    }
    let codes = matters.map_or(codes, |matters| tensors.select(matters, codes, no_code));
    fold_from(builder, BinaryOp::Min, codes, 0)
}

/// The position is clamped, so a scalar is its own element at any.
fn element_of(builder: &mut Builder, value: Value, position: Value) -> Result<Value> {
    let flat = builder.add(Op::Reshape(Dims::from_elem(builder.ty(value).elements(), 1)), &[value])?;
    let element = builder.add(Op::DynamicSlice(Dims::from_elem(1, 1)), &[flat, position])?;
    builder.add(Op::Reshape(Dims::new()), &[element])
}

fn bits_of(scalars: &mut Pointwise, value: Value) -> Value {
    let dtype = scalars.dtype(value);
    let bits = if dtype.is_float() { scalars.apply(Elementwise::Bitcast(dtype.unsigned()), &[value]) } else { value };
    scalars.convert(bits, DType::I64)
}

/// Takes the bytes of a record's two values.
pub(super) fn read(record: &[&[u8]]) -> Option<Fault> {
    let words = |bytes: &[u8]| bytes.as_chunks().0.iter().map(|&word| u64::from_ne_bytes(word)).collect::<Vec<_>>();
    let (rank, words) = (words(record[0])[0], words(record[1]));
    let (shown, trips) = words[HEADER_WORDS..].split_at(MAX_SHOWN_WORDS);
    let (site, code) = (words[0] as usize, words[1] as usize);
    let (element, kind) = (code / KINDS.len(), KINDS[code % KINDS.len()]);
    (rank != NO_FAULT as u64).then(|| Fault { site, kind, element, shown: shown.to_vec(), trips: trips.to_vec() })
}
