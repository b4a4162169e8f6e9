//! One connection, over TCP, TLS or a Unix socket.
//!
//! The `redis` crate's own connection checks a certificate only against the address that it dials.
//! A Cluster or a Sentinel sends its clients to IP addresses that few certificates name.

use std::io::{self, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use redis::{Cmd, Parser, RedisResult, Value};
use socket2::SockRef;
use tokio_rustls::rustls::{ClientConfig, ClientConnection, StreamOwned};

use super::client::{Socket, TIMEOUT};
use super::diagnosis::explain_io;

pub struct Wire {
    stream: Box<dyn Stream>,
    parser: Parser,
    timeout: Duration,
}

trait Stream: Read + Write + Send {
    fn socket(&self) -> SockRef<'_>;
}

impl Wire {
    pub fn unix(path: &Path) -> anyhow::Result<Wire> {
        let stream = UnixStream::connect(path);
        Wire::new(stream.with_context(|| format!("cannot connect to {}", path.display()))?)
    }

    pub fn tcp(host: &str, port: u16) -> anyhow::Result<Wire> {
        Wire::new(connect(host, port)?)
    }

    /// The server's certificate must be good for `name`.
    pub fn tls(host: &str, port: u16, name: &str, tls: Arc<ClientConfig>) -> anyhow::Result<Wire> {
        let mut session = ClientConnection::new(tls, name.to_owned().try_into()?)?;
        let mut stream = connect(host, port)?;
        limit(&stream.socket(), TIMEOUT)?;
        let shaken = session.complete_io(&mut stream).map_err(|error| explain_io(&error));
        shaken.context("the TLS handshake failed")?;
        Wire::new(StreamOwned::new(session, stream))
    }

    fn new(stream: impl Stream + 'static) -> anyhow::Result<Wire> {
        limit(&stream.socket(), TIMEOUT)?;
        Ok(Wire { stream: Box::new(stream), parser: Parser::new(), timeout: TIMEOUT })
    }
}

impl Socket for Wire {
    fn query(&mut self, command: &Cmd, timeout: Duration) -> RedisResult<Value> {
        if std::mem::replace(&mut self.timeout, timeout) != timeout {
            limit(&self.stream.socket(), timeout)?;
        }
        self.stream.write_all(&command.get_packed_command())?;
        self.stream.flush()?;
        self.parser.parse_value(&mut self.stream)?.extract_error()
    }
}

/// However long the name takes to look up, each of its addresses then has its full time.
fn connect(host: &str, port: u16) -> anyhow::Result<TcpStream> {
    let addresses =
        (host, port).to_socket_addrs().with_context(|| format!("cannot look up {host}"))?;
    let mut connected = Err(io::ErrorKind::AddrNotAvailable.into());
    for address in addresses {
        connected = connected.or_else(|_| TcpStream::connect_timeout(&address, TIMEOUT));
    }
    let stream = connected.with_context(|| format!("cannot connect to {host}:{port}"))?;
    stream.set_nodelay(true)?;
    Ok(stream)
}

fn limit(socket: &SockRef, timeout: Duration) -> io::Result<()> {
    socket.set_read_timeout(Some(timeout)).and_then(|()| socket.set_write_timeout(Some(timeout)))
}

impl Stream for TcpStream {
    fn socket(&self) -> SockRef<'_> {
        self.into()
    }
}

impl Stream for UnixStream {
    fn socket(&self) -> SockRef<'_> {
        self.into()
    }
}

impl Stream for StreamOwned<ClientConnection, TcpStream> {
    fn socket(&self) -> SockRef<'_> {
        self.sock.socket()
    }
}
