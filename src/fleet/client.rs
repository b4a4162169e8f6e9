//! Keeps a connection to Valkey, and runs a script on it.

use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use redis::{Cmd, FromRedisValue, InfoDict, RedisResult, ToRedisArgs, Value};

use super::diagnosis::{eviction_warning, explain};

/// The longest that a report waits to learn that Valkey has frozen.
pub const TIMEOUT: Duration = Duration::from_millis(500);

/// Opens connections to the server that holds a fleet's keys. The simulation has one with faults.
pub trait Dial: Send + Sync {
    fn dial(&self) -> anyhow::Result<Box<dyn Socket>>;

    /// The key that the script finds all others from.
    fn meta_key(&self) -> &str;

    /// Holds no password.
    fn address(&self) -> &str;
}

pub trait Socket: Send {
    fn query(&mut self, command: &Cmd, timeout: Duration) -> RedisResult<Value>;
}

pub struct Script {
    text: String,
    hash: String,
}

pub struct Client {
    dialer: Arc<dyn Dial>,
    socket: Option<Box<dyn Socket>>,
    /// The one that has the operation `greet`.
    greeter: &'static Script,
    warning: Option<String>,
}

impl Script {
    pub fn new(text: String) -> Script {
        Script { hash: sha1_smol::Sha1::from(&text).digest().to_string(), text }
    }
}

impl Client {
    pub fn new(dialer: Arc<dyn Dial>, greeter: &'static Script) -> Client {
        Client { dialer, socket: None, greeter, warning: None }
    }

    pub fn run<T: FromRedisValue>(
        &mut self,
        script: &Script,
        operation: &str,
        args: impl ToRedisArgs,
        timeout: Duration,
    ) -> anyhow::Result<T> {
        let command = self.script_call(script, operation, args);
        let reply = self.with_socket(|socket| run_script(socket, script, &command, timeout))?;
        Ok(redis::from_redis_value(reply)?)
    }

    /// A missing field reads as empty.
    pub fn read_meta(&mut self, fields: [&str; 2]) -> anyhow::Result<[Vec<u8>; 2]> {
        let mut command = redis::cmd("HMGET");
        command.arg(self.dialer.meta_key()).arg(&fields);
        let (first, second) =
            redis::from_redis_value(self.with_socket(|it| it.query(&command, TIMEOUT))?)?;
        Ok([first, second].map(Option::unwrap_or_default))
    }

    pub fn disconnect(&mut self) {
        self.socket = None;
    }

    /// What was wrong with the server when it was last dialled, though it works for now.
    pub fn warning(&self) -> Option<String> {
        self.warning.clone()
    }

    /// Unless the script itself refuses, a failure drops the connection: a late reply would answer
    /// the wrong call, and the server may no longer be the primary.
    fn with_socket(
        &mut self,
        query: impl FnOnce(&mut dyn Socket) -> RedisResult<Value>,
    ) -> anyhow::Result<Value> {
        let mut socket = self.socket.take().map_or_else(|| self.connect(), Ok)?;
        let reply = match query(&mut *socket) {
            Ok(value) => Ok(value),
            Err(error) if error.code() == Some("BANDITD") => {
                Err(anyhow!("{}", error.detail().unwrap_or_default()))
            }
            Err(error) => return Err(explain(&error)),
        };
        self.socket = Some(socket);
        reply
    }

    fn connect(&mut self) -> anyhow::Result<Box<dyn Socket>> {
        let mut socket = self.dialer.dial()?;
        self.greet(&mut *socket).map_err(|error| explain(&error))?;
        Ok(socket)
    }

    /// Tells the script which server process this is, unless the user may not ask that.
    fn greet(&mut self, socket: &mut dyn Socket) -> RedisResult<()> {
        let info: InfoDict =
            match socket.query(redis::cmd("INFO").arg(&["server", "memory"]), TIMEOUT) {
                Ok(info) => redis::from_redis_value(info)?,
                Err(error) if error.is_io_error() => return Err(error),
                Err(_) => return Ok(()),
            };
        self.warning = eviction_warning(&info);
        let server: String = info.get("run_id").unwrap_or_default();
        run_script(socket, self.greeter, &self.script_call(self.greeter, "greet", server), TIMEOUT)
            .map(drop)
    }

    fn script_call(&self, script: &Script, operation: &str, args: impl ToRedisArgs) -> Cmd {
        let (mut command, meta) = (redis::cmd("EVALSHA"), self.dialer.meta_key());
        // A key that never exists makes a Cluster refuse the call while the slot is half migrated.
        command.arg(&script.hash).arg(2).arg(meta).arg(format!("{meta}:absent"));
        command.arg(operation).arg(args);
        command
    }
}

/// Loads the script if the server lacks it.
fn run_script(
    socket: &mut dyn Socket,
    script: &Script,
    call: &Cmd,
    timeout: Duration,
) -> RedisResult<Value> {
    socket.query(call, timeout).or_else(|error| {
        if error.code() != Some("NOSCRIPT") {
            return Err(error);
        }
        socket.query(redis::cmd("SCRIPT").arg("LOAD").arg(&script.text), TIMEOUT)?;
        socket.query(call, timeout)
    })
}
