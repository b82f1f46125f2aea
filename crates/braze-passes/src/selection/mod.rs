//! Selects in place of sorting, where only a few ranks or one end of the sorted rows is read.
//!
//! The library then finds positions alone, and what was to be sorted is gathered from those.

mod reading;
mod view;

use crate::dead_code::eliminate_dead_code;
use crate::decompose::sort::{reversed_order_of, top_k_by_sort};
use crate::rewrite::rewrite_chosen;
use crate::simplify::Simplifier;
use braze_ir::{Graph, LibraryOp, Node, Op, Result, Value, Values};
use reading::{Reading, cost_of_end, cost_of_indexed_end, read_by_selection};
use rustc_hash::FxHashMap;
use view::{View, orders_rows, row_length};

#[derive(Clone, Copy)]
enum Choice {
    /// A reader selects what it needs.
    Select,
    /// A top-k sorts its rows.
    Sort { has_indices: bool },
}

/// The graph has no dead code.
pub(super) fn select_in_place_of_sorts(graph: &Graph) -> Result<Option<Graph>> {
    let rewrite = |cx: &mut Simplifier, op: &Op, operands: &[Value], choice| match (choice, op) {
        (Choice::Sort { has_indices }, &Op::Library(LibraryOp::TopK(k))) => {
            top_k_by_sort(cx, k, operands[0], has_indices)
        }
        _ => read_by_selection(cx, op, operands),
    };
    rewrite_chosen(graph, &|graph, _| choose(graph), &rewrite)?.as_ref().map(eliminate_dead_code).transpose()
}

/// All that reads one sort or top-k.
#[derive(Default)]
struct Readers {
    /// Of selecting for each.
    cost: f64,
    /// The first result of each that can select.
    selecting: Values,
    has_second_result: bool,
}

/// By the first result of each sort and top-k.
fn find_readers(graph: &Graph) -> FxHashMap<Value, Readers> {
    let mut all: FxHashMap<Value, Readers> = FxHashMap::default();
    let mut note = |view: &View, reader: Option<(Value, Reading)>| {
        let first = graph.definition(view.sorted).result(0);
        let readers = all.entry(first).or_default();
        readers.cost += reader.as_ref().map_or(f64::INFINITY, |(_, reading)| reading.cost(row_length(graph, first)));
        readers.selecting.extend(reader.map(|(reader, _)| reader));
        readers.has_second_result |= view.sorted != first;
    };
    let is_view = |node: &Node| node.results().len() == 1 && View::of(graph, node.result(0)).is_some();
    for node in graph.nodes().iter().filter(|node| orders_rows(graph, node) || !is_view(node)) {
        for (position, &operand) in node.operands.iter().enumerate() {
            let Some(view) = View::of(graph, operand) else { continue };
            let reading = if position == 0 { Reading::of(graph, &view, &node.op, &node.operands) } else { None };
            note(&view, reading.map(|reading| (node.result(0), reading)));
        }
    }
    graph.results().iter().filter_map(|&result| View::of(graph, result)).for_each(|view| note(&view, None));
    all
}

/// The readers of each sort and top-k that cost less than it does, and each other top-k that costs more than a sort.
fn choose(graph: &Graph) -> FxHashMap<Value, Choice> {
    let mut chosen = FxHashMap::default();
    if !graph.nodes().iter().any(|node| orders_rows(graph, node)) {
        return chosen;
    }
    // By what they would sort: the cost of top-ks that one sort could replace, and which they are.
    let mut tops: FxHashMap<Value, (f64, Vec<(Value, Choice)>)> = FxHashMap::default();
    for (first, Readers { cost, selecting, has_second_result: has_indices }) in find_readers(graph) {
        let node = graph.definition(first);
        let top_k_cost = match node.op {
            Op::Library(LibraryOp::TopK(k)) if has_indices => Some(cost_of_indexed_end(k, row_length(graph, first))),
            Op::Library(LibraryOp::TopK(k)) => Some(cost_of_end(k, row_length(graph, first))),
            _ => None,
        };
        if cost <= 1.0 && top_k_cost.is_none_or(|own| cost < own) {
            chosen.extend(selecting.into_iter().map(|reader| (reader, Choice::Select)));
        } else if let Some(own) = top_k_cost {
            // A partition is two top-ks, of an operand and of its opposite.
            let source = reversed_order_of(graph, node.operands[0]).unwrap_or(node.operands[0]);
            let (total, all) = tops.entry(if has_indices { first } else { source }).or_default();
            *total += own;
            all.push((first, Choice::Sort { has_indices }));
        }
    }
    chosen.extend(tops.into_values().filter(|(cost, _)| *cost > 1.0).flat_map(|(_, tops)| tops));
    chosen
}
