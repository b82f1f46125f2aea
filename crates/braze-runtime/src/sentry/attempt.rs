//! What the steps of a run do besides their work, when the program has traps.

use super::flags::Flags;
use super::journal::Journal;
use crate::run::Run;
use braze_codegen::Context;
use braze_compiler::plan::{LibraryCall, Step};
use braze_ir::{DType, Error, Location, Result};
use rustc_hash::FxBuildHasher;
use smallvec::{SmallVec, smallvec};
use std::cell::{Cell, OnceCell};
use std::hash::BuildHasher;
use std::ops::{BitAnd, Range};
use std::sync::atomic::{AtomicBool, Ordering};

#[derive(Clone, Copy)]
pub(super) enum Suspect {
    Kernel(usize),
    Library,
}

pub(crate) struct Attempt<'a> {
    journal: &'a Journal,
    /// By kernel, unless nothing is to be suspected.
    flags: Option<&'a [Flags]>,
    /// Those of the kernel that the calling thread is in.
    current_flags: Cell<Flags>,
    suspect: OnceCell<(Suspect, Location)>,
}

impl<'a> Attempt<'a> {
    pub(super) fn watchful(journal: &'a Journal, flags: &'a [Flags]) -> Self {
        Self { flags: Some(flags), ..Self::trusting(journal) }
    }

    pub(super) fn trusting(journal: &'a Journal) -> Self {
        Self { journal, flags: None, current_flags: Cell::default(), suspect: OnceCell::new() }
    }

    pub(super) fn into_suspect(self) -> Option<(Suspect, Location)> {
        self.suspect.into_inner()
    }

    /// Answers an alarm. That is a chance to stop a long kernel early, and `ask` may do anything to the flags.
    pub fn must_stop(&self, ask: &dyn Fn() -> bool) -> bool {
        let flags = self.current_flags.get();
        flags.any_is_set() || (ask(), flags.clear()).0
    }

    fn end_if(&self, is_suspicious: bool, suspect: Suspect, step: &Step) -> Result<()> {
        if !is_suspicious {
            return Ok(());
        }
        self.suspect.get_or_init(|| (suspect, step.location.clone()));
        Err(Error::internal("a suspicion went unexamined"))
    }
}

impl Run<'_> {
    /// # Safety
    /// As for [`Run::program`], and the rest comes from one of the plan's steps.
    pub(crate) unsafe fn attempt_kernel(
        &self,
        attempt: &Attempt,
        step: &Step,
        kernel: usize,
        tiles: usize,
        work: u64,
    ) -> Result<()> {
        let flags = attempt.flags.map_or(Flags::default(), |flags| flags[kernel]);
        let is_suspicious = AtomicBool::new(false);
        // SAFETY: the caller's promise.
        let run_tiles = unsafe { self.tiles_of(kernel, step) };
        attempt.current_flags.set(flags);
        self.share_tiles(tiles, work, |context: &Context, tiles: Range<usize>| {
            flags.clear();
            run_tiles(context, tiles);
            if context.is_suspicious() || flags.any_is_set() {
                is_suspicious.store(true, Ordering::Relaxed);
            }
        });
        attempt.current_flags.take();
        attempt.end_if(is_suspicious.into_inner(), Suspect::Kernel(kernel), step)
    }

    /// # Safety
    /// As for [`Run::library`].
    pub(crate) unsafe fn attempt_library(&self, attempt: &Attempt, call: &LibraryCall, step: &Step) -> Result<()> {
        // SAFETY: the caller's promise. This is asked only for outputs, which nothing else uses before or after the call.
        let output = |at: usize| unsafe { self.output::<u8>(step, at) };
        let outputs = |count: usize| {
            SmallVec::<[_; 8]>::from_iter((step.operands.len() - count..step.operands.len()).map(output))
        };
        let effect = effect_of(call);
        if let Some((callee, count)) = effect
            && attempt.journal.replay(callee, &mut outputs(count)).map_err(|error| error.at(&step.location))?
        {
            return Ok(());
        }
        // SAFETY: the caller's promise.
        unsafe { self.library(call, step) }?;
        if let Some((callee, count)) = effect {
            attempt.journal.record(callee, &outputs(count));
        }
        if attempt.flags.is_none() || step.location.watch.traps.is_empty() {
            return Ok(());
        }
        let dtypes = computed_dtypes(call);
        let is_suspicious = outputs(dtypes.len()).iter().zip(dtypes).any(|(bytes, dtype)| match dtype {
            DType::F32 => has_all_bits(bytemuck::cast_slice(bytes), f32::INFINITY.to_bits()),
            DType::F64 => has_all_bits(bytemuck::cast_slice(bytes), f64::INFINITY.to_bits()),
            _ => false,
        });
        attempt.end_if(is_suspicious, Suspect::Library, step)
    }
}

/// If the call has effects: something that identifies its callee, and the number of its results.
fn effect_of(call: &LibraryCall) -> Option<(u64, usize)> {
    match call {
        LibraryCall::Host { call, .. } if call.has_effects => Some((call.function, call.results.len())),
        LibraryCall::Custom(call) if call.has_effects => {
            Some((FxBuildHasher.hash_one(&call.target), call.results.len()))
        }
        _ => None,
    }
}

/// The real dtype of each output, if the call does arithmetic.
fn computed_dtypes(call: &LibraryCall) -> SmallVec<[DType; 4]> {
    match call {
        LibraryCall::Product { dtype, .. } => smallvec![*dtype],
        LibraryCall::Fft { input, .. } => smallvec![input.dtype.real()],
        LibraryCall::Linalg { results, .. } => results.iter().flatten().map(|ty| ty.dtype.real()).collect(),
        _ => SmallVec::new(),
    }
}

/// Whether any word has all of `bits`. Without an early exit, the loop is vectorized.
fn has_all_bits<Word: Copy + PartialEq + BitAnd<Output = Word>>(words: &[Word], bits: Word) -> bool {
    words.iter().fold(false, |found, &word| found | (word & bits == bits))
}
