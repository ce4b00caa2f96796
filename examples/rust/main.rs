//! Mounts the service in an ordinary tonic server, behind an interceptor that checks a token.
//!
//! ```sh
//! TOKEN=open-sesame cargo run --example mounted -- 127.0.0.1:50051
//! dungeon solve '[[-5]]' --server 127.0.0.1:50051 --metadata 'authorization=Bearer open-sesame'
//! ```

use std::{env, error::Error};

use dungeon_solver::service::{Config, DungeonServer};
use tonic::{
    Request, Status,
    service::interceptor::InterceptedService,
    transport::{Server, server::TcpIncoming},
};

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let address = env::args()
        .nth(1)
        .ok_or("expected an address, such as 127.0.0.1:50051")?;
    let expected = format!(
        "Bearer {}",
        env::var("TOKEN").map_err(|_| "TOKEN is not set")?
    );
    let check_token = move |request: Request<()>| match request.metadata().get("authorization") {
        // A real server would compare in constant time, or verify a signature.
        Some(token) if token == &expected => Ok(request),
        _ => Err(Status::unauthenticated("the token is wrong or missing")),
    };

    let dungeon = DungeonServer::new(Config::default().max_cols(4096));
    let incoming = TcpIncoming::bind(address.parse()?)?.with_nodelay(Some(true));
    eprintln!("listening on {}", incoming.local_addr()?);
    Server::builder()
        .add_service(InterceptedService::new(dungeon, check_token))
        .serve_with_incoming(incoming)
        .await?;
    Ok(())
}
