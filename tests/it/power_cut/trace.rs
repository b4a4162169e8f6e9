//! What a process did to its files, read from the output of `strace`.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

/// With `-D` the traced program stays the caller's child. `-ff` gives each thread its own file,
/// `trace.ID`, so that no line is split by another. `-xx` prints paths and data in hexadecimal.
pub const STRACE: [&str; 10] = [
    "strace",
    "-DffzyT",
    "-ttt",
    "-xx",
    "-s100000000",
    "-etrace=openat,write,pwrite64,ftruncate,fsync,fdatasync,rename,renameat,mkdir,mkdirat,unlink,unlinkat,rmdir",
    "-esignal=none",
    "-o",
    "trace",
    "--",
];

pub struct Call {
    /// In seconds since 1970.
    pub began: f64,
    pub ended: f64,
    pub path: PathBuf,
    pub action: Action,
}

pub enum Action {
    /// Makes the file, unless it is there.
    Create,
    MakeFolder,
    Remove,
    RenameTo(PathBuf),
    Write {
        at: usize,
        bytes: Vec<u8>,
    },
    Truncate(usize),
    Sync,
}

/// The calls that touch `folder/data`, in the order in which they ended. Paths are from `folder`.
pub fn calls(trace: &str, folder: &Path) -> Vec<Call> {
    let mut parser = Parser { folder: folder.canonicalize().unwrap(), offsets: HashMap::new() };
    let mut calls: Vec<Call> = trace.lines().flat_map(|line| parser.line(line)).flatten().collect();
    calls.retain(|call| call.path.starts_with("data") || call.path.as_os_str().is_empty());
    calls.sort_by(|a, b| a.ended.total_cmp(&b.ended));
    calls
}

struct Parser {
    folder: PathBuf,
    /// Where the next plain write goes, by the path that the file was opened under.
    offsets: HashMap<PathBuf, usize>,
}

impl Parser {
    /// A line is like `1700.5 pwrite64(3<PATH>, "DATA", 4, 512) = 4 <0.001>`.
    fn line(&mut self, line: &str) -> Option<Vec<Call>> {
        let (head, rest) = line.split_once('(')?;
        let (began, name) = head.split_once(' ')?;
        let (rest, took) = rest.strip_suffix('>')?.rsplit_once(" <")?;
        let (args, result) = rest.rsplit_once(" = ")?;
        let args: Vec<&str> = args.trim_end().strip_suffix(')')?.split(", ").collect();
        let number = |text: &str| text.parse::<usize>().unwrap();
        let written = || unhex(args[1])[..number(result)].to_vec();

        let (path, actions) = match name {
            "openat" if !args[2].contains("O_TMPFILE") => {
                let path = self.path(&[result])?;
                self.offsets.insert(path.clone(), 0);
                let create = args[2].contains("O_CREAT").then_some(Action::Create);
                let truncate = args[2].contains("O_TRUNC").then_some(Action::Truncate(0));
                (path, create.into_iter().chain(truncate).collect())
            }
            "write" => {
                let path = self.path(&args[..1])?;
                let offset = self.offsets.get_mut(&path)?;
                let at = std::mem::replace(offset, *offset + number(result));
                (path, vec![Action::Write { at, bytes: written() }])
            }
            "pwrite64" => (
                self.path(&args[..1])?,
                vec![Action::Write { at: number(args[3]), bytes: written() }],
            ),
            "ftruncate" => (self.path(&args[..1])?, vec![Action::Truncate(number(args[1]))]),
            "fsync" | "fdatasync" => (self.path(&args[..1])?, vec![Action::Sync]),
            "rename" => (self.path(&args[..1])?, vec![Action::RenameTo(self.path(&args[1..2])?)]),
            "renameat" => (self.path(&args[..2])?, vec![Action::RenameTo(self.path(&args[2..4])?)]),
            "mkdir" => (self.path(&args[..1])?, vec![Action::MakeFolder]),
            "mkdirat" => (self.path(&args[..2])?, vec![Action::MakeFolder]),
            "unlink" | "rmdir" => (self.path(&args[..1])?, vec![Action::Remove]),
            "unlinkat" => (self.path(&args[..2])?, vec![Action::Remove]),
            _ => return None,
        };
        let began: f64 = began.parse().unwrap();
        let ended = began + took.parse::<f64>().unwrap();
        Some(
            actions
                .into_iter()
                .map(|action| Call { began, ended, path: path.clone(), action })
                .collect(),
        )
    }

    /// Joins a descriptor's path and a name. `None` outside the folder, or for a deleted file.
    fn path(&self, args: &[&str]) -> Option<PathBuf> {
        let mut path = self.folder.clone();
        for arg in args {
            if !arg.contains("\\x") || arg.contains("(deleted)") {
                return None;
            }
            path.push(String::from_utf8(unhex(arg)).ok()?);
        }
        Some(path.strip_prefix(&self.folder).ok()?.to_owned())
    }
}

fn unhex(arg: &str) -> Vec<u8> {
    let digits = arg.find('\\').map_or(&[][..], |start| &arg.as_bytes()[start..]);
    let digit = |byte: u8| char::from(byte).to_digit(16).unwrap() as u8;
    let escapes = digits.chunks_exact(4).take_while(|escape| escape[0] == b'\\');
    escapes.map(|escape| digit(escape[2]) << 4 | digit(escape[3])).collect()
}
