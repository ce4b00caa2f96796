//! Which column of a table, or key of an object, holds the grid, and which holds its id.
//!
//! One rule serves CSV, JSON and Parquet: `grid` is preferred to `dungeon`, and case matters only
//! if it tells two names apart.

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

/// What a column is wanted for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Grid,
    Id,
}

impl Columns {
    pub(super) fn needs_id(&self) -> bool {
        self.id.is_some() && self.outer_id.is_none()
    }

    pub fn id_name(&self) -> &str {
        self.id.as_deref().unwrap_or("id")
    }

    /// The names that are looked for, the best first.
    pub(super) fn names(&self, role: Role) -> impl Iterator<Item = &str> {
        let names = match (role, &self.grid) {
            (Role::Id, _) => [Some(self.id_name()), None],
            (Role::Grid, Some(name)) => [Some(name.as_str()), None],
            (Role::Grid, None) => ["grid", "dungeon"]
                .map(|name| (!name.eq_ignore_ascii_case(self.id_name())).then_some(name)),
        };
        names.into_iter().flatten()
    }

    /// How well a name suits a role, if it does at all. Lower is better.
    pub(super) fn rank(&self, role: Role, name: &str) -> Option<usize> {
        let (preference, wanted) = self
            .names(role)
            .enumerate()
            .find(|(_, wanted)| wanted.eq_ignore_ascii_case(name))?;
        Some(2 * preference + usize::from(wanted != name))
    }

    /// The places of the grid and of the id among a table's `names`.
    pub(super) fn find(
        &self,
        names: &[impl AsRef<str>],
    ) -> Result<(usize, Option<usize>), ReadError> {
        let place = |role| {
            let mut choice = Choice::default();
            for (at, name) in names.iter().enumerate() {
                if choice.prefers(self.rank(role, name.as_ref())) {
                    choice.best = Some(at);
                }
            }
            if choice.is_tied {
                return Err(self.several(role, names));
            }
            Ok(choice.best)
        };
        let grid = place(Role::Grid)?.ok_or_else(|| self.missing(Role::Grid, names))?;
        match place(Role::Id)? {
            None if self.needs_id() => Err(self.missing(Role::Id, names)),
            id => Ok((grid, id)),
        }
    }

    pub(super) fn missing(&self, role: Role, names: &[impl AsRef<str>]) -> ReadError {
        ReadError::malformed(self.describe("there is no column", role, names))
    }

    pub(super) fn several(&self, role: Role, names: &[impl AsRef<str>]) -> ReadError {
        let message = self.describe("there are several columns", role, names);
        ReadError::binary(AmbiguousInput, message)
    }

    fn describe(&self, problem: &str, role: Role, names: &[impl AsRef<str>]) -> String {
        let wanted = self.names(role).map(quote).collect::<Vec<_>>().join(" or ");
        let flag = match role {
            Role::Grid => "--grid-column",
            Role::Id => "--id-column",
        };
        if names.is_empty() {
            return format!("{problem} named {wanted}, nor any other, for {flag} to choose");
        }
        let names = listed(names);
        format!("{problem} named {wanted} among {names}; choose one with {flag}")
    }
}

/// The best column for a role, among those seen so far.
pub(super) struct Choice<T> {
    pub best: Option<T>,
    /// Whether another column has as good a name.
    pub is_tied: bool,
    rank: usize,
}

impl<T> Default for Choice<T> {
    fn default() -> Self {
        Self {
            best: None,
            is_tied: false,
            rank: usize::MAX,
        }
    }
}

impl<T> Choice<T> {
    /// Weighs the next column. If it is the best so far, the caller stores it.
    pub fn prefers(&mut self, rank: Option<usize>) -> bool {
        let Some(rank) = rank.filter(|&rank| rank <= self.rank) else {
            return false;
        };
        self.is_tied = rank == self.rank;
        self.rank = rank;
        !self.is_tied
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
