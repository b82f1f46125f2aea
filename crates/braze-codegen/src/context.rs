//! What a thread hands to each kernel that it runs, and how a running kernel is stopped.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

/// Lets the caller of a long run look up from it, and then go on or stop.
#[derive(Clone, Copy)]
pub struct Interrupt<'a> {
    /// Any thread may set it. It is read at the end of each trip of a `while` loop.
    pub alarm: &'a AtomicU32,
    /// Called on the running thread whenever the alarm is found not to be zero. It must not panic.
    pub must_stop: &'a dyn Fn() -> bool,
}

impl Interrupt<'_> {
    /// One whose alarm nothing can set.
    #[inline]
    pub fn never() -> Self {
        static SILENT: AtomicU32 = AtomicU32::new(0);
        Self { alarm: &SILENT, must_stop: &|| false }
    }
}

#[repr(C)]
pub struct Context<'a> {
    pub(crate) scratch: *mut u8,
    pub(crate) interrupt: Interrupt<'a>,
    pub(crate) is_stopped: Cell<bool>,
    pub(crate) is_suspicious: Cell<bool>,
    pub(crate) notes: Cell<*const AtomicBool>,
}

impl<'a> Context<'a> {
    /// The scratch memory is aligned to 64 bytes.
    #[inline]
    pub fn new(scratch: *mut u8, interrupt: Interrupt<'a>) -> Self {
        let notes = Cell::new(std::ptr::null());
        Self { scratch, interrupt, is_stopped: Cell::new(false), is_suspicious: Cell::new(false), notes }
    }

    /// Whoever runs a kernel that sets notes has to give it these first, with one for each number that it uses.
    #[inline]
    pub fn write_notes_in(&self, notes: &[AtomicBool]) {
        self.notes.set(notes.as_ptr());
    }

    #[inline]
    pub fn scratch(&self) -> *mut u8 {
        self.scratch
    }

    /// Whether the interrupt has said to stop. A kernel that heard so has returned with its results unfinished.
    #[inline]
    pub fn is_stopped(&self) -> bool {
        self.is_stopped.get()
    }

    /// Whether a kernel has suspected a fault. It returned then, with its results unfinished.
    #[inline]
    pub fn is_suspicious(&self) -> bool {
        self.is_suspicious.get()
    }

    /// Does what a kernel does at the end of a trip.
    #[inline]
    pub fn poll(&self) {
        if self.interrupt.alarm.load(Ordering::Relaxed) != 0 {
            self.answer_alarm();
        }
    }

    /// Kernels call this through a thunk that preserves every register, and then read `is_stopped`.
    #[cold]
    pub(crate) extern "C" fn answer_alarm(&self) {
        self.is_stopped.set(self.is_stopped() || (self.interrupt.must_stop)());
    }
}
