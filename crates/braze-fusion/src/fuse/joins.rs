//! The kinds of concatenation and of pad that need no choice between pieces.

use super::order::unshaped;
use crate::index::Index;
use crate::stage::MAX_INTERLEAVED;
use braze_ir::{Graph, Node, Op, Padding, Value};
use braze_passes::simplify::MAX_FUSED_PIECES;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// Pieces that take turns in memory after no more elements than this are written together.
const MAX_TURN: usize = 4;

/// Whether the pieces are alike, and each is too narrow to fill a vector. One stage then stores them all.
pub fn is_interleaving(graph: &Graph, node: &Node) -> bool {
    let Op::Concatenate(axis) = node.op else { return false };
    let shape = &graph.ty(node.operands[0]).shape;
    node.operands.len() <= MAX_INTERLEAVED
        && shape[axis..].iter().product::<usize>() <= MAX_TURN
        && node.operands.iter().all(|&piece| graph.ty(piece).shape == *shape)
}

/// Whether one stage stores all the pieces, if they are stored.
pub fn is_one_stage(graph: &Graph, node: &Node) -> bool {
    is_interleaving(graph, node) || shares_work(graph, node)
}

/// Whether the pieces are alike, and a few ops make them of common terms, as they do the outputs of a butterfly.
fn shares_work(graph: &Graph, node: &Node) -> bool {
    const MAX_PIECES: usize = 16;
    const MAX_OPS: usize = 64;
    let pieces = &node.operands;
    let are_alike = matches!(node.op, Op::Concatenate(_))
        && (MAX_FUSED_PIECES..=MAX_PIECES).contains(&pieces.len())
        && pieces.iter().all(|&piece| graph.ty(piece).shape == graph.ty(pieces[0]).shape);
    if !are_alike {
        return false;
    }
    // By op: the last piece that needs it.
    let (mut needed_by, mut is_shared) = (FxHashMap::<Value, usize>::default(), false);
    let mut pending: Vec<(usize, Value)> = pieces.iter().map(|&piece| unshaped(graph, piece)).enumerate().collect();
    while let Some((piece, value)) = pending.pop().filter(|_| needed_by.len() <= MAX_OPS) {
        let Node { op: Op::Elementwise(_), operands, .. } = graph.definition(value) else { continue };
        match needed_by.insert(value, piece) {
            Some(other) => is_shared |= other != piece,
            None => pending.extend(operands.iter().map(|&operand| (piece, operand))),
        }
    }
    is_shared && needed_by.len() <= MAX_OPS
}

/// Whether a pad that is stored is a thin frame around a large and computed operand, as that of an image is. The operand
/// is then stored by a stage over its own points, which can join those that it reads, and the frame on its own.
pub fn is_framed(graph: &Graph, node: &Node, padding: &[Padding]) -> bool {
    const MIN_ELEMENTS: usize = 1 << 15;
    const MIN_ROW: usize = 16;
    let (inside, whole) = (graph.ty(node.operands[0]), graph.ty(node.result(0)));
    let row = padding.iter().zip(&inside.shape).rev().take_while(|(edges, _)| edges.low + edges.high == 0);
    matches!(graph.definition(unshaped(graph, node.operands[0])).op, Op::Elementwise(_))
        && inside.elements() >= MIN_ELEMENTS.max(whole.elements() / 2)
        && row.map(|(_, extent)| extent).product::<usize>() >= MIN_ROW
}

/// Neighbouring positions along an axis, in ascending or descending order.
struct Run {
    first: i64,
    slope: i64,
    length: i64,
}

/// A concatenation of runs of one tensor, such as a roll or a reflected border. It is a view of that tensor.
pub struct Rearrangement {
    pub source: Value,
    pub axis: usize,
    runs: SmallVec<[Run; MAX_FUSED_PIECES]>,
}

impl Rearrangement {
    pub fn of(graph: &Graph, node: &Node) -> Option<Self> {
        let Op::Concatenate(axis) = node.op else { return None };
        let (source, _) = (node.operands.len() <= MAX_FUSED_PIECES).then(|| as_run(graph, node.operands[0], axis))?;
        let runs = node.operands.iter().map(|&piece| {
            let (own, run) = as_run(graph, piece, axis);
            (own == source).then_some(run)
        });
        Some(Self { source, axis, runs: runs.collect::<Option<_>>()? })
    }

    /// Where a position along the axis is in the source, which has `extent` positions.
    pub fn source_position(&self, position: &Index, extent: usize) -> Index {
        let (first, slope) = (self.runs[0].first, self.runs[0].slope);
        let total: i64 = self.runs.iter().map(|run| run.length).sum();
        let (mut index, mut start) = (position.clone() * slope + first, 0);
        for (before, run) in self.runs.iter().zip(&self.runs[1..]) {
            start += before.length;
            let jump = run.first - (before.first + before.slope * before.length);
            index.add_scaled(&(position.clone() + (1 - start)).clamped(1), jump);
            index.add_scaled(&(position.clone() + -start).clamped(total - 1 - start), run.slope - before.slope);
        }
        // This changes no value, but gives the index tight bounds.
        index.clamped(extent as i64 - 1)
    }
}

/// What a piece is a run of along `axis`, which may be itself.
fn as_run(graph: &Graph, piece: Value, axis: usize) -> (Value, Run) {
    let length = graph.ty(piece).shape[axis] as i64;
    let (ascending, is_reversed) = match graph.definition(piece) {
        Node { op: Op::Reverse(axes), operands, .. } if axes[..] == [axis] => (operands[0], true),
        _ => (piece, false),
    };
    let (source, start) = match graph.definition(ascending) {
        Node { op: Op::Slice(slices), operands, .. } if slices[axis].stride == 1 => {
            let mut others = slices.iter().zip(&graph.ty(operands[0]).shape).enumerate();
            match others.all(|(other, (slice, &extent))| other == axis || slice.count == extent) {
                true => (operands[0], slices[axis].start as i64),
                false => (ascending, 0),
            }
        }
        _ => (ascending, 0),
    };
    let (first, slope) = if is_reversed { (start + length - 1, -1) } else { (start, 1) };
    (source, Run { first, slope, length })
}
