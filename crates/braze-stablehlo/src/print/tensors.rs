//! The ops that have no region.

use super::literals::dense;
use super::{Site, list};
use braze_ir::{
    Convolution, Dialect, DotDims, Elementwise, Exchange, FftKind, GatherDims, HostCall, LibraryOp, Linalg, Op,
    Padding, RandomAlgorithm, SliceAxis, Transposition, WindowAxis,
};
use std::fmt::{self, Display, Write, from_fn};

/// Fails only if the op has no form in StableHLO.
pub(super) fn write(text: &mut String, site: Site) -> fmt::Result {
    let (name, operands, result) = (site.node.op.name(), site.operands(), site.result_types());
    let mut plain = |name: &str, rest: fmt::Arguments| {
        write!(text, "stablehlo.{name} {operands}{rest}{} : {}", site.modes(), site.signature())
    };
    match &site.node.op {
        Op::Broadcast { axes, .. } | Op::Transpose(axes) => plain(name, format_args!(", dims = {axes:?}")),
        Op::Concatenate(axis) => plain(name, format_args!(", dim = {axis}")),
        Op::Dot(dims) => plain(name, format_args!(", {}", dot_dimensions(dims))),
        Op::DynamicSlice(sizes) => plain(name, format_args!(", sizes = {sizes:?}")),
        Op::DynamicUpdateSlice | Op::Reshape(_) => plain(name, format_args!("")),
        Op::Library(LibraryOp::Fft(fft)) if fft.inner_rank == 0 => {
            plain(name, format_args!(", type = {}, length = {:?}", fft_type(fft.kind), fft.lengths))
        }
        Op::Pad(axes) => plain(name, format_args!(", {}", paddings(axes))),
        Op::RandomBits { algorithm: RandomAlgorithm::Philox, .. } => plain(name, format_args!(", algorithm = PHILOX")),
        Op::RandomBits { algorithm: RandomAlgorithm::Threefry, .. } => {
            plain(name, format_args!(", algorithm = THREE_FRY"))
        }
        Op::Repack(_) => plain("bitcast_convert", format_args!("")),
        Op::Slice(axes) => plain(name, format_args!(" [{}]", list(axes.iter().map(range)))),

        Op::Constant(literal) => write!(text, "stablehlo.constant {}", dense(literal)),
        Op::Iota { axis, .. } => write!(text, "stablehlo.iota dim = {axis} : {result}"),
        Op::Materialize => write!(text, "stablehlo.{name} {operands} : {result}"),
        Op::Reverse(axes) => write!(text, "stablehlo.reverse {operands}, dims = {axes:?} : {result}"),
        Op::Library(LibraryOp::TopK(k)) => {
            write!(text, "chlo.top_k({operands}, k = {k}) : {} -> ({result})", site.operand_types())
        }
        Op::Convolution(dims) => convolution(text, site, dims),
        Op::Elementwise(op) => elementwise(text, site, *op),
        Op::Gather(dims) => gather(text, site, dims),
        Op::Exchange(op) => exchange(text, site, op),
        Op::HostCall(call) if call.function == HostCall::POSITION => write!(text, "stablehlo.partition_id : {result}"),
        Op::HostCall(call) => {
            let (function, has_effects) = (call.function, call.has_effects);
            let attributes = format!("has_side_effect = {has_effects}, mhlo.backend_config = {{id = {function}}}");
            write!(text, "stablehlo.custom_call @braze.{name}({operands}) {{{attributes}}} : {}", site.signature())
        }
        Op::Library(LibraryOp::Linalg(op)) => linalg(text, site, *op),
        _ => Err(fmt::Error),
    }
}

fn custom_call(text: &mut String, site: Site, setting: Option<(&str, bool)>) -> fmt::Result {
    write!(text, "stablehlo.custom_call @braze.{}({})", site.node.op.name(), site.operands())?;
    match setting {
        Some((name, value)) => write!(text, " {{mhlo.backend_config = {{{name} = {value}}}{}}}", site.further_modes())?,
        None => write!(text, "{}", site.modes())?,
    }
    write!(text, " : {}", site.signature())
}

/// Groups are padded to one size, as StableHLO's are.
fn exchange(text: &mut String, site: Site, Exchange { routes, piece, .. }: &Exchange) -> fmt::Result {
    let (groups, pattern) = (routes.groups(), routes.pattern().name());
    let width = groups.iter().map(Vec::len).max().unwrap_or(0);
    let row = |group: &Vec<usize>| Vec::from_iter((0..width).map(|at| group.get(at).map_or(-1, |&id| id as i64)));
    write!(text, "stablehlo.custom_call @braze.exchange({}) {{has_side_effect = true, ", site.operands())?;
    write!(
        text,
        "braze.groups = dense<{:?}> : tensor<{}x{width}xi64>, ",
        Vec::from_iter(groups.iter().map(row)),
        groups.len()
    )?;
    write!(text, "braze.pattern = {pattern:?}, braze.piece = {piece}}} : {}", site.signature())
}

fn elementwise(text: &mut String, site: Site, op: Elementwise) -> fmt::Result {
    let (name, operands, inputs) = (op.name(), site.operands(), site.operand_types());
    let (first, result) = (site.graph.ty(site.node.operands[0]), site.graph.ty(site.node.result(0)));
    let modes = site.modes();
    let dialect = op.facts().map(|facts| facts.dialect);
    match op {
        _ if dialect == Some(Dialect::Braze) => custom_call(text, site, None),
        _ if dialect == Some(Dialect::Chlo) => write!(text, "chlo.{name} {operands}{modes} : {inputs} -> {result}"),
        Elementwise::Threefry { .. } => {
            write!(text, "stablehlo.custom_call @braze.{name}({operands}) : ({inputs}) -> ({result}, {result})")
        }
        Elementwise::Compare { direction, total_order } => {
            let direction = format!("{direction:?}").to_uppercase();
            let order = if total_order && first.dtype.is_float() { ", TOTALORDER" } else { "" };
            write!(text, "stablehlo.compare {direction}, {operands}{order}{modes} : {}", site.signature())
        }
        Elementwise::ReducePrecision { exponent_bits, mantissa_bits } => {
            write!(text, "stablehlo.{name} {operands}, format = e{exponent_bits}m{mantissa_bits}{modes} : {result}")
        }
        Elementwise::Select => write!(text, "stablehlo.select {operands}{modes} : {first}, {result}"),
        Elementwise::MultiplyAdd(_) => unreachable!("no program has the ops of a back end"),
        Elementwise::Fma => write!(text, "\"stablehlo.fma\"({operands}){modes} : {}", site.signature()),
        Elementwise::Unary(_) | Elementwise::Binary(_) if first == result => {
            write!(text, "stablehlo.{name} {operands}{modes} : {result}")
        }
        Elementwise::Unary(_) | Elementwise::Binary(_) | Elementwise::Convert(_) | Elementwise::Bitcast(_) => {
            write!(text, "stablehlo.{name} {operands}{modes} : {}", site.signature())
        }
    }
}

fn linalg(text: &mut String, site: Site, op: Linalg) -> fmt::Result {
    let (operands, modes) = (site.operands(), site.modes());
    match op {
        Linalg::Cholesky { lower } => {
            write!(text, "stablehlo.cholesky {operands}, lower = {lower}{modes} : {}", site.result_types())
        }
        Linalg::TriangularSolve { left_side, lower, unit_diagonal, transposition } => {
            let case = match transposition {
                Transposition::None => "NO_TRANSPOSE",
                Transposition::Transpose => "TRANSPOSE",
                Transposition::Adjoint => "ADJOINT",
            };
            write!(text, "\"stablehlo.triangular_solve\"({operands}) <{{left_side = {left_side}, lower = {lower}, ")?;
            write!(text, "transpose_a = #stablehlo<transpose {case}>, unit_diagonal = {unit_diagonal}}}>")?;
            write!(text, "{modes} : {}", site.signature())
        }
        Linalg::Potrf { lower } | Linalg::Eigh { lower } | Linalg::Tridiagonal { lower } => {
            custom_call(text, site, Some(("lower", lower)))
        }
        Linalg::Svd { full } => custom_call(text, site, Some(("full", full))),
        Linalg::Lu | Linalg::Qr | Linalg::PivotedQr | Linalg::HouseholderProduct | Linalg::Eig | Linalg::Schur => {
            custom_call(text, site, None)
        }
        Linalg::Hessenberg | Linalg::TridiagonalSolve | Linalg::Gtsv => custom_call(text, site, None),
    }
}

fn fft_type(kind: FftKind) -> &'static str {
    match kind {
        FftKind::Forward => "FFT",
        FftKind::Inverse => "IFFT",
        FftKind::RealForward => "RFFT",
        FftKind::RealInverse => "IRFFT",
    }
}

fn range(&SliceAxis { start, count, stride }: &SliceAxis) -> impl Display {
    from_fn(move |f| {
        write!(f, "{start}:{}", count.checked_sub(1).map_or(start, |steps| start + steps * stride + 1))?;
        if stride == 1 { Ok(()) } else { write!(f, ":{stride}") }
    })
}

fn paddings(axes: &[Padding]) -> impl Display {
    let (low, high) = (list(axes.iter().map(|axis| axis.low)), list(axes.iter().map(|axis| axis.high)));
    let interior = list(axes.iter().map(|axis| axis.interior));
    from_fn(move |f| write!(f, "low = [{low}], high = [{high}], interior = [{interior}]"))
}

fn dot_dimensions(DotDims { batch, contracting, .. }: &DotDims) -> impl Display {
    from_fn(move |f| {
        if !batch[0].is_empty() {
            write!(f, "batching_dims = {:?} x {:?}, ", batch[0], batch[1])?;
        }
        write!(f, "contracting_dims = {:?} x {:?}", contracting[0], contracting[1])
    })
}

/// An attribute such as `array<i64: 1, 2>`.
pub(super) fn array(values: impl ExactSizeIterator<Item = usize> + Clone) -> impl Display {
    from_fn(move |f| write!(f, "array<i64{}{}>", if values.len() == 0 { "" } else { ": " }, list(values.clone())))
}

/// The `[low, high]` of each axis.
pub(super) fn edges(window: &[WindowAxis]) -> impl Display {
    list(window.iter().map(|axis| from_fn(|f| write!(f, "[{}, {}]", axis.padding.low, axis.padding.high))))
}

/// The fields of gather's or scatter's dimension numbers. Empty lists are left out.
pub(super) fn index_fields(lists: [(&str, &[usize]); 5], index_vector_dim: usize) -> impl Display {
    from_fn(move |f| {
        let mut given = lists.iter().filter(|(_, axes)| !axes.is_empty());
        given.try_for_each(|(name, axes)| write!(f, "{name} = {axes:?}, "))?;
        write!(f, "index_vector_dim = {index_vector_dim}")
    })
}

fn gather(text: &mut String, site: Site, dims: &GatherDims) -> fmt::Result {
    let lists = [
        ("offset_dims", &dims.offset_dims[..]),
        ("collapsed_slice_dims", &dims.collapsed_slice_dims),
        ("operand_batching_dims", &dims.operand_batching_dims),
        ("start_indices_batching_dims", &dims.start_indices_batching_dims),
        ("start_index_map", &dims.start_index_map),
    ];
    write!(text, "\"stablehlo.gather\"({})", site.operands())?;
    write!(text, " <{{dimension_numbers = #stablehlo.gather<{}>", index_fields(lists, dims.index_vector_dim))?;
    write!(text, ", slice_sizes = {}}}> : {}", array(dims.slice_sizes.iter().copied()), site.signature())
}

/// What each axis is for, such as `[b, 0, 1, f]`.
fn axis_roles(axes: &[usize], letters: [&str; 2]) -> String {
    let mut roles = vec![String::new(); axes.len()];
    for (role, &axis) in axes.iter().enumerate() {
        roles[axis] = letters.get(role).map_or_else(|| (role - 2).to_string(), |&letter| letter.into());
    }
    format!("[{}]", roles.join(", "))
}

fn convolution(text: &mut String, site: Site, dims: &Convolution) -> fmt::Result {
    let (input, output) = (axis_roles(&dims.input_axes, ["b", "f"]), axis_roles(&dims.output_axes, ["b", "f"]));
    let kernel = axis_roles(&dims.kernel_axes, ["o", "i"]);
    write!(text, "stablehlo.convolution({}) dim_numbers = {input}x{kernel}->{output}, window = {{", site.operands())?;
    if let window @ [_, ..] = &dims.window[..] {
        write!(text, "stride = [{}], pad = [{}]", list(window.iter().map(|axis| axis.stride)), edges(window))?;
        write!(text, ", lhs_dilate = [{}]", list(window.iter().map(|axis| axis.padding.interior + 1)))?;
        write!(text, ", rhs_dilate = [{}]", list(window.iter().map(|axis| axis.dilation)))?;
    }
    write!(text, "}} {{batch_group_count = {} : i64", dims.batch_groups)?;
    write!(text, ", feature_group_count = {} : i64", dims.feature_groups)?;
    if dims.is_direct {
        write!(text, ", precision_config = [{0}, {0}]", "#stablehlo<precision HIGHEST>")?;
    }
    write!(text, "{}}} : {}", site.further_modes(), site.signature())
}
