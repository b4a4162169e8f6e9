//! The types that prost makes from `records.proto`. Snapshots hold some of them as JSON.

include!(concat!(env!("OUT_DIR"), "/records.rs"));

/// In JSON a tally is a list, since a snapshot may hold millions.
#[derive(serde::Serialize, serde::Deserialize)]
struct TallyJson(i64, i64, Vec<f64>);

#[derive(serde::Serialize, serde::Deserialize)]
struct CellJson(u64, u32, i32, Option<Tally>);

impl From<Tally> for TallyJson {
    fn from(tally: Tally) -> TallyJson {
        TallyJson(tally.decisions, tally.rewards, tally.sums)
    }
}

impl From<TallyJson> for Tally {
    fn from(TallyJson(decisions, rewards, sums): TallyJson) -> Tally {
        Tally { decisions, rewards, sums }
    }
}

impl From<Cell> for CellJson {
    fn from(cell: Cell) -> CellJson {
        CellJson(cell.start, cell.slot, cell.magnitude, cell.tally)
    }
}

impl From<CellJson> for Cell {
    fn from(CellJson(start, slot, magnitude, tally): CellJson) -> Cell {
        Cell { start, slot, magnitude, tally }
    }
}

/// Writes a field that holds JSON text as that JSON, and not as a string.
mod json_text {
    use serde::{Deserialize, Deserializer, Serialize, Serializer, ser};
    use serde_json::Value;

    pub fn serialize<S: Serializer>(text: &str, serializer: S) -> Result<S::Ok, S::Error> {
        text.parse::<Value>().map_err(ser::Error::custom)?.serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
        Ok(Value::deserialize(deserializer)?.to_string())
    }
}
