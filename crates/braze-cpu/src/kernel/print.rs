//! Kernels as text, for dumps.

use super::{Counted, Kernel, LoopKind, LoopSchedule, Nest, Split, Statement, Tiling, Variable};
use std::fmt;

impl fmt::Display for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (buffer, binding) in self.bindings.iter().enumerate() {
            writeln!(f, "  b{buffer} is {binding:?}")?;
        }
        if let Some(Tiling { rows, rows_per_tile, split }) = self.tiling {
            writeln!(f, "  {rows} rows, in tiles of {rows_per_tile}")?;
            if let Some(Split { positions, positions_per_part, is_of_rows }) = split {
                let noun = if is_of_rows { "rows" } else { "positions" };
                writeln!(f, "  {positions} {noun}, in parts of {positions_per_part}")?;
            }
        }
        write_statements(f, &self.body, 2)
    }
}

fn write_statements(f: &mut fmt::Formatter<'_>, statements: &[Statement], indent: usize) -> fmt::Result {
    statements.iter().try_for_each(|statement| match statement {
        Statement::Nest(nest) => write_nest(f, nest, indent),
        Statement::While {
            counted: Some(Counted { trips, trips_per_poll, is_tiled, is_reversed, .. }), body, ..
        } => {
            let tiled =
                [(is_tiled, " tiled"), (is_reversed, " backwards")].map(|(&is, word)| if is { word } else { "" });
            let tiled = tiled.concat();
            writeln!(f, "{:indent$}loop of {trips} trips{tiled}, polled every {trips_per_poll}", "")?;
            write_statements(f, body, indent + 2)
        }
        Statement::While { condition, predicate, body, .. } => {
            writeln!(f, "{:indent$}loop", "")?;
            write_statements(f, condition, indent + 2)?;
            writeln!(f, "{:indent$}while {predicate}", "")?;
            write_statements(f, body, indent + 2)
        }
        Statement::Case { selector, branches } => branches.iter().enumerate().try_for_each(|(number, branch)| {
            writeln!(f, "{:indent$}case {selector} = {number}", "")?;
            write_statements(f, branch, indent + 2)
        }),
        Statement::Scope { variable, body } => {
            match variable {
                Variable::Induction(extent) => writeln!(f, "{:indent$}for 0..{extent}", ""),
                Variable::Rows(rows) => writeln!(f, "{:indent$}for the tile's rows in {rows:?}", ""),
                Variable::Given(position, extent) => writeln!(f, "{:indent$}given {position} in 0..{extent}", ""),
            }?;
            write_statements(f, body, indent + 2)
        }
    })
}

fn write_nest(f: &mut fmt::Formatter<'_>, Nest { stage, schedule }: &Nest, indent: usize) -> fmt::Result {
    write!(f, "{:indent$}nest", "")?;
    for &axis in &schedule.order {
        let LoopSchedule { step, unrolled, cuts } = &schedule.loops[axis];
        let notes = [
            (schedule.tiled_axis == Some(axis)).then(|| " tiled".to_owned()),
            (schedule.split_axis == Some(axis)).then(|| " split".to_owned()),
            (*step != LoopKind::One).then(|| format!(" {step:?}")),
            schedule.lookahead.filter(|ahead| ahead.axis == axis).map(|ahead| format!(" looks {} ahead", ahead.steps)),
            unrolled.then(|| " unrolled".to_owned()),
            (!cuts.is_empty()).then(|| format!(" cut at {cuts:?}")),
        ];
        let notes: String = notes.into_iter().flatten().collect();
        write!(f, " (i{axis} < {} {:?}{notes})", stage.axes[axis].extent, stage.axes[axis].kind)?;
    }
    writeln!(f, "{}", if schedule.has_narrow_lanes { " in narrow lanes" } else { "" })?;
    stage.write_body(f, indent + 2)
}
