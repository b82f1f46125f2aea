//! The layouts that a program asks for its results to have.

use super::attributes::integers_of;
use crate::record::{Block, Operation, ValueId};
use rustc_hash::FxHashMap;

/// For each value that the block returns, its `mhlo.layout_mode`. Where that leaves the choice to the compiler and the
/// value comes from a `LayoutConstraint`, the constraint decides.
pub(super) fn of_results<'a>(body: &Block, modes: impl Iterator<Item = Option<&'a str>>) -> Vec<Option<String>> {
    let mut constraints: Option<FxHashMap<_, _>> = None;
    let results = body.operations.last().into_iter().flat_map(|last| &last.operands);
    let choose = |(result, mode): (&ValueId, Option<&str>)| match mode? {
        "auto" => constraints
            .get_or_insert_with(|| body.operations.iter().filter_map(constraint).collect())
            .get(result)
            .cloned(),
        mode => Some(mode.to_owned()),
    };
    results.zip(modes).map(choose).collect()
}

fn constraint(op: &Operation) -> Option<(ValueId, String)> {
    op.attribute("call_target_name")?.as_str().filter(|&target| target == "LayoutConstraint")?;
    let axes = integers_of(op.attribute("result_layouts")?.elements().first()?)?;
    Some((op.results.start, format!("{{{}}}", axes.iter().map(i64::to_string).collect::<Vec<_>>().join(","))))
}
