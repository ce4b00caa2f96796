//! What may stand around a literal.
//!
//! A declaration may stand before it, and a line may give a name to one number, as `n = 3` and
//! `Output: 3` do. Anything else is prose, which only `solve` and `--format literal` pass over.
//! Prose holds no call, subscript or assignment, since code is not run and might change the grid.
//! A comparison changes nothing, so the constraints of a problem statement are prose.

use std::collections::HashSet;
use std::mem;

use super::declaration::{self, CONNECTORS};
use super::scanner::{Kind, Token};
use crate::formats::columns::Role;
use crate::formats::error::{ErrorAtOffset, LimitExceeded, Parsed, quote};
use crate::formats::{Format, Options};

/// The most tokens between the start of a line and a literal or the end of the line.
const MAX_TOKENS: usize = 1 << 16;
/// Quotes, and the marks of Markdown, which may stand on both sides of a literal.
const QUOTES: &[&str] = &["\"", "'", "`", "**"];
/// Operators that compare or point, and so change nothing.
const HARMLESS: &[&str] = &[
    "<", ">", "<=", ">=", "==", "!=", "->", "=>", ":", ":**", "!",
];

pub struct Around<'a> {
    text: &'a str,
    options: &'a Options,
    /// The tokens since the last literal or the start of the statement.
    tokens: Vec<Token<'a>>,
    /// Whether a literal stands just before them.
    follows_literal: bool,
    /// The quotes that opened before that literal, which must close after it.
    quotes: Vec<&'a str>,
    /// The names of the literals.
    names: HashSet<&'a str>,
    /// The first name that does not say `grid`, and whether any name does.
    other_name: Option<&'a str>,
    has_grid_name: bool,
    /// The first prose, where none is allowed. Code is reported before it, as no flag helps there.
    prose: Option<ErrorAtOffset>,
}

impl<'a> Around<'a> {
    pub fn new(text: &'a str, options: &'a Options) -> Self {
        Self {
            text,
            options,
            tokens: Vec::new(),
            follows_literal: false,
            quotes: Vec::new(),
            names: HashSet::new(),
            other_name: None,
            has_grid_name: false,
            prose: None,
        }
    }

    /// The last token, if it is on this line.
    pub fn previous(&self) -> Option<&'a str> {
        let Some(last) = self.tokens.last() else {
            return self.follows_literal.then_some("]");
        };
        let after = &self.text[self.offset(last.text) + last.text.len()..];
        (!after.trim_start_matches([' ', '\t']).starts_with('\n')).then_some(last.text)
    }

    pub fn push(&mut self, token: Token<'a>) -> Parsed<()> {
        if self.tokens.len() == MAX_TOKENS {
            let message = format!("a line has more words than the limit of {MAX_TOKENS}");
            return Err(ErrorAtOffset::new(
                LimitExceeded,
                self.offset(token.text),
                message,
            ));
        }
        // A label at the end of a line waits for its value, but not for more words.
        if self.previous().is_none() && token.kind == Kind::Word {
            self.end_statement()?;
        }
        let is_id = |name: &Token<'_>| self.options.columns.rank(Role::Id, name.text).is_some();
        let name = self
            .tokens
            .iter()
            .rev()
            .take(2)
            .find(|token| !QUOTES.contains(&token.text));
        if !self.options.one_grid && CONNECTORS.contains(&token.text) && name.is_some_and(is_id) {
            let message = "an id is not read beside a literal";
            let advice = "write JSON Lines, or CSV with the columns `id` and `grid`";
            return Err(ErrorAtOffset::malformed(self.offset(token.text), message).hint(advice));
        }
        self.tokens.push(token);
        Ok(())
    }

    pub fn end_line(&mut self) -> Parsed<()> {
        match self.tokens.last() {
            Some(last) if CONNECTORS.contains(&last.text) => Ok(()),
            _ => self.end_statement(),
        }
    }

    /// Takes a literal that starts at offset `start`.
    pub fn literal(&mut self, start: usize) -> Parsed<()> {
        let all = mem::take(&mut self.tokens);
        let mut tokens = self.after_literal(&all)?;
        if self.follows_literal && all.is_empty() {
            return Err(self.code(&self.text[start..]));
        }
        while let [before @ .., last] = tokens
            && QUOTES.contains(&last.text)
        {
            self.quotes.push(last.text);
            tokens = before;
        }
        let is_braced = self.text[start..].starts_with('{');
        let (prose, declaration) = tokens.split_at(declaration::start(tokens, is_braced));
        if let Some(name) = declaration::name(declaration) {
            self.name(name);
        } else if let Some(last) = prose.last().filter(|_| self.quotes.is_empty()) {
            let is_attached = self.offset(last.text) + last.text.len() == start;
            let leads = match last.kind {
                Kind::Mark => {
                    [",", ".", "?", "!", ":", ":**", "->", ")"].contains(&last.text)
                        && !(is_attached && last.text == ")")
                }
                _ => !is_attached,
            };
            if !leads {
                return Err(self.code(last.text));
            }
        }
        self.follows_literal = true;
        self.check_prose(prose)
    }

    pub fn finish(mut self) -> Parsed<()> {
        self.end_statement()?;
        if let Some(name) = self.other_name.filter(|_| self.has_grid_name) {
            let message = format!("{} may be a grid, or another part of a level", quote(name));
            let advice = "remove it, or give every grid the same kind of name";
            return Err(ErrorAtOffset::ambiguous(self.offset(name), message, advice));
        }
        self.prose.map_or(Ok(()), Err)
    }

    fn end_statement(&mut self) -> Parsed<()> {
        let all = mem::take(&mut self.tokens);
        let tokens = self.after_literal(&all)?;
        self.follows_literal = false;
        if self.names_number(tokens) {
            return Ok(());
        }
        self.check_prose(tokens)
    }

    /// Checks the tokens that touch the literal before them, and gives the others.
    fn after_literal<'t>(&mut self, mut tokens: &'t [Token<'a>]) -> Parsed<&'t [Token<'a>]> {
        if !self.follows_literal {
            return Ok(tokens);
        }
        let is_quoted = !self.quotes.is_empty();
        for quote in mem::take(&mut self.quotes) {
            match tokens {
                [first, rest @ ..] if first.text == quote => tokens = rest,
                _ => return Err(self.code(quote)),
            }
        }
        match tokens {
            [] => Ok(tokens),
            [dot, next, ..] if dot.text == "." && !next.is_spaced => Err(self.code(dot.text)),
            // A bracket closed too soon leaves a grid that looks whole, and its rest behind it.
            [comma, next, ..]
                if comma.text == ","
                    && (next.kind == Kind::Number || ["[", "{"].contains(&next.text)) =>
            {
                let message = "cells stand beside this grid, outside its brackets";
                Err(ErrorAtOffset::malformed(self.offset(next.text), message))
            }
            [end, rest @ ..] if [";", ",", "."].contains(&end.text) => Ok(rest),
            [first, ..] if is_quoted || ["?", "!", "}", "->", "`"].contains(&first.text) => {
                Ok(tokens)
            }
            [first, ..] if first.is_spaced && (first.kind == Kind::Word || first.text == "(") => {
                Ok(tokens)
            }
            [first, ..] => Err(self.code(first.text)),
        }
    }

    fn name(&mut self, name: &'a str) {
        self.names.insert(name);
        let lower = name.to_lowercase();
        let mut wanted = self.options.columns.names(Role::Grid);
        if wanted.any(|wanted| lower.contains(&wanted.to_lowercase())) {
            self.has_grid_name = true;
        } else {
            self.other_name.get_or_insert(name);
        }
    }

    /// `const int n = 3;` or `Output: 3`.
    fn names_number(&self, tokens: &[Token<'_>]) -> bool {
        let is_new_word =
            |token: &Token<'_>| token.kind == Kind::Word && !self.is_literal_name(token.text);
        let end = tokens.len() - usize::from(tokens.last().is_some_and(|it| it.text == ";"));
        matches!(&tokens[..end], [words @ .., connector, number]
            if !words.is_empty()
                && words.iter().all(is_new_word)
                && CONNECTORS.contains(&connector.text)
                && number.kind == Kind::Number)
    }

    fn check_prose(&mut self, tokens: &[Token<'a>]) -> Parsed<()> {
        let Some(first) = tokens.first() else {
            return Ok(());
        };
        let code = (0..tokens.len()).find(|&at| self.is_code(tokens, at));
        if let Some(at) = code.filter(|_| !is_constraint(tokens)) {
            return Err(self.code(tokens[at.saturating_sub(1)].text));
        } else if self.is_forced() {
            return Ok(());
        }
        let at = self.offset(first.text);
        if holds_cells(tokens) {
            let message = format!("the grid may be {} or a literal", self.quote_from(at));
            return Err(ErrorAtOffset::ambiguous(at, message, "remove one of them"));
        } else if !self.options.one_grid && self.prose.is_none() {
            let error = ErrorAtOffset::expected(
                "a literal or its declaration",
                at,
                &self.text.as_bytes()[at..],
            );
            self.prose = Some(error.hint("pass --format literal to pass over words"));
        }
        Ok(())
    }

    /// Whether the token at `at` makes a call, a subscript or an assignment, or works on a literal.
    fn is_code(&self, tokens: &[Token<'_>], at: usize) -> bool {
        let token = tokens[at];
        let before = at.checked_sub(1).map(|at| tokens[at]);
        let after = tokens.get(at + 1);
        let is_operator = |it: &Token<'_>| {
            it.text.starts_with([
                '+', '-', '*', '/', '%', '^', '|', '~', '<', '>', '=', '@', '&',
            ]) && !HARMLESS.contains(&it.text)
        };
        match (token.kind, token.text) {
            (Kind::Mark, "(" | "[") => {
                !token.is_spaced
                    && before.is_some_and(|it| {
                        it.kind == Kind::Word || [")", "]", "!"].contains(&it.text)
                    })
            }
            // A method or a pipe that goes on from the line above.
            (Kind::Mark, ".") => {
                before.is_none() && after.is_some_and(|it| !it.is_spaced && it.kind == Kind::Word)
            }
            (Kind::Mark, "|>" | "<-") => true,
            (Kind::Mark, mark) => {
                let is_rule = mark.len() > 2 && mark.bytes().all(|byte| byte == b'=');
                mark.contains('=') && !is_rule && !HARMLESS.contains(&mark)
            }
            (Kind::Word, word) if self.names.contains(word) => {
                let is_transposed = after.is_some_and(|it| it.text == "'" && !it.is_spaced)
                    && before.is_none_or(|it| it.text != "'")
                    && tokens.get(at + 2).is_none_or(|it| it.kind != Kind::Word);
                is_transposed || before.iter().chain(after).any(is_operator)
            }
            (Kind::Word, path) => self.is_literal_name(path),
            (Kind::Number, _) => false,
        }
    }

    /// Whether a word is a literal's name, or a part of that literal, such as `grid.T`.
    fn is_literal_name(&self, word: &str) -> bool {
        self.names.contains(word)
            || word
                .rsplit_once('.')
                .is_some_and(|(name, _)| self.names.contains(name))
    }

    fn is_forced(&self) -> bool {
        self.options.format == Some(Format::Literal)
    }

    fn code(&self, start: &str) -> ErrorAtOffset {
        let at = self.offset(start);
        let message = format!(
            "{} may change the grid, and code is not run",
            self.quote_from(at)
        );
        ErrorAtOffset::ambiguous(
            at,
            message,
            "keep only a literal with the cells that you mean",
        )
    }

    fn quote_from(&self, at: usize) -> String {
        quote(self.text[at..].lines().next().unwrap_or_default())
    }

    fn offset(&self, part: &str) -> usize {
        part.as_ptr().addr() - self.text.as_ptr().addr()
    }
}

/// Whether a line only compares, as `-1000 <= dungeon[i][j] <= 1000` does.
fn is_constraint(mut tokens: &[Token<'_>]) -> bool {
    let mut compares = false;
    while let [first, rest @ ..] = tokens {
        tokens = match (first.text, rest) {
            ("[", [index, close, after @ ..]) if index.kind == Kind::Word && close.text == "]" => {
                after
            }
            ("==" | "<=" | ">=" | "≤" | "≥", _) => {
                compares = true;
                rest
            }
            ("," | "." | ":" | "`" | "*" | "-" | "•" | "^", _) => rest,
            _ if first.kind == Kind::Mark => return false,
            _ => rest,
        };
    }
    compares
}

/// Whether prose holds another list, or a row of a table.
fn holds_cells(tokens: &[Token<'_>]) -> bool {
    let is_list =
        |pair: &[Token<'_>]| ["[", "{"].contains(&pair[0].text) && pair[1].kind == Kind::Number;
    // The `-01` of a date is no number of its own.
    let is_number = |at: usize| {
        let is_joined = at > 0
            && !tokens[at].is_spaced
            && (tokens[at - 1].kind != Kind::Mark || tokens[at - 1].text == ":");
        tokens[at].kind == Kind::Number && !is_joined
    };
    let mut numbers = 0;
    let mut run = 0;
    let mut longest_run = 0;
    for (at, token) in tokens.iter().enumerate() {
        if is_number(at) {
            numbers += 1;
            run += 1;
            longest_run = longest_run.max(run);
        } else if ![",", ";", "|", "&", "\""].contains(&token.text) {
            run = 0;
        }
    }
    let words = tokens
        .iter()
        .filter(|token| token.kind == Kind::Word)
        .count();
    let is_lone_loss =
        matches!(tokens, [cell] if cell.kind == Kind::Number && cell.text.starts_with('-'));
    tokens.windows(2).any(is_list)
        || longest_run > 2
        || longest_run == 2 && numbers >= words
        || is_lone_loss
}
