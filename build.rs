//! Compiles the protos in Rust, so that a build needs no `protoc`.

use std::{env, error::Error, fs, path::PathBuf};

const NULL_IF_EMPTY: &str = r#"#[serde(serialize_with = "null_if_empty")]"#;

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
        .field_attribute("InspectResponse.has_odds", "#[serde(skip)]")
        .field_attribute("ArmResult.interval", NULL_IF_EMPTY)
        .field_attribute("ArmResult.lift_interval", NULL_IF_EMPTY)
        .field_attribute("SegmentArm.interval", NULL_IF_EMPTY)
        .field_attribute("SegmentArm.lift_interval", NULL_IF_EMPTY)
        .field_attribute("MetricResult.interval", NULL_IF_EMPTY)
        .field_attribute("chunk", "#[serde(skip)]")
        .compile_fds(compiler.file_descriptor_set())?;
    compile_records()
}

/// The stored forms. Snapshots hold experiments and evidence as JSON.
fn compile_records() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=src/record/records.proto");
    let serde = "#[derive(serde::Serialize, serde::Deserialize)]";
    let mut config = tonic_prost_build::configure()
        .btree_map(".")
        .type_attribute(
            "Tally",
            format!(r#"{serde} #[serde(from = "TallyJson", into = "TallyJson")]"#),
        )
        .type_attribute(
            ".records.Cell",
            format!(r#"{serde} #[serde(from = "CellJson", into = "CellJson")]"#),
        )
        .field_attribute("Experiment.settings", r#"#[serde(with = "json_text")]"#);
    for field in ["ArmEvidence.id", "ArmEvidence.name"] {
        config =
            config.field_attribute(field, r#"#[serde(skip_serializing_if = "String::is_empty")]"#);
    }
    for field in ["Evidence.context", "Evidence.measures"] {
        config =
            config.field_attribute(field, r#"#[serde(skip_serializing_if = "Option::is_none")]"#);
    }
    for field in ["Evidence.refunds", "Evidence.refund_lags"] {
        let attribute = r#"#[serde(skip_serializing_if = "std::collections::BTreeMap::is_empty")]"#;
        config = config.field_attribute(field, attribute);
    }
    let messages = ["Experiment", "Arm", "Pin", "Evidence", "ArmEvidence", "Notices", "Pair"];
    let context = ["ContextEvidence", "ValueSeries", "PairCounts", ".records.Label"];
    let measures = [
        "Measures",
        "CohortEvidence",
        "MetricEvidence",
        "ComparedEvidence",
        ".records.Side",
        "Breach",
    ];
    for message in messages.into_iter().chain(context).chain(measures) {
        config = config
            .type_attribute(message, format!("{serde} #[serde(default, deny_unknown_fields)]"));
    }
    Ok(config.compile_fds(protox::compile(["records.proto"], ["src/record"])?)?)
}
