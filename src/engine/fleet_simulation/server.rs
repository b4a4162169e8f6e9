//! A real Valkey whose clock, data and network the simulation controls.

use std::collections::HashMap;
use std::io;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use redis::{Arg, Cmd, Connection, RedisResult, Value};
use tempfile::TempDir;

use crate::fleet::{Dial, Socket};

pub struct Server {
    process: Child,
    pub folder: TempDir,
    pub state: Arc<Mutex<State>>,
}

pub struct State {
    connection: Connection,
    /// For the hash of each script, that of a copy which is told the time.
    scripts: HashMap<Vec<u8>, String>,
    /// In microseconds.
    pub clock: u64,
    /// Counts the restarts. Each ends all connections.
    pub run: u64,
    /// Calls that their pods have given up on, and that may still arrive.
    stray: Vec<Cmd>,
}

/// What becomes of one pod's calls.
#[derive(Debug, Clone, Copy, PartialEq, Default)]
pub enum Network {
    #[default]
    Sound,
    Cut,
    /// Of the calls that send events or sum them, the next is made but not answered.
    LosesReply,
    /// Likewise, but it is made only after the pod has given up on it.
    Delays,
}

/// One pod's way to the server.
#[derive(Clone)]
pub struct Link {
    state: Arc<Mutex<State>>,
    pub network: Arc<Mutex<Network>>,
    run: u64,
}

impl Server {
    pub fn start() -> Server {
        // The pods' folders are in here too, and sync fastest in memory.
        let folder = TempDir::new_in("/dev/shm").or_else(|_| TempDir::new()).unwrap();
        let mut command = Command::new("valkey-server");
        command.args(["--port", "0", "--unixsocket", "socket", "--save", ""]);
        let process = command.current_dir(&folder).stdout(Stdio::null()).spawn().unwrap();
        let client =
            redis::Client::open(format!("unix://{}/socket", folder.path().display())).unwrap();
        let dial = |_| {
            client
                .get_connection()
                .inspect_err(|_| std::thread::sleep(Duration::from_millis(10)))
                .ok()
        };
        let connection = (0..6000).find_map(dial).expect("Valkey starts");
        let state =
            State { connection, scripts: HashMap::new(), clock: 0, run: 0, stray: Vec::new() };
        Server { process, folder, state: Arc::new(Mutex::new(state)) }
    }

    pub fn link(&self) -> Link {
        Link { state: self.state.clone(), network: Arc::default(), run: 0 }
    }

    pub fn eval<T: redis::FromRedisValue>(&self, script: &str, args: impl redis::ToRedisArgs) -> T {
        let connection = &mut self.state.lock().connection;
        redis::cmd("EVAL").arg(script).arg(0).arg(args).query(connection).unwrap()
    }

    /// Copies all keys to a second database.
    pub fn save(&self) {
        let script = "redis.call('SELECT', 1) redis.call('FLUSHDB') redis.call('SELECT', 0)
            for _, key in ipairs(redis.call('KEYS', '*')) do redis.call('COPY', key, key, 'DB', 1) end";
        self.eval(script, None::<u8>)
    }

    pub fn load(&self) {
        let script = "redis.call('FLUSHDB') redis.call('SELECT', 1)
            for _, key in ipairs(redis.call('KEYS', '*')) do redis.call('COPY', key, key, 'DB', 0) end";
        self.eval(script, None::<u8>)
    }

    pub fn command(&self, line: &str) {
        let mut command = Cmd::new();
        command
            .arg(Vec::from_iter(line.split(' ')))
            .exec(&mut self.state.lock().connection)
            .unwrap();
    }

    pub fn restart(&self) {
        let mut state = self.state.lock();
        state.run += 1;
        state.stray.clear();
    }

    pub fn take_stray_calls(&self) {
        let mut state = self.state.lock();
        std::mem::take(&mut state.stray).iter().for_each(|call| drop(state.query(call)));
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).ok();
    }
}

impl State {
    fn query(&mut self, command: &Cmd) -> RedisResult<Value> {
        match words(command)[..] {
            [b"INFO", ..] => Ok(Value::BulkString(format!("run_id:{}", self.run).into())),
            [b"SCRIPT", b"LOAD", text] => {
                let copy = str::from_utf8(text).unwrap().replace(r#"call("TIME")"#, "TIME");
                let copy = format!("local TIME = {{ 0, table.remove(ARGV) }} {copy}");
                let hash =
                    redis::cmd("SCRIPT").arg("LOAD").arg(copy).query(&mut self.connection)?;
                self.scripts.insert(sha1_smol::Sha1::from(text).digest().to_string().into(), hash);
                Ok(Value::Okay)
            }
            [b"EVALSHA", hash, ref rest @ ..] => {
                let mut call = redis::cmd("EVALSHA");
                let copy = self.scripts.get(hash).map_or(hash, String::as_bytes);
                call.arg(copy).arg(rest).arg(self.clock).query(&mut self.connection)
            }
            _ => command.query(&mut self.connection),
        }
    }
}

impl Dial for Link {
    fn dial(&self) -> anyhow::Result<Box<dyn Socket>> {
        Ok(Box::new(Link { run: self.state.lock().run, ..self.clone() }))
    }

    fn meta_key(&self) -> &str {
        "{fleet}:meta"
    }

    fn address(&self) -> &str {
        "the simulation"
    }
}

impl Socket for Link {
    fn query(&mut self, command: &Cmd, _: Duration) -> RedisResult<Value> {
        let (mut state, mut network) = (self.state.lock(), self.network.lock());
        let writes = match words(command).get(5..) {
            Some([b"sync", _, _, _, counts, claims, reports]) => {
                counts.len() + claims.len() + reports.len() > 0
            }
            Some([b"sum" | b"claim" | b"edit" | b"restore", ..]) => true,
            _ => false,
        };
        match *network {
            _ if self.run != state.run => {
                return Err(io::Error::from(io::ErrorKind::BrokenPipe).into());
            }
            Network::Cut => return Err(io::Error::from(io::ErrorKind::TimedOut).into()),
            Network::LosesReply if writes => drop(state.query(command)),
            Network::Delays if writes => state.stray.push(command.clone()),
            _ => return state.query(command),
        }
        *network = Network::Sound;
        Err(io::Error::from(io::ErrorKind::TimedOut).into())
    }
}

fn words(command: &Cmd) -> Vec<&[u8]> {
    command
        .args_iter()
        .filter_map(|arg| if let Arg::Simple(word) = arg { Some(word) } else { None })
        .collect()
}
