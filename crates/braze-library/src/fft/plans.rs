//! Keeps the plans that a thread has used lately. No lock guards them, so the child of a `fork` can use them too.

use super::Transform;
use crate::pools::{OutOfMemory, Result};
use std::any::Any;
use std::cell::RefCell;
use std::collections::VecDeque;

const MAX_PLANS: usize = 32;
/// The most that the lengths of the plans add up to.
const MAX_POINTS: usize = 1 << 20;
/// A transform and its inverse stay, however long they are.
const MIN_PLANS: usize = 2;

struct Entry {
    length: usize,
    transform: Transform,
    /// Its type tells the precision and the algorithm.
    plan: Box<dyn Any>,
}

thread_local! {
    /// The most recently used comes first.
    static PLANS: RefCell<VecDeque<Entry>> = const { RefCell::new(VecDeque::new()) };
}

pub(super) fn cached<R, Plan: Any + Clone>(
    length: usize,
    transform: Transform,
    make: impl FnOnce() -> Result<Plan>,
) -> Result<Plan> {
    PLANS.with_borrow_mut(|plans| {
        let is_match =
            |entry: &Entry| (entry.length, entry.transform) == (length, transform) && entry.plan.is::<Plan>();
        let entry = match plans.iter().position(is_match).and_then(|position| plans.remove(position)) {
            Some(entry) => entry,
            None => {
                check_room(length.saturating_mul(2 * size_of::<R>()))?;
                Entry { length, transform, plan: Box::new(make()?) }
            }
        };
        let plan = entry.plan.downcast_ref::<Plan>().expect("the entry has this type").clone();
        plans.push_front(entry);
        let points = |plans: &VecDeque<Entry>| plans.iter().map(|entry| entry.length).sum::<usize>();
        while plans.len() > MAX_PLANS || (plans.len() > MIN_PLANS && points(plans) > MAX_POINTS) {
            plans.pop_back();
        }
        Ok(plan)
    })
}

/// A planner aborts the process when memory runs out, so this asks first for as much as it might take.
fn check_room(line_bytes: usize) -> Result<()> {
    /// Bluestein's algorithm has tables for a transform that is several times as long.
    const LINES_PER_PLAN: usize = 8;
    let bytes = line_bytes.saturating_mul(LINES_PER_PLAN);
    let mut room = Vec::<u8>::new();
    room.try_reserve_exact(bytes).map_err(|_| OutOfMemory(bytes))?;
    std::hint::black_box(room);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::sync::Arc;

    #[test]
    fn plans_are_reused_and_the_stalest_goes() {
        let try_plan = |length| cached::<f32, _>(length, Transform::Forward, || Ok(Arc::new(length)));
        let plan = |length| try_plan(length).unwrap();
        let (used, stale) = (plan(1), plan(2));
        for length in 3..3 + MAX_PLANS {
            plan(length);
            assert!(Arc::ptr_eq(&used, &plan(1)));
        }
        assert!(!Arc::ptr_eq(&stale, &plan(2)));
        assert!(try_plan(1 << 58).is_err());
    }
}
