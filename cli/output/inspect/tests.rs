use banditd::proto::{ArmResult, Period, Plot, PlotArm, Point};

use super::*;

fn arm(name: &str, trials: f64, mean: f64, prob_best: f64) -> ArmResult {
    let margin = 2.0 * (mean * (1.0 - mean) / trials).sqrt();
    ArmResult {
        name: name.into(),
        enabled: true,
        trials,
        share: trials / 25_000.0,
        decisions: trials as u64,
        rewards: (trials * mean) as u64,
        current_share: trials / 25_000.0,
        mean: Some(mean),
        interval: vec![mean - margin, mean + margin],
        prob_best,
        expected_loss: 0.0551 - mean,
        lift: Some(mean / 0.0413 - 1.0),
        lift_interval: vec![(mean - margin) / 0.05 - 1.0, (mean + margin) / 0.033 - 1.0],
        ..ArmResult::default()
    }
}

fn button() -> InspectResponse {
    InspectResponse {
        name: "button".into(),
        settings: Some(banditd::bandit::Settings::default().options().into()),
        now_ms: 274_000_000,
        has_odds: true,
        arms: vec![
            ArmResult {
                lift: None,
                lift_interval: Vec::new(),
                ..arm("control", 1620.0, 0.0413, 0.006)
            },
            arm("green", 18_420.0, 0.055, 0.935),
            arm("파란색 버튼", 4310.0, 0.0492, 0.059),
            ArmResult { enabled: false, ..arm("red", 650.0, 0.0307, 0.0) },
        ],
        verdict: Some(Verdict {
            summary: "green leads, with a 93.5% chance of being best.".into(),
            leader: Some("green".into()),
            ..Verdict::default()
        }),
        warnings: vec![Warning {
            message: "37 rewards came after the 24h window and did not count.".into(),
            advice: "To wait longer".into(),
            command: Some("banditctl update button --window 2d".into()),
            ..Warning::default()
        }],
        ..InspectResponse::default()
    }
}

fn screen(answer: InspectResponse, columns: usize) -> String {
    let text = Inspection { answer, all_arms: false, by: None }.text(Screen { columns });
    let text = console::strip_ansi_codes(&text);
    let too_wide = text.lines().find(|line| console::measure_text_width(line) > columns);
    assert_eq!(too_wide, None);
    text.lines().map(|line| line.trim_end().to_owned() + "\n").collect()
}

#[test]
fn the_screen_fits_any_terminal() {
    for columns in [40, 80, 120] {
        insta::assert_snapshot!(format!("{columns}_columns"), screen(button(), columns));
    }
}

#[test]
fn a_thousand_arms_show_their_best_ten() {
    let long = |index: u32| {
        let name = format!("https://example.com/articles/a-rather-long-headline-{index}");
        arm(&name, 500.0, 0.05 - 1e-5 * f64::from(index), 0.001)
    };
    insta::assert_snapshot!(screen(
        InspectResponse { arms: (0..1000).map(long).collect(), ..button() },
        80
    ));
}

#[test]
fn after_a_change_the_headings_say_what_is_recent() {
    let answer = InspectResponse { changed_ms: Some(1), warnings: Vec::new(), ..button() };
    insta::assert_snapshot!(screen(answer, 80));
}

#[test]
fn a_name_in_a_plot_stays_text() {
    let arm = PlotArm {
        name: "<script>&".into(),
        density: vec![Point { x: 0.1, y: 1.0 }, Point { x: 0.2, y: 2.0 }],
        periods: vec![Period { start_ms: 5, end_ms: 5, share: 1.0, mean: Some(0.0) }],
    };
    let svg =
        plot::svg(&InspectResponse { plot: Some(Plot { arms: vec![arm] }), ..button() }).unwrap();
    assert!(
        svg.contains("&lt;script&gt;&amp;") && !svg.contains("<script>") && !svg.contains("NaN")
    );
}
