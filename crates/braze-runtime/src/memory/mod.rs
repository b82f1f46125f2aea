//! How much memory the process can have.
//!
//! Systems grant more than they have, and end the process when it touches too much. So a need that cannot be met is
//! refused before it is asked for.
//!
//! Under `ulimit -v` they refuse instead. Braze's buffers can take that, but most allocations, Rust's and its host's,
//! abort. So there a margin is always left, and room is looked for ahead of whatever cannot fail.

pub mod buffer;
mod control_groups;
pub mod prepared;

use crate::fork::Lazy;
use braze_plan::{Error, Result};
use buffer::release_cache;
use control_groups::Limits;
use std::fs;
use std::path::Path;

/// Any machine has this much, so most programs never look the limit up.
const SURELY_AVAILABLE_BYTES: usize = 64 << 20;

/// For the small allocations of Braze and its host, such as those that report an error.
const MARGIN_BYTES: usize = 16 << 20;

fn limit() -> usize {
    static LIMIT: Lazy<usize> = Lazy::new();
    *LIMIT.get_or_init(|| {
        let (memory, swap) = (physical_bytes().unwrap_or(usize::MAX), swap_bytes().unwrap_or(0));
        Limits { memory, swap, both: usize::MAX }.within_groups(Path::new("/")).total()
    })
}

/// Whether the process could have this much, with the machine to itself.
#[inline]
pub(crate) fn fits(bytes: usize) -> bool {
    bytes <= SURELY_AVAILABLE_BYTES || bytes <= limit()
}

/// Fails unless `bytes`, which `what` takes, [fit](fits).
#[inline]
pub(crate) fn check(bytes: usize, what: &str) -> Result<()> {
    if fits(bytes) {
        return Ok(());
    }
    Err(Error::exhausted(format!("out of memory: {bytes} bytes are needed for {what}, and there are {}", limit())))
}

/// Whether `ulimit -v` or `ulimit -d` is in force. A process may set either at any time.
pub fn is_rationed() -> bool {
    ration() != usize::MAX
}

/// The lesser of those two limits.
fn ration() -> usize {
    let [address_space, data] = [libc::RLIMIT_AS, libc::RLIMIT_DATA].map(|resource| {
        let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: libc::RLIM_INFINITY };
        // SAFETY: `limit` is valid for the write.
        unsafe { libc::getrlimit(resource, &mut limit) };
        if limit.rlim_cur == libc::RLIM_INFINITY { usize::MAX } else { limit.rlim_cur as usize }
    });
    address_space.min(data)
}

/// Whether the process's ration, if it has one, leaves this much and the margin.
pub(crate) fn has_room(bytes: usize) -> bool {
    !is_rationed()
        || memmap2::MmapOptions::new().len(bytes.saturating_add(MARGIN_BYTES)).no_reserve_swap().map_anon().is_ok()
}

/// Fails if `ulimit` leaves too little for `what`, even without the buffers that are kept for reuse.
pub fn make_room(bytes: usize, what: &str) -> Result<()> {
    if !has_room(bytes) {
        release_cache();
        if !has_room(bytes) {
            let needed = bytes.saturating_add(MARGIN_BYTES);
            return Err(Error::exhausted(format!("out of memory: {what} needs room for {needed} bytes")));
        }
    }
    Ok(())
}

fn physical_bytes() -> Option<usize> {
    // SAFETY: `sysconf` only reads settings.
    let [pages, page_bytes] = [libc::_SC_PHYS_PAGES, libc::_SC_PAGESIZE].map(|name| unsafe { libc::sysconf(name) });
    usize::try_from(pages).ok()?.checked_mul(page_bytes.try_into().ok()?)
}

fn swap_bytes() -> Option<usize> {
    let figures = fs::read_to_string("/proc/meminfo").ok()?;
    let kibibytes = figures.lines().find_map(|line| line.strip_prefix("SwapTotal:"))?.split_whitespace().next()?;
    kibibytes.parse::<usize>().ok()?.checked_mul(1024)
}
