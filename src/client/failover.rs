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

use super::{AddressList, CallError, CallResult, Client, Retry, replica::Replica};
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
        let (name, last_used) = (addresses.to_string(), RefCell::default());
        Self {
            name,
            timeout,
            servers,
            metadata,
            last_used,
        }
    }

    pub async fn info(&self) -> CallResult<pb::GetInfoResponse> {
        Ok(self.race(async |client| client.info().await).await?.0)
    }

    /// `SERVING` if any replica is.
    pub async fn health(&self) -> CallResult<ServingStatus> {
        let unwell = Cell::new(None);
        let serving = self.race(async |client| match client.health().await? {
            ServingStatus::Serving => Ok(ServingStatus::Serving),
            status => {
                unwell.set(Some(status));
                Err(Status::unavailable(status.as_str_name()).into())
            }
        });
        serving
            .await
            .map(|(status, _)| status)
            .or_else(|error| unwell.get().ok_or(error))
    }

    /// The replicas to spread connections over. Those that cannot be reached are reported and
    /// left out, unless that would leave none.
    pub async fn reachable(&self, left_out: impl Fn(&str, &CallError)) -> Vec<Replica> {
        let all = self.replicas().await;
        if all.len() == 1 {
            return all;
        }
        let probe = async |replica: &Replica| {
            let health = timeout(PROBE_TIMEOUT, Client::new(self, replica.clone()).health()).await;
            let health = health.unwrap_or(Err(CallError::Silence(PROBE_TIMEOUT)));
            health.err().filter(|error| !error.is_from_server())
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
        let winner = self
            .race(async |client| client.limits().await.map(|it| (client, it)))
            .await;
        retry.spares = winner.as_ref().ok().map(|&(_, spares)| spares);
        Ok(winner?.0)
    }

    /// Asks one replica after another, as each fails or is slow. Gives the first answer, and how
    /// many other replicas have not failed.
    async fn race<T>(&self, ask: impl AsyncFn(Client) -> CallResult<T>) -> CallResult<(T, usize)> {
        let (replicas, ask) = (self.replicas().await, &ask);
        let mut unasked = replicas.iter();
        let (mut asking, mut failures) = (FuturesUnordered::new(), Vec::new());
        while failures.len() < replicas.len() {
            asking.extend(unasked.next().map(|replica| async move {
                (
                    replica.to_string(),
                    ask(Client::new(self, replica.clone())).await,
                )
            }));
            tokio::select! {
                biased;
                Some((name, answer)) = asking.next() => match answer {
                    Ok(answer) => {
                        self.last_used.borrow_mut().insert(name, Instant::now());
                        return Ok((answer, replicas.len() - failures.len() - 1));
                    }
                    Err(error) => failures.push((name, error)),
                },
                () = sleep(HEAD_START), if unasked.len() > 0 => {}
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
