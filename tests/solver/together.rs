//! Grids of mixed shapes and cell types, solved a grid a lane.

use dungeon_solver::solver::{self, Kernel};
use fastrand::Rng;

use crate::dungeon::{Dungeon, KINDS, Packed};

/// Holds what each kernel solves together to the oracles. Returns the least share of the grids that
/// a kernel solved, without routes and with.
fn check(rng: &mut Rng, dungeons: &[Dungeon]) -> [f64; 2] {
    // The two narrowest packings, so that cell types are mixed too.
    let mut pack = |it: &Dungeon| {
        let mut packings = it.packings(0..it.rows);
        packings.swap_remove(rng.usize(..packings.len().max(2) - 1))
    };
    let packed: Vec<_> = dungeons.iter().map(&mut pack).collect();
    let grids: Vec<_> = packed.iter().map(Packed::grid).collect();
    let expected = dungeons.iter().zip(&grids);
    let expected: Vec<_> = expected
        .map(|(it, &grid)| (it.answer(), it.moves_by(&solver::table(grid))))
        .collect();

    let mut least = [grids.len(); 2];
    for kernel in Kernel::all() {
        let answers = kernel.min_healths_together(&grids);
        let routes = kernel.routes_together(&grids);
        assert_eq!((answers.len(), routes.len()), (grids.len(), grids.len()));
        for (nth, (grid, (answer, moves))) in grids.iter().zip(&expected).enumerate() {
            let place = format!("{} x {} on {}", grid.rows(), grid.cols(), kernel.name());
            assert!(answers[nth].is_none_or(|found| found == *answer), "{place}");
            if let Some(route) = &routes[nth] {
                assert_eq!(
                    (route.min_health(), route.moves()),
                    (*answer, &**moves),
                    "{place}"
                );
                assert_eq!(
                    route.health(*grid),
                    dungeons[nth].walk(*answer, moves),
                    "{place}"
                );
            }
        }
        least[0] = least[0].min(answers.iter().flatten().count());
        least[1] = least[1].min(routes.iter().flatten().count());
    }
    least.map(|solved| solved as f64 / grids.len() as f64)
}

fn random(rng: &mut Rng, count: usize, sides: [usize; 2], kinds: usize) -> Vec<Dungeon> {
    let one = |_| {
        let [rows, cols] = [(); 2].map(|()| rng.usize(sides[0]..=sides[1]));
        let kind = &KINDS[rng.usize(..kinds)];
        Dungeon::random(rng, rows, cols, kind)
    };
    (0..count).map(one).collect()
}

#[test]
fn nearly_all_small_levels_are_solved() {
    let rng = &mut Rng::with_seed(20);
    for sides in [[1, 20], [5, 40], [16, 17], [60, 64]] {
        let dungeons = random(rng, 300, sides, 3);
        let shares = check(rng, &dungeons);
        assert!(
            shares.iter().all(|&share| share > 0.8),
            "{sides:?}: {shares:?}"
        );
    }
}

#[test]
fn any_count_of_any_shapes_and_cells() {
    let rng = &mut Rng::with_seed(21);
    for sides in [[1, 1], [1, 4], [1, 9], [1, 70], [63, 66], [126, 130]] {
        for count in [0, 1, 7, 8, 9, 16, 17, 40] {
            let kinds = rng.choice([1, 3, KINDS.len()]).unwrap();
            let dungeons = random(rng, count, sides, kinds);
            check(rng, &dungeons);
        }
    }
}

#[test]
fn a_lane_that_saturates_is_left_out_alone() {
    let rng = &mut Rng::with_seed(22);
    for debt in 65_533..=65_537 {
        let mut dungeons = random(rng, 64, [24, 24], 1);
        for dungeon in &mut dungeons {
            // This takes 16 bits, so all are in one cell type.
            dungeon.cells[0] = -200;
        }
        dungeons[rng.usize(..64)] = Dungeon::with_hidden_debt(24, 24, 17, debt);
        let shares = check(rng, &dungeons);
        assert!(
            shares.iter().all(|&share| share >= 63.0 / 64.0),
            "{debt}: {shares:?}"
        );
    }
}
