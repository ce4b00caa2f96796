//! The inside of a literal, where nothing but cells, separators and comments may stand.

use super::margin::Margin;
use super::syntax::{self, opener};
use crate::formats::builder::Builder;
use crate::formats::error::{ErrorAtOffset, Parsed};
use crate::formats::number::{self, BadNumber};
use crate::solver::GridBuf;

pub struct Parser<'a> {
    text: &'a str,
    pub at: usize,
    margin: Margin<'a>,
    builder: Builder,
    /// Whether this grid has commas between cells. In `[1, 2 -3]` the space is no separator.
    commas: Option<bool>,
}

impl<'a> Parser<'a> {
    pub fn new(text: &'a str, at: usize) -> Self {
        Self {
            text,
            at,
            margin: Margin::of(text, at),
            builder: Builder::default(),
            commas: None,
        }
    }

    /// `[[1, 2], [3, 4]]`.
    pub fn grid(&mut self) -> Parsed<GridBuf> {
        let start = self.at;
        (self.builder, self.commas) = (Builder::default(), None);
        self.list(Self::row)?;
        self.builder.finish(start)
    }

    /// `[1 2; 3 4]`, as in MATLAB and Julia, where a line end also ends a row.
    pub fn matrix(&mut self) -> Parsed<GridBuf> {
        let start = self.at;
        self.eat("[");
        while !self.eat("]") {
            let row = self.at;
            loop {
                self.cell()?;
                let end = self.at;
                self.eat(",");
                let is_last = self.rest().starts_with(']');
                if self.eat(";") || is_last || self.text[end..self.at].contains('\n') {
                    break;
                }
            }
            self.builder.end_row(row)?;
        }
        self.builder.finish(start)
    }

    /// `[1, 2]` and `[3, 4]` with nothing around them, as printing each row leaves them.
    pub fn bare_rows(&mut self) -> Parsed<GridBuf> {
        let start = self.at;
        while !self.rest().is_empty() {
            self.row()?;
            self.eat(",");
        }
        let grid = self.builder.finish(start)?;
        // One list may be a flattened grid, and `[1] [2]` may be one row.
        if self.builder.rows == 1 || self.builder.cols == 1 {
            return Err(super::no_grid(start));
        }
        Ok(grid)
    }

    /// A list of lists, with or without commas between them.
    pub fn list(&mut self, mut item: impl FnMut(&mut Self) -> Parsed<()>) -> Parsed<()> {
        let closer = self.open("a grid in brackets")?;
        while !self.eat(closer) {
            item(self)?;
            self.eat(".to_vec()");
            self.eat(",");
        }
        Ok(())
    }

    fn row(&mut self) -> Parsed<()> {
        let start = self.at;
        let closer = self.open("a row in brackets")?;
        while !self.eat(closer) {
            self.cell()?;
            let comma = self.eat(",");
            if !self.rest().starts_with(closer) && *self.commas.get_or_insert(comma) != comma {
                let separator = if comma { "spaces alone" } else { "commas" };
                return Err(self.expected(&format!("{separator} between all cells, or `{closer}`")));
            }
        }
        self.builder.end_row(start)
    }

    fn cell(&mut self) -> Parsed<()> {
        let rest = self.rest();
        let token = syntax::token(rest);
        if token.is_empty() && !rest.starts_with(',') || token.starts_with(['[', '{']) {
            return Err(self.expected("a number"));
        }
        self.builder.cells.push(syntax::cell(token, self.at)?);
        self.at += token.len();
        Ok(())
    }

    fn open(&mut self, what: &str) -> Parsed<&'static str> {
        let (length, closer) = opener(self.rest()).ok_or_else(|| self.expected(what))?;
        self.at += length;
        Ok(closer)
    }

    /// Skips what is blank, and gives the text after it.
    pub fn rest(&mut self) -> &'a str {
        let rest = self.margin.skip_blank(&self.text[self.at..]);
        self.at = self.text.len() - rest.len();
        rest
    }

    fn eat(&mut self, expected: &str) -> bool {
        let found = self.rest().starts_with(expected);
        self.at += if found { expected.len() } else { 0 };
        found
    }

    fn expected(&self, what: &str) -> ErrorAtOffset {
        let rest = &self.text[self.at..];
        let error = ErrorAtOffset::expected(what, self.at, rest.as_bytes());
        if rest.is_empty() {
            let end = self.text.trim_end().len();
            ErrorAtOffset::malformed(end, "the text ends with a bracket still open")
        } else if number::is_ellipsis(rest.as_bytes()) {
            BadNumber::NotANumber.error(self.at, b"...")
        } else if rest.starts_with([';', '*']) || rest.starts_with("for ") {
            error.hint("repeat syntax is not read, so write out every cell")
        } else {
            error
        }
    }
}
