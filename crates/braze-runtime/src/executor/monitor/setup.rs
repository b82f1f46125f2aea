//! What the compiler hands over with a program that has traps. The runtime compiles nothing itself.

use super::WarningSink;
use crate::Executor;
use braze_plan::{CheckLevel, Error, Inquiry, Location, MachineCode, Note, Result, TrapAction, Traps, Verdict};
use std::sync::Arc;

pub struct TrapSetup {
    /// Whether some op raises on a fault.
    pub raises: bool,
    /// Whether some op warns of one.
    pub warns: bool,
    pub has_effects: bool,
    /// By origin.
    pub origins: Vec<Location>,
    /// By kernel, if it can fault: the check level of its code, and the traps that this leaves to the processor's flags.
    pub guards: Vec<Option<(CheckLevel, Traps)>>,
    pub warning_sink: Arc<dyn WarningSink>,
    pub compiler: Box<dyn TrapCompiler>,
}

pub trait TrapCompiler: Send + Sync {
    /// Some of the plan's kernels, each at that check level.
    fn kernels(&self, levels: &[(usize, CheckLevel)]) -> Result<MachineCode>;

    /// The program that finds the first faults. It has the plan's parameters but for the prepared ones, no donors and no guards.
    fn diagnosis(&self, inquiry: &Inquiry) -> Result<(Executor, Box<dyn DiagnosisReader>)>;

    /// The plan itself, with no notes, and with guards that fail only if a fault behind one of these is used.
    fn follower(&self, notes: &[Note]) -> Result<Executor>;
}

/// Makes reports of the bytes of a diagnosis's results.
pub trait DiagnosisReader: Send + Sync {
    fn verdict(&self, results: &[&[u8]]) -> Verdict;

    /// Takes the results of the diagnosis and of a run. Of that run's notes, gives those of one action that tell of a
    /// fault although the diagnosis, which ran to its end, has none.
    fn missed(
        &self,
        results: [&[&[u8]]; 2],
        notes: &[Note],
        action: TrapAction,
        any_is_used: &dyn Fn(&[Note]) -> Result<bool>,
    ) -> Result<Vec<(Note, Error)>>;
}
