//! Stands between the operator and an engine, real or simulated, to record statements and to cause faults.
//! TLS passes through unread.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;

use anyhow::Result;

const COM_QUERY: u8 = 3;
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
}

#[derive(Default)]
struct State {
    statements: Vec<String>,
    /// How many of them came on a connection of the sampler.
    sampled: usize,
    faults: Vec<(String, Fault)>,
    connections: Vec<TcpStream>,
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
        let proxy = Self { address: listener.local_addr()?, state: Arc::default() };
        let (engine, state) = (engine.to_owned(), proxy.state.clone());
        thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !state.lock().unwrap().closed) {
                let (engine, state) = (engine.clone(), state.clone());
                thread::spawn(move || {
                    let _ = relay(&client, &engine, &state);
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
        self.statements().into_iter().filter(|sql| is_write(sql)).collect()
    }

    /// How many statements so far contain `text`.
    pub fn count(&self, text: &str) -> usize {
        self.state.lock().unwrap().statements.iter().filter(|sql| sql.contains(text)).count()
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

    /// Breaks every connection, and each new one until [`heal`](Self::heal).
    pub fn cut(&self) {
        let mut state = self.state.lock().unwrap();
        state.cut = true;
        for connection in state.connections.drain(..) {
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

/// Whether a statement is meant to change the engine.
pub fn is_write(sql: &str) -> bool {
    let reads = ["SHOW ", "ADMIN SHOW ", "SELECT ", "SYNC"].iter().any(|verb| sql.starts_with(verb));
    let sets_session = sql.starts_with("SET ") && !sql.starts_with("SET PROPERTY") && !sql.starts_with("SET GLOBAL");
    !reads && !sets_session
}

fn relay(client: &TcpStream, engine: &str, state: &Mutex<State>) -> io::Result<()> {
    {
        let mut state = state.lock().unwrap();
        if state.cut {
            return Ok(());
        }
        state.accepted += 1;
        state.connections.push(client.try_clone()?);
    }
    let server = TcpStream::connect(engine)?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let lose_reply = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            let _ = forward_replies(&server, client, &lose_reply);
            let _ = client.shutdown(Shutdown::Both);
        });
        let result = forward_commands(client, &server, state, &lose_reply);
        let _ = server.shutdown(Shutdown::Write);
        result
    })
}

fn forward_replies(mut server: &TcpStream, mut client: &TcpStream, lose_reply: &AtomicBool) -> io::Result<()> {
    let mut buffer = [0; 16 << 10];
    loop {
        let count = server.read(&mut buffer)?;
        if count == 0 || lose_reply.load(Ordering::SeqCst) {
            return Ok(());
        }
        client.write_all(&buffer[..count])?;
    }
}

fn forward_commands(
    mut client: &TcpStream,
    mut server: &TcpStream,
    state: &Mutex<State>,
    lose_reply: &AtomicBool,
) -> io::Result<()> {
    let greeting = read_packet(client)?;
    server.write_all(&greeting)?;
    if greeting.len() == 4 + SSL_REQUEST_LENGTH {
        return io::copy(&mut client, &mut server).map(drop);
    }
    let mut is_sampler = false;
    loop {
        let packet = read_packet(client)?;
        let fault = if let [_, _, _, 0, COM_QUERY, sql @ ..] = &packet[..] {
            let sql = String::from_utf8_lossy(sql).into_owned();
            let mut state = state.lock().unwrap();
            let fault = state.faults.iter().find(|(text, _)| sql.contains(text)).map(|&(_, fault)| fault);
            is_sampler |= sql.starts_with(SAMPLER);
            state.sampled += usize::from(is_sampler);
            state.statements.push(sql);
            fault
        } else {
            None
        };
        match fault {
            None => server.write_all(&packet)?,
            Some(Fault::Reject(message)) => {
                let error = b"\xff\x51\x04#HY000errCode = 2, detailMessage = ";
                reply(client, &[error, message.as_bytes()].concat())?;
            }
            Some(Fault::Ignore) => reply(client, &[0, 0, 0, 2, 0, 0, 0])?,
            Some(Fault::Hang) => {}
            Some(Fault::LoseReply) => {
                // The client must not hear of the break, and read the engine again, before the statement has run.
                lose_reply.store(true, Ordering::SeqCst);
                server.write_all(&packet)?;
            }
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
