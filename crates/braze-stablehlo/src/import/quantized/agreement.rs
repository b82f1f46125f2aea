//! Where integers pass from one value to another as they are, both must give them the same meaning.

use crate::import::{Importer, Site};
use crate::opcode::{Collective, Dynamic, Opcode};
use crate::record::{Block, ValueId};
use braze_ir::{Result, saturating_elements};

const SAME: &str = "the same quantization on both sides";

/// For an op that makes its one result of the elements of its first operands.
pub(super) fn of_move(op: &Site) -> Result<()> {
    let (result, _) = (op.results.start, op.result_type()?);
    let sources = match op.name.opcode {
        Opcode::Concatenate => op.operands.len(),
        Opcode::DynamicUpdateSlice | Opcode::Pad | Opcode::Dynamic(Dynamic::Pad) => 2,
        _ => 1,
    };
    for (position, &operand) in op.operands.iter().enumerate() {
        let agrees = match [operand, result].map(|id| op.quantization(id)) {
            [Some(_), _] if position >= sources => return Err(op.invalid("an index or a shape cannot be quantized")),
            _ if position >= sources => true,
            [Some(from), Some(to)] if let Some(axis) = from.axis => {
                // A broadcast repeats a lone channel.
                let channels_agree = match from.channels[..] {
                    [only] => to.channels.iter().all(|&channel| channel == only),
                    _ => from.channels == to.channels,
                };
                follows_axis(op, operand, axis, to.axis)? && from.has_dtypes_of(to) && channels_agree
            }
            [from, to] => from == to,
        };
        if !agrees {
            return Err(op.mismatch(SAME, [operand, result]));
        }
    }
    Ok(())
}

/// Whether the move takes the operand's axis `from` to the result's axis `to`.
fn follows_axis(op: &Site, operand: ValueId, from: usize, to: Option<usize>) -> Result<bool> {
    let Some(to) = to else { return Ok(false) };
    Ok(match op.name.opcode {
        Opcode::BroadcastInDim | Opcode::Dynamic(Dynamic::BroadcastInDim) => {
            op.dims("broadcast_dimensions")?.get(from) == Some(&to)
        }
        Opcode::Reshape | Opcode::Dynamic(Dynamic::Reshape) => {
            let (before, after) = (&op.declared(operand)?[0].shape, &op.result_type()?.shape);
            before[from] == after[to] && saturating_elements(&before[..from]) == saturating_elements(&after[..to])
        }
        Opcode::Transpose => op.dims("permutation")?.get(to) == Some(&from),
        _ => return Err(op.invalid("expected quantization per tensor, and not per axis")),
    })
}

fn returned(block: &Block) -> Vec<ValueId> {
    block.operations.last().map(|last| last.operands.to_vec()).unwrap_or_default()
}

impl Importer<'_, '_> {
    /// For an op that hands values on, or to its regions or its callee. Their numbers and shapes are checked later.
    pub(super) fn check_flows(&self, op: &Site) -> Result<()> {
        let (operands, results) = (op.operands.to_vec(), op.results.clone().collect::<Vec<_>>());
        let arguments = |block: &Block| block.arguments.clone().collect::<Vec<_>>();
        let twice = |ids: &[ValueId]| ids.iter().flat_map(|&id| [id; 2]).collect::<Vec<_>>();
        let callee = |attribute| self.functions.get(op.string(attribute).ok()?)?.regions.first();
        let through = |block: &Block| vec![[operands.clone(), arguments(block)], [returned(block), results.clone()]];
        let mut is_per_tensor = true;
        let flows = match (op.name.opcode, &op.regions[..]) {
            (Opcode::Map, [body]) => through(body),
            (Opcode::Sort, [order]) => vec![[twice(&operands), arguments(order)], [operands, results]],
            (Opcode::Reduce | Opcode::ReduceWindow | Opcode::Scatter, [body]) => vec![[returned(body), results]],
            (Opcode::SelectAndScatter | Opcode::Collective(_), [.., body]) => {
                let mut values = op.values().chain(op.regions.iter().flat_map(arguments)).chain(returned(body));
                let first = values.next().and_then(|id| op.quantization(id));
                if values.any(|id| op.quantization(id) != first) {
                    return Err(
                        op.unsupported("a region of another quantized type than the operands' is not supported")
                    );
                }
                Vec::new()
            }
            (Opcode::Collective(Collective::AllReduce), []) => {
                return Err(op.unsupported("quantized types are not supported in this op"));
            }
            (Opcode::Collective(_), _) => vec![[operands, results]],
            (opcode, regions) => {
                is_per_tensor = false;
                match (opcode, regions) {
                    (Opcode::Call, _) => callee("callee").map(through).unwrap_or_default(),
                    (Opcode::Composite, _) => callee("decomposition").map(through).unwrap_or_default(),
                    (Opcode::While, [condition, body]) => {
                        let others = [arguments(condition), results.clone()].map(|to| [operands.clone(), to]);
                        through(body).into_iter().chain(others).collect()
                    }
                    (Opcode::OptimizationBarrier, _) => vec![[operands, results]],
                    _ => regions.iter().map(|branch| [returned(branch), results.clone()]).collect(),
                }
            }
        };
        if is_per_tensor && op.values().any(|id| op.quantization(id).is_some_and(|it| it.axis.is_some())) {
            return Err(op.invalid("expected quantization per tensor, and not per axis"));
        }
        let mut pairs = flows.iter().flat_map(|[from, to]| from.iter().zip(to));
        match pairs.find(|&(&from, &to)| op.quantization(from) != op.quantization(to)) {
            Some((&from, &to)) => Err(op.mismatch(SAME, [from, to])),
            None => Ok(()),
        }
    }
}
