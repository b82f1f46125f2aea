//! Runs a program that has traps.
//!
//! An attempt stops at the first step in which a guard fails. Often that is a false alarm which a closer check level in
//! that one kernel would not have had, so the kernel gets that and the program starts again. The closest guards of a
//! trap that warns only leave a note, which is [looked into](search) after the run. For one that raises, the diagnosis
//! decides at once. If it finds nothing, the program runs with guards that only leave notes, which have the last word.
//!
//! Arguments are never overwritten, and effects come from a [`Journal`] the second time, so starting again is safe. The
//! results always come from the program's own plan.

mod guards;
mod search;
mod setup;
mod warnings;

pub use setup::{DiagnosisReader, TrapCompiler, TrapSetup};
pub use warnings::{OncePerLine, WarningSink};

use crate::executor::Call;
use crate::fork::{Lazy, Lock};
use crate::run::attempt::Attempt;
use crate::run::journal::Journal;
use crate::{Executor, StepObserver};
use braze_plan::{Error, Inquiry, MachineCode, Note, Result, TensorType, TrapAction};
use guards::Guards;
use search::{Kept, Search};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

/// Past either limit on one call's attempts, a diagnosis is cheaper than starting yet again.
const MAX_RESTARTS: usize = 16;
const MAX_WASTED_TIME: Duration = Duration::from_secs(1);

pub(crate) struct TrapMonitor {
    traps: TrapSetup,
    /// A call replaces these only if it raised nothing, so that a real fault slows no later call.
    guards: Lock<Arc<Guards>>,
    noting: Lazy<Result<Guards>>,
    searches: Kept<Inquiry, Search>,
    followers: Kept<Vec<Note>, Executor>,
}

/// One call of the program, with what its attempts and its searches share. Only [`TrapMonitor::run`] makes one, so the
/// promise of that function's caller holds for as long as it lives.
struct MonitoredCall<'a> {
    monitor: &'a TrapMonitor,
    traps: &'a TrapSetup,
    executor: &'a Executor,
    call: &'a Call<'a>,
    journal: &'a Journal,
}

/// A run of the program that has come to its end.
struct Finished<'a> {
    types: &'a [TensorType],
    results: Vec<&'a [u8]>,
    /// In the order of their origins.
    notes: Vec<Note>,
}

impl<'a> Finished<'a> {
    /// # Safety
    /// The call is of this executor, and nothing writes to its results while this lives.
    unsafe fn new(executor: &'a Executor, call: &Call<'a>, notes: &[AtomicBool]) -> Self {
        // SAFETY: the caller's promise.
        let bytes = |(&start, ty): (&*mut u8, &TensorType)| unsafe { std::slice::from_raw_parts(start, ty.bytes()) };
        let types = &executor.plan().results;
        Self { types, results: call.results.iter().zip(types).map(bytes).collect(), notes: set_notes(notes) }
    }
}

/// A table with a place for each note of so many origins.
pub(super) fn blank_notes(origins: usize) -> Vec<AtomicBool> {
    std::iter::repeat_with(AtomicBool::default).take(origins * Note::PER_ORIGIN).collect()
}

/// In the order of their origins.
pub(super) fn set_notes(table: &[AtomicBool]) -> Vec<Note> {
    (0..table.len()).filter(|&number| table[number].load(Ordering::Relaxed)).map(Note::with_number).collect()
}

impl TrapMonitor {
    pub fn new(traps: TrapSetup, code: &MachineCode) -> Self {
        let guards = Lock::new(Arc::new(Guards::new(&traps, code)));
        Self { traps, guards, noting: Lazy::new(), searches: Lock::default(), followers: Lock::default() }
    }

    /// # Safety
    /// As for [`Executor::attempt`], and no result is in an argument's memory. The executor is this monitor's.
    pub unsafe fn run(&self, executor: &Executor, call: &Call, observer: &mut impl StepObserver) -> Result<()> {
        let known = self.guards.lock().clone();
        let (mut guards, journal, start) = (known.clone(), Journal::default(), Instant::now());
        let monitored = MonitoredCall { monitor: self, traps: &self.traps, executor, call, journal: &journal };
        let mut notes = if self.traps.warns { self.first_notes(call) } else { Vec::new() };
        let noting = |kernel: usize| Ok(self.noting()?.entries[kernel]);
        for restarts in 0.. {
            // The program's own guards cannot see a fault in a prepared value.
            if call.notes.iter().any(|note| note.action == TrapAction::Raise) {
                notes = monitored.finish(observer)?;
                break;
            }
            let attempt = Attempt::guarded(&journal, &guards.flags, &notes);
            let attempt = if self.traps.raises { attempt } else { attempt.finishing_with(&noting) };
            // SAFETY: the caller's promise. Guards touch no memory but the context, and the notes if some trap warns.
            let outcome = unsafe { executor.attempt(call, &guards.entries, Some(&attempt), observer) };
            let Some((failed, location)) = attempt.into_failed_guard() else {
                outcome?;
                break;
            };
            journal.rewind().map_err(|error| error.at(&location))?;
            let closer = guards.closer_level(failed);
            if let Some(closer) = closer {
                guards = Arc::new(guards.with(&self.traps, &[closer])?);
            }
            // SAFETY: the caller's promise.
            unsafe { executor.restore_donors(call) };
            if closer.is_none() || restarts == MAX_RESTARTS || start.elapsed() > MAX_WASTED_TIME {
                notes = monitored.finish(observer).map_err(|error| error.at(&location))?;
                break;
            }
        }
        if !Arc::ptr_eq(&guards, &known) {
            *self.guards.lock() = guards;
        }
        if !self.traps.warns || !notes.iter().fold(false, |any, note| any | note.load(Ordering::Relaxed)) {
            return Ok(());
        }
        // SAFETY: the caller's promise. The run is over, and a search has results of its own.
        monitored.warn(&unsafe { Finished::new(executor, call, &notes) })
    }

    fn noting(&self) -> Result<&Guards> {
        let compile = || {
            let guards = self.guards.lock().clone();
            guards.noting(&self.traps)
        };
        self.noting.get_or_init(compile).as_ref().map_err(Error::clone)
    }

    /// The table that an attempt starts with.
    fn first_notes(&self, call: &Call) -> Vec<AtomicBool> {
        let table = blank_notes(self.traps.origins.len());
        call.notes.iter().for_each(|note| table[note.number()].store(true, Ordering::Relaxed));
        table
    }
}

impl MonitoredCall<'_> {
    /// Raises the program's first fault, or else runs it to its end and gives its notes.
    fn finish(&self, observer: &mut impl StepObserver) -> Result<Vec<AtomicBool>> {
        let Self { monitor, traps, executor, call, journal } = *self;
        let searched = traps.raises.then(|| self.first_fault()).transpose()?;
        if let Some((Some(fault), _)) = &searched
            && !self.may_defer(fault)
        {
            return Err(fault.clone());
        }
        journal.rewind()?;
        let notes = monitor.first_notes(call);
        // SAFETY: see `MonitoredCall`. There is a note for each number.
        let run = unsafe {
            executor.attempt(call, &monitor.noting()?.entries, Some(&Attempt::noting(journal, &notes)), observer)?;
            Finished::new(executor, call, &notes)
        };
        let fault = match searched {
            Some((None, outcome)) => {
                self.missed(&outcome, &run, TrapAction::Raise, &|_| true)?.into_iter().next().map(|(_, fault)| fault)
            }
            searched => searched.and_then(|(fault, _)| fault),
        };
        match fault {
            Some(fault) if !self.is_deferred(&fault, TrapAction::Raise, &run)? => Err(fault),
            _ => Ok(notes),
        }
    }
}
