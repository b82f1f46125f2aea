//! StableHLO's collectives, as exchanges and ordinary ops.
//!
//! A reduction folds its group's operands in the order of the group, with the op's region. So it takes any dtype and any
//! region, its faults are trapped like others, and every device gets the same bits.

use super::Site;
use super::exchanges::{Network, join_tiles, split_axis};
use super::groups::{self, Numbering};
use crate::import::Importer;
use crate::import::loops::map_region;
use crate::opcode::Collective;
use braze_ir::formula::Emit;
use braze_ir::{BinaryOp, Builder, DType, Dims, Direction, Op, Pattern, Region, Result, Value, Values};

/// If the operands of a group take more than this together, each device reduces a part, and the parts are gathered.
/// That takes a second exchange, and moves less among more than two.
const MAX_GATHERED_BYTES: usize = 32 << 10;
/// The same goes for a group of more than this, in which a message for each pair of devices would cost too much.
const MAX_GATHERING_DEVICES: usize = 16;
/// A shorter part would cost as much to send. So of a small operand, only the first devices get any.
const MIN_PART_BYTES: usize = 128;

/// How two elements are combined.
struct Reducer {
    body: Region,
    captured: Vec<Value>,
    dtype: DType,
}

impl<'a> Importer<'_, 'a> {
    pub(in crate::import) fn collective(
        &mut self,
        builder: &mut Builder,
        op: &Site<'_, 'a>,
        kind: Collective,
    ) -> Result<Values> {
        use Collective::*;
        let with_channel = match kind {
            AllGather | AllReduce | ReduceScatter => Numbering::ReplicasWithPartitions,
            AllToAll | Broadcast | Permute | Reduce => Numbering::Partitions,
        };
        let numbering = Numbering::of(op, with_channel)?;
        let groups = match kind {
            Permute => {
                let pairs = groups::rows(op, op.attribute("source_target_pairs"))?;
                if pairs.iter().any(|pair| pair.len() != 2) {
                    return Err(op.invalid("expected pairs of devices as `source_target_pairs`"));
                }
                self.devices.positions(op, pairs, numbering)?
            }
            _ => self.devices.replica_groups(op, numbering)?,
        };
        let is_uneven = groups.iter().any(|group| group.len() != groups[0].len());
        if is_uneven && matches!(kind, AllGather | AllToAll | ReduceScatter) {
            return Err(op.invalid("expected groups of one size"));
        }
        let mut operands = op.inputs;
        let roots = op.flag("has_dynamic_root")?.then(|| operands.split_off_last().copied()).flatten();
        let pattern = match kind {
            AllToAll | ReduceScatter => Pattern::AllToAll,
            Broadcast if roots.is_none() => Pattern::Broadcast,
            Permute => Pattern::Permute,
            AllGather | AllReduce | Broadcast | Reduce => Pattern::Gather,
        };
        let network =
            Network::new(pattern, &groups, self.devices.count()).map_err(|error| op.invalid(error.message()))?;
        let mut results = Values::new();
        for (number, &operand) in operands.iter().enumerate() {
            let root = roots.map(|roots| root(builder, op, roots, number)).transpose()?;
            results.push(match (kind, root) {
                (AllGather, _) => {
                    let gathered = network.gather(builder, operand)?;
                    concatenate(builder, op, gathered, "all_gather_dim")?
                }
                (AllToAll, _) => {
                    let parts = split(builder, op, operand, "split_dimension", network.width)?;
                    let parts = network.all_to_all(builder, parts)?;
                    concatenate(builder, op, parts, "concat_dimension")?
                }
                (ReduceScatter, _) => {
                    let reducer = self.reducer(builder, op, operand)?;
                    let parts = split(builder, op, operand, "scatter_dimension", network.width)?;
                    let parts = network.pieces(builder, parts, &builder.shape(parts)[1..])?;
                    let part = self.fold_sources(builder, &network, &parts, &reducer)?;
                    kept_with_exchange(builder, part, operand, network.width)?
                }
                (AllReduce, _) => self.all_reduce(builder, op, &network, operand)?,
                (Reduce, _) => {
                    let total = self.all_reduce(builder, op, &network, operand)?;
                    let rank = self.devices.look_up(builder, |position| network.routes.sources(position).0)?;
                    let root = root.map_or_else(|| builder.integer(DType::I64, 0, &[]), Ok)?;
                    let is_root = builder.elementwise(Direction::Eq, &[rank, root])?;
                    let is_root = builder.fill(is_root, &builder.shape(total))?;
                    builder.masked(is_root, total)?
                }
                (Broadcast, Some(root)) => {
                    let (gathered, shape) = (network.gather(builder, operand)?, builder.shape(operand));
                    let rows = builder.reshape(gathered, &[network.width, builder.elements(operand)])?;
                    let operands = [rows, root, builder.integer(DType::I64, 0, &[])?];
                    let row =
                        builder.add(Op::DynamicSlice(Dims::from_slice(&[1, builder.elements(operand)])), &operands)?;
                    builder.reshape(row, &shape)?
                }
                (Broadcast | Permute, _) => network.pass(builder, operand)?,
            });
        }
        Ok(results)
    }

    /// An op that has no region sums.
    fn reducer(&mut self, builder: &mut Builder, op: &Site<'_, 'a>, operand: Value) -> Result<Reducer> {
        let (body, captured) = match &op.regions[..] {
            [] if op.name.name == "cross-replica-sum" => {
                (builder.monoid(BinaryOp::Add, builder.dtype(operand))?, Vec::new())
            }
            _ => self.element_region(builder, op.blocks().map(|[block]| block)?)?,
        };
        let own = &body.parameters()[..body.parameters().len() - captured.len()];
        match (own, body.results()) {
            (&[a, b], &[result])
                if body.ty(result).rank() == 0 && [a, b].map(|it| body.ty(it)) == [body.ty(result); 2] =>
            {
                Ok(Reducer { dtype: body.ty(result).dtype, body, captured })
            }
            _ => Err(op.invalid("expected a region that combines two scalars into one of their dtype")),
        }
    }

    fn all_reduce(
        &mut self,
        builder: &mut Builder,
        op: &Site<'_, 'a>,
        network: &Network,
        operand: Value,
    ) -> Result<Value> {
        let (reducer, groups, shape) =
            (self.reducer(builder, op, operand)?, network.routes.groups(), builder.shape(operand));
        let (width, elements) = (network.width, builder.elements(operand));
        let is_scattered = (is_large(builder, operand, width) && width > 2) || width > MAX_GATHERING_DEVICES;
        if !is_scattered || groups.iter().any(|group| group.len() != width) {
            let operands = network.pieces(builder, operand, &shape)?;
            let total = self.fold_sources(builder, network, &operands, &reducer)?;
            return kept_with_exchange(builder, total, operand, width);
        }
        let scattering = Network::new(Pattern::AllToAll, groups, self.devices.count())?;
        let length = elements.div_ceil(width).max(MIN_PART_BYTES / builder.dtype(operand).bytes()).min(elements);
        let parts = scattering.pieces(builder, operand, &[length])?;
        let part = self.fold_sources(builder, &scattering, &parts, &reducer)?;
        network.join(builder, part, &shape)
    }

    /// Folds a piece from each of the device's sources.
    fn fold_sources(
        &self,
        builder: &mut Builder,
        network: &Network,
        pieces: &[Value],
        reducer: &Reducer,
    ) -> Result<Value> {
        let Reducer { body, captured, dtype } = reducer;
        // As in any other sum, narrow floats are rounded once.
        let monoid = body.as_monoid().filter(|_| network.width > 1);
        let terms = builder.each(pieces, |builder, piece| {
            let term = builder.convert(piece, *dtype)?;
            if monoid.is_some() { builder.widen(term) } else { Ok(term) }
        })?;
        let mut total = terms[0];
        for (rank, &next) in terms.iter().enumerate().skip(1) {
            let combined = match monoid {
                Some(op) => builder.add(op, &[total, next])?,
                None => map_region(builder, body, &[total, next], captured, &builder.shape(total))?,
            };
            let takes_part = |position| usize::from(rank < network.source_count(position));
            total = if (0..self.devices.count()).all(|position| takes_part(position) == 1) {
                combined
            } else {
                let takes_part = self.devices.look_up(builder, takes_part)?;
                let takes_part = builder.convert(takes_part, DType::Bool)?;
                let takes_part = builder.fill(takes_part, &builder.shape(total))?;
                builder.select(takes_part, combined, total)?
            };
        }
        builder.convert(total, *dtype)
    }
}

fn is_large(builder: &Builder, operand: Value, group_size: usize) -> bool {
    group_size > 1 && builder.ty(operand).bytes().saturating_mul(group_size) > MAX_GATHERED_BYTES
}

/// Behind a barrier the fold of a large operand comes straight after the exchange, and can read the pieces in place.
fn kept_with_exchange(builder: &mut Builder, fold: Value, operand: Value, group_size: usize) -> Result<Value> {
    if is_large(builder, operand, group_size) { builder.add(Op::Materialize, &[fold]) } else { Ok(fold) }
}

/// The rank of the root for the operand of this number, as an i64.
fn root(builder: &mut Builder, op: &Site, roots: Value, number: usize) -> Result<Value> {
    if builder.rank(roots) != 1 || builder.elements(roots) <= number || !builder.dtype(roots).is_integer() {
        return Err(op.invalid(format_args!("expected a root for each operand, got {}", builder.ty(roots))));
    }
    let root = builder.pick(roots, &[0], &[number])?;
    builder.convert(root, DType::I64)
}

/// Joins the slices along the first axis, along the one of their own axes that the attribute names.
fn concatenate(builder: &mut Builder, op: &Site, stacked: Value, attribute: &str) -> Result<Value> {
    let mut grid = Dims::from_elem(1, builder.rank(stacked) - 1);
    let axis = op.axis(attribute, grid.len())?;
    grid[axis] = builder.shape(stacked)[0];
    join_tiles(builder, stacked, &grid)
}

/// The reverse: cuts the axis that the attribute names into so many slices.
fn split(builder: &mut Builder, op: &Site, operand: Value, attribute: &str, count: usize) -> Result<Value> {
    let (axis, ty) = (op.axis(attribute, builder.rank(operand))?, builder.ty(operand));
    if !ty.shape[axis].is_multiple_of(count) {
        return Err(op.invalid(format_args!("axis {axis} of a {ty} cannot be split among {count} devices")));
    }
    split_axis(builder, operand, axis, count)
}
