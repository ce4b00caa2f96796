//! The tokens of code and prose, and how programming languages open a list.

use crate::formats::number::starts_number;

/// Calls whose arguments are the items of a list.
const LISTS: &[&str] = &[
    "",
    "Array",
    "Arrays.asList",
    "List",
    "List.of",
    "Seq",
    "Vector",
    "array",
    "arrayOf",
    "arrayListOf",
    "c",
    "intArrayOf",
    "list",
    "listOf",
    "longArrayOf",
    "mutableListOf",
    "rbind",
];
/// Calls that take one list and leave its cells as they are, from whichever module.
const WRAPPERS: &[&str] = &[
    "DataFrame",
    "Matrix",
    "array",
    "asarray",
    "from",
    "list",
    "matrix",
    "tensor",
];
/// Runs of these are one token, such as `:=` or `->`.
const OPERATORS: &str = "=<>!:+-*/%^|~";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// A word or a name, with its path: `np.array` is one.
    Word,
    Number,
    /// Punctuation or an operator.
    Mark,
}

#[derive(Clone, Copy)]
pub struct Token<'a> {
    pub text: &'a str,
    pub kind: Kind,
    /// Whether anything blank stands before it.
    pub is_spaced: bool,
}

pub enum Opener {
    /// A bracket, with whatever names its type, and the bracket that will close it.
    List { length: usize, closer: &'static str },
    /// The `np.array(` before a list.
    Wrapper { length: usize },
}

#[derive(Clone, Copy)]
pub struct Scanner<'a> {
    pub text: &'a str,
    pub at: usize,
    /// Whether the whole text is a comment, so that the marks that start its lines are a margin.
    is_commented: bool,
    /// Where the `...` of Python's prompt stands. Anywhere else it is cells that were left out.
    prompt_indent: Option<usize>,
}

impl<'a> Scanner<'a> {
    pub fn new(text: &'a str) -> Self {
        let mut lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
        let mut scanner = Self {
            text,
            at: 0,
            is_commented: lines.all(|line| comment_margin(line) > 0),
            prompt_indent: None,
        };
        scanner.start_line(0);
        scanner
    }

    pub fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    /// Moves to the line at offset `start`, and past its margin: a quotation's `>` or a prompt.
    pub fn start_line(&mut self, start: usize) {
        let line = self.text[start..].trim_start_matches([' ', '\t']);
        let indent = self.text.len() - start - line.len();
        if line.starts_with(">>> ") {
            self.prompt_indent = Some(indent);
        }
        let numbered_prompt = ["In [", "Out["].into_iter().find_map(|prompt| {
            let number = line.strip_prefix(prompt)?;
            number
                .trim_start_matches(char::is_numeric)
                .strip_prefix("]:")
        });
        let rest = match numbered_prompt.or(line.strip_prefix("...:")) {
            Some(rest) => rest,
            None if line.starts_with("... ") && self.prompt_indent == Some(indent) => &line[3..],
            None if self.is_commented => &line[comment_margin(line)..],
            None => line.trim_start_matches('>'),
        };
        self.at = self.text.len() - rest.len();
    }

    /// Skips what is blank inside a literal, line ends included, and gives the text after it.
    pub fn skip_blank(&mut self) -> &'a str {
        loop {
            self.skip_spaces();
            match self.rest().as_bytes() {
                [b'\n', ..] => self.start_line(self.at + 1),
                [b'/', b'/', ..] => self.skip_to_line_end(),
                _ => return self.rest(),
            }
        }
    }

    /// Skips spaces and comments, up to the end of the line.
    pub fn skip_spaces(&mut self) {
        loop {
            match self.rest().as_bytes() {
                [b'\\', b'\n', ..] => self.at += 2,
                // Markdown escapes brackets.
                [b' ' | b'\t', ..] | [b'\\', b'[' | b']', ..] => self.at += 1,
                [b'#', b'0'..=b'9', ..] => return,
                [b'#', ..] => self.skip_to_line_end(),
                [b'/', b'/', ..] if self.is_slash_comment() => self.skip_to_line_end(),
                [b'/', b'*', ..] => match self.rest()[2..].find("*/") {
                    Some(length) => self.at += length + 4,
                    None => self.at = self.text.len(),
                },
                [b'`', b'`', b'`', ..] if !self.line().contains(['[', '{', '(']) => {
                    self.skip_to_line_end();
                }
                _ => return,
            }
        }
    }

    /// `//` also divides in Python, so after a value it must be followed by words.
    fn is_slash_comment(&self) -> bool {
        let before = self.text[..self.at].trim_end_matches([' ', '\t']);
        let mut words = self.line()[2..].split_whitespace();
        let is_word = |word: &str| word.starts_with(char::is_alphabetic);
        before.is_empty()
            || before.ends_with(['\n', ';', ',', '{', '}'])
            || words.next().is_some_and(is_word) && words.next().is_some_and(is_word)
    }

    /// The rest of the line, or enough of it to tell what it is.
    fn line(&self) -> &'a str {
        start_of(self.rest(), 256)
            .lines()
            .next()
            .unwrap_or_default()
    }

    fn skip_to_line_end(&mut self) {
        self.at += self.rest().find('\n').unwrap_or(self.rest().len());
    }

    /// Takes `expected`, if it is next after what is blank.
    pub fn eat(&mut self, expected: &str) -> bool {
        let mut ahead = *self;
        let found = ahead.skip_blank().starts_with(expected);
        if found {
            *self = ahead;
            self.at += expected.len();
        }
        found
    }

    /// Takes the token that starts here.
    pub fn token(&mut self) -> Token<'a> {
        let rest = self.rest();
        let (kind, length) = if starts_number(start_of(rest, 2)) {
            (Kind::Number, 1 + name_length(&rest[1..]))
        } else if let length @ 1.. = name_length(rest) {
            (Kind::Word, length)
        } else {
            let is_operator = |&(at, mark): &(usize, char)| {
                OPERATORS.contains(mark) && !starts_number(start_of(&rest[at..], 2))
            };
            let operator = rest.char_indices().take_while(is_operator).count();
            (
                Kind::Mark,
                operator.max(rest.chars().next().map_or(0, char::len_utf8)),
            )
        };
        let is_spaced = self.text[..self.at].ends_with([' ', '\t', '\n']) || self.at == 0;
        self.at += length;
        Token {
            text: &rest[..length],
            kind,
            is_spaced,
        }
    }

    /// Takes the cell that starts here, as it is written, whether or not it is a number.
    pub fn cell(&mut self) -> &'a str {
        let rest = self.rest();
        let bytes = rest.as_bytes();
        let mut end = 0;
        // NumPy prints its scalars as `np.int64(4)`.
        let mut in_call = rest.starts_with("np.");
        while let [byte, after @ ..] = &bytes[end..] {
            match (byte, after) {
                (b')', _) if in_call => in_call = false,
                (b' ' | b'\t' | b'\n' | b',' | b';' | b']' | b'}' | b')' | b'#' | b'\\', _) => {
                    break;
                }
                (b'/', [b'/' | b'*', ..]) => break,
                _ => {}
            }
            end += 1;
        }
        self.at += end;
        &rest[..end]
    }

    /// What opens here, if anything does. Only listed constructors count, since `range(3)` and
    /// `vector<int>(3, 0)` do not list their cells.
    pub fn opener(&self) -> Option<Opener> {
        let text = start_of(self.rest(), 64);
        let list = |length, closer| Some(Opener::List { length, closer });
        if let Some(length) = typed_brace(text) {
            return list(length, "}");
        }
        let (path, rest) = text.split_at(text.find(['[', '{', '('])?);
        let name = path.rsplit(['.', ':']).next()?;
        let length = path.len() + 1;
        match rest.as_bytes()[0] {
            b'[' if matches!(path, "" | "&" | "@" | "vec!" | "&vec!" | "array!") => {
                list(length, "]")
            }
            b'{' if path.is_empty() => list(length, "}"),
            b'(' if name_length(path) == path.len() => {
                let holds_list = rest[1..].trim_start().starts_with(['[', '(']);
                if WRAPPERS.contains(&name) && (holds_list || !LISTS.contains(&path)) {
                    Some(Opener::Wrapper { length })
                } else {
                    list(length, ")").filter(|_| LISTS.contains(&path))
                }
            }
            _ => None,
        }
    }
}

/// At most `length` bytes of `text`.
pub fn start_of(text: &str, length: usize) -> &str {
    let end = (0..=length.min(text.len())).rfind(|&at| text.is_char_boundary(at));
    &text[..end.unwrap_or(0)]
}

/// The length of the word or the path, such as `np.array` or `Vec::from`, that starts `text`.
fn name_length(text: &str) -> usize {
    let is_letter = |c: char| c.is_alphanumeric() || c == '_';
    let mut rest = text.trim_start_matches(is_letter);
    while rest.len() < text.len()
        && let Some(next) = rest.strip_prefix('.').or(rest.strip_prefix("::"))
        && next.starts_with(is_letter)
    {
        rest = next.trim_start_matches(is_letter);
    }
    text.len() - rest.len()
}

/// The length of the `#`, `//` or `*` that starts a line of a comment.
fn comment_margin(line: &str) -> usize {
    let rest = line.trim_start_matches(['#', '/', '*', '>', '!']);
    match rest.as_bytes() {
        [] | [b' ' | b'\t' | b'\n', ..] => line.len() - rest.len(),
        _ => 0,
    }
}

/// The length of `new int[] {`, `vector<int>{` or `[]int{`.
fn typed_brace(text: &str) -> Option<usize> {
    let (name, _) = text.split_once('{')?;
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_:<>[](), ".contains(c);
    let is_new = ["new ", "new[", "new("]
        .iter()
        .any(|new| name.starts_with(new));
    let is_generic = name_length(name) > 0
        && name[name_length(name)..].starts_with('<')
        && name.trim_end().ends_with('>');
    let is_slice =
        name.starts_with('[') && name.ends_with(char::is_alphanumeric) && !name.contains(' ');
    ((is_new || is_generic || is_slice) && name.chars().all(is_plain)).then_some(name.len() + 1)
}
