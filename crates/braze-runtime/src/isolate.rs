//! Keeps the host's floating-point state out of Braze, and Braze's panics out of the host.

use braze_ir::{Error, Result};
use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// Runs `work` with subnormals kept, rounding to nearest and no traps, and turns its panic into an internal error.
///
/// A host may call with another state: XLA:CPU flushes subnormals to zero while its own code runs, and any library in
/// the process may leave flushing on. The state is put back afterwards.
pub fn isolate<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    let host_state = float_state::read();
    let differs = host_state & float_state::CONTROL_BITS != float_state::DEFAULT;
    if differs {
        // SAFETY: this is the state that Rust assumes.
        unsafe { float_state::write(float_state::DEFAULT) };
    }
    let outcome = catch_panic(work);
    if differs {
        // SAFETY: the caller came with this state, and no arithmetic of ours follows.
        unsafe { float_state::write(host_state) };
    }
    outcome
}

/// Not inlined, so that no arithmetic can move across a change of state.
#[inline(never)]
fn catch_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|payload| Err(Error::internal(panic_message(&*payload))))
}

pub(crate) fn panic_message(payload: &(dyn Any + Send)) -> &str {
    let message = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
    message.unwrap_or("a panic with no message")
}

/// The MXCSR register.
#[cfg(target_arch = "x86_64")]
pub(crate) mod float_state {
    use std::arch::asm;

    /// The six bits below these record exceptions.
    pub const CONTROL_BITS: u32 = 0xffc0;
    pub const DEFAULT: u32 = 0x1f80;
    #[cfg(test)]
    pub const FLUSHING: u32 = DEFAULT | 0x8040;

    pub fn read() -> u32 {
        let mut state = 0;
        // SAFETY: writes the four bytes of `state` and nothing else.
        unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut state, options(nostack, preserves_flags)) };
        state
    }

    /// # Safety
    /// Rust code must do no floating-point arithmetic while the state is not the default.
    pub unsafe fn write(state: u32) {
        // SAFETY: reads the four bytes of `state`; the caller answers for the effect.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &raw const state, options(nostack)) };
    }
}

/// The FPCR register.
#[cfg(target_arch = "aarch64")]
pub(crate) mod float_state {
    use std::arch::asm;

    pub const CONTROL_BITS: u64 = u64::MAX;
    pub const DEFAULT: u64 = 0;
    #[cfg(test)]
    pub const FLUSHING: u64 = 1 << 24;

    pub fn read() -> u64 {
        let state;
        // SAFETY: only reads a register.
        unsafe { asm!("mrs {}, fpcr", out(reg) state, options(nostack, preserves_flags)) };
        state
    }

    /// # Safety
    /// Rust code must do no floating-point arithmetic while the state is not the default.
    pub unsafe fn write(state: u64) {
        // SAFETY: the caller answers for the effect.
        unsafe { asm!("msr fpcr, {}", in(reg) state, options(nostack)) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use braze_ir::ErrorKind;
    use std::hint::black_box;

    #[test]
    fn subnormals_survive_a_host_that_flushes_them() {
        // SAFETY: the only arithmetic is inside `isolate`.
        unsafe { float_state::write(float_state::FLUSHING) };
        let bits = isolate(|| Ok((black_box(f32::MIN_POSITIVE) * black_box(0.5)).to_bits()));
        let state_after = float_state::read();
        // SAFETY: this is the state that Rust assumes.
        unsafe { float_state::write(float_state::DEFAULT) };
        assert_eq!(bits.unwrap(), 0x0040_0000);
        assert_eq!(state_after & float_state::CONTROL_BITS, float_state::FLUSHING);
    }

    #[test]
    fn a_panic_becomes_an_internal_error() {
        let error = isolate::<()>(|| panic!("step {}", black_box(3))).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Internal);
        assert!(error.to_string().ends_with("step 3"), "{error}");
    }
}
