//! Bitcasts that involve complex numbers. StableHLO has none between a complex number and its two parts, so the parts
//! are taken apart or put together instead.

use super::{Name, Printer, Site};
use braze_ir::TensorType;
use std::fmt::Display;

/// The types of one part of each element: alone, and on a last axis of length 1 and of length 2.
fn part_types(complex: &TensorType) -> [TensorType; 3] {
    [&[][..], &[1], &[2]].map(|last| TensorType::new(complex.dtype.real(), &[&complex.shape[..], last].concat()))
}

impl<'g> Printer<'g> {
    /// Gives the name of the result.
    pub(super) fn repack_complex(&mut self, site: Site<'_, 'g>) -> Name {
        let (from, to) = (site.graph.ty(site.node.operands[0]), site.graph.ty(site.node.result(0)));
        let mut value = site.operands[0];
        if from.dtype.is_complex() {
            value = self.split(site, value, from);
        }
        if from.dtype.real() != to.dtype.real() {
            let ([.., from], [.., to]) = (part_types(from), part_types(to));
            value = self.step(site, format_args!("bitcast_convert {value} : ({from}) -> {to}"));
        }
        if to.dtype.is_complex() { self.join(site, value, to) } else { value }
    }

    fn split(&mut self, site: Site<'_, 'g>, value: Name, complex: &TensorType) -> Name {
        let ([part, column, pairs], axis) = (part_types(complex), complex.rank());
        let [real, imaginary] = ["real", "imag"].map(|op| {
            let value = self.step(site, format_args!("{op} {value} : ({complex}) -> {part}"));
            self.step(site, format_args!("reshape {value} : ({part}) -> {column}"))
        });
        self.step(site, format_args!("concatenate {real}, {imaginary}, dim = {axis} : ({column}, {column}) -> {pairs}"))
    }

    fn join(&mut self, site: Site<'_, 'g>, value: Name, complex: &TensorType) -> Name {
        let [part, column, pairs] = part_types(complex);
        let whole_axes: String = complex.shape.iter().map(|extent| format!("0:{extent}, ")).collect();
        let [real, imaginary] = ["0:1", "1:2"].map(|last| {
            let value = self.step(site, format_args!("slice {value} [{whole_axes}{last}] : ({pairs}) -> {column}"));
            self.step(site, format_args!("reshape {value} : ({column}) -> {part}"))
        });
        self.step(site, format_args!("complex {real}, {imaginary} : {complex}"))
    }

    /// Writes an op that a node needs beside its own, and gives the name of the result.
    pub(super) fn step(&mut self, site: Site<'_, 'g>, op: impl Display) -> Name {
        let (name, location) = (Name::Only(self.op_count), self.aliases.suffix(&site.node.location));
        self.op_count += 1;
        self.line(format_args!("{name} = stablehlo.{op}{location}"));
        name
    }
}
