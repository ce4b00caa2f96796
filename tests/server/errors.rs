//! Bad requests get their status, reason and message.

use dungeon_solver::wire::pb;
use prost::Message;
use tonic::Code::{Internal, InvalidArgument, ResourceExhausted, Unimplemented};

use crate::{
    bare::{Connection, framed, gzipped, prefix},
    common::Server,
    support::*,
};

#[tokio::test]
async fn a_bad_grid_fails_alike_alone_and_in_a_batch() {
    let server = Server::start(&[]);
    let mut client = connect(&server).await;
    let good = packed(&classic(), 2);
    let reshaped = |rows, cols| {
        grid(pb::PackedGrid {
            rows,
            cols,
            ..good.clone()
        })
    };
    let retyped = |cell_type| {
        grid(pb::PackedGrid {
            cell_type,
            ..good.clone()
        })
    };
    let refilled = |bytes| {
        grid(pb::PackedGrid {
            cells: vec![0; bytes].into(),
            ..good.clone()
        })
    };
    for (bad, reason, words) in [
        (pb::Grid::default(), "EMPTY_GRID", "no cells"),
        (rows(&[vec![], vec![]]), "EMPTY_GRID", "no cells"),
        (reshaped(0, 3), "EMPTY_GRID", "no cells"),
        (
            rows(&[vec![1, 2, 3], vec![1, 2, 3], vec![1, 2]]),
            "RAGGED_GRID",
            "row 3 has 2 cells",
        ),
        (
            pb::Grid {
                packed: Some(good.clone()),
                ..rows(&classic())
            },
            "TWO_GRID_FORMS",
            "both",
        ),
        (retyped(0), "UNKNOWN_CELL_TYPE", "cell_type is 0"),
        (retyped(-9), "UNKNOWN_CELL_TYPE", "cell_type is -9"),
        (
            refilled(17),
            "SIZE_MISMATCH",
            "17 bytes; expected 18 for 3 x 3 16-bit",
        ),
        (refilled(72), "SIZE_MISMATCH", "64-bit cells"),
        (
            reshaped(u32::MAX, u32::MAX),
            "SIZE_MISMATCH",
            "expected 36893488130239234050",
        ),
    ] {
        let status = solve(&mut client, bad.clone()).await.unwrap_err();
        assert_status(&status, InvalidArgument, reason, words);

        let items = vec![item(rows(&classic())), item(bad), item(rows(&classic()))];
        let results = batch(&mut client, vec![items]).await.unwrap();
        let alike = pb::ItemError {
            code: 3,
            message: status.message().into(),
            reason: reason.into(),
            metadata: metadata(&status),
        };
        assert_eq!(item_error(&results[1]), &alike);
        assert_eq!(
            [
                solution(&results[0]).min_health,
                solution(&results[2]).min_health
            ],
            [7, 7]
        );
    }
}

#[tokio::test]
async fn bad_stacks_and_bands_are_named() {
    let server = Server::start(&[]);
    let mut client = connect(&server).await;
    for (count, reason, words) in [
        (0, "EMPTY_GRID", "no cells"),
        (2, "SIZE_MISMATCH", "2 grids of"),
    ] {
        let request = stack_of(count, uniform(3, 3));
        assert_status(
            &client.solve_stack(request).await.unwrap_err(),
            InvalidArgument,
            reason,
            words,
        );
    }

    let bottom = band(4, 2, uniform(2, 3));
    for (bands, reason, words) in [
        (vec![], "EMPTY_GRID", "no cells"),
        (vec![band(0, 0, uniform(1, 1))], "EMPTY_GRID", "no cells"),
        (
            vec![band(4, 0, uniform(2, 3))],
            "BAD_BAND",
            "band 1: with first_row 0 it holds rows 1 to 2",
        ),
        (
            vec![band(4, u32::MAX, uniform(5, 3))],
            "BAD_BAND",
            "expected it to end at row 4",
        ),
        (
            vec![bottom.clone(), bottom.clone()],
            "BAD_BAND",
            "expected it to end at row 2",
        ),
        (
            vec![bottom.clone(), band(4, 0, uniform(2, 4))],
            "BAD_BAND",
            "band 2: it has 4 columns",
        ),
        (
            vec![band(2, 0, uniform(2, 3)); 2],
            "BAD_BAND",
            "already complete",
        ),
        (
            vec![bottom.clone(), band(4, 0, uniform(0, 3))],
            "EMPTY_GRID",
            "band 2: ",
        ),
        (vec![bottom.clone()], "INCOMPLETE_GRID", "rows 1 to 2"),
    ] {
        assert_status(
            &upload(&mut client, bands).await.unwrap_err(),
            InvalidArgument,
            reason,
            words,
        );
    }
}

#[tokio::test]
async fn grid_limits_admit_their_value_and_refuse_one_more() {
    for (flag, with_route, with_table, [at, past]) in [
        ("--max-cols", false, false, [(1, 12), (1, 13)]),
        ("--max-route-rooms", true, false, [(6, 7), (7, 7)]),
        ("--max-route-cells", true, false, [(3, 4), (13, 1)]),
        ("--max-table-cells", false, true, [(3, 4), (13, 1)]),
    ] {
        let server = Server::start(&[flag, "12"]);
        let mut client = connect(&server).await;
        let ask = |(rows, cols)| pb::SolveRequest {
            with_route,
            with_table,
            ..request(grid(uniform(rows, cols)))
        };
        client.solve(ask(at)).await.unwrap();
        let status = client.solve(ask(past)).await.unwrap_err();
        assert_status(
            &status,
            ResourceExhausted,
            "LIMIT_EXCEEDED",
            &format!("is 12 ({flag})"),
        );

        let too_much = pb::BatchItem {
            with_route,
            with_table,
            ..item(ask(past).grid.unwrap())
        };
        let results = batch(&mut client, vec![vec![too_much]]).await.unwrap();
        assert_eq!(item_error(&results[0]).message, status.message());

        if !with_table {
            let whole = pb::SolveLargeRequest {
                with_route,
                ..band(past.0, 0, uniform(past.0, past.1))
            };
            assert_eq!(
                upload(&mut client, vec![whole])
                    .await
                    .unwrap_err()
                    .message(),
                status.message()
            );
        }
    }
}

#[tokio::test]
async fn count_limits_admit_their_value_and_refuse_one_more() {
    let server = Server::start(&[
        "--max-id-bytes=2",
        "--max-items-per-message=2",
        "--max-stack-grids=2",
    ]);
    let mut client = connect(&server).await;

    let named = |id: &str| pb::BatchItem {
        id: id.into(),
        ..item(rows(&classic()))
    };
    let results = batch(&mut client, vec![vec![named("ab"), named("abc")]])
        .await
        .unwrap();
    assert_eq!((&*results[0].id, &*results[1].id), ("ab", ""));
    assert!(item_error(&results[1]).message.contains("--max-id-bytes"));

    let mut call = Connection::open(&server).await.call("SolveBatch").await;
    call.send(&batch_of(rows(&classic())))
        .send(&pb::SolveBatchRequest {
            items: vec![named(""); 3],
        });
    assert_eq!(
        call.next::<pb::SolveBatchResponse>()
            .await
            .unwrap()
            .unwrap()
            .results
            .len(),
        1
    );
    assert_status(
        &call.failure().await,
        ResourceExhausted,
        "LIMIT_EXCEEDED",
        "--max-items-per-message",
    );

    let stack = |count| {
        stack_of(
            count,
            pb::PackedGrid {
                rows: 1,
                ..uniform(count, 1)
            },
        )
    };
    assert_eq!(stack_reply(&mut client, stack(2)).await.min_health, [2, 2]);
    let status = client.solve_stack(stack(3)).await.unwrap_err();
    assert_status(
        &status,
        ResourceExhausted,
        "LIMIT_EXCEEDED",
        "--max-stack-grids",
    );
}

#[tokio::test]
async fn the_message_limit_is_exact_before_and_after_decompression() {
    for side in [30, 300] {
        let message = request(grid(uniform(side, side))).encode_to_vec();
        let longer = [&message[..], &[0]].concat();
        let server = Server::start(&["--max-message-bytes", &message.len().to_string()]);
        let connection = Connection::open(&server).await;
        for fits in [framed(0, &message), gzipped(&message)] {
            let mut call = connection
                .call_with("Solve", &[("grpc-encoding", "gzip")])
                .await;
            let reply: pb::SolveResponse = call.write(fits).end().next().await.unwrap().unwrap();
            assert_eq!(reply.solution.unwrap().min_health, 2 * i64::from(side));
        }
        for method in ["Solve", "SolveBatch", "SolveStack", "SolveLarge"] {
            // The prefix alone is enough to be refused.
            for too_long in [prefix(0, longer.len()).into(), gzipped(&longer)] {
                let mut call = connection
                    .call_with(method, &[("grpc-encoding", "gzip")])
                    .await;
                let status = call.write(too_long).failure().await;
                assert_status(
                    &status,
                    ResourceExhausted,
                    "LIMIT_EXCEEDED",
                    "--max-message-bytes",
                );
            }
        }
    }
}

#[tokio::test]
async fn work_that_the_budget_can_never_hold_is_refused_for_good() {
    let server = Server::start(&["--memory-budget=2MiB", "--max-message-bytes=1MiB"]);
    let mut client = connect(&server).await;
    let table = table_request(grid(uniform(500, 500)));
    let status = client.solve(table.clone()).await.unwrap_err();
    assert_status(
        &status,
        ResourceExhausted,
        "LIMIT_EXCEEDED",
        "--memory-budget",
    );

    let items = vec![table_item(table.grid.unwrap()), item(rows(&classic()))];
    let results = batch(&mut client, vec![items]).await.unwrap();
    assert_eq!(item_error(&results[0]).message, status.message());
    assert_eq!(solution(&results[1]).min_health, 7);
}

#[tokio::test]
async fn broken_framing_and_protobuf_are_malformed() {
    let server = Server::start(&[]);
    let connection = Connection::open(&server).await;
    for method in ["Solve", "SolveBatch", "SolveStack", "SolveLarge", "GetInfo"] {
        for (encoding, bytes, words) in [
            ("identity", framed(0, &[0x0a, 0x05, 0]), "cut short"),
            ("identity", vec![0, 0, 0].into(), "ended inside"),
            ("identity", prefix(0, 9).into(), "ended inside"),
            ("identity", gzipped(&[]), "compressed flag"),
            ("gzip", framed(2, &[]), "compressed flag"),
            ("gzip", framed(1, b"not gzip"), "not valid gzip"),
        ] {
            let mut call = connection
                .call_with(method, &[("grpc-encoding", encoding)])
                .await;
            assert_status(
                &call.write(bytes).end().failure().await,
                Internal,
                "MALFORMED_MESSAGE",
                words,
            );
        }
    }

    let good = request(rows(&classic()));
    let none = connection.call("Solve").await.end().failure().await;
    assert_status(&none, Internal, "MALFORMED_MESSAGE", "no message");
    let two = connection
        .call("Solve")
        .await
        .send(&good)
        .send(&good)
        .end()
        .failure()
        .await;
    assert_status(&two, Internal, "MALFORMED_MESSAGE", "more than one");
}

#[tokio::test]
async fn what_is_not_served_says_so() {
    let server = Server::start(&[]);
    let connection = Connection::open(&server).await;
    for path in ["Fight", "/other.Service/Solve", "/other"] {
        let status = connection.call(path).await.failure().await;
        assert_status(&status, Unimplemented, "UNKNOWN_METHOD", "no such method");
    }

    let status = connection
        .call_with("Solve", &[("grpc-encoding", "zstd")])
        .await
        .failure()
        .await;
    assert_status(
        &status,
        Unimplemented,
        "UNSUPPORTED_ENCODING",
        "expected gzip",
    );
    assert_eq!(
        status.metadata().get("grpc-accept-encoding").unwrap(),
        "gzip"
    );

    let plain = http::Request::get("http://test/").body(()).unwrap();
    let (response, _) = connection
        .requests
        .ready()
        .await
        .unwrap()
        .send_request(plain, true)
        .unwrap();
    assert_eq!(response.await.unwrap().status(), 415);
}

#[tokio::test]
async fn an_error_holds_the_values_that_its_message_mentions() {
    let server = Server::start(&["--max-cols=5"]);
    let mut client = connect(&server).await;
    for (bad, expected) in [
        (
            rows(&[vec![1, 2, 3], vec![1, 2]]),
            "expected=3 found=2 row=2",
        ),
        (grid(uniform(1, 6)), "found=6 limit=max_cols max=5"),
        (
            grid(pb::PackedGrid {
                rows: 3,
                ..uniform(2, 4)
            }),
            "cell_bits=8 cols=4 count=1 expected=12 found=8 rows=3",
        ),
    ] {
        assert_metadata(&solve(&mut client, bad).await.unwrap_err(), expected);
    }
    let bands = vec![band(4, 2, uniform(2, 3)), band(4, 0, uniform(2, 4))];
    assert_metadata(
        &upload(&mut client, bands).await.unwrap_err(),
        "band=2 expected=3 found=4",
    );
}
