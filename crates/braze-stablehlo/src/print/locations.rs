//! Source locations, as aliases that ops and call stacks share.

use super::literals::quoted;
use braze_ir::{Frame, Location};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::fmt::{Display, Write, from_fn};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Link<'g> {
    Frame { function: &'g str, file: &'g str, line: u32, column: u32 },
    CallSite { callee: usize, caller: usize },
}

#[derive(Default)]
pub(super) struct Aliases<'g> {
    numbers: FxHashMap<Link<'g>, usize>,
    definitions: String,
    is_silent: bool,
}

impl<'g> Aliases<'g> {
    /// Takes every location to be unknown.
    pub fn silent() -> Self {
        Self { is_silent: true, ..Self::default() }
    }

    pub fn definitions(&self) -> &str {
        &self.definitions
    }

    /// What follows an op or an argument, which is nothing if its location is unknown.
    pub fn suffix(&mut self, location: &'g Location) -> impl Display + use<> {
        let mut stack = None;
        let frames: SmallVec<[_; 16]> = location.frames().take_while(|_| !self.is_silent).collect();
        for Frame { function, file, line, column } in frames.into_iter().rev() {
            let callee = self.number(Link::Frame { function, file, line: *line, column: *column });
            stack = Some(stack.map_or(callee, |caller| self.number(Link::CallSite { callee, caller })));
        }
        from_fn(move |f| stack.map_or(Ok(()), |number| write!(f, " loc(#loc{number})")))
    }

    fn number(&mut self, link: Link<'g>) -> usize {
        let next = self.numbers.len();
        *self.numbers.entry(link).or_insert_with(|| {
            let location = from_fn(|f| match link {
                Link::Frame { function: "", file, line, column } => write!(f, "{}:{line}:{column}", quoted(file)),
                Link::Frame { function, file, line, column } => {
                    write!(f, "{}({}:{line}:{column})", quoted(function), quoted(file))
                }
                Link::CallSite { callee, caller } => write!(f, "callsite(#loc{callee} at #loc{caller})"),
            });
            let _ = writeln!(self.definitions, "#loc{next} = loc({location})");
            next
        })
    }
}
