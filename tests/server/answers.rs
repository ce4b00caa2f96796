//! Every call gives the right answer.

use dungeon_solver::wire::pb;
use prost::Message;
use tonic::codec::CompressionEncoding;

use crate::{common::Server, support::*};

#[tokio::test]
async fn the_classic_grid_has_its_route_and_table() {
    let server = Server::start(&[]);
    let request = pb::SolveRequest {
        with_route: true,
        with_table: true,
        ..request(rows(&classic()))
    };
    let solution = solution_of(&mut connect(&server).await, request).await;
    let expected = pb::Solution {
        min_health: 7,
        route: Some(pb::Route {
            moves: "RRDD".into(),
            health: vec![5, 2, 5, 6, 1],
        }),
        table: Some(pb::Table {
            rows: 3,
            cols: 3,
            needs: vec![7, 5, 2, 6, 11, 5, 1, 1, 6],
        }),
    };
    assert_eq!(solution, expected);
}

#[tokio::test]
async fn every_form_agrees_with_the_oracle_plain_and_compressed() {
    let server = Server::start(&[]);
    let plain = connect(&server).await;
    for mut client in [
        plain.clone(),
        plain.send_compressed(CompressionEncoding::Gzip),
    ] {
        for (height, width) in [(1, 1), (1, 70), (70, 1), (33, 47), (200, 200), (1100, 1000)] {
            for (size, magnitude) in [(1, 127), (2, 32767), (4, i32::MAX)] {
                let cells = random(1, height, width, magnitude);
                for grid in [rows(&cells), grid(packed(&cells, size))] {
                    assert_eq!(solve(&mut client, grid).await.unwrap(), oracle(&cells));
                }
            }
        }
    }
    wait_until_idle(&server);
}

#[tokio::test]
async fn a_batch_of_light_and_heavy_items_is_answered_in_order() {
    let server = Server::start(&["--threads", "4"]);
    let side = |index| {
        if index % 97 == 0 {
            500
        } else {
            1 + index as usize % 9
        }
    };
    let grids: Vec<_> = (0..3000)
        .map(|index| random(index, side(index), side(index), 999))
        .collect();
    let items: Vec<_> = (grids.iter().enumerate())
        .map(|(index, cells)| pb::BatchItem {
            id: format!("é{index}"),
            with_route: index % 5 == 0,
            ..item(if index % 2 == 0 {
                rows(cells)
            } else {
                grid(packed(cells, 2))
            })
        })
        .collect();
    let mut messages: Vec<_> = items.chunks(700).map(<[_]>::to_vec).collect();
    messages.insert(2, vec![]);

    let results = batch(&mut connect(&server).await, messages).await.unwrap();
    assert_eq!(results.len(), grids.len());
    for (index, (result, cells)) in results.iter().zip(&grids).enumerate() {
        assert_eq!((result.index, &result.id), (index as u64, &items[index].id));
        assert_eq!(solution(result).min_health, oracle(cells));
        assert_eq!(solution(result).route.is_some(), index % 5 == 0);
    }
    wait_until_idle(&server);
}

#[tokio::test]
async fn an_empty_batch_ends_ok() {
    let server = Server::start(&[]);
    assert_eq!(
        batch(&mut connect(&server).await, vec![]).await.unwrap(),
        []
    );
}

#[tokio::test]
async fn a_stack_has_one_answer_a_grid() {
    let server = Server::start(&[]);
    let mut client = connect(&server).await;
    for (count, height, width) in [(1, 1, 1), (37, 3, 5), (9000, 12, 12), (2, 1100, 1000)] {
        let cells = random(2, count * height, width, 1000);
        let grids = pb::PackedGrid {
            rows: height as u32,
            ..packed(&cells, 2)
        };
        let request = stack_of(count as u32, grids);
        let answers = stack_reply(&mut client, request).await.min_health;
        assert_eq!(
            answers,
            cells.chunks(height).map(oracle).collect::<Vec<_>>()
        );
    }
}

#[tokio::test]
async fn bands_of_any_height_and_type_give_the_whole_grids_answer_and_moves() {
    let server = Server::start(&[]);
    let mut client = connect(&server).await;
    let cells = random(3, 900, 700, 100);
    let mut bands: Vec<_> = [(899..900, 1), (300..899, 4), (283..300, 2), (0..283, 1)]
        .map(|(range, size)| band(0, range.start as u32, packed(&cells[range], size)))
        .into();
    bands[0].total_rows = 900;
    bands[0].with_route = true;
    let uploaded = upload(&mut client, bands).await.unwrap();

    let whole = pb::SolveRequest {
        with_route: true,
        ..request(rows(&cells))
    };
    let route = solution_of(&mut client, whole).await.route.unwrap();
    assert_eq!(uploaded.min_health, oracle(&cells));
    assert_eq!(
        uploaded.route,
        Some(pb::Route {
            moves: route.moves,
            health: vec![]
        })
    );
    wait_until_idle(&server);
}

#[tokio::test]
async fn the_largest_replies_fit_a_stock_client() {
    let server = Server::start(&[]);
    let mut client = connect(&server).await;
    let losses = pb::BatchItem {
        with_route: true,
        with_table: true,
        id: "x".repeat(1024),
        ..item(grid(packed(&[vec![i32::MIN; 200_000]], 4)))
    };
    let results = batch(&mut client, vec![vec![losses; 3]]).await.unwrap();
    assert_eq!(results.len(), 3);
    assert!(results[0].encoded_len() > 2 * MIB);
    assert_eq!(solution(&results[2]).min_health, 200_000 * (1 << 31) + 1);
}

#[tokio::test]
async fn the_default_budget_holds_the_largest_work_that_the_default_limits_allow() {
    let server = Server::start(&[]);
    let mut client = connect(&server).await;
    let widest = rows(&vec![vec![-1; 1_048_000]; 16]);
    assert_eq!(solve(&mut client, widest).await.unwrap(), 1_048_016);

    let first = pb::SolveLargeRequest {
        with_route: true,
        ..band(32768, 32767, uniform(1, 32768))
    };
    let status = upload(&mut client, vec![first]).await.unwrap_err();
    assert_status(
        &status,
        tonic::Code::InvalidArgument,
        "INCOMPLETE_GRID",
        "1 to 32767",
    );
}

#[tokio::test]
async fn info_has_the_version_kernel_and_default_limits() {
    let server = Server::start(&[]);
    let info = get_info(&mut connect(&server).await).await;
    assert_eq!(info.version, env!("CARGO_PKG_VERSION"));
    assert_eq!(info.kernel, dungeon_solver::solver::kernel_name());
    let expected = pb::Limits {
        max_message_bytes: 16 << 20,
        max_items_per_message: 10_000,
        max_id_bytes: 1024,
        max_cols: 1_048_576,
        max_stack_grids: 262_144,
        max_stack_moves: 1 << 20,
        max_route_rooms: 200_000,
        max_route_cells: 1 << 30,
        max_table_cells: 262_144,
    };
    assert_eq!(info.limits, Some(expected));
}
