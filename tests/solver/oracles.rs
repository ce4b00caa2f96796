//! Two ways to the answer that share nothing with the solver, or with each other.

use crate::dungeon::Dungeon;

/// Walks every path, and takes the one whose lowest running total is highest.
pub fn try_every_path(dungeon: &Dungeon) -> i64 {
    let mut best = i64::MAX;
    let mut walks = vec![(0, 0, 0, 0)];
    while let Some((row, col, total, lowest)) = walks.pop() {
        let total = total + dungeon.cell(row, col);
        let lowest = total.min(lowest);
        if row + 1 < dungeon.rows {
            walks.push((row + 1, col, total, lowest));
        }
        if col + 1 < dungeon.cols {
            walks.push((row, col + 1, total, lowest));
        }
        if (row + 1, col + 1) == (dungeon.rows, dungeon.cols) {
            best = best.min(1 - lowest);
        }
    }
    best
}

/// Bisects the starting health, sending the knight forwards each time.
pub fn search_starting_health(dungeon: &Dungeon) -> i64 {
    let harm: i64 = dungeon
        .cells
        .iter()
        .map(|&cell| -i64::from(cell.min(0)))
        .sum();
    let mut dies = 0;
    let mut lives = 1 + harm;
    while lives - dies > 1 {
        let health = dies + (lives - dies) / 2;
        *(if survives(dungeon, health) {
            &mut lives
        } else {
            &mut dies
        }) = health;
    }
    lives
}

fn survives(dungeon: &Dungeon, start: i64) -> bool {
    // The most health with which he can leave each room of a row, if he can.
    let mut best = vec![None; dungeon.cols];
    best[0] = Some(start);
    for row in 0..dungeon.rows {
        let mut from_left = None;
        for (col, best) in best.iter_mut().enumerate() {
            let health = from_left
                .max(*best)
                .map(|health| health + dungeon.cell(row, col));
            *best = health.filter(|&health| health >= 1);
            from_left = *best;
        }
    }
    best[dungeon.cols - 1].is_some()
}
