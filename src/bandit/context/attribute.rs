//! The attributes that an experiment declares.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use siphasher::sip::SipHasher24;

use crate::bandit::{Invalid, limits};
use crate::require;

/// A hash of an attribute's name, whose lowest bit tells a number from a category. Since it does
/// not depend on the attribute's place in the list, the list may change at any time.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AttributeId(pub u16);

impl AttributeId {
    /// The set of arms that a call may be given. Every experiment has this attribute.
    pub const AUDIENCE: AttributeId = AttributeId(0);

    pub fn is_number(self) -> bool {
        self.0 & 1 == 1
    }
}

/// Written `device` for a category, and `cart:number` for a number.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Attribute {
    pub name: String,
    pub id: AttributeId,
}

impl FromStr for Attribute {
    type Err = Invalid;
    fn from_str(text: &str) -> Result<Attribute, Invalid> {
        let (name, kind) = text.split_once(':').unwrap_or((text, "category"));
        let (name, kind) = (name.trim(), kind.trim().to_lowercase());
        Invalid::check_name("attribute", name)?;
        require!(!name.contains(','), "the attribute {name:?} has a comma in its name");
        require!(
            kind == "number" || kind == "category",
            "the attribute {name:?} has the kind {kind:?}; write {name} or {name}:number"
        );
        let hash = (SipHasher24::new().hash(name.as_bytes()) as u16).max(2);
        Ok(Attribute {
            name: name.into(),
            id: AttributeId(hash & !1 | u16::from(kind == "number")),
        })
    }
}

impl fmt::Display for Attribute {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.name, if self.id.is_number() { ":number" } else { "" })
    }
}

/// An experiment's attributes. As text they are joined by commas, and `off` is none.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Written", into = "Vec<String>")]
pub struct Attributes(Vec<Attribute>);

#[derive(Deserialize)]
#[serde(untagged, expecting = r#"expected a list such as ["device", "cart:number"]"#)]
enum Written {
    List(Vec<String>),
    Text(String),
}

impl Attributes {
    pub fn new<'a>(list: impl IntoIterator<Item = &'a str>) -> Result<Attributes, Invalid> {
        let (list, limit): (Vec<&str>, _) = (list.into_iter().collect(), limits::ATTRIBUTES);
        if list == ["off"] {
            return Ok(Attributes::default());
        }
        require!(
            list.len() <= limit,
            "context has {} attributes; the limit is {limit}",
            list.len()
        );
        let mut attributes = Vec::<Attribute>::new();
        for text in list {
            let new: Attribute = text.parse()?;
            for Attribute { name, id } in &attributes {
                require!(*name != new.name, "context names the attribute {name:?} twice");
                require!(
                    *id != new.id,
                    "the attributes {name:?} and {:?} happen to have one hash; rename one of them",
                    new.name
                );
            }
            attributes.push(new);
        }
        Ok(Attributes(attributes))
    }

    pub fn named(&self, name: &str) -> Option<&Attribute> {
        self.iter().find(|attribute| attribute.name == name)
    }
}

impl std::ops::Deref for Attributes {
    type Target = [Attribute];
    fn deref(&self) -> &[Attribute] {
        &self.0
    }
}

impl FromStr for Attributes {
    type Err = Invalid;
    fn from_str(text: &str) -> Result<Attributes, Invalid> {
        Attributes::new(text.split(',').map(str::trim).filter(|name| !name.is_empty()))
    }
}

impl TryFrom<Written> for Attributes {
    type Error = Invalid;
    fn try_from(written: Written) -> Result<Attributes, Invalid> {
        match written {
            Written::List(list) => Attributes::new(list.iter().map(String::as_str)),
            Written::Text(text) => text.parse(),
        }
    }
}

impl From<Attributes> for Vec<String> {
    fn from(attributes: Attributes) -> Vec<String> {
        attributes.iter().map(Attribute::to_string).collect()
    }
}
