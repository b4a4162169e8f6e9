//! The seventeen scenarios that are built in.

macro_rules! files {
    ($($name:literal),+) => { [$(($name, include_str!(concat!("scenarios/", $name, ".toml")))),+] };
}

/// Each one's name and TOML.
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

/// The TOML of the scenario with this name.
pub fn standard(name: &str) -> Option<&'static str> {
    STANDARD.iter().find(|(known, _)| *known == name).map(|(_, text)| *text)
}
