//! The custom calls whose meaning is not known. They are left to a target that the user registers.

use super::Site;
use super::attributes::integers_of;
use crate::record::{Attribute as RawAttribute, Dictionary, Type, ValueId};
use braze_ir::{
    Attribute, Attributes, CallForm, CustomCall, Dims, Error, Literal, Op, Port, Result, Scalar, TensorType,
};

/// Bounds what the attributes of all of a program's calls are copied into. A source may share one string or dictionary
/// any number of times, and a splat may claim any length.
pub(super) const MAX_ATTRIBUTE_BYTES: usize = 256 << 20;
/// Roughly what an entry of a dictionary takes, apart from its name and its contents.
const ENTRY_BYTES: usize = 256;

/// `room` is what is left of [`MAX_ATTRIBUTE_BYTES`].
pub(super) fn registered_call(op: &Site, target: &str, room: &mut usize) -> Result<Op> {
    let call = describe_call(op, target, room).map_err(|error| error.prefixed(&format!("custom call `{target}`: ")))?;
    Ok(Op::CustomCall(Box::new(call)))
}

fn describe_call(op: &Site, target: &str, room: &mut usize) -> Result<CustomCall> {
    for (attribute, what) in [("called_computations", "calling a function"), ("result_tilings", "a tiled result")] {
        let is_set = |entry: &RawAttribute| entry.as_str().is_some() || !entry.elements().is_empty();
        if op.attribute(attribute).is_some_and(|list| list.elements().iter().any(is_set)) {
            return Err(Error::unsupported(format!("{what} is not supported")));
        }
    }
    let operands = ports(op, op.operands.iter().copied(), "operand_layouts")?;
    let results = ports(op, op.results.clone(), "result_layouts")?;
    // A token that a call gives has no elements to depend on, so its order is kept as an effect's is.
    let has_effects = op.flag("has_side_effect")? || results.iter().any(|port| port.is_token);
    let (aliases, attributes) = (aliases(op)?, configuration(op, room)?);
    let (target, form) = (target.to_owned(), CallForm::Declared);
    Ok(CustomCall { target, attributes, operands, results, aliases, has_effects, form })
}

/// One for each tensor of the values. StableHLO lists a layout's axes from the innermost.
fn ports(op: &Site, ids: impl Iterator<Item = ValueId>, layouts_name: &str) -> Result<Vec<Port>> {
    let mut ports = Vec::new();
    for id in ids {
        let is_token = matches!(*op.types[id as usize], Type::Token);
        ports.extend(op.declared(id)?.iter().map(|ty| Port { is_token, ..Port::row_major(ty.clone()) }));
    }
    let layouts = op.attribute(layouts_name).map_or(&[][..], RawAttribute::elements);
    let misfit = || Error::invalid(format!("expected a list of axes for each tensor in `{layouts_name}`"));
    if !layouts.is_empty() && layouts.len() != ports.len() {
        return Err(misfit());
    }
    for (port, layout) in ports.iter_mut().zip(layouts).filter(|(port, _)| !port.is_token) {
        let axes = integers_of(layout).ok_or_else(misfit)?.into_iter().rev();
        port.layout = axes.map(usize::try_from).collect::<Result<Dims, _>>().map_err(|_| misfit())?;
    }
    Ok(ports)
}

fn aliases(op: &Site) -> Result<Vec<[usize; 2]>> {
    let Some(aliases) = op.attribute("output_operand_aliases").filter(|list| !list.elements().is_empty()) else {
        return Ok(Vec::new());
    };
    // Otherwise the position of a value, or of a member of the only result, would not be that of its tensor.
    let is_single = |id: ValueId| op.types[id as usize].tensors().is_ok_and(|tensors| tensors.len() == 1);
    let is_flat_tuple = |id: ValueId| match &*op.types[id as usize] {
        Type::Tuple { member_lengths, .. } => member_lengths.iter().all(|&length| length == 1),
        _ => false,
    };
    let has_flat_results =
        op.results.clone().all(is_single) || op.results.len() == 1 && is_flat_tuple(op.results.start);
    if !(has_flat_results && op.operands.iter().copied().all(is_single)) {
        return Err(Error::unsupported("an alias is not supported where operands are tuples, or results nest them"));
    }
    let positions = |alias: &RawAttribute| {
        let &RawAttribute::Integer(operand, _) = alias.get("operand_index")? else { return None };
        let result = match integers_of(alias.get("output_tuple_indices")?)?[..] {
            [] => 0,
            [result] => result,
            _ => return None,
        };
        Some([operand.try_into().ok()?, result.try_into().ok()?])
    };
    let aliases = aliases.elements().iter().map(positions).collect::<Option<_>>();
    aliases.ok_or_else(|| Error::invalid("expected an operand and a result in each of `output_operand_aliases`"))
}

/// JAX leaves an empty string as `backend_config`, and the dictionary under another name.
fn configuration(op: &Site, room: &mut usize) -> Result<Attributes> {
    match op.attribute("mhlo.backend_config").or(op.attribute("backend_config")) {
        Some(RawAttribute::Dictionary(entries)) => convert_dictionary(entries, room),
        None | Some(RawAttribute::String("")) => Ok(Attributes::new()),
        Some(_) => Err(Error::unsupported(
            "an opaque `backend_config` is not supported. Braze has XLA's typed FFI, which takes a dictionary",
        )),
    }
}

/// The readers bound how deep dictionaries nest.
fn convert_dictionary(entries: &Dictionary, room: &mut usize) -> Result<Attributes> {
    let mut attributes = Attributes::new();
    for (name, value) in entries.iter() {
        spend(room, ENTRY_BYTES + name.len())?;
        if attributes.insert((*name).to_owned(), convert(name, value, room)?).is_some() {
            return Err(Error::invalid(format!("attribute `{name}` is given twice")));
        }
    }
    Ok(attributes)
}

fn convert(name: &str, attribute: &RawAttribute, room: &mut usize) -> Result<Attribute> {
    let mut string = |bytes: &[u8]| spend(room, bytes.len()).map(|()| Attribute::String(bytes.into()));
    Ok(match attribute {
        &RawAttribute::Integer(value, dtype) => Attribute::Scalar(Scalar::from_i64(dtype, value)),
        &RawAttribute::Float(scalar) => Attribute::Scalar(scalar),
        RawAttribute::String(text) => string(text.as_bytes())?,
        RawAttribute::Data(bytes) => string(bytes)?,
        RawAttribute::Tensor(literal) => Attribute::Array(literal.clone()),
        RawAttribute::Splat(scalar, shape) => {
            let dtype = scalar.dtype();
            let bytes = shape.iter().fold(dtype.bytes(), |bytes, &extent| bytes.saturating_mul(extent.max(1)));
            spend(room, bytes)?;
            Attribute::Array(Literal::from_scalars(TensorType::new(dtype, shape), |_| *scalar))
        }
        RawAttribute::Dictionary(entries) => Attribute::Dictionary(convert_dictionary(entries, room)?),
        RawAttribute::Array(_)
        | RawAttribute::Type(_)
        | RawAttribute::Elided
        | RawAttribute::Opaque
        | RawAttribute::Unknown => {
            let kinds = "a number, a dense array of numbers, a string or a dictionary";
            return Err(Error::unsupported(format!("attribute `{name}` is not supported: it must be {kinds}")));
        }
    })
}

fn spend(room: &mut usize, bytes: usize) -> Result<()> {
    *room = room.checked_sub(bytes).ok_or_else(|| {
        Error::unsupported(format!("the attributes of custom calls take more than {MAX_ATTRIBUTE_BYTES} bytes"))
    })?;
    Ok(())
}
