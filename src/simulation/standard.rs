//! The scenarios that are built in.

macro_rules! files {
    ($($name:literal),+) => { [$(($name, include_str!(concat!("scenarios/", $name, ".toml")))),+] };
}

/// The suite: each one's name and TOML.
pub const STANDARD: [(&str, &str); 17] = files![
    "three-arms",
    "ten-arms",
    "clicks",
    "close-pair",
    "catalogue",
    "delayed",
    "late-arm",
    "swap",
    "silent-riser",
    "seasonal",
    "ranking",
    "revenue",
    "outage",
    "long",
    "whale",
    "cold-start",
    "silent"
];

/// Those whose visitors have attributes.
pub const WITH_CONTEXT: [(&str, &str); 14] = files![
    "useless", "useless3", "level", "junk", "flip", "flip3", "niche", "many", "dup", "zipf", "geo",
    "numeric", "arms50", "xor"
];

/// The TOML of the scenario with this name.
pub fn standard(name: &str) -> Option<&'static str> {
    STANDARD.iter().chain(&WITH_CONTEXT).find(|(known, _)| *known == name).map(|(_, text)| *text)
}
