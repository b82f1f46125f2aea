//! A convolution is a dot with the windows of its input, for each combination of runs of its [phases](super::phases).

use super::dots::add_dot;
use super::phases::{Run, Sliding, by_phases};
use super::reductions::sum_over;
use super::windows::padded_windows;
use super::winograd::winograd;
use crate::simplify::{Simplifier, split_axis};
use braze_ir::formula::Emit;
use braze_ir::{BinaryOp, Convolution, DType, Dims, DotDims, Op, Result, SliceAxis, Value, WindowAxis, extents_at};
use smallvec::smallvec;

/// Fewer groups fill too little of a vector.
const MIN_DEPTHWISE_GROUPS: usize = 4;

/// What an axis counts. The last three are about one spatial axis.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Group,
    Batch,
    InputFeature,
    OutputFeature,
    Placement(usize),
    Tap(usize),
    Phase(usize),
}

/// A tensor, with a role for each of its axes.
#[derive(Clone)]
struct Labelled {
    value: Value,
    roles: Vec<Role>,
}

/// The operands may be empty.
pub fn convolution(cx: &mut Simplifier, spec: &Convolution, operands: [Value; 2], shape: &[usize]) -> Result<Value> {
    winograd(cx, spec, operands, shape, direct)?.map_or_else(|| direct(cx, spec, operands, shape), Ok)
}

fn direct(cx: &mut Simplifier, spec: &Convolution, operands: [Value; 2], shape: &[usize]) -> Result<Value> {
    use Role::*;
    let [input, kernel] = operands;
    let dtype = spec.accumulator.unwrap_or(cx.dtype(kernel));
    if cx.is_empty(kernel) {
        return cx.integer(dtype, 0, shape);
    }
    if cx.dtype(input) == DType::F8E8M0FNU {
        // It has no zero to pad with.
        let operands = [cx.convert(input, dtype.widened())?, cx.convert(kernel, dtype.widened())?];
        let widened = direct(cx, spec, operands, shape)?;
        return cx.convert(widened, dtype);
    }
    let (extents, features) = (extents_at(&cx.shape(input), &spec.input_axes[2..]), shape[spec.output_axes[1]]);
    let (groups, grouped) = match spec.batch_groups {
        1 => (spec.feature_groups, InputFeature),
        groups => (groups, Batch),
    };
    let input = Labelled { value: input, roles: roles(&spec.input_axes, [Batch, InputFeature], Placement) };
    let kernel = Labelled { value: kernel, roles: roles(&spec.kernel_axes, [OutputFeature, InputFeature], Tap) };
    let output = roles(&spec.output_axes, [Batch, OutputFeature], Placement);
    let is_depthwise = groups >= MIN_DEPTHWISE_GROUPS
        && (input.roles.last(), cx.shape(input.value).last()) == (Some(&grouped), Some(&groups))
        && (output.last(), features) == (Some(&OutputFeature), groups)
        && dtype.is_float();
    let (mut input, mut kernel) = (input.in_groups(cx, grouped, groups)?, kernel.in_groups(cx, OutputFeature, groups)?);
    if is_depthwise {
        (input.value, kernel.value) =
            (cx.convert(input.value, dtype.widened())?, cx.convert(kernel.value, dtype.widened())?);
        // Vectors lie along the groups, and each tap is read at every placement.
        if kernel.roles.iter().skip_while(|&&role| role != Group).any(|role| matches!(role, Tap(_))) {
            let order: Vec<Role> = kernel.roles.iter().copied().filter(|&role| role != Group).chain([Group]).collect();
            kernel = kernel.arranged(cx, &order)?;
            kernel.value = cx.builder.add(Op::Materialize, &[kernel.value])?;
        }
    }
    let parts = |&role: &Role| match role {
        OutputFeature => [Some(Group), Some(role)],
        Placement(spatial) => [Some(role), Some(Phase(spatial))],
        Group | Batch | InputFeature | Tap(_) | Phase(_) => [Some(role), None],
    };
    let output: Vec<Role> = output.iter().flat_map(parts).flatten().collect();

    let axes = spec.window.iter().zip(extents).zip(&spec.output_axes[2..]);
    let windows: Vec<Sliding> = axes.map(|((&window, extent), &axis)| Sliding { window, extent, axis }).collect();
    let zero = cx.integer(dtype, 0, &[])?;
    let results = by_phases(cx, &windows, shape, features / groups, &[zero], &mut |cx, runs| {
        let factors = [input.patches(cx, runs)?, kernel.taps(cx, runs, &output)?];
        let summed: Vec<Role> = (0..runs.len()).map(Tap).chain([InputFeature]).collect();
        let sums = match is_depthwise {
            true => depthwise(cx, &factors, &summed, &output)?,
            false => dot(cx, &factors, &summed, spec.accumulator)?,
        };
        let arranged = sums.arranged(cx, &output)?;
        Ok(smallvec![cx.convert(arranged.value, dtype)?])
    })?;
    Ok(results[0])
}

/// By axis. `axes` are those of the two `leading` roles, and then the spatial ones.
fn roles(axes: &[usize], leading: [Role; 2], spatial: fn(usize) -> Role) -> Vec<Role> {
    let mut roles = vec![Role::Group; axes.len()];
    axes.iter().zip(leading.into_iter().chain((0..).map(spatial))).for_each(|(&axis, role)| roles[axis] = role);
    roles
}

fn dot(cx: &mut Simplifier, factors: &[Labelled; 2], summed: &[Role], accumulator: Option<DType>) -> Result<Labelled> {
    let axes = |roles: &[Role]| factors.each_ref().map(|factor| factor.axes(roles));
    let dims = DotDims { batch: axes(&[Role::Group]), contracting: axes(summed), accumulator, word: None };
    let free = factors.iter().flat_map(|factor| &factor.roles).filter(|role| !summed.contains(role));
    let batch = dims.batch[0].iter().map(|_| Role::Group);
    let roles = batch.chain(free.copied().filter(|&role| role != Role::Group)).collect();
    Ok(Labelled { value: add_dot(cx, &dims, factors.each_ref().map(|factor| factor.value))?, roles })
}

/// One channel of the input and one of the output to a group, with the channels last in both. A dot would have
/// the groups first, and its vectors want them last, so this is a plain sum over a window.
fn depthwise(cx: &mut Simplifier, factors: &[Labelled; 2], summed: &[Role], output: &[Role]) -> Result<Labelled> {
    let extent = |role| factors.iter().find_map(|factor| Some(cx.shape(factor.value)[factor.axis(role)?]));
    let outer: Vec<Role> =
        output.iter().copied().filter(|&role| role != Role::Group && extent(role).is_some()).collect();
    let roles = [&outer, summed, &[Role::Group]].concat();
    let shape: Dims = roles.iter().copied().filter_map(extent).collect();
    let [left, right] =
        factors.each_ref().map(|factor| cx.broadcast(factor.value, &shape, &positions(&roles, &factor.roles)));
    let terms = cx.elementwise(BinaryOp::Multiply, &[left?, right?])?;
    let value = sum_over(cx, terms, &positions(&roles, summed))?;
    Ok(Labelled { value, roles: [&outer[..], &[Role::Group]].concat() })
}

/// Where each of the `sought` roles is, if it is there.
fn positions(roles: &[Role], sought: &[Role]) -> Dims {
    sought.iter().filter_map(|sought| roles.iter().position(|role| role == sought)).collect()
}

impl Labelled {
    fn axes(&self, roles: &[Role]) -> Dims {
        positions(&self.roles, roles)
    }

    fn axis(&self, role: Role) -> Option<usize> {
        self.axes(&[role]).first().copied()
    }

    /// `order` holds every role of the tensor, and may hold others.
    fn arranged(&self, cx: &mut Simplifier, order: &[Role]) -> Result<Self> {
        let axes = self.axes(order);
        Ok(Self { value: cx.transpose(self.value, &axes)?, roles: axes.iter().map(|&axis| self.roles[axis]).collect() })
    }

    /// Splits a group axis off that of `role`, if there is more than one group.
    fn in_groups(mut self, cx: &mut Simplifier, role: Role, groups: usize) -> Result<Self> {
        if let Some(axis) = self.axis(role).filter(|_| groups > 1) {
            self.value = cx.reshape(self.value, &split_axis(&cx.shape(self.value), axis, groups))?;
            self.roles.insert(axis, Role::Group);
        }
        Ok(self)
    }

    /// The windows that `along` gives for some roles, each with the role of the axis that it adds.
    fn windows(&self, cx: &mut Simplifier, along: impl Fn(Role) -> Option<(WindowAxis, Role)>) -> Result<Self> {
        let window = |&role: &Role| along(role).map_or(WindowAxis::UNIT, |(window, _)| window);
        let zero = cx.integer(cx.dtype(self.value), 0, &[])?;
        let windows = padded_windows(cx, self.value, zero, &self.roles.iter().map(window).collect::<Vec<_>>())?;
        let added = || self.roles.iter().copied().filter_map(&along);
        let outer = &cx.shape(windows)[..self.roles.len()];
        let shape: Dims = outer.iter().copied().chain(added().map(|(window, _)| window.size)).collect();
        let roles = self.roles.iter().copied().chain(added().map(|(_, role)| role)).collect();
        Ok(Self { value: cx.reshape(windows, &shape)?, roles })
    }

    /// Of the input.
    fn patches(&self, cx: &mut Simplifier, runs: &[Run]) -> Result<Self> {
        self.windows(cx, |role| {
            let Role::Placement(spatial) = role else { return None };
            Some((runs[spatial].window, Role::Tap(spatial)))
        })
    }

    /// Of the kernel: the taps of the runs. Those that have several phases add a free axis, in the order of `output`.
    fn taps(&self, cx: &mut Simplifier, runs: &[Run], output: &[Role]) -> Result<Self> {
        let cut = |(spatial, run): (usize, &Run)| {
            let (count, stride) = match run.phases {
                1 => (run.window.size, run.tap_period),
                phases => ((run.window.size - 1) * run.tap_period + phases, 1),
            };
            Some((self.axis(Role::Tap(spatial))?, SliceAxis { start: run.first_tap, count, stride }))
        };
        let own = Self { value: cx.slice(self.value, runs.iter().enumerate().filter_map(cut))?, ..self.clone() };
        if runs.iter().all(|run| run.phases == 1) {
            return Ok(own);
        }
        let mut phased = own.windows(cx, |role| {
            let Role::Tap(spatial) = role else { return None };
            let Run { phases, tap_period, .. } = runs[spatial];
            (phases > 1)
                .then_some((WindowAxis { size: phases, stride: tap_period, ..WindowAxis::UNIT }, Role::Phase(spatial)))
        })?;
        phased.value = cx.reverse(phased.value, &(own.roles.len()..phased.roles.len()).collect::<Dims>())?;
        let summed = own.roles.iter().filter(|role| !output.contains(role));
        phased.arranged(cx, &summed.chain(output).copied().collect::<Vec<_>>())
    }
}
