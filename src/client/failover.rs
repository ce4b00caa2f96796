//! The replicas that the user named, and the choice among them.

use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::{StreamExt, future::join_all, stream::FuturesUnordered};
use http::HeaderMap;
use tokio::time::{sleep, timeout};
use tokio_rustls::rustls::ClientConfig;
use tonic::Status;
use tonic_health::pb::health_check_response::ServingStatus;

use super::{
    AddressList, CallError, CallResult, Client, Retry, error::ReplicaFailure, replica::Replica,
};
use crate::wire::pb;

/// How long a replica has to answer before the next is asked too, as in RFC 8305.
const HEAD_START: Duration = Duration::from_millis(250);
/// How long [`Target::reachable`] waits for a replica that hangs.
const PROBE_TIMEOUT: Duration = Duration::from_secs(3);

/// The servers to call, and how. Each call goes to whichever replica answers, on a new connection.
pub struct Target {
    /// What messages call it.
    pub name: String,
    /// The longest that a server may be silent.
    pub timeout: Duration,
    /// One for each address given. Their names are resolved anew for each attempt.
    servers: Vec<Replica>,
    pub(super) metadata: HeaderMap,
    /// When each replica was last chosen, by its name.
    last_used: RefCell<HashMap<String, Instant>>,
}

/// The replica that answered first.
struct Winner<T> {
    client: Client,
    answer: T,
    /// How many other replicas have not failed.
    spares: usize,
}

impl Target {
    pub fn new(
        addresses: &AddressList,
        tls: Option<Arc<ClientConfig>>,
        metadata: HeaderMap,
        timeout: Duration,
    ) -> Self {
        let server = |address| Replica {
            address,
            ip: None,
            tls: tls.clone(),
        };
        let servers = addresses.0.iter().cloned().map(server).collect();
        Self {
            name: addresses.to_string(),
            timeout,
            servers,
            metadata,
            last_used: RefCell::default(),
        }
    }

    pub async fn info(&self) -> CallResult<pb::GetInfoResponse> {
        let winner = self.race(async |client| client.info().await).await?;
        Ok(winner.answer)
    }

    /// `SERVING` if any replica is.
    pub async fn health(&self) -> CallResult<ServingStatus> {
        // A replica that is not serving must lose the race, but is the answer if none wins.
        let unwell = Cell::new(None);
        let serving = self.race(async |client| match client.health().await? {
            ServingStatus::Serving => Ok(ServingStatus::Serving),
            status => {
                unwell.set(Some(status));
                Err(Status::unavailable(status.as_str_name()).into())
            }
        });
        match serving.await {
            Ok(winner) => Ok(winner.answer),
            Err(error) => unwell.get().ok_or(error),
        }
    }

    /// The replicas to spread connections over. Those that cannot be reached are reported and
    /// left out, unless that would leave none.
    pub async fn reachable(&self, left_out: impl Fn(&str, &CallError)) -> Vec<Replica> {
        let all = self.replicas().await;
        if all.len() == 1 {
            return all;
        }
        let probe = async |replica: &Replica| {
            let client = Client::new(self, replica.clone());
            match timeout(PROBE_TIMEOUT, client.health()).await {
                Ok(health) => health.err().filter(|error| !error.is_from_server()),
                Err(_) => Some(CallError::Silence(PROBE_TIMEOUT)),
            }
        };
        let faults = join_all(all.iter().map(probe)).await;
        if faults.iter().all(Option::is_some) {
            return all;
        }
        let mut reachable = Vec::new();
        for (replica, fault) in all.into_iter().zip(faults) {
            match fault {
                Some(fault) => left_out(&replica.to_string(), &fault),
                None => reachable.push(replica),
            }
        }
        reachable
    }

    /// Connects to the first replica that tells its limits.
    pub(super) async fn connect(&self, retry: &mut Retry) -> CallResult<(Client, pb::Limits)> {
        retry.spares = None;
        let winner = self.race(async |client| client.limits().await).await?;
        retry.spares = Some(winner.spares);
        Ok((winner.client, winner.answer))
    }

    /// Asks one replica after another, as each fails or is slow, until one answers.
    async fn race<T>(&self, ask: impl AsyncFn(&Client) -> CallResult<T>) -> CallResult<Winner<T>> {
        let ask_replica = async |replica: &Replica| {
            let client = Client::new(self, replica.clone());
            let answer = ask(&client).await;
            (replica.to_string(), client, answer)
        };
        let replicas = self.replicas().await;
        let mut unasked = replicas.iter();
        let mut asking = FuturesUnordered::new();
        let mut failures = Vec::new();
        while failures.len() < replicas.len() {
            if let Some(replica) = unasked.next() {
                asking.push(ask_replica(replica));
            }
            let (replica, client, answer) = tokio::select! {
                biased;
                Some(finished) = asking.next() => finished,
                () = sleep(HEAD_START), if unasked.len() > 0 => continue,
            };
            match answer {
                Ok(answer) => {
                    self.last_used.borrow_mut().insert(replica, Instant::now());
                    let spares = replicas.len() - failures.len() - 1;
                    return Ok(Winner {
                        client,
                        answer,
                        spares,
                    });
                }
                Err(error) => failures.push(ReplicaFailure { replica, error }),
            }
        }
        Err(CallError::of_all(failures))
    }

    /// Every replica, least recently used first. The one that has just failed thus comes last.
    async fn replicas(&self) -> Vec<Replica> {
        let resolving = self
            .servers
            .iter()
            .map(|server| server.resolve(self.timeout));
        let mut replicas = join_all(resolving).await.concat();
        replicas.sort_by_cached_key(|it| self.last_used.borrow().get(&it.to_string()).copied());
        replicas
    }
}
