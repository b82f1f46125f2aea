//! A listing of a graph, for people to read.
//!
//! ```text
//! %0 = parameter : tensor<2x3xf32>
//! %1 = constant 0.0 : tensor<f32>
//! %2 = reduce %0, %1 axes=[1] @0 : tensor<2xf32>  // model.py:7
//!   @0 {
//!     %0 = parameter : tensor<f32>
//!     %1 = parameter : tensor<f32>
//!     %2 = add %0, %1 : tensor<f32>
//!     return %2
//!   }
//! return %2
//! ```
//!
//! Each region numbers its values from 0, and is listed only under the first node that holds it. A slice reads
//! `start+count*stride`, and padding `low_high_interior`.

use crate::{Elementwise, Graph, Literal, Node, Op, Padding, Region, SliceAxis, SortOrder, Value, WindowAxis};
use rustc_hash::FxHashMap;
use std::fmt::{self, Display, Formatter, from_fn};

/// Longer constants are cut off.
const SHOWN_ELEMENTS: usize = 16;

impl Display for Graph {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        Printer::default().graph(f, self, 0)
    }
}

#[derive(Default)]
struct Printer<'a> {
    labels: FxHashMap<&'a Region, usize>,
}

impl<'a> Printer<'a> {
    fn graph(&mut self, f: &mut Formatter<'_>, graph: &'a Graph, indent: usize) -> fmt::Result {
        graph.nodes().iter().try_for_each(|node| self.node(f, graph, node, indent))?;
        writeln!(f, "{:indent$}return{}", "", operands(graph.results()))
    }

    fn node(&mut self, f: &mut Formatter<'_>, graph: &Graph, node: &'a Node, indent: usize) -> fmt::Result {
        write!(f, "{:indent$}{} = {}", "", list(node.results().map(name)), node.op.name())?;
        write!(f, "{}", operands(&node.operands))?;
        attributes(f, &node.op)?;
        let mut unseen = Vec::new();
        for region in node.op.regions() {
            let next = self.labels.len();
            let label = *self.labels.entry(region).or_insert(next);
            write!(f, " @{label}")?;
            if label == next {
                unseen.push((label, region));
            }
        }
        write!(f, " : {}", list(node.results().map(|result| graph.ty(result))))?;
        if let Some(frame) = node.location.frames().next() {
            write!(f, "  // {}:{}", frame.file, frame.line)?;
        }
        writeln!(f)?;
        for (label, region) in unseen {
            writeln!(f, "{:indent$}  @{label} {{", "")?;
            self.graph(f, region, indent + 4)?;
            writeln!(f, "{:indent$}  }}", "")?;
        }
        Ok(())
    }
}

fn attributes(f: &mut Formatter<'_>, op: &Op) -> fmt::Result {
    match op {
        Op::Constant(literal) => constant(f, literal),
        Op::Elementwise(Elementwise::Compare { direction, total_order }) => {
            write!(f, " {direction:?}{}", flag(" total_order", *total_order))
        }
        Op::Elementwise(Elementwise::ReducePrecision { exponent_bits, mantissa_bits }) => {
            write!(f, " e{exponent_bits}m{mantissa_bits}")
        }
        Op::Elementwise(Elementwise::Threefry { second_word }) => write!(f, " word={}", u8::from(*second_word)),
        Op::Iota { axis, .. } | Op::Concatenate(axis) | Op::Sort { axis, order: SortOrder::Comparator(_) } => {
            write!(f, " axis={axis}")
        }
        Op::Sort { axis, order: SortOrder::Keys(keys) } => write!(f, " axis={axis} keys={keys}"),
        Op::Broadcast { axes, .. } | Op::Transpose(axes) | Op::Reverse(axes) => write!(f, " axes={axes:?}"),
        Op::Slice(axes) => write!(f, " [{}]", list(axes.iter().map(slice_axis))),
        Op::Pad(axes) => write!(f, " [{}]", list(axes.iter().map(padding))),
        Op::Windows(axes) | Op::ReduceWindow { window: axes, .. } | Op::SelectAndScatter { window: axes, .. } => {
            window(f, axes)
        }
        Op::Gather(dims) => {
            write!(f, " offset={:?} collapsed={:?}", dims.offset_dims, dims.collapsed_slice_dims)?;
            write!(f, " batch={:?}x{:?}", dims.operand_batching_dims, dims.start_indices_batching_dims)?;
            write!(f, " indexed={:?} vector={}", dims.start_index_map, dims.index_vector_dim)?;
            write!(f, " slice={:?}", dims.slice_sizes)
        }
        Op::Scatter { dims, is_unique, .. } => {
            write!(f, " window={:?} inserted={:?}", dims.update_window_dims, dims.inserted_window_dims)?;
            write!(f, " batch={:?}x{:?}", dims.input_batching_dims, dims.scatter_indices_batching_dims)?;
            write!(f, " indexed={:?} vector={}", dims.scatter_dims_to_operand_dims, dims.index_vector_dim)?;
            f.write_str(flag(" unique", *is_unique))
        }
        Op::Reduce { axes, any_order, .. } => write!(f, " axes={axes:?}{}", flag(" any_order", *any_order)),
        Op::Cumulative { axis, reverse, .. } => write!(f, " axis={axis}{}", flag(" reverse", *reverse)),
        Op::Scheduled(scheduled) => write!(f, " {{ {}}}", scheduled.pipeline),
        Op::Linalg(op) => write!(f, " {op:?}"),
        Op::Fft(fft) => write!(f, " {:?} {:?}", fft.kind, fft.lengths),
        Op::Blockwise(code) => write!(f, " batch_rank={} steps={}", code.batch_rank, code.steps),
        Op::RandomBits { algorithm, .. } => write!(f, " {algorithm:?}"),
        Op::HostCall(call) => write!(f, " {}{}", call.function, flag(" has_effects", call.has_effects)),
        Op::CustomCall(call) => write!(f, " {:?}{}", call.target, flag(" has_effects", call.has_effects)),
        Op::Dot(dims) => {
            write!(f, " batch={:?}x{:?}", dims.batch[0], dims.batch[1])?;
            write!(f, " contracting={:?}x{:?}", dims.contracting[0], dims.contracting[1])
        }
        Op::Convolution(dims) => {
            write!(f, " {:?}x{:?}->{:?}", dims.input_axes, dims.kernel_axes, dims.output_axes)?;
            window(f, &dims.window)?;
            write!(f, " feature_groups={} batch_groups={}", dims.feature_groups, dims.batch_groups)
        }
        // The result types and the regions say the rest.
        Op::Parameter(_)
        | Op::Elementwise(_)
        | Op::Repack(_)
        | Op::Reshape(_)
        | Op::Materialize
        | Op::DynamicSlice(_)
        | Op::DynamicUpdateSlice
        | Op::TopK(_)
        | Op::While { .. }
        | Op::Case(_)
        | Op::Call(_) => Ok(()),
    }
}

fn constant(f: &mut Formatter<'_>, literal: &Literal) -> fmt::Result {
    if literal.ty().rank() == 0 {
        return write!(f, " {}", literal.get(0));
    }
    let elements = literal.ty().elements();
    let shown = list((0..elements.min(SHOWN_ELEMENTS)).map(|position| literal.get(position)));
    write!(f, " [{shown}{}]", flag(", ...", elements > SHOWN_ELEMENTS))
}

/// Leaves out what has its default value.
fn window(f: &mut Formatter<'_>, axes: &[WindowAxis]) -> fmt::Result {
    write!(f, " size=[{}]", list(axes.iter().map(|axis| axis.size)))?;
    if axes.iter().any(|axis| axis.stride != 1) {
        write!(f, " stride=[{}]", list(axes.iter().map(|axis| axis.stride)))?;
    }
    if axes.iter().any(|axis| axis.dilation != 1) {
        write!(f, " dilation=[{}]", list(axes.iter().map(|axis| axis.dilation)))?;
    }
    if axes.iter().any(|axis| axis.padding != Padding::default()) {
        write!(f, " padding=[{}]", list(axes.iter().map(|axis| padding(&axis.padding))))?;
    }
    Ok(())
}

fn slice_axis(&SliceAxis { start, count, stride }: &SliceAxis) -> impl Display {
    from_fn(move |f| write!(f, "{start}+{count}*{stride}"))
}

fn padding(&Padding { low, high, interior }: &Padding) -> impl Display {
    from_fn(move |f| write!(f, "{low}_{high}_{interior}"))
}

fn name(value: Value) -> impl Display {
    from_fn(move |f| write!(f, "%{}", value.index()))
}

fn operands(values: &[Value]) -> impl Display {
    from_fn(move |f| write!(f, "{}{}", flag(" ", !values.is_empty()), list(values.iter().copied().map(name))))
}

fn flag(text: &str, is_set: bool) -> &str {
    if is_set { text } else { "" }
}

fn list(items: impl Iterator<Item: Display> + Clone) -> impl Display {
    from_fn(move |f| {
        items.clone().enumerate().try_for_each(|(position, item)| write!(f, "{}{item}", flag(", ", position > 0)))
    })
}
