//! A share as people write it: `0.05` or `5%`.

use serde::de::{Deserialize, Deserializer, Error};

use super::Invalid;

/// `off` is 0.
pub fn parse(text: &str) -> Result<f64, Invalid> {
    let text = text.trim();
    // An exponent, since 0.7 / 100 is not the number that 0.007 is.
    let number = match text.strip_suffix('%') {
        Some(percent) => format!("{}e-2", percent.trim_end()).parse(),
        None if text == "off" => Ok(0.0),
        None => text.parse(),
    };
    number.map_err(|_| Invalid(format!("{text:?} is not a share such as 0.05 or 5%")))
}

pub fn deserialize<'de, D: Deserializer<'de>>(value: D) -> Result<Option<f64>, D::Error> {
    #[derive(serde::Deserialize)]
    #[serde(untagged, expecting = "expected a share such as 0.05 or \"5%\"")]
    enum Written {
        Number(f64),
        Text(String),
    }
    let read = |written| match written {
        Written::Number(share) => Ok(share),
        Written::Text(text) => parse(&text).map_err(D::Error::custom),
    };
    Option::deserialize(value)?.map(read).transpose()
}

/// A share in percent, as short as it was written: `5`, `-0.7`.
pub fn percent(share: f64) -> f64 {
    format!("{share}e2").parse().unwrap_or(f64::NAN)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_percentage_is_the_same_number_as_its_fraction() {
        let shares = ["0.007", "0.7%", " 0.7 % ", "+0.7%", "7e-3"].map(|text| parse(text).unwrap());
        assert_eq!(shares, [0.007; 5]);
        assert_eq!(percent(0.007).to_string(), "0.7");
        assert!(["", "%", "five", "5%%"].iter().all(|text| parse(text).is_err()));
    }
}
