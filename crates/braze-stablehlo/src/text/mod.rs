//! Reads MLIR text: the generic form of any op, and the pretty forms of the dialects that StableHLO programs use.
//!
//! The reader is one pass of recursive descent straight over the bytes. It checks the syntax, the names of values and
//! the types that their uses repeat. What an op means, and whether Braze supports it, is left to the importer.

mod attributes;
mod cursor;
mod dimensions;
mod literals;
mod locations;
mod numbers;
mod operations;
mod pretty;
mod quantized;
mod shardings;
mod structured;
mod types;

use crate::opcode::Opcode;
use crate::record::{Attribute, Block, Operation, Program, Type};
use braze_ir::Result;
use cursor::Cursor;
use literals::Resources;
use locations::{Locations, Place};
use operations::{Draft, Kind, Scope};
use rustc_hash::FxHashMap;
use std::rc::Rc;
use std::sync::Arc;

/// Holds the strings whose escapes had to be decoded, which cannot borrow from the text.
pub(crate) type Arena = bumpalo::Bump;

/// How deep attributes and types may nest.
const MAX_DEPTH: usize = 64;

struct Parser<'a, 'f> {
    cursor: Cursor<'a, 'f>,
    arena: &'a Arena,
    scope: Scope<'a>,
    locations: Locations<'a>,
    resources: Resources<'a>,
    /// By their spelling.
    kinds: FxHashMap<&'a str, Kind<'a>>,
    /// By their spelling, which may be an alias.
    known_types: FxHashMap<&'a str, Rc<Type>>,
    /// Each with the number of levels that it has.
    attribute_aliases: FxHashMap<&'a str, (Attribute<'a>, usize)>,
    /// The number of attributes and types that are open, and the greatest that it has been.
    depth: usize,
    deepest: usize,
}

/// `first_line` is the number, from 1, of the line of `file` on which `text` starts.
pub(crate) fn parse<'a>(text: &'a str, file: &str, first_line: u32, arena: &'a Arena) -> Result<Program<'a>> {
    let mut parser = Parser {
        cursor: Cursor::new(text, file, first_line),
        arena,
        scope: Scope::default(),
        locations: Locations::default(),
        resources: Resources::default(),
        kinds: FxHashMap::default(),
        known_types: FxHashMap::default(),
        attribute_aliases: FxHashMap::default(),
        depth: 0,
        deepest: 0,
    };
    let mut module = parser.module()?;
    parser.locations.assign(&parser.cursor, Arc::from(file), &mut module)?;
    Ok(Program { module, types: parser.scope.types })
}

impl<'a> Parser<'a, '_> {
    /// The one module that the text holds, or else a module around all its ops.
    fn module(&mut self) -> Result<Operation<'a>> {
        let place = Place::own(self.cursor.position());
        let mut operations = Vec::new();
        while let Some(next) = self.cursor.peek() {
            match next {
                b'#' => self.attribute_alias()?,
                b'!' => self.type_alias()?,
                b'{' => self.metadata()?,
                _ => operations.push(self.operation()?),
            }
        }
        if let [only] = &operations[..]
            && only.name.opcode == Opcode::Module
        {
            return Ok(operations.remove(0));
        }
        let mut module = Draft::new(self.kind("module"), 0, place);
        module.regions.push(Block { operations, ..self.open_block(&[])? });
        Ok(self.finish(module))
    }

    /// Reads a part of an attribute or a type.
    fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.reach(1)?;
        self.depth += 1;
        let part = read(self);
        self.depth -= 1;
        part
    }

    fn reach(&mut self, levels: usize) -> Result<()> {
        self.deepest = self.deepest.max(self.depth + levels);
        if self.deepest > MAX_DEPTH {
            let message = format_args!("attributes, types and locations nest more than {MAX_DEPTH} deep");
            return Err(self.cursor.unsupported_at(self.cursor.offset(), message));
        }
        Ok(())
    }

    /// Reads any number of items, with commas between them, inside a pair of brackets.
    fn list(&mut self, [open, close]: [&str; 2], item: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        self.cursor.expect(open)?;
        if self.cursor.eat(close) {
            return Ok(());
        }
        self.separated(item)?;
        if self.cursor.eat(close) { Ok(()) } else { Err(self.cursor.expected(format_args!("`,` or `{close}`"))) }
    }

    /// Reads one or more items, with commas between them.
    fn separated(&mut self, mut item: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        item(self)?;
        while self.cursor.eat(",") {
            item(self)?;
        }
        Ok(())
    }

    /// Reads a list into a collection.
    fn collect<T, C: Default + Extend<T>>(
        &mut self,
        brackets: [&str; 2],
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<C> {
        let mut items = C::default();
        self.list(brackets, |parser| item(parser).map(|item| items.extend([item])))?;
        Ok(items)
    }
}

const ROUND: [&str; 2] = ["(", ")"];
const SQUARE: [&str; 2] = ["[", "]"];
const CURLY: [&str; 2] = ["{", "}"];
const ANGLED: [&str; 2] = ["<", ">"];
