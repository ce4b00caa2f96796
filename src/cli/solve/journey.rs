//! A route room by room, as the explanation and the picture tell it.

use crate::{client::rooms, wire::pb};

pub struct Journey {
    pub min_health: i64,
    pub steps: Vec<Step>,
    /// The first step after which health is lowest, unless it is lower still at the start.
    pub lowest: Option<usize>,
}

#[derive(Clone, Copy)]
pub struct Step {
    pub row: usize,
    pub col: usize,
    /// The health on leaving the room.
    pub health: i64,
}

impl Journey {
    pub fn new(min_health: i64, route: &pb::Route) -> Self {
        let steps: Vec<Step> = rooms(&route.moves)
            .zip(&route.health)
            .map(|((row, col), &health)| Step { row, col, health })
            .collect();
        let lowest = (0..steps.len()).min_by_key(|&step| steps[step].health);
        let lowest = lowest.filter(|&step| steps[step].health <= min_health);
        Self {
            min_health,
            steps,
            lowest,
        }
    }

    /// The step that crosses a room, if any does. Step `n` is `n` moves from the start.
    pub fn step_at(&self, row: usize, col: usize) -> Option<usize> {
        let index = row + col;
        (self.steps.get(index)?.row == row).then_some(index)
    }

    /// The cell of a step's room.
    pub fn cell(&self, step: usize) -> i64 {
        let before = match step {
            0 => self.min_health,
            _ => self.steps[step - 1].health,
        };
        self.steps[step].health.saturating_sub(before)
    }

    pub fn describe_lowest(&self) -> String {
        let Some(Step { row, col, health }) = self.lowest.map(|step| self.steps[step]) else {
            return format!(
                "Health is lowest, at {}, before the first room.",
                self.min_health
            );
        };
        format!(
            "Health is lowest, at {health}, after row {}, column {}.",
            row + 1,
            col + 1
        )
    }
}
