//! Stacks of mixed shapes, and their routes.

use dungeon_solver::wire::pb;
use prost::Message;
use tonic::Code::{InvalidArgument, ResourceExhausted};

use crate::{common::Server, support::*};

fn mixed(grids: &[Cells], size: usize) -> pb::SolveStackRequest {
    let cells = grids
        .iter()
        .flat_map(|grid| packed(grid, size).cells)
        .collect();
    let all = pb::PackedGrid {
        rows: 0,
        cols: 0,
        cells,
        ..packed(&grids[0], size)
    };
    let (rows, cols) = grids
        .iter()
        .map(|grid| (grid.len() as u32, grid[0].len() as u32))
        .unzip();
    pb::SolveStackRequest {
        rows,
        cols,
        ..stack_of(grids.len() as u32, all)
    }
}

#[tokio::test]
async fn a_stack_gives_what_solve_gives_for_each_of_its_grids() {
    let server = Server::start(&[]);
    let mut client = connect(&server).await;
    let mut rng = fastrand::Rng::with_seed(1);
    for (size, magnitude, sides) in [(1, 127, 1..9), (2, 30_000, 1..200), (4, i32::MAX, 7..8)] {
        let mut side = || rng.usize(sides.clone());
        let grids: Vec<_> = (0..70)
            .map(|seed| random(seed, side(), side(), magnitude))
            .collect();
        let mut moves = String::new();
        for grid in &grids {
            let request = pb::SolveRequest {
                with_route: true,
                ..request(rows(grid))
            };
            let solution = solution_of(&mut client, request).await;
            moves += &solution.route.unwrap().moves;
        }

        let mut stacks = vec![mixed(&grids, size)];
        if sides.len() == 1 {
            stacks.push(stack_of(
                70,
                pb::PackedGrid {
                    rows: 7,
                    ..packed(&grids.concat(), size)
                },
            ));
        }
        for stack in stacks {
            for (with_route, moves) in [(false, ""), (true, &moves)] {
                let request = pb::SolveStackRequest {
                    with_route,
                    ..stack.clone()
                };
                let reply = stack_reply(&mut client, request).await;
                assert_eq!(
                    reply.min_health,
                    grids.iter().map(|it| oracle(it)).collect::<Vec<_>>()
                );
                assert_eq!(reply.moves, moves.as_bytes());
            }
        }
    }
}

#[tokio::test]
async fn a_bad_shape_names_its_grid() {
    let server = Server::start(&["--max-cols=9", "--max-stack-moves=7"]);
    let mut client = connect(&server).await;
    // Three grids in twelve cells.
    let shaped = |rows: &[u32], cols: &[u32]| pb::SolveStackRequest {
        rows: rows.into(),
        cols: cols.into(),
        ..stack_of(
            3,
            pb::PackedGrid {
                rows: 0,
                cols: 0,
                ..uniform(1, 12)
            },
        )
    };
    const HUGE: u32 = u32::MAX;
    for (request, reason, grid, words) in [
        (
            shaped(&[2, 2], &[2, 2, 2]),
            "SIZE_MISMATCH",
            3,
            "`rows` has 2 sides; expected 3",
        ),
        (
            shaped(&[2, 2, 2], &[]),
            "SIZE_MISMATCH",
            1,
            "`cols` has 0 sides",
        ),
        (
            shaped(&[2; 4], &[2; 4]),
            "SIZE_MISMATCH",
            4,
            "`rows` has 4 sides",
        ),
        (shaped(&[2, 0, 4], &[2, 2, 2]), "EMPTY_GRID", 2, "no cells"),
        (
            shaped(&[2, HUGE, 2], &[2, HUGE, 2]),
            "SIZE_MISMATCH",
            2,
            "byte 18446744065119617029",
        ),
        (
            shaped(&[2, 2, 3], &[2, 2, 2]),
            "SIZE_MISMATCH",
            3,
            "byte 14, but the cells take 12",
        ),
        (
            shaped(&[2, 2, 1], &[2, 2, 2]),
            "SIZE_MISMATCH",
            3,
            "byte 10, but the cells take 12",
        ),
        (
            shaped(&[1, 1, 1], &[1, 10, 1]),
            "LIMIT_EXCEEDED",
            2,
            "--max-cols",
        ),
    ] {
        let status = client.solve_stack(request).await.unwrap_err();
        let code = if reason == "LIMIT_EXCEEDED" {
            ResourceExhausted
        } else {
            InvalidArgument
        };
        assert_status(&status, code, reason, words);
        assert!(
            status.message().starts_with(&format!("grid {grid}: ")),
            "{status:?}"
        );
        assert_eq!(metadata(&status)["grid"], grid.to_string());
    }

    let both = pb::SolveStackRequest {
        grids: Some(uniform(2, 2)),
        ..shaped(&[2; 3], &[2; 3])
    };
    let status = client.solve_stack(both).await.unwrap_err();
    assert_status(&status, InvalidArgument, "TWO_GRID_FORMS", "both one shape");

    let routed = |request| pb::SolveStackRequest {
        with_route: true,
        ..request
    };
    let reply = client
        .solve_stack(routed(shaped(&[1, 2, 2], &[4, 2, 2])))
        .await
        .unwrap();
    assert_eq!(reply.into_inner().moves, b"RRRRDRD");
    let status = client
        .solve_stack(routed(shaped(&[1, 1, 2], &[4, 4, 2])))
        .await
        .unwrap_err();
    assert_metadata(&status, "found=8 limit=max_stack_moves max=7");
}

#[tokio::test]
async fn the_largest_stack_with_routes_fits_the_default_limit_of_clients() {
    let server = Server::start(&[]);
    let count = 1 << 18;
    let cells = i32::MIN.to_le_bytes().repeat(5 * count).into();
    let grids = pb::PackedGrid {
        rows: 1,
        cols: 5,
        cell_type: pb::CellType::Int32.into(),
        cells,
    };
    let request = pb::SolveStackRequest {
        with_route: true,
        ..stack_of(count as u32, grids)
    };
    let reply = stack_reply(&mut connect(&server).await, request).await;
    assert_eq!(
        (reply.min_health[count - 1], reply.moves.len()),
        (5 * (1 << 31) + 1, 1 << 20)
    );
    assert!(reply.encoded_len() < 4 * MIB);
}
