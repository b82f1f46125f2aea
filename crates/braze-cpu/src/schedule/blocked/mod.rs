//! Schedules the matmuls that have a [`Blocking`]. Each is a kernel of its own, whose statements [`nests`] writes out.
//! Pointwise stages that read the matmul join it as an *epilogue*, which runs on each tile as soon as its sums are complete.

mod cut;
mod narrow;
mod nests;

pub use nests::{Area, Workspace, schedule};

use super::merge::try_merge;
use crate::domain::normalize;
use crate::matmul::Blocking;
use braze_fusion::index::{Atom, Index};
use braze_fusion::stage::{AxisKind, Expr, Stage, Store};

/// Adds `reader` to the epilogue if it can be part of one. `stages` are the matmul and, if it has one, its epilogue.
pub fn try_absorb(stages: &mut Vec<Stage>, blocking: &Blocking, reader: &Stage) -> bool {
    let matmul = &stages[0];
    let spares_operands = |store: &Store| matmul.loads().all(|load| load.0 != store.buffer);
    if reader.points() != matmul.parallel_points()
        || !blocking.has_room_for_sums()
        || reader.axes.iter().any(|axis| axis.kind != AxisKind::Parallel)
        || !reader.stores.iter().all(spares_operands)
    {
        return false;
    }
    let (mut reader, mut epilogue) = (reader.clone(), stages.get(1).cloned().unwrap_or_else(|| epilogue(matmul)));
    normalize(&mut reader);
    let divides = |index: &Index| index.any_atom(&mut |atom| !matches!(atom, Atom::Var { .. } | Atom::Runtime { .. }));
    let joins = !reader.indices().any(divides)
        && try_merge(&mut epilogue, &reader)
        && matmul_positions(matmul, &epilogue)[blocking.tiled_axis].terms().len() == 1;
    if joins {
        stages.truncate(1);
        stages.push(epilogue);
    }
    joins
}

/// The epilogue that only stores the matmul. Its first expression stands for the sum, and its first store stays first.
fn epilogue(matmul: &Stage) -> Stage {
    let (mut stage, store) = (Stage { axes: matmul.parallel_axes().into(), ..Stage::default() }, &matmul.stores[0]);
    let value = stage.push(Expr::Accumulator(0), matmul.dtype(store.value));
    stage.stores.push(Store { value, is_final: false, ..store.clone() });
    stage
}

/// The position along each of the matmul's parallel axes, in terms of its epilogue's axes, which may be finer.
fn matmul_positions(matmul: &Stage, epilogue: &Stage) -> Vec<Index> {
    let extents: Vec<usize> = matmul.parallel_axes().iter().map(|axis| axis.extent).collect();
    epilogue.stores[0].index.unflatten(&extents)
}

/// The variable that moves a position farthest, if it is no constant.
fn outermost_axis(position: &Index) -> Option<usize> {
    let (atom, _) = position.terms().iter().max_by_key(|(_, coefficient)| *coefficient)?;
    if let Atom::Var { id, .. } = atom { Some(*id as usize) } else { None }
}
