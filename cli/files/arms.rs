//! The file of `arm set`: JSON, a table with a header, or one name a line.

use anyhow::{Context, ensure};
use banditd::proto::ListedArm;
use serde::Deserialize;
use serde_json::Value;

use super::number::number;
use super::sheet::{Names, SEPARATORS, Sheet};

const NAME: Names = &["arm", "name", "variant"];

pub fn parse(text: &str) -> anyhow::Result<Vec<ListedArm>> {
    let arms = if text.trim_start().starts_with(['[', '{']) {
        from_json(text)?
    } else if let Some(sheet) = Sheet::open(text.as_bytes(), |header| header.has(NAME))? {
        from_table(sheet)?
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
    let lines = text.lines().flat_map(|line| line.split('\r')).map(str::trim).zip(1..);
    for (line, number) in lines.filter(|(line, _)| !line.is_empty()) {
        ensure!(
            !line.bytes().any(|byte| byte == b'"' || SEPARATORS.contains(&byte)),
            "line {number} looks like a row of a table, but no row above it names the column arm; \
             add the header arm,payload"
        );
        ensure!(
            !(arms.is_empty() && line.eq_ignore_ascii_case("payload")),
            "it has the column payload, but no column arm"
        );
        ensure!(!line.starts_with("```"), "line {number} is a Markdown fence; take it out");
        arms.push(ListedArm { name: line.into(), payload: None });
    }
    Ok(arms)
}

fn from_table(mut sheet: Sheet) -> anyhow::Result<Vec<ListedArm>> {
    let header = &sheet.header;
    ensure!(
        header.names().count() > 1 || (header.row == 0 && header.has(&["arm"])),
        "the line {:?} could be a header or an arm; make the first line \"arm\"",
        header.names().collect::<String>()
    );
    let (name, payload) = (header.find(NAME)?.unwrap_or(0), header.find(&["payload"])?);
    let mut arms = Vec::new();
    while let Some(row) = sheet.next_row()? {
        let mut others = row.cells().enumerate().filter(|(column, _)| Some(*column) != payload);
        if row.may_be_totals() && others.any(|(_, cell)| number(cell, '.').is_some()) {
            break;
        }
        let (name, payload) = (row.cell(name), payload.map(|column| row.cell(column).into()));
        ensure!(!name.is_empty(), "line {}: a row has no arm", row.line);
        arms.push(ListedArm { name: name.into(), payload });
    }
    Ok(arms)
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
            "Top stories\r\n\r\nPayload;Note;ARM\r\n{\"n\":1};new;a\r\n;;\r\n;;b\r\n",
            r#"[{"name": "a", "payload": {"n": 1}}, {"arm": "b", "payload": ""}]"#,
        ] {
            assert_eq!(parse(text).unwrap(), [arm("a", Some(r#"{"n":1}"#)), arm("b", Some(""))]);
        }
        for text in [
            "a\r\n\r\n b \r\n",
            "Variant,Views\na,3\nb,4\nTotal,7",
            "Arm\na\nb",
            r#"["a", {"name": "b"}]"#,
        ] {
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
            ("payload\n/a.html", "no column arm"),
            ("arm,payload\n,/a.html", "a row has no arm"),
            (r#"[{"name": "a", "url": "/"}]"#, "an object with a name and a payload"),
            (r#"["a", "b"#, "EOF"),
        ] {
            let error = format!("{:#}", parse(text).unwrap_err());
            assert!(error.contains(cause), "{error}");
        }
    }
}
