//! Grids, an oracle, and a stock client.

use std::collections::BTreeMap;

use dungeon_solver::wire::pb::{
    self, batch_result::Outcome, dungeon_service_client::DungeonServiceClient,
};
use futures_util::{TryStreamExt, stream};
use tonic::{Code, Status, transport::Channel};
use tonic_types::StatusExt;

use crate::{bare::Connection, common::Server};

pub type Client = DungeonServiceClient<Channel>;
pub type Cells = Vec<Vec<i32>>;

pub const MIB: usize = 1 << 20;
pub const BUDGET_USED: &str = "dungeon_memory_budget_used_bytes";
pub const OPEN_CALLS: &str = "dungeon_open_calls";
pub const OPEN_CONNECTIONS: &str = "dungeon_open_connections";

pub async fn channel(server: &Server) -> Channel {
    let scheme = if server.address.starts_with("unix:") {
        ""
    } else {
        "http://"
    };
    let endpoint = tonic::transport::Endpoint::try_from(format!("{scheme}{}", server.address));
    endpoint.unwrap().connect().await.unwrap()
}

pub async fn connect(server: &Server) -> Client {
    Client::new(channel(server).await)
}

pub fn classic() -> Cells {
    vec![vec![-2, -3, 3], vec![-5, -10, 1], vec![10, 30, -5]]
}

pub fn random(seed: u64, rows: usize, cols: usize, magnitude: i32) -> Cells {
    let mut rng = fastrand::Rng::with_seed(seed);
    (0..rows)
        .map(|_| (0..cols).map(|_| rng.i32(-magnitude..=magnitude)).collect())
        .collect()
}

/// The textbook recurrence, sharing nothing with the product.
pub fn oracle(cells: &[Vec<i32>]) -> i64 {
    let cols = cells[0].len();
    let mut need = vec![i64::MAX; cols + 1];
    need[cols - 1] = 1;
    for row in cells.iter().rev() {
        for col in (0..cols).rev() {
            need[col] = (need[col].min(need[col + 1]) - i64::from(row[col])).max(1);
        }
    }
    need[0]
}

pub fn rows(cells: &[Vec<i32>]) -> pb::Grid {
    pb::Grid {
        rows: cells
            .iter()
            .map(|row| pb::Row { cells: row.clone() })
            .collect(),
        packed: None,
    }
}

/// Packs cells into `size` bytes each.
pub fn packed(cells: &[Vec<i32>], size: usize) -> pb::PackedGrid {
    let bytes = cells
        .iter()
        .flatten()
        .flat_map(|cell| cell.to_le_bytes().into_iter().take(size));
    pb::PackedGrid {
        rows: cells.len() as u32,
        cols: cells[0].len() as u32,
        cell_type: size.ilog2() as i32 + 1,
        cells: bytes.collect(),
    }
}

/// A packed grid of -1s, which needs `rows + cols`.
pub fn uniform(rows: u32, cols: u32) -> pb::PackedGrid {
    let cells = vec![0xff; rows as usize * cols as usize].into();
    pb::PackedGrid {
        rows,
        cols,
        cell_type: pb::CellType::Int8.into(),
        cells,
    }
}

/// Its needs are high, so its table is three times its size.
pub fn deadly(rows: u32, cols: u32) -> pb::PackedGrid {
    let cells = vec![i8::MIN as u8; rows as usize * cols as usize].into();
    pb::PackedGrid {
        cells,
        ..uniform(rows, cols)
    }
}

pub fn grid(packed: pb::PackedGrid) -> pb::Grid {
    pb::Grid {
        rows: vec![],
        packed: Some(packed),
    }
}

pub fn request(grid: pb::Grid) -> pb::SolveRequest {
    pb::SolveRequest {
        grid: Some(grid),
        ..Default::default()
    }
}

pub fn table_request(grid: pb::Grid) -> pb::SolveRequest {
    pb::SolveRequest {
        with_table: true,
        ..request(grid)
    }
}

pub fn item(grid: pb::Grid) -> pb::BatchItem {
    pb::BatchItem {
        grid: Some(grid),
        ..Default::default()
    }
}

pub fn table_item(grid: pb::Grid) -> pb::BatchItem {
    pb::BatchItem {
        with_table: true,
        ..item(grid)
    }
}

pub fn batch_of(grid: pb::Grid) -> pb::SolveBatchRequest {
    pb::SolveBatchRequest {
        items: vec![item(grid)],
    }
}

pub fn stack_of(count: u32, grids: pb::PackedGrid) -> pb::SolveStackRequest {
    pb::SolveStackRequest {
        count,
        grids: Some(grids),
        ..Default::default()
    }
}

pub fn band(total_rows: u32, first_row: u32, band: pb::PackedGrid) -> pb::SolveLargeRequest {
    pb::SolveLargeRequest {
        total_rows,
        first_row,
        band: Some(band),
        with_route: false,
    }
}

pub async fn solve(client: &mut Client, grid: pb::Grid) -> Result<i64, Status> {
    let reply = client.solve(request(grid)).await?.into_inner();
    Ok(reply.solution.unwrap().min_health)
}

pub async fn solution_of(client: &mut Client, request: pb::SolveRequest) -> pb::Solution {
    let reply = client.solve(request).await.unwrap().into_inner();
    reply.solution.unwrap()
}

pub async fn stack_reply(
    client: &mut Client,
    request: pb::SolveStackRequest,
) -> pb::SolveStackResponse {
    client.solve_stack(request).await.unwrap().into_inner()
}

pub async fn get_info(client: &mut Client) -> pb::GetInfoResponse {
    let reply = client.get_info(pb::GetInfoRequest {}).await;
    reply.unwrap().into_inner()
}

pub async fn batch(
    client: &mut Client,
    messages: Vec<Vec<pb::BatchItem>>,
) -> Result<Vec<pb::BatchResult>, Status> {
    let messages = messages
        .into_iter()
        .map(|items| pb::SolveBatchRequest { items });
    let replies = client
        .solve_batch(stream::iter(messages))
        .await?
        .into_inner();
    replies.map_ok(|reply| reply.results).try_concat().await
}

pub async fn upload(
    client: &mut Client,
    bands: Vec<pb::SolveLargeRequest>,
) -> Result<pb::Solution, Status> {
    Ok(client
        .solve_large(stream::iter(bands))
        .await?
        .into_inner()
        .solution
        .unwrap())
}

#[track_caller]
pub fn solution(result: &pb::BatchResult) -> &pb::Solution {
    match &result.outcome {
        Some(Outcome::Solution(solution)) => solution,
        other => panic!("expected a solution, got {other:?}"),
    }
}

#[track_caller]
pub fn item_error(result: &pb::BatchResult) -> &pb::ItemError {
    match &result.outcome {
        Some(Outcome::Error(error)) => error,
        other => panic!("expected an error, got {other:?}"),
    }
}

#[track_caller]
pub fn assert_status(status: &Status, code: Code, reason: &str, words: &str) {
    let info = status
        .get_details_error_info()
        .unwrap_or_else(|| panic!("no ErrorInfo: {status:?}"));
    assert_eq!(
        (status.code(), &*info.reason, &*info.domain),
        (code, reason, "dungeon.v1"),
        "{status:?}"
    );
    assert!(
        status.message().contains(words),
        "{:?} lacks {words:?}",
        status.message()
    );
}

pub fn metadata(status: &Status) -> BTreeMap<String, String> {
    status
        .get_details_error_info()
        .unwrap()
        .metadata
        .into_iter()
        .collect()
}

/// `expected` is like `found=2 row=3`, in the order of the keys.
#[track_caller]
pub fn assert_metadata(status: &Status, expected: &str) {
    let found: Vec<_> = metadata(status)
        .iter()
        .map(|(key, value)| format!("{key}={value}"))
        .collect();
    assert_eq!(found.join(" "), expected, "{status:?}");
}

pub async fn assert_serves(server: &Server) {
    assert_eq!(
        solve(&mut connect(server).await, rows(&classic()))
            .await
            .unwrap(),
        7
    );
}

/// Returns once a whole `--stall-timeout` has passed on the server's own clock.
pub async fn wait_out_a_stall(server: &Server) {
    let status = Connection::open(server)
        .await
        .call("Solve")
        .await
        .failure()
        .await;
    assert_status(&status, Code::DeadlineExceeded, "STALLED", "");
}

/// The usual soft limit of 1,024 descriptors is too low to fill a server.
pub fn allow_many_sockets() {
    use rustix::process::{Resource::Nofile, Rlimit, getrlimit, setrlimit};
    let limit = getrlimit(Nofile);
    setrlimit(
        Nofile,
        Rlimit {
            current: limit.maximum,
            ..limit
        },
    )
    .unwrap();
}

pub fn calls_ended(method: &str, status: &str) -> String {
    format!(
        "grpc_server_call_duration_seconds_count\
         {{grpc_method=\"dungeon.v1.DungeonService/{method}\",grpc_status=\"{status}\"}}"
    )
}

pub fn wait_until_idle(server: &Server) {
    server.wait_for_metric(OPEN_CALLS, |calls| calls == 0.0);
    server.wait_for_metric(BUDGET_USED, |bytes| bytes == 0.0);
}
