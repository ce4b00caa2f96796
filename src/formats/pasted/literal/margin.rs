//! The marks that start each line of a comment, a quotation or a session at a prompt.

use super::syntax::line_before;

/// What starts the later lines of a literal, going by how its first line starts.
#[derive(Clone, Copy)]
pub struct Margin<'a> {
    mark: &'a str,
    /// Where the mark must stand. Anywhere else, `...` is cells that were left out.
    indent: Option<usize>,
}

impl<'a> Margin<'a> {
    /// The margin of the literal that starts at `at`.
    pub fn of(text: &'a str, at: usize) -> Self {
        let line = line_before(text, at);
        let words = line.trim_start();
        let rest = words.trim_start_matches(['#', '/', '*', '>', '!']);
        let (mark, indent) = match &words[..words.len() - rest.len()] {
            ">>>" => ("... ", Some(line.len() - words.len())),
            "" if words.starts_with("... ") => ("... ", Some(line.len() - words.len())),
            "" if words.starts_with("In [") || words.starts_with("...:") => ("...:", None),
            "/*" | "/**" => ("* ", None),
            mark => (mark, None),
        };
        Self { mark, indent }
    }

    /// What follows white space, margins, comments and line continuations.
    pub fn skip_blank(self, mut text: &str) -> &str {
        loop {
            text = text.trim_start_matches([' ', '\t', '\\']);
            text = match text.as_bytes() {
                [b'\n', ..] => self.strip(&text[1..]),
                [b'#', ..] | [b'/', b'/', ..] => text.find('\n').map_or("", |end| &text[end..]),
                [b'/', b'*', ..] => text[1..].split_once("*/").map_or("", |(_, rest)| rest),
                _ => return text,
            };
        }
    }

    fn strip(self, line: &str) -> &str {
        let words = line.trim_start_matches([' ', '\t']);
        let is_in_place = self
            .indent
            .is_none_or(|indent| indent == line.len() - words.len());
        words
            .strip_prefix(self.mark)
            .filter(|_| is_in_place)
            .unwrap_or(line)
    }
}
