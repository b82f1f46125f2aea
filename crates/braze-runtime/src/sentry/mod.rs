//! Runs a program that has traps.
//!
//! An attempt stops at the first step that suspects a fault. Often that is a false suspicion which closer checks in
//! that one kernel would not have had, so the kernel gets them and the program starts again. Failing that, the
//! [`Diagnosis`] decides. Arguments are never overwritten, and effects come from a [`Journal`] the second time, so
//! starting again is safe. The results always come from the program's own plan.

mod attempt;
mod flags;
mod journal;

pub(crate) use attempt::Attempt;

use crate::custom::CustomOps;
use crate::executor::Call;
use crate::fork::{Lazy, Lock, Section};
use crate::{Buffer, Executor, Settings, Watcher};
use attempt::Suspect;
use braze_codegen::{Code, Entry, Generator};
use braze_compiler::plan::Plan;
use braze_compiler::traps::{Diagnosis, Scrutiny};
use braze_ir::{Error, Graph, Result};
use journal::Journal;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Past either limit on one call's attempts, a diagnosis is cheaper than starting yet again.
const MAX_RESTARTS: usize = 16;
const MAX_WASTED_TIME: Duration = Duration::from_secs(1);

/// The code of each kernel, with the checks that it has come to need.
#[derive(Clone)]
struct Guards {
    entries: Vec<Entry>,
    scrutinies: Vec<Option<Scrutiny>>,
    flags: Vec<flags::Flags>,
    /// What the entries that are not the executor's own point into.
    code: Vec<Arc<Code>>,
}

impl Guards {
    fn new(plan: &Plan, entries: &[Entry]) -> Self {
        let scrutinies: Vec<_> = plan.watched.iter().map(|kernel| Some(kernel.as_ref()?.first_scrutiny())).collect();
        let flags = scrutinies.iter().enumerate().map(|(kernel, &scrutiny)| flags_of(plan, kernel, scrutiny)).collect();
        Self { entries: entries.to_vec(), scrutinies, flags, code: Vec::new() }
    }

    /// Compiles some of the kernels anew, each with that scrutiny or with no checks.
    fn with(&self, plan: &Plan, generator: Generator, changes: &[(usize, Option<Scrutiny>)]) -> Result<Self> {
        let _section = Section::enter();
        let lower = |&(kernel, scrutiny): &(usize, _)| {
            Some(plan.watched[kernel].as_ref()?.lower(scrutiny, generator.vector_bytes()))
        };
        let functions: Option<Vec<_>> = changes.iter().map(lower).collect();
        let code = Code::generate(generator, &functions.ok_or_else(|| Error::internal("a kernel is not watched"))?)?;
        let mut changed = self.clone();
        for (function, &(kernel, scrutiny)) in changes.iter().enumerate() {
            changed.entries[kernel] = code.entry(function);
            (changed.scrutinies[kernel], changed.flags[kernel]) = (scrutiny, flags_of(plan, kernel, scrutiny));
        }
        changed.code.push(Arc::new(code));
        Ok(changed)
    }

    fn closer_scrutiny(&self, suspect: Suspect) -> Option<(usize, Option<Scrutiny>)> {
        let Suspect::Kernel(kernel) = suspect else { return None };
        Some((kernel, Some(self.scrutinies[kernel]?.closer()?)))
    }
}

fn flags_of(plan: &Plan, kernel: usize, scrutiny: Option<Scrutiny>) -> flags::Flags {
    let traps = plan.watched[kernel].as_ref().zip(scrutiny).map(|(kernel, scrutiny)| kernel.flags(scrutiny));
    flags::Flags::of(traps.unwrap_or_default())
}

pub(crate) struct Sentry {
    /// With its modes made explicit.
    program: Graph,
    settings: Settings,
    ops: CustomOps,
    /// A call replaces these only if it had no fault, so that a real one slows no later call.
    guards: Lock<Arc<Guards>>,
    unchecked: Lazy<Result<Guards>>,
    diagnosis: Lazy<Result<(Diagnosis, Executor)>>,
}

impl Sentry {
    /// The entries have to outlive it.
    pub fn new(program: Graph, settings: Settings, ops: CustomOps, plan: &Plan, entries: &[Entry]) -> Self {
        let guards = Lock::new(Arc::new(Guards::new(plan, entries)));
        Self { program, settings, ops, guards, unchecked: Lazy::new(), diagnosis: Lazy::new() }
    }

    /// # Safety
    /// As for [`Executor::attempt`], and no result is in an argument's memory. The executor is this sentry's.
    pub unsafe fn run(&self, executor: &Executor, call: &Call, watcher: &mut impl Watcher) -> Result<()> {
        let (plan, generator) = (executor.plan(), self.settings.generator);
        let known = self.guards.lock().clone();
        let (mut guards, journal, start) = (known.clone(), Journal::default(), Instant::now());
        for restarts in 0.. {
            let attempt = Attempt::watchful(&journal, &guards.flags);
            // SAFETY: the caller's promise. Checks touch no memory but the context.
            let outcome = unsafe { executor.attempt(call, &guards.entries, Some(&attempt), watcher) };
            let Some((suspect, location)) = attempt.into_suspect() else {
                outcome?;
                break;
            };
            journal.rewind().map_err(|error| error.at(&location))?;
            let closer = guards.closer_scrutiny(suspect);
            if let Some(closer) = closer {
                guards = Arc::new(guards.with(plan, generator, &[closer])?);
            }
            if closer.is_none() || restarts == MAX_RESTARTS || start.elapsed() > MAX_WASTED_TIME {
                // SAFETY: the caller's promise.
                unsafe {
                    self.diagnose(call, &journal)?;
                    journal.rewind().map_err(|error| error.at(&location))?;
                    self.run_unchecked(executor, call, &journal, &known, watcher)?;
                }
                break;
            }
            // SAFETY: the caller's promise.
            unsafe { executor.restore_donors(call) };
        }
        if !Arc::ptr_eq(&guards, &known) {
            *self.guards.lock() = guards;
        }
        Ok(())
    }

    /// Fails with the program's first fault, if it has one.
    ///
    /// # Safety
    /// As for [`Sentry::run`].
    unsafe fn diagnose(&self, call: &Call, journal: &Journal) -> Result<()> {
        let compile = || {
            let diagnosis = Diagnosis::new(&self.program)?;
            let executor = Executor::compile_explicit(&diagnosis.graph, &[], self.settings, &self.ops, &mut |_, _| {})?;
            Ok((diagnosis, executor))
        };
        let (diagnosis, executor) = self.diagnosis.get_or_init(compile).as_ref().map_err(Error::clone)?;
        executor.check_memory()?;
        let record: Vec<Buffer> =
            executor.plan().results.iter().map(|ty| Buffer::new(ty.bytes())).collect::<Result<_>>()?;
        let results: Vec<*mut u8> = record.iter().map(Buffer::address).collect();
        let (call, attempt) = (Call { results: &results, ..*call }, Attempt::trusting(journal));
        // SAFETY: the diagnosis has the program's parameters and no donors, and its results are this call's alone.
        unsafe { executor.attempt(&call, executor.entries(), Some(&attempt), &mut ()) }?;
        diagnosis.verdict(&record.iter().map(|buffer| &buffer[..]).collect::<Vec<_>>())
    }

    /// # Safety
    /// As for [`Sentry::run`].
    unsafe fn run_unchecked(
        &self,
        executor: &Executor,
        call: &Call,
        journal: &Journal,
        guards: &Guards,
        watcher: &mut impl Watcher,
    ) -> Result<()> {
        let compile = || {
            let watched = guards.scrutinies.iter().enumerate().filter(|(_, scrutiny)| scrutiny.is_some());
            let changes: Vec<_> = watched.map(|(kernel, _)| (kernel, None)).collect();
            guards.with(executor.plan(), self.settings.generator, &changes)
        };
        let unchecked = self.unchecked.get_or_init(compile).as_ref().map_err(Error::clone)?;
        // SAFETY: the caller's promise.
        unsafe {
            executor.restore_donors(call);
            executor.attempt(call, &unchecked.entries, Some(&Attempt::trusting(journal)), watcher)
        }
    }
}
