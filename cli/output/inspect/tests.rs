use banditd::proto::{ArmResult, Period, Plot, PlotArm, Point, Recent};

use super::*;

fn arm(name: &str, trials: f64, mean: f64, prob_best: f64) -> ArmResult {
    let margin = 2.0 * (mean * (1.0 - mean) / trials).sqrt();
    ArmResult {
        name: name.into(),
        enabled: true,
        trials,
        share: trials / 25_000.0,
        mean,
        interval: vec![mean - margin, mean + margin],
        prob_best,
        expected_loss: 0.0551 - mean,
        lift: Some(mean / 0.0413 - 1.0),
        ..ArmResult::default()
    }
}

fn button() -> InspectResponse {
    InspectResponse {
        name: "button".into(),
        settings: Some(banditd::bandit::Settings::default().options().into()),
        now_ms: 274_000_000,
        arms: vec![
            ArmResult { lift: None, ..arm("control", 1620.0, 0.0413, 0.006) },
            arm("green", 18_420.0, 0.055, 0.935),
            arm("파란색 버튼", 4310.0, 0.0492, 0.059),
            ArmResult { enabled: false, ..arm("red", 650.0, 0.0307, 0.0) },
        ],
        verdict: Some(Verdict {
            summary: "green leads, with a 93.5% chance of being best.".into(),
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
    let text = Inspection { answer, all_arms: false }.text(Screen { columns });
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
fn recent_rates_follow_a_change() {
    let mut answer = InspectResponse { changed_ms: Some(1), warnings: Vec::new(), ..button() };
    for (arm, prob_best) in answer.arms.iter_mut().zip([0.9, 0.06, 0.04, 0.0]) {
        let mean = 0.05 + prob_best / 20.0;
        let interval = vec![mean - 0.02, mean + 0.02];
        arm.recent = Some(Recent { trials: 600.0, mean, interval, prob_best });
    }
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
