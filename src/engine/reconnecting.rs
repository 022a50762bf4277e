//! A connection to one frontend that is made again whenever it breaks.
//!
//! A frontend that is down delays only one request. After that it is dialled in the background.

use std::{sync::Arc, time::Duration};

use tokio::{task::JoinHandle, time::timeout};

use super::{
    connection::{Connection, Health, Table},
    failure::is_outage,
    target::Target,
};
use crate::{api::Reason, model::Problem};

/// How long a statement may take.
pub const DEADLINE: Duration = Duration::from_secs(2);
/// How long to wait for the first connection, which may go through a tunnel.
pub(super) const FIRST_PATIENCE: Duration = Duration::from_secs(10);
/// How long to wait for a connection to a frontend that was down last time.
const SHORT_PATIENCE: Duration = Duration::from_millis(250);

/// A connection that is made again when it breaks.
pub struct ReconnectingConnection {
    pub(super) target: Target,
    pub(super) set_up: Arc<str>,
    pub(super) patience: Duration,
    pub(super) opening: Option<JoinHandle<Result<Connection, Problem>>>,
    pub(super) connection: Option<Connection>,
    /// How many connections it has had.
    pub(super) opened: u32,
    /// Whether the connection was made to the endpoint, and then handed over.
    pub(super) is_from_endpoint: bool,
    pub(super) longest_cell: usize,
}

impl ReconnectingConnection {
    pub(super) fn new(target: Target, set_up: Arc<str>, patience: Duration) -> Self {
        Self {
            target,
            set_up,
            patience,
            opening: None,
            connection: None,
            opened: 0,
            is_from_endpoint: false,
            longest_cell: usize::MAX,
        }
    }

    /// `set_up` is sent first on each connection.
    pub fn to(target: &Target, set_up: &str) -> Self {
        Self::new(target.clone(), set_up.into(), FIRST_PATIENCE)
    }

    pub async fn ask(&mut self, sql: &str) -> Result<Table, Problem> {
        loop {
            let is_new = self.connection.is_none();
            let mut connection = match self.connection.take() {
                Some(connection) => connection,
                None => self
                    .open()
                    .await
                    .inspect_err(|_| self.patience = SHORT_PATIENCE)?,
            };
            self.patience = DEADLINE;
            self.opened += u32::from(is_new);
            connection.cut_cells_at(self.longest_cell);
            let reply = timeout(DEADLINE, connection.query(sql))
                .await
                .map_err(|_| self.silence())?;
            if !reply.as_ref().is_err_and(is_outage) {
                if connection.health() == Health::Ready {
                    self.connection = Some(connection);
                }
                return reply;
            }
            // The server may have closed an old connection while it was idle, so only a new one's
            // failure counts.
            if is_new {
                return reply;
            }
        }
    }

    /// Whether the last attempt to connect failed.
    pub(super) fn was_down(&self) -> bool {
        self.patience == SHORT_PATIENCE
    }

    /// Takes over the connection to the endpoint, which has turned out to lead to this very
    /// frontend.
    pub(super) fn take_over(&mut self, endpoint: &mut Self) {
        self.connection = endpoint.connection.take();
        self.opening = None;
        self.is_from_endpoint = true;
    }

    async fn open(&mut self) -> Result<Connection, Problem> {
        self.is_from_endpoint = false;
        let opening = self.opening.get_or_insert_with(|| {
            let (target, set_up) = (self.target.clone(), self.set_up.clone());
            tokio::spawn(async move {
                let mut connection = Connection::open(&target).await?;
                connection.query(&set_up).await?;
                Ok(connection)
            })
        });
        let opened = timeout(self.patience, opening)
            .await
            .map_err(|_| self.silence())?;
        self.opening = None;
        opened.unwrap_or_else(|error| Err(Reason::ClusterUnreachable.because(error.to_string())))
    }

    fn silence(&self) -> Problem {
        let Target { host, port, .. } = &self.target;
        Reason::ClusterUnreachable.because(format!(
            "the frontend at {host}:{port} gave no answer in time"
        ))
    }
}
