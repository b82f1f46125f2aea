//! What is compiled only once a guard of a running program has failed.

use super::{Lowered, generate, load, lower};
use crate::options::Settings;
use crate::{Error, Options, Result};
use braze_cpu::guards;
use braze_cpu::kernel::Kernel;
use braze_ir::{Action, Graph, Inquiry, Note, Verdict};
use braze_passes::modes::Explicit;
use braze_passes::traps::Diagnosis;
use braze_plan::{CheckLevel, MachineCode, Plan};
use braze_runtime::fork::Section;
use braze_runtime::{CustomOps, DiagnosisReader, Executor, TrapCompiler, TrapSetup};

/// Nothing, if the program has no traps.
pub(super) fn set_up(explicit: Explicit, plan: &Plan, kernels: Vec<Kernel>, options: &Options) -> Option<TrapSetup> {
    let Explicit { graph, raises, warns, origins } = explicit;
    (raises || warns).then(|| TrapSetup {
        raises,
        warns,
        has_effects: graph.has_effects(),
        origins,
        guards: kernels.iter().map(|kernel| Some((guards::first_level(kernel)?, guards::flags(kernel)))).collect(),
        warning_sink: options.warning_sink.clone(),
        compiler: Box::new(Recompiler {
            graph,
            plan: plan.clone(),
            kernels,
            settings: options.settings,
            ops: options.custom_ops.clone(),
        }),
    })
}

struct Recompiler {
    /// Its modes are explicit.
    graph: Graph,
    plan: Plan,
    kernels: Vec<Kernel>,
    settings: Settings,
    ops: CustomOps,
}

impl TrapCompiler for Recompiler {
    fn kernels(&self, levels: &[(usize, CheckLevel)]) -> Result<MachineCode> {
        let _section = Section::enter();
        let machine = self.settings.generator.machine();
        let lower = |&(kernel, level): &(usize, _)| guards::lower(&self.kernels[kernel], Some(level), machine);
        generate(self.settings, &levels.iter().map(lower).collect::<Vec<_>>())
    }

    fn diagnosis(&self, inquiry: &Inquiry) -> Result<(Executor, Box<dyn DiagnosisReader>)> {
        let (settings, (graph, diagnosis)) = (self.settings, Diagnosis::new(&self.graph, inquiry)?);
        let Lowered { plan, kernels, .. } =
            lower(&graph, &[], settings.generator.machine(), settings.verify, &mut |_, _| {})?;
        Ok((load(plan, &kernels, settings, &self.ops, None)?, Box::new(Reader(diagnosis))))
    }

    fn follower(&self, notes: &[Note]) -> Result<Executor> {
        let (plan, kernels) = guards::follow_faults(&self.plan, &self.kernels, notes);
        let lower = |kernel| guards::lower(kernel, None, self.settings.generator.machine());
        load(plan, &kernels.iter().map(lower).collect::<Vec<_>>(), self.settings, &self.ops, None)
    }
}

struct Reader(Diagnosis);

impl DiagnosisReader for Reader {
    fn verdict(&self, results: &[&[u8]]) -> Verdict {
        self.0.verdict(results)
    }

    fn missed(
        &self,
        results: [&[&[u8]]; 2],
        notes: &[Note],
        action: Action,
        any_is_used: &dyn Fn(&[Note]) -> Result<bool>,
    ) -> Result<Vec<(Note, Error)>> {
        self.0.missed(results, notes, action, any_is_used)
    }
}
