//! Solves a good grid, a bad one and then a batch, on the server at `DUNGEON_SERVER`.
//!
//! It needs only tokio, and this crate with the feature `client`.

use std::{env, error::Error};

use dungeon_solver::{
    proto::{
        self, BatchItem, DungeonServiceClient, SolveBatchRequest, SolveRequest,
        batch_result::Outcome, tokio_stream,
    },
    solver::Grid,
};

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let address = env::var("DUNGEON_SERVER").unwrap_or("127.0.0.1:50051".into());
    let mut client = DungeonServiceClient::connect(format!("http://{address}")).await?;

    let grid = Grid::from_slice(3, 3, &[-2, -3, 3, -5, -10, 1, 10, 30, -5])?;
    let request = SolveRequest {
        grid: Some(grid.into()),
        with_route: true,
        ..Default::default()
    };
    let solution = client
        .solve(request)
        .await?
        .into_inner()
        .solution
        .unwrap_or_default();
    println!(
        "health {}, route {}",
        solution.min_health,
        solution.route.unwrap_or_default().moves
    );

    if let Err(status) = client.solve(SolveRequest::default()).await {
        println!("refused: {}", proto::reason(&status).ok_or(status)?);
    }

    // The second item has no grid, and fails alone.
    let items = vec![
        BatchItem {
            id: "cellar".into(),
            grid: Some(grid.into()),
            ..Default::default()
        },
        BatchItem {
            id: "attic".into(),
            ..Default::default()
        },
    ];
    #[allow(clippy::needless_update, reason = "fields may be added")]
    let messages = tokio_stream::iter([SolveBatchRequest {
        items,
        ..Default::default()
    }]);
    let mut replies = client.solve_batch(messages).await?.into_inner();
    while let Some(reply) = replies.message().await? {
        for result in reply.results {
            match result.outcome.ok_or("a result has no outcome")? {
                Outcome::Solution(solution) => println!("{}: {}", result.id, solution.min_health),
                Outcome::Error(error) => println!("{} failed: {}", result.id, error.reason),
            }
        }
    }
    Ok(())
}
