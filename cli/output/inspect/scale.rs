//! How an experiment's means are written.

use banditd::proto::InspectResponse;
use banditd::words::count;

#[derive(Clone, Copy)]
pub struct Scale {
    is_rate: bool,
    decimals: usize,
}

impl Scale {
    /// With the decimals that show a difference of `span` to two digits.
    pub fn of(answer: &InspectResponse, span: f64) -> Scale {
        let reward = answer.settings.as_ref().map(|settings| settings.reward());
        let is_rate = matches!(reward, Some("conversion" | "pass-fail"));
        let span = if is_rate { 100.0 * span } else { span };
        let decimals = (1.0 - span.log10().floor()).clamp(f64::from(u8::from(is_rate)), 12.0);
        Scale { is_rate, decimals: decimals as usize }
    }

    pub fn noun(self) -> &'static str {
        if self.is_rate { "rate" } else { "mean" }
    }

    pub fn value(self, value: f64) -> String {
        self.bare(value) + if self.is_rate { "%" } else { "" }
    }

    pub fn interval(self, [low, high]: [f64; 2]) -> String {
        format!("{} {} {}", self.bare(low), if self.is_rate { "-" } else { "to" }, self.value(high))
    }

    fn bare(self, value: f64) -> String {
        let value = if self.is_rate { 100.0 * value } else { value };
        let digits = format!("{:.*}", self.decimals, value.abs());
        let (whole, fraction) = digits.split_at(digits.find('.').unwrap_or(digits.len()));
        let negative = value < 0.0 && digits.contains(|digit| ('1'..='9').contains(&digit));
        format!(
            "{}{}{fraction}",
            if negative { "-" } else { "" },
            count(whole.parse().unwrap_or(0.0))
        )
    }
}
