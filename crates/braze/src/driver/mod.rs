//! The phases of a compilation, in order. Each reads only what the earlier ones gave.

mod traps;

use crate::dump::listing;
use crate::options::Settings;
use crate::prepared::Preparations;
use crate::{Generator, Options, Result};
use braze_cpu::kernel::Kernel;
use braze_cpu::{Machine, guards};
use braze_fusion::Donation;
use braze_ir::Graph;
use braze_loops::ir::Function;
use braze_passes::prepare::{self, Preparation, Weights};
use braze_passes::{Observer, modes};
use braze_plan::{CheckLevel, MachineCode, Plan};
use braze_runtime::fork::Section;
use braze_runtime::{CustomOps, Executor, Preparer, TrapSetup, prepared};
use std::borrow::Cow;
use std::fmt;

/// A plan, and each of its kernels in two forms.
pub struct Lowered {
    /// It does not depend on the number of threads that will run it.
    pub plan: Plan,
    /// As stages with their schedules, and with no guards.
    pub scheduled: Vec<Kernel>,
    /// As loop IR, with the guards of their first check level.
    pub kernels: Vec<Function>,
    /// The plan takes their results after the program's own arguments.
    pub preparations: Vec<Preparation>,
}

/// What is said of a program's parameters.
#[derive(Clone, Debug, Default)]
pub struct Roles {
    pub donations: Vec<Donation>,
    /// The positions of those whose arguments are meant to be the same on every call.
    pub constants: Vec<usize>,
}

pub(crate) struct Compiled {
    pub executor: Executor,
    /// The loop IR of the executor's kernels.
    pub kernels: Vec<Function>,
    pub preparations: Preparations,
}

/// From a graph as it was read to what runs it.
pub(crate) fn compile(graph: &Graph, roles: &Roles, options: &Options, observe: Observer<'_>) -> Result<Compiled> {
    let Options { settings, custom_ops, .. } = options;
    let explicit = modes::make_explicit(graph, settings.mode)?;
    let graph = explicit.as_ref().map(|explicit| &explicit.graph).inspect(|it| observe("modes", it)).unwrap_or(graph);
    let limit = || settings.prepared_limit.unwrap_or_else(prepared::default_max_bytes);
    let Lowered { plan, scheduled, kernels, preparations } =
        lower_and_split(graph, roles, &limit, settings.generator.machine(), settings.verify, observe)?;
    let origins = explicit.as_ref().map_or(0, |explicit| explicit.origins.len());
    let traps = explicit.and_then(|explicit| traps::set_up(explicit, &plan, scheduled, options));
    let executor = load(plan, &kernels, *settings, custom_ops, traps)?;

    let _section = Section::enter();
    let assembly = fmt::from_fn(|f| match braze_codegen::listing(settings.generator, &kernels) {
        Ok(listing) => f.write_str(&listing),
        Err(error) => writeln!(f, "no listing: {error}"),
    });
    observe("assembly", &assembly);

    if preparations.is_empty() {
        return Ok(Compiled { executor, kernels, preparations: Preparations::default() });
    }
    let compile = |graph: &Graph| compile_preparation(graph, *settings, origins);
    let preparations = Preparations::new(preparations, settings.generator, limit(), compile)?;
    observe("preparations", &preparations);
    Ok(Compiled { executor, kernels, preparations })
}

/// From a graph whose modes are explicit to loop IR, with nothing prepared ahead.
pub fn lower(
    graph: &Graph,
    donations: &[Donation],
    machine: &'static Machine,
    verify: bool,
    observe: Observer<'_>,
) -> Result<Lowered> {
    let roles = Roles { donations: donations.to_vec(), ..Roles::default() };
    lower_and_split(graph, &roles, &|| 0, machine, verify, observe)
}

/// The same, less the work on weights alone. `limit` gives the most bytes that may be kept of that.
pub fn lower_and_split(
    graph: &Graph,
    roles: &Roles,
    limit: &dyn Fn() -> usize,
    machine: &'static Machine,
    verify: bool,
    observe: Observer<'_>,
) -> Result<Lowered> {
    let _section = Section::enter();
    let core = braze_passes::run(&braze_passes::TO_CORE, Cow::Borrowed(graph), observe)?;
    if verify {
        braze_passes::verify_core(&core)?;
    }

    let donors = braze_fusion::choose_donors(graph, &roles.donations)?;
    let constants = roles.constants.iter().copied().filter(|&parameter| !donors.contains(&Some(parameter)));
    let weights = Weights::of(&core, &Vec::from_iter(constants), limit);
    let core = braze_cpu::lay_out(core, &weights, machine, observe)?;
    let Some(split) = prepare::split(&core, &weights)? else {
        return lower_core(&core, donors, guards::first_level, machine, verify, observe);
    };
    observe("split", &split);
    let main = lower_core(&split.main, donors, guards::first_level, machine, verify, observe)?;
    Ok(Lowered { preparations: split.preparations, ..main })
}

/// From a graph that has been laid out. `donors` has an entry for each result but the token of its effects.
fn lower_core(
    core: &Graph,
    donors: Vec<Option<usize>>,
    check_level: fn(&Kernel) -> Option<CheckLevel>,
    machine: &'static Machine,
    verify: bool,
    observe: Observer<'_>,
) -> Result<Lowered> {
    if verify {
        braze_passes::verify_core(core)?;
    }

    let stages = braze_fusion::fuse(core, &donors, &braze_cpu::FusionCosts(machine))?;
    observe("stages", &stages);
    if verify {
        braze_fusion::verify(&stages)?;
    }

    let assembly = braze_cpu::assemble(braze_cpu::schedule(stages, machine)?, machine.caches)?;
    observe("plan", &assembly);
    if verify {
        assembly.kernels.iter().try_for_each(braze_cpu::verify)?;
    }

    let lower = |kernel| guards::lower(kernel, check_level(kernel), machine);
    let kernels: Vec<_> = assembly.kernels.iter().map(lower).collect();
    if verify {
        kernels.iter().try_for_each(braze_loops::ir::verify)?;
    }
    observe("loops", &listing(&kernels));

    let (parameters, results) = (core.types(core.parameters()), core.types(&core.results()[..donors.len()]));
    let scratch_bytes = kernels.iter().map(|kernel| kernel.scratch_bytes).collect();
    let plan = Plan { parameters, results, donors, scratch_bytes, ..assembly.plan };
    Ok(Lowered { plan, scheduled: assembly.kernels, kernels, preparations: Vec::new() })
}

/// `origins` counts those of the program that it was split off.
#[expect(unsafe_code, reason = "this is where the compiler vouches for its output")]
fn compile_preparation(graph: &Graph, settings: Settings, origins: usize) -> Result<(Preparer, Vec<Function>)> {
    let Settings { generator, threads, verify, .. } = settings;
    let noting = |kernel: &Kernel| guards::first_level(kernel).and(Some(CheckLevel::Notes));
    let Lowered { plan, kernels, .. } =
        lower_core(graph, vec![None; graph.results().len()], noting, generator.machine(), verify, &mut |_, _| {})?;
    let code = generate(generator, &kernels)?;
    // SAFETY: the compiler's plans and kernels keep their contract. These guards only leave notes.
    Ok((unsafe { Preparer::new(plan, code, threads, origins) }?, kernels))
}

/// Generates the code of a plan's own kernels, and hands both to the runtime.
#[expect(unsafe_code, reason = "this is where the compiler vouches for its output")]
fn load(
    plan: Plan,
    kernels: &[Function],
    settings: Settings,
    ops: &CustomOps,
    traps: Option<TrapSetup>,
) -> Result<Executor> {
    let code = generate(settings.generator, kernels)?;
    // SAFETY: the compiler's plans and kernels keep their contract, at every check level.
    unsafe { Executor::new(plan, code, settings.threads, ops, traps) }
}

fn generate(generator: Generator, kernels: &[Function]) -> Result<MachineCode> {
    // The generators' dependencies fill tables on first use, under locks of their own.
    let _section = Section::enter();
    braze_codegen::generate(generator, kernels)
}
