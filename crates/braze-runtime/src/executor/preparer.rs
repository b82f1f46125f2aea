//! Runs the plan of a preparation.
//!
//! Whether a fault in one matters can differ from call to call, since a call may discard the faulty element. So its
//! guards only leave notes. Those are kept with its results, and each run that takes the results starts with them.

use super::monitor::{blank_notes, set_notes};
use super::{Addresses, Call, Executor, RunSettings};
use crate::memory::prepared::Prepared;
use crate::run::attempt::Attempt;
use crate::run::journal::Journal;
use crate::{Buffer, CustomOps, isolate};
use braze_plan::{Error, MachineCode, Plan, Result, TensorType};
use std::sync::Arc;

pub struct Preparer {
    executor: Executor,
    origins: usize,
}

impl Preparer {
    /// # Safety
    /// As for [`Executor::new`], but kernels may have guards that only leave notes, of the first `origins` origins.
    /// The plan has no donors.
    pub unsafe fn new(plan: Plan, code: MachineCode, threads: usize, origins: usize) -> Result<Self> {
        // SAFETY: the caller's promise. The executor runs only below, with a table for those notes.
        Ok(Self { executor: unsafe { Executor::new(plan, code, threads, &CustomOps::default(), None) }?, origins })
    }

    pub fn plan(&self) -> &Plan {
        self.executor.plan()
    }

    pub fn code_bytes(&self) -> usize {
        self.executor.code_bytes()
    }

    /// The sources are as the arguments of [`Executor::run_into`].
    pub fn run(&self, sources: &[&[u8]], settings: &RunSettings) -> Result<Prepared> {
        let (Self { executor, origins }, plan) = (self, self.plan());
        if !sources.iter().map(|source| source.len()).eq(plan.parameters.iter().map(TensorType::bytes)) {
            return Err(Error::internal("the sources do not have the sizes of the preparation's parameters"));
        }
        let (team, notes, journal) = (executor.team(settings)?, blank_notes(*origins), Journal::default());
        let buffers =
            plan.results.iter().map(|ty| Buffer::new(ty.bytes()).map(Arc::new)).collect::<Result<Vec<_>>>()?;
        let sources: Addresses = sources.iter().map(|source| source.as_ptr().cast_mut()).collect();
        let targets: Addresses = buffers.iter().map(|buffer| buffer.address()).collect();
        let (call, attempt) = (Call::new(&sources, &targets, &team, settings), Attempt::noting(&journal, &notes));
        // SAFETY: the sizes are the plan's, nothing else holds the results, and there is a note for each number.
        isolate(|| unsafe { executor.attempt(&call, &executor.code.entries, Some(&attempt), &mut ()) })?;
        Ok(Prepared { buffers, notes: set_notes(&notes) })
    }
}
