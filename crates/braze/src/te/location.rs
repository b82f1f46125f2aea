//! The place in the user's source that new expressions and errors belong to.

use crate::{Error, Result};
use braze_ir::{Frame, Location};
use std::cell::RefCell;

thread_local! {
    static CURRENT: RefCell<Location> = const { RefCell::new(Location::UNKNOWN) };
}

/// The place that an enclosing [`at`] gave, or else the caller's.
#[track_caller]
pub(super) fn here() -> Location {
    let (current, caller) = (CURRENT.with_borrow(Location::clone), std::panic::Location::caller());
    if !current.is_unknown() {
        return current;
    }
    Location::new(Frame {
        function: "".into(),
        file: caller.file().into(),
        line: caller.line(),
        column: caller.column(),
    })
}

/// Gives everything that `work` makes one place.
pub(super) fn at<T>(location: Location, work: impl FnOnce() -> T) -> T {
    struct Restore(Location);

    impl Drop for Restore {
        fn drop(&mut self) {
            CURRENT.set(std::mem::take(&mut self.0));
        }
    }

    let _outer = Restore(CURRENT.replace(location));
    work()
}

/// Does the work of a public function at its caller's place.
#[track_caller]
pub(super) fn for_caller<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    let location = here();
    at(location.clone(), work).map_err(|error: Error| error.at(&location))
}
