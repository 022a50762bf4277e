//! One MySQL-protocol connection. It sends only text queries, each with a deadline, and reads cells
//! by column name.

use std::{sync::Arc, time::Duration};

use foldhash::HashSet;
use mysql_async::{
    ClientIdentity, Column, Conn, OptsBuilder, SslOpts, consts::ColumnType, prelude::Queryable,
};
use tokio::time::timeout;

use super::{
    failure::{Cause, Failure, one_line},
    recording::{NOT_RECORDED, Reply, Tape, UsedColumns},
    target::{Target, Tls},
};
use crate::{api::Reason, model::Problem};

const CONNECT_DEADLINE: Duration = Duration::from_secs(5);
pub const QUERY_DEADLINE: Duration = Duration::from_secs(10);

pub struct Connection {
    peer: Peer,
    address: String,
    health: Health,
    /// In bytes. The rest of a cell is dropped as its row arrives.
    longest_cell: usize,
}

/// What answers a connection's statements.
enum Peer {
    /// With the tape that records its replies, if they are being recorded.
    Engine(Conn, Option<Tape>),
    Playback(Tape),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Health {
    Ready,
    /// A reply is outstanding, the frontend has lost touch with its cluster, or the session has
    /// lost its compute group.
    Unusable,
    /// The server or the network has closed it.
    Closed,
}

pub struct Table {
    columns: Arc<[Column]>,
    /// Row after row. Equal cells share their text, since a list of all users repeats itself a lot.
    cells: Vec<Arc<str>>,
    /// Set if the reply is being recorded.
    used_columns: Option<UsedColumns>,
}

impl Connection {
    pub async fn open(target: &Target) -> Result<Self, Problem> {
        Ok(Self::try_open(target).await?)
    }

    /// Like [`Self::open`], for a caller that needs to know the cause of a failure.
    pub(super) async fn try_open(target: &Target) -> Result<Self, Failure> {
        let tls = target.tls.clone().map(ssl_options);
        let address = format!("{}:{}", target.host, target.port);
        if let Some(tape) = target.playing_tape() {
            return Ok(Self::new(Peer::Playback(tape.clone()), address));
        }
        let (host, port) = target
            .dial()
            .await
            .map_err(|error| Failure::unreachable(&address, &format!("{error:#}")))?;
        let options = OptsBuilder::default()
            .ip_or_hostname(host)
            .tcp_port(port)
            .user(Some(&target.user))
            .pass(Some(&target.password))
            // LDAP asks for the password in the clear.
            .enable_cleartext_plugin(tls.is_some())
            .ssl_opts(tls)
            // With these three set, the driver sends no SELECT, which a block rule or a dead
            // backend would fail.
            .prefer_socket(false)
            .max_allowed_packet(Some(16 << 20))
            .wait_timeout(Some(28_800));
        match timeout(CONNECT_DEADLINE, Conn::new(options)).await {
            Ok(Ok(conn)) => Ok(Self::new(Peer::Engine(conn, target.tape.clone()), address)),
            Ok(Err(mysql_async::Error::Server(error))) if error.code == 1045 => {
                Err(Reason::AuthenticationFailed.because(format!(
                    "the engine refused the login of user {:?}; correct username and password in the credentials Secret \
                     (a trailing newline counts)",
                    target.user
                )).into())
            }
            Ok(Err(error)) => Err(Failure::unreachable(&address, &innermost_error(&error))),
            Err(_) => Err(Failure::silence(&address)),
        }
    }

    fn new(peer: Peer, address: String) -> Self {
        Self {
            peer,
            address,
            health: Health::Ready,
            longest_cell: usize::MAX,
        }
    }

    /// Keeps only the beginning of each cell from now on.
    pub(super) fn cut_cells_at(&mut self, bytes: usize) {
        self.longest_cell = bytes;
    }

    pub fn health(&self) -> Health {
        self.health
    }

    pub async fn query(&mut self, sql: &str) -> Result<Table, Problem> {
        Ok(self.try_query(sql).await?)
    }

    /// Like [`Self::query`], for a caller that needs to know the cause of a failure.
    pub(super) async fn try_query(&mut self, sql: &str) -> Result<Table, Failure> {
        let (conn, tape) = match &mut self.peer {
            Peer::Engine(conn, tape) => (conn, tape),
            Peer::Playback(tape) => return play(tape, &self.address, sql),
        };
        self.health = Health::Unusable;
        let mut reply = timeout(QUERY_DEADLINE, read_table(conn, sql, self.longest_cell)).await;
        if let (Some(tape), Ok(reply)) = (tape, &mut reply) {
            record(tape, sql, reply);
        }
        self.conclude(sql, reply.ok())
    }

    pub async fn ping(&mut self) -> Result<(), Problem> {
        let Peer::Engine(conn, _) = &mut self.peer else {
            return Ok(());
        };
        self.health = Health::Unusable;
        let reply = timeout(CONNECT_DEADLINE, conn.ping()).await;
        Ok(self.conclude("ping", reply.ok())?)
    }

    /// Notes what a reply says about the connection. `None` means that no reply came in time.
    fn conclude<T>(
        &mut self,
        sql: &str,
        reply: Option<mysql_async::Result<T>>,
    ) -> Result<T, Failure> {
        match reply {
            Some(Ok(value)) => {
                self.health = Health::Ready;
                Ok(value)
            }
            Some(Err(mysql_async::Error::Server(error))) => {
                let failure = Failure::refusal(&self.address, sql, &error.message);
                // A new session may get another compute group.
                if failure.problem.reason != Reason::ClusterUnreachable
                    && failure.cause != Cause::NoComputeGroup
                {
                    self.health = Health::Ready;
                }
                Err(failure)
            }
            Some(Err(error)) => {
                self.health = Health::Closed;
                Err(Failure::unreachable(
                    &self.address,
                    &innermost_error(&error),
                ))
            }
            None => Err(Failure::silence(&self.address)),
        }
    }
}

fn ssl_options(tls: Tls) -> SslOpts {
    let identity = tls
        .identity
        .map(|(chain, key)| ClientIdentity::new(chain.into(), key.into()));
    SslOpts::default()
        .with_disable_built_in_roots(tls.authorities.is_some())
        .with_root_certs(tls.authorities.into_iter().map(Into::into).collect())
        .with_client_identity(identity)
        .with_danger_tls_hostname_override(Some(tls.server_name))
        .with_danger_accept_invalid_certs(tls.skip_verify)
        .with_danger_skip_domain_validation(tls.skip_verify)
}

async fn read_table(conn: &mut Conn, sql: &str, longest_cell: usize) -> mysql_async::Result<Table> {
    let mut result = conn.query_iter(sql).await?;
    let columns = result.columns().unwrap_or_default();
    let mut cells = Vec::new();
    let mut distinct = HashSet::<Arc<str>>::default();
    while let Some(row) = result.next().await? {
        for position in 0..columns.len() {
            let text = cell(&row, position);
            let text = &text[..text.floor_char_boundary(longest_cell)];
            let shared = distinct.get(text).cloned().unwrap_or_else(|| {
                let new: Arc<str> = text.into();
                distinct.insert(new.clone());
                new
            });
            cells.push(shared);
        }
    }
    result.drop_result().await?;
    Ok(Table {
        columns,
        cells,
        used_columns: None,
    })
}

/// A failure of the connection is left out, so it is a failure in the playback too.
fn record(tape: &Tape, sql: &str, reply: &mut mysql_async::Result<Table>) {
    match reply {
        Ok(table) => {
            let names = table.columns.iter().map(|column| column.name_str().into());
            let rows = Reply::Rows {
                columns: names.collect(),
                cells: table.cells.clone(),
            };
            table.used_columns = Some(tape.record(sql, rows));
        }
        Err(mysql_async::Error::Server(error)) => {
            tape.record(sql, Reply::Refusal(error.message.clone()));
        }
        Err(_) => {}
    }
}

fn play(tape: &Tape, address: &str, sql: &str) -> Result<Table, Failure> {
    let column =
        |name: &String| Column::new(ColumnType::MYSQL_TYPE_STRING).with_name(name.as_bytes());
    match tape.play(sql) {
        Some(Reply::Rows { columns, cells }) => Ok(Table {
            columns: columns.iter().map(column).collect(),
            cells,
            used_columns: None,
        }),
        Some(Reply::Refusal(message)) => Err(Failure::refusal(address, sql, &message)),
        None => {
            let message = format!("`{}` at {address}: {NOT_RECORDED}", one_line(sql));
            Err(Reason::ClusterUnreachable.because(message).into())
        }
    }
}

fn innermost_error(error: &mysql_async::Error) -> String {
    let mut innermost: &dyn std::error::Error = error;
    while let Some(source) = innermost.source() {
        innermost = source;
    }
    one_line(&innermost.to_string())
}

impl Table {
    fn rows(&self) -> impl Iterator<Item = &[Arc<str>]> {
        // The reply to a write has no columns.
        self.cells.chunks(self.columns.len().max(1))
    }

    pub fn position(&self, column: &str) -> Option<usize> {
        let is_named = |it: &Column| it.name_ref().eq_ignore_ascii_case(column.as_bytes());
        let position = self.columns.iter().position(is_named)?;
        if let Some(used) = &self.used_columns {
            used.add(position);
        }
        Some(position)
    }

    /// The given columns of each row. NULL reads as empty.
    pub fn select<const N: usize>(
        &self,
        columns: [&str; N],
    ) -> Result<impl Iterator<Item = [&str; N]>, Problem> {
        let mut positions = [0; N];
        for (position, column) in positions.iter_mut().zip(columns) {
            let missing = || {
                format!("the engine's reply has no column {column}; this version is not supported")
            };
            *position = self
                .position(column)
                .ok_or_else(|| Reason::Unsupported.because(missing()))?;
        }
        Ok(self
            .rows()
            .map(move |row| positions.map(|position| &*row[position])))
    }

    /// Each row as a lookup by column name, for replies whose columns vary.
    pub fn records<'a>(&'a self) -> impl Iterator<Item = impl Fn(&str) -> Option<&'a str>> {
        self.rows().map(move |row| {
            move |column: &str| self.position(column).map(|position| &*row[position])
        })
    }
}

fn cell(row: &mysql_async::Row, position: usize) -> &str {
    match row.as_ref(position) {
        Some(mysql_async::Value::Bytes(bytes)) => std::str::from_utf8(bytes).unwrap_or("\u{fffd}"),
        _ => "",
    }
}
