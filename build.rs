//! Compiles the protos in Rust, so that a build needs no `protoc`.

use std::{env, error::Error, fs, path::PathBuf};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=proto");
    let mut compiler = protox::Compiler::new(["proto"])?;
    compiler.include_source_info(true).include_imports(true);
    compiler.open_files(["bandit/v1/bandit.proto", "bandit/v1/admin.proto"])?;

    let out = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(out.join("descriptors.bin"), compiler.encode_file_descriptor_set())?;
    // The replies are also what `banditctl -o json` prints.
    tonic_prost_build::configure()
        .btree_map(".")
        .bytes(".")
        .type_attribute(".", "#[derive(serde::Serialize)]")
        .field_attribute("InspectResponse.settings", "#[serde(flatten)]")
        .field_attribute("InspectResponse.now_ms", "#[serde(skip)]")
        .field_attribute("InspectResponse.plot", "#[serde(skip)]")
        .field_attribute("Settings.clear_missing_reward", "#[serde(skip)]")
        .field_attribute("chunk", "#[serde(skip)]")
        .compile_fds(compiler.file_descriptor_set())?;
    Ok(())
}
