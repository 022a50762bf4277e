//! Stands between the operator and an engine, real or simulated, to record statements and to cause
//! faults. TLS passes through unread.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use anyhow::Result;

const COM_QUERY: u8 = 3;
/// The first byte of a reply that is an error.
const ERROR: u8 = 0xFF;
/// A client's first packet is this short only if it asks for TLS.
const SSL_REQUEST_LENGTH: usize = 32;
/// How the sampler begins on a connection.
const SAMPLER: &str = "SET forward_to_master = false,";

/// What happens to a statement in place of being run and answered.
#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// It fails with this message.
    Reject(&'static str),
    /// It is answered with OK, but not run.
    Ignore,
    /// It is neither run nor answered.
    Hang,
    /// It is run, and the connection breaks before the answer.
    LoseReply,
    /// It is run after this wait, as if it depended on a busy backend. Other connections do not
    /// wait.
    Delay(Duration),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Moment {
    /// The server has not seen the request.
    Before,
    /// The server has answered, and the client has not seen that.
    After,
}

/// Hears of each statement, or of each HTTP request as `METHOD PATH`. The connection breaks if it
/// returns false.
pub type Hook = Arc<dyn Fn(&str, Moment) -> bool + Send + Sync>;

/// Whether a statement or an HTTP request is meant to change something.
pub fn is_write(request: &str) -> bool {
    let begins = |verbs: &[&str]| verbs.iter().any(|verb| request.starts_with(verb));
    begins(&["SET PROPERTY", "SET GLOBAL"])
        || !begins(&["SHOW ", "ADMIN SHOW ", "SELECT ", "SYNC", "SET ", "GET "])
}

#[derive(Default)]
struct State {
    statements: Vec<String>,
    /// Each write that the engine answered with an error, and that error.
    refused_writes: Vec<String>,
    /// How many statements came on a connection of the sampler.
    sampled: usize,
    faults: Vec<(String, Fault)>,
    hook: Option<Hook>,
    round_trip: Duration,
    /// The open ones, by their number.
    connections: BTreeMap<usize, TcpStream>,
    accepted: usize,
    cut: bool,
    closed: bool,
}

pub struct Proxy {
    pub address: SocketAddr,
    state: Arc<Mutex<State>>,
}

impl Proxy {
    pub fn start(engine: &str) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let proxy = Self {
            address: listener.local_addr()?,
            state: Arc::default(),
        };
        let (engine, state) = (engine.to_owned(), proxy.state.clone());
        thread::spawn(move || {
            for client in listener
                .incoming()
                .flatten()
                .take_while(|_| !state.lock().unwrap().closed)
            {
                let (engine, state) = (engine.clone(), state.clone());
                thread::spawn(move || {
                    let _ = admit(&client, &engine, &state);
                    let _ = client.shutdown(Shutdown::Both);
                });
            }
        });
        Ok(proxy)
    }

    /// Every statement so far, in order.
    pub fn statements(&self) -> Vec<String> {
        self.state.lock().unwrap().statements.clone()
    }

    /// The statements so far that are meant to change the engine.
    pub fn writes(&self) -> Vec<String> {
        self.statements()
            .into_iter()
            .filter(|sql| is_write(sql))
            .collect()
    }

    /// The writes so far that the engine refused, each followed by its error.
    pub fn refused_writes(&self) -> Vec<String> {
        self.state.lock().unwrap().refused_writes.clone()
    }

    /// How many statements so far contain `text`.
    pub fn count(&self, text: &str) -> usize {
        self.state
            .lock()
            .unwrap()
            .statements
            .iter()
            .filter(|sql| sql.contains(text))
            .count()
    }

    /// How many statements there have been besides the sampler's.
    pub fn count_besides_sampling(&self) -> usize {
        let state = self.state.lock().unwrap();
        state.statements.len() - state.sampled
    }

    /// How many connections have reached the engine.
    pub fn connections(&self) -> usize {
        self.state.lock().unwrap().accepted
    }

    /// Until [`heal`](Self::heal), every statement that contains `text` meets this fault.
    pub fn inject(&self, text: &str, fault: Fault) {
        self.state.lock().unwrap().faults.push((text.into(), fault));
    }

    /// Makes the link as slow as one with this round-trip time. Handshakes pay it too, and each
    /// connection waits by itself. [`heal`](Self::heal) does not change it.
    pub fn set_round_trip(&self, time: Duration) {
        self.state.lock().unwrap().round_trip = time;
    }

    pub fn set_hook(&self, hook: Hook) {
        self.state.lock().unwrap().hook = Some(hook);
    }

    /// Breaks every connection, and each new one until [`heal`](Self::heal).
    pub fn cut(&self) {
        let mut state = self.state.lock().unwrap();
        state.cut = true;
        for connection in state.connections.values() {
            let _ = connection.shutdown(Shutdown::Both);
        }
    }

    pub fn heal(&self) {
        let mut state = self.state.lock().unwrap();
        state.cut = false;
        state.faults.clear();
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.cut();
        self.state.lock().unwrap().closed = true;
        // Wakes the listener, so that it sees the flag.
        let _ = TcpStream::connect(self.address);
    }
}

/// What the engine has yet to answer. The protocol takes turns, so there is at most one such thing
/// on a connection.
enum Awaited {
    /// A step of the handshake, a command that is not a statement, or anything inside TLS.
    Other,
    Statement {
        sql: String,
        loses_reply: bool,
    },
}

type Pending = Mutex<Option<Awaited>>;

/// Waits as long as a packet takes to cross the link in one direction.
fn cross_link(state: &Mutex<State>) {
    let one_way = state.lock().unwrap().round_trip / 2;
    thread::sleep(one_way);
}

fn admit(client: &TcpStream, engine: &str, state: &Mutex<State>) -> io::Result<()> {
    let number = {
        let mut state = state.lock().unwrap();
        if state.cut {
            return Ok(());
        }
        let number = state.accepted;
        state.accepted += 1;
        state.connections.insert(number, client.try_clone()?);
        number
    };
    let result = relay(client, engine, state);
    state.lock().unwrap().connections.remove(&number);
    result
}

fn relay(client: &TcpStream, engine: &str, state: &Mutex<State>) -> io::Result<()> {
    // The three packets of TCP's own handshake cross the link before the engine hears of the
    // connection.
    for _ in 0..3 {
        cross_link(state);
    }
    let server = TcpStream::connect(engine)?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    // The engine speaks first.
    let pending = Pending::new(Some(Awaited::Other));
    thread::scope(|scope| {
        scope.spawn(|| {
            let _ = forward_replies(client, &server, state, &pending);
            let _ = client.shutdown(Shutdown::Both);
        });
        let result = forward_commands(client, &server, state, &pending);
        let _ = server.shutdown(Shutdown::Write);
        result
    })
}

fn passes(state: &Mutex<State>, sql: &str, moment: Moment) -> bool {
    let hook = state.lock().unwrap().hook.clone();
    hook.is_none_or(|hook| hook(sql, moment))
}

fn forward_replies(
    mut client: &TcpStream,
    mut server: &TcpStream,
    state: &Mutex<State>,
    pending: &Pending,
) -> io::Result<()> {
    let mut buffer = [0; 8192];
    loop {
        let length = server.read(&mut buffer)?;
        if length == 0 {
            return Ok(());
        }
        let answered = pending.lock().unwrap().take();
        if let Some(Awaited::Statement { sql, loses_reply }) = &answered
            && (*loses_reply || !passes(state, sql, Moment::After))
        {
            return Ok(());
        }
        // After the header come the marker, two bytes for the code and six for the SQL state.
        if let Some(Awaited::Statement { sql, .. }) = &answered
            && let [_, _, _, _, ERROR, _, _, _, _, _, _, _, _, message @ ..] = &buffer[..length]
            && is_write(sql)
        {
            let refusal = format!("{sql}: {}", String::from_utf8_lossy(message));
            state.lock().unwrap().refused_writes.push(refusal);
        }
        // The rest of a long reply travels right behind its beginning.
        if answered.is_some() {
            cross_link(state);
        }
        client.write_all(&buffer[..length])?;
    }
}

fn forward_commands(
    mut client: &TcpStream,
    mut server: &TcpStream,
    state: &Mutex<State>,
    pending: &Pending,
) -> io::Result<()> {
    let mut send = |packet: &[u8], awaited: Awaited| {
        *pending.lock().unwrap() = Some(awaited);
        server.write_all(packet)
    };
    let greeting = read_packet(client)?;
    cross_link(state);
    send(&greeting, Awaited::Other)?;
    if greeting.len() == 4 + SSL_REQUEST_LENGTH {
        let mut buffer = [0; 8192];
        loop {
            let length = client.read(&mut buffer)?;
            if length == 0 {
                return Ok(());
            }
            cross_link(state);
            send(&buffer[..length], Awaited::Other)?;
        }
    }
    let mut is_sampler = false;
    loop {
        let packet = read_packet(client)?;
        cross_link(state);
        let [_, _, _, 0, COM_QUERY, sql @ ..] = &packet[..] else {
            send(&packet, Awaited::Other)?;
            continue;
        };
        let sql = String::from_utf8_lossy(sql).into_owned();
        if !passes(state, &sql, Moment::Before) {
            return client.shutdown(Shutdown::Both);
        }
        let fault = {
            let mut state = state.lock().unwrap();
            is_sampler |= sql.starts_with(SAMPLER);
            state.sampled += usize::from(is_sampler);
            state.statements.push(sql.clone());
            state
                .faults
                .iter()
                .find(|(text, _)| sql.contains(text))
                .map(|&(_, fault)| fault)
        };
        let loses_reply = matches!(fault, Some(Fault::LoseReply));
        let awaited = Awaited::Statement { sql, loses_reply };
        match fault {
            None | Some(Fault::LoseReply) => send(&packet, awaited)?,
            Some(Fault::Delay(wait)) => {
                thread::sleep(wait);
                send(&packet, awaited)?;
            }
            Some(Fault::Reject(message)) => {
                let error = b"\xff\x51\x04#HY000errCode = 2, detailMessage = ";
                cross_link(state);
                reply(client, &[error, message.as_bytes()].concat())?;
            }
            Some(Fault::Ignore) => {
                cross_link(state);
                reply(client, &[0, 0, 0, 2, 0, 0, 0])?;
            }
            Some(Fault::Hang) => {}
        }
    }
}

/// A MySQL packet with its header: three bytes of length and a sequence number.
fn read_packet(mut stream: &TcpStream) -> io::Result<Vec<u8>> {
    let mut packet = vec![0; 4];
    stream.read_exact(&mut packet)?;
    let length = u32::from_le_bytes([packet[0], packet[1], packet[2], 0]);
    packet.resize(4 + length as usize, 0);
    stream.read_exact(&mut packet[4..])?;
    Ok(packet)
}

fn reply(mut client: &TcpStream, payload: &[u8]) -> io::Result<()> {
    client.write_all(&[&payload.len().to_le_bytes()[..3], &[1], payload].concat())
}
