//! Calls of a registered target.

use super::literals::{dense, element, quoted, symbol};
use super::{Name, Printer, Site, list};
use braze_ir::{Attribute, Attributes, CallForm, CustomCall, DType, Port, Result};
use std::fmt::{Display, from_fn};

impl<'g> Printer<'g> {
    /// A graph holds a token as a tensor without elements, so each of those is made afresh, as the type that is due.
    pub(super) fn custom_call(&mut self, site: Site<'_, 'g>, call: &CustomCall, names: &mut Vec<Name>) -> Result<()> {
        if call.form != CallForm::Declared {
            return Err(site.unprintable());
        }
        let location = self.aliases.suffix(&site.node.location);
        let mut operands = site.operands.to_vec();
        for (operand, _) in operands.iter_mut().zip(&call.operands).filter(|(_, port)| port.is_token) {
            *operand = self.step(site, "create_token : !stablehlo.token");
        }
        let first_result = names.len();
        self.name_results(site.node, names);
        let [inputs, outputs] = call.ports().map(|ports| list(ports.iter().map(port_type)));
        self.write(format_args!("stablehlo.custom_call @{}({}) ", symbol(&call.target), list(&operands)));
        self.write(format_args!("{{{}}} : ({inputs}) -> ({outputs}){location}", properties(call)));
        for (result, _) in names[first_result..].iter_mut().zip(&call.results).filter(|(_, port)| port.is_token) {
            *result = self.step(site, "constant dense<false> : tensor<0xi1>");
        }
        Ok(())
    }
}

fn port_type(port: &Port) -> impl Display {
    from_fn(|f| if port.is_token { f.write_str("!stablehlo.token") } else { port.ty.fmt(f) })
}

/// Leaves out what has its default value.
fn properties(call: &CustomCall) -> impl Display {
    from_fn(|f| {
        write!(f, "api_version = 4 : i32, backend_config = {}", dictionary(&call.attributes))?;
        if call.has_effects {
            f.write_str(", has_side_effect = true")?;
        }
        if call.operands.iter().chain(&call.results).any(|port| !port.layout.is_sorted()) {
            let [operands, results] = call.ports().map(|ports| list(ports.iter().map(layout)));
            write!(f, ", operand_layouts = [{operands}], result_layouts = [{results}]")?;
        }
        if !call.aliases.is_empty() {
            let aliases = call.aliases.iter().map(|&positions| alias(positions, call.results.len()));
            write!(f, ", output_operand_aliases = [{}]", list(aliases))?;
        }
        Ok(())
    })
}

fn layout(port: &Port) -> impl Display {
    from_fn(|f| match port.layout.len() {
        rank if rank == 0 || port.is_token => f.write_str("dense<> : tensor<0xindex>"),
        rank => write!(f, "dense<[{}]> : tensor<{rank}xindex>", list(port.layout.iter().rev())),
    })
}

/// Several results count as the members of a tuple.
fn alias([operand, result]: [usize; 2], result_count: usize) -> impl Display {
    let member = list((result_count > 1).then_some(result));
    from_fn(move |f| {
        write!(f, "#stablehlo.output_operand_alias<output_tuple_indices = [{member}], ")?;
        write!(f, "operand_index = {operand}, operand_tuple_indices = []>")
    })
}

fn dictionary(attributes: &Attributes) -> String {
    let entry = |(name, attribute): (&String, &Attribute)| {
        let value = match attribute {
            Attribute::Scalar(scalar) if scalar.dtype() == DType::Bool => scalar.to_string(),
            &Attribute::Scalar(scalar) => format!("{} : {}", from_fn(|f| element(f, scalar)), scalar.dtype()),
            Attribute::Array(literal) => dense(literal).to_string(),
            Attribute::String(bytes) => quoted(bytes).to_string(),
            Attribute::Dictionary(inner) => dictionary(inner),
        };
        format!("{} = {value}", symbol(name))
    };
    format!("{{{}}}", list(attributes.iter().map(entry)))
}
