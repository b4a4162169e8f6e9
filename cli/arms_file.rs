//! The file of `arm set`: JSON, a table with a header, or one name a line.

use anyhow::{Context, ensure};
use banditd::proto::ListedArm;
use serde::Deserialize;
use serde_json::Value;

const SEPARATORS: [u8; 4] = *b",;\t|";

pub fn parse(text: &str) -> anyhow::Result<Vec<ListedArm>> {
    let text = text.trim_start_matches('\u{feff}');
    let arms = if text.trim_start().starts_with(['[', '{']) {
        from_json(text)?
    } else if let Some(table) = Table::find(text) {
        table.arms(text)?
    } else {
        from_lines(text)?
    };
    ensure!(!arms.is_empty(), "it lists no arm");
    Ok(arms)
}

#[derive(Deserialize)]
#[serde(untagged, deny_unknown_fields)]
#[serde(expecting = "expected a name, or an object with a name and a payload")]
enum JsonArm {
    Name(String),
    Object {
        #[serde(alias = "arm")]
        name: String,
        payload: Option<Value>,
    },
}

fn from_json(text: &str) -> anyhow::Result<Vec<ListedArm>> {
    let arms: Vec<JsonArm> = serde_json::from_str(text)
        .context(r#"expected JSON such as [{"name": "a", "payload": "…"}, "b"]"#)?;
    let as_text = |payload| match payload {
        Value::String(text) => text,
        other => other.to_string(),
    };
    let listed = |arm| match arm {
        JsonArm::Name(name) => ListedArm { name, payload: None },
        JsonArm::Object { name, payload } => ListedArm { name, payload: payload.map(as_text) },
    };
    Ok(arms.into_iter().map(listed).collect())
}

/// A line that could be a row of a table is refused: taking it for a name would replace every arm.
fn from_lines(text: &str) -> anyhow::Result<Vec<ListedArm>> {
    let mut arms = Vec::new();
    for (line, number) in text.lines().map(str::trim).zip(1..).filter(|(line, _)| !line.is_empty())
    {
        ensure!(
            !line.bytes().any(|byte| byte == b'"' || SEPARATORS.contains(&byte)),
            "line {number} looks like a row of a table, but no row above it names the column arm; \
             add the header arm,payload"
        );
        ensure!(!line.starts_with("```"), "line {number} is a Markdown fence; take it out");
        arms.push(ListedArm { name: line.into(), payload: None });
    }
    Ok(arms)
}

/// Where a table's header is, and what it says. Rows above it are titles.
struct Table {
    separator: u8,
    header_row: usize,
    columns: usize,
    /// Whether the column of names is called `arm`, rather than `name`.
    names_arm: bool,
    arm: usize,
    payload: Option<usize>,
}

impl Table {
    fn find(text: &str) -> Option<Table> {
        let under = |separator| {
            rows(text, separator).enumerate().find_map(|(header_row, row)| {
                let row = row.ok()?;
                let column =
                    |name| row.iter().position(|cell| cell.trim().eq_ignore_ascii_case(name));
                let arm = column("arm").or_else(|| column("name"))?;
                Some(Table {
                    separator,
                    header_row,
                    columns: row.len(),
                    names_arm: column("arm").is_some(),
                    arm,
                    payload: column("payload"),
                })
            })
        };
        // Of equals, the first separator is taken.
        SEPARATORS.into_iter().filter_map(under).min_by_key(|table| table.header_row)
    }

    fn arms(&self, text: &str) -> anyhow::Result<Vec<ListedArm>> {
        ensure!(
            self.columns > 1 || (self.header_row == 0 && self.names_arm),
            "the line \"arm\" or \"name\" could be a header or an arm; make the first line \"arm\""
        );
        let mut arms = Vec::new();
        for row in rows(text, self.separator).skip(self.header_row + 1) {
            let row = row?;
            let is_blank = |cell: &str| cell.trim().is_empty();
            if row.iter().all(is_blank) {
                continue;
            }
            let cell = |column| row.get(column).unwrap_or_default().trim().to_owned();
            let (name, payload) = (cell(self.arm), self.payload.map(cell));
            ensure!(!name.is_empty(), "a row has no arm: {:?}", row.iter().collect::<Vec<_>>());
            ensure!(
                row.iter().skip(self.columns).all(is_blank),
                "the row of {name:?} has more cells than the header; quote a cell that holds {:?}",
                char::from(self.separator)
            );
            arms.push(ListedArm { name, payload });
        }
        Ok(arms)
    }
}

fn rows(text: &str, separator: u8) -> impl Iterator<Item = csv::Result<csv::StringRecord>> {
    let mut reader = csv::ReaderBuilder::new();
    reader.delimiter(separator).has_headers(false).flexible(true);
    reader.from_reader(text.as_bytes()).into_records()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn arm(name: &str, payload: Option<&str>) -> ListedArm {
        ListedArm { name: name.into(), payload: payload.map(String::from) }
    }

    #[test]
    fn arms_are_the_same_however_they_were_saved() {
        for text in [
            "arm,payload\na,\"{\"\"n\"\":1}\"\nb,\n",
            "\u{feff}Top stories\r\n\r\nPayload;Note;ARM\r\n{\"n\":1};new;a\r\n;;\r\n;;b\r\n",
            r#"[{"name": "a", "payload": {"n": 1}}, {"arm": "b", "payload": ""}]"#,
        ] {
            assert_eq!(parse(text).unwrap(), [arm("a", Some(r#"{"n":1}"#)), arm("b", Some(""))]);
        }
        for text in ["a\r\n\r\n b \r\n", "Arm\na\nb", r#"["a", {"name": "b"}]"#] {
            assert_eq!(parse(text).unwrap(), [arm("a", None), arm("b", None)]);
        }
    }

    #[test]
    fn what_could_replace_the_arms_by_mistake_is_refused() {
        for (text, cause) in [
            ("", "it lists no arm"),
            ("arm,payload\n", "it lists no arm"),
            ("a,/a.html\nb,/b.html", "line 1 looks like a row"),
            ("arm,payload\na,Hello, world", "more cells than the header"),
            ("price\nname\ndate", "could be a header or an arm"),
            ("arm,payload\n,/a.html", "a row has no arm"),
            (r#"[{"name": "a", "url": "/"}]"#, "an object with a name and a payload"),
            (r#"["a", "b"#, "EOF"),
        ] {
            let error = format!("{:#}", parse(text).unwrap_err());
            assert!(error.contains(cause), "{error}");
        }
    }
}
