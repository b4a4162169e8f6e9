//! Files as people save them, and names that are not as harmless as they look.

use super::*;

/// As Windows saves it: in UTF-16, and in UTF-8 with a mark.
fn marked(text: &str) -> [Vec<u8>; 2] {
    let text = format!("\u{feff}{text}");
    [text.encode_utf16().flat_map(u16::to_le_bytes).collect(), text.into_bytes()]
}

#[tokio::test]
async fn every_file_may_be_utf16_or_marked_and_other_encodings_get_advice() {
    let sidecar = created("menu --arms café,tea").await;
    let snapshot = sidecar.ctl("export").await.ok();
    for (command, text) in [
        ("validate", "[experiments.menu]\narms = ['café']"),
        ("simulate --runs 1 --scenario", "# café\nrates = [0.1, 0.2]\ndecisions = 50"),
        ("warm-start menu", "Variant,Visitors,Conversions\ncafé,90,9\ntea,10,2\nTotal,100,11"),
        ("arm set menu --file", "café\ntea"),
        ("import --replace -y", &snapshot),
    ] {
        let run = async |bytes: &[u8]| {
            fs::write(sidecar.path("file"), bytes).unwrap();
            sidecar.ctl(&format!("{command} file")).await
        };
        // From the second time on, an edit says that nothing changed.
        run(text.as_bytes()).await.ok();
        let clean = run(text.as_bytes()).await.ok();
        for bytes in marked(text) {
            assert_eq!(run(&bytes).await.ok(), clean);
        }
        let latin1: Vec<u8> = text.chars().map(|c| c as u8).collect();
        assert_contains(&run(&latin1).await.failed(1), "file: it is not UTF-8 text; save it as");
    }

    let [utf16, _] = marked(BUTTON);
    Sidecar::builder().file("--experiments", "e.toml", utf16).start().await.choose("button").await;
}

#[tokio::test]
async fn a_warm_start_can_come_through_a_pipe() {
    let sidecar = created("menu --arms a,b").await;
    fs::write(sidecar.path("past.csv"), "arm,trials,successes\na,90,9").unwrap();
    let mut command = sidecar.banditctl();
    command.args(["warm-start", "menu", "-"]);
    let output = command.stdin(fs::File::open(sidecar.path("past.csv")).unwrap()).output().unwrap();
    assert_contains(&String::from_utf8_lossy(&output.stdout), "90 trials");
}

#[tokio::test]
async fn no_name_or_payload_steers_a_terminal_or_breaks_a_plot() {
    let (arm, payload) = ("a\u{202e}\u{ffff}", "\u{9b}2J");
    let sidecar = created(&format!("e\u{202e} --arms {arm} --payload {arm}={payload}")).await;
    let mut outputs = Vec::new();
    for command in ["choose", "inspect --payloads --plot plot.svg", "arm disable"] {
        let arm = if command == "arm disable" { "absent" } else { "" };
        for format in ["text", "json"] {
            let output = sidecar.ctl(&format!("{command} e\u{202e} {arm} -o {format}")).await;
            outputs.push(output.stdout + &output.stderr);
        }
    }
    outputs.extend([sidecar.ctl("list").await.ok(), sidecar.ctl("export").await.ok()]);
    outputs.push(fs::read_to_string(sidecar.path("plot.svg")).unwrap());
    for output in &outputs {
        assert_contains(output, "\\u");
        assert!(!output.contains(['\u{202e}', '\u{ffff}', '\u{9b}']), "{output:?}");
    }
    assert_contains(&outputs[1].replace("\\u009b", "\u{9b}"), payload);
}
