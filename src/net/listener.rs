//! TCP and Unix listeners behind one type.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, UnixListener, UnixStream};

use super::address::Address;

/// After this much silence the kernel starts asking whether a TCP peer is still there.
const KEEPALIVE: Duration = Duration::from_secs(60);

/// A connection of any kind.
pub trait Io: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Io for T {}

pub enum Listener {
    Tcp(TcpListener),
    Unix(UnixListener, PathBuf),
}

impl Listener {
    pub async fn bind(address: &Address) -> io::Result<Listener> {
        match address {
            Address::Tcp(address) => Ok(Listener::Tcp(crate::ops::listen(*address)?)),
            Address::Unix(path) => {
                remove_stale_socket(path).await?;
                let listener = Listener::Unix(UnixListener::bind(path)?, path.clone());
                // The application often runs as another user. As on loopback, any local user
                // may connect, unless the socket's folder keeps them out.
                fs::set_permissions(path, Permissions::from_mode(0o666))?;
                Ok(listener)
            }
        }
    }

    /// The bound address, which tells the port that the system picked for port 0.
    pub fn address(&self) -> io::Result<Address> {
        match self {
            Listener::Tcp(listener) => listener.local_addr().map(Address::Tcp),
            Listener::Unix(_, path) => Ok(Address::Unix(path.clone())),
        }
    }

    pub async fn accept(&self) -> io::Result<Box<dyn Io>> {
        match self {
            Listener::Tcp(listener) => {
                let (stream, _) = listener.accept().await?;
                stream.set_nodelay(true)?;
                SockRef::from(&stream)
                    .set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE))?;
                Ok(Box::new(stream))
            }
            Listener::Unix(listener, _) => Ok(Box::new(listener.accept().await?.0)),
        }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        if let Listener::Unix(_, path) = self {
            // A file that stays is removed by the next start.
            let _ = fs::remove_file(path);
        }
    }
}

/// A killed process leaves its socket file behind. Anything else at the path is left alone.
async fn remove_stale_socket(path: &Path) -> io::Result<()> {
    let Ok(found) = fs::symlink_metadata(path) else { return Ok(()) };
    if !found.file_type().is_socket() {
        return Err(io::Error::other("something that is not a socket is at that path"));
    }
    match UnixStream::connect(path).await {
        Ok(_) => Err(io::Error::other("another process is listening there")),
        Err(error) if error.kind() == ErrorKind::ConnectionRefused => fs::remove_file(path),
        Err(error) => Err(error),
    }
}
