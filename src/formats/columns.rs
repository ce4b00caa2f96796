//! Which column of a table, or key of an object, holds the grid, and which holds its id.

use super::entry::Id;
use super::error::{AmbiguousInput, ReadError, quote};

/// The names that the user gave, in place of the usual ones.
#[derive(Clone, Debug, Default)]
pub struct Columns {
    pub grid: Option<String>,
    pub id: Option<String>,
    /// The id that a partition's folder gives to its grids. Their files then need no column for it.
    pub outer_id: Id,
}

impl Columns {
    pub(super) fn are_named(&self) -> bool {
        self.grid.is_some() || self.id.is_some()
    }

    pub(super) fn needs_id(&self) -> bool {
        self.id.is_some() && self.outer_id.is_none()
    }

    pub(super) fn grid_names(&self) -> impl Iterator<Item = &str> {
        let usual: &[&str] = if self.grid.is_some() {
            &[]
        } else {
            &["grid", "dungeon"]
        };
        let usual = usual
            .iter()
            .copied()
            .filter(|&name| self.id.as_deref() != Some(name));
        self.grid.as_deref().into_iter().chain(usual)
    }

    pub fn id_name(&self) -> &str {
        self.id.as_deref().unwrap_or("id")
    }

    /// The places of the grid and of the id among a table's `names`.
    pub(super) fn find(
        &self,
        names: &[impl AsRef<str>],
    ) -> Result<(usize, Option<usize>), ReadError> {
        let grid = place(
            names,
            &self.grid_names().collect::<Vec<_>>(),
            "--grid-column",
        )?;
        match place(names, &[self.id_name()], "--id-column") {
            Err(error) if error.reason != AmbiguousInput && !self.needs_id() => Ok((grid, None)),
            id => Ok((grid, Some(id?))),
        }
    }
}

/// Where one of the `wanted` names stands. Case matters only if it tells two columns apart.
fn place(names: &[impl AsRef<str>], wanted: &[&str], flag: &str) -> Result<usize, ReadError> {
    let matching = |same: fn(&str, &str) -> bool| -> Vec<usize> {
        let is_wanted = |at: &usize| wanted.iter().any(|name| same(name, names[*at].as_ref()));
        (0..names.len()).filter(is_wanted).collect()
    };
    let exact = matching(|left, right| left == right);
    let found = if exact.is_empty() {
        matching(str::eq_ignore_ascii_case)
    } else {
        exact
    };
    let message = |problem| {
        let wanted = wanted.iter().map(quote).collect::<Vec<_>>().join(" or ");
        format!(
            "{problem} named {wanted} among {}; choose one with {flag}",
            listed(names)
        )
    };
    match found[..] {
        [] => Err(ReadError::malformed(message("there is no column"))),
        [at] => Ok(at),
        _ => Err(ReadError::binary(
            AmbiguousInput,
            message("there are several columns"),
        )),
    }
}

/// As many of the names as a message has room for.
pub fn listed(names: &[impl AsRef<str>]) -> String {
    let mut list = String::new();
    for (at, name) in names.iter().enumerate() {
        if list.len() > 400 {
            return format!("{list} and {} more", names.len() - at);
        }
        list += if at > 0 { ", " } else { "" };
        list += &quote(name.as_ref());
    }
    list
}
