//! Makes a global module per-device, in the simplest way that is always right.
//!
//! The body of a manual computation is per-device already. Outside those, every device computes everything. A shard,
//! which comes from an argument or from such a body, is gathered when an op first needs the whole. So a program that
//! only hands shards from its arguments through manual computations to its results loses nothing.

use super::exchanges::Network;
use super::mesh::Mesh;
use super::tiling::Tiling;
use super::{Scope, Site, sharding_of};
use crate::import::Importer;
use crate::opcode::Opcode;
use crate::record::{Attribute, Block, Operation, Type, ValueId};
use crate::{Check, Sharding};
use braze_ir::formula::Emit;
use braze_ir::{Builder, DType, Error, Graph, Op, Pattern, Result, TensorType, Value, Values};
use rustc_hash::FxHashMap;
use smallvec::smallvec;
use std::rc::Rc;

/// How a value is divided. The whole of it may have a binding too, and has one if there is no shard.
#[derive(Clone)]
pub(in crate::import) struct Placement {
    tiling: Rc<Tiling>,
    shard: Option<Value>,
}

/// `None` stands for the whole on each device.
type Division = Option<Rc<Tiling>>;

type Function = (Graph, Vec<Check>);

fn is_manual_computation(op: &Operation) -> bool {
    (op.name.dialect, op.name.name) == ("sdy", "manual_computation")
}

/// The operand of an op that gives nothing but that, such as a sharding constraint or a cast.
fn passed_operand(op: &Operation) -> Option<ValueId> {
    let is_plain = op.name.opcode == Opcode::Annotation && op.regions.is_empty() && op.results.len() == 1;
    if let [operand] = op.operands[..] { is_plain.then_some(operand) } else { None }
}

fn manual_axes<'a>(op: &Operation<'a>) -> Vec<&'a str> {
    op.attribute("manual_axes").into_iter().flat_map(Attribute::elements).filter_map(Attribute::as_str).collect()
}

impl<'a> Importer<'_, 'a> {
    /// As [`Importer::function_body`], for the entry of a global module. Also gives the shardings of the graph's
    /// parameters and of its results.
    pub(in crate::import) fn global_entry(&mut self, main: &Operation<'a>) -> Result<(Function, [Vec<Sharding>; 2])> {
        let (body, mut builder, mut shardings) = (main.body()?, Builder::new(), [Vec::new(), Vec::new()]);
        let stated = |list, position: usize| main.attribute(list)?.elements().get(position)?.get("sdy.sharding");
        let wanted = self.wanted_of_arguments(body)?;
        for (position, (id, location)) in body.arguments.clone().zip(&body.argument_locations).enumerate() {
            let placed = |error: Error| error.prefixed(&format!("argument {position}: ")).at(location);
            let division = match stated("arg_attrs", position) {
                Some(sharding) => self.division(sharding, id, |_| true).map_err(placed)?,
                None => wanted.get(&id).cloned().flatten(),
            };
            builder.set_location(location.clone());
            let types = self.shard_types(id, &division).map_err(placed)?;
            let parameters = types.into_iter().map(|ty| builder.parameter(ty)).collect::<Result<_>>()?;
            self.describe(&mut shardings[0], id, &division)?;
            self.place(id, division, parameters);
        }
        let mut results = Values::new();
        for (position, &id) in self.statements(&mut builder, body)?.iter().enumerate() {
            let division = match stated("res_attrs", position) {
                Some(sharding) => self.division(sharding, id, |_| true),
                None => Ok(self.devices.placements.get(&id).map(|placement| placement.tiling.clone())),
            };
            let division = division.map_err(|error| error.prefixed(&format!("result {position}: ")))?;
            results.extend(self.shard(&mut builder, id, &division)?);
            self.describe(&mut shardings[1], id, &division)?;
        }
        let (graph, checks) = self.finish_function(builder, results, 0);
        let compared = &graph.results()[shardings[1].len()..];
        shardings[1].extend(compared.iter().map(|&value| self.devices.describe(None, &graph.ty(value).shape)));
        Ok(((graph, checks), shardings))
    }

    /// For each argument that a manual computation takes, how the first to do so divides it.
    fn wanted_of_arguments(&mut self, body: &Block<'a>) -> Result<FxHashMap<ValueId, Division>> {
        let mut arguments: FxHashMap<ValueId, ValueId> = body.arguments.clone().map(|id| (id, id)).collect();
        let mut wanted = FxHashMap::default();
        for op in &body.operations {
            if let Some(&argument) = passed_operand(op).and_then(|operand| arguments.get(&operand)) {
                arguments.insert(op.results.start, argument);
            } else if is_manual_computation(op) {
                let divisions = self.borders(op, "in_shardings", op.operands.iter().copied());
                for (operand, division) in divisions.map_err(|error| error.at(&op.location))? {
                    if let Some(&argument) = arguments.get(&operand) {
                        wanted.entry(argument).or_insert(division);
                    }
                }
            }
        }
        Ok(wanted)
    }

    /// Imports an op of a global module if it is one that can take shards. Otherwise it makes whole all that the op
    /// and its regions use, and gives false.
    pub(in crate::import) fn partition(&mut self, builder: &mut Builder, op: &Operation<'a>) -> Result<bool> {
        builder.set_location(op.location.clone());
        if is_manual_computation(op) {
            return self.manual_computation(builder, op).map(|()| true);
        }
        if let Some(operand) = passed_operand(op) {
            let (result, placement) = (op.results.start, self.devices.placements.get(&operand).cloned());
            let tiling = placement.as_ref().map(|placement| placement.tiling.clone());
            // A constraint is only a wish, so one that cannot be met leaves the whole on each device.
            let wish = op.attribute("sharding").map(|sharding| self.division(sharding, operand, |_| true));
            let is_met = wish.as_ref().is_none_or(|wish| wish.as_ref().is_ok_and(|wish| *wish == tiling));
            self.devices.is_manual &= is_met;
            if self.types[result as usize].tensors().ok() == self.types[operand as usize].tensors().ok() {
                if !is_met {
                    self.make_whole(builder, &[operand])?;
                }
                let wished = wish.and_then(Result::ok).flatten().map(|tiling| Placement { tiling, shard: None });
                self.devices.placements.extend(if is_met { placement } else { wished }.map(|it| (result, it)));
                self.bindings[result as usize] = self.bindings[operand as usize].clone();
                return Ok(true);
            }
        }
        if !self.devices.placements.is_empty() {
            let mut used = op.operands.to_vec();
            op.regions.iter().for_each(|region| region.walk(&mut |inner| used.extend(&inner.operands)));
            self.make_whole(builder, &used)?;
        }
        Ok(false)
    }

    fn manual_computation(&mut self, builder: &mut Builder, op: &Operation<'a>) -> Result<()> {
        let [body] = op.blocks()?;
        let mut shards = Values::new();
        for (operand, division) in self.borders(op, "in_shardings", op.operands.iter().copied())? {
            shards.extend(self.shard(builder, operand, &division)?);
        }
        self.bind(
            builder,
            &Site { record: op, inputs: &shards, types: self.types, refined: &[] },
            body.arguments.clone(),
            &shards,
        )?;

        let scope = self.scope_inside(op)?;
        let outer = std::mem::replace(&mut self.devices.scope, scope);
        let mut shards = &self.block(builder, body)?[..];
        self.devices.scope = outer;
        for (result, division) in self.borders(op, "out_shardings", op.results.clone())? {
            let expected = self.shard_types(result, &division)?;
            match shards.split_off(..expected.len()) {
                Some(own) if builder.graph().types(own) == expected => self.place(result, division, own.into()),
                _ => return Err(op.invalid("expected the region to give a shard of each result")),
            }
        }
        if shards.is_empty() { Ok(()) } else { Err(op.invalid("the region gives more than the op declares")) }
    }

    /// How a manual computation divides its operands, or its results. Only its manual axes count.
    fn borders(
        &mut self,
        op: &Operation<'a>,
        attribute: &str,
        ids: impl ExactSizeIterator<Item = ValueId>,
    ) -> Result<Vec<(ValueId, Division)>> {
        let (shardings, manual) = (op.attribute(attribute).map_or(&[][..], Attribute::elements), manual_axes(op));
        if shardings.len() != ids.len() {
            return Err(op.invalid(format_args!("expected {} shardings as `{attribute}`", ids.len())));
        }
        let mut are_all_manual = true;
        let mut counts = |axis: &str| {
            are_all_manual &= manual.contains(&axis);
            manual.contains(&axis)
        };
        let divisions = ids.zip(shardings).map(|(id, sharding)| Ok((id, self.division(sharding, id, &mut counts)?)));
        let divisions = divisions.collect();
        self.devices.is_manual &= are_all_manual;
        divisions
    }

    fn scope_inside(&self, op: &Operation<'a>) -> Result<Scope<'a>> {
        let manual_axes = [manual_axes(op), self.devices.scope.manual_axes.clone()].concat();
        let lists = ["in_shardings", "out_shardings"].into_iter().filter_map(|list| op.attribute(list));
        let meshes = lists.flat_map(Attribute::elements).map(|sharding| self.devices.mesh_of(sharding));
        let has_axes = |mesh: &Mesh| manual_axes.iter().all(|name| mesh.axes.iter().any(|it| it.name == *name));
        // With no operand and no result, only the axes tell which mesh is meant.
        let twins = match meshes.chain(self.devices.named_meshes()).find(|mesh| mesh.as_ref().is_ok_and(has_axes)) {
            _ if manual_axes.is_empty() => return Ok(self.devices.scope.clone()),
            Some(Ok(mut mesh)) => {
                mesh.axes.retain(|axis| !manual_axes.contains(&axis.name));
                mesh.groups(&mesh.axes)?
            }
            _ => return Err(op.invalid(format_args!("no mesh has the axes {manual_axes:?}"))),
        };
        Ok(Scope { manual_axes, twins: twins.iter().any(|group| group.len() > 1).then(|| twins.into()) })
    }

    fn division(&self, sharding: &Attribute<'a>, id: ValueId, counts: impl FnMut(&str) -> bool) -> Result<Division> {
        match &*self.types[id as usize] {
            Type::Tensor(ty) | Type::Quantized(ty, _) => {
                Ok(self.devices.tiling(sharding, ty.rank(), counts)?.map(Rc::new))
            }
            _ => Ok(None),
        }
    }

    fn shard_types(&self, id: ValueId, division: &Division) -> Result<Vec<TensorType>> {
        let shard = |ty: &TensorType| division.as_ref().map_or_else(|| ty.clone(), |tiling| tiling.shard_type(ty));
        Ok(self.types[id as usize].tensors()?.iter().map(shard).collect())
    }

    fn describe(&self, shardings: &mut Vec<Sharding>, id: ValueId, division: &Division) -> Result<()> {
        let tensors = self.types[id as usize].tensors()?;
        shardings.extend(tensors.iter().map(|ty| self.devices.describe(division.as_deref(), &ty.shape)));
        Ok(())
    }

    /// Binds a value to what the device has of it.
    fn place(&mut self, id: ValueId, division: Division, values: Values) {
        self.devices
            .placements
            .extend(division.clone().map(|tiling| (id, Placement { tiling, shard: Some(values[0]) })));
        self.bindings[id as usize] = division.is_none().then_some(values);
    }

    /// What the device has of a value that is divided so.
    fn shard(&mut self, builder: &mut Builder, id: ValueId, division: &Division) -> Result<Values> {
        if let Some(Placement { tiling, shard: Some(shard) }) = self.devices.placements.get(&id)
            && division.as_ref() == Some(tiling)
        {
            return Ok(smallvec![*shard]);
        }
        self.make_whole(builder, &[id])?;
        let whole = self.values(&[id])?;
        let Some(tiling) = division else { return Ok(whole) };
        self.devices.is_manual &= builder.definition(whole[0]).operands.is_empty();
        Ok(smallvec![self.devices.cut(builder, whole[0], tiling)?])
    }

    /// Gathers those of the values of which the device has only a shard.
    pub(in crate::import) fn make_whole(&mut self, builder: &mut Builder, ids: &[ValueId]) -> Result<()> {
        for &id in ids {
            if let (None, Some(Placement { tiling, shard: Some(shard) }), Type::Tensor(ty) | Type::Quantized(ty, _)) =
                (&self.bindings[id as usize], self.devices.placements.get(&id), &*self.types[id as usize])
            {
                self.bindings[id as usize] =
                    Some(smallvec![self.devices.assemble(builder, *shard, tiling, &ty.shape)?]);
                self.devices.is_manual = false;
            }
        }
        Ok(())
    }

    /// Adds a call that may not be repeated. Of the devices that compute the same, one makes it and tells the others.
    pub(in crate::import) fn call_once(
        &self,
        builder: &mut Builder,
        op: &Site<'_, 'a>,
        call: Op,
        operands: &[Value],
    ) -> Result<Values> {
        let Some(mut groups) = self.devices.scope.twins.as_deref().cloned() else {
            return builder.add_many(call, operands);
        };
        // A mesh of one device says which.
        if let Some(mesh) = sharding_of(op).map(|sharding| self.devices.mesh_of(sharding)).transpose()?
            && let [chosen] = mesh.devices[..]
        {
            groups.iter_mut().for_each(|group| group.sort_by_key(|&position| position != chosen));
        }
        let network = Network::new(Pattern::Broadcast, &groups, self.devices.count())?;
        let (mut made, arguments) = builder.region_over(operands)?;
        let results = made.add_many(call, &arguments)?;
        let (mut skipped, _) = builder.region_over(operands)?;
        let zeros = skipped.each(&results, |skipped, result| skipped.zeros(made.ty(result)))?;
        let rank = self.devices.look_up(builder, |position| network.routes.sources(position).0)?;
        let branches = vec![made.finish(&results).into(), skipped.finish(&zeros).into()];
        let operands = [&[builder.convert(rank, DType::I32)?], operands].concat();
        let results = builder.add_many(Op::Case(branches), &operands)?;
        builder.each(&results, |builder, result| network.pass(builder, result))
    }
}
