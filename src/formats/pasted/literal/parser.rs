//! The inside of a literal, where nothing but cells, separators and comments may stand.

use super::scanner::{Opener, Scanner};
use super::{MAX_GRIDS, no_grid, too_many};
use crate::formats::builder::Builder;
use crate::formats::error::{AmbiguousInput, ErrorAtOffset, Parsed, quote};
use crate::formats::integers::short_integers;
use crate::formats::number::{self, BadNumber};
use crate::formats::pasted::Found;
use crate::solver::GridBuf;

/// Methods that leave the cells as they are.
const CONVERSIONS: [&str; 3] = [".to_vec()", ".tolist()", ".astype(int)"];

pub struct Parser<'a> {
    pub scanner: Scanner<'a>,
    builder: Builder,
    /// Whether this grid has commas between cells. In `[1, 2 -3]` the space is no separator.
    commas: Option<bool>,
}

impl<'a> Parser<'a> {
    pub fn new(scanner: Scanner<'a>) -> Self {
        Self {
            scanner,
            builder: Builder::default(),
            commas: None,
        }
    }

    /// A list of grids, each of which fails alone.
    pub fn stack(&mut self, found: &mut Vec<Found>) -> Parsed<()> {
        self.list(&mut |parser, _| {
            let start = parser.scanner;
            if found.len() >= MAX_GRIDS {
                return Err(too_many(start.at));
            } else if start.opener().is_none() {
                return Err(parser.expected("a grid in brackets"));
            }
            found.push(parser.alone(Self::grid)?);
            parser.scanner.eat(",");
            Ok(())
        })
    }

    /// Reads one grid. If it is bad but its brackets match, the text after them can still be read.
    pub fn alone(&mut self, read: fn(&mut Self) -> Parsed<GridBuf>) -> Parsed<Found> {
        let start = self.scanner;
        self.builder.clear();
        self.commas = None;
        let error = match read(self) {
            Ok(grid) => return Ok((start.at, Ok(grid))),
            Err(error) => error,
        };
        self.scanner = start;
        let mut open = Vec::new();
        while !self.scanner.skip_blank().is_empty() {
            match self.scanner.token().text {
                "[" => open.push(b']'),
                "{" => open.push(b'}'),
                "(" => open.push(b')'),
                close @ ("]" | "}" | ")") if open.pop() != close.bytes().next() => break,
                _ if open.is_empty() && self.scanner.at > error.at => {
                    return Ok((start.at, Err(error)));
                }
                _ => {}
            }
        }
        Err(error)
    }

    /// `[[1, 2], [3, 4]]`, with or without commas between the rows.
    pub fn grid(&mut self) -> Parsed<GridBuf> {
        let start = self.scanner.at;
        self.list(&mut |parser, _| {
            parser.row()?;
            parser.scanner.eat(",");
            Ok(())
        })?;
        self.builder.finish(start)
    }

    /// `[1 2; 3 4]`, as in MATLAB and Julia, where a line end also ends a row.
    pub fn matrix(&mut self) -> Parsed<GridBuf> {
        let start = self.scanner.at;
        self.list(&mut |parser, closer| {
            let row = parser.scanner.at;
            loop {
                parser.cell()?;
                let end = parser.scanner.at;
                parser.scanner.eat(",");
                let is_last = parser.scanner.skip_blank().starts_with(closer);
                let ends_line = parser.scanner.text[end..parser.scanner.at].contains('\n');
                if parser.scanner.eat(";") || is_last || ends_line {
                    return parser.builder.end_row(row);
                }
            }
        })?;
        self.builder.finish(start)
    }

    /// `[1, 2]` and `[3, 4]` with no brackets around them, as printing each row leaves them.
    pub fn bare_rows(&mut self) -> Parsed<Found> {
        let start = self.scanner.at;
        self.builder.clear();
        self.commas = None;
        loop {
            self.row()?;
            self.scanner.eat(",");
            let mut next = self.scanner;
            if !next.skip_blank().starts_with(['[', '{']) {
                break;
            } else if next.text[self.scanner.at..next.at].matches('\n').count() > 1 {
                let message = "the blank line or comment above may end a grid";
                let advice = "remove it, or put brackets around each grid";
                return Err(ErrorAtOffset::ambiguous(next.at, message, advice));
            }
            self.scanner = next;
        }
        // One list may be a flattened grid, and `[1] [2]` may be one row.
        if self.builder.rows == 1 || self.builder.cols == 1 {
            return Err(no_grid(start));
        }
        Ok((start, self.builder.finish(start)))
    }

    /// A list of any kind. `item` is given its closer, and takes the separator after each item.
    fn list(&mut self, item: &mut dyn FnMut(&mut Self, &str) -> Parsed<()>) -> Parsed<()> {
        let mut wrappers = 0;
        let closer = loop {
            self.scanner.skip_blank();
            match self.scanner.opener() {
                Some(Opener::Wrapper { length }) => {
                    self.scanner.at += length;
                    wrappers += 1;
                }
                Some(Opener::List { length, closer }) => {
                    self.scanner.at += length;
                    break closer;
                }
                None => return Err(self.expected("a row in brackets")),
            }
        };
        while !self.scanner.skip_blank().starts_with(closer) {
            item(self, closer)?;
        }
        self.scanner.at += closer.len();
        for _ in 0..wrappers {
            self.end_wrapper()?;
        }
        while CONVERSIONS.iter().any(|method| self.scanner.eat(method)) {}
        Ok(())
    }

    /// The `, dtype=np.int32)` after a list.
    fn end_wrapper(&mut self) -> Parsed<()> {
        if self.scanner.eat(",") && !self.scanner.skip_blank().starts_with(')') {
            if self.scanner.eat("dtype") {
                self.scanner.eat("=");
            }
            self.scanner.skip_blank();
            let rest = self.scanner.rest();
            let dtype = rest.split([',', ')', ' ', '\n']).next().unwrap_or(rest);
            let name = dtype
                .trim_matches(['"', '\''])
                .rsplit('.')
                .next()
                .unwrap_or(dtype);
            if !matches!(
                name.trim_end_matches(char::is_numeric),
                "int" | "uint" | "long" | "float" | "object"
            ) {
                return Err(self.expected("a type of number"));
            }
            self.scanner.at += dtype.len();
            self.scanner.eat(",");
        }
        if self.scanner.eat(")") {
            Ok(())
        } else {
            Err(self.expected("`)`"))
        }
    }

    fn row(&mut self) -> Parsed<()> {
        self.scanner.skip_blank();
        let start = self.scanner.at;
        self.list(&mut |parser, closer| {
            if parser.take_short_cells() {
                return Ok(());
            }
            parser.cell()?;
            let comma = parser.scanner.eat(",");
            let is_last = parser.scanner.skip_blank().starts_with(closer);
            if !is_last && *parser.commas.get_or_insert(comma) != comma {
                let separator = if comma { "spaces alone" } else { "commas" };
                return Err(
                    parser.expected(&format!("{separator} between all cells, or `{closer}`"))
                );
            }
            Ok(())
        })?;
        self.builder.end_row(start)
    }

    /// The fast path, for cells as JSON writes them. Says whether it took any.
    fn take_short_cells(&mut self) -> bool {
        if self.commas != Some(true) {
            return false;
        }
        let text = self.scanner.rest().as_bytes();
        let (rest, _) = short_integers(text, b", ", &mut self.builder.cells);
        let (rest, _) = short_integers(rest, b",", &mut self.builder.cells);
        self.scanner.at += text.len() - rest.len();
        rest.len() < text.len()
    }

    fn cell(&mut self) -> Parsed<()> {
        let rest = self.scanner.skip_blank();
        let mut ahead = self.scanner;
        let token = ahead.cell();
        if token.is_empty() && !rest.starts_with(',') || token.starts_with(['[', '{']) {
            return Err(self.expected("a number"));
        }
        let at = std::mem::replace(&mut self.scanner, ahead).at;
        let unquoted = ["\"\"", "\"", "'"]
            .into_iter()
            .find_map(|quote| token.strip_prefix(quote)?.strip_suffix(quote));
        match unquoted {
            Some(text) => self.builder.push_text(at, text)?,
            None => self.builder.cells.push(value(token, at)?),
        }
        Ok(())
    }

    fn expected(&mut self, what: &str) -> ErrorAtOffset {
        let rest = self.scanner.skip_blank();
        let error = ErrorAtOffset::expected(what, self.scanner.at, rest.as_bytes());
        if rest.is_empty() {
            let end = self.scanner.text.trim_end().len();
            ErrorAtOffset::malformed(end, "the text ends with a bracket still open")
        } else if number::is_ellipsis(rest.as_bytes()) {
            BadNumber::NotANumber.error(self.scanner.at, b"...")
        } else if rest.starts_with([';', '*']) || rest.starts_with("for ") {
            error.hint("repeat syntax is not read, so write out every cell")
        } else {
            error
        }
    }
}

/// The value of a cell at offset `at`, such as `-4`, `4.`, `1_000`, `4L` or `np.int64(4)`.
fn value(token: &str, at: usize) -> Parsed<i32> {
    const SUFFIXES: &[&str] = &["i8", "i16", "i32", "i64", "isize", "LL", "L", "n", "f"];

    if number::is_zero_padded(token.as_bytes()) {
        let cause = "starts with 0, so it may be octal, or the end of a number like 1,000";
        let message = format!("{} {cause}", quote(token));
        return Err(ErrorAtOffset::new(AmbiguousInput, at, message));
    }
    number::parse(token.as_bytes()).or_else(|_| {
        let bare = match token.split_once('(') {
            Some((name, rest)) if name.starts_with("np.int") || name.starts_with("np.float") => {
                rest.strip_suffix(')')
            }
            _ => SUFFIXES
                .iter()
                .find_map(|suffix| token.strip_suffix(suffix)),
        };
        let digits = bare.unwrap_or(token);
        let parsed = match number::starts_number(digits) {
            true => number::parse(digits.replace('_', "").as_bytes()),
            false => Err(BadNumber::NotANumber),
        };
        parsed.map_err(|bad| bad.error(at, token.as_bytes()))
    })
}
