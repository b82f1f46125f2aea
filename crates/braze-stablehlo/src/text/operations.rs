//! What all ops have in common: names of values, regions, and the generic form.

use super::attributes::Entries;
use super::locations::Place;
use super::types::{self, Types};
use super::{Parser, ROUND};
use crate::opcode::Syntax;
use crate::opcode::forms::Form;
use crate::record::{Block, OpName, Operation, Type, ValueId};
use braze_ir::{Location, MAX_NESTING, Result};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::ops::Range;
use std::rc::Rc;

/// What follows from an op's name.
#[derive(Clone)]
pub(super) struct Kind<'a> {
    pub name: Rc<OpName<'a>>,
    form: Form,
}

/// An op that is being read.
pub(super) struct Draft<'a> {
    pub kind: Kind<'a>,
    /// The offset of its name.
    pub start: usize,
    pub place: Place,
    pub operands: SmallVec<[ValueId; 4]>,
    pub attributes: Entries<'a>,
    pub regions: Vec<Block<'a>>,
    pub results: Types,
}

impl<'a> Draft<'a> {
    pub fn new(kind: Kind<'a>, start: usize, place: Place) -> Self {
        let (operands, attributes, regions, results) = Default::default();
        Self { kind, start, place, operands, attributes, regions, results }
    }
}

/// A value's name, with the offset at which it is given.
pub(super) type Name<'a> = (&'a str, usize);

#[derive(Clone)]
pub(super) struct Argument<'a> {
    /// `None` if the text only implies the argument.
    pub name: Option<Name<'a>>,
    pub ty: Rc<Type>,
    pub place: Place,
}

#[derive(Default)]
pub(super) struct Scope<'a> {
    /// The declared type of each value.
    pub types: Vec<Rc<Type>>,
    values: FxHashMap<&'a str, Range<ValueId>>,
    /// The names that the open regions define, each with what it meant outside.
    defined: Vec<(&'a str, Option<Range<ValueId>>)>,
    /// The first value of the innermost region.
    region_start: ValueId,
    open_regions: usize,
}

impl Scope<'_> {
    fn next_value(&self) -> ValueId {
        self.types.len() as ValueId
    }
}

impl<'a> Parser<'a, '_> {
    pub(super) fn kind(&mut self, spelling: &'a str) -> Kind<'a> {
        let kind = self.kinds.entry(spelling).or_insert_with(|| {
            let (dialect, name) = qualify(spelling);
            let Syntax { opcode, text: form, .. } = Syntax::new(dialect, name);
            Kind { name: Rc::new(OpName { dialect, name, opcode }), form }
        });
        kind.clone()
    }

    pub(super) fn operation(&mut self) -> Result<Operation<'a>> {
        let place = Place::own(self.cursor.position());
        let mut names = SmallVec::<[(Name, u32); 2]>::new();
        if self.cursor.at(b'%') {
            self.separated(|parser| {
                let name = parser.value_name()?;
                let count = if parser.cursor.eat(":") { parser.cursor.digits("a number of results")? } else { 1 };
                names.push((name, count));
                Ok(())
            })?;
            self.cursor.expect("=")?;
        }

        let (start, is_generic) = (self.cursor.offset(), self.cursor.at(b'"'));
        let spelling = if is_generic { self.string()? } else { self.cursor.word("an op")? };
        let mut draft = Draft::new(self.kind(spelling), start, place);
        let form = draft.kind.form;
        if is_generic { self.generic(&mut draft) } else { self.pretty(&mut draft, form) }?;
        self.trailing_location(&mut draft)?;
        let operation = self.finish(draft);

        let (named, count) = (names.iter().map(|&(_, count)| u64::from(count)).sum::<u64>(), operation.results.len());
        if !names.is_empty() && named != count as u64 {
            let message = format_args!("this op has {count} results, but {named} are named");
            return Err(self.cursor.error_at(start, message));
        }
        let mut first = operation.results.start;
        for (name, count) in names {
            self.define(name, first..first + count)?;
            first += count;
        }
        Ok(operation)
    }

    pub(super) fn trailing_location(&mut self, draft: &mut Draft) -> Result<()> {
        if draft.place.link.is_none() {
            draft.place.link = self.location()?;
        }
        Ok(())
    }

    pub(super) fn finish(&mut self, draft: Draft<'a>) -> Operation<'a> {
        self.locations.places.push(draft.place);
        let first = self.scope.next_value();
        self.scope.types.extend(draft.results);
        Operation {
            name: draft.kind.name,
            operands: draft.operands,
            results: first..self.scope.next_value(),
            properties: (!draft.attributes.is_empty()).then(|| draft.attributes.into()),
            attributes: None,
            regions: draft.regions.into(),
            location: Location::UNKNOWN,
        }
    }

    /// `(operands) <{properties}> (regions) {attributes} : (types) -> types`
    pub(super) fn generic(&mut self, draft: &mut Draft<'a>) -> Result<()> {
        draft.operands = self.collect(ROUND, Self::operand)?;
        if self.cursor.at(b'[') {
            return Err(self.cursor.unsupported_at(self.cursor.offset(), "a branch to another block is not supported"));
        }
        if self.cursor.eat("<") {
            self.op_attributes(&mut draft.attributes)?;
            self.cursor.expect(">")?;
        }
        self.region_list(draft)?;
        self.op_attributes(&mut draft.attributes)?;
        self.signature(draft)
    }

    pub(super) fn region_list(&mut self, draft: &mut Draft<'a>) -> Result<()> {
        if self.cursor.at(b'(') {
            draft.regions = self.collect(ROUND, |parser| parser.region(&[]))?;
        }
        Ok(())
    }

    /// `: (types) -> types`
    pub(super) fn signature(&mut self, draft: &mut Draft<'a>) -> Result<()> {
        self.cursor.expect(":")?;
        let (start, (inputs, results)) = (self.cursor.offset(), self.function_type()?);
        draft.results = results;
        self.check_types(start, "operand", &draft.operands, &inputs)
    }

    /// Checks values against the types that the text gives for them at `offset`.
    pub(super) fn check_types(&self, offset: usize, role: &str, values: &[ValueId], given: &[Rc<Type>]) -> Result<()> {
        if values.len() != given.len() {
            let (values, given) = (values.len(), given.len());
            return Err(self.cursor.error_at(offset, format_args!("{values} {role}s are given {given} types")));
        }
        for (position, (&value, given)) in values.iter().zip(given).enumerate() {
            let actual = &self.scope.types[value as usize];
            if !Rc::ptr_eq(actual, given) && !types::agree(actual, given) {
                return Err(self.cursor.error_at(offset, format_args!("{role} {position} is {actual}, not {given}")));
            }
        }
        Ok(())
    }

    pub(super) fn value_name(&mut self) -> Result<Name<'a>> {
        let start = self.cursor.offset();
        Ok((self.cursor.name(b'%', "a value")?, start))
    }

    pub(super) fn operand(&mut self) -> Result<ValueId> {
        let (name, start) = self.value_name()?;
        let is_numbered = matches!(self.cursor.rest(), [b'#', b'0'..=b'9', ..]) && self.cursor.eat("#");
        let number = if is_numbered { self.cursor.digits("the number of a result")? } else { 0 };
        let Some(values) = self.scope.values.get(name) else {
            return Err(self.cursor.error_at(start, "this value is not defined here"));
        };
        let missing = || self.cursor.error_at(start, format_args!("there are only {} results", values.len()));
        values.clone().nth(number).ok_or_else(missing)
    }

    fn define(&mut self, (name, offset): Name<'a>, values: Range<ValueId>) -> Result<()> {
        let outside = self.scope.values.insert(name, values);
        if outside.as_ref().is_some_and(|earlier| earlier.start >= self.scope.region_start) {
            return Err(self.cursor.error_at(offset, "this value is defined twice"));
        }
        self.scope.defined.push((name, outside));
        Ok(())
    }

    /// `%name: type loc(...)`
    pub(super) fn argument(&mut self) -> Result<Argument<'a>> {
        let (mut place, name) = (Place::own(self.cursor.position()), Some(self.value_name()?));
        self.cursor.expect(":")?;
        let ty = self.ty()?;
        place.link = self.location()?;
        Ok(Argument { name, ty, place })
    }

    /// A block that has its arguments, and no ops yet.
    pub(super) fn open_block(&mut self, arguments: &[Argument<'a>]) -> Result<Block<'a>> {
        let first = self.scope.next_value();
        for (value, argument) in (first..).zip(arguments) {
            self.scope.types.push(argument.ty.clone());
            self.locations.places.push(argument.place);
            if let Some(name) = argument.name {
                self.define(name, value..value + 1)?;
            }
        }
        let argument_locations = vec![Location::UNKNOWN; arguments.len()];
        let (arguments, argument_names) = (first..self.scope.next_value(), vec![None; arguments.len()]);
        Ok(Block { arguments, argument_locations, argument_names, operations: Vec::new() })
    }

    /// A region in braces. Its arguments are those that the op has declared, or else those of its label.
    pub(super) fn region(&mut self, declared: &[Argument<'a>]) -> Result<Block<'a>> {
        // The module and a function are two levels that the graph does not have.
        if self.scope.open_regions == MAX_NESTING + 2 {
            let message = format_args!("regions nest more than {MAX_NESTING} deep");
            return Err(self.cursor.unsupported_at(self.cursor.offset(), message));
        }
        self.cursor.expect("{")?;
        let labelled = if declared.is_empty() && self.cursor.at(b'^') { self.block_label()? } else { Vec::new() };
        let outer = (self.scope.region_start, self.scope.open_regions, self.scope.defined.len());
        (self.scope.region_start, self.scope.open_regions) = (self.scope.next_value(), outer.1 + 1);

        let mut block = self.open_block(if declared.is_empty() { &labelled } else { declared })?;
        while !self.cursor.eat("}") {
            if self.cursor.at(b'^') {
                return Err(self.cursor.unsupported_at(self.cursor.offset(), "a second block is not supported"));
            }
            block.operations.push(self.operation()?);
        }

        (self.scope.region_start, self.scope.open_regions) = (outer.0, outer.1);
        for (name, outside) in self.scope.defined.drain(outer.2..) {
            match outside {
                Some(values) => self.scope.values.insert(name, values),
                None => self.scope.values.remove(name),
            };
        }
        Ok(block)
    }

    fn block_label(&mut self) -> Result<Vec<Argument<'a>>> {
        self.cursor.name(b'^', "the name of a block")?;
        let arguments = if self.cursor.at(b'(') { self.collect(ROUND, Self::argument)? } else { Vec::new() };
        self.cursor.expect(":").map(|()| arguments)
    }
}

/// The dialect and the name. As in bytecode, functions, calls and returns count as StableHLO's.
fn qualify(spelling: &str) -> (&str, &str) {
    match spelling.split_once('.') {
        Some(("func", name @ ("func" | "call" | "return")) | ("sdy", name @ "constant")) => ("stablehlo", name),
        Some(qualified) => qualified,
        None if matches!(spelling, "call" | "return") => ("stablehlo", spelling),
        None => ("builtin", spelling),
    }
}
